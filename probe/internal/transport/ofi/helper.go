//go:build cgo

package ofi

import (
	"context"
	"errors"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// linger lets the steps of a probe, and the probes of a sweep, share one loading of the library.
	linger = 2 * time.Second
	// hung is how long a call may outlast its context before its helper is killed.
	hung = 2 * session.Silence
)

// helpers keeps at most one helper that takes new work.
type helpers struct {
	host   Host
	linger time.Duration
	// checks holds the one look-up that runs. They come before the limits, and each takes a thread.
	checks chan struct{}
	work   sync.WaitGroup

	mu      sync.Mutex
	current *helper
	closed  bool
}

// helper is one process.
type helper struct {
	client *rpc.Client
	life   context.Context // its cause says why it was ended
	kill   context.CancelCauseFunc

	users int // guarded by helpers.mu, as idle is
	idle  *time.Timer
}

func stopping() error {
	return spec.Fail(spec.AgentUnreachable, spec.SideLocal, "The exporter is stopping.")
}

// acquire returns a helper that stays until release is called.
func (hs *helpers) acquire() (_ *helper, release func(), err error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.closed {
		return nil, nil, stopping()
	}
	if hs.current == nil || hs.current.life.Err() != nil {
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
					h.kill(nil)
				}
			})
		}
	}), nil
}

func (hs *helpers) start() (*helper, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	near, far := os.NewFile(uintptr(pair[0]), "helper"), os.NewFile(uintptr(pair[1]), "helper")
	defer near.Close()
	defer far.Close()
	conn, err := net.FileConn(near)
	if err != nil {
		return nil, err
	}
	h := &helper{client: rpc.NewClient(conn)}
	h.life, h.kill = context.WithCancelCause(context.Background())
	// That path is still this release after an upgrade has replaced the file.
	cmd := exec.CommandContext(h.life, "/proc/self/exe")
	cmd.Args, cmd.Env = append([]string{helperName}, hs.host.Exclusions()...), append(os.Environ(), helperVariable+"=1")
	cmd.Stdin, cmd.Stderr = far, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the parent, which closes the sessions first
	if err := cmd.Start(); err != nil {
		h.kill(nil)
		return nil, errors.Join(err, h.client.Close())
	}
	unfollow := hs.host.Follow(cmd.Process.Pid)
	hs.work.Go(func() {
		_ = cmd.Wait() // its users learn of it from their calls
		unfollow()
		h.kill(nil)
		_ = h.client.Close()
	})
	hs.work.Go(func() { hs.yield(h) })
	return h, nil
}

// yield ends a helper when a device goes, since it holds them all. When one comes, it would not see it either.
func (hs *helpers) yield(h *helper) {
	var known []string
	for first := true; ; first = false {
		changed := hs.host.PortsChanged()
		ports, _ := hs.host.Ports(h.life) // with an error there are none
		var devices []string
		for _, port := range ports {
			devices = append(devices, port.Device)
		}
		if first {
			known = devices
		} else if !slices.Equal(known, devices) {
			h.kill(spec.Fail(spec.NoDevice, spec.SideLocal, "An RDMA device came or went during the test, and libfabric had to let go of them all. Probe again."))
		}
		select {
		case <-changed:
		case <-h.life.Done():
			return
		}
	}
}

func (hs *helpers) close() {
	hs.mu.Lock()
	if hs.closed = true; hs.current != nil {
		hs.current.kill(stopping())
	}
	hs.mu.Unlock()
	hs.work.Wait()
}

// call runs one method of [Helper]. The helper keeps to ctx's deadline itself, and is told of a cancellation.
func (h *helper) call(ctx context.Context, method string, request Request) (Reply, error) {
	if deadline, ok := ctx.Deadline(); ok {
		request.Left = spec.Some(time.Until(deadline))
	}
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() {
		timer := time.AfterFunc(hung, func() { h.kill(failures.Stuck()) })
		defer timer.Stop()
		if errors.Is(ctx.Err(), context.Canceled) {
			h.client.Go("Helper.Cancel", Request{End: request.End}, new(Reply), nil)
		}
		<-returned
	})()
	var reply Reply
	if err := h.client.Call("Helper."+method, request, &reply); err != nil {
		h.kill(nil)
		if failure, ok := errors.AsType[*spec.Failure](context.Cause(h.life)); ok {
			return Reply{}, failure
		}
		return Reply{}, spec.Fail(spec.Resources, spec.SideLocal, "The process that runs libfabric has ended (%v). Look at the exporter's log.", err)
	}
	if reply.Failure != nil {
		return reply, reply.Failure
	}
	return reply, nil
}
