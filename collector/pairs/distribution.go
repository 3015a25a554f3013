package pairs

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

type modulePort struct {
	module string
	id     spec.PortID
}

// distribution holds the round trips of one module from one port, to all its peers.
type distribution struct {
	of        modulePort
	pairs     int                  // that share it
	histogram prometheus.Histogram // nil until the first sample
}

var buckets = []float64{1e-6, 2e-6, 5e-6, 1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1}

func (d *distribution) observe(r *spec.RoundTrips) {
	if r == nil {
		return
	}
	if d.histogram == nil {
		constant := prometheus.Labels{}
		for _, l := range labels("module", d.of.module, "device", d.of.id.Device, "port", number(d.of.id.Number)) {
			constant[l.GetName()] = l.GetValue()
		}
		d.histogram = prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:        "fabric_probe_rtt_distribution_seconds",
			Help:        "Round trips of one module from one local port, to all its peers.",
			ConstLabels: constant,
			Buckets:     buckets,
			// Eight buckets for each doubling span 1 µs to 1 s in 160.
			NativeHistogramBucketFactor:    1.1,
			NativeHistogramMaxBucketNumber: 160,
		})
	}
	for _, sample := range r.Samples {
		d.histogram.Observe(sample.Seconds())
	}
}
