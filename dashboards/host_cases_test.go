package dashboards_test

import (
	"fmt"
	"time"
)

const first = "device=d0 port=1"

func portScenarios() []scenario {
	return []scenario{
		{name: "flaps between scrapes, and a reboot", shape: four, step: minute, play: func(m *moment) {
			m.gauge(0, "fabric_port_link_downs_total", first, 7+3*bit(m.after(16*minute)))
			m.gauge(1, "fabric_port_link_downs_total", first, 9-6*bit(m.after(16*minute)))
			m.gauge(2, "fabric_port_events_total", first+" event=down", 4*bit(m.after(16*minute)))
			m.gauge(3, "fabric_port_events_total", first+" event=down", bit(m.after(16*minute)))
		}, checks: []check{quiet(15 * minute), fire(17*minute,
			"FabricPortFlapping "+port(0)+": h0 d0/1: went down 3 times within 15m.", "FabricPortFlapping "+port(2)+": h2 d0/1: went down 4 times within 15m."),
			quiet(32 * minute)}},
		{name: "links degrade", shape: shape{hosts: 6, ports: 1}, play: func(m *moment) {
			m.port[5][0].rate, m.port[5][0].lanes = 25e9, 8 // it was always so
			if m.after(onset) {
				m.port[0][0].rate, m.port[1][0].lanes = 25e9, 4
			}
			m.counter(2, "fabric_port_physical_errors_total", first, 2*bit(m.after(onset)))
			m.counter(2, "fabric_port_receive_errors_total", first, bit(m.after(onset)))
			m.counter(3, "fabric_port_receive_errors_total", first, bit(m.after(onset)))
			m.gauge(4, "fabric_port_physical_errors_total", first, 900+50*bit(m.after(onset)))
			m.gauge(5, "fabric_alarm_port_unjudged", m.about(5, 0), 1)
			m.gauge(5, "fabric_host_missing_ports", "", 2)
			if m.during(onset, 4*minute) { // its links are still training
				m.gauge(4, "fabric_alarm_port_unjudged", m.about(4, 0), 1)
				m.gauge(4, "fabric_host_missing_ports", "", 1)
			}
		}, checks: []check{fire(5*minute,
			"FabricPortUnjudged "+onRail(5)+": h5 d0/1 (rail rail0): no verdict for 3m, so nothing shows that it passes packets.",
			"FabricPortsMissing peer=h5: For 3m, h5 has lacked 2 of the ports that its configuration expects, or has had them at a lower rate or MTU.",
			"FabricPortRateLow "+onRail(0)+": h0 d0/1 (rail rail0): at 50% of the rate that it had.",
			"FabricPCIeWidthLow peer=h1 device=d0: h1 d0 has 25% of the PCIe lanes that it had.",
			"FabricPhysicalErrors "+port(2)+": h2 d0/1: damaged symbols or packets keep arriving, 120.0 a minute.",
			"FabricPhysicalErrors "+port(3)+": h3 d0/1: damaged symbols or packets keep arriving, 60.0 a minute.")}},
		{name: "a link shows a higher rate for a moment", shape: shape{hosts: 2, ports: 1}, step: minute, play: func(m *moment) {
			m.port[0][0].rate = 50e9 + 50e9*bit(m.now == 20*minute) // when the baseline takes its sample
		}, checks: []check{quiet(26 * minute)}},
		{name: "pauses under load, and two storms", shape: four, play: func(m *moment) {
			for h := range m.hosts {
				m.port[h][0].load = 0.9
				m.counter(h, "fabric_port_all_pause_frames_total", first, 5000)
				m.counter(h, "fabric_port_all_paused_seconds_total", first, 0.6)
				m.counter(h, "fabric_port_ecn_marked_packets_total", first, 1e5)
				m.gauge(h, "fabric_port_pause_storm_errors_total", first, bit(h == 0 && m.after(4*minute)))
			}
			if m.after(4 * minute) {
				m.lose(1, "loss", 0.05)
			}
		}, checks: []check{quiet(210 * time.Second), fire(5*minute,
			"FabricPortLoss "+lossAt(1),
			"FabricPauseStorm "+port(0)+": h0 d0/1: a pause storm, with 5000 pause frames a second.",
			"FabricPauseStorm "+port(1)+": h1 d0/1: a pause storm, with 5000 pause frames a second.")}},
	}
}

