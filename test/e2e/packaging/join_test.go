package packaging_test

import (
	"context"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/monitor"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

var (
	family = regexp.MustCompile(`(?m)^# TYPE (\S+)`)
	// Every Go exporter describes its own process under these names, and the job tells them apart.
	ownProcess = regexp.MustCompile(`^(go|process|promhttp)_`)
	ownNames   = regexp.MustCompile(`^fabric_`)
)

// checkNames wants the daemon's metrics in its own namespace.
func checkNames(t *testing.T, metrics string) {
	t.Helper()
	contains(t, metrics, "# TYPE fabric_host_info")
	for _, m := range family.FindAllStringSubmatch(metrics, -1) {
		if !ownNames.MatchString(m[1]) && !ownProcess.MatchString(m[1]) {
			t.Errorf("%s is outside the daemon's namespace", m[1])
		}
	}
}

// TestBesideNodeExporter runs the queries of docs/install.md on a host with both exporters, which another host probes.
func TestBesideNodeExporter(t *testing.T) {
	node := serve(t, "prometheus-node-exporter", "--web.listen-address=127.0.0.1:0")
	beside := serve(t, product.Path(t), "--web.listen-address=127.0.0.1:0")
	config := write(t, filepath.Join(t.TempDir(), "config.yml"), "modules: {send_lat: {transport: tcp, interval: 1s, iterations: 5}}")
	other := serve(t, product.Path(t), "--web.listen-address=127.0.0.2:0", "--host.name=other", "--config.file", config, "--peer", beside)
	prometheus := monitor.New(t, monitor.Options{NoAlertmanager: true, Targets: []monitor.Target{{Address: node, Job: "node"}, {Address: beside}, {Address: other}}})

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	queries := regexp.MustCompile("(?s)```promql\n(.*?)```").FindAllStringSubmatch(read(t, repo(t, "docs/install.md")), -1)
	joined := []string{`release="`, `peer="`}
	if len(queries) != len(joined) {
		t.Fatalf("the page has %d queries, want %d", len(queries), len(joined))
	}
	for i, query := range queries {
		result, err := prometheus.Await(ctx, query[1])
		must(t, err)
		contains(t, result.String(), joined[i])
	}

	checkNames(t, sh(t, `curl -sS --noproxy '*' "http://$1/metrics"`, other))
	contains(t, sh(t, `curl -sS --noproxy '*' "http://$1/metrics"`, node), "# TYPE node_uname_info", "!# TYPE fabric_", "!# TYPE probe_")
}
