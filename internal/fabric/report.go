package fabric

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Report is all that one host concludes, as GET /api/v1/report gives it.
type Report struct {
	Host string    `json:"host"`
	Time time.Time `json:"time"`
	// RecordedSince is the time from which Incidents is complete.
	RecordedSince time.Time    `json:"recorded_since"`
	Rack          string       `json:"rack,omitempty"`
	Maintenance   *Maintenance `json:"maintenance,omitempty"`
	// Unjudged has the latest spans in which some port had no verdict. Only [Monitor.Report] sets it.
	Unjudged []Span `json:"unjudged,omitempty"`
	// Starting says that the daemon is so young that its host may still be bringing adapters up.
	Starting bool `json:"starting,omitempty"`
	// ExpectedPorts counts the ports that expect calls for, and MissingPorts those of them that the host lacks.
	ExpectedPorts int `json:"expected_ports,omitempty"`
	MissingPorts  int `json:"missing_ports,omitempty"`

	Ports []PortVerdict `json:"ports"`
	// LeftOut has the host's other ports, which are not part of the fabric.
	LeftOut []LeftOutPort `json:"left_out,omitempty"`
	// PeerFaults has the ports of peers that this host finds failing now.
	PeerFaults []PeerFault  `json:"peer_faults"`
	Pairs      []PairReport `json:"pairs"`
	// Incidents has those of the fabric, and Outages the times in which a host could not be tested.
	Incidents []Incident `json:"incidents"`
	Outages   []Incident `json:"outages"`
	// StalledReaders has the RDS sockets whose programs have stopped reading.
	StalledReaders []StalledReader `json:"stalled_rds_readers,omitempty"`
	CableSources   CableSources    `json:"cable_sources,omitzero"`
}

// LeftOutPort is a port that is neither probed nor judged.
type LeftOutPort struct {
	spec.PortID
	Reason spec.LeftOut `json:"reason"`
}

// Maintenance says why a host is in maintenance.
type Maintenance struct {
	// Label says that the peer list marks it. Since and Until are those of the command, or zero.
	Label bool      `json:"label,omitempty"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// PortVerdict is the judgement on one of a host's ports.
type PortVerdict struct {
	Device string `json:"device"`
	Port   int    `json:"port"`
	// Healthy is nil without fresh evidence.
	Healthy *bool `json:"healthy"`
	// Fault is zero unless Healthy is false, but for the port's Rate and MTU.
	Fault
	// RateDeclared and MTUDeclared say that expect sets those, so that other hosts' ports are no measure for them.
	RateDeclared bool `json:"rate_declared,omitempty"`
	MTUDeclared  bool `json:"mtu_declared,omitempty"`
	// Starting says that the port has not worked yet, and that the daemon is too young for that to be a fault worth acting on.
	Starting bool `json:"starting,omitempty"`
	// Busy says that a job loads the port.
	Busy  bool      `json:"busy,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// ReachesNobody is why Healthy is nil, where the port has tried its peers in vain and nothing shows which side is at fault.
	ReachesNobody bool `json:"reaches_nobody,omitempty"`
	// Congested says that the port drops pings under a job's load, which is no fault.
	Congested bool           `json:"congested,omitempty"`
	Rail      string         `json:"rail,omitempty"`
	Model     string         `json:"model,omitempty"`
	State     spec.PortState `json:"state,omitempty"`
	Place
	// Clues may have warnings for a healthy port too.
	Clues
	Link *Link `json:"link,omitempty"`
}

// ID names the port on its host.
func (v PortVerdict) ID() spec.PortID { return spec.PortID{Device: v.Device, Number: v.Port} }

// AtFault reports whether the host finds this very port at fault, and not perhaps its only peer.
func (v PortVerdict) AtFault() bool { return v.Cause != "" && v.SharedWith == nil }

// Miswired reports whether the port's neighbour contradicts the map.
func (v PortVerdict) Miswired() bool { return v.Link != nil && v.Link.Miswired }

// PeerFault is a peer's port that fails with one of this host's. Its direction is as the peer's port sees it.
type PeerFault struct {
	Endpoint
	Fault
	Since    time.Time   `json:"since"`
	SeenFrom spec.PortID `json:"seen_from"`

	lastSeen time.Time // the end of its latest trouble
}

