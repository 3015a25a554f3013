package hardening_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

func Test500ProbesAtOnceCostThePingMeshNothing(t *testing.T) {
	const pings = "fabric_probe_pings_total"
	h := hosts(t, 2)
	b := serve(t, h[1], "limits: {pause_file: ''}")
	a := serve(t, h[0], fmt.Sprintf("limits: {pause_file: ''}\npeers: {static: [%s]}\nmodules: {ping: {test: ping, interval: 10ms}}", b.Address))
	awaitValue(t, a, 1, "fabric_probe_success")
	var all sync.WaitGroup
	for i := range 500 {
		all.Go(func() {
			query := []string{"test=read_lat", "test=send_lat&transport=ud", "test=write_bw", "test=ping&iterations=4", "transport=tcp"}[i%5]
			_, body, err := rig.Fetch(probeURL(a, b.Address, query+"&timeout=5s"))
			if !strings.Contains(body, "\nprobe_success 1") && !strings.Contains(body, `reason="busy"`) {
				t.Errorf("%s neither passed nor was busy: %v\n%s", query, err, body)
			}
		})
	}
	for range 10 {
		for _, d := range []*rig.Daemon{a, b} {
			m := rig.Scrape(t, d.URL("/metrics"))
			rig.Within(t, "the sessions", m.Sum(sessions), 0, 32)
			rig.Within(t, "the pollers", m.Sum("fabric_exporter_pollers"), 0, 2)
		}
	}
	all.Wait()
	before := rig.Scrape(t, a.URL("/metrics")).Sum(pings)
	m := rig.Await(t, a.URL("/metrics"), "pings", func(m rig.Metrics) bool { return m.Sum(pings) > before+100 })
	rig.Equal(t, "the pings lost", m.Sum("fabric_probe_pings_lost_total"), 0)
	rig.Equal(t, "the fabric's faults", m.Sum("fabric_port_probe_failures_total"), 0)
}

func TestOneCallerGetsABoundedNumberOfPingGrants(t *testing.T) {
	t.Parallel()
	h := hosts(t, 2)
	b := serve(t, h[1], roomy)
	body, granted := recordPut(t, h[0], b, "test=ping"), 0
	for i := range 300 {
		if call(t, http.MethodPut, b.URL(fmt.Sprint("/peer/v1/pings/", i)), body) == http.StatusOK {
			granted++
		}
	}
	rig.Equal(t, "the grants", granted, 256)
}

func TestInputPastItsLimitIsRefusedUnderACap(t *testing.T) {
	t.Parallel()
	endless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Fabric-Exporter-Protocol", "1")
		_, _ = io.CopyN(w, spaces{}, 4<<30) // until the reader leaves
	}))
	defer endless.Close()
	dense := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Fabric-Exporter-Protocol", "1")
		fmt.Fprintf(w, `{"ports":[%s0]}`, strings.Repeat("0,", 2_000_000))
	}))
	defer dense.Close()
	huge := file(t, "")
	must(t, exec.Command("truncate", "-s", "8G", huge).Run())
	config := func(text string) string { return "--config.check --config.file " + file(t, text) }
	aliases := "modules:\n  m0: &m0 {}\n"
	for i := range 12 {
		aliases += fmt.Sprintf("  m%d: &m%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*m%d,", i), 9))
	}
	for arguments, want := range map[string]string{
		"--config.check --config.file " + huge:            "over the limit of 4MiB",
		config(aliases):                                   "over 500000 keys",
		config("allow: " + strings.Repeat("[", 1<<18)):    "not valid YAML",
		config("allow: " + strings.Repeat("[", 1<<20)):    "over the limit of 500000 values",
		config("peers: {static: 'a[1-99999]b[1-99999]'}"): "100000",
		"doctor --path.sysfs " + t.TempDir() + " --config.file " + file(t, "peers: {files: "+huge+"}"):         "over the limit of 32MiB",
		"doctor --path.sysfs " + t.TempDir() + " --config.file " + file(t, "peers: {http: '"+endless.URL+"'}"): "over the limit of 32MiB",
		"doctor --path.sysfs " + t.TempDir() + " --config.file " + file(t, "peers: {http: '"+dense.URL+"'}"):   "1000000 values",
		"--config.check --peer 'a[0-999999999]'":                                                               "100000",
		"probe -c tcp " + dense.Listener.Addr().String():                                                       "131072 values",
		"probe -c tcp " + endless.Listener.Addr().String():                                                     "over 4MiB",
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		output, err := exec.CommandContext(ctx, "sh", "-c", `ulimit -s 1024; ulimit -d 524288; ulimit -t 10; exec "$0" `+arguments, product.Path(t)).CombinedOutput()
		if cancel(); err == nil || !strings.Contains(strings.Join(strings.Fields(string(output)), " "), want) {
			t.Errorf("%s: %v, want %q in:\n%.1000s", arguments, err, want, output)
		}
	}
}

func TestRequestsPastTheirLimitAreRefusedUnderACap(t *testing.T) {
	t.Parallel()
	d := serveUnder(t, "ulimit -s 1024; ulimit -d 524288")
	for head, want := range map[string]string{
		"PUT /peer/v1/sessions/x HTTP/1.1\r\nHost: a\r\nContent-Length: 4000000000\r\n\r\n": "over 256KiB",
		"GET /metrics HTTP/1.1\r\nHost: a\r\nPadding: x":                                    "431 Request Header Fields Too Large",
	} {
		conn := connect(t, "127.0.0.1", d, head)
		sent := make(chan int64)
		go func() {
			n, _ := io.CopyN(conn, spaces{}, 4e9) // until the daemon hangs up
			sent <- n
		}()
		reply, _ := io.ReadAll(conn) // it ends with a reset
		rig.Within(t, "the bytes that it let in", float64(<-sent), 64<<10, 64<<20)
		rig.Equal(t, fmt.Sprintf("whether %q says %q", reply, want), strings.Contains(string(reply), want), true)
	}
	pass(t, d, d.Address, "transport=tcp")
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte{' '}, len(p))), nil }
