package session

import (
	"cmp"
	"context"
	crand "crypto/rand"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/payload"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Request is one probe to run.
type Request struct {
	Target    spec.Target
	Spec      spec.Spec // resolved
	Caller    admit.Caller
	Scheduled bool
	// Acceptance makes a heavy test give way to jobs, and lifts the limits of each end that is in maintenance.
	Acceptance bool
	// ByHand marks the test of a command. An end that is in maintenance lifts its budget and max_duration for it.
	ByHand   bool
	Progress func(spec.Progress)
	WithLine func(context.Context, paths.Line)
	Logger   *slog.Logger
}

const (
	// Grace is how far past its timeout a probe is waited for.
	Grace = 80 * time.Millisecond
	// A busy end is asked again after a random wait, which doubles from firstRetry to lastRetry.
	firstRetry = 10 * time.Millisecond
	lastRetry  = 320 * time.Millisecond
)

// initiation is one probe under way.
type initiation struct {
	*Env
	Request
	transport Transport
	job       Job
	peer      *control.Peer
	result    spec.Result
	// testEnd is when the data path must be done, and end when everything must.
	testEnd, end time.Time
	phase        spec.Phase
	phaseStart   time.Time
	// verdict is set when the result is known, and too little time is left to tell a slow Close from a stuck one.
	verdict atomic.Pointer[spec.Result]
}

// Run runs one probe. After ctx is cancelled it still frees the peer's side.
func (e *Env) Run(ctx context.Context, client *control.Client, r Request) spec.Result {
	limits := e.LimitsFor(r.Spec, r.ByHand)
	blank := spec.Result{Spec: r.Spec, Target: r.Target, Size: r.Spec.MessageSize(0), Start: time.Now(), Timeout: Timeout(r.Spec, limits)}
	in := &initiation{Env: e, Request: r, transport: e.Transports[r.Spec.Transport], result: blank}
	in.job = Job{Spec: r.Spec, DataPorts: e.Machine.DataPorts(), Target: r.Target, Progress: r.Progress,
		Scheduled: r.Scheduled, Acceptance: r.Acceptance, ByHand: r.ByHand}
	in.job.Iterations, in.job.Duration = Bounds(r.Spec, limits)
	in.end = blank.Start.Add(blank.Timeout)
	in.testEnd = in.end.Add(-teardown(blank.Timeout))

	ctx, cancel := context.WithDeadline(ctx, in.testEnd)
	defer cancel()
	result := e.attend(ctx, r.Caller, blank, func() spec.Result { return in.finish(in.run(ctx, client)) })
	if verdict := in.verdict.Load(); verdict != nil {
		elapsed := result.Elapsed
		result = *verdict
		result.Elapsed = elapsed
	}
	return result
}

// finish ends the last phase, and returns the result of a probe that ended in err.
func (in *initiation) finish(err error) spec.Result {
	in.enter("")
	result := in.result
	result.Failure, result.Unreachable = failures.From(err), control.IsSilent(err)
	return result
}

// enter ends the current phase and starts another.
func (in *initiation) enter(phase spec.Phase) {
	now := time.Now()
	if in.phase != "" {
		phases := &in.result.Phases
		i := slices.IndexFunc(*phases, func(p spec.PhaseTime) bool { return p.Phase == in.phase })
		if i < 0 {
			i, *phases = len(*phases), append(*phases, spec.PhaseTime{Phase: in.phase})
		}
		(*phases)[i].Elapsed += now.Sub(in.phaseStart)
	}
	in.phase, in.phaseStart = phase, now
}

func (in *initiation) run(ctx context.Context, client *control.Client) (err error) {
	if in.transport == nil {
		return spec.Fail(spec.Unsupported, spec.SideLocal, "This build has no %s transport.", in.Spec.Transport)
	}
	in.enter(spec.PhaseResolve)
	if in.peer, err = client.Resolve(ctx, in.Target); err != nil {
		return err
	}
	in.Request.Logger.Debug("Resolved the target", "addresses", in.peer.Addrs)
	in.enter(spec.PhaseSetup)
	if in.result.Route, err = in.transport.Ready(ctx, in.job); err != nil {
		return err
	}
	in.enter(spec.PhaseControl)
	host, err := in.describe(ctx)
	if err != nil {
		return err
	}
	in.enter(spec.PhaseSetup)
	plan, err := in.transport.Plan(ctx, in.job, host)
	in.result.Route, in.result.Size, in.result.Notes = plan.Route, cmp.Or(plan.Size, in.result.Size), plan.Notes
	if err != nil {
		return err
	}
	in.Request.Logger.Debug("Chose the path", "route", string(Encode(plan.Route)))

	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		err := in.attempt(ctx, plan, host)
		wait, busy := control.WaitOf(err)
		wait += pause/2 + rand.N(pause)
		// The next attempt needs time for the test, and a share of the timeout to tell silence.
		if !busy || time.Until(in.testEnd)-wait < in.Spec.Duration.Value+in.result.Timeout/4 {
			return err
		}
		in.Request.Logger.Debug("Waiting for a busy end", "wait", wait, "why", err)
		if in.enter(spec.PhaseWait); !sleep(ctx, wait) {
			return err
		}
		in.enter(spec.PhaseSetup)
	}
}

