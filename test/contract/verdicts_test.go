package contract_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/fabric-exporter/fabric_exporter/collector/pairs"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/simfleet"
)

func collectorOf(f *simfleet.Fleet, host int) *pairs.Collector {
	c := pairs.Of(f.Monitor(host), f.Now)
	var all []*fabric.Pair
	f.Monitor(host).Inspect(func(states []*fabric.Pair) { all = slices.Clone(states) })
	mesh := pairs.Mesh{Host: "a", HostLabels: map[string]string{"rack": "r1"}, PeerLabels: map[spec.Target]map[string]string{}}
	for _, state := range all {
		c.Track(state)
		mesh.PeerLabels[state.Target] = map[string]string{"rack": "r2"}
	}
	c.SetMesh(mesh)
	return c
}

// everyKindOfAlarm gives one host's monitor, by hand, the trouble that the simulated fleet does not play.
func everyKindOfAlarm(t *testing.T) (families []*dto.MetricFamily) {
	t.Helper()
	now, monitor := time.Unix(1e9, 0), fabric.NewMonitor()
	c, peer := pairs.Of(monitor, func() time.Time { return now }), spec.Target{Host: "b"}
	monitor.SetHost(fabric.Host{Name: "a"})
	c.SetMesh(pairs.Mesh{Host: "a", HostLabels: map[string]string{"rack": "r1"}, PeerLabels: map[spec.Target]map[string]string{peer: {"rack": "r2"}}})
	var ports []spec.Port
	for n, state := range []spec.PortState{spec.StateDown, spec.StateDown, spec.StateActive, spec.StateActive} {
		ports = append(ports, spec.Port{PortID: spec.PortID{Device: fmt.Sprint("mlx5_", n), Number: 1}, State: state, WasActive: true, Rail: "0"})
	}
	monitor.SetPorts(ports, nil)
	test := config.Default().Modules["read_lat"].Spec
	failing, unreachable := c.Add("read_lat", onPort(test, 2), peer), c.Add("read_lat", onPort(test, 3), peer)
	for range 20 {
		failing.Observe(spec.Result{Failure: spec.Fail(spec.Corrupt, spec.SidePath, "It changed."), Route: spec.Route{PeerDevice: "mlx5_2", PeerPort: 1}})
		unreachable.Observe(spec.Result{Failure: spec.Fail(spec.AgentUnreachable, spec.SidePeer, "It is off."), Unreachable: true})
		now = now.Add(time.Second)
		monitor.Judge(now)
	}
	return gather(t, c)
}

// everyKindOfVerdict returns the scrapes of simulated hosts that between them have each series of a verdict.
func everyKindOfVerdict(t *testing.T) (families []*dto.MetricFamily) {
	t.Helper()
	scrape := func(f *simfleet.Fleet, hosts ...int) {
		for _, host := range hosts {
			families = append(families, gather(t, collectorOf(f, host))...)
		}
	}
	f := simfleet.New(simfleet.Options{Hosts: 4})
	f.Monitor(1).SetHost(fabric.Host{Name: "b", Expect: []fabric.Expectation{{Ports: 1, Rate: 2 * simfleet.LinkRate}}})
	f.Monitor(1).SetMaintenance(f.Now(), f.Now().Add(time.Hour))
	f.Monitor(1).SetStalledReaders([]fabric.StalledReader{{Address: netip.MustParseAddr("192.0.2.1"), Port: 4000, PID: 7, Process: "oracle"}})
	for _, loss := range []float64{1, 0, 1, 0, 1} {
		f.Port(0, 0).Fault.In = loss
		f.Run(20 * time.Second)
	}
	scrape(f, 0, 1, 3)
	f.Port(0, 0).Fault.In = 0
	f.Run(10 * time.Second)
	scrape(f, 0)

	f.Monitor(2).SetPorts([]spec.Port{{PortID: spec.PortID{Device: "mlx5_9", Number: 1}, LeftOut: spec.Disabled}}, nil)
	scrape(f, 2)

	families = append(families, everyKindOfAlarm(t)...)

	for _, jobs := range []simfleet.Jobs{simfleet.NoJobs, simfleet.AlwaysBusy} {
		f = simfleet.New(simfleet.Options{Hosts: 2, Jobs: jobs})
		f.Run(10 * time.Second)
		f.Port(0, 0).Fault.In = 0.1
		f.Run(30 * time.Second)
		scrape(f, 0)
	}
	return families
}
