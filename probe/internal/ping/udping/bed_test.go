//go:build cgo

package udping

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/config"
	"go.uber.org/goleak"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pairing"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pings"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/stall"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// machine is this process's host on the stand-in device. The pinger has its first adapter, and the responder its second.
var machine *standin.Host

const pingerDevice, responderDevice = "mlx5_0", "mlx5_1"

// TestMain runs both ends of the pings in this process, where the race detector sees them.
func TestMain(m *testing.M) {
	if err := runOnStandIn(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOnStandIn(m *testing.M) error {
	dir, err := os.MkdirTemp("", "udping")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fabric, err := standin.New(dir, standin.Options{RoundTrip: 2 * time.Microsecond})
	if err != nil {
		return err
	}
	defer fabric.Close()
	machine = fabric.AddHost("a", standin.MLX5InfiniBand(), standin.MLX5InfiniBand())

	const libraryPath = "LD_LIBRARY_PATH"
	startedWith := os.Getenv(libraryPath)
	for _, setting := range machine.Env() {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	// The dynamic loader reads its path only when a process starts, so start again with the stand-in's.
	if os.Getenv(libraryPath) != startedWith {
		_ = os.RemoveAll(dir) // deferred calls do not run
		return syscall.Exec("/proc/self/exe", os.Args, os.Environ())
	}
	m.Run()
	return nil
}

// end is a Service with the routes that answer for it.
type end struct {
	*Service
	port   spec.Port
	target spec.Target
}

// bed is a pinger and a responder. After its test, no goroutine and no verbs object may be left.
type bed struct {
	t                 *testing.T
	pinger, responder end
	binding           device.Binding
}

func newBed(t *testing.T) *bed {
	running := goleak.IgnoreCurrent()
	t.Cleanup(func() {
		rig.AwaitReleased(t, machine)
		goleak.VerifyNone(t, running)
	})
	b := &bed{t: t, pinger: newEnd(t, responderDevice), responder: newEnd(t, pingerDevice)}
	far := spec.Host{Name: "responder", Ports: []spec.Port{b.responder.port}}
	asked := pingSpec(0)
	asked.Device, asked.PeerDevice = spec.Some(pingerDevice), spec.Some(responderDevice)
	b.pinger.devices.SetTrier(b.pinger.Try)
	var err error
	_, b.binding, err = b.pinger.devices.Reach(t.Context(), asked, far, device.Asking{Target: b.responder.target})
	must(t, err)
	b.awaitIdle()
	return b
}

// newEnd returns an end that has every adapter but one.
func newEnd(t *testing.T, without string) end {
	logger, policy := slog.New(slog.DiscardHandler), spec.DefaultPolicy()
	devices := device.NewManager(logger, host.New(machine.Sysfs(), 0), pairing.NewBook(without))
	devices.Configure(nil, []string{without})
	env := &session.Env{Allow: allow.New(net.DefaultResolver), Limiter: admit.NewLimiter(policy.Limits), Stalls: &stall.Watch{}, Logger: logger}
	env.Allow.Configure(nil, false)
	client, routes := control.NewClient(env.Allow), control.NewServer(env.Allow, failures.From)
	must(t, client.Configure(config.HTTPClientConfig{}, false))
	e := end{Service: New(env, devices, client, routes, new(atomic.Uint64), func() *spec.Policy { return &policy })}
	server := httptest.NewServer(routes)
	t.Cleanup(func() {
		e.Close()
		client.Close()
		server.Close()
		devices.Close()
	})
	ports, err := devices.Ports(t.Context())
	must(t, err)
	e.port = ports[0]
	e.target, err = spec.ParseTarget(server.Listener.Addr().String())
	must(t, err)
	return e
}

func pingSpec(serviceLevel int) spec.Spec {
	s := spec.Spec{Test: spec.Ping, Transport: spec.UD}
	s.ServiceLevel = spec.Some(serviceLevel)
	return s
}

// open may be called from any goroutine.
func (b *bed) open(ctx context.Context) (*line, error) {
	peer, err := b.pinger.client.Resolve(ctx, b.responder.target)
	if err != nil {
		return nil, err
	}
	return b.pinger.openLine(ctx, peer, b.binding, pingSpec(0), time.Millisecond, &pings.Window{}, &spec.Result{})
}

func (b *bed) mustOpen() *line {
	l, err := b.open(b.t.Context())
	must(b.t, err)
	return l
}

// counts returns how many stations and grants an end has.
func (e end) counts() (stations, grants int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.stations), len(e.grants)
}

// awaitIdle waits until neither end has a station or a grant, and their queue pairs and address handles are gone.
func (b *bed) awaitIdle() {
	b.t.Helper()
	rig.Eventually(b.t, func() (bool, string) {
		own, _ := b.pinger.counts()
		far, grants := b.responder.counts()
		live := machine.Live()
		return own+far+grants+live.QPs+live.AHs == 0, fmt.Sprintf("%d and %d stations, %d grants, and %+v", own, far, grants, live)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
