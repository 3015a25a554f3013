package udping

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pings"
)

const (
	// maxPending bounds the pings that wait to be settled during a silence. Older ones are never counted.
	maxPending = 600
	// remembered is how many settled pings can still be told from a duplicate's.
	remembered = 256
	// maxUntimed bounds the round trips that wait for the responder's hardware clock.
	maxUntimed = 8
)

// ledger decides when a pair's pings are settled. A counter cannot be taken back, so an unanswered ping
// counts as lost only once both hosts are known to have been running. If one restarted or stalled, the ping is ignored.
type ledger struct {
	window       *pings.Window
	flows        int
	replyTimeout time.Duration // after which a reply is late
	hardware     bool          // both adapters stamp their completions

	next uint64 // sequence number
	// pending holds the pings from next-len(pending) on.
	pending  []entry
	answered [remembered]bool // of settled pings, by sequence number
	peer     calm             // as last heard
	untimed  []untimed
	totals   totals
}

type state uint8

const (
	waiting   state = iota
	confirmed       // it is lost unless its reply comes within replyTimeout
	replied
	void // it counts for nothing
)

type entry struct {
	sent      time.Time
	own, peer calm
	state     state
	fate      pings.Fate
	leg       pings.Leg
	heard     bool
	// unsent is set until the adapter says that it has left.
	unsent bool
	// stamp is when the adapter sent it.
	stamp   uint64
	stamped bool
}

// untimed is a round trip that still includes the responder's time.
type untimed struct {
	seq            uint64
	adapter, whole time.Duration
}

// shape gives every flow a small ping and then a full one.
func (l *ledger) shape(seq uint64) (flow int, full bool) {
	return int(seq / 2 % uint64(l.flows)), seq%2 == 1
}

// send notes that the ping numbered l.next has been posted.
func (l *ledger) send(now time.Time, own calm) {
	if len(l.pending) == maxPending {
		l.pop()
	}
	l.pending = append(l.pending, entry{sent: now, own: own, peer: l.peer, unsent: true})
	l.next++
}

func (l *ledger) first() uint64 { return l.next - uint64(len(l.pending)) }

func (l *ledger) pop() {
	l.answered[l.first()%remembered] = l.pending[0].heard
	l.pending = slices.Delete(l.pending, 0, 1)
}

// find returns nil for a ping that is not pending.
func (l *ledger) find(seq uint64) *entry {
	if i := seq - l.first(); i < uint64(len(l.pending)) {
		return &l.pending[i]
	}
	return nil
}

// arrival is a reply as it came.
type arrival struct {
	packet
	intact bool
	at     time.Time
	own    calm
	// sinceSent gives the time on the adapter's clock from a stamp to this arrival.
	sinceSent func(stamp uint64) time.Duration
}

func (l *ledger) receive(a arrival) {
	e := l.find(a.seq)
	switch age := l.first() - a.seq; {
	case e == nil && (!a.intact || age == 0 || age > 1<<32):
		return // no ping of ours had that number
	case e == nil && (age > remembered || !l.answered[a.seq%remembered]):
		l.window.Straggler()
		return
	case e == nil || e.heard:
		l.window.Duplicate()
		return
	}
	e.heard = true
	if !a.intact {
		e.state, e.fate = replied, pings.Damaged // nothing else in it can be trusted
		return
	}
	l.confirm(a.calm, a.own, int(a.seq-l.first()), func(seq uint64) (arrived, known bool) {
		n := a.seq - 1 - seq
		return a.arrived>>n&1 != 0, a.tells && n < 64
	})
	l.finishTiming(a)
	whole := a.at.Sub(e.sent)
	switch _, full := l.shape(a.seq); {
	case a.damaged:
		e.state, e.fate = replied, pings.Damaged
	case e.state == void || !a.calm.since(e.peer) || !a.own.since(e.own):
		e.state = void
	case whole > l.replyTimeout:
		e.state, e.fate = replied, pings.Late
	case full:
		e.state = replied
	case l.hardware:
		if e.state = replied; e.stamped {
			l.untimed = append(l.untimed[max(0, len(l.untimed)+1-maxUntimed):], untimed{a.seq, a.sinceSent(e.stamp), whole})
		}
	default:
		e.state = replied
		l.sample(whole-a.held, whole)
	}
}

func (l *ledger) finishTiming(a arrival) {
	if i := slices.IndexFunc(l.untimed, func(u untimed) bool { return u.seq == a.earlier.seq }); i >= 0 && a.hasEarlier {
		l.sample(l.untimed[i].adapter-a.earlier.held, l.untimed[i].whole)
		l.untimed = slices.Delete(l.untimed, i, i+1)
	}
}

// sample leaves out a time that cannot be, as when a peer claims to have held a ping for longer than it was away.
func (l *ledger) sample(rtt, whole time.Duration) {
	if rtt > 0 && rtt <= l.replyTimeout {
		l.window.Sample(rtt)
		l.window.HostDelay(max(0, whole-rtt))
	}
}

// confirm marks the first n pending pings as lost, where they are unanswered and neither host has stalled since
// they were sent, and discards them otherwise. reached tells whether the responder has had a ping.
func (l *ledger) confirm(peer, own calm, n int, reached func(seq uint64) (arrived, known bool)) {
	l.peer = peer
	for i := range n {
		e := &l.pending[i]
		if e.state == waiting {
			e.state = confirmed
			if !peer.since(e.peer) || !own.since(e.own) {
				e.state = void
			}
		}
		if e.state != confirmed {
			continue
		}
		// A ping that was only overtaken turns up in a later reply's list.
		switch arrived, known := reached(l.first() + uint64(i)); {
		case known && arrived:
			e.leg = pings.BackLeg
		case known:
			e.leg = pings.OutLeg
		}
	}
}

// confirmByCall takes the answer to a control call that began at asked. A peer of the first release tells no arrivals.
func (l *ledger) confirmByCall(peer, own calm, asked time.Time, arrived *arrivals) {
	due := 0
	for due < len(l.pending) && asked.Sub(l.pending[due].sent) >= l.replyTimeout {
		due++
	}
	l.confirm(peer, own, due, func(seq uint64) (bool, bool) {
		if arrived == nil {
			return false, false
		}
		return arrived.has(seq)
	})
}

// discard ignores the pings that are unanswered, because the peer was not there to answer.
func (l *ledger) discard() {
	for i := range l.pending {
		if e := &l.pending[i]; e.state == waiting {
			e.state = void
		}
	}
}

// settle counts, in order, the pings whose fate is known. It reports whether an unanswered one delays the rest.
func (l *ledger) settle(now time.Time) (silent bool) {
	for len(l.pending) > 0 {
		e := l.pending[0]
		due := now.Sub(e.sent) >= l.replyTimeout
		if e.state == waiting || (e.state == confirmed && !due) {
			return due
		}
		if e.state == confirmed {
			e.fate = pings.Lost
			if e.unsent { // it is still in this host's own queue
				e.state = void
			}
		}
		if flow, full := l.shape(l.first()); e.state != void {
			p := pings.Ping{Fate: e.fate, Leg: e.leg, Full: full, Flow: flow, Sent: e.sent}
			l.window.Settle(p)
			l.totals.add(p)
		}
		l.pop()
	}
	return false
}
