// Package device keeps the host's RDMA devices open and their ports known, and chooses the ports,
// GIDs and partition that join two hosts.
package device

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// nameRails gives ports, which are in PCI order, their places and rails.
func nameRails(ports []spec.Port, rails []spec.Rail) {
	places := map[spec.LinkLayer]int{}
	for i := range ports {
		p := &ports[i]
		p.Place = places[p.LinkLayer]
		places[p.LinkLayer]++
		p.Rail, p.RailConfigured = configuredRail(*p, rails)
		if p.RailConfigured {
			continue
		}
		if networks := networksOf(*p); len(networks) > 0 {
			p.Rail = networks[0].String()
		} else {
			p.Rail = fmt.Sprintf("%s-%d", p.LinkLayer, p.Place)
		}
	}
}

// configuredRail prefers a rail that names the device to one that only covers its address.
func configuredRail(p spec.Port, rails []spec.Rail) (string, bool) {
	for _, rail := range rails {
		if slices.Contains(rail.Devices, p.Device) || slices.Contains(rail.Devices, p.String()) {
			return rail.Name, true
		}
	}
	for _, rail := range rails {
		for _, own := range p.Addresses {
			if slices.ContainsFunc(rail.Subnets, func(s netip.Prefix) bool { return s.Contains(own.Addr()) }) {
				return rail.Name, true
			}
		}
	}
	return "", false
}

// networksOf returns what tells a port's network from others: its IP subnets, IPv4 first, or else an
// InfiniBand prefix other than the default. A point-to-point subnet is shared with no other host.
func networksOf(p spec.Port) []netip.Prefix {
	var networks []netip.Prefix
	for _, own := range p.Addresses {
		if !own.Addr().IsLinkLocalUnicast() && own.Addr().BitLen()-own.Bits() > 2 {
			networks = append(networks, own.Masked())
		}
	}
	slices.SortFunc(networks, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	if prefix := subnetPrefix(p); prefix.IsValid() && prefix != defaultSubnetPrefix {
		networks = append(networks, prefix)
	}
	return networks
}

var defaultSubnetPrefix = netip.MustParsePrefix("fe80::/64")

// subnetPrefix is not valid for a port that is not InfiniBand, or that has no GID.
func subnetPrefix(p spec.Port) netip.Prefix {
	if p.LinkLayer != spec.InfiniBand || len(p.GIDs) == 0 {
		return netip.Prefix{}
	}
	prefix, _ := p.GIDs[0].Addr.Prefix(64)
	return prefix
}

// sameRail reports whether two ports are known to be on one rail, without going by their places.
func sameRail(a, b spec.Port) bool {
	if a.LinkLayer != b.LinkLayer {
		return false
	}
	if a.RailConfigured && b.RailConfigured {
		return a.Rail == b.Rail
	}
	theirs := networksOf(b)
	return slices.ContainsFunc(networksOf(a), func(n netip.Prefix) bool { return slices.ContainsFunc(theirs, n.Overlaps) })
}

func filter(ports []spec.Port, keep func(spec.Port) bool) []spec.Port {
	return slices.DeleteFunc(slices.Clone(ports), func(p spec.Port) bool { return !keep(p) })
}

// partner returns the port among theirs that is on the rail of own, which is one of ours.
func partner(own spec.Port, ours, theirs []spec.Port) (spec.Port, bool) {
	if found := filter(theirs, func(p spec.Port) bool { return sameRail(own, p) }); len(found) > 0 {
		// Where a rail has several ports of each host, they pair off in order. One that was never cabled is passed over.
		if cabled := filter(found, func(p spec.Port) bool { return p.WasActive }); len(cabled) > 0 && len(cabled) < len(found) {
			siblings := filter(ours, func(p spec.Port) bool { return p.WasActive && sameRail(p, found[0]) })
			if len(siblings) <= len(cabled) {
				found, ours = cabled, siblings
			}
		}
		before := filter(ours, func(p spec.Port) bool { return p.Place < own.Place && sameRail(p, found[0]) })
		return found[len(before)%len(found)], true
	}
	for _, p := range theirs {
		taken := slices.ContainsFunc(ours, func(other spec.Port) bool { return sameRail(other, p) })
		apart := own.RailConfigured && p.RailConfigured
		if p.LinkLayer == own.LinkLayer && p.Place == own.Place && !taken && !apart {
			return p, true
		}
	}
	return spec.Port{}, false
}
