package rules

// compatibility keeps the recorded series that were promised, and that no alert or dashboard reads. Some need the plain /metrics.
func compatibility() []Rule {
	const (
		side    = port + ", module, direction"
		counts  = "fabric:port_pairs:count"
		share   = "fabric:port_fault:share"
		scoped  = side + ", scope"
		atFault = "and on (" + port + ") fabric:port_fault:cause"
	)
	verdicts := by("max", pair+", local, remote, tos", held("fabric_probe_success"))
	faulty := by("max", "host, "+path+", cause", pairFault)
	return []Rule{
		record(counts, lines(scrapedOutgoing("count", "module, scope", verdicts), "or "+incoming("count", "module, scope", verdicts))),
		record("fabric:pair_loss:ratio", "clamp_max"+in(lines(
			by("max", pair+", size", `rate(fabric_probe_pings_lost_total{tos=""}[<window>]) > 0`),
			"/ on ("+pair+", size) "+by("max", pair+", size", `rate(fabric_probe_pings_total{tos=""}[<window>])`)+", 1"))),
		record("fabric:port_pause:frames_per_second", named("max", local, perSecond("all_pause_frames"))),
		record(share, "clamp_max"+in(lines(in(ends("count", "module, scope", faulty)), "/ on ("+scoped+") "+by("max", scoped, counts)+" > 0.5, 1"))),
		// A port that fails in every scope.
		record("fabric:port_fault:candidate", lines(by("min", side, share),
			"unless on ("+side+") ("+counts+" unless on ("+scoped+") "+share+")")),
		record("fabric:port_fault:cause", by("group", port+", cause", `fabric:suspect_port:cause{cause=~"no_answer|mtu|paths|loss|failed"}`)),
		record("fabric:port_fault:median", lines(in(ends("median", "module", faulty)), atFault)),
		record("fabric:port_fault:pairs", lines(by("sum", port+", module, cause", ends("count", "module, cause", faulty)), atFault)),
		record("fabric:port_loss:median", by("max", port,
			"fabric:port_fault:median and on ("+port+`, module) fabric:port_fault:pairs{cause!="failed"}`)),
	}
}