func speedScenarios() []scenario {
	const hour = time.Hour
	slower := func(times float64) func(*simPair) {
		return func(p *simPair) { p.rtt, p.bandwidth = p.rtt*times, p.bandwidth/times }
	}
	slow := func(alert, module string, host int, words string) string {
		return fmt.Sprintf("Fabric%s module=%s %s: h%d d0/1: it %s", alert, module, port(host), host, words)
	}
	both := []string{
		slow("LatencyRegression", "ping", 1, "has slowed. In module ping, round trips take 2.0 times as long as they used to."),
		slow("LatencyOutlier", "ping", 1, "is slow. In module ping, round trips take 2.0 times as long as on comparable ports."),
		slow("BandwidthRegression", "write_bw", 2, "has slowed. In module write_bw, transfers take 4.0 times as long as they used to."),
		slow("BandwidthOutlier", "write_bw", 2, "is slow. In module write_bw, transfers take 4.0 times as long as on comparable ports."),
	}
	return []scenario{
		{name: "regressions after two hours of history last for over a day", shape: four, step: 20 * minute, play: func(m *moment) {
			if m.during(2*hour, 28*hour) {
				m.each(at(1), func(p *simPair) { p.rtt *= 2 })
				m.each(func(p *simPair) bool { return p.to == 2 }, func(p *simPair) { p.bandwidth /= 4 })
			}
			m.measureBandwidth()
		}, checks: []check{quiet(2 * hour), fire(140*minute, both...), fire(27*hour, both...), quiet(28 * hour)}},
		{name: "a port that was always slow, and one of a slower kind", shape: shape{hosts: 6, ports: 1}, step: 5 * minute, play: func(m *moment) {
			m.each(at(1), func(p *simPair) { p.rtt *= 2 })
			m.port[3][0].rate = 12.5e9
			m.each(at(3), slower(4))
			m.measureBandwidth()
		}, checks: []check{fire(30*minute, both[1]).suspecting(port(1))}},
		{name: "a job slows two ports, and an idle one's probes of them", shape: four, step: minute, play: func(m *moment) {
			if m.after(4 * minute) {
				m.port[0][0].load, m.port[1][0].load = 0.9, 0.9
				m.each(func(p *simPair) bool { return p.from < 2 || p.to < 2 }, slower(5))
			}
			m.measureBandwidth()
		}, checks: []check{quiet(21 * minute).suspecting()}},
		{name: "a job's ports do not tell their peers of its load", shape: shape{hosts: 6, ports: 1}, step: minute, play: func(m *moment) {
			for h := range 3 {
				m.counter(h, "fabric_port_receive_bytes_total", first, 45e9*bit(m.after(4*minute)))
			}
			if m.after(4 * minute) {
				m.each(func(p *simPair) bool { return at(5)(p) && min(p.from, p.to) < 3 }, func(p *simPair) { p.bandwidth /= 2 })
			}
			m.measureBandwidth()
		}, checks: []check{quiet(24 * minute).suspecting()}},
		{name: "the whole fleet slows", shape: four, step: 10 * minute, play: func(m *moment) {
			if m.after(hour) {
				m.each(everywhere, slower(3))
			}
			m.measureBandwidth()
		}, checks: []check{quiet(90 * minute), fire(2*hour,
			"FabricFleetLatencyRegression module=ping: Most ports have slowed. In module ping, round trips take 3.0 times as long as they used to.",
			"FabricFleetBandwidthRegression module=write_bw: Most ports have slowed. In module write_bw, transfers take 3.0 times as long as they used to.").suspecting()}},
	}
}

