package probe

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Origin is who asked for a probe. Those of one daemon share its limits as any other callers do.
type Origin int

// The origins.
const (
	// FromCommand may exceed the budget and limits.max_duration of a host in maintenance.
	FromCommand Origin = iota
	FromHTTP
	// FromSchedule gives way, as busy: a heavy test to a port that others load, and a light one to a heavy test.
	FromSchedule
	// FromAcceptance gives way to others' load as the schedule does, and may exceed the limits of a host in maintenance.
	FromAcceptance
)

// Request is one probe.
type Request struct {
	Target spec.Target
	// Spec must have been through [spec.Spec.Resolve] and [Agent.Check].
	Spec   spec.Spec
	Origin Origin
	// Contact may be left out. If it failed, the probe does not wait for the peer again.
	Contact Contact
	// Progress may be nil. A stress test calls it once a second.
	Progress func(spec.Progress)
	// WithLine is for this module's commands, which trace the flows of UD pings, and may be nil.
	// Run calls it after the last ping. Ping calls it whenever the pings start, before their first result.
	WithLine func(context.Context, paths.Line)
	// Logger may be nil. It is told each step at the debug level.
	Logger *slog.Logger
}

func (a *Agent) request(r Request) session.Request {
	return session.Request{
		Target: r.Target, Spec: r.Spec, Progress: r.Progress, WithLine: r.WithLine,
		Scheduled: r.Origin == FromSchedule, Acceptance: r.Origin == FromAcceptance, ByHand: r.Origin == FromCommand,
		Caller: map[Origin]admit.Caller{FromCommand: admit.Sole, FromHTTP: "http", FromAcceptance: "http", FromSchedule: "schedule"}[r.Origin],
		Logger: cmp.Or(r.Logger, a.options.Logger).With("target", r.Target.String()),
	}
}

// Check refuses, with a [*spec.OptionError], a duration that was asked for and does not fit
// limits.max_duration or the timeout.
func (a *Agent) Check(s spec.Spec) error { return a.CheckFrom(FromHTTP, s) }

// CheckFrom is [Agent.Check] with the limits that hold for an origin.
func (a *Agent) CheckFrom(origin Origin, s spec.Spec) error {
	byHand := origin == FromCommand
	return session.Check(s, a.env.LimitsFor(s, byHand), byHand)
}

// Timeout returns how long [Agent.Run] may take for s.
func (a *Agent) Timeout(s spec.Spec) time.Duration { return session.Timeout(s, a.env.Limiter.Limits()) }

// Run runs one probe; for the ping test, a short burst. It returns within the timeout and 100 ms,
// or about a second after ctx is cancelled, and has then freed the peer's side.
//
// A target outside allow fails as denied on the local side, and a peer that lacks the rail as
// no_device on the peer's.
func (a *Agent) Run(ctx context.Context, r Request) spec.Result {
	var result spec.Result
	if r.Contact.err != nil {
		result = a.runAfter(ctx, r.Contact, r)
	} else {
		result = a.run(ctx, r)
		a.notePair(&result)
	}
	result.Source, result.Warnings = a.options.Name, append(result.Warnings, warnings(&result)...)
	return result
}

// notePair keeps track of which ports reach which. Only pings count as silence: a test may fail for its size.
func (a *Agent) notePair(r *spec.Result) {
	own, other := spec.PortID{Device: r.Route.Device, Number: r.Route.Port}, spec.PortID{Device: r.Route.PeerDevice, Number: r.Route.PeerPort}
	switch f := r.Failure; {
	case !r.Spec.Transport.IsVerbs() || other.Device == "":
	case r.Pings != nil && r.Pings.Small.Sent+r.Pings.MTU.Sent > r.Pings.Small.Lost+r.Pings.MTU.Lost, r.Pings == nil && f == nil:
		a.devices.Note(r.Peer, own, other, true)
	case r.Spec.Test == spec.Ping && f != nil && (f.Reason == spec.NoAnswer || f.Reason == spec.NoPath):
		a.devices.Note(r.Peer, own, other, false)
	}
}

func (a *Agent) run(ctx context.Context, r Request) spec.Result {
	request := a.request(r)
	if r.Spec.Test != spec.Ping {
		return a.env.Run(ctx, a.client, request)
	}
	return a.env.Burst(ctx, request, func(ctx context.Context, result *spec.Result) error {
		p, err := a.pinger(r.Spec.Transport)
		if err != nil {
			return err
		}
		return p.Burst(ctx, request, result)
	})
}

// Ping pings at an interval until ctx ends. It reports about once a second, or once an interval
// if that is longer, and not at all while no ping has settled.
//
// A result with Pings counts those since the last, and its Failure is the verdict on the last 100,
// or on more while a loss that has failed the pair goes on.
// In one without, Failure says why there are no pings: a fault of the fabric is then the verdict,
// and any other reason means that there is none.
func (a *Agent) Ping(ctx context.Context, r Request, interval time.Duration, report func(spec.Result)) {
	p, err := a.pinger(r.Spec.Transport)
	if err != nil {
		report(spec.Result{Spec: r.Spec, Target: r.Target, Start: time.Now(), Failure: failures.From(err)})
		<-ctx.Done()
		return
	}
	p.Keep(ctx, a.request(r), interval, func(result spec.Result) {
		a.notePair(&result)
		report(result)
	})
}

func (a *Agent) pinger(transport spec.Transport) (pinger, error) {
	if p := a.pingers[transport]; p != nil {
		return p, nil
	}
	return nil, spec.Fail(spec.Unsupported, spec.SideLocal, "This build cannot ping over %s.", transport)
}

// Describe asks a peer's exporter what it has, and holds this host's ports against the answer. The error is a [*spec.Failure].
func (a *Agent) Describe(ctx context.Context, target spec.Target) (spec.Host, error) {
	ctx, cancel := context.WithCancel(ctx) // the reply stops counting against the agent's memory
	defer cancel()
	var host spec.Host
	peer, err := a.client.Resolve(ctx, target)
	if err == nil {
		host, err = a.env.Describe(ctx, peer)
	}
	if err != nil {
		return spec.Host{}, failures.From(err)
	}
	a.devices.Survey(host)
	return host, nil
}
