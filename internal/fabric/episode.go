package fabric

import (
	"math"
	"time"
)

const (
	// lightLoss is the ratio under which loss is only a warning.
	lightLoss = 0.005
	// shortestCalm is the least time without loss that ends an episode.
	shortestCalm = 10 * time.Second
	// someCalm is the log-likelihood ratio at which loss has probably ended. It is also the
	// number of pings that would have been lost by then, had the loss gone on.
	someCalm = 3
)

// episode is loss that has been called a fault, from its onset until it is clearly over.
type episode struct {
	window window  // the one that showed it
	usual  float64 // the loss ratio, each way, that it is compared with
	cause  Cause
	seen   Span // from its first loss to its last
	// tally has all its pings, and whileLosing those up to its last loss. recent fades within a minute.
	tally, whileLosing, recent Tally
	// calm is a CUSUM of the evidence that the loss is over. Each sign that it goes on takes it back to 0.
	calm float64

	// block gathers enough loss for a figure that is good to a tenth, and worst is the highest of those.
	block    Tally
	worst    float64
	blackout Span
}

func (e *episode) feed(t *Tally, lost Span, s *step, usual float64) {
	e.usual = usual
	e.tally.add(t)
	e.recent.fade(math.Sqrt(s.fade[medium]))
	e.recent.add(t)

	// The test is between the usual loss and a little under the episode's own, of whole exchanges.
	// Heavy loss is over once it is under 2%. What is left of it then starts an episode of its own.
	sound := min(2*max(usual, leastLoss[slow]), 0.25)
	faulty := max(min(0.7*e.whileLosing.exchanges().Ratio(), sound+0.02), 2*sound)
	all := t.exchanges()
	e.calm = max(0, e.calm+all.Sent*(faulty-sound)-all.Lost*math.Log(faulty/sound))
	if e.calm == 0 && all.Lost > 0 {
		e.seen, e.whileLosing = e.seen.join(lost), e.tally
	}

	const enough = 200
	e.block.add(t)
	if c := e.block.worse(); c.Lost >= enough {
		e.worst, e.block = max(e.worst, c.Ratio()), Tally{}
	}
}

// over reports whether the loss has clearly ended.
func (e *episode) over(now time.Time) bool {
	const enoughCalm = 12 // a log-likelihood ratio
	return e.calm >= enoughCalm && now.Sub(e.seen.To) >= shortestCalm
}

// abating reports whether the loss has probably ended, although that is not yet clear.
func (e *episode) abating() bool { return e.calm >= someCalm }

// classify names the cause. blackout is set while nothing gets through.
func (e *episode) classify(blackout Span, flowsFail bool) {
	const afterBlackout = 5 * time.Second
	switch {
	case !blackout.From.IsZero():
		e.cause, e.blackout, e.recent = NoAnswer, blackout, Tally{}
		return
	case e.cause == NoAnswer && e.seen.To.Sub(e.blackout.To) < afterBlackout:
		return
	case e.calm > 0 && e.cause != LightLoss: // while it may be over, it keeps its name
		return
	}
	recent, whole := e.recent.worse(), e.whileLosing.worse()
	const above, below = 3, 6 // surprises: it takes more to play loss down than up
	heavy := func(c Count) bool { return surprise(c.Lost, lightLoss*c.Sent) >= above }
	switch {
	case e.recent.onlyFullLost():
		e.cause = MTU
	case flowsFail:
		e.cause = Paths
	case heavy(recent) || (heavy(whole) && recent.Ratio() >= lightLoss):
		e.cause = Loss
	case e.cause != LightLoss && surprise(lightLoss*recent.Sent, max(recent.Lost, 1)) < below:
		e.cause = Loss
	default:
		e.cause = LightLoss
	}
}

func (e *episode) finding() Finding {
	f := Finding{Start: e.seen.From, Last: e.seen.To, Blackout: e.blackout}
	f.Cause, f.Direction = e.cause, e.whileLosing.direction(max(e.usual, leastLoss[slow]))
	f.LossRatio = e.whileLosing.worse().Ratio()
	f.WorstLoss = max(e.worst, f.LossRatio)
	if e.blackout.From.IsZero() {
		return f
	}
	f.WorstLoss = 1
	if e.cause == NoAnswer {
		f.LossRatio, f.Last = 1, e.blackout.To
	}
	// A stray loss just before a blackout is no part of it, and the blackout's own times are exact.
	if e.blackout.From.Sub(f.Start) < 3*time.Second {
		f.Start = e.blackout.From
	}
	return f
}