// PairReport is where one pair stands.
type PairReport struct {
	Module    string         `json:"module"`
	Test      spec.Test      `json:"test"`
	Transport spec.Transport `json:"transport"`
	Device    string         `json:"device,omitempty"`
	Port      int            `json:"port,omitempty"`

	Target     string     `json:"target"`
	Peer       string     `json:"peer"`
	PeerDevice string     `json:"peer_device,omitempty"`
	PeerPort   int        `json:"peer_port,omitempty"`
	Scope      Scope      `json:"scope,omitempty"`
	Local      netip.Addr `json:"local,omitzero"`
	Remote     netip.Addr `json:"remote,omitzero"`
	TOS        int        `json:"tos,omitempty"`

	State   State         `json:"state"`
	Since   time.Time     `json:"since,omitzero"`
	Failure *spec.Failure `json:"failure,omitempty"`
	// RTT is the recent median.
	RTT       float64 `json:"rtt_seconds,omitempty"`
	Bandwidth float64 `json:"bandwidth_bytes_per_second,omitempty"`
	// Flows is how many of the pings' flows switches can tell apart, on RoCE.
	Flows int `json:"flows,omitempty"`
	// Pings counts all since the pair began, and LossyFlows has each flow that has lost any.
	Pings      *spec.FlowPings `json:"pings,omitempty"`
	LossyFlows []FlowReport    `json:"lossy_flows,omitempty"`
}

// FlowReport is one flow's pings. A flow keeps its number, flow label and queue pair for as long as the daemon runs.
type FlowReport struct {
	Flow int `json:"flow"`
	spec.FlowPings
}

// PortCounts is what has been counted for one of the host's ports.
type PortCounts struct {
	// Paired says that a pair starts from it. Failures counts their faults of the fabric.
	Paired   bool
	Failures map[spec.Reason]uint64
	// Pings has its own and those that peers told it of.
	Pings     Tally
	Incidents uint64
	// Blackout is the latest time in which nothing got through.
	Blackout Span
}

// verdictsStand is how long verdicts outlast the judgement that made them, should no other follow.
const verdictsStand = 10 * time.Second

// Verdicts returns a Report without its pairs, incidents and outages, and the counts of each port.
func (m *Monitor) Verdicts(now time.Time) (Report, map[spec.PortID]PortCounts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := make(map[spec.PortID]PortCounts, len(m.ports))
	for _, p := range m.ports {
		counts[p.PortID] = PortCounts{len(p.pairs) > 0, maps.Clone(p.failures), p.pings, p.incidents, p.blackout}
	}
	return m.verdicts(now), counts
}

// InMaintenance reports whether the command or the peer list has put the host in maintenance.
func (m *Monitor) InMaintenance(now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.maintenanceAt(now) != nil
}

func (m *Monitor) maintenanceAt(now time.Time) *Maintenance {
	switch {
	case now.Before(m.maintenance.To):
		return &Maintenance{m.host.InMaintenance, m.maintenance.From, m.maintenance.To}
	case m.host.InMaintenance:
		return &Maintenance{Label: true}
	}
	return nil
}

func (m *Monitor) verdicts(now time.Time) Report {
	r := Report{
		Host: m.host.Name, Time: now, RecordedSince: cmp.Or(m.log.forgotten, m.started, now), Rack: m.rack, StalledReaders: m.readers, CableSources: m.sources,
		ExpectedPorts: m.fitness.Expected, MissingPorts: m.fitness.Missing, Ports: []PortVerdict{}, PeerFaults: []PeerFault{},
	}
	r.Maintenance, r.Starting = m.maintenanceAt(now), now.Sub(cmp.Or(m.started, now)) < training
	stale := now.Sub(m.judgedAt) > verdictsStand
	for _, p := range m.ports {
		v := p.verdict
		if stale || v.Device == "" {
			v = PortVerdict{Device: p.Device, Port: p.Number, Rail: p.Rail, Model: p.Model, State: p.State}
		}
		declared := m.fitness.declared[p.PortID]
		v.Rate, v.MTU, v.RateDeclared, v.MTUDeclared = p.Rate, p.MTU, declared.Rate > 0, declared.MTU > 0
		v.Starting = r.Starting && !p.wasHealthy && (v.Cause == NoAddress || p.comingUp())
		// A port that was never cabled is no part of the fabric, unless expect calls for it.
		switch {
		case p.leftOut() && v.Cause == "":
			r.LeftOut = append(r.LeftOut, LeftOutPort{p.PortID, p.LeftOut})
		case p.listed || p.WasActive || p.vanished || v.Cause != "":
			m.addLink(&v, p, now)
			r.Ports = append(r.Ports, v)
		}
	}
	for _, e := range m.log.open {
		if e.Subject == PeerPort && !stale {
			r.PeerFaults = append(r.PeerFaults, PeerFault{e.Endpoint, e.current, e.Start, e.key.local, e.last})
		}
	}
	slices.SortFunc(r.PeerFaults, func(a, b PeerFault) int {
		return cmp.Or(a.Compare(b.Endpoint), slices.Index(causes, a.Cause)-slices.Index(causes, b.Cause), cmp.Compare(a.SeenFrom.String(), b.SeenFrom.String()))
	})
	return r
}

