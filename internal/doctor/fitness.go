package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// checkFitness holds the ports against expect and against their peers, with the judgement that the daemon uses.
func (e *exam) checkFitness(ctx context.Context) {
	counted := slices.DeleteFunc(slices.Clone(e.ports), func(p spec.Port) bool { return p.LeftOut != "" && p.LeftOut != spec.NeverCabled })
	fit := fabric.JudgePorts(counted, 0, e.config.Expectations(e.listing.OwnLabels()), e.counterparts(ctx))
	for _, p := range e.ports {
		f, found := fit.Faults[p.PortID]
		switch {
		case !found:
		case f.Cause == fabric.Rate:
			norm := "its peers of the same model run at"
			if f.Declared {
				norm = `"expect" calls for`
			}
			e.add(Fix, "rate", p.String(), "%s runs at %s, and %s %s.", p.PortID, phrase.Bandwidth(f.Rate), norm, phrase.Bandwidth(f.ExpectedRate)).
				Fix = `Reseat or replace its cable, and check the speed of its switch port. If that rate is intended, declare it under "expect".`
		case f.Cause == fabric.MTU:
			e.add(Fix, "mtu", p.String(), `%s has an MTU of %d, and "expect" calls for %d.`, p.PortID, f.MTU, f.ExpectedMTU).
				Fix = raiseMTU(p, e.facts(p.PortID).Netdev.Name, f.ExpectedMTU)
		case f.Cause == fabric.NoAnswer:
			e.add(Fix, "expect", p.String(), `%s reaches no other host, and "expect" calls for it.`, p.PortID).Fix = "Check its cable and its switch port."
		default:
			e.add(Fix, "expect", p.String(), `%s is not active, and "expect" calls for it.`, p.PortID).Fix = "Check its cable and its switch port."
		}
	}
	met := fmt.Sprintf(`This host has %d of the %s that "expect" calls for.`, fit.Expected-fit.Missing, count(fit.Expected, "port"))
	switch {
	case fit.Missing > 0:
		e.add(Fix, "expect", "", "%s", met).Fix = "Fix the ports named above. For an adapter that is missing, look at `lspci` and `dmesg`."
	case fit.Expected > 0:
		e.add(OK, "expect", "", "%s", met)
	}
}

// counterparts returns the ports of the listed peers that this host's would be paired with.
func (e *exam) counterparts(ctx context.Context) fabric.Counterparts {
	found := fabric.Counterparts{}
	for _, host := range e.peers {
		for _, p := range e.ports {
			// A route that fails later on has still chosen its ports.
			route, _, _ := e.agent.Route(ctx, e.from(p), host)
			if other, paired := find(host.Ports, spec.PortID{Device: route.PeerDevice, Number: route.PeerPort}); paired {
				found[p.PortID] = append(found[p.PortID], other)
			}
		}
	}
	return found
}
