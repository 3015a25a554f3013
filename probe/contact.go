package probe

import (
	"context"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// shortestContact keeps hundreds of calls at once from timing each other out.
const shortestContact = time.Second

// Contact is the outcome of [Agent.Contact]. Its zero value says nothing against the peer.
type Contact struct {
	// Failure is set if the peer's name or its exporter did not answer.
	Failure *spec.Failure

	err    error
	start  time.Time
	waited time.Duration
}

// Contact waits for a peer's exporter as long as a probe of s would. It sends nothing on the fabric, and
// takes no session or poller. A caller with many targets can so wait for all the dead ones at once.
func (a *Agent) Contact(ctx context.Context, target spec.Target, s spec.Spec) Contact {
	start := time.Now()
	_, duration := s.Bounds()
	limit := a.Timeout(s)
	limited, cancel := context.WithTimeout(ctx, max(shortestContact, min(limit, max(spec.TimeoutMargin, s.Timeout.Value-duration))))
	defer cancel()
	peer, err := a.client.Resolve(limited, target)
	if err == nil {
		_, err = a.env.Describe(limited, peer)
	}
	failure := failures.From(err)
	if failure == nil || ctx.Err() != nil || failure.Reason != spec.AgentUnreachable && failure.Reason != spec.Resolve {
		return Contact{}
	}
	return Contact{Failure: failure, err: err, start: start, waited: time.Since(start)}
}

// runAfter checks this host's end as usual, and then reports the contact's failure and the time that it took.
func (a *Agent) runAfter(ctx context.Context, c Contact, r Request) spec.Result {
	result := a.run(control.WithKnownFailure(ctx, c.err), r)
	if result.Failure != nil && result.Failure.Reason == c.Failure.Reason {
		result.Start, result.Elapsed = c.start, result.Elapsed+c.waited
		if last := len(result.Phases) - 1; last >= 0 {
			result.Phases[last].Elapsed += c.waited
		}
	}
	return result
}
