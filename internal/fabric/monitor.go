package fabric

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Monitor is all that one host concludes. It is safe for concurrent use.
// Results, accounts and counters come in at any time, and [Monitor.Judge] draws the conclusions.
type Monitor struct {
	mu        sync.Mutex
	host      Host
	rack      string
	peerRacks map[spec.Target]string
	// maintenance is the command's period.
	maintenance Span
	readers     []StalledReader
	pairs       []*Pair // oldest first
	peers       map[spec.Target]*peerHost
	ports       []*port // in order of name
	links       map[spec.PortID]*link
	sources     CableSources
	log         incidentLog
	fitness     Fitness
	outages     map[incidentKey]steady
	started     time.Time
	judgedAt    time.Time
	unjudged    gapLog
	// scopes caches Host.RackOf.
	scopes map[string]Scope
}

// Host is what a Monitor is told about its host.
type Host struct {
	Name string
	// InMaintenance says that the peer list marks it so.
	InMaintenance bool
	// RackOf returns the rack of any listed name. It may be nil.
	RackOf func(listed string) string
	Expect []Expectation
	// MaxBitErrorRate is 0 for the default.
	MaxBitErrorRate float64
}

func (m *Monitor) scope(peerRack string) Scope {
	switch {
	case m.rack == "" || peerRack == "":
		return ""
	case strings.EqualFold(m.rack, peerRack):
		return InRack
	}
	return CrossRack
}

// NewMonitor returns one that knows no pair and no port.
func NewMonitor() *Monitor {
	return &Monitor{
		peers: map[spec.Target]*peerHost{}, outages: map[incidentKey]steady{}, scopes: map[string]Scope{}, links: map[spec.PortID]*link{},
		log: incidentLog{open: map[incidentKey]*entry{}, ended: map[Subject][]*entry{}},
	}
}

// SetHost replaces what the Monitor knows about its host.
func (m *Monitor) SetHost(h Host) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.host = h
	clear(m.scopes)
}

// SetRacks gives the rack labels of this host and of the peers that it probes.
func (m *Monitor) SetRacks(own string, peers map[spec.Target]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rack, m.peerRacks = own, peers
	clear(m.scopes)
	for _, p := range m.pairs {
		p.Scope = m.scope(peers[p.Target])
	}
}

// SetMaintenance gives the period that the maintenance command has set, or zero times.
func (m *Monitor) SetMaintenance(since, until time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.maintenance = Span{since, until}
}

// SetStalledReaders gives the RDS sockets that are not being read.
func (m *Monitor) SetStalledReaders(readers []StalledReader) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readers = readers
}

// SetPorts gives all ports that the host has, and those that it has lost.
func (m *Monitor) SetPorts(present []spec.Port, vanished []spec.PortID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.ports {
		p.listed, p.vanished = false, false
	}
	for _, is := range present {
		p := m.port(is.PortID)
		if p.Active() && !is.Active() {
			p.glimpsed = Down
		}
		is.WasActive = is.WasActive || p.WasActive // a device that comes back is new to verbs
		p.Port, p.listed = is, true
	}
	for _, id := range vanished {
		p := m.port(id)
		p.vanished, p.State, p.Rate = true, "", 0
	}
	m.dropUnusedPorts()
}

func comparePorts(a, b spec.PortID) int {
	return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Number, b.Number))
}

func (m *Monitor) findPort(id spec.PortID) (int, bool) {
	return slices.BinarySearchFunc(m.ports, id, func(p *port, id spec.PortID) int { return comparePorts(p.PortID, id) })
}

// port adds one that is new.
func (m *Monitor) port(id spec.PortID) *port {
	i, found := m.findPort(id)
	if !found {
		m.ports = slices.Insert(m.ports, i, newPort(id))
	}
	return m.ports[i]
}

func (m *Monitor) dropUnusedPorts() {
	m.ports = slices.DeleteFunc(m.ports, func(p *port) bool { return !p.listed && !p.vanished && len(p.pairs) == 0 })
}

// Add starts a pair. The Spec is resolved, and for a verbs transport it names the local device and port.
// With an interval of 0, the pair's verdict does not expire with time.
func (m *Monitor) Add(module string, s spec.Spec, target spec.Target, interval time.Duration) *Pair {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.peers[target] == nil {
		m.peers[target] = &peerHost{}
	}
	host := m.peers[target]
	p := &Pair{
		Module: module, Spec: s, Interval: interval, Port: spec.PortID{Device: s.Device.Value, Number: s.Port.Value},
		Target: target, Peer: cmp.Or(host.told, target.String()), Scope: m.scope(m.peerRacks[target]),
		Ends: Ends{Local: s.Source.Value, Remote: s.PeerAddress.Value}, State: Waiting, host: host,
	}
	host.pairs, m.pairs = append(host.pairs, p), append(m.pairs, p)
	if s.Transport.IsVerbs() {
		p.local = m.port(p.Port)
		p.local.pairs = append(p.local.pairs, p)
	}
	return p
}

