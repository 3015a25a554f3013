package fabric

import (
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// peerHost is one listed name, and what its pairs have learnt together.
type peerHost struct {
	pairs   []*Pair
	told    string         // the host's own name
	reached spec.Opt[bool] // by the latest result that shows it either way
}

func (h *peerHost) observe(r *spec.Result, s *spec.Spec) {
	if name := ValidText(r.Peer); name != "" && name != h.told {
		for _, p := range h.pairs {
			if h.told != "" { // another host has taken the address over
				p.Counts, p.hasPassed = Counts{}, false
			}
			p.Peer = name
		}
		h.told = name
	}
	if r.Unreachable || showsLife(r, s) {
		h.reached = spec.Some(!r.Unreachable)
	}
}

// showsLife reports whether anything came back from the peer's host, if only a refusal.
func showsLife(r *spec.Result, s *spec.Spec) bool {
	switch f := r.Failure; {
	case r.RTT != nil:
		return true
	case r.Pings != nil || s.Test == spec.Ping && s.Transport == spec.RDSSocket:
		// A verdict of pings may rest on old replies, and an RDS ping asks no agent.
		return r.Pings != nil && r.Pings.MTU.Sent > r.Pings.MTU.Lost || s.Transport == spec.UD && f != nil && f.Reason == spec.NoAnswer
	case f == nil || f.Reason == spec.AgentUnreachable:
		return true
	default:
		return f.Reason != spec.Resolve && f.Side != spec.SideLocal
	}
}

// Reachable says whether anything reaches the pair's peer, by any of its pairs. It is true while
// pings are answered, whatever becomes of control calls.
func (p *Pair) Reachable() spec.Opt[bool] {
	if slices.ContainsFunc(p.host.pairs, func(other *Pair) bool { return other.answering }) {
		return spec.Some(true)
	}
	return p.host.reached
}
