package daemon_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

const reloadOK = "fabric_exporter_config_last_reload_successful"

func TestReloads(t *testing.T) {
	b := start(t, "b", "")
	a := start(t, "a", schedule(b))
	runs := func() float64 { return a.metrics().Sum("fabric_probe_runs_total", "module=lat") }
	rig.Until(t, "two runs", func() bool { return runs() >= 2 })

	rig.WriteFile(t, a.config, schedule(b)+"defaults: {size: 24}\n")
	a.expect(http.StatusOK, http.MethodPost, "/-/reload")
	if runs() < 2 {
		t.Error("the pair lost its counters")
	}
	contains(t, a.get(a.probeOf(b)), `size="24"`)

	for bad, want := range map[string]string{
		"defaults: {size: 32}\nalow: []\n":                                    "did you mean allow?",
		"defaults: {size: 32}\nhttp_client: {proxy_from_environment: true}\n": "proxy",
	} {
		rig.WriteFile(t, a.config, bad)
		contains(t, a.expect(http.StatusInternalServerError, http.MethodPost, "/-/reload"), want, a.config)
		a.await(0, reloadOK)
		contains(t, a.get(a.probeOf(b)), `size="24"`)
		contains(t, a.get("/config"), b.address)
	}

	rig.WriteFile(t, a.config, "defaults: {size: 40}\n")
	a.Signal(syscall.SIGHUP)
	a.await(1, reloadOK)
	contains(t, a.get(a.probeOf(b)), `size="40"`)
	contains(t, a.get("/metrics"), "!fabric_probe_runs_total")
}

func TestSIGTERMInMidProbe(t *testing.T) {
	for _, role := range []string{"initiator", "responder"} {
		t.Run(role, func(t *testing.T) {
			a, b := start(t, "a", ""), start(t, "b", "")
			ending, staying := a, b
			if role == "responder" {
				ending, staying = b, a
			}
			silent, err := net.Dial("tcp", ending.address)
			if err != nil {
				t.Fatal(err)
			}
			defer silent.Close()
			reply := make(chan string)
			go func() {
				_, body, _ := a.call(http.MethodGet, a.probeOf(b)+"&duration=25s")
				reply <- body
			}()
			b.await(1, "fabric_exporter_active_sessions")

			begun := time.Now()
			ending.Signal(syscall.SIGTERM)
			contains(t, ending.exits(0), "!stuck")
			if took := time.Since(begun); took > 2*time.Second {
				t.Errorf("it took %s to end", took)
			}
			contains(t, <-reply, "!probe_fabric_fault 1", "!probe_success 1")
			staying.await(0, "fabric_exporter_active_sessions")
			if took := time.Since(begun); took > 20*time.Second {
				t.Errorf("only the test's own end freed the other side, after %s", took)
			}
		})
	}
}

func TestSystemdIsNotified(t *testing.T) {
	// A socket's path must be short, and a test's own folder may not be.
	dir, err := os.MkdirTemp("", "notify")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "socket")
	systemd, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	if err := systemd.SetDeadline(time.Now().Add(rig.Patience)); err != nil {
		t.Fatal(err)
	}
	hear := func(want string) {
		t.Helper()
		for buf := make([]byte, 256); ; {
			n, _, err := systemd.ReadFrom(buf)
			if got := string(buf[:n]); strings.HasPrefix(got, want) {
				return
			} else if got != "WATCHDOG=1" {
				t.Fatalf("got %q (%v), want %q", got, err, want)
			}
		}
	}

	a := startWith(t, []string{"NOTIFY_SOCKET=" + path, "WATCHDOG_USEC=300000"}, "a", "")
	hear("READY=1")
	hear("WATCHDOG=1")
	hear("WATCHDOG=1")
	rig.WriteFile(t, a.config, "a bad file must not leave systemd waiting")
	a.Signal(syscall.SIGHUP)
	hear("RELOADING=1\nMONOTONIC_USEC=")
	hear("READY=1")
	a.Signal(syscall.SIGTERM)
	hear("STOPPING=1")
	a.exits(0)
}

func TestTheCommandLine(t *testing.T) {
	good, bad := rig.ConfigFile(t, "defaults: {dscp: 26}\n"), rig.ConfigFile(t, "defaults:\n  dscp: 99\n")
	taken := start(t, "a", "").address
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"--version", 0, "fabric_exporter, version"},
		{"--help", 0, "--config.file"},
		{"probe --help", 0, "--gid-index"},
		{"--config.check --config.file " + good, 0, "valid"},
		{"serve --config.check --config.file " + bad, 1, bad + ":2"},
		{"--config.check --web.config.file " + good, 1, good},
		{"--web.listen-address 127.0.0.1:0 --config.file " + bad, 1, "choose 0 to 63"},
		{"--web.listen-address " + taken, 1, "address already in use"},
		{"--config.check --peer a[1-", 2, "--peer"},
		{"--config.check --collector.ports.device-include (", 2, "regexp"},
		{"--config.check --host.name=", 2, "is not a valid host name"},
		{"--config.flie x", 2, "did you mean --config.file?"},
		{"prob", 2, "did you mean probe?"},
		{"probe", 2, "target"},
		{"probe " + taken + " --config.file " + bad, 2, bad + ":2"},
		{"rds-info -x", 2, "-x"},
		{"rds-info -c --path.sysfs " + t.TempDir(), 1, "not loaded"},
	} {
		contains(t, launch(t, nil, strings.Fields(c.args)...).exits(c.code), c.want)
	}
}
