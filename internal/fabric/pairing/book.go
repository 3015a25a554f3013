// Package pairing decides which of a peer's ports each port of this host probes, and which ports are not part of the fabric.
//
// Evidence outranks position. Ports on one configured rail, or one subnet, are paired without a doubt. The others are
// paired by their position, as a guess, and a few pings then try that. Where it is not answered, the peer's other ports are tried.
//
// It is pure logic: [Book.Choose] says which trials to run, and [Book.Note] takes what came of them. docs/pairing.md explains the rules.
package pairing

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// maxPeers bounds those that are remembered. The one that was seen longest ago makes room.
	maxPeers = 4096
	// peerCounts is for how long a peer that is no longer seen counts as evidence about this host's ports.
	peerCounts = 10 * time.Minute
	// answerStands is how long an answer outweighs a silence, which another module or priority may report.
	answerStands = 3 * time.Second
)

// Book is what a host has learnt about which ports reach which. It is safe for concurrent use.
type Book struct {
	mu     sync.Mutex
	name   string
	listed int
	peers  map[string]*peer
	ports  map[spec.PortID]*history
}

// history is what outlasts the peers' news about one of this host's ports.
type history struct {
	// reached says that it has ever reached another host, and many that it has reached two at once.
	reached, many bool
	// direct says that it has seemed cabled to one host, and calledFor that its counterparts have shown that it should reach some.
	direct, calledFor bool
	// heard has the first two hosts whose pings reached it.
	heard []string
}

// link is one of this host's ports, and one of a peer's.
type link struct{ own, other spec.PortID }

// peer is what is known about one other host.
type peer struct {
	seen         time.Time
	ours, theirs map[spec.PortID]mark
	outcomes     map[link]outcome
	// kept has, by own port, the guess or trial that was answered. It stays when the answers stop.
	kept  map[spec.PortID]spec.PortID
	views map[spec.PortID]view
	// vain has the own ports that have tried all that they could here, and got no answer.
	vain map[spec.PortID]bool
}

// outcome is what came of the pings, or tests, on one link.
type outcome struct {
	answeredAt time.Time // zero if it never was
	silentAt   time.Time // zero unless the latest news is silence
}

func (o outcome) answered() bool  { return !o.answeredAt.IsZero() }
func (o outcome) answering() bool { return o.answered() && o.silentAt.IsZero() }

// mark is what decides whether earlier outcomes still apply to a port.
type mark struct {
	lid     uint16
	pci     string
	gids    []spec.GID
	pkeys   []uint16
	active  bool
	reaches bool
}

func markOf(p spec.Port) mark {
	return mark{p.LID, p.PCIAddress, p.GIDs, p.PKeys, p.Active(), p.Reach.Hosts > 0}
}

// moved reports whether the port is another adapter's now, or seems to be on another InfiniBand subnet.
func (m mark) moved(now mark) bool {
	return m.pci != now.pci || (m.lid != 0 && now.lid != 0 && m.lid != now.lid)
}

// NewBook returns an empty one, for the host of that name.
func NewBook(name string) *Book {
	return &Book{name: name, peers: map[string]*peer{}, ports: map[spec.PortID]*history{}}
}

// SetListed says how many other hosts the peer list has.
func (b *Book) SetListed(hosts int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listed = hosts
}

// Probes reports whether this host has peers of its own.
func (b *Book) Probes() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.listed > 0
}

func (b *Book) history(id spec.PortID) *history {
	if b.ports[id] == nil {
		b.ports[id] = &history{}
	}
	return b.ports[id]
}

// peer adds one that is new.
func (b *Book) peer(name string, now time.Time) *peer {
	if b.peers[name] == nil {
		if len(b.peers) == maxPeers {
			b.forgetOldest()
		}
		b.peers[name] = &peer{ours: map[spec.PortID]mark{}, theirs: map[spec.PortID]mark{},
			outcomes: map[link]outcome{}, kept: map[spec.PortID]spec.PortID{}, vain: map[spec.PortID]bool{}}
	}
	b.peers[name].seen = now
	return b.peers[name]
}

func (b *Book) forgetOldest() {
	var name string
	var oldest *peer
	for n, p := range b.peers {
		if oldest == nil || p.seen.Before(oldest.seen) {
			name, oldest = n, p
		}
	}
	delete(b.peers, name)
}

// Note takes what came of a trial, of pings or of a test between two ports. It reports whether that is news.
func (b *Book) Note(peerName string, own, other spec.PortID, answered bool, now time.Time) (news bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.peers[peerName]
	if p == nil {
		return false
	}
	if _, known := p.theirs[other]; !known {
		return false
	}
	before := p.outcomes[link{own, other}]
	after := before
	switch {
	case answered:
		after = outcome{answeredAt: now}
		delete(p.vain, own)
		if peerName != b.name {
			b.history(own).reached = true
		}
	case now.Sub(before.answeredAt) > answerStands:
		after.silentAt = now
	}
	p.outcomes[link{own, other}], p.seen = after, now
	return before.answering() != after.answering() || before.silentAt.IsZero() != after.silentAt.IsZero()
}

// Heard says that another host's ping has reached a port. It reports whether that is news.
func (b *Book) Heard(own spec.PortID, peerName string) (news bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h := b.history(own)
	if peerName == b.name || len(h.heard) == 2 || (len(h.heard) == 1 && h.heard[0] == peerName) {
		return false
	}
	h.heard, h.reached = append(h.heard, peerName), true
	return true
}

// follow drops the outcomes that a change of some ports has outdated, and returns their new marks. end picks their end of a link.
func (p *peer) follow(before map[spec.PortID]mark, ports []spec.Port, end func(link) spec.PortID) map[spec.PortID]mark {
	marks := make(map[spec.PortID]mark, len(ports))
	for _, port := range ports {
		was, known := before[port.PortID]
		is := markOf(port)
		moved := known && was.moved(is)
		if is.lid == 0 {
			is.lid = was.lid // a port that is down may have lost it
		}
		// A port that has begun to reach others may have been mended. One that has stopped is not worth another try.
		mended := is.reaches && !was.reaches
		if known && (moved || !slices.Equal(was.gids, is.gids) || !slices.Equal(was.pkeys, is.pkeys) || was.active != is.active || mended) {
			maps.DeleteFunc(p.outcomes, func(l link, o outcome) bool { return end(l) == port.PortID && (moved || !o.answered()) })
		}
		if moved {
			maps.DeleteFunc(p.kept, func(own, other spec.PortID) bool { return end(link{own, other}) == port.PortID })
		}
		marks[port.PortID] = is
	}
	maps.DeleteFunc(p.outcomes, func(l link, _ outcome) bool {
		_, present := marks[end(l)]
		return !present
	})
	return marks
}
