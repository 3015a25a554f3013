package links

import "slices"

// sides is the elements by which packets enter and leave one switch.
type sides struct {
	portsIn, linksIn, linksOut, portsOut []index
	// tried is by whether the round looks at the recent past.
	tried map[bool]bool
}

// routersOf returns those that an element leaves and enters. Either may be noHop or gapHop.
func (r *round) routersOf(e element) (from, to id) {
	of := r.routers.of
	switch e.kind {
	case link:
		return of[r.routers.before[e.at]], of[e.at]
	case portOut:
		return noHop, of[r.routers.leaf[e.at]]
	case portIn:
		return of[r.routers.leaf[e.at]], noHop
	case gap, longGap:
		return e.from, noHop
	}
	return e.from, of[e.at]
}

func (r *round) sidesOf(router id) *sides {
	if r.sides != nil {
		return r.sides[router]
	}
	r.sides = map[id]*sides{}
	at := func(router id) *sides {
		if r.sides[router] == nil {
			r.sides[router] = &sides{tried: map[bool]bool{}}
		}
		return r.sides[router]
	}
	for i := range index(len(r.totals)) {
		if r.totals[i].flows <= 0 && len(r.flowsOf(i)) == 0 {
			continue
		}
		e := r.element(i)
		from, to := r.routersOf(e)
		if e.isPort() {
			at(from).portsOut, at(to).portsIn = append(at(from).portsOut, i), append(at(to).portsIn, i)
		} else {
			at(from).linksOut, at(to).linksIn = append(at(from).linksOut, i), append(at(to).linksIn, i)
		}
	}
	return r.sides[router]
}

// blameSwitchAt names the switch at either end of a faulty element, if most of that switch's links lose as well.
func (r *round) blameSwitchAt(i index) bool {
	from, to := r.routersOf(r.element(i))
	for _, router := range []id{from, to} {
		if router <= gapHop || r.sidesOf(router).tried[r.lately] {
			continue
		}
		s := r.sidesOf(router)
		s.tried[r.lately] = true
		if lossy := r.failingLinks(s); len(lossy) > 0 {
			r.blameSwitch(router, lossy)
			return len(r.unexplained(i)) == 0 || r.score(i) < significant
		}
	}
	return false
}

// failingLinks returns a switch's lossy links if the switch is the cause, and otherwise none.
//
// One bad link into a switch brings some loss to every link out of it. So the loss must be spread both over
// the ways in and over the ways out, also without the flows of the worst way in and the worst way out.
func (r *round) failingLinks(s *sides) []index {
	in, out := slices.Concat(s.portsIn, s.linksIn), slices.Concat(s.linksOut, s.portsOut)
	if len(in) == 0 || len(out) == 0 {
		return nil
	}
	byHits := func(a, b index) int { return int(r.weightAt(a) - r.weightAt(b)) }
	worst := slices.Concat(r.unexplained(slices.MaxFunc(in, byHits)), r.unexplained(slices.MaxFunc(out, byHits)))
	r.setExplained(worst, true)
	linksIn, linksOut := r.spreadOver(s.linksIn), r.spreadOver(s.linksOut)
	entering, leaving := linksIn != nil || r.spreadOver(s.portsIn) != nil, linksOut != nil || r.spreadOver(s.portsOut) != nil
	faulty := slices.DeleteFunc(slices.Concat(linksIn, linksOut), func(i index) bool { return !r.judge(i).faulty })
	r.setExplained(worst, false)
	if !entering || !leaving || len(faulty) < 2 {
		return nil
	}
	return slices.Concat(r.spreadOver(s.linksIn), r.spreadOver(s.linksOut))
}

// spreadOver returns those of some elements that have their share of the loss, if most of them do.
func (r *round) spreadOver(side []index) (lossy []index) {
	var hits, rate float32
	for _, i := range side {
		hits, rate = hits+float32(r.weightAt(i)), rate+r.totals[i].rate
	}
	for _, i := range side {
		if r.score(i) >= significant/2 && 3*float32(r.weightAt(i))*rate >= hits*r.totals[i].rate {
			lossy = append(lossy, i)
		}
	}
	if 2*len(lossy) <= len(side) {
		return nil
	}
	return lossy
}

func (r *round) blameSwitch(router id, lossy []index) {
	s := Suspect{Switch: r.describeSwitch(router)}
	var flows []*flow
	verdicts := make([]verdict, len(lossy))
	for n, i := range lossy {
		verdicts[n] = r.judge(i)
		s.Links = append(s.Links, r.describeLink(r.element(i), verdicts[n].ratio))
	}
	var whole verdict
	for n, i := range lossy {
		// A flow that comes in by one lossy link and leaves by another counts once.
		if own := r.unexplained(i); len(own) > 0 {
			v := verdicts[n]
			whole.sent, whole.age = whole.sent+v.sent, max(whole.age, v.age)
			whole.recent, whole.full = whole.recent+v.recent, whole.full+v.full
			whole.ratio += v.ratio * v.sent
			flows = append(flows, own...)
			r.setExplained(own, true)
		}
	}
	whole.ratio /= max(whole.sent, 1)
	r.add(s, lossy, whole, flows)
}
