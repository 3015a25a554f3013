package rules

// The fleet command has judged. These alerts only read it, and are silent where it does not run.

const (
	link      = "from, from_port, to, to_port"
	linkStart = "fabric_link_fault_start_timestamp_seconds"
	// explainedPorts look lossy to their own hosts, while a named link is the cause.
	explainedPorts = "fabric_fleet_port_explained"

	linkEnds = `{{ or $labels.from "a router that does not answer traces" }}{{ with $labels.from_port }} {{ . }}{{ end }} -> ` +
		`{{ or $labels.to "a router that does not answer traces" }}{{ with $labels.to_port }} {{ . }}{{ end }}`
)

// unlessExplained leaves out the ports whose loss has its own alert, at the link.
func unlessExplained(ports string) string {
	return lines(ports, "unless on ("+port+") "+held(explainedPorts))
}

// unlessLinkNamed leaves out the racks that one of their own links cuts off. An inhibition would not do:
// the rack's alert also stands for ports that are down, and hides those ports' alerts even while it is hidden itself.
func unlessLinkNamed(ports string) string {
	return lines(ports, "unless on (rack, rail) "+copied(held(linkStart+`{peer_rack!=""}`), "rack", "peer_rack"))
}

func linkAlerts() []Rule {
	const detail = "cause, alternatives"
	// One series for each link: its labels may just have changed, and two copies of the command may differ.
	details := by("topk", link, by("group", list(link, "failing_switch", detail), linkStart+" or on ("+link+") "+held(linkStart)))
	links := lines(by("max", link, held("fabric_link_fault")), "* on ("+link+") group_left (failing_switch, "+detail+") "+details)
	switches := copied(by("min", "failing_switch", held("fabric_switch_fault_start_timestamp_seconds")), "switch", "failing_switch")
	return []Rule{
		alert(linkLoss, critical, links, linkEnds+": "+percent+` of pings lost.{{ if eq $labels.cause "mtu" }} Only those of a full MTU are lost.{{ end }}`+
			`{{ with $labels.alternatives }} The same flows cross {{ . }} more, and any may be the cause.{{ end }}`).hiding(detail),
		alert(switchFailing, critical, switches,
			`Most links of the switch {{ $labels.switch }} lose pings, since {{ $value | humanizeTimestamp | reReplaceAll " \\+0000" "" }}.`),
	}
}
