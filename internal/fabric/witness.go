package fabric

import (
	"math"
	"net/netip"
	"time"
)

// Loss is measured in three windows at once: heavy loss shows within seconds in the first, and light
// loss within minutes in the last. In each, a ping's weight falls by a factor of e in that window's time.
type window int

const (
	fast window = iota
	medium
	slow
	windows
)

var windowTimes = [windows]time.Duration{5 * time.Second, 30 * time.Second, 5 * time.Minute}

// step is the time from one judgement to the next.
type step struct {
	now time.Time
	// seconds is its length, and at least 1.
	seconds float64
	fade    [windows]float64
}

func newStep(before, now time.Time) step {
	elapsed := time.Second
	if !before.IsZero() {
		elapsed = max(now.Sub(before), 0)
	}
	s := step{now: now, seconds: max(elapsed.Seconds(), 1)}
	for w, length := range windowTimes {
		s.fade[w] = math.Exp(-float64(elapsed) / float64(length))
	}
	return s
}

// Evidence is what a port's own pings to one peer have met since the last.
type Evidence struct {
	Tally
	// Lost runs from the sending of the first ping that was lost to that of the last.
	Lost Span
	// Silence is the longest run of pings that were all lost, with its part before this Evidence.
	Silence Span
	// FlowsFail says that some flows lose most of their pings while others pass.
	FlowsFail bool
	// RTT is the shortest round trip, or 0. HardwareClock says that the adapters timed it.
	RTT           time.Duration
	HardwareClock bool
}

// Witness is one port of a peer, with all that one port of this host knows of it.
type Witness struct {
	Peer  Endpoint
	Scope Scope

	caller    netip.Addr // the address that it pings from
	account   Account
	heardAt   time.Time // when it last gave an account
	wasLosing bool

	// These say which of its news were fresh at the last judgement. Without a fresh account it stands as Unjudged.
	counted, pinged, heard bool
	standing               Standing

	// These are new since the last judgement. fresh includes freshOwn.
	fresh, freshOwn Tally
	lost            Span

	countedAt, pingedAt time.Time // the last evidence of any kind, and the last from this port's own pings
	silence             Span
	// silenceSeen runs from the first news of that silence to the latest.
	silenceSeen Span
	flowsFail   bool
	undirected  bool // it is of the first release, so its losses are those of round trips
	corruptAt   time.Time

	// all has both its pings and this port's own.
	all, own  [windows][ways]Count
	exchanges [windows]Count
	// outlier says that it loses far more than the port's other peers do.
	outlier [windows]bool
	ratio   float64 // what it is being sorted by
	watch   lossWatch
}

// Pinged adds what this port's own pings to the peer met.
func (w *Witness) Pinged(e *Evidence, now time.Time) {
	if e.exchanges().Sent == 0 {
		return
	}
	w.fresh.add(&e.Tally)
	w.freshOwn.add(&e.Tally)
	if !e.Lost.From.IsZero() {
		w.lost = w.lost.join(e.Lost)
	}
	w.countedAt, w.pingedAt, w.flowsFail = now, now, e.FlowsFail
	w.undirected = e.Unknown.Sent > e.Unknown.Lost || (w.undirected && e.Out.Sent == 0)
	if !e.Silence.From.IsZero() {
		if !e.Silence.From.Equal(w.silence.From) {
			w.silenceSeen.From = now
		}
		w.silence, w.silenceSeen.To = e.Silence, now
	}
}

// Told adds what the peer says that its pings to this port met.
func (w *Witness) Told(t *Tally, now time.Time) {
	all := t.exchanges()
	if all.Sent == 0 {
		return
	}
	w.fresh.add(t)
	w.countedAt = now
	if all.Lost > 0 {
		// A ping is lost a second after it was sent, and this news is up to a second old.
		sent := now.Add(-1500 * time.Millisecond)
		w.lost = w.lost.join(Span{sent, sent})
	}
}

// Hear takes the peer's account of its own port.
func (w *Witness) Hear(a Account, now time.Time) { w.account, w.heardAt = a, now }

// compares reports whether its account says how it does with others.
func (w *Witness) compares() bool { return w.heard && w.account.Compared }

// refresh moves the new evidence into the windows. What is from before freshFrom no longer counts.
func (w *Witness) refresh(s *step, freshFrom time.Time) {
	w.counted, w.pinged, w.heard = w.countedAt.After(freshFrom), w.pingedAt.After(freshFrom), w.heardAt.After(freshFrom)
	w.standing, w.outlier = Unjudged, [windows]bool{}
	if w.heard {
		w.standing = w.account.Standing
	}
	if w.wasLosing && w.standing == Sound {
		w.forget()
	}
	w.wasLosing = w.standing == Losing || (w.wasLosing && w.standing == Unjudged)
	for win, fade := range s.fade {
		w.exchanges[win] = w.exchanges[win].times(fade).plus(w.fresh.exchanges())
	}
	for d := range ways {
		all, own := w.fresh.along(d), w.freshOwn.along(d)
		for win, fade := range s.fade {
			w.all[win][d] = w.all[win][d].times(fade).plus(all)
			w.own[win][d] = w.own[win][d].times(fade).plus(own)
		}
	}
}

// forget drops loss that has been explained, so that the slow windows do not find it again.
func (w *Witness) forget() {
	w.all, w.own, w.outlier, w.watch = [windows][ways]Count{}, [windows][ways]Count{}, [windows]bool{}, lossWatch{}
	w.exchanges, w.silence, w.silenceSeen = [windows]Count{}, Span{}, Span{}
}

func (w *Witness) isOutlier() bool { return w.outlier[fast] || w.outlier[medium] || w.outlier[slow] }

const (
	// shortestBlackout is the least silence that is a fault.
	shortestBlackout = 2 * time.Second
	// accountDelay is how long peers need to tell of trouble that they have too.
	accountDelay = 1500 * time.Millisecond
)

// silent reports whether none of this port's pings has got through for a while, now or until a moment ago.
func (w *Witness) silent(now time.Time) bool {
	const recently = 4 * time.Second
	return !w.silence.From.IsZero() && w.silence.Length() >= shortestBlackout &&
		now.Sub(w.silenceSeen.From) >= accountDelay && now.Sub(w.silenceSeen.To) < recently
}
