//go:build cgo

package ofi

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/libfabric"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func (e end) bounds() loop.Bounds {
	return loop.Bounds{Iterations: e.job.Iterations, Duration: e.job.Duration, Silence: session.Silence}
}

func (e end) tally(counts libfabric.Counts) session.Tally {
	size := uint64(e.test.Size)
	return session.Tally{
		Arrived: session.Flow{Messages: counts.Arrived, Bytes: counts.Arrived * size, Elapsed: counts.Elapsed},
		Traffic: counts.Sent * size,
		CPU:     counts.Cores,
	}
}

func closeEndpoint(endpoint *libfabric.Endpoint) error {
	if err := endpoint.Close(); err != nil {
		return failures.From(err)
	}
	return nil
}

type initiator struct {
	end
	endpoint *libfabric.Endpoint
	route    spec.Route
	to       netip.AddrPort
}

func (e end) dial(route spec.Route) (session.Initiator, error) {
	endpoint, err := libfabric.Open(e.query, e.test)
	if err != nil {
		return nil, e.explain(err, netip.AddrPort{})
	}
	return &initiator{end: e, endpoint: endpoint, route: route}, nil
}

func (i *initiator) Offer() json.RawMessage {
	return session.Encode(dataport.Offer{Address: i.route.Remote.WithZone("")})
}

func (i *initiator) Connect(ctx context.Context, answer json.RawMessage) (_ spec.Route, err error) {
	if i.to, err = dataport.Destination(i.route.Remote, answer); err != nil {
		return i.route, err
	}
	ctx, cancel := context.WithTimeout(ctx, session.Silence)
	defer cancel()
	if err := i.endpoint.Connect(ctx, i.to); err != nil {
		return i.route, i.explain(err, i.to)
	}
	return i.route, nil
}

func (i *initiator) Run(ctx context.Context) (session.Outcome, error) {
	start := time.Now()
	counts, err := i.endpoint.Run(ctx, i.bounds())
	outcome := session.Outcome{Tally: i.tally(counts)}
	switch {
	case counts.Corrupt.Set:
		return outcome, corrupt(counts.Corrupt.Value)
	case errors.Is(err, libfabric.ErrSilent) && !errors.Is(ctx.Err(), context.Canceled) && counts.Sent > 0 && failures.Moving(counts.Quiet, time.Since(start)):
		return outcome, failures.Unfinished()
	case err != nil:
		return outcome, i.explain(err, i.to)
	}
	outcome.RTT = counts.RTT
	return outcome, nil
}

func (i *initiator) Close() error { return closeEndpoint(i.endpoint) }

type responder struct {
	end
	endpoint *libfabric.Endpoint
	port     uint16
}

func (e end) listen() (session.Responder, error) {
	endpoint, err := libfabric.Open(e.query, e.test)
	if err != nil {
		return nil, failures.From(err)
	}
	port, err := dataport.Listen(e.job.DataPorts, endpoint.Listen)
	if err != nil {
		_ = endpoint.Close() // the first error says more
		return nil, err
	}
	return &responder{end: e, endpoint: endpoint, port: port}, nil
}

func (r *responder) Answer() json.RawMessage { return session.Encode(dataport.Answer{Port: r.port}) }

func (r *responder) Serve(ctx context.Context) (session.Tally, error) {
	var counts libfabric.Counts
	err := r.endpoint.Accept(ctx)
	if err == nil {
		counts, err = r.endpoint.Run(ctx, r.bounds())
	}
	<-ctx.Done()
	switch {
	case counts.Corrupt.Set:
		return r.tally(counts), corrupt(counts.Corrupt.Value)
	case err == nil, errors.Is(err, libfabric.ErrSilent), cut(err):
		return r.tally(counts), nil // a connection that stops is for the initiator to report
	}
	return r.tally(counts), r.explain(err, netip.AddrPortFrom(r.query.Source, r.port))
}

func (r *responder) Close() error { return closeEndpoint(r.endpoint) }
