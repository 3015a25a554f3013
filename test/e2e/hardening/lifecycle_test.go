package hardening_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func TestReloadsInMidProbeDisturbNothingAndKeepTheCounters(t *testing.T) {
	t.Parallel()
	const pings, runs = "fabric_probe_pings_total", "fabric_probe_runs_total"
	h := hosts(t, 2)
	b := serve(t, h[1], roomy)
	config := roomy + fmt.Sprintf("peers: {static: [%s]}\nmodules:\n  ping: {test: ping, interval: 10ms}\n  lat: {test: send_lat, events: true, duration: 150ms, interval: 200ms}\n", b.Address)
	a := serve(t, h[0], config)
	before := rig.Await(t, a.URL("/metrics"), "both pairs", func(m rig.Metrics) bool { return m.Sum("fabric_probe_success") == 2 })
	replied := fetchLater(probeURL(a, b.Address, "test=send_lat&events=true&duration=2s&timeout=60s&debug=true"))
	for n := 0; len(replied) == 0; n++ {
		rig.WriteFile(t, a.Config, config+fmt.Sprintf("  other%d: {transport: tcp, interval: 1h}\n", n))
		for _, d := range []*rig.Daemon{a, b} {
			rig.Equal(t, "the status of a reload", call(t, http.MethodPost, d.URL("/-/reload"), nil), http.StatusOK)
		}
		after := rig.Scrape(t, a.URL("/metrics"))
		for name, module := range map[string]string{pings: "module=ping", runs: "module=lat"} {
			rig.Within(t, name, after.Sum(name, module), before.Sum(name, module), 1e9)
		}
		before = after
		time.Sleep(50 * time.Millisecond)
	}
	if body := <-replied; !strings.Contains(body, "probe_success 1") {
		t.Error(body)
	}
	m := rig.Await(t, a.URL("/metrics"), "pings", func(m rig.Metrics) bool { return m.Sum(pings) > before.Sum(pings)+20 })
	rig.Equal(t, "the pings lost", m.Sum("fabric_probe_pings_lost_total"), 0)
	rig.Equal(t, "the fabric's faults", m.Sum("fabric_port_probe_failures_total"), 0)
}

// It runs alone, since it is timed.
func TestSIGTERMEndsADaemonWhoseDriverHangs(t *testing.T) {
	h := hosts(t, 2)
	a, b := serve(t, h[0], roomy), serve(t, h[1], roomy)
	defer h[0].Hang(standin.CreateQP)()
	rig.Scrape(t, probeURL(a, b.Address, "timeout=1s"))
	awaitValue(t, a, 1, "fabric_exporter_overdue_workers")
	start := time.Now()
	a.Signal(syscall.SIGTERM)
	rig.Equal(t, "the exit code", a.Wait(), 0)
	rig.Within(t, "the seconds that it took", time.Since(start).Seconds(), 0, 2)
}

// The adapter holds a peer to the regions of the queue pair's protection domain, and to those that still exist.
func TestAPeerIsOpenedOnlyItsOwnBufferAndOnlyUntilTheEnd(t *testing.T) {
	t.Parallel()
	const size = 8192
	h := hosts(t, 2)
	b := serve(t, h[1], roomy)
	body := recordPut(t, h[0], b, fmt.Sprint("test=read_lat&timeout=30s&size=", size))
	for _, id := range []string{"x", "y"} {
		rig.Equal(t, "the status", call(t, http.MethodPut, b.URL("/peer/v1/sessions/"+id), body), http.StatusOK)
	}
	open := map[int]int{}
	for _, region := range h[1].Records().MRs {
		if region.Access&^(standin.LocalWrite|standin.RelaxedOrdering) != 0 {
			open[region.PD] += region.Size
		}
	}
	rig.Equal(t, "the protection domains", len(open), 3)
	for _, bytes := range open {
		rig.Equal(t, "the bytes that a peer can reach", bytes, size)
	}
	for _, id := range []string{"x", "y"} {
		rig.Equal(t, "the status", call(t, http.MethodDelete, b.URL("/peer/v1/sessions/"+id), nil), http.StatusOK)
	}
	rig.Equal(t, "what is left at the reply", h[1].Live(), standin.Counts{Contexts: 1})
}
