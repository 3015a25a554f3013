package fabric

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Blamed is what some samples show.
type Blamed struct {
	// Ports has one port each, and Pairs the two ends of each failing pair that no port accounts for.
	Ports, Pairs []Suspect
	// Failing has the samples that speak against those.
	Failing []SampleKey
	// Passed has the ports that passed at least one test of a measure.
	Passed map[Measure]map[Endpoint]bool
}

// testedPair is two ports, and what one measure found between them. Its fault and its tally are as the first sees them.
type testedPair struct {
	ends  [2]Endpoint
	keys  []SampleKey
	fault Fault
	// tally and maxLoss are set for pings, and bandwidth for a stream.
	tally     *Tally
	maxLoss   float64
	bandwidth float64
}

func (p *testedPair) fails() bool { return p.fault.Cause != "" }

// Blame names the ports that the samples show to be at fault. It leaves out the pairs of the ports that are known to be.
// Between busy ports it counts only the loss that no congestion excuses: their own daemons judge the rest.
func (all Samples) Blame(known, busy map[Endpoint]bool) Blamed {
	b := Blamed{Passed: map[Measure]map[Endpoint]bool{}}
	named := map[Endpoint]bool{}
	maps.Copy(named, known)
	keys, norms := all.Keys(), all.Norms()
	for _, k := range keys {
		if s, found := endSuspect(all[k]); found && !named[s.Ports[0]] {
			named[s.Ports[0]] = true
			b.Ports = append(b.Ports, s)
		}
	}
	explained := func(p *testedPair) bool { return named[p.ends[0]] || named[p.ends[1]] }
	for _, m := range measures {
		pairs := all.pairs(keys, m, norms, busy)
		pairs = slices.DeleteFunc(pairs, explained)
		for {
			for _, p := range pairs {
				if p.fails() && explained(p) {
					b.Failing = append(b.Failing, p.keys...)
				}
			}
			pairs = slices.DeleteFunc(pairs, explained)
			worst := worstPorts(m, pairs)
			if worst == nil {
				break
			}
			for _, s := range worst {
				named[s.Ports[0]] = true
			}
			b.Ports = append(b.Ports, worst...)
		}
		b.Passed[m] = map[Endpoint]bool{}
		for _, p := range pairs {
			if p.fails() && (p.tally == nil || beyondChance(p.tally)) {
				b.Pairs = append(b.Pairs, Suspect{Ports: p.ends[:], Fault: p.fault})
				b.Failing = append(b.Failing, p.keys...)
			} else {
				b.Passed[m][p.ends[0]], b.Passed[m][p.ends[1]] = true, true
			}
		}
	}
	return b
}

// endSuspect returns the end of a sample whose own state has failed it.
func endSuspect(s *Sample) (Suspect, bool) {
	if s.Failure == nil || s.Failure.Side == spec.SidePath {
		return Suspect{}, false
	}
	end, cause := s.From, endCause(s.Failure)
	if s.Failure.Side == spec.SidePeer {
		end = s.To
	}
	return Suspect{Ports: []Endpoint{end}, Fault: linkFault(cause).Fault}, cause != "" && end.Device != ""
}

// pairs judges each pair of one measure. The pings of its two directions count together.
func (all Samples) pairs(keys []SampleKey, m Measure, norms Norms, busy map[Endpoint]bool) (pairs []*testedPair) {
	pinged := map[[2]Endpoint]*testedPair{}
	for _, k := range keys {
		s := all[k]
		if k.Measure != m || !s.Tested() {
			continue
		}
		p := &testedPair{ends: [2]Endpoint{k.From, k.To}, keys: []SampleKey{k}}
		lostOnly := s.Pings != nil && (s.Failure == nil || s.Failure.Reason == spec.NoAnswer || s.Failure.Cause == spec.OverMaxLoss)
		if !lostOnly {
			p.fault = norms.Fault(m, s)
			if s.Stream != nil {
				p.bandwidth = s.Stream.Bandwidth
			}
			pairs = append(pairs, p)
			continue
		}
		tally := s.Pings.tally()
		if reverse := pinged[[2]Endpoint{k.To, k.From}]; reverse != nil {
			p, reverse.keys = reverse, append(reverse.keys, k)
			p.tally.add(new(tally.Reverse()))
		} else {
			p.tally, pinged[p.ends], pairs = &tally, p, append(pairs, p)
		}
		p.maxLoss = max(p.maxLoss, s.Pings.MaxLoss)
		if busy[k.From] || busy[k.To] {
			p.maxLoss = max(p.maxLoss, hopeless)
		}
		p.fault = lossFault(p.tally, p.maxLoss)
	}
	return pairs
}

