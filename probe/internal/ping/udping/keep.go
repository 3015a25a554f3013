//go:build cgo

package udping

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pings"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// callTimeout bounds a call about a silence, and dialTimeout all the calls that start a line.
	callTimeout = 3 * time.Second
	dialTimeout = spec.TimeoutMargin
	// A pair that cannot start tries again after a wait that doubles between these. A peer that
	// merely lacks the rail, or the adapter, is asked only every revisit.
	firstRetry, lastRetry = 500 * time.Millisecond, 4 * time.Second
	// revisit is about how often a pair that works looks whether the peer's name, or ports, have changed.
	revisit = time.Minute
)

// pair is one Keep under way. Its window outlives its lines.
type pair struct {
	*Service
	request  session.Request
	interval time.Duration
	tell     func(spec.Result)
	window   pings.Window
	// known is what every result repeats.
	known spec.Result
	// leaveStation lets go of the station that the last line used.
	leaveStation func()
}

// Keep pings until ctx ends.
func (s *Service) Keep(ctx context.Context, r session.Request, interval time.Duration, report func(spec.Result)) {
	p := &pair{Service: s, request: r, interval: interval, tell: report, known: spec.Result{Spec: r.Spec, Target: r.Target}, leaveStation: func() {}}
	defer func() { p.leaveStation() }()
	for wait := firstRetry; ctx.Err() == nil; wait = min(2*wait, lastRetry) {
		changed := s.devices.Changed()
		dialling, cancel := context.WithTimeout(ctx, dialTimeout)
		l, err := s.dial(dialling, r, interval, &p.window, &p.known)
		cancel()
		if err == nil {
			p.stayAt(l.station)
			err, wait = p.follow(ctx, l, changed), firstRetry/2
			changed = s.devices.Changed()
		}
		pause := wait/2 + rand.N(wait)
		if err != nil && ctx.Err() == nil {
			p.fail(ctx, err)
			f := failures.From(err)
			lacksRail := f.Reason == spec.NoDevice && f.Cause != spec.Unanswered && (p.known.Route.PeerDevice == "" || f.Cause == spec.NotInFabric)
			if f.Reason == spec.Unsupported || (lacksRail && wait == lastRetry) {
				pause = revisit / 2
			}
		}
		timer := time.NewTimer(pause)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-timer.C:
		}
		timer.Stop()
	}
}

// stayAt keeps a station open from one line to the next, until it ends. Some adapters choose a packet's
// path by its QP, so with new QPs each flow would take another path after every reconnection.
func (p *pair) stayAt(st *station) {
	p.use(st) // the line is a user, so the station is still open
	p.leaveStation()
	release := sync.OnceFunc(func() { p.leave(st, nil, destination{}) })
	stop := context.AfterFunc(st.life, release)
	p.leaveStation = func() {
		stop()
		release()
	}
}

// send reports a result. What the peer said of itself goes with the first only, and is not kept.
func (p *pair) send(result spec.Result) {
	p.known.PeerHost = nil
	p.tell(result)
}

// fail reports why there are no pings. A local port that is down is the cause of whatever else went wrong.
func (p *pair) fail(ctx context.Context, err error) {
	result := p.known
	result.Start, result.Failure, result.Unreachable = time.Now(), failures.From(err), control.IsSilent(err)
	if id := (spec.PortID{Device: result.Route.Device, Number: result.Route.Port}); id.Device != "" && result.Failure.Reason != spec.PortDown {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if failure := p.devices.Check(ctx, id); failure != nil {
			result.Failure, result.Unreachable = failure, false
		}
	}
	p.send(result)
}

// follow pings on a line until it must be learnt again. An error says why, where that is worth reporting.
func (p *pair) follow(ctx context.Context, l *line, changed <-chan struct{}) error {
	defer p.window.Forget()
	defer l.close()
	if p.request.WithLine != nil {
		p.request.WithLine(ctx, l)
	}
	defer l.start(p.interval)()
	ctx, cancel := session.During(ctx, l.station.life)
	defer cancel()
	timer := time.NewTimer(fabric.ReportInterval)
	defer timer.Stop()
	for visit := time.Now().Add(revisit/2 + rand.N(revisit)); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
			if changed = p.devices.Changed(); !p.stillBound(ctx, l.binding) {
				return nil
			}
			continue
		case <-timer.C:
		}
		silent, _ := l.settle()
		var err error
		if blocked := l.station.blocked(); blocked != nil {
			err = blocked
		} else if silent {
			err = p.askAboutSilence(ctx, l)
		}
		blocked := err != nil && failures.From(err).Cause == spec.Blocked
		switch failure := failures.From(err); {
		case ctx.Err() != nil || errors.Is(err, errRestarted) || (failure != nil && failure.Reason == spec.Busy):
			return nil
		case blocked: // the line stays, to see the port come back
			l.ignoreSilence()
		case failure != nil && failure.Reason != spec.AgentUnreachable && failure.Reason != spec.Resolve:
			return err
		}
		result := p.known
		result.Start = time.Now()
		if !blocked && l.report(&result) {
			p.send(result)
		} else if err != nil {
			p.fail(ctx, err) // the pings go on: it may be only the way to the peer's HTTP port that is gone
		}
		if time.Now().After(visit) && (!silent || l.binding.Guessed) {
			if visit = time.Now().Add(revisit); p.moved(ctx, l) {
				return nil
			}
		}
		// All pairs report at the same moments, so that the process wakes once for them.
		timer.Reset(fabric.UntilNextReport(time.Now()))
	}
}

// askAboutSilence asks the peer about a silence.
func (p *pair) askAboutSilence(ctx context.Context, l *line) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	peer, err := p.client.Resolve(ctx, p.request.Target)
	if err == nil {
		l.peer = peer
		err = l.confirm(ctx, http.MethodPut)
	}
	if err == nil {
		l.station.renew(l, &l.destination)
	}
	if _, refused := errors.AsType[control.Refused](err); refused {
		l.ignoreSilence()
	}
	return err
}

// moved reports whether the peer would now be reached another way. While it cannot be asked, the pings go on as they are.
func (p *pair) moved(ctx context.Context, l *line) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	now := p.known
	_, binding, err := p.learn(ctx, p.request, &now)
	if err != nil {
		f := failures.From(err)
		return f.Reason == spec.Denied || (l.binding.Guessed && f.Reason == spec.NoDevice)
	}
	p.known.PeerHost = now.PeerHost
	p.known.Route.Rail, p.known.Route.LinkRate, p.known.Notes = now.Route.Rail, now.Route.LinkRate, now.Notes
	return binding.Link != l.binding.Link || now.Peer != p.known.Peer
}
