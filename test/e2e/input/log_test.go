package input_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

func everyPairHasRun(r fabric.Report) bool {
	for _, pair := range r.Pairs {
		if pair.State == fabric.Waiting && pair.Module == "ping" {
			return false
		}
	}
	return len(r.Pairs) > 0
}

func TestALogThatIsNotReadStopsNothing(t *testing.T) {
	t.Parallel()
	for name, readerLeaves := range map[string]bool{"a full pipe": false, "a reader that has gone": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			peer, address := rig.Serve(t, nil, "peer", "", idle), rig.NewCluster(t).Address(1)
			good := fmt.Sprintf("peers: {static: [%q]}\nmodules: {lat: {transport: tcp, interval: 100ms, iterations: 10}}", peer.Address)
			config, base := rig.ConfigFile(t, good), "http://"+address
			reader, writer, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer reader.Close()
			defer writer.Close()
			must(writer.Write(make([]byte, must(unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)))))
			cmd := exec.CommandContext(t.Context(), product.Path(t), "--config.file", config, "--web.listen-address", address)
			cmd.Stderr = writer
			must(0, cmd.Start())
			ended := make(chan error, 1)
			go func() { ended <- cmd.Wait() }()
			if readerLeaves {
				reader.Close()
			}

			rig.Until(t, "it listens", func() bool {
				_, _, err := rig.Fetch(base + "/-/ready")
				return err == nil
			})
			rig.Await(t, base+"/metrics", "a pair passes", func(m rig.Metrics) bool { return m.Is(1, "fabric_probe_success") })
			for range 8 { // the log repeats the long name
				rig.WriteFile(t, config, "modules:\n  ? "+strings.Repeat("-", 100_000)+"!\n  : {}")
				reload(t, base, http.StatusInternalServerError)
			}
			rig.WriteFile(t, config, good)
			reload(t, base, http.StatusOK)
			peer.Kill()
			rig.Await(t, base+"/metrics", "the pair's end is noticed, and lines are counted", func(m rig.Metrics) bool {
				return !m.Is(1, "fabric_probe_success") && m.Sum("fabric_exporter_log_lines_dropped_total") > 0
			})
			must(0, cmd.Process.Signal(syscall.SIGTERM))
			select {
			case err := <-ended:
				rig.Equal(t, "the end", err, nil)
			case <-time.After(rig.Patience):
				t.Error("SIGTERM does not end it")
			}
		})
	}
}

func TestTextStaysText(t *testing.T) {
	t.Parallel()
	p := rig.Launch(t, nil, "--config.check", "--config.file", rig.ConfigFile(t, `modules: {"a\e]0;b\a\r": {}}`))
	if p.Wait(); !strings.Contains(p.Output(), "modules.a?]0;b??: ") {
		t.Errorf("the module's name is shown as in %q", p.Output())
	}

	odd := rig.Serve(t, nil, "gpu\x1b[2J\t1", "", idle)
	here := rig.Serve(t, nil, "here", "", fmt.Sprintf("peers: {static: [%q]}\nmodules: {lat: {transport: tcp, interval: 1s, iterations: 10}}", odd.Address))
	const spelling = "peer=gpu?[2J?1"
	rig.Await(t, here.URL("/metrics"), "its peer's spelling", func(m rig.Metrics) bool { return m.Is(1, "fabric_probe_success", spelling) })
	rig.Equal(t, "its own spelling is the same", rig.Scrape(t, odd.URL("/metrics")).Is(1, "fabric_host_info", spelling), true)
}

func TestDoctorKnowsThatRDSConnectionsArePinged(t *testing.T) {
	t.Parallel()
	p := rig.Launch(t, nil, "doctor", "--json", "--config.file", rig.ConfigFile(t, "peers: {rds_connections: true}"))
	if p.Wait(); strings.Contains(p.Output(), "probes none") || !strings.Contains(p.Output(), "pings the kernel's RDS connections") {
		t.Error("it does not say so")
	}
}
