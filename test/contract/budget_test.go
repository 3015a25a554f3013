package contract_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/fabric-exporter/fabric_exporter/collector/pairs"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/lean"
	"github.com/fabric-exporter/fabric_exporter/internal/nic"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// TestSeriesBudget adds up /metrics of a host with 8 RoCE ports and the default configuration. No two
// ports share a peer, and every pair has failed in three ways and has had every kind of odd reply.
// A real daemon reads the ports' files. The rest is fed to its collectors, which spares 64 more daemons.
func TestSeriesBudget(t *testing.T) {
	const ports, budget = 8, 4500
	tree := sysfstest.ConnectX7(t, ports)
	for n := range ports {
		for _, counter := range strings.Fields("np_cnp_sent np_ecn_marked_roce_packets rp_cnp_handled rp_cnp_ignored req_rnr_retries_exceeded req_transport_retries_exceeded") {
			tree.Write(fmt.Sprintf("class/infiniband/mlx5_%d/ports/1/hw_counters/%s", n, counter), "1\n")
		}
	}
	scrape := rig.Scrape(t, serve(t, tree.Root, "--no-collector.ports.physical-layer").URL("/metrics"))
	rig.Equal(t, "the ports that the daemon read", len(scrape.Values("fabric_port_cnps_sent_total")), ports)
	probes, agent := gather(t, troubledPairs(ports)), busyAgent(t, ports)
	daemon := slices.DeleteFunc(parse(t, strings.NewReader(scrape.Text)), func(f *dto.MetricFamily) bool {
		same := func(other *dto.MetricFamily) bool { return other.GetName() == f.GetName() }
		return slices.ContainsFunc(probes, same) || slices.ContainsFunc(agent, same) && !strings.HasPrefix(f.GetName(), "fabric_collector_")
	})
	const resources = 7 // qp, cq, mr, pd, srq, cm_id and ctx
	const verdicts = 8  // whether it is healthy, its incidents, and its pings and losses in three directions
	parts := []int{series(t, probes) + ports*verdicts, series(t, daemon), series(t, agent), ports * len(nic.Pauses(mlx5Statistics())), ports * resources, cableSeries(t, ports)}
	total := 0
	for _, n := range parts {
		total += n
	}
	t.Logf("%d series: %d of probes, %d of ports and the process, %d of the agent, %d of pauses, %d of resources and %d of cables", total, parts[0], parts[1], parts[2], parts[3], parts[4], parts[5])
	if total > budget || parts[0] < 2000 {
		t.Errorf("%d series, and the budget is %d", total, budget)
	}
}

// TestLeanBudget adds up the lean profile of a healthy host with 8 ConnectX-7 ports, PFC, a cable map, an inventory and the default configuration.
// Its peers are in its own rack and in others, and all carry a job's load.
func TestLeanBudget(t *testing.T) {
	const ports, budget = 8, 300
	tree := sysfstest.ConnectX7(t, ports)
	for n := range ports {
		tree.Write(fmt.Sprintf("class/infiniband/mlx5_%d/ports/1/hw_counters/np_ecn_marked_roce_packets", n), "1\n")
	}
	daemon := parse(t, strings.NewReader(rig.Scrape(t, serve(t, tree.Root).URL("/metrics?profile=lean")).Text))
	probes := lean.Filter(gather(t, healthyPairs(ports)))
	daemon = slices.DeleteFunc(daemon, func(f *dto.MetricFamily) bool {
		return slices.ContainsFunc(probes, func(other *dto.MetricFamily) bool { return other.GetName() == f.GetName() })
	})
	const (
		pauses   = 3 // the two sums, and the storms
		ofDevice = 2 // its down events, and that its peers are busy
		scraping = 5 // up and the like, which Prometheus adds
	)
	total := series(t, daemon) + series(t, probes) + ports*(pauses+ofDevice) + scraping
	t.Logf("%d series: %d of ports and the process, and %d of probes", total, series(t, daemon), series(t, probes))
	if total > budget || series(t, probes) < 12*ports {
		t.Errorf("%d series, and the budget is %d", total, budget)
	}
}

