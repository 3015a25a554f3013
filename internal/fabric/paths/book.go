package paths

import (
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Book is the paths and recent losses of all of one host's flows. It is safe for concurrent use.
type Book struct {
	mu      sync.Mutex
	id      string
	started time.Time
	tracing bool
	// version counts the changes of pairs and paths, so that an Update can leave out what its reader has.
	version uint32
	pairs   []*Pair // oldest first
	ports   map[spec.PortID]*port
}

// port is the schedule of one port's traces.
type port struct {
	pairs []*Pair
	// reroutedAt is when a trace last showed that routes have changed. All older traces are then in doubt.
	reroutedAt second
	idleTurns  int
	// busy says that a Job is under way.
	busy bool
}

// Pair is the flows of one [Line].
type Pair struct {
	Ends
	line   Line
	id     uint32 // the Book's version when it was opened
	port   *port
	legs   []leg
	losses []lossEvent // oldest first
	rate   rate
}

// NewBook returns one that does not trace. id must differ between any two processes.
func NewBook(id string, now time.Time) *Book {
	return &Book{id: id, started: now, ports: map[spec.PortID]*port{}}
}

func (b *Book) second(now time.Time) second { return second(now.Sub(b.started)/time.Second) + 1 }

// SetTracing turns traces on or off. Off, it forgets the paths, which nothing would keep up to date.
func (b *Book) SetTracing(on bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if on == b.tracing {
		return
	}
	b.tracing = on
	for _, p := range b.pairs {
		for i := range p.legs {
			b.version++
			p.legs[i] = leg{untraced: b.atFirst(p.Ends), version: b.version}
		}
	}
}

// atFirst is why a new leg has no path.
func (b *Book) atFirst(e Ends) Untraced {
	switch {
	case !e.Directed:
		return OldPeer
	case e.LID != 0:
		return NoTable
	case !b.tracing:
		return Off
	}
	return Pending
}

// Open adds the flows of a line. They start without paths: with another queue pair, a flow may take another.
func (b *Book) Open(line Line) *Pair {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.version++
	p := &Pair{Ends: line.Ends(), line: line, id: b.version}
	p.legs = slices.Repeat([]leg{{untraced: b.atFirst(p.Ends)}}, 2*p.Flows)
	if b.ports[p.PortID] == nil {
		b.ports[p.PortID] = &port{}
	}
	p.port = b.ports[p.PortID]
	b.pairs, p.port.pairs = append(b.pairs, p), append(p.port.pairs, p)
	return p
}

// Close removes a pair. It takes nil too.
func (b *Book) Close(p *Pair) {
	if p == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	isThis := func(other *Pair) bool { return other == p }
	b.pairs, p.port.pairs = slices.DeleteFunc(b.pairs, isThis), slices.DeleteFunc(p.port.pairs, isThis)
	if len(p.port.pairs) == 0 && b.ports[p.PortID] == p.port {
		delete(b.ports, p.PortID)
	}
}

// Observe takes the pings that a pair has settled since its last result.
func (b *Book) Observe(p *Pair, pings *spec.Pings, now time.Time) {
	if p == nil || pings == nil || pings.Detail == nil || !p.Directed {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	p.observe(pings, b.second(now))
}

// Job is a trace that is due.
type Job struct {
	Line Line
	Leg  Leg

	pair  *Pair
	began second
}

// Due returns the trace that each port needs most. Call it once for each turn that the ports have.
// A port gets no other job until [Book.Learn] has the outcome of this one.
func (b *Book) Due(now time.Time) (jobs []Job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.pairs {
		// Going by the pairs keeps the order of the ports the same.
		if b.tracing && p.port.pairs[0] == p && !p.port.busy {
			if job, found := p.port.next(b.second(now)); found {
				jobs, p.port.busy = append(jobs, job), true
			}
		}
	}
	return jobs
}

// Learn takes the outcome of a job.
func (b *Book) Learn(job Job, t Trace, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l, port := &job.pair.legs[job.Leg], job.pair.port
	port.busy = false
	if !b.tracing {
		return
	}
	before, expected := l.path(), l.tracedAt < port.reroutedAt || l.doubt > 0
	if l.learn(t, job.began, b.second(now)) && !expected {
		port.reroutedAt = job.began
	}
	if l.path() != before {
		b.version++
		l.version = b.version
	}
}

// urgency orders the legs that want a trace.
type urgency int

const (
	routine urgency = iota
	inDoubt
	neverTraced
	// losingUnconfirmed has the number of lost pings added to it.
	losingUnconfirmed
)

const (
	// routineEvery leaves most turns unused while nothing is wanted, to spare the switches.
	routineEvery = 8
	// retryAfter is the least time between two traces of one leg, and recheckAfter that for one which keeps losing.
	retryAfter, recheckAfter second = 3, 60
	// failedRetryAfter is the wait after a trace that came to nothing, so that a peer which is gone does not take every turn.
	failedRetryAfter second = 20
)

func (p *port) next(now second) (job Job, found bool) {
	best, oldest := routine, now
	for _, pair := range p.pairs {
		if !pair.Directed || pair.LID != 0 || !pair.rate.current(now) {
			continue
		}
		for i := range pair.legs {
			l := &pair.legs[i]
			if l.triedAt != 0 && (now-l.triedAt < retryAfter || (l.triedAt > l.tracedAt && now-l.triedAt < failedRetryAfter)) {
				continue
			}
			if u := p.urgency(l, now); u > best || (u == best && l.triedAt < oldest) {
				best, oldest, found = u, l.triedAt, true
				job = Job{pair.line, Leg(i), pair, now}
			}
		}
	}
	if best != routine {
		return job, found
	}
	p.idleTurns++
	return job, found && p.idleTurns%routineEvery == 0
}

func (p *port) urgency(l *leg, now second) urgency {
	switch {
	case l.held == "" && l.tracedAt != 0: // another trace would hardly help
		return routine
	case l.losing(now) && !p.confirms(l):
		return losingUnconfirmed + urgency(l.unchecked)
	case l.tracedAt == 0:
		return neverTraced
	case l.unstable:
		return routine
	case l.tracedAt < p.reroutedAt, l.doubt == changeDoubt, l.unchecked > 0 && now-l.tracedAt >= recheckAfter:
		return inDoubt
	}
	return routine
}

// confirms reports whether a leg has been traced since it started losing, and since routes last changed.
// Until then its loss may be on a path that it no longer takes.
func (p *port) confirms(l *leg) bool { return l.tracedAt >= max(l.losingSince, p.reroutedAt) }
