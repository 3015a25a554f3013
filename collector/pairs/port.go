package pairs

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// port counts the fabric's faults from 0, so that increase() sees the first.
type port struct {
	users
	failures []failureCount
}

func newPort(id spec.PortID) *port {
	p := &port{}
	for _, reason := range spec.FabricReasons() {
		p.failures = append(p.failures, failureCount{reason: reason,
			labels: labels("device", id.Device, "port", number(id.Number), "reason", string(reason))})
	}
	return p
}

func (p *port) count(reason spec.Reason) {
	for i := range p.failures {
		if p.failures[i].reason == reason {
			p.failures[i].count++
		}
	}
}

func (p *port) collect(out *metrics) {
	for _, f := range p.failures {
		out.add(portFailures, f.labels, float64(f.count))
	}
}

type modulePort struct {
	module string
	id     spec.PortID
}

// distribution holds the round trips of one module from one port, to all its peers.
type distribution struct {
	users
	histogram prometheus.Histogram // nil until the first sample
}

var buckets = []float64{1e-6, 2e-6, 5e-6, 1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1}

func (d *distribution) observe(of modulePort, r *spec.RoundTrips) {
	if r == nil {
		return
	}
	if d.histogram == nil {
		constant := prometheus.Labels{}
		for _, l := range labels("module", of.module, "device", of.id.Device, "port", number(of.id.Number)) {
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
