package pairs

import (
	"net/netip"
	"strconv"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// labelValues is all that tells one pair's series from another's.
type labelValues struct {
	module, peer, scope string
	id                  spec.PortID
	ends                fabric.Ends
	tos                 spec.Opt[int]
}

// pairLabels holds a pair's label sets for as long as their values stay.
type pairLabels struct {
	values           labelValues
	pair, small, mtu labelSet
	clock            spec.Clock
	withClock        labelSet
	failures         map[failureKind]labelSet
}

type failureKind struct {
	reason spec.Reason
	side   spec.Side
}

func labelValuesOf(p *fabric.Pair) labelValues {
	v := labelValues{module: p.Module, peer: p.Peer, scope: string(p.Scope), id: p.Port}
	switch {
	case p.Spec.Transport == spec.RDSSocket:
		v.ends, v.tos = p.Ends, spec.Some(p.Spec.TOS.Value)
	case p.Spec.Transport.IsVerbs():
		v.ends = p.Ends
	}
	return v
}

func (v labelValues) build() pairLabels {
	tos := ""
	if v.tos.Set {
		tos = strconv.Itoa(v.tos.Value)
	}
	l := labels("module", v.module, "peer", v.peer, "scope", v.scope,
		"device", v.id.Device, "port", number(v.id.Number), "peer_device", v.ends.PeerPort.Device, "peer_port", number(v.ends.PeerPort.Number),
		"local", address(v.ends.Local), "remote", address(v.ends.Remote), "tos", tos)
	return pairLabels{values: v, pair: l, small: l.with("size", "small"), mtu: l.with("size", "mtu"), failures: map[failureKind]labelSet{}}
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

// collect is called inside the monitor's Inspect.
func (p *Pair) collect(out *metrics, values labelValues) {
	if p.labels.pair == nil || p.labels.values != values {
		p.labels = values.build()
	}
	s, l := p.state, p.labels.pair
	out.add(runs, l, float64(s.Runs))
	for _, f := range s.Failures {
		kind := failureKind{f.Reason, f.Side}
		if p.labels.failures[kind] == nil {
			p.labels.failures[kind] = l.with("reason", string(f.Reason), "side", string(f.Side))
		}
		out.add(failures, p.labels.failures[kind], float64(f.Count))
	}
	if s.HasVerdict() {
		out.flag(success, l, s.State == fabric.Passing)
	}
	if s.Unjudged != "" {
		out.add(unjudged, l, 1)
	}
	out.timings(roundTrip, l, &s.RTT)
	if s.Bandwidth.Set {
		out.add(bandwidth, l, s.Bandwidth.Value)
	}
	out.timestamp(lastRun, l, s.LastRun)
	if s.Pinged {
		p.collectPings(out)
	}
}

func (p *Pair) collectPings(out *metrics) {
	s, l := p.state, &p.labels
	out.add(pingsSent, l.small, float64(s.Small.Sent))
	out.add(pingsLost, l.small, float64(s.Small.Lost))
	// An RDS ping has one size and one path.
	if s.Spec.Transport == spec.UD {
		out.add(pingsSent, l.mtu, float64(s.Full.Sent))
		out.add(pingsLost, l.mtu, float64(s.Full.Lost))
		if s.PathsFailing.Set {
			out.add(pathsFailing, l.pair, float64(s.PathsFailing.Value))
		}
	}
	out.timings(hostDelay, l.pair, &s.HostDelay)
	if s.Clock != "" {
		if l.clock != s.Clock {
			l.clock, l.withClock = s.Clock, l.pair.with("clock", string(s.Clock))
		}
		out.add(clockInfo, l.withClock, 1)
	}
	rare := func(f *family, count uint64) {
		if count > 0 {
			out.add(f, l.pair, float64(count))
		}
	}
	rare(late, s.Late)
	rare(duplicate, s.Duplicate)
	rare(damaged, s.Damaged)
}
