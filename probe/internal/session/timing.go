package session

import (
	"fmt"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Timeout returns how long a probe may take in all. One that is bounded only by its iterations gets
// the longest that a test may run.
func Timeout(s spec.Spec, limits spec.Limits) time.Duration {
	_, duration := s.Bounds()
	if duration == 0 {
		duration = limits.MaxDuration
	}
	return s.Timeout.Or(duration + s.Margin())
}

// teardown is the end of a timeout that is kept for closing the session, which also tells a silent
// fabric from a dead peer.
func teardown(timeout time.Duration) time.Duration { return min(time.Second, timeout/5) }

// longestInMaintenance is what a host in maintenance allows a test by hand, unless max_duration is more.
const longestInMaintenance = time.Hour

func (e *Env) inMaintenance() bool { return e.InMaintenance != nil && e.InMaintenance() }

// LimitsFor returns the limits that hold for one test. Only a duration that was asked for lifts max_duration,
// since that also bounds how long a dead caller's session stays.
func (e *Env) LimitsFor(s spec.Spec, byHand bool) spec.Limits {
	limits := e.Limiter.Limits()
	if byHand && s.Duration.Value > limits.MaxDuration && s.Duration.Value <= longestInMaintenance && e.inMaintenance() {
		limits.MaxDuration = s.Duration.Value
	}
	return limits
}

func overLimit(duration time.Duration, limits spec.Limits, byHand bool) string {
	text := fmt.Sprintf("%s is over limits.max_duration, which is %s. Raise that key at both ends", duration, limits.MaxDuration)
	if byHand && duration <= longestInMaintenance {
		text += ", or put both hosts in maintenance"
	}
	return text
}

// Check refuses a duration that was asked for and cannot be had.
func Check(s spec.Spec, limits spec.Limits, byHand bool) error {
	timeout, problem := Timeout(s, limits), ""
	switch duration := s.Duration.Value; {
	case duration > limits.MaxDuration:
		problem = overLimit(duration, limits, byHand)
	case duration >= timeout-teardown(timeout):
		problem = fmt.Sprintf("%s does not fit in the timeout of %s, which also covers set-up and %s for closing", duration, timeout, teardown(timeout))
	default:
		return nil
	}
	return &spec.OptionError{Option: "duration", Problem: problem}
}

// Bounds returns when posting stops. A duration that nobody asked for yields to the limits, and
// leaves part of the timeout for draining.
func Bounds(s spec.Spec, limits spec.Limits) (iterations uint64, duration time.Duration) {
	count, duration := s.Bounds()
	if !s.Duration.Set {
		timeout := Timeout(s, limits)
		room := min(limits.MaxDuration, max(timeout-s.Margin(), timeout/2))
		if duration == 0 || duration > room {
			duration = room
		}
	}
	return uint64(count), duration
}
