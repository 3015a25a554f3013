//go:build lab

package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// TestLab boots once for all that needs a guest.
func TestLab(t *testing.T) {
	l := New(t, Options{Rails: 2, RDS: RDSBoth})
	a, b := l.Guest("a"), l.Guest("b")
	t.Run("boot", func(t *testing.T) { testBoot(t, l) })
	t.Run("run", func(t *testing.T) { testRun(t, a) })
	t.Run("files", func(t *testing.T) { testFiles(t, l) })
	t.Run("process", func(t *testing.T) { testProcess(t, a) })
	t.Run("forwarded ports", func(t *testing.T) { testForwards(t, l) })
	t.Run("readers", func(t *testing.T) { testReaders(t, a, b) })
	t.Run("faults", func(t *testing.T) { testFaults(t, l) })
	t.Run("power off and close", func(t *testing.T) { testEnd(t, l) })
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func awaitListener(t *testing.T, g *Guest, port int) {
	t.Helper()
	g.MustRun(t, fmt.Sprintf(`until [ -n "$(ss -Hltun sport = %d)" ]; do sleep 0.1; done`, port))
}

func testBoot(t *testing.T, l *Lab) {
	for _, g := range l.Guests() {
		got := g.MustRun(t, `hostname; uname -r | cut -d. -f1,2; cd /sys/module; echo rds*; cat /sys/class/infiniband/rxe[01]/ports/1/state`)
		equal(t, "guest", got, g.Name()+"\n6.12\nrds rds_rdma rds_tcp\n4: ACTIVE\n4: ACTIVE\n")
		equal(t, "default route", g.MustRun(t, "ip route show default"), "")
	}
}

func testRun(t *testing.T, g *Guest) {
	output, err := g.Run(t.Context(), "echo out; echo err >/dev/stderr; (exit 7); echo too far")
	equal(t, "output", output, "out\nerr\n")
	equal(t, "exit code", ExitCode(err), 7)
	equal(t, "large output", len(g.MustRun(t, "head -c 3000000 /dev/zero")), 3000000)
	equal(t, "with a background child", g.MustRun(t, "sleep 600 & echo done"), "done\n")
	equal(t, "quoting", g.MustRun(t, "printf %s "+Quote(`it's $x "y"`)), `it's $x "y"`)

	// Each waits for all the others, so they pass only side by side.
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			output, err := g.Run(t.Context(), fmt.Sprintf(`: >/run/met%d; until m=(/run/met?); ((${#m[@]} == 8)); do sleep 0.2; done; echo %[1]d`, i))
			equal(t, "concurrent output", fmt.Sprint(output, err), fmt.Sprintln(i)+"<nil>")
		})
	}
	all.Wait()

	ctx, cancel := context.WithCancel(t.Context())
	all.Go(func() {
		_, err := g.Run(ctx, "sleep 600 & echo $! >/run/child; wait")
		equal(t, "cancelled", errors.Is(err, context.Canceled), true)
	})
	g.MustRun(t, "until [ -s /run/child ]; do sleep 0.1; done")
	cancel()
	all.Wait()
	g.MustRun(t, "while [ -e /proc/$(</run/child) ]; do sleep 0.1; done")
}

func testFiles(t *testing.T, l *Lab) {
	program, g := filepath.Join(t.TempDir(), "greet"), l.Guest("b")
	for _, word := range []string{"first", "second"} {
		if err := os.WriteFile(program, []byte("#!/bin/sh\necho "+word), 0o600); err != nil {
			t.Fatal(err)
		}
		l.MustPut(t, program)
		equal(t, "program", g.MustRun(t, "greet"), word+"\n")
	}
	path := filepath.Join(t.TempDir(), "new folder", "it's")
	g.MustWriteFile(t, path, "text\x00\xff")
	equal(t, "file", g.MustRun(t, "cat "+Quote(path)), "text\x00\xff")
	_, err := os.Stat(path)
	equal(t, "absent on this machine", errors.Is(err, os.ErrNotExist), true)
}

