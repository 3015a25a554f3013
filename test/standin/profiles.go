package standin

import "net/netip"

// Device describes an adapter. Start from a profile and change what the test is about.
type Device struct {
	Name   string // default: Prefix and the device's place in its host, as in mlx5_0
	Prefix string
	PCI    string // default: rising with the device's place in its host
	// Bridges are the PCI bridges that lead to it from the host bridge. There is none by default.
	Bridges  []string
	NUMANode int // -1 for none
	Ports    []Port
	// Model and Driver are sysfs's hca_type and device/driver. There is none by default.
	Model, Driver   string
	VirtualFunction bool
	// NoVerbs is a device that is only in sysfs, as smi1 is. NoProvider is one that has a verbs file, and is not listed.
	NoVerbs, NoProvider bool
	// Files are further ones below its folder in sysfs, by path.
	Files map[string]string

	VendorID, PartID  uint32
	IWARP             bool // reports that transport, and refuses to be connected by hand
	QPTypes           []QPType
	MaxInline         int
	ClampsInline      bool // grants MaxInline to a QP that asks for more, and does not refuse it
	ForgetsErrno      bool // refuses a QP that is over its limits without setting errno
	SignalledOnly     bool // refuses a send that asks for no completion
	MaxSGE            int  // default and at most 4
	MaxReadAtomic     int
	MaxWR             int // at most 16384
	Atomics           bool
	BigEndianAtomics  bool // the value that an atomic returns
	Multicast         bool
	UDFlowLabels      bool // false: a datagram's flow is its QP's, whatever its label
	OneUDPPort        bool // all its datagrams have one, whatever their label and QP
	LastByteFirst     bool // of the RDMA writes that it receives
	IgnoresStaticRate bool
	RefusesStampedQP  bool // it makes a CQ with timestamps, and then no QP on that
	ExtendedCQ        bool
	Timestamps        bool
	ClockKHz          uint64 // of timestamps; default 156250
	ClockMask         uint64 // default 48 bits
	ClockStart        uint64 // the clock when the first process starts; default: different for each device
	HNS               bool   // libhns supports it
	Congestion        Congestion
}

// Port describes one port. Hosts, and the ports of one host, are numbered from 1 in the order added.
type Port struct {
	// Network names the switch that the port is cabled to. Only ports on the same one, with the same
	// link layer, reach each other. A router joins its subnets. [Private] is one that each host has to itself.
	Network   string
	LinkLayer LinkLayer
	// State is Active by default. InfiniBand ports in another state have no default LID, so
	// Init plays a missing subnet manager.
	State       PortState
	LID         uint16 // default on InfiniBand: unique
	NoLID       bool   // LID 0 even though the port is active
	SMLID       uint16 // default: a switch's, where the port has a LID
	Disabled    bool   // its physical state while it is Down; otherwise that is Polling
	GRHRequired bool   // always so on Ethernet
	MTU         int    // bytes; default 4096
	// Rate is what the port reports. The default is the fabric's Rate if a link can train at that, else 400 Gbit/s.
	Rate Rate
	// Pace is what it carries; default: the fabric's Rate.
	Pace Rate

	// GIDs is the table, by index. If nil, InfiniBand gets Address's prefix (default fe80::/64) with the
	// port's GUID. Ethernet gets a link-local address and then Address, each once for each of GIDTypes.
	GIDs     map[int]GID
	GIDTypes []GIDType
	// Address is by default 198.18.PORT.HOST/24 on Ethernet: a subnet for each rail.
	Address    netip.Prefix
	GIDSlots   int      // default 16, or 256 if GIDs needs more
	NoGIDTable bool     // as for a switchdev representor
	PKeys      []uint16 // default 0xffff alone

	// Netdev names its interface, which is only in sysfs. With Bond, that is a bond of so many links, which add up to Rate.
	Netdev string
	Bond   int
}

// Private is a Network that reaches no other host.
const Private = "private"

// GID is an entry of a port's table.
type GID struct {
	Address netip.Prefix // with the length of its subnet
	Type    GIDType
	IfIndex int // of its network interface; default 0, for none. Any other is foreign, unless that interface of this machine has the address
}

// V1 is a RoCE v1 GID from an address such as "198.18.1.1/24".
func V1(address string) GID { return GID{Address: netip.MustParsePrefix(address), Type: RoCEv1} }

// V2 is a RoCE v2 GID from an address such as "fd00::1/64".
func V2(address string) GID { return GID{Address: netip.MustParsePrefix(address), Type: RoCEv2} }

// GIDType has the values of enum ibv_gid_type.
type GIDType uint32

// The types of GID.
const (
	IBGID GIDType = iota
	RoCEv1
	RoCEv2
)

// LinkLayer has the values of ibv_port_attr's link_layer.
type LinkLayer uint32

// The link layers. EFA reports Unspecified.
const (
	Unspecified LinkLayer = iota
	InfiniBand
	Ethernet
)

