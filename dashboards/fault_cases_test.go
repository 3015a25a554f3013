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

// onRail is for the alerts that say on which rail the port is.
func onRail(host int) string { return port(host) + " rail=rail0" }

const since = "since 2027-01-04 09:00:00 UTC"

func downSince(host int) string {
	return fmt.Sprintf("%s: h%d d0/1 (rail rail0): down %s.", onRail(host), host, since)
}

func lossAt(host int) string {
	return fmt.Sprintf("%s: h%d d0/1 (rail rail0): 5%% of pings lost inbound %s.", onRail(host), host, since)
}

func unreachable(host, probers int) string {
	return fmt.Sprintf("peer=h%d: Nothing reaches h%[1]d from %d of the hosts that probe it.", host, probers)
}

const rackSummary = ": In rack r0, 100% of the ports on rail rail0 are down, or fail or are slow to other racks."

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
		{name: "a port goes down, a scrape is missed, and it is mended", shape: four, play: func(m *moment) {
			if m.during(onset, 4*minute) {
				m.down(1, 0)
				m.each(func(p *simPair) bool { return p.from == 1 }, func(p *simPair) { p.unreachable = true })
			}
			m.unseen[1] = m.now == 3*minute
		}, checks: []check{quiet(90 * time.Second).suspecting(), fire(onset, "FabricPortDown "+downSince(1)).suspecting(port(1)),
			fire(3*minute, "FabricPortDown "+downSince(1)), quiet(5 * minute).suspecting(), quiet(7 * minute)}},
		{name: "every cause that a daemon gives", shape: shape{hosts: 12, ports: 1}, play: func(m *moment) {
			m.judge(0, 0, "vanished", 0, "")
			m.judge(1, 0, "no_address", 0, "")
			m.judge(2, 0, "blocked", 0, "direction=out")
			m.judge(3, 0, "no_answer", 1, "direction=both")
			m.judge(4, 0, "mtu", 0.5, "direction=out")
			m.judge(5, 0, "mtu", 0, "")
			m.judge(6, 0, "paths", 0.0625, "direction=unknown")
			m.judge(7, 0, "light_loss", 0.001, "direction=in")
			m.judge(8, 0, "loss", 0.2, "direction=in bursts=4")
			m.judge(9, 0, "rate", 0.5, "")
			m.judge(10, 0, "failed", 0, "module=write_bw")
			m.judge(11, 0, "loss", 0.05, "direction=in shared_with=h0_d0/1")
		}, checks: []check{fire(0,
			"FabricPortVanished "+onRail(0)+": h0 d0/1 (rail rail0): missing from its host "+since+".",
			"FabricPortNoAddress "+onRail(1)+": h1 d0/1 (rail rail0): active, but without the address that probes use "+since+".",
			"FabricPortBlocked "+onRail(2)+": h2 d0/1 (rail rail0): active, but no send has completed "+since+".",
			"FabricPortSilent "+onRail(3)+": h3 d0/1 (rail rail0): active, but all pings lost both ways "+since+".",
			"FabricMTUBlackHole "+onRail(4)+": h4 d0/1 (rail rail0): 50% of pings lost outbound "+since+". Only those of a full MTU are lost.",
			"FabricMTUBlackHole "+onRail(5)+": h5 d0/1 (rail rail0): a smaller MTU than expected "+since+".",
			"FabricPathsFailing "+onRail(6)+": h6 d0/1 (rail rail0): 6.25% of pings lost "+since+". Some flows are lost, while others pass.",
			"FabricPortLightLoss "+onRail(7)+": h7 d0/1 (rail rail0): 0.1% of pings lost inbound "+since+".",
			"FabricPortBursts "+onRail(8)+": h8 d0/1 (rail rail0): pings lost inbound in 4 bursts "+since+", lately 20%.",
			"FabricPortRateLow "+onRail(9)+": h9 d0/1 (rail rail0): at 50% of the expected rate "+since+".",
			"FabricProbesFailing module=write_bw "+onRail(10)+": h10 d0/1 (rail rail0): module write_bw has failed with most peers "+since+".",
			"FabricPortLoss "+lossAt(11)+" Its only peer, h0 d0/1, may be the cause.")}},
		{name: "blackouts", shape: four, play: func(m *moment) {
			if m.now == 0 {
				m.judge(2, 0, "no_answer", 1, "")
			}
			for h, length := range []float64{3, 8, 40} {
				m.gauge(h, "fabric_alarm_blackout_seconds", m.about(h, 0)+began+" direction=in", length)
			}
		}, checks: []check{fire(2*minute, "FabricPortBlackout "+onRail(1)+": h1 d0/1 (rail rail0): all pings lost inbound for 8s, from 2027-01-04 09:00:00 UTC.")}},
		{name: "peers speak for an old daemon and for one that is not scraped", shape: shape{hosts: 12, ports: 1}, play: func(m *moment) {
			m.old[1], m.unseen[2] = true, m.after(minute)
			if m.after(onset) {
				m.lose(1, "loss", 0.05)
				m.lose(2, "loss", 0.05)
			}
			m.gauge(0, "fabric_alarm_peer_port_fault", m.about(1, 0)+"cause=paths prober=h0", 0.3)
			// One witness is not enough, and a host that is scraped knows best.
			m.gauge(0, "fabric_alarm_peer_port_fault", m.about(30, 0)+"cause=loss prober=h0", 0.05)
			for h := range 3 {
				m.gauge(5+h, "fabric_alarm_peer_port_fault", fmt.Sprint(m.about(9, 0), "cause=loss prober=h", 5+h), 0.05)
			}
		}, checks: []check{fire(3*minute,
			"FabricPortLoss "+lossAt(1)+" Its peers report this.", "FabricPortLoss "+lossAt(2)+" Its peers report this.",
			"FabricExporterTooOld peer=h1: The exporter of h1 is too old for these rules, so only its peers can report on its ports.").suspecting(port(1),
			port(2))}},
		{name: "a reboot loses one adapter and one link, while another link trains", shape: shape{hosts: 2, ports: 4}, step: 45 * time.Second, play: func(m *moment) {
			m.gauge(0, "fabric_port_up", "device=spare port=1", 0)
			m.gauge(0, "fabric_port_info", "device=spare port=1", 1)
			m.unseen[0] = m.during(minute, onset)
			m.port[0][0].gone, m.port[0][1].up, m.port[0][2].up = m.after(onset), !m.after(onset), !m.during(onset, 4*minute)
			m.port[1][3].stuck = m.after(onset)
		}, checks: []check{quiet(225 * time.Second).suspecting(), fire(6*minute,
			"FabricPortVanished "+onRail(0)+": h0 d0/1 (rail rail0): missing from its host for at least 4m 30s.",
			"FabricPortDown peer=h0 device=d1 port=1 rail=rail1: h0 d1/1 (rail rail1): down for at least 4m 30s.",
			"FabricDeviceStuck peer=h1 device=d3: The files of h1 d3 have not been read in time for 3m.")}},
		{name: "a host is powered off, and one list has a retired peer", shape: four, play: func(m *moment) {
			if m.after(onset) {
				m.powerOff(3)
			}
			m.gauge(0, "fabric_alarm_peer_unreachable", "peer=retired prober=h0", 1)
		}, checks: []check{fire(3*minute, "FabricHostUnreachable "+unreachable(3, 3),
			"FabricPeerListStale peer=h0: h0 cannot reach 1 host of its list, which no other host misses and Prometheus does not scrape.").suspecting()}},
		{name: "a module over TCP fails with one host", shape: shape{hosts: 6, ports: 1}, step: minute, play: func(m *moment) {
			m.each(at(2), func(p *simPair) {
				m.gauge(p.from, "fabric_probe_fault", fmt.Sprintf("module=tcp cause=failed prober=h%d peer=h%d", p.from, p.to), 1)
			})
		}, checks: []check{fire(5*minute, "FabricProbesFailing module=tcp peer=h2: h2: module tcp has failed with most peers.")}},
		{name: "payloads are changed, and later the racks are labelled", shape: shape{hosts: 4, ports: 1}, step: minute, play: func(m *moment) {
			if m.after(19 * minute) {
				m.rack = func(int) string { return "new" }
			}
			for _, p := range m.pairs {
				if m.after(onset) && p.from > 1 && p.to == 1 {
					m.gauge(p.from, "fabric_probe_last_corrupt_timestamp_seconds", fmt.Sprint(m.pairLabels(p, "ping"), " prober=h", p.from), onset.Seconds())
				}
			}
		}, checks: []check{quiet(minute), fire(onset+minute,
			"FabricCorruptPayload "+port(1)+": h1 d0/1: a payload arrived corrupted on 2 of its pairs within 15m."),
			quiet(18 * minute), quiet(20 * minute)}},
		{name: "a rack label and a direction change during a fault", shape: four, play: func(m *moment) {
			m.lose(1, "loss", 0.05)
			m.rack = func(h int) string { return fmt.Sprint("r", h, "-", bit(m.after(onset))) }
			if !m.after(onset) {
				m.port[1][0].alarm = "direction=both"
			}
		}, checks: []check{fire(4*minute, "FabricPortLoss rack=r1-1 "+lossAt(1))}},
		{name: "loss that no port explains", shape: shape{hosts: 6, ports: 1}, step: minute, play: func(m *moment) {
			m.each(func(p *simPair) bool { return p.from+p.to == 5 && p.from < 2 }, losing(0.05))
		}, checks: []check{quiet(2 * minute), fire(4*minute, lost("h0 h5", "h1 h4")).suspecting()}},
		{name: "a lossy port explains its pairs", shape: four, step: minute, play: func(m *moment) { m.lose(0, "loss", 0.05) },
			checks: []check{fire(5*minute, "FabricPortLoss "+lossAt(0)).suspecting(port(0))}},
		{name: "a rack loses its uplink", shape: shape{hosts: 20, ports: 1, rackSize: 4}, step: minute, play: func(m *moment) {
			m.each(func(p *simPair) bool { return (p.from < 4) != (p.to < 4) }, silence)
		}, checks: []check{fire(6*minute, "FabricRackFailing rack=r0 rail=rail0"+rackSummary).suspecting()}},
		{name: "a rack loses power", shape: shape{hosts: 8, ports: 1, rackSize: 2}, step: minute, play: func(m *moment) {
			if m.after(onset) {
				m.powerOff(0)
				m.powerOff(1)
			}
		}, checks: []check{fire(3*minute, "FabricRackFailing extent=hosts rack=r0 rail=rail0"+rackSummary,
			"FabricHostUnreachable rack=r0 "+unreachable(0, 3), "FabricHostUnreachable rack=r0 "+unreachable(1, 3))}},
		{name: "a rack loses one rail, and one port of another", shape: shape{hosts: 4, ports: 2, rackSize: 2}, step: minute, play: func(m *moment) {
			if m.after(onset) {
				m.down(0, 0)
				m.down(1, 0)
				m.down(1, 1)
			}
		}, checks: []check{fire(3*minute, "FabricRackFailing rack=r0 rail=rail0"+rackSummary,
			"FabricHostFailing peer=h1 rack=r0: 100% of the ports of h1 are down or failing.",
			"FabricPortDown rack=r0 "+downSince(0), "FabricPortDown rack=r0 "+downSince(1),
			"FabricPortDown peer=h1 device=d1 port=1 rack=r0 rail=rail1: h1 d1/1 (rail rail1): down "+since+".")}},
		{name: "hosts in maintenance are broken and shut down, until the deadline", shape: shape{hosts: 12, ports: 1, rackSize: 4}, step: minute, play: func(m *moment) {
			m.gauge(5, "fabric_alarm_maintenance", "peer=h1", 0) // by their labels
			m.gauge(5, "fabric_alarm_maintenance", "peer=h2", 0)
			if m.now == minute {
				m.down(0, 0)
			}
			for h := range 3 {
				if m.after(onset) {
					m.powerOff(h)
				}
			}
			m.gauge(0, "fabric_alarm_maintenance", "peer=h0", (9 * minute).Seconds())
		}, checks: []check{quiet(minute), quiet(3 * minute), quiet(8 * minute), fire(9*minute,
			"FabricHostUnreachable rack=r0 "+unreachable(0, 3),
			"FabricExporterDown instance=i0 peer=h0 rack=r0: The exporter of h0 at i0 has not been scraped for 3m.",
			"FabricPairsUntested peer=h0 rack=r0 reason=agent_unreachable: 3 pairs of h0 cannot be tested: agent_unreachable.")}},
		{name: "a host dies soon after its maintenance was ended by hand", shape: four, step: minute, play: func(m *moment) {
			if !m.after(onset) {
				m.gauge(0, "fabric_alarm_maintenance", "peer=h0", time.Hour.Seconds())
			}
			if m.after(4 * minute) {
				m.powerOff(0)
			}
		}, checks: []check{fire(5*minute, "FabricHostUnreachable "+unreachable(0, 3))}},
		{name: "odd hosts fail no join", shape: shape{hosts: 5, ports: 1}, step: minute, play: func(m *moment) {
			m.lose(4, "loss", 0.05)
			// h1 has a twin in a rack, h2 has two names, and h3's port has two rails.
			m.gauge(9, "fabric_host_info", "peer=h1 host_rack=r9", 1)
			m.gauge(9, "fabric_port_up", "device=d0 port=1", 1)
			m.gauge(9, "fabric_port_info", "device=d0 port=1 rail=other model=x", 1)
			m.gauge(9, "fabric_port_rate_bytes_per_second", "device=d0 port=1", 50e9)
			m.gauge(9, "fabric_device_pcie_width_lanes", "device=d0", 16)
			m.gauge(9, "fabric_port_transmit_bytes_total", "device=d0 port=1", 0)
			m.gauge(2, "fabric_host_info", "peer=h2 host_rack=r2", 1)
			m.gauge(3, "fabric_port_info", "device=d0 port=1 rail=other", 1)
		}, checks: []check{fire(5*minute, "FabricPortLoss "+lossAt(4))}},
	}
}
