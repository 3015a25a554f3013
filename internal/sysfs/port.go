package sysfs

import (
	"fmt"
	"net/netip"
	"slices"
)

// State is a port's logical state. Zero is unknown.
type State uint8

// The logical states, with the kernel's numbers.
const (
	StateDown State = iota + 1
	StateInit
	StateArmed
	StateActive
	StateActiveDefer
)

func (s State) String() string {
	return nameOf(s, "unknown", "down", "init", "armed", "active", "active defer")
}

// PhysicalState is the state of a port's link. Zero is unknown.
type PhysicalState uint8

// The physical states, with the kernel's numbers.
const (
	PhysicalSleep PhysicalState = iota + 1
	PhysicalPolling
	PhysicalDisabled
	PhysicalTraining
	PhysicalLinkUp
	PhysicalErrorRecovery
	PhysicalTest
)

func (s PhysicalState) String() string {
	return nameOf(s, "unknown", "sleep", "polling", "disabled", "training", "link up", "link error recovery", "phy test")
}

func nameOf[T ~uint8](state T, names ...string) string {
	if int(state) < len(names) {
		return names[state]
	}
	return fmt.Sprintf("state %d", uint8(state))
}

// LinkLayer is what a port runs on, in the kernel's spelling.
type LinkLayer string

// The link layers. EFA's is "Unknown".
const (
	InfiniBand LinkLayer = "InfiniBand"
	Ethernet   LinkLayer = "Ethernet"
)

// Port is a port of an RDMA device. A field is zero where sysfs does not tell.
type Port struct {
	Number        int
	State         State
	PhysicalState PhysicalState
	LinkLayer     LinkLayer
	// Rate is in bytes per second. A port that is down has none, whatever default the kernel shows.
	Rate   float64
	Netdev Netdev // the Ethernet or IPoIB interface
}

// Port describes a port, without its counters and addresses.
func (f FS) Port(device string, number int) (Port, Failures) {
	var failed Failures
	dir := f.portPath(device, number) + "/"
	p := Port{
		Number:        number,
		State:         parsed(&failed, dir+"state", parseState[State]),
		PhysicalState: parsed(&failed, dir+"phys_state", parseState[PhysicalState]),
		LinkLayer:     LinkLayer(failed.text(dir + "link_layer")),
	}
	if name := f.netdevName(device, number, p.LinkLayer); name != "" {
		p.Netdev = f.Netdev(name)
	}
	switch {
	case p.State == StateDown:
	case p.LinkLayer == Ethernet && p.Netdev.Speed > 0:
		// On Ethernet, rate is only the nearest speed that InfiniBand has.
		p.Rate = p.Netdev.Speed
	default:
		p.Rate = parsed(&failed, dir+"rate", parseRate)
	}
	return p, failed
}

// LIDs are an InfiniBand port's own LID and that of its subnet manager. Both are 0 until one has configured it.
type LIDs struct{ Port, SubnetManager uint32 }

// LIDs reads a port's LIDs.
func (f FS) LIDs(device string, port int) (LIDs, Failures) {
	var failed Failures
	lids := LIDs{
		Port:          parsed(&failed, f.portPath(device, port, "lid"), parseLID),
		SubnetManager: parsed(&failed, f.portPath(device, port, "sm_lid"), parseLID),
	}
	return lids, failed
}

// GIDType is the protocol of a GID, in the kernel's spelling.
type GIDType string

// The GID types.
const (
	GIDTypeV1 GIDType = "IB/RoCE v1"
	GIDTypeV2 GIDType = "RoCE v2"
)

// GID is a used slot of a port's GID table.
type GID struct {
	Index  int
	Addr   netip.Addr // 16 bytes: an IPv4 address is in its mapped form
	Type   GIDType
	Netdev string
}

// GIDs returns the used slots of a port's GID table, in order. Empty slots read
// as zeros, as a prefix alone or not at all, so none of those is a failure.
func (f FS) GIDs(device string, port int) ([]GID, Failures) {
	var failed Failures
	indexes := numbered(failed.list(f.portPath(device, port, "gids")))
	slices.Sort(indexes)
	var gids []GID
	for _, index := range indexes {
		slot := fmt.Sprint(index)
		addr, err := netip.ParseAddr(hint(f.portPath(device, port, "gids", slot)))
		if raw := addr.As16(); err != nil || !addr.Is6() || [8]byte(raw[8:]) == [8]byte{} {
			continue
		}
		gids = append(gids, GID{
			Index:  index,
			Addr:   addr,
			Type:   GIDType(hint(f.portPath(device, port, "gid_attrs/types", slot))),
			Netdev: hint(f.portPath(device, port, "gid_attrs/ndevs", slot)),
		})
	}
	return gids, failed
}
