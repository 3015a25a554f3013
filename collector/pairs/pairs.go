// Package pairs exports the results of probes that run continuously. A pair is one module's probe of
// one peer, from one local port where the transport has ports.
//
// What was not measured is absent, and a scrape sends nothing on the fabric. All methods are safe for
// concurrent use. Maps and slices that are passed in must not be changed afterwards.
package pairs

import (
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Collector is an unchecked [prometheus.Collector]: its label names differ between transports and
// between peers. Register it once.
type Collector struct {
	mu            sync.Mutex
	pairs         []*Pair // oldest first, which decides between two that have the same labels
	peers         map[spec.Target]*peer
	ports         map[spec.PortID]*port
	distributions map[modulePort]*distribution
	mesh          Mesh
	fixed         []prometheus.Metric // what follows from mesh alone
}

// New returns a Collector with no series.
func New() *Collector {
	return &Collector{peers: map[spec.Target]*peer{}, ports: map[spec.PortID]*port{}, distributions: map[modulePort]*distribution{}}
}

// Add starts a pair, whose series appear with its first result. The Spec is resolved, and for a verbs
// transport it names the local device and port.
func (c *Collector) Add(module string, s spec.Spec, target spec.Target) *Pair {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &Pair{collector: c, module: module, spec: s}
	p.ends = ends{local: s.Source.Value, remote: s.PeerAddress.Value}
	p.id = spec.PortID{Device: s.Device.Value, Number: s.Port.Value}
	p.peer = acquire(c.peers, target, func() *peer { return &peer{target: target} })
	p.peer.pairs = append(p.peer.pairs, p)
	p.distribution = acquire(c.distributions, modulePort{module, p.id}, func() *distribution { return &distribution{} })
	if s.Transport.IsVerbs() {
		p.port = acquire(c.ports, p.id, func() *port { return newPort(p.id) })
	}
	c.pairs = append(c.pairs, p)
	return p
}

// Remove ends the pair's series, and those of its peer and port if it was their last. Later results are ignored.
func (p *Pair) Remove() {
	c := p.collector
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.removed {
		return
	}
	p.removed = true
	isThis := func(other *Pair) bool { return other == p }
	c.pairs = slices.DeleteFunc(c.pairs, isThis)
	p.peer.pairs = slices.DeleteFunc(p.peer.pairs, isThis)
	release(c.peers, p.peer.target)
	release(c.distributions, modulePort{p.module, p.id})
	if p.port != nil {
		release(c.ports, p.id)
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
	out := append(make(metrics, 0, len(c.fixed)+12*len(c.pairs)), c.fixed...)
	shown, probed := make(map[labelValues]bool, len(c.pairs)), map[string]int{}
	var peers []*peer
	for _, p := range c.pairs {
		if p.skipped {
			continue
		}
		probed[p.module]++
		if p.runs == 0 {
			continue
		}
		peers = append(peers, p.peer)
		// Two listed names may turn out to be one host.
		if values := p.labelValues(); !shown[values] {
			shown[values] = true
			p.collect(&out, values)
		}
	}
	c.collectPeers(&out, peers)
	for _, port := range c.ports {
		port.collect(&out)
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

// users counts the pairs that share something.
type users int

func (u *users) change(by users) users { *u += by; return *u }

type shared interface{ change(users) users }

func acquire[K comparable, V shared](m map[K]V, key K, create func() V) V {
	v, ok := m[key]
	if !ok {
		v = create()
		m[key] = v
	}
	v.change(1)
	return v
}

func release[K comparable, V shared](m map[K]V, key K) {
	if m[key].change(-1) == 0 {
		delete(m, key)
	}
}