// Change gives a pair other options. Its counters stay.
func (m *Monitor) Change(p *Pair, s spec.Spec, interval time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.Spec, p.Interval = s, interval
}

// Remove ends a pair. Later results are ignored.
func (m *Monitor) Remove(p *Pair) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.removed {
		return
	}
	p.removed = true
	isThis := func(other *Pair) bool { return other == p }
	m.pairs, p.host.pairs = slices.DeleteFunc(m.pairs, isThis), slices.DeleteFunc(p.host.pairs, isThis)
	if len(p.host.pairs) == 0 {
		delete(m.peers, p.Target)
	}
	if p.local != nil {
		p.local.pairs = slices.DeleteFunc(p.local.pairs, isThis)
		m.dropUnusedPorts()
	}
}

// Transition is what a result did to a pair.
type Transition struct {
	// Counted is false for a result that was ignored, because the pair has ended or the peer lacks the rail.
	Counted bool
	// Changed says that the state or the reason is new.
	Changed  bool
	From, To State
	Peer     string
	Failure  *spec.Failure
}

// Observe takes a pair's result.
func (m *Monitor) Observe(p *Pair, r *spec.Result, now time.Time) Transition {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.removed {
		return Transition{}
	}
	from, before := p.State, p.Failure
	p.host.observe(r, &p.Spec)
	counted := p.observe(r, now)
	if counted && p.local != nil {
		p.local.observe(p, r, now)
	}
	changed := from != p.State || (before != nil && p.Failure != nil && before.Reason != p.Failure.Reason)
	return Transition{Counted: counted, Changed: changed, From: from, To: p.State, Peer: p.Peer, Failure: p.Failure}
}

// Hear takes what peers have told this host's ports.
func (m *Monitor) Hear(news []Hearsay, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range news {
		h := &news[i]
		at, known := m.findPort(h.Port)
		if !known {
			continue
		}
		p := m.ports[at]
		if h.Blocked {
			p.glimpsed = Blocked
			continue
		}
		w := m.witnessFor(p, h)
		if w == nil {
			continue
		}
		if account, ok := UnpackAccount(h.Account); ok {
			w.Hear(account, now)
		}
		w.Told(&h.Tally, now)
		p.pings.add(&h.Tally)
	}
}

// witnessFor lets a caller speak for one port of one peer, whatever names it gives: many would outvote the others.
// Callers on loopback are this host's own processes.
func (m *Monitor) witnessFor(p *port, h *Hearsay) *Witness {
	if !h.Caller.IsValid() {
		return p.loss.Witness(h.Peer)
	}
	if !h.Caller.IsLoopback() {
		for _, w := range p.loss.witnesses {
			if w.caller == h.Caller && (w.counted || w.countedAt.After(p.loss.judgedAt)) {
				return w
			}
		}
	}
	w := p.loss.Witness(h.Peer)
	if w == nil {
		return nil
	}
	w.caller = h.Caller
	if w.pingedAt.IsZero() && m.host.RackOf != nil {
		if _, cached := m.scopes[h.Listed]; !cached && len(m.scopes) < maxWitnesses {
			m.scopes[h.Listed] = m.scope(m.host.RackOf(h.Listed))
		}
		w.Scope = m.scopes[h.Listed]
	}
	return w
}

// Read takes a port's counters. Call it every few seconds.
func (m *Monitor) Read(id spec.PortID, r Reading, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i, known := m.findPort(id); known {
		m.ports[i].read(r, now)
	}
}

// Inspect lets read see the pairs, oldest first. It must change and keep nothing, and not call the Monitor.
func (m *Monitor) Inspect(read func(pairs []*Pair)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	read(m.pairs)
}

// Pairs returns copies of the pairs, in order of port, peer and module.
func (m *Monitor) Pairs() []Pair {
	m.mu.Lock()
	defer m.mu.Unlock()
	copies := make([]Pair, 0, len(m.pairs))
	for _, p := range m.sortedPairs() {
		copies = append(copies, p.clone())
	}
	return copies
}

// sortedPairs has none of a private port, whose pairs only watch for evidence that it is not.
func (m *Monitor) sortedPairs() []*Pair {
	shown := slices.DeleteFunc(slices.Clone(m.pairs), func(p *Pair) bool { return p.local != nil && p.local.leftOut() })
	return slices.SortedFunc(slices.Values(shown), func(a, b *Pair) int {
		return cmp.Or(cmp.Compare(a.Port.Device, b.Port.Device), cmp.Compare(a.Port.Number, b.Port.Number),
			cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Module, b.Module), cmp.Compare(a.Target.String(), b.Target.String()),
			a.Ends.Local.Compare(b.Ends.Local), cmp.Compare(a.Spec.TOS.Value, b.Spec.TOS.Value))
	})
}
