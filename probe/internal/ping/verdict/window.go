// Package verdict turns a pair's settled pings into results, whatever carried them.
package verdict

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

// Ping is one settled ping.
type Ping struct {
	Fate Fate
	Full bool // it filled an MTU
	Flow int
}

// Window holds one pair's recent pings. It is not safe for concurrent use.
type Window struct {
	// Whole makes the verdict cover every ping so far, as a burst's does.
	Whole bool

	recent  []Ping
	all     tally
	lostRun int
	paths   paths

	fresh       spec.Pings
	rtts, hosts []time.Duration
}

// tally sums up pings.
type tally struct {
	spec.Loss
	lostSmall, full, damaged uint64
}

func (t *tally) add(p Ping) {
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
	if len(w.recent) == covered {
		w.recent = w.recent[:copy(w.recent, w.recent[1:])]
	}
	w.recent = append(w.recent, p)
	w.all.add(p)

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
	w.recent, w.lostRun, w.paths = w.recent[:0], 0, paths{}
}

// Report puts the counts since the last report, and the verdict, into r, whose Spec must be set.
// It returns false, and leaves r alone, when no ping has settled since then.
func (w *Window) Report(r *spec.Result) bool {
	if w.fresh.Small.Sent+w.fresh.MTU.Sent == 0 || len(w.recent) == 0 {
		return false
	}
	pings := w.fresh
	pings.PathsFailing = w.paths.failing()
	pings.HostDelay = spec.NewRoundTrips(w.hosts)
	r.Pings, r.RTT = &pings, spec.NewRoundTrips(w.rtts)
	w.fresh, w.rtts, w.hosts = spec.Pings{}, nil, nil

	sum := w.all
	if !w.Whole {
		sum = tally{}
		for _, p := range w.recent {
			sum.add(p)
		}
	}
	r.Loss = &sum.Loss
	switch {
	case sum.Lost == sum.Sent || (w.lostRun >= silentRun && !w.Whole):
		r.Failure = spec.Fail(spec.NoAnswer, spec.SidePath, "None of the last %d pings was answered. Check the cables, switch ports and firewall rules between the two hosts.", w.lostRun)
	case sum.damaged > 0:
		r.Failure = spec.Fail(spec.Corrupt, spec.SidePath, "%d of the last %d pings came back changed. The link's checksums missed it, so suspect an adapter, its PCIe link or memory.", sum.damaged, sum.Sent)
	}
	r.Judge()
	if r.Failure != nil && r.Failure.Reason == spec.Threshold && sum.lostSmall == 0 && sum.Lost*2 > sum.full {
		r.Failure.Advice += " Only pings of a full MTU are lost: a switch on the path may have a smaller MTU than the two ports."
	}
	return true
}