// Report returns the conclusions of the latest judgement.
func (m *Monitor) Report(now time.Time) Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.verdicts(now)
	r.Unjudged = m.unjudged.list(now)
	r.Pairs, r.Incidents, r.Outages = []PairReport{}, []Incident{}, []Incident{}
	for _, p := range m.sortedPairs() {
		r.Pairs = append(r.Pairs, p.report())
	}
	for _, incident := range m.log.list() {
		if incident.Subject == Exporter {
			r.Outages = append(r.Outages, incident)
		} else {
			r.Incidents = append(r.Incidents, incident)
		}
	}
	return r
}

// briefIncidents bounds those of a brief report.
const briefIncidents = 32

// Brief returns a Report that is small enough to gather from every host every few seconds. It lacks the pairs, the outages
// and all details of the links but their GUIDs. Of the incidents it has the latest few that last, or that have ended after a time.
// With rails, it has only the ports on those.
func (m *Monitor) Brief(now, endedAfter time.Time, rails []string) Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.verdicts(now)
	wanted := func(id spec.PortID) bool {
		i, known := m.findPort(id)
		return len(rails) == 0 || (known && slices.Contains(rails, m.ports[i].Rail))
	}
	r.LeftOut = nil
	r.Ports = slices.DeleteFunc(r.Ports, func(v PortVerdict) bool { return !wanted(v.ID()) })
	r.PeerFaults = slices.DeleteFunc(r.PeerFaults, func(f PeerFault) bool { return !wanted(f.SeenFrom) })
	for i, v := range r.Ports {
		r.Ports[i].Link = nil
		if v.Link != nil && v.Link.GUID != "" {
			r.Ports[i].Link = &Link{Physical: Physical{GUID: v.Link.GUID}}
		}
	}
	for _, i := range m.log.list() {
		own := i.PortID()
		if i.Subject != OwnPort && len(i.Others) > 0 {
			own = i.Others[0].PortID()
		}
		if i.Subject != Exporter && wanted(own) && (i.End.IsZero() || i.End.After(endedAfter)) && len(r.Incidents) < briefIncidents {
			r.Incidents = append(r.Incidents, i)
		}
	}
	return r
}

func (p *Pair) report() PairReport {
	r := PairReport{
		Module: p.Module, Test: p.Spec.Test, Transport: p.Spec.Transport, Device: p.Port.Device, Port: p.Port.Number,
		Target: p.Target.String(), Peer: p.Peer, PeerDevice: p.Ends.PeerPort.Device, PeerPort: p.Ends.PeerPort.Number, Scope: p.Scope,
		Local: p.Ends.Local, Remote: p.Ends.Remote, TOS: p.Spec.TOS.Value,
		State: p.State, Since: p.Since, Failure: p.Failure, Bandwidth: p.Bandwidth.Value, Flows: p.SpreadFlows,
	}
	if recent := p.RTT.Recent(); recent != nil {
		r.RTT = recent.Quantile(0.5).Seconds()
	}
	if p.Pinged {
		r.Pings = new(spec.PingDetail{Flows: p.Flows}.Sum())
	}
	for flow, c := range p.Flows {
		if c.Lost > 0 {
			r.LossyFlows = append(r.LossyFlows, FlowReport{flow, c})
		}
	}
	return r
}
