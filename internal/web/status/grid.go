package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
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
	Cause            fabric.Cause
	// Slow says that its rate is under what is expected, or under that of most of the host's ports of its model.
	Slow bool
}

type row struct {
	Peer, Target, Link string
	Unreachable        bool
	Cells              []cell
	rank               int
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
	// Odd says that the figure is far from that of the module's other pairs.
	Odd bool
	// These fill the form in, to run the pair's probe.
	Test          spec.Test
	Transport     spec.Transport
	Port, Options string
}

func columnOf(p fabric.Pair) string {
	if p.Spec.Transport.IsVerbs() {
		return p.Port.String()
	}
	return string(p.Spec.Transport)
}

func newColumn(v fabric.PortVerdict, all []fabric.PortVerdict) column {
	c := column{Name: v.ID().String(), Rail: v.Rail, Cause: v.Cause}
	if v.Rate == 0 {
		return c
	}
	alike, faster := 0, 0
	for _, other := range all {
		if other.Model == v.Model {
			alike++
			if other.Rate > v.Rate {
				faster++
			}
		}
	}
	c.Rate, c.Slow = phrase.Bandwidth(v.Rate), v.Cause == fabric.Rate || 2*faster > alike
	return c
}

func newGrid(s mesh.Snapshot) (g grid) {
	now, usual := s.Report.Time, normsOf(s.Pairs)
	for _, v := range s.Report.Ports {
		g.Columns = append(g.Columns, newColumn(v, s.Report.Ports))
	}
	byTarget := map[spec.Target][]fabric.Pair{}
	for _, p := range s.Pairs {
		if !slices.ContainsFunc(g.Columns, func(c column) bool { return c.Name == columnOf(p) }) {
			g.Columns = append(g.Columns, column{Name: columnOf(p)})
		}
		byTarget[p.Target] = append(byTarget[p.Target], p)
	}
	for target, pairs := range byTarget {
		r := row{Peer: pairs[0].Peer, Target: target.String(), Link: pageOf(pairs[0])}
		r.Unreachable = slices.ContainsFunc(pairs, func(p fabric.Pair) bool { return p.Unreachable })
		for _, c := range g.Columns {
			cell := newCell(slices.DeleteFunc(slices.Clone(pairs), func(p fabric.Pair) bool { return columnOf(p) != c.Name }), usual, now)
			r.Cells, r.rank = append(r.Cells, cell), max(r.rank, cell.rank, looks[fabric.Passing].rank)
		}
		g.Rows = append(g.Rows, r)
	}
	// Trouble comes first, and gpu9 before gpu10.
	slices.SortFunc(g.Rows, func(a, b row) int {
		return cmp.Or(b.rank-a.rank, len(a.Peer)-len(b.Peer), cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Target, b.Target))
	})
	return g
}

func newCell(pairs []fabric.Pair, usual norms, now time.Time) (c cell) {
	for _, p := range pairs {
		l := newLine(p, usual, now)
		c.Lines = append(c.Lines, l)
		if l.rank >= c.rank {
			c.look = l.look
		}
	}
	// The plot is of the worst pair that has one, and among equals of the most frequent.
	slices.SortStableFunc(pairs, func(a, b fabric.Pair) int {
		return cmp.Or(looks[b.State].rank-looks[a.State].rank, cmp.Compare(a.Interval, b.Interval))
	})
	for i := 0; i < len(pairs) && c.Plot == nil; i++ {
		c.Plot = newPlot(pairs[i], now)
	}
	return c
}

// title names a pair's module and, since one module may ping several RDS connections to a peer, the TOS.
func title(p fabric.Pair) string {
	if p.Spec.Transport == spec.RDSSocket {
		return fmt.Sprintf("%s, TOS %d", p.Module, p.Spec.TOS.Value)
	}
	return p.Module
}

func newLine(p fabric.Pair, usual norms, now time.Time) line {
	l := line{look: looks[p.State], Module: title(p), Figure: figure(p), Test: p.Spec.Test, Transport: p.Spec.Transport, Options: "module=" + p.Module}
	switch {
	case p.Spec.Transport.IsVerbs():
		l.Port = p.Port.String()
	case p.Spec.Transport == spec.RDSSocket && p.Spec.Source.Set && p.Spec.PeerAddress.Set:
		l.Options += fmt.Sprintf(" source=%s peer_address=%s tos=%d", p.Ends.Local, p.Ends.Remote, p.Spec.TOS.Value)
	}
	tip := []string{fmt.Sprintf("%s over %s to %s, every %s.", l.Test, l.Transport, p.PeerEndpoint(), p.Interval)}
	if p.Ends.Local.IsValid() && p.Ends.Remote.IsValid() {
		tip = append(tip, fmt.Sprintf("From %s to %s.", p.Ends.Local, p.Ends.Remote))
	}
	if p.State != fabric.Waiting {
		tip = append(tip, fmt.Sprintf("It has been %s for %s. The latest result is %s old.", p.State, phrase.Age(now.Sub(p.Since)),
			phrase.Age(now.Sub(p.Updated))))
	}
	if norm := usual.oddAgainst(p); norm != "" {
		l.Odd = true
		tip = append(tip, "The other pairs of this module have about "+norm+".")
	}
	if p.Failure != nil {
		if p.Failure.Side == spec.SidePeer {
			tip = append(tip, "The cause is on "+p.Peer+".")
		}
		tip = append(tip, p.Failure.Advice)
	}
	if p.Deferred != nil {
		tip = append(tip, "The latest run was skipped: "+p.Deferred.Advice)
	}
	if p.Unjudged != "" {
		tip = append(tip, "Not judged: "+p.Unjudged)
	}
	l.Tip = strings.Join(tip, "\n")
	return l
}

// latest is the measurement behind the pair's verdict. It is never one from before a failure.
func latest(p fabric.Pair) (last fabric.Point) {
	if n := len(p.History); n > 0 && p.HasVerdict() && (p.Failure == nil || p.Failure.Reason == spec.Threshold) {
		last = p.History[n-1]
	}
	if p.Spec.Test.Latency() {
		last.BytesPerSecond = 0
	}
	return last
}

// figure is the latest measurement, or why there is none.
func figure(p fabric.Pair) string {
	switch last, f := latest(p), p.Failure; {
	case p.State == fabric.Skipped:
		return "not on this rail"
	case p.State == fabric.Gone:
		return "port gone"
	case p.State == fabric.Waiting && p.Deferred != nil:
		return string(p.Deferred.Reason)
	case p.State == fabric.Failing && f.Reason == spec.Threshold && p.Loss != nil && p.Loss.Lost > 0:
		return phrase.Percent(p.Loss.Ratio()) + " lost"
	case last.BytesPerSecond > 0:
		return phrase.Bandwidth(last.BytesPerSecond)
	case last.RTT > 0:
		return phrase.RoundTrip(last.RTT)
	case f != nil && (f.Cause == spec.Blocked || f.Cause == spec.NoAddress || f.Cause == spec.Unanswered):
		return string(f.Cause)
	case f != nil:
		return string(f.Reason)
	}
	return string(p.State)
}
