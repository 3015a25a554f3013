package mesh

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/graph"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// pairKey is what a pair's series are about. While it stays, so do their counters.
type pairKey struct {
	module    string
	test      spec.Test
	transport spec.Transport
	heavy     bool
	port      spec.PortID
	target    spec.Target

	source, peerAddress netip.Addr
	tos                 int
}

// job is how a pair is probed.
type job struct {
	spec     spec.Spec
	interval time.Duration
}

// plan is what should be running.
type plan struct {
	jobs    map[pairKey]job
	labels  map[spec.Target]map[string]string // of the peers in jobs
	notices []Notice                          // why something is not probed
	missed  misses
	wanted  int // pairs with listed peers, those over the limit included
}

// maxPairs bounds what is scheduled. Each pair has a goroutine, its history, and about 15 series in each scrape.
const maxPairs = 2048

// makePlan lowers the fanout until the pairs are within their limit, so that every module and port keeps some.
func makePlan(c *config.Config, name string, listing Listing, ports localPorts, missed misses) plan {
	for fanout := c.Peers.Fanout; ; {
		p := planWith(fanout, c, name, listing, ports, missed)
		if p.wanted <= maxPairs || fanout == 1 {
			if fanout < c.Peers.Fanout || p.wanted > maxPairs {
				p.notice(Notice{Problem: TooManyPairs, Fanout: fanout})
			}
			return p
		}
		fanout = max(1, min(fanout, len(listing.Peers))*maxPairs/p.wanted)
	}
}

func planWith(fanout int, c *config.Config, name string, listing Listing, ports localPorts, missed misses) plan {
	p := plan{jobs: map[pairKey]job{}, labels: map[spec.Target]map[string]string{}, missed: missed}
	self, others := ownNode(name, listing), listing.Others()
	for _, moduleName := range slices.Sorted(maps.Keys(c.Modules)) {
		switch module := c.Modules[moduleName]; {
		case !scheduled(c, module, len(others)):
		case moduleName == config.ConnectionsModule:
			p.addConnections(module, listing.Connections)
		default:
			p.addModule(module, self, others, ports, fanout)
		}
	}
	return p
}

// scheduled reports whether a module is meant to probe. On a host that pings its RDS connections and
// lists no peer, the other modules are not idle by mistake.
func scheduled(c *config.Config, module config.Module, peers int) bool {
	return module.Interval > 0 && (peers > 0 || !c.Peers.RDSConnections || module.Name == config.ConnectionsModule)
}

func ownNode(name string, listing Listing) graph.Node {
	if listing.Listed() {
		return node(listing.Self[0])
	}
	return graph.NewNode(name, "")
}

func node(p discovery.Peer) graph.Node { return graph.NewNode(p.Target.String(), p.Labels.Get("rack")) }

func (p *plan) add(module config.Module, s spec.Spec, target spec.Target) {
	p.jobs[pairKey{
		module: module.Name, test: s.Test, transport: s.Transport, heavy: s.Heavy(), target: target,
		port:   spec.PortID{Device: s.Device.Value, Number: s.Port.Value},
		source: s.Source.Value, peerAddress: s.PeerAddress.Value, tos: s.TOS.Value,
	}] = job{s, module.Interval}
}

func (p *plan) addConnections(module config.Module, connections []discovery.Connection) {
	for _, c := range connections {
		s := module.Spec
		s.Source, s.PeerAddress, s.TOS, s.RDSTransport = spec.Some(c.Local), spec.Some(c.Remote), spec.Some(c.TOS), spec.Some(c.Transport)
		p.add(module, s, spec.Target{Host: c.Remote.String(), Port: spec.DefaultPort})
	}
}

func (p *plan) addModule(module config.Module, self graph.Node, others []discovery.Peer, ports localPorts, fanout int) {
	var nodes []graph.Node
	var peers []discovery.Peer
	for _, peer := range others {
		if module.Match.Selects(peer.Labels.Get) {
			nodes, peers = append(nodes, node(peer)), append(peers, peer)
		}
	}
	if len(nodes) == 0 && len(others) > 0 {
		p.notice(Notice{Problem: NoMatchingPeer, Module: module.Name})
	}
	addPeers := func(s spec.Spec, chosen []int) {
		for _, i := range chosen {
			p.wanted++
			if p.wanted > maxPairs {
				continue
			}
			p.add(module, s, peers[i].Target)
			if target := peers[i].Target; p.labels[target] == nil {
				p.labels[target] = peers[i].Labels.Map()
			}
		}
	}
	if !module.Spec.Transport.IsVerbs() {
		addPeers(module.Spec, graph.Neighbours(self, nodes, "", fanout))
		return
	}
	if ports.none != nil {
		p.notice(Notice{Problem: NoPorts, Advice: ports.none.Advice})
	}
	used := false
	named := slices.DeleteFunc(slices.Clone(ports.idle), func(port spec.Port) bool {
		return port.LeftOut != spec.VirtualFunction || !port.WasActive || port.Device != module.Spec.Device.Value
	})
	for _, port := range slices.Concat(ports.ports, named) {
		if s := module.Spec; s.Device.Or(port.Device) == port.Device && s.Port.Or(port.Number) == port.Number {
			s.Device, s.Port, used = spec.Some(port.Device), spec.Some(port.Number), true
			chosen := graph.Neighbours(self, nodes, port.Rail, fanout)
			addPeers(s, append(chosen, p.missed.scouts(port, self, nodes, peers, chosen)...))
		}
	}
	if !used && len(ports.ports) > 0 {
		p.notice(Notice{Problem: NoMatchingPort, Module: module.Name})
	}
}

func (p *plan) notice(n Notice) {
	if !slices.Contains(p.notices, n) {
		p.notices = append(p.notices, n)
	}
}
