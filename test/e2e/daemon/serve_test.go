package daemon_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

const scrapeTimeout = "X-Prometheus-Scrape-Timeout-Seconds"

// schedule probes peer over tcp, as the module lat.
func schedule(peer *daemon) string {
	return fmt.Sprintf("peers: {static: [%q]}\nmodules: {lat: {test: send_lat, transport: tcp, iterations: 20, interval: 1s}}\n", peer.address)
}

func TestItServesWithNoDeviceAndNoRDS(t *testing.T) {
	b := start(t, "b", "exclude_devices: ['*']")
	a := start(t, "a", "exclude_devices: ['*']", "--path.sysfs", t.TempDir(), "--peer", b.address)
	for _, path := range []string{"/", "/-/healthy", "/-/ready"} {
		a.get(path)
	}
	metrics := a.get("/metrics")
	promtool(t, metrics)
	contains(t, metrics, "fabric_exporter_build_info{", `fabric_host_info{peer="a"} 1`, "process_cpu_seconds_total", "!fabric_probe_success{")
	for _, name := range []string{"probes", "agent", "ports", "pause", "resources", "rds"} {
		contains(t, metrics, fmt.Sprintf("fabric_collector_success{collector=%q} 1", name))
	}
	contains(t, a.get("/probe?target="+b.address), "probe_success 0", "probe_fabric_fault 0", `side="local"`, "!probe_rtt_seconds")
}

func TestTheScheduleReachesMetrics(t *testing.T) {
	b := start(t, "b", "")
	a := start(t, "a", schedule(b))
	a.await(1, "fabric_probe_success", "module=lat", "peer=b")
	metrics := a.get("/metrics")
	promtool(t, metrics)
	if must(rig.Parse(metrics)).Sum("fabric_probe_rtt_seconds") <= 0 {
		t.Errorf("no round trip in:\n%s", metrics)
	}
	if b.metrics().Sum("fabric_exporter_sessions_total", "role=responder") < 1 {
		t.Error("b answered no session")
	}
}

func TestProbe(t *testing.T) {
	a, b := start(t, "a", "modules: {bulk: {test: send_bw, size: 32KiB}}"), start(t, "b", "")
	latency := a.get(a.probeOf(b) + "&iterations=50&verify=true")
	promtool(t, latency)
	contains(t, latency, "probe_success 1", "probe_rtt_seconds_count 50", `peer="b"`, "!probe_bandwidth", "!probe_failure_info", "!go_")

	bandwidth := a.expect(http.StatusOK, http.MethodGet, a.probeOf(b)+"&module=bulk&min_bandwidth=9000Gbit/s&timeout=1m", scrapeTimeout, "20")
	promtool(t, bandwidth)
	contains(t, bandwidth, "probe_fabric_fault 1", `reason="threshold"`, "probe_bandwidth_bytes_per_second", `size="32768"`, "probe_timeout_seconds 19.5", "!probe_rtt")

	contains(t, a.get(a.probeOf(b)+"&debug=true"), "passed.", "level=DEBUG", "probe_success 1")
	for query, want := range map[string]string{"&test=read_lat": "choose rc or rds", "&szie=8": "did you mean size?", "&duration=31s": "max_duration", "&duration=9s": "does not fit"} {
		contains(t, a.expect(http.StatusBadRequest, http.MethodGet, a.probeOf(b)+query, scrapeTimeout, "10"), want)
	}
}

func TestNoResponder(t *testing.T) {
	a, b := start(t, "a", ""), start(t, "b", "", "--no-responder")
	contains(t, a.get(a.probeOf(b)), "probe_success 0", "probe_fabric_fault 0")
	contains(t, b.get(b.probeOf(a)), "probe_success 1")
}

func TestCollectorFlags(t *testing.T) {
	sysfs := t.TempDir()
	for _, device := range []string{"one", "two", "other"} {
		for name, text := range map[string]string{"state": "4: ACTIVE", "counters/symbol_error": "1", "counters/link_downed": "2", "counters/port_xmit_wait": "3"} {
			rig.WriteFile(t, filepath.Join(sysfs, "class/infiniband", device, "ports/1", name), text+"\n")
		}
	}
	a := start(t, "a", "", "--path.sysfs", sysfs, "--no-collector.rds",
		"--collector.ports.device-include", "^(one|two)$", "--collector.ports.device-exclude", "two",
		"--collector.ports.counter-include", "error|downed", "--collector.ports.counter-exclude", "downed")
	metrics := a.get("/metrics")
	promtool(t, metrics)
	contains(t, metrics, `device="one"`, `stat="symbol_error"`, `!device="two"`, `!device="other"`, `!stat="link_downed"`, `!stat="port_xmit_wait"`, `!collector="rds"`)
	contains(t, a.get("/metrics?collect[]=agent"), "fabric_exporter_pollers", `!device="one"`)
	a.expect(http.StatusBadRequest, http.MethodGet, "/metrics?collect[]=rds")
}

func TestDiscoveryGivesTheWholeListOrNone(t *testing.T) {
	b := start(t, "b", "")
	c := start(t, "c", "")
	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		<-held
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `[{"targets": [%q], "labels": {"rack": "r1"}}]`, c.address)
	}))
	defer source.Close()
	defer release()

	a := start(t, "a", fmt.Sprintf("peers: {http: [%[1]q, %[1]q]}", source.URL), "--peer", b.address)
	a.expect(http.StatusServiceUnavailable, http.MethodGet, "/sd")
	release()
	rig.Until(t, "the list", func() bool {
		status, _, _ := a.call(http.MethodGet, "/sd")
		return status == http.StatusOK
	})
	contains(t, a.get("/sd"), fmt.Sprintf(`{"targets":[%q]}`, b.address), fmt.Sprintf(`{"targets":[%q],"labels":{"rack":"r1"}}`, c.address))
}

func TestOverload(t *testing.T) {
	const requests, timeout = 500, 5
	a, b := start(t, "a", ""), start(t, "b", "")
	replies := make(chan string, requests)
	for i := range requests {
		go func() {
			test := []string{"send_lat", "send_bw"}[i%2]
			status, body, err := a.call(http.MethodGet, a.probeOf(b)+"&test="+test, scrapeTimeout, fmt.Sprint(timeout))
			replies <- fmt.Sprintf("# status %d, error %v\n%s", status, err, body)
		}()
	}
	rig.Until(t, "a scrape during the load", func() bool { return a.metrics().Sum("fabric_exporter_active_sessions") > 0 })
	passed, busy := 0, 0
	for range requests {
		reply := <-replies
		m, err := rig.Parse(reply)
		switch took := m.Values("probe_duration_seconds"); {
		case err != nil || len(took) != 1 || took[0] >= timeout:
			t.Fatalf("no result in time: %s", reply)
		case strings.Contains(reply, "\nprobe_success 1"):
			passed++
		case strings.Contains(reply, `reason="busy"`):
			busy++
		default:
			t.Fatalf("neither passed nor busy: %s", reply)
		}
	}
	if t.Logf("%d passed, and %d were busy", passed, busy); passed == 0 || busy == 0 {
		t.Error("want some of each")
	}
	a.await(0, "fabric_exporter_active_sessions")
	b.await(0, "fabric_exporter_active_sessions")
	contains(t, a.get(a.probeOf(b)), "probe_success 1")
}
