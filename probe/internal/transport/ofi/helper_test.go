//go:build cgo

package ofi

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/transporttest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// here runs libfabric in the test's own process, where its leaks can be counted.
type here struct{}

func (here) check(_ context.Context, e end) (found, error) { return e.check() }
func (here) dial(_ context.Context, e end, route spec.Route) (session.Initiator, error) {
	return e.dial(route)
}
func (here) listen(_ context.Context, e end) (session.Responder, error) { return e.listen() }
func (here) close()                                                     {}

func direct() session.Transport { return transport{&host{}, here{}} }

type host struct {
	mu      sync.Mutex
	pid     int
	removed bool
	changed chan struct{}
}

func (*host) Exclusions() []string { return []string{"mlx5_bond_*"} }

func (h *host) Ports(context.Context) ([]spec.Port, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.removed {
		return nil, nil
	}
	return []spec.Port{{PortID: spec.PortID{Device: "mlx5_0"}}}, nil
}

func (h *host) PortsChanged() <-chan struct{} { return h.changed }

func (h *host) Follow(pid int) func() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pid = pid
	return func() {}
}

func helped(t *testing.T, linger time.Duration) (Transport, *host) {
	h := &host{changed: make(chan struct{})}
	made := New(h)
	made.(transport).library.(*helpers).linger = linger
	t.Cleanup(made.Close)
	return made, h
}

func awaitEnd(t *testing.T, pid int) {
	t.Helper()
	rig.Eventually(t, func() (bool, string) { return unix.Kill(pid, 0) != nil, "the helper is still there" })
}

func TestThroughAHelper(t *testing.T) {
	s := suite(false)
	s.Transport, _ = helped(t, time.Hour)
	s.Run(t)
}

func TestAnIdleHelperEnds(t *testing.T) {
	made, h := helped(t, 500*time.Millisecond)
	job := transporttest.Job(suite(false).Base, 1)
	p := transporttest.Open(t, made, job, job)
	time.Sleep(time.Second) // an end that waits keeps it
	p.Pass(t)
	awaitEnd(t, h.pid)
}

func TestAHelperThatGoesIsNoFaultOfTheFabric(t *testing.T) {
	made, h := helped(t, time.Hour)
	job := transporttest.Job(suite(false).Base, 1)
	for reason, end := range map[spec.Reason]func(){
		spec.Resources: func() { _ = unix.Kill(h.pid, unix.SIGKILL) },
		spec.NoDevice: func() {
			h.changed <- struct{}{} // it has seen the device
			h.mu.Lock()
			h.removed = true
			h.mu.Unlock()
			select {
			case h.changed <- struct{}{}:
			case <-made.(transport).library.(*helpers).current.Life.Done():
			}
		},
	} {
		p := transporttest.Open(t, made, job, job)
		end()
		awaitEnd(t, h.pid)
		_, err := p.Run(t.Context(), p.Listens.Port())
		transporttest.WantFailure(t, err, reason, spec.SideLocal)
		_, err = p.Finish()
		transporttest.WantFailure(t, err, reason, spec.SideLocal)
	}
	transporttest.Open(t, made, job, job).Pass(t)
}

// onDevice finds every address on one device.
type onDevice struct {
	here
	name string
}

func (o onDevice) check(context.Context, end) (found, error) {
	return found{Provider: "verbs", Domain: o.name}, nil
}

func TestAnExcludedDeviceCarriesNoProbe(t *testing.T) {
	job := transporttest.Job(spec.Spec{Test: spec.SendLat, Transport: spec.OFI}, 1)
	_, err := transport{&host{}, onDevice{name: "mlx5_0"}}.Plan(t.Context(), job, spec.Host{})
	transporttest.Must(t, err)
	excluded := transport{&host{}, onDevice{name: "mlx5_bond_0"}}
	_, err = excluded.Plan(t.Context(), job, spec.Host{})
	transporttest.WantFailure(t, err, spec.NoDevice, spec.SideLocal, "exclude_devices")
	_, err = excluded.Accept(t.Context(), job, transporttest.Offer(transporttest.Loopback))
	transporttest.WantFailure(t, err, spec.NoDevice, spec.SideLocal, "exclude_devices")
}

func TestIdleCallersAreBounded(t *testing.T) {
	const callers, kept = 200, 32
	job := transporttest.Job(suite(false).Base, 1)
	p := transporttest.Open(t, direct(), job, job)
	ended := make(chan struct{}, callers)
	for range callers {
		conn, err := net.Dial("tcp", p.Listens.String())
		transporttest.Must(t, err)
		defer conn.Close()
		go func() {
			_, _ = conn.Read(make([]byte, 1))
			ended <- struct{}{}
		}()
	}
	rig.Eventually(t, func() (bool, string) {
		return len(ended) >= callers-kept, fmt.Sprint(len(ended), " callers were dismissed")
	})
	_, err := p.Run(t.Context(), p.Listens.Port())
	transporttest.Must(t, err)
	if conn, err := net.Dial("tcp", p.Listens.String()); err == nil {
		conn.Close()
		t.Error("it still listens while the session lasts")
	}
}
