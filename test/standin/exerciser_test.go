package standin_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/short"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// Values of enum ibv_wc_status and enum ibv_event_type.
const (
	success, localLength, localProtection, flushed           = 0, 1, 4, 5
	invalidRequest, remoteAccess, retryExceeded, rnrExceeded = 9, 10, 12, 13
	generalError                                             = 21
	cqError, qpAccessError, deviceFatal                      = 0, 3, 8
	portActive, portError, lidChange, pkeyChange, gidChange  = 9, 10, 11, 12, 18
)

const bufferBytes = 1 << 17

var exerciser string

func TestMain(m *testing.M) {
	if short.SkipsPackage() {
		return
	}
	dir, err := os.MkdirTemp("", "exerciser")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	exerciser = filepath.Join(dir, "exerciser")
	build := exec.Command("gcc", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "testdata/exerciser.c", "-libverbs", "-ldl", "-pthread", "-o", exerciser)
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	m.Run()
}

type reply struct {
	Errno                                         syscall.Errno
	Began, Ended                                  time.Duration
	Text                                          string
	Addr, Stamp                                   int64
	Key, QP                                       uint32
	Value, ID, Status, Opcode, Length, Imm, Flags int
}

// process is a running exerciser.
type process struct {
	t      *testing.T
	host   *standin.Host
	cmd    *exec.Cmd
	in     io.Writer
	out    *json.Decoder
	memory int64  // its buffer's address
	target string // the arguments that aim a post at its peer
}

func start(t *testing.T, host *standin.Host) *process {
	t.Helper()
	return startIn(t, host, nil)
}

func startIn(t *testing.T, host *standin.Host, attributes *syscall.SysProcAttr) *process {
	t.Helper()
	p := &process{t: t, host: host, cmd: exec.Command(exerciser)}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), host.Env()...), os.Stderr
	p.cmd.SysProcAttr = attributes
	p.in, _ = p.cmd.StdinPipe()
	out, _ := p.cmd.StdoutPipe()
	p.out = json.NewDecoder(out)
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) begin(format string, args ...any) { fmt.Fprintf(p.in, format+" \n", args...) }

func (p *process) finish(want syscall.Errno) reply {
	p.t.Helper()
	var r reply
	if err := p.out.Decode(&r); err != nil {
		p.t.Fatalf("the exerciser died: %v", err)
	}
	if r.Errno != want {
		p.t.Fatalf("errno %d (%v), want %d; refusals: %+v", r.Errno, r.Errno, want, p.host.Records().Refusals)
	}
	return r
}

func (p *process) fails(want syscall.Errno, format string, args ...any) reply {
	p.t.Helper()
	p.begin(format, args...)
	return p.finish(want)
}

func (p *process) do(format string, args ...any) reply {
	p.t.Helper()
	return p.fails(0, format, args...)
}

func (p *process) post(op standin.Opcode, args string) reply {
	p.t.Helper()
	return p.do("post op=%d %s %s", op, p.target, args)
}

func (p *process) completes(status int) reply {
	p.t.Helper()
	r := p.do("poll")
	equal(p.t, "completion status", r.Status, status)
	return r
}

// drain takes the completions that are there now.
func (p *process) drain() (all []reply) {
	p.t.Helper()
	for {
		var r reply
		p.begin("poll ms=0")
		if err := p.out.Decode(&r); err != nil {
			p.t.Fatal(err)
		}
		if r.Errno != 0 {
			return all
		}
		all = append(all, r)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func atLeast(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if got < want {
		t.Fatalf("%s took %v, want at least %v", what, got, want)
	}
}

// setup describes two connected ends. The zero value is RC over RoCE, with no delay.
type setup struct {
	options standin.Options
	profile func() standin.Device
	edit    func(a, b *standin.Port)
	qpType  standin.QPType
	a, b    string // more arguments for each end's open, qp and connect
}

// pathTo aims at the last GID of the host's port from the last one of from's.
func pathTo(from, to *standin.Host) string {
	last := func(port standin.Port) (index int) {
		for i := range port.GIDs {
			index = max(index, i)
		}
		return index
	}
	here, there := from.Port().Settings(), to.Port().Settings()
	path := fmt.Sprintf("dlid=%d sgid=%d dgid=%s", there.LID, last(here), netip.AddrFrom16(there.GIDs[last(there)].Address.Addr().As16()))
	if here.LinkLayer != standin.InfiniBand {
		path += " global=1"
	}
	return path
}

// connect returns the two ends. Every byte of a's buffer is 0x11, and of b's is 0.
func connect(t *testing.T, s setup) (a, b *process) {
	t.Helper()
	if s.profile == nil {
		s.profile = standin.MLX5RoCE
	}
	deviceA, deviceB := s.profile(), s.profile()
	if s.edit != nil {
		s.edit(&deviceA.Ports[0], &deviceB.Ports[0])
	}
	fabric := newFabric(t, s.options)
	a, b = start(t, fabric.AddHost("a", deviceA)), start(t, fabric.AddHost("b", deviceB))
	join(s, a, b)
	return a, b
}

func join(s setup, a, b *process) {
	a.t.Helper()
	memoryA, memoryB := a.do("open fill=0x11 %s", s.a), b.do("open %s", s.b)
	a.memory, b.memory = memoryA.Addr, memoryB.Addr
	qpType := max(s.qpType, standin.RC)
	qpA, qpB := a.do("qp type=%d %s", qpType, s.a).QP, b.do("qp type=%d %s", qpType, s.b).QP
	a.target = fmt.Sprintf("dest=%d addr=%d rkey=%d", qpB, memoryB.Addr, memoryB.Key)
	b.target = fmt.Sprintf("dest=%d addr=%d rkey=%d", qpA, memoryA.Addr, memoryA.Key)
	a.do("connect %s %s %s", a.target, pathTo(a.host, b.host), s.a)
	b.do("connect %s %s %s", b.target, pathTo(b.host, a.host), s.b)
}

// lone is a process on a fabric of one device.
func lone(t *testing.T, device standin.Device) *process {
	t.Helper()
	return start(t, newFabric(t, standin.Options{}).AddHost("a", device))
}