func rdsScenarios() []scenario {
	link := func(from, to int) string { return fmt.Sprintf("local=192.0.2.%d remote=192.0.2.%d tos=0", from, to) }
	// connect joins every two hosts, and each to the host 99, which was retired long ago and is still being dialled.
	connect := func(m *moment, up func(from, to int) bool) {
		for _, p := range m.pairs {
			m.gauge(p.from, "fabric_rds_connection_up", link(p.from, p.to), bit(up(p.from, p.to)))
		}
		for h := range m.hosts {
			m.gauge(h, "fabric_rds_connection_up", link(h, 99), 0)
			m.gauge(h, "fabric_rds_queue_messages", link(h, 99)+" queue=send", 12)
			m.counter(h, "fabric_rds_stat_total", "stat=conn_reset", 1)
		}
	}
	// resetThrice counts five resets, in three minutes in a row.
	resetThrice := func(m *moment, start time.Duration) float64 {
		return 100 + 3*bit(m.after(start)) + bit(m.after(start+minute)) + bit(m.after(start+2*minute))
	}
	silent := "FabricRDSProbesFailing address=192.0.2.2 peer=h2: RDS probes fail between 192.0.2.2 (h2) and 3 other addresses."
	down := "FabricRDSConnectionDown address=192.0.2.2 peer=h2: RDS connections are down between 192.0.2.2 (h2) and 3 other addresses."
	return []scenario{
		{name: "RDS connections go down, beside those to a retired host", shape: four, play: func(m *moment) {
			connect(m, func(from, to int) bool { return !m.after(4*minute) || from != 2 && to != 2 })
		}, checks: []check{quiet(210 * time.Second), fire(8*minute, down)}},
		{name: "an RDS connection that has been down for a day is retired", shape: shape{hosts: 2, ports: 1}, step: minute, play: func(m *moment) {
			m.gauge(0, "fabric_rds_connection_up", link(0, 99), 0)
			if m.now == 0 { // what the rules had remembered
				m.set("fabric:rds_link:down_timestamp_seconds"+braces(link(0, 99)+" run=earlier"), (3*minute - 24*time.Hour).Seconds())
			}
		}, checks: []check{fire(2*minute,
			"FabricRDSConnectionDown address=192.0.2.0 peer=h0: RDS connections are down between 192.0.2.0 (h0) and 1 other address.",
			"FabricRDSConnectionDown address=192.0.2.99: RDS connections are down between 192.0.2.99 and 1 other address."), quiet(4 * minute)}},
		{name: "RDS is silent, backs up and resets", shape: four, step: minute, play: func(m *moment) {
			for _, p := range m.pairs {
				m.gauge(p.from, "fabric_rds_connection_up", link(p.from, p.to), 1)
				m.gauge(p.from, "fabric_probe_success", fmt.Sprintf("module=rds peer=h%d %s", p.to, link(p.from, p.to)), bit(p.from != 0 && p.to != 0 || p.from == 3 || p.to == 3))
				// Messages in flight, and a queue that empties, are no backlog.
				m.gauge(p.from, "fabric_rds_queue_messages", link(p.from, p.to)+" queue=retransmit", 40)
				m.gauge(p.from, "fabric_rds_queue_messages", link(p.from, p.to)+" queue=send", 90*bit(p.to == 1 || m.index%2 == 0))
			}
			m.gauge(3, "fabric_rds_stat_total", "stat=conn_reset", resetThrice(m, 14*minute))
			m.gauge(2, "fabric_rds_stat_total", "stat=conn_reset", resetThrice(m, 14*minute)) // by the silent host
			m.gauge(0, "fabric_rds_stat_total", "stat=conn_reset", resetThrice(m, 14*minute)) // and its own
			m.gauge(1, "fabric_rds_stat_total", "stat=conn_reset", 100+bit(m.after(16*minute)))
			m.gauge(3, "fabric_rds_reader_stalled_seconds", "local=192.0.2.3 local_port=4000 pid=7 process=oracle", 90)
			m.gauge(2, "fabric_rds_reader_stalled_seconds", "local=192.0.2.2 local_port=4000", 20)
		}, checks: []check{fire(19*minute,
			"FabricRDSProbesFailing address=192.0.2.0 peer=h0: RDS probes fail between 192.0.2.0 (h0) and 2 other addresses.",
			"FabricRDSBacklog address=192.0.2.1 peer=h1: RDS send queues do not empty between 192.0.2.1 (h1) and 3 other addresses.",
			"FabricRDSReaderStuck peer=h3 local=192.0.2.3 local_port=4000 process=oracle: oracle on h3 has not read its full RDS socket 192.0.2.3:4000 for 1m 30s.",
			"FabricRDSResetting peer=h3: RDS connections of h3 were reset 5 times within 15m.")}},
		{name: "setting up an RDS connection counts resets", shape: shape{hosts: 3, ports: 1}, step: minute, play: func(m *moment) {
			m.gauge(2, "fabric_rds_connection_up", link(2, 0), 1)
			if m.after(16 * minute) {
				m.gauge(2, "fabric_rds_connection_up", link(2, 1), 1)
			}
			m.gauge(2, "fabric_rds_stat_total", "stat=conn_reset", resetThrice(m, 16*minute))
		}, checks: []check{quiet(20 * minute), quiet(22 * minute), quiet(31 * minute), quiet(34 * minute)}},
		{name: "one short outage resets several paths of an RDS connection", shape: shape{hosts: 3, ports: 1}, step: minute, play: func(m *moment) {
			m.gauge(2, "fabric_rds_connection_up", link(2, 0), 1)
			m.gauge(2, "fabric_rds_stat_total", "stat=conn_reset", 8*bit(m.after(17*minute))+bit(m.after(18*minute)))
		}, checks: []check{quiet(21 * minute), quiet(25 * minute)}},
		{name: "a silent RDS host resets its peers' connections, which then go down", shape: four, step: minute, play: func(m *moment) {
			for _, p := range m.pairs {
				broken := p.from == 2 || p.to == 2
				m.gauge(p.from, "fabric_rds_connection_up", link(p.from, p.to), bit(!broken || !m.after(10*minute)))
				m.gauge(p.from, "fabric_probe_success", fmt.Sprintf("module=rds peer=h%d %s", p.to, link(p.from, p.to)), bit(!broken || !m.after(5*minute)))
			}
			m.gauge(0, "fabric_rds_stat_total", "stat=conn_reset", resetThrice(m, 5*minute))
		}, checks: []check{quiet(7 * minute), fire(9*minute, silent), fire(10*minute, silent), fire(11*minute, silent, down)}},
		{name: "one connection of a silent RDS host goes down first, and comes back last", shape: four, step: minute, play: func(m *moment) {
			for _, p := range m.pairs {
				broken := p.from == 2 || p.to == 2
				down := broken && (p.from == 0 || p.to == 0) && m.during(6*minute, 16*minute)
				m.gauge(p.from, "fabric_rds_connection_up", link(p.from, p.to), bit(!down))
				m.gauge(p.from, "fabric_probe_success", fmt.Sprintf("module=rds peer=h%d %s", p.to, link(p.from, p.to)), bit(!down && (!broken || !m.during(5*minute, 10*minute))))
			}
		}, checks: []check{fire(9*minute, silent,
			"FabricRDSConnectionDown address=192.0.2.2 peer=h2: RDS connections are down between 192.0.2.2 (h2) and 1 other address."),
			fire(12*minute, "FabricRDSConnectionDown address=192.0.2.2 peer=h2: RDS connections are down between 192.0.2.2 (h2) and 1 other address.",
				"FabricRDSProbesFailing address=192.0.2.2 peer=h2: RDS probes fail between 192.0.2.2 (h2) and 1 other address."),
			fire(15*minute, "FabricRDSConnectionDown address=192.0.2.2 peer=h2: RDS connections are down between 192.0.2.2 (h2) and 1 other address.",
				"FabricRDSProbesFailing address=192.0.2.2 peer=h2: RDS probes fail between 192.0.2.2 (h2) and 1 other address.")}},
	}
}

