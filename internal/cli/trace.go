package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// tracedPings is the default number of pings for each flow, so that its loss means something.
	tracedPings = 20
	// traceTime is added to the default timeout for each flow. The peer shares its turns with its daemon's own traces.
	traceTime = 6 * time.Second
)

// forTracing makes pings of what was asked, and gives them the time that traces take.
func forTracing(asked spec.Spec) spec.Spec {
	asked.Test = cmp.Or(asked.Test, spec.Ping)
	if asked.Test != spec.Ping || cmp.Or(asked.Transport, spec.UD) != spec.UD {
		return asked // checkTrace refuses it
	}
	flows := asked.Flows.Or(spec.DefaultFlows)
	if !asked.Iterations.Set && !asked.Duration.Set {
		asked.Iterations = spec.Some(tracedPings * flows)
	}
	if !asked.Timeout.Set {
		asked.Timeout = spec.Some(asked.Duration.Or(30*time.Second) + time.Duration(flows)*traceTime)
	}
	return asked
}

func (c *Command) checkTrace(p plan) error {
	switch kind := p.kind(); {
	case c.trace && (kind.Test != spec.Ping || kind.Transport != spec.UD):
		return fmt.Errorf("--trace follows the flows of pings over ud, and cannot follow %s over %s", kind.Test, kind.Transport)
	case c.trace && p.format == formatProm:
		return errors.New("--trace does not go with --prom: use the table or --json")
	}
	return nil
}

// tracer traces every leg of one probe. A probe that is given up on may go on with it, hence the lock.
type tracer struct {
	mu     sync.Mutex
	traces []paths.Trace // by leg
}

// run traces the two directions side by side, since each has its own host's turns.
func (t *tracer) run(ctx context.Context, line paths.Line) {
	const tries = 3
	flows := line.Ends().Flows
	t.mu.Lock()
	t.traces = slices.Repeat([]paths.Trace{{Untraced: paths.Pending}}, 2*flows)
	t.mu.Unlock()
	var directions sync.WaitGroup
	for _, legOf := range []func(int) paths.Leg{paths.Out, paths.Back} {
		directions.Go(func() {
			for flow := range flows {
				var trace paths.Trace
				for try := 0; try < tries && trace == (paths.Trace{}) && ctx.Err() == nil; try++ {
					trace = line.Trace(ctx, legOf(flow))
				}
				t.mu.Lock()
				t.traces[legOf(flow)] = cmp.Or(trace, paths.Trace{Untraced: paths.Failed})
				t.mu.Unlock()
			}
		})
	}
	directions.Wait()
}

// tracedLeg is one direction of one flow, with its loss.
type tracedLeg struct {
	Flow      int    `json:"flow"`
	Direction string `json:"direction"`
	// Sent and Lost are absent with a peer that does not tell which way a ping was lost.
	Sent     *uint64        `json:"sent,omitempty"`
	Lost     *uint64        `json:"lost,omitempty"`
	Hops     []paths.Hop    `json:"hops,omitempty"`
	Untraced paths.Untraced `json:"untraced,omitempty"`
}

// legs puts each trace beside its loss.
func (t *tracer) legs(pings *spec.Pings) (legs []tracedLeg) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.traces) == 0 {
		return nil
	}
	counts, directed := make([]spec.FlowPings, len(t.traces)/2), pings != nil && pings.Detail != nil && pings.Detail.Directed
	for flow := 0; directed && flow < len(pings.Detail.Flows); flow++ {
		counts[flow%len(counts)] = counts[flow%len(counts)].Plus(pings.Detail.Flows[flow])
	}
	for i, trace := range t.traces {
		leg := paths.Leg(i)
		l, c := tracedLeg{Flow: leg.Flow(), Direction: "out", Hops: trace.Path.Hops(), Untraced: trace.Untraced}, counts[leg.Flow()]
		sent, lost := c.Sent, c.LostOut
		if leg.IsBack() {
			l.Direction, sent, lost = "back", c.Sent-c.LostOut, c.LostBack
		}
		if directed {
			l.Sent, l.Lost = &sent, &lost
		}
		legs = append(legs, l)
	}
	return legs
}

// traceTables has one table for each row that was traced.
func traceTables(rows series) string {
	var tables []string
	for _, r := range rows {
		if len(r.legs) > 0 {
			tables = append(tables, traceTable(r))
		}
	}
	return strings.Join(tables, "\n")
}

func traceTable(r row) string {
	var b strings.Builder
	fmt.Fprintf(&b, "Flows from %s to %s. A * is a router that did not answer.\n", portName(localPort(r.Result)), r.Target)
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "FLOW\tWAY\tLOST\tHOPS")
	var reasons []paths.Untraced
	for _, l := range r.legs {
		lost, hops := "-", string(paths.Join(l.Hops))
		if l.Sent != nil {
			lost = fmt.Sprintf("%d of %d", *l.Lost, *l.Sent)
		}
		if l.Untraced != "" {
			hops = "untraced: " + string(l.Untraced)
		}
		if l.Untraced != "" && !slices.Contains(reasons, l.Untraced) {
			reasons = append(reasons, l.Untraced)
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\n", l.Flow, l.Direction, lost, hops)
	}
	_ = w.Flush() // a strings.Builder takes everything
	for _, reason := range reasons {
		fmt.Fprintf(&b, "%s: %s.\n", reason, reason.Explain())
	}
	return b.String()
}
