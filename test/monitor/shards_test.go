package monitor

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/manual"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// TestTheManualsShards runs the manual's configuration on two agents, and the rules behind their remote write.
func TestTheManualsShards(t *testing.T) {
	short.Skip(t, short.NeedsProgram)
	const hosts = 24
	var targets []string
	for i := range hosts {
		exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "fabric_host_info{peer=\"h%d\"} 1\nfabric_alarm_peer_unreachable{peer=\"z\",prober=\"h%[1]d\"} 1\n", i)
		}))
		defer exporter.Close()
		targets = append(targets, exporter.Listener.Addr().String())
	}
	list := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode([]map[string][]string{{"targets": targets}})
	}))
	defer list.Close()
	example := manual.Block(t, "sizing.md", "scrape_configs:")

	central := New(t, Options{NoAlertmanager: true})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	for shard := range 2 {
		config := strings.NewReplacer("http://gpu001:19879", list.URL, "http://mimir:8080/api/v1/push", central.URL()+"/api/v1/write",
			"15s", "1s", `regex: "0"`, fmt.Sprintf(`regex: "%d"`, shard)).Replace(example)
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "shard.yml"), []byte(config), 0o600); err != nil || regexp.MustCompile(`://[a-z]`).MatchString(config) {
			t.Fatalf("%v, or an example's address is left in\n%s", err, config)
		}
		agent, err := startServer(ctx, dir, "prometheus", "--enable-feature=agent", "--config.file="+filepath.Join(dir, "shard.yml"), "--storage.agent.path="+filepath.Join(dir, "data"))
		if err != nil {
			t.Fatal(err)
		}
		defer agent.stop()
	}
	for _, expr := range []string{fmt.Sprint("count(fabric:host:info) == ", hosts), `fabric:suspect_host:score{peer="z"} == 1`} {
		if _, err := central.Await(ctx, expr); err != nil {
			t.Fatalf("%s: %v", expr, err)
		}
	}
	if err := central.CheckRules(ctx); err != nil {
		t.Error(err)
	}
}
