package pairing

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// enoughPeers is how many a port must have tried in vain to reach none, in a fleet of more.
const enoughPeers = 8

// view is what one peer shows about one of this host's ports.
type view struct {
	// counterpart is the peer's port that it should reach, or zero. byRail says that this is no guess.
	counterpart spec.PortID
	byRail      bool
	// reaches counts the hosts that the counterpart reaches.
	reaches int
	// sameAddress says that the peer's port in its position has the same LID, or the same point-to-point address.
	sameAddress bool
}

func (m *match) view() map[spec.PortID]view {
	views := make(map[spec.PortID]view, len(m.ours))
	for _, own := range m.ours {
		other, byRail := m.byRail[own.PortID]
		if !m.settled(own.PortID) {
			other, _ = m.counterpart(own)
		}
		views[own.PortID] = view{
			counterpart: other.PortID, byRail: byRail, reaches: other.Reach.Hosts,
			sameAddress: Clash(own, m.facing[own.PortID]) ||
				slices.ContainsFunc(m.theirs, func(p spec.Port) bool { return p.Place == own.Place && Clash(own, p) }),
		}
	}
	return views
}

// tally is what all peers show about one port.
type tally struct {
	peers int // that were seen lately
	// reached counts those that it reaches, and reachedByRail those of them that share its rail or subnet.
	reached, reachedByRail int
	// vain counts those that it has tried without an answer.
	vain int
	// answered says that some peer has answered it, now or earlier.
	answered bool
	// withCounterpart counts those that have a counterpart for it, and sameAddress those on which that has its address.
	withCounterpart, sameAddress int
	// These have the counterparts that it does not reach, or cannot try while it is not active.
	byRail, byGuess counterparts
}

// counterparts counts some ports of other hosts, by how many hosts they reach.
type counterparts struct{ all, reachOne, reachMore int }

func (c *counterparts) add(reaches int) {
	c.all++
	switch {
	case reaches > 1:
		c.reachMore++
	case reaches == 1:
		c.reachOne++
	}
}

func (b *Book) tally(own spec.Port, now time.Time) (t tally) {
	for name, p := range b.peers {
		v, seen := p.views[own.PortID]
		if !seen || name == b.name || now.Sub(p.seen) > peerCounts {
			continue
		}
		t.peers++
		if v.sameAddress {
			t.sameAddress++
		}
		if v.sameAddress || v.counterpart.Device != "" {
			t.withCounterpart++
		}
		answered, answering, silent := p.news(own.PortID)
		vain := !answering && (p.vain[own.PortID] || (silent && v.byRail))
		t.answered = t.answered || answered
		switch {
		case answering:
			t.reached++
			if v.byRail {
				t.reachedByRail++
			}
			continue
		case vain:
			t.vain++
		case own.Active():
			continue // it has yet to try
		}
		if v.byRail {
			t.byRail.add(v.reaches)
		} else if v.counterpart.Device != "" {
			t.byGuess.add(v.reaches)
		}
	}
	return t
}

// news says whether any link from an own port has ever been answered, whether one still is, and whether one is silent.
func (p *peer) news(own spec.PortID) (answered, answering, silent bool) {
	for l, o := range p.outcomes {
		if l.own == own {
			answered, answering, silent = answered || o.answered(), answering || o.answering(), silent || !o.silentAt.IsZero()
		}
	}
	return answered, answering, silent
}

// calledFor reports whether the counterparts of a port that reaches nobody show that it should.
func (b *Book) calledFor(own spec.Port, t tally) bool {
	working := func(c counterparts, seen int) int {
		// A counterpart that reaches one host may be on a cable of its own, and this port's neighbour may only be stopped.
		if seen < b.listed {
			return c.reachMore
		}
		return c.reachMore + c.reachOne
	}
	switch {
	case t.byRail.all > 0 && !cabled(own):
		// Its subnet is in use, or is a cable between just two of several hosts.
		return 2*(t.byRail.reachOne+t.byRail.reachMore) > t.byRail.all || (t.byRail.all == 1 && t.peers > 1 && t.peers >= b.listed)
	case t.byRail.all > 0:
		return 2*working(t.byRail, t.peers) > t.byRail.all
	case !cabled(own):
		// Two thirds of the hosts, this one included. Some hosts may be cabled to storage, and others not.
		n := working(t.byGuess, t.peers)
		return n >= 2 && 3*n >= 2*(t.byGuess.all+1) && t.peers >= min(b.listed, enoughPeers/2)
	}
	n := working(t.byGuess, t.vain)
	return n >= 2 && 2*n > t.byGuess.all && t.vain >= min(b.listed-1, enoughPeers/2)
}

// Annotate sets each port's Reach, and leaves out those that were never cabled or are private. ports is all of the host's.
func (b *Book) Annotate(ports []spec.Port, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.annotate(ports, now)
}

func (b *Book) annotate(ports []spec.Port, now time.Time) {
	for i := range ports {
		p := &ports[i]
		if !pairable(*p) {
			continue
		}
		p.LeftOut, p.Reach = "", spec.Reach{}
		t, h := b.tally(*p, now), b.history(p.PortID)
		p.Reach.Hosts = min(t.reached, 2)
		if !t.answered {
			p.Reach.Hosts = len(h.heard) // as for a host that only answers
		}
		h.many = h.many || p.Reach.Hosts > 1
		h.direct = !h.many && (h.direct || (t.reached == 1 && (t.reachedByRail == 1 || t.vain > 1)))
		p.Reach.Direct = h.direct
		if p.Reach.Hosts > 0 {
			h.calledFor = false
			continue
		}
		// The pair on a cable without a switch shows its fault by itself, and no other host should be asked to.
		h.calledFor = h.calledFor || (!h.reached && b.calledFor(*p, t))
		p.Reach.Wanted = h.calledFor || (t.answered && !h.direct)
		p.Reach.None = t.vain > 0 && t.vain >= min(b.listed, enoughPeers)
		switch {
		case h.calledFor || h.reached:
		case p.State == spec.StateDown && !p.WasActive && len(p.Addresses) == 0 && !p.RailConfigured:
			p.LeftOut = spec.NeverCabled
		case !p.Active() || p.RailConfigured:
		case 2*t.sameAddress > t.withCounterpart, t.vain > 0 && t.withCounterpart == 0 && managedHere(*p, ports):
			p.LeftOut = spec.Private
		}
	}
}

// managedHere reports whether a port's subnet manager seems to run on this host.
func managedHere(p spec.Port, ports []spec.Port) bool {
	return p.SMLID != 0 && slices.ContainsFunc(ports, func(other spec.Port) bool { return other.LID == p.SMLID && other.SMLID == p.SMLID })
}