// accused is a port with a failing pair, and all its pairs as it sees them: it is the first end of each.
type accused struct {
	port             Endpoint
	failing, passing []*testedPair
}

// worstPorts has [Blame] weigh the accused ports, and returns those that fail with the largest share of their peers.
// The others may only look bad for being paired with them.
func worstPorts(m Measure, pairs []*testedPair) (worst []Suspect) {
	sides := [][]int{{0, 1}}
	if m == OfBandwidth { // a port may be slow in one direction
		sides = [][]int{{0}, {1}}
	}
	most, found := 0.0, map[Endpoint][]*accused{}
	for _, ends := range sides {
		ports := accuse(pairs, ends)
		for _, s := range Blame(testimony(ports)) {
			a := ports[s.Ports[0]]
			share := float64(len(a.failing)) / float64(len(a.failing)+len(a.passing))
			if share > most {
				most = share
				clear(found)
			}
			if share == most {
				found[a.port] = append(found[a.port], a)
			}
		}
	}
	for _, port := range slices.SortedFunc(maps.Keys(found), Endpoint.Compare) {
		fault := found[port][0].fault(func(peer Endpoint) bool { return found[peer] != nil })
		if len(found[port]) > 1 {
			fault.Direction = Both
		}
		worst = append(worst, Suspect{Ports: []Endpoint{port}, Fault: fault})
	}
	return worst
}

// accuse returns the ports that are some ends of a failing pair, apart from those that their other pairs clear.
func accuse(pairs []*testedPair, ends []int) map[Endpoint]*accused {
	ports := map[Endpoint]*accused{}
	for _, p := range pairs {
		for _, end := range ends {
			if port := p.ends[end]; p.fails() && ports[port] == nil {
				ports[port] = &accused{port: port}
			}
		}
	}
	for _, p := range pairs {
		for _, end := range ends {
			switch a := ports[p.ends[end]]; {
			case a == nil:
			case p.fails():
				a.failing = append(a.failing, p.seenFrom(end))
			default:
				a.passing = append(a.passing, p.seenFrom(end))
			}
		}
	}
	maps.DeleteFunc(ports, func(_ Endpoint, a *accused) bool { return a.cleared() })
	return ports
}

func (p *testedPair) seenFrom(end int) *testedPair {
	if end == 0 {
		return p
	}
	turned := *p
	turned.ends, turned.fault.Direction = [2]Endpoint{p.ends[1], p.ends[0]}, p.fault.Direction.Reverse()
	if p.tally != nil {
		turned.tally = new(p.tally.Reverse())
	}
	return &turned
}

func pooled(pairs ...[]*testedPair) *Tally {
	var sum Tally
	for _, p := range slices.Concat(pairs...) {
		if p.tally != nil {
			sum.add(p.tally)
		}
	}
	return &sum
}

// typical returns the failing pair with the middle figure.
func (a *accused) typical() *testedPair {
	slices.SortStableFunc(a.failing, func(p, q *testedPair) int {
		return cmp.Or(cmp.Compare(p.bandwidth, q.bandwidth), cmp.Compare(p.fault.RTT, q.fault.RTT))
	})
	return a.failing[len(a.failing)/2]
}

func (a *accused) corrupts() bool {
	return slices.ContainsFunc(a.failing, func(p *testedPair) bool { return p.fault.Cause == Corrupt })
}

