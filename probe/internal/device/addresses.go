//go:build cgo

package device

import (
	"bytes"
	"net"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/netif"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// namespace is the interfaces and addresses of this process's network namespace.
type namespace struct {
	netdevs   []net.Interface
	addresses []netif.Address
	known     bool // both could be read
}

func readNamespace() namespace {
	netdevs, errNetdevs := net.Interfaces()
	addresses, errAddresses := netif.Addresses()
	return namespace{netdevs, addresses, errNetdevs == nil && errAddresses == nil}
}

// lacks reports whether a RoCE GID is another namespace's, such as that of a pod's macvlan interface.
// The table has those too, each with the index that its interface has there, which may be any other's here.
func (n namespace) lacks(g ibverbs.GID) bool {
	if g.Interface == 0 || !n.known {
		return false
	}
	addr := netip.AddrFrom16(g.Raw).Unmap()
	return !slices.ContainsFunc(n.addresses, func(own netif.Address) bool { return own.Interface == g.Interface && own.Addr() == addr }) &&
		!slices.ContainsFunc(n.netdevs, func(netdev net.Interface) bool {
			return netdev.Index == g.Interface && sysfs.DefaultGID(netdev.HardwareAddr) == addr
		})
}

// netdevsOf returns the interfaces that a port's GIDs belong to. One of IP over InfiniBand has the
// port's GUID at the end of its hardware address.
func (n namespace) netdevsOf(gids []ibverbs.GID) []net.Interface {
	const ipoibAddress = 20
	return slices.DeleteFunc(slices.Clone(n.netdevs), func(netdev net.Interface) bool {
		return netdev.Flags&net.FlagLoopback != 0 || !slices.ContainsFunc(gids, func(g ibverbs.GID) bool {
			return g.Interface == netdev.Index || (len(netdev.HardwareAddr) == ipoibAddress && bytes.HasSuffix(netdev.HardwareAddr, g.Raw[8:]))
		})
	})
}

// addressesOf returns a port's IP addresses. A RoCE address whose interface cannot be seen is taken
// to be in a /24 or /64.
func (n namespace) addressesOf(p spec.Port, gids []ibverbs.GID) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, netdev := range n.netdevsOf(gids) {
		for _, own := range n.addresses {
			if own.Interface == netdev.Index {
				prefixes = append(prefixes, own.Prefix)
			}
		}
	}
	for _, gid := range p.GIDs {
		if p.LinkLayer == spec.RoCE && !slices.ContainsFunc(prefixes, func(own netip.Prefix) bool { return own.Addr() == gid.Addr }) {
			bits := 64
			if gid.Addr.Is4() {
				bits = 24
			}
			prefixes = append(prefixes, netip.PrefixFrom(gid.Addr, bits))
		}
	}
	return slices.DeleteFunc(prefixes, func(own netip.Prefix) bool { return own.Addr().Is6() && own.Addr().IsLinkLocalUnicast() })
}
