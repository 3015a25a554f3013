// Package pings turns a pair's settled pings into results, whatever carried them.
package pings

import (
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// covered is how many settled pings a verdict covers.
	covered = 100
	// silentRun lost pings in a row make a pair silent, and no longer merely lossy.
	silentRun = 10
	// maxSamples bounds the round trips kept between two reports.
	maxSamples = 1 << 16
)

// Fate is how a ping settled.
type Fate uint8

// The fates. Only Lost is loss.
const (
	Answered Fate = iota
	Late
	Damaged
	Lost
)

// Leg is the part of an exchange on which it was lost.
type Leg uint8

// The legs.
const (
	EitherLeg Leg = iota
	OutLeg
	BackLeg
)

// Ping is one settled ping.
type Ping struct {
	Fate Fate
	Leg  Leg  // of one that was Lost
	Full bool // it filled an MTU
	Flow int
	Sent time.Time
}

// Window holds one pair's recent pings. It is not safe for concurrent use.
type Window struct {
	// Whole makes the verdict cover every ping so far, as a burst's does.
	Whole bool
	// Directed says that the responder tells which pings it received.
	Directed bool

	// recent is a ring, whose next slot is at settled modulo its length.
	recent  [covered]mark
	settled uint64
	all     tally
	lostRun int
	runFrom time.Time // when the first of lostRun was sent
	paths   paths
	memory  lossMemory

	fresh       spec.Pings
	detail      spec.PingDetail
	rtts, hosts []time.Duration
}

// mark is what a verdict needs to know about a ping.
type mark struct {
	Fate Fate
	Full bool
}

// tally sums up pings.
type tally struct {
	spec.Loss
	lostSmall, full, damaged uint64
}

func (t *tally) add(p mark) {
	t.Sent++
	if p.Full {
		t.full++
	}
	if p.Fate == Damaged {
		t.damaged++
	}
	if p.Fate == Lost {
		t.Lost++
		if !p.Full {
			t.lostSmall++
		}
	}
}

// Settle counts a ping. Call it in the order in which they were sent.
func (w *Window) Settle(p Ping) {
	w.recent[w.settled%covered] = mark{p.Fate, p.Full}
	w.settled++
	w.all.add(mark{p.Fate, p.Full})
	w.memory.add(p.Fate == Lost)
	w.locate(p)

	count := &w.fresh.Small
	if p.Full {
		count = &w.fresh.MTU
	} else {
		w.paths.add(p.Flow, p.Fate == Lost)
	}
	count.Sent++
	switch p.Fate {
	case Lost:
		count.Lost++
		w.lostRun++
		return
	case Late:
		w.fresh.Late++
	case Damaged:
		w.fresh.Damaged++
	}
	w.lostRun = 0
}

// locate notes the flow, the leg and the time of a ping, before lostRun counts it.
func (w *Window) locate(p Ping) {
	d := &w.detail
	if p.Flow >= len(d.Flows) {
		d.Flows = append(d.Flows, make([]spec.FlowPings, max(p.Flow+1, len(w.paths.flows))-len(d.Flows))...)
	}
	flow := &d.Flows[p.Flow]
	flow.Sent++
	if p.Fate != Lost {
		return
	}
	flow.Lost++
	switch p.Leg {
	case OutLeg:
		flow.LostOut++
	case BackLeg:
		flow.LostBack++
	}
	if d.FirstLost.IsZero() {
		d.FirstLost = p.Sent
	}
	d.LastLost = p.Sent
	if w.lostRun == 0 {
		w.runFrom = p.Sent
	}
	const shortestRun = 3
	if w.lostRun+1 >= shortestRun && p.Sent.Sub(w.runFrom) > d.SilentTo.Sub(d.SilentFrom) {
		d.SilentFrom, d.SilentTo = w.runFrom, p.Sent
	}
}

// Sample adds the round trip of a small ping.
func (w *Window) Sample(rtt time.Duration) {
	if len(w.rtts) < maxSamples {
		w.rtts = append(w.rtts, rtt)
	}
}

// HostDelay adds the time that the hosts themselves took in one exchange.
func (w *Window) HostDelay(delay time.Duration) {
	if len(w.hosts) < maxSamples {
		w.hosts = append(w.hosts, delay)
	}
}

// Duplicate counts a second reply to one ping.
func (w *Window) Duplicate() { w.fresh.Duplicate++ }

// Straggler counts a reply to a ping that had already been settled or set aside.
func (w *Window) Straggler() { w.fresh.Late++ }

// Forget drops the pings that the verdict covers, for a pair that starts anew. Counts not yet reported stay.
func (w *Window) Forget() {
	w.settled, w.lostRun, w.paths, w.memory = 0, 0, paths{}, lossMemory{}
}

// Report puts the counts since the last report, and the verdict, into r, whose Spec must be set.
// It returns false, and leaves r alone, when no ping has settled since then.
func (w *Window) Report(r *spec.Result) bool {
	if w.fresh.Small.Sent+w.fresh.MTU.Sent == 0 || w.settled == 0 {
		return false
	}
	pings := w.fresh
	pings.PathsFailing = w.paths.failing()
	pings.HostDelay = spec.NewRoundTrips(w.hosts)
	pings.Detail = new(w.detail)
	pings.Detail.Directed = w.Directed
	r.Pings, r.RTT = &pings, spec.NewRoundTrips(w.rtts)
	w.fresh, w.detail, w.rtts, w.hosts = spec.Pings{}, spec.PingDetail{}, nil, nil

	sum := w.all
	if !w.Whole {
		sum = tally{}
		for _, p := range w.recent[:min(w.settled, covered)] {
			sum.add(p)
		}
	}
	switch {
	case (w.Whole && sum.Lost == sum.Sent) || (!w.Whole && w.lostRun >= silentRun):
		r.Failure = spec.Fail(spec.NoAnswer, spec.SidePath, "None of the last %d pings was answered. Check the cables, switch ports and firewall rules between the two hosts.", w.lostRun)
	case sum.damaged > 0:
		r.Failure = spec.Fail(spec.Corrupt, spec.SidePath, "%d of the last %d pings came back corrupted. The link's checksums missed it, "+
			"so suspect an adapter, its PCIe link or memory.", sum.damaged, sum.Sent)
	}
	if w.Whole {
		r.Loss = &sum.Loss
		r.Judge()
	} else {
		w.memory.judge(r, sum.Loss)
	}
	if r.Failure != nil && r.Failure.Cause == spec.OverMaxLoss && sum.lostSmall == 0 && sum.Lost*2 > sum.full {
		r.Failure.Advice += " Only pings of a full MTU are lost: a switch on the path may have a smaller MTU than the two ports."
	}
	return true
}
