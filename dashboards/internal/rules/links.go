package rules

// The fleet command has judged. These alerts only read it, and are silent where it does not run.

const (
	link = "from, from_port, to, to_port"
	// explainedPorts look lossy to their own hosts, while a named link is the cause.
	explainedPorts = "fabric_fleet_port_explained"

	linkEnds = `{{ or $labels.from "a router that does not answer traces" }}{{ with $labels.from_port }} {{ . }}{{ end }} -> ` +
		`{{ or $labels.to "a router that does not answer traces" }}{{ with $labels.to_port }} {{ . }}{{ end }}`
	linkSince = ` since {{ with $value | humanizeTimestamp }}{{ . | reReplaceAll " \\+0000" "" }}{{ end }}`
)

// unlessExplained leaves out the ports whose loss has its own alert, at the link.
func unlessExplained(ports string) string {
	return lines(ports, "unless on ("+port+") "+held(explainedPorts))
}

// latest keeps one series of each place. Its labels may have changed, and two copies of the command may differ.
func latest(place, labels, series string) string {
	return by("topk", place, by("max", list(place, labels), copied(series+" or on ("+place+") "+held(series), "rack", "peer_rack")))
}

func linkAlerts() []Rule {
	const detail = "cause, alternatives"
	links := lines(by("max", link, held("fabric_link_fault")),
		"* on ("+link+") group_left (rack, rail, failing_switch, "+detail+") "+
			by("group", list(link, "rack, rail, failing_switch", detail), latest(link, "rack, rail, failing_switch, "+detail, "fabric_link_fault_start_timestamp_seconds")))
	switches := copied(latest("failing_switch", "rack, rail", "fabric_switch_fault_start_timestamp_seconds"), "switch", "failing_switch")
	return []Rule{
		alert(linkLoss, critical, links, linkEnds+": "+percent+` of pings lost.{{ if eq $labels.cause "mtu" }} Only those of a full MTU are lost.{{ end }}`+
			`{{ with $labels.alternatives }} The same flows cross {{ . }} more, and any may be the cause.{{ end }}`).hiding(detail),
		alert(switchFailing, critical, switches, "Most links of the switch {{ $labels.switch }} lose pings,"+linkSince+"."),
	}
}
