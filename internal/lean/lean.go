// Package lean cuts a scrape down to what the shipped rules and dashboards need.
//
// A counter is either always in the profile or never. One that appeared with a fault would lose its
// first increase, so a troubled pair is described by gauges alone.
package lean

import (
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// whole has the families that keep all their series. So do those of alarms and of RDS.
var whole = set(`process_resident_memory_bytes process_start_time_seconds
	fabric_exporter_build_info fabric_exporter_config_last_reload_successful fabric_exporter_config_last_reload_success_timestamp_seconds
	fabric_exporter_paused fabric_exporter_session_memory_bytes fabric_exporter_traffic_bytes_total
	fabric_discovery_success fabric_mesh_peers fabric_mesh_pairs fabric_mesh_no_ports_info
	fabric_host_info fabric_host_probed_peers fabric_host_judged_pairs fabric_host_expected_ports fabric_host_missing_ports
	fabric_host_maintenance fabric_host_maintenance_start_timestamp_seconds fabric_host_maintenance_end_timestamp_seconds
	fabric_device_responsive fabric_device_pcie_width_lanes
	fabric_port_info fabric_port_up fabric_port_rate_bytes_per_second fabric_port_left_out
	fabric_port_cable_info fabric_port_location_info fabric_port_settings_info fabric_inventory_age_seconds
	fabric_port_healthy fabric_port_fault fabric_port_shared_fault fabric_port_fault_start_timestamp_seconds fabric_port_fault_loss_ratio
	fabric_port_congested fabric_peer_port_fault fabric_port_incidents_total fabric_port_pings_total fabric_port_pings_lost_total
	fabric_port_rtt_seconds fabric_port_few_pairs fabric_port_peers_busy
	fabric_port_transmit_bytes_total fabric_port_receive_bytes_total fabric_port_link_downs_total
	fabric_port_physical_errors_total fabric_port_receive_errors_total fabric_port_transmit_discards_total fabric_port_receive_discards_total
	fabric_port_retransmissions_total fabric_port_ecn_marked_packets_total
	fabric_port_all_pause_frames_total fabric_port_all_paused_seconds_total fabric_port_pause_storm_errors_total
	fabric_probe_trouble fabric_probe_fault fabric_probe_last_corrupt_timestamp_seconds
	fabric_probe_bandwidth_bytes_per_second`) // only the sender measures it, so the receiving port's figure needs each pair's

// whileTroubled has the families that keep the series of troubled pairs, and of RDS connections.
var whileTroubled = set(`fabric_probe_success fabric_probe_rtt_seconds fabric_probe_host_delay_seconds fabric_probe_paths_failing`)

// forLoad has the families from which the load is worked out where a port counts no bytes.
var forLoad = set(`fabric_port_transmit_packets_total fabric_port_receive_packets_total fabric_port_netdev_mtu_bytes`)

func set(names string) map[string]bool {
	members := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		members[name] = true
	}
	return members
}

func label(m *dto.Metric, name string) string {
	for _, pair := range m.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

func keyOf(m *dto.Metric, names ...string) string {
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = label(m, name)
	}
	return strings.Join(values, "\x00")
}

func portOf(m *dto.Metric) string { return keyOf(m, "device", "port") }

func pairOf(m *dto.Metric) string { return keyOf(m, "module", "device", "port", "peer") }

// scrape is what the choice of a series depends on.
type scrape struct{ troubledPairs, troubledPeers, countsBytes map[string]bool }

func survey(families []*dto.MetricFamily) scrape {
	s := scrape{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			switch family.GetName() {
			case "fabric_probe_trouble":
				s.troubledPairs[pairOf(m)], s.troubledPeers[label(m, "peer")] = true, true
			case "fabric_port_transmit_bytes_total":
				s.countsBytes[portOf(m)] = true
			}
		}
	}
	return s
}

func (s scrape) keeps(name string, m *dto.Metric) bool {
	switch {
	case whole[name], strings.HasPrefix(name, "fabric_alarm_"):
		return true
	case strings.HasPrefix(name, "fabric_rds_"):
		return !strings.HasPrefix(name, "fabric_rds_table_")
	case whileTroubled[name]:
		return s.troubledPairs[pairOf(m)] || label(m, "tos") != ""
	case forLoad[name]:
		return !s.countsBytes[portOf(m)]
	case name == "fabric_peer_info":
		return s.troubledPeers[label(m, "peer")]
	case name == "fabric_port_events_total":
		return label(m, "event") == "down"
	case name == "fabric_collector_success":
		return label(m, "collector") == "ports" || m.GetGauge().GetValue() == 0
	}
	return false
}

// Filter returns the profile's series. It changes the families that it is given.
func Filter(families []*dto.MetricFamily) []*dto.MetricFamily {
	s := survey(families)
	return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
		family.Metric = slices.DeleteFunc(family.Metric, func(m *dto.Metric) bool { return !s.keeps(family.GetName(), m) })
		return len(family.Metric) == 0
	})
}
