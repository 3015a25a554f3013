package rules

// measure is a figure of a port that can get worse.
type measure struct {
	name, cause string
	limit       string // the slowdown that counts
	median      string // over each port's pairs
	tooFew      string // the ports whose median has under three pairs, and so cannot tell a port from its peer
	higherWorse bool
	names       slowAlerts
	words       string // what a slowdown of $value is
}

// slowAlerts names the alerts against a port's past, against comparable ports, and for the whole fleet.
type slowAlerts struct{ regression, outlier, fleet string }

var latency = measure{
	name: "rtt", cause: "latency", limit: "1.5", higherWorse: true,
	// A round trip crosses a port both ways, so the pairs that start from it are enough.
	median: scrapedOutgoing("max", "module, scope", held("fabric_port_rtt_seconds")),
	tooFew: scrapedOutgoing("max", "module", held("fabric_port_few_pairs")),
	names:  slowAlerts{latencyRegression, latencyOutlier, fleetLatency},
	words:  `round trips take {{ printf "%.1f" $value }} times as long as`,
}

const loaded = "fabric:port:loaded"

// transfers has each pair's bandwidth once, with its source as host.
var transfers = by("max", "host, "+path, lines(by("max", pair, held("fabric_probe_bandwidth_bytes_per_second")),
	"* on (instance) group_left (host) "+copied(hostNames, "host", "peer")))

var bandwidth = measure{
	name: "bandwidth", cause: "bandwidth", limit: "1.3",
	// A port that counts no bytes cannot tell its peers of its load, so their transfers with it are left out here.
	median: lines(outgoing("median", "module, scope", lines(transfers, notTo("", loaded))),
		"or "+incoming("median", "module, scope", lines(transfers, notFrom("", loaded)))),
	tooFew: in(ends("count", "module", transfers)) + " < 3",
	names:  slowAlerts{bandwidthRegression, bandwidthOutlier, fleetBandwidth},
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
		// Where a port counts no bytes, each packet is taken as full.
		record("fabric:port:load", lines(named("max", "device, port", lines(
			busier("bytes"), "or on ("+local+") "+busier("packets")+" * on ("+local+") "+by("max", local, held("fabric_port_netdev_mtu_bytes")))),
			"/ on ("+port+") group_left () "+by("max", port, "fabric:port:rate_bytes_per_second"))),
		record(loaded, by("group", port, "fabric:port:load > 0.25 or max_over_time(fabric:port:load[<window>]) > 0.25")),
		// An idle port's median is a job's too, once half of its peers are loaded.
		record("fabric:port:busy", by("group", port, lines(loaded,
			"or "+named("max", "device, port", "last_over_time(fabric_port_peers_busy[<window>])")))),
		// Ports are comparable if they agree in these labels.
		record("fabric:port:class", by("topk", port, by("max", port+", link_layer, model, rate", lines("fabric:port:info",
			"* on ("+port+") group_left (rate) "+by("topk", port, lines(
				"0 * count_values by ("+port+`) ("rate", fabric:port:rate_bytes_per_second) + 1`,
				"or on ("+port+") fabric:port:info")))))),
	}
}

const (
	kind   = "module, scope, direction"
	figure = port + ", " + kind
)

func (m measure) records() []Rule {
	const (
		class = kind + ", link_layer, model, rate"
		side  = port + ", module, direction"
	)
	median, slowdown, typical := m.series("median"), m.series("slowdown"), m.series("typical")
	// A host's job also loads the probes that have no port.
	idle := in(lines(median, "unless on ("+port+") fabric:port:busy",
		"unless on ("+port+") ("+median+`{device=""} and on (peer) fabric:port:busy)`))
	classed := in(lines(idle, "* on ("+port+") group_left (link_layer, model, rate) "+
		by("topk", port, "fabric:port:class")))
	// A slow port is slow in every scope.
	worst := func(expr string) string {
		return by("max", port+", module", lines(by("min", side, expr)+" > "+m.limit, "unless on ("+side+") "+in(m.tooFew)))
	}
	return []Rule{
		record(median, m.median),
		record(slowdown, by("max", figure,
			m.slowdown(idle, "on ("+figure+") group_left () ", by("max", figure, "last_over_time("+m.series("baseline")+"[<bridge>])")))),
		record(m.series("fleet_slowdown"), by("median", kind, slowdown)),
		// A slowdown that affects the whole fleet is not counted against one port.
		record(m.series("regressed"), lines(
			by("max", port+", module", by("min", side, slowdown+" > 1")),
			"and on ("+port+", module) "+worst(slowdown+" / on ("+kind+") group_left () clamp_min("+by("max", kind, m.series("fleet_slowdown"))+", 1)"))),
		record(typical, lines(by("median", class, classed), "and on (link_layer, model, rate) "+
			by("count", "link_layer, model, rate", "fabric:port:class unless on ("+port+") fabric:port:busy")+" >= 3")),
		record(m.series("outlier"), worst(m.slowdown(classed, "on ("+class+") group_left () ", by("max", class, typical)))),
	}
}

// slowAcrossRacks has the ports that are slow to other racks, for the share of their rack.
func slowAcrossRacks() []Rule {
	slow := func(m measure) string { return m.series("slowdown") + `{scope="cross_rack"} > ` + m.limit }
	return []Rule{record(internal("slow_across_racks"), by("group", placed, lines("fabric:port:info",
		"and on ("+port+") "+in(lines(slow(latency), "or "+slow(bandwidth))))))}
}

func (m measure) alerts(t Timings) []Rule {
	about := func(series string) string { return racked(port+", module", m.series(series)) }
	outliers := about("outlier")
	if m.higherWorse { // the daemon compares round trips too, also where ports have no class
		outliers = lines(outliers, "or on ("+port+") "+by("topk", port, alarm(port+", rack", `fabric_alarm_port_fault{cause="latency"}`)))
	}
	summary := "{{ with $labels.module }}In module {{ . }}, {{ else }}Its {{ end }}" + m.words
	return []Rule{
		portAlert(m.names.regression, warning, cabled(about("regressed"), troubledCables), "it has slowed. "+summary+" they used to.", "").after(t.Sustained),
		portAlert(m.names.outlier, warning, cabled(outliers, troubledCables), "it is slow. "+summary+" on comparable ports.", "").after(t.Sustained),
		alert(m.names.fleet, warning, by("max", "module, scope", m.series("fleet_slowdown"))+" > "+m.limit,
			"Most ports have slowed{{ with $labels.scope }} in scope {{ . }}{{ end }}. "+summary+" they used to.").after(t.Lasting),
	}
}

// baseline takes no sample while a port is slow, so a regression stays one until the good samples have aged out.
func (m measure) baseline() []Rule {
	samples := m.series("sample") + "[<memory>]"
	return []Rule{
		record(m.series("sample"), lines(by("max", figure, m.series("median")),
			"unless on ("+figure+") "+m.series("slowdown")+" > "+m.limit,
			"unless on ("+port+") (fabric:port:busy or fabric:suspect_port:score > 0.5)")),
		record(m.series("baseline"), by("max", figure, "quantile_over_time(0.5, "+samples+") and on ("+figure+") count_over_time("+samples+") >= 3")),
	}
}
