//go:build lab

package verbslab_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

func (p pair) hardening(t *testing.T) {
	t.Run("removal under libfabric", p.removalUnderLibfabric)
	t.Run("clock", p.clock)
	t.Run("address", p.address)
}

// The verbs provider holds every device open, also one that its test does not use.
func (p pair) removalUnderLibfabric(t *testing.T) {
	running := p.a.MustStart(t, "exec fabric_exporter probe b --transport ofi --duration 25s --timeout 60s --json")
	rig.Await(t, p.b.URL()+"/metrics", "the session", func(m rig.Metrics) bool { return m.Is(1, "fabric_exporter_active_sessions") })
	start := time.Now()
	p.b.MustRun(t, "timeout 20 rdma link delete rxe1")
	t.Logf("the removal took %s", time.Since(start))
	_ = running.Wait(t.Context()) // its result says how it ended
	rig.Results(t, running.Output())[0].Failed(t, spec.NoDevice, spec.SidePeer)
	p.b.MustRun(t, "rdma link add rxe1 type rxe netdev eth1")
	rig.Await(t, p.a.URL()+"/probe?target=b&device=rxe1", "probing to resume", func(m rig.Metrics) bool { return m.Is(1, "probe_success") })

	p.b.configure(t, "exclude_devices: [rxe1]")
	running = p.a.MustStart(t, fmt.Sprintf("exec fabric_exporter probe b --transport ofi --peer-address %s --timeout 60s --json", p.b.Addr(1)))
	_ = running.Wait(t.Context())
	rig.Results(t, running.Output())[0].Failed(t, spec.NoDevice, spec.SidePeer, "exclude_devices")
}

// Each guest's clock leaps by an hour, forth and back, several times during every test.
func (p pair) clock(t *testing.T) {
	const leaps = `trap 'stop=1' TERM; set +e
		until [ "$stop" ]; do date -s '+1 hour'; sleep 0.2; date -s '-1 hour'; sleep 0.2; done`
	p.a.configure(t, peers+"exclude_devices: [rxe1]\nmodules: {ping: {test: ping, interval: 50ms}}")
	before := p.await(t, "pings", func(m rig.Metrics) bool { return m.Is(1, "fabric_probe_success") })
	for _, h := range []*host{p.a, p.b} {
		h.MustStart(t, leaps)
	}
	for _, query := range []string{"test=read_lat", "transport=tcp", "transport=rds&test=send_lat", "test=send_bw&transport=ud"} {
		m := p.pass(t, query+"&duration=1s")
		rig.Within(t, query+": the duration", m.Sum("probe_duration_seconds"), 1, 30)
		if rate := m.Values("probe_messages_per_second"); len(rate) > 0 {
			rig.Within(t, query+": the rate", rate[0], 3, 1e6)
			continue
		}
		var longest float64
		if _, err := fmt.Sscanf(m.Grep(`probe_rtt_seconds{quantile="1"}`), `probe_rtt_seconds{quantile="1"} %g`, &longest); err != nil {
			t.Fatal(err)
		}
		rig.Within(t, query+": the longest round trip", longest, 1e-5, 30)
	}
	after := p.await(t, "more pings", func(m rig.Metrics) bool { return rise(before, m, "fabric_probe_pings_total") >= 20 })
	rig.Equal(t, "the pings lost", rise(before, after, lost), 0)
	rig.Within(t, "the pings' round trip", after.Sum("fabric_probe_rtt_seconds"), 1e-5, 30)
}

func (p pair) address(t *testing.T) {
	const move = "ip addr del %s/24 dev eth1; ip addr add %s/24 dev eth1"
	was := p.b.Addr(1)
	for _, to := range []fmt.Stringer{was.Next().Next().Next(), was} {
		p.b.MustRun(t, fmt.Sprintf(move, "$(ip -4 -o addr show eth1 | grep -oP 'inet \\K[0-9.]+')", to))
		rig.Await(t, p.a.URL()+"/probe?target=b&device=rxe1&iterations=3", "probing at "+to.String(), func(m rig.Metrics) bool { return m.Is(1, "probe_success") })
	}
}
