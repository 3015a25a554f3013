package session

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const maxSamples = 1 << 20

// Sampler serves the timed loops that are written in Go. It keeps every round trip up to a million,
// and from there a uniform sample of them. Its zero value is ready.
type Sampler struct {
	all spec.RoundTrips
}

// Add takes one round trip.
func (s *Sampler) Add(rtt time.Duration) {
	r := &s.all
	if r.Count == 0 || rtt < r.Min {
		r.Min = rtt
	}
	r.Max, r.Sum, r.Count = max(r.Max, rtt), r.Sum+rtt, r.Count+1
	if len(r.Samples) < maxSamples {
		r.Samples = append(r.Samples, rtt)
	} else if at := rand.Uint64N(r.Count); at < maxSamples {
		r.Samples[at] = rtt
	}
}

// Count returns how many were added.
func (s *Sampler) Count() uint64 { return s.all.Count }

// RoundTrips returns nil for none.
func (s *Sampler) RoundTrips() *spec.RoundTrips {
	if s.all.Count == 0 {
		return nil
	}
	slices.Sort(s.all.Samples)
	return &s.all
}
