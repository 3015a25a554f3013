package hostset_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// keepRaising moves a counter until a process ends.
func keepRaising(p *rig.Process, port *standin.Link, counter string, step uint64) {
	for n := uint64(1); !p.Ended() && n < 10_000; n++ {
		port.SetCounter(counter, n*step)
		time.Sleep(10 * time.Millisecond)
	}
}

func TestProbeWarnsAndSaysWhenAndWhere(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 2, rails: 2, change: func(m *rig.Member) { m.Devices[0].Ports[0].Pace = slowest / 10 }}.start(t)
	const retransmissions = "../hw_counters/local_ack_timeout_err"
	f.port(1, 0).SetCounter(retransmissions, 0)
	start := time.Now()
	p := f[0].Launch("probe", f[1].Address, "--test=write_bw", "--events", "--duration=1s", "--timeout=60s", "--json", "--host.name=here")
	keepRaising(p, f.port(1, 0), retransmissions, 1)
	rig.Equal(t, "the exit code", p.Wait(), 0)
	var result struct {
		Time     time.Time
		Source   string
		Warnings []string
	}
	if err := json.Unmarshal([]byte(p.Output()), &result); err != nil || result.Source != "here" || result.Time.Before(start) {
		t.Errorf("%v: %s", err, p.Output())
	}
	contains(t, strings.Join(result.Warnings, "\n"), "The retransmissions of mlx5_0/1 rose by ", "% of the link's rate")

	// A host may be in its own list.
	p = f[0].Launch("probe", f[0].Address, f[1].Address, "--test=ping", "--device=all", "--expect-rails=2", "--timeout=60s")
	rig.Equal(t, "the exit code", p.Wait(), 0)
	contains(t, p.Output(), "  warning  ", "warning: Too few pings")
}

func TestAcceptGivesWayToAJob(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 2, rails: 1, maintenance: true}.start(t)
	p := f.launch(t, "accept", "--json", "--duration=50ms", "--min-bandwidth=1%")
	keepRaising(p, f.port(2, 0), "port_xmit_data", 1e9)
	contains(t, outcomeOf(t, p).is(hostset.Unknown, "").output, "limits.max_port_load")
}

func TestHostsTakeThePortOfThePeers(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 2, rails: 1}.start(t)
	args := []string{"check", "--json", "--config.file", rig.ConfigFile(t, "peers: {port: 19878}")}
	for _, n := range f {
		args = append(args, strings.TrimSuffix(n.Address, ":19878"))
	}
	outcomeOf(t, rig.Launch(t, nil, args...)).is(hostset.Pass, "")
}

func TestBadInputIsRefusedBeforeAnythingIsSent(t *testing.T) {
	t.Parallel()
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer word" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, `{"status": "success", "data": {"resultType": "vector", "result": []}}`)
	}))
	defer store.Close()
	token := rig.ConfigFile(t, "authorization: {credentials: word}")
	for line, want := range map[string]string{
		"check":                                     "name the hosts",
		"check 127.0.0.[2-1]":                       "runs backwards",
		"check 127.0.0.1:1 --peers=1":               "--peers: give from 2 to 16",
		"check 127.0.0.1:1 --client.key-file=x":     "give both",
		"check 127.0.0.1:1 --routers.file=/missing": "/missing",
		"accept 127.0.0.1:1 --pattern=pairs,ring":   `"ring" is unknown`,
		"accept 127.0.0.1:1 --duration=1h":          "--duration: give from",
		"accept 127.0.0.1:1 --min-bandwidth=fast":   "--min-bandwidth: ",
		"accept 127.0.0.1:1 --report=/missing/r":    "--report: ",
		"explain":                                   "or a job with --job",
		"explain 127.0.0.1:1 --from=10m":            `--from: "10m" is not a time`,
		"explain 127.0.0.1:1 --from -1m --to -2m":   "is not before --to",
		"explain 127.0.0.1:1 --prometheus=ftp://x":  "give a URL",
		"explain a --prometheus " + store.URL:       "401",
		"explain a --prometheus " + store.URL + " --prometheus.http-config " + token: "Not judged: a: Prometheus has no series of it",
	} {
		p := rig.Launch(t, nil, append(strings.Fields(line), "--config.file=/dev/null")...)
		rig.Equal(t, "the exit code of "+line, p.Wait(), 2)
		contains(t, p.Output(), want)
	}
}

func TestTheRouteRefusesWhatIsNoTest(t *testing.T) {
	t.Parallel()
	url := shape{hosts: 1, rails: 1}.start(t)[0].URL("/api/v1/tests")
	for body, want := range map[string]string{
		`{"tests": 1}`: "not a valid JSON list",
		`{"tests": [` + strings.Repeat("{},", 256) + `{}]}`: "at most 256",
		`{"tests": [{}]}`: "target is missing",
		`{"tests": [{"target": "127.0.0.1:1", "options": {"sise": "1"}}]}`:      "did you mean size",
		`{"tests": [{"target": "127.0.0.1:1", "options": {"duration": "1h"}}]}`: "limits.max_duration",
	} {
		response, err := http.Post(url, "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		answer, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		contains(t, string(answer), want)
	}
}
