package fabric

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// physicalStands is how long a reading of the physical layer holds, should no other follow.
const physicalStands = time.Minute

// Link is a port's cables and physical layer.
type Link struct {
	Wiring
	// Miswired says that a neighbour contradicts the map.
	Miswired bool `json:"miswired,omitempty"`
	Physical
	// BitErrorRate is an estimate of the last minute's, before correction.
	BitErrorRate *float64 `json:"bit_error_rate,omitempty"`
}

// PortLink is a Link with its port, and what is concluded from it.
type PortLink struct {
	spec.PortID
	Rail string
	Up   bool
	// InFabric is false for a port that is left out, or that probes cannot use.
	InFabric bool
	Place
	Clues
	Link
}

// CableSources is the state of the cable maps and the inventory file.
type CableSources struct {
	// InventoryTime is when the inventory was taken, or zero without a file.
	InventoryTime  time.Time `json:"inventory_time,omitzero"`
	InventoryStale bool      `json:"inventory_stale,omitempty"`
	// InventoryError and MapError say why a file cannot be used.
	InventoryError string `json:"inventory_error,omitempty"`
	MapError       string `json:"map_error,omitempty"`
}

// link is all that has been read of one port's link.
type link struct {
	wiring   Wiring
	physical LinkReading
	readAt   time.Time

	own, atSwitch errorLog
	rises         []rise // those of the last ErrorMemory, oldest first
	risen         int
	bitErrors     bitErrorMeter
	pcie          pcieWatch
}

func (m *Monitor) link(id spec.PortID) *link {
	if m.links[id] == nil {
		m.links[id] = &link{}
	}
	return m.links[id]
}

// knownPort returns nil for a port that probes do not know.
func (m *Monitor) knownPort(id spec.PortID) *port {
	if i, found := m.findPort(id); found {
		return m.ports[i]
	}
	return nil
}

// isUp takes the probes' word where there is one, because they hear of a change at once.
func (m *Monitor) isUp(id spec.PortID) bool {
	if p := m.knownPort(id); p != nil {
		return p.Active()
	}
	return m.link(id).physical.Up
}

// SetWiring gives the cables of every port that the host has, and the state of the files that they come from.
//
// A port that is down or at fault keeps its last neighbours and modules, so that its alert goes on naming them.
func (m *Monitor) SetWiring(wiring map[spec.PortID]Wiring, sources CableSources) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sources = sources
	maps.DeleteFunc(m.links, func(id spec.PortID, _ *link) bool {
		_, present := wiring[id]
		return !present && m.knownPort(id) == nil
	})
	for id, w := range wiring {
		l, p := m.link(id), m.knownPort(id)
		m.readSwitchErrors(id, w.Neighbours)
		if !m.isUp(id) || p != nil && p.verdict.Cause != "" {
			w = w.Keeping(l.wiring, time.Time{})
		}
		l.wiring = w
	}
}

// readSwitchErrors takes the counters of an InfiniBand port's one neighbour. Those of another switch port start anew.
func (m *Monitor) readSwitchErrors(id spec.PortID, neighbours []Neighbour) {
	l := m.link(id)
	if len(neighbours) != 1 || neighbours[0].Errors == nil || neighbours[0].Seen.Equal(l.atSwitch.readAt) {
		return
	}
	n := neighbours[0]
	if !slices.ContainsFunc(l.wiring.Neighbours, func(old Neighbour) bool { return old.SwitchID == n.SwitchID && old.SwitchPort == n.SwitchPort }) {
		l.atSwitch = errorLog{}
	}
	m.addRise(id, l.atSwitch.next(n.Errors, n.Seen))
}

// ReadPhysical takes a reading of a port's physical layer. Call it about every 10 s.
func (m *Monitor) ReadPhysical(id spec.PortID, p LinkReading, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.link(id)
	before := l.physical
	if p.Netdevs != before.Netdevs { // the sums of other interfaces cannot be compared
		l.own, l.bitErrors = errorLog{}, bitErrorMeter{}
	}
	r := l.own.next(p.Totals, now)
	r.retrained = r.retrained || !p.Up || !before.Up
	if port := m.knownPort(id); port != nil {
		r.retrained = r.retrained || port.lostLinkAt.After(r.From)
		port.damaged += r.errors[CRCErrors] // an Ethernet port's RDMA counters do not show these
	}
	l.bitErrors.read(p, r.retrained, now)
	if elapsed := now.Sub(l.readAt).Seconds(); elapsed > 0 {
		l.pcie.read(p, max(gain(before.Sent, p.Sent), gain(before.Received, p.Received))/elapsed)
	}
	l.physical, l.readAt = p, now
	m.addRise(id, r)
}

