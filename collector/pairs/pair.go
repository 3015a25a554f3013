package pairs

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Pair takes the results of one pair.
type Pair struct {
	collector    *Collector
	module       string
	spec         spec.Spec
	id           spec.PortID
	peer         *peer
	port         *port // nil without verbs
	distribution *distribution

	// The collector's lock guards the rest.
	removed bool
	skipped bool // the peer has no port on this rail
	ends    ends
	labels  pairLabels
	counts
}

// ends is what a pair has learnt of its route. A result that lacks a field leaves it as it is.
type ends struct {
	peerDevice    string
	peerPort      int
	local, remote netip.Addr
}

// counts starts afresh when the pair turns out to lead somewhere else.
type counts struct {
	runs     uint64
	failures []failureCount
	passed   spec.Opt[bool]
	unjudged bool

	rtt, hostDelay timings
	bandwidth      spec.Opt[float64]
	lastRun        time.Time

	pinged                   bool // some pings have settled
	answering                bool // the latest report had a reply
	small, mtu               spec.Loss
	late, duplicate, damaged uint64
	pathsFailing             spec.Opt[int]
	clock                    spec.Clock
}

type failureCount struct {
	reason spec.Reason
	side   spec.Side
	count  uint64
	labels labelSet // built at a scrape
}

// Observe records a result. One that says busy or paused is counted, and leaves the verdict and figures
// as they were. Any other failure that is not the fabric's takes them away. While the peer lacks the
// rail, the pair has no series.
func (p *Pair) Observe(r spec.Result) {
	p.collector.mu.Lock()
	defer p.collector.mu.Unlock()
	if p.removed {
		return
	}
	p.peer.observe(r, p.spec)
	f := r.Failure
	if f != nil && f.Reason == spec.NoDevice && f.Side == spec.SidePeer {
		p.skipped, p.ends.peerDevice, p.ends.peerPort, p.counts = true, "", 0, counts{}
		return
	}
	// A peer that cannot be asked has not gained the rail.
	if p.skipped = p.skipped && f != nil && !r.FabricFault() && r.Route.PeerDevice == ""; p.skipped {
		return
	}
	if p.learn(r.Route) {
		p.counts = counts{}
	}
	p.runs++
	if f != nil {
		p.countFailure(f)
		if f.Reason == spec.Busy || f.Reason == spec.Paused {
			return
		}
	}
	p.passed = spec.Opt[bool]{Value: f == nil, Set: f == nil || r.FabricFault()}
	p.unjudged = r.Unjudged != ""
	p.measure(r)
}

// learn reports whether something that was already known has changed.
func (p *Pair) learn(route spec.Route) (moved bool) {
	told := ends{peerDevice: validText(route.PeerDevice), peerPort: route.PeerPort}
	if p.spec.Transport == spec.RDSSocket {
		told = ends{local: route.Local, remote: route.Remote}
	}
	old := p.ends
	p.ends = told.filledFrom(old)
	return p.ends != old.filledFrom(told)
}

func (e ends) filledFrom(other ends) ends {
	return ends{cmp.Or(e.peerDevice, other.peerDevice), cmp.Or(e.peerPort, other.peerPort), cmp.Or(e.local, other.local), cmp.Or(e.remote, other.remote)}
}

func (p *Pair) countFailure(f *spec.Failure) {
	if p.port != nil {
		p.port.count(f.Reason)
	}
	for i := range p.failures {
		if c := &p.failures[i]; c.reason == f.Reason && c.side == f.Side {
			c.count++
			return
		}
	}
	p.failures = append(p.failures, failureCount{reason: f.Reason, side: f.Side, count: 1})
}

func (p *Pair) measure(r spec.Result) {
	p.distribution.observe(modulePort{p.module, p.id}, r.RTT)
	p.bandwidth = spec.Opt[float64]{}
	if r.Throughput != nil && p.spec.Heavy() {
		p.bandwidth = spec.Some(r.Throughput.BytesPerSecond)
	}
	if p.spec.Heavy() && p.passed.Set && !r.Start.IsZero() {
		p.lastRun = r.Start.Add(r.Elapsed)
	}
	pings := r.Pings
	if pings == nil {
		p.rtt.replace(r.RTT)
		p.hostDelay.replace(nil)
		p.answering, p.pathsFailing = false, spec.Opt[int]{}
		return
	}
	p.pinged, p.clock, p.pathsFailing = true, r.Route.Clock, spec.Some(pings.PathsFailing)
	p.answering = pings.Small.Sent+pings.MTU.Sent > pings.Small.Lost+pings.MTU.Lost
	p.small = spec.Loss{Sent: p.small.Sent + pings.Small.Sent, Lost: p.small.Lost + pings.Small.Lost}
	p.mtu = spec.Loss{Sent: p.mtu.Sent + pings.MTU.Sent, Lost: p.mtu.Lost + pings.MTU.Lost}
	p.late, p.duplicate, p.damaged = p.late+pings.Late, p.duplicate+pings.Duplicate, p.damaged+pings.Damaged
	if r.Failure != nil && r.Failure.Reason == spec.NoAnswer {
		p.rtt.replace(r.RTT)
		p.hostDelay.replace(pings.HostDelay)
		return
	}
	p.rtt.extend(r.RTT)
	p.hostDelay.extend(pings.HostDelay)
}