func agentScenarios() []scenario {
	to := func(host int) func(*simPair) bool { return func(p *simPair) bool { return p.to == host } }
	return []scenario{
		{name: "maintenance and a pause file are forgotten", shape: shape{hosts: 2, ports: 1}, step: time.Hour, play: func(m *moment) {
			m.gauge(0, "fabric_alarm_maintenance", "peer=h0", 0)
			m.gauge(0, "fabric_exporter_paused", "", 1)
			m.gauge(0, "fabric_host_maintenance_start_timestamp_seconds", "", -(5 * 24 * time.Hour).Seconds())
			m.gauge(1, "fabric_exporter_paused", "", 1)
		}, checks: []check{quiet(47 * time.Hour), fire(72*time.Hour,
			"FabricMaintenanceOverlong peer=h0: h0 has been in maintenance for 8d 0h 0m 0s, and raises no other alert.",
			"FabricPauseFileForgotten peer=h1: The pause file of h1 has stopped its heavy tests for 3d.")}},
		{name: "an exporter is scraped again before its probers have retried", shape: shape{hosts: 6, ports: 1}, step: minute, play: func(m *moment) {
			m.unseen[0] = m.during(onset, 10*minute)
			if m.during(onset, 12*minute) {
				m.each(to(0), failing("agent_unreachable"))
			}
		}, checks: []check{fire(8*minute,
			"FabricExporterDown instance=i0 peer=h0: The exporter of h0 at i0 has not been scraped for 3m.",
			"FabricPairsUntested peer=h0 reason=agent_unreachable: 5 pairs of h0 cannot be tested: agent_unreachable."),
			quiet(11 * minute), quiet(12 * minute)}},
		{name: "trouble with agents blames no port", shape: shape{hosts: 6, ports: 1}, step: minute, play: func(m *moment) {
			m.set(`up{job="fabric_exporter",instance="new"}`, 0)
			m.set(`up{job="node",instance="i5"}`, 0)
			m.unseen[0] = m.after(onset)
			m.untested[4] = true
			if m.after(onset) {
				m.each(to(0), failing("agent_unreachable"))
			}
			m.each(to(1), failing("denied"))
			m.each(to(2), failing("resources"))
			m.each(func(p *simPair) bool { return p.from == 1 && p.to == 5 }, failing("agent_unreachable"))
			m.gauge(3, "fabric_exporter_config_last_reload_successful", "", 0)
			m.gauge(3, "fabric_exporter_config_last_reload_success_timestamp_seconds", "", 0)
			m.gauge(5, "fabric_exporter_config_last_reload_successful", "", 1)
			m.gauge(5, "fabric_exporter_config_last_reload_success_timestamp_seconds", "", 0)
			m.gauge(3, "fabric_discovery_success", "kind=dns source=a", 0)
			m.gauge(3, "fabric_mesh_pairs", "module=write_bw", 0)
			m.gauge(5, "fabric_mesh_pairs", "module=rds_connections", 0)
		}, checks: []check{fire(18*minute,
			"FabricExporterDown instance=i0 peer=h0: The exporter of h0 at i0 has not been scraped for 3m.",
			"FabricExporterDown instance=new: The exporter at new has not been scraped for 3m.",
			"FabricPairsUntested peer=h0 reason=agent_unreachable: 4 pairs of h0 cannot be tested: agent_unreachable.",
			"FabricProbesDenied peer=h1 reason=denied: h1 denies the probes of 3 pairs.",
			"FabricExporterResources peer=h2 reason=resources: h2 lacks locked memory or another resource for 3 pairs.",
			"FabricReloadFailed peer=h3: h3 refused its new configuration, and runs the one of 18m 0s ago.",
			"FabricDiscoveryFailing peer=h3 kind=dns: h3 cannot read 1 of its sources of peers of kind dns.",
			"FabricNothingProbed peer=h3: h3 lists 5 peers, and has a module that probes none, or no verdict at all.",
			"FabricNothingProbed peer=h4: h4 lists 5 peers, and has a module that probes none, or no verdict at all.").suspecting()}},
	}
}