// PortState has the values of enum ibv_port_state.
type PortState uint32

// The states of a port.
const (
	Down PortState = iota + 1
	Init
	Armed
	Active
)

// QPType has the values of enum ibv_qp_type.
type QPType uint32

// The types of QP.
const (
	RC QPType = iota + 2
	UC
	UD
)

// Congestion is a set of hns congestion algorithms, with libhns's bits.
type Congestion uint32

// The algorithms.
const (
	DCQCN Congestion = 1 << iota
	LDCP
	HC3
	DIP
)

func mlx5(port Port) Device {
	return Device{
		Prefix: "mlx5_", VendorID: 0x02c9, PartID: 4129, Ports: []Port{port}, QPTypes: []QPType{RC, UC, UD},
		MaxInline: 828, MaxReadAtomic: 16, MaxWR: maxWR,
		Atomics: true, Multicast: true, UDFlowLabels: true, ExtendedCQ: true, Timestamps: true,
	}
}

func roceV2Port() []Port { return []Port{{LinkLayer: Ethernet, GIDTypes: []GIDType{RoCEv2}}} }

// MLX5InfiniBand is a ConnectX adapter with one InfiniBand port.
func MLX5InfiniBand() Device { return mlx5(Port{LinkLayer: InfiniBand}) }

// MLX5RoCE is a ConnectX adapter with one Ethernet port. Its IPv4 RoCE v2 GID is at index 3.
func MLX5RoCE() Device { return mlx5(Port{LinkLayer: Ethernet, GIDTypes: []GIDType{RoCEv1, RoCEv2}}) }

// HNS is a HiSilicon adapter: all four congestion algorithms, and no UC, multicast or timestamps.
// Its host also needs SetLibHNS.
func HNS() Device {
	return Device{
		Prefix: "hns_", VendorID: 0x19e5, PartID: 0xa228, Ports: roceV2Port(), QPTypes: []QPType{RC, UD},
		MaxInline: 1024, ClampsInline: true, MaxReadAtomic: 128, MaxWR: maxWR, Atomics: true, UDFlowLabels: true, ExtendedCQ: true,
		HNS: true, Congestion: DCQCN | LDCP | HC3 | DIP,
	}
}

// IRDMA is an Intel E810 in RoCE mode: no UC, atomics or timestamps, and one UDP port for all datagrams.
func IRDMA() Device {
	return Device{
		Prefix: "irdma", VendorID: 0x8086, PartID: 0x1592, Ports: roceV2Port(), QPTypes: []QPType{RC, UD},
		MaxInline: 101, MaxReadAtomic: 127, MaxWR: 4063, Multicast: true, OneUDPPort: true, IgnoresStaticRate: true, ExtendedCQ: true,
	}
}

// BNXT is a Broadcom adapter: no UC, multicast or extended CQs, and it ignores UD flow labels.
func BNXT() Device {
	return Device{
		Prefix: "bnxt_re", VendorID: 0x14e4, PartID: 0x1750, Ports: roceV2Port(), QPTypes: []QPType{RC, UD},
		MaxInline: 96, ForgetsErrno: true, MaxReadAtomic: 126, MaxWR: maxWR, Atomics: true, IgnoresStaticRate: true,
	}
}

// Ionic is AMD's Pollara: no UC or multicast, one UDP port for all datagrams, and counters only under its own names.
func Ionic() Device {
	return Device{
		Prefix: "ionic_", Driver: "ionic", VendorID: 0x1dd8, PartID: 0x1002, Ports: roceV2Port(), QPTypes: []QPType{RC, UD},
		MaxInline: 224, MaxReadAtomic: 16, MaxWR: maxWR, OneUDPPort: true, ExtendedCQ: true,
		Files: map[string]string{
			"ports/1/hw_counters/tx_rdma_ucast_bytes": "0", "ports/1/hw_counters/rx_rdma_ucast_bytes": "0",
			"ports/1/hw_counters/tx_rdma_ucast_pkts": "0", "ports/1/hw_counters/rx_rdma_ucast_pkts": "0",
		},
	}
}

// EFA is Amazon's adapter: UD alone, one link-local GID, no link layer, and a completion for every send.
func EFA() Device {
	return Device{
		Prefix: "efa_", VendorID: 0x1d0f, PartID: 0xefa1, Ports: []Port{{GIDSlots: 1}}, QPTypes: []QPType{UD},
		MaxInline: 32, MaxWR: 4096, SignalledOnly: true, ExtendedCQ: true,
	}
}

// IWARP is an adapter that connects only through rdma_cm, which the stand-in does not play.
func IWARP() Device {
	return Device{
		Prefix: "iwarp", Ports: []Port{{LinkLayer: Ethernet, GIDSlots: 1}}, QPTypes: []QPType{RC},
		IWARP: true, MaxInline: 80, MaxReadAtomic: 128, MaxWR: maxWR,
	}
}
