//go:build lab

package verbslab_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

const received = "fabric_port_receive_packets_total"

// packets reads, from the kernel and not from the product, what a guest's first port has received.
func packets(t *testing.T, h *host) float64 {
	t.Helper()
	return float64(h.MustHWCounters(t, 0)["rcvd_pkts"])
}

// count counts the packets that come to a guest on the first rail, until the test ends.
func count(t *testing.T, h *host, match string) func() float64 {
	t.Helper()
	counter, err := h.CountPackets(t.Context(), 0, match)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = counter.Close(h.owner.Context()) }) // one that stayed would only count
	return func() float64 {
		n, err := counter.Packets(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return float64(n)
	}
}

// The transport header follows UDP's. Its first three bits are the service, and bytes 5 to 7 the destination's QP.
const (
	service           = "udp dport 4791 @th,64,3 "
	connectionManager = "udp dport 4791 @th,104,24 1"
)

func (p pair) matrix(t *testing.T) {
	counters := map[string]func() float64{"rc": count(t, p.b, service+"0"), "uc": count(t, p.b, service+"1"), "ud": count(t, p.b, service+"3")}
	sent := map[string]float64{}
	before := packets(t, p.b)
	for _, cell := range cells("") {
		m := p.pass(t, cell+"&verify=true&iterations=30")
		sent[cell[len(cell)-2:]] += 30
		if strings.Contains(cell, "_lat") {
			rig.Within(t, cell+": the round trip", m.Sum("probe_rtt_seconds"), 1e-5, 1)
		} else {
			rig.Within(t, cell+": the bandwidth", m.Sum("probe_bandwidth_bytes_per_second"), 100, 1e9)
		}
		p.pass(t, cell)
	}
	for name, counter := range counters {
		rig.Within(t, "the packets of "+name, counter(), sent[name], 1e9)
	}
	rig.Within(t, "the device's packets", packets(t, p.b)-before, float64(30*len(cells(""))), 1e9)

	before = packets(t, p.b)
	p.pass(t, "transport=tcp&verify=true")
	p.pass(t, "transport=tcp&test=send_bw&verify=true").Promtool(t)
	rig.Equal(t, "the device's packets for tcp", packets(t, p.b), before)
	p.pass(t, "test=read_lat").Promtool(t)
}

func (p pair) options(t *testing.T) {
	for _, query := range []string{
		"test=atomic_lat&atomic=cmp_swap", "test=atomic_bw&atomic=cmp_swap&qps=2",
		"test=read_lat&rdma_cm=true", "test=send_bw&rdma_cm=true&qps=3&size=4096&bidirectional=true", "test=write_lat&rdma_cm=true&device=rxe1",
		"test=send_lat&events=true", "test=read_bw&events=true", "test=send_bw&transport=ud&events=true&srq=true&qps=2",
		"test=write_bw&qps=4&post_list=4&size=2048&cq_moderation=4", "test=send_bw&inline=64&size=64&depth=4&rx_depth=2",
		"test=write_bw&bidirectional=true&size=8k", "test=read_bw&bidirectional=true&size=8k&outstanding_reads=2",
		"test=send_bw&transport=uc&bidirectional=true&size=4k", "test=write_lat&mtu=256&size=1000&flow_label=77&service_level=3",
		"test=write_bw&reversed=true&size=8k", "test=read_bw&reversed=true&size=8k&rdma_cm=true",
	} {
		p.pass(t, query+"&verify=true&iterations=40")
	}

	group := count(t, p.b, "ip daddr 239.0.0.0/8")
	p.pass(t, "test=send_lat&transport=ud&multicast=true&verify=true&iterations=20")
	p.pass(t, "test=send_bw&transport=ud&multicast=true&verify=true&iterations=20")
	rig.Within(t, "the packets to a group", group(), 40, 100)

	requests, replies := count(t, p.b, connectionManager), count(t, p.a, connectionManager)
	p.pass(t, "test=send_bw&rdma_cm=true&qps=3&iterations=3&size=8")
	rig.Within(t, "the connection manager's requests and confirmations", requests(), 6, 20)
	rig.Within(t, "its replies", replies(), 3, 20)

	// Index 0 is the link-local GID, and so takes the probe over IPv6.
	for _, test := range []string{"test=read_lat", "test=send_lat&transport=ud&verify=true", "test=ping"} {
		p.pass(t, test+"&gid_index=0&iterations=10")
	}
}

