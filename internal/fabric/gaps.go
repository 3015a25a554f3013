package fabric

import (
	"slices"
	"time"
)

const (
	// shortestGap is the least time between two full judgements in which a fault could come and go unseen.
	shortestGap = 4 * time.Second
	gapsKept    = 16
)

// gapLog remembers when a host had no record: some port had no verdict, or the daemon did not run.
type gapLog struct {
	// judgedAt is the last full judgement, or else the first of any kind. begun says that there has been a full one.
	judgedAt time.Time
	begun    bool
	ended    []Span // oldest first
}

func (l *gapLog) note(full bool, now time.Time) {
	if l.judgedAt.IsZero() {
		l.judgedAt = now
	}
	if !full {
		return
	}
	if now.Sub(l.judgedAt) >= shortestGap {
		l.ended = append(l.ended, Span{l.judgedAt, now})
	}
	if len(l.ended) > gapsKept { // the two oldest become one, so that none is forgotten
		l.ended[1].From = l.ended[0].From
		l.ended = slices.Delete(l.ended, 0, 1)
	}
	l.judgedAt, l.begun = now, true
}

// list includes the gap that lasts, up to now.
func (l *gapLog) list(now time.Time) []Span {
	if l.begun && now.Sub(l.judgedAt) < shortestGap {
		return slices.Clone(l.ended)
	}
	return append(slices.Clone(l.ended), Span{l.judgedAt, now})
}
