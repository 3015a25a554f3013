package pairs

import (
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// peer is one listed name, and what its pairs have learnt together.
type peer struct {
	users
	target  spec.Target
	pairs   []*Pair
	told    string         // the host's own name
	reached spec.Opt[bool] // by the latest result that shows it either way

	labelled    string // the name in the two label sets, or "" when they must be built
	plain, info labelSet
}

func (p *peer) name() string {
	if p.told != "" {
		return p.told
	}
	return p.target.String()
}

func (p *peer) observe(r spec.Result, s spec.Spec) {
	if name := validText(r.Peer); name != "" && name != p.told {
		if p.told != "" { // another host has taken the address over
			for _, pair := range p.pairs {
				pair.counts = counts{}
			}
		}
		p.told = name
	}
	if r.Unreachable || showsLife(r, s) {
		p.reached = spec.Some(!r.Unreachable)
	}
}

// showsLife reports whether anything came back from the peer's host, if only a refusal.
func showsLife(r spec.Result, s spec.Spec) bool {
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

// reachable is true while pings are answered, whatever becomes of control calls.
func (p *peer) reachable() spec.Opt[bool] {
	if slices.ContainsFunc(p.pairs, func(pair *Pair) bool { return pair.answering }) {
		return spec.Some(true)
	}
	return p.reached
}

// collectPeers gives each name once. A host is reachable if it is by any of its listed names.
func (c *Collector) collectPeers(out *metrics, peers []*peer) {
	type host struct {
		first   *peer
		reached spec.Opt[bool]
	}
	hosts := map[string]host{}
	for _, p := range peers {
		name := p.name()
		h, seen := hosts[name]
		if !seen {
			h.first = p
		}
		if r := p.reachable(); r.Set && !h.reached.Value {
			h.reached = r
		}
		hosts[name] = h
	}
	for name, h := range hosts {
		p := h.first
		if p.labelled != name {
			p.labelled, p.plain, p.info = name, labels("peer", name), infoLabels(name, "peer_", c.mesh.PeerLabels[p.target])
		}
		out.add(peerInfo, p.info, 1)
		if h.reached.Set {
			out.flag(unreachable, p.plain, !h.reached.Value)
		}
	}
}
