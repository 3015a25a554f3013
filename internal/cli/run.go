package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// The exit codes.
const (
	ExitPassed   = 0
	ExitFault    = 1 // a fault of the fabric
	ExitUntested = 2 // something could not be tested or judged, or the command line is wrong
)

const (
	// mostAtOnce bounds the light tests that run side by side.
	mostAtOnce = 4
	// mostContacts bounds the targets whose exporters are waited for side by side.
	mostContacts = 1024
)

// Agent is the part of [probe.Agent] that the command uses.
type Agent interface {
	SetPeers(peers []spec.Target, self string)
	CheckFrom(probe.Origin, spec.Spec) error
	Contact(context.Context, spec.Target, spec.Spec) probe.Contact
	Run(context.Context, probe.Request) spec.Result
	Ports(context.Context) ([]spec.Port, error)
	Describe(context.Context, spec.Target) (spec.Host, error)
}

// Env is what a run works with.
type Env struct {
	Agent          Agent
	Config         *config.Config
	HostName       string
	Stdout, Stderr io.Writer
	// AnswerItself has the Agent answer its own probes on loopback, and returns that address.
	AnswerItself func() (spec.Target, error)
	// Terminal says that Stdout and Stderr are a person's screen, which gets a line of progress.
	Terminal bool
}

// Run runs the probes, prints their results, and returns the exit code. When ctx ends, it prints
// those that were finished.
func (c *Command) Run(ctx context.Context, env Env) int {
	p, err := c.plan(ctx, env)
	for i := 0; err == nil && i < len(p.steps); i++ {
		err = asFlag(env.Agent.CheckFrom(probe.FromCommand, p.steps[i].spec))
	}
	if err == nil && p.loopback {
		p.targets, err = answerItself(env)
	}
	if err != nil {
		fmt.Fprintf(env.Stderr, "fabric_exporter: %v\n", err)
		return ExitUntested
	}
	env.Agent.SetPeers(p.targets, "")

	r := &runner{plan: p, env: env, printer: c.printer(p.format, env), progress: progress{w: env.Stderr, on: env.Terminal},
		private: map[spec.Target][]spec.PortID{}}
	finished := r.run(ctx)
	r.progress.clear()
	code := exitCode(r.series)
	if err := r.printer.finish(r.series); err != nil {
		fmt.Fprintf(env.Stderr, "fabric_exporter: %v\n", err)
		finished = false
	} else if !finished {
		fmt.Fprintf(env.Stderr, "fabric_exporter: interrupted after %d of %d probes\n", r.progress.done, r.progress.total)
	}
	if code == ExitPassed && !finished {
		return ExitUntested
	}
	return code
}

func answerItself(env Env) ([]spec.Target, error) {
	self, err := env.AnswerItself()
	if err != nil {
		return nil, fmt.Errorf("listen on loopback, for a test with no target: %w", err)
	}
	fmt.Fprintln(env.Stderr, "fabric_exporter: note: There is no target, so the test runs within this host, and crosses no cable.")
	return []spec.Target{self}, nil
}

type runner struct {
	plan     plan
	env      Env
	ports    []spec.Port // this host's, where the plan needs them
	portsErr error
	contacts map[spec.Target]probe.Contact

	mu       sync.Mutex
	printer  printer
	progress progress
	series   []series // in the plan's order
	// private has, by target, the counterparts of this host's ports that turned out to be private.
	private map[spec.Target][]spec.PortID
}

// run reports whether it came to the end.
func (r *runner) run(ctx context.Context) bool {
	if r.plan.everyPort() || r.plan.expect != (expectations{}) {
		r.ports, r.portsErr = r.env.Agent.Ports(ctx)
	}
	from := r.portsToProbe()
	r.progress.total = len(r.plan.targets) * len(from) * len(r.plan.steps)

	local := r.check(ctx, r.localRails())
	r.contact(ctx, len(from))
	byTarget := make([][]series, len(r.plan.targets))
	var group errgroup.Group
	group.SetLimit(r.atOnce())
	for i, target := range r.plan.targets {
		group.Go(func() error {
			for _, port := range from {
				if rows := r.sweep(ctx, target, port); len(rows) > 0 {
					byTarget[i] = append(byTarget[i], rows)
				}
			}
			// With every port left out, nothing was tested. The agent says why.
			if len(byTarget[i]) == 0 && ctx.Err() == nil {
				r.locked(func() { r.progress.total += len(r.plan.steps) })
				if rows := r.sweep(ctx, target, spec.PortID{}); len(rows) > 0 {
					byTarget[i] = append(byTarget[i], rows)
				}
			}
			byTarget[i] = append(byTarget[i], r.check(ctx, r.peerRails(ctx, target, byTarget[i]))...)
			return nil
		})
	}
	_ = group.Wait() // no function returns an error
	if local == nil && r.plan.expect.rails > 0 && ctx.Err() == nil {
		// Only the peers' answers show which ports are private, and so do not count.
		r.ports, r.portsErr = r.env.Agent.Ports(ctx)
		local = r.check(ctx, r.localRails())
	}
	r.series = append(local, slices.Concat(byTarget...)...)
	return ctx.Err() == nil
}

