//go:build cgo

package udping

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	senders      = spec.DefaultFlows
	receiveSlots = 160
	sendSlots    = 80
)

// stationKey tells apart what cannot share queue pairs or buffers. Each priority has its own, so that one which is paused stops no other.
type stationKey struct {
	port               spec.PortID
	pkeyIndex          int
	mtu                int
	dscp, serviceLevel int
}

func (k stationKey) slotSize() int { return ibverbs.GRHSize + k.mtu }

// A station's memory holds the receives, then the start of each send, and then the padding that all sends share.
func (k stationKey) sendsAt() int   { return receiveSlots * k.slotSize() }
func (k stationKey) paddingAt() int { return k.sendsAt() + sendSlots*smallSize }
func (k stationKey) memory() int    { return k.paddingAt() + k.mtu }

// station sends and answers all the pings of one port and priority.
type station struct {
	service *Service
	key     stationKey
	port    admit.Port
	users   int           // the Service's lock guards it
	built   chan struct{} // closed once the fields below, or err, are set
	err     error

	// life ends when the station has failed, or its device has gone. Its users then let go.
	life     context.Context
	end      context.CancelFunc
	receiver sync.WaitGroup
	release  func() // the device
	domain   *ibverbs.Domain
	region   ibverbs.Region
	inbox    *ibverbs.CQ
	listener *ibverbs.QP
	stamps   bool
	// senderNumbers has those of the sending QPs, for traces, which may outlast them.
	senderNumbers [senders]uint32

	draining sync.Mutex // taken before mu
	batch    []ibverbs.Completion

	mu      sync.Mutex
	outbox  outbox
	drops   uint32 // times that a queue of its own was full
	lines   map[uint64]*line
	grants  map[uint64]*grant
	tickers map[time.Duration]*ticker
}

// open builds the station. On an error it leaves nothing behind.
func (s *station) open() (err error) {
	lease, err := s.service.devices.Lease(s.key.port)
	if err != nil {
		return err
	}
	// Some adapters report a clock, and still refuse it: when a CQ is made, or only when a QP is.
	s.stamps = lease.Context.Limits.ClockKHz != 0
	err = s.build(lease)
	if err != nil && s.stamps {
		s.stamps = false
		err = s.build(lease)
	}
	if err != nil {
		lease.Release()
		return err
	}
	s.life, s.end = context.WithCancel(lease.Life)
	unwatch := s.service.env.Stalls.Start()
	context.AfterFunc(s.life, unwatch)
	s.release = lease.Release
	s.receiver.Go(func() {
		if err := s.receive(); s.life.Err() == nil {
			s.service.env.Logger.Warn("Restarting a port's pings", "port", s.key.port.String(), "err", err)
		}
		s.end()
	})
	return nil
}

// build makes the verbs objects. On an error it leaves none behind.
func (s *station) build(lease *device.Lease) (err error) {
	s.domain, err = lease.Context.NewDomain()
	if err != nil {
		return err
	}
	if err := s.buildQueues(lease); err != nil {
		return errors.Join(err, s.domain.Close())
	}
	return nil
}

func (s *station) buildQueues(lease *device.Lease) (err error) {
	if s.region, err = s.domain.NewRegion(s.key.memory(), lease.Node, ibverbs.LocalWrite); err != nil {
		return err
	}
	s.inbox, err = s.domain.NewCQ(ibverbs.CQAttr{Depth: receiveSlots, Events: true, Awaited: true, Timestamps: s.stamps})
	if err != nil {
		return err
	}
	// Twice the slots, for the completions that a QP leaves behind when it is reset.
	if s.outbox.cq, err = s.domain.NewCQ(ibverbs.CQAttr{Depth: 2 * sendSlots, Timestamps: s.stamps}); err != nil {
		return err
	}
	if s.listener, err = s.newQP(1, receiveSlots); err != nil {
		return err
	}
	for i := range s.outbox.qps {
		if s.outbox.qps[i], err = s.newQP(sendSlots, 1); err != nil {
			return err
		}
		s.senderNumbers[i] = s.outbox.qps[i].Number
	}
	for slot := range receiveSlots {
		if err := s.listener.Receive(uint64(slot), s.slot(slot), s.region.LKey); err != nil {
			return err
		}
	}
	copy(s.region.Bytes[s.key.paddingAt():], padding)
	for slot := range sendSlots {
		s.outbox.free = append(s.outbox.free, slot)
	}
	return nil
}

