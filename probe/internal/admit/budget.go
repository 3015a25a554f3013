package admit

import (
	"maps"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// maxDebtors bounds the callers whose use of one port is remembered. Past it, the port's own budget still holds.
	maxDebtors = 4096
	never      = 1000 * time.Hour
)

// budget is the time that heavy tests have had of one port. It is charged afterwards, with the time
// that a test really took, which is why a token bucket that reserves ahead does not serve.
type budget struct {
	all     debt
	callers map[Caller]debt
}

// debt is heavy time spent, which drains at the duty cycle.
type debt struct {
	owed time.Duration
	at   time.Time
}

func (d debt) now(duty float64) time.Duration {
	if d.owed == 0 {
		return 0
	}
	return max(0, d.owed-time.Duration(float64(time.Since(d.at))*duty))
}

// wait returns how long it takes until need fits under burst.
func (d debt) wait(need, burst time.Duration, duty float64) time.Duration {
	over := d.now(duty) + need - burst
	switch {
	case over <= 0:
		return 0
	case float64(over) >= duty*float64(never):
		return never
	}
	return time.Duration(float64(over)/duty) + time.Millisecond
}

func (b *budget) check(limits spec.Limits, c Claim) error {
	orElse := ""
	if c.ByHand {
		orElse = " To lift this limit, put both hosts in maintenance."
	}
	if c.Duration > limits.BandwidthBurst {
		return spec.Fail(spec.Denied, spec.SideLocal,
			"A heavy test of %s is longer than the whole budget, limits.bandwidth_burst (%s). Shorten the test, or raise that key.%s",
			c.Duration, limits.BandwidthBurst, orElse)
	}
	if wait := b.all.wait(c.Duration, limits.BandwidthBurst, limits.BandwidthDuty); wait > 0 {
		return Busy(wait, "Heavy tests have used up the budget of %s (limits.bandwidth_duty and bandwidth_burst). There is room again %s.%s",
			c.Port, after(wait), orElse)
	}
	if c.Caller == Sole {
		return nil
	}
	if wait := b.callers[c.Caller].wait(c.Duration, max(limits.BandwidthBurst/2, c.Duration), limits.BandwidthDuty/2); wait > 0 {
		return Busy(wait, "Your tests have used up their half of the budget of %s (limits.bandwidth_duty and bandwidth_burst). "+
			"There is room again %s.%s", c.Port, after(wait), orElse)
	}
	return nil
}

func after(wait time.Duration) string {
	if wait >= never {
		return "once the limits are raised"
	}
	return "in " + (wait + time.Second).Truncate(time.Second).String()
}

func (b *budget) charge(limits spec.Limits, caller Caller, used time.Duration) {
	duty, now := limits.BandwidthDuty, time.Now()
	b.all = debt{b.all.now(duty) + used, now}
	if b.callers == nil {
		b.callers = map[Caller]debt{}
	}
	maps.DeleteFunc(b.callers, func(_ Caller, d debt) bool { return d.now(duty/2) == 0 })
	if d, known := b.callers[caller]; known || len(b.callers) < maxDebtors {
		b.callers[caller] = debt{d.now(duty/2) + used, now}
	}
}
