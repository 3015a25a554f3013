package fabric

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// alarmAfter is how long a fault's trouble must span before it is worth an alert. A shorter one is only an incident.
	alarmAfter = 5 * time.Second
	// stillSilent is how recent the last lost ping must be for a silence to count as going on.
	stillSilent = 3 * time.Second
	// unjudgedAfter is how long a port must be without a verdict. Each start of the daemon, or of all its peers, brings a few such seconds.
	unjudgedAfter = 10 * time.Second
	// training is how long a link may take to come up, and get its address, after the daemon has started.
	training = 3 * time.Minute
	// peerTraining is how long a peer's link may be down before its witnesses say so.
	// By then a peer that has just booted has been scraped, and speaks for itself.
	peerTraining = 20 * time.Second
	// blackoutShown is how long a blackout is an alarm after its end.
	blackoutShown = 2 * time.Minute
	// troubleShown is how long a pair counts as troubled after its fault has ended.
	troubleShown = 5 * time.Minute
)

// Alarm is something about a port, this host's or a peer's, that has gone on for long enough to tell a person.
type Alarm struct {
	Endpoint
	Rack, Rail string
	Fault
	Since time.Time
	// Length is that of a blackout.
	Length time.Duration
	// Place and Clues are set for a port of this host.
	Place
	Clues
	// Mapped has the map's cables for a port that is miswired.
	Mapped []DeclaredCable
}

// Alarms is what alert rules need of one host. It is nearly empty while all is well.
type Alarms struct {
	Faults []Alarm
	// PeerFaults has those that a healthy port of this host sees, each peer's port once.
	PeerFaults []Alarm
	// Blackouts has those that have just ended.
	Blackouts []Alarm
	// Unjudged has the ports that have stayed without a verdict, on a host that probes.
	Unjudged []Alarm
	// CutOff has the ports whose pairs with other racks are mostly faulty.
	CutOff []Alarm
	// Lost has the hosts that nothing reaches. It is empty if all this host's own ports are down.
	Lost []Alarm
	// Degrading has the active ports whose links have warnings, and SlowPCIe those whose warning is about the adapter's slot.
	Degrading, SlowPCIe []Alarm
	Miswired            []Alarm
	// PeersBusy has the ports of which half the peers or more carry a job's load.
	PeersBusy []spec.PortID
	// Ports counts the host's ports, and Broken those in Faults that do not pass packets as they should.
	Ports, Broken int
}

// breaks reports whether a port with this cause fails, and is not merely slow or slightly lossy.
func (c Cause) breaks() bool { return c != "" && c != Rate && c != Latency && c != LightLoss }

// Alarms picks from the latest judgement. It draws no conclusion of its own about whose fault anything is.
func (m *Monitor) Alarms(now time.Time) (a Alarms) {
	m.mu.Lock()
	defer m.mu.Unlock()
	report := m.verdicts(now)
	probes := slices.ContainsFunc(m.ports, func(p *port) bool { return len(p.pairs) > 0 })
	healthy, linked := map[spec.PortID]*port{}, len(report.Ports) == 0
	for _, v := range report.Ports {
		p := m.ports[slices.IndexFunc(m.ports, func(p *port) bool { return p.PortID == v.ID() })]
		own := Alarm{Endpoint: EndpointAt(m.host.Name, p.PortID), Rack: m.rack, Rail: p.Rail, Place: v.Place}
		switch {
		case v.Healthy == nil && probes && !p.verdictAt.IsZero() && now.Sub(p.verdictAt) >= unjudgedAfter:
			a.Unjudged = append(a.Unjudged, own)
		case v.Healthy != nil && *v.Healthy:
			healthy[p.PortID] = p
		}
		a.addPort(m, p, v, own, now)
		if p.Active() {
			a.addLink(v, own)
		}
		linked = linked || p.Active() && !p.vanished
	}
	a.Ports = len(report.Ports)
	a.addPeerFaults(m, report.PeerFaults, healthy, now)
	if linked {
		a.addLost(m)
	}
	return a
}

func (a *Alarms) addPort(m *Monitor, p *port, v PortVerdict, own Alarm, now time.Time) {
	if p.cutOff() {
		a.CutOff = append(a.CutOff, own)
	}
	if p.peersBusy() {
		a.PeersBusy = append(a.PeersBusy, p.PortID)
	}
	if ago := now.Sub(p.blackout.To); ago > stillSilent && ago < blackoutShown {
		blackout := own
		blackout.Direction, blackout.Since, blackout.Length = p.blackoutDirection, p.blackout.From, p.blackout.Length()
		blackout.Clues = m.log.cluesAt(p.PortID, p.blackout)
		a.Blackouts = append(a.Blackouts, blackout)
	}
	if v.Cause == "" || v.Starting || !lasts(v.Fault, Span{v.Since, p.troubleSeen}, now) {
		return
	}
	own.Fault, own.Since, own.Clues = v.Fault, v.Since, v.Clues
	a.Faults = append(a.Faults, own)
	if v.AtFault() && v.Cause.breaks() {
		a.Broken++
	}
}

