package ofi

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

func command(t *testing.T, program, libraries string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(cmd.Environ(), "LD_LIBRARY_PATH="+libraries)
	return cmd
}

func get(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// serve starts a daemon on a socket that is already listening, so there is no port to race for.
func serve(t *testing.T, libraries string) (daemon *exec.Cmd, address string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	var log bytes.Buffer
	daemon = command(t, "sh", libraries, "-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" --web.systemd-socket`, product.Path(t))
	daemon.ExtraFiles, daemon.Stderr = []*os.File{socket}, &log
	if err := daemon.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = daemon.Wait() // the test's context has killed it, if it was still running
		if t.Failed() {
			t.Log(log.String())
		}
	})
	return daemon, listener.Addr().String()
}

func TestDaemonStopsCleanlyAfterwards(t *testing.T) {
	t.Run("system", func(t *testing.T) { stopsCleanly(t, "") })
	t.Run("2.x", func(t *testing.T) { stopsCleanly(t, Libfabric2(t)) })
}

func stopsCleanly(t *testing.T, libraries string) {
	daemon, address := serve(t, libraries)
	loaded := func() bool {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", daemon.Process.Pid))
		return bytes.Contains(maps, []byte("/libfabric.so"))
	}
	if _, err := get("http://" + address + "/metrics"); err != nil || loaded() {
		t.Fatalf("before any probe: %v; libfabric is loaded: %v", err, loaded())
	}
	for _, test := range []string{"send_lat", "send_bw", "send_lat&tagged=true", "send_bw&tagged=true", "send_bw&endpoint=rdm"} {
		body, err := get("http://" + address + "/probe?transport=ofi&provider=tcp&verify=true&iterations=20&timeout=30s&target=" + address + "&test=" + test)
		if !strings.Contains(body, "\nprobe_success 1\n") || !strings.Contains(body, `provider="tcp`) {
			t.Fatalf("%s: %v\n%s", test, err, body)
		}
	}
	// The other end has the system's library. A sweep gives a result for each size.
	output, err := command(t, product.Path(t), "", "probe", address, "--json", "--transport=ofi", "--provider=tcp", "--test=send_bw",
		"--verify", "--iterations=20", "--sizes=1KiB..4KiB").CombinedOutput()
	if results := rig.Results(t, string(output)); err != nil || len(results) != 3 || results[2].Size != 4096 || results[2].Messages != 20 || loaded() { // only its helper loads it
		t.Errorf("%v: %s", err, output)
	}

	if err := daemon.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(time.Minute, func() { _ = daemon.Process.Kill() }).Stop()
	if err := daemon.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
}

func TestUnsupportedWithoutTheLibrary(t *testing.T) {
	broken := t.TempDir()
	if err := os.WriteFile(filepath.Join(broken, "libfabric.so.1"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	_, working := serve(t, "")
	_, lacking := serve(t, broken)
	for _, c := range []struct{ program, libraries, target, side, word string }{
		{product.Path(t), broken, working, "local", "libfabric1"},
		{product.Path(t), "", lacking, "peer", "libfabric1"},
		{product.MustBuild(t, product.Options{NoCgo: true}), "", working, "local", "CGO_ENABLED"},
	} {
		cmd := command(t, c.program, c.libraries, "probe", c.target, "--json", "--transport=ofi", "--provider=tcp", "--timeout=30s")
		output, _ := cmd.CombinedOutput()
		if r := rig.Results(t, string(output))[0]; cmd.ProcessState.ExitCode() != 2 || r.Reason != "unsupported" || string(r.Side) != c.side || !strings.Contains(r.Advice, c.word) {
			t.Errorf("exit code %d: %s", cmd.ProcessState.ExitCode(), output)
		}
	}
}
