package spec

import (
	"fmt"
	"net/netip"
)

// Host is what an exporter tells its peers about itself.
type Host struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// StartID differs between any two processes.
	StartID string `json:"start_id"`
	Ports   []Port `json:"ports"`
	// NoPorts says why Ports is empty.
	NoPorts *Failure `json:"no_ports,omitempty"`
	// Excluded lists the devices, and the ports as device/port, that exclude_devices hides, so that peers do not take them for lost.
	Excluded []string `json:"excluded_devices,omitempty"`
	// Probes says that it has peers of its own, and so finds out by itself which of its ports should reach them.
	Probes bool `json:"probes,omitempty"`
	// RDSAddresses are where the host takes RDS, best first, with their subnets.
	RDSAddresses []netip.Prefix `json:"rds_addresses,omitempty"`
}

// LinkLayer is the kind of network that a port is on.
type LinkLayer string

// The link layers.
const (
	InfiniBand LinkLayer = "infiniband"
	RoCE       LinkLayer = "roce"
	IWARP      LinkLayer = "iwarp"
	// OtherLink is a network that verbs has no name for, such as EFA's. It is addressed by GID.
	OtherLink LinkLayer = "other"
)

// PortState is a port's logical state.
type PortState string

// The states. An InfiniBand port stays in init until a subnet manager has set it up.
const (
	StateDown   PortState = "down"
	StateInit   PortState = "init"
	StateArmed  PortState = "armed"
	StateActive PortState = "active"
)

// PortID names a port on its host.
type PortID struct {
	Device string `json:"device"`
	Number int    `json:"port"`
}

func (id PortID) String() string { return fmt.Sprintf("%s/%d", id.Device, id.Number) }

// Port is one port of an RDMA device, as verbs shows it.
type Port struct {
	PortID
	LinkLayer LinkLayer `json:"link_layer"`
	State     PortState `json:"state"`
	// WasActive says that this process has seen the port active, or that its counters show past traffic.
	WasActive bool `json:"was_active"`
	// Rail is the configured rail; else the IP subnet or non-default InfiniBand prefix; else the
	// link layer and Place, such as infiniband-0.
	Rail           string `json:"rail"`
	RailConfigured bool   `json:"rail_configured,omitempty"`
	// Model is the kind of adapter, such as MT4129. An exporter of the first release does not tell it.
	Model string `json:"model,omitempty"`
	// PCIAddress is empty for a software device. The first release tells neither this, nor LeftOut or Reach.
	PCIAddress string `json:"pci_address,omitempty"`
	// LeftOut is empty for a port that may be part of the fabric.
	LeftOut LeftOut `json:"left_out,omitempty"`
	Reach   Reach   `json:"reach,omitzero"`
	// Place counts the host's ports of this link layer in PCI order, from 0.
	Place int     `json:"place"`
	MTU   Size    `json:"mtu"`
	Rate  float64 `json:"rate_bytes_per_second,omitempty"` // 0 where it is not known
	// BondLinks counts the links that add up to Rate. It is 0 for a port with one.
	BondLinks int `json:"bond_links,omitempty"`
	// OneFlow says that the adapter sends all UD packets from one UDP port, so that switches give them one path.
	OneFlow bool `json:"one_flow,omitempty"`

	LID         uint16   `json:"lid,omitempty"`
	SMLID       uint16   `json:"sm_lid,omitempty"` // the subnet manager's
	GRHRequired bool     `json:"grh_required,omitempty"`
	GIDs        []GID    `json:"gids"`
	PKeys       []uint16 `json:"pkeys"` // the valid keys, in the table's order
	// Addresses are those of the port's network interfaces, IP over InfiniBand included, with their subnets.
	Addresses []netip.Prefix `json:"addresses,omitempty"`

	// MaxReads is how many reads and atomics one QP can serve at once.
	MaxReads int `json:"max_reads,omitempty"`
	// MaxQueue is the most work requests in one queue.
	MaxQueue int `json:"max_queue"`
}

// Active reports whether the port can carry traffic.
func (p Port) Active() bool { return p.State == StateActive }

// LeftOut is the evidence that a port is not part of the fabric.
type LeftOut string

// The reasons to leave a port out.
const (
	Disabled        LeftOut = "disabled"         // its InfiniBand link is turned off, and was never active
	NeverCabled     LeftOut = "never_cabled"     // it has never had a link, and has no address or rail
	NoRDMA          LeftOut = "no_rdma"          // it has no GID table: a switchdev representor, or RoCE is off
	OtherNamespace  LeftOut = "other_namespace"  // its interface is in another network namespace
	VirtualFunction LeftOut = "virtual_function" // and the host has a physical port to probe instead
	Management      LeftOut = "management"       // its adapter's VPD marks it as a switch's management port
	Private         LeftOut = "private"          // it reaches no other host, and its subnet is the host's own
)

// Explain continues a sentence whose subject is the port.
func (l LeftOut) Explain() string {
	switch l {
	case Disabled:
		return "is disabled, and has never been active"
	case NeverCabled:
		return "is down, and looks never cabled: it has no address, rail or past traffic"
	case NoRDMA:
		return "has no GID table, as for a switchdev representor or with RoCE turned off"
	case OtherNamespace:
		return "has its interface in another network namespace"
	case VirtualFunction:
		return "is a virtual function"
	case Management:
		return "is marked in its VPD as a switch's management port"
	case Private:
		return "reaches no other host, and is on a subnet that is private to its host, as NVSwitch management ports are"
	}
	return "is not part of the fabric"
}

// Reach is what a port's own host has found out about whom it reaches.
type Reach struct {
	// Hosts counts the other hosts that it reaches, up to 2.
	Hosts int `json:"hosts,omitempty"`
	// Direct says that it has only ever reached one host, and seems cabled to that with no switch.
	Direct bool `json:"direct,omitempty"`
	// None says that it has tried enough peers, and reached none.
	None bool `json:"none,omitempty"`
	// Wanted says that it reaches nobody and should: it once did, or its counterparts on other hosts reach each other.
	Wanted bool `json:"wanted,omitempty"`
}

// GIDType is the kind of packet that a GID is used in.
type GIDType string

// The GID types.
const (
	GIDInfiniBand GIDType = "ib"
	GIDRoCEv1     GIDType = "roce_v1"
	GIDRoCEv2     GIDType = "roce_v2"
)

// GID is a valid entry of a port's GID table.
type GID struct {
	Index int        `json:"index"`
	Type  GIDType    `json:"type"`
	Addr  netip.Addr `json:"address"` // IPv4 where the GID maps one
}

func (g GID) String() string { return fmt.Sprintf("%d (%s, %s)", g.Index, g.Addr, g.Type) }
