package probe

import (
	"context"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Route returns the ports, GIDs, partition and MTU that a probe over rc, uc or ud would take to a
// peer, and the notes that its Result would have. It sends nothing, and so takes a guess that a probe
// would first try. The error is a [*spec.Failure], and the Route then holds what was chosen before it.
func (a *Agent) Route(ctx context.Context, s spec.Spec, peer spec.Host) (route spec.Route, notes []string, err error) {
	ports, err := a.devices.Ports(ctx)
	if err != nil {
		return route, nil, failures.From(err)
	}
	path, _, err := device.Choose(a.book, s, ports, peer, device.Asking{NoTrials: true})
	if err != nil {
		return path.Route(), nil, failures.From(err)
	}
	return path.Route(), path.Notes, nil
}

// Admits reports whether allow lets in a call that comes from one of target's addresses, and whose
// caller gives this name. It sends the peer nothing.
func (a *Agent) Admits(ctx context.Context, target spec.Target, name string) bool {
	// One rule holds both ways, so an address that may not be dialled is not answered either.
	destination, err := a.env.Allow.Resolve(ctx, target)
	return err == nil && slices.ContainsFunc(destination.Addrs, func(addr netip.Addr) bool {
		return a.env.Allow.Caller(ctx, addr, []string{name})
	})
}
