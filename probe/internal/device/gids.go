package device

import (
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pairing"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// chooseGIDs picks a GID at each end, by type and address.
func chooseGIDs(s spec.Spec, local, remote spec.Port) (ours, theirs spec.GID, err error) {
	own, err := gidChoices(local, s.GIDIndex, spec.SideLocal)
	if err != nil {
		return ours, theirs, err
	}
	other, err := gidChoices(remote, s.PeerGIDIndex, spec.SidePeer)
	if err != nil {
		return ours, theirs, err
	}
	// RoCE v1 never stands in for v2: it is marked differently and crosses no router. An index that
	// was asked for sets the type at both ends.
	kind := bestType(slices.Concat(own, other))
	if s.GIDIndex.Set {
		kind = own[0].Type
	} else if s.PeerGIDIndex.Set {
		kind = other[0].Type
	}
	best := -1
	for _, a := range own {
		for _, b := range other {
			if a.Type != kind || b.Type != kind || a.Addr.Is4() != b.Addr.Is4() {
				continue
			}
			if score := gidScore(local, a.Addr, b.Addr); score > best {
				ours, theirs, best = a, b, score
			}
		}
	}
	switch {
	case best < 0:
		return ours, theirs, spec.Fail(spec.NoPath, spec.SidePath, "The two ports share no GID type and address family: %s has %v, and the peer's %s has %v.",
			local.PortID, own, remote.PortID, other).
			WithFix("Give both an address of one family, or set gid_index.")
	case pairing.SubnetPrefix(local) != pairing.SubnetPrefix(remote):
		return ours, theirs, spec.Fail(spec.NoPath, spec.SidePath,
			"%s is in the InfiniBand subnet %s and the peer's %s in %s, and a LID is valid only within its subnet.",
			local.PortID, pairing.SubnetPrefix(local), remote.PortID, pairing.SubnetPrefix(remote)).
			WithFix("Set \"rails\" on both hosts, or give peer_device.")
	}
	return ours, theirs, nil
}

func gidChoices(p spec.Port, index spec.Opt[int], side spec.Side) ([]spec.GID, error) {
	if len(p.GIDs) == 0 {
		return nil, spec.Fail(spec.NoPath, side, "Port %s has no GID.", p.PortID).
			WithFix("Give its network interface an address, in the exporter's network namespace.").WithCause(spec.NoAddress)
	}
	if !index.Set {
		return p.GIDs, nil
	}
	if i := slices.IndexFunc(p.GIDs, func(g spec.GID) bool { return g.Index == index.Value }); i >= 0 {
		return p.GIDs[i : i+1], nil
	}
	return nil, spec.Fail(spec.NoDevice, side, "Port %s has no GID at index %d.", p.PortID, index.Value).WithFix("Choose from %v.",
		p.GIDs).WithCause(spec.NoAddress)
}

func bestType(gids []spec.GID) spec.GIDType {
	if slices.ContainsFunc(gids, func(g spec.GID) bool { return g.Type == spec.GIDRoCEv2 }) {
		return spec.GIDRoCEv2
	}
	return gids[0].Type
}

// gidScore prefers addresses that cross routers, then a shared subnet, then IPv4.
func gidScore(local spec.Port, ours, theirs netip.Addr) int {
	if local.LinkLayer == spec.InfiniBand {
		return 0 // the first is the port's own; the others are aliases
	}
	score := 0
	switch a, b := ours.IsLinkLocalUnicast(), theirs.IsLinkLocalUnicast(); {
	case !a && !b:
		score += 8
	case a && b:
		score += 4
	}
	if slices.ContainsFunc(local.Addresses, func(p netip.Prefix) bool { return p.Addr() == ours && p.Contains(theirs) }) {
		score += 2
	}
	if ours.Is4() {
		score++
	}
	return score
}
