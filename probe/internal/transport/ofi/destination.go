//go:build cgo

package ofi

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/netif"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// maxDestinations bounds what a peer's list of ports can make this host look up.
const maxDestinations = 32

func (e end) overVerbs() bool {
	core, _, _ := strings.Cut(e.query.Provider, ";")
	return strings.EqualFold(core, "verbs")
}

// destinations lists where the peer may be reached, best first. It is never empty.
func (e end) destinations(peer spec.Host, subnets []netip.Prefix) []netip.Addr {
	target := e.job.Remote.Unmap()
	if given := e.job.Spec.PeerAddress; given.Set {
		return []netip.Addr{given.Value.Unmap()}
	}
	var found []netip.Addr
	for _, port := range peer.Ports {
		for _, prefix := range port.Addresses {
			if addr := prefix.Addr().Unmap(); e.overVerbs() && port.Active() && addr.IsGlobalUnicast() {
				found = append(found, addr)
			}
		}
	}
	if len(found) == 0 {
		return []netip.Addr{target}
	}
	rank := func(addr netip.Addr) (r int) {
		if !slices.ContainsFunc(subnets, func(p netip.Prefix) bool { return p.Contains(addr) }) {
			r += 2
		}
		if addr != target {
			r++
		}
		return r
	}
	slices.SortStableFunc(found, func(a, b netip.Addr) int { return rank(a) - rank(b) })
	return found[:min(len(found), maxDestinations)]
}

// ownSubnets only orders the choices, so it is empty after an error.
func ownSubnets() []netip.Prefix {
	subnets, _ := netif.Prefixes()
	return subnets
}