// cleared reports whether the port does clearly better with some peer. A fault of its own would show with all of them,
// while a bad uplink spares the peers in its rack, and those of another fabric never answer.
func (a *accused) cleared() bool {
	switch typical := a.typical(); {
	case a.corrupts(): // which may be rare
		return false
	case typical.tally != nil:
		return !beyondChance(pooled(a.failing, a.passing)) || !a.losesBeyondWorst() || a.losesUnevenly()
	default:
		return slices.ContainsFunc(a.passing, func(p *testedPair) bool { return p.bandwidth*clearlySlower >= typical.bandwidth })
	}
}

// losesBeyondWorst reports whether the port loses clearly too much without its worst peer, whose own path may be the cause.
func (a *accused) losesBeyondWorst() bool {
	lost := func(p *testedPair) float64 { return pooled([]*testedPair{p}).exchanges().Lost }
	rest := slices.Concat(a.failing, a.passing)
	slices.SortStableFunc(rest, func(p, q *testedPair) int { return cmp.Compare(lost(q), lost(p)) })
	rest = rest[1:]
	return pooled(rest).exchanges().SurpriseAt(2*assumedLoss) >= convincing*min(1, float64(len(rest))/2)
}

// losesUnevenly reports whether one pair loses far less, or far more pairs pass, than if the port dropped packets at random.
func (a *accused) losesUnevenly() bool {
	const unlikely, rare = 4, 0.002 // a surprise, and a chance
	pairs := slices.DeleteFunc(slices.Concat(a.failing, a.passing), func(p *testedPair) bool { return p.tally == nil })
	ratio, passByChance := pooled(pairs).exchanges().Ratio(), 1e-9
	for _, p := range pairs {
		c := p.tally.exchanges()
		if chanceOfUnder(c.Lost+1, ratio*c.Sent)*float64(len(pairs)) < rare {
			return true
		}
		passByChance += chanceOfUnder(max(p.maxLoss, lightLoss)*c.Sent, ratio*c.Sent)
	}
	return surprise(float64(len(a.passing)), passByChance) >= unlikely
}

// chanceOfUnder is that of losing fewer than so many packets, where loss is random and has some mean.
func chanceOfUnder(limit, mean float64) (chance float64) {
	term := math.Exp(-mean) // of a Poisson distribution
	for lost := 0.0; lost < limit; lost++ {
		chance += term
		term *= mean / (lost + 1)
	}
	return chance
}

// testimony writes the pairs of the accused as the reports of their peers.
func testimony(ports map[Endpoint]*accused) []Report {
	// Blame takes one witness as enough where there is only one report.
	byHost := map[string]*Report{"": {}}
	for port, a := range ports {
		pairs := a.failing
		if !a.corrupts() { // two peers are enough for that, as they are for a daemon
			pairs = slices.Concat(a.failing, a.passing)
		}
		for _, p := range pairs {
			witness := p.ends[1].Host
			if byHost[witness] == nil {
				byHost[witness] = &Report{Host: witness}
			}
			r, pair := byHost[witness], PairReport{Peer: port.Host, PeerDevice: port.Device, PeerPort: port.Port, State: Passing}
			if p.fails() {
				pair.State, r.PeerFaults = Failing, append(r.PeerFaults, PeerFault{Endpoint: port, Fault: p.fault})
			}
			r.Pairs = append(r.Pairs, pair)
		}
	}
	var reports []Report
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		reports = append(reports, *byHost[host])
	}
	return reports
}

// fault gives the port's cause and figures. Its pairs with other faulty ports are left out, unless it has no others.
func (a *accused) fault(faulty func(Endpoint) bool) Fault {
	own := *a
	own.failing = slices.DeleteFunc(slices.Clone(a.failing), func(p *testedPair) bool { return faulty(p.ends[1]) })
	if len(own.failing) == 0 {
		own = *a
	}
	switch typical := own.typical(); {
	case own.corrupts():
		return Fault{Cause: Corrupt, Direction: Unknown}
	case typical.tally != nil:
		return cmp.Or(lossFault(pooled(own.failing, own.passing), 0), typical.fault)
	default:
		return typical.fault
	}
}
