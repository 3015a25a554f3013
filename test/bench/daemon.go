package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// process is a child that ends with this program at the latest.
type process struct{ cmd *exec.Cmd }

func spawn(ctx context.Context, env []string, program string, args ...string) (process, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), env...), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return process{cmd}, cmd.Start()
}

func (p process) stop() {
	_ = p.cmd.Process.Kill() // it may have ended
	_ = p.cmd.Wait()
}

// cpu returns the processor time of all its threads so far. The Go runtime ends none of them.
func (p process) cpu() (used time.Duration) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.cmd.Process.Pid))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		nanos, _, _ := strings.Cut(string(text), " ")
		n, _ := strconv.ParseInt(nanos, 10, 64)
		used += time.Duration(n)
	}
	return used
}

// ownMemory returns its resident bytes that are not pages of a file.
func (p process) ownMemory() (bytes float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	for line := range strings.Lines(string(status)) {
		if fields := strings.Fields(line); len(fields) > 1 && (fields[0] == "RssAnon:" || fields[0] == "RssShmem:") {
			kib, _ := strconv.ParseFloat(fields[1], 64)
			bytes += kib * 1024
		}
	}
	return bytes
}

// daemon is our daemon on a host of the stand-in.
type daemon struct {
	process
	address string
	host    *standin.Host
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

// unlimited keeps the budget out of a comparison, which runs far more tests than a host normally takes.
const unlimited = "limits: {bandwidth_duty: 1, bandwidth_burst: 1h}\n"

// serve starts a daemon, on a free port if address is "".
func (b *bench) serve(ctx context.Context, host *standin.Host, address, config string, env ...string) (d daemon, err error) {
	d.address, d.host = address, host
	if address == "" {
		if d.address, err = freeAddress(); err != nil {
			return d, err
		}
	}
	file := filepath.Join(b.scratch, host.Name()+".yml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return d, err
	}
	d.process, err = spawn(ctx, append(host.Env(), env...), b.program, "--host.name", host.Name(), "--config.file", file, "--web.listen-address", d.address, "--path.sysfs", host.Sysfs())
	if err == nil {
		if err = awaitReady(ctx, "http://"+d.address); err != nil {
			d.stop()
		}
	}
	return d, err
}

func awaitReady(ctx context.Context, url string) error {
	return await(ctx, url+" to be ready", func() (bool, error) {
		status, _, _ := rig.Fetch(url + "/-/ready")
		return status == http.StatusOK, nil
	})
}

func await(ctx context.Context, what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := pause(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("gave up waiting for %s", what)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (d daemon) metrics() (rig.Metrics, error) { return rig.Read("http://" + d.address + "/metrics") }
