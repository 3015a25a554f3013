package pairing

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// maxPorts bounds the ports of one host that are paired. It is far more than any host has, without its virtual functions.
const maxPorts = 64

// match is this host's ports laid against one peer's.
type match struct {
	*peer
	host spec.Host
	// ours and theirs are those that can be paired, in PCI order.
	ours, theirs []spec.Port

	// These give an own port's counterpart. A port has at most one of byRail, guesses and the peer's kept.
	byRail, guesses map[spec.PortID]spec.Port
	// facing is the port in the same slot, where the two hosts have the same adapters.
	facing map[spec.PortID]spec.Port
	// onRail has the peer's ports that share a rail or subnet with one of ours. taken also has those that were kept.
	onRail, taken map[spec.PortID]bool
}

// pairable holds for a port that is part of the fabric, or that evidence may yet show to be.
func pairable(p spec.Port) bool {
	return p.LeftOut == "" || p.LeftOut == spec.Private || p.LeftOut == spec.NeverCabled
}

func firstPorts(ports []spec.Port, keep func(spec.Port) bool) (kept []spec.Port) {
	for _, p := range ports {
		if len(kept) < maxPorts && keep(p) {
			kept = append(kept, p)
		}
	}
	return kept
}

// lay pairs what can be paired with no further trial, and notes what the peer shows about this host's ports.
// A port that is left out takes part if also holds for it.
func (b *Book) lay(all []spec.Port, host spec.Host, also func(p spec.Port, own bool) bool, now time.Time) *match {
	m := &match{
		peer: b.peer(host.Name, now), host: host,
		ours:   firstPorts(all, func(p spec.Port) bool { return pairable(p) || also(p, true) }),
		theirs: firstPorts(host.Ports, func(p spec.Port) bool { return pairable(p) || also(p, false) }),
		byRail: map[spec.PortID]spec.Port{}, onRail: map[spec.PortID]bool{}, taken: map[spec.PortID]bool{},
		facing: facing(all, host.Ports),
	}
	const mostMarked = 1024
	m.peer.ours = m.follow(m.peer.ours, all[:min(len(all), mostMarked)], func(l link) spec.PortID { return l.own })
	m.peer.theirs = m.follow(m.peer.theirs, host.Ports[:min(len(host.Ports), mostMarked)], func(l link) spec.PortID { return l.other })

	for _, own := range m.ours {
		if other, found := railPartner(own, m.ours, m.theirs); found {
			m.byRail[own.PortID] = other
			delete(m.kept, own.PortID)
		}
	}
	for _, other := range m.theirs {
		if slices.ContainsFunc(m.ours, func(own spec.Port) bool { return sameRail(own, other) }) {
			m.onRail[other.PortID], m.taken[other.PortID] = true, true
		}
	}
	for own, other := range m.kept {
		if m.onRail[other] {
			delete(m.kept, own)
		}
		m.taken[other] = true
	}
	m.guess()
	m.views = m.view()
	return m
}

// facing maps each port to the peer's in the same slot, if the two hosts have the same adapters. The first
// release does not say which of its ports are virtual functions, so the lists are compared both with and without those.
func facing(ours, theirs []spec.Port) map[spec.PortID]spec.Port {
	agree := func(a, b string) bool { return a == b || a == "" || b == "" }
	same := func(a, b spec.Port) bool {
		return a.LinkLayer == b.LinkLayer && a.Number == b.Number && agree(a.PCIAddress, b.PCIAddress) && agree(a.Model, b.Model)
	}
	physical := func(p spec.Port) bool { return p.LeftOut != spec.VirtualFunction && p.LeftOut != spec.NoRDMA }
	if !slices.EqualFunc(ours, theirs, same) {
		ours, theirs = filter(ours, physical), filter(theirs, physical)
	}
	if !slices.EqualFunc(ours, theirs, same) {
		return nil
	}
	pairs := make(map[spec.PortID]spec.Port, len(ours))
	for i, own := range ours {
		pairs[own.PortID] = theirs[i]
	}
	return pairs
}

// settled reports whether an own port has its partner.
func (m *match) settled(own spec.PortID) bool {
	_, byRail := m.byRail[own]
	other, kept := m.kept[own]
	return byRail || (kept && has(m.theirs, other))
}

func (m *match) keep(own, other spec.PortID) {
	m.kept[own], m.taken[other] = other, true
	delete(m.guesses, own)
}

// guess pairs the cabled ports that are left by position: first those in the same slot, then those of a model and
// rate of which both hosts have as many, and then the rest in PCI order. A guess that has been answered is kept.
func (m *match) guess() {
	m.guesses = map[spec.PortID]spec.Port{}
	placed := func(p spec.Port) bool { return cabled(p) && p.LeftOut != spec.Private }
	// A port whose partner has vanished takes no other's place.
	ours := filter(m.ours, func(p spec.Port) bool {
		_, kept := m.kept[p.PortID]
		return placed(p) && !kept && !m.settled(p.PortID)
	})
	theirs := filter(m.theirs, func(p spec.Port) bool { return placed(p) && !m.taken[p.PortID] })
	pairOff := func(fits func(own, other spec.Port) bool) {
		for _, own := range ours {
			i := slices.IndexFunc(theirs, func(other spec.Port) bool { return fits(own, other) && !m.ruledOut(own, other) })
			if _, guessed := m.guesses[own.PortID]; !guessed && i >= 0 {
				m.guesses[own.PortID] = theirs[i]
				theirs = slices.Delete(theirs, i, i+1)
			}
		}
	}
	pairOff(func(own, other spec.Port) bool { return m.facing[own.PortID].PortID == other.PortID })
	ofKind := func(ports []spec.Port, kind spec.Port) int {
		return len(filter(ports, func(p spec.Port) bool { return placed(p) && alike(p, kind) }))
	}
	pairOff(func(own, other spec.Port) bool {
		return alike(own, other) && ofKind(m.ours, own) == ofKind(m.theirs, own)
	})
	pairOff(func(spec.Port, spec.Port) bool { return true })

	for own, other := range m.guesses {
		if m.outcomes[link{own, other.PortID}].answered() {
			m.keep(own, other.PortID)
		}
	}
}

// ruledOut holds for two ports that are apart, and for two that each reach other hosts and not each other.
func (m *match) ruledOut(own, other spec.Port) bool {
	o := m.outcomes[link{own.PortID, other.PortID}]
	return apart(own, other) || (!o.answered() && !o.silentAt.IsZero() && own.Reach.Hosts > 0 && other.Reach.Hosts > 0)
}

// alike reports whether nothing tells two ports' kinds apart.
func alike(a, b spec.Port) bool {
	return a.LinkLayer == b.LinkLayer && (a.Model == b.Model || a.Model == "" || b.Model == "") && (a.Rate == b.Rate || a.Rate == 0 || b.Rate == 0)
}

// counterpart returns the peer's port that an unsettled one of ours should reach, if the two hosts are cabled alike.
func (m *match) counterpart(own spec.Port) (spec.Port, bool) {
	faced := m.facing[own.PortID]
	if other, guessed := m.guesses[own.PortID]; guessed && (other.PortID == faced.PortID || alike(own, other)) {
		return other, true
	}
	if !has(m.theirs, faced.PortID) || m.taken[faced.PortID] {
		return spec.Port{}, false
	}
	// Another port of this host may be cabled in the place of one that is not.
	for _, other := range m.guesses {
		if other.PortID == faced.PortID && !cabled(own) {
			return spec.Port{}, false
		}
	}
	return faced, true
}
