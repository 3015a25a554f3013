package dashboards_test

import (
	"fmt"
	"time"
)

// fleetGauge adds a series of the fleet command.
func (m *moment) fleetGauge(name, labels string, value float64) {
	m.set(name+braces("job=fabric instance=fleet "+labels), value)
}

// faultBegan is the time in the label began.
var faultBegan = float64(time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC).Unix())

func (m *moment) blameLink(ends, details string, loss float64) {
	m.fleetGauge("fabric_link_fault", ends, loss)
	m.fleetGauge("fabric_link_fault_start_timestamp_seconds", ends+" "+details, faultBegan)
}

func linkScenarios() []scenario {
	const (
		uplink = "from=leaf1 from_port=swp49 to=spine2 to_port=swp1"
		named  = "FabricLinkLoss " + uplink + ": leaf1 swp49 -> spine2 swp1: "
	)
	return []scenario{
		{name: "a link is named, its cause changes, a scrape is missed, and it is mended", shape: four, play: func(m *moment) {
			switch {
			case m.during(minute, onset):
				m.blameLink(uplink, "cause=loss", 0.05)
			case m.during(onset, 4*minute) && m.now != 3*minute:
				m.blameLink(uplink, "cause=mtu", 0.5)
			}
		}, checks: []check{quiet(30 * time.Second), fire(minute, named+"5% of pings lost."),
			fire(onset, named+"50% of pings lost. Only those of a full MTU are lost."),
			fire(3*minute, named+"50% of pings lost. Only those of a full MTU are lost."), quiet(5 * minute)}},
		{name: "a switch, a silent router, and links that cannot be told apart", shape: four, play: func(m *moment) {
			m.fleetGauge("fabric_switch_fault_start_timestamp_seconds", "failing_switch=spine2", faultBegan)
			m.blameLink(uplink, "cause=no_answer failing_switch=spine2", 1)
			m.blameLink("from=leaf3", "cause=loss alternatives=1", 0.02)
		}, checks: []check{fire(0,
			"FabricSwitchFailing switch=spine2 failing_switch=spine2: Most links of the switch spine2 lose pings, "+since+".",
			"FabricLinkLoss failing_switch=spine2 "+uplink+": leaf1 swp49 -> spine2 swp1: 100% of pings lost.",
			"FabricLinkLoss from=leaf3: leaf3 -> a router that does not answer traces: 2% of pings lost. The same flows cross 1 more, and any may be the cause.")}},
		{name: "a port that a link explains has no alert, and another keeps its own", shape: four, play: func(m *moment) {
			m.lose(1, "loss", 0.05)
			m.lose(2, "loss", 0.05)
			if m.after(minute) {
				m.blameLink(uplink, "cause=loss", 0.05)
				m.fleetGauge("fabric_fleet_port_explained", port(1), 1)
			}
		}, checks: []check{fire(0, "FabricPortLoss "+lossAt(1), "FabricPortLoss "+lossAt(2)), fire(minute, "FabricPortLoss "+lossAt(2), named+"5% of pings lost.")}},
		{name: "a rack that its own link cuts off has no alert of its own", shape: shape{hosts: 20, ports: 1, rackSize: 4}, play: func(m *moment) {
			m.each(func(p *simPair) bool { return m.rack(p.from) == "r0" && m.scope(p) == "cross_rack" }, losing(0.05))
			if m.after(onset) {
				m.blameLink(uplink, fmt.Sprintf("cause=loss peer_rack=%s rail=rail0", m.rack(0)), 0.05)
			}
		}, checks: []check{fire(90*time.Second, "FabricRackFailing rack=r0 rail=rail0"+rackSummary), fire(150*time.Second, named+"5% of pings lost.")}},
	}
}
