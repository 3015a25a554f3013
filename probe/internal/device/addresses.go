//go:build cgo

package device

import (
	"bytes"
	"net"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/netif"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// netdevsOf returns the interfaces that a port's GIDs belong to. One of IP over InfiniBand has the
// port's GUID at the end of its hardware address.
func netdevsOf(gids []ibverbs.GID) []net.Interface {
	const ipoibAddress = 20
	all, _ := net.Interfaces()
	return slices.DeleteFunc(all, func(netdev net.Interface) bool {
		return netdev.Flags&net.FlagLoopback != 0 || !slices.ContainsFunc(gids, func(g ibverbs.GID) bool {
			return g.Interface == netdev.Index || (len(netdev.HardwareAddr) == ipoibAddress && bytes.HasSuffix(netdev.HardwareAddr, g.Raw[8:]))
		})
	})
}

// addressesOf returns a port's IP addresses. A RoCE address whose interface cannot be seen is taken
// to be in a /24 or /64.
func addressesOf(p spec.Port, netdevs []net.Interface) []netip.Prefix {
	var prefixes []netip.Prefix
	all, _ := netif.Addresses()
	for _, netdev := range netdevs {
		for _, own := range all {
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
