package links

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// element is one place at which packets can be lost, in one direction.
type element struct {
	kind kind
	// from is a router, for an edge and both kinds of gap. at is the hop that a link leads into, or a host's port.
	// For a gap it is noHop, or stands for the silent leaf that the gap leads into.
	from, at id
}

type kind uint8

const (
	// link is known by the address or port at which it enters a router.
	link kind = iota
	// edge is all the links from one router to another, where that one answers from a shared address.
	edge
	// gap is all the links from one router to routers that do not answer. Where those are leaves, their hosts tell them apart, and each has a gap of its own.
	gap
	// longGap is the same where the router after that does not answer either, as when a link was dead before it was traced.
	longGap
	portOut
	portIn
)

func (e element) isPort() bool { return e.kind >= portOut }

func (e element) isGap() bool { return e.kind == gap || e.kind == longGap }

// index numbers an element within one round.
type index int32

// flow is a leg that has lost something.
type flow struct {
	*paths.Loss
	pair *pair
	// first and count locate its elements in the evidence's. The two ports come first.
	first int32
	count uint8
	// explained says that some element accounts for it, and blamed that the element is a suspect.
	explained, blamed bool
}

// hits counts the slices in which it lost a packet. A dead flow thus weighs no more than thirty others.
func (f *flow) hits() int32 { return int32(bits.OnesCount32(f.Slices)) }

// surge weighs a flow by the recent past alone. At three, each clean flow counts against an element about as much as a path is sure to be right.
func (f *flow) surge() int32 {
	if f.losesHeavily() || f.mayLoseHeavily() {
		return 3
	}
	return 0
}

// total is all the flows that cross an element, without those that are explained.
type total struct {
	flows, hits, surge int32
	rate               float32 // packets a second
}

// evidence is one round's flows, by the elements that they cross.
type evidence struct {
	*Map
	now    time.Time
	totals []total
	// joining has the elements that two routers name together, and joiningAt their indices.
	joining   []element
	joiningAt map[element]index

	flows    []flow
	elements []index
	// The flows of element e are crossing[starts[e]:starts[e+1]].
	starts   []int32
	crossing []int32
	// linkFlows and linkRate add up the legs that cross any link. usual is the loss ratio of an ordinary one.
	linkFlows int
	linkRate  float64
	usual     float64
	// lately has scores go by the recent past, and not by the whole window.
	lately bool
	sight  Sight
}

// The links come first in the order of their hops, then the gaps by router, then the ports, and last those that two routers name.

func (e *evidence) gapIndex(router id, k kind) index {
	return index(len(e.hops.values)) + 2*index(router) + index(k-gap)
}

func (e *evidence) portIndex(port id, k kind) index {
	return index(3*len(e.hops.values)) + 2*index(port) + index(k-portOut)
}

func (e *evidence) joiningIndex(el element) index {
	i, known := e.joiningAt[el]
	if !known {
		i = index(len(e.totals))
		e.joiningAt[el], e.joining, e.totals = i, append(e.joining, el), append(e.totals, total{})
	}
	return i
}

func (e *evidence) element(i index) element {
	firstGap, firstPort, firstJoining := e.gapIndex(0, gap), e.portIndex(0, portOut), index(len(e.totals)-len(e.joining))
	switch {
	case i < firstGap:
		return element{kind: link, at: id(i)}
	case i < firstPort:
		return element{kind: gap + kind((i-firstGap)%2), from: id((i - firstGap) / 2)}
	case i < firstJoining:
		return element{kind: portOut + kind((i-firstPort)%2), at: id((i - firstPort) / 2)}
	}
	return e.joining[i-firstJoining]
}

// crossed appends the elements of a leg: its two ports, and then its links.
func (e *evidence) crossed(to []index, p *pair, leg paths.Leg, hops []id) []index {
	source, destination := p.ends(leg)
	to = append(to, e.portIndex(source, portOut), e.portIndex(destination, portIn))
	for i := 1; i < len(hops); i++ {
		switch hop, before := hops[i], hops[i-1]; {
		case e.routers.shared[hop]:
			to = append(to, e.joiningIndex(element{edge, e.routers.of[before], hop}))
		case hop != gapHop:
			to = append(to, index(hop))
		case before == gapHop:
		case i+1 < len(hops) && hops[i+1] == gapHop:
			to = append(to, e.gapIndex(e.routers.of[before], longGap))
		case i+1 == len(hops) && e.routers.silentLeaf[destination] != noHop:
			to = append(to, e.joiningIndex(element{gap, e.routers.of[before], e.routers.silentLeaf[destination]}))
		default:
			to = append(to, e.gapIndex(e.routers.of[before], gap))
		}
	}
	return to
}

const portsOfFlow = 2

func (e *evidence) allElementsOf(f *flow) []index { return e.elements[f.first:][:f.count] }

// elementsOf returns those that a flow is evidence about.
func (e *evidence) elementsOf(f *flow) []index {
	if f.Unconfirmed {
		return e.allElementsOf(f)[:portsOfFlow]
	}
	return e.allElementsOf(f)
}

// flowsOf returns an element's flows that have lost something, explained or not.
func (e *evidence) flowsOf(i index) []int32 { return e.crossing[e.starts[i]:e.starts[i+1]] }

// unexplained returns those of them that nothing accounts for yet.
func (e *evidence) unexplained(i index) (flows []*flow) {
	for _, n := range e.flowsOf(i) {
		if f := &e.flows[n]; !f.explained && f.Slices != 0 {
			flows = append(flows, f)
		}
	}
	return flows
}

