package fabric

import "time"

const (
	// latencyBucket is how long round trips are gathered for. The shortest of two buckets counts: a
	// loaded host or a queue lengthens many round trips, and only a slow port lengthens them all.
	latencyBucket = 5 * time.Second
	// A port is slow at slowFactor times its peers' round trip, and so much longer, by the clock that timed it.
	slowFactor   = 4
	slowHardware = 10 * time.Microsecond
	slowSoftware = 10 * time.Millisecond
)

// slowRTT compares two shortest round trips, in seconds. precise says that an adapter timed or served them, and not a kernel.
func slowRTT(own, usual float64, precise bool, strictness float64) bool {
	longer := slowSoftware
	if precise {
		longer = slowHardware
	}
	return own >= strictness*slowFactor*usual && own-usual >= strictness*longer.Seconds()
}

// latencyJudge compares a port's shortest round trip with its peers'.
type latencyJudge struct {
	current, previous shortest
	turnAt            time.Time
	slow              steady
}

type shortest struct {
	rtt      time.Duration // 0 for none
	hardware bool
}

func (s shortest) or(other shortest) shortest {
	if s.rtt == 0 || (other.rtt > 0 && other.rtt < s.rtt) {
		return other
	}
	return s
}

func (l *latencyJudge) sample(rtt time.Duration, hardware bool) {
	l.current = l.current.or(shortest{rtt, hardware})
}

func (l *latencyJudge) rtt() time.Duration { return l.current.or(l.previous).rtt }

func (l *latencyJudge) judge(loss *LossJudge, now time.Time) (Finding, bool) {
	own := l.current.or(l.previous)
	if !now.Before(l.turnAt) {
		l.previous, l.current, l.turnAt = l.current, shortest{}, now.Add(latencyBucket)
	}
	var theirs []time.Duration
	labelled, rackMate := false, false
	for _, w := range loss.pool {
		if !w.pinged { // anyone may ping this port, under any name
			continue
		}
		labelled, rackMate = labelled || w.Scope != "", rackMate || inRack(w)
		if w.heard && w.account.RTT > 0 {
			theirs = append(theirs, w.account.RTT)
		}
	}
	// A host that is alone in its rack has only long paths.
	if len(theirs) < 2 || (labelled && !rackMate) || loss.conditions.Load >= busyLoad {
		l.slow = steady{}
		return Finding{}, false
	}
	usual, strictness := median(theirs), 1.0
	// Where all ports slow down together, their buckets turn at different times.
	const confirmation = 2 * latencyBucket
	if !l.slow.since.IsZero() && now.Sub(l.slow.since) >= confirmation {
		strictness = 0.5 // hysteresis
	}
	if !l.slow.heldFor(confirmation, slowRTT(own.rtt.Seconds(), usual.Seconds(), own.hardware, strictness), now) {
		return Finding{}, false
	}
	return Finding{Fault: Fault{Cause: Latency, Direction: Unknown, RTT: own.rtt.Seconds(), PeersRTT: usual.Seconds()}, Start: l.slow.since}, true
}