func (p pair) dscp(t *testing.T) {
	there, back := p.b.MustCountDSCP(t, 0, 26), p.a.MustCountDSCP(t, 0, 26)
	for _, query := range []string{"test=read_lat", "test=send_lat&rdma_cm=true&service_level=3", "test=write_lat&transport=uc", "test=send_lat&transport=ud", "test=ping"} {
		beforeThere, beforeBack := there(), back()
		p.pass(t, query+"&dscp=26&iterations=20")
		rig.Within(t, query+": the marked packets there", float64(there()-beforeThere), 20, 1000)
		rig.Within(t, query+": the marked packets back", float64(back()-beforeBack), 20, 1000)
	}
	before := there()
	p.a.MustRun(t, "fabric_exporter probe b --timeout 60s --test ib_write_bw -F -d rxe0 -p 1 -T 105 -R -D 0.2")
	rig.Within(t, "the packets that perftest's -T marks", float64(there()-before), 64, 1e9)
}

// The least round trip is compared, because other work on the machine can only add to one.
func (p pair) delay(t *testing.T) {
	queries := append(cells("_lat"), "transport=tcp", "test=ping")
	least := func() (seconds []float64) {
		for _, query := range queries {
			text := p.pass(t, query+"&iterations=30").Grep(`probe_rtt_seconds{quantile="0"}`)
			var s float64
			if _, err := fmt.Sscanf(text, `probe_rtt_seconds{quantile="0"} %g`, &s); err != nil {
				t.Fatal(err, text)
			}
			seconds = append(seconds, s)
		}
		return seconds
	}
	before := least()
	p.a.MustInject(t, 0, lab.Delay(lab.AllTraffic, 20*time.Millisecond))
	for i, after := range least() {
		t.Logf("%s: %.1f ms more", queries[i], (after-before[i])*1e3)
		rig.Within(t, queries[i]+": the round trip", after, 0.020, before[i]+0.030)
	}
}

func (p pair) loss(t *testing.T) {
	queries := []string{"test=send_bw&transport=ud", "test=send_bw&transport=uc&size=1024", "test=write_bw&transport=uc&size=1024"}
	for _, query := range queries {
		rig.Equal(t, query+": the loss without a fault", p.pass(t, query+"&iterations=1000").Is(0, "probe_loss_ratio"), true)
	}
	p.b.MustInject(t, 0, lab.LossIn(lab.RDMATraffic, 10))
	for _, query := range queries { // five standard deviations
		loss := p.pass(t, query+"&iterations=1500&verify=true").Sum("probe_loss_ratio")
		t.Logf("%s: %.1f%% lost", query, loss*100)
		rig.Within(t, query+": the loss", loss, 0.061, 0.139)
	}
	rig.Within(t, "the lost exchanges", p.pass(t, "test=send_lat&transport=ud&iterations=250").Sum("probe_loss_ratio"), 0.005, 0.195)
}

func (p pair) counters(t *testing.T) {
	const port = "device=rxe0"
	before := p.b.metrics(t).Sum(received, port)
	p.pass(t, "test=write_bw&iterations=9&size=64KiB") // and one message to warm up, at an MTU of 1024
	rig.Equal(t, "the packets received", p.b.metrics(t).Sum(received, port)-before, 10*64)

	before = p.a.metrics(t).Sum("fabric_port_retransmissions_total", port)
	p.b.MustInject(t, 0, lab.LossIn(lab.RDMATraffic, 5))
	p.pass(t, "test=write_bw&iterations=30&size=16KiB&depth=2&qp_timeout=15&retry_count=7")
	rig.Within(t, "the retransmissions", p.a.metrics(t).Sum("fabric_port_retransmissions_total", port)-before, 1, 1e6)
}

