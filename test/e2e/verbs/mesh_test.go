package verbs_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// watched is a bench whose host a also has a daemon, which probes b on a schedule.
type watched struct {
	*bench
	watcher *rig.Daemon
}

const fastPings = "modules: {ping: {test: ping, interval: 10ms}}\n"

func watch(t *testing.T, bn *bench, config string, others ...string) watched {
	t.Helper()
	peers := strings.Join(append(others, bn.daemon.Address), ", ")
	return watched{bn, serve(t, bn.a, "", config+"peers: {fanout: 64, static: ["+peers+"]}\n")}
}

func (w watched) await(t *testing.T, what string, done func(rig.Metrics) bool) rig.Metrics {
	t.Helper()
	return rig.Await(t, w.watcher.URL("/metrics"), what, done)
}

// more waits until n more pings have settled.
func (w watched) more(t *testing.T, n float64) rig.Metrics {
	t.Helper()
	before := rig.Scrape(t, w.watcher.URL("/metrics")).Sum("fabric_probe_pings_total")
	return w.await(t, "more pings", func(m rig.Metrics) bool { return m.Sum("fabric_probe_pings_total") >= before+n })
}

func blameless(t *testing.T, m rig.Metrics) {
	t.Helper()
	if m.Sum("fabric_probe_pings_lost_total") != 0 || m.Sum("fabric_port_probe_failures_total") != 0 {
		t.Errorf("the fabric was blamed:\n%s", m.Grep("fabric_probe_", "fabric_port_probe_"))
	}
}

func TestPingsAreTimedByTheAdapters(t *testing.T) {
	const roundTrip, held = 20 * time.Microsecond, time.Millisecond
	wrapping := standin.MLX5InfiniBand()
	wrapping.ClockMask = 1<<26 - 1 // wraps every 0.4 s
	bn := newBenchOn(t, standin.Options{RoundTrip: roundTrip}, devices(wrapping), devices(wrapping), "")
	bn.b.Port().SetFaults(standin.In, standin.Faults{HoldReceives: held})
	w := watch(t, bn, "modules: {hw: {test: ping, interval: 10ms}, sw: {test: ping, interval: 10ms, clock: software}}\n")
	m := w.more(t, 200)
	rig.Within(t, "the adapters' round trip", m.Sum("fabric_probe_rtt_seconds", "module=hw"), roundTrip.Seconds()*0.95, roundTrip.Seconds()*1.25)
	rig.Within(t, "the hosts' delay", m.Sum("fabric_probe_host_delay_seconds", "module=hw"), held.Seconds(), 1)
	rig.Within(t, "the software's round trip", m.Sum("fabric_probe_rtt_seconds", "module=sw"), held.Seconds(), 1)
	rig.Equal(t, "the clocks", m.Is(1, "fabric_probe_clock_info", "module=hw", "clock=hardware") && m.Is(1, "fabric_probe_clock_info", "module=sw", "clock=software"), true)
	m.Promtool(t)

	rig.Equal(t, "with one adapter that has no stamps, the clock", newBench(t, standin.MLX5RoCE(), standin.IRDMA()).probe(t, "--test ping -n 4").Passed(t).Clock, spec.ClockSoftware)
}

func TestOddRepliesAreCountedApartFromLoss(t *testing.T) {
	t.Parallel()
	w := watch(t, newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE()), fastPings)
	w.more(t, 1)
	w.a.Port().SetFaults(standin.In, standin.Faults{DuplicateShare: 0.1, LateShare: 0.1, LateBy: 300 * time.Millisecond})
	w.await(t, "duplicates", func(m rig.Metrics) bool { return m.Sum("fabric_probe_replies_duplicate_total") > 10 })
	w.a.Port().SetFaults(standin.In, standin.Faults{Delay: 1200 * time.Millisecond})
	m := w.await(t, "late replies", func(m rig.Metrics) bool { return m.Sum("fabric_probe_replies_late_total") > 10 })
	rig.Within(t, "the loss", m.Sum("fabric_probe_pings_lost_total")/m.Sum("fabric_probe_pings_total"), 0, 1)
	w.a.Port().SetFaults(standin.In, standin.Faults{})
	w.b.Port().SetFaults(standin.In, standin.Faults{CorruptShare: 0.1, CorruptAt: -1})
	w.await(t, "damaged replies", func(m rig.Metrics) bool {
		return m.Sum("fabric_probe_replies_damaged_total") > 0 && m.Sum("fabric_probe_failures_total", "reason=corrupt") > 0
	})
}

