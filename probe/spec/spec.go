// Package spec describes a probe and what came of it. Configuration files, URLs, flags and the peer
// protocol all build a [Spec] through [Parse], so an option is declared, checked and explained once.
package spec

import (
	"net/netip"
	"time"
)

// Opt is an option's value, and whether anyone asked for it. The difference matters: a default
// follows what the adapter can do, while a value that was asked for is honoured or refused.
type Opt[T comparable] struct {
	Value T
	Set   bool
}

// Some returns an option that is set to v.
func Some[T comparable](v T) Opt[T] { return Opt[T]{Value: v, Set: true} }

// Or returns the option's value, or fallback when it is not set.
func (o Opt[T]) Or(fallback T) T {
	if o.Set {
		return o.Value
	}
	return fallback
}

// Spec says what to measure. It is comparable, and its zero value asks for every default.
// [Options] describes each field under its snake_case name.
type Spec struct {
	// Test and Transport are empty until they are given or [Spec.Resolve] fills them in.
	Test      Test
	Transport Transport
	Work
	Thresholds
	Path
	Verbs
	RDS
	Libfabric
	GPUs
}

// Work is how much a probe sends, and for how long.
type Work struct {
	Size          Opt[Size]
	Iterations    Opt[int]
	Duration      Opt[time.Duration]
	Timeout       Opt[time.Duration]
	Depth         Opt[int]
	Bidirectional Opt[bool]
	Reversed      Opt[bool]
	Verify        Opt[bool]
	SocketBuffer  Opt[Size]
	CPU           Opt[int]
	PeerCPU       Opt[int]
}

// Thresholds turn a measurement into a verdict.
type Thresholds struct {
	MaxRTT       Opt[time.Duration]
	MinBandwidth Opt[Rate]
	MaxLoss      Opt[float64]
}

// Path is where a probe's packets go, and how they are marked.
type Path struct {
	Device       Opt[string]
	Port         Opt[int]
	GIDIndex     Opt[int]
	PeerDevice   Opt[string]
	PeerPort     Opt[int]
	PeerGIDIndex Opt[int]
	PeerAddress  Opt[netip.Addr]
	MTU          Opt[Size]
	PKey         Opt[int]
	ServiceLevel Opt[int]
	DSCP         Opt[int]
	FlowLabel    Opt[int]
	StaticRate   Opt[Rate]
}

// Verbs holds the options of the rc, uc and ud transports.
type Verbs struct {
	Atomic           Opt[AtomicOp]
	RxDepth          Opt[int]
	Inline           Opt[Size]
	OutstandingReads Opt[int]
	QPs              Opt[int] //nolint:revive // queue pairs, not queries per second
	PostList         Opt[int]
	CQModeration     Opt[int]
	SRQ              Opt[bool]
	Events           Opt[bool]
	QPTimeout        Opt[int]
	RetryCount       Opt[int]
	RDMACM           Opt[bool]
	Multicast        Opt[bool]
	CongestType      Opt[CongestType]
	RelaxedOrdering  Opt[bool]
	Flows            Opt[int]
	Clock            Opt[Clock]
}

// RDS holds the options of the rds transport.
type RDS struct {
	TOS          Opt[int]
	RDSTransport Opt[RDSTransport]
	Source       Opt[netip.Addr]
	AckSize      Opt[Size]
	Tasks        Opt[int]
	OneWay       Opt[bool]
	RDMASize     Opt[Size]
	RDMAVectors  Opt[int]
	RDMAMode     Opt[RDMAMode]
	RDMAFence    Opt[bool]
	RDMAUseOnce  Opt[bool]
	RDMACacheMRs Opt[bool]
	RDMAGetMR    Opt[bool]
}

// Libfabric holds the options of the ofi transport.
type Libfabric struct {
	Provider   Opt[string]
	Tagged     Opt[bool]
	Endpoint   Opt[Endpoint]
	Domain     Opt[string]
	PeerDomain Opt[string]
}

// Defaults. They are part of the peer protocol: an option at its default is not sent.
const (
	DefaultDuration   = 100 * time.Millisecond
	DefaultQPTimeout  = 14
	DefaultRetryCount = 6 // Soft-RoCE takes 7 to mean "for ever"
	DefaultFlows      = 16
	DefaultAckSize    = 256
	DefaultProvider   = "verbs"
	DefaultPingLoss   = 0.01 // max_loss of pings

	// TimeoutMargin is what the default timeout adds to the duration.
	TimeoutMargin = 5 * time.Second

	defaultLatencyIterations = 1000
	defaultPingIterations    = 32 // every default flow, at both sizes
	defaultPingDuration      = time.Second
	heavySize                = 64 * KiB
)

// MessageSize returns the payload of one message. A UD bandwidth test defaults to the path's MTU.
// Pings have sizes of their own, and give 0.
func (s Spec) MessageSize(mtu Size) Size {
	switch {
	case s.Size.Set:
		return s.Size.Value
	case s.Test == Ping:
		return 0
	case s.Test == Stress:
		return KiB
	case s.Test == AtomicBW || s.Test.Latency():
		return 8
	case s.Transport == UD:
		return mtu
	}
	return 64 * KiB
}

// Bounds returns when posting stops: after that many iterations or that long, whichever comes
// first. A zero sets no bound, and at most one of the two is zero.
func (s Spec) Bounds() (iterations int, duration time.Duration) {
	switch {
	case s.Iterations.Set || s.Duration.Set:
		return s.Iterations.Value, s.Duration.Value
	case s.Test == Ping:
		return defaultPingIterations, defaultPingDuration
	case s.Test.Latency():
		return defaultLatencyIterations, DefaultDuration
	}
	return 0, DefaultDuration
}

// Heavy reports whether the probe can load a link or takes a GPU, and so needs the port's lock and budget, and heeds the pause file.
func (s Spec) Heavy() bool {
	return s.Test.Bandwidth() || s.Test == Stress || s.Size.Value > heavySize || s.OnGPU()
}

// lossLimit returns the share of messages that may be lost before the probe fails.
// Only pings have one by default.
func (s Spec) lossLimit() Opt[float64] {
	if s.Test == Ping && !s.MaxLoss.Set {
		return Some(DefaultPingLoss)
	}
	return s.MaxLoss
}

// Passive reports whether the peer's adapter serves the whole test, with no loop on its processor.
func (s Spec) Passive() bool {
	if s.Transport != RC || s.Bidirectional.Value || s.Reversed.Value {
		return false
	}
	switch s.Test {
	case ReadLat, ReadBW, AtomicLat, AtomicBW:
		return true
	}
	return s.Test == WriteBW && !s.Verify.Value
}
