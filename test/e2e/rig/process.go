package rig

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// Process is one run of the program on this machine. It ends with the test at the latest.
type Process struct {
	t     testing.TB
	cmd   *exec.Cmd
	ended chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Launch starts the program with only these variables in its environment.
func Launch(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return launch(t, product.Path(t), env, args...)
}

// LaunchAhead is [Launch] for a polling loop that must have most of a core, even beside other tests.
// It raises the program's priority. A user who may not do that gets a warning in the output, and the usual priority.
func LaunchAhead(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return launch(t, "nice", env, append([]string{"-n", "-15", product.Path(t)}, args...)...)
}

func launch(t testing.TB, program string, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.Command(program, args...), ended: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = p, p, append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // Wait gives the exit code
		close(p.ended)
	}()
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Logf("%v wrote:\n%s", args, p.Output())
		}
	})
	return p
}

func (p *Process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

// Output returns the standard output and error so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal.
func (p *Process) Signal(s syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

// Kill ends the process, unless it has ended, and waits for that.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	select {
	case <-p.ended:
	case <-ctx.Done():
		p.t.Fatalf("%v has not ended", p.cmd.Args)
	}
	return p.cmd.ProcessState.ExitCode()
}

// WriteFile replaces a file in one step, and returns its path.
func WriteFile(t testing.TB, path, text string) string {
	t.Helper()
	for _, err := range []error{os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return path
}

// ConfigFile writes a configuration into a folder of its own, and returns its path.
func ConfigFile(t testing.TB, text string) string {
	t.Helper()
	return WriteFile(t, filepath.Join(t.TempDir(), "config.yml"), text)
}

// Daemon is a Process that serves on loopback.
type Daemon struct {
	*Process
	Address string
	Config  string // the file
}

var listening = regexp.MustCompile(`msg="Listening on" address=(\S+)\n`)

// Serve starts a daemon on an address, or on a free port for "", and waits until it listens.
func Serve(t testing.TB, env []string, name, address, config string, args ...string) *Daemon {
	t.Helper()
	return ServeProgram(t, product.Path(t), env, name, address, config, args...)
}

// ServeProgram is Serve for another build of the program.
func ServeProgram(t testing.TB, program string, env []string, name, address, config string, args ...string) *Daemon {
	t.Helper()
	if address == "" {
		address = "127.0.0.1:0"
	}
	d := &Daemon{Config: ConfigFile(t, config)}
	d.Process = launch(t, program, env, append([]string{"--host.name", name, "--config.file", d.Config, "--web.listen-address", address}, args...)...)
	d.awaitListening(name)
	return d
}

// ServeFleet starts the fleet command on a free port, and waits until it listens. It asks no name server about routers.
func ServeFleet(t testing.TB, args ...string) *Daemon {
	t.Helper()
	d := &Daemon{Process: Launch(t, nil, append([]string{"fleet", "--web.listen-address", "127.0.0.1:0", "--no-routers.reverse-dns"}, args...)...)}
	d.awaitListening("fleet")
	return d
}

func (d *Daemon) awaitListening(name string) {
	t := d.t
	t.Helper()
	Eventually(t, func() (bool, string) {
		if d.Ended() {
			t.Fatalf("%s has ended:\n%s", name, d.Output())
		}
		return listening.MatchString(d.Output()), name + " does not listen"
	})
	d.Address = listening.FindStringSubmatch(d.Output())[1]
}

// URL returns the address of a route.
func (d *Daemon) URL(path string) string { return "http://" + d.Address + path }
