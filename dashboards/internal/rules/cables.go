package rules

import (
	"fmt"
	"strings"
)

const (
	// place is the labels that lead a technician to a port. Alerts keep the switch and its port, and have the rest in their summaries.
	place       = "switch, switch_port, " + placeDetail
	placeDetail = "cable, pci_address"
	location    = "fabric_port_location_info"

	// ticket starts the summary of an alert about a port.
	ticket = thePort + `{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }})` +
		`{{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}` +
		`{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: `
	evidence = `{{ with $labels.evidence }} {{ . }}{{ end }}`
)

// troubledCables is small enough for any rule to read. It has the ports whose hosts cannot name their cables now, and those in trouble.
var troubledCables = internal("troubled_cable")

// restored gives the daemon's labels their names back. Sites use some of them for their targets, and Prometheus then renames the daemon's.
func restored(expr, labels string) string {
	tail := ""
	for label := range strings.SplitSeq(labels, ", ") {
		tail += fmt.Sprintf(`, %q, "$1", "exported_%[1]s", "(.+)")`, label)
	}
	return strings.Repeat("label_replace(", strings.Count(labels, ",")+1) + expr + tail
}

const siteLabels = "switch, switch_port, cable"

// placedAlarm reads one of the daemon's alarms about its own ports.
func placedAlarm(selector string) string {
	return copied(restored(fresh(selector), siteLabels), "rack", "peer_rack")
}

// event reads one kind of the troubles that alert as soon as they are seen, with its cable.
func event(kind string) string {
	return by("topk", port, by("max", list(port, "rack", place), internal("cabled_event")+`{event="`+kind+`"}`))
}

// fresh is held, for a series whose labels change. Its latest form hides the earlier ones.
func fresh(selector string) string { return selector + " or on (" + port + ") " + held(selector) }

// cabled adds the place to series about ports, where it is known.
func cabled(series, cables string) string {
	return lines(in(series)+" * on ("+port+") group_left ("+place+") "+by("topk", port, by("group", list(port, place), cables)),
		"or on ("+port+") "+in(series))
}

// portAlert is one whose summary starts with the port's place. hidden has further labels that only the summary needs.
func portAlert(name string, s severity, expr, summary, hidden string) Rule {
	return alert(name, s, muted(expr), ticket+summary).hiding(list(placeDetail, hidden))
}

// rememberCables keeps a port's place while it is down or its host is off. A reboot makes the host itself forget it.
func rememberCables() []Rule {
	last := internal("last_cable")
	return []Rule{
		record(last, by("topk", port, by("max", list(port, place), lines(restored(location, siteLabels)+" * time()",
			"or on ("+port+") "+in(lines("last_over_time("+last+"[<bridge>]) > time() - <memory seconds>", "unless on ("+port+") fabric:port:up == 1")))))),
	}
}

// pickTroubledCables spares the alerts from reading a series for each port of the fleet, which takes seconds at 10,000 hosts.
func pickTroubledCables() []Rule {
	corrupt, flaps, storm := "fabric:port:corrupt", internal("flaps"), internal("pause_storm")
	troubled := strings.Join([]string{"fabric:suspect_port:score", internal("errors_a_minute"), internal("unjudged"), internal("drift"), corrupt, flaps, storm}, " or ")
	events := lines(set(racked(port, corrupt), "event", "corrupt"), "or "+set(flaps, "event", "flaps"), "or "+set(storm, "event", "storm"))
	return []Rule{
		record(troubledCables, by("group", list(port, place), lines(internal("last_cable"), "unless on ("+port+") "+in(lines(
			location+" and on (peer) "+speaking+" > 0", "unless on ("+port+") "+in(troubled)))))),
		// An alert that joined these itself would fire once without the cable, and again with it.
		record(internal("cabled_event"), cabled(by("max", port+", rack, event", events), troubledCables)),
	}
}

// drift finds the settings in which a port differs from nearly all others of its model on its rail.
func drift() []Rule {
	const (
		settings = "firmware, mtu, pfc, dscp"
		class    = "rail, model"
		setting  = class + ", setting"
		info     = "fabric_port_settings_info"
	)
	// apart gives each setting that is known a series of its own.
	apart := func(name string) string {
		var parts []string
		for s := range strings.SplitSeq(settings, ", ") {
			parts = append(parts, set(copied(name+`{`+s+`!=""}`, "value", s), "setting", s))
		}
		return strings.Join(parts, "\nor ")
	}
	ports := by("topk", port, by("group", list(port, class, settings), restored(held(info), "mtu, pfc")))
	combinations, values, usual, unusual := internal("settings"), internal("setting_values"), internal("usual_setting"), internal("unusual_settings")
	return []Rule{
		record(combinations, by("count", list(class, settings), ports)),
		record(values, by("sum", setting+", value", by("max", list(class, settings, "setting, value"), apart(combinations)))),
		// Three ports or more, and nine tenths of those that one port is compared with.
		record(usual, lines(by("topk", setting, by("max", setting+", value", values))+" >= 3",
			">= on ("+setting+") group_left () 0.9 * ("+by("sum", setting, by("max", setting+", value", values))+" - 1)")),
		record(unusual, lines(ports, "unless on ("+list(class, settings)+") "+by("topk", class, combinations))),
		record(internal("drift"), lines(by("group", port+", "+setting+", value", apart(unusual)),
			"* on ("+setting+") group_left (usual) "+by("topk", setting, by("max", setting+", usual", copied(usual, "usual", "value"))),
			"unless on ("+setting+", value) "+usual)),
	}
}

// cableAlerts are those about links that still pass packets.
func cableAlerts(t Timings) []Rule {
	own := func(series, labels string) string {
		return by("topk", port, by("max", list(placed, place, labels), placedAlarm(series)))
	}
	drifted := port + ", rail, model, setting, value, usual"
	return []Rule{
		portAlert(miswired, warning, own("fabric_alarm_port_miswired", "mapped"), "miswired. The map says {{ $labels.mapped }}.", "mapped"),
		portAlert(linkDegrading, warning, own("fabric_alarm_link_degrading", "evidence"), "the link is degrading."+evidence, "evidence"),
		portAlert(pcieSpeedLow, warning, by("topk", "peer, device", own("fabric_alarm_pcie_speed_ratio", "evidence")), "its PCIe link is slow."+evidence,
			"evidence"),
		portAlert(settingsDrift, warning, cabled(racked(drifted, internal("drift")), troubledCables),
			"its {{ $labels.setting }} is {{ $labels.value }}, where {{ $value }} ports of model {{ $labels.model }} on its rail have {{ $labels.usual }}.",
			"model, value, usual").after(t.Sustained),
		alert(cableSourceFailing, agent, muted(alarm("peer, rack, source", "fabric_alarm_cable_source_failing")),
			"{{ $labels.peer }} cannot use its {{ if eq $labels.source \"map\" }}cable map{{ else }}inventory{{ end }}, so its alerts may not name their cables.").after(t.Recent),
	}
}
