package fabric

import (
	"math"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Count is packets, and how many of them were lost. In a window both fade with age, and so are not whole.
type Count struct{ Sent, Lost float64 }

// Ratio is 0 for no packets.
func (c Count) Ratio() float64 {
	if c.Sent <= 0 {
		return 0
	}
	return c.Lost / c.Sent
}

func (c Count) plus(other Count) Count { return Count{c.Sent + other.Sent, c.Lost + other.Lost} }

func (c Count) times(factor float64) Count { return Count{c.Sent * factor, c.Lost * factor} }

// surprise says how unlikely it is to lose so many where a smaller number was expected. It is the
// log-likelihood ratio of two Poisson rates: at 7, chance would do it less than once in 1,000 tries.
func surprise(lost, expected float64) float64 {
	if lost <= expected {
		return 0
	}
	return lost*math.Log(lost/expected) - (lost - expected)
}

// SurpriseAt says how unlikely it is to lose so many at a usual loss ratio. It is 0 for no more than usual.
func (c Count) SurpriseAt(usual float64) float64 { return surprise(c.Lost, c.Sent*usual) }

// Tally sums up settled pings and their replies, as one port sees them.
type Tally struct {
	// In and Out count packets. Unknown counts whole exchanges, where nothing tells which way a loss was.
	In, Out, Unknown Count
	// Small and Full count the same exchanges by size.
	Small, Full Count
}

// ProberTally sums up what a port's own pings met. Without directed, the responder told nothing of what it received.
func ProberTally(small, full spec.Loss, lostOut, lostBack uint64, directed bool) Tally {
	t := Tally{Small: Count{float64(small.Sent), float64(small.Lost)}, Full: Count{float64(full.Sent), float64(full.Lost)}}
	all := t.exchanges()
	if !directed {
		t.Unknown = all
		return t
	}
	unknown := all.Lost - float64(lostOut+lostBack)
	t.Unknown = Count{unknown, unknown}
	t.Out = Count{all.Sent - unknown, float64(lostOut)}
	t.In = Count{t.Out.Sent - t.Out.Lost, float64(lostBack)} // a ping that did not arrive has no reply
	return t
}

// Reverse returns the Tally as the other end sees it.
func (t Tally) Reverse() Tally {
	t.In, t.Out = t.Out, t.In
	return t
}

func (t *Tally) add(other *Tally) {
	t.In, t.Out, t.Unknown = t.In.plus(other.In), t.Out.plus(other.Out), t.Unknown.plus(other.Unknown)
	t.Small, t.Full = t.Small.plus(other.Small), t.Full.plus(other.Full)
}

func (t *Tally) fade(factor float64) {
	t.In, t.Out, t.Unknown = t.In.times(factor), t.Out.times(factor), t.Unknown.times(factor)
	t.Small, t.Full = t.Small.times(factor), t.Full.times(factor)
}

func (t *Tally) exchanges() Count { return t.Small.plus(t.Full) }

// onlyFullLost reports whether many pings of a full MTU are lost, and hardly any small one.
func (t *Tally) onlyFullLost() bool {
	const enough = 30 // lost pings; a short pause may by chance hit only full ones
	return t.Full.Lost >= enough && t.Full.Ratio() > 0.25 && t.Full.Ratio() > 10*t.Small.Ratio()
}

// way is a direction as an index.
type way int

const (
	inward way = iota
	outward
	ways
)

// along returns what may have been lost one way. A loss of unknown direction counts for both.
func (t *Tally) along(w way) Count {
	if w == inward {
		return t.In.plus(t.Unknown)
	}
	return t.Out.plus(t.Unknown)
}

// worse returns the count of the way that loses more.
func (t *Tally) worse() Count {
	if in, out := t.along(inward), t.along(outward); in.Ratio() > out.Ratio() {
		return in
	}
	return t.along(outward)
}

// direction says which way loses clearly more than usual, which is a loss ratio for one way.
func (t *Tally) direction(usual float64) Direction {
	const (
		enough = 4 // a surprise
		// A way with less than this share of the other's extra loss is not named.
		leastShare = 1.0 / 3
	)
	worst := max(t.In.Ratio(), t.Out.Ratio()) - usual
	loses := func(c Count) bool {
		return surprise(c.Lost, usual*c.Sent) >= enough && c.Ratio()-usual >= leastShare*worst
	}
	switch in, out := loses(t.In), loses(t.Out); {
	case in && out:
		return Both
	case in:
		return In
	case out:
		return Out
	}
	return Unknown
}