func (in *initiation) describe(ctx context.Context) (spec.Host, error) {
	// A dead peer does not take the time that a long test would have had.
	ctx, cancel := context.WithTimeout(ctx, max(spec.TimeoutMargin, in.result.Timeout-in.job.Duration))
	defer cancel()
	asked := time.Now()
	host, err := in.Describe(ctx, in.peer)
	if err != nil {
		return host, in.unlessRushed(asked, err)
	}
	in.Request.Logger.Debug("The peer described itself", "name", host.Name, "version", host.Version, "ports", len(host.Ports))
	in.result.Peer, in.job.Local, in.job.Remote = host.Name, in.peer.Local, in.peer.Remote
	in.result.PeerHost = &host
	in.job.Token = payload.NewToken()
	return host, in.CheckPeerAddress(in.Spec, in.peer, host)
}

// attempt builds both ends, runs the test and closes them. It holds nothing when it returns.
func (in *initiation) attempt(ctx context.Context, plan Plan, host spec.Host) error {
	port, rate := in.Machine.PortFor(ctx, plan.Needs)
	ticket, err := in.admit(ctx, admit.Claim{Caller: in.Caller, Port: port, Scheduled: in.Scheduled}, in.job, plan.Needs, rate)
	if err != nil {
		return err
	}
	defer ticket.Release()
	defer in.Stalls.Start()()
	stalls := in.Stalls.Count()
	lag, release := in.CPU.Start(in.Spec.MinBandwidth.Set || in.Spec.MaxRTT.Set)
	defer release()

	end, err := openEnd(ctx, ticket, plan.Needs, plan.Open)
	if err != nil {
		return in.explain(ctx, port.ID, err)
	}
	held := hold(end, in.Request.Logger)
	defer held.close()
	if ctx.Err() != nil {
		return in.outOfTime()
	}
	request := openRequest{Options: in.Spec.PeerValues(), Token: in.job.Token, Duration: in.job.Duration,
		Timeout: time.Until(in.end), Scheduled: in.Scheduled, Acceptance: in.Acceptance, Offer: end.Offer()}
	request.ByHand = in.ByHand && (in.Spec.Heavy() || in.Spec.Duration.Set)
	if in.Spec.Heavy() {
		request.Holds = &heldPort{PortID: port.ID, StartID: in.StartID, Dir: port.Dir}
	}
	path, asked := sessionsPath+crand.Text(), time.Now()
	opening, stop := During(ctx, held.device)
	opened, err := control.Do[openReply](opening, in.peer, http.MethodPut, path, request)
	if stop(); err != nil && held.device.Err() != nil {
		return in.explain(ctx, port.ID, err)
	} else if err != nil {
		return in.unlessRushed(asked, err)
	}
	in.Initiated.Add(1)

	noteRetransmissions := in.watchRetransmissions(ctx, port.ID)
	testing, stop := ticket.UntilPaused(ctx)
	outcome, err := in.test(testing, end, opened)
	if failure := paused(testing); failure != nil {
		err = failure
	}
	stop()
	defer held.closeOnRemoval()()
	if remote, ok := portWith(host, in.result.Route.Remote); ok && in.result.Route.LinkRate == 0 {
		in.result.Route.LinkRate = min(rate, remote.Rate)
	}
	in.enter(spec.PhaseTeardown)
	noteRetransmissions()
	in.Traffic.Add(outcome.Traffic)
	own := report{Tally: outcome.Tally, Failure: failures.From(err), Disturbed: ticket.Disturbed(), Stalled: in.Stalls.Count() != stalls, Lag: lag()}

	closing := in.closingTime(ctx)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closing)
	defer cancel()
	// A silent peer takes all of that time, and an end that closed only afterwards would seem stuck.
	// A test that passed late keeps its end, since the peer may still be using it.
	last := teardown(in.result.Timeout)
	if own.Failure != nil || closing >= 2*last {
		defer time.AfterFunc(closing-min(closing, last)/2, held.close).Stop()
	}
	if own.Failure != nil {
		own.Port = in.Machine.CheckPort(ctx, port.ID)
	}
	theirs, err := control.Do[report](ctx, in.peer, http.MethodDelete, path, closeRequest{Failed: own.Failure != nil})
	in.Request.Logger.Debug("Closed the session", "own", string(Encode(own)), "peer", string(Encode(theirs)), "err", err)
	theirs.Failure, theirs.Port = control.FromPeer(theirs.Failure, in.Target), control.FromPeer(theirs.Port, in.Target)
	if own.Failure == nil && theirs.Failure != nil {
		own.Port = in.Machine.CheckPort(ctx, port.ID)
	}
	if err = conclude(&in.result, outcome, own, theirs, err); time.Until(in.end) < last/2 {
		in.verdict.Store(new(in.finish(err)))
	}
	return err
}

