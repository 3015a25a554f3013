//go:build cgo

package ofi

import (
	"cmp"
	"context"
	"encoding/json"
	"net/netip"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/libfabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Both ends work the default window out for themselves, so these are part of the peer protocol.
const (
	defaultDepth  = 64
	defaultWindow = 32 * spec.MiB
)

// New returns the ofi transport.
func New(host Host) Transport {
	return transport{host, &helpers{host: host, linger: linger, checks: make(chan struct{}, 1)}}
}

type transport struct {
	host    Host
	library library
}

// library is where libfabric runs.
type library interface {
	check(ctx context.Context, e end) (found, error)
	dial(ctx context.Context, e end, route spec.Route) (session.Initiator, error)
	listen(ctx context.Context, e end) (session.Responder, error)
	close()
}

// found is the endpoint that libfabric has for an end.
type found struct {
	Provider, Domain string
	// Unaddressed says that the provider's addresses are not IP ones.
	Unaddressed bool
}

// device is the RDMA device of a domain, for the providers that name theirs after one.
func (f found) device() string { return strings.TrimSuffix(f.Domain, "-rdm") }

func (t transport) Close() { t.library.close() }

// check fails unless the provider can, and may, run the test.
func (t transport) check(ctx context.Context, e end) (found, error) {
	f, err := t.library.check(ctx, e)
	if err == nil && e.overVerbs() && e.query.Source.IsValid() && glob.Any(t.host.Exclusions(), f.Domain) {
		err = spec.Fail(spec.NoDevice, spec.SideLocal, "%s belongs to %s, which is in exclude_devices. Set peer_address to one on another device's subnet.", e.query.Source, f.Domain)
	}
	if err == nil && f.Unaddressed && glob.Any(t.host.Exclusions(), f.device()) {
		err = spec.Fail(spec.NoDevice, spec.SideLocal, "%s is in exclude_devices. Choose another with domain or peer_domain.", f.device())
	}
	return f, err
}

// end is what one side asks of libfabric.
type end struct {
	job   session.Job
	query libfabric.Query
	test  libfabric.Test
	// caller is the initiator's RDM endpoint, for a responder.
	caller libfabric.Address
}

func endOf(job session.Job, responder bool) end {
	s, size := job.Spec, job.Spec.MessageSize(0)
	test := libfabric.Test{Responder: responder, Latency: s.Test.Latency(), Verify: s.Verify.Value, Token: job.Token, Size: int(size), Depth: 1}
	if s.Test.Bandwidth() {
		test.Depth, test.FitWindow = s.Depth.Or(int(max(1, min(defaultDepth, defaultWindow/size)))), !s.Depth.Set
	}
	query := libfabric.Query{Provider: s.Provider.Or(spec.DefaultProvider), Tagged: s.Tagged.Value, Bulk: s.Test.Bandwidth(), Queue: test.Queue()}
	query.RDM, query.Domain = s.Endpoint.Value == spec.EndpointRDM, s.Domain.Value
	query.Tagged = query.Tagged || query.RDM // some providers hold only tagged receives to their sender
	if responder {
		query.Domain = s.PeerDomain.Value
	}
	return end{job: job, query: query, test: test}
}

func (e end) needs(f found) session.Needs {
	needs := session.Needs{Addr: e.query.Source, Memory: spec.Size(e.test.Memory()), Polls: true}
	if f.Unaddressed {
		needs.Addr, needs.Port = netip.Addr{}, spec.PortID{Device: f.device()}
	}
	return needs
}

func (t transport) Ready(ctx context.Context, job session.Job) (spec.Route, error) {
	f, err := t.check(ctx, endOf(job, false))
	return spec.Route{Provider: f.Provider}, err
}

func (t transport) Plan(ctx context.Context, job session.Job, peer spec.Host) (session.Plan, error) {
	e := endOf(job, false)
	route, f, err := t.chooseRoute(ctx, e, peer)
	e.query.Source = route.Local
	if e.query.RDM {
		route.Endpoint, route.Domain = spec.EndpointRDM, f.Domain
	}
	if f.Unaddressed {
		route.Local, route.Remote = netip.Addr{}, netip.Addr{}
	}
	return session.Plan{
		Route: route,
		Size:  spec.Size(e.test.Size),
		Needs: e.needs(f),
		Open:  func(ctx context.Context) (session.Initiator, error) { return t.library.dial(ctx, e, route) },
	}, err
}

// chooseRoute takes the first destination that the provider can reach, or fails as the best one did.
func (t transport) chooseRoute(ctx context.Context, e end, peer spec.Host) (best spec.Route, f found, failure error) {
	for _, remote := range e.destinations(peer, ownSubnets()) {
		route := spec.Route{Provider: e.query.Provider, Remote: remote}
		var err error
		if route.Local, err = dataport.Source(remote); err == nil {
			e.query.Source = route.Local
			f, err = t.check(ctx, e)
			route.Provider = f.Provider
		}
		if err == nil {
			return route, f, nil
		}
		if best, failure = cmp.Or(best, route), cmp.Or(failure, err); ctx.Err() != nil {
			break
		}
	}
	return best, found{}, failure
}

func (t transport) Accept(ctx context.Context, job session.Job, raw json.RawMessage) (session.Acceptance, error) {
	o, err := session.Decode[offer](raw)
	if err != nil {
		return session.Acceptance{}, err
	}
	e := endOf(job, true)
	e.caller = o.From
	if byName := e.query.RDM && len(o.From.Name) > 0; !byName {
		e.query.Source, err = dataport.Own(job, o.Address)
		if err != nil {
			return session.Acceptance{}, err
		}
	}
	f, err := t.check(ctx, e)
	if err != nil {
		return session.Acceptance{}, err
	}
	if e.query.RDM && f.Unaddressed == e.query.Source.IsValid() {
		return session.Acceptance{}, failures.Malformed("address")
	}
	return session.Acceptance{Needs: e.needs(f), Open: func(ctx context.Context) (session.Responder, error) { return t.library.listen(ctx, e) }}, nil
}
