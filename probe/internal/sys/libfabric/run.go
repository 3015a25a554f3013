//go:build cgo

package libfabric

// #include "channel.h"
import "C"

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Why a connection or a test ended early, beside an [*Error].
var (
	ErrSilent   = errors.New("nothing came back") // or the context ended
	ErrClosed   = errors.New("the other end closed the connection")
	ErrStranger = errors.New("a message came that is not part of this test")
)

// Test is what one end does.
type Test struct {
	Responder bool
	Latency   bool
	Verify    bool
	Token     uint64
	Size      int
	// Depth is the messages in a full window, and must be the same at both ends. For latency it is 1.
	Depth int
	// FitWindow shrinks the window to what the path carries in a second.
	FitWindow bool
}

// Queue returns how many sends or receives may be outstanding. The spare one lets an echo leave
// before its receive is posted again.
func (t Test) Queue() int { return t.Depth + 1 }

// Memory returns the size of the buffer that the provider is given.
func (t Test) Memory() int {
	out, in := t.slots()
	return int(out.size*out.count+in.size*in.count) + C.LF_CONTROL_ROOM
}

func (t Test) slots() (out, in C.struct_lf_slots) {
	const room = C.LF_CONTROL_ROOM // a cache line, too
	data := C.struct_lf_slots{size: C.size_t((t.Size + room - 1) / room * room), count: 1}
	if t.Latency {
		return data, data
	}
	if t.Verify {
		data.count = C.size_t(t.Depth)
	}
	if !t.Responder {
		return data, C.struct_lf_slots{size: room, count: 1}
	}
	return C.struct_lf_slots{}, data
}

func (t Test) receives() int {
	if t.Latency {
		return t.Queue()
	}
	if t.Responder {
		return t.Depth
	}
	return 1
}

func (e *Endpoint) allocate() (err error) {
	t := e.test
	sendsAt := C.sizeof_struct_lf_channel
	receivesAt := sendsAt + t.Queue()*C.sizeof_struct_fi_context2
	if e.state, err = loop.NewBuffer(receivesAt+t.receives()*C.sizeof_struct_lf_receive, loop.AnyNode); err != nil {
		return err
	}
	if e.payload, err = loop.NewBuffer(t.Memory(), loop.AnyNode); err != nil {
		return err
	}
	at := func(offset C.size_t) *C.char { return (*C.char)(unsafe.Add(e.payload.Pointer(), offset)) }
	c := (*C.struct_lf_channel)(e.state.Pointer())
	c.token, c.size, c.depth = C.uint64_t(t.Token), C.size_t(t.Size), C.size_t(t.Depth)
	c.latency, c.verify, c.fit_window = C.bool(t.Latency), C.bool(t.Verify), C.bool(t.FitWindow)
	c.tagged, c.peer = C.bool(e.query.Tagged), ^C.fi_addr_t(0)
	c.out, c.in = t.slots()
	c.out.first, c.in.first, c.control = at(0), at(c.out.size*c.out.count), at(C.size_t(t.Memory()-C.LF_CONTROL_ROOM))
	c.sends = (*C.struct_fi_context2)(unsafe.Add(e.state.Pointer(), sendsAt))
	c.receives = (*C.struct_lf_receive)(unsafe.Add(e.state.Pointer(), receivesAt))
	c.receive_count = C.size_t(t.receives())
	e.c = c
	return nil
}

// Counts is what one end did. Only Sent, Quiet and Corrupt are set for a test that did not reach its end.
type Counts struct {
	Sent  uint64        // data messages, warm-up included
	Quiet time.Duration // since anything last completed
	// Corrupt is the number, from 0, of the first message that arrived changed.
	Corrupt spec.Opt[uint64]
	// Arrived is the messages of the timed stream, which took Elapsed.
	Arrived uint64
	Elapsed time.Duration
	RTT     *spec.RoundTrips
	Cores   *float64
}

// Run runs the test, once the endpoint knows the other end.
func (e *Endpoint) Run(ctx context.Context, bounds loop.Bounds) (Counts, error) {
	bounds.Samples = e.test.Latency && !e.test.Responder
	l, err := loop.New(bounds)
	if err != nil {
		return Counts{}, err
	}
	defer l.Close()
	c := e.c
	c.loop = (*C.struct_loop)(l.Pointer())
	var finished C.bool
	cores, err := l.Run(ctx, loop.Placement{Node: loop.AnyNode}, func() {
		if e.test.Responder {
			finished = C.lf_respond(c) || c.finished
		} else {
			finished = C.lf_initiate(c)
		}
	})
	counts := Counts{Sent: uint64(c.sent), Quiet: l.Duration(uint64(C.loop_now(c.loop) - c.active))}
	if c.corrupt != 0 {
		counts.Corrupt = spec.Some(uint64(c.corrupt) - 1)
	}
	if err != nil {
		return counts, err
	}
	if !finished {
		return counts, e.ended()
	}
	counts.Arrived, counts.Elapsed = uint64(c.arrived), l.Duration(uint64(c.elapsed))
	counts.RTT, counts.Cores = l.RoundTrips(), &cores
	return counts, nil
}

// ended says why the C code could not go on.
func (e *Endpoint) ended() error {
	c := e.c
	err := &Error{Op: OpCompletion, Code: unix.Errno(c.error), Status: int(c.status), Detail: C.GoString(&c.detail[0])}
	switch c.end {
	case C.LF_SILENT:
		return ErrSilent
	case C.LF_CLOSED:
		return ErrClosed
	case C.LF_STRANGER:
		return ErrStranger
	case C.LF_CONNECTION:
		err.Op = OpConnection
	case C.LF_POSTING:
		err.Op = OpPost
	}
	return err
}