func TestSilenceIsLossOnceThePeerIsKnownToHaveServed(t *testing.T) {
	t.Parallel()
	w := watch(t, newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE()), fastPings)
	w.more(t, 1)
	w.b.Port().SetFaults(standin.In, standin.Faults{DropAll: true})
	w.await(t, "no_answer", func(m rig.Metrics) bool {
		return m.Is(0, "fabric_probe_success") && m.Sum("fabric_probe_failures_total", "reason=no_answer") > 0 && m.Is(0, "fabric_probe_paths_failing")
	})
	w.b.Port().SetFaults(standin.In, standin.Faults{DropFlowLabel: uint32(w.a.Records().AHs[3].Path.FlowLabel)})
	w.await(t, "one failing path", func(m rig.Metrics) bool { return m.Is(1, "fabric_probe_paths_failing") })
	w.b.Port().SetFaults(standin.In, standin.Faults{})
	w.await(t, "recovery", func(m rig.Metrics) bool {
		return m.Is(1, "fabric_probe_success") && m.Is(0, "fabric_probe_paths_failing")
	})
}

func TestAStoppedOrRestartedEndIsNoLoss(t *testing.T) {
	t.Parallel()
	w := watch(t, newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE()), fastPings)
	w.more(t, 1)
	for _, d := range []*rig.Daemon{w.daemon, w.watcher} {
		d.Signal(syscall.SIGSTOP)
		time.Sleep(2500 * time.Millisecond) // longer than the receive queue lasts
		d.Signal(syscall.SIGCONT)
		w.more(t, 150)
	}
	w.daemon.Kill()
	m := w.await(t, "no verdict", func(m rig.Metrics) bool { return len(m.Values("fabric_probe_success")) == 0 })
	rig.Equal(t, "whether a host that refuses is unreachable", m.Is(0, "fabric_peer_unreachable"), true)
	serve(t, w.b, w.daemon.Address, "")
	blameless(t, w.more(t, 250))
}

// The receiver sleeps through everything, as on a host that is starved, while HTTP is still served.
func TestAResponderThatFallsBehindIsNoLoss(t *testing.T) {
	t.Parallel()
	w := watch(t, newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE()), "modules: {ping: {test: ping, interval: 100ms}}\n")
	w.more(t, 1)
	release := w.b.Hang(standin.ReqNotifyCQ)
	defer release()
	blameless(t, w.more(t, 40))
}

func TestPortEventsTakeEffectAndAreCounted(t *testing.T) {
	t.Parallel()
	w := watch(t, newBench(t, standin.MLX5InfiniBand(), standin.MLX5InfiniBand()), fastPings)
	w.more(t, 1)
	for _, host := range []*standin.Host{w.a, w.b} {
		host.Port().Update(func(p *standin.Port) { p.LID += 100 })
		w.more(t, 150)
	}
	blameless(t, w.more(t, 1))
	for side, host := range map[string]*standin.Host{"side=local": w.a, "side=peer": w.b} {
		host.Port().Down()
		w.await(t, "port_down", func(m rig.Metrics) bool {
			return m.Is(0, "fabric_probe_success") && m.Sum("fabric_probe_failures_total", "reason=port_down", side) > 0
		})
		host.Port().Up()
		w.await(t, "recovery", func(m rig.Metrics) bool { return m.Is(1, "fabric_probe_success") })
	}
	for range 3 {
		w.a.Port().Down()
		w.a.Port().Up()
	}
	w.await(t, "the flaps", func(m rig.Metrics) bool { return m.Is(4, "fabric_port_events_total", "event=down") })
	w.a.Device("mlx5_0").Remove()
	rig.AwaitReleased(t, w.a)
	w.a.Device("mlx5_0").Restore()
	w.await(t, "probing to resume", func(m rig.Metrics) bool { return m.Is(1, "fabric_probe_success") })
}

