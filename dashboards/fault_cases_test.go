package dashboards_test

import (
	"fmt"
	"strings"
	"time"
)

const (
	minute = time.Minute
	// onset is when most faults begin. promtool samples baselines at each evaluation, so there are some by then.
	onset = 2 * minute
)

var four = shape{hosts: 4, ports: 1}

func port(host int) string { return fmt.Sprintf("peer=h%d device=d0 port=1", host) }

func faultScenarios() []scenario {
	lost := func(pairs ...string) string {
		var text strings.Builder
		for _, pair := range pairs {
			from, to, _ := strings.Cut(pair, " ")
			fmt.Fprintf(&text, "%s d0 to %s d0, ping: loss 5%%\n", from, to)
		}
		return fmt.Sprintf("FabricSwitchLoss: %d pairs fail or lose pings, and no one port explains it: suspect a switch or a link between switches.\n%s", len(pairs), &text)
	}
	return []scenario{
		{name: "a port goes down, and loss is counted at its repair", shape: four, play: func(m *moment) {
			if m.during(onset, 5*minute) {
				m.down(1, 0)
				m.each(func(p *simPair) bool { return p.from == 1 }, func(p *simPair) { p.unreachable = true })
			}
			if m.now == 5*minute {
				m.each(at(1), losing(0.9))
			}
		}, checks: []check{quiet(onset).suspecting(port(1)), fire(4*minute, "FabricPortDown "+port(1)+": h1 d0/1 has been down for 2m 30s.").suspecting(port(1)),
			quiet(5 * minute), quiet(6 * minute), quiet(7 * minute), quiet(8 * minute).suspecting()}},
		{name: "a missed scrape ends no alert", shape: four, play: func(m *moment) {
			if m.after(minute) {
				m.down(1, 0)
			}
			m.unseen[1] = m.now == 3*minute
		}, checks: []check{fire(3*minute, "FabricPortDown "+port(1)+": h1 d0/1 has been down for 2m 30s.")}},
		{name: "one of eight ports vanishes, beside one never cabled", shape: shape{hosts: 2, ports: 8}, play: func(m *moment) {
			m.gauge(0, "fabric_port_up", "device=spare port=1", 0)
			m.gauge(0, "fabric_port_info", "device=spare port=1", 1)
			m.port[0][0].gone = m.after(onset)
			m.port[1][3].stuck = m.after(onset)
		}, checks: []check{quiet(90 * time.Second).suspecting(), fire(5*minute,
			"FabricPortVanished "+port(0)+": h0 d0/1 was active, and has been missing from its host for at least 2m 30s.",
			"FabricDeviceStuck peer=h1 device=d3: The files of h1 d3 have not been read in time for 3m.").suspecting(port(0))}},
		{name: "one sick prober", shape: four, play: func(m *moment) {
			if m.after(onset) {
				m.each(func(p *simPair) bool { return p.from == 2 }, silence)
			}
		}, checks: []check{fire(8*minute, "FabricPortSilent "+port(2)+": h2 d0/1 is active, and no ping is answered on 3 of its pairs.").suspecting(port(2))}},
		{name: "a host is powered off", shape: four, play: func(m *moment) {
			if m.after(onset) {
				m.powerOff(3)
			}
		}, checks: []check{fire(4*minute, "FabricHostUnreachable peer=h3: Nothing reaches h3 from 100% of the hosts that probe it.").suspecting()}},
		{name: "64 hosts with two faults at once", shape: shape{hosts: 64, ports: 1, rackSize: 8}, step: minute, play: func(m *moment) {
			m.each(at(9), losing(0.01))
			m.each(at(10), func(p *simPair) { p.mtu = 1 })
		}, checks: []check{fire(5*minute,
			"FabricPortLoss rack=r1 "+port(9)+": h9 d0/1 loses 1% of its pings, to most of its peers.",
			"FabricMTUBlackHole rack=r1 "+port(10)+": h10 d0/1 loses 100% of its pings of a full MTU, while small ones pass.").suspecting(port(9), port(10))}},
		{name: "a flow fails, a module fails, and a burst of loss passes", shape: shape{hosts: 16, ports: 1}, step: minute, play: func(m *moment) {
			m.each(at(0), func(p *simPair) { p.small, p.mtu, p.paths = 0.0625, 0.0625, 1 })
			if m.now == minute {
				m.each(at(5), losing(0.5))
			}
			for _, p := range m.pairs {
				m.gauge(p.from, "fabric_probe_success", m.pairLabels(p, "write_bw"), bit(p.to != 9))
			}
		}, checks: []check{fire(5*minute,
			"FabricPathsFailing "+port(0)+": h0 d0/1 loses some flows while others pass: 6.25% of its pings.",
			"FabricProbesFailing module=write_bw "+port(9)+": Module write_bw fails on 8 pairs of h9 d0/1.").suspecting(port(0), port(9))}},
		{name: "one payload is changed on each of a port's pairs", shape: four, step: minute, play: func(m *moment) {
			m.gauge(0, "fabric_probe_failures_total", m.pairLabels(m.pairs[0], "old")+" reason=corrupt", 4)
			for _, p := range m.pairs {
				m.gauge(p.from, "fabric_port_probe_failures_total", "device=d0 port=1 reason=corrupt", bit(m.after(onset) && p.from > 1))
				if m.after(onset) && p.from > 1 && p.to == 1 {
					m.gauge(p.from, "fabric_probe_failures_total", m.pairLabels(p, "ping")+" reason=corrupt", 1)
				}
			}
		}, checks: []check{quiet(minute), fire(onset, "FabricCorruptPayload "+port(1)+": A payload arrived changed on 2 of the pairs of h1 d0/1 within 15m."), quiet(18 * minute)}},
		{name: "loss that no port explains", shape: shape{hosts: 6, ports: 1}, step: minute, play: func(m *moment) {
			m.each(func(p *simPair) bool { return p.from+p.to == 5 && p.from < 2 }, losing(0.05))
		}, checks: []check{quiet(3 * minute), fire(6*minute, lost("h0 h5", "h1 h4")).suspecting()}},
		{name: "loss everywhere", shape: shape{hosts: 3, ports: 1}, step: minute, play: func(m *moment) { m.each(everywhere, losing(0.05)) },
			checks: []check{fire(6*minute, lost("h0 h1", "h0 h2", "h1 h0", "h1 h2", "h2 h0", "h2 h1")).suspecting()}},
		{name: "a rack loses its uplink", shape: shape{hosts: 20, ports: 1, rackSize: 4}, step: minute, play: func(m *moment) {
			m.each(func(p *simPair) bool { return (p.from < 4) != (p.to < 4) }, silence)
		}, checks: []check{fire(6*minute,
			"FabricRackFailing rack=r0 rail=rail0: In rack r0, 100% of the ports on rail rail0 are down, or fail or are slow to other racks.").suspecting()}},
		{name: "a rack loses power", shape: shape{hosts: 8, ports: 1, rackSize: 2}, step: minute, play: func(m *moment) {
			if m.after(minute) {
				m.powerOff(0)
				m.powerOff(1)
			}
		}, checks: []check{fire(3*minute,
			"FabricRackFailing rack=r0 rail=rail0: In rack r0, 100% of the ports on rail rail0 are down, or fail or are slow to other racks.",
			"FabricHostUnreachable rack=r0 peer=h0: Nothing reaches h0 from 100% of the hosts that probe it.",
			"FabricHostUnreachable rack=r0 peer=h1: Nothing reaches h1 from 100% of the hosts that probe it.")}},
		{name: "in racks of two, a port's only neighbour is not blamed", shape: shape{hosts: 8, ports: 1, rackSize: 2}, step: minute,
			play:   func(m *moment) { m.each(at(0), losing(0.05)) },
			checks: []check{fire(6*minute, "FabricPortLoss rack=r0 "+port(0)+": h0 d0/1 loses 5% of its pings, to most of its peers.").suspecting(port(0))}},
		{name: "all of a host's ports go down", shape: shape{hosts: 4, ports: 2}, play: func(m *moment) {
			if m.after(minute) {
				m.down(0, 0)
				m.down(0, 1)
			}
		}, checks: []check{fire(2*minute, "FabricHostFailing peer=h0: 100% of the ports of h0 are down or failing.",
			"FabricPortDown "+port(0)+": h0 d0/1 has been down for 1m 30s.", "FabricPortDown peer=h0 device=d1 port=1: h0 d1/1 has been down for 1m 30s.")}},
		{name: "odd hosts fail no join", shape: shape{hosts: 5, ports: 1}, step: minute, play: func(m *moment) {
			m.each(at(4), losing(0.05))
			// A second job scrapes h0, h1 has a twin in a rack, h2 has two names, and h3's port has two rails.
			for key := range m.samples {
				if value, ok := m.samples[key][m.index-1]; ok && strings.Contains(key, `job="fabric",instance="i0"`) {
					m.set(strings.Replace(key, `job="fabric"`, `job="again"`, 1), value)
				}
			}
			m.gauge(9, "fabric_host_info", "peer=h1 host_rack=r9", 1)
			m.gauge(9, "fabric_port_up", "device=d0 port=1", 1)
			m.gauge(9, "fabric_port_info", "device=d0 port=1 rail=other model=x", 1)
			m.gauge(9, "fabric_port_rate_bytes_per_second", "device=d0 port=1", 50e9)
			m.gauge(9, "fabric_device_pcie_width_lanes", "device=d0", 16)
			m.gauge(9, "fabric_port_transmit_bytes_total", "device=d0 port=1", 0)
			m.gauge(2, "fabric_host_info", "peer=h2 host_rack=r2", 1)
			m.gauge(3, "fabric_port_info", "device=d0 port=1 rail=other", 1)
		}, checks: []check{fire(5*minute, "FabricPortLoss "+port(4)+": h4 d0/1 loses 5% of its pings, to most of its peers.")}},
	}
}
