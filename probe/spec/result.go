package spec

import (
	"math"
	"net/netip"
	"slices"
	"time"
)

// Result is what came of a probe. Whatever was not measured is nil or empty.
type Result struct {
	Spec   Spec
	Target Target
	Source string // the name of the host that ran it
	Peer   string // the peer's own name, once it has told it
	// PeerHost is all that the peer said of itself, where this probe asked it.
	PeerHost *Host
	Route    Route
	Size     Size // payload of one message; 0 for pings, or while it is not known

	Start   time.Time
	Elapsed time.Duration
	Timeout time.Duration
	Phases  []PhaseTime

	// Failure is nil when the probe passed.
	Failure *Failure
	// Unreachable says that nothing at all reached the host: it did not even refuse a connection.
	Unreachable bool
	// Unjudged says why min_bandwidth was not applied to a probe that otherwise passed.
	Unjudged string
	// Notes tell of what is worth knowing and is no failure, such as unequal MTUs.
	Notes []string
	// Warnings tell of what is plainly bad, or was not shown, and misses no threshold.
	Warnings []string

	RTT        *RoundTrips
	Throughput *Throughput
	Loss       *Loss
	CPU        *CPUUse
	Pings      *Pings
	Stress     *StressRates
}

// Success reports whether the probe passed.
func (r Result) Success() bool { return r.Failure == nil }

// FabricFault reports whether the probe failed through a fault of the fabric.
func (r Result) FabricFault() bool { return r.Failure != nil && r.Failure.Reason.FabricFault() }

// Route names what a probe really used. Only the fields of its transport are set.
type Route struct {
	Rail       string    `json:"rail,omitempty"`
	Device     string    `json:"device,omitempty"`
	Port       int       `json:"port,omitempty"`
	PeerDevice string    `json:"peer_device,omitempty"`
	PeerPort   int       `json:"peer_port,omitempty"`
	LinkLayer  LinkLayer `json:"link_layer,omitempty"`
	GID        *GID      `json:"gid,omitempty"` // nil where packets are addressed by LID alone
	PeerGID    *GID      `json:"peer_gid,omitempty"`
	LID        uint16    `json:"lid,omitempty"`
	PeerLID    uint16    `json:"peer_lid,omitempty"`
	PKey       uint16    `json:"pkey,omitempty"`
	MTU        Size      `json:"mtu,omitempty"`
	RDMACM     bool      `json:"rdma_cm,omitempty"`
	Clock      Clock     `json:"clock,omitempty"`
	// LinkRate is the slower port's rate in bytes per second, or 0 where that is not known.
	LinkRate float64 `json:"link_rate_bytes_per_second,omitempty"`
	// BondLinks and QPRate are set where a port is a bond. One QP uses one of its links, and so carries at most QPRate.
	BondLinks int     `json:"bond_links,omitempty"`
	QPRate    float64 `json:"qp_rate_bytes_per_second,omitempty"`
	// Flows is set for pings over RoCE. It is how many of their flows a switch can tell apart on the way out.
	Flows int `json:"flows,omitempty"`
	// ToItself says that both ends are one port.
	ToItself bool `json:"to_itself,omitempty"`
	// GPU and PeerGPU are nil for an end whose payload was in host memory.
	GPU     *GPUMemory `json:"gpu,omitempty"`
	PeerGPU *GPUMemory `json:"peer_gpu,omitempty"`

	Local        netip.Addr   `json:"local,omitzero"`
	Remote       netip.Addr   `json:"remote,omitzero"`
	TOS          int          `json:"tos,omitempty"`
	RDSTransport RDSTransport `json:"rds_transport,omitempty"`
	Provider     string       `json:"provider,omitempty"`
	// Endpoint and the domains are set only for an endpoint of rdm.
	Endpoint   Endpoint `json:"endpoint,omitempty"`
	Domain     string   `json:"domain,omitempty"`
	PeerDomain string   `json:"peer_domain,omitempty"`
}

// Phase is one step of a probe.
type Phase string

// The phases, in their order.
const (
	PhaseResolve  Phase = "resolve"  // the target's name
	PhaseControl  Phase = "control"  // asking the peer what it has
	PhaseWait     Phase = "wait"     // for a busy end
	PhaseSetup    Phase = "setup"    // building both ends
	PhaseTest     Phase = "test"     // warm-up and the timed loop
	PhaseTeardown Phase = "teardown" // closing both ends
)

// PhaseTime is how long a phase took in all.
type PhaseTime struct {
	Phase   Phase
	Elapsed time.Duration
}

// RoundTrips sums up whole round trips. No sample is trimmed.
type RoundTrips struct {
	Count    uint64
	Sum      time.Duration
	Min, Max time.Duration
	// Samples is sorted. It holds every round trip or, of a very long run, a uniform sample of them.
	Samples []time.Duration
}

