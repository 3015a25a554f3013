package links

import (
	"math/bits"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// withProbers returns the fresh reports with what [fabric.Blame] needs of their pairs: those to ports that some host finds failing.
func (r *round) withProbers() (reports []fabric.Report) {
	accused := map[id]bool{}
	for _, h := range r.hosts {
		for _, f := range h.verdicts.PeerFaults {
			accused[r.ports.ids[f.Endpoint]] = true
		}
	}
	for _, h := range r.hosts {
		if !h.fresh {
			continue
		}
		report := h.verdicts
		add := func(own, peer fabric.Endpoint, state fabric.State) {
			report.Pairs = append(report.Pairs, fabric.PairReport{
				Device: own.Device, Port: own.Port, Peer: peer.Host, PeerDevice: peer.Device, PeerPort: peer.Port, State: state,
			})
		}
		for _, f := range report.PeerFaults {
			add(fabric.EndpointAt(report.Host, f.SeenFrom), f.Endpoint, fabric.Failing)
		}
		for _, p := range h.pairs {
			if p.rate > 0 && accused[p.to] {
				add(r.ports.values[p.from], r.ports.values[p.to], fabric.Passing)
			}
		}
		reports = append(reports, report)
	}
	return reports
}

// onlyLoss reports whether lost packets are all that speaks against a port. A link between switches could then be the cause.
func (r *round) onlyLoss(s fabric.Suspect) bool {
	switch s.Cause {
	case fabric.NoAnswer, fabric.Paths, fabric.Loss, fabric.LightLoss, fabric.MTU:
		v := r.verdicts[s.Ports[0]]
		return s.ExpectedMTU == 0 && (v == nil || !v.Errors.ShowBadSignal())
	}
	return false
}

// excuse notes the ports at fault, and sets aside the flows of those that pass no packets for a reason of their own.
func (r *round) excuse(suspects []fabric.Suspect) {
	for _, s := range suspects {
		if len(s.Ports) > 1 {
			continue
		}
		switch s.Cause {
		case fabric.Vanished, fabric.Down, fabric.NoAddress, fabric.Blocked:
			r.setExplained(r.flowsAt(s.Ports[0]), true)
		case fabric.NoAnswer, fabric.Paths, fabric.Loss, fabric.LightLoss, fabric.MTU:
			r.atFault[s.Ports[0]] = true
		}
	}
}

// flowsAt returns those that start or end at a port, and have lost something.
func (r *round) flowsAt(port fabric.Endpoint) (flows []*flow) {
	n := r.ports.ids[port]
	for _, i := range slices.Concat(r.flowsOf(r.portIndex(n, portOut)), r.flowsOf(r.portIndex(n, portIn))) {
		flows = append(flows, &r.flows[i])
	}
	return flows
}

// explainPorts parts the suspected ports whose loss is mostly that of a named link from the others.
// A host cannot see that its loss is all on one uplink, and may blame its port.
func (r *round) explainPorts(suspects []fabric.Suspect) (remaining []fabric.Suspect, explained []fabric.Endpoint) {
	for _, s := range suspects {
		if len(r.suspects) > 0 && r.onlyLoss(s) && r.behindSuspect(s) {
			explained = append(explained, s.Ports...)
		} else {
			remaining = append(remaining, s)
		}
	}
	slices.SortFunc(explained, fabric.Endpoint.Compare)
	return remaining, slices.Compact(explained)
}

func (r *round) behindSuspect(s fabric.Suspect) bool {
	const most = 0.7
	since := uint32(1)<<min(max(r.now.Sub(s.Since)/paths.Slice, paths.RecentSlices), paths.Slices) - 1
	var all, behind int
	for _, f := range r.flowsAt(s.Ports[0]) {
		hits := bits.OnesCount32(f.Slices & since)
		all += hits
		if f.blamed || slices.ContainsFunc(r.allElementsOf(f)[portsOfFlow:], r.isNamed) {
			behind += hits
		}
	}
	return all > 0 && float64(behind) >= most*float64(all)
}

func (r *round) isNamed(i index) bool {
	_, named := r.nowNamed[r.element(i)]
	return named
}
