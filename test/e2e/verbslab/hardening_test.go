//go:build lab

package verbslab_test

import (
	"fmt"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

func (p pair) hardening(t *testing.T) {
	t.Run("removal in time", p.removalInTime)
	t.Run("exclusion from libfabric", p.exclusionFromLibfabric)
	t.Run("clock", p.clock)
	t.Run("address", p.address)
}

// removeRail takes guest b's second device away, within 5 s. Its result puts it back.
func (p pair) removeRail(t *testing.T, while string) (restore func()) {
	t.Helper()
	var took float64
	output := p.b.MustRun(t, "TIMEFORMAT=%R; { time timeout 20 rdma link delete rxe1; } 2>&1")
	if _, err := fmt.Sscan(output, &took); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Logf("%s, the removal took %.2f s", while, took)
	rig.Within(t, while+", the seconds that the removal took", took, 0, 5)
	rig.Equal(t, "the ports in a scrape", len(p.b.metrics(t).Values("fabric_port_up")), 1)
	return func() { p.b.MustRun(t, "rdma link add rxe1 type rxe netdev eth1") }
}

func (p pair) awaitRail(t *testing.T) {
	t.Helper()
	rig.Await(t, p.a.URL()+"/probe?target=b&device=rxe1&iterations=3", "probing to resume", func(m rig.Metrics) bool { return m.Is(1, "probe_success") })
}

// inSession starts a long probe, and returns a function that waits for its result.
func (p pair) inSession(t *testing.T, flags string) (running *lab.Process, result func() rig.Result) {
	t.Helper()
	running = p.a.MustStart(t, "exec fabric_exporter probe b --duration 25s --timeout 60s --json "+flags)
	rig.Await(t, p.b.URL()+"/metrics", "the session", func(m rig.Metrics) bool { return running.Exited() || m.Is(1, "fabric_exporter_active_sessions") })
	if running.Exited() {
		t.Fatal(running.Output())
	}
	return running, func() rig.Result {
		_ = running.Wait(t.Context()) // its result says how it ended
		return rig.Results(t, running.Output())[0]
	}
}

func (p pair) removalInTime(t *testing.T) {
	p.awaitRail(t)
	p.removeRail(t, "idle")()
	p.awaitRail(t)
	// The verbs provider holds every device open, also one that its test does not use.
	for _, flags := range []string{"--device rxe1 --test send_lat --qp-timeout 14", "--transport ofi"} {
		_, result := p.inSession(t, flags)
		restore := p.removeRail(t, "with "+flags)
		result().Failed(t, spec.NoDevice, spec.SidePeer)
		restore()
		p.awaitRail(t)
	}
}

// The daemon does not watch an excluded device, so a helper that had it open would hold its removal up.
func (p pair) exclusionFromLibfabric(t *testing.T) {
	t.Cleanup(func() { p.awaitRail(t) })
	p.b.configure(t, "exclude_devices: [rxe1]")
	output, _ := p.a.Run(t.Context(), fmt.Sprintf("fabric_exporter probe b --transport ofi --peer-address %s --timeout 60s --json", p.b.Addr(1)))
	rig.Results(t, output)[0].Failed(t, spec.NoDevice, spec.SidePeer, "exclude_devices")

	running, _ := p.inSession(t, "--transport ofi")
	open := p.b.MustRun(t, "ls -l /proc/$(pgrep -x fabric_ofi)/fd | grep -o 'uverbs[0-9]*' | sort -u | xargs -I{} cat /sys/class/infiniband_verbs/{}/ibdev")
	rig.Equal(t, "the devices that the helper has open", open, "rxe0\n")
	if err := running.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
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
