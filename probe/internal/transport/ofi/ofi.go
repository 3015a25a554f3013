//go:build cgo

package ofi

import (
	"cmp"
	"context"
	"encoding/json"
	"net/netip"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/libfabric"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/transport/tcp/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Both ends work the default window out for themselves, so these are part of the peer protocol.
const (
	defaultDepth  = 64
	defaultWindow = 32 * spec.MiB
)

// New returns the ofi transport.
func New() session.Transport { return transport{} }

type transport struct{}

// end is what one side asks of libfabric.
type end struct {
	job   session.Job
	query libfabric.Query
	test  libfabric.Test
}

func endOf(job session.Job, responder bool) end {
	s, size := job.Spec, job.Spec.MessageSize(0)
	test := libfabric.Test{Responder: responder, Latency: s.Test.Latency(), Verify: s.Verify.Value, Token: job.Token, Size: int(size), Depth: 1}
	if s.Test.Bandwidth() {
		test.Depth, test.FitWindow = s.Depth.Or(int(max(1, min(defaultDepth, defaultWindow/size)))), !s.Depth.Set
	}
	query := libfabric.Query{Provider: s.Provider.Or(spec.DefaultProvider), Tagged: s.Tagged.Value, Bulk: s.Test.Bandwidth(), Queue: test.Queue()}
	return end{job, query, test}
}

func (e end) needs() session.Needs {
	return session.Needs{Addr: e.query.Source, Memory: spec.Size(e.test.Memory()), Polls: true}
}

func (transport) Ready(_ context.Context, job session.Job) (spec.Route, error) {
	provider, err := endOf(job, false).check()
	return spec.Route{Provider: provider}, err
}

func (transport) Plan(ctx context.Context, job session.Job, peer spec.Host) (session.Plan, error) {
	e := endOf(job, false)
	route, err := e.chooseRoute(ctx, peer)
	e.query.Source = route.Local
	return session.Plan{
		Route: route,
		Size:  spec.Size(e.test.Size),
		Needs: e.needs(),
		Open: func(context.Context) (session.Initiator, error) {
			endpoint, err := libfabric.Open(e.query, e.test)
			if err != nil {
				return nil, e.explain(err, netip.AddrPort{})
			}
			return &initiator{end: e, endpoint: endpoint, route: route}, nil
		},
	}, err
}

// chooseRoute takes the first destination that the provider can reach, or fails as the best one did.
func (e end) chooseRoute(ctx context.Context, peer spec.Host) (best spec.Route, failure error) {
	for _, remote := range e.destinations(peer, ownSubnets()) {
		route := spec.Route{Provider: e.query.Provider, Remote: remote}
		var err error
		if route.Local, err = dataport.Source(remote); err == nil {
			e.query.Source = route.Local
			route.Provider, err = e.check()
		}
		if err == nil {
			return route, nil
		}
		if best, failure = cmp.Or(best, route), cmp.Or(failure, err); ctx.Err() != nil {
			break
		}
	}
	return best, failure
}

func (transport) Accept(_ context.Context, job session.Job, raw json.RawMessage) (session.Acceptance, error) {
	offer, err := session.Decode[dataport.Offer](raw)
	if err != nil {
		return session.Acceptance{}, err
	}
	e := endOf(job, true)
	if e.query.Source, err = dataport.Own(job, offer.Address); err != nil {
		return session.Acceptance{}, err
	}
	if _, err := e.check(); err != nil {
		return session.Acceptance{}, err
	}
	return session.Acceptance{Needs: e.needs(), Open: func(context.Context) (session.Responder, error) { return e.listen() }}, nil
}
