//go:build lab

package rdslab_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

// TestRDS boots once, without RDS. The daemons stay up while modules come and go.
func TestRDS(t *testing.T) {
	b := newBed(t, lab.RDSNone)
	t.Run("without RDS", b.withoutRDS)
	t.Run("tcp alone", func(t *testing.T) {
		b.load(t, "rds_tcp")
		t.Run("tables", b.tcpTables)
		t.Run("probes", b.tcpProbes)
		t.Run("damage", b.damage)
		t.Run("unload", b.unload)
	})
	t.Run("both", func(t *testing.T) {
		b.load(t, "rds_rdma rds_tcp")
		t.Run("probes", b.probes)
		t.Run("stress", b.stress)
		t.Run("congestion", b.congestion)
		t.Run("routes", b.routes)
		t.Run("another namespace", b.anotherNamespace)
		t.Run("delay", b.delay)
		t.Run("schedule", b.schedule)
		t.Run("each step", func(t *testing.T) { eachStep(t, b.Lab) })
		t.Run("killed peer", b.killedPeer)
		t.Run("dropped traffic", b.droppedTraffic)
	})
}

func (b *bed) wantModules(t *testing.T, want string) {
	t.Helper()
	for _, g := range b.Guests() {
		if got := strings.Join(strings.Fields(g.MustRun(t, "ls /sys/module | grep ^rds || true")), " "); got != want {
			t.Errorf("guest %s has the modules %q, and not %q", g.Name(), got, want)
		}
	}
}

func (b *bed) withoutRDS(t *testing.T) {
	for _, test := range []string{"ping", "send_lat"} {
		wantFailure(t, b.probe(t, "b --test "+test), "unsupported", "rds kernel module is not loaded")
	}
	rig.Scrape(t, b.a.URL()+"/metrics")
	b.wantModules(t, "")

	// From here, naming a transport to the kernel would make it load that module.
	b.load(t, "rds")
	wantFailure(t, b.probe(t, "b --test ping --rds-transport tcp"), "unsupported", "rds_tcp kernel module is not loaded")
	b.a.MustRun(t, "modprobe rds_tcp")
	r := b.probe(t, "b --test send_lat")
	wantFailure(t, r, "unsupported", "loaded")
	if r.Side != "peer" {
		t.Errorf("the side is %q", r.Side)
	}
	b.a.MustRun(t, "rmmod rds_tcp")
	b.wantModules(t, "rds")
}

func (b *bed) anotherNamespace(t *testing.T) {
	const setUp = "ip link add near type veth peer name far; ip address add 10.9.0.9/24 dev near; ip link set near up; ip link set far up; "
	output, _ := b.a.Run(t.Context(), "unshare -n sh -ec "+lab.Quote(setUp+probeCommand+"10.9.0.10 --test ping --rds-transport rdma"))
	wantFailure(t, rig.Results(t, output)[0], "unsupported", "first network namespace")
}

func (b *bed) tcpTables(t *testing.T) {
	b.pass(t, "--test ping --iterations 3")
	m := rig.Scrape(t, b.a.URL()+"/metrics")
	for table, want := range map[string]float64{"rdma_connections": 0, "counters": 1, "connections": 1, "sockets": 1, "tcp_sockets": 1, "send_queue": 1} {
		if got := m.Values("fabric_rds_table_supported", "table="+table); !slices.Equal(got, []float64{want}) {
			t.Errorf("table %s: %v", table, got)
		}
	}
	if up := m.Sum("fabric_rds_connection_up", "remote=192.0.2.2", "transport=tcp"); up != 1 {
		t.Errorf("%v connections are up", up)
	}
}

func (b *bed) tcpProbes(t *testing.T) {
	for _, test := range []string{"send_lat", "send_bw"} {
		grown := counters(t, b.b)
		r := b.pass(t, "--verify --iterations 10 --test "+test)
		if kernel := grown(); r.RDSTransport != "tcp" || r.Remote.String() != "192.0.2.2" || kernel["recv_delivered"] < 10 || kernel["tcp_data_ready_calls"] == 0 {
			t.Errorf("%+v, and the peer's kernel counted %v", r, kernel)
		}
	}
	wantFailure(t, b.probe(t, "b --test read_lat"), "unsupported", "no RDMA operations")
	wantFailure(t, b.probe(t, "b --test ping --tos 4"), "unsupported", "drops the TOS")
	b.wantModules(t, "rds rds_tcp")
}

