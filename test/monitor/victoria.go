package monitor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
)

// Sharded runs two Prometheus agents that each scrape a share of the targets' lean profile, and write to Debian's VictoriaMetrics.
// vmalert runs the rules there, and adds a label to what it records. host is a loopback address whose low ports are the test's own.
// The Monitor's queries go to VictoriaMetrics.
func Sharded(t *testing.T, host string, targets []string) *Monitor {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	timings := Quick()
	files, err := dashboards.Files(timings)
	must(err)
	m := &Monitor{dir: t.TempDir(), receiver: newReceiver()}
	t.Cleanup(m.receiver.close)
	write := func(name string, text []byte) string {
		must(os.WriteFile(filepath.Join(m.dir, name), text, 0o600))
		return filepath.Join(m.dir, name)
	}
	m.alertmanager, err = startServer(t.Context(), m.dir, "prometheus-alertmanager", "--cluster.listen-address=", "--storage.path="+filepath.Join(m.dir, "alerts"),
		"--config.file="+write("alertmanager.yml", m.receiver.configure(files["prometheus/alertmanager.yml"])))
	must(err)
	t.Cleanup(m.alertmanager.stop)

	m.prometheus = &server{address: net.JoinHostPort(host, "8428")}
	// By default it hides the last 30 s, which is longer than the quick timings' windows.
	must(runUntilReady(t, "victoria-metrics", m.prometheus.address, "-storageDataPath="+filepath.Join(m.dir, "data"), "-search.latencyOffset=4s", "-search.disableCache"))
	must(runUntilReady(t, "vmalert", net.JoinHostPort(host, "8880"), "-rule="+write("rules.yml", files["prometheus/rules.yml"]), "-external.label=ruler=vmalert",
		"-datasource.url="+m.URL(), "-remoteWrite.url="+m.URL(), "-remoteWrite.flushInterval=1s", "-notifier.url="+m.AlertmanagerURL()))
	for shard := range 2 {
		var own []string
		for i := shard; i < len(targets); i += 2 {
			own = append(own, fmt.Sprintf("%q", targets[i]))
		}
		config := fmt.Sprintf(`global: {scrape_interval: %s, external_labels: {shard: "%d"}}
scrape_configs: [{job_name: fabric_exporter, params: {profile: [lean]}, static_configs: [{targets: [%s]}]}]
remote_write: [{url: "%s/api/v1/write", queue_config: {batch_send_deadline: 1s}}]`, timings.Scrape, shard, strings.Join(own, ", "), m.URL())
		dir := t.TempDir()
		agent, err := startServer(t.Context(), dir, "prometheus", "--enable-feature=agent", "--storage.agent.path="+filepath.Join(dir, "data"),
			"--config.file="+write(fmt.Sprint("shard", shard, ".yml"), []byte(config)))
		must(err)
		t.Cleanup(agent.stop)
	}
	return m
}

// runUntilReady starts one of VictoriaMetrics's programs, which cannot choose a port themselves. The test fails if it logs an error about a rule.
func runUntilReady(t *testing.T, program, address string, args ...string) error {
	var log strings.Builder
	cmd := exec.Command(program, append(args, "-httpListenAddr="+address, "-loggerLevel=ERROR")...)
	cmd.Stderr, cmd.SysProcAttr = &log, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start Debian's %s: %w", program, err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
		if t.Failed() || strings.Contains(log.String(), "rule") {
			t.Errorf("%s logged:\n%.4000s", program, &log)
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		_, err := get(ctx, "http://"+address+"/health")
		if err == nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		time.Sleep(50 * time.Millisecond)
	}
}
