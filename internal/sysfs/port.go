package sysfs

import (
	"fmt"
	"net/netip"
	"strconv"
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

// unknownEthernetRate is what the kernel shows for an interface of unknown speed, and for any of up to 1 Gbit/s.
const unknownEthernetRate = 2.5e9 / 8

// TrueRate returns the bytes per second that the kernel gives for a port, or 0 where it has made them up.
func (l LinkLayer) TrueRate(rate float64) float64 {
	if l == Ethernet && rate == unknownEthernetRate {
		return 0
	}
	return rate
}

// Port describes a port, without its counters.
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
		p.Rate = p.LinkLayer.TrueRate(parsed(&failed, dir+"rate", parseRate))
	}
	return p, failed
}

// ManagerLID returns that of the subnet manager that a port knows, or 0.
func (f FS) ManagerLID(device string, port int) uint16 {
	lid, _ := strconv.ParseUint(hint(f.portPath(device, port, "sm_lid")), 0, 16) // 0 after an error of syntax
	return uint16(lid)
}

// InfiniBandAddress returns a port's GUID, as in 0x0002c90300a1b2c1, and its LID. They are zero where sysfs does not tell.
func (f FS) InfiniBandAddress(device string, port int) (guid string, lid int) {
	if gid, err := netip.ParseAddr(hint(f.portPath(device, port, "gids/0"))); err == nil && gid.Is6() {
		if bytes := gid.As16(); [8]byte(bytes[8:]) != [8]byte{} {
			guid = fmt.Sprintf("%#x", bytes[8:])
		}
	}
	const firstMulticast = 0xc000 // a port that no subnet manager has set up may show 0xffff
	if n, err := strconv.ParseUint(hint(f.portPath(device, port, "lid")), 0, 16); err == nil && n < firstMulticast {
		lid = int(n)
	}
	return guid, lid
}
