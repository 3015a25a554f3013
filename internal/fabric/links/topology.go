package links

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// Topology is the switches and cables that the flows' paths show. It is never changed.
type Topology struct {
	// Networks has one for each set of switches that are joined, the largest first.
	Networks []Network
}

// Network is switches that are joined.
type Network struct {
	Rails []string
	// Switches is in order of tier and name.
	Switches []Switch
	// Cables has each pair of neighbours once, as indexes into Switches.
	Cables [][2]int32
}

// Switch is a router or an InfiniBand switch.
type Switch struct {
	// ID is one of its addresses, or its GUID. It is empty for a router that does not answer traces.
	ID string
	// Name is empty unless a file gives one.
	Name string
	// Tier is 0 for a switch that hosts are cabled to.
	Tier int
}

func (m *Map) describeSwitch(router id) Switch {
	if router <= gapHop {
		return Switch{}
	}
	return Switch{ID: m.hops.values[router].Node(), Name: m.routers.names[router], Tier: int(m.routers.tier[router])}
}

// cables returns each pair of neighbouring routers once.
func (r *routers) cables() [][2]id {
	found := map[[2]id]bool{}
	add := func(a, b id) {
		if a, b = r.of[a], r.of[b]; a > gapHop && b > gapHop && a != b {
			found[[2]id{min(a, b), max(a, b)}] = true
		}
	}
	for hop, before := range r.before {
		add(before, id(hop))
	}
	for edge := range r.edges {
		add(edge[0], edge[1])
	}
	return slices.Collect(maps.Keys(found))
}

func (m *Map) draw() *Topology {
	cables, joined := m.routers.cables(), newGroups(len(m.routers.of))
	for _, c := range cables {
		joined.join(c[0], c[1])
	}
	var routers []id
	for n, hop := range m.hops.values {
		if id(n) > gapHop && hop != "" && m.routers.of[n] == id(n) {
			routers = append(routers, id(n))
		}
	}
	slices.SortFunc(routers, func(a, b id) int {
		x, y := m.describeSwitch(a), m.describeSwitch(b)
		return cmp.Or(x.Tier-y.Tier, cmp.Compare(len(x.Name), len(y.Name)), cmp.Compare(x.Name, y.Name), cmp.Compare(x.ID, y.ID))
	})
	var networks []Network
	numbers, index := map[id]int{}, map[id]int32{}
	networkOf := func(router id) *Network {
		group := joined.find(router)
		if _, known := numbers[group]; !known {
			numbers[group], networks = len(networks), append(networks, Network{})
		}
		return &networks[numbers[group]]
	}
	for _, router := range routers {
		n := networkOf(router)
		index[router], n.Switches = int32(len(n.Switches)), append(n.Switches, m.describeSwitch(router))
	}
	for _, c := range cables {
		n := networkOf(c[0])
		n.Cables = append(n.Cables, [2]int32{min(index[c[0]], index[c[1]]), max(index[c[0]], index[c[1]])})
	}
	for _, h := range m.hosts {
		for _, v := range h.verdicts.Ports {
			if leaf := m.routers.leaf[m.ports.ids[fabric.EndpointAt(h.verdicts.Host, v.ID())]]; leaf != noHop {
				n := networkOf(m.routers.of[leaf])
				if at, listed := slices.BinarySearch(n.Rails, v.Rail); !listed {
					n.Rails = slices.Insert(n.Rails, at, v.Rail)
				}
			}
		}
	}
	for _, n := range networks {
		slices.SortFunc(n.Cables, func(a, b [2]int32) int { return slices.Compare(a[:], b[:]) })
	}
	slices.SortStableFunc(networks, func(a, b Network) int { return len(b.Switches) - len(a.Switches) })
	return &Topology{networks}
}
