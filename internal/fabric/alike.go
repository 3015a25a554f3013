package fabric

import (
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Rails names the rail of each port of some hosts, such that a rail has at most one port of a host.
//
// A rail's own name does not serve where each port has a subnet to itself, or all share one. The port's name then does.
func Rails(reports []Report) map[Endpoint]string {
	hosts, ports := map[string]int{}, map[string]int{}
	for _, r := range reports {
		for i, v := range r.Ports {
			ports[v.Rail]++
			if !slices.ContainsFunc(r.Ports[:i], func(earlier PortVerdict) bool { return earlier.Rail == v.Rail }) {
				hosts[v.Rail]++
			}
		}
	}
	rails := map[Endpoint]string{}
	for _, r := range reports {
		for _, v := range r.Ports {
			name := v.Rail
			if name == "" || ports[name] != hosts[name] || 2*hosts[name] <= len(reports) {
				name = v.ID().String()
			}
			rails[EndpointAt(r.Host, v.ID())] = name
		}
	}
	return rails
}

func (v PortVerdict) port() spec.Port {
	return spec.Port{PortID: v.ID(), State: v.State, WasActive: v.State == spec.StateActive, Model: v.Model, Rate: v.Rate, MTU: v.MTU}
}

// JudgeAlike holds the ports of some hosts against each other, as a daemon holds its own against its peers'. It returns the
// fitness of each host. What a host's own expect declares is not compared. expected holds for the hosts that declare nothing.
func JudgeAlike(reports []Report, expected []Expectation) []Fitness {
	rails, onRail := Rails(reports), map[string][]spec.Port{}
	for _, r := range reports {
		for _, v := range r.Ports {
			if rail := rails[EndpointAt(r.Host, v.ID())]; v.State == spec.StateActive {
				onRail[rail] = append(onRail[rail], v.port())
			}
		}
	}
	all := make([]Fitness, len(reports))
	for i, r := range reports {
		var ports []spec.Port
		peers, own := Counterparts{}, expected
		for _, v := range r.Ports {
			ports, peers[v.ID()] = append(ports, v.port()), othersOf(onRail[rails[EndpointAt(r.Host, v.ID())]], v.port())
			if v.RateDeclared || v.MTUDeclared || r.ExpectedPorts > 0 {
				own = nil
			}
		}
		fit := JudgePorts(ports, 0, own, peers)
		for _, v := range r.Ports {
			if v.RateDeclared {
				delete(fit.Faults, v.ID())
			}
			usual := spec.Size(peers.usual(v.port(), func(p spec.Port) float64 { return float64(p.MTU) }))
			if _, named := fit.Faults[v.ID()]; !named && !v.MTUDeclared && fit.declared[v.ID()].MTU == 0 && v.MTU > 0 && v.MTU < usual {
				fit.Faults[v.ID()] = Fault{Cause: MTU, Direction: Both, MTU: v.MTU, ExpectedMTU: usual}
			}
		}
		all[i] = fit
	}
	return all
}

// othersOf returns a bounded and even choice of a rail's ports, without one that is like own.
func othersOf(rail []spec.Port, own spec.Port) (others []spec.Port) {
	const most = 32
	count := min(len(rail), most)
	for i := range count {
		others = append(others, rail[i*len(rail)/count])
	}
	if i := slices.IndexFunc(others, func(p spec.Port) bool { return p.Model == own.Model && p.Rate == own.Rate && p.MTU == own.MTU }); i >= 0 {
		others = slices.Delete(others, i, i+1)
	}
	return others
}

// UsualPorts returns, for each model of adapter, how many ports most of the hosts have that have any. It takes four such hosts.
func UsualPorts(reports []Report) map[string]int {
	counts := map[string][]int{}
	for _, r := range reports {
		for model, n := range r.PortsByModel() {
			counts[model] = append(counts[model], n)
		}
	}
	usual := map[string]int{}
	for model, list := range counts {
		if len(list) > leastCounterparts {
			usual[model] = lowerMedian(list)
		}
	}
	return usual
}

// PortsByModel counts those whose model is known.
func (r *Report) PortsByModel() map[string]int {
	counts := map[string]int{}
	for _, v := range r.Ports {
		if v.Model != "" {
			counts[v.Model]++
		}
	}
	return counts
}
