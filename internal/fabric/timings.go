package fabric

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// The quantiles of pings cover the fewest reports that hold recentSamples, and never more than recentReports.
const (
	recentSamples = 100
	recentReports = 30
)

// Timings sums up a pair's round trips, or its hosts' delays.
type Timings struct {
	// Count and Sum cover all so far.
	Count uint64
	Sum   float64 // seconds

	recent [][]time.Duration // by report, oldest first
}

// Recent returns the samples that quantiles are taken from, or nil while there are none.
func (t *Timings) Recent() *spec.RoundTrips { return spec.NewRoundTrips(slices.Concat(t.recent...)) }

// replace takes the recent samples from r alone. With nil there are none.
func (t *Timings) replace(r *spec.RoundTrips) {
	t.recent = nil
	t.extend(r)
}

// extend adds r to the reports before it. A report without samples ages the others.
func (t *Timings) extend(r *spec.RoundTrips) {
	var samples []time.Duration
	if r != nil {
		t.Count += r.Count
		t.Sum += r.Sum.Seconds()
		samples = thin(r.Samples)
	}
	t.recent = append(t.recent, samples)
	kept := 0
	for _, report := range t.recent {
		kept += len(report)
	}
	for len(t.recent) > recentReports || kept-len(t.recent[0]) >= recentSamples {
		kept -= len(t.recent[0])
		t.recent = slices.Delete(t.recent, 0, 1)
	}
}

// thin copies sorted samples. Of a long test's it keeps every percentile, and so its median and 99th.
func thin(sorted []time.Duration) []time.Duration {
	if len(sorted) <= recentSamples {
		return slices.Clone(sorted)
	}
	percentiles := make([]time.Duration, recentSamples)
	for i := range percentiles {
		percentiles[i] = sorted[((i+1)*len(sorted)+recentSamples-1)/recentSamples-1]
	}
	return percentiles
}
