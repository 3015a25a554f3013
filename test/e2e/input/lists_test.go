package input_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

func listing(path string) string { return fmt.Sprintf("%speers: {files: [%q]}\n", idle, path) }

// randomHostfile draws labels from what trips Prometheus: its syntax, its own names and ours, and names that become the same.
func randomHostfile(random *rand.Rand, hosts int) string {
	parts := []string{"a", "B", "_", "__", "-", ".", "/", "7", "é", "\xff", "\x1b", "\x00", `"`, `\`, "{", ":", "leaf", "label_",
		"device", "rack", "job", "__scrape_interval__", "__scrape_timeout__", "__name__", "__address__", "__meta_x"}
	word := func(least int) (text string) {
		for range least + random.IntN(3) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	var text strings.Builder
	for i := range hosts {
		fmt.Fprintf(&text, []string{"gpu%d", "GPU%d.example.", "me@gpu%d:8", "[2001:db8::%d]:9000", "fe80::%d%%ib0", "_n%d:65535"}[random.IntN(6)], i)
		for range random.IntN(6) {
			fmt.Fprintf(&text, " %s=%s", word(1), word(1))
		}
		text.WriteString("\n")
	}
	return text.String()
}

type discovered struct {
	Labels map[string]string
	Error  json.RawMessage
}

// discover has promtool read a daemon's /sd. It dials none of the targets.
func discover(t *testing.T, d *rig.Daemon) (targets []discovered) {
	t.Helper()
	config := file(t, "prometheus.yml", fmt.Sprintf("scrape_configs: [{job_name: fabric, http_sd_configs: [{url: %q}]}]", d.URL("/sd")))
	rig.Eventually(t, func() (bool, string) { // it prints whatever has arrived when its time is up
		var complaints strings.Builder
		cmd := exec.CommandContext(t.Context(), "promtool", "check", "service-discovery", "--timeout=1s", config, "fabric")
		cmd.Stderr = &complaints
		output, err := cmd.Output()
		if err != nil || complaints.Len() > 0 || json.Unmarshal(output, &targets) != nil {
			t.Fatalf("promtool: %v\n%s%.2000s", err, &complaints, output)
		}
		return len(targets) > 0, "promtool finds no target"
	})
	return targets
}

func TestPrometheusAcceptsEveryHostFile(t *testing.T) {
	t.Parallel()
	const hosts = 1000
	for seed := range uint64(3) {
		d := rig.Serve(t, nil, "here", "", listing(file(t, "hosts", randomHostfile(rand.New(rand.NewPCG(seed, 0)), hosts))))
		await(t, d, hosts, "fabric_mesh_peers")
		targets := discover(t, d)
		rig.Equal(t, fmt.Sprint("the targets of seed ", seed), len(targets), hosts)
		for _, target := range targets {
			if target.Error != nil || target.Labels["instance"] == "" {
				t.Fatalf("seed %d: Prometheus drops a target: %v %s", seed, target.Labels, target.Error)
			}
		}
	}
}

func TestAHostsLabelsReplaceNoneOfOurs(t *testing.T) {
	t.Parallel()
	d := rig.Serve(t, nil, "here", "", listing(file(t, "hosts", "gpu003 leaf-switch=l7 rack=r1 device=a module=b size=c scope=d")))
	await(t, d, 1, "fabric_mesh_peers")
	labels := discover(t, d)[0].Labels
	for name, want := range map[string]string{"leaf_switch": "l7", "rack": "r1", "label_device": "a", "label_module": "b", "label_size": "c", "label_scope": "d", "device": ""} {
		rig.Equal(t, name, labels[name], want)
	}
}

func TestPeersPortMakesOnePeerOfAHostsExporters(t *testing.T) {
	t.Parallel()
	address := rig.NewCluster(t).Address(1)
	_, port, _ := net.SplitHostPort(address)
	list := file(t, "nodes.json", `[{"targets": ["node1:9100", "node2:9100"], "labels": {"rack": "r1"}}, {"targets": ["node1:9306", "node2:9306"]}]`)
	d := rig.Serve(t, nil, "node1", address, fmt.Sprintf("%speers: {files: [%q], port: %s}", idle, list, port))
	await(t, d, 1, "fabric_mesh_peers")
	await(t, d, 1, "fabric_mesh_host_listed")
	_, body, _ := rig.Fetch(d.URL("/sd"))
	rig.Equal(t, "/sd", body, strings.ReplaceAll(`[{"targets":["node1:P"],"labels":{"rack":"r1"}},{"targets":["node2:P"],"labels":{"rack":"r1"}}]`+"\n", "P", port))
}

func TestTheCheckReadsPeerFiles(t *testing.T) {
	t.Parallel()
	bad := file(t, "hosts", "gpu001\ngpu[2-\n")
	for path, want := range map[string]struct {
		code int
		text string
	}{
		bad:                                {1, bad + `:2: "gpu[2-": its brackets do not pair up`},
		file(t, "p.yml", "- a\n- b: c: d"): {1, "p.yml:2: not valid YAML"},
		file(t, "hosts", "gpu001\n"):       {0, "The configuration is valid."},
		bad + ".later":                     {0, "A peer file cannot be read now"},
	} {
		p := rig.Launch(t, nil, "--config.check", "--config.file", rig.ConfigFile(t, listing(path)))
		if code := p.Wait(); code != want.code || !strings.Contains(p.Output(), want.text) {
			t.Errorf("exit %d, want %d and %q", code, want.code, want.text)
		}
	}
}
