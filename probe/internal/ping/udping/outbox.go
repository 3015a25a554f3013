//go:build cgo

package udping

import (
	"errors"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// outbox is a station's sending side. Its completions raise no event: they are read when the
// station is awake anyway. The station's lock guards it.
type outbox struct {
	cq       *ibverbs.CQ
	qps      [senders]*ibverbs.QP
	free     []int
	inFlight [sendSlots]departure
	posts    uint64
	// movedAt is when a send last completed, or was posted with none in flight. stalls is the process's count at that time.
	movedAt time.Time
	stalls  uint32
	batch   []ibverbs.Completion
}

// departure is a packet whose completion has not been read.
type departure struct {
	id   uint64 // 0 in a free slot
	qp   int
	seq  uint64
	from follower
	// arrived is the stamp of the ping that a reply answers, where that is timed.
	arrived uint64
	timed   bool
}

// follower is told how its packets left.
type follower interface {
	left(d departure, c ibverbs.Completion)
}

// hasRoom is false while every slot is in flight.
func (s *station) hasRoom() bool {
	return len(s.outbox.free) > 0 || (s.reap() == nil && len(s.outbox.free) > 0)
}

// wire is a packet in the two parts that the adapter gathers.
type wire struct{ head, tail []byte }

// compose writes the next packet. There must be room.
func (s *station) compose(p packet, size int) wire {
	head := s.region.Bytes[s.key.sendsAt()+s.outbox.free[len(s.outbox.free)-1]*smallSize:][:min(size, smallSize)]
	w := wire{head, s.region.Bytes[s.key.paddingAt():][len(head):size]}
	copy(w.head, padding)
	p.encode(w.head, w.tail)
	return w
}

// post sends what compose returned.
func (s *station) post(w wire, to *destination, flow int, d departure) bool {
	o := &s.outbox
	slot := o.free[len(o.free)-1]
	o.posts++
	d.id, d.qp = o.posts*sendSlots+uint64(slot), flow%senders
	if err := o.qps[d.qp].SendTo(d.id, w.head, w.tail, s.region.LKey, to.handles[flow%len(to.handles)], to.qp); err != nil {
		s.end() // its queue is as long as there are slots, so the device itself has failed
		return false
	}
	if len(o.free) == sendSlots {
		s.moved()
	}
	o.free, o.inFlight[slot] = o.free[:len(o.free)-1], d
	s.service.env.Traffic.Add(uint64(len(w.head) + len(w.tail)))
	return true
}

// reap reads the completions of sends. A failed one stops its QP, which is started again, so that
// a peer without a route costs the others nothing.
func (s *station) reap() (err error) {
	o := &s.outbox
	if len(o.free) == sendSlots {
		return nil
	}
	if o.batch, err = o.cq.Poll(o.batch[:0]); err != nil {
		return err
	}
	if len(o.batch) > 0 {
		s.moved()
	}
	var failed [senders]bool
	for _, c := range o.batch {
		if d := o.inFlight[c.ID%sendSlots]; d.id == c.ID {
			failed[d.qp] = failed[d.qp] || c.Status != ibverbs.Success
			s.finish(d, c)
		}
	}
	for i, qp := range o.qps {
		if !failed[i] {
			continue
		}
		if err := errors.Join(qp.Reset(), qp.Init(s.key.port.Number, s.key.pkeyIndex, 0)); err != nil {
			return err
		}
		for _, d := range &o.inFlight {
			if d.id != 0 && d.qp == i {
				s.finish(d, ibverbs.Completion{Status: ibverbs.Flushed})
			}
		}
	}
	return nil
}

func (s *station) finish(d departure, c ibverbs.Completion) {
	slot := int(d.id % sendSlots)
	s.outbox.inFlight[slot], s.outbox.free = departure{}, append(s.outbox.free, slot)
	d.from.left(d, c)
}

func (s *station) moved() {
	s.outbox.movedAt, s.outbox.stalls = time.Now(), s.service.env.Stalls.Count()
}

// blockedAfter is how long no send may complete. The pauses of a sound lossless fabric are far shorter.
const blockedAfter = 2 * time.Second

// blocked returns a failure while the port takes sends and completes none, as under lasting PFC pause.
func (s *station) blocked() *spec.Failure { return s.blockedFor(blockedAfter) }

func (s *station) blockedFor(least time.Duration) *spec.Failure {
	if !s.service.use(s) {
		return nil
	}
	defer s.service.leave(s, nil, destination{})
	s.mu.Lock()
	defer s.mu.Unlock()
	o := &s.outbox
	if s.life.Err() != nil || s.reap() != nil || len(o.free) == sendSlots {
		return nil
	}
	if o.stalls != s.service.env.Stalls.Count() { // a software device sends nothing while its process does not run
		s.moved()
	}
	if time.Since(o.movedAt) < least {
		return nil
	}
	return spec.Fail(spec.NoAnswer, spec.SideLocal, "Port %s is active, but none of its sends with DSCP %d and service level %d has completed for %s.",
		s.key.port, s.key.dscp, s.key.serviceLevel, time.Since(o.movedAt).Round(time.Second)).
		WithFix("Look for lasting PFC pause or a lack of credits from its switch port.").WithCause(spec.Blocked)
}

// inFlightFor reports whether a packet of f may still need its address handle.
func (s *station) inFlightFor(f follower) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reap() != nil {
		return false
	}
	for _, d := range &s.outbox.inFlight {
		if d.from == f {
			return true
		}
	}
	return false
}
