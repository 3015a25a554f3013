package links

import (
	"cmp"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// MostSuspects bounds the links and switches of one round.
const MostSuspects = 200

// Findings is what one round concludes. It is never changed.
type Findings struct {
	// Suspects has the switches first, and then the links that lose most.
	Suspects []Suspect
	// Ports has those that [fabric.Blame] names, apart from the ones in Explained.
	Ports []fabric.Suspect
	// Explained has the ports whose hosts or peers find them lossy, while their loss is that of a suspect.
	Explained []fabric.Endpoint
	// Reports has the fresh ones, without incidents.
	Reports  []fabric.Report
	Sight    Sight
	Topology *Topology
}

// Sight is how much the paths show. It counts legs, of which a flow has two.
type Sight struct {
	Legs     int
	Untraced map[paths.Untraced]int
	// WithGaps counts the traced ones on which some router does not answer.
	WithGaps int
	// Links counts those that a traced leg crosses, each direction by itself.
	Links int
}

// Traced counts the legs that have a path.
func (s Sight) Traced() int {
	n := s.Legs
	for _, untraced := range s.Untraced {
		n -= untraced
	}
	return n
}

// add takes a host's reasons for as many legs as lack a path. The host does not know which ones have got theirs from tables.
func (s *Sight) add(reasons map[paths.Untraced]int, untraced, fromTables int) {
	for reason, n := range reasons {
		if reason == paths.NoTable {
			n -= fromTables
		}
		if n = min(n, untraced); n > 0 && reason.Explain() != "" {
			s.Untraced[reason] += n
			untraced -= n
		}
	}
	if untraced > 0 {
		s.Untraced[paths.Pending] += untraced
	}
}

// round is one run of Blame.
type round struct {
	*evidence
	verdicts map[fabric.Endpoint]*fabric.PortVerdict
	racks    map[string]string
	atFault  map[fabric.Endpoint]bool
	sides    map[id]*sides
	suspects []Suspect
	nowNamed map[element]time.Time
}

// Blame names the faulty ports, links and switches that the fresh reports show.
//
// It takes the element whose flows lose most beyond chance, sets those flows aside, and repeats. Hosts' ports
// compete with the links, so that loss which a port explains is not counted against any link, and the other way round.
func (m *Map) Blame(now time.Time) Findings {
	m.refreshRouters(now)
	r := round{
		evidence: m.gather(now), verdicts: map[fabric.Endpoint]*fabric.PortVerdict{}, racks: map[string]string{},
		atFault: map[fabric.Endpoint]bool{}, nowNamed: map[element]time.Time{},
	}
	f := Findings{Topology: m.routers.topology}
	for _, h := range m.hosts {
		if h.fresh {
			f.Reports, r.racks[h.verdicts.Host] = append(f.Reports, h.verdicts), h.verdicts.Rack
			for i, v := range h.verdicts.Ports {
				r.verdicts[fabric.EndpointAt(h.verdicts.Host, v.ID())] = &h.verdicts.Ports[i]
			}
		}
	}
	for i, t := range r.totals {
		if t.flows > 0 && r.element(index(i)).kind < gap {
			r.sight.Links++
		}
	}
	ports := fabric.Blame(r.withProbers())
	r.excuse(ports)
	// Heavy loss is placed first, by the last seconds alone. Loss from earlier in the window may have had another cause.
	for _, r.lately = range []bool{true, false} {
		r.search()
	}
	m.named = r.nowNamed

	slices.SortStableFunc(r.suspects, func(a, b Suspect) int {
		return cmp.Or(cmp.Compare(len(b.Switch.ID), len(a.Switch.ID)), cmp.Compare(b.LossRatio, a.LossRatio))
	})
	f.Suspects, f.Sight = r.suspects, r.sight
	f.Ports, f.Explained = r.explainPorts(ports)
	return f
}

// queued is an element with its score as it last was. Scores only fall.
type queued struct {
	index
	score float64
}

func (r *round) search() {
	byScore := func(a, b queued) int { return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(b.index, a.index)) }
	var queue []queued // the best last
	for i := range index(len(r.totals)) {
		if score := r.score(i); score >= significant {
			queue = append(queue, queued{i, score})
		}
	}
	slices.SortFunc(queue, byScore)
	for len(queue) > 0 && len(r.suspects) < MostSuspects {
		best := queue[len(queue)-1]
		queue = queue[:len(queue)-1]
		switch now := (queued{best.index, r.score(best.index)}); {
		case now.score < significant:
		case now.score < best.score:
			at, _ := slices.BinarySearchFunc(queue, now, byScore)
			queue = slices.Insert(queue, at, now)
		default:
			r.consider(best.index)
		}
	}
}

