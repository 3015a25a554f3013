package admit

import (
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// turnKept is how long room is kept for a caller that was turned away. One that is waiting asks twice a second.
const turnKept = time.Second

// Usage is what the running sessions hold.
type Usage struct {
	Sessions, Pollers int
	Memory            spec.Size
}

func (u Usage) with(c Claim) Usage {
	u.Sessions++
	u.Memory += c.Memory
	if c.Polls {
		u.Pollers++
	}
	return u
}

// Usage returns what the running sessions hold.
func (l *Limiter) Usage() (all Usage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for t := range l.tickets {
		all = all.with(t.claim)
	}
	return all
}

// turn keeps a caller whose one session takes over half of a limit from doing so back to back while another waits.
type turn struct {
	last, next Caller
	until      time.Time
}

// large reports whether a claim alone is over half of a limit.
func (c Claim) large(limits spec.Limits) bool {
	return limits.MaxSessions == 1 || (c.Polls && limits.MaxPollers == 1) || c.Memory > limits.MaxMemory/2
}

const clears = " Try again when a test ends, within %s."

// checkCounts checks a claim against the limits on sessions, pollers and memory.
func (l *Limiter) checkCounts(c Claim) error {
	limits := l.limits
	if c.Exempt == FromShares {
		limits.MaxPollers = max(limits.MaxPollers, ExemptPollers)
	}
	if c.Memory > limits.MaxMemory {
		return spec.Fail(spec.Resources, spec.SideLocal, "The test needs %s of buffers, and limits.max_memory is %s. Raise that, or lower size, depth or qps.", c.Memory, limits.MaxMemory)
	}
	var all, own Usage
	for t := range l.tickets {
		if all = all.with(t.claim); t.claim.Caller == c.Caller {
			own = own.with(t.claim)
		}
	}
	if full := checkRoom(limits, all, c); full != nil {
		for t := range l.tickets {
			if t.keptOut == Sole && t.claim.Caller != c.Caller && t.claim.large(limits) {
				t.keptOut = c.Caller
			}
		}
		return full
	}
	switch {
	case c.Caller == Sole || c.Exempt == FromShares:
		return nil
	case c.Caller == l.turn.last && c.large(limits) && time.Now().Before(l.turn.until):
		return Busy(0, "This test takes over half of limits.max_memory, max_pollers or max_sessions, and it is another caller's turn. Try again in %s.",
			turnKept)
	}
	return checkShare(limits, own, c)
}

func checkRoom(limits spec.Limits, all Usage, c Claim) error {
	switch {
	case all.Sessions >= limits.MaxSessions:
		return Busy(0, "Every session is in use (limits.max_sessions is %d)."+clears, limits.MaxSessions, limits.MaxDuration)
	case c.Polls && all.Pollers >= limits.MaxPollers:
		return Busy(0, "Every polling thread is in use (limits.max_pollers is %d)."+clears, limits.MaxPollers, limits.MaxDuration)
	case all.Memory+c.Memory > limits.MaxMemory:
		return Busy(0, "Other tests are using %s of limits.max_memory (%s), which leaves too little."+clears, all.Memory, limits.MaxMemory, limits.MaxDuration)
	}
	return nil
}

// checkShare never refuses a caller that has no test running.
func checkShare(limits spec.Limits, own Usage, c Claim) error {
	const others = "Your other tests are still running. "
	switch sessions, pollers := (limits.MaxSessions+1)/2, (limits.MaxPollers+1)/2; {
	case own.Sessions >= sessions:
		return Busy(0, others+"Each caller may use %d of the %d sessions (limits.max_sessions)."+clears, sessions, limits.MaxSessions, limits.MaxDuration)
	case c.Polls && own.Pollers >= pollers:
		return Busy(0, others+"Each caller may use %d of the %d polling threads (limits.max_pollers)."+clears, pollers, limits.MaxPollers, limits.MaxDuration)
	case own.Memory > 0 && c.Memory > 0 && own.Memory+c.Memory > limits.MaxMemory/2:
		return Busy(0, "Your other tests are using %s. Each caller may use half of limits.max_memory (%s), or run one test of any size."+clears,
			own.Memory, limits.MaxMemory, limits.MaxDuration)
	}
	return nil
}
