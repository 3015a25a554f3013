package agent_test

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/fabric-exporter/fabric_exporter/collector/agent"
	"github.com/fabric-exporter/fabric_exporter/collector/result"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestEveryFigureHasItsSeries(t *testing.T) {
	port := spec.PortID{Device: "mlx5_0", Number: 1}
	stats := probe.Stats{
		Sessions: 2, Pollers: 3, Overdue: 4, Memory: 5, Initiated: 6, Answered: 7, TrafficBytes: 8, PingsAnswered: 9, Stalls: 10, Paused: true,
		Refused:    map[spec.Reason]uint64{spec.Version: 11},
		Budget:     map[spec.PortID]time.Duration{port: 12 * time.Second, {Device: "eth0"}: 13 * time.Second},
		PortEvents: map[spec.PortID]probe.PortEvents{port: {Down: 14, Up: 15}},
	}
	c := prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) {
		if err := agent.New(func() probe.Stats { return stats }).Update(t.Context(), ch); err != nil {
			t.Error(err)
		}
	})
	var text strings.Builder
	if err := result.WriteText(&text, c); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(`exporter_active_sessions 2
exporter_pollers 3
exporter_overdue_workers 4
exporter_session_memory_bytes 5
exporter_sessions_total{role="initiator"} 6
exporter_sessions_total{role="responder"} 7
exporter_traffic_bytes_total 8
exporter_pings_answered_total 9
exporter_stalls_total 10
exporter_paused 1
exporter_refused_total{reason="denied"} 0
exporter_refused_total{reason="version"} 11
exporter_bandwidth_budget_seconds{device="mlx5_0",port="1"} 12
exporter_bandwidth_budget_seconds{device="eth0",port=""} 13
port_events_total{device="mlx5_0",event="down",port="1"} 14
port_events_total{device="mlx5_0",event="up",port="1"} 15
port_events_total{device="mlx5_0",event="readdressed",port="1"} 0
`) {
		if !strings.Contains(text.String(), "\nfabric_"+line) {
			t.Errorf("missing: fabric_%s", line)
		}
	}
	if problems, err := testutil.CollectAndLint(c); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
}