func testProcess(t *testing.T, g *Guest) {
	ctx := t.Context()
	signal := func(p *Process, s syscall.Signal) {
		if err := p.Signal(ctx, s); err != nil {
			t.Fatal(err)
		}
	}
	p := g.MustStart(t, `trap "echo hup" HUP; trap "exit 3" TERM; echo $$; while :; do sleep 0.1 & wait || :; done`)
	rig.Until(t, "it prints its PID", func() bool { return p.Output() == fmt.Sprintln(p.PID()) })
	signal(p, syscall.SIGHUP)
	rig.Until(t, "it sees SIGHUP", func() bool { return strings.Contains(p.Output(), "hup") })
	signal(p, syscall.SIGSTOP)
	g.MustRun(t, fmt.Sprintf("until grep -q stopped /proc/%d/status; do sleep 0.1; done", p.PID()))
	equal(t, "stop", p.Stop(ctx), nil)
	equal(t, "exit code of a frozen script after Stop", ExitCode(p.Wait(ctx)), 3)
	equal(t, "signal after the end", errors.Is(p.Signal(ctx, syscall.SIGTERM), os.ErrProcessDone), true)

	p = g.MustStart(t, "exec sleep 600")
	signal(p, syscall.SIGKILL)
	equal(t, "exit code after SIGKILL", ExitCode(p.Wait(ctx)), 137)
}

func testForwards(t *testing.T, l *Lab) {
	for _, g := range l.Guests() {
		for port, url := range map[int]string{ExporterPort: g.URL(), SecondPort: g.SecondURL()} {
			g.MustStart(t, fmt.Sprintf("mkdir /run/%d; cd /run/%[1]d; echo $HOSTNAME %[1]d >index.html; exec busybox httpd -f -p %[1]d", port))
			awaitListener(t, g, port)
			response, err := http.Get(url)
			if err != nil {
				t.Fatal(err)
			}
			body, _ := io.ReadAll(response.Body)
			response.Body.Close()
			equal(t, url, string(body), fmt.Sprintln(g.Name(), port))
		}
	}
}

func testReaders(t *testing.T, a, b *Guest) {
	const perftestPort, messages = 18515, 50
	perftest := fmt.Sprintf("exec ib_write_bw -F -d rxe1 -x 1 -s 64 -n %d --tclass %d ", messages, 26<<2)
	marked, other := b.MustCountDSCP(t, 1, 26), b.MustCountDSCP(t, 1, 10)
	idle, before := b.MustResources(t, 1), a.MustHWCounters(t, 1)

	server := b.MustStart(t, perftest)
	awaitListener(t, b, perftestPort)
	a.MustRun(t, perftest+"b")
	equal(t, "server", server.Wait(t.Context()), nil)
	if sent := a.MustHWCounters(t, 1)["sent_pkts"] - before["sent_pkts"]; sent < messages || marked() < messages {
		t.Errorf("%d packets sent and %d marked, want at least %d", sent, marked(), messages)
	}
	equal(t, "packets with another DSCP", other(), 0)
	equal(t, "packets on the other rail", a.MustHWCounters(t, 0)["sent_pkts"], 0)

	holder := b.MustStart(t, "exec ibv_rc_pingpong -d rxe1 -g 1")
	want := idle
	want.QPs, want.MRs, want.CQs, want.PDs, want.Contexts = idle.QPs+1, idle.MRs+1, idle.CQs+1, idle.PDs+1, idle.Contexts+1
	awaitListener(t, b, perftestPort)
	equal(t, "resources in use", b.MustResources(t, 1), want)
	equal(t, "stop", holder.Stop(t.Context()), nil)
	rig.Until(t, "the resources are freed", func() bool { return b.MustResources(t, 1) == idle })
}

func testEnd(t *testing.T, l *Lab) {
	a, b := l.Guest("a"), l.Guest("b")
	p := b.MustStart(t, "exec sleep 600")
	mend := b.MustInject(t, 0, DropRDMA())
	b.PowerOff()
	equal(t, "a process of a guest that is off", errors.Is(p.Wait(t.Context()), ErrOff), true)
	_, err := b.Run(t.Context(), "true")
	equal(t, "a command on a guest that is off", errors.Is(err, ErrOff), true)
	mend()
	equal(t, "the other guest", a.MustRun(t, "echo on"), "on\n")

	equal(t, "close", l.Close(), nil)
	equal(t, "QEMU alive", alive(a.qemu.Pid) || alive(b.qemu.Pid), false)
	_, err = os.Stat(l.dir)
	equal(t, "folder removed", errors.Is(err, os.ErrNotExist), true)
}
