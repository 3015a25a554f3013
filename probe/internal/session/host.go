package session

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/stall"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Machine is what sessions ask of the host that they run on.
type Machine interface {
	// Describe returns what peers are told.
	Describe(ctx context.Context) spec.Host
	// PortFor returns the port that an end will load, and its rate in bytes per second where that is known.
	PortFor(ctx context.Context, needs Needs) (port admit.Port, rate float64)
	// CheckPort looks at an RDMA port afresh, and says why it cannot carry traffic.
	CheckPort(ctx context.Context, id spec.PortID) *spec.Failure
	// PortBytes reads a port's byte counters. The error is [ErrNoCounters], or says that the read is stuck.
	PortBytes(ctx context.Context, id spec.PortID) (sent, received uint64, err error)
	DataPorts() spec.PortRange
}

// Env is what both ends of all sessions share.
type Env struct {
	Machine    Machine
	Transports map[spec.Transport]Transport
	Allow      *allow.Rule
	Limiter    *admit.Limiter
	Stalls     *stall.Watch
	CPU        stall.CPUWatch
	StartID    string
	Logger     *slog.Logger
	// InMaintenance and Retransmissions may be nil. The count is not set for a port that keeps none.
	InMaintenance   func() bool
	Retransmissions func(context.Context, spec.PortID) spec.Opt[float64]

	// Initiated and Answered count sessions, and Traffic their payload in bytes.
	Initiated, Answered, Traffic atomic.Uint64
	// Overdue counts the workers that are past their deadline, in a call that has not returned.
	Overdue atomic.Int64

	underWay     underWay
	unknownLoads unknownLoads
}

// admit takes what an end needs. claim lacks what follows from needs and job.
func (e *Env) admit(ctx context.Context, claim admit.Claim, job Job, needs Needs, rate float64) (*admit.Ticket, error) {
	claim.Memory, claim.Polls, claim.Heavy = needs.Memory, needs.Polls, job.Spec.Heavy()
	claim.Duration = job.Spec.Duration.Or(min(job.Duration, spec.DefaultDuration))
	claim.ByHand = job.ByHand
	switch {
	case job.Acceptance && e.inMaintenance():
		claim.Exempt = admit.FromShares
	case job.ByHand && claim.Heavy && e.inMaintenance():
		claim.Exempt = admit.FromBudget
	}
	if claim.Heavy && (claim.Scheduled || job.Acceptance) && !claim.Loopback && claim.Port.ID.Number > 0 && !e.Limiter.Paused() {
		if err := e.checkLoad(ctx, claim.Port, rate); err != nil {
			return nil, err
		}
	}
	return e.Limiter.Admit(claim)
}

// openEnd builds one end of a session. The time that a slow one takes is not charged to its port's budget.
func openEnd[End any](ctx context.Context, ticket *admit.Ticket, needs Needs, open func(context.Context) (End, error)) (End, error) {
	start := time.Now()
	end, err := open(ctx)
	if needs.SlowToOpen {
		ticket.Excuse(time.Since(start))
	}
	return end, err
}

func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return true
	}
}

// Await runs work, which should end with ctx, and waits for it until grace after that. Work that is
// stuck in a driver is left behind with whatever it holds of the host's limits, and counts as overdue.
func Await[T any](ctx context.Context, e *Env, grace time.Duration, work func() T) (result T, finished bool) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
		return result, true
	case <-ctx.Done():
	}
	timer := time.NewTimer(grace)
	defer timer.Stop()
	select {
	case result = <-done:
		return result, true
	case <-timer.C:
	}
	e.Overdue.Add(1)
	go func() {
		<-done
		e.Overdue.Add(-1)
	}()
	return result, false
}

// checkOverdue bounds the workers that get stuck before they hold anything of the limits.
func (e *Env) checkOverdue() error {
	if e.Overdue.Load() >= int64(max(1, e.Limiter.Limits().MaxSessions)) {
		return failures.Stuck()
	}
	return nil
}

// attend runs a probe on a worker, and gives up on it soon after blank's timeout. ctx ends [teardown] before that.
func (e *Env) attend(ctx context.Context, caller admit.Caller, blank spec.Result, work func() spec.Result) spec.Result {
	result := blank
	leave, err := e.underWay.enter(caller)
	defer leave()
	result.Failure = failures.From(cmp.Or(e.checkOverdue(), err))
	if result.Failure == nil {
		sofar, release := e.CPU.Start(false)
		defer release()
		var finished bool
		if result, finished = Await(ctx, e, teardown(blank.Timeout)+Grace, work); !finished {
			result = blank
			result.Failure = failures.Stuck()
			if explainsSilence(sofar(), blank.Timeout) {
				result.Failure = starved(sofar(), spec.SideLocal)
			}
		}
	}
	result.Elapsed = time.Since(result.Start)
	return result
}

// paused returns the failure of a heavy test that the pause file has ended.
func paused(ctx context.Context) *spec.Failure {
	failure, _ := errors.AsType[*spec.Failure](context.Cause(ctx))
	return failure
}

func portWith(host spec.Host, addr netip.Addr) (spec.Port, bool) {
	for _, port := range host.Ports {
		for _, prefix := range port.Addresses {
			if prefix.Addr() == addr {
				return port, true
			}
		}
	}
	return spec.Port{}, false
}
