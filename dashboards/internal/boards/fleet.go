package boards

import "github.com/grafana/grafana-foundation-sdk/go/stat"

const (
	alertLabels = "alertname, severity, peer, device, port, switch, switch_port, rack, address, module"
	alertOrder  = "alertname severity peer device port switch switch_port rack address module"
	pairOrder   = "host device port peer peer_device peer_port module scope cause"
)

// firing selects the alerts of this project, with one more matcher.
func firing(matcher string) string {
	return `ALERTS{alertstate="firing", component=~"fabric|fabric_exporter", ` + matcher + "}"
}

// fleet reads recorded series alone, but for the matrix, which reads one moment of a few hosts.
func fleet() *board {
	const (
		chosen = `{peer=~"$hosts"}`
		worst  = `topk(24, fabric:host:faults{rack=~"$rack", peer=~"$hosts"})`
		tested = "sum(fabric:internal:judged_pairs" + chosen + ")"
		ours   = `peer=~"$hosts"`
	)
	b := newBoard("fleet", "Fleet", "Is the fabric healthy, and if not, which port?",
		several(variable("hosts", "Hosts", "label_values(fabric:host:info, peer)")).AllValue(".*"),
		several(variable("rack", "Matrix: rack", "label_values(fabric:host:info, rack)")).AllValue(".*"),
		derived(several(variable("sources", "Matrix: sources", "query_result("+worst+")")).Regex(`/instance="([^"]+)"/`)))
	// A count of nothing is 0 only while something is being tested.
	none := "0 * (" + tested + " > 0)"
	count := func(expr string) string { return "count(" + expr + ") or " + none }
	// An alert about a rack or a switch names no host, and may concern any.
	level := func(severity string) string {
		return `group(ALERTS{alertstate="firing", component="fabric", severity="` + severity + `", peer=~"$hosts|"})`
	}
	pairs := func(series string) string { return "(" + series + chosen + " or " + series + `{host=~"$hosts"})` }

	b.figure("Verdict", "Failing: a critical alert fires. Degraded: a warning does. Suspect: pairs are faulty, and no alert has fired yet.",
		"3 * "+level("critical")+" or 2 * "+level("warning")+" or group("+pairs("fabric:pair:fault")+
			" or fabric:suspect_host:score"+chosen+" or fabric:suspect_port:score"+chosen+" > 0.5) or "+none,
		func(p *stat.PanelBuilder) {
			p.Mappings(words("Healthy", "Suspect", "Degraded", "Failing")).NoValue("Not tested").
				Thresholds(colours([]string{"text", "green", "yellow", "orange", "red"}, 0, 1, 2, 3))
		})
	b.figure("Suspect ports", "Ports that are down, gone, or fail with most of their peers.", count("fabric:suspect_port:score"+chosen+" > 0.5"), badIfAny)
	b.figure("Unreachable hosts", "Hosts that most of their probers cannot reach at all.", count("fabric:host:unreachable"+chosen), badIfAny)
	b.figure("Faulty pairs", "Pairs that fail, or lose 0.5% of their pings or more.", count(pairs("fabric:pair:fault")), badIfAny)
	b.figure("Tested pairs", "Pairs that have a verdict, over all modules.", tested, neutral)
	b.figure("Active ports", "Ports that are up, on the hosts that are scraped.", "sum(fabric:port:up"+chosen+")", neutral)

	b.list(listing{half, "Worst suspects", "The ports likeliest to be at fault. 1 is down or gone, over 0.5 is failing, and under 0.5 is slow.",
		"topk(50, fabric:suspect_port:cause" + chosen + ")", "peer device port cause", "Score", number, "No port is suspected", []link{toHost}})
	b.list(listing{half, "Alerts about hosts and ports", "Up to 100 alerts that fire, with those that Alertmanager hides behind their cause.",
		"topk(100, group by (" + alertLabels + ") (" + firing(ours+`, peer!=""`) + "))", alertOrder, "", number, "No alert fires", []link{toHost}})
	b.list(listing{half, "Suspect hosts", "Hosts that are unreachable, or on which most ports are at fault, with that share.",
		"topk(50, fabric:suspect_host:score" + chosen + ")", "peer", "Share", share, "No host is suspected", []link{toHost}})
	b.list(listing{half, "Alerts about racks, switches and the fleet", "Those that name no host.",
		"topk(100, group by (alertname, severity, rack, rail, address, module, instance) (" + firing(`peer=""`) + "))",
		"alertname severity rack rail address module instance", "", number, "No alert fires", nil})
	b.list(listing{half, "Pairs that no port explains", "Faulty pairs between sound ports. Look for a switch or link that their paths share.",
		"topk(100, " + pairs("fabric:pair:unexplained") + ")", pairOrder, "Lost", share, "None", []link{toPair}})
	b.list(listing{half, "Recent incidents", "The ports with the most incidents in the last 15 minutes, however brief. " +
		"A host's status page lists each with its times.",
		"topk(50, fabric:internal:incidents" + chosen + ")", "peer device port", "Incidents", number, "None", []link{toHost}})

	b.matrix("Sources by targets", "The 24 chosen hosts that have the most faulty pairs. Rows probe columns, and a cell fails if any port or module does. "+
		"An empty cell is not probed or, with the lean profile, has had no trouble lately.",
		`min by (host, peer) (min by (instance, peer) (fabric_probe_success{instance=~"$sources"})`+
			` * on (instance) group_left (host) label_replace(topk by (instance) (1, fabric:host:info), "host", "$1", "peer", "(.*)"))`+
			` and on (peer) fabric:host:info{instance=~"$sources"}`,
		"host", link{"This pair", "/d/fabric-pair?var-host=${__data.fields[0]}&var-peer=${__field.name}"})

	b.row("History")
	b.graph(half, "Suspects", "The ten highest scores at each moment.", number,
		query{"{{peer}} {{device}}/{{port}}", "topk(10, fabric:suspect_port:score" + chosen + ")"})
	b.graph(half, "Faulty pairs by cause", "Pairs that fail or lose pings.", number, query{"{{cause}}", "count by (cause) " + pairs("fabric:pair:fault")})
	b.graph(half, "Typical round trip", "The median over the whole fleet, for each kind of idle port of which there are at least three.", seconds,
		query{"{{module}} {{scope}} {{model}}", "fabric:port_rtt:typical"})
	b.graph(half, "Typical bandwidth", "The median over the whole fleet, for each kind of idle port. It needs a scheduled bandwidth module.", bitsPerSecond,
		query{"{{module}} {{scope}} {{model}}", `8 * fabric:port_bandwidth:typical{direction="out"}`})
	return b
}