func (s *station) newQP(sends, receives int) (*ibverbs.QP, error) {
	qp, err := s.domain.NewQP(ibverbs.QPAttr{Type: ibverbs.UD, SendCQ: s.outbox.cq, RecvCQ: s.inbox, SendDepth: sends, RecvDepth: receives, SendSegments: 2, RecvSegments: 1})
	if err != nil {
		return nil, err
	}
	return qp, qp.Init(s.key.port.Number, s.key.pkeyIndex, 0)
}

// startingAnew is the error of a call that a station's end cut short.
func startingAnew() error {
	return admit.Busy(0, "The port's pings are restarting. Try again.")
}

// close is called when no line or grant is left.
func (s *station) close() error {
	defer s.release()
	s.end()
	s.inbox.StopEvents()
	s.receiver.Wait()
	return s.domain.Close()
}

// slot returns the buffer of a receive.
func (s *station) slot(index int) []byte {
	return s.region.Bytes[index*s.key.slotSize():][:s.key.slotSize()]
}

// calm is called with the lock held.
func (s *station) calm() calm {
	heavy := s.service.env.Limiter.Calm(s.port)
	return calm{Epoch: s.service.env.Stalls.Count() + s.drops + heavy.Changes, Heavy: heavy.Heavy}
}

// between gives the time from one of the adapter's stamps to a later one.
func (s *station) between(earlier, later uint64) time.Duration {
	limits := s.domain.Context.Limits
	return time.Duration(float64((later-earlier)&limits.ClockMask) * 1e6 / float64(limits.ClockKHz))
}

func (s *station) receive() error {
	for {
		err := s.inbox.Arm()
		if err == nil {
			err = s.drain()
		}
		if err == nil {
			err = s.inbox.Wait()
		}
		if err != nil {
			return err
		}
	}
}

// drain handles all that has arrived. Whoever is about to judge a silence calls it too: on a starved
// host, the receiver may not have run for seconds.
func (s *station) drain() (err error) {
	s.draining.Lock()
	defer s.draining.Unlock()
	before := len(s.batch)
	if s.batch, err = s.inbox.Poll(s.batch[:0]); err == nil && len(s.batch) > 0 {
		// This batch arrived while the last still held its receives, so together they may have used up all.
		err = s.dispatch(s.batch, time.Now(), before+len(s.batch) >= receiveSlots)
	}
	return err
}

// catchUp is drain for a user, which ends the station on an error.
func (s *station) catchUp() {
	if s.life.Err() == nil && s.drain() != nil {
		s.end()
	}
}

func (s *station) dispatch(batch []ibverbs.Completion, now time.Time, overrun bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if overrun {
		s.drops++
	}
	if err := s.reap(); err != nil {
		return err
	}
	own := s.calm()
	for _, c := range batch {
		if c.Status != ibverbs.Success {
			return errors.New("a receive failed: " + c.Status.String())
		}
		buffer := s.slot(int(c.ID))
		wire := buffer[ibverbs.GRHSize:min(max(c.Length, ibverbs.GRHSize), len(buffer))]
		switch p, intact, ok := decode(wire); {
		case ok && p.kind == kindPing:
			if g := s.grants[p.token]; g != nil && g.sender.Sent(c, buffer) {
				p.routers = routersBefore(&g.binding, buffer)
				g.answer(p, len(wire), intact, c.Stamp, now, own)
			}
		case ok && p.kind == kindReply:
			if l := s.lines[p.token]; l != nil && l.sender.Sent(c, buffer) {
				l.answered = true
				if intact && p.tells {
					l.heard = p.account
				}
				if intact {
					l.routersOut.note(p.flow, p.routers)
					l.routersBack.note(p.flow, routersBefore(&l.binding, buffer))
				}
				l.ledger.receive(arrival{p, intact, now, own, func(stamp uint64) time.Duration { return s.between(stamp, c.Stamp) }})
			}
		}
		if err := s.listener.Receive(c.ID, buffer, s.region.LKey); err != nil {
			return err
		}
	}
	return nil
}
