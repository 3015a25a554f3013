package rules

// The causes of a pair's fault, from the most telling to the least.
const (
	noAnswer = "no_answer"
	mtu      = "mtu"
	paths    = "paths"
	loss     = "loss"
	failed   = "failed" // any other verdict against the fabric
)

// faults goes from pairs to the ports that explain them. Only faulty pairs are recorded, so all but the first
// four rules cost next to nothing in a healthy fleet.
func faults() []Rule {
	const (
		ratio   = "fabric:pair_loss:ratio"
		failing = `fabric:pair:failing{tos=""}`
		fault   = "fabric:pair:fault"
		side    = port + ", module, direction"
		on      = "on (" + pair + ") "
	)
	// Half of the pings have each size.
	lost := by("sum", pair, ratio) + " / 2"
	sized := func(size string) string { return by("max", pair, ratio+`{size="`+size+`"}`) }
	cause := func(name string, parts ...string) string { return set(lines(parts...), "cause", name) }
	return []Rule{
		record("fabric:port_pairs:count", lines(
			scrapedOutgoing("count", "module, scope", held("fabric_probe_success")),
			"or "+incoming("count", "module, scope", held("fabric_probe_success")))),
		record(ratio, by("max", pair+", size", "clamp_max"+in(lines(
			`(rate(fabric_probe_pings_lost_total{tos=""}[<window>]) > 0)`,
			`/ rate(fabric_probe_pings_total{tos=""}[<window>]), 1`)))),
		record("fabric:pair:failing", by("group", pair+", local, remote, tos", held("fabric_probe_success")+" == 0")),
		// The value is the share that is lost, or 1.
		record(fault, by("topk", "host, "+path, sourced(path+", cause", lines(
			cause(noAnswer, failing,
				"and "+on+`increase(fabric_probe_failures_total{reason=~"no_answer|no_path"}[<window>]) > 0`,
				"and on (instance, module) "+held(`fabric_module_info{test="ping"}`)),
			"or "+on+cause(mtu, sized("mtu")+" > 0.25", "unless "+sized("mtu")+" < 10 * "+sized("small")),
			"or "+on+cause(paths, lost, "and "+on+held("fabric_probe_paths_failing")+" > 0"),
			"or "+on+cause(loss, lost+" > 0.005"),
			"or "+on+cause(failed, failing, "unless "+on+ratio))))),

		// Where the share of faulty pairs is over a half, the port's median pair is faulty.
		record("fabric:port_fault:share", lines(
			"clamp_max"+in(lines(in(ends("count", "module, scope", fault)), "/ fabric:port_pairs:count, 1")), "> 0.5")),
		// A bad port fails in every scope. One that passes within its rack sits behind a bad switch.
		record("fabric:port_fault:candidate", lines(
			by("min", side, "fabric:port_fault:share"),
			"unless on ("+side+") (fabric:port_pairs:count unless fabric:port_fault:share)")),
		// Most of the ports that it fails with must be sound. Where all fail with all, none is to blame.
		record("fabric:port_fault:median", lines(
			in(ends("median", "module", fault)),
			"and fabric:port_fault:candidate",
			"and 2 * "+in(lines(
				outgoing("count", "module", lines(fault, notTo("module", "fabric:port_fault:candidate"))),
				"or "+incoming("count", "module", lines(fault, notFrom("module", "fabric:port_fault:candidate"))),
			))+" > "+in(ends("count", "module", fault)))),
		record("fabric:port_fault:pairs", by("sum", port+", module, cause", lines(
			in(ends("count", "module, cause", fault)), "and on ("+side+") fabric:port_fault:median"))),
		// The commonest cause. A pair can show as plain loss before its cause is clear, so that counts for less.
		record("fabric:port_fault:cause", lines(
			by("group", port+", cause", by("topk", port, lines(
				`2 * fabric:port_fault:pairs{cause!~"loss|failed"}`, `or fabric:port_fault:pairs{cause="loss"}`))),
			"or on ("+port+") "+by("group", port+", cause", "fabric:port_fault:pairs"))),
		record("fabric:port_loss:median", by("max", port,
			"fabric:port_fault:median and on ("+port+`, module) fabric:port_fault:pairs{cause!="failed"}`)),
	}
}

// corruption keeps count of changed payloads. One is enough, so no majority is asked for.
func corruption() []Rule {
	const (
		count = `fabric_probe_failures_total{reason="corrupt"}`
		pairs = "fabric:pair:corrupt"
		hubs  = "fabric:port_corrupt:most"
	)
	return []Rule{
		record(pairs, sourced(path, by("group", pair, lines(
			"increase("+count+"[<recent>]) > 0",
			// The series starts at 1. It is news only if the host was being watched before.
			"or "+count+" unless "+count+" offset <recent> and on (instance) "+in(lines(
				"fabric_host_info offset <recent>", `or increase(fabric_port_probe_failures_total{reason="corrupt"}[<recent>]) > 0`)))))),
		record("fabric:port_corrupt:pairs", by("sum", port, ends("count", "", pairs))),
		record(hubs, "fabric:port_corrupt:pairs > scalar(max(fabric:port_corrupt:pairs)) / 2"),
		record("fabric:port:corrupt", lines(hubs, "or "+by("sum", port, ends("count", "", lines(pairs, notFrom("", hubs), notTo("", hubs)))))),
	}
}

// portCauses are the alerts that say why a port's probes fail.
var portCauses = []string{portDown, portVanished, portSilent, mtuBlackHole, pathsFailing, corruptPayload}

