//go:build cgo

package ofi

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/libfabric"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// offer adds to that of a connection what an RDM endpoint must tell.
type offer struct {
	dataport.Offer
	From libfabric.Address `json:"from,omitzero"`
}

// answer has a Name in place of a port where the provider's addresses are not IP ones.
type answer struct {
	dataport.Answer
	Name   []byte `json:"name,omitempty"`
	Domain string `json:"domain,omitempty"`
}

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
	from     libfabric.Address
	to       netip.AddrPort
}

func (e end) dial(route spec.Route) (session.Initiator, error) {
	endpoint, err := libfabric.Open(e.query, e.test)
	if err != nil {
		return nil, e.explain(err, netip.AddrPort{})
	}
	i := &initiator{end: e, endpoint: endpoint, route: route}
	if e.query.RDM {
		i.from, err = endpoint.Bind(0)
		if err != nil {
			_ = endpoint.Close() // the first error says more
			return nil, e.explain(err, netip.AddrPort{})
		}
	}
	return i, nil
}

func (i *initiator) Offer() json.RawMessage {
	return session.Encode(offer{dataport.Offer{Address: i.route.Remote.WithZone("")}, i.from})
}

func (i *initiator) Connect(ctx context.Context, raw json.RawMessage) (_ spec.Route, err error) {
	if i.route.Remote.IsValid() {
		i.to, err = dataport.Destination(i.route.Remote, raw)
		if err != nil {
			return i.route, err
		}
	}
	if i.query.RDM {
		return i.meet(raw)
	}
	ctx, cancel := context.WithTimeout(ctx, session.Silence)
	defer cancel()
	if err := i.endpoint.Connect(ctx, i.to); err != nil {
		return i.route, i.explain(err, i.to)
	}
	return i.route, nil
}

func (i *initiator) meet(raw json.RawMessage) (spec.Route, error) {
	a, err := session.Decode[answer](raw)
	if err != nil {
		return i.route, err
	}
	i.route.PeerDomain = printable.Name(a.Domain)
	if err := i.endpoint.Meet(libfabric.Address{IP: i.to, Name: a.Name}); err != nil {
		return i.route, i.explain(err, i.to)
	}
	return i.route, nil
}

func (i *initiator) Run(ctx context.Context) (session.Outcome, error) {
	start := time.Now()
	counts, err := i.endpoint.Run(ctx, i.bounds())
	err = i.unlessShortOfMemory(i.endpoint, err)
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
	answer   answer
}

func (e end) listen() (session.Responder, error) {
	endpoint, err := libfabric.Open(e.query, e.test)
	if err != nil {
		return nil, failures.From(err)
	}
	r := &responder{end: e, endpoint: endpoint}
	if e.query.RDM {
		err = r.bind()
	} else {
		r.answer.Port, err = dataport.Listen(e.job.DataPorts, endpoint.Listen)
	}
	if err != nil {
		_ = endpoint.Close() // the first error says more
		return nil, err
	}
	return r, nil
}

func (r *responder) bind() error {
	own, err := dataport.Listen(r.job.DataPorts, func(port uint16) (libfabric.Address, error) {
		own, err := r.endpoint.Bind(port)
		if err != nil && !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EACCES) {
			err = r.explain(err, netip.AddrPort{})
		}
		return own, err
	})
	if err != nil {
		return err
	}
	r.answer = answer{dataport.Answer{Port: own.IP.Port()}, own.Name, r.endpoint.Domain()}
	if err := r.endpoint.Meet(r.caller); err != nil {
		return r.explain(err, r.caller.IP)
	}
	return nil
}

func (r *responder) Answer() json.RawMessage { return session.Encode(r.answer) }

func (r *responder) Serve(ctx context.Context) (session.Tally, error) {
	var counts libfabric.Counts
	var err error
	if !r.query.RDM {
		err = r.endpoint.Accept(ctx)
	}
	if err == nil {
		counts, err = r.endpoint.Run(ctx, r.bounds())
		err = r.unlessShortOfMemory(r.endpoint, err)
	}
	<-ctx.Done()
	switch {
	case counts.Corrupt.Set:
		return r.tally(counts), corrupt(counts.Corrupt.Value)
	case err == nil, errors.Is(err, libfabric.ErrSilent), cut(err):
		return r.tally(counts), nil // a connection that stops is for the initiator to report
	}
	return r.tally(counts), r.explain(err, netip.AddrPortFrom(r.query.Source, r.answer.Port))
}

func (r *responder) Close() error { return closeEndpoint(r.endpoint) }
