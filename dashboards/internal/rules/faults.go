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
		return alert(name, s, muted(portFaults("", matchers)), thePort+" "+summary+caveat).hiding(detail)
	}
	// A fault that only history shows has no start time. Its value is how long it has lasted.
	began := `{{ if $labels.since }}` + since + `{{ else }} for at least {{ $value | humanizeDuration }}{{ end }}`
	loses := "has lost " + percent + " of its pings" + direction + since
	wholeRack := set(lines(by("max", "rack, rail", "fabric:suspect_rack:score"), "and on (rack) "+internal("rack_hosts_lost")+" > 0.5"), "extent", "hosts")
	return []Rule{
		alert(rackFailing, critical, lines(wholeRack, "or on (rack, rail) "+by("max", "rack, rail", "fabric:suspect_rack:score")),
			"In rack {{ $labels.rack }}, "+percent+" of the ports{{ with $labels.rail }} on rail {{ . }}{{ end }} are down, or fail or are slow to other racks."),
		alert(hostUnreachable, critical, muted(lines(lostHosts, "and on (peer) "+in(unreachable))),
			"Nothing reaches {{ $labels.peer }} from {{ $value }} of the hosts that probe it."),
		alert(hostFailing, critical, muted(failingHosts), percent+" of the ports of {{ $labels.peer }} are down or failing."),

		about(portDown, critical, `cause="down"`, "has been down"+began),
		about(portVanished, critical, `cause="vanished"`, "was active, and has been missing from its host"+began),
		about(portNoAddress, critical, `cause="no_address"`, "is active, and has lacked the address that probes use"+since),
		about(portBlocked, critical, `cause="blocked"`, "is active, and its sends have not completed"+since),
		about(portSilent, critical, `cause="no_answer"`, "is active, and has lost all its pings"+direction+since),
		about(mtuBlackHole, critical, `cause="mtu"`, "{{ if $value }}has lost "+percent+" of its pings"+direction+since+
			". Only those of a full MTU are lost{{ else }}has had a smaller MTU than expected"+since+"{{ end }}"),
		about(pathsFailing, warning, `cause="paths"`, loses+". Some flows are lost, while others pass"),
		about(portLoss, warning, `cause="loss", bursts=""`, loses),
		about(portLightLoss, warning, `cause="light_loss", bursts=""`, loses),
		about(portBursts, warning, `cause=~"loss|light_loss", bursts!=""`, "has lost pings"+direction+" in {{ $labels.bursts }} bursts"+since+", lately "+percent),
		about(portRateLow, warning, `cause="rate"`, "{{ if $labels.since }}has run at "+percent+" of the expected rate"+since+
			"{{ else }}runs at "+percent+" of the rate that it had{{ end }}"),
		alert(portBlackout, warning, muted(lines(
			by("topk", port, alarm(list(placed, "direction, since"), "fabric_alarm_blackout_seconds"))+" >= 5",
			// One that a scrape saw while it lasted has had its alert.
			"unless on ("+port+`) last_over_time(fabric_alarm_port_fault{cause=~"no_answer|blocked"}[<recent>])`)),
			thePort+" lost all its pings"+direction+" for {{ $value | humanizeDuration }}, from {{ $labels.since }}.").hiding("direction, since"),
		alert(corruptPayload, critical, muted(racked(port, "fabric:port:corrupt")),
			"A payload arrived changed on {{ $value }} of the pairs of "+thePort+" within <recent>."),
		alert(probesFailing, warning, muted(lines(portFaults("module", `cause="failed"`),
			"or on (peer, module) "+in(racked("peer, module", lasted("loss hold", "peer, module", internal("portless_failing")))))),
			"Module {{ $labels.module }} has failed with most peers of "+thePort+since+caveat).hiding(detail),
	}
}