func healthyPairs(count int) *pairs.Collector {
	monitor, defaults := fabric.NewMonitor(), config.Default()
	c := pairs.Of(monitor, time.Now)
	mesh := pairs.Mesh{Host: "a", HostLabels: map[string]string{"rack": "r0"}, PeerLabels: map[spec.Target]map[string]string{}, Sources: []pairs.Source{{Kind: "files"}}}
	var ports []spec.Port
	for n := range count {
		ports = append(ports, spec.Port{PortID: spec.PortID{Device: fmt.Sprint("mlx5_", n), Number: 1}, State: spec.StateActive, WasActive: true})
	}
	monitor.SetHost(fabric.Host{Name: "a"})
	monitor.SetPorts(ports, nil)
	wire(monitor, ports)
	for name, module := range defaults.Modules {
		mesh.Modules = append(mesh.Modules, pairs.Module{Name: name, Spec: module.Spec, Scheduled: true})
		for n := range count * defaults.Peers.Fanout {
			target := spec.Target{Host: fmt.Sprint("gpu", n)}
			mesh.PeerLabels[target] = map[string]string{"rack": fmt.Sprint("r", n/count%2)}
			c.Add(name, onPort(module.Spec, n%count), target).Observe(spec.Result{RTT: spec.NewRoundTrips([]time.Duration{time.Microsecond})})
		}
	}
	c.SetMesh(mesh)
	monitor.Judge(time.Now())
	return c
}

// wire gives each port a map's row, an inventory and a physical layer.
func wire(monitor *fabric.Monitor, ports []spec.Port) {
	wiring := map[spec.PortID]fabric.Wiring{}
	for _, p := range ports {
		wiring[p.PortID] = fullWiring(time.Now())
		for _, ago := range []time.Duration{70 * time.Second, time.Minute, 0} {
			monitor.ReadPhysical(p.PortID, fullReading(), time.Now().Add(-ago))
		}
	}
	monitor.SetWiring(wiring, fabric.CableSources{InventoryTime: time.Now()})
}

// cableSeries counts what the cables of some ports add to the full profile.
func cableSeries(t *testing.T, ports int) int {
	t.Helper()
	cabled := regexp.MustCompile(`^fabric_(inventory_|device_|port_(cable|location|settings|neighbour|module|fec|bit|crc|symbol)_)`)
	return series(t, slices.DeleteFunc(gather(t, healthyPairs(ports)), func(f *dto.MetricFamily) bool { return !cabled.MatchString(f.GetName()) }))
}

func troubledPairs(ports int) *pairs.Collector {
	c, defaults := pairs.New(), config.Default()
	mesh := pairs.Mesh{Host: "a", Ports: spec.Some(ports), Sources: []pairs.Source{{Kind: "static"}}}
	for name, module := range defaults.Modules {
		mesh.Modules = append(mesh.Modules, pairs.Module{Name: name, Spec: module.Spec, Scheduled: true})
		for n := range ports * defaults.Peers.Fanout {
			r := fullResult(fmt.Sprint("gpu", n))
			pair := c.Add(name, onPort(module.Spec, n%ports), spec.Target{Host: r.Peer})
			for _, reason := range []spec.Reason{spec.AgentUnreachable, spec.NoAnswer, spec.PortDown} {
				pair.Observe(spec.Result{Failure: spec.Fail(reason, spec.SidePeer, "It failed.")})
			}
			if r.Failure, r.Unjudged = nil, ""; module.Spec.Test != spec.Ping {
				r.Pings = nil
			}
			pair.Observe(r)
		}
	}
	c.SetMesh(mesh)
	return c
}

// mlx5Statistics has mlx5_core's flow-control statistics, with PFC on for every priority.
func mlx5Statistics() map[string]uint64 {
	stats := map[string]uint64{"tx_pause_storm_warning_events": 0, "tx_pause_storm_error_events": 0}
	for _, direction := range []string{"rx", "tx"} {
		for _, name := range []string{"pause_ctrl_phy", "global_pause_duration", "discards_phy"} {
			stats[direction+"_"+name] = 0
		}
		for priority := range 8 {
			for _, name := range []string{"%s_prio%d_pause", "%s_prio%d_pause_duration"} {
				stats[fmt.Sprintf(name, direction, priority)] = 0
			}
			stats[fmt.Sprintf("rx_prio%d_discards", priority)] = 0
		}
	}
	return stats
}

// series counts as Prometheus does: each bucket and quantile is one.
func series(t *testing.T, families []*dto.MetricFamily) (n int) {
	t.Helper()
	var text strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&text, family)
		must(t, err)
	}
	for line := range strings.Lines(text.String()) {
		if line[0] != '#' {
			n++
		}
	}
	return n
}
