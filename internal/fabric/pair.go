package fabric

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// State is where a pair stands.
type State string

// The states. Only Passing and Failing are verdicts.
const (
	Waiting  State = "waiting"  // no verdict yet
	Passing  State = "passing"  // by the latest verdict
	Failing  State = "failing"  // through a fault of the fabric
	Untested State = "untested" // for a reason that is not the fabric's
	Expired  State = "expired"  // no fresh result backs its last verdict
	Gone     State = "gone"     // the peer's port was passing, and the peer no longer has it
	Skipped  State = "skipped"  // the peer has no port on this rail
)

const (
	// HistoryLength is how many verdicts a pair keeps.
	HistoryLength = 60
	// maxDeferrals is how many runs in a row may give way before the verdict expires, whatever the time.
	maxDeferrals = 30
	// goneKept is how long a peer's port is missed.
	goneKept = 72 * time.Hour
)

// Pair is one module's probe of one peer, from one local port where the transport has ports.
// Its [Monitor] owns it: read it only inside [Monitor.Inspect], or as a copy.
type Pair struct {
	Module   string
	Spec     spec.Spec
	Interval time.Duration // 0 where it is not known
	Port     spec.PortID   // zero for a transport without ports
	Target   spec.Target
	// Peer is the peer's own name once it has told it, else the listed one.
	Peer  string
	Scope Scope
	Ends  Ends

	State       State
	Since       time.Time     // when it entered that state
	Updated     time.Time     // its latest result
	Failure     *spec.Failure // set when it is Failing, Untested, Gone or Skipped
	Deferred    *spec.Failure // the latest run gave way, as busy or paused
	Unreachable bool
	Loss        *spec.Loss // over the messages or pings of the latest verdict
	CorruptAt   time.Time  // when a payload last arrived changed
	History     []Point    // oldest first
	Counts

	host      *peerHost
	local     *port // nil without verbs
	removed   bool
	judgedAt  time.Time // its latest verdict
	faultyAt  time.Time // the latest judgement that found it faulty
	deferrals int
	hasPassed bool
	// peerModel and peerRate describe the peer's port, as it last told.
	peerModel string
	peerRate  float64
}

// Ends is what a pair has learnt of its route. A result that lacks a field leaves it as it is.
type Ends struct {
	PeerPort      spec.PortID
	Local, Remote netip.Addr
}

// Point is one verdict. A figure that was not measured is 0.
type Point struct {
	Time           time.Time
	Passed         bool
	RTT            time.Duration // the median
	BytesPerSecond float64
}

// Counts starts afresh when the pair turns out to lead somewhere else.
type Counts struct {
	Runs     uint64
	Failures []FailureCount
	Unjudged string

	RTT, HostDelay Timings
	Bandwidth      spec.Opt[float64]
	LastRun        time.Time // the end of the latest heavy run that gave a verdict

	Pinged                   bool // some pings have settled
	Small, Full              spec.Loss
	Late, Duplicate, Damaged uint64
	PathsFailing             spec.Opt[int]
	Clock                    spec.Clock
	// SpreadFlows is as [spec.Route.Flows].
	SpreadFlows int
	// Flows is indexed by flow.
	Flows []spec.FlowPings

	answering bool // the latest report had a reply
	// lastLossRatio is the pair's loss ratio when it last lost a ping, and sentSinceLoss counts its pings since.
	lastLossRatio float64
	sentSinceLoss uint64
}

// FailureCount counts the runs that failed in one way.
type FailureCount struct {
	Reason spec.Reason
	Side   spec.Side
	Count  uint64
}

// HasVerdict reports whether the pair is passing or failing.
func (p *Pair) HasVerdict() bool { return p.State == Passing || p.State == Failing }

// Unanswered reports whether the pair's port has tried all of the peer's, and so far reaches nobody.
func (p *Pair) Unanswered() bool { return p.State == Untested && p.Failure.Cause == spec.Unanswered }

// PeerEndpoint names the peer, with its port where that is known.
func (p *Pair) PeerEndpoint() Endpoint { return EndpointAt(p.Peer, p.Ends.PeerPort) }

