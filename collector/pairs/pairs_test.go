package pairs

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const us = time.Microsecond

func target(host string) spec.Target { return spec.Target{Host: host, Port: spec.DefaultPort} }

func onPort(test spec.Test, device string) spec.Spec {
	return spec.Spec{Test: test, Transport: test.Transports()[0], Path: spec.Path{Device: spec.Some(device), Port: spec.Some(1)}}
}

func passed(peer string, samples ...time.Duration) spec.Result {
	return spec.Result{Peer: peer, Route: spec.Route{PeerDevice: "p0", PeerPort: 1}, RTT: spec.NewRoundTrips(samples)}
}

func pinged(peer string, samples ...time.Duration) spec.Result {
	r, n := passed(peer, samples...), uint64(len(samples))
	r.Route.Clock = spec.ClockSoftware
	r.Pings = &spec.Pings{Small: spec.Loss{Sent: n}, MTU: spec.Loss{Sent: n}, HostDelay: spec.NewRoundTrips([]time.Duration{30 * us})}
	return r
}

func failed(reason spec.Reason, side spec.Side) spec.Result {
	return spec.Result{Failure: spec.Fail(reason, side, "advice")}
}

// scrape returns the sample lines, having checked that they are consistent and pass promlint.
func scrape(t *testing.T, c *Collector) []string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	if problems, err := promlint.NewWithMetricFamilies(families).Lint(); err != nil || len(problems) > 0 {
		t.Fatal(problems, err)
	}
	var text strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			t.Fatal(err)
		}
	}
	return slices.DeleteFunc(strings.Split(text.String(), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
}

// expect compares the lines that start with fabric_ and prefix. Each wanted line leaves both out.
func expect(t *testing.T, c *Collector, prefix string, want ...string) {
	t.Helper()
	var got []string
	for _, line := range scrape(t, c) {
		if rest, ok := strings.CutPrefix(line, "fabric_"+prefix); ok {
			got = append(got, rest)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("fabric_%s:\n%s\nwant:\n%s", prefix, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

const toB = `{device="d0",module="m",peer="b",peer_device="p0",peer_port="1",port="1"`

func TestVerdicts(t *testing.T) {
	c := New()
	p := c.Add("m", onPort(spec.ReadLat, "d0"), target("b"))
	expect(t, c, "probe_")
	expect(t, c, `port_probe_failures_total{device="d0",port="1",reason="no_`, `answer"} 0`, `path"} 0`)

	p.Observe(passed("b", 2*us, 4*us, 9*us))
	for _, reason := range []spec.Reason{spec.Busy, spec.Paused} {
		p.Observe(failed(reason, spec.SidePeer))
	}
	expect(t, c, "probe_success", toB+"} 1")
	expect(t, c, "probe_rtt_seconds", toB+`,quantile="0.5"} 4e-06`, toB+`,quantile="0.99"} 9e-06`, "_sum"+toB+"} 1.5e-05", "_count"+toB+"} 3")
	expect(t, c, `probe_rtt_distribution_seconds_bucket{device="d0",module="m",port="1",le="5e-06"}`, " 2")

	p.Observe(failed(spec.NoAnswer, spec.SidePath))
	expect(t, c, "probe_success", toB+"} 0")
	expect(t, c, "probe_rtt_seconds", "_sum"+toB+"} 1.5e-05", "_count"+toB+"} 3")
	expect(t, c, `port_probe_failures_total{device="d0",port="1",reason="no_`, `answer"} 1`, `path"} 0`)

	p.Observe(failed(spec.AgentUnreachable, spec.SidePeer))
	expect(t, c, "probe_success")
	expect(t, c, "probe_runs_total", toB+"} 5")
	expect(t, c, "probe_failures_total"+toB, `,reason="agent_unreachable",side="peer"} 1`, `,reason="busy",side="peer"} 1`,
		`,reason="no_answer",side="path"} 1`, `,reason="paused",side="peer"} 1`)

	p.Remove()
	p.Remove()
	p.Observe(passed("b", us))
	expect(t, c, "")
}

func TestAVerdictDoesNotOutliveRunsThatGiveWay(t *testing.T) {
	c := New()
	p := c.Add("m", onPort(spec.ReadLat, "d0"), target("b"))
	p.Observe(passed("b", 2*us))
	for range 1000 {
		p.Observe(failed(spec.Busy, spec.SideLocal))
	}
	expect(t, c, "probe_success")
	expect(t, c, "probe_rtt_seconds", "_sum"+toB+"} 2e-06", "_count"+toB+"} 1")
	p.Observe(passed("b", 2*us))
	expect(t, c, "probe_success", toB+"} 1")
}

func TestBandwidth(t *testing.T) {
	c := New()
	p, r := c.Add("m", onPort(spec.WriteBW, "d0"), target("b")), passed("b")
	r.Throughput, r.Start, r.Elapsed, r.Unjudged = &spec.Throughput{BytesPerSecond: 5e10}, time.Unix(1000, 0), time.Second, "too short"
	p.Observe(r)
	p.Observe(failed(spec.Busy, spec.SideLocal))
	expect(t, c, "probe_bandwidth_bytes_per_second", toB+"} 5e+10")
	expect(t, c, "probe_last_run_timestamp_seconds", toB+"} 1001")
	expect(t, c, "probe_unjudged", toB+"} 1")
	expect(t, c, "probe_rtt")
	p.Observe(failed(spec.NoAnswer, spec.SidePath))
	expect(t, c, "probe_bandwidth")
}

func TestPings(t *testing.T) {
	c := New()
	p := c.Add("m", onPort(spec.Ping, "d0"), target("b"))
	p.Observe(pinged("b", 3*us))
	expect(t, c, "probe_replies")
	r := pinged("b", 5*us, 7*us)
	r.Pings.MTU.Lost, r.Pings.Late, r.Pings.Duplicate, r.Pings.Damaged, r.Pings.PathsFailing = 2, 1, 2, 3, 4
	p.Observe(r)
	expect(t, c, "probe_pings", "_lost_total"+toB+`,size="mtu"} 2`, "_lost_total"+toB+`,size="small"} 0`, "_total"+toB+`,size="mtu"} 3`, "_total"+toB+`,size="small"} 3`)
	expect(t, c, "probe_replies_", "damaged_total"+toB+"} 3", "duplicate_total"+toB+"} 2", "late_total"+toB+"} 1")
	expect(t, c, "probe_paths_failing", toB+"} 4")
	expect(t, c, `probe_clock_info{clock="software",`, toB[1:]+"} 1")
	expect(t, c, "probe_host_delay_seconds"+toB+`,quantile="0.5"}`, " 3e-05")
	median := "probe_rtt_seconds" + toB + `,quantile="0.5"}`
	expect(t, c, median, " 5e-06")

	for _, rtt := range []time.Duration{us, 8 * us} {
		for range 20 {
			p.Observe(pinged("b", slices.Repeat([]time.Duration{rtt}, 5)...))
		}
	}
	expect(t, c, median, " 8e-06")
	for range 30 {
		p.Observe(pinged("b"))
	}
	expect(t, c, median)
	p.Observe(failed(spec.AgentUnreachable, spec.SidePeer))
	expect(t, c, "probe_paths_failing")
}

func TestRDSAndTCPLabels(t *testing.T) {
	c := New()
	r := pinged("", us)
	r.Route, r.Pings.HostDelay = spec.Route{Local: netip.MustParseAddr("192.0.2.1"), Remote: netip.MustParseAddr("192.0.2.2")}, nil
	c.Add("r", spec.Spec{Test: spec.Ping, Transport: spec.RDSSocket}, target("listed")).Observe(r)
	r.Peer, r.Pings = "b", nil
	c.Add("t", spec.Spec{Test: spec.SendLat, Transport: spec.TCP}, target("listed")).Observe(r)
	rds := `{local="192.0.2.1",module="r",peer="b",remote="192.0.2.2",`
	expect(t, c, "probe_success", `{module="t",peer="b"} 1`, rds+`tos="0"} 1`)
	expect(t, c, "probe_pings_total", rds+`size="small",tos="0"} 1`)
	expect(t, c, "probe_paths")
	expect(t, c, "port_")
}

func TestLabelsAreLearntAndKept(t *testing.T) {
	c := New()
	p := c.Add("m", onPort(spec.ReadLat, "d0"), target("192.0.2.2"))
	p.Observe(failed(spec.AgentUnreachable, spec.SidePeer))
	expect(t, c, "probe_runs_total", `{device="d0",module="m",peer="192.0.2.2",port="1"} 1`)
	p.Observe(passed("b", us))
	p.Observe(failed(spec.AgentUnreachable, spec.SidePeer))
	expect(t, c, "probe_failures_total", toB+`,reason="agent_unreachable",side="peer"} 2`)

	moved := passed("b", us)
	moved.Route.PeerPort = 2
	p.Observe(moved)
	expect(t, c, "probe_runs_total", `{device="d0",module="m",peer="b",peer_device="p0",peer_port="2",port="1"} 1`)
	moved.Peer = "c\xff"
	p.Observe(moved)
	expect(t, c, "probe_runs_total", `{device="d0",module="m",peer="c`+"\ufffd"+`",peer_device="p0",peer_port="2",port="1"} 1`)
}

func TestTwoNamesForOneHost(t *testing.T) {
	c := New()
	first, second := c.Add("m", onPort(spec.ReadLat, "d0"), target("b")), c.Add("m", onPort(spec.ReadLat, "d0"), target("b-ib"))
	for _, p := range []*Pair{second, second, first} {
		p.Observe(passed("b", us))
	}
	expect(t, c, "probe_runs_total", toB+"} 1")
	expect(t, c, "peer_", `info{peer="b"} 1`, `unreachable{peer="b"} 0`)
	first.Remove()
	expect(t, c, "probe_runs_total", toB+"} 2")
}

func TestPeerWithoutTheRail(t *testing.T) {
	c := New()
	c.SetMesh(Mesh{Modules: []Module{{Name: "m", Spec: onPort(spec.ReadLat, "d0"), Scheduled: true}}})
	p := c.Add("m", onPort(spec.ReadLat, "d0"), target("b"))
	for _, reason := range []spec.Reason{spec.AgentUnreachable, spec.NoDevice, spec.AgentUnreachable} {
		p.Observe(failed(reason, spec.SidePeer))
	}
	expect(t, c, "probe_")
	expect(t, c, "peer_")
	expect(t, c, "mesh_pairs", `{module="m"} 0`)
	p.Observe(passed("b", us))
	expect(t, c, "probe_runs_total", toB+"} 1")
}

func TestUnreachable(t *testing.T) {
	c := New()
	ping, read := c.Add("p", onPort(spec.Ping, "d0"), target("b")), c.Add("r", onPort(spec.ReadLat, "d0"), target("b"))
	silent := failed(spec.AgentUnreachable, spec.SidePeer)
	silent.Unreachable = true
	for _, step := range []struct {
		pair   *Pair
		result spec.Result
		want   []string
	}{
		{read, failed(spec.Resolve, spec.SidePeer), nil},
		{ping, pinged("b", us), []string{"0"}},
		{read, silent, []string{"0"}}, // only the control network is down
		{ping, silent, []string{"1"}},
		{read, failed(spec.Busy, spec.SideLocal), []string{"1"}},
		{ping, failed(spec.AgentUnreachable, spec.SidePeer), []string{"0"}}, // it refuses the connection
		{read, passed("b", us), []string{"0"}},
		{ping, silent, []string{"1"}}, // an older success does not hide it
	} {
		step.pair.Observe(step.result)
		expect(t, c, `peer_unreachable{peer="b"} `, step.want...)
	}
}

func TestMesh(t *testing.T) {
	c := New()
	for _, host := range []string{"b", "c", "d"} {
		c.Add("m", spec.Spec{Test: spec.SendLat, Transport: spec.TCP}, target(host)).Observe(passed(host, us))
	}
	expect(t, c, "peer_info", `{peer="b"} 1`, `{peer="c"} 1`, `{peer="d"} 1`)
	marked := onPort(spec.WriteBW, "d0")
	marked.DSCP = spec.Some(26)
	c.SetMesh(Mesh{
		Host: "a", HostLabels: map[string]string{"rack": "r1"}, Listed: true, Peers: 3, Ports: spec.Some(0), NoPorts: spec.Unsupported,
		PeerLabels: map[spec.Target]map[string]string{
			target("b"): {"rack": "r1", "gpu-Type": "x", "gpu.type": "y", "__meta_x": "z", "empty": ""},
			target("c"): {"rack": "r2"},
		},
		Modules: []Module{{"bw", marked, false}, {"m", spec.Spec{Test: spec.Ping, Transport: spec.RDSSocket}, true}},
		Sources: []Source{{Kind: "dns", Name: "x", Targets: 3, Failures: 2}},
	})
	expect(t, c, "host_info", `{host_rack="r1",peer="a"} 1`)
	expect(t, c, "peer_info", `{peer="d"} 1`, `{peer="c",peer_rack="r2"} 1`, `{peer="b",peer_gpu_type="x",peer_rack="r1"} 1`)
	expect(t, c, `probe_success{module="m",`, `peer="d"} 1`, `peer="b",scope="rack"} 1`, `peer="c",scope="cross_rack"} 1`)
	expect(t, c, "module_info", `{module="m",test="ping",transport="rds"} 1`, `{dscp="26",module="bw",service_level="0",size="65536",test="write_bw",transport="rc"} 1`)
	expect(t, c, "mesh_", "host_listed 1", `no_ports_info{reason="unsupported"} 1`, `pairs{module="m"} 3`, "peers 3", "ports 0")
	expect(t, c, "discovery_", `failures_total{kind="dns",source="x"} 2`, `success{kind="dns",source="x"} 0`, `targets{kind="dns",source="x"} 3`)
}
