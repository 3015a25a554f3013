package hostset

import (
	"context"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/graph"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// DefaultPeers is how many peers each port meets in a check.
const DefaultPeers = 4

// A port that loses 2% all but surely loses a ping of the first burst to one of four peers. The second burst says whose loss it is.
var firstPings, longerPings = pings(96), pings(160)

// CheckOptions are those of check.
type CheckOptions struct {
	Options
	Peers int
}

// Check says whether some hosts are fit for a job now.
func Check(ctx context.Context, o CheckOptions) *Outcome {
	s := newSet(o.Options)
	s.enlist(s.ask(ctx, o.Targets))
	s.readVerdicts()
	s.compareCounts()
	samples := fabric.Samples{}
	s.ping(ctx, samples, s.sampleOfPairs(o.Peers), true)
	s.judgeSamples(samples, s.hosts)
	s.blameLinks(ctx)
	s.joinByRack()
	s.noteMisses()
	s.excuseStarting(false)
	s.spareLightLoss()
	markShared(s.Findings, len(s.reporting()))
	return s.finish(ctx, len(s.hosts))
}

// sampleOfPairs has each host ping a few others along the list.
func (s *set) sampleOfPairs(peers int) (pairs [][2]*host) {
	hosts := s.reporting()
	for _, stride := range graph.Strides(len(hosts), peers) {
		for i, h := range hosts {
			pairs = append(pairs, [2]*host{h, hosts[(i+stride)%len(hosts)]})
		}
	}
	return pairs
}

// unfit returns the ports that a test would only wait for: those known to lose packets, or to pass none.
func (s *set) unfit() map[fabric.Endpoint]bool {
	unfit := map[fabric.Endpoint]bool{}
	for _, f := range s.Findings {
		slow := f.Cause == fabric.Rate || f.Cause == fabric.Latency || f.Cause == fabric.LowBandwidth || f.Cause == fabric.LightLoss || f.ExpectedMTU > 0
		if f.ofHost() && !slow {
			unfit[f.endpoint()] = true
		}
	}
	return unfit
}

// onEveryRail returns a test from each port of the first host of each pair, unless that port or its counterpart is to be left out.
func (s *set) onEveryRail(k kind, pairs [][2]*host, leftOut map[fabric.Endpoint]bool) (tests []test) {
	for _, pair := range pairs {
		from, to := pair[0], pair[1]
		if !from.answers() || !to.answers() {
			continue
		}
		for _, v := range from.report.Ports {
			port := fabric.EndpointAt(from.own, v.ID())
			if !leftOut[port] && !slices.ContainsFunc(to.report.Ports, func(other fabric.PortVerdict) bool {
				counterpart := fabric.EndpointAt(to.own, other.ID())
				return leftOut[counterpart] && s.rails[counterpart] == s.rails[port]
			}) {
				tests = append(tests, test{kind: k, from: from, to: to, port: v.ID()})
			}
		}
	}
	return tests
}

// ping sends a burst over each pair. Where a port has lost any ping, all its pairs send a longer one, which alone counts.
func (s *set) ping(ctx context.Context, samples fabric.Samples, pairs [][2]*host, bothWays bool) {
	s.measure(ctx, samples, s.onEveryRail(firstPings, pairs, s.unfit()), false)
	doubted := map[fabric.Endpoint]bool{}
	for _, sample := range samples {
		if sample.Troubled() && sample.Pings != nil {
			doubted[sample.From], doubted[sample.To] = true, true
		}
	}
	var again []test
	for _, k := range samples.Keys() {
		if samples[k].Pings == nil || (!doubted[k.From] && !doubted[k.To]) {
			continue
		}
		again = append(again, s.between(longerPings, k.From, k.To))
		if bothWays && samples[fabric.SampleKey{Measure: k.Measure, From: k.To, To: k.From}] == nil {
			again = append(again, s.between(longerPings, k.To, k.From))
		}
	}
	s.measure(ctx, samples, again, false)
}

func (s *set) busyPorts() map[fabric.Endpoint]bool {
	busy := map[fabric.Endpoint]bool{}
	for _, h := range s.reporting() {
		for _, v := range h.report.Ports {
			if v.Busy || v.Congested {
				busy[fabric.EndpointAt(h.own, v.ID())] = true
			}
		}
	}
	return busy
}

// judgeSamples adds what the samples show, and lists the ports of some hosts that nothing speaks for.
func (s *set) judgeSamples(samples fabric.Samples, of []*host) {
	blamed := samples.Blame(s.named(), s.busyPorts())
	s.addSuspects(slices.Concat(blamed.Ports, blamed.Pairs))
	s.dropExplainedPairs()

	covered, untested := s.named(), map[fabric.Endpoint]*fabric.Sample{}
	for _, f := range s.Findings {
		if f.Peer != nil {
			covered[f.endpoint()], covered[*f.Peer] = true, true
		}
	}
	for _, k := range samples.Keys() {
		if sample := samples[k]; k.Measure == fabric.OfLoss && !sample.Tested() && (untested[k.From] == nil || cannotPair(untested[k.From])) {
			untested[k.From] = sample
		}
	}
	for _, h := range of {
		if h.answers() {
			s.vouchFor(h, func(port fabric.Endpoint) bool { return covered[port] || blamed.Passed[fabric.OfLoss][port] }, untested)
		}
	}
}

// dropExplainedPairs keeps one finding for a pair, and none where one of its ends is at fault.
func (s *set) dropExplainedPairs() {
	named, seen := s.named(), map[[2]fabric.Endpoint]bool{}
	s.Findings = slices.DeleteFunc(s.Findings, func(f Finding) bool {
		if f.Peer == nil {
			return f.Cause == fabric.LightLoss && named[f.endpoint()]
		}
		from, to := f.endpoint(), *f.Peer
		known := named[from] || named[to] || seen[[2]fabric.Endpoint{from, to}]
		seen[[2]fabric.Endpoint{from, to}], seen[[2]fabric.Endpoint{to, from}] = true, true
		return known
	})
}

// vouchFor lists what is not known of a host. A port that no listed host could be pinged from stands on its daemon's verdict.
func (s *set) vouchFor(h *host, judged func(fabric.Endpoint) bool, untested map[fabric.Endpoint]*fabric.Sample) {
	portless := slices.ContainsFunc(h.report.Pairs, func(p fabric.PairReport) bool {
		return p.Device == "" && (p.State == fabric.Passing || p.State == fabric.Failing)
	})
	if whole := (fabric.Endpoint{Host: h.own}); len(h.report.Ports) == 0 && !portless && !judged(whole) {
		s.cannotJudge(whole, `It has no port in the fabric, and no pair with a verdict. Run "fabric_exporter doctor" there.`)
	}
	strangers := 0
	for _, v := range h.report.Ports {
		port := fabric.EndpointAt(h.own, v.ID())
		switch sample := untested[port]; {
		case judged(port):
		case sample != nil && (v.Healthy == nil || !cannotPair(sample)):
			s.cannotJudge(port, s.whyUntested(sample))
		case v.Healthy == nil:
			s.cannotJudge(port, "Its daemon has no verdict, and no listed host has a working port to ping it from.")
		case sample != nil && sample.Failure.Reason != spec.Unsupported:
			strangers++
		}
	}
	if strangers > 0 && strangers == len(h.report.Ports) {
		s.cannotJudge(fabric.Endpoint{Host: h.own}, "It shares no rail with the listed hosts that it was paired with. They may be on different fabrics.")
	}
}

// excuseStarting turns the faults of ports that wait for a subnet manager just after a boot into "cannot tell yet".
// With all, it does so for any port or adapter that may still be coming up.
func (s *set) excuseStarting(all bool) {
	s.Findings = slices.DeleteFunc(s.Findings, func(f Finding) bool {
		h, v := s.byOwn[f.Host], s.verdict(f.endpoint())
		starting := v.Starting && (all || v.State == spec.StateInit || v.State == spec.StateArmed)
		awaited := all && f.Cause == fabric.Missing && h != nil && h.report != nil && h.report.Starting
		if !f.ofHost() || h.report == nil || (!starting && !awaited) {
			return false
		}
		s.cannotJudge(f.endpoint(), "It "+f.Summary+", but may still be coming up: its daemon has only just started.")
		return true
	})
}

// spareLightLoss turns it into a warning.
func (s *set) spareLightLoss() {
	s.demote(func(f *Finding) bool { return f.Cause == fabric.LightLoss && !s.DrainLightLoss })
}

// demote moves some findings to the warnings.
func (s *set) demote(which func(*Finding) bool) {
	var kept []Finding
	for _, f := range s.Findings {
		if which(&f) {
			s.Warnings = append(s.Warnings, f)
		} else {
			kept = append(kept, f)
		}
	}
	s.Findings = kept
}
