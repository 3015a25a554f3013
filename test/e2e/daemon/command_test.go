package daemon_test

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

func TestTheProbeCommand(t *testing.T) {
	b, mute := start(t, "b", ""), start(t, "mute", "", "--no-responder")
	var errs strings.Builder
	table := exec.CommandContext(t.Context(), product.Path(t), "probe", "--config.file", rig.ConfigFile(t, ""), b.address, "--test", "tcp_lat", "-H")
	table.Stderr = &errs
	contains(t, string(must(table.Output())), "P50/2", "  ok  ", "Round trips to")
	rig.Equal(t, "what a pipe got", errs.String(), "")
	contains(t, probe(t, "", b.address, mute.address, "-c", "tcp").exits(2), "1 passed, 1 could not be tested")
	contains(t, probe(t, "", b.address, mute.address, "-c", "tcp", "--max-rtt", "1ns").exits(1), "threshold (path)")

	metrics := probe(t, "", b.address, mute.address, "-c", "tcp", "--sizes", "8..32", "--prom").exits(2)
	promtool(t, metrics)
	contains(t, metrics, fmt.Sprintf(`probe_success{size="32",target=%q,test="send_lat",transport="tcp"} 1`, b.address))

	var sizes []int
	for _, result := range rig.Results(t, probe(t, "modules: {bulk: {test: tcp_bw}}", b.address, "--module", "bulk", "--sizes", "1k,2k", "--json").exits(0)) {
		if !result.Success || result.Bandwidth <= 0 {
			t.Error(result.Line)
		}
		sizes = append(sizes, result.Size)
	}
	if fmt.Sprint(sizes) != "[1024 2048]" {
		t.Errorf("sizes %v", sizes)
	}
}

func TestTheProbeCommandObeysThePauseFile(t *testing.T) {
	b := start(t, "b", "")
	config := fmt.Sprintf("limits: {pause_file: %q}", rig.ConfigFile(t, ""))
	contains(t, probe(t, config, b.address, "--test", "tcp_bw").exits(2), "paused (local)")
}

func TestCtrlCPrintsWhatWasFinishedAndFreesThePeer(t *testing.T) {
	b, mute := start(t, "b", ""), start(t, "mute", "", "--no-responder")
	command := probe(t, "limits: {max_pollers: 1}", mute.address, b.address, "-c", "tcp", "-D", "25")
	b.await(1, "fabric_exporter_active_sessions")
	begun := time.Now()
	command.Signal(syscall.SIGINT)
	contains(t, command.exits(2), mute.address, "!"+b.address, "interrupted after 1 of 2")
	b.await(0, "fabric_exporter_active_sessions")
	if took := time.Since(begun); took > 20*time.Second {
		t.Errorf("only the test's own end freed the peer, after %s", took)
	}
}
