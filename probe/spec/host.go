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
	// Excluded lists the devices that exclude_devices hides, so that peers do not take them for lost.
	Excluded []string `json:"excluded_devices,omitempty"`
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
	// WasActive says that this process has seen the port active. One that never was is taken as not cabled.
	WasActive bool `json:"was_active"`
	// Rail is the configured rail; else the IP subnet or non-default InfiniBand prefix; else the
	// link layer and Place, such as infiniband-0.
	Rail           string `json:"rail"`
	RailConfigured bool   `json:"rail_configured,omitempty"`
	// Model is the kind of adapter, such as MT4129. An exporter of the first release does not tell it.
	Model string `json:"model,omitempty"`
	// Place counts the host's ports of this link layer in PCI order, from 0.
	Place int     `json:"place"`
	MTU   Size    `json:"mtu"`
	Rate  float64 `json:"rate_bytes_per_second,omitempty"` // 0 where it is not known

	LID         uint16   `json:"lid,omitempty"`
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