// addRise also gives the rise to the incidents that ended while it was counted.
func (m *Monitor) addRise(id spec.PortID, r rise) {
	if len(r.errors) == 0 {
		return
	}
	l := m.link(id)
	l.risen++
	r.number = l.risen
	l.rises = append(slices.DeleteFunc(l.rises, func(old rise) bool { return r.To.Sub(old.To) > ErrorMemory }), r)
	for _, e := range m.log.ended[OwnPort] {
		if e.key.local == id {
			e.takeRises(l.rises)
		}
	}
}

// takeRises adds those that overlap the incident, and that it does not have yet.
func (e *entry) takeRises(rises []rise) {
	for _, r := range rises {
		if r.number > e.risesTaken && r.To.After(e.Start) && (e.End.IsZero() || r.From.Before(e.End)) {
			e.Errors, e.risesTaken = e.Errors.plus(r.errors), r.number
		}
	}
}

// addClues gives an open incident of one of this host's ports its place and its physical evidence.
func (m *Monitor) addClues(e *entry, p *port, now time.Time) {
	e.Place = m.placeOf(p)
	l := m.links[p.PortID]
	if l == nil {
		return
	}
	e.takeRises(l.rises)
	// What was wrong stays on record when the repair comes before the incident ends.
	clues := m.clues(p.PortID, now)
	e.DownReason = cmp.Or(clues.DownReason, e.DownReason)
	if clues.Warnings != nil {
		e.Warnings = clues.Warnings
	}
}

func (m *Monitor) placeOf(p *port) Place {
	var place Place
	if l := m.links[p.PortID]; l != nil {
		place = l.wiring.place()
	}
	place.PCIAddress = p.PCIAddress
	return place
}

// clues returns what a link shows now. It has no Errors, which belong to an incident.
func (m *Monitor) clues(id spec.PortID, now time.Time) (c Clues) {
	l, up := m.link(id), m.isUp(id)
	c.Warnings = recurring(l.rises, now)
	fresh := now.Sub(l.readAt) <= physicalStands
	if limit := cmp.Or(m.host.MaxBitErrorRate, DefaultMaxBitErrorRate); fresh && l.bitErrors.staysOver(limit) {
		c.Warnings = append(c.Warnings, Warning{Sign: BitErrorRateHigh, Value: *l.bitErrors.estimate(), Limit: limit})
	}
	for _, module := range l.wiring.Modules {
		c.Warnings = append(c.Warnings, module.warnings(!up || m.fitness.Faults[id].Cause == Rate)...)
	}
	if !fresh {
		return c
	}
	p := l.physical
	knownHot := slices.ContainsFunc(c.Warnings, func(w Warning) bool { return w.Sign == ModuleHot })
	if p.Temperature != nil && p.TemperatureLimit > 0 && *p.Temperature >= p.TemperatureLimit && !knownHot {
		c.Warnings = append(c.Warnings, Warning{Sign: ModuleHot, Value: *p.Temperature, Limit: p.TemperatureLimit})
	}
	if l.pcie.slow() {
		c.Warnings = append(c.Warnings, Warning{Sign: PCIeSlow, Value: p.PCIe.Speed, Limit: p.PCIe.BestSpeed})
	}
	if !up {
		c.DownReason = p.DownReason
	}
	return c
}

func (m *Monitor) describeLink(id spec.PortID, now time.Time) PortLink {
	l := m.link(id)
	out := PortLink{PortID: id, Place: l.wiring.place(), Clues: m.clues(id, now), Link: Link{Wiring: l.wiring}}
	out.PCIAddress = l.physical.PCIAddress
	if now.Sub(l.readAt) <= physicalStands {
		out.Physical, out.BitErrorRate = l.physical.Physical, l.bitErrors.estimate()
	}
	// The cable of a port that is down may have been moved since its neighbour was seen.
	_, miswired := l.wiring.FarEnds()
	out.Up = m.isUp(id)
	out.Miswired = miswired && out.Up
	if p := m.knownPort(id); p != nil {
		out.Rail, out.InFabric, out.Place = p.Rail, !p.leftOut(), m.placeOf(p)
		if out.Settings != (Settings{}) {
			out.Settings.Model = cmp.Or(p.Model, out.Settings.Model)
			out.Settings.MTU = cmp.Or(out.Settings.MTU, int(p.MTU))
		}
	}
	return out
}

// Links returns those of all the host's ports, in order of name.
func (m *Monitor) Links(now time.Time) []PortLink {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []PortLink
	for _, id := range slices.SortedFunc(maps.Keys(m.links), comparePorts) {
		all = append(all, m.describeLink(id, now))
	}
	return all
}

// addLink gives a port's verdict its place, its link and the evidence as it is now.
func (m *Monitor) addLink(v *PortVerdict, p *port, now time.Time) {
	v.Place = m.placeOf(p)
	if m.links[p.PortID] != nil {
		l := m.describeLink(p.PortID, now)
		v.Warnings, v.DownReason, v.Link = l.Warnings, l.DownReason, &l.Link
	}
}
