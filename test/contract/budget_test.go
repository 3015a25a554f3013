package contract_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/fabric-exporter/fabric_exporter/collector/pairs"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/nic"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// TestSeriesBudget adds up /metrics of a host with 8 RoCE ports and the default configuration. No two
// ports share a peer, and every pair has failed in three ways and has had every kind of odd reply.
// A real daemon reads the ports' files. The rest is fed to its collectors, which spares 64 more daemons.
func TestSeriesBudget(t *testing.T) {
	const ports, budget = 8, 4000
	tree := sysfstest.ConnectX7(t, ports)
	for n := range ports {
		for _, counter := range strings.Fields("np_cnp_sent np_ecn_marked_roce_packets rp_cnp_handled rp_cnp_ignored req_rnr_retries_exceeded req_transport_retries_exceeded") {
			tree.Write(fmt.Sprintf("class/infiniband/mlx5_%d/ports/1/hw_counters/%s", n, counter), "1\n")
		}
	}
	scrape := rig.Scrape(t, serve(t, tree.Root).URL("/metrics"))
	rig.Equal(t, "the ports that the daemon read", len(scrape.Values("fabric_port_cnps_sent_total")), ports)
	probes, agent := gather(t, troubledPairs(ports)), busyAgent(t, ports)
	daemon := slices.DeleteFunc(parse(t, strings.NewReader(scrape.Text)), func(f *dto.MetricFamily) bool {
		same := func(other *dto.MetricFamily) bool { return other.GetName() == f.GetName() }
		return slices.ContainsFunc(probes, same) || slices.ContainsFunc(agent, same) && !strings.HasPrefix(f.GetName(), "fabric_collector_")
	})
	const resources = 7 // qp, cq, mr, pd, srq, cm_id and ctx
	const verdicts = 8  // whether it is healthy, its incidents, and its pings and losses in three directions
	parts := []int{series(t, probes) + ports*verdicts, series(t, daemon), series(t, agent), ports * len(nic.Pauses(mlx5Statistics())), ports * resources}
	total := 0
	for _, n := range parts {
		total += n
	}
	t.Logf("%d series: %d of probes, %d of ports and the process, %d of the agent, %d of pauses and %d of resources", total, parts[0], parts[1], parts[2], parts[3], parts[4])
	if total > budget || parts[0] < 2000 {
		t.Errorf("%d series, and the budget is %d", total, budget)
	}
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
