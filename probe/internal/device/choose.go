package device

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Path is two ports, and all that they must agree on.
type Path struct {
	Local, Peer spec.Port
	Link        Link
	Notes       []string
}

// Link is a path as it is sent to the other end. From is the end that holds it.
type Link struct {
	From End `json:"from"`
	To   End `json:"to"`
	// Global says that packets carry a global header, and so the GIDs.
	Global bool `json:"global,omitempty"`
	// PKey is the partition, without its membership bit.
	PKey uint16    `json:"pkey"`
	MTU  spec.Size `json:"mtu"`
}

// End is one port of a Link.
type End struct {
	spec.PortID
	LID uint16   `json:"lid,omitempty"`
	GID spec.GID `json:"gid"`
}

// Reverse returns the Link as its other end holds it.
func (l Link) Reverse() Link {
	l.From, l.To = l.To, l.From
	return l
}

// Route names what has been chosen so far.
func (p Path) Route() spec.Route {
	r := spec.Route{
		Rail: p.Local.Rail, Device: p.Local.Device, Port: p.Local.Number, PeerDevice: p.Peer.Device, PeerPort: p.Peer.Number,
		LinkLayer: p.Local.LinkLayer, LID: p.Link.From.LID, PeerLID: p.Link.To.LID, MTU: p.Link.MTU, LinkRate: min(p.Local.Rate, p.Peer.Rate),
	}
	if p.Link.Global {
		r.GID, r.PeerGID = &p.Link.From.GID, &p.Link.To.GID
	}
	if p.Local.LinkLayer == spec.InfiniBand {
		r.PKey = p.Link.PKey
	}
	return r
}

// Candidates returns the ports that a Spec leaves this host to choose from, the active ones first.
// It fails when there is none or none is active, and then still returns those that there are.
func Candidates(s spec.Spec, ports []spec.Port) ([]spec.Port, error) {
	found, missing := matching(ports, s.Device, s.Port, spec.SideLocal)
	if missing != nil {
		return nil, missing
	}
	slices.SortStableFunc(found, func(a, b spec.Port) int { return rank(b) - rank(a) })
	if failure := Usable(found[0], spec.SideLocal); failure != nil {
		return found, failure
	}
	return found, nil
}

func rank(p spec.Port) int {
	switch {
	case p.Active():
		return 2
	case p.WasActive:
		return 1
	}
	return 0
}

func matching(ports []spec.Port, device spec.Opt[string], number spec.Opt[int], side spec.Side) ([]spec.Port, *spec.Failure) {
	found := filter(ports, func(p spec.Port) bool { return device.Or(p.Device) == p.Device && number.Or(p.Number) == p.Number })
	if len(found) > 0 {
		return found, nil
	}
	wanted := device.Or("device")
	if number.Set {
		wanted += fmt.Sprintf(" with a port %d", number.Value)
	}
	return nil, spec.Fail(spec.NoDevice, side, "There is no %s, or exclude_devices hides it.", wanted).WithFix("Choose from %s.", list(ports))
}

func list(ports []spec.Port) string {
	names := make([]string, len(ports))
	for i, p := range ports {
		names[i] = fmt.Sprintf("%s (rail %s)", p.PortID, p.Rail)
	}
	return strings.Join(names, ", ")
}

// Usable says why a port cannot carry traffic.
func Usable(p spec.Port, side spec.Side) *spec.Failure {
	switch {
	case p.LinkLayer == spec.InfiniBand && p.State != spec.StateDown && (!p.Active() || p.LID == 0):
		reason, cause := spec.PortDown, spec.Cause("")
		if p.Active() {
			reason, cause = spec.NoPath, spec.NoAddress
		}
		return spec.Fail(reason, side, "Port %s has a link, but its state is %s and its LID %d.", p.PortID, p.State, p.LID).
			WithFix("Is a subnet manager running?").WithCause(cause)
	case !p.Active():
		return spec.Fail(spec.PortDown, side, "Port %s is %s.", p.PortID, p.State).
			WithFix("Check its cable, its switch port and that its interface is up.")
	}
	return nil
}

