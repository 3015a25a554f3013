package rules

// most gives the share of a rack's ports on a rail, where it is over a half and they are several.
func most(count string) string {
	return "clamp_max" + in(lines(in(count+" > 1.5"), "/ on (rack, rail) "+by("max", "rack, rail", internal("rack_ports"))+" > 0.5, 1"))
}

// rackShare gives the share of each rack's hosts that are among some.
func rackShare(hosts string) string {
	return lines(by("count", "rack", muted(by("group", "peer, rack", hosts))), "/ on (rack) "+by("max", "rack", internal("rack_hosts")))
}

// suspects ranks ports, hosts and racks. A score of 1 is a port that is gone, over 0.5 one that fails, and under 0.5 one that is slow.
func suspects() []Rule {
	const on = "or on (" + port + ") "
	caused := func(causes string) string {
		return by("max", port+", cause", internal("port_fault")+`{cause=~"`+causes+`"}`)
	}
	slow := func(m measure) string {
		return set("(1 - 1 / "+by("max", port, m.series("regressed")+`{device!=""} or `+m.series("outlier"))+") / 2", "cause", m.cause)
	}
	unreachableHosts := lostHosts + " and on (peer) fabric:host:unreachable"
	gone := muted(lines(by("group", placed, internal("port_fault")+`{cause=~"down|vanished"}`), "unless on (peer) fabric:host:unreachable"))
	return []Rule{
		record("fabric:suspect_port:cause", lines(
			"1 + 0 * "+caused("down|vanished"),
			on+"0.99 * "+set(by("group", port, `fabric:port:corrupt{device!=""}`), "cause", "corrupt"),
			on+"0.98 + 0 * "+caused("corrupt|no_address|blocked|no_answer|failed"),
			on+"0.51 + 0.47 * "+caused("mtu|paths|loss"),
			on+"(1 - "+caused("rate")+") / 2",
			on+"(1 - 1 / "+caused("latency")+") / 2",
			on+by("topk", port, lines(slow(latency), "or "+slow(bandwidth))),
			on+caused("light_loss"))),
		record("fabric:suspect_port:score", by("max", port, "fabric:suspect_port:cause")),

		record("fabric:host_ports:failing", failingHosts),
		record("fabric:suspect_host:score", by("max", "peer", "fabric:host:unreachable or fabric:host_ports:failing")),

		record(internal("rack_hosts_lost"), rackShare(unreachableHosts+" or fabric:host_ports:failing")),
		record("fabric:suspect_rack:score", lines(
			// A host that is unreachable counts with its share of the rack's ports.
			most(by("sum", "rack, rail", lines(
				set(by("count", "rack, rail", gone), "part", "ports"),
				"or "+by("max", "rack, rail", internal("rack_ports"))+" * on (rack) group_left () "+in(rackShare(unreachableHosts))))),
			"or on (rack, rail) "+in(lines(lasted("hold", "rack, rail", "fabric:rack_ports:cut_off"),
				// If most racks are cut off, the fault lies above them.
				"unless on () 2 * count(count by (rack) (fabric:rack_ports:cut_off)) > count(count by (rack) ("+internal("rack_hosts")+"))")))),
	}
}

var failingHosts = by("topk", "peer", alarm("peer, rack", "fabric_alarm_failing_ports_ratio")) + " > 0.5"

// rackCutOff finds the racks whose ports fail, or are slow, only with other racks.
func rackCutOff() []Rule {
	return []Rule{
		record("fabric:rack_ports:cut_off", most(by("count", "rack, rail", unlessLinkNamed(muted(by("group", placed, lines(
			copied(held("fabric_alarm_port_cut_off"), "rack", "peer_rack"), "or "+internal("slow_across_racks")))))))),
	}
}
