//go:build cgo

package ofi

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/helper"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// linger lets the steps of a probe, and the probes of a sweep, share one loading of the library.
const linger = 2 * time.Second

// helpers keeps at most one helper that takes new work.
type helpers struct {
	host   Host
	linger time.Duration
	// checks holds the one look-up that runs. They come before the limits, and each takes a thread.
	checks chan struct{}
	work   sync.WaitGroup

	mu      sync.Mutex
	current *shared
	closed  bool
}

// shared is one helper, and who uses it.
type shared struct {
	*helper.Process[blueprint]
	users int // guarded by helpers.mu, as idle is
	idle  *time.Timer
}

func stopping() error {
	return spec.Fail(spec.AgentUnreachable, spec.SideLocal, "The exporter is stopping.")
}

// acquire returns a helper that stays until release is called.
func (hs *helpers) acquire() (_ *shared, release func(), err error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.closed {
		return nil, nil, stopping()
	}
	if hs.current == nil || hs.current.Life.Err() != nil {
		if hs.current, err = hs.start(); err != nil {
			return nil, nil, failures.From(err)
		}
	}
	h := hs.current
	if h.users++; h.idle != nil {
		h.idle.Stop()
	}
	return h, sync.OnceFunc(func() {
		hs.mu.Lock()
		defer hs.mu.Unlock()
		if h.users--; h.users == 0 {
			h.idle = time.AfterFunc(hs.linger, func() {
				hs.mu.Lock()
				defer hs.mu.Unlock()
				if h.users == 0 {
					h.Kill(nil)
				}
			})
		}
	}), nil
}

func (hs *helpers) start() (*shared, error) {
	process, err := helperKind.Start(hs.host.Follow, hs.host.Exclusions()...)
	if err != nil {
		return nil, err
	}
	h := &shared{Process: process}
	hs.work.Go(func() {
		hs.yield(h)
		<-h.Gone
	})
	return h, nil
}

// yield ends a helper when a device goes, since it holds them all. When one comes, it would not see it either.
func (hs *helpers) yield(h *shared) {
	var known []string
	for first := true; ; first = false {
		changed := hs.host.PortsChanged()
		ports, _ := hs.host.Ports(h.Life) // with an error there are none
		var devices []string
		for _, port := range ports {
			devices = append(devices, port.Device)
		}
		if first {
			known = devices
		} else if !slices.Equal(known, devices) {
			h.Kill(spec.Fail(spec.NoDevice, spec.SideLocal,
				"An RDMA device came or went during the test, and libfabric had to let go of them all. Probe again."))
		}
		select {
		case <-changed:
		case <-h.Life.Done():
			return
		}
	}
}

func (hs *helpers) close() {
	hs.mu.Lock()
	if hs.closed = true; hs.current != nil {
		hs.current.Kill(stopping())
	}
	hs.mu.Unlock()
	hs.work.Wait()
}

func (hs *helpers) check(ctx context.Context, e end) (found, error) {
	unknown := found{Provider: e.query.Provider}
	slow := spec.Fail(spec.Busy, spec.SideLocal, "Loading libfabric and asking it for an endpoint took the whole timeout. Raise timeout, or the scrape's.")
	select {
	case hs.checks <- struct{}{}:
	case <-ctx.Done():
		return unknown, slow
	}
	h, release, err := hs.acquire()
	if err != nil {
		<-hs.checks
		return unknown, err
	}
	var raw []byte
	done := make(chan struct{})
	go func() {
		raw, err = h.Check(ctx, e.blueprint(spec.Route{}))
		release()
		<-hs.checks
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		return unknown, slow
	}
	if f, malformed := session.Decode[found](raw); malformed == nil {
		return f, err
	}
	return unknown, err
}

func (hs *helpers) dial(ctx context.Context, e end, route spec.Route) (session.Initiator, error) {
	return hs.open(ctx, e.blueprint(route))
}

func (hs *helpers) listen(ctx context.Context, e end) (session.Responder, error) {
	return hs.open(ctx, e.blueprint(spec.Route{}))
}

func (hs *helpers) open(ctx context.Context, b blueprint) (*helper.End[blueprint], error) {
	h, release, err := hs.acquire()
	if err != nil {
		return nil, err
	}
	return h.Open(ctx, b, release)
}