// ValidText is for names from peers and files, which become labels and JSON.
func ValidText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// observe is the pair's state machine. It reports whether the result counts: it does not while the peer lacks the rail.
func (p *Pair) observe(r *spec.Result, now time.Time) (counted bool) {
	f := r.Failure
	p.Updated, p.Deferred = now, nil
	lacksRail := p.State == Skipped || p.State == Gone
	switch {
	case f != nil && (f.Cause == spec.NoSharedRail || f.Cause == spec.NotInFabric):
		return p.loseRail(r, now)
	case lacksRail && f != nil && !r.FabricFault() && r.Route.PeerDevice == "" && f.Cause != spec.Unanswered:
		return false // a peer that cannot be asked has not gained the rail
	}
	if p.learn(r) {
		p.Counts, p.hasPassed = Counts{}, false
	}
	p.count(f)
	if f != nil && (f.Reason == spec.Busy || f.Reason == spec.Paused) {
		p.Deferred = f
		p.deferrals++
		if lacksRail {
			p.enter(Waiting, nil, now)
		}
		p.expire(now)
		return true
	}
	p.deferrals = 0
	switch {
	case f == nil:
		p.enter(Passing, nil, now)
		p.hasPassed = true
	case r.FabricFault() || f.Cause == spec.NoAddress:
		p.enter(Failing, f, now)
	default:
		p.enter(Untested, f, now)
	}
	p.Unreachable, p.Unjudged, p.Loss = r.Unreachable, r.Unjudged, r.Loss
	p.measure(r)
	if r.Pings == nil && f != nil && f.Reason == spec.Corrupt || r.Pings != nil && r.Pings.Damaged > 0 {
		p.CorruptAt = now
	}
	if p.HasVerdict() {
		p.judgedAt = now
		p.remember(r, now)
	}
	return true
}

func (p *Pair) enter(state State, why *spec.Failure, now time.Time) {
	if state != p.State {
		p.State, p.Since = state, now
	}
	p.Failure = why
}

// loseRail tells a peer that never had the rail, or has withdrawn its port, from one whose port has vanished.
func (p *Pair) loseRail(r *spec.Result, now time.Time) (counted bool) {
	had, host := p.Ends.PeerPort, r.PeerHost
	vanished := p.hasPassed && host != nil && had.Device != "" && !slices.Contains(host.Excluded, had.Device) && !slices.Contains(host.Excluded, had.String()) &&
		!slices.ContainsFunc(host.Ports, func(port spec.Port) bool { return port.PortID == had })
	if vanished && (p.State != Gone || now.Sub(p.Since) < goneKept) {
		p.enter(Gone, r.Failure, now)
		p.count(r.Failure)
		p.dropFigures()
		return true
	}
	p.enter(Skipped, r.Failure, now)
	p.Ends.PeerPort, p.Counts, p.hasPassed, p.Unreachable, p.Loss = spec.PortID{}, Counts{}, false, false, nil
	return false
}

// learn reports whether something that was already known has changed.
func (p *Pair) learn(r *spec.Result) (moved bool) {
	told := Ends{PeerPort: spec.PortID{Device: ValidText(r.Route.PeerDevice), Number: r.Route.PeerPort}}
	if p.Spec.Transport == spec.RDSSocket {
		told = Ends{Local: r.Route.Local, Remote: r.Route.Remote}
	}
	old := p.Ends
	p.Ends = told.filledFrom(old)
	if r.PeerHost != nil {
		for _, port := range r.PeerHost.Ports {
			if port.PortID == p.Ends.PeerPort {
				p.peerModel, p.peerRate = port.Model, port.Rate
			}
		}
	}
	return p.Ends != old.filledFrom(told)
}

func (e Ends) filledFrom(other Ends) Ends {
	return Ends{cmp.Or(e.PeerPort, other.PeerPort), cmp.Or(e.Local, other.Local), cmp.Or(e.Remote, other.Remote)}
}

func (p *Pair) count(f *spec.Failure) {
	p.Runs++
	if f == nil {
		return
	}
	if p.local != nil && f.Reason.FabricFault() {
		p.local.failures[f.Reason]++
	}
	for i := range p.Failures {
		if c := &p.Failures[i]; c.Reason == f.Reason && c.Side == f.Side {
			c.Count++
			return
		}
	}
	p.Failures = append(p.Failures, FailureCount{f.Reason, f.Side, 1})
}

