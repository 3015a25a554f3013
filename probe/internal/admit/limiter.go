// Package admit decides how much of a host its own probes, and those of its peers, may take.
package admit

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Caller is whoever asked for a probe. Each gets at most half of the sessions, the pollers, the memory
// and a port's budget, except that a single session may take what is free.
type Caller string

// Sole is the caller of a process that has no other, and so shares nothing.
const Sole Caller = ""

// Exemption says which limits do not apply to a test, because its host is in maintenance.
type Exemption int

// The exemptions. Each includes those before it.
const (
	NotExempt Exemption = iota
	// FromBudget is for the tests of the probe command.
	FromBudget
	// FromShares is for acceptance tests. One caller may take all sessions and memory, and several such tests may share a port.
	FromShares
)

// The caps of tests that are exempt [FromShares].
const (
	ExemptPollers = 16
	ExemptOnPort  = 8
)

// Claim is what one end of a session asks of its host.
type Claim struct {
	Caller Caller
	Port   Port
	Memory spec.Size
	Polls  bool
	Heavy  bool
	// Scheduled marks a test that nobody waits for. A light one gives way to a heavy test on its port.
	Scheduled bool
	// ByHand marks a test of the probe command, whose refusal then advises maintenance.
	ByHand bool
	Exempt Exemption
	// Loopback marks a responder whose initiator holds this very port already.
	Loopback bool
	// Duration is the least budget that a heavy test needs.
	Duration time.Duration
}

func (c Claim) budgeted() bool { return c.Exempt == NotExempt }

// Wait is a refusal that clears by itself.
type Wait struct {
	*spec.Failure
	// For is when it is worth asking again. 0 means at any moment.
	For time.Duration
}

func (w *Wait) Unwrap() error { return w.Failure }

// Busy returns the refusal of a limit that clears after wait.
func Busy(wait time.Duration, format string, args ...any) *Wait {
	return &Wait{Failure: spec.Fail(spec.Busy, spec.SideLocal, format, args...), For: wait}
}

// Limiter holds a host's limits. It never queues.
type Limiter struct {
	mu      sync.Mutex
	limits  spec.Limits
	tickets map[*Ticket]struct{}
	ports   map[spec.PortID]*portState
	turn    turn
}

// NewLimiter returns a Limiter whose budgets are full.
func NewLimiter(limits spec.Limits) *Limiter {
	return &Limiter{limits: limits, tickets: map[*Ticket]struct{}{}, ports: map[spec.PortID]*portState{}}
}

// Configure changes the limits. Sessions that are running stay.
func (l *Limiter) Configure(limits spec.Limits) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limits = limits
}

// Limits returns the limits in force.
func (l *Limiter) Limits() spec.Limits {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.limits
}

// Paused reports whether the pause file exists.
func (l *Limiter) Paused() bool { return l.checkPause() != nil }

func (l *Limiter) checkPause() error {
	file := l.Limits().PauseFile
	if file == "" {
		return nil
	}
	switch _, err := os.Lstat(file); {
	case err == nil:
		return spec.Fail(spec.Paused, spec.SideLocal, "Heavy tests are paused while %s exists.", file)
	case errors.Is(err, fs.ErrPermission):
		return spec.Fail(spec.Paused, spec.SideLocal, "Heavy tests are paused, because this user cannot see whether %s exists. Let everyone enter its folder.", file)
	}
	return nil
}

// Ticket is an admitted claim.
type Ticket struct {
	limiter *Limiter
	claim   Claim
	start   time.Time
	calm    Calm
	// holdsPort is true from the admission of a heavy test until its release.
	holdsPort bool
	// keptOut is the first other caller that found no room while this ticket held over half of a limit.
	keptOut Caller
}

// Admit grants a claim or says why not. A refusal that clears by itself is a [*Wait].
func (l *Limiter) Admit(c Claim) (*Ticket, error) {
	if c.Heavy {
		if err := l.checkPause(); err != nil {
			return nil, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkCounts(c); err != nil {
		return nil, err
	}
	port := l.port(c.Port.ID)
	t := &Ticket{limiter: l, claim: c, start: time.Now(), calm: port.observe(c.Port)}
	switch {
	case c.Loopback:
	case c.Heavy:
		if err := port.budget.check(l.limits, c); err != nil && c.budgeted() {
			return nil, err
		}
		t.holdsPort = port.lock(c.Port, c.Exempt == FromShares)
		if !t.holdsPort {
			return nil, Busy(0, "Another heavy test is running on %s, and a port runs one at a time. It ends within limits.max_duration (%s).", c.Port, l.limits.MaxDuration)
		}
	case c.Scheduled && t.calm.Heavy:
		return nil, Busy(0, "A heavy test is running on %s, and would distort this one. It ends within limits.max_duration (%s).", c.Port, l.limits.MaxDuration)
	}
	l.tickets[t] = struct{}{}
	if c.Caller == l.turn.next {
		l.turn = turn{}
	}
	return t, nil
}

// CheckCPU refuses a core that a peer may not ask for.
func (l *Limiter) CheckCPU(cpu int) error {
	if !slices.Contains(l.Limits().CPUs, cpu) {
		return spec.Fail(spec.Denied, spec.SideLocal, "Peers may not ask for core %d. Add it to limits.cpus.", cpu)
	}
	return nil
}

// Disturbed reports whether a heavy test has shared the port with this scheduled, light one.
func (t *Ticket) Disturbed() bool {
	return t.claim.Scheduled && !t.claim.Heavy && t.limiter.Calm(t.claim.Port) != t.calm
}

// Excuse takes some of the time so far off what the ticket will be charged.
func (t *Ticket) Excuse(d time.Duration) {
	t.limiter.mu.Lock()
	defer t.limiter.mu.Unlock()
	t.start = t.start.Add(d)
}

// Release gives everything back, and charges a heavy test for the time that it held the port.
// Releasing twice is safe.
func (t *Ticket) Release() {
	l := t.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.tickets, t)
	if t.keptOut != Sole {
		l.turn, t.keptOut = turn{last: t.claim.Caller, next: t.keptOut, until: time.Now().Add(turnKept)}, Sole
	}
	if !t.holdsPort {
		return
	}
	t.holdsPort = false
	port := l.port(t.claim.Port.ID)
	port.unlock()
	if t.claim.budgeted() {
		port.budget.charge(l.limits, t.claim.Caller, time.Since(t.start))
	}
}

// Budgets returns the heavy time left on each port that has been used.
func (l *Limiter) Budgets() map[spec.PortID]time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	left := make(map[spec.PortID]time.Duration, len(l.ports))
	for id, port := range l.ports {
		left[id] = max(0, l.limits.BandwidthBurst-port.budget.all.now(l.limits.BandwidthDuty))
	}
	return left
}
