// Package device keeps the host's RDMA devices open and their ports known, and chooses the ports,
// GIDs and partition that join two hosts.
package device

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pairing"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Path is two ports, and all that they must agree on.
type Path struct {
	Local, Peer spec.Port
	Link        Link
	Notes       []string
	// Guessed says that nothing but their position pairs the two ports.
	Guessed bool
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
	for _, end := range []spec.Port{p.Local, p.Peer} {
		if each := end.Rate / float64(max(end.BondLinks, 1)); each > 0 && each < cmp.Or(r.QPRate, r.LinkRate) {
			r.BondLinks, r.QPRate = end.BondLinks, each
		}
	}
	r.ToItself = p.Link.From == p.Link.To && p.Link.From.GID.Addr.IsValid()
	if p.Link.Global {
		r.GID, r.PeerGID = &p.Link.From.GID, &p.Link.To.GID
	}
	if p.Local.LinkLayer == spec.InfiniBand {
		r.PKey = p.Link.PKey
	}
	return r
}

// Candidates returns the ports that a Spec leaves this host to choose from, the active ones first, and those that are left out last.
// It fails when there is none or none is active, and then still returns those that there are.
func Candidates(s spec.Spec, ports []spec.Port) ([]spec.Port, error) {
	found, missing := matching(ports, s.Device, s.Port, spec.SideLocal)
	if missing != nil {
		return nil, missing
	}
	slices.SortStableFunc(found, func(a, b spec.Port) int { return rank(b) - rank(a) })
	if first := found[0]; first.LeftOut == spec.NoRDMA || (!s.Device.Set && rank(first) < 0) {
		return found, leftOut(first)
	}
	if failure := Usable(found[0], spec.SideLocal); failure != nil {
		return found, failure
	}
	return found, nil
}

// rank is under 0 for a port that no evidence can bring back in.
func rank(p spec.Port) int {
	switch p.LeftOut {
	case "":
		return 2 * pairing.Rank(p)
	case spec.NeverCabled:
		return 0
	case spec.Private:
		return 1
	}
	return -1
}

func leftOut(p spec.Port) *spec.Failure {
	return spec.Fail(spec.NoDevice, spec.SideLocal, "Port %s is left out: it %s.", p.PortID, p.LeftOut.Explain()).
		WithFix("Probe from another port.").WithCause(spec.NotInFabric)
}

func filter(ports []spec.Port, keep func(spec.Port) bool) []spec.Port {
	return slices.DeleteFunc(slices.Clone(ports), func(p spec.Port) bool { return !keep(p) })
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
	if inFabric := filter(ports, func(p spec.Port) bool { return rank(p) >= 0 }); len(inFabric) > 0 {
		ports = inFabric
	}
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

// Asking is how a path is asked for.
type Asking struct {
	Target spec.Target
	// Scheduled and NoTrials are as in a [pairing.Question].
	Scheduled, NoTrials bool
}

// Choose picks the path from this host's ports to a peer's. With an error, or with trials that are to be run first,
// the Path holds what was chosen so far.
func Choose(book *pairing.Book, s spec.Spec, ours []spec.Port, peer spec.Host, how Asking) (Path, []pairing.Pair, error) {
	path, trials, err := choosePorts(book, s, ours, peer, how)
	if err == nil && trials == nil {
		path, err = connect(s, path)
	}
	return path, trials, err
}

// connect finds all that a path's two ports must agree on.
func connect(s spec.Spec, path Path) (_ Path, err error) {
	local, remote := path.Local, path.Peer
	if failure := Usable(local, spec.SideLocal); failure != nil {
		return path, failure
	}
	if failure := Usable(remote, spec.SidePeer); failure != nil {
		return path, failure
	}
	if local.LinkLayer != remote.LinkLayer {
		return path, spec.Fail(spec.NoPath, spec.SidePath, "%s is on %s and the peer's %s on %s.", local.PortID, local.LinkLayer, remote.PortID,
			remote.LinkLayer).
			WithFix("Choose two ports of one kind.")
	}
	if pairing.Clash(local, remote) {
		return path, spec.Fail(spec.NoPath, spec.SidePath, "%s and the peer's %s have the same LID or address, so they are on different networks.",
			local.PortID, remote.PortID).
			WithFix("Choose two ports of one network.")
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

func choosePorts(book *pairing.Book, s spec.Spec, ours []spec.Port, peer spec.Host, how Asking) (Path, []pairing.Pair, error) {
	candidates, err := Candidates(s, ours)
	if len(candidates) == 0 {
		return Path{}, nil, err
	}
	fallback := Path{Local: candidates[0]}
	if len(peer.Ports) == 0 {
		none := *cmp.Or(peer.NoPorts, spec.Fail(spec.NoDevice, spec.SidePeer, "The peer has no RDMA port."))
		if none.Reason == spec.NoDevice {
			none.Cause = spec.NoSharedRail
		}
		return fallback, nil, &none
	}
	theirs, missing := matching(peer.Ports, s.PeerDevice, s.PeerPort, spec.SidePeer)
	if missing != nil {
		return fallback, nil, missing.WithCause(spec.NoSharedRail)
	}
	// Whoever names the peer's port may cross rails.
	named := fallback
	named.Peer = slices.MaxFunc(theirs, func(a, b spec.Port) int { return rank(a) - rank(b) })
	if s.PeerDevice.Set && len(theirs) == 1 && len(candidates) == 1 {
		return named, nil, nil
	}
	q := pairing.Question{Ours: ours, From: candidates, Peer: peer, Scheduled: how.Scheduled, NoTrials: how.NoTrials,
		FromNamed: s.Device.Set && candidates[0].LeftOut == spec.VirtualFunction}
	if s.PeerDevice.Set || s.PeerPort.Set {
		q.To = theirs
	}
	choice := book.Choose(q, time.Now())
	path := Path{Local: choice.Own, Peer: choice.Other}
	for _, id := range choice.Passed {
		path.Notes = append(path.Notes, fmt.Sprintf("%s was tried first, and reached no port of the peer.", id))
	}
	switch {
	case choice.Trials != nil || choice.Result >= pairing.Guessed:
		path.Guessed = choice.Result != pairing.Paired
		return path, choice.Trials, nil
	case s.PeerDevice.Set:
		return named, nil, nil
	case choice.Result == pairing.LeftOut:
		return path, nil, leftOut(choice.Own)
	case choice.Result == pairing.Unanswered:
		return path, nil, spec.Fail(spec.NoDevice, spec.SidePeer, "%s reaches none of the peer's ports, which are %s.", choice.Own.PortID, list(theirs)).
			WithFix("If they are on one network, check the cables and the switches. Otherwise put the port in exclude_devices.").WithCause(spec.Unanswered)
	}
	return fallback, nil, spec.Fail(spec.NoDevice, spec.SidePeer, "The peer has no port on the rail of %s. It has %s.", list(candidates), list(theirs)).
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
	return 0, spec.Fail(spec.NoPath, spec.SidePath,
		"The two ports do not share %s in which at least one is a full member: %s has the keys %#04x, and the peer's %s has %#04x.",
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
