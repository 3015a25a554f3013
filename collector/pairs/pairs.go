// Package pairs exports the results of probes that run continuously. A pair is one module's probe of
// one peer, from one local port where the transport has ports.
//
// What was not measured is absent, and a scrape sends nothing on the fabric. All methods are safe for
// concurrent use. Maps and slices that are passed in must not be changed afterwards.
package pairs

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Collector is an unchecked [prometheus.Collector]: its label names differ between transports and
// between peers. Register it once.
type Collector struct {
	// monitor has the state of every pair and port. The Collector keeps only labels and histograms.
	monitor *fabric.Monitor
	now     func() time.Time

	mu            sync.Mutex // taken before the monitor's
	series        map[*fabric.Pair]*Pair
	peers         map[spec.Target]*peerLabels
	distributions map[modulePort]*distribution
	evidence      evidenceLabels
	mesh          Mesh
	fixed         []prometheus.Metric // what follows from mesh alone
}

// Pair takes the results of one pair.
type Pair struct {
	collector    *Collector
	state        *fabric.Pair
	distribution *distribution
	labels       pairLabels // the collector's lock guards it
}

// New returns a Collector with no series.
func New() *Collector { return Of(fabric.NewMonitor(), time.Now) }

// Of is for this module's daemon. It returns a Collector that also exports the monitor's verdicts on ports.
// now is the monitor's clock.
func Of(monitor *fabric.Monitor, now func() time.Time) *Collector {
	return &Collector{
		monitor: monitor, now: now, evidence: evidenceLabels{},
		series: map[*fabric.Pair]*Pair{}, peers: map[spec.Target]*peerLabels{}, distributions: map[modulePort]*distribution{},
	}
}

// Add starts a pair, whose series appear with its first result. The Spec is resolved, and for a verbs
// transport it names the local device and port.
func (c *Collector) Add(module string, s spec.Spec, target spec.Target) *Pair {
	return c.Track(c.monitor.Add(module, s, target, 0))
}

// Track is for this module's daemon. It exports a pair of the monitor's.
func (c *Collector) Track(state *fabric.Pair) *Pair {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := modulePort{state.Module, state.Port}
	if c.distributions[key] == nil {
		c.distributions[key] = &distribution{of: key}
	}
	p := &Pair{collector: c, state: state, distribution: c.distributions[key]}
	p.distribution.pairs++
	c.series[state] = p
	return p
}

// Observe records a result. One that says busy or paused is counted, and leaves the verdict and figures
// as they were, until 30 have come in a row. Any other failure that is not the fabric's takes them away.
// While the peer lacks the rail, the pair has no series.
func (p *Pair) Observe(r spec.Result) {
	// A program that builds its own results may not know of causes.
	if f := r.Failure; f != nil && f.Reason == spec.NoDevice && f.Side == spec.SidePeer && f.Cause == "" {
		r.Failure = new(*f).WithCause(spec.NoSharedRail)
	}
	if p.collector.monitor.Observe(p.state, &r, p.collector.now()).Counted {
		p.Sample(r.RTT)
	}
}

// Sample is for this module's daemon, which gives results to the monitor itself. It adds round trips to the histogram.
func (p *Pair) Sample(rtt *spec.RoundTrips) {
	p.collector.mu.Lock()
	defer p.collector.mu.Unlock()
	p.distribution.observe(rtt)
}

// Remove ends the pair's series, and those of its peer and port if it was their last. Later results are ignored.
func (p *Pair) Remove() {
	c := p.collector
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.series[p.state] == nil {
		return
	}
	c.monitor.Remove(p.state)
	delete(c.series, p.state)
	p.distribution.pairs--
	if p.distribution.pairs == 0 {
		delete(c.distributions, p.distribution.of)
	}
}

// Describe implements [prometheus.Collector]. It sends nothing.
func (c *Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	for _, m := range c.gather() {
		ch <- m
	}
}

// gather copies the values out, so that a slow scrape does not hold up results.
func (c *Collector) gather() metrics {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := append(make(metrics, 0, len(c.fixed)+14*len(c.series)), c.fixed...)
	probed, now := map[string]int{}, c.now()
	c.monitor.Inspect(func(all []*fabric.Pair) {
		shown, run := make(map[labelValues]bool, len(all)), make([]*fabric.Pair, 0, len(all))
		for _, state := range all {
			p := c.series[state]
			if p == nil || state.State == fabric.Skipped {
				continue
			}
			probed[state.Module]++
			if state.Runs == 0 {
				continue
			}
			run = append(run, state)
			// Two listed names may turn out to be one host. The older pair has the series.
			if values := labelValuesOf(state); !shown[values] {
				shown[values] = true
				p.collect(&out, values)
				if c.mesh.Host != "" {
					p.collectTrouble(&out, now)
				}
			}
		}
		c.collectPeers(&out, run)
		c.summarize(&out, run)
	})
	report, counts := c.monitor.Verdicts(now)
	out.verdicts(report, counts)
	if report.Host != "" {
		out.alarms(report, c.monitor.Alarms(now), c.evidence)
		out.links(report, c.monitor.Links(now))
	}
	for _, d := range c.distributions {
		if d.histogram != nil {
			out = append(out, d.histogram)
		}
	}
	for _, m := range c.mesh.Modules {
		if m.Scheduled {
			out.add(meshPairs, labels("module", m.Name), float64(probed[m.Name]))
		}
	}
	return out
}
