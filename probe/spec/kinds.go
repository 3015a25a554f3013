package spec

import (
	"slices"
	"strings"
)

// Test is what a probe measures.
type Test string

// The tests.
const (
	SendLat   Test = "send_lat"
	SendBW    Test = "send_bw"
	WriteLat  Test = "write_lat"
	WriteBW   Test = "write_bw"
	ReadLat   Test = "read_lat"
	ReadBW    Test = "read_bw"
	AtomicLat Test = "atomic_lat"
	AtomicBW  Test = "atomic_bw"
	Stress    Test = "stress"
	Ping      Test = "ping"
)

// Tests lists every test.
func Tests() []Test {
	return []Test{SendLat, SendBW, WriteLat, WriteBW, ReadLat, ReadBW, AtomicLat, AtomicBW, Stress, Ping}
}

// Latency reports whether t times one exchange after another.
func (t Test) Latency() bool { return strings.HasSuffix(string(t), "_lat") }

// Bandwidth reports whether t streams messages.
func (t Test) Bandwidth() bool { return strings.HasSuffix(string(t), "_bw") }

// Transports lists what t runs over. The first is its default.
func (t Test) Transports() []Transport {
	switch t {
	case SendLat, SendBW:
		return Transports()
	case WriteLat, WriteBW:
		return []Transport{RC, UC, RDSSocket}
	case ReadLat, ReadBW:
		return []Transport{RC, RDSSocket}
	case AtomicLat, AtomicBW:
		return []Transport{RC}
	case Stress:
		return []Transport{RDSSocket}
	case Ping:
		return []Transport{UD, RDSSocket}
	}
	return nil
}

func (t Test) runsOver(transport Transport) bool { return slices.Contains(t.Transports(), transport) }

// Transport is what carries a probe.
type Transport string

// The transports.
const (
	RC        Transport = "rc"
	UC        Transport = "uc"
	UD        Transport = "ud"
	RDSSocket Transport = "rds"
	OFI       Transport = "ofi"
	TCP       Transport = "tcp"
)

// Transports lists every transport.
func Transports() []Transport { return []Transport{RC, UC, UD, RDSSocket, OFI, TCP} }

// IsVerbs reports whether t is a kind of queue pair, and so runs between two RDMA ports.
func (t Transport) IsVerbs() bool { return t == RC || t == UC || t == UD }

// AtomicOp is the operation of the atomic tests.
type AtomicOp string

// The atomic operations.
const (
	FetchAdd    AtomicOp = "fetch_add"
	CompareSwap AtomicOp = "cmp_swap"
)

// CongestType is a congestion control algorithm of hns adapters.
type CongestType string

// The algorithms.
const (
	DCQCN CongestType = "DCQCN"
	LDCP  CongestType = "LDCP"
	HC3   CongestType = "HC3"
	DIP   CongestType = "DIP"
)

// Clock is what times a UD ping. A Spec asks for auto or software; a Result names hardware or software.
type Clock string

// The clocks.
const (
	ClockAuto     Clock = "auto"
	ClockSoftware Clock = "software"
	ClockHardware Clock = "hardware"
)

// RDSTransport is what the kernel carries RDS over.
type RDSTransport string

// The RDS transports. Only a Result names loopback: that path crosses no network.
const (
	RDSOverRDMA     RDSTransport = "rdma"
	RDSOverTCP      RDSTransport = "tcp"
	RDSOverLoopback RDSTransport = "loopback"
)

// RDMAMode is the direction of the RDMA transfers in a stress test.
type RDMAMode string

// The directions.
const (
	RDMAReadWrite RDMAMode = "readwrite"
	RDMARead      RDMAMode = "read"
	RDMAWrite     RDMAMode = "write"
)

// Endpoint is a type of libfabric endpoint.
type Endpoint string

// The endpoint types.
const (
	EndpointMSG Endpoint = "msg"
	EndpointRDM Endpoint = "rdm"
)