func (p pair) reasons(t *testing.T) {
	mend := p.b.MustInject(t, 0, lab.DropRDMA())
	p.fail(t, "test=read_lat&qp_timeout=12", spec.NoAnswer, spec.SidePath)
	for _, query := range []string{"test=send_lat&transport=ud", "test=read_lat&rdma_cm=true", "test=ping&iterations=4"} {
		p.fail(t, query+"&timeout=5s", spec.NoAnswer, spec.SidePath)
	}
	mend()

	mend = p.b.MustInject(t, 1, lab.LinkDown())
	p.fail(t, "device=rxe1", spec.PortDown, spec.SidePeer)
	mend()
	rig.Await(t, p.a.URL()+"/probe?target=b&device=rxe1", "the port to be back", func(m rig.Metrics) bool { return m.Is(1, "probe_success") })

	output, _ := p.a.Run(t.Context(), "ulimit -l 64; setpriv --reuid 65534 --regid 65534 --clear-groups fabric_exporter probe b --test write_bw -s 1MiB --json")
	rig.Results(t, output)[0].Failed(t, spec.Resources, spec.SideLocal, "64KiB")

	p.b.stop(t)
	p.fail(t, "test=read_lat", spec.AgentUnreachable, spec.SidePeer)
	p.pass(t, "test=ping&transport=rds&iterations=5")

	// It comes back on a host without IPv6.
	p.b.MustRun(t, "sysctl -qw net.ipv6.conf.all.disable_ipv6=1")
	defer p.b.MustRun(t, "sysctl -qw net.ipv6.conf.all.disable_ipv6=0")
	p.b.start(t)
	p.pass(t, "test=read_lat")
	rig.Equal(t, "whether all collectors work", p.b.metrics(t).Is(1, "fabric_collector_success"), true)
}

func (p pair) leaks(t *testing.T) {
	type use struct {
		lab.Resources
		descriptors, goroutines float64
	}
	look := func(h *host) use {
		m := h.metrics(t)
		return use{h.MustResources(t, 0), m.Sum("process_open_fds"), m.Sum("go_goroutines")}
	}
	queries := append(cells(""), "transport=tcp", "test=ping", "test=send_lat&rdma_cm=true", "test=send_lat&events=true", "transport=ud&multicast=true")
	run := func(n int) {
		for i := range n {
			p.pass(t, queries[i%len(queries)]+"&iterations=1")
		}
	}
	run(2) // opens the device and the control connection, which stay
	before := map[*host]use{p.a: look(p.a), p.b: look(p.b)}
	run(200)
	for h, was := range before {
		rig.Eventually(t, func() (bool, string) {
			now := look(h)
			return now.Resources == was.Resources && now.descriptors <= was.descriptors && now.goroutines <= was.goroutines,
				fmt.Sprintf("%s had %+v, and has %+v", h.Name(), was, now)
		})
	}
}

// The kernel holds the removal up for as long as any process has the device open.
func (p pair) removal(t *testing.T) {
	p.pass(t, "device=rxe1&rdma_cm=true")
	running := p.a.MustStart(t, "exec fabric_exporter probe b -d rxe1 --test send_lat -e -D 25s -u 14 --json")
	rig.Await(t, p.b.URL()+"/metrics", "the session", func(m rig.Metrics) bool { return m.Is(1, "fabric_exporter_active_sessions") })
	start := time.Now()
	p.b.MustRun(t, "timeout 20 rdma link delete rxe1")
	t.Logf("the removal took %s", time.Since(start))
	_ = running.Wait(t.Context()) // its result says how it ended
	rig.Results(t, running.Output())[0].Failed(t, spec.NoDevice, spec.SidePeer)
	rig.Equal(t, "the ports", len(p.b.metrics(t).Values("fabric_port_up")), 1)
	p.b.MustRun(t, "rdma link add rxe1 type rxe netdev eth1")
	rig.Await(t, p.a.URL()+"/probe?target=b&device=rxe1", "probing to resume", func(m rig.Metrics) bool { return m.Is(1, "probe_success") })
}
