// Package helper runs ends of tests in a child process of this same program, for libraries that keep
// what they take until their process ends.
package helper

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	variable = "FABRIC_EXPORTER_HELPER"
	service  = "Helper"
	// hung is how long a call may outlast its context before its helper is killed.
	hung = 2 * session.Silence
)

// Kind is one sort of helper, whose ends are described by a B.
type Kind[B any] struct {
	// Name is what ps shows, and Library what it runs, for messages.
	Name, Library string
	// Env holds settings as NAME=value, which the helper gets unless this process has its own.
	Env []string
}

// Process is one helper.
type Process[B any] struct {
	// Life's cause says why it was ended.
	Life context.Context
	Kill context.CancelCauseFunc
	// Gone is closed once the kernel has freed all that it held.
	Gone <-chan struct{}

	library string
	client  *rpc.Client
}

// Start starts a helper, which follow is to watch for starvation until it ends.
func (k Kind[B]) Start(follow func(pid int) (stop func()), args ...string) (*Process[B], error) {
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
	gone := make(chan struct{})
	p := &Process[B]{Gone: gone, library: k.Library, client: rpc.NewClient(conn)}
	p.Life, p.Kill = context.WithCancelCause(context.Background())
	// That path is still this release after an upgrade has replaced the file.
	cmd := exec.CommandContext(p.Life, "/proc/self/exe")
	cmd.Args = append([]string{k.Name}, args...)
	cmd.Env = slices.Concat(k.Env, os.Environ(), []string{variable + "=" + k.Name}) // of two values, the later counts
	cmd.Stdin, cmd.Stderr = far, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the parent, which closes the sessions first
	if err := cmd.Start(); err != nil {
		p.Kill(nil)
		return nil, errors.Join(err, p.client.Close())
	}
	unfollow := follow(cmd.Process.Pid)
	go func() {
		_ = cmd.Wait() // its users learn of it from their calls
		unfollow()
		p.Kill(nil)
		_ = p.client.Close()
		close(gone)
	}()
	return p, nil
}

// call runs one method in the helper, which keeps to ctx's deadline itself, and is told of a cancellation.
func (p *Process[B]) call(ctx context.Context, method string, request Request[B]) (Reply, error) {
	if deadline, ok := ctx.Deadline(); ok {
		request.Left = spec.Some(time.Until(deadline))
	}
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() {
		timer := time.AfterFunc(hung, func() { p.Kill(failures.Stuck()) })
		defer timer.Stop()
		if errors.Is(ctx.Err(), context.Canceled) {
			p.client.Go(service+".Cancel", Request[B]{End: request.End}, new(Reply), nil)
		}
		<-returned
	})()
	var reply Reply
	if err := p.client.Call(service+"."+method, request, &reply); err != nil {
		p.Kill(nil)
		if failure, ok := errors.AsType[*spec.Failure](context.Cause(p.Life)); ok {
			return Reply{}, failure
		}
		return Reply{}, spec.Fail(spec.Resources, spec.SideLocal, "The process that runs %s has ended (%v). Look at the exporter's log.", p.library, err)
	}
	if reply.Failure != nil {
		return reply, reply.Failure
	}
	return reply, nil
}

// Check runs [Program.Check].
func (p *Process[B]) Check(ctx context.Context, blueprint B) (json.RawMessage, error) {
	reply, err := p.call(ctx, "Check", Request[B]{Blueprint: blueprint})
	return reply.Message, err
}

// Open builds an end. release is called when that has failed, or has been closed.
func (p *Process[B]) Open(ctx context.Context, blueprint B, release func()) (*End[B], error) {
	reply, err := p.call(ctx, "Open", Request[B]{Blueprint: blueprint})
	if err != nil {
		release()
		return nil, err
	}
	return &End[B]{process: p, release: release, id: reply.End, message: reply.Message}, nil
}
