package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/lab/internal/wire"
)

const (
	maxOutput = 32 << 20         // bytes of a script's latest output that are always kept
	stopGrace = 10 * time.Second // from SIGTERM to SIGKILL
)

// ExitError says that a script ended with a code other than 0.
type ExitError struct {
	Code   int // 128 plus the signal's number, where one ended it
	Output string
}

func (e *ExitError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("exit code %d\n%s", e.Code, e.Output[max(0, len(e.Output)-4000):]))
}

// ExitCode returns the exit code behind an error of Run or Wait: 0 for nil, and -1 if the script gave none.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return exit.Code
	}
	if err != nil {
		return -1
	}
	return 0
}

// Process is a script that was started in a guest.
type Process struct {
	guest  *Guest
	job    uint64
	script string

	started chan struct{}
	pid     int // set before started is closed
	ended   chan struct{}
	err     error // set before ended is closed

	mu         sync.Mutex
	output     []byte
	signalling []chan struct{} // one for each signal that the agent has yet to confirm, oldest first
}

// Start starts a script as Run does, and leaves it running. The context bounds only the start.
// Begin its last command with exec, so that the PID and the exit code are that program's.
func (g *Guest) Start(ctx context.Context, script string) (*Process, error) {
	p := &Process{guest: g, job: g.agent.lastJob.Add(1), script: script, started: make(chan struct{}), ended: make(chan struct{})}
	if err := ctx.Err(); err != nil {
		return nil, p.describe(err)
	}
	g.agent.jobs.Store(p.job, p)
	if err := g.agent.send(wire.Request{Job: p.job, Script: script}); err != nil {
		return nil, p.describe(err)
	}
	if err := p.await(ctx, p.started); err != nil {
		_ = p.sendSignal(syscall.SIGKILL) // fails only when the guest is off
		return nil, p.describe(err)
	}
	if p.pid == 0 {
		return nil, p.describe(p.err)
	}
	return p, nil
}

func (p *Process) handle(event wire.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch event.Kind {
	case wire.Started:
		p.pid = event.PID
		close(p.started)
	case wire.Output:
		if p.output = append(p.output, event.Data...); len(p.output) > 2*maxOutput {
			p.output = append([]byte("[earlier output dropped]\n"), p.output[len(p.output)-maxOutput:]...)
		}
	case wire.Signalled:
		close(p.signalling[0])
		p.signalling = p.signalling[1:]
	case wire.Exited:
		if event.Code != 0 {
			p.err = &ExitError{Code: event.Code, Output: string(p.output)}
		}
		close(p.ended)
	case wire.Failed:
		p.err = errors.New(string(event.Data))
		close(p.ended)
	}
}

// await returns nil once the channel is closed or the process has ended.
func (p *Process) await(ctx context.Context, done <-chan struct{}) error {
	var err error
	select {
	case <-done:
	case <-p.ended:
	case <-p.guest.agent.gone:
		err = ErrOff
	case <-ctx.Done():
		err = ctx.Err()
	}
	if p.Exited() {
		return nil
	}
	return err
}

func (p *Process) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("guest %s: %.200q: %w", p.guest.Name(), p.script, err)
}

// PID returns the process id in the guest.
func (p *Process) PID() int { return p.pid }

// Output returns the standard output and error so far, interleaved. It outlives the process and the guest.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.output)
}

// Exited says whether the script has ended by itself or by a signal.
func (p *Process) Exited() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait waits for the script's end. An exit code other than 0 gives an *ExitError.
// If the context ends first, the script goes on.
func (p *Process) Wait(ctx context.Context) error {
	if err := p.await(ctx, p.ended); err != nil {
		return p.describe(err)
	}
	return p.describe(p.err)
}

// Signal sends a signal to the script's process group, and returns once the guest has sent it.
// For a script that had already ended it returns os.ErrProcessDone.
func (p *Process) Signal(ctx context.Context, signal syscall.Signal) error {
	if signal == 0 {
		return p.describe(errors.New("0 is no signal: use Exited"))
	}
	if p.Exited() {
		return p.describe(os.ErrProcessDone)
	}
	sent, err := p.requestSignal(signal)
	if err == nil {
		err = p.await(ctx, sent)
	}
	return p.describe(err)
}

func (p *Process) requestSignal(signal syscall.Signal) (<-chan struct{}, error) {
	sent := make(chan struct{})
	p.mu.Lock()
	p.signalling = append(p.signalling, sent)
	p.mu.Unlock()
	return sent, p.guest.agent.send(wire.Request{Job: p.job, Signal: signal})
}

func (p *Process) sendSignal(signal syscall.Signal) error {
	_, err := p.requestSignal(signal)
	return err
}

// Stop ends the script, a frozen one too: with SIGTERM, and after ten seconds with SIGKILL.
// It returns nil once the script or its guest is gone. Wait then gives the exit code.
func (p *Process) Stop(ctx context.Context) error {
	// These fail only when the guest is off, which await reports.
	_ = p.sendSignal(syscall.SIGTERM)
	_ = p.sendSignal(syscall.SIGCONT)
	defer time.AfterFunc(stopGrace, func() { _ = p.sendSignal(syscall.SIGKILL) }).Stop()
	if err := p.await(ctx, p.ended); !errors.Is(err, ErrOff) {
		return p.describe(err)
	}
	return nil
}
