//go:build cgo

package verbsloop

// #cgo CFLAGS: -O2 -Wall -Wextra -Werror -Wno-unused-parameter
// #include "engine.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/payload"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Parts are the verbs objects of one end, sized as its [Work] says. They must outlive the Engine.
type Parts struct {
	CQ                  *ibverbs.CQ
	SRQ                 *ibverbs.SRQ
	QPs                 []*ibverbs.QP //nolint:revive // queue pairs, not queries per second
	Local, GPU, Exposed ibverbs.Region
	// Fetch copies out of GPU, as the C function int (*)(void *to, uint64_t from, size_t size).
	Fetch  unsafe.Pointer
	Inline bool
}

// Peer is the other end.
type Peer struct {
	QPs  []uint32 //nolint:revive // queue pairs, not queries per second
	Addr uint64   // of its exposed region
	RKey uint32
	// Over UD: where control messages go, and data, which may be to a multicast group.
	Control, Data *ibverbs.AH
	Multicast     bool
	// Over UD: the bytes at an offset of the global header, or else the LID, that its packets show.
	SenderOffset int
	Sender       []byte
	SenderLID    uint16
}

// Engine runs one end of one test. Its state lies outside the Go heap.
type Engine struct {
	work   Work
	loop   *loop.Loop
	memory *loop.Buffer
	c      *C.struct_engine
	lanes  []C.struct_lane
}

// New prepares an end, and posts its receives.
func New(w Work, token uint64, bounds loop.Bounds, parts Parts) (*Engine, error) {
	bounds.Samples = w.Initiator && !w.stream()
	timer, err := loop.New(bounds)
	if err != nil {
		return nil, err
	}
	list := w.Spec.PostList.Or(1)
	lanesAt := align(C.sizeof_struct_engine)
	requestsAt := lanesAt + align(w.Lanes()*C.sizeof_struct_lane)
	segmentsAt := requestsAt + align(list*C.sizeof_struct_ibv_send_wr)
	memory, err := loop.NewBuffer(segmentsAt+list*C.sizeof_struct_ibv_sge, loop.AnyNode)
	if err != nil {
		return nil, errors.Join(err, timer.Close())
	}
	base := memory.Pointer()
	e := &Engine{work: w, loop: timer, memory: memory, c: (*C.struct_engine)(base)}
	e.lanes = unsafe.Slice((*C.struct_lane)(unsafe.Add(base, lanesAt)), w.Lanes())
	e.configure(token, parts)
	e.c.lanes, e.c.lane_count, e.c.list = &e.lanes[0], C.uint32_t(len(e.lanes)), C.uint32_t(list)
	e.c.requests, e.c.segments = (*C.struct_ibv_send_wr)(unsafe.Add(base, requestsAt)), (*C.struct_ibv_sge)(unsafe.Add(base, segmentsAt))
	for i, qp := range parts.QPs {
		e.lanes[i].qp = (*C.struct_ibv_qp)(qp.Pointer())
	}
	if !C.engine_prime(e.c) {
		return nil, errors.Join(fmt.Errorf("ibv_post_recv: %w", unix.Errno(e.c.cause)), e.Close())
	}
	return e, nil
}

func (a area) in(addr uint64, key uint32) C.struct_slots {
	return C.struct_slots{addr: C.uint64_t(addr + uint64(a.offset)), stride: C.uint64_t(a.stride), key: C.uint32_t(key), count: C.uint32_t(a.count)}
}

func (e *Engine) configure(token uint64, parts Parts) {
	w, s, l := e.work, e.work.Spec, e.work.layout()
	local := func(a area) C.struct_slots {
		if a.onGPU {
			return a.in(parts.GPU.Addr(), parts.GPU.LKey)
		}
		return a.in(parts.Local.Addr(), parts.Local.LKey)
	}
	exposed, _ := w.exposed()
	*e.c = C.struct_engine{
		loop: (*C.struct_loop)(e.loop.Pointer()), token: C.uint64_t(token), challenge: C.uint64_t(payload.NewToken()),
		verb: w.verb(), size: C.uint32_t(w.Size),
		initiator: C.bool(w.Initiator), stream: C.bool(w.stream()), verify: C.bool(s.Verify.Value),
		bidirectional: C.bool(s.Bidirectional.Value), reversed: C.bool(s.Reversed.Value),
		reliable: s.Transport == spec.RC, datagram: s.Transport == spec.UD, passive: C.bool(s.Passive()),
		counted: C.bool(w.Counted()), numbered: C.bool(w.Numbered()), send_inline: C.bool(parts.Inline),
		adapt: C.bool(!s.Depth.Set && !s.RxDepth.Set && !s.PostList.Set && !s.CQModeration.Set),
		depth: C.uint32_t(w.Depth), window: C.uint32_t(w.Window), moderation: C.uint32_t(w.moderation()),
		cq: (*C.struct_ibv_cq)(parts.CQ.Pointer()), qkey: ibverbs.QKey,
		control: local(l.control), source: local(l.source), receives: local(l.receives), exposed: exposed.in(parts.Exposed.Addr(), parts.Exposed.LKey),
		header: C.uint32_t(l.header), receive_length: C.uint32_t(l.receiveLength),
	}
	if l.receiveTail.count != 0 {
		e.c.receive_tail = local(l.receiveTail).addr
	}
	if l.receives.onGPU {
		e.c.fetch = (*[0]byte)(parts.Fetch)
	}
	if parts.SRQ != nil {
		e.c.srq = (*C.struct_ibv_srq)(parts.SRQ.Pointer())
	}
	if s.Events.Value || w.Dozes() {
		e.c.take_event, e.c.dozes = (*[0]byte)(ibverbs.TakeEventFunc()), C.bool(w.Dozes())
	}
}

