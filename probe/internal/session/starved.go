package session

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// mostExcused bounds the factor by which lag may have lowered a bandwidth, so that a crippled link shows on a busy host too.
const mostExcused = 20

// silences reports whether the lag may be why nothing came, or returned, within a probe's timeout.
func (l Lag) silences(timeout time.Duration) bool {
	return l.Total > 0 && (l.Longest >= min(teardown(timeout), time.Second/2) || l.Total >= timeout/2)
}

// excuses reports whether r would have met its thresholds without the lag.
func (l Lag) excuses(r spec.Result) bool {
	if l.Total <= 0 {
		return false
	}
	if r.Throughput != nil {
		better := *r.Throughput
		better.BytesPerSecond *= float64(better.Elapsed) / float64(max(better.Elapsed-l.Total, better.Elapsed/mostExcused, 1))
		r.Throughput = &better
	}
	// To move the median, waits must have lengthened half of the round trips.
	if r.RTT != nil && r.RTT.Quantile(0.5) >= longWait {
		better := *r.RTT
		better.Samples = slices.Clone(better.Samples)
		for i := range better.Samples {
			better.Samples[i] -= min(better.Samples[i], l.Total/time.Duration(better.Count/2+1))
		}
		r.RTT = &better
	}
	r.Failure = nil
	r.Judge()
	return r.Failure == nil
}

func (l Lag) failure(side spec.Side) *spec.Failure {
	return spec.Fail(spec.Busy, side, "The exporter waited %s for a processor during the probe, which therefore says nothing of the fabric. Raise its CPU limit or priority, or keep a core free for it.",
		l.Total.Round(time.Millisecond))
}

// unlessStarved returns r's failure, or the lag of the end that may have caused it. The figures then go too.
func unlessStarved(r *spec.Result, failure *spec.Failure, own, theirs Lag) *spec.Failure {
	if r.Spec.Passive() {
		theirs = Lag{}
	}
	both := Lag{max(own.Longest, theirs.Longest), max(0, own.Total) + max(0, theirs.Total)}
	switch {
	case failure.Reason == spec.Threshold && both.excuses(*r):
	case failure.Reason == spec.NoAnswer && (own.silences(r.Timeout) || theirs.silences(r.Timeout)):
	default:
		return failure
	}
	r.RTT, r.Throughput, r.Loss, r.Stress, r.CPU, r.Failure = nil, nil, nil, nil, nil, nil
	if own.Total >= theirs.Total {
		return own.failure(spec.SideLocal)
	}
	return theirs.failure(spec.SidePeer)
}
