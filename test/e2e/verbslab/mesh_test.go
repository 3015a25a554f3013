//go:build lab

package verbslab_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

const peers = "peers: {static: [a, b]}\n"

func (p pair) await(t *testing.T, what string, done func(rig.Metrics) bool) rig.Metrics {
	t.Helper()
	return rig.Await(t, p.a.URL()+"/metrics?collect[]=probes", what, done)
}

// A one-core guest runs one loop at a time, so the modules come a few at once.
func (p pair) schedule(t *testing.T) {
	modules := []string{"test: ping, transport: rds"}
	for _, transport := range []string{"rc", "ud", "rds", "tcp"} {
		modules = append(modules, "test: send_lat, iterations: 5, transport: "+transport, "test: send_bw, iterations: 5, transport: "+transport)
	}
	for _, test := range []string{"write_lat", "write_bw", "read_lat", "read_bw"} {
		modules = append(modules, "iterations: 5, test: "+test)
	}
	for some := range slices.Chunk(modules, 5) {
		t.Run("", func(t *testing.T) {
			config := peers + "exclude_devices: [rxe1]\nmodules:\n"
			for i, module := range some {
				config += fmt.Sprintf("  m%d: {interval: 2s, %s}\n", i, module)
			}
			p.a.configure(t, config)
			p.await(t, config, func(m rig.Metrics) bool { return m.Sum("fabric_probe_success", "peer=b") == float64(len(some)) })
			p.a.metrics(t).Promtool(t)
		})
	}
}

// settled waits until n more pings have settled on the first rail, and returns the scrapes before and after.
func (p pair) settled(t *testing.T, n float64) (before, after rig.Metrics) {
	t.Helper()
	before = p.await(t, "pings", func(m rig.Metrics) bool { return len(m.Values("fabric_probe_pings_total")) == 4 })
	return before, p.await(t, "more pings", func(m rig.Metrics) bool { return rise(before, m, "fabric_probe_pings_total", rail0) >= n })
}

const (
	rail0, rail1 = "device=rxe0", "device=rxe1"
	lost         = "fabric_probe_pings_lost_total"
)

func rise(before, after rig.Metrics, name string, labels ...string) float64 {
	return after.Sum(name, labels...) - before.Sum(name, labels...)
}

func (p pair) healthy(t *testing.T) rig.Metrics {
	t.Helper()
	p.settled(t, 1)
	return p.await(t, "health", func(m rig.Metrics) bool {
		return m.Sum("fabric_probe_success") == 2 && m.Is(0, "fabric_probe_paths_failing")
	})
}

func (p pair) mesh(t *testing.T) {
	p.a.configure(t, peers+"modules: {ping: {test: ping, interval: 20ms}}\n")
	p.healthy(t)

	t.Run("loss on one rail", func(t *testing.T) {
		p.b.MustInject(t, 0, lab.LossIn(lab.RDMATraffic, 5))
		p.settled(t, 60)
		before, after := p.settled(t, 700)
		n := rise(before, after, "fabric_probe_pings_total", rail0)
		share, sigma := rise(before, after, lost, rail0)/n, math.Sqrt(0.05*0.95/n)
		t.Logf("%.1f%% of %.0f pings were lost", share*100, n)
		rig.Within(t, "the loss", share, 0.05-4.5*sigma, 0.05+5*sigma)
		rig.Equal(t, "the other rail's loss", after.Sum(lost, rail1), 0)
	})

	t.Run("MTU black hole", func(t *testing.T) {
		before := p.healthy(t)
		p.b.MustInject(t, 0, lab.MTUBlackHole(lab.RDMATraffic, 600))
		after := p.await(t, "loss", func(m rig.Metrics) bool { return rise(before, m, lost, rail0, "size=mtu") > 50 })
		rig.Equal(t, "the small pings lost", rise(before, after, lost, "size=small"), 0)
		rig.Equal(t, "the verdicts", after.Is(0, "fabric_probe_success", rail0) && after.Is(0, "fabric_probe_paths_failing"), true)
	})

	t.Run("one flow", func(t *testing.T) {
		var qps []struct {
			Number uint32 `json:"lqpn"`
			Comm   string
		}
		if err := json.Unmarshal([]byte(p.a.MustRun(t, "rdma -j resource show qp link rxe0/1 type UD")), &qps); err != nil {
			t.Fatal(err)
		}
		last := qps[len(qps)-1] // the first receives, and each of the others sends one flow
		rig.Equal(t, "the QP's owner", strings.HasPrefix(last.Comm, "fabric_exporter"), true)
		p.b.MustInject(t, 0, lab.DropFlow(lab.SourcePort(last.Number)))
		p.await(t, "one failing path", func(m rig.Metrics) bool {
			return m.Is(1, "fabric_probe_paths_failing", rail0) && m.Is(0, "fabric_probe_paths_failing", rail1)
		})
	})

	t.Run("trouble with an agent", func(t *testing.T) {
		before := p.healthy(t)
		mend := p.b.MustInject(t, 0, lab.DropTCPPort(lab.ExporterPort))
		_, during := p.settled(t, 100)
		rig.Equal(t, "without control, the verdicts", during.Sum("fabric_probe_success"), 2)
		mend()

		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
			if err := p.b.daemon.Signal(t.Context(), signal); err != nil {
				t.Fatal(err)
			}
			if signal == syscall.SIGSTOP {
				time.Sleep(5 * time.Second)
				rig.Equal(t, "whether a frozen peer is unreachable", p.a.metrics(t).Is(0, "fabric_peer_unreachable"), true)
			}
		}
		p.settled(t, 100)
		p.b.stop(t)
		p.b.start(t)
		_, after := p.settled(t, 200)
		rig.Equal(t, "the loss", rise(before, after, lost), 0)
		rig.Equal(t, "the faults", rise(before, after, "fabric_port_probe_failures_total"), 0)
	})

	t.Run("a link goes down", func(t *testing.T) {
		mend := p.a.MustInject(t, 1, lab.LinkDown())
		p.await(t, "port_down", func(m rig.Metrics) bool {
			return m.Is(0, "fabric_probe_success", rail1) && m.Sum("fabric_probe_failures_total", rail1, "reason=port_down", "side=local") > 0
		})
		mend()
		p.healthy(t)
		rig.Within(t, "the flaps", p.a.metrics(t).Sum("fabric_port_events_total", rail1, "event=down"), 1, 3)
	})
}

func (p pair) powerOff(t *testing.T) {
	p.a.configure(t, peers) // the default modules
	before := p.await(t, "both modules on both rails", func(m rig.Metrics) bool { return m.Sum("fabric_probe_success") == 4 })
	p.b.PowerOff()
	after := p.await(t, "an unreachable host", func(m rig.Metrics) bool {
		return m.Is(1, "fabric_peer_unreachable", "peer=b") && len(m.Values("fabric_probe_success", "module=ping")) == 0
	})
	rig.Equal(t, "the loss", rise(before, after, lost), 0)
}
