package fabric

import (
	"cmp"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Expectation declares that a host has at least so many active ports of some rate and MTU.
type Expectation struct {
	// Ports is 0 where every active port must meet it.
	Ports int
	Rate  float64 // bytes per second, or 0 for any
	MTU   spec.Size
}

// slower allows for rates that drivers round.
func slower(rate, than float64) bool { return rate > 0 && rate < 0.99*than }

// met holds for a port whose rate is not known: nothing shows that it is slow.
func (e Expectation) met(p spec.Port) bool {
	return p.Active() && !slower(p.Rate, e.Rate) && p.MTU >= e.MTU && (e.Ports == 0 || !p.Reach.None)
}

func (e Expectation) fault(p spec.Port) Fault {
	f := Fault{Direction: Both, Declared: true}
	switch {
	case !p.Active():
		f.Cause = Down
	case slower(p.Rate, e.Rate):
		f.Cause, f.Rate, f.ExpectedRate = Rate, p.Rate, e.Rate
	case p.MTU < e.MTU:
		f.Cause, f.MTU, f.ExpectedMTU = MTU, p.MTU, e.MTU
	default:
		f.Cause, f.Direction = NoAnswer, Unknown
	}
	return f
}

// Fitness is how a host's ports measure up.
type Fitness struct {
	Faults map[spec.PortID]Fault
	// Expected counts the ports that the expectations call for, and Missing those of them that the host lacks.
	Expected, Missing int

	// declared has the highest rate and MTU by which an expectation has judged each port.
	declared map[spec.PortID]Expectation
}

func (f *Fitness) declare(id spec.PortID, e Expectation) {
	f.declared[id] = Expectation{Rate: max(f.declared[id].Rate, e.Rate), MTU: max(f.declared[id].MTU, e.MTU)}
}

// Counterparts gives, for each of a host's ports, the ports of other hosts that it is paired with.
type Counterparts map[spec.PortID][]spec.Port

// leastCounterparts is how many ports it takes to set a norm.
const leastCounterparts = 3

// usual returns a figure that most of a port's counterparts of its own model reach, or 0 with too few.
func (c Counterparts) usual(p spec.Port, figure func(spec.Port) float64) float64 {
	var figures []float64
	for _, other := range c[p.PortID] {
		if other.Model == p.Model && other.Model != "" && figure(other) > 0 {
			figures = append(figures, figure(other))
		}
	}
	if len(figures) < leastCounterparts {
		return 0
	}
	return lowerMedian(figures)
}

func (c Counterparts) usualRate(p spec.Port) float64 {
	return c.usual(p, func(p spec.Port) float64 { return p.Rate })
}

// JudgePorts holds a host's ports against what is expected. A port that no expected rate covers is
// compared with its counterparts. vanished counts the ports that the host has lost.
func JudgePorts(ports []spec.Port, vanished int, expected []Expectation, peers Counterparts) Fitness {
	fit := Fitness{Faults: map[spec.PortID]Fault{}, declared: map[spec.PortID]Expectation{}}

	// The most demanding expectation chooses first, and takes the slowest ports that meet it.
	expected = slices.SortedStableFunc(slices.Values(expected), func(a, b Expectation) int {
		return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(b.MTU, a.MTU))
	})
	left := slices.SortedStableFunc(slices.Values(ports), func(a, b spec.Port) int { return cmp.Compare(a.Rate, b.Rate) })
	taken := make([][]spec.Port, len(expected))
	for i, e := range expected {
		left = slices.DeleteFunc(left, func(p spec.Port) bool {
			if len(taken[i]) == e.Ports || !e.met(p) {
				return false
			}
			taken[i] = append(taken[i], p)
			fit.declare(p.PortID, e)
			return true
		})
	}
	for i, e := range expected {
		short := e.Ports - len(taken[i])
		fit.Expected, fit.Missing = fit.Expected+e.Ports, fit.Missing+short
		// Ports that are known to have failed account for a shortfall before any other is suspected.
		gone := min(short, vanished)
		vanished, short = vanished-gone, short-gone
		left = slices.DeleteFunc(left, func(p spec.Port) bool {
			failed := short > 0 && p.WasActive && !p.Active()
			if failed {
				short--
			}
			return failed
		})
		for _, p := range culprits(left, short, taken[i], peers) {
			fit.Faults[p.PortID] = e.fault(p)
			left = slices.DeleteFunc(left, func(other spec.Port) bool { return other.PortID == p.PortID })
		}
	}
	for _, p := range ports {
		for _, e := range expected {
			if e.Ports > 0 || !p.Active() {
				continue
			}
			fit.declare(p.PortID, e)
			if _, named := fit.Faults[p.PortID]; !named && !e.met(p) {
				fit.Faults[p.PortID] = e.fault(p)
			}
		}
		_, named := fit.Faults[p.PortID]
		if usual := peers.usualRate(p); !named && fit.declared[p.PortID].Rate == 0 && slower(p.Rate, usual) {
			fit.Faults[p.PortID] = Fault{Cause: Rate, Direction: Both, Rate: p.Rate, ExpectedRate: usual}
		}
	}
	return fit
}

// culprits returns those of the spare ports that should have met an expectation which is short of some.
// A host may also have slower ports for storage, and ports that were never cabled. Where the culprits
// cannot be told from those, it returns none, and only the shortfall is reported.
func culprits(spare []spec.Port, short int, met []spec.Port, peers Counterparts) (found []spec.Port) {
	only := func(ports []spec.Port, keep func(spec.Port) bool) []spec.Port {
		return slices.DeleteFunc(slices.Clone(ports), func(p spec.Port) bool { return !keep(p) })
	}
	if short == 0 {
		return nil
	}
	if len(met) > 0 {
		spare = only(spare, func(p spec.Port) bool {
			return slices.ContainsFunc(met, func(good spec.Port) bool { return good.Model == p.Model && good.LinkLayer == p.LinkLayer })
		})
	}
	found = only(spare, spec.Port.Active)
	if len(found) > short {
		lagging := only(found, func(p spec.Port) bool { return p.Reach.None || slower(p.Rate, peers.usualRate(p)) })
		if len(lagging) == 0 && len(met) == 0 {
			fastest := found[len(found)-1].Rate
			lagging = only(found, func(p spec.Port) bool { return p.Rate == fastest })
		}
		if len(lagging) > short {
			return nil
		}
		return lagging
	}
	if idle := only(spare, func(p spec.Port) bool { return !p.Active() }); len(found)+len(idle) <= short {
		found = append(found, idle...)
	}
	return found
}