func (a *Alarms) addLink(v PortVerdict, own Alarm) {
	degrading, slow, miswired := own, own, own
	for _, w := range v.Warnings {
		if w.Sign == PCIeSlow {
			slow.Warnings = append(slow.Warnings, w)
		} else {
			degrading.Warnings = append(degrading.Warnings, w)
		}
	}
	if degrading.Warnings != nil {
		a.Degrading = append(a.Degrading, degrading)
	}
	if slow.Warnings != nil {
		a.SlowPCIe = append(a.SlowPCIe, slow)
	}
	if v.Miswired() {
		miswired.Mapped = v.Link.Declared
		a.Miswired = append(a.Miswired, miswired)
	}
}

// lasts leaves out a brief fault, and a silence that has ended and is only waiting to be cleared.
func lasts(f Fault, trouble Span, now time.Time) bool {
	return trouble.Length() >= alarmAfter && (f.Cause != NoAnswer || now.Sub(trouble.To) <= stillSilent)
}

func (a *Alarms) addPeerFaults(m *Monitor, faults []PeerFault, healthy map[spec.PortID]*port, now time.Time) {
	for _, f := range faults { // the gravest of each port comes first
		p := healthy[f.SeenFrom]
		if p == nil || !lasts(f.Fault, Span{f.Since, f.lastSeen}, now) || len(a.PeerFaults) > 0 && a.PeerFaults[len(a.PeerFaults)-1].Endpoint == f.Endpoint {
			continue
		}
		if (f.Cause == Down || f.Cause == NoAddress) && now.Sub(f.Since) < peerTraining {
			continue
		}
		alarm := Alarm{Endpoint: f.Endpoint, Rail: p.Rail, Fault: f.Fault, Since: f.Since}
		if i := slices.IndexFunc(p.pairs, func(pair *Pair) bool { return pair.Peer == f.Host }); i >= 0 {
			alarm.Rack = m.peerRacks[p.pairs[i].Target]
		}
		a.PeerFaults = append(a.PeerFaults, alarm)
	}
}

// addLost takes a host as reached if it is by any of its listed names.
func (a *Alarms) addLost(m *Monitor) {
	settled := map[string]bool{}
	for _, p := range m.pairs {
		settled[p.Peer] = settled[p.Peer] || p.Reachable().Value
	}
	for _, p := range m.pairs {
		if !settled[p.Peer] && p.Reachable().Set {
			settled[p.Peer] = true
			a.Lost = append(a.Lost, Alarm{Endpoint: Endpoint{Host: p.Peer}, Rack: m.peerRacks[p.Target]})
		}
	}
}

func (p *port) cutOff() bool {
	judged, faulty := map[string]int{}, map[string]int{}
	for _, pair := range p.pairs {
		if pair.Scope == CrossRack && pair.HasVerdict() {
			judged[pair.Module]++
			if pair.Fault().Cause != "" {
				faulty[pair.Module]++
			}
		}
	}
	for module, n := range faulty {
		if 2*n > judged[module] {
			return true
		}
	}
	return false
}

func (p *port) peersBusy() bool {
	heard, busy := 0, 0
	for _, w := range p.loss.witnesses {
		if w.heard {
			heard++
			if w.account.Load >= busyLoad {
				busy++
			}
		}
	}
	return busy > 0 && 2*busy >= heard
}

// Fault returns what is wrong with the pair, whoever is to blame, or the zero Fault. Light loss is no pair's fault.
// Call it inside [Monitor.Inspect].
//
// Loss that has probably ended is no fault either. One pair has far fewer pings than its port. If it waited to
// be sure of a repair, it would stay faulty long after the port had cleared, and would look like a switch's fault.
func (p *Pair) Fault() Fault {
	if p.pings() && p.HasVerdict() {
		if w := p.local.witnessOf(p.PeerEndpoint()); w != nil && w.watch.episode != nil && !w.watch.episode.abating() {
			if f := w.watch.episode.finding(); f.Cause != LightLoss {
				return f.Fault
			}
		}
	}
	// A witness is watched only where it stands out. Loss that a port has with many peers shows in each pair's own verdict.
	abating := float64(p.sentSinceLoss)*p.lastLossRatio >= someCalm
	if p.State == Failing && (p.Failure.Cause != spec.OverMaxLoss || !abating) {
		return testFault(p)
	}
	return Fault{}
}

// Troubled reports whether the pair is faulty or has lost its verdict, and whether it is so or was lately faulty.
// Being untested does not linger, or an upgrade of the fleet would leave every pair troubled. Call it inside [Monitor.Inspect].
func (p *Pair) Troubled(now time.Time) (is, lately bool) {
	is = p.State == Untested || p.State == Gone || p.State == Expired || p.Fault().Cause != ""
	return is, is || now.Sub(p.faultyAt) < troubleShown
}
