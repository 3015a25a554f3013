package rules

// linkBaselines remembers the best that each link has been.
func linkBaselines() []Rule {
	return []Rule{
		// As a link goes down or comes up, its driver can show a default, which must not be remembered as the best.
		record("fabric:port_rate:sample", by("max", port, "min_over_time(fabric:port:rate_bytes_per_second[<window>])")),
		record("fabric:port_rate:best", "max_over_time(fabric:port_rate:sample[<memory>])"),
		record("fabric:device_pcie_width:sample", by("max", "peer, device", named("max", "device", "fabric_device_pcie_width_lanes"))),
		record("fabric:device_pcie_width:best", "max_over_time(fabric:device_pcie_width:sample[<memory>])"),
	}
}

// portAlerts are those that a port's own counters raise.
func portAlerts(t Timings) []Rule {
	const (
		local = "device, port"
		downs = "fabric_port_link_downs_total[<recent>]"
	)
	ofBest := func(now, labels, best string) string {
		return lines(now, "/ on ("+labels+") group_left () last_over_time("+best+"[<bridge>]) < 1")
	}
	perSecond := func(counter string) string { return "rate(fabric_port_" + counter + "_total[<window>])" }
	return []Rule{
		// A counter that was reset is a reboot, and what it counted since is the link coming up.
		alert(portFlapping, warning, 0, "round"+in(named("max", local, lines(
			"increase("+downs+") unless resets("+downs+") > 0",
			`or increase(fabric_port_events_total{event="down"}[<recent>])`)))+" >= 3",
			thePort+" went down {{ $value }} times within <recent>."),
		alert(portRateLow, warning, t.lossHold(), ofBest("fabric:port:rate_bytes_per_second", port, "fabric:port_rate:best"),
			thePort+" runs at {{ $value | humanizePercentage }} of the rate that it had."),
		alert(pcieWidthLow, warning, t.lossHold(),
			ofBest(named("max", "device", held("fabric_device_pcie_width_lanes")), "peer, device", "fabric:device_pcie_width:best"),
			"{{ $labels.peer }} {{ $labels.device }} has {{ $value | humanizePercentage }} of the PCIe lanes that it had."),
		// The two overlap, so the larger counts.
		alert(physicalErrors, warning, t.lossHold(), "60 * "+named("max", local, lines(
			set(perSecond("physical_errors"), "counter", "physical"), "or "+perSecond("receive_errors")))+" > 0",
			thePort+` keeps receiving damaged symbols or packets: {{ printf "%.1f" $value }} a minute.`),
		// Pauses are how a lossless fabric works. They are a storm if the NIC says so, or if probes suffer.
		record("fabric:port_pause:frames_per_second", named("max", local, perSecond("pause_frames")+" or "+perSecond("pfc_frames"))),
		alert(pauseStorm, critical, t.Hold, lines("fabric:port_pause:frames_per_second and on ("+port+") "+in(lines(
			named("max", local, "increase(fabric_port_pause_storm_errors_total[<recent>])")+" > 0",
			"or "+in(lines("fabric:port_pause:frames_per_second > 500",
				"or "+named("max", local, perSecond("paused_seconds")+" or "+perSecond("pfc_paused_seconds"))+" > 0.5"))+
				" and on ("+port+") fabric:suspect_port:score > 0.5"))),
			thePort+` is in a pause storm, with {{ printf "%.0f" $value }} pause frames a second.`),
		alert(deviceStuck, warning, t.lossHold(), named("min", "device", held("fabric_device_responsive"))+" == 0",
			"The files of {{ $labels.peer }} {{ $labels.device }} have not been read in time for <loss hold>."),
	}
}