func faultAlerts(t Timings) []Rule {
	because := func(series, cause string) string {
		return lines(in(racked(series)), "and on ("+port+`) fabric:port_fault:cause{cause="`+cause+`"}`)
	}
	gone := "(fabric:port:down_seconds or fabric:port:vanished_seconds)"
	// Loss has to outlast its window, and an outage does not.
	lasting := func(series, labels string) string {
		return series + " and " + series + " offset <window>\nor " + series + " and on (" + labels + ") " +
			in(lines(gone, "or "+in(racked("fabric:host:unreachable"))))
	}
	// A heavy module's verdict can be minutes older than a repair.
	explained := "last_over_time(" + firing(append([]string{portLoss}, portCauses...)...) + "[<recent>])"
	failing := "max without (cause) (fabric:port_fault:pairs{cause=\"failed\"})"
	return []Rule{
		alert(hostUnreachable, critical, t.Hold, racked("fabric:host:unreachable"),
			"Nothing reaches {{ $labels.peer }} from {{ $value | humanizePercentage }} of the hosts that probe it."),
		alert(rackFailing, critical, t.Hold, lasting("fabric:suspect_rack:score", "rack"),
			"In rack {{ $labels.rack }}, {{ $value | humanizePercentage }} of the ports{{ with $labels.rail }} on rail {{ . }}{{ end }} are down, or fail or are slow to other racks."),
		alert(hostFailing, critical, t.Hold, lasting("fabric:host_ports:failing", "peer"),
			"{{ $value | humanizePercentage }} of the ports of {{ $labels.peer }} are down or failing."),
		alert(portDown, critical, t.Hold, "fabric:port:down_seconds", thePort+" has been down for {{ $value | humanizeDuration }}."),
		alert(portVanished, critical, t.Hold, "fabric:port:vanished_seconds",
			thePort+" was active, and has been missing from its host for at least {{ $value | humanizeDuration }}."),
		alert(portSilent, critical, t.Hold, lines(in(racked(by("sum", port, `fabric:port_fault:pairs{cause="no_answer"}`))),
			"and on ("+port+`) fabric:port_fault:cause{cause="no_answer"}`, "unless on ("+port+") "+gone),
			thePort+" is active, and no ping is answered on {{ $value }} of its pairs."),
		alert(mtuBlackHole, critical, t.Hold, because("fabric:port_loss:median", mtu),
			thePort+" loses {{ $value | humanizePercentage }} of its pings of a full MTU, while small ones pass."),
		alert(pathsFailing, warning, t.Hold, because("fabric:port_loss:median", paths),
			thePort+" loses some flows while others pass: {{ $value | humanizePercentage }} of its pings."),
		alert(corruptPayload, critical, 0, racked("fabric:port:corrupt"),
			"A payload arrived changed on {{ $value }} of the pairs of "+thePort+" within <recent>."),
		// It takes any cause, so a port whose cause keeps changing still alerts. Its wait starts anew when another alert ends.
		alert(portLoss, warning, t.lossHold(), lines(in(racked("fabric:port_loss:median")), "unless on ("+port+") "+firing(portCauses...)),
			thePort+" loses {{ $value | humanizePercentage }} of its pings, to most of its peers."),
		alert(probesFailing, warning, t.lossHold(), lines(in(racked(failing)),
			"unless on ("+port+") "+explained,
			`unless ignoring (rack, cause) (fabric:port_fault:pairs{device=""} and on (peer) `+explained+")"),
			"Module {{ $labels.module }} fails on {{ $value }} pairs of "+thePort+"."),
	}
}

// unexplained finds the faulty pairs that no suspect accounts for, and alerts once for all of them.
func unexplained(t Timings) []Rule {
	const (
		known   = "fabric:port:accounted"
		pairs   = "fabric:pair:unexplained"
		lasting = pairs + " and ignoring (cause) " + pairs + " offset <loss hold>"
	)
	lately := func(names ...string) string { return "last_over_time(" + firing(names...) + "[<recent>])" }
	hosts := in(lines("fabric:host:unreachable", "or "+lately(hostUnreachable)))
	a := alert(switchLoss, warning, t.Hold, "count("+lasting+")",
		"{{ $value }} pairs fail or lose pings, and no one port explains it: suspect a switch or a link between switches.")
	a.Annotations["description"] = `{{ range query "topk(20, ` + lasting + `)" | sortByLabel "peer" | sortByLabel "host" }}` +
		`{{ .Labels.host }} {{ .Labels.device }} to {{ .Labels.peer }} {{ .Labels.peer_device }}, {{ .Labels.module }}: ` +
		`{{ .Labels.cause }} {{ .Value | humanizePercentage }}` + "\n{{ end }}"
	return []Rule{
		record(known, by("group", port, lines(
			"fabric:port_fault:cause or fabric:port:down_seconds or fabric:port:vanished_seconds",
			"or "+lately(append([]string{portLoss, probesFailing}, portCauses...)...),
			"or fabric:port:last_up_timestamp_seconds and on (rack, rail) (fabric:suspect_rack:score or "+lately(rackFailing)+")"))),
		record(pairs, lines("fabric:pair:fault", notFrom("", known), notTo("", known),
			"unless on (peer) "+hosts, "unless on (host) "+copied(hosts, "host", "peer"),
			// A pair that does not know its ports is explained by any port of its hosts.
			`unless (fabric:pair:fault{peer_device=""} and on (peer) `+known+")",
			`unless (fabric:pair:fault{device=""} and on (host) `+copied(known, "host", "peer")+")")),
		a,
	}
}
