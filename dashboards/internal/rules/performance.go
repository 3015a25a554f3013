package rules

// measure is a figure of a port that can get worse.
type measure struct {
	name, cause string
	limit       string // the slowdown that counts
	median      string // over each port's pairs
	higherWorse bool
	alerts      slowAlerts
	words       string // what a slowdown of $value is
}

// slowAlerts names the alerts against a port's past, against comparable ports, and for the whole fleet.
type slowAlerts struct{ regression, outlier, fleet string }

var latency = measure{
	name: "rtt", cause: "latency", limit: "1.5", higherWorse: true,
	// A round trip crosses a port both ways, so the pairs that start from it are enough.
	median: scrapedOutgoing("median", "module, scope", held(`fabric_probe_rtt_seconds{quantile="0.5"}`)),
	alerts: slowAlerts{latencyRegression, latencyOutlier, fleetLatency},
	words:  `round trips take {{ printf "%.1f" $value }} times as long as`,
}

var bandwidth = measure{
	name: "bandwidth", cause: "bandwidth", limit: "1.3",
	median: lines(scrapedOutgoing("median", "module, scope", held("fabric_probe_bandwidth_bytes_per_second")),
		"or "+incoming("median", "module, scope", held("fabric_probe_bandwidth_bytes_per_second"))),
	alerts: slowAlerts{bandwidthRegression, bandwidthOutlier, fleetBandwidth},
	words:  `transfers take {{ printf "%.1f" $value }} times as long as`,
}

func (m measure) series(what string) string { return "fabric:port_" + m.name + ":" + what }

// slowdown is over 1 where a figure is worse than its reference. With a matching, there are many figures to a reference.
func (m measure) slowdown(figure, matching, reference string) string {
	ratio := figure + " / " + matching + reference
	if m.higherWorse {
		return ratio
	}
	return "1 / " + in(ratio)
}

// load finds the ports that jobs are using. Their queues are no fault of the fabric.
func load() []Rule {
	const local = "instance, device, port"
	busier := func(unit string) string {
		return by("max", local, lines(
			set("rate(fabric_port_transmit_"+unit+"_total[<window>])", "direction", "out"),
			"or rate(fabric_port_receive_"+unit+"_total[<window>])"))
	}
	return []Rule{
		record("fabric:port:rate_bytes_per_second", named("max", "device, port", held("fabric_port_rate_bytes_per_second")+" > 0")),
		// Where a port counts no bytes, each packet is taken as full.
		record("fabric:port:load", lines(named("max", "device, port", lines(
			busier("bytes"), "or "+busier("packets")+" * "+by("max", local, held("fabric_port_netdev_mtu_bytes")))),
			"/ fabric:port:rate_bytes_per_second")),
		record("fabric:port:loaded", by("group", port, "max_over_time(fabric:port:load[<window>]) > 0.25")),
		// An idle port's median is a job's too, once half of its peers are loaded.
		record("fabric:port:busy", lines("fabric:port:loaded", "or "+by("group", port, lines(
			"2 * "+scrapedOutgoing("count", "module, scope", lines(held("fabric_probe_success"),
				"and on ("+far+") "+copied("fabric:port:loaded", "peer_device", "device", "peer_port", "port"))),
			">= fabric:port_pairs:count")))),
		// Ports are comparable if they agree in these labels.
		record("fabric:port:class", by("topk", port, lines(
			by("group", port+", link_layer, model", "fabric:port:info"),
			"* on ("+port+") group_left (rate) "+by("topk", port, lines(
				"0 * count_values by ("+port+`) ("rate", fabric:port:rate_bytes_per_second) + 1`,
				"or on ("+port+") "+by("group", port, "fabric:port:info")))))),
	}
}

func (m measure) rules(t Timings) []Rule {
	const (
		kind  = "module, scope, direction"
		class = kind + ", link_layer, model, rate"
		side  = port + ", module, direction"
	)
	slowdown, typical := m.series("slowdown"), m.series("typical")
	// A host's job also loads the probes that have no port.
	idle := lines(m.series("median"), "unless on ("+port+") fabric:port:busy",
		"unless ("+m.series("median")+`{device=""} and on (peer) fabric:port:busy)`)
	classed := in(lines(in(idle), "* on ("+port+") group_left (link_layer, model, rate) fabric:port:class"))
	// A slow port is slow in every scope. The median of fewer than three pairs cannot tell it from its peer.
	worst := func(expr string) string {
		return by("max", port+", module", lines(by("min", side, expr)+" > "+m.limit, "and "+by("sum", side, "fabric:port_pairs:count")+" >= 3"))
	}
	about := func(series string) string { return racked(m.series(series)) }
	summary := "In module {{ $labels.module }}, " + m.words
	return []Rule{
		record(m.series("median"), m.median),
		record(slowdown, m.slowdown(in(idle), "", "last_over_time("+m.series("baseline")+"[<bridge>])")),
		record(m.series("fleet_slowdown"), by("median", kind, slowdown)),
		// What the whole fleet has lost is not this port's doing.
		record(m.series("regressed"), lines(
			by("max", port+", module", by("min", side, slowdown)),
			"and "+worst(slowdown+" / on ("+kind+") group_left () clamp_min("+m.series("fleet_slowdown")+", 1)"))),
		record(typical, lines(by("median", class, classed), "and "+by("count", class, classed)+" >= 3")),
		record(m.series("outlier"), worst(m.slowdown(classed, "on ("+class+") group_left () ", typical))),

		alert(m.alerts.regression, warning, t.Sustained, about("regressed"), thePort+" has slowed. "+summary+" they used to."),
		alert(m.alerts.outlier, warning, t.Sustained, about("outlier"), thePort+" is slow. "+summary+" on comparable ports."),
		alert(m.alerts.fleet, warning, t.Lasting, by("max", "module, scope", m.series("fleet_slowdown"))+" > "+m.limit,
			"Most ports have slowed{{ with $labels.scope }} in scope {{ . }}{{ end }}. "+summary+" they used to."),
	}
}

// baseline takes no sample while a port is slow, so a regression stays one until the good samples have aged out.
func (m measure) baseline() []Rule {
	samples := m.series("sample") + "[<memory>]"
	return []Rule{
		record(m.series("sample"), lines(m.series("median"),
			"unless "+m.series("slowdown")+" > "+m.limit,
			"unless on ("+port+") (fabric:port:busy or fabric:suspect_port:score > 0.5)")),
		record(m.series("baseline"), "quantile_over_time(0.5, "+samples+") and count_over_time("+samples+") >= 3"),
	}
}
