package fabric

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Reading is a port's counters at one time. A figure is not set where the port does not count it.
type Reading struct {
	Sent, Received spec.Opt[float64] // bytes
	Damaged        spec.Opt[float64] // symbols and packets received with an error
}

// port is one of this host's, with all that is known about it.
type port struct {
	spec.Port
	// listed is false for a port that only pairs have named, and vanished for one that the host has lost.
	listed, vanished bool
	pairs            []*Pair

	failures map[spec.Reason]uint64
	pings    Tally
	loss     LossJudge
	latency  latencyJudge
	corrupt  steady
	failing  map[string]steady // by module

	reading   Reading
	readAt    time.Time
	loads     []loadAt
	damaged   float64 // since the last judgement
	testsFail bool
	// glimpsed is a fault of its link since the last judgement, which thus sees a flap however short it was.
	glimpsed Cause
	// troubledAt is the last time that its link or its loss was at fault, and lostLinkAt the same for its link alone.
	troubledAt, lostLinkAt time.Time

	verdict           PortVerdict
	account           Account
	incidents         uint64
	blackout          Span
	blackoutDirection Direction
	// troubleSeen is the end of the latest trouble behind its verdict. wasHealthy says that some verdict has been good.
	troubleSeen time.Time
	wasHealthy  bool
	// verdictAt is when it last had a verdict, or else the time of its first judgement.
	verdictAt time.Time
}

type loadAt struct {
	share float64
	at    time.Time
}

func newPort(id spec.PortID) *port {
	return &port{Port: spec.Port{PortID: id}, failures: map[spec.Reason]uint64{}, failing: map[string]steady{}}
}

// leftOut reports whether the port is no part of the fabric. A virtual function is, once a module names it.
func (p *port) leftOut() bool {
	return p.LeftOut != "" && !p.vanished && (p.LeftOut != spec.VirtualFunction || len(p.pairs) == 0)
}

// comingUp reports whether the port has never been active, or is waiting for a subnet manager.
func (p *port) comingUp() bool {
	return !p.vanished && !p.Active() && (!p.WasActive || p.State == spec.StateInit || p.State == spec.StateArmed)
}

// loadCounts is how long a load stands: the loss that it causes is known some seconds later.
const loadCounts = 6 * time.Second

// gain is how much a counter rose. One that was reset has not risen.
func gain(before, after spec.Opt[float64]) float64 {
	if !before.Set || !after.Set {
		return 0
	}
	return max(0, after.Value-before.Value)
}

func (p *port) read(r Reading, now time.Time) {
	if elapsed := now.Sub(p.readAt).Seconds(); p.Rate > 0 && elapsed > 0 {
		bytes := max(gain(p.reading.Sent, r.Sent), gain(p.reading.Received, r.Received))
		p.loads = slices.DeleteFunc(p.loads, func(l loadAt) bool { return now.Sub(l.at) > loadCounts })
		p.loads = append(p.loads, loadAt{min(bytes/elapsed/p.Rate, 1), now})
	}
	p.damaged += gain(p.reading.Damaged, r.Damaged)
	p.reading, p.readAt = r, now
}

func (p *port) conditions(now time.Time) Conditions {
	c := Conditions{Damaged: p.damaged, Fresh: 10 * time.Second}
	p.damaged = 0
	for _, l := range p.loads {
		if now.Sub(l.at) <= loadCounts {
			c.Load = max(c.Load, l.share)
		}
	}
	first := true
	for _, pair := range p.pairs {
		if !pair.pings() {
			continue
		}
		c.Fresh = max(c.Fresh, pair.Shelf())
		if limit := pair.Spec.MaxLoss.Value; first || limit < c.MaxLoss {
			c.MaxLoss, first = limit, false
		}
	}
	return c
}

// witnessOf returns nil for a peer of which there is no evidence.
func (p *port) witnessOf(peer Endpoint) *Witness {
	if i := slices.IndexFunc(p.loss.witnesses, func(w *Witness) bool { return w.Peer == peer }); i >= 0 {
		return p.loss.witnesses[i]
	}
	return nil
}

