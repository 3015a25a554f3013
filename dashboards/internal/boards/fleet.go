package boards

import (
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
)

const (
	firing      = `ALERTS{alertstate="firing", component=~"fabric|fabric_exporter"}`
	alertLabels = "alertname, severity, peer, device, port, rack, address, module"
	alertOrder  = "alertname severity peer device port rack address module"
	pairOrder   = "host device port peer peer_device peer_port module scope cause"
)

// fleet reads recorded series alone, but for the matrix, which reads one moment of a few hosts.
func fleet() *board {
	const (
		worst  = `topk(24, fabric:host:faults{rack=~"$rack"})`
		tested = `sum(fabric:port_pairs:count{direction="out"})`
	)
	b := newBoard("fleet", "Fleet", "Is the fabric healthy, and if not, which port?",
		several(variable("rack", "Matrix: rack", "label_values(fabric:host:info, rack)")).AllValue(".*"),
		several(variable("sources", "Matrix: sources", "query_result("+worst+")")).Regex(`/instance="([^"]+)"/`).Hide(dashboard.VariableHideHideVariable))
	// A count of nothing is 0 only while something is being tested.
	count := func(expr string) string { return "count(" + expr + ") or 0 * " + tested }
	level := func(severity string) string {
		return `group(ALERTS{alertstate="firing", component="fabric", severity="` + severity + `"})`
	}

	b.figure("Verdict", "Failing: a critical alert fires. Degraded: a warning does. Suspect: pairs are faulty, and no alert has fired yet.",
		"3 * "+level("critical")+" or 2 * "+level("warning")+" or group(fabric:pair:fault or fabric:suspect_host:score or fabric:port:down_seconds) or 0 * "+tested,
		func(p *stat.PanelBuilder) {
			p.Mappings(words("Healthy", "Suspect", "Degraded", "Failing")).NoValue("Not tested").
				Thresholds(colours([]string{"text", "green", "yellow", "orange", "red"}, 0, 1, 2, 3))
		})
	b.figure("Suspect ports", "Ports that are down, gone, or fail with most of their peers.", count("fabric:suspect_port:score > 0.5"), badIfAny)
	b.figure("Unreachable hosts", "Hosts that most of their probers cannot reach at all.", count("fabric:host:unreachable"), badIfAny)
	b.figure("Faulty pairs", "Pairs that fail, or lose over 0.5% of their pings.", count("fabric:pair:fault"), badIfAny)
	b.figure("Tested pairs", "Pairs that have a verdict, over all modules.", tested, neutral)
	b.figure("Active ports", "Ports that are up, on the hosts that are scraped.", "sum(fabric:port:up)", neutral)

	b.list(listing{half, "Worst suspects", "The ports likeliest to be at fault. 1 is down or gone, over 0.5 is failing, and under 0.5 is slow.",
		"topk(50, fabric:suspect_port:cause)", "peer device port cause", "Score", number, "No port is suspected", []link{toHost}})
	b.list(listing{half, "Alerts", "Up to 100 alerts that fire, with those that Alertmanager hides behind their cause.",
		"topk(100, group by (" + alertLabels + ") (" + firing + "))", alertOrder, "", number, "No alert fires", []link{toHost}})
	b.list(listing{half, "Suspect hosts and racks", "Hosts that are unreachable, and hosts and racks in which most ports are at fault, with that share.",
		"topk(50, fabric:suspect_host:score or fabric:suspect_rack:score)", "peer rack rail", "Share", share, "No host or rack is suspected", []link{toHost}})
	b.list(listing{half, "Pairs that no port explains", "Faulty pairs between sound ports. Look for a switch or link that their paths share.",
		"topk(100, fabric:pair:unexplained)", pairOrder, "Lost", share, "None", []link{toPair}})

	b.matrix("Sources by targets", "The 24 hosts of the chosen racks that have the most faulty pairs. Rows probe columns, and a cell fails if any port or module does. An empty cell is not probed.",
		`min by (host, peer) (min by (instance, peer) (fabric_probe_success{instance=~"$sources"})`+
			` * on (instance) group_left (host) label_replace(fabric:host:info, "host", "$1", "peer", "(.*)"))`+
			` and on (peer) fabric:host:info{instance=~"$sources"}`,
		"host", link{"This pair", "/d/fabric-pair?var-host=${__data.fields[0]}&var-peer=${__field.name}"})

	b.row("History")
	b.graph(half, "Suspects", "The ten highest scores at each moment.", number,
		query{"{{peer}} {{device}}/{{port}}", "topk(10, fabric:suspect_port:score)"})
	b.graph(half, "Faulty pairs by cause", "Pairs that fail or lose pings.", number, query{"{{cause}}", "count by (cause) (fabric:pair:fault)"})
	b.graph(half, "Typical round trip", "The median port's, for each kind of idle port of which there are at least three.", seconds,
		query{"{{module}} {{scope}} {{model}}", "fabric:port_rtt:typical"})
	b.graph(half, "Typical bandwidth", "The median port's, for each kind of idle port. It needs a scheduled bandwidth module.", bitsPerSecond,
		query{"{{module}} {{scope}} {{model}}", `8 * fabric:port_bandwidth:typical{direction="out"}`})
	return b
}
