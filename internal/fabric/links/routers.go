package links

import (
	"cmp"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// routers says which hops belong to one router. A trace shows only the address that each router answered from,
// and most routers have one for each link. The slices are indexed by hop, but for those of the leaves.
type routers struct {
	at time.Time
	// of has the hop that stands for each hop's router.
	of []id
	// shared marks an address that a router uses for all its links, and which therefore names none of them.
	shared []bool
	// before has a hop of the router that sends to each hop, or noHop.
	before []id
	// mate has the hop at the other end of each hop's cable, where the addresses tell it.
	mate []id
	// tier counts the links between each hop's router and the nearest host.
	tier []uint8
	// leaf has the first router of each port, or noHop.
	leaf []id
	// silentLeaf is set for a port whose first router never answers. It has a hop that this router sends to, the same for all its ports.
	silentLeaf []id
	// names is by router.
	names map[id]string
	// edges has the pairs of routers whose links have no address of their own.
	edges    map[[2]id]bool
	topology *Topology
}

// refreshRouters works them out anew when a new hop has turned up, and otherwise at most once a minute.
func (m *Map) refreshRouters(now time.Time) {
	if !m.hops.grown && !m.ports.grown && !m.routers.at.IsZero() && (!m.changed || now.Sub(m.routers.at) < time.Minute) {
		return
	}
	n := len(m.hops.values)
	r := routers{
		at: now, shared: make([]bool, n), before: make([]id, n), mate: make([]id, n), tier: make([]uint8, n),
		leaf: make([]id, len(m.ports.values)), names: map[id]string{}, edges: map[[2]id]bool{},
	}
	m.survey(&r)
	same := newGroups(n)
	m.joinByPaths(&r, same)
	m.joinByAddresses(&r, same)
	m.findSilentLeaves(&r)
	m.choose(&r, same)
	m.routers, m.changed = r, false
	m.routers.topology = m.draw()
}

// survey finds the shared addresses and the tiers, and frees the hops and ports that no pair has any more.
// A link is crossed only one way by the packets between two ports. So an address that both pings and replies meet is shared.
func (m *Map) survey(r *routers) {
	usedHops, usedPorts := make([]bool, len(m.hops.values)), make([]bool, len(m.ports.values))
	metBy, serial := make([]int32, len(m.hops.values)), int32(0)
	var room pathRoom
	m.eachPair(func(_ *host, p *pair) {
		serial++
		usedPorts[p.from], usedPorts[p.to] = true, true
		for way := range paths.Leg(2) {
			for leg := way; leg < paths.Leg(p.legs); leg += 2 {
				hops := p.path(leg, &room)
				for i, hop := range hops {
					if tier := uint8(min(i, len(hops)-1-i)); !usedHops[hop] || tier < r.tier[hop] {
						usedHops[hop], r.tier[hop] = true, tier
					}
					if way == 0 {
						metBy[hop] = serial
					} else if metBy[hop] == serial && !r.shared[hop] {
						r.shared[hop] = hop != gapHop && m.hops.values[hop].Port() == ""
					}
				}
			}
		}
	})
	usedHops[gapHop] = true
	m.hops.sweep(usedHops)
	m.ports.sweep(usedPorts)
}

// joinByPaths uses two facts: only one router sends into a link, and a port's packets leave and arrive through one router.
func (m *Map) joinByPaths(r *routers, same groups) {
	// meet joins a hop with the one that was first seen in its place.
	meet := func(first *id, hop id) {
		switch {
		case hop == gapHop:
		case *first == noHop:
			*first = hop
		case same[*first] != same[hop]:
			same.join(*first, hop)
		}
	}
	var room pathRoom
	m.eachPair(func(_ *host, p *pair) {
		for leg := range paths.Leg(p.legs) {
			hops := p.path(leg, &room)
			if len(hops) == 0 {
				continue
			}
			from, to := p.ends(leg)
			meet(&r.leaf[from], hops[0])
			meet(&r.leaf[to], hops[len(hops)-1])
			for i := 1; i < len(hops); i++ {
				if hop := hops[i]; r.shared[hop] {
					r.edges[[2]id{hops[i-1], hop}] = true
				} else if hop != gapHop {
					meet(&r.before[hop], hops[i-1])
				}
			}
		}
	})
}

// findSilentLeaves groups the ports whose first router does not answer. Only one router sends into a link, so two ports whose
// packets take the same uplink share it.
func (m *Map) findSilentLeaves(r *routers) {
	r.silentLeaf = make([]id, len(r.leaf))
	sameSender := newGroups(len(m.hops.values))
	var room pathRoom
	m.eachPair(func(_ *host, p *pair) {
		if r.leaf[p.from] != noHop && r.leaf[p.to] != noHop {
			return
		}
		for leg := range paths.Leg(p.legs) {
			from, _ := p.ends(leg)
			if hops := p.path(leg, &room); r.leaf[from] == noHop && len(hops) > 1 && hops[1] != gapHop && !r.shared[hops[1]] {
				r.silentLeaf[from] = cmp.Or(r.silentLeaf[from], hops[1])
				sameSender.join(hops[1], r.silentLeaf[from])
			}
		}
	})
	first := m.firstOfEach(sameSender)
	for port, hop := range r.silentLeaf {
		r.silentLeaf[port] = first[sameSender.find(hop)]
	}
}

// joinByAddresses joins the hops that have one address or one name, and finds the two ends of each /31 or /30.
func (m *Map) joinByAddresses(r *routers, same groups) {
	byNode, byName := map[string]id{}, map[string]id{}
	meet := func(first map[string]id, key string, hop id) {
		if other, seen := first[key]; seen {
			same.join(other, hop)
		} else if key != "" {
			first[key] = hop
		}
	}
	for n, hop := range m.hops.values {
		if hop != "" && hop != paths.Gap {
			meet(byNode, hop.Node(), id(n))
			meet(byName, m.site.Name(hop), id(n))
		}
	}
	for n, hop := range m.hops.values {
		others := paths.OtherEnds(hop.Node())
		if others == nil || r.before[n] == noHop {
			continue
		}
		mate := cmp.Or(byNode[others[0]], byNode[others[1]])
		if r.before[mate] != noHop && same.find(r.before[mate]) == same.find(id(n)) && same.find(mate) != same.find(id(n)) {
			r.mate[n], r.mate[mate] = mate, id(n)
			same.join(mate, r.before[n])
		}
	}
}

// firstOfEach returns, by group, its first hop in alphabetical order, so that two copies of the program agree.
func (m *Map) firstOfEach(same groups) []id {
	first := make([]id, len(same))
	for n, hop := range m.hops.values {
		if group := same.find(id(n)); first[group] == noHop || hop < m.hops.values[first[group]] {
			first[group] = id(n)
		}
	}
	return first
}

// choose lets one hop of each router stand for it.
func (m *Map) choose(r *routers, same groups) {
	first := m.firstOfEach(same)
	r.of = make([]id, len(same))
	for n, hop := range m.hops.values {
		router := first[same.find(id(n))]
		r.of[n], r.tier[router] = router, min(r.tier[router], r.tier[n])
		if name := m.site.Name(hop); name != "" && (r.names[router] == "" || name < r.names[router]) {
			r.names[router] = name
		}
	}
}