// damage changes one byte of each large segment of RDS over TCP, and mends its checksum.
func (b *bed) damage(t *testing.T) {
	b.a.MustRun(t, `tc qdisc add dev eth0 clsact
		for port in sport dport; do
			tc filter add dev eth0 egress protocol ip u32 match ip protocol 6 0xff match ip $port 16385 0xffff match u16 0x0400 0x0400 at 2 \
				action pedit munge offset 600 u8 invert pipe action csum tcp
		done`)
	defer b.a.MustRun(t, "tc qdisc del dev eth0 clsact")
	for _, test := range []string{"send_lat", "stress --one-way"} {
		wantFailure(t, b.probe(t, "b --timeout 60s --size 1200 --verify --test "+test), "corrupt", "arrived corrupted")
	}
	b.pass(t, "--size 1200 --iterations 3 --test send_lat") // only verify sees it
}

func (b *bed) unload(t *testing.T) {
	for _, test := range []string{"ping", "send_lat"} {
		if m := rig.Scrape(t, b.a.URL()+"/probe?target=b&transport=rds&iterations=3&test="+test); m.Sum("probe_success") != 1 {
			t.Errorf("%s: %v", test, m.Text)
		}
	}
	rig.Until(t, "the daemons to close their sockets", func() bool {
		const users = "cat /sys/module/rds_tcp/refcnt"
		return b.a.MustRun(t, users) == "0\n" && b.b.MustRun(t, users) == "0\n"
	})
	b.onBoth(t, "rmmod rds_tcp rds")
	if len(rig.Scrape(t, b.a.URL()+"/probe?target=b&transport=rds&test=ping").Values("probe_failure_info", "reason=unsupported")) != 1 {
		t.Error("the daemon did not notice that RDS has gone")
	}
	b.wantModules(t, "")
}

// probes goes through /probe, and holds each test against the kernel's counters.
func (b *bed) probes(t *testing.T) {
	const count = 10
	for test, counter := range map[string]string{
		"ping": "send_queued", "send_lat": "send_queued", "send_bw": "send_queued", "stress": "send_queued",
		"write_lat": "send_rdma", "write_bw": "send_rdma", "read_lat": "send_rdma", "read_bw": "send_rdma",
	} {
		url := fmt.Sprintf("%s/probe?target=b&transport=rds&timeout=60s&iterations=%d&test=%s", b.a.URL(), count, test)
		if test != "ping" {
			url += "&verify=true"
		}
		grown := counters(t, b.a)
		m := rig.Scrape(t, url)
		kernel := grown()
		if m.Sum("probe_success") != 1 || len(m.Values("probe_info", "rds_transport=rdma")) != 1 {
			t.Errorf("%s: %v", test, m.Text)
		}
		if kernel[counter] < count || kernel["ib_tx_cq_event"] == 0 || kernel["tcp_data_ready_calls"] != 0 {
			t.Errorf("%s: the kernel counted %v", test, kernel)
		}
		if moved := rdmaBytes(kernel); counter == "send_rdma" && strings.HasSuffix(test, "_bw") && moved != (count+1)*64<<10 {
			t.Errorf("%s: the kernel moved %d bytes", test, moved)
		}
	}
}

// rdmaBytes is what a kernel has written and read.
func rdmaBytes(counters map[string]uint64) uint64 {
	return counters["send_rdma_bytes"] + counters["recv_rdma_bytes"]
}

