// Package daemon_test runs the real binary on loopback, over the tcp transport.
package daemon_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = time.Minute

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// contains wants each of parts in text or, if the part starts with "!", not in it.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if rest, absent := strings.CutPrefix(part, "!"); strings.Contains(text, rest) == absent {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// write replaces a file in one step.
func write(t *testing.T, path, text string) string {
	t.Helper()
	for _, err := range []error{os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return path
}

func file(t *testing.T, text string) string {
	t.Helper()
	return write(t, filepath.Join(t.TempDir(), "config.yml"), text)
}

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// process is one run of the binary, which ends with the test at the latest.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	ended          chan struct{}
}

func launch(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(product.Path(t), args...), ended: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = &p.stdout, &p.stderr, append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // wait gives the exit code
		close(p.ended)
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill() // it may have ended
		<-p.ended
		if t.Failed() {
			t.Logf("%v wrote:\n%s%s", args, &p.stdout, &p.stderr)
		}
	})
	return p
}

func (p *process) signal(s syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

// exits waits for the exit code, and returns all that the process wrote.
func (p *process) exits(want int) string {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("%v has not ended", p.cmd.Args)
	}
	if code := p.cmd.ProcessState.ExitCode(); code != want {
		p.t.Errorf("%v: exit code %d, want %d", p.cmd.Args, code, want)
	}
	return p.stdout.String() + p.stderr.String()
}

// probe starts the probe command with a configuration of its own, so that the host's plays no part.
func probe(t *testing.T, config string, args ...string) *process {
	t.Helper()
	return launch(t, nil, append([]string{"probe", "--config.file", file(t, config)}, args...)...)
}

type daemon struct {
	*process
	config  string // the file
	address string
	base    string // of its URLs
	client  *http.Client
}

var listening = regexp.MustCompile(`msg="Listening on" address=(\S+)\n`)

func start(t *testing.T, name, config string, args ...string) *daemon {
	t.Helper()
	return startWith(t, nil, name, config, args...)
}

func startWith(t *testing.T, env []string, name, config string, args ...string) *daemon {
	t.Helper()
	d := &daemon{config: file(t, config), client: &http.Client{Timeout: patience, Transport: &http.Transport{}}}
	d.process = launch(t, env, append([]string{"--host.name", name, "--config.file", d.config, "--web.listen-address", "127.0.0.1:0", "--log.level", "debug"}, args...)...)
	eventually(t, name+" to listen", func() bool {
		select {
		case <-d.ended:
			t.Fatalf("%s has ended", name)
		default:
		}
		return listening.MatchString(d.stderr.String())
	})
	d.address = listening.FindStringSubmatch(d.stderr.String())[1]
	d.base = "http://" + d.address
	return d
}

// call sends a request, with headers as names and values in turn. Any goroutine may use it.
func (d *daemon) call(method, path string, headers ...string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(d.t.Context(), method, d.base+path, nil)
	if err != nil {
		return 0, "", err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := d.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func (d *daemon) expect(want int, method, path string, headers ...string) string {
	d.t.Helper()
	status, body, err := d.call(method, path, headers...)
	if err != nil || status != want {
		d.t.Fatalf("%s %s: status %d, want %d: %v\n%s", method, path, status, want, err, body)
	}
	return body
}

func (d *daemon) get(path string) string {
	d.t.Helper()
	return d.expect(http.StatusOK, http.MethodGet, path)
}

func (d *daemon) probeOf(peer *daemon) string {
	return "/probe?target=" + peer.address + "&transport=tcp"
}

// await waits until a series of /metrics has a value.
func (d *daemon) await(want float64, name string, labels ...string) {
	d.t.Helper()
	eventually(d.t, fmt.Sprint(name, labels, " to be ", want), func() bool {
		got, found := value(d.get("/metrics"), name, labels...)
		return found && got == want
	})
}

// value finds the first series of a name that has these labels, written as name="value".
func value(metrics, name string, labels ...string) (float64, bool) {
	for line := range strings.Lines(metrics) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			v, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			return v, err == nil
		}
	}
	return 0, false
}

func promtool(t *testing.T, metrics string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
	cmd.Stdin = strings.NewReader(metrics)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool check metrics: %v\n%s", err, output)
	}
}
