package session

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Burst runs a probe that needs no session at the peer, within the timeout and the limits that hold for
// one. run fills the result in, and returns the failure unless it has set that too.
func (e *Env) Burst(ctx context.Context, r Request, run func(ctx context.Context, result *spec.Result) error) spec.Result {
	blank := spec.Result{Spec: r.Spec, Target: r.Target, Start: time.Now(), Timeout: Timeout(r.Spec, e.Limiter.Limits())}
	ctx, cancel := context.WithTimeout(ctx, blank.Timeout-teardown(blank.Timeout))
	defer cancel()
	return e.attend(ctx, r.Caller, blank, func() spec.Result {
		result := blank
		ticket, err := e.Limiter.Admit(admit.Claim{Caller: r.Caller})
		for err != nil && time.Since(blank.Start) < (blank.Timeout-r.Spec.Duration.Value)/2 && sleep(ctx, rand.N(lastRetry)) {
			ticket, err = e.Limiter.Admit(admit.Claim{Caller: r.Caller})
		}
		if err == nil {
			defer ticket.Release()
			lag, release := e.CPU.Start(false)
			defer release()
			err = run(ctx, &result)
			if failure := cmp.Or(failures.From(err), result.Failure); failure != nil && failure.Reason == spec.NoAnswer &&
				explainsSilence(lag(), blank.Timeout) {
				err = starved(lag(), spec.SideLocal)
			}
		}
		if err != nil {
			result.Failure, result.Unreachable = failures.From(err), control.IsSilent(err)
		}
		return result
	})
}
