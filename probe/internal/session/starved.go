package session

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/stall"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// mostExcused bounds the factor by which lag may have lowered a bandwidth, so that a crippled link shows on a busy host too.
const mostExcused = 20

// explainsSilence reports whether the lag may be why nothing came, or returned, within a probe's timeout.
func explainsSilence(l stall.Lag, timeout time.Duration) bool {
	return l.Total > 0 && (l.Longest >= min(teardown(timeout), time.Second/2) || l.Total >= timeout/2)
}

// explainsResult reports whether r would have met its thresholds without the lag.
func explainsResult(l stall.Lag, r spec.Result) bool {
	if l.Total <= 0 {
		return false
	}
	if r.Throughput != nil {
		better := *r.Throughput
		better.BytesPerSecond *= float64(better.Elapsed) / float64(max(better.Elapsed-l.Total, better.Elapsed/mostExcused, 1))
		r.Throughput = &better
	}
	// To move the median, waits must have lengthened half of the round trips.
	if r.RTT != nil && r.RTT.Quantile(0.5) >= stall.LongWait {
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

func starved(l stall.Lag, side spec.Side) *spec.Failure {
	return spec.Fail(spec.Busy, side, "The exporter waited %s for a processor during the probe, so the result says nothing about the fabric. "+
		"Raise its CPU limit or priority, or keep a core free for it.",
		l.Total.Round(time.Millisecond))
}

// loopShare is the share of a core that one end's polling loop got. A loop that polls wants all of one.
type loopShare struct {
	cores float64
	side  spec.Side
}

// smallestLoopShare returns that of the end which got less, or a whole core where no end polled.
func smallestLoopShare(s spec.Spec, own, theirs Tally) loopShare {
	least := loopShare{cores: 1}
	if polls := s.Transport == spec.OFI || (s.Transport.IsVerbs() && !s.Events.Value); !polls {
		return least
	}
	if own.CPU != nil && *own.CPU > 0 && *own.CPU < least.cores {
		least = loopShare{*own.CPU, spec.SideLocal}
	}
	if !s.Passive() && theirs.CPU != nil && *theirs.CPU > 0 && *theirs.CPU < least.cores {
		least = loopShare{*theirs.CPU, spec.SidePeer}
	}
	return least
}

// explains reports whether the loop lacked enough of a core for r to miss min_bandwidth. A host whose
// cores are merely shared makes a loop wait often and briefly, which is no [stall.Lag].
func (l loopShare) explains(r spec.Result) bool {
	const (
		// enough is the share above which a loop is taken to have kept the link full.
		enough = 0.9
		// At or under hopeless, a loop that waits for the other end's turn on a core can move almost nothing.
		hopeless = 0.5
	)
	if r.Throughput == nil || l.cores >= enough {
		return false
	}
	if l.cores <= hopeless {
		r.Spec.MinBandwidth = spec.Opt[spec.Rate]{}
	}
	better := *r.Throughput
	better.BytesPerSecond /= l.cores
	r.Throughput, r.Failure = &better, nil
	r.Judge()
	return r.Failure == nil
}

// unlessStarved returns r's failure, or else says which end lacked processor time and may have caused it.
// The figures then go too.
func unlessStarved(r *spec.Result, failure *spec.Failure, own, theirs report) *spec.Failure {
	if r.Spec.Passive() {
		theirs.Lag = stall.Lag{}
	}
	both := stall.Lag{Longest: max(own.Lag.Longest, theirs.Lag.Longest), Total: max(0, own.Lag.Total) + max(0, theirs.Lag.Total)}
	share := smallestLoopShare(r.Spec, own.Tally, theirs.Tally)
	missed, silent := failure.Reason == spec.Threshold, failure.Reason == spec.NoAnswer
	switch {
	case missed && explainsResult(both, *r), silent && (explainsSilence(own.Lag, r.Timeout) || explainsSilence(theirs.Lag, r.Timeout)):
		failure = starved(own.Lag, spec.SideLocal)
		if theirs.Lag.Total > own.Lag.Total {
			failure = starved(theirs.Lag, spec.SidePeer)
		}
	case missed && share.explains(*r):
		failure = spec.Fail(spec.Busy, share.side, "The test's polling loop got only %.0f%% of a core, so its bandwidth says nothing about the fabric.",
			share.cores*100).
			WithFix("Raise the exporter's CPU limit or priority, or keep a core free for it.")
	default:
		return failure
	}
	r.RTT, r.Throughput, r.Loss, r.Stress, r.CPU, r.Failure = nil, nil, nil, nil, nil, nil
	return failure
}
