package rules

const untestedHosts = "fabric:host:untested"

// agentConditions records what keeps the fabric from being tested.
func agentConditions() []Rule {
	const (
		pairs = "fabric:pair:untested"
		week  = "604800"
	)
	muteSince := internal("maintenance_since")
	return []Rule{
		record(pairs, by("group", pair+", reason, side", lines(
			held(`fabric_probe_trouble{state="untested", reason=~"denied|resources|resolve|agent_unreachable|unsupported|version"}`),
			// An RDS target that has never answered may have been retired.
			"unless on ("+pair+") "+held(`fabric_probe_trouble{reason="agent_unreachable", tos!=""}`)))),
		record(untestedHosts, by("sum", "peer, reason", lines(
			set(named("count", "reason", by("group", pair+", reason", pairs+`{side="local"}`)), "side", "local"),
			"or "+by("count", "peer, reason", by("group", pair+", reason", pairs+`{side!="local"}`))))),
		// If most of a host's probers get through, the others are cut off themselves.
		record(internal("mostly_reached"), lines(
			by("count", "peer", by("group", "peer, instance", pairs+`{reason="agent_unreachable"}`)),
			"/ on (peer) "+by("max", "peer", internal("probed_peers"))+" < 0.5")),
		// A target that has never answered is known by its job's name alone.
		record(internal("unscraped"), lines(
			by("topk", "instance", by("group", "instance, peer, rack", "fabric:host:info and on (job, instance) up == 0")),
			"or on (instance) "+by("group", "instance", `up{job=~"(.*/)?fabric[-_]exporter"} == 0`))),
		record(internal("stale_peers"), copied(by("count", "prober", by("group", "prober, peer", lines(
			held("fabric_alarm_peer_unreachable"), "unless on (peer) (fabric:host:unreachable or fabric:host:info)"))), "peer", "prober")),
		record(internal("refused_config"), lines(
			"time() - "+named("max", "", "fabric_exporter_config_last_reload_success_timestamp_seconds and on (instance) fabric_exporter_config_last_reload_successful == 0"))),
		record(internal("too_old"), named("max", "", "fabric_mesh_peers unless on (instance) fabric_host_probed_peers")),
		record(muteSince, by("min", "peer", lines(
			"(last_over_time("+muteSince+"[<bridge>]) and on (peer) "+internal("maintenance")+")",
			"or on (peer) "+internal("maintenance")+" * time()"))),
		record(internal("maintenance_overlong"), "time() - "+by("min", "peer", lines(
			muteSince, "or "+set(named("min", "", "fabric_host_maintenance_start_timestamp_seconds"), "by", "command")))+" > "+week),
	}
}

func agentAlerts() []Rule {
	// A pair that cannot be tested is tried again at waits of up to two minutes, and has no verdict meanwhile.
	untested := func(reasons string) string {
		return in(racked("peer, reason", lasted("loss hold", "peer, reason", untestedHosts+`{reason=~"`+reasons+`"}`)))
	}
	lasting := func(wait, name string) string { return muted(lastedInRack(wait, "peer", internal(name))) }
	// An exporter is scraped again before all its probers have tried again. FabricExporterDown no longer hides them then.
	justBack := in("last_over_time(" + internal("unscraped") + "[<two loss holds>]) unless on (peer) " + internal("unscraped"))
	return []Rule{
		alert(exporterDown, agent, muted(lastedInRack("loss hold", "instance, peer", internal("unscraped"))),
			"The exporter {{ with $labels.peer }}of {{ . }} {{ end }}at {{ $labels.instance }} has not been scraped for <loss hold>."),
		alert(probesDenied, agent, muted(untested("denied")), "{{ $labels.peer }} denies the probes of "+counted("pair", "pairs")+"."),
		alert(exporterResources, agent, muted(untested("resources")),
			"{{ $labels.peer }} lacks locked memory or another resource for "+counted("pair", "pairs")+"."),
		alert(pairsUntested, agent, muted(lines(untested("resolve|agent_unreachable|unsupported|version"),
			"unless on (peer, reason) "+set(by("group", "peer", lines(internal("mostly_reached"), "or "+justBack)), "reason", "agent_unreachable"))),
			counted("pair", "pairs")+" of {{ $labels.peer }} cannot be tested: {{ $labels.reason }}."),
		alert(peerListStale, agent, lasting("loss hold", "stale_peers"),
			"{{ $labels.peer }} cannot reach "+counted("host", "hosts")+" of its list, which no other host misses and Prometheus does not scrape."),
		alert(reloadFailed, agent, lasting("hold", "refused_config"),
			"{{ $labels.peer }} refused its new configuration, and runs the one of {{ $value | humanizeDuration }} ago."),
		alert(exporterTooOld, agent, lasting("loss hold", "too_old"),
			"The exporter of {{ $labels.peer }} is too old for these rules, so only its peers can report on its ports."),
		alert(maintenanceOverlong, warning, racked("peer", internal("maintenance_overlong")),
			"{{ $labels.peer }} has been in maintenance for {{ $value | humanizeDuration }}, and raises no other alert."),
	}
}

// idleAgentAlerts read series of every host. They wait for 15 minutes or more, so they need not be evaluated often.
func idleAgentAlerts(t Timings) []Rule {
	return []Rule{
		alert(discoveryFailing, agent, muted(named("count", "kind", by("min", "instance, kind, source", "fabric_discovery_success == 0"))),
			"{{ $labels.peer }} cannot read {{ $value }} of its sources of peers of kind {{ $labels.kind }}.").after(t.Recent),
		alert(nothingProbed, agent, muted(lines(named("max", "", "fabric_mesh_peers and on (instance) "+in(lines(
			`fabric_mesh_pairs{module!="rds_connections"} == 0`, "or fabric_host_judged_pairs == 0"))))),
			"{{ $labels.peer }} lists "+counted("peer", "peers")+", and has a module that probes none, or no verdict at all.").after(t.Recent),
		alert(pausedLong, agent, muted(named("max", "", held("fabric_exporter_paused")+" == 1")),
			"The pause file of {{ $labels.peer }} has stopped its heavy tests for <memory>.").after(t.Memory),
	}
}
