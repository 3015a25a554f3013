//go:build cgo

package ofi

import (
	"context"
	"encoding/json"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func requestOf(e end) Request {
	return Request{Job: e.job, Responder: e.test.Responder, Source: e.query.Source}
}

func (hs *helpers) check(ctx context.Context, e end) (found, error) {
	unknown := found{Provider: e.query.Provider}
	slow := spec.Fail(spec.Busy, spec.SideLocal, "Loading libfabric and asking it for an endpoint took the whole timeout. Raise timeout, or the scrape's.")
	select {
	case hs.checks <- struct{}{}:
	case <-ctx.Done():
		return unknown, slow
	}
	h, release, err := hs.acquire()
	if err != nil {
		<-hs.checks
		return unknown, err
	}
	var reply Reply
	done := make(chan struct{})
	go func() {
		reply, err = h.call(ctx, "Check", requestOf(e))
		release()
		<-hs.checks
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		return unknown, slow
	}
	if reply.Found.Provider == "" {
		return unknown, err
	}
	return reply.Found, err
}

func (hs *helpers) dial(ctx context.Context, e end, route spec.Route) (session.Initiator, error) {
	return hs.open(ctx, e, route)
}

func (hs *helpers) listen(ctx context.Context, e end) (session.Responder, error) {
	return hs.open(ctx, e, spec.Route{})
}

func (hs *helpers) open(ctx context.Context, e end, route spec.Route) (*remote, error) {
	h, release, err := hs.acquire()
	if err != nil {
		return nil, err
	}
	request := requestOf(e)
	request.Route = route
	reply, err := h.call(ctx, "Open", request)
	if err != nil {
		release()
		return nil, err
	}
	return &remote{helper: h, release: release, id: reply.End, route: route, message: reply.Message}, nil
}

// remote is an initiator or a responder that lives in a helper.
type remote struct {
	*helper
	release func()
	id      uint64
	route   spec.Route
	message json.RawMessage
}

func (r *remote) Offer() json.RawMessage  { return r.message }
func (r *remote) Answer() json.RawMessage { return r.message }

func (r *remote) Connect(ctx context.Context, answer json.RawMessage) (spec.Route, error) {
	_, err := r.call(ctx, "Connect", Request{End: r.id, Message: answer})
	return r.route, err
}

func (r *remote) Run(ctx context.Context) (session.Outcome, error) {
	reply, err := r.call(ctx, "Run", Request{End: r.id})
	if reply.CPU.Set {
		reply.Outcome.CPU = &reply.CPU.Value
	}
	return reply.Outcome, err
}

func (r *remote) Serve(ctx context.Context) (session.Tally, error) {
	outcome, err := r.Run(ctx)
	return outcome.Tally, err
}

func (r *remote) Close() error {
	defer r.release()
	if r.life.Err() != nil {
		return nil // the kernel has freed it
	}
	ctx, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	_, err := r.call(ctx, "Close", Request{End: r.id})
	return err
}
