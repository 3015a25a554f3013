package rules

// agents alerts on what keeps the fabric from being tested.
func agents(t Timings) []Rule {
	// A pair that cannot be tested is tried again at waits of up to two minutes, and has no verdict meanwhile.
	const pairs = "fabric:pair:untested"
	untested := func(reasons string) string {
		return racked(`fabric:host:untested{reason=~"` + reasons + `"}`)
	}
	return []Rule{
		record(pairs, by("group", pair+", reason, side", lines(
			`increase(fabric_probe_failures_total{reason=~"denied|resources|resolve|agent_unreachable|unsupported|version"}[<recent>]) > 0`,
			"unless ignoring (reason, side) "+held("fabric_probe_success"),
			// An RDS target that has never answered may have been retired.
			`unless fabric_probe_failures_total{reason="agent_unreachable", tos!=""}`))),
		record("fabric:host:untested", by("sum", "peer, reason", lines(
			set(named("count", "reason", pairs+`{side="local"}`), "side", "local"),
			"or "+by("count", "peer, reason", pairs+`{side!="local"}`)))),

		// A target that has never answered is known by its job's name alone.
		alert(exporterDown, agent, t.lossHold(), lines(
			by("group", "instance, peer, rack", "fabric:host:info and on (job, instance) up == 0"),
			"or on (instance) "+by("group", "instance", `up{job=~"(.*/)?fabric[-_]exporter"} == 0`)),
			"The exporter {{ with $labels.peer }}of {{ . }} {{ end }}at {{ $labels.instance }} has not been scraped for <loss hold>."),
		alert(probesDenied, agent, t.lossHold(), untested("denied"), "{{ $labels.peer }} denies the probes of {{ $value }} pairs."),
		alert(exporterResources, agent, t.lossHold(), untested("resources"),
			"{{ $labels.peer }} lacks locked memory or another resource for {{ $value }} pairs."),
		alert(pairsUntested, agent, t.lossHold(), lines(in(untested("resolve|agent_unreachable|unsupported|version")),
			// If most of its probers get through, the others are cut off themselves.
			`unless ignoring (rack) (fabric:host:untested{reason=~"resolve|agent_unreachable"} < on (peer) group_left () `+
				by("sum", "peer", `fabric:port_pairs:count{direction="in"}`)+")"),
			"{{ $value }} pairs of {{ $labels.peer }} cannot be tested: {{ $labels.reason }}."),
		alert(reloadFailed, agent, t.Hold, lines(
			"time() - "+named("max", "", "fabric_exporter_config_last_reload_success_timestamp_seconds"),
			"and "+named("min", "", "fabric_exporter_config_last_reload_successful")+" == 0"),
			"{{ $labels.peer }} refused its new configuration, and runs the one of {{ $value | humanizeDuration }} ago."),
		alert(discoveryFailing, agent, t.Recent, named("count", "kind", "fabric_discovery_success == 0"),
			"{{ $labels.peer }} cannot read {{ $value }} of its sources of peers of kind {{ $labels.kind }}."),
		alert(nothingProbed, agent, t.Recent, lines(named("max", "", "fabric_mesh_peers"), "and on (peer) "+in(lines(
			named("max", "", `fabric_mesh_pairs{module!="rds_connections"} == 0`),
			`or fabric:host:info unless on (peer) fabric:port_pairs:count{direction="out"}`))),
			"{{ $labels.peer }} lists {{ $value }} peers, and has a module that probes none, or no verdict at all."),
	}
}
