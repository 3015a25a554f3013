package dashboards_test

import (
	"fmt"
	"strings"
)

// placeOf is where a host's first port leads, as labels.
func placeOf(host int) string {
	return fmt.Sprintf(" pci_address=0000:10:00.0 switch=leaf switch_port=e%d cable=C%[1]d ", host)
}

// locate has a host tell where its first port leads.
func (m *moment) locate(host int) {
	m.gauge(host, "fabric_port_location_info", port(host)+placeOf(host), 1)
}

// ticket gives the labels and the start of the summary of an alert about a port that has been located.
func ticket(host int) string {
	return fmt.Sprintf("%s switch=leaf switch_port=e%d: h%[2]d d0/1 (0000:10:00.0, rail rail0) <-> leaf e%[2]d, cable C%[2]d: ", onRail(host), host)
}

// railless is ticket for the alerts that do not know the rail.
func railless(host int) string {
	return fmt.Sprintf("%s switch=leaf switch_port=e%d: h%[2]d d0/1 (0000:10:00.0) <-> leaf e%[2]d, cable C%[2]d: ", port(host), host)
}

func cableScenarios() []scenario {
	settle := func(m *moment, host int, settings string) {
		m.gauge(host, "fabric_port_settings_info", onRail(host)+" model=cx7 "+settings, 1)
	}
	const usual = "firmware=28.41 mtu=9000 pfc=3 dscp=26:3"
	drifted := func(host int, setting, value, others string, count int) string {
		return fmt.Sprintf("FabricSettingsDrift setting=%s %s: h%d d0/1 (rail rail0): its %[1]s is %[4]s, where %[6]d ports of model cx7 on its rail have %[5]s.",
			setting, onRail(host), host, value, others, count)
	}
	return []scenario{
		{name: "an alert has the cable and the latest evidence", shape: four, play: func(m *moment) {
			m.lose(1, "loss", 0.046)
			m.port[1][0].alarm += placeOf(1) + fmt.Sprintf("evidence=CRC_errors_+%d.", m.index)
			m.gauge(1, "fabric_alarm_link_degrading", m.about(1, 0)+placeOf(1)+"evidence=Receive_power_is_low.", 1)
			m.gauge(2, "fabric_alarm_port_miswired", m.about(2, 0)+placeOf(2)+"mapped=leaf_e9", 1)
			m.gauge(3, "fabric_alarm_pcie_speed_ratio", m.about(3, 0)+placeOf(3)+"evidence=Its_PCIe_link_is_slow.", 0.5)
		}, checks: []check{fire(2*minute,
			"FabricPortLoss "+ticket(1)+"4.6% of pings lost inbound "+since+". CRC errors +4.",
			"FabricLinkDegrading "+ticket(1)+"the link is degrading. Receive power is low.",
			"FabricMiswired "+ticket(2)+"miswired. The map says leaf e9.",
			"FabricPCIeSpeedLow "+ticket(3)+"its PCIe link is slow. Its PCIe link is slow.")}},
		{name: "the targets have a label switch of their own", shape: four, step: minute, play: func(m *moment) {
			scraped := func(host int) string {
				return strings.Replace(placeOf(host), "switch=", "switch=management exported_switch=", 1)
			}
			m.lose(1, "loss", 0.05)
			m.port[1][0].alarm += scraped(1)
			m.gauge(2, "fabric_port_location_info", port(2)+scraped(2), 1)
			m.counter(2, "fabric_port_receive_errors_total", first, 1)
		}, checks: []check{fire(6*minute, "FabricPortLoss "+ticket(1)+"5% of pings lost inbound "+since+".",
			"FabricPhysicalErrors "+railless(2)+"damaged symbols or packets keep arriving, 60.0 a minute.")}},
		{name: "a port that is down keeps its cable across a reboot", shape: four, step: minute, play: func(m *moment) {
			rebooted := m.after(8 * minute)
			if m.unseen[1] = m.now == 7*minute; !rebooted {
				m.locate(1)
			}
			if m.after(onset) {
				m.down(1, 0)
			}
			if !rebooted {
				m.port[1][0].alarm = placeOf(1)
			}
		}, checks: []check{fire(onset, "FabricPortDown "+ticket(1)+"down "+since+"."), fire(12*minute, "FabricPortDown "+ticket(1)+"down "+since+".")}},
		{name: "alerts that the host does not raise itself have its cable", shape: shape{hosts: 12, ports: 1}, step: minute, play: func(m *moment) {
			for h := range m.hosts {
				m.locate(h)
			}
			if m.unseen[2] = m.after(13 * minute); m.after(14 * minute) {
				m.lose(2, "loss", 0.05)
			}
			m.counter(3, "fabric_port_receive_errors_total", first, 1)
			m.gauge(4, "fabric_port_link_downs_total", first, 7+3*bit(m.after(16*minute)))
			m.gauge(5, "fabric_alarm_cable_source_failing", "peer=h5 source=map", 1)
		}, checks: []check{fire(17*minute,
			"FabricPortLoss "+ticket(2)+"5% of pings lost inbound "+since+". Its peers report this.",
			"FabricExporterDown instance=i2 peer=h2: The exporter of h2 at i2 has not been scraped for 3m.",
			"FabricPhysicalErrors "+railless(3)+"damaged symbols or packets keep arriving, 60.0 a minute.",
			"FabricPortFlapping "+railless(4)+"went down 3 times within 15m.",
			"FabricCableSourceFailing peer=h5 source=map: h5 cannot use its cable map, so its alerts may not name their cables.")}},
		{name: "one port drifts, and another does not tell its PFC", shape: shape{hosts: 12, ports: 1}, step: 4 * minute, play: func(m *moment) {
			settle(m, 0, "firmware=28.39 mtu=9000 pfc=off dscp=26:3")
			settle(m, 1, "firmware=28.41 mtu=9000")
			for h := 2; h < m.hosts; h++ {
				settle(m, h, usual)
			}
			m.gauge(2, "fabric_port_settings_info", "peer=h2 device=d1 port=1 rail=rail0 model=other firmware=1 mtu=1500", 1)
			m.gauge(2, "fabric_port_settings_info", "peer=h2 device=d2 port=1 rail=storage model=cx7 firmware=28.41 mtu=1500", 1)
		}, checks: []check{quiet(12 * minute), fire(20*minute, drifted(0, "firmware", "28.39", "28.41", 11), drifted(0, "pfc", "off", "3", 10))}},
		{name: "an upgrade of the firmware is half done", shape: shape{hosts: 12, ports: 1}, step: 4 * minute, play: func(m *moment) {
			for h := range m.hosts {
				settle(m, h, fmt.Sprint("mtu=9000 firmware=28.4", bit(h < 4)))
			}
		}, checks: []check{quiet(20 * minute)}},
	}
}
