package pairs

import (
	"strconv"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

// These series carry their host's name and rack, and exist only while something is wrong.
// An alert rule can thus read one with no join, at a cost that does not grow with the fleet.
var (
	alarmFault = describe("alarm_port_fault", "A fault of this host's port that has lasted 5 s. The value is the share of pings lost, "+
		"or for the causes rate and latency the ratio to what is expected.")
	alarmPeerFault = describe("alarm_peer_port_fault", "A fault of a peer's port that has lasted 5 s, as seen from a healthy port of this host.")
	alarmBlackout  = describe("alarm_blackout_seconds", "The length of a blackout of this host's port that ended in the last 2 minutes.")
	alarmUnjudged  = describe("alarm_port_unjudged", "1 for a port that has had no verdict for 10 s, on a host that probes.")
	alarmCutOff    = describe("alarm_port_cut_off", "1 for a port whose pairs with other racks are mostly faulty.")
	alarmLost      = describe("alarm_peer_unreachable", "1 for a peer that nothing reaches, unless all of this host's own ports are down.")
	alarmHost      = describe("alarm_failing_ports_ratio", "The share of this host's ports that are down or failing, while there are several.")
	alarmMuted     = describe("alarm_maintenance",
		"A host in maintenance: this one, or a peer that the list labels so. The value is the command's deadline, or 0.")
	alarmDegrading = describe("alarm_link_degrading", "1 for an active port whose link shows signs of degrading. The label evidence names them.")
	alarmPCIe      = describe("alarm_pcie_speed_ratio", "The speed of an adapter's PCIe link over its best, where it has stayed lower under load.")
	alarmMiswired  = describe("alarm_port_miswired", "1 for a port whose neighbour is not the one that the cable map names. The label mapped has the map's.")
	alarmSource    = describe("alarm_cable_source_failing", "1 while a cable map or the inventory file cannot be used, or the inventory is stale.")
	peersBusy      = describe("port_peers_busy", "1 while half of the port's peers or more carry a job's traffic, which lengthens the port's round trips.")
)

func sinceLabel(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateTime + " UTC")
}

func alarmLabels(a fabric.Alarm) labelSet {
	other := ""
	if a.SharedWith != nil {
		other = a.SharedWith.String()
	}
	return labels("peer", a.Host, "peer_rack", a.Rack, "rail", a.Rail, "device", a.Device, "port", number(a.Port),
		"cause", string(a.Cause), "direction", string(a.Direction), "since", sinceLabel(a.Since),
		"bursts", number(a.Bursts), "module", a.Module, "shared_with", other).withPlace(a.Place)
}

func figureOf(f fabric.Fault) float64 {
	switch {
	case f.Cause == fabric.Rate && f.ExpectedRate > 0:
		return f.Rate / f.ExpectedRate
	case f.Cause == fabric.Latency && f.PeersRTT > 0:
		return f.RTT / f.PeersRTT
	}
	return twoDigits(f.LossRatio)
}

// twoDigits is all that some hundred pings can tell. A rule cannot round a percentage for its summary.
func twoDigits(ratio float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(ratio, 'g', 2, 64), 64)
	return rounded
}

func (m *metrics) alarms(r fabric.Report, a fabric.Alarms, evidence evidenceLabels) {
	defer evidence.forgetEnded(r.Time)
	withEvidence := func(f *family, alarm fabric.Alarm, value float64) {
		m.add(f, alarmLabels(alarm).with("evidence", evidence.of(f, alarm, r.Time)), value)
	}
	for _, fault := range a.Faults {
		withEvidence(alarmFault, fault, figureOf(fault.Fault))
	}
	for _, fault := range a.PeerFaults {
		m.add(alarmPeerFault, alarmLabels(fault).with("prober", r.Host), twoDigits(fault.LossRatio))
	}
	for _, blackout := range a.Blackouts {
		withEvidence(alarmBlackout, blackout, blackout.Length.Round(time.Millisecond).Seconds())
	}
	for _, port := range a.Degrading {
		withEvidence(alarmDegrading, port, 1)
	}
	for _, port := range a.SlowPCIe {
		withEvidence(alarmPCIe, port, port.Warnings[0].Value/port.Warnings[0].Limit)
	}
	for _, port := range a.Miswired {
		m.add(alarmMiswired, alarmLabels(port).with("mapped", phrase.Mapped(port.Mapped)), 1)
	}
	host := labels("peer", r.Host, "peer_rack", r.Rack)
	if r.CableSources.MapError != "" {
		m.add(alarmSource, host.with("source", "map"), 1)
	}
	if r.CableSources.InventoryError != "" || r.CableSources.InventoryStale {
		m.add(alarmSource, host.with("source", "inventory"), 1)
	}
	for _, port := range a.Unjudged {
		m.add(alarmUnjudged, alarmLabels(port), 1)
	}
	for _, port := range a.CutOff {
		m.add(alarmCutOff, alarmLabels(port), 1)
	}
	for _, host := range a.Lost {
		m.add(alarmLost, alarmLabels(host).with("prober", r.Host), 1)
	}
	for _, port := range a.PeersBusy {
		m.add(peersBusy, portLabels(port), 1)
	}
	if a.Broken > 1 {
		m.add(alarmHost, host, float64(a.Broken)/float64(a.Ports))
	}
	if r.Maintenance != nil {
		deadline := 0.0
		if !r.Maintenance.Until.IsZero() {
			deadline = float64(r.Maintenance.Until.Unix())
		}
		m.add(alarmMuted, labels("peer", r.Host), deadline)
	}
}
