package rules

// inventory says which hosts and ports there are, and which of them are gone.
func inventory() []Rule {
	return []Rule{
		// One series for each instance, for as long as it is a scrape target.
		record("fabric:host:info", by("topk", "instance", lines(
			by("max", "job, instance, peer, rack", copied("fabric_host_info", "rack", "host_rack")),
			"or on (instance) (last_over_time(fabric:host:info[<bridge>]) and on (job, instance) up)"))),
		record("fabric:host_rack:info", by("topk", "peer", by("max", "peer, rack", "fabric:host:info"))),

		record("fabric:port:up", named("max", "device, port", held("fabric_port_up"))),
		// Active ports, with what makes them comparable.
		record("fabric:port:info", by("topk", port, lines(
			named("max", "device, port, rail, link_layer, model", held("fabric_port_info")),
			"and on ("+port+") fabric:port:up == 1"))),
		// A port that was never cabled has no series here, and so is never missed.
		record("fabric:port:last_up_timestamp_seconds", lines(
			by("max", port+", rack, rail", "fabric:port:info")+" * time()",
			"or on ("+port+") "+by("topk", port, "last_over_time(fabric:port:last_up_timestamp_seconds[<bridge>]) > time() - <memory seconds>"))),
		record("fabric:port:down_seconds", lines(
			"time() - "+by("max", port+", rack", "fabric:port:last_up_timestamp_seconds"),
			"and on ("+port+") fabric:port:up == 0")),
		// Missing series mean a missing port only if the host's devices were read, and this one is not merely stuck.
		record("fabric:port:vanished_seconds", lines(
			"time() - "+by("max", port+", rack", "fabric:port:last_up_timestamp_seconds"),
			"unless on ("+port+") fabric:port:up",
			"unless on (peer, device) "+named("min", "device", held("fabric_device_responsive"))+" == 0",
			"and on (peer) "+named("max", "", held(`fabric_collector_success{collector="ports"}`)+" == 1 or "+held("fabric_device_responsive")))),

		// The share of its probers that a host is lost to. One whose own last port has gone down has no say.
		record("fabric:host:unreachable", by("avg", "peer", lines(
			held("fabric_peer_unreachable"),
			"unless on (instance) "+in(lines(
				"fabric:host:info",
				"and on (peer) fabric:port:down_seconds",
				"unless on (peer) fabric:port:up == 1"))))+" > 0.5"),
	}
}
