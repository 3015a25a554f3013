package udping

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/ping/verdict"
)

const (
	// maxHeld bounds the pings that are held through a silence. Older ones are never counted.
	maxHeld = 600
	// remembered is how many settled pings can still be told from a duplicate's.
	remembered = 256
	// maxUntimed bounds the round trips that wait for the responder's hardware clock.
	maxUntimed = 8
)

// ledger decides when a pair's pings are settled. A counter cannot be taken back, so silence is
// held until something shows that both hosts were calm all along, and is dropped if they were not.
type ledger struct {
	window   *verdict.Window
	flows    int
	patience time.Duration // after which a reply is late
	hardware bool          // both adapters stamp their completions

	next uint64 // sequence number
	// pending holds the pings from next-len(pending) on.
	pending  []entry
	answered [remembered]bool // of settled pings, by sequence number
	peer     calm             // as last heard
	untimed  []untimed
}

type state uint8

const (
	waiting state = iota
	vouched       // it is lost unless it comes within the patience
	replied
	void // it counts for nothing
)

type entry struct {
	sent      time.Time
	own, peer calm
	state     state
	fate      verdict.Fate
	heard     bool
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
	if len(l.pending) == maxHeld {
		l.pop()
	}
	l.pending = append(l.pending, entry{sent: now, own: own, peer: l.peer})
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
		e.state, e.fate = replied, verdict.Damaged // nothing else in it can be trusted
		return
	}
	l.vouch(a.calm, a.own, l.pending[:a.seq-l.first()])
	l.finishTiming(a)
	whole := a.at.Sub(e.sent)
	switch _, full := l.shape(a.seq); {
	case a.damaged:
		e.state, e.fate = replied, verdict.Damaged
	case e.state == void || !a.calm.since(e.peer) || !a.own.since(e.own):
		e.state = void
	case whole > l.patience:
		e.state, e.fate = replied, verdict.Late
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
	if rtt > 0 && rtt <= l.patience {
		l.window.Sample(rtt)
		l.window.HostDelay(max(0, whole-rtt))
	}
}

// vouch takes what the two hosts say of themselves after the pings in earlier were due.
func (l *ledger) vouch(peer, own calm, earlier []entry) {
	l.peer = peer
	for i := range earlier {
		if e := &earlier[i]; e.state == waiting {
			if e.state = vouched; !peer.since(e.peer) || !own.since(e.own) {
				e.state = void
			}
		}
	}
}

// confirm takes the answer to a control call that began at asked.
func (l *ledger) confirm(peer, own calm, asked time.Time) {
	due := 0
	for due < len(l.pending) && asked.Sub(l.pending[due].sent) >= l.patience {
		due++
	}
	l.vouch(peer, own, l.pending[:due])
}

// discard drops the silence that is held, because the peer was not there to answer.
func (l *ledger) discard() {
	for i := range l.pending {
		if e := &l.pending[i]; e.state == waiting {
			e.state = void
		}
	}
}

// settle counts, in order, the pings whose fate is known. It reports whether silence holds up the rest.
func (l *ledger) settle(now time.Time) (silent bool) {
	for len(l.pending) > 0 {
		e := l.pending[0]
		due := now.Sub(e.sent) >= l.patience
		if e.state == waiting || (e.state == vouched && !due) {
			return due
		}
		if e.state == vouched {
			e.fate = verdict.Lost
		}
		if flow, full := l.shape(l.first()); e.state != void {
			l.window.Settle(verdict.Ping{Fate: e.fate, Full: full, Flow: flow})
		}
		l.pop()
	}
	return false
}
