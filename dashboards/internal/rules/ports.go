package rules

// linkBaselines remembers the best that each link has been.
func linkBaselines() []Rule {
	return []Rule{
		// As a link goes down or comes up, its driver can show a default, which must not be remembered as the best.
		record("fabric:port_rate:sample", by("max", port, "min_over_time(fabric:port:rate_bytes_per_second[<two loss holds>])")),
		record("fabric:port_rate:best", by("max", port, "max_over_time(fabric:port_rate:sample[<memory>])")),
		record("fabric:device_pcie_width:sample", by("max", "peer, device", named("max", "device", "fabric_device_pcie_width_lanes"))),
		record("fabric:device_pcie_width:best", by("max", "peer, device", "max_over_time(fabric:device_pcie_width:sample[<memory>])")),
	}
}

const local = "device, port"

func perSecond(counter string) string { return "rate(fabric_port_" + counter + "_total[<window>])" }

// links compares each link with the best that it has been.
func links() []Rule {
	const rate = "fabric:port:rate_bytes_per_second"
	ofBest := func(now, labels, best string) string {
		return lines(now, "/ on ("+labels+") group_left () "+by("max", labels, "last_over_time("+best+"[<bridge>])")+" < 1")
	}
	return []Rule{
		record(rate, named("max", local, held("fabric_port_rate_bytes_per_second")+" > 0")),
		record(internal("rate_low"), by("max", placed, lines("fabric:port:info", "* on ("+port+") group_left () "+
			by("max", port, ofBest(rate, port, "fabric:port_rate:best"))))),
		record(internal("pcie_width_low"),
			ofBest(named("max", "device", held("fabric_device_pcie_width_lanes")), "peer, device", "fabric:device_pcie_width:best")),
		// For dashboards.
		record(internal("incidents"), "round"+in(named("max", local, "increase(fabric_port_incidents_total[<recent>]) > 0"))),
	}
}

// portConditions reads the counters of every port, and records the few that are amiss.
func portConditions() []Rule {
	const downs = "fabric_port_link_downs_total[<recent>]"
	many := named("max", local, lines(perSecond("all_pause_frames")+" > 500",
		"or "+perSecond("all_pause_frames")+" and on (instance, "+local+") "+perSecond("all_paused_seconds")+" > 0.5"))
	return []Rule{
		// A counter that was reset is a reboot, and what it counted since is the link coming up.
		record(internal("flaps"), "round"+in(named("max", local, lines(
			"increase("+downs+") >= 2.5 unless on (instance, "+local+") resets("+downs+") > 0",
			`or increase(fabric_port_events_total{event="down"}[<recent>]) >= 2.5`)))),
		// The two overlap, so the larger counts.
		record(internal("errors_a_minute"), "60 * "+named("max", local, lines(
			set(perSecond("physical_errors")+" > 0", "counter", "physical"), "or "+perSecond("receive_errors")+" > 0"))),
		// Pauses are how a lossless fabric works. They are a storm if the NIC says so, or if probes suffer.
		record(internal("pause_storm"), lines(
			named("max", local, perSecond("all_pause_frames")+" and on (instance, "+local+") increase(fabric_port_pause_storm_errors_total[<recent>]) > 0"),
			"or "+many+" and on ("+port+") fabric:suspect_port:score > 0.5")),
		record(internal("device_stuck"), named("min", "device", held("fabric_device_responsive")+" == 0")),
		record(internal("unjudged"), alarm(placed, "fabric_alarm_port_unjudged")),
		record(internal("missing_ports"), named("max", "", held("fabric_host_missing_ports")+" > 0")),
	}
}

// portAlerts are those that need a port's counters, or patience.
func portAlerts() []Rule {
	lasting := func(labels, name string) string { return muted(lastedInRack("loss hold", labels, internal(name))) }
	lastingAtPort := func(labels, name string) string {
		return cabled(lastedInRack("loss hold", labels, internal(name)), troubledCables)
	}
	return []Rule{
		portAlert(portFlapping, warning, event("flaps"), "went down {{ $value }} times within <recent>.", ""),
		portAlert(pauseStorm, critical, event("storm"), `a pause storm, with {{ printf "%.0f" $value }} pause frames a second.`, ""),
		alert(pcieWidthLow, warning, lasting("peer, device", "pcie_width_low"),
			"{{ $labels.peer }} {{ $labels.device }} has "+percent+" of the PCIe lanes that it had."),
		portAlert(physicalErrors, warning, lastingAtPort(port, "errors_a_minute"),
			`damaged symbols or packets keep arriving, {{ printf "%.1f" $value }} a minute.`, ""),
		alert(deviceStuck, warning, lasting("peer, device", "device_stuck"),
			"The files of {{ $labels.peer }} {{ $labels.device }} have not been read in time for <loss hold>."),
		portAlert(portUnjudged, warning, lastingAtPort(port+", rail", "unjudged"), "no verdict for <loss hold>, so nothing shows that it passes packets.", ""),
		alert(portsMissing, warning, lasting("peer", "missing_ports"),
			"For <loss hold>, {{ $labels.peer }} has lacked {{ $value }} of the ports that its configuration expects, or has had them at a lower rate or MTU."),
	}
}
