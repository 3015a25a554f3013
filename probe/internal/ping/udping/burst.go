//go:build cgo

package udping

import (
	"context"
	"net/http"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pings"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// spacing lies between the pings of a burst, unless its iterations are to be spread over a duration.
	spacing = 10 * time.Millisecond
	// closing bounds the call that ends a burst.
	closing = time.Second
)

// Burst sends a few pings, and fills result in.
func (s *Service) Burst(ctx context.Context, r session.Request, result *spec.Result) error {
	count, duration := session.Bounds(r.Spec, s.env.Limiter.Limits())
	gap := spacing
	if r.Spec.Duration.Set && r.Spec.Iterations.Set {
		gap = max(gap, duration/time.Duration(count))
	}
	dialling, cancel := context.WithTimeout(ctx, dialTimeout)
	l, err := s.dial(dialling, r, gap, &pings.Window{Whole: true}, result)
	cancel()
	if err != nil {
		return err
	}
	defer l.close()

	ticker := time.NewTicker(gap)
	defer ticker.Stop()
	tick := func() bool {
		select {
		case <-ticker.C:
			return true
		case <-ctx.Done():
		case <-l.station.life.Done():
		}
		return false
	}
	start := time.Now()
	for sent := uint64(1); ; sent++ {
		l.station.mu.Lock()
		l.ping(l.station.calm())
		l.station.mu.Unlock()
		if l.settle(); sent == count || time.Since(start)+gap > duration || !tick() {
			break
		}
	}
	ticker.Reset(spacing)
	for last := time.Now(); time.Since(last) <= replyTimeout && tick(); {
		if _, pending := l.settle(); !pending {
			break
		}
	}
	silent, _ := l.settle()
	if r.WithLine != nil {
		r.WithLine(ctx, l)
	}

	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), min(closing, result.Timeout/5))
	defer cancel()
	err = l.confirm(ctx, http.MethodDelete)
	if silent || l.station.life.Err() != nil {
		if failure := s.devices.Check(ctx, l.station.key.port); failure != nil {
			return failure
		}
		// A burst may be over before its port counts as blocked.
		if failure := l.station.blockedFor(replyTimeout); failure != nil {
			return failure
		}
		if err != nil {
			return err
		}
	}
	if !l.report(result) {
		return spec.Fail(spec.Busy, spec.SideLocal, "No ping could be judged: a heavy test was running on one of the ports, a host stalled, "+
			"or the timeout left less than %s to wait for replies.", replyTimeout)
	}
	return nil
}