func (in *initiation) closingTime(ctx context.Context) time.Duration {
	if ctx.Err() != nil {
		return min(time.Until(in.end), teardown(in.result.Timeout))
	}
	return time.Until(in.end)
}

func (in *initiation) test(ctx context.Context, end Initiator, opened openReply) (Outcome, error) {
	start := time.Now()
	route, err := end.Connect(ctx, opened.Answer)
	var outcome Outcome
	if err == nil {
		if in.result.Route = route; ctx.Err() != nil || time.Until(in.testEnd) < in.Spec.Duration.Value {
			return outcome, in.outOfTime()
		}
		in.enter(spec.PhaseTest)
		in.Request.Logger.Debug("Both ends are ready")
		outcome, err = end.Run(ctx)
	}
	switch silent := err != nil && failures.From(err).Reason == spec.NoAnswer; {
	case ctx.Err() != nil && time.Now().Before(in.testEnd):
		return Outcome{Tally: Tally{Traffic: outcome.Traffic}}, spec.Fail(spec.Busy, spec.SideLocal, "The probe was cancelled.")
	case silent:
		return outcome, in.unlessRushed(start, err)
	}
	return outcome, err
}

// unlessRushed returns err, unless it only says that time ran out on a peer or a path that was asked too late to be blamed.
func (in *initiation) unlessRushed(asked time.Time, err error) error {
	if !time.Now().Before(in.testEnd) && in.testEnd.Sub(asked) < in.result.Timeout/4 {
		return in.outOfTime()
	}
	return err
}

func (in *initiation) outOfTime() error {
	return spec.Fail(spec.Busy, spec.SideLocal, "Setting up took most of the timeout of %s, and left too little for the test. Raise timeout, or the scrape's.", in.result.Timeout)
}

// explain prefers a port that has just gone down or away to the error that it caused.
func (in *initiation) explain(ctx context.Context, id spec.PortID, err error) error {
	if failure := in.Machine.CheckPort(ctx, id); failure != nil {
		return failure
	}
	return err
}
