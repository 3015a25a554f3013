package pairs

import (
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// peerLabels holds a peer's label sets for as long as its name stays.
type peerLabels struct {
	name        string
	plain, info labelSet
}

// collectPeers gives each name once. A host is reachable if it is by any of its listed names.
func (c *Collector) collectPeers(out *metrics, pairs []*fabric.Pair) {
	type host struct {
		first   spec.Target
		reached spec.Opt[bool]
	}
	hosts := map[string]host{}
	for _, p := range pairs {
		h, seen := hosts[p.Peer]
		if !seen {
			h.first = p.Target
		}
		if !h.reached.Value {
			if r := p.Reachable(); r.Set {
				h.reached = r
			}
		}
		hosts[p.Peer] = h
	}
	known := make(map[spec.Target]*peerLabels, len(hosts))
	for name, h := range hosts {
		l := c.peers[h.first]
		if l == nil || l.name != name {
			l = &peerLabels{name, labels("peer", name), infoLabels(name, "peer_", c.mesh.PeerLabels[h.first])}
		}
		known[h.first] = l
		out.add(peerInfo, l.info, 1)
		if h.reached.Set {
			out.flag(unreachable, l.plain, !h.reached.Value)
		}
	}
	c.peers = known
}