// Choose picks the path from this host's ports to a peer's. With an error, the Path holds what was chosen before it.
func Choose(s spec.Spec, ours []spec.Port, peer spec.Host) (Path, error) {
	path, err := choosePorts(s, ours, peer)
	if err != nil {
		return path, err
	}
	local, remote := path.Local, path.Peer
	if failure := Usable(local, spec.SideLocal); failure != nil {
		return path, failure
	}
	if failure := Usable(remote, spec.SidePeer); failure != nil {
		return path, failure
	}
	if local.LinkLayer != remote.LinkLayer {
		return path, spec.Fail(spec.NoPath, spec.SidePath, "%s is on %s and the peer's %s on %s.", local.PortID, local.LinkLayer, remote.PortID, remote.LinkLayer).
			WithFix("Choose two ports of one kind.")
	}
	link := Link{From: End{PortID: local.PortID, LID: local.LID}, To: End{PortID: remote.PortID, LID: remote.LID}}
	if link.MTU, err = chooseMTU(s, local, remote); err != nil {
		return path, err
	}
	if link.From.GID, link.To.GID, err = chooseGIDs(s, local, remote); err != nil {
		return path, err
	}
	if link.PKey, err = choosePKey(s, local, remote); err != nil {
		return path, err
	}
	link.Global = local.LinkLayer != spec.InfiniBand || local.GRHRequired || remote.GRHRequired ||
		s.GIDIndex.Set || s.PeerGIDIndex.Set || s.DSCP.Value != 0 || s.FlowLabel.Value != 0
	if local.MTU != remote.MTU {
		path.Notes = append(path.Notes, fmt.Sprintf("The MTUs differ: %s here and %s at the peer. The test uses %s.", local.MTU, remote.MTU, link.MTU))
	}
	path.Link = link
	return path, nil
}

func choosePorts(s spec.Spec, ours []spec.Port, peer spec.Host) (Path, error) {
	candidates, err := Candidates(s, ours)
	if len(candidates) == 0 {
		return Path{}, err
	}
	fallback := Path{Local: candidates[0]}
	if len(peer.Ports) == 0 {
		none := *cmp.Or(peer.NoPorts, spec.Fail(spec.NoDevice, spec.SidePeer, "The peer has no RDMA port."))
		if none.Reason == spec.NoDevice {
			none.Cause = spec.NoSharedRail
		}
		return fallback, &none
	}
	theirs, missing := matching(peer.Ports, s.PeerDevice, s.PeerPort, spec.SidePeer)
	if missing != nil {
		return fallback, missing.WithCause(spec.NoSharedRail)
	}
	var best Path
	for _, own := range candidates {
		other, ok := partner(own, ours, theirs)
		if ok && (best.Peer.Number == 0 || rank(own)+rank(other) > rank(best.Local)+rank(best.Peer)) {
			best = Path{Local: own, Peer: other}
		}
	}
	switch {
	case best.Peer.Number != 0:
		return best, nil
	case s.PeerDevice.Set: // whoever names the peer's port may cross rails
		fallback.Peer = slices.MaxFunc(theirs, func(a, b spec.Port) int { return rank(a) - rank(b) })
		return fallback, nil
	}
	return fallback, spec.Fail(spec.NoDevice, spec.SidePeer, "The peer has no port on the rail of %s. It has %s.", list(candidates), list(theirs)).
		WithFix("Set \"rails\" on both hosts, or give peer_device.").WithCause(spec.NoSharedRail)
}

func chooseMTU(s spec.Spec, local, remote spec.Port) (spec.Size, error) {
	smaller, side := local, spec.SideLocal
	if remote.MTU < local.MTU {
		smaller, side = remote, spec.SidePeer
	}
	if s.MTU.Value > smaller.MTU {
		return 0, spec.Fail(spec.Unsupported, side, "An mtu of %s is more than port %s has, which is %s.", s.MTU.Value, smaller.PortID, smaller.MTU)
	}
	return s.MTU.Or(smaller.MTU), nil
}

const (
	fullMember       = 0x8000
	defaultPartition = 0x7fff
)

// choosePKey finds a partition that both ports are in, and at least one as a full member.
func choosePKey(s spec.Spec, local, remote spec.Port) (uint16, error) {
	partitions := append([]uint16{defaultPartition}, local.PKeys...)
	if s.PKey.Set {
		partitions = []uint16{uint16(s.PKey.Value)}
	} else if local.LinkLayer != spec.InfiniBand {
		return defaultPartition, nil
	}
	for _, key := range partitions {
		key &^= fullMember
		ours, theirs := pkeyIndex(local.PKeys, key), pkeyIndex(remote.PKeys, key)
		if ours >= 0 && theirs >= 0 && (local.PKeys[ours]|remote.PKeys[theirs])&fullMember != 0 {
			return key, nil
		}
	}
	shared := "a partition"
	if s.PKey.Set {
		shared = fmt.Sprintf("partition %#04x", s.PKey.Value)
	}
	return 0, spec.Fail(spec.NoPath, spec.SidePath, "The two ports do not share %s with a full member in it: %s has the keys %#04x, and the peer's %s has %#04x.",
		shared, local.PortID, local.PKeys, remote.PortID, remote.PKeys).
		WithFix("Check the subnet manager's partitions.")
}

// pkeyIndex prefers full membership. It returns -1 for a partition that the table lacks.
func pkeyIndex(table []uint16, partition uint16) int {
	if i := slices.Index(table, partition|fullMember); i >= 0 {
		return i
	}
	return slices.Index(table, partition)
}
