// Package callees plays the daemons of a simulated fleet for check, explain and accept.
package callees

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/simfleet"
)

// Callees answers while the fleet's clock stands. It is safe for concurrent use.
type Callees struct {
	// Targets is indexed by host.
	Targets []spec.Target
	// Edit may be nil. It may change a sample before the daemon would judge it.
	Edit func(order fabric.Order, r *spec.Result)

	fleet  *simfleet.Fleet
	mu     sync.Mutex
	hosts  map[string]int    // by target
	bursts map[string]uint64 // by pair
}

// New lists each host by its name.
func New(f *simfleet.Fleet) *Callees {
	c := &Callees{fleet: f, hosts: map[string]int{}, bursts: map[string]uint64{}}
	for host := range f.Hosts {
		c.Targets = append(c.Targets, spec.Target{Host: f.Port(host, 0).Host, Port: spec.DefaultPort})
		c.hosts[c.Targets[host].String()] = host
	}
	return c
}

// List is part of hostset.Daemons. All are allowed.
func (*Callees) List([]spec.Target) {}

// Round is part of hostset.Daemons. These hosts trace no flows.
func (*Callees) Round(context.Context, []spec.Target) (*fleet.View, error) { return &fleet.View{}, nil }

// Report is part of hostset.Daemons.
func (c *Callees) Report(_ context.Context, target spec.Target) (*fabric.Report, *fleet.Miss) {
	host, known := c.hosts[target.String()]
	if !known || c.fleet.Stopped(host) {
		return nil, &fleet.Miss{State: fleet.Unreachable, Text: "It is stopped."}
	}
	return new(c.fleet.Monitor(host).Report(c.fleet.Now())), nil
}

// Run is part of hostset.Daemons. It takes no time.
func (c *Callees) Run(_ context.Context, target spec.Target, orders fabric.Orders, _ time.Duration) ([]fabric.Sample, *fleet.Miss) {
	c.mu.Lock()
	defer c.mu.Unlock()
	samples := []fabric.Sample{}
	for _, order := range orders.Tests {
		rail, _ := strconv.Atoi(order.Options["device"][len("mlx5_"):])
		r := c.probe(order, c.fleet.Port(c.hosts[target.String()], rail), c.fleet.Port(c.hosts[order.Target], rail))
		if c.Edit != nil {
			c.Edit(order, &r)
		}
		r.Judge()
		samples = append(samples, fabric.SampleOf(r))
	}
	return samples, nil
}

func (c *Callees) probe(order fabric.Order, from, to *simfleet.Port) spec.Result {
	asked, err := spec.Parse(order.Options)
	if err == nil {
		asked, err = asked.Resolve(spec.Spec{})
	}
	if err != nil {
		panic(err)
	}
	r := spec.Result{Spec: asked, Source: from.Host, Peer: to.Host, Start: c.fleet.Now()}
	r.Route = spec.Route{Device: from.Device, Port: 1, PeerDevice: to.Device, PeerPort: 1, LinkRate: simfleet.LinkRate}
	const roundTrip, efficiency = 4 * time.Microsecond, 0.97
	switch {
	case from.Fault.Down:
		r.Failure = spec.Fail(spec.PortDown, spec.SideLocal, "It is down.")
	case to.Fault.Down:
		r.Failure = spec.Fail(spec.PortDown, spec.SidePeer, "It is down.")
	case asked.Test == spec.Ping:
		c.ping(&r, from, to)
	case asked.Test.Latency():
		r.RTT = spec.NewRoundTrips([]time.Duration{roundTrip + from.Fault.Delay + to.Fault.Delay})
	default:
		r.Throughput = &spec.Throughput{BytesPerSecond: efficiency * simfleet.LinkRate, Elapsed: asked.Duration.Value}
	}
	return r
}

func (c *Callees) ping(r *spec.Result, from, to *simfleet.Port) {
	// Each pair has its own dice, so that the order in which hosts are called changes nothing.
	pair := from.String() + to.String()
	c.bursts[pair]++
	random := rand.New(rand.NewPCG(xxhash.Sum64String(pair), c.bursts[pair]))
	var sum spec.FlowPings
	r.Pings = &spec.Pings{}
	for n := range r.Spec.Iterations.Value {
		size, full, flow := &r.Pings.Small, n%2 == 1, n/2%spec.DefaultFlows
		if full {
			size = &r.Pings.MTU
		}
		size.Sent++
		switch {
		case random.Float64() < c.fleet.Loss(from, to, full, flow):
			sum.LostOut, size.Lost = sum.LostOut+1, size.Lost+1
		case random.Float64() < c.fleet.Loss(to, from, full, flow):
			sum.LostBack, size.Lost = sum.LostBack+1, size.Lost+1
		}
	}
	r.Pings.Detail = &spec.PingDetail{Directed: true, Flows: []spec.FlowPings{sum}}
	r.Loss = &spec.Loss{Sent: uint64(r.Spec.Iterations.Value), Lost: sum.LostOut + sum.LostBack}
}

// Serve answers over HTTP, where each burst of pings takes as long as a real one. The hosts are then listed by their addresses.
func (c *Callees) Serve() (*simfleet.Daemons, error) {
	d, err := simfleet.Serve(c.fleet.Hosts, func(host int, w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet {
			report, _ := c.Report(request.Context(), c.Targets[host])
			_ = json.NewEncoder(w).Encode(report) // an error means that the client has gone
			return
		}
		var orders fabric.Orders
		if err := json.NewDecoder(request.Body).Decode(&orders); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		samples, _ := c.Run(request.Context(), c.Targets[host], orders, 0)
		var longest time.Duration
		for i, s := range samples {
			took, _ := time.ParseDuration(orders.Tests[i].Options["duration"])
			if s.Troubled() {
				took += time.Second // for the lost pings to settle
			}
			longest = max(longest, took)
		}
		time.Sleep(longest)
		_ = json.NewEncoder(w).Encode(fabric.Measured{Samples: samples})
	})
	if err == nil {
		for host, address := range d.Addresses {
			c.hosts[address] = host
		}
	}
	return d, err
}
