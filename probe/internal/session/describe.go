package session

import (
	"context"
	"math"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// maxPortNumber is far above the representors of any adapter, which have the highest.
const maxPortNumber = math.MaxUint16

// Describe asks a peer what it has. Its text is made printable, and of its addresses only those
// stay that may be dialled.
func (e *Env) Describe(ctx context.Context, peer *control.Peer) (spec.Host, error) {
	host, err := control.Get[spec.Host](ctx, peer, hostPath)
	if err != nil {
		return spec.Host{}, err
	}
	barred := func(p netip.Prefix) bool { return !p.IsValid() || !e.Allow.Vouched(p.Addr()) }
	host.Name, host.Version = printable.Name(host.Name), printable.Name(host.Version)
	host.NoPorts = control.FromPeer(host.NoPorts, peer.Target)
	host.RDSAddresses = slices.DeleteFunc(host.RDSAddresses, barred)
	for i := range host.Ports {
		port := &host.Ports[i]
		if port.Number < 1 || port.Number > maxPortNumber {
			return spec.Host{}, spec.Fail(spec.Version, spec.SidePeer, "%s lists a port with the number %d, which no device has.", peer.Target, port.Number).
				WithFix("Run the same release at both ends.")
		}
		port.Device, port.Rail, port.Model = printable.Name(port.Device), printable.Name(port.Rail), printable.Name(port.Model)
		port.State, port.LinkLayer = spec.PortState(printable.Name(string(port.State))), spec.LinkLayer(printable.Name(string(port.LinkLayer)))
		port.PCIAddress, port.LeftOut = printable.Name(port.PCIAddress), spec.LeftOut(printable.Name(string(port.LeftOut)))
		port.Addresses = slices.DeleteFunc(port.Addresses, barred)
		port.GIDs = slices.DeleteFunc(port.GIDs, func(g spec.GID) bool {
			return !g.Addr.IsValid() || !slices.Contains([]spec.GIDType{spec.GIDInfiniBand, spec.GIDRoCEv1, spec.GIDRoCEv2}, g.Type)
		})
	}
	return host, nil
}

// CheckPeerAddress refuses a peer_address that is neither allowed, nor the admitted peer's own.
func (e *Env) CheckPeerAddress(s spec.Spec, peer *control.Peer, host spec.Host) error {
	addr := s.PeerAddress.Value
	if !s.PeerAddress.Set || e.Allow.Address(addr) || slices.Contains(peer.Addrs, addr) {
		return nil
	}
	if _, ok := portWith(host, addr); ok || slices.ContainsFunc(host.RDSAddresses, func(p netip.Prefix) bool { return p.Addr() == addr }) {
		return nil
	}
	return allow.NotAllowed(addr)
}
