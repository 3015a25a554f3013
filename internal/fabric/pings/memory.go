package pings

import "github.com/fabric-exporter/fabric_exporter/probe/spec"

// lossMemory keeps a pair failed while its loss goes on. The last 100 pings alone would not: at a
// steady 1.5% they hold one lost ping about as often as two.
type lossMemory struct {
	failed bool
	count  uint64
	// lostAt has the numbers of the last few lost pings, oldest first.
	lostAt []uint64
}

const (
	lossesKept = 16
	// Losses that are further apart than unrelated do not belong together.
	unrelated = 1000
	// calmGaps times the usual gap between losses must pass without one. Chance does that about once in 5,000 gaps.
	calmGaps = 12
)

func (m *lossMemory) add(lost bool) {
	m.count++
	if !lost {
		return
	}
	switch n := len(m.lostAt); {
	case n > 0 && m.count-m.lostAt[n-1] > unrelated:
		m.lostAt = m.lostAt[:0]
	case n == lossesKept:
		m.lostAt = m.lostAt[:copy(m.lostAt, m.lostAt[1:])]
	}
	m.lostAt = append(m.lostAt, m.count)
}

// goesOn reports whether the remembered loss is over half of max_loss, and has not clearly stopped.
func (m *lossMemory) goesOn(s *spec.Spec) bool {
	if len(m.lostAt) < 2 {
		return false
	}
	gaps, last := uint64(len(m.lostAt)-1), m.lostAt[len(m.lostAt)-1]
	span := last - m.lostAt[0]
	return (m.count-last)*gaps < calmGaps*span && overMaxLoss(s, spec.Loss{Sent: span, Lost: 2 * gaps})
}

// judge sets r's Loss, and holds it against its thresholds. recent covers the last 100 pings.
func (m *lossMemory) judge(r *spec.Result, recent spec.Loss) {
	// Just after a start, one lost ping of ten is not 10% loss: it counts as one of 100.
	over := recent.Lost > 0 && overMaxLoss(&r.Spec, spec.Loss{Sent: max(recent.Sent, covered), Lost: recent.Lost})
	m.failed = over || (m.failed && m.goesOn(&r.Spec))
	r.Loss = nil
	if over {
		r.Loss = &recent
	}
	r.Judge()
	r.Loss = &recent
	if m.failed && r.Failure == nil {
		r.Loss = &spec.Loss{Sent: m.count - m.lostAt[0] + 1, Lost: uint64(len(m.lostAt))}
		r.Failure = spec.Fail(spec.Threshold, spec.SidePath, "%d of the last %d pings were lost. The pair passes again once the loss has clearly stopped.",
			r.Loss.Lost, r.Loss.Sent).
			WithFix("Look at the error and discard counters of both ports and of the switches between them.").WithCause(spec.OverMaxLoss)
	}
}

func overMaxLoss(s *spec.Spec, loss spec.Loss) bool {
	trial := spec.Result{Spec: *s, Loss: &loss}
	trial.Judge()
	return trial.Failure != nil
}
