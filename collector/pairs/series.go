package pairs

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// labelValues is all that tells one pair's series from another's.
type labelValues struct {
	module, peer, scope string
	id                  spec.PortID
	ends                ends
	tos                 spec.Opt[int]
}

// pairLabels holds a pair's label sets for as long as their values stay.
type pairLabels struct {
	values           labelValues
	pair, small, mtu labelSet
	clock            spec.Clock
	withClock        labelSet
}

func (p *Pair) labelValues() labelValues {
	mesh := &p.collector.mesh
	v := labelValues{module: p.module, peer: p.peer.name(), id: p.id}
	switch {
	case p.spec.Transport == spec.RDSSocket:
		v.ends, v.tos = p.ends, spec.Some(p.spec.TOS.Value)
	case p.spec.Transport.IsVerbs():
		v.ends = p.ends
	}
	if here, there := mesh.HostLabels["rack"], mesh.PeerLabels[p.peer.target]["rack"]; here != "" && there != "" {
		v.scope = "cross_rack"
		if strings.EqualFold(here, there) {
			v.scope = "rack"
		}
	}
	return v
}

func (v labelValues) build() pairLabels {
	tos := ""
	if v.tos.Set {
		tos = strconv.Itoa(v.tos.Value)
	}
	l := labels("module", v.module, "peer", v.peer, "scope", v.scope,
		"device", v.id.Device, "port", number(v.id.Number), "peer_device", v.ends.peerDevice, "peer_port", number(v.ends.peerPort),
		"local", address(v.ends.local), "remote", address(v.ends.remote), "tos", tos)
	return pairLabels{values: v, pair: l, small: l.with("size", "small"), mtu: l.with("size", "mtu")}
}

// number gives no value for 0, which means not known.
func number(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func address(a netip.Addr) string {
	if !a.IsValid() {
		return ""
	}
	return a.String()
}

func (p *Pair) collect(out *metrics, values labelValues) {
	stale := p.labels.pair == nil || p.labels.values != values
	if stale {
		p.labels = values.build()
	}
	l := p.labels.pair
	out.add(runs, l, float64(p.runs))
	for i := range p.failures {
		f := &p.failures[i]
		if stale || f.labels == nil {
			f.labels = l.with("reason", string(f.reason), "side", string(f.side))
		}
		out.add(failures, f.labels, float64(f.count))
	}
	if p.passed.Set {
		out.flag(success, l, p.passed.Value)
	}
	if p.unjudged {
		out.add(unjudged, l, 1)
	}
	p.rtt.collect(out, roundTrip, l)
	if p.bandwidth.Set {
		out.add(bandwidth, l, p.bandwidth.Value)
	}
	if !p.lastRun.IsZero() {
		out.add(lastRun, l, float64(p.lastRun.UnixMilli())/1e3)
	}
	if p.pinged {
		p.collectPings(out)
	}
}

func (p *Pair) collectPings(out *metrics) {
	l := &p.labels
	out.add(pingsSent, l.small, float64(p.small.Sent))
	out.add(pingsLost, l.small, float64(p.small.Lost))
	// An RDS ping has one size and one path.
	if p.spec.Transport == spec.UD {
		out.add(pingsSent, l.mtu, float64(p.mtu.Sent))
		out.add(pingsLost, l.mtu, float64(p.mtu.Lost))
		if p.pathsFailing.Set {
			out.add(pathsFailing, l.pair, float64(p.pathsFailing.Value))
		}
	}
	p.hostDelay.collect(out, hostDelay, l.pair)
	if p.clock != "" {
		if l.clock != p.clock {
			l.clock, l.withClock = p.clock, l.pair.with("clock", string(p.clock))
		}
		out.add(clockInfo, l.withClock, 1)
	}
	rare := func(f *family, count uint64) {
		if count > 0 {
			out.add(f, l.pair, float64(count))
		}
	}
	rare(late, p.late)
	rare(duplicate, p.duplicate)
	rare(damaged, p.damaged)
}
