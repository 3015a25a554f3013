package boards

import "strings"

const (
	own       = `{instance="$instance"}`
	plainOnly = " The lean profile does not have it."
	portName  = "{{device}}/{{port}}"
)

func host() *board {
	const (
		ports  = `{instance="$instance", device=~"$device"}`
		judged = `{peer="$host", device=~"$device"}`
	)
	b := newBoard("host", "Host", "One host and its ports.", append(hostVariables("fabric:host:info"),
		several(variable("device", "Device", "label_values(fabric_port_up"+own+", device)")).AllValue(".*"))...)
	rate := func(name string) string { return "rate(fabric_port_" + name + "_total" + ports + "[$__rate_interval])" }
	counters := func(names ...string) (queries []query) {
		for _, name := range names {
			queries = append(queries, query{portName + " " + strings.ReplaceAll(name, "_", " "), rate(name)})
		}
		return queries
	}

	b.list(listing{half, "Ports", "Each port, and whether it is active.",
		"max by (device, port) (fabric_port_up" + ports + ") * on (device, port) group_right () " +
			"max by (device, port, rail, link_layer, netdev, model, firmware) (fabric_port_info" + ports + ")",
		"device port rail link_layer netdev model firmware", "Active", yesOrNo, "No RDMA port", nil})
	b.list(listing{half, "Alerts", "The alerts that name this host.",
		"group by (" + alertLabels + ") (" + firing(`peer="$host"`) + ")", alertOrder, "", number, "No alert fires", nil})
	b.matrix("Ports by peers", "The latest verdicts of this host's own probes. A cell fails if any module does. The lean profile has only pairs that were lately in trouble.",
		`min by (from, peer) (label_join(fabric_probe_success{instance="$instance", device=~"$device", device!=""}, "from", "/", "device", "port"))`,
		"from", link{"This pair", "/d/fabric-pair?var-host=${host}&var-peer=${__field.name}"})
	b.list(listing{half, "Faulty pairs", "From this host and to it. The value is the share of pings lost, or 100% for a probe that failed.",
		`fabric:pair:fault{host="$host"} or fabric:pair:fault{peer="$host"}`, pairOrder, "Lost", share, "None", []link{toPair}})
	b.graph(half, "Suspicion", "1 is down or gone, over 0.5 is failing, and under 0.5 is slow.", number,
		query{portName + " {{cause}}", "fabric:suspect_port:cause" + judged})

	b.graph(half, "Verdict", "1 is healthy and 0 at fault, by the host's own daemon. A gap is a time without fresh evidence.", yesOrNo,
		query{portName, "fabric_port_healthy" + ports})
	b.graph(half, "Incidents", "Faults that began, however brief. The host's status page lists each with its times.", number,
		query{portName, "increase(fabric_port_incidents_total" + ports + "[$__rate_interval])"})
	b.graph(half, "Loss by direction", "Of the pings and replies into and out of each port. With peers of the first release the direction is unknown.", share,
		query{portName + " {{direction}}", rate("pings_lost") + " / (" + rate("pings") + " > 0)"})

	b.row("Probes")
	b.graph(half, "Round trip", "The median over each port's pairs, and the baseline that it is compared with.", seconds,
		query{portName + " {{module}} {{scope}}", "fabric:port_rtt:median" + judged},
		query{portName + " {{module}} {{scope}} baseline", "last_over_time(fabric:port_rtt:baseline" + judged + "[1h])"})
	b.graph(half, "Bandwidth", "The median over each port's pairs, from it (out) and to it (in). It needs a scheduled bandwidth module.", bitsPerSecond,
		query{portName + " {{module}} {{scope}} {{direction}}", "8 * fabric:port_bandwidth:median" + judged})
	pings := func(name string) string {
		return "sum by (device, port, size) (rate(fabric_probe_" + name + `_total{instance="$instance", device=~"$device", device!=""}[$__rate_interval]))`
	}
	b.graph(half, "Loss by size", "Of the pings from each port, small and of a full MTU."+plainOnly, share,
		query{portName + " {{size}}", pings("pings_lost") + " / (" + pings("pings") + " > 0)"})
	b.graph(half, "Pairs in trouble", "From this host, by reason, whether or not it is the fabric's fault.", number,
		query{"{{module}} {{reason}} ({{side}})", "count by (module, reason, side) (fabric_probe_trouble" + ports + " == 1)"})

	b.row("Links")
	b.graph(third, "Traffic", "All RDMA traffic. Some adapters count no bytes.", bitsPerSecond,
		query{portName + " out", "8 * " + rate("transmit_bytes")}, query{portName + " in", "8 * " + rate("receive_bytes")})
	b.graph(third, "Packets", "All RDMA packets. The lean profile has them only for adapters that count no bytes.", packets, counters("transmit_packets", "receive_packets")...)
	b.graph(third, "Load", "The busier direction's share of the link. Over 25%, the port is not judged for speed.", share,
		query{portName, "fabric:port:load" + judged})
	b.graph(third, "Link rate", "A port that is down has none.", bitsPerSecond, query{portName, "8 * fabric_port_rate_bytes_per_second" + ports})
	b.graph(third, "Link downs", "Times that each port went down, however briefly.", number,
		query{portName, `increase(fabric_port_events_total{instance="$instance", device=~"$device", event="down"}[$__rate_interval])`})
	b.graph(third, "PCIe lanes", "The width of each adapter's PCIe link.", number, query{"{{device}}", "fabric_device_pcie_width_lanes" + ports})
	b.graph(third, "Errors and discards", "Damaged symbols and packets, and packets that the port threw away.", perSecond,
		counters("physical_errors", "receive_errors", "transmit_discards", "receive_discards")...)
	b.graph(third, "Retransmissions", "Signs of loss in the applications' own traffic. They overlap: do not add them. The lean profile has only the first.", perSecond,
		counters("retransmissions", "sequence_errors", "retries_exhausted")...)
	b.graph(third, "Congestion", "Pause frames, ECN marks and congestion notices. Some are normal under load. The lean profile has ECN marks and the sum of the pauses.", perSecond,
		append(counters("ecn_marked_packets", "cnps_received"),
			query{portName + " all pause frames", rate("all_pause_frames")},
			query{portName + " pause {{direction}}", rate("pause_frames")},
			query{portName + " PFC {{priority}} {{direction}}", rate("pfc_frames") + " > 0"})...)

	b.row("Cables")
	b.list(listing{half, "Far ends", "Where each cable leads: by the cable map (declared), or as the inventory has seen it.",
		"group by (device, port, switch, switch_port, source) (fabric_port_cable_info" + ports + ")",
		"device port switch switch_port source", "", number, "No cable map and no inventory", nil})
	b.list(listing{half, "Settings", "These should be equal on ports of one model on one rail.",
		"group by (device, port, model, firmware, mtu, pfc, dscp) (fabric_port_settings_info" + ports + ")",
		"device port model firmware mtu pfc dscp", "", number, "No port is active", nil})
	b.graph(third, "Errors on the wire", "What FEC could not repair, Ethernet's CRC errors, and the InfiniBand switch port's counters."+plainOnly, perSecond,
		append(counters("fec_uncorrectable_blocks", "crc_errors"), query{portName + " switch {{counter}}", rate("switch_errors")})...)
	b.graph(third, "Bit error rate", "An estimate of the rate before correction, as a power of ten: -7 is one bit in ten million."+plainOnly, number,
		query{portName, "log10(fabric_port_bit_error_ratio" + ports + " > 0)"})
	b.graph(third, "Receive power", "The light on each lane, in dBm. It needs the inventory."+plainOnly, number,
		query{portName + " lane {{lane}}", "10 * log10(1000 * (fabric_port_module_receive_power_watts" + ports + " > 0))"})

	b.row("The exporter")
	b.graph(third, "RDMA objects", "Queue pairs, memory regions and the like, of all programs."+plainOnly, number,
		query{"{{device}} {{resource}}", "fabric_device_resources" + ports})
	b.graph(third, "Probe traffic", "Payload that this host's probes sent across the fabric.", bytesPerSecond,
		query{"payload", "rate(fabric_exporter_traffic_bytes_total" + own + "[$__rate_interval])"})
	b.graph(third, "Memory", "The exporter's own, and the buffers of its sessions.", bytes,
		query{"resident", "process_resident_memory_bytes" + own + " and on (job, instance) fabric_host_info" + own},
		query{"sessions", "fabric_exporter_session_memory_bytes" + own})
	return b
}
