package pairs

import (
	"strconv"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var (
	portHealthy  = describe("port_healthy", "The verdict on a port of this host: 1 or 0. Absent without fresh evidence.")
	portFault    = describe("port_fault", "1 while this host finds its own port at fault.")
	sharedFault  = describe("port_shared_fault", "1 while a port fails with its only peer, so that either may be at fault.")
	faultStart   = describe("port_fault_start_timestamp_seconds", "When the port's fault began. The direction is in, out, both or unknown.")
	faultLoss    = describe("port_fault_loss_ratio", "The share of pings that the port's fault loses, in its worse direction.")
	faultBursts  = describe("port_fault_bursts", "How many times an intermittent fault has come. Absent until the third time.")
	expectedRate = describe("port_expected_rate_bytes_per_second",
		"The rate that the port should have, by the key expect or by its peers. Present while it is at fault for a lower rate.")
	portCongested = describe("port_congested", "1 while the port drops pings under a job's load, which is no fault.")
	portLeftOut   = describe("port_left_out", "1 for a port that is not part of the fabric, and so has no verdict.")
	portPings     = describe("port_pings_total", "Pings and replies into and out of the port that are known to have arrived or been lost. "+
		"With direction unknown, it counts whole round trips.")
	portPingsLost = describe("port_pings_lost_total", "The pings and replies in fabric_port_pings_total that were lost.")
	portIncidents = describe("port_incidents_total", "Incidents of the port.")
	blackoutTime  = describe("port_last_blackout_seconds", "How long the port's latest blackout lasted, or has lasted so far.")
	blackoutStart = describe("port_last_blackout_start_timestamp_seconds", "When the port's latest blackout began.")
	peerPortFault = describe("peer_port_fault", "1 while a peer's port fails with this host, and the peer does not say that it is sound.")

	expectedPorts = describe("host_expected_ports", "Ports that expect calls for.")
	missingPorts  = describe("host_missing_ports", "Ports that expect calls for, and that the host lacks or has at a lower rate or MTU.")

	maintenance      = describe("host_maintenance", "Whether this host is in maintenance, by its label or by the command.")
	maintenanceStart = describe("host_maintenance_start_timestamp_seconds", "When the maintenance command was given.")
	maintenanceEnd   = describe("host_maintenance_end_timestamp_seconds", "When the command's maintenance ends.")

	readerStalled = describe("rds_reader_stalled_seconds", "How long a full RDS socket has gone unread. Its senders get ENOBUFS.")
)

func (m *metrics) timestamp(f *family, l labelSet, t time.Time) {
	if !t.IsZero() {
		m.add(f, l, float64(t.UnixMilli())/1e3)
	}
}

func portLabels(id spec.PortID) labelSet {
	return labels("device", id.Device, "port", number(id.Number))
}

func (l labelSet) withPeer(peer fabric.Endpoint) labelSet {
	return l.with("peer", peer.Host, "peer_device", peer.Device, "peer_port", number(peer.Port))
}

// verdicts gives what the host concludes, and judges nothing itself.
func (m *metrics) verdicts(r fabric.Report, counts map[spec.PortID]fabric.PortCounts) {
	for id, c := range counts {
		if !c.Paired {
			continue
		}
		// They count from 0, so that increase() sees the first.
		for _, reason := range spec.FabricReasons() {
			m.add(portFailures, portLabels(id).with("reason", string(reason)), float64(c.Failures[reason]))
		}
	}
	for _, v := range r.Ports {
		l := portLabels(v.ID())
		m.portCounts(l, counts[v.ID()])
		m.portVerdict(l, v)
	}
	for _, p := range r.LeftOut {
		m.add(portLeftOut, portLabels(p.PortID).with("reason", string(p.Reason)), 1)
	}
	// The gravest fault of each peer's port comes first.
	for i, f := range r.PeerFaults {
		if i == 0 || f.Endpoint != r.PeerFaults[i-1].Endpoint {
			m.add(peerPortFault, labels("cause", string(f.Cause)).withPeer(f.Endpoint), 1)
		}
	}
	if r.ExpectedPorts > 0 {
		m.add(expectedPorts, nil, float64(r.ExpectedPorts))
		m.add(missingPorts, nil, float64(r.MissingPorts))
	}
	if r.Host != "" {
		m.flag(maintenance, nil, r.Maintenance != nil)
	}
	if r.Maintenance != nil {
		m.timestamp(maintenanceStart, nil, r.Maintenance.Since)
		m.timestamp(maintenanceEnd, nil, r.Maintenance.Until)
	}
	for _, s := range r.StalledReaders {
		l := labels("local", s.Address.String(), "local_port", strconv.Itoa(int(s.Port)), "pid", number(s.PID), "process", s.Process)
		m.add(readerStalled, l, r.Time.Sub(s.Since).Round(time.Second).Seconds())
	}
}

func (m *metrics) portCounts(l labelSet, c fabric.PortCounts) {
	for direction, pings := range map[fabric.Direction]fabric.Count{fabric.In: c.Pings.In, fabric.Out: c.Pings.Out, fabric.Unknown: c.Pings.Unknown} {
		directed := l.with("direction", string(direction))
		m.add(portPings, directed, pings.Sent)
		m.add(portPingsLost, directed, pings.Lost)
	}
	m.add(portIncidents, l, float64(c.Incidents))
	if !c.Blackout.From.IsZero() {
		m.add(blackoutTime, l, c.Blackout.Length().Round(time.Millisecond).Seconds())
		m.timestamp(blackoutStart, l, c.Blackout.From)
	}
}

func (m *metrics) portVerdict(l labelSet, v fabric.PortVerdict) {
	if v.Healthy != nil {
		m.flag(portHealthy, l, *v.Healthy)
	}
	if v.Congested {
		m.add(portCongested, l, 1)
	}
	if v.Cause == "" {
		return
	}
	caused := l.with("cause", string(v.Cause))
	if v.SharedWith != nil {
		m.add(sharedFault, caused.withPeer(*v.SharedWith), 1)
	} else {
		m.add(portFault, caused, 1)
	}
	m.timestamp(faultStart, caused.with("direction", string(v.Direction)), v.Since)
	if v.LossRatio > 0 {
		m.add(faultLoss, l, v.LossRatio)
	}
	if v.Bursts > 0 {
		m.add(faultBursts, l, float64(v.Bursts))
	}
	if v.ExpectedRate > 0 {
		m.add(expectedRate, l, v.ExpectedRate)
	}
}
