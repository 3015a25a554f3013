package rules

const (
	pairFault   = "fabric:pair:fault"
	unexplained = "fabric:pair:unexplained"
)

// faultyPairs finds the pairs that no port, host or rack accounts for.
func faultyPairs() []Rule {
	const known = "fabric:port:accounted"
	// A heavy module's verdict can be minutes older than a repair.
	lately := func(series string) string { return "last_over_time(" + series + "[<recent>])" }
	hosts := by("group", "peer", lines(lately("fabric:host:unreachable"), "or "+internal("maintenance"), "or "+internal("portless_failing")))
	portless := lines(in(by("max", "peer, module", ends("count", "module", by("group", "host, peer, module", pairFault+`{device=""}`)))+" > 1"),
		"/ on (peer) group_left () "+by("max", "peer", internal("probed_peers"))+" > 0.5")
	return []Rule{
		// The value is the share that is lost, or 1.
		record(pairFault, by("topk", "host, "+path, probed(path+", cause", held(`fabric_probe_fault{tos=""}`)))),
		// The daemon judges ports, and a module over TCP or libfabric has none. Where most hosts fail, none is to blame.
		record(internal("portless_failing"), lines(in(portless),
			"unless on () 2 * count(count by (peer) "+in(portless)+") > count(count by (peer) ("+internal("probed_peers")+"))",
			"unless on (peer) "+lately("fabric:suspect_port:score")+" > 0.5")),
		record(known, by("group", port, lines(
			"max_over_time(fabric:suspect_port:score[<recent>]) > 0.5",
			"or "+held("fabric_alarm_port_cut_off")+" and on (peer_rack, rail) "+copied(lately("fabric:suspect_rack:score"), "peer_rack", "rack")))),
		record(unexplained, lines(by("max", "host, "+path+", cause", pairFault), notFrom("", known), notTo("", known),
			"unless on (peer) "+hosts, "unless on (host) "+copied(hosts, "host", "peer"),
			// A pair that does not know its ports is explained by any port of its hosts.
			"unless on (host, "+path+") ("+pairFault+`{peer_device=""} and on (peer) `+known+")",
			"unless on (host, "+path+") ("+pairFault+`{device=""} and on (host) `+copied(known, "host", "peer")+")")),
		// For dashboards: how many faulty pairs each host is at either end of.
		record("fabric:host:faults", by("max", "job, instance, peer, rack", lines(
			hostNames+" * on (peer) group_left () "+by("sum", "peer", ends("count", "", by("max", "host, "+path, pairFault))),
			"or on (instance) 0 * "+hostNames))),
	}
}

func pairAlerts() []Rule {
	const key = "host, " + path
	lasting := "max by (" + key + ", cause) (" + unexplained + ")" +
		" and on (" + key + ") " + unexplained + " offset <half loss hold> and on (" + key + ") " + unexplained + " offset <loss hold>"
	a := alert(switchLoss, warning, "count("+lasting+")",
		counted("pair fails or loses", "pairs fail or lose")+" pings, and no one port explains it: suspect a switch or a link between switches.")
	a.Annotations["description"] = `{{ range query "topk(20, ` + lasting + `)" | sortByLabel "peer" | sortByLabel "host" }}` +
		`{{ .Labels.host }} {{ .Labels.device }} to {{ .Labels.peer }} {{ .Labels.peer_device }}, {{ .Labels.module }}: ` +
		`{{ .Labels.cause }} {{ .Value | humanizePercentage }}` + "\n{{ end }}"
	return []Rule{a}
}
