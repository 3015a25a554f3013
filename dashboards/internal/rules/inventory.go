package rules

// hosts says which hosts there are, and remembers what is needed of them while they are off.
func hosts() []Rule {
	peers := internal("probed_peers")
	return []Rule{
		// One series for each instance, for as long as it is a scrape target.
		record("fabric:host:info", by("topk", "instance", by("max", "job, instance, peer, rack", lines(
			copied("fabric_host_info", "rack", "host_rack"),
			"or on (instance) (last_over_time(fabric:host:info[<bridge>]) and on (job, instance) up)")))),
		record("fabric:host_rack:info", by("topk", "peer", by("max", "peer, rack", "fabric:host:info"))),
		// About as many hosts probe a host as it probes itself.
		record(peers, by("max", "peer", lines("fabric_host_probed_peers > 0",
			"or on (peer) (last_over_time("+peers+"[<bridge>]) and on (peer) fabric:host:info)"))),
		record(internal("rack_hosts"), by("count", "rack", muted(by("group", "peer, rack", `fabric:host_rack:info{rack!=""}`)))),
		record(internal("judged_pairs"), by("max", "peer", held("fabric_host_judged_pairs"))),
	}
}

// inventory remembers the ports that were up. A daemon that has restarted knows nothing of them.
func inventory() []Rule {
	const lastUp = "fabric:port:last_up_timestamp_seconds"
	absence := func(conditions ...string) string {
		return "time() - " + by("max", placed, lines(append([]string{lastUp}, conditions...)...))
	}
	return []Rule{
		record("fabric:port:up", named("max", "device, port", held("fabric_port_up"))),
		// Active ports, with what makes them comparable.
		record("fabric:port:info", by("topk", port, lines(
			named("max", "device, port, rail, link_layer, model", held("fabric_port_info")),
			"and on ("+port+") fabric:port:up == 1"))),
		// A port that was never cabled has no series here, and so is never missed.
		record(lastUp, by("topk", port, by("max", placed, lines("fabric:port:info * time()",
			"or on ("+port+") last_over_time("+lastUp+"[<bridge>]) > time() - <memory seconds>")))),
		record("fabric:port:down_seconds", absence("and on ("+port+") fabric:port:up == 0")),
		// Missing series mean a missing port only if the host's devices were read, and this one is not merely stuck.
		record("fabric:port:vanished_seconds", absence(
			"unless on ("+port+") fabric:port:up",
			"unless on (peer, device) "+internal("device_stuck"),
			"and on (peer) "+named("max", "", held(`fabric_collector_success{collector="ports"}`)+" == 1 or "+held("fabric_device_responsive")))),
		record(internal("rack_ports"), by("count", "rack, rail", by("group", placed, muted(lastUp+`{rack!=""}`)))),
	}
}
