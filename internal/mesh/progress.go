package mesh

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	progressInterval = 5 * time.Second
	// stallLimit is how long judging or planning may stand still. Each normally takes milliseconds.
	stallLimit = 30 * time.Second
	// resultMargin is added to the longest time between two results, to cover retries and a peer that is slow to fail.
	resultMargin = 2 * time.Minute
)

// progress shows whether the schedule moves. It uses no lock, since a lock may be what is stuck.
type progress struct {
	judgements, plans, results atomic.Uint64
	// resultLimit is the [time.Duration] within which some pair must have a result. It is 0 while there is no pair.
	resultLimit atomic.Int64
	stalled     atomic.Pointer[error]
}

// expect goes by the most frequent pair. A heavy test, of up to max_duration, may keep that one waiting.
func (p *progress) expect(next plan, limits spec.Limits) {
	var limit time.Duration
	for _, j := range next.jobs {
		if own := 2*j.interval + j.spec.Timeout.Value + limits.MaxDuration + resultMargin; limit == 0 || own < limit {
			limit = own
		}
	}
	p.resultLimit.Store(int64(limit))
}

// Stalled says what has stopped making progress, or returns nil. It never waits.
// A driver that hangs does not count: its probes still end, as failures.
func (m *Mesh) Stalled() error {
	if err := m.progress.stalled.Load(); err != nil {
		return *err
	}
	return nil
}

// stillness is how long a counter has not moved. It counts looks and not the clock, so that
// a process that was frozen as a whole does not take itself for stuck.
type stillness struct {
	seen  uint64
	still time.Duration
}

func (s *stillness) exceeds(counter *atomic.Uint64, limit time.Duration) bool {
	s.still += progressInterval
	if now := counter.Load(); now != s.seen || limit == 0 {
		s.seen, s.still = now, 0
	}
	return s.still > limit
}

func (m *Mesh) watchProgress(ctx context.Context) {
	p := &m.progress
	var judging, planning, probing stillness
	for sleep(ctx, progressInterval) {
		var err error
		if probing.exceeds(&p.results, time.Duration(p.resultLimit.Load())) {
			err = fmt.Errorf("no scheduled probe has ended for %s", probing.still)
		}
		if planning.exceeds(&p.plans, stallLimit) {
			err = fmt.Errorf("the schedule has not been able to follow its peers and ports for %s", planning.still)
		}
		if judging.exceeds(&p.judgements, stallLimit) {
			err = fmt.Errorf("no port has been judged for %s", judging.still)
		}
		if err != nil && m.Stalled() == nil {
			m.logger.Error("The schedule is stuck. Restart the exporter", "err", err)
		}
		p.stalled.Store(&err)
	}
}
