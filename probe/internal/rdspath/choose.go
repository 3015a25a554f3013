package rdspath

import (
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// Peer is what is known of where a peer takes RDS.
type Peer struct {
	// Advertised is the peer's own list, best first. It is empty when its exporter has not answered.
	Advertised []netip.Prefix
	// Target holds the addresses of the probe's target.
	Target []netip.Addr
}

// Ready fails when this host cannot run the probe, whatever its peer. It opens no socket.
func (h *Host) Ready(s spec.Spec) error {
	status, config := h.Status(), rdssock.Config{Transport: asked(s)}
	switch {
	case !status.Loaded:
		return Explain(rdsinfo.ErrNotLoaded, config)
	case config.Transport == rdssock.RDMA && !status.RDMA, config.Transport == rdssock.TCP && !status.TCP, !status.RDMA && !status.TCP:
		return Explain(rdssock.ErrTransportNotLoaded, config)
	}
	return nil
}

// Choose returns the path that the kernel will really use, and fails where that is not the one asked for.
// With an error, the route holds what was known until then. It leaves nothing open.
func (h *Host) Choose(s spec.Spec, peer Peer) (route spec.Route, err error) {
	if route.Remote, err = h.destination(s, peer); err != nil {
		return route, err
	}
	if route.Local = s.Source.Value.Unmap(); !s.Source.Set {
		if route.Local, err = h.Source(route.Remote); errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
			return route, failures.From(err)
		} else if err != nil {
			return route, spec.Fail(spec.NoPath, spec.SideLocal, "There is no route to %s. Check that the interface is up and has its address, or set peer_address.", route.Remote)
		}
	}
	if !Usable(route.Local) || !Usable(route.Remote) || route.Local.Is4() != route.Remote.Is4() || route.Local.IsLoopback() != route.Remote.IsLoopback() {
		return route, spec.Fail(spec.Unsupported, spec.SideLocal, "RDS cannot be probed from %s to %s. Set source and peer_address to two hosts' addresses of one family, and not link-local ones.", route.Local, route.Remote)
	}
	config := rdssock.Config{Local: route.Local, Transport: asked(s), TOS: uint8(s.TOS.Value)}
	if route.Local.IsLoopback() {
		config.Transport = rdssock.Any
	}
	socket, err := h.Stack.Open(config)
	if err != nil {
		return route, Explain(err, config)
	}
	defer rdssock.Close(socket)
	route.RDSTransport, route.TOS = names[socket.Transport], int(socket.TOS)
	if socket.Transport == rdssock.TCP && h.Own(route.Remote) {
		route.RDSTransport, route.TOS = spec.RDSOverLoopback, 0
	}
	switch {
	case s.RDSTransport.Set && route.RDSTransport != s.RDSTransport.Value:
		return route, spec.Fail(spec.Unsupported, spec.SideLocal, "The kernel reaches %s through its own loopback, and not over %s. Probe another host.", route.Remote, s.RDSTransport.Value)
	case route.TOS != s.TOS.Value:
		return route, spec.Fail(spec.Unsupported, spec.SideLocal, "The kernel drops the TOS of %d over %s: only RDS over RDMA has one. Leave tos out, or set rds_transport to rdma.", s.TOS.Value, route.RDSTransport)
	}
	return route, nil
}

// Notes returns what is worth knowing about a route.
func (h *Host) Notes(route spec.Route) []string {
	if h.Own(route.Remote) {
		return []string{"Both ends are on one host, so this probe crossed no network."}
	}
	return nil
}

// Usable reports whether addr can be an end of a probe.
func Usable(addr netip.Addr) bool {
	return (addr.IsGlobalUnicast() || addr.IsLoopback()) && addr.Zone() == "" && !addr.Is4In6()
}

func (h *Host) destination(s spec.Spec, peer Peer) (netip.Addr, error) {
	if s.PeerAddress.Set {
		return s.PeerAddress.Value.Unmap(), nil
	}
	own, source := h.addresses(), s.Source.Value.Unmap()
	fits := func(addr netip.Addr) bool { return !s.Source.Set || addr.Is4() == source.Is4() }
	shares := func(subnets []netip.Prefix, addr netip.Addr) bool {
		return slices.ContainsFunc(subnets, func(p netip.Prefix) bool { return p.Contains(addr) && (!s.Source.Set || p.Addr() == source) })
	}
	var best netip.Addr
	bestRank := 0
	for _, prefix := range peer.Advertised[:min(len(peer.Advertised), maxAddresses)] {
		addr, rank := prefix.Addr(), 0
		switch {
		case !Usable(addr) || !fits(addr) || h.Own(addr): // every host can have the same one, as on a container bridge
			continue
		case asked(s) != rdssock.TCP && shares(own.rdma, addr):
			rank = 6
		case asked(s) != rdssock.RDMA && shares(own.tcp, addr):
			rank = 4
		default:
			if _, err := h.Source(addr); err != nil {
				continue
			}
			rank = 2
		}
		if slices.Contains(peer.Target, addr) {
			rank++
		}
		if rank > bestRank {
			best, bestRank = addr, rank
		}
	}
	if bestRank > 0 && !slices.ContainsFunc(peer.Target, h.Own) {
		return best, nil
	}
	if i := slices.IndexFunc(peer.Target, fits); i >= 0 {
		return peer.Target[i], nil
	}
	return best, spec.Fail(spec.NoDevice, spec.SidePeer, "The peer has no known address of the same family as the source %s. Set peer_address.", source).
		WithCause(spec.NoSharedRail)
}

var names = map[rdssock.Transport]spec.RDSTransport{
	rdssock.RDMA: spec.RDSOverRDMA, rdssock.TCP: spec.RDSOverTCP, rdssock.Loopback: spec.RDSOverLoopback,
}

func asked(s spec.Spec) rdssock.Transport { return transportOf(s.RDSTransport.Value) }

func transportOf(name spec.RDSTransport) rdssock.Transport {
	switch name {
	case spec.RDSOverRDMA:
		return rdssock.RDMA
	case spec.RDSOverTCP:
		return rdssock.TCP
	}
	return rdssock.Any
}