func TestDeadPeersDoNotSlowTheLiveOnes(t *testing.T) {
	t.Parallel()
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	var others []string
	for i := range 3 {
		others = append(others, serve(t, bn.fabric.AddHost(fmt.Sprint("live", i), standin.MLX5RoCE()), "", "").Address)
	}
	for i := range 60 {
		others = append(others, fmt.Sprintf("127.0.1.%d:1", i+1))
	}
	w := watch(t, bn, "modules: {ping: {test: ping, interval: 50ms}}\n", others...)
	w.await(t, "four verdicts", func(m rig.Metrics) bool { return m.Sum("fabric_probe_success") == 4 })
	start := time.Now()
	m := w.more(t, 4*60)
	rig.Within(t, "the seconds for three seconds' pings", time.Since(start).Seconds(), 1.9, 8)
	rig.Equal(t, "the verdicts", len(m.Values("fabric_probe_success")), 4)
	blameless(t, m)
}

// The link is slow enough that a heavy test delays all else on it by tens of milliseconds.
func TestOurOwnHeavyTestsDistortNothingAndGiveWay(t *testing.T) {
	pause := filepath.Join(t.TempDir(), "pause")
	limits := "limits: {bandwidth_duty: 1, pause_file: " + pause + "}\n"
	bn := newBenchOn(t, standin.Options{RoundTrip: 20 * time.Microsecond, Rate: standin.Gbit}, devices(standin.MLX5RoCE()), devices(standin.MLX5RoCE()), limits)
	w := watch(t, bn, limits+"modules: {ping: {test: ping, interval: 10ms}, write_bw: {test: write_bw, interval: 1s, duration: 300ms}}\n")
	w.await(t, "heavy runs", func(m rig.Metrics) bool { return m.Sum("fabric_probe_runs_total", "module=write_bw") >= 2 })
	bn.probe(t, "--test write_bw -D 1s").Passed(t) // from another process, which shares the port's lock
	m := w.more(t, 100)
	blameless(t, m)
	const slow = `fabric_probe_rtt_distribution_seconds_bucket{device="mlx5_0",module="ping",port="1",le="`
	count := func(bound string) string {
		_, rest, _ := strings.Cut(m.Text, slow+bound+`"} `)
		return strings.SplitN(rest, "\n", 2)[0]
	}
	if count("0.001") != count("+Inf") || count("+Inf") == "" {
		t.Errorf("of %s round trips only %s were under 1 ms", count("+Inf"), count("0.001"))
	}

	rig.WriteFile(t, pause, "")
	w.await(t, "a paused run", func(m rig.Metrics) bool { return m.Sum("fabric_probe_failures_total", "reason=paused") > 0 })
	bn.probe(t, "--test write_bw").Failed(t, spec.Paused, spec.SideLocal, pause)
	bn.probe(t, "-n 5").Passed(t)
}

func TestAScheduledHeavyTestGivesWayToALoadedPort(t *testing.T) {
	t.Parallel()
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	w := watch(t, bn, roomy+"modules: {write_bw: {test: write_bw, interval: 1s, iterations: 10}}\n")
	for side, host := range map[string]*standin.Host{"side=local": w.a, "side=peer": w.b} {
		stop, stopped := make(chan struct{}), make(chan struct{})
		go func() {
			defer close(stopped)
			for words := uint64(0); ; words += 1 << 30 {
				select {
				case <-stop:
					return
				case <-time.After(10 * time.Millisecond):
					host.Port().SetCounter("port_rcv_data", words)
				}
			}
		}()
		func() {
			defer func() { close(stop); <-stopped }()
			w.await(t, "a skipped run", func(m rig.Metrics) bool { return m.Sum("fabric_probe_failures_total", "reason=busy", side) > 0 })
			bn.probe(t, "--test write_bw -n 10").Passed(t) // one that is asked for still runs
		}()
	}
	m := w.await(t, "a run", func(m rig.Metrics) bool { return m.Is(1, "fabric_probe_success") })
	rig.Equal(t, "the port's rail", m.Is(1, "fabric_port_info", "rail=198.18.1.0/24"), true)
}

func TestAScrapeSendsNothing(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	if status, _, err := rig.Fetch(bn.daemon.URL("/metrics")); err != nil || status != http.StatusOK {
		t.Fatal(status, err)
	}
	rig.Equal(t, "the QPs made", len(bn.b.Records().QPs), 0)
}
