package fabric

import (
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// MostOrders bounds the probes of one [Orders].
const MostOrders = 256

// Orders asks a daemon to run some probes side by side. It is the body of POST /api/v1/tests.
type Orders struct {
	Tests []Order `json:"tests"`
	// Acceptance makes heavy tests give way to jobs, and lifts the limits of each end that is in maintenance.
	Acceptance bool `json:"acceptance,omitempty"`
	// ReadCounters has the error counters read afresh, for the next report.
	ReadCounters bool `json:"read_counters,omitempty"`
}

// Order is one probe, with the parameters of /probe.
type Order struct {
	Target  string      `json:"target"`
	Module  string      `json:"module,omitempty"`
	Options spec.Values `json:"options"`
}

// Measured is the answer to [Orders]. It has a sample for each test, in the same order.
type Measured struct {
	Samples []Sample `json:"samples"`
}

// Sample is what one probe between two ports measured. A figure that it did not measure is zero.
type Sample struct {
	// To lacks its port where the probe failed before it chose one.
	From    Endpoint      `json:"from"`
	To      Endpoint      `json:"to"`
	Failure *spec.Failure `json:"failure,omitempty"`
	// Unjudged says why min_bandwidth was not applied.
	Unjudged string       `json:"unjudged,omitempty"`
	Pings    *SamplePings `json:"pings,omitempty"`
	// ShortestRTT and MedianRTT are in seconds.
	ShortestRTT float64   `json:"shortest_rtt_seconds,omitempty"`
	MedianRTT   float64   `json:"median_rtt_seconds,omitempty"`
	Stream      *Streamed `json:"stream,omitempty"`
	// LinkRate is that of the slower port, in bytes per second.
	LinkRate float64 `json:"link_rate_bytes_per_second,omitempty"`
}

// SamplePings counts the pings of a burst.
type SamplePings struct {
	Small     uint64 `json:"small"`
	SmallLost uint64 `json:"small_lost"`
	Full      uint64 `json:"mtu"`
	FullLost  uint64 `json:"mtu_lost"`
	// Directed says that the responder told which pings it received, so that LostOut and LostBack are known.
	Directed bool   `json:"directed,omitempty"`
	LostOut  uint64 `json:"lost_out,omitempty"`
	LostBack uint64 `json:"lost_back,omitempty"`
	// MaxLoss is the max_loss that the user has set, or 0.
	MaxLoss float64 `json:"max_loss,omitempty"`
}

func (p *SamplePings) tally() Tally {
	return ProberTally(spec.Loss{Sent: p.Small, Lost: p.SmallLost}, spec.Loss{Sent: p.Full, Lost: p.FullLost}, p.LostOut, p.LostBack, p.Directed)
}

// Count counts whole exchanges.
func (p *SamplePings) Count() Count {
	return Count{Sent: float64(p.Small + p.Full), Lost: float64(p.SmallLost + p.FullLost)}
}

// Streamed is what a bandwidth test moved.
type Streamed struct {
	Bandwidth float64 `json:"bandwidth_bytes_per_second"`
	Seconds   float64 `json:"seconds"`
	// End is when the last of it arrived, by the prober's clock.
	End time.Time `json:"end"`
}

// SampleOf keeps what the commands for a set of hosts need of a result.
func SampleOf(r spec.Result) Sample {
	s := Sample{
		From:    Endpoint{r.Source, r.Route.Device, r.Route.Port},
		To:      Endpoint{r.Peer, r.Route.PeerDevice, r.Route.PeerPort},
		Failure: r.Failure, Unjudged: r.Unjudged, LinkRate: r.Route.LinkRate,
	}
	if p := r.Pings; p != nil {
		s.Pings = &SamplePings{Small: p.Small.Sent, SmallLost: p.Small.Lost, Full: p.MTU.Sent, FullLost: p.MTU.Lost, MaxLoss: r.Spec.MaxLoss.Value}
		if p.Detail != nil {
			sum := p.Detail.Sum()
			s.Pings.Directed, s.Pings.LostOut, s.Pings.LostBack = p.Detail.Directed, sum.LostOut, sum.LostBack
		}
	}
	if r.RTT != nil {
		s.ShortestRTT, s.MedianRTT = r.RTT.Min.Seconds(), r.RTT.Quantile(0.5).Seconds()
	}
	if r.Throughput != nil && r.Spec.Test.Bandwidth() {
		end := r.Start.Add(r.Elapsed)
		for _, phase := range r.Phases {
			if phase.Phase == spec.PhaseTeardown {
				end = end.Add(-phase.Elapsed)
			}
		}
		s.Stream = &Streamed{Bandwidth: r.Throughput.BytesPerSecond, Seconds: r.Throughput.Elapsed.Seconds(), End: end}
	}
	return s
}

// Tested reports whether the sample says anything about the fabric.
func (s *Sample) Tested() bool {
	if s.Failure != nil {
		return s.Failure.Reason.FabricFault()
	}
	return s.Unjudged == ""
}

// Troubled reports whether the probe failed through the fabric, or lost any ping.
func (s *Sample) Troubled() bool {
	return s.Tested() && (s.Failure != nil || (s.Pings != nil && s.Pings.Count().Lost > 0))
}

// Together returns the bandwidth of some streams of one prober, over the time in which any of them ran.
// The sum of their own figures would be too high where they did not all run at once.
func Together(streams []Streamed) float64 {
	var bytes float64
	var span Span
	for _, s := range streams {
		bytes += s.Bandwidth * s.Seconds
		span = span.join(Span{s.End.Add(-time.Duration(s.Seconds * float64(time.Second))), s.End})
	}
	if span.Length() <= 0 {
		return 0
	}
	return bytes / span.Length().Seconds()
}
