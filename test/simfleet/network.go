// Package simfleet is a simulated fleet: the real code of internal/fabric on the real peer graph, fed with
// pings that are drawn at random from a seed, on a virtual clock.
//
// The simulation knows what is broken, and the hosts do not. They get only what a daemon would: the fates of
// their own pings, what peers tell them in packets that arrive or in calls, and their own ports' counters.
package simfleet

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/graph"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// Background is the loss of every link, each way, in the trials.
	Background = 0.0001
	// LinkRate is that of every port, in bytes per second.
	LinkRate = 400e9 / 8

	racksInPod = 2
)

// Options describe a fleet. Each host has one port on each rail, and each rail is a network of three tiers.
type Options struct {
	Seed  uint64
	Hosts int
	Rails int // default 1
	// RackSize is how many hosts share a leaf switch, by default 16. Labelled says that the peer list has the racks.
	RackSize int
	Labelled bool
	// Background is the loss of every link, each way.
	Background float64
	// Old tells the hosts that run the first release. It may be nil.
	Old func(host int) bool
	// MaxLoss is that of the ping module, or 0 for the default.
	MaxLoss float64
	Jobs    Jobs
}

// Fault is what is wrong with a port. The zero value is nothing.
type Fault struct {
	// In and Out are the shares of packets that are lost.
	In, Out float64
	// OnlyFull spares small packets, and OnlyFlows, if it is not 0, all flows from that number up.
	OnlyFull  bool
	OnlyFlows int
	// Physical says that the port counts each packet that it loses inbound as damaged, a job's too.
	Physical bool
	Blocked  bool
	Down     bool
	Delay    time.Duration
}

// Port is a port of a simulated host.
type Port struct {
	fabric.Endpoint
	// Fault may be changed between runs.
	Fault Fault

	host, rail int
	rack       *Rack
	weather    portWeather
}

// Rack is the leaf switch of one rack on one rail.
type Rack struct {
	// UplinkLoss is the share of packets lost between it and other racks, each way. It may be changed between runs.
	UplinkLoss float64

	number  int
	weather rackWeather
}

// network is the cabling and the peer graph.
type network struct {
	Options
	random *rand.Rand
	ports  []*Port // by host, then rail
	racks  []*Rack // by number, then rail
	// pairs has the prober and the responder of each.
	pairs [][2]*Port
}

func newNetwork(o Options) network {
	o.Rails, o.RackSize = cmp.Or(o.Rails, 1), cmp.Or(o.RackSize, 16)
	n := network{Options: o, random: rand.New(rand.NewPCG(o.Seed, 0x5eed))}
	nodes := make([]graph.Node, o.Hosts)
	for host := range o.Hosts {
		// The graph follows from the names, so each seed has its own.
		name := fmt.Sprintf("s%d-gpu%05d", o.Seed, host)
		if o.Seed == 0 {
			name = fmt.Sprintf("gpu%03d", host)
		}
		nodes[host] = graph.NewNode(name, n.rackLabel(host))
		for rail := range o.Rails {
			if host%o.RackSize == 0 {
				n.racks = append(n.racks, &Rack{number: host / o.RackSize})
			}
			n.ports = append(n.ports, &Port{
				Endpoint: fabric.Endpoint{Host: name, Device: fmt.Sprint("mlx5_", rail), Port: 1},
				host:     host, rail: rail, rack: n.Rack(host/o.RackSize, rail),
			})
		}
	}
	for _, from := range n.ports {
		for _, to := range graph.Neighbours(nodes[from.host], nodes, fmt.Sprint("r", from.rail), config.DefaultFanout) {
			n.pairs = append(n.pairs, [2]*Port{from, n.Port(to, from.rail)})
		}
	}
	return n
}

// Port returns a host's port on a rail. Both count from 0.
func (n *network) Port(host, rail int) *Port { return n.ports[host*n.Rails+rail] }

// Ports returns all, by host and then by rail.
func (n *network) Ports() []*Port { return n.ports }

// Rack returns a rack's switch on a rail.
func (n *network) Rack(number, rail int) *Rack { return n.racks[number*n.Rails+rail] }

// Pinged returns the ports that one pings.
func (n *network) Pinged(from *Port) (ports []*Port) {
	for _, pair := range n.pairs {
		if pair[0] == from {
			ports = append(ports, pair[1])
		}
	}
	return ports
}

func (n *network) rackLabel(host int) string {
	if !n.Labelled {
		return ""
	}
	return fmt.Sprint("rack", host/n.RackSize)
}

func (n *network) isOld(p *Port) bool { return n.Old != nil && n.Old(p.host) }

// pathLoss returns the share of packets that the network loses from one port to another, apart from the ports' faults.
func (n *network) pathLoss(from, to *Port) float64 {
	loss := from.weather.pause + to.weather.pause + to.weather.congestion
	switch a, b := from.rack, to.rack; {
	case a == b:
		return loss + 2*n.Background
	case a.number/racksInPod == b.number/racksInPod:
		loss += 4 * n.Background
	default:
		loss += 6 * n.Background
	}
	return loss + from.rack.UplinkLoss + to.rack.UplinkLoss + from.rack.weather.congestion
}

// loses returns the share of one kind of packet that a fault drops, given its share of those that it applies to.
func (f *Fault) loses(share float64, full bool, flow int) float64 {
	if (f.OnlyFull && !full) || (f.OnlyFlows > 0 && flow >= f.OnlyFlows) {
		return 0
	}
	return share
}

func (p *Port) describe() spec.Port {
	port := spec.Port{PortID: p.PortID(), LinkLayer: spec.RoCE, State: spec.StateActive, WasActive: true, Model: "simulated", MTU: 4096, Rate: LinkRate}
	if p.Fault.Down {
		port.State, port.Rate = spec.StateDown, 0
	}
	return port
}
