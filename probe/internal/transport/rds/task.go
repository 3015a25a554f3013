package rds

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
)

// task is one socket's part in a stress test. It never stops reading to wait out congestion, since
// the task at the other end could be doing the same.
type task struct {
	*channel
	load  *load
	links []link
	// stalled lists the links whose next message was put off until retryAt, at the latest.
	stalled  []int
	retryAt  time.Time
	finished int

	expose   rdssock.Expose
	transfer rdssock.Transfer
}

// link is the traffic between a task and one task of the peer's.
type link struct {
	// Requests of this end, and of the peer.
	requested, acknowledged uint64
	received, answered      uint64
	slots                   []slot
	transfers               int // that this end has in flight

	owed      []header // control messages, which go first
	started   bool     // both tasks are ready for requests
	claimed   bool     // the next request has been allowed
	exhausted bool     // this end sends no more requests
	endSent   bool
	endHeard  bool
	congested bool // the next message has been counted as put off
	finished  bool
}

// slot is the state of one of the depth requests in each direction.
type slot struct {
	sentAt time.Time
	// own names this end's regions, for the peer to read and to write, while they are registered.
	own [2]rdssock.Cookie
	// peer names the region that came with the peer's request.
	peer rdssock.Cookie
	// busy says that a transfer still uses the buffers for the peer's request.
	busy bool
}

func newTask(c *channel, l *load) *task {
	t := &task{channel: c, load: l, links: make([]link, c.tasks)}
	for i := range t.links {
		t.links[i].slots = make([]slot, c.depth)
		if !c.patient {
			t.links[i].owed, t.links[i].started = []header{{kind: kindStart}}, true
		}
	}
	return t
}

func (t *task) run(ctx context.Context) error {
	for peer := range t.peers {
		if err := t.flush(ctx, peer); err != nil {
			return err
		}
	}
	for silence := t.silence(); t.finished < t.tasks; {
		deadline := silence
		if len(t.stalled) > 0 {
			deadline = t.retryAt
		}
		e, err := t.receive(ctx, deadline)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && (silence.IsZero() || time.Now().Before(silence)):
			err = t.retry(ctx)
		case err != nil:
		case e.Arrived:
			if silence, err = t.silence(), t.handle(e); err == nil {
				err = t.flush(ctx, e.peer)
			}
		case len(e.Completions) > 0:
			silence, err = t.silence(), t.complete(ctx, e.Completions)
		default: // a port is congested no more
			err = t.retry(ctx)
		}
		if err == nil && len(t.stalled) > 0 && time.Now().After(t.retryAt) {
			err = t.retry(ctx)
		}
		if err != nil {
			return err
		}
	}
	t.socket.Finished()
	return nil
}

func (t *task) retry(ctx context.Context) error {
	stalled := t.stalled
	t.stalled = nil
	for _, peer := range stalled {
		if err := t.flush(ctx, peer); err != nil {
			return err
		}
	}
	return nil
}

func (t *task) handle(e event) error {
	l := &t.links[e.peer]
	switch {
	case (e.kind == kindHello || e.kind == kindPrepare) && !l.started && len(l.owed) == 0:
		l.owed = append(l.owed, header{kind: e.kind})
	case e.kind == kindStart && !l.started:
		t.load.begin()
		l.started, l.exhausted = true, t.Spec.OneWay.Value
	case e.kind == kindEnd && l.started && !l.endHeard:
		l.endHeard, l.exhausted = true, true
	case e.header == header{kindAck, l.acknowledged} && l.acknowledged < l.requested:
		return t.takeAck(e)
	case e.header == header{t.requestKind(l.received), l.received} && l.started && !l.endHeard && l.received-l.answered < uint64(t.depth):
		return t.takeRequest(e)
	default:
		return outOfTurn()
	}
	return nil
}

// flush sends all that a link is ready for.
func (t *task) flush(ctx context.Context, peer int) error {
	l := &t.links[peer]
	for {
		sent, err := t.sendNext(ctx, peer)
		switch {
		case putOff(err):
			if errors.Is(err, rdssock.ErrCongested) && !l.congested {
				t.congestions, l.congested = t.congestions+1, true
			}
			if len(t.stalled) == 0 {
				t.retryAt = time.Now().Add(retryPause)
			}
			if !slices.Contains(t.stalled, peer) {
				t.stalled = append(t.stalled, peer)
			}
			return nil
		case err != nil:
			return err
		case sent:
			l.congested = false
			continue
		}
		if !l.finished && l.endSent && l.endHeard && l.idle() {
			l.finished = true
			t.finished++
		}
		return nil
	}
}

func (l *link) idle() bool {
	return l.acknowledged == l.requested && l.answered == l.received && l.transfers == 0
}

// sendNext reports whether it had a message to send.
func (t *task) sendNext(ctx context.Context, peer int) (bool, error) {
	l := &t.links[peer]
	if len(l.owed) > 0 {
		_, err := t.trySend(ctx, peer, t.controlMessage(l.owed[0]), nil)
		if err == nil {
			l.owed = l.owed[1:]
		}
		return true, err
	}
	if l.answered < l.received && !t.slot(peer, l.answered).busy {
		return true, t.sendAck(ctx, peer)
	}
	if l.started && !l.exhausted && l.requested-l.acknowledged < uint64(t.depth) {
		if l.claimed = l.claimed || t.load.claim(); l.claimed {
			return true, t.sendRequest(ctx, peer)
		}
		l.exhausted = true
	}
	if !l.endSent && l.exhausted && (!t.patient || (l.endHeard && l.idle())) {
		l.owed, l.endSent = append(l.owed, header{kind: kindEnd}), true
		return true, nil
	}
	return false, nil
}

func (t *task) slot(peer int, sequence uint64) *slot {
	return &t.links[peer].slots[sequence%uint64(t.depth)]
}
