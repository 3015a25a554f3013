// Package rds runs tests over the kernel's Reliable Datagram Sockets.
//
// The initiator greets each of the responder's sockets with the token, which also makes the kernel
// connect. After the timed part the two ends take leave, so that neither closes a region that the other
// still uses. See [kind] for the messages.
package rds

import (
	"context"
	"encoding/json"
	"net/netip"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/rdspath"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Transport implements [session.Transport].
type Transport struct {
	Host *rdspath.Host
}

// offer is the path that the initiator chose. The kernel keeps a connection for each transport,
// so the responder must answer over the same one.
type offer struct {
	From      netip.Addr        `json:"from"`
	To        netip.Addr        `json:"to"`
	Transport spec.RDSTransport `json:"rds_transport"`
}

type answer struct {
	Ports []uint16 `json:"ports"`
	// Buffer is the bytes that can wait in one of the responder's sockets before it is congested.
	Buffer int `json:"receive_buffer"`
}

// Ready implements [session.Transport].
func (t Transport) Ready(_ context.Context, job session.Job) (spec.Route, error) {
	if err := t.Host.Ready(job.Spec); err != nil {
		return spec.Route{}, err
	}
	if newWork(job).usesRDMA() && !t.Host.Status().RDMA {
		return spec.Route{}, needsRDMA(spec.RDSOverTCP)
	}
	return spec.Route{}, nil
}

// Plan implements [session.Transport].
func (t Transport) Plan(_ context.Context, job session.Job, peer spec.Host) (session.Plan, error) {
	w := newWork(job)
	route, err := t.Host.Choose(job.Spec, rdspath.Peer{Advertised: peer.RDSAddresses, Target: []netip.Addr{job.Remote}})
	plan := session.Plan{Route: route, Size: spec.Size(w.size)}
	if err != nil {
		return plan, err
	}
	if w.usesRDMA() && route.RDSTransport != spec.RDSOverRDMA {
		return plan, needsRDMA(route.RDSTransport)
	}
	plan.Notes, plan.Needs = t.Host.Notes(route), session.Needs{Addr: route.Local, Memory: w.memory()}
	plan.Open = func(context.Context) (session.Initiator, error) {
		e, err := openEnd(t.Host, w, route)
		if err != nil {
			return nil, err
		}
		return &initiator{end: e}, nil
	}
	return plan, nil
}

// Accept implements [session.Transport].
func (t Transport) Accept(_ context.Context, job session.Job, raw json.RawMessage) (session.Acceptance, error) {
	o, err := session.Decode[offer](raw)
	if err != nil {
		return session.Acceptance{}, err
	}
	if err := t.Host.Ready(job.Spec); err != nil {
		return session.Acceptance{}, err
	}
	w := newWork(job)
	network := o.Transport == spec.RDSOverRDMA || o.Transport == spec.RDSOverTCP
	switch {
	case !rdspath.Usable(o.From) || !rdspath.Usable(o.To) || o.From.Is4() != o.To.Is4() || (!network && o.Transport != spec.RDSOverLoopback):
		return session.Acceptance{}, failures.Malformed("endpoint")
	case (!network || o.To.IsLoopback()) && !t.Host.Own(job.Remote):
		return session.Acceptance{}, spec.Fail(spec.NoDevice, spec.SideLocal, "A caller on another host cannot reach %s through the kernel's loopback. Check peer_address.", o.To)
	case w.usesRDMA() && o.Transport != spec.RDSOverRDMA:
		return session.Acceptance{}, needsRDMA(o.Transport)
	}
	route := spec.Route{Local: o.To, Remote: o.From, RDSTransport: o.Transport, TOS: job.Spec.TOS.Value}
	return session.Acceptance{
		Needs: session.Needs{Addr: route.Local, Memory: w.memory()},
		Open: func(context.Context) (session.Responder, error) {
			e, err := openEnd(t.Host, w, route)
			if err != nil {
				return nil, err
			}
			return &responder{end: e}, nil
		},
	}, nil
}

func needsRDMA(have spec.RDSTransport) error {
	return spec.Fail(spec.Unsupported, spec.SideLocal, "RDS has no RDMA operations over %s. They need rds_rdma, and another host's address on an RDMA port.", have)
}
