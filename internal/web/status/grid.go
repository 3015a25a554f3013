package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// grid has a column for each port, and a row for each peer, since there can be many more of those.
type grid struct {
	Columns []column
	Rows    []row
}

// column is a port, or a transport that has none.
type column struct {
	Name, Rail, Rate string
	State            spec.PortState // empty while it is active
}

type row struct {
	Peer, Target string
	Unreachable  bool
	Cells        []cell
	rank         int
}

// cell is the pairs of one port and one peer, and looks like the worst of them.
type cell struct {
	look
	Lines []line
	Plot  *plot
}

// line is one pair.
type line struct {
	look
	Module, Figure, Tip string
	// These fill the form in, to run the pair's probe.
	Test      spec.Test
	Transport spec.Transport
	Options   string
}

func columnOf(p mesh.Pair) string {
	if p.Spec.Transport.IsVerbs() {
		return p.Port.String()
	}
	return string(p.Spec.Transport)
}

func newGrid(s mesh.Snapshot, now time.Time) (g grid) {
	for _, p := range s.Ports {
		c := column{Name: p.String(), Rail: p.Rail}
		if p.Rate > 0 {
			c.Rate = bandwidth(p.Rate)
		}
		if !p.Active() {
			c.State = p.State
		}
		g.Columns = append(g.Columns, c)
	}
	for _, id := range s.Vanished {
		g.Columns = append(g.Columns, column{Name: id.String(), State: "vanished"})
	}
	byTarget := map[spec.Target][]mesh.Pair{}
	for _, p := range s.Pairs {
		if !slices.ContainsFunc(g.Columns, func(c column) bool { return c.Name == columnOf(p) }) {
			g.Columns = append(g.Columns, column{Name: columnOf(p)})
		}
		byTarget[p.Target] = append(byTarget[p.Target], p)
	}
	for target, pairs := range byTarget {
		r := row{Peer: pairs[0].Peer, Target: target.String(), Unreachable: slices.ContainsFunc(pairs, func(p mesh.Pair) bool { return p.Unreachable })}
		for _, c := range g.Columns {
			cell := newCell(slices.DeleteFunc(slices.Clone(pairs), func(p mesh.Pair) bool { return columnOf(p) != c.Name }), now)
			r.Cells, r.rank = append(r.Cells, cell), max(r.rank, cell.rank, looks[mesh.Passing].rank)
		}
		g.Rows = append(g.Rows, r)
	}
	// Trouble comes first, and gpu9 before gpu10.
	slices.SortFunc(g.Rows, func(a, b row) int {
		return cmp.Or(b.rank-a.rank, len(a.Peer)-len(b.Peer), cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Target, b.Target))
	})
	return g
}

func newCell(pairs []mesh.Pair, now time.Time) (c cell) {
	for _, p := range pairs {
		l := newLine(p, now)
		if c.Lines = append(c.Lines, l); l.rank >= c.rank {
			c.look = l.look
		}
	}
	// The plot is of the worst pair that has one, and among equals of the most frequent.
	slices.SortStableFunc(pairs, func(a, b mesh.Pair) int {
		return cmp.Or(looks[b.State].rank-looks[a.State].rank, cmp.Compare(a.Interval, b.Interval))
	})
	for i := 0; i < len(pairs) && c.Plot == nil; i++ {
		c.Plot = newPlot(pairs[i])
	}
	return c
}

// title names a pair's module and, since one module may ping several RDS connections to a peer, the TOS.
func title(p mesh.PairID, rds bool) string {
	if rds {
		return fmt.Sprintf("%s, TOS %d", p.Module, p.Route.TOS)
	}
	return p.Module
}

func newLine(p mesh.Pair, now time.Time) line {
	l := line{look: looks[p.State], Module: title(p.PairID, p.Spec.Transport == spec.RDSSocket), Figure: figure(p), Test: p.Spec.Test, Transport: p.Spec.Transport, Options: "module=" + p.Module}
	switch route := p.Route; {
	case p.Spec.Transport.IsVerbs():
		l.Options += fmt.Sprintf(" device=%s port=%d", p.Port.Device, p.Port.Number)
	case p.Spec.Transport == spec.RDSSocket && p.Spec.Source.Set && p.Spec.PeerAddress.Set:
		l.Options += fmt.Sprintf(" source=%s peer_address=%s tos=%d", route.Local, route.Remote, route.TOS)
	}
	tip := []string{fmt.Sprintf("%s over %s to %s, every %s.", l.Test, l.Transport, strings.TrimSpace(p.Peer+" "+peerPort(p.Route)), p.Interval)}
	if p.Route.Local.IsValid() && p.Route.Remote.IsValid() {
		tip = append(tip, fmt.Sprintf("From %s to %s.", p.Route.Local, p.Route.Remote))
	}
	if p.State != mesh.Waiting {
		tip = append(tip, fmt.Sprintf("It has been %s for %s. The latest result is %s old.", l.Class, age(now.Sub(p.Since)), age(now.Sub(p.Updated))))
	}
	if p.Failure != nil {
		tip = append(tip, p.Failure.Advice)
	}
	if p.Deferred != nil {
		tip = append(tip, "The latest run gave way: "+p.Deferred.Advice)
	}
	if p.Unjudged != "" {
		tip = append(tip, "Not judged: "+p.Unjudged)
	}
	l.Tip = strings.Join(tip, "\n")
	return l
}

// figure is the latest measurement, or why there is none. It is never one from before a failure.
func figure(p mesh.Pair) string {
	var last mesh.Point
	if n := len(p.History); n > 0 && (p.State == mesh.Passing || p.State == mesh.Failing) {
		last = p.History[n-1]
	}
	switch measured := p.Failure == nil || p.Failure.Reason == spec.Threshold; {
	case p.State == mesh.Skipped:
		return "not on this rail"
	case p.State == mesh.Waiting && p.Deferred != nil:
		return string(p.Deferred.Reason)
	case measured && p.State == mesh.Failing && p.Loss != nil && p.Loss.Lost > 0:
		return lost(*p.Loss)
	case measured && last.BytesPerSecond > 0 && !p.Spec.Test.Latency():
		return bandwidth(last.BytesPerSecond)
	case measured && last.RTT > 0:
		return roundTrip(last.RTT)
	case p.Failure != nil:
		return string(p.Failure.Reason)
	}
	return looks[p.State].Class
}
