package helper

import (
	"context"
	"encoding/json"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// End is an initiator or a responder that lives in a helper.
type End[B any] struct {
	process *Process[B]
	release func()
	id      uint64
	message json.RawMessage
}

// Offer implements [session.Initiator].
func (e *End[B]) Offer() json.RawMessage { return e.message }

// Answer implements [session.Responder].
func (e *End[B]) Answer() json.RawMessage { return e.message }

// Connect implements [session.Initiator].
func (e *End[B]) Connect(ctx context.Context, answer json.RawMessage) (spec.Route, error) {
	reply, err := e.process.call(ctx, "Connect", Request[B]{End: e.id, Message: answer})
	return reply.Route, err
}

// Run implements [session.Initiator].
func (e *End[B]) Run(ctx context.Context) (session.Outcome, error) {
	reply, err := e.process.call(ctx, "Run", Request[B]{End: e.id})
	if reply.CPU.Set {
		reply.Outcome.CPU = &reply.CPU.Value
	}
	return reply.Outcome, err
}

// Serve implements [session.Responder].
func (e *End[B]) Serve(ctx context.Context) (session.Tally, error) {
	outcome, err := e.Run(ctx)
	return outcome.Tally, err
}

// Close frees the end.
func (e *End[B]) Close() error {
	defer e.release()
	if e.process.Life.Err() != nil {
		return nil // the kernel frees it
	}
	ctx, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	_, err := e.process.call(ctx, "Close", Request[B]{End: e.id})
	return err
}
