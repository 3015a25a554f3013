package pairing

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// NameRails gives ports, which are in PCI order, their places and rails.
// Every port takes a place, because the first release pairs by it.
func NameRails(ports []spec.Port, rails []spec.Rail) {
	places := map[spec.LinkLayer]int{}
	for i := range ports {
		p := &ports[i]
		p.Place = places[p.LinkLayer]
		places[p.LinkLayer]++
		p.Rail, p.RailConfigured = configuredRail(*p, rails)
		if p.RailConfigured {
			continue
		}
		// A point-to-point subnet is one link's, and no name for a rail.
		if networks := slices.DeleteFunc(networksOf(*p), pointToPoint); len(networks) > 0 {
			p.Rail = networks[0].String()
		} else {
			p.Rail = fmt.Sprintf("%s-%d", p.LinkLayer, p.Place)
		}
	}
}

// Names reports whether a rail lists the port, or its device.
func Names(rail spec.Rail, id spec.PortID) bool {
	return slices.Contains(rail.Devices, id.Device) || slices.Contains(rail.Devices, id.String())
}

// configuredRail prefers a rail that names the device to one that only covers its address.
func configuredRail(p spec.Port, rails []spec.Rail) (string, bool) {
	for _, rail := range rails {
		if Names(rail, p.PortID) {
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

func pointToPoint(subnet netip.Prefix) bool { return subnet.Addr().BitLen()-subnet.Bits() <= 2 }

// networksOf returns what tells a port's network from others: its IP subnets, IPv4 first, and then an
// InfiniBand prefix other than the default.
func networksOf(p spec.Port) []netip.Prefix {
	var networks []netip.Prefix
	for _, own := range p.Addresses {
		if !own.Addr().IsLinkLocalUnicast() && !own.IsSingleIP() {
			networks = append(networks, own.Masked())
		}
	}
	slices.SortFunc(networks, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	if prefix := SubnetPrefix(p); prefix.IsValid() && prefix != defaultSubnetPrefix {
		networks = append(networks, prefix)
	}
	return networks
}

var defaultSubnetPrefix = netip.MustParsePrefix("fe80::/64")

// SubnetPrefix is not valid for a port that is not InfiniBand, or that has no GID.
func SubnetPrefix(p spec.Port) netip.Prefix {
	if p.LinkLayer != spec.InfiniBand || len(p.GIDs) == 0 {
		return netip.Prefix{}
	}
	prefix, _ := p.GIDs[0].Addr.Prefix(64)
	return prefix
}

// Clash reports whether two different ports have the same LID, or the same end of a point-to-point subnet.
// They are then on different networks, and what one sends to the other comes back to itself.
func Clash(a, b spec.Port) bool {
	if a.LinkLayer != b.LinkLayer || len(a.GIDs) == 0 || len(b.GIDs) == 0 || a.GIDs[0].Addr == b.GIDs[0].Addr {
		return false
	}
	return (a.LID != 0 && a.LID == b.LID) ||
		slices.ContainsFunc(a.Addresses, func(own netip.Prefix) bool { return pointToPoint(own) && slices.Contains(b.Addresses, own) })
}

// sameRail reports whether two ports are known to be on one rail, with no guess.
func sameRail(a, b spec.Port) bool {
	switch {
	case a.LinkLayer != b.LinkLayer:
		return false
	case a.RailConfigured && b.RailConfigured:
		return a.Rail == b.Rail
	}
	theirs := networksOf(b)
	return slices.ContainsFunc(networksOf(a), func(n netip.Prefix) bool { return slices.ContainsFunc(theirs, n.Overlaps) }) && !Clash(a, b)
}

// apart reports whether two ports are known not to be on one rail.
func apart(a, b spec.Port) bool {
	return a.LinkLayer != b.LinkLayer || (a.RailConfigured && b.RailConfigured && a.Rail != b.Rail) || Clash(a, b)
}

// railPartner returns the port among theirs that shares a rail or a subnet with own, which is one of ours.
func railPartner(own spec.Port, ours, theirs []spec.Port) (spec.Port, bool) {
	found := filter(theirs, func(p spec.Port) bool { return sameRail(own, p) })
	if len(found) == 0 {
		return spec.Port{}, false
	}
	// Where a rail has several ports of each host, they pair off in order. One that was never cabled is passed over.
	if live := filter(found, cabled); len(live) > 0 && len(live) < len(found) && cabled(own) {
		siblings := filter(ours, func(p spec.Port) bool { return cabled(p) && sameRail(p, found[0]) })
		if len(siblings) <= len(live) {
			found, ours = live, siblings
		}
	}
	before := filter(ours, func(p spec.Port) bool { return p.Place < own.Place && sameRail(p, found[0]) })
	return found[len(before)%len(found)], true
}

// cabled reports whether a port has, had or should have a link.
func cabled(p spec.Port) bool { return p.Active() || p.WasActive || p.Reach.Wanted }

func filter(ports []spec.Port, keep func(spec.Port) bool) []spec.Port {
	var kept []spec.Port
	for _, p := range ports {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	return kept
}

func find(ports []spec.Port, id spec.PortID) (spec.Port, bool) {
	if i := slices.IndexFunc(ports, func(p spec.Port) bool { return p.PortID == id }); i >= 0 {
		return ports[i], true
	}
	return spec.Port{}, false
}

func has(ports []spec.Port, id spec.PortID) bool {
	_, found := find(ports, id)
	return found
}