// contact waits for all the targets' exporters at once, where each dead one would otherwise hold up other probes for a timeout.
func (r *runner) contact(ctx context.Context, ports int) {
	r.contacts = map[spec.Target]probe.Contact{}
	if len(r.plan.targets) <= r.atOnce() && ports == 1 {
		return
	}
	var group errgroup.Group
	group.SetLimit(mostContacts)
	for _, target := range r.plan.targets {
		group.Go(func() error {
			contact := r.env.Agent.Contact(ctx, target, r.plan.kind())
			r.mu.Lock()
			defer r.mu.Unlock()
			r.contacts[target] = contact
			return nil
		})
	}
	_ = group.Wait() // no function returns an error
}

// describe asks a target for its ports, unless it has just been found dead.
func (r *runner) describe(ctx context.Context, target spec.Target) (spec.Host, error) {
	if failure := r.contacts[target].Failure; failure != nil {
		return spec.Host{}, failure
	}
	return r.env.Agent.Describe(ctx, target)
}

// portsToProbe lists the ports of --device all. The zero PortID leaves the choice to the agent,
// which also says best why a host has no port. One that only seems private is tried all the same.
func (r *runner) portsToProbe() []spec.PortID {
	var ids []spec.PortID
	for _, port := range r.ports {
		if r.plan.everyPort() && port.Number == r.plan.kind().Port.Or(port.Number) && (port.LeftOut == "" || port.LeftOut == spec.Private) {
			ids = append(ids, port.PortID)
		}
	}
	if ids == nil {
		return []spec.PortID{{}}
	}
	return ids
}

// atOnce is how many targets are probed side by side. Heavy tests would share a link, pinned ones
// a core, traced ones the port's turns, and more than the limits allow would only wait for each other.
// perftest's format prints each row as it comes, under its target's heading.
func (r *runner) atOnce() int {
	if largest := r.plan.steps[len(r.plan.steps)-1].spec; largest.Heavy() || largest.CPU.Set || r.plan.trace || r.plan.format == formatPerftest {
		return 1
	}
	limits := r.env.Config.Policy.Limits
	return max(1, min(mostAtOnce, limits.MaxPollers, limits.MaxSessions))
}

// sweep runs every step from one port to one target.
func (r *runner) sweep(ctx context.Context, target spec.Target, port spec.PortID) (rows series) {
	steps := r.plan.steps
	for len(steps) > 0 && ctx.Err() == nil {
		s := steps[0].spec
		if r.plan.everyPort() {
			s.Device = spec.Opt[string]{}
		}
		if port.Device != "" {
			s.Device, s.Port = spec.Some(port.Device), spec.Some(port.Number)
		}
		if r.plan.loopback && !s.PeerDevice.Set {
			s.PeerDevice, s.PeerPort = s.Device, s.Port
		}
		result, legs := r.probe(ctx, target, s)
		if r.plan.loopback {
			result.Target = spec.Target{Host: "localhost", Port: spec.DefaultPort} // the real port changes with every run
		}
		if ctx.Err() != nil {
			break // it was cut short, so it is neither a figure nor a verdict
		}
		if f := result.Failure; f != nil && f.Cause == spec.NotInFabric && port.Device != "" {
			r.locked(func() {
				r.private[target] = append(r.private[target], spec.PortID{Device: result.Route.PeerDevice, Number: result.Route.PeerPort})
				r.progress.total -= len(steps)
			})
			break
		}
		rest, note := remaining(steps[1:], result)
		if note != "" {
			result.Notes = append(result.Notes, note)
		}
		r.plan.expect.judgeRate(&result, r.ports)
		r.plan.addCaveats(&result)
		rows = append(rows, row{Result: result, legs: legs})
		r.locked(func() {
			r.printer.add(rows[len(rows)-1])
			r.progress.done++
			r.progress.total -= len(steps) - 1 - len(rest)
		})
		steps = rest
	}
	return rows
}

// remaining returns the steps that are still worth running after result, and says why if that is not all.
func remaining(steps []step, result spec.Result) (rest []step, note string) {
	if len(steps) > 0 && result.Failure != nil && result.Failure.Reason != spec.Threshold {
		return nil, fmt.Sprintf("The sweep stopped at this failure, before %s.", steps[0].spec.Size.Value)
	}
	mtu := result.Route.MTU
	return slices.DeleteFunc(slices.Clone(steps), func(s step) bool {
		return s.inRange && s.spec.Transport == spec.UD && mtu > 0 && s.spec.Size.Value > mtu
	}), ""
}

func (r *runner) probe(ctx context.Context, target spec.Target, s spec.Spec) (spec.Result, []tracedLeg) {
	request := probe.Request{Target: target, Spec: s, Origin: probe.FromCommand, Contact: r.contacts[target]}
	if s.Test == spec.Stress {
		first := true
		request.Progress = func(p spec.Progress) {
			r.locked(func() {
				r.printer.second(request, p, first)
				first = false
			})
		}
	}
	r.locked(func() { r.progress.current = describe(target, s) })
	var t tracer
	if r.plan.trace {
		request.WithLine = t.run
	}
	result := r.env.Agent.Run(ctx, request)
	return result, t.legs(result.Pings)
}

// check records a shortfall of rails, if there is one.
func (r *runner) check(ctx context.Context, shortfall *row) []series {
	if shortfall == nil || ctx.Err() != nil {
		return nil
	}
	r.locked(func() { r.printer.add(*shortfall) })
	return []series{{*shortfall}}
}

// locked lets f print, below the line of progress.
func (r *runner) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress.clear()
	f()
	r.progress.draw()
}
