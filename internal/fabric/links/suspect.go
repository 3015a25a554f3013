package links

import (
	"maps"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// Suspect is a faulty link or switch.
type Suspect struct {
	// Switch is zero unless most of its links lose packets. Links then has those.
	Switch Switch
	// Links and Ports otherwise have all that the evidence cannot tell apart. That is usually one link.
	Links []Link
	Ports []fabric.Endpoint

	// Cause is NoAnswer, MTU or Loss.
	Cause     fabric.Cause
	LossRatio float64
	Since     time.Time
	Evidence  Evidence
	// Rack and Rail are set where nearly all of the loss is to or from one rack, or on one rail.
	Rack, Rail string
}

// Evidence is what speaks against a suspect, from the last two minutes at most.
type Evidence struct {
	// Flows counts the legs that cross it and lose packets, and CleanFlows those that cross it and lose none.
	Flows, CleanFlows int
	Lost              int
	// Hosts has those at either end of the lossy flows, in order.
	Hosts []string
}

// Link is one direction of a cable between two switches.
type Link struct {
	From, To  End
	LossRatio float64
	// Errors is how much the switches' counters for it have lately risen.
	Errors fabric.Errors
}

// End is one end of a link.
type End struct {
	Switch
	// Port is the switch's side of this very link. It is empty where no path shows it.
	Port paths.Hop
}

func (r *round) errorsAt(e element) fabric.Errors {
	if e.kind != link {
		return nil
	}
	return r.site.Errors(r.hops.values[e.at])
}

func (r *round) describeLink(e element, lossRatio float64) Link {
	from, to := r.routersOf(e)
	l := Link{From: End{Switch: r.describeSwitch(from)}, To: End{Switch: r.describeSwitch(to)}, LossRatio: lossRatio, Errors: r.errorsAt(e)}
	if e.kind != link {
		return l
	}
	l.To.Port = r.hops.values[e.at]
	l.From.Port = r.site.Sender(l.To.Port)
	if l.From.Port == "" {
		l.From.Port = r.hops.values[r.reverse(e)]
	}
	return l
}

// reverse returns the hop at which the same cable enters the other router. A trace never shows the port that a packet leaves by.
func (r *round) reverse(e element) id {
	if mate := r.routers.mate[e.at]; mate != noHop {
		return mate
	}
	from, to := r.routersOf(e)
	if from <= gapHop {
		return noHop
	}
	between := func(from, to id) (hops []id) {
		for _, i := range r.sidesOf(to).linksIn {
			other := r.element(i)
			if sender, _ := r.routersOf(other); sender == from && other.kind == link {
				hops = append(hops, other.at)
			}
		}
		return hops
	}
	if back := between(to, from); len(back) == 1 && len(between(from, to)) == 1 {
		return back[0]
	}
	return noHop
}

// add completes a suspect.
func (r *round) add(s Suspect, elements []index, v verdict, flows []*flow) {
	s.Cause, s.LossRatio, s.Since = v.cause(), v.ratio, r.now.Add(-v.age)
	var earlier time.Time
	for _, i := range elements {
		if since, named := r.named[r.element(i)]; named && (earlier.IsZero() || since.Before(earlier)) {
			earlier, s.Since = since, since
		}
	}
	for _, i := range elements {
		r.nowNamed[r.element(i)] = s.Since
		s.Evidence.CleanFlows = max(s.Evidence.CleanFlows, int(r.totals[i].flows)-len(r.unexplained(i)))
	}
	hosts, rails := map[string]bool{}, map[string]int32{}
	fromRacks, toRacks := map[string]int32{}, map[string]int32{}
	var hits int32
	for _, f := range flows {
		f.blamed = true
		from, to := f.pair.ends(f.Leg)
		sender, receiver := r.ports.values[from].Host, r.ports.values[to].Host
		hosts[sender], hosts[receiver] = true, true
		fromRacks[r.racks[sender]] += f.hits()
		toRacks[r.racks[receiver]] += f.hits()
		if own := r.verdicts[r.ports.values[f.pair.from]]; own != nil {
			rails[own.Rail] += f.hits()
		}
		hits += f.hits()
		s.Evidence.Lost += int(f.Lost)
	}
	s.Evidence.Flows, s.Evidence.Hosts = len(flows), slices.Sorted(maps.Keys(hosts))
	s.Rack = nearlyAll(fromRacks, hits)
	if s.Rack == "" {
		s.Rack = nearlyAll(toRacks, hits)
	}
	s.Rail = nearlyAll(rails, hits)
	r.suspects = append(r.suspects, s)
}

// nearlyAll returns the key that has nine tenths of a total, or "".
func nearlyAll(counts map[string]int32, total int32) string {
	for key, n := range counts {
		if 10*int64(n) >= 9*int64(total) {
			return key
		}
	}
	return ""
}