func (b *bed) stress(t *testing.T) {
	// Connecting over TCP takes messages of the kernel's own, so all of its paths are opened first.
	b.pass(t, "--test stress --rds-transport tcp --tasks 8 --iterations 1")
	for _, c := range []struct {
		flags    string
		transfer uint64
		in, out  bool
	}{
		{flags: "--rds-transport tcp --tasks 4 --depth 4"},
		{flags: "--rds-transport tcp --one-way"},
		{"--tasks 4 --depth 4 --rdma-size 4KiB", 4096, true, true},
		{"--one-way --rdma-size 4KiB --rdma-mode read --rdma-vectors 8", 8 * 4096, false, true},
		{"--one-way --rdma-size 100 --rdma-mode write --rdma-vectors 3 --rdma-cache-mrs", 300, true, false},
		{"--depth 4 --rdma-size 4KiB --no-rdma-fence --no-rdma-use-once", 4096, true, true},
	} {
		const requests = 80
		here, there := counters(t, b.a), counters(t, b.b)
		r := b.pass(t, fmt.Sprintf("--test stress --verify --iterations %d %s", requests, c.flags))
		s, near, far := r.Stress, here(), there()
		if s.MessagesSent != near["send_queued"]-near["send_pong"] || s.MessagesReceived != near["recv_delivered"] || s.MessagesSent != far["recv_delivered"] || uint64(r.RTT.Count) != requests {
			t.Errorf("%s: %+v\nthis end's kernel: %v\nthe peer's: %v", c.flags, r, near, far)
		}
		if rdmaBytes(far) != requests*c.transfer || (s.RDMABytesIn > 0) != c.in || (s.RDMABytesOut > 0) != c.out {
			t.Errorf("%s: %+v, and the peer's kernel moved %d bytes", c.flags, s, rdmaBytes(far))
		}
		if (r.RDSTransport == "tcp") != strings.Contains(c.flags, "tcp") || (s.RequestsReceived == 0) != strings.Contains(c.flags, "one-way") {
			t.Errorf("%s: %+v", c.flags, r)
		}
	}
	wantFailure(t, b.probe(t, "b --test stress --rdma-size 4KiB --rdma-get-mr"), "unsupported", "rdma_get_mr")
}

// congestion lets four sockets fill one whose buffer holds a single request.
func (b *bed) congestion(t *testing.T) {
	grown := counters(t, b.a)
	r := b.pass(t, "--test stress --verify --tasks 4 --depth 4 --size 4KiB --socket-buffer 4KiB --iterations 100")
	if refused := grown()["cong_send_error"]; r.Stress.Congestions == 0 || r.Stress.Congestions > refused {
		t.Errorf("%d sends were put off, and the kernel refused %d", r.Stress.Congestions, refused)
	}
	wantFailure(t, b.probe(t, "b --test send_bw --socket-buffer 64MiB"), "resources", "net.core.wmem_max")
}

func (b *bed) routes(t *testing.T) {
	// RDS hands its TOS to the adapter as the whole traffic class.
	marked := b.b.MustCountDSCP(t, 0, 26)
	if r := b.pass(t, "--test read_lat --iterations 10 --tos 104"); r.TOS != 104 || r.RDSTransport != "rdma" || marked() < 10 {
		t.Errorf("%+v, with %d marked packets", r, marked())
	}
	if up := rig.Scrape(t, b.b.URL()+"/metrics").Sum("fabric_rds_connection_up", "tos=104"); up != 1 {
		t.Errorf("the peer has %v connections with that TOS", up)
	}
	for flags, transport := range map[string]string{
		"--test write_lat --verify --source fd00::1":                         "rdma",
		"--test send_bw --verify --peer-address fd00::2 --rds-transport tcp": "tcp",
		"--test ping --peer-address fd00::2":                                 "rdma",
	} {
		if r := b.pass(t, "--iterations 5 "+flags); r.Local.String() != "fd00::1" || r.Remote.String() != "fd00::2" || string(r.RDSTransport) != transport {
			t.Errorf("%s: %+v", flags, r)
		}
	}
	if r := b.probe(t, "127.0.0.1 --test send_lat --iterations 5"); !r.Success || r.RDSTransport != "loopback" {
		t.Errorf("to its own daemon: %+v", r)
	}
	wantFailure(t, b.probe(t, "a --test ping --rds-transport tcp"), "unsupported", "loopback")
}

// delay compares the least round trips, which a loaded machine moves least.
func (b *bed) delay(t *testing.T) {
	const delay = 20 * time.Millisecond
	tests := []string{"ping", "send_lat", "write_lat", "read_lat", "stress&one_way=true"}
	least := func() (seconds []float64) {
		for _, test := range tests {
			m := rig.Scrape(t, b.a.URL()+"/probe?target=b&transport=rds&timeout=60s&iterations=40&test="+test)
			if m.Sum("probe_success") != 1 {
				t.Fatalf("%s: %v", test, m.Text)
			}
			seconds = append(seconds, m.Quantile("probe_rtt_seconds", 0))
		}
		return seconds
	}
	before := least()
	b.a.MustInject(t, 0, lab.Delay(lab.RDMATraffic, delay))
	for i, after := range least() {
		// Half a round trip would show as 10 ms, and two as 40.
		if more := after - before[i]; after < delay.Seconds() || more < 0.6*delay.Seconds() || more > 1.6*delay.Seconds() {
			t.Errorf("%s: %.1f ms became %.1f ms", tests[i], 1000*before[i], 1000*after)
		}
	}
}
