package mesh

import (
	"cmp"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	historyLength = 60
	// failuresKept is for the fabric's faults, and again for the others.
	failuresKept = 50
)

// Snapshot is the mesh at one moment, for the status page.
type Snapshot struct {
	Host    string
	Listed  bool // this host is in its own list
	Peers   int  // the others in that list
	Sources []discovery.Health
	Ports   []spec.Port   // those that probes start from
	NoPorts *spec.Failure // why there are none
	Notices []string      // sentences that say why a module probes nothing
	// Vanished are the ports that probes started from, and that the host no longer has.
	Vanished []spec.PortID
	// Pairs is sorted by port, peer and module.
	Pairs []Pair
	// Failures is the recent ones, newest first. Successes do not push them out.
	Failures []Failure
}

// State is where a pair stands.
type State string

// The states. Only Passing and Failing are verdicts.
const (
	Waiting  State = ""         // no result yet
	Passing  State = "passing"  // by the latest verdict
	Failing  State = "failing"  // through a fault of the fabric
	Untested State = "untested" // for a reason that is not the fabric's
	Skipped  State = "skipped"  // the peer lacks the rail
)

// PairID names a pair.
type PairID struct {
	Module string
	Port   spec.PortID // zero for a transport without ports
	Target spec.Target
	Peer   string     // the peer's own name once it has told it, else the listed one
	Route  spec.Route // the latest that is known
}

// Pair is the state of one pair.
type Pair struct {
	PairID
	Spec     spec.Spec
	Interval time.Duration

	State       State
	Since       time.Time     // when it entered that state
	Updated     time.Time     // its latest result
	Failure     *spec.Failure // set when it is Failing, Untested or Skipped
	Deferred    *spec.Failure // the latest run gave way, as busy or paused, and left State as it was
	Unreachable bool
	Unjudged    string
	Loss        *spec.Loss // over the messages or pings of the latest verdict
	History     []Point    // oldest first
}

// Point is one verdict. A figure that was not measured is 0.
type Point struct {
	Time           time.Time
	Passed         bool
	RTT            time.Duration // the median
	BytesPerSecond float64
}

// Failure is one reason of one pair. Its repeats are counted, and not listed.
type Failure struct {
	PairID
	Failure     spec.Failure // the latest
	First, Last time.Time
	Count       int

	key pairKey
}

type pairStatus struct {
	state             State
	since, updated    time.Time
	failure, deferred *spec.Failure
	route             spec.Route
	unreachable       bool
	unjudged          string
	loss              *spec.Loss
	history           []Point
}

func (s *pairStatus) update(r spec.Result, now time.Time) {
	f, state := r.Failure, Passing
	s.updated, s.deferred = now, nil
	if r.Route.PeerDevice != "" || r.Route.Remote.IsValid() || s.route == (spec.Route{}) {
		s.route = r.Route
	}
	switch {
	case f == nil:
	case f.Reason == spec.Busy || f.Reason == spec.Paused:
		s.deferred = f
		return
	case f.Reason == spec.NoDevice && f.Side == spec.SidePeer:
		state = Skipped
	case r.FabricFault():
		state = Failing
	case s.state == Skipped && r.Route.PeerDevice == "":
		return // a peer that cannot be asked has not gained the rail
	default:
		state = Untested
	}
	if state != s.state {
		s.state, s.since = state, now
	}
	s.failure, s.unreachable, s.unjudged, s.loss = f, r.Unreachable, r.Unjudged, r.Loss
	if state != Passing && state != Failing {
		return
	}
	point := Point{Time: now, Passed: f == nil}
	if r.RTT != nil {
		point.RTT = r.RTT.Quantile(0.5)
	}
	if r.Throughput != nil {
		point.BytesPerSecond = r.Throughput.BytesPerSecond
	}
	if len(s.history) == historyLength {
		s.history = slices.Delete(s.history, 0, 1)
	}
	s.history = append(s.history, point)
}

// failureLog keeps the fabric's faults apart, so that a wave of restarting peers does not push them out.
type failureLog struct{ fabric, other []Failure }

func (l *failureLog) add(key pairKey, id PairID, f spec.Failure, now time.Time) {
	list := &l.other
	if f.Reason.FabricFault() {
		list = &l.fabric
	}
	entry := Failure{PairID: id, Failure: f, First: now, Last: now, Count: 1, key: key}
	if i := slices.IndexFunc(*list, func(e Failure) bool {
		return e.key == key && e.Failure.Reason == f.Reason && e.Failure.Side == f.Side
	}); i >= 0 {
		entry.First, entry.Count = (*list)[i].First, (*list)[i].Count+1
		*list = slices.Delete(*list, i, i+1)
	} else if len(*list) == failuresKept {
		*list = slices.Delete(*list, 0, 1)
	}
	*list = append(*list, entry)
}

func (m *Mesh) identify(p *pair) PairID {
	key := p.key
	id := PairID{Module: key.module, Port: key.port, Target: key.target, Peer: cmp.Or(m.names[key.target], key.target.String()), Route: p.status.route}
	if key.transport == spec.RDSSocket {
		id.Route.Local, id.Route.Remote, id.Route.TOS = cmp.Or(id.Route.Local, key.source), cmp.Or(id.Route.Remote, key.peerAddress), key.tos
	}
	return id
}

// Snapshot returns a copy of the mesh's state. It sends nothing.
func (m *Mesh) Snapshot() Snapshot {
	m.mu.Lock()
	snapshot := Snapshot{
		Host: m.options.Name, Listed: m.listing.Listed(), Peers: len(m.listing.Peers) - len(m.listing.Self),
		Sources: slices.Clone(m.listing.Sources), Ports: slices.Clone(m.ports.ports), NoPorts: m.ports.none,
		Notices: slices.Clone(m.notices), Vanished: slices.Clone(m.ports.vanished),
		Failures: slices.Concat(m.failures.fabric, m.failures.other),
	}
	for _, p := range m.pairs {
		s := &p.status
		snapshot.Pairs = append(snapshot.Pairs, Pair{
			PairID: m.identify(p), Spec: p.job.spec, Interval: p.job.interval,
			State: s.state, Since: s.since, Updated: s.updated, Failure: s.failure, Deferred: s.deferred,
			Unreachable: s.unreachable, Unjudged: s.unjudged, Loss: s.loss, History: slices.Clone(s.history),
		})
	}
	m.mu.Unlock()
	slices.SortFunc(snapshot.Pairs, func(a, b Pair) int {
		return cmp.Or(cmp.Compare(a.Port.Device, b.Port.Device), cmp.Compare(a.Port.Number, b.Port.Number),
			cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Module, b.Module), cmp.Compare(a.Target.String(), b.Target.String()),
			a.Route.Local.Compare(b.Route.Local), cmp.Compare(a.Route.TOS, b.Route.TOS))
	})
	slices.SortStableFunc(snapshot.Failures, func(a, b Failure) int { return b.Last.Compare(a.Last) })
	return snapshot
}
