//go:build lab

// Package verbslab_test runs the real program over Soft-RoCE, on real kernels.
package verbslab_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// base gives an emulated guest on a busy machine time, and keeps the limits out of the way.
const base = "defaults: {qp_timeout: 17, timeout: 30s}\nlimits: {bandwidth_duty: 1, bandwidth_burst: 1h}\n"

// host is a guest with its daemon.
type host struct {
	*lab.Guest
	owner  *testing.T // whose end stops the daemon
	daemon *lab.Process
}

func (h *host) start(t *testing.T) {
	t.Helper()
	h.daemon = h.MustStart(h.owner, "exec fabric_exporter --config.file /etc/exporter.yml")
	rig.Eventually(t, func() (bool, string) {
		status, _, err := rig.Fetch(h.URL() + "/-/ready")
		return status == http.StatusOK, fmt.Sprint(h.Name(), " is not ready: ", err, h.daemon.Output())
	})
}

func (h *host) stop(t *testing.T) {
	t.Helper()
	if err := h.daemon.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// configure reloads the daemon, with base before text, until the test ends.
func (h *host) configure(t *testing.T, text string) {
	t.Helper()
	reload := func(t *testing.T, text string) {
		h.MustWriteFile(t, "/etc/exporter.yml", base+text)
		response, err := http.Post(h.URL()+"/-/reload", "", nil)
		if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("reloading %s: %v\n%s", h.Name(), err, h.daemon.Output())
		}
	}
	reload(t, text)
	t.Cleanup(func() { reload(h.owner, "") })
}

func (h *host) metrics(t *testing.T) rig.Metrics {
	t.Helper()
	return rig.Scrape(t, h.URL()+"/metrics")
}

// pair is the two guests. a probes b.
type pair struct{ a, b *host }

func (p pair) probe(t *testing.T, query string) rig.Metrics {
	t.Helper()
	return rig.Scrape(t, p.a.URL()+"/probe?target=b&"+query)
}

func (p pair) pass(t *testing.T, query string) rig.Metrics {
	t.Helper()
	m := p.probe(t, query)
	if !m.Is(1, "probe_success") {
		_, again, _ := rig.Fetch(p.a.URL() + "/probe?target=b&debug=true&" + query)
		t.Fatalf("%s failed:\n%s\nAnother run, with its log:\n%s", query, m.Grep("probe_"), again)
	}
	return m
}

func (p pair) fail(t *testing.T, query string, reason spec.Reason, side spec.Side) {
	t.Helper()
	m := p.probe(t, query)
	if !m.Is(1, "probe_failure_info", "reason="+string(reason), "side="+string(side)) || m.Is(1, "probe_fabric_fault") != reason.FabricFault() {
		t.Errorf("%s: want %s on the side %s, got:\n%s", query, reason, side, m.Grep("probe_"))
	}
}

// cells lists the parameters of each test, but the ping, over each kind of queue pair.
func cells(suffix string) (queries []string) {
	for _, test := range spec.Tests() {
		for _, transport := range test.Transports() {
			if transport.IsVerbs() && test != spec.Ping && strings.HasSuffix(string(test), suffix) {
				queries = append(queries, fmt.Sprintf("test=%s&transport=%s", test, transport))
			}
		}
	}
	return queries
}

// One boot serves all, in an order: the last one powers a guest off.
func TestOnRealKernels(t *testing.T) {
	binary := product.Path(t)
	l := lab.New(t, lab.Options{Rails: 2})
	l.MustPut(t, binary)
	p := pair{&host{Guest: l.Guest("a"), owner: t}, &host{Guest: l.Guest("b"), owner: t}}
	for _, h := range []*host{p.a, p.b} {
		h.MustWriteFile(t, "/etc/exporter.yml", base)
		h.start(t)
	}
	t.Run("matrix", p.matrix)
	t.Run("options", p.options)
	t.Run("dscp", p.dscp)
	t.Run("delay", p.delay)
	t.Run("loss", p.loss)
	t.Run("counters", p.counters)
	t.Run("leaks", p.leaks)
	t.Run("removal", p.removal)
	t.Run("reasons", p.reasons)
	t.Run("schedule", p.schedule)
	t.Run("mesh", p.mesh)
	t.Run("hardening", p.hardening)
	t.Run("power off", p.powerOff)
}
