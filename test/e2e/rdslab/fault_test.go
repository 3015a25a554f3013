//go:build lab

package rdslab_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

// schedule runs a second daemon on guest a, and stops guest b's.
func (b *bed) schedule(t *testing.T) {
	tests := []string{"send_lat", "send_bw", "write_lat", "read_bw", "stress"}
	config := "peers: {static: [b]}\nlimits: {max_port_load: 1}\nmodules:\n  ping: {test: ping, transport: rds, interval: 200ms}\n"
	for _, test := range tests {
		config += fmt.Sprintf("  %s: {test: %[1]s, transport: rds, iterations: 3, interval: 3s}\n", test)
	}
	b.a.MustWriteFile(t, "/run/schedule.yml", config)
	b.a.MustStart(t, fmt.Sprintf("exec fabric_exporter --config.file /run/schedule.yml --web.listen-address :%d", lab.SecondPort))
	awaitReady(t, b.a.SecondURL())
	read := func(name, module string) float64 {
		return rig.Scrape(t, b.a.SecondURL()+"/metrics").Sum(name, "module="+module, "local=192.0.2.1", "remote=192.0.2.2")
	}
	for _, test := range append(tests, "ping") {
		rig.Until(t, test+" to pass", func() bool { return read("fabric_probe_success", test) == 1 })
	}

	must(t, b.daemons[b.b].Stop(t.Context()))
	defer b.start(t, b.b)
	pings := read("fabric_probe_pings_total", "ping")
	wantFailure(t, b.probe(t, "b --test send_lat"), "agent_unreachable", "")
	b.pass(t, "--test ping --iterations 5")
	rig.Until(t, "more pings", func() bool { return read("fabric_probe_pings_total", "ping") >= pings+10 })
	if success, lost := read("fabric_probe_success", "ping"), read("fabric_probe_pings_lost_total", "ping"); success != 1 || lost != 0 {
		t.Errorf("without the peer's daemon, the verdict is %v and %v pings are lost", success, lost)
	}
}

// interrupted runs a long stress test through the daemon, whose sockets no exit closes, and does harm to it.
func (b *bed) interrupted(t *testing.T, flags string, harm func()) rig.Metrics {
	const duration = 25
	grown, done := counters(t, b.b), make(chan struct{})
	var m rig.Metrics
	var err error
	go func() {
		defer close(done)
		m, err = rig.Read(fmt.Sprintf("%s/probe?target=b&test=stress&tasks=2&depth=2&duration=%ds&%s", b.a.URL(), duration, flags))
	}()
	rig.Until(t, "the test to run", func() bool { return grown()["recv_delivered"] > 50 })
	harm()
	<-done
	must(t, err)
	if took := m.Sum("probe_duration_seconds"); took >= duration {
		t.Errorf("it took %v s to give up", took)
	}
	b.awaitEmptyQueues(t)
	return m
}

func (b *bed) awaitEmptyQueues(t *testing.T) {
	t.Helper()
	rig.Until(t, "empty queues", func() bool {
		m := rig.Scrape(t, b.a.URL()+"/metrics")
		if m.Sum("fabric_rds_table_success", "table=send_queue") != 1 {
			t.Fatal("the send queue was not read")
		}
		// The kernel's own replies to pings, which are empty, stay until a later message is acknowledged.
		unsent := m.Sum("fabric_rds_queue_messages", "queue=send")
		held := m.Sum("fabric_rds_queue_bytes")
		return unsent == 0 && held == 0
	})
}

func (b *bed) killedPeer(t *testing.T) {
	defer b.start(t, b.b)
	m := b.interrupted(t, "rdma_size=4KiB", func() {
		must(t, b.daemons[b.b].Signal(t.Context(), syscall.SIGKILL))
		_ = b.daemons[b.b].Wait(context.Background()) // its exit code is the signal's
	})
	if len(m.Values("probe_failure_info", "reason=agent_unreachable")) != 1 {
		t.Error(m.Text)
	}
}

func (b *bed) droppedTraffic(t *testing.T) {
	b.pass(t, "--test ping --iterations 1")
	var mend func()
	m := b.interrupted(t, "", func() { mend = b.b.MustInject(t, 0, lab.DropRDMA()) })
	if len(m.Values("probe_failure_info", "reason=no_answer")) != 1 {
		t.Error(m.Text)
	}
	if len(rig.Scrape(t, b.a.URL()+"/probe?target=b&transport=rds&test=ping&timeout=3s").Values("probe_failure_info", "reason=no_answer")) != 1 {
		t.Error("a ping did not fail as no_answer")
	}
	b.awaitEmptyQueues(t)
	b.pass(t, "--test send_lat --rds-transport tcp")
	mend()
	rig.Until(t, "the kernel to connect again", func() bool { return b.probe(t, "b --test read_lat").Success })
}
