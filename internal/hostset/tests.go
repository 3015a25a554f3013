package hostset

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// kind is what a test measures, and how.
type kind struct {
	measure fabric.Measure
	options spec.Values
	timeout time.Duration
}

// pings are 10 ms apart. Each 32 cover the 16 flows at both sizes.
func pings(count int) kind {
	const gap, settling = 10 * time.Millisecond, 4 * time.Second
	length := time.Duration(count) * gap
	return kind{fabric.OfLoss, spec.Values{"test": "ping", "transport": "ud", "iterations": strconv.Itoa(count), "duration": length.String()},
		length + settling}
}

// with returns a kind that has one more option.
func (k kind) with(option, value string) kind {
	k.options = maps.Clone(k.options)
	k.options[option] = value
	return k
}

// test is one probe from a port to a host. Without peerPort, the daemon takes the port that it pairs with.
type test struct {
	kind
	from, to       *host
	port, peerPort spec.PortID
}

func (t test) order() fabric.Order {
	o := fabric.Order{Target: t.to.target.String(), Options: maps.Clone(t.options)}
	if t.to.target.Host == "localhost" && t.from.target.Host != "localhost" { // which means another host there
		o.Target = spec.Target{Host: t.to.own, Port: t.to.target.Port}.String()
	}
	o.Options["device"], o.Options["port"], o.Options["timeout"] = t.port.Device, strconv.Itoa(t.port.Number), t.timeout.String()
	if t.peerPort.Device != "" {
		o.Options["peer_device"], o.Options["peer_port"] = t.peerPort.Device, strconv.Itoa(t.peerPort.Number)
	}
	// The port's own pings have the site's DSCP, partition and max_loss.
	for _, p := range t.from.report.Pairs {
		if t.measure == fabric.OfLoss && p.Test == spec.Ping && p.Device == t.port.Device && p.Port == t.port.Number {
			o.Module = p.Module
			break
		}
	}
	return o
}

// run has each host run its tests, all at once. It returns a sample for each, or nil where its host did not answer or ctx ended.
func (s *set) run(ctx context.Context, tests []test, acceptance bool) []*fabric.Sample {
	byHost := map[*host][]int{}
	for i, t := range tests {
		if t.from.answers() && len(byHost[t.from]) < fabric.MostOrders {
			byHost[t.from] = append(byHost[t.from], i)
		}
	}
	var mu sync.Mutex
	samples := make([]*fabric.Sample, len(tests))
	each(slices.Collect(maps.Keys(byHost)), func(h *host) {
		orders, longest := fabric.Orders{Acceptance: acceptance}, time.Duration(0)
		for _, i := range byHost[h] {
			orders.Tests, longest = append(orders.Tests, tests[i].order()), max(longest, tests[i].timeout)
		}
		measured, missed := s.Daemons.Run(ctx, h.target, orders, longest)
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() == nil {
			h.miss = missed
		}
		for n := range measured {
			i := byHost[h][n]
			samples[i] = tests[i].vetted(&measured[n])
		}
	})
	return samples
}

// vetted puts a sample under the names that were asked for. One that has reached another host says nothing about this pair.
func (t test) vetted(s *fabric.Sample) *fabric.Sample {
	if reached := s.To.Host; reached != "" && reached != t.to.own {
		s = &fabric.Sample{Failure: spec.Fail(spec.Resolve, spec.SideLocal, "From there, %s leads to %s and not to %s.", t.to.target, reached, t.to.own)}
	}
	s.From, s.To.Host = fabric.EndpointAt(t.from.own, t.port), t.to.own
	return s
}

// measure runs some tests and keeps their samples, in place of any earlier ones.
func (s *set) measure(ctx context.Context, into fabric.Samples, tests []test, acceptance bool) {
	for i, sample := range s.run(ctx, tests, acceptance) {
		if sample != nil {
			delete(into, fabric.SampleKey{Measure: tests[i].measure, From: sample.From, To: fabric.Endpoint{Host: sample.To.Host}})
			into.Add(tests[i].measure, sample)
		}
	}
}

// between returns the test of a kind from one sampled port to another.
func (s *set) between(k kind, from, to fabric.Endpoint) test {
	return test{kind: k, from: s.byOwn[from.Host], to: s.byOwn[to.Host], port: from.PortID(), peerPort: to.PortID()}
}

// cannotPair reports whether a sample only says that the two ports are not meant to reach each other in this way.
func cannotPair(s *fabric.Sample) bool {
	return s.Failure != nil && (s.Failure.Cause == spec.NoSharedRail || s.Failure.Cause == spec.NotInFabric || s.Failure.Reason == spec.Unsupported)
}

// interrupted reports whether a limit, other traffic or a stalled daemon spoilt a test, which may therefore succeed if it runs again.
func interrupted(s *fabric.Sample) bool {
	return s != nil && s.Failure != nil && (s.Failure.Reason == spec.Busy || s.Failure.Reason == spec.AgentUnreachable)
}

// whyUntested is for a sample that says nothing about the fabric.
func (s *set) whyUntested(sample *fabric.Sample) string {
	why := sample.Unjudged
	if sample.Failure != nil {
		why = sample.Failure.Advice
	}
	return "It could not be tested with " + s.nameOf(sample.To.Host) + ". " + why
}