func (m *Map) gather(now time.Time) *evidence {
	e := &evidence{Map: m, now: now, joiningAt: map[element]index{}, sight: Sight{Untraced: map[paths.Untraced]int{}}}
	e.totals = make([]total, e.portIndex(id(len(m.ports.values)), portOut))
	losses := 0
	for _, h := range m.hosts {
		losses += len(h.losses)
	}
	e.flows, e.elements = make([]flow, 0, losses), make([]index, 0, losses*6)
	for _, h := range m.hosts {
		if h.fresh {
			e.addPaths(h)
			e.addLosses(h)
		}
	}
	e.sortFlows()
	e.measureUsual()
	return e
}

func (e *evidence) addPaths(h *host) {
	var room [paths.MostHops + portsOfFlow]index
	var path pathRoom
	untraced, fromTables := 0, 0
	for _, p := range h.pairs {
		for leg := range paths.Leg(p.legs) {
			hops := p.path(leg, &path)
			switch {
			case len(hops) == 0:
				untraced++
			case p.table != nil:
				fromTables++
			case slices.Contains(hops, gapHop):
				e.sight.WithGaps++
			}
			if p.rate == 0 {
				continue
			}
			crossed := e.crossed(room[:0], p, leg, hops)
			for _, i := range crossed {
				e.totals[i].flows++
				e.totals[i].rate += p.rate
			}
			if len(crossed) > portsOfFlow {
				e.linkFlows, e.linkRate = e.linkFlows+1, e.linkRate+float64(p.rate)
			}
		}
		e.sight.Legs += int(p.legs)
	}
	e.sight.add(h.untraced, untraced, fromTables)
}

func (e *evidence) addLosses(h *host) {
	var path pathRoom
	for n := range h.losses {
		l := &h.losses[n]
		p := h.pair(l.Pair)
		if p.rate == 0 {
			continue
		}
		if p.table != nil {
			l = new(p.table.adjust(*l, e.now))
		}
		f := flow{Loss: l, pair: p, first: int32(len(e.elements))}
		e.elements = e.crossed(e.elements, p, l.Leg, p.path(l.Leg, &path))
		f.count = uint8(len(e.elements) - int(f.first))
		for n, i := range e.allElementsOf(&f) {
			if t := &e.totals[i]; n < portsOfFlow || !f.Unconfirmed {
				t.hits, t.surge = t.hits+f.hits(), t.surge+f.surge()
			} else { // it speaks neither for its links nor against them
				t.flows, t.rate = t.flows-1, t.rate-p.rate
			}
		}
		e.flows = append(e.flows, f)
	}
}

// sortFlows lists the flows by element.
func (e *evidence) sortFlows() {
	e.starts = make([]int32, len(e.totals)+1)
	for n := range e.flows {
		for _, i := range e.elementsOf(&e.flows[n]) {
			e.starts[i]++
		}
	}
	for i := range e.totals {
		e.starts[i+1] += e.starts[i]
	}
	e.crossing = make([]int32, e.starts[len(e.totals)])
	for n := range e.flows {
		for _, i := range e.elementsOf(&e.flows[n]) {
			e.starts[i]--
			e.crossing[e.starts[i]] = int32(n)
		}
	}
}

const windowSeconds = paths.Slices * float64(paths.Slice/time.Second)

// measureUsual goes by the share of flows that have lost anything, which a few dead links hardly move.
// It leaves out those that stay within one switch, which lose less.
func (e *evidence) measureUsual() {
	const leastUsual, nearlyAll = 0.0003, 0.95
	lossy := 0.0
	for n := range e.flows {
		if f := &e.flows[n]; f.Slices != 0 && f.count > portsOfFlow {
			lossy++
		}
	}
	e.usual = leastUsual
	if flows := float64(e.linkFlows); flows > 0 {
		e.usual = max(leastUsual, -math.Log(1-min(lossy/flows, nearlyAll))/(e.linkRate/flows*windowSeconds))
	}
}

// score says how unlikely it is that an element's unexplained flows lose so much by chance.
func (e *evidence) score(i index) float64 {
	t := e.totals[i]
	if t.flows <= 0 || t.rate <= 0 {
		return 0
	}
	if e.lately {
		return fabric.Count{Sent: float64(t.rate) * recentSeconds, Lost: float64(t.surge)}.SurpriseAt(e.usual)
	}
	return fabric.Count{Sent: float64(t.rate) * windowSeconds, Lost: float64(t.hits)}.SurpriseAt(e.usual)
}

// weight is what a flow adds to the scores, and weightAt the sum of that at an element.
func (e *evidence) weight(f *flow) int32 {
	if e.lately {
		return f.surge()
	}
	return f.hits()
}

func (e *evidence) weightAt(i index) int32 {
	if e.lately {
		return e.totals[i].surge
	}
	return e.totals[i].hits
}

// setExplained takes flows out of the totals of all their elements, or puts them back.
func (e *evidence) setExplained(flows []*flow, explained bool) {
	sign := int32(1)
	if explained {
		sign = -1
	}
	for _, f := range flows {
		if f.explained == explained {
			continue
		}
		f.explained = explained
		for _, i := range e.elementsOf(f) {
			t := &e.totals[i]
			t.flows, t.rate = t.flows+sign, t.rate+float32(sign)*f.pair.rate
			t.hits, t.surge = t.hits+sign*f.hits(), t.surge+sign*f.surge()
		}
	}
}