// consider sets an element's flows aside if it explains them. Loss that is brief or over explains them too, and names nothing.
func (r *round) consider(i index) {
	v := r.judge(i)
	if !v.explains || (v.faulty && r.blameSwitchAt(i)) {
		return
	}
	flows := r.unexplained(i)
	if r.element(i).isGap() && r.shareLikelierLink(i, flows) {
		return
	}
	if v.faulty {
		r.blame(r.alike(i, flows), v, flows)
	}
	r.setExplained(flows, true)
}

// shareLikelierLink reports whether most of a gap's flows also cross one link that scores higher.
// A gap takes fewer flows to be named, so it would otherwise get the blame while that link's loss is not yet plain.
func (r *round) shareLikelierLink(gap index, flows []*flow) bool {
	const most = 0.75
	shared := r.sharedBy(flows)
	for i, hits := range shared {
		if r.element(i).kind == link && float64(hits) >= most*float64(shared[gap]) && r.score(i) > r.score(gap) {
			return true
		}
	}
	return false
}

// sharedBy adds up some flows' weights at each element that they cross.
func (r *round) sharedBy(flows []*flow) map[index]int32 {
	shared := map[index]int32{}
	for _, f := range flows {
		for _, i := range r.elementsOf(f) {
			shared[i] += r.weight(f)
		}
	}
	return shared
}

// alike returns the elements that explain some flows about as well as the best one does, that one included.
func (r *round) alike(best index, flows []*flow) (tied []index) {
	// An element that is behind by margin is 50 times less likely.
	const nearlyAll, margin = 0.9, 4
	shared := r.sharedBy(flows)
	for i, hits := range shared {
		if float64(hits) >= nearlyAll*float64(shared[best]) && r.score(i) >= r.score(best)-margin {
			tied = append(tied, i)
		}
	}
	slices.Sort(tied)
	// The switches' own counters tell them apart, where only some of the links have a bad signal.
	if damaged := slices.DeleteFunc(slices.Clone(tied), func(i index) bool { return !r.errorsAt(r.element(i)).ShowBadSignal() }); len(damaged) > 0 {
		return damaged
	}
	return tied
}

// blame adds one suspect for some elements, unless a port's own fault accounts for the loss.
func (r *round) blame(tied []index, v verdict, flows []*flow) {
	var s Suspect
	for _, i := range tied {
		switch e := r.element(i); {
		case e.isPort() && r.atFault[r.ports.values[e.at]]:
			return
		case e.isPort():
			s.Ports = append(s.Ports, r.ports.values[e.at])
		case e.isGap() && r.leftBySuspect(e.from): // a router that answers only some traces puts some of that link's flows here
		default:
			s.Links = append(s.Links, r.describeLink(e, v.ratio))
		}
	}
	if len(s.Links) > 0 {
		r.add(s, tied, v, flows)
	}
}

func (r *round) leftBySuspect(router id) bool {
	for e := range r.nowNamed {
		if from, _ := r.routersOf(e); from == router && !e.isPort() {
			return true
		}
	}
	return false
}
