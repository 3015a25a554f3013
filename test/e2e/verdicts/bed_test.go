// Package verdicts_test runs small fleets of real daemons on the stand-in device, and reads what they conclude.
package verdicts_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// pings leaves out read_lat, whose polling would starve other tests' daemons of the two cores.
const pings = "modules: {ping: {test: ping, interval: 50ms}}\n"

type fleet []*rig.Node

// start runs hosts that all list each other. change may alter each before it starts.
func start(t *testing.T, hosts int, config string, change func(*rig.Member)) (f fleet) {
	t.Helper()
	t.Parallel()
	c := rig.NewCluster(t)
	for n := 1; n <= hosts; n++ {
		m := rig.Member{N: n, Listed: hosts, Devices: rig.Rails(1), Config: config}
		if change != nil {
			change(&m)
		}
		f = append(f, c.Start(m))
	}
	return f
}

func await(t *testing.T, n *rig.Node, what string, done func(fabric.Report) bool) fabric.Report {
	t.Helper()
	return rig.AwaitReport(t, n.URL(""), what, done)
}

func scrape(t *testing.T, n *rig.Node) rig.Metrics {
	t.Helper()
	return rig.Scrape(t, n.URL("/metrics"))
}

// awaitHealth waits until every port is healthy, every pair passes and no peer is accused.
func (f fleet) awaitHealth(t *testing.T) {
	t.Helper()
	for _, n := range f {
		await(t, n, "health", func(r fabric.Report) bool {
			return rig.AllHealthy(r) && len(r.PeerFaults) == 0 && !slices.ContainsFunc(r.Pairs, func(p fabric.PairReport) bool { return p.State != fabric.Passing })
		})
	}
}

// awaitFault waits for a host's first port to be named, in its report and on /metrics.
func awaitFault(t *testing.T, n *rig.Node, cause fabric.Cause, direction fabric.Direction) fabric.PortVerdict {
	t.Helper()
	r := await(t, n, string(cause)+" "+string(direction), func(r fabric.Report) bool {
		return len(r.Ports) > 0 && r.Ports[0].AtFault() && r.Ports[0].Cause == cause && r.Ports[0].Direction == direction
	})
	m := scrape(t, n)
	if !m.Is(0, "fabric_port_healthy", "device=mlx5_0") || !m.Is(1, "fabric_port_fault", "device=mlx5_0", "port=1", "cause="+string(cause)) {
		t.Errorf("the metrics disagree with the report:\n%s", m.Grep("fabric_port_healthy", "fabric_port_fault"))
	}
	return r.Ports[0]
}

// awaitWitness waits until a host finds the port of another failing.
func awaitWitness(t *testing.T, witness, of *rig.Node, cause fabric.Cause) {
	t.Helper()
	rig.Await(t, witness.URL("/metrics"), "a peer's "+string(cause), func(m rig.Metrics) bool {
		return m.Is(1, "fabric_peer_port_fault", "peer="+of.Host.Name(), "peer_device=mlx5_0", "peer_port=1", "cause="+string(cause))
	})
}

// neverBlamed wants no incident of these hosts' own ports, ever.
func (f fleet) neverBlamed(t *testing.T) {
	t.Helper()
	for _, n := range f {
		if m := scrape(t, n); !m.Is(0, "fabric_port_incidents_total") {
			t.Errorf("%s has blamed itself: %v", n.Host.Name(), rig.Report(t, n.URL("")).Incidents)
		}
	}
}

// morePings waits until so many more have passed a host's ports.
func morePings(t *testing.T, n *rig.Node, count float64) {
	t.Helper()
	const name = "fabric_probe_pings_total"
	before := scrape(t, n).Sum(name)
	rig.Await(t, n.URL("/metrics"), "more pings", func(m rig.Metrics) bool { return m.Sum(name) >= before+count })
}

func reload(t *testing.T, n *rig.Node, config string) {
	t.Helper()
	rig.WriteFile(t, n.Config, config)
	response, err := http.Post(n.URL("/-/reload"), "", nil)
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("the reload failed: %v", err)
	}
}
