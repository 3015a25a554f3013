package rules

// Parts of summaries.
const (
	direction = `{{ if eq $labels.direction "in" }} inbound{{ else if eq $labels.direction "out" }} outbound` +
		`{{ else if eq $labels.direction "both" }} both ways{{ end }}`
	since   = `{{ with $labels.since }} since {{ . }}{{ end }}`
	percent = `{{ $value | humanizePercentage }}`
	// caveat says on whose word a port is named, unless it is its own host's.
	caveat = `.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}` +
		`{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}`
)

// faultAlerts are those about outages and loss. The daemon has judged, and has waited out what is brief.
func faultAlerts() []Rule {
	about := func(name string, s severity, matchers, summary string) Rule {
		return portAlert(name, s, portFaults("", matchers), summary+caveat+evidence, detail)
	}
	lossy := func(name string, s severity, matchers, summary string) Rule {
		return portAlert(name, s, unlessExplained(portFaults("", matchers)), summary+caveat+evidence, detail)
	}
	// A host that has rebooted no longer knows the cable of a port that stayed down.
	absent := func(name, cause, summary string) Rule {
		faults := portFaults("", `cause="`+cause+`"`)
		expr := lines(onePerPort("", ownFaults(`cause="`+cause+`", switch_port!=""`)), "or on ("+port+") "+in(cabled(faults, troubledCables)))
		return portAlert(name, critical, expr, summary+caveat+evidence, detail)
	}
	// A fault that only history shows has no start time. Its value is how long it has lasted.
	began := `{{ if $labels.since }}` + since + `{{ else }} for at least {{ $value | humanizeDuration }}{{ end }}`
	loses := percent + " of pings lost" + direction + since
	wholeRack := set(lines(by("max", "rack, rail", "fabric:suspect_rack:score"), "and on (rack) "+internal("rack_hosts_lost")+" > 0.5"), "extent", "hosts")
	return []Rule{
		alert(rackFailing, critical, lines(wholeRack, "or on (rack, rail) "+by("max", "rack, rail", "fabric:suspect_rack:score")),
			"In rack {{ $labels.rack }}, "+percent+" of the ports{{ with $labels.rail }} on rail {{ . }}{{ end }} are down, or fail or are slow to other racks."),
		alert(hostUnreachable, critical, muted(lines(lostHosts, "and on (peer) "+in(unreachable))),
			"Nothing reaches {{ $labels.peer }} from {{ $value }} of the hosts that probe it."),
		alert(hostFailing, critical, muted(failingHosts), percent+" of the ports of {{ $labels.peer }} are down or failing."),

		absent(portDown, "down", "down"+began),
		absent(portVanished, "vanished", "missing from its host"+began),
		about(portNoAddress, critical, `cause="no_address"`, "active, but without the address that probes use"+since),
		about(portBlocked, critical, `cause="blocked"`, "active, but no send has completed"+since),
		lossy(portSilent, critical, `cause="no_answer"`, "active, but all pings lost"+direction+since),
		lossy(mtuBlackHole, critical, `cause="mtu"`, "{{ if $value }}"+loses+". Only those of a full MTU are lost{{ else }}a smaller MTU than expected"+since+"{{ end }}"),
		lossy(pathsFailing, warning, `cause="paths"`, loses+". Some flows are lost, while others pass"),
		lossy(portLoss, warning, `cause="loss", bursts=""`, loses),
		lossy(portLightLoss, warning, `cause="light_loss", bursts=""`, loses),
		lossy(portBursts, warning, `cause=~"loss|light_loss", bursts!=""`, "pings lost"+direction+" in {{ $labels.bursts }} bursts"+since+", lately "+percent),
		about(portRateLow, warning, `cause="rate"`, "at "+percent+" of the {{ if $labels.since }}expected rate"+since+"{{ else }}rate that it had{{ end }}"),
		portAlert(portBlackout, warning, lines(
			by("topk", port, by("max", list(placed, place, "direction, since, evidence"), placedAlarm("fabric_alarm_blackout_seconds")))+" >= 5",
			// One that a scrape saw while it lasted has had its alert.
			"unless on ("+port+`) last_over_time(fabric_alarm_port_fault{cause=~"no_answer|blocked"}[<recent>])`),
			"all pings lost"+direction+" for {{ $value | humanizeDuration }}, from {{ $labels.since }}."+evidence, "direction, since, evidence"),
		portAlert(corruptPayload, critical, event("corrupt"),
			"a payload arrived corrupted on {{ $value }} of its pairs within <recent>.", ""),
		portAlert(probesFailing, warning, lines(portFaults("module", `cause="failed"`),
			"or on (peer, module) "+in(racked("peer, module", lasted("loss hold", "peer, module", internal("portless_failing"))))),
			"module {{ $labels.module }} has failed with most peers"+since+caveat+evidence, detail),
	}
}