func (p *Pair) measure(r *spec.Result) {
	p.Bandwidth = spec.Opt[float64]{}
	if r.Throughput != nil && p.Spec.Heavy() {
		p.Bandwidth = spec.Some(r.Throughput.BytesPerSecond)
	}
	if p.Spec.Heavy() && p.HasVerdict() && !r.Start.IsZero() {
		p.LastRun = r.Start.Add(r.Elapsed)
	}
	pings := r.Pings
	if pings == nil {
		p.RTT.replace(r.RTT)
		p.HostDelay.replace(nil)
		p.answering, p.PathsFailing = false, spec.Opt[int]{}
		return
	}
	p.Pinged, p.Clock, p.PathsFailing = true, r.Route.Clock, spec.Some(pings.PathsFailing)
	p.SpreadFlows = r.Route.Flows
	p.answering = pings.Small.Sent+pings.MTU.Sent > pings.Small.Lost+pings.MTU.Lost
	p.sentSinceLoss += pings.Small.Sent + pings.MTU.Sent
	if pings.Small.Lost+pings.MTU.Lost > 0 && r.Loss != nil {
		p.lastLossRatio, p.sentSinceLoss = r.Loss.Ratio(), 0
	}
	p.Small = spec.Loss{Sent: p.Small.Sent + pings.Small.Sent, Lost: p.Small.Lost + pings.Small.Lost}
	p.Full = spec.Loss{Sent: p.Full.Sent + pings.MTU.Sent, Lost: p.Full.Lost + pings.MTU.Lost}
	p.Late, p.Duplicate, p.Damaged = p.Late+pings.Late, p.Duplicate+pings.Duplicate, p.Damaged+pings.Damaged
	if pings.Detail != nil {
		for flow, c := range pings.Detail.Flows {
			if flow == len(p.Flows) {
				p.Flows = append(p.Flows, spec.FlowPings{})
			}
			p.Flows[flow] = p.Flows[flow].Plus(c)
		}
	}
	if r.Failure != nil && r.Failure.Reason == spec.NoAnswer {
		p.RTT.replace(r.RTT)
		p.HostDelay.replace(pings.HostDelay)
		return
	}
	p.RTT.extend(r.RTT)
	p.HostDelay.extend(pings.HostDelay)
}

func (p *Pair) remember(r *spec.Result, now time.Time) {
	point := Point{Time: now, Passed: r.Failure == nil}
	if r.RTT != nil {
		point.RTT = r.RTT.Quantile(0.5)
	}
	if r.Throughput != nil {
		point.BytesPerSecond = r.Throughput.BytesPerSecond
	}
	if len(p.History) == HistoryLength {
		p.History = slices.Delete(p.History, 0, 1)
	}
	p.History = append(p.History, point)
}

// Shelf returns how long the pair's verdict stands without another: for three missed turns, and ten seconds more.
func (p *Pair) Shelf() time.Duration {
	const slack = 10 * time.Second
	return 3*p.Interval + p.Spec.Timeout.Or(p.Spec.Duration.Value) + slack
}

// expire ends a verdict that no fresh result backs.
func (p *Pair) expire(now time.Time) {
	stale := p.deferrals >= maxDeferrals || (p.Interval > 0 && now.Sub(p.judgedAt) > p.Shelf())
	if p.HasVerdict() && stale {
		p.enter(Expired, nil, now)
		p.dropFigures()
	}
}

// dropFigures takes away what was true only of the last verdict. The counters stay.
func (p *Pair) dropFigures() {
	p.RTT.replace(nil)
	p.HostDelay.replace(nil)
	p.Bandwidth, p.PathsFailing, p.Unjudged, p.Loss, p.answering = spec.Opt[float64]{}, spec.Opt[int]{}, "", nil, false
}

// portFault returns the cause for which the pair's latest result blames the port at one end, if it does.
func (p *Pair) portFault(side spec.Side) Cause {
	switch f := p.Failure; {
	case p.State == Gone && side == spec.SidePeer:
		return Vanished
	case p.State != Failing || f.Side != side || p.local == nil:
		return ""
	}
	return endCause(p.Failure)
}

// endCause returns what a failure says of the port on its side, or "".
func endCause(f *spec.Failure) Cause {
	switch {
	case f.Reason == spec.PortDown:
		return Down
	case f.Cause == spec.NoAddress:
		return NoAddress
	case f.Cause == spec.Blocked:
		return Blocked
	}
	return ""
}

// pings reports whether the pair's losses are pooled for its port.
func (p *Pair) pings() bool { return p.local != nil && p.Spec.Test == spec.Ping }

// failsUnexplained reports whether the pair fails in a way that neither a port's state nor lost pings stand for.
func (p *Pair) failsUnexplained() bool {
	if p.State != Failing || p.portFault(spec.SideLocal) != "" || p.portFault(spec.SidePeer) != "" {
		return false
	}
	lost := p.Failure.Reason == spec.NoAnswer || p.Failure.Cause == spec.OverMaxLoss
	return !p.pings() || !lost
}

// clone returns a copy that shares nothing which changes.
func (p *Pair) clone() Pair {
	c := *p
	c.History, c.Failures, c.Flows = slices.Clone(p.History), slices.Clone(p.Failures), slices.Clone(p.Flows)
	c.RTT.recent, c.HostDelay.recent = slices.Clone(p.RTT.recent), slices.Clone(p.HostDelay.recent)
	return c
}
