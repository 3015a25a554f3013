// Package hardening_test puts the real program through faults, overload and bad input, on loopback,
// on the stand-in device and in a network namespace of its own.
package hardening_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

const (
	roomy    = "limits: {bandwidth_duty: 1, bandwidth_burst: 1h, max_sessions: 128, max_pollers: 64, pause_file: ''}\n"
	sessions = "fabric_exporter_active_sessions"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// hosts returns n hosts of one fabric.
func hosts(t *testing.T, n int) (all []*standin.Host) {
	t.Helper()
	fabric := rig.Fabric(t, standin.Options{RoundTrip: 2 * time.Microsecond, Rate: standin.Gbit})
	for i := range n {
		all = append(all, fabric.AddHost(string(rune('a'+i)), standin.MLX5RoCE()))
	}
	return all
}

func serve(t *testing.T, host *standin.Host, config string) *rig.Daemon {
	t.Helper()
	return rig.Serve(t, host.Env(), host.Name(), "", config, "--path.sysfs", host.Sysfs())
}

func file(t *testing.T, text string) string {
	t.Helper()
	return rig.WriteFile(t, filepath.Join(t.TempDir(), "file"), text)
}

// command starts "fabric_exporter probe" with the options of a query.
func command(t *testing.T, env []string, config, target, query string) *rig.Process {
	t.Helper()
	args := []string{"probe", target, "--json", "--config.file", file(t, config)}
	for option := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(option, "=")
		args = append(args, "--"+strings.ReplaceAll(name, "_", "-")+strings.TrimSuffix("="+value, "=true"))
	}
	return rig.Launch(t, env, args...)
}

func result(t *testing.T, p *rig.Process) rig.Result {
	t.Helper()
	p.Wait()
	return rig.Results(t, p.Output())[0]
}

func probeURL(from *rig.Daemon, target, query string) string {
	return from.URL("/probe?target=" + url.QueryEscape(target) + "&" + query)
}

// fetchLater starts a request. Its channel holds the body once that has come, or "" after an error.
func fetchLater(url string) <-chan string {
	replied := make(chan string, 1)
	go func() {
		_, body, _ := rig.Fetch(url)
		replied <- body
	}()
	return replied
}

func pass(t *testing.T, from *rig.Daemon, target, query string) {
	t.Helper()
	if _, body, err := rig.Fetch(probeURL(from, target, query+"&iterations=3&timeout=60s&debug=true")); !strings.Contains(body, "probe_success 1") {
		t.Errorf("%s to %s: %v\n%s", query, target, err, body)
	}
}

func awaitValue(t *testing.T, d *rig.Daemon, want float64, name string) {
	t.Helper()
	rig.Await(t, d.URL("/metrics"), fmt.Sprint(name, " to be ", want), func(m rig.Metrics) bool { return m.Is(want, name) })
}

// between returns the address of a relay for control calls, which shows the test each request and reply.
func between(t *testing.T, target string, request func(*http.Request), reply func(*http.Response)) string {
	relay := httptest.NewServer(&httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: target})
			request(r.Out)
		},
		ModifyResponse: func(r *http.Response) error { reply(r); return nil },
		ErrorHandler:   func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(func() {
		relay.CloseClientConnections()
		relay.Close()
	})
	return relay.Listener.Addr().String()
}

// recordPut runs a probe that must pass, and returns what it asked of the responder.
func recordPut(t *testing.T, from *standin.Host, to *rig.Daemon, query string) []byte {
	t.Helper()
	asked := make(chan []byte, 1)
	relay := between(t, to.Address, func(r *http.Request) {
		if r.Method == http.MethodPut && len(asked) == 0 {
			body, _ := io.ReadAll(r.Body) // a broken one fails the probe
			r.Body = io.NopCloser(bytes.NewReader(body))
			asked <- body
		}
	}, func(*http.Response) {})
	result(t, command(t, from.Env(), roomy, relay, query+"&iterations=4")).Passed(t)
	return <-asked
}

// call returns the status of a request.
func call(t *testing.T, method, url string, body []byte) int {
	t.Helper()
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	must(t, response.Body.Close())
	return response.StatusCode
}
