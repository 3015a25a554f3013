package session

import (
	"fmt"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// conclude joins what the two ends know into r, and returns why the probe failed. closeErr is the
// error of the call that should have brought theirs.
//
// The fabric is blamed only when both processes ran all along: a dead or frozen peer is silent too.
func conclude(r *spec.Result, outcome Outcome, own, theirs report, closeErr error) error {
	r.Notes = append(r.Notes, outcome.Notes...)
	switch {
	case own.Port != nil:
		return own.Port
	case own.Failure != nil && !own.Failure.Reason.FabricFault():
		return own.Failure
	case closeErr != nil && (own.Failure != nil || needsPeer(r.Spec, outcome)):
		return closeErr
	case closeErr != nil:
		r.Notes = append(r.Notes, "The peer did not confirm the end of the session.")
	case (own.Failure != nil || theirs.Failure != nil) && theirs.Port != nil:
		return theirs.Port
	}
	failure := own.Failure
	// An end that broke off leaves the other with silence, so silence explains least.
	if theirs.Failure != nil && (failure == nil || (failure.Reason == spec.NoAnswer && theirs.Failure.Reason != spec.NoAnswer) || (failure.Reason != spec.Corrupt && !theirs.Failure.Reason.FabricFault())) {
		failure = theirs.Failure
	}
	switch {
	case failure != nil && (failure.Reason == spec.Corrupt || !failure.Reason.FabricFault()):
		return failure
	case own.Stalled:
		return spec.Fail(spec.Busy, spec.SideLocal,
			"This exporter was stalled during the test, so the result is not valid. Look for a stopped, throttled or swapping process.")
	case theirs.Stalled && (failure != nil || !r.Spec.Passive()):
		return spec.Fail(spec.AgentUnreachable, spec.SidePeer,
			"The exporter on %s was stalled during the test. Look for a stopped, throttled or swapping process.", r.Target)
	case own.Disturbed || theirs.Disturbed:
		side := spec.SideLocal
		if !own.Disturbed {
			side = spec.SidePeer
		}
		return spec.Fail(spec.Busy, side, "A heavy test started on the same port and distorted this one, which runs again at its next turn.")
	}
	if failure == nil {
		r.Failure = failures.From(measure(r, outcome, theirs.Tally))
		r.Judge()
		failure = r.Failure
	}
	if failure != nil {
		own.Tally = outcome.Tally
		return unlessStarved(r, failure, own, theirs)
	}
	return nil
}

// needsPeer reports whether the figures are incomplete, or could be the work of a dead peer, without its report.
func needsPeer(s spec.Spec, outcome Outcome) bool {
	return !s.Passive() && (outcome.RTT == nil || s.Test == spec.Stress || (outcome.Loss != nil && outcome.Loss.Lost > 0))
}

func measure(r *spec.Result, outcome Outcome, theirs Tally) error {
	r.RTT, r.Loss, r.Stress = outcome.RTT, outcome.Loss, outcome.Stress
	if outcome.CPU != nil && theirs.CPU != nil && *theirs.CPU >= 0 {
		r.CPU = &spec.CPUUse{Local: *outcome.CPU, Peer: *theirs.CPU}
	}
	var sum spec.Throughput
	for _, flow := range []Flow{outcome.Arrived, theirs.Arrived} {
		if flow.Messages > 0 && flow.Elapsed > 0 {
			sum.BytesPerSecond += float64(flow.Bytes) / flow.Elapsed.Seconds()
			sum.MessagesPerSecond += float64(flow.Messages) / flow.Elapsed.Seconds()
			sum.Peak += flow.Peak
			sum.Bytes, sum.Messages, sum.Elapsed = sum.Bytes+flow.Bytes, sum.Messages+flow.Messages, max(sum.Elapsed, flow.Elapsed)
		}
	}
	if sum.Messages > 0 {
		r.Throughput = &sum
	}
	if sent := outcome.Sent + theirs.Sent; sent > 0 {
		r.Loss = &spec.Loss{Sent: sent, Lost: sent - min(sent, sum.Messages)}
	}
	if r.RTT == nil && r.Throughput == nil {
		return spec.Fail(spec.NoAnswer, spec.SidePath, "The two ends reached each other, and then no message of %s arrived. A switch on the path may have a smaller MTU than the ports.", r.Size)
	}
	if _, done := r.Spec.Bounds(); done == 0 && r.Spec.Test != spec.Stress {
		if ran := ranIterations(r); ran < uint64(r.Spec.Iterations.Value) {
			r.Notes = append(r.Notes, fmt.Sprintf("Only %d of %d iterations fitted within the timeout and limits.max_duration.", ran, r.Spec.Iterations.Value))
		}
	}
	return nil
}

func ranIterations(r *spec.Result) uint64 {
	switch {
	case r.Loss != nil:
		return r.Loss.Sent
	case r.RTT != nil:
		return r.RTT.Count
	}
	return r.Throughput.Messages
}
