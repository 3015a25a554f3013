//go:build cgo

package ofi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"net/rpc"
	"os"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/libfabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	helperVariable = "FABRIC_EXPORTER_LIBFABRIC_HELPER"
	helperName     = "fabric_ofi"
)

// A helper never reaches main, so that any program that has an Agent can be one.
func init() {
	if os.Getenv(helperVariable) == "" {
		return
	}
	_ = os.WriteFile("/proc/self/comm", []byte(helperName), 0) // only for ps
	libfabric.Hide(func(device string) bool { return glob.Any(os.Args[1:], device) })
	server := rpc.NewServer()
	if err := server.Register(&Helper{ends: map[uint64]*held{}}); err != nil {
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

// Request is the argument of every method of [Helper], each of which reads its own part.
type Request struct {
	Job       session.Job
	Responder bool
	Source    netip.Addr
	Route     spec.Route

	End     uint64
	Message json.RawMessage
	Left    spec.Opt[time.Duration]
}

func (r Request) end() end {
	e := endOf(r.Job, r.Responder)
	e.query.Source = r.Source
	return e
}

// Reply is what a method of [Helper] returns.
type Reply struct {
	Failure *spec.Failure
	Found   found
	End     uint64
	Message json.RawMessage
	Outcome session.Outcome
	CPU     spec.Opt[float64] // gob would drop the Outcome's pointer to a 0
}

// Helper is what a helper process serves. net/rpc needs it exported.
type Helper struct {
	mu   sync.Mutex
	last uint64
	ends map[uint64]*held
}

// held is an initiator or a responder.
type held struct {
	initiator session.Initiator
	responder session.Responder
	closer    io.Closer
	life      context.Context
	cancel    context.CancelFunc
}

// Check finds the endpoint for a job.
func (*Helper) Check(request Request, reply *Reply) error {
	var err error
	reply.Found, err = request.end().check()
	reply.Failure = failures.From(err)
	return nil
}

// Open builds an end.
func (h *Helper) Open(request Request, reply *Reply) error {
	e, end := request.end(), &held{}
	_, err := e.check() // this may not be the helper that was asked before
	if err == nil && request.Responder {
		if end.responder, err = e.listen(); err == nil {
			end.closer, reply.Message = end.responder, end.responder.Answer()
		}
	} else if err == nil {
		if end.initiator, err = e.dial(request.Route); err == nil {
			end.closer, reply.Message = end.initiator, end.initiator.Offer()
		}
	}
	if reply.Failure = failures.From(err); err == nil {
		end.life, end.cancel = context.WithCancel(context.Background())
		h.mu.Lock()
		defer h.mu.Unlock()
		h.last++
		h.ends[h.last], reply.End = end, h.last
	}
	return nil
}

func (h *Helper) with(request Request, reply *Reply, do func(context.Context, *held) error) error {
	h.mu.Lock()
	end := h.ends[request.End]
	h.mu.Unlock()
	if end == nil {
		return fmt.Errorf("there is no end %d", request.End)
	}
	ctx := end.life
	if request.Left.Set {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, request.Left.Value)
		defer cancel()
	}
	reply.Failure = failures.From(do(ctx, end))
	return nil
}

// Connect connects an initiator.
func (h *Helper) Connect(request Request, reply *Reply) error {
	return h.with(request, reply, func(ctx context.Context, end *held) error {
		_, err := end.initiator.Connect(ctx, request.Message)
		return err
	})
}

// Run runs either end's part of the test.
func (h *Helper) Run(request Request, reply *Reply) error {
	return h.with(request, reply, func(ctx context.Context, end *held) (err error) {
		if end.initiator != nil {
			reply.Outcome, err = end.initiator.Run(ctx)
		} else {
			reply.Outcome.Tally, err = end.responder.Serve(ctx)
		}
		if cpu := reply.Outcome.CPU; cpu != nil {
			reply.CPU = spec.Some(*cpu)
		}
		return err
	})
}

// Cancel ends an end's call, whether that has come yet or not.
func (h *Helper) Cancel(request Request, reply *Reply) error {
	return h.with(request, reply, func(_ context.Context, end *held) error { end.cancel(); return nil })
}

// Close frees an end.
func (h *Helper) Close(request Request, reply *Reply) error {
	return h.with(request, reply, func(_ context.Context, end *held) error {
		h.mu.Lock()
		delete(h.ends, request.End)
		h.mu.Unlock()
		end.cancel()
		return end.closer.Close()
	})
}
