package pairs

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

// summary is in seconds.
type summary struct {
	count       uint64
	sum         float64
	current     bool // the quantiles hold
	median, p99 float64
}

// timings is a summary, and the samples behind its quantiles.
type timings struct {
	summary
	recent [][]time.Duration // by report, oldest first
}

func (t *timings) total(r *spec.RoundTrips) {
	if r != nil {
		t.count += r.Count
		t.sum += r.Sum.Seconds()
	}
}

func (t *timings) quantiles(r *spec.RoundTrips) {
	if t.current = r != nil && len(r.Samples) > 0; t.current {
		t.median, t.p99 = r.Quantile(0.5).Seconds(), r.Quantile(0.99).Seconds()
	}
}

// replace takes the quantiles from r alone. With nil there are none.
func (t *timings) replace(r *spec.RoundTrips) {
	t.total(r)
	t.quantiles(r)
	t.recent = nil
}

// extend takes the quantiles from r and the reports before it. A report without samples ages the others.
func (t *timings) extend(r *spec.RoundTrips) {
	t.total(r)
	var samples []time.Duration
	if r != nil {
		samples = slices.Clone(r.Samples)
	}
	t.recent = append(t.recent, samples)
	held := 0
	for _, report := range t.recent {
		held += len(report)
	}
	for len(t.recent) > recentReports || held-len(t.recent[0]) >= recentSamples {
		held -= len(t.recent[0])
		t.recent = slices.Delete(t.recent, 0, 1)
	}
	t.quantiles(spec.NewRoundTrips(slices.Concat(t.recent...)))
}

func (t *timings) collect(out *metrics, f *family, l labelSet) {
	if t.count > 0 {
		*out = append(*out, &summarySample{f, l, t.summary})
	}
}
