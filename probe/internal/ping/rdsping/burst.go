package rdsping

import (
	"context"
	"errors"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/rdspath"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// burstGap spaces the pings of a burst.
const burstGap = 10 * time.Millisecond

// Burst pings until that many were sent (0 sets no bound), the duration has passed or ctx ends. It fills
// in r, whose Spec must be set, and leaves nothing open.
func (p *Pinger) Burst(ctx context.Context, r *spec.Result, peer rdspath.Peer, iterations uint64, duration time.Duration) {
	var err error
	if r.Route, err = p.Host.Choose(r.Spec, peer); err != nil {
		r.Failure = failures.From(err)
		return
	}
	r.Notes = append(r.Notes, p.Host.Notes(r.Route)...)
	defer p.Stalls.Start()()
	l := &line{Pinger: p, route: r.Route, calm: func() admit.Calm { return admit.Calm{} }}
	defer l.hangUp()
	l.window.Whole = true

	stalls := p.Stalls.Count()
	if err = l.connect(ctx, session.Silence); err == nil {
		err = l.burst(ctx, iterations, duration)
	}
	// A ping that the timeout cut short is neither answered nor lost, but the path is silent.
	silent := errors.Is(err, errSilent) || (!l.sentAt.IsZero() && (l.replies == 0 || time.Since(l.sentAt) > lateAfter))
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		r.Failure = spec.Fail(spec.Busy, spec.SideLocal, "The probe was cancelled.")
	case err != nil && !errors.Is(err, errSilent) && !errors.Is(err, context.DeadlineExceeded):
		r.Failure = failures.From(err)
	case l.window.Report(r):
		if silent && !l.disturbed() {
			r.Failure = l.noAnswer()
		}
	case p.Stalls.Count() != stalls:
		r.Failure = spec.Fail(spec.Busy, spec.SideLocal,
			"This exporter was stalled during the test, so the result is not valid. Look for a stopped, throttled or swapping process.")
	case silent:
		r.Failure = l.noAnswer()
	default:
		r.Failure = spec.Fail(spec.Busy, spec.SideLocal, "Connecting took all of the timeout, and left none for the test. Raise timeout, or the scrape's.")
	}
}

func (l *line) burst(ctx context.Context, iterations uint64, duration time.Duration) error {
	start := time.Now()
	for sent := uint64(1); ; sent++ {
		next := time.Now().Add(burstGap)
		if _, err := l.ping(ctx); err != nil {
			return err
		}
		if sent == iterations || max(next.Sub(start), time.Since(start)) >= duration || !sleepUntil(ctx, next) {
			return nil
		}
	}
}
