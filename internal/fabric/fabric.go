// Package fabric draws the conclusions: where each pair stands, whether each of this host's ports is at
// fault, which incidents there have been, and whom the reports of many hosts blame.
//
// It is pure logic. It does no I/O, knows no Prometheus, and is told the time, so that a simulated fleet
// runs the same code as a daemon. It returns data and not sentences. docs/verdicts.md explains the method.
package fabric

import (
	"cmp"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Endpoint is a port of a host. Over a transport without ports, or for a whole host, only Host is set.
type Endpoint struct {
	Host   string `json:"host"`
	Device string `json:"device,omitempty"`
	Port   int    `json:"port,omitempty"`
}

// EndpointAt names a port of a host.
func EndpointAt(host string, id spec.PortID) Endpoint { return Endpoint{host, id.Device, id.Number} }

// PortID returns the port's name on its host.
func (e Endpoint) PortID() spec.PortID { return spec.PortID{Device: e.Device, Number: e.Port} }

func (e Endpoint) String() string {
	if e.Device == "" {
		return e.Host
	}
	return e.Host + " " + e.PortID().String()
}

// Compare orders endpoints by host, device and port.
func (e Endpoint) Compare(other Endpoint) int {
	return cmp.Or(cmp.Compare(e.Host, other.Host), cmp.Compare(e.Device, other.Device), cmp.Compare(e.Port, other.Port))
}

// Cause is what is wrong with a port.
type Cause string

// The causes.
const (
	Vanished  Cause = "vanished"   // the port was active, and its host no longer has it
	Down      Cause = "down"       // it is not active
	NoAddress Cause = "no_address" // it is active, and lacks the address that probes use
	Blocked   Cause = "blocked"    // it is active, and its sends do not complete
	Corrupt   Cause = "corrupt"    // payloads arrive changed
	NoAnswer  Cause = "no_answer"  // it is active, and no ping gets through
	MTU       Cause = "mtu"        // only pings of a full MTU are lost, or its MTU is less than expected
	Paths     Cause = "paths"      // some flows are lost while others pass
	Loss      Cause = "loss"       // it loses 0.5% of its pings or more
	Rate      Cause = "rate"       // its link is slower than expected, or than its peers' are
	Failed    Cause = "failed"     // a scheduled test fails
	Latency   Cause = "latency"    // its round trips are far longer than its peers'
	LightLoss Cause = "light_loss" // it loses under 0.5% of its pings
)

// The causes that only the commands for a set of hosts give.
const (
	Missing      Cause = "missing"   // the host has fewer ports than expected, or than the other hosts
	LowBandwidth Cause = "bandwidth" // it carries far less than its rate, or than its peers do
	BadSignal    Cause = "errors"    // its error counters have risen, or its link shows signs of degrading
	Miswired     Cause = "miswired"  // its neighbour contradicts the cable map
	Unrecorded   Cause = "unknown"   // it had a fault between two scrapes, of which only the count is stored
)

// causes is in order of gravity. A port with several faults is named for the first.
var causes = []Cause{
	Missing, Vanished, Down, NoAddress, Blocked, Corrupt, NoAnswer, MTU, Paths, Loss, Rate, Failed, LowBandwidth, Latency, BadSignal, Miswired, LightLoss,
	Unrecorded,
}

// Graver reports whether c comes before other. Any cause comes before none.
func (c Cause) Graver(other Cause) bool {
	return other == "" || slices.Index(causes, c) < slices.Index(causes, other)
}

// Direction is the way in which a port's packets are lost, as that port sees it.
type Direction string

// The directions.
const (
	In      Direction = "in"
	Out     Direction = "out"
	Both    Direction = "both"
	Unknown Direction = "unknown"
)

// Reverse returns the direction as the other end sees it.
func (d Direction) Reverse() Direction {
	switch d {
	case In:
		return Out
	case Out:
		return In
	}
	return d
}

// Scope says whether two hosts share a rack. It is empty unless both have a rack label.
type Scope string

// The scopes.
const (
	InRack    Scope = "rack"
	CrossRack Scope = "cross_rack"
)

// Fault is what is wrong, with its figures. Those that do not belong to its cause are zero.
type Fault struct {
	Cause     Cause     `json:"cause,omitempty"`
	Direction Direction `json:"direction,omitempty"`
	// LossRatio is the share of pings that is lost in the worse direction.
	LossRatio float64 `json:"loss_ratio,omitempty"`
	// Bursts counts the times that a fault has come, once that has made it one lasting fault.
	Bursts int `json:"bursts,omitempty"`

	Rate         float64   `json:"rate_bytes_per_second,omitempty"`
	ExpectedRate float64   `json:"expected_rate_bytes_per_second,omitempty"`
	MTU          spec.Size `json:"mtu,omitempty"`
	ExpectedMTU  spec.Size `json:"expected_mtu,omitempty"`
	// Declared says that the configuration's expect calls for the port, rate or MTU. Otherwise the peers set the norm.
	Declared bool `json:"declared,omitempty"`

	// RTT and PeersRTT are the shortest recent round trips, in seconds.
	RTT      float64 `json:"rtt_seconds,omitempty"`
	PeersRTT float64 `json:"peers_rtt_seconds,omitempty"`

	// Bandwidth is what the port carried in a test, and PeersBandwidth what the better of the others did.
	Bandwidth      float64 `json:"bandwidth_bytes_per_second,omitempty"`
	PeersBandwidth float64 `json:"peers_bandwidth_bytes_per_second,omitempty"`

	// Module and Reason name the scheduled test that fails.
	Module string      `json:"module,omitempty"`
	Reason spec.Reason `json:"reason,omitempty"`

	// SharedWith is the port's only peer. The fault is then in one of the two, or between them.
	SharedWith *Endpoint `json:"shared_with,omitempty"`
}

// Finding is a fault that holds now.
type Finding struct {
	Fault
	// Start is when it began, and Last when it was last seen. A zero time stands for now.
	Start, Last time.Time
	WorstLoss   float64
	// Blackout is the latest time in which nothing got through.
	Blackout Span
}

// Span is a stretch of time.
type Span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Overlaps reports whether two spans share a moment. A zero To stands for one that lasts.
func (s Span) Overlaps(other Span) bool {
	return (other.To.IsZero() || s.From.Before(other.To)) && (s.To.IsZero() || other.From.Before(s.To))
}

// Length is 0 for the zero Span.
func (s Span) Length() time.Duration { return s.To.Sub(s.From) }

// join returns the shortest Span that covers both. The zero Span covers nothing.
func (s Span) join(other Span) Span {
	switch {
	case other.From.IsZero():
		return s
	case s.From.IsZero():
		return other
	}
	if other.From.Before(s.From) {
		s.From = other.From
	}
	if other.To.After(s.To) {
		s.To = other.To
	}
	return s
}

// steady tells for how long a condition has held without a break.
type steady struct{ since time.Time }

// heldFor notes the condition as it is now, and reports whether it has held for that long.
func (s *steady) heldFor(d time.Duration, condition bool, now time.Time) bool {
	switch {
	case !condition:
		s.since = time.Time{}
	case s.since.IsZero():
		s.since = now
	}
	return condition && now.Sub(s.since) >= d
}

// lowerMedian returns the value that more than half reach, and sorts values. There must be at least one.
func lowerMedian[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[(len(values)-1)/2]
}

// median returns the upper one, and sorts values. There must be at least one.
func median[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}
