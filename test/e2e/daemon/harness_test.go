// Package daemon_test runs the real binary on loopback, over the tcp transport.
package daemon_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// contains wants each of parts in text or, if the part starts with "!", not in it.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if rest, absent := strings.CutPrefix(part, "!"); strings.Contains(text, rest) == absent {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

type process struct {
	*rig.Process
	t *testing.T
}

func launch(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	return &process{rig.Launch(t, env, args...), t}
}

// exits waits for the exit code, and returns all that the process wrote.
func (p *process) exits(want int) string {
	p.t.Helper()
	rig.Equal(p.t, "the exit code", p.Wait(), want)
	return p.Output()
}

// probe starts the probe command with a configuration of its own, so that the host's plays no part.
func probe(t *testing.T, config string, args ...string) *process {
	t.Helper()
	return launch(t, nil, append([]string{"probe", "--config.file", rig.ConfigFile(t, config)}, args...)...)
}

type daemon struct {
	*process
	config  string // the file
	address string
	base    string // of its URLs
	client  *http.Client
}

func start(t *testing.T, name, config string, args ...string) *daemon {
	t.Helper()
	return startWith(t, nil, name, config, args...)
}

func startWith(t *testing.T, env []string, name, config string, args ...string) *daemon {
	t.Helper()
	d := rig.Serve(t, env, name, "", config, append([]string{"--log.level", "debug"}, args...)...)
	return &daemon{&process{d.Process, t}, d.Config, d.Address, d.URL(""), &http.Client{Timeout: rig.Patience, Transport: &http.Transport{}}}
}

// call sends a request, with headers as names and values in turn. Any goroutine may use it.
func (d *daemon) call(method, path string, headers ...string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(d.t.Context(), method, d.base+path, nil)
	if err != nil {
		return 0, "", err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := d.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func (d *daemon) expect(want int, method, path string, headers ...string) string {
	d.t.Helper()
	status, body, err := d.call(method, path, headers...)
	if err != nil || status != want {
		d.t.Fatalf("%s %s: status %d, want %d: %v\n%s", method, path, status, want, err, body)
	}
	return body
}

func (d *daemon) get(path string) string {
	d.t.Helper()
	return d.expect(http.StatusOK, http.MethodGet, path)
}

func (d *daemon) probeOf(peer *daemon) string {
	return "/probe?target=" + peer.address + "&transport=tcp"
}

func (d *daemon) metrics() rig.Metrics {
	d.t.Helper()
	return must(rig.Parse(d.get("/metrics")))
}

// await waits until a series of /metrics has a value.
func (d *daemon) await(want float64, name string, labels ...string) {
	d.t.Helper()
	rig.Until(d.t, fmt.Sprint(name, labels, " to be ", want), func() bool { return d.metrics().Is(want, name, labels...) })
}

func promtool(t *testing.T, text string) {
	t.Helper()
	rig.Metrics{Text: text}.Promtool(t)
}