func (w Work) verb() uint32 {
	switch {
	case w.Sends():
		return C.VERB_SEND
	case w.Writes():
		return C.VERB_WRITE
	case w.Reads():
		return C.VERB_READ
	case w.Spec.Atomic.Value == spec.CompareSwap:
		return C.VERB_COMPARE_SWAP
	}
	return C.VERB_FETCH_ADD
}

// moderation spares small messages most of their completions, which would cost as much as they do.
func (w Work) moderation() int {
	if w.Size > 8<<10 || w.SignalsAll {
		return w.Spec.CQModeration.Or(1)
	}
	return w.Spec.CQModeration.Or(max(1, w.Depth/4))
}

// Connect names the other end, which has as many QPs as this one.
func (e *Engine) Connect(p Peer) {
	exposed, _ := e.work.exposed()
	e.c.remote = exposed.in(p.Addr, p.RKey)
	for i := range e.lanes {
		e.lanes[i].peer_qp = C.uint32_t(p.QPs[i])
	}
	if p.Control == nil {
		return
	}
	e.c.control_ah, e.c.data_ah = (*C.struct_ibv_ah)(p.Control.Pointer()), (*C.struct_ibv_ah)(p.Data.Pointer())
	if p.Multicast {
		e.c.multicast_qp = 0xffffff
	}
	e.c.sender_length = C.uint32_t(copy((*[16]byte)(unsafe.Pointer(&e.c.sender))[:], p.Sender))
	e.c.sender_offset, e.c.sender_lid = C.uint32_t(p.SenderOffset), C.uint32_t(p.SenderLID)
}

// Close frees the Engine. Closing twice is safe.
func (e *Engine) Close() error { return errors.Join(e.memory.Close(), e.loop.Close()) }

// Silence is the error of a loop that gave up waiting. A responder always ends so.
type Silence struct {
	For time.Duration
	// Greeted says that a control message did come from the other end.
	Greeted bool
}

func (s Silence) Error() string { return fmt.Sprintf("silent for %s", s.For) }

// FailedCompletion is the error of a work request that did not succeed.
type FailedCompletion struct {
	Status ibverbs.Status
	Vendor uint32
}

func (f FailedCompletion) Error() string {
	return fmt.Sprintf("%s, vendor code %#x", f.Status, f.Vendor)
}

// Counts is what a loop did. All but Posted and Corrupt leave the warm-up out.
type Counts struct {
	Posted, Corrupt uint64
	// Finished says that this end posted all that it was to, and saw it complete.
	Finished bool
	// Of a latency test:
	RTT  *spec.RoundTrips
	Lost uint64
	// Of a stream that this end sent, and of one that it received:
	Sent, Completed uint64
	Sending         time.Duration
	Peak            float64 // completions per second
	Arrived         uint64
	Arriving        time.Duration
	// Depth is the messages that were kept in flight on each QP.
	Depth int
	Cores float64
}

// Run runs the loop: an initiator's to its end, and a responder's until ctx ends.
func (e *Engine) Run(ctx context.Context, place loop.Placement) (Counts, error) {
	cores, err := e.loop.Run(ctx, place, func() { C.engine_run(e.c) })
	if err != nil {
		return Counts{}, err
	}
	c := e.c
	counts := Counts{Corrupt: uint64(c.corrupt), Finished: bool(c.finished), RTT: e.loop.RoundTrips(), Lost: uint64(c.lost), Depth: int(c.depth), Cores: cores}
	var completed uint64
	for _, lane := range e.lanes {
		counts.Posted, completed = counts.Posted+uint64(lane.posted), completed+uint64(lane.completed)
	}
	if c.step >= C.STEP_RUN {
		counts.Sent, counts.Completed = counts.Posted-uint64(c.untimed), completed-uint64(c.untimed)
		counts.Sending = e.loop.Duration(uint64(c.send_end - c.send_start))
		counts.Peak = float64(c.peak) * float64(c.loop.ticks_per_ms) * 1000
	}
	if c.arrivals > 0 && c.arrival_start != 0 {
		counts.Arrived, counts.Arriving = uint64(c.arrivals), e.loop.Duration(uint64(c.arrival_end-c.arrival_start))
	}
	switch c.fault {
	case C.FAULT_SILENT:
		err = Silence{e.loop.Duration(uint64(c.idle)), bool(c.greeted)}
	case C.FAULT_COMPLETION:
		err = FailedCompletion{ibverbs.Status(c.cause), uint32(c.vendor_error)}
	case C.FAULT_CALL:
		err = fmt.Errorf("posting or polling: %w", unix.Errno(max(c.cause, -c.cause)))
	}
	return counts, err
}