// observe takes the evidence in a pair's result.
func (p *port) observe(pair *Pair, r *spec.Result, now time.Time) {
	changed := r.Failure != nil && r.Failure.Reason == spec.Corrupt
	if r.Pings != nil {
		changed = r.Pings.Damaged > 0
	}
	if pair.Ends.PeerPort.Device == "" || (r.Pings == nil && !changed) {
		return
	}
	w := p.loss.Witness(pair.PeerEndpoint())
	if w == nil {
		return
	}
	w.Scope = pair.Scope
	if changed {
		w.corruptAt = now
	}
	if r.Pings != nil {
		e := evidenceOf(r)
		p.pings.add(&e.Tally)
		w.Pinged(&e, now)
		p.latency.sample(e.RTT, e.HardwareClock)
	}
}

func evidenceOf(r *spec.Result) Evidence {
	var detail spec.PingDetail
	if r.Pings.Detail != nil {
		detail = *r.Pings.Detail
	}
	sum := detail.Sum()
	e := Evidence{
		Tally: ProberTally(r.Pings.Small, r.Pings.MTU, sum.LostOut, sum.LostBack, detail.Directed),
		Lost:  Span{detail.FirstLost, detail.LastLost}, Silence: Span{detail.SilentFrom, detail.SilentTo},
		FlowsFail: r.Pings.PathsFailing > 0, HardwareClock: r.Route.Clock == spec.ClockHardware,
	}
	if r.RTT != nil {
		e.RTT = r.RTT.Min
	}
	return e
}

// endFault returns the gravest state that some pairs find the port at one of their ends in. Pings
// outrank other tests, whose results may be minutes older than a repair.
func endFault(pairs []*Pair, side spec.Side) (cause Cause, pair *Pair) {
	pinged := slices.ContainsFunc(pairs, func(p *Pair) bool { return p.pings() && p.HasVerdict() })
	for _, p := range pairs {
		if found := p.portFault(side); found != "" && (p.pings() || !pinged) && found.Graver(cause) {
			cause, pair = found, p
		}
	}
	return cause, pair
}

func linkFault(cause Cause) Finding {
	f := Finding{Fault: Fault{Cause: cause, Direction: Both}}
	if cause == Blocked {
		f.Direction = Out
	}
	return f
}

// judgeLink returns what is wrong with the port itself, as its own host sees it.
func (p *port) judgeLink() (Finding, bool) {
	cause := p.glimpsed
	p.glimpsed = ""
	switch {
	case p.vanished:
		cause = Vanished
	case p.WasActive && !p.Active():
		cause = Down
	case cause == "":
		// The state that the host shows is newer than any pair's news of a port that is down.
		if cause, _ = endFault(p.pairs, spec.SideLocal); cause == Down && p.listed {
			cause = ""
		}
	}
	return linkFault(cause), cause != ""
}

// hasEvidence reports whether something has lately got through the port.
func (p *port) hasEvidence() bool {
	if p.loss.doubtful {
		return false
	}
	if p.loss.isFresh(p.loss.answeredAt) && p.loss.answeredAt.After(p.lostLinkAt) {
		return true
	}
	// Pings that have stopped are not made up for by an older test.
	pinged := slices.ContainsFunc(p.pairs, func(pair *Pair) bool { return pair.pings() && pair.Pinged })
	return slices.ContainsFunc(p.pairs, func(pair *Pair) bool {
		return pair.State == Passing && pair.judgedAt.After(p.lostLinkAt) && (!pinged || p.loss.isFresh(pair.judgedAt))
	})
}

// peers returns the first few ports that the pool has.
func (p *port) peers() []Endpoint {
	var peers []Endpoint
	for _, w := range p.loss.pool {
		peers = append(peers, w.Peer)
	}
	slices.SortFunc(peers, Endpoint.Compare)
	return slices.Clip(peers[:min(len(peers), othersKept)])
}
