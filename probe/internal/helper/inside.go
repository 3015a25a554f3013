package helper

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Program is what a helper does with a B, which describes one end of a test.
type Program[B any] struct {
	// Check may be nil. It says what the helper has for that end, and holds nothing.
	Check func(B) (json.RawMessage, error)
	// Open returns a [session.Initiator] or a [session.Responder].
	Open func(context.Context, B) (io.Closer, error)
}

// Running reports whether this process was started as a helper of this kind.
func (k Kind[B]) Running() bool { return os.Getenv(variable) == k.Name }

// Serve answers the parent, and never returns. A package calls it from init, so that any program that has an Agent can be a helper.
func (k Kind[B]) Serve(program Program[B]) {
	_ = os.WriteFile("/proc/self/comm", []byte(k.Name), 0) // only for ps
	server := rpc.NewServer()
	if err := server.RegisterName(service, &inside[B]{program: program, ends: map[uint64]*held{}}); err != nil {
		panic(err)
	}
	server.ServeConn(lifeline{os.Stdin})
	os.Exit(1)
}

// lifeline ends the helper with its parent, without waiting for the tests that are running.
type lifeline struct{ io.ReadWriteCloser }

func (l lifeline) Read(p []byte) (int, error) {
	n, err := l.ReadWriteCloser.Read(p)
	if err != nil {
		os.Exit(0)
	}
	return n, err
}

// Request is the argument of every call, each of which reads its own part. net/rpc needs it exported.
type Request[B any] struct {
	Blueprint B
	End       uint64
	Message   json.RawMessage
	Left      spec.Opt[time.Duration]
}

func (r Request[B]) within(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.Left.Set {
		return context.WithTimeout(ctx, r.Left.Value)
	}
	return context.WithCancel(ctx)
}

// Reply is what every call returns.
type Reply struct {
	Failure *spec.Failure
	End     uint64
	Message json.RawMessage
	Route   spec.Route
	Outcome session.Outcome
	CPU     spec.Opt[float64] // gob would drop the Outcome's pointer to a 0
}

// inside has the methods that a helper serves.
type inside[B any] struct {
	program Program[B]

	mu   sync.Mutex
	last uint64
	ends map[uint64]*held
}

// held is an initiator or a responder.
type held struct {
	io.Closer
	life   context.Context
	cancel context.CancelFunc
}

func (h *inside[B]) Check(request Request[B], reply *Reply) error {
	found, err := h.program.Check(request.Blueprint)
	reply.Message, reply.Failure = found, failures.From(err)
	return nil
}

func (h *inside[B]) Open(request Request[B], reply *Reply) error {
	ctx, cancel := request.within(context.Background())
	defer cancel()
	end, err := h.program.Open(ctx, request.Blueprint)
	if err != nil {
		reply.Failure = failures.From(err)
		return nil
	}
	switch end := end.(type) {
	case session.Initiator:
		reply.Message = end.Offer()
	case session.Responder:
		reply.Message = end.Answer()
	}
	kept := &held{Closer: end}
	kept.life, kept.cancel = context.WithCancel(context.Background())
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last++
	h.ends[h.last], reply.End = kept, h.last
	return nil
}

func (h *inside[B]) with(request Request[B], reply *Reply, do func(context.Context, *held) error) error {
	h.mu.Lock()
	end := h.ends[request.End]
	h.mu.Unlock()
	if end == nil {
		return fmt.Errorf("there is no end %d", request.End)
	}
	ctx, cancel := request.within(end.life)
	defer cancel()
	reply.Failure = failures.From(do(ctx, end))
	return nil
}

func (h *inside[B]) Connect(request Request[B], reply *Reply) error {
	return h.with(request, reply, func(ctx context.Context, end *held) (err error) {
		reply.Route, err = end.Closer.(session.Initiator).Connect(ctx, request.Message)
		return err
	})
}

// Run runs either end's part of the test.
func (h *inside[B]) Run(request Request[B], reply *Reply) error {
	return h.with(request, reply, func(ctx context.Context, end *held) (err error) {
		switch end := end.Closer.(type) {
		case session.Initiator:
			reply.Outcome, err = end.Run(ctx)
		case session.Responder:
			reply.Outcome.Tally, err = end.Serve(ctx)
		}
		if cpu := reply.Outcome.CPU; cpu != nil {
			reply.CPU = spec.Some(*cpu)
		}
		return err
	})
}

// Cancel ends an end's call, whether that has come yet or not.
func (h *inside[B]) Cancel(request Request[B], reply *Reply) error {
	return h.with(request, reply, func(_ context.Context, end *held) error { end.cancel(); return nil })
}

func (h *inside[B]) Close(request Request[B], reply *Reply) error {
	return h.with(request, reply, func(_ context.Context, end *held) error {
		h.mu.Lock()
		delete(h.ends, request.End)
		h.mu.Unlock()
		end.cancel()
		return end.Close()
	})
}
