package input_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// fakePeer describes itself with this reply, after these lines of headers, and refuses all else.
// It writes bytes that are ready. Having net/http format a million headers for each caller would starve the test's own clients.
func fakePeer(t *testing.T, reply, headers string) (address string) {
	t.Helper()
	description := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nFabric-Exporter-Protocol: 1\r\nConnection: close\r\nContent-Length: %d\r\n%s\r\n%s", len(reply), headers, reply)
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.Header().Set("Fabric-Exporter-Protocol", "1")
			w.WriteHeader(http.StatusForbidden)
			return
		}
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = conn.Write(description) // the prober may hang up
	}))
	t.Cleanup(peer.Close)
	return peer.Listener.Addr().String()
}

func probeOnce(t *testing.T, d *rig.Daemon, target, options string) rig.Result {
	t.Helper()
	_, body, err := rig.Fetch(d.URL("/probe?format=json&transport=tcp&target=" + target + options))
	results, parseErr := rig.ParseResults(body)
	if err != nil || parseErr != nil {
		t.Errorf("%v, %v: %.200s", err, parseErr, body)
		return rig.Result{}
	}
	return results[0]
}

func TestHugeRepliesStayWithinTheBound(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ reply, headers string }{
		"empty ports": {reply: `{"ports": [` + strings.Repeat("{},", 130_000) + "{}]}"},
		"valid ports": {reply: `{"ports": [` + strings.Repeat(`{"port":1},`, 130_000) + `{"port":1}]}`},
		"a long name": {reply: `{"name": "` + strings.Repeat("x", 4_000_000) + `"}`},
		"headers":     {reply: "{}", headers: strings.Repeat("H: 1\r\n", 1_000_000)},
	} {
		t.Run(name, func(t *testing.T) {
			d, peer := serveCapped(t, nil, idle), fakePeer(t, c.reply, c.headers)
			atOnce(64, func(int) {
				if r := probeOnce(t, d, peer, "&timeout=2s"); r.Success {
					t.Errorf("it passed: %s", r.Line)
				}
			})
			probeOnce(t, d, d.Address, "&timeout=60s&module=").Passed(t)
		})
	}
}

func TestAPortNumberThatCannotBeIsRefused(t *testing.T) {
	t.Parallel()
	d := rig.Serve(t, nil, "here", "", idle)
	probeOnce(t, d, fakePeer(t, `{"name": "b", "ports": [{"device": "mlx5_0", "port": -7}]}`, ""), "").Failed(t, spec.Version, spec.SidePeer, "the number -7")
}

// The configuration asks for 16,384 pairs.
func TestTheLargestFanoutStaysWithinTheBound(t *testing.T) {
	t.Parallel()
	peer := rig.Serve(t, nil, "peer", "127.0.0.1:0", idle)
	_, port, _ := net.SplitHostPort(peer.Address) // the other addresses of loopback refuse it
	host := rig.Fabric(t, standin.Options{}).AddHost("here", rig.Rails(8)...)
	d := serveCapped(t, host.Env(), fmt.Sprintf(`peers: {static: ["127.1.[1-8].[1-250]"], port: %s, fanout: 1024}`, port), "--path.sysfs", host.Sysfs())
	rig.Until(t, "the notice", func() bool {
		return strings.Contains(d.Output(), "at most 2048 pairs, so the fanout is reduced to 128")
	})
	rig.AwaitReport(t, d.URL(""), "every pair has a result", everyPairHasRun)
	atOnce(16, func(i int) { discard(t, client, d.URL([]string{"/metrics", "/metrics", "/", "/api/v1/report"}[i%4])) })
}

// The targets take a connection and never reply. They all wait at once, so the command takes about one timeout.
func TestDeadTargetsAreWaitedForTogether(t *testing.T) {
	t.Parallel()
	const targets = 500
	var mu sync.Mutex
	calls, waiting, most := 0, 0, 0
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		calls, waiting = calls+max(change, 0), waiting+change
		most = max(most, waiting)
	}
	dead := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		count(1)
		<-r.Context().Done()
		count(-1)
	})}
	defer dead.Close()
	args := []string{"probe", "--transport", "tcp", "--json", "--config.file", rig.ConfigFile(t, "{}"), rig.Serve(t, nil, "alive", "", idle).Address}
	for range targets {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		go func() { _ = dead.Serve(listener) }()
		args = append(args, listener.Addr().String())
	}
	p := rig.Launch(t, nil, args...)
	rig.Equal(t, "the exit code", p.Wait(), 2)
	results := rig.Results(t, p.Output())
	rig.Equal(t, "the results", len(results), targets+1)
	for _, r := range results {
		if !r.Success {
			r.Failed(t, spec.AgentUnreachable, spec.SidePeer, "did not reply in time")
			rig.Within(t, "the time that it reports", r.Duration, 4, rig.Patience.Seconds())
		}
	}
	mu.Lock()
	defer mu.Unlock()
	rig.Equal(t, "the calls", calls, targets)
	rig.Equal(t, "the most that waited at once", most, targets)
}
