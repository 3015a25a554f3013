package rules

// suspects ranks ports, hosts and racks. A score of 1 is a port that is gone, over 0.5 one that fails, and under 0.5 one that is slow.
func suspects() []Rule {
	const (
		ports  = "fabric:port:last_up_timestamp_seconds"
		on     = "on (" + port + ") "
		broken = "fabric:suspect_port:score > 0.5"
	)
	certain := func(series, cause string) string { return set(by("group", port, series), "cause", cause) }
	// Both directions count, so a port that only fails to probe, or only to answer, gets half.
	gravity := by("max", port, by("sum", port+", module", "fabric:port_fault:median * fabric:port_fault:candidate")) + " / 2"
	slow := func(m measure) string {
		return set("(1 - 1 / "+by("max", port, m.series("regressed")+" or "+m.series("outlier"))+") / 2", "cause", m.cause)
	}
	cutOff := lines(ports, "and "+on+in(lines(
		`fabric:port_fault:share{scope="cross_rack"}`,
		"or "+latency.series("slowdown")+`{scope="cross_rack"} > `+latency.limit,
		"or "+bandwidth.series("slowdown")+`{scope="cross_rack"} > `+bandwidth.limit)))
	gone := lines(ports+" and "+on+"(fabric:port:down_seconds or fabric:port:vanished_seconds)",
		"or "+ports+" and on (peer) fabric:host:unreachable")
	// most gives the share of a group's ports, where it is over a half and they are several.
	most := func(labels, some, all string) string {
		return lines(in(by("count", labels, some)+" > 1"), "/ "+by("count", labels, all)+" > 0.5")
	}
	inRacks := ports + `{rack!=""}`
	return []Rule{
		record("fabric:suspect_port:cause", lines(
			certain("fabric:port:down_seconds", "down"),
			"or "+on+certain("fabric:port:vanished_seconds", "vanished"),
			"or "+on+"0.99 * "+certain(`fabric:port:corrupt{device!=""}`, "corrupt"),
			"or "+on+`fabric:port_fault:cause{device!=""} * `+on+"group_left () "+in("0.5 + 0.48 * "+gravity),
			"or "+on+by("topk", port, lines(slow(latency), "or "+slow(bandwidth)))+` and `+on+ports)),
		record("fabric:suspect_port:score", by("max", port, "fabric:suspect_port:cause")),

		record("fabric:host_ports:failing", most("peer, rack", ports+" and "+on+broken, ports)),
		record("fabric:suspect_host:score", by("max", "peer", "fabric:host:unreachable or fabric:host_ports:failing")),

		record("fabric:rack_ports:cut_off", most("rack, rail", cutOff, inRacks)),
		// If most racks are cut off, the fault lies above them.
		record("fabric:suspect_rack:score", lines(
			most("rack, rail", gone, inRacks),
			"or fabric:rack_ports:cut_off unless on () "+in(lines(
				"2 * count(count by (rack) (fabric:rack_ports:cut_off))", "> count(count by (rack) ("+inRacks+"))")))),

		// For dashboards: how many faulty pairs each host is at either end of.
		record("fabric:host:faults", lines(
			"fabric:host:info * on (peer) group_left () "+by("sum", "peer", ends("count", "", "fabric:pair:fault")),
			"or 0 * fabric:host:info")),
	}
}