// NewRoundTrips sums up samples, which it sorts and keeps. It returns nil for none.
func NewRoundTrips(samples []time.Duration) *RoundTrips {
	if len(samples) == 0 {
		return nil
	}
	slices.Sort(samples)
	r := &RoundTrips{Count: uint64(len(samples)), Min: samples[0], Max: samples[len(samples)-1], Samples: samples}
	for _, sample := range samples {
		r.Sum += sample
	}
	return r
}

// Quantile returns the sample of nearest rank. 0 and 1 give the exact extremes.
func (r *RoundTrips) Quantile(q float64) time.Duration {
	switch {
	case q <= 0:
		return r.Min
	case q >= 1:
		return r.Max
	}
	return r.Samples[int(math.Ceil(q*float64(len(r.Samples))))-1]
}

// Mean returns the average of all round trips.
func (r *RoundTrips) Mean() time.Duration { return r.Sum / time.Duration(r.Count) }

// Throughput is the payload that arrived. With two directions, the rates are their sums.
type Throughput struct {
	BytesPerSecond    float64
	MessagesPerSecond float64
	Bytes, Messages   uint64
	Elapsed           time.Duration
	// Peak is the most bytes per second from the start up to any completion. It is measured only over rc, and is 0 elsewhere.
	Peak float64
}

// Loss counts the messages, or exchanges, of a transport that can lose them. Sent is never 0.
type Loss struct {
	Sent, Lost uint64
}

// Ratio returns the share that was lost.
func (l Loss) Ratio() float64 { return float64(l.Lost) / float64(l.Sent) }

// CPUUse is the processor time that each end's loop took, in cores.
type CPUUse struct {
	Local float64 `json:"local"`
	Peer  float64 `json:"peer"`
}

// Pings counts the pings that settled since the previous Result of the same pair. The Result's
// RTT holds their round trips, while its Loss covers all the pings that its verdict does.
type Pings struct {
	Small, MTU               Loss // here Sent may be 0
	Late, Duplicate, Damaged uint64
	// PathsFailing counts the flows that lose most of their small pings while others pass.
	PathsFailing int
	// HostDelay is the time that the two hosts added to each round trip, and that was taken out of it.
	HostDelay *RoundTrips
	// Detail may be nil.
	Detail *PingDetail
}

// PingDetail says which way, on which flow and when pings were lost.
type PingDetail struct {
	// Directed says that the responder tells which pings it received. One of the first release does not.
	Directed bool
	// Flows is indexed by flow.
	Flows []FlowPings
	// FirstLost and LastLost are when the first and the last of the lost pings were sent.
	FirstLost, LastLost time.Time
	// SilentFrom and SilentTo are the same for the longest run in which all were lost. It may have begun in an earlier Result.
	SilentFrom, SilentTo time.Time
}

// Sum adds up the flows.
func (d PingDetail) Sum() (sum FlowPings) {
	for _, flow := range d.Flows {
		sum = sum.Plus(flow)
	}
	return sum
}

// FlowPings counts settled pings. The direction of those that are Lost, and neither LostOut nor LostBack, is unknown.
type FlowPings struct {
	Sent     uint64 `json:"sent"`
	Lost     uint64 `json:"lost"`
	LostOut  uint64 `json:"lost_out"`
	LostBack uint64 `json:"lost_back"`
}

// Plus adds two counts.
func (f FlowPings) Plus(other FlowPings) FlowPings {
	return FlowPings{f.Sent + other.Sent, f.Lost + other.Lost, f.LostOut + other.LostOut, f.LostBack + other.LostBack}
}

// StressRates is what this end of a stress test did, per second.
type StressRates struct {
	RequestsSent     float64 `json:"requests_sent_per_second"`
	RequestsReceived float64 `json:"requests_received_per_second"`
	MessageBytes     float64 `json:"message_bytes_per_second"` // requests and acknowledgements, in and out
	RDMABytesIn      float64 `json:"rdma_bytes_in_per_second"`
	RDMABytesOut     float64 `json:"rdma_bytes_out_per_second"`
	SendCallSeconds  float64 `json:"send_call_seconds"` // the mean time in one send call
	// Totals, warm-up included, to hold against the kernel's counters.
	MessagesSent     uint64 `json:"messages_sent"`
	MessagesReceived uint64 `json:"messages_received"`
	Congestions      uint64 `json:"congestions"` // sends that the peer's congested port put off
}

// Progress is one second of a stress test that is still running.
type Progress struct {
	Elapsed time.Duration
	Rates   StressRates
	MeanRTT time.Duration // 0 when no request was acknowledged in that second
	CPU     float64       // cores
}
