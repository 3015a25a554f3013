package fabric

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// ReportInterval is how often a host's pings report, all at once, and how often it judges.
	ReportInterval = time.Second
	// judgeDelay is how long after the reports it judges. A silent pair first has to call its peer.
	judgeDelay = 100 * time.Millisecond
)

// UntilNextReport returns the time until a host's pings next report. It is over 0.
func UntilNextReport(now time.Time) time.Duration {
	return now.Truncate(ReportInterval).Add(ReportInterval).Sub(now)
}

// UntilNextJudgement returns the time until the next call of [Monitor.Judge] is due.
func UntilNextJudgement(now time.Time) time.Duration { return UntilNextReport(now.Add(-judgeDelay)) }

// Judgement is what one call of [Monitor.Judge] has for others.
type Judgement struct {
	// Accounts has what each port now tells its peers, packed.
	Accounts map[spec.PortID]uint64
	// Changed has the ports that have come to be at fault, for another cause, or are so no more.
	Changed []PortVerdict
}

// Judge draws the conclusions from all that has come in. Call it once a second, just after the pings have reported.
func (m *Monitor) Judge(now time.Time) Judgement {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.started.IsZero() {
		m.started = now
	}
	m.judgedAt = now
	for _, p := range m.pairs {
		p.expire(now)
	}
	m.judgeFitness()
	for _, p := range m.ports {
		m.judgePort(p, now)
		m.judgePeerPorts(p, now)
	}
	m.judgePortless(now)
	m.judgeExporters(now)
	m.log.close(now)
	for _, p := range m.pairs {
		if p.Fault().Cause != "" {
			p.faultyAt = now
		}
	}

	j := Judgement{Accounts: make(map[spec.PortID]uint64, len(m.ports))}
	for _, p := range m.ports {
		before := p.verdict.Cause
		m.conclude(p)
		if p.verdict.Healthy != nil || p.verdictAt.IsZero() {
			p.verdictAt = now
		}
		j.Accounts[p.PortID] = p.account.Pack()
		if p.verdict.Cause != before {
			j.Changed = append(j.Changed, p.verdict)
		}
	}
	m.unjudged.note(m.judgesAll(), now)
	return j
}

// judgesAll reports whether every active port of the fabric has a verdict. On a host without one, it takes any pair's.
func (m *Monitor) judgesAll() bool {
	judged := false
	for _, p := range m.ports {
		if p.verdict.Healthy == nil && p.Active() && !p.leftOut() {
			return false
		}
		judged = judged || p.verdict.Healthy != nil
	}
	return judged || slices.ContainsFunc(m.pairs, (*Pair).HasVerdict)
}

func (m *Monitor) judgeFitness() {
	var ports []spec.Port
	peers, vanished := Counterparts{}, 0
	for _, p := range m.ports {
		if p.vanished {
			vanished++
		}
		if !p.listed || (p.leftOut() && p.LeftOut != spec.NeverCabled) {
			continue
		}
		ports = append(ports, p.Port)
		// Most ports have no faster peer, and need no list of their peers.
		if !slices.ContainsFunc(p.pairs, func(pair *Pair) bool { return slower(p.Rate, pair.peerRate) }) {
			continue
		}
		counted := map[string]bool{}
		for _, pair := range p.pairs {
			if pair.HasVerdict() && pair.peerRate > 0 && !counted[pair.Peer] {
				counted[pair.Peer] = true
				peers[p.PortID] = append(peers[p.PortID], spec.Port{Model: pair.peerModel, Rate: pair.peerRate})
			}
		}
	}
	m.fitness = JudgePorts(ports, vanished, m.host.Expect, peers)
}

// judgePort notes each fault of one of this host's ports.
func (m *Monitor) judgePort(p *port, now time.Time) {
	note := func(kind kind, f Finding) {
		about := Incident{Endpoint: EndpointAt(m.host.Name, p.PortID), Subject: OwnPort}
		if kind == ofLoss {
			about.Others = p.peers()
		}
		key := incidentKey{kind: kind, local: p.PortID}
		if m.log.note(key, about, f, now) {
			p.incidents++
		}
		m.addClues(m.log.open[key], p, now)
	}
	p.loss.Judge(now, p.conditions(now))
	if f, found := p.judgeLink(); found {
		// Whatever else went wrong in the meantime followed from this.
		p.loss.forget()
		p.troubledAt, p.lostLinkAt, p.latency, p.testsFail = now, now, latencyJudge{}, false
		note(ofLink, f)
		return
	}
	if f, found := p.loss.Finding(); found {
		if f.Cause != LightLoss {
			p.troubledAt = now
		}
		if !f.Blackout.From.IsZero() {
			p.blackout, p.blackoutDirection = f.Blackout, f.Direction
		}
		note(ofLoss, f)
	}
	if fault, found := m.fitness.Faults[p.PortID]; found {
		note(ofSettings, Finding{Fault: fault})
	}
	if f, found := p.judgeCorruption(now); found {
		note(ofPayload, f)
	}
	if f, found := p.judgeTests(now); found {
		note(ofTests, f)
	}
	if f, found := p.latency.judge(&p.loss, now); found {
		note(ofLatency, f)
	}
}

// judgePeerPorts notes what one port sees of its peers' faults.
func (m *Monitor) judgePeerPorts(p *port, now time.Time) {
	note := func(kind kind, peer Endpoint, subject Subject, f Finding, advice string) {
		about := Incident{Endpoint: peer, Subject: subject, Others: []Endpoint{EndpointAt(m.host.Name, p.PortID)}, Advice: advice}
		m.log.note(incidentKey{kind: kind, local: p.PortID, peer: peer, module: f.Module}, about, f, now)
	}
	// Trouble with a peer that says that its port is sound lies between the two.
	subjectFor := func(w *Witness) Subject {
		if w != nil && w.standing == Sound && !w.wasLosing {
			return Path
		}
		return PeerPort
	}

	explained := map[Endpoint]bool{}
	for _, pair := range p.pairs {
		peer := pair.PeerEndpoint()
		if pair.portFault(spec.SidePeer) == "" || peer.Device == "" || explained[peer] {
			continue
		}
		same := slices.DeleteFunc(slices.Clone(p.pairs), func(other *Pair) bool { return other.PeerEndpoint() != peer })
		if cause, _ := endFault(same, spec.SidePeer); cause != "" {
			explained[peer] = true
			note(ofLink, peer, PeerPort, linkFault(cause), "")
			if w := p.witnessOf(peer); w != nil {
				w.forget()
				w.pingedAt = time.Time{} // its last replies must not speak against a silence with all other peers
			}
		}
	}
	for _, w := range p.loss.witnesses {
		if e := w.watch.episode; e != nil {
			f := e.finding()
			f.Direction, explained[w.Peer] = f.Direction.Reverse(), true
			note(ofLoss, w.Peer, subjectFor(w), f, "")
		}
	}
	_, ownTests := m.log.open[incidentKey{kind: ofTests, local: p.PortID}]
	_, ownPayload := m.log.open[incidentKey{kind: ofPayload, local: p.PortID}]
	for _, pair := range p.pairs {
		peer := pair.PeerEndpoint()
		if !pair.failsUnexplained() || explained[peer] || ownTests || ownPayload || !pair.judgedAt.After(p.troubledAt) {
			continue
		}
		// One failed test does not say which end is at fault, unless the peer does.
		subject := Path
		if w := p.witnessOf(peer); w != nil && w.standing == Losing {
			subject = PeerPort
		}
		note(ofTests, peer, subject, Finding{Fault: testFault(pair)}, pair.Failure.Advice)
	}
}

// judgePortless notes the failing pairs over RDS, TCP and libfabric, which name no port.
func (m *Monitor) judgePortless(now time.Time) {
	for _, p := range m.pairs {
		if p.local != nil || p.State != Failing {
			continue
		}
		f := Finding{Fault: testFault(p)}
		if f.Cause == NoAnswer {
			f.LossRatio = 1
		}
		key := incidentKey{kind: ofTests, peer: Endpoint{Host: p.Target.String()}, module: p.Module, remote: p.Ends.Remote, tos: p.Spec.TOS.Value}
		f.WorstLoss = f.LossRatio
		if e := m.log.open[key]; e != nil {
			f.WorstLoss = max(f.WorstLoss, e.WorstLossRatio)
		}
		about := Incident{Endpoint: Endpoint{Host: p.Peer}, Subject: Path, Remote: key.remote, TOS: key.tos, Advice: p.Failure.Advice}
		m.log.note(key, about, f, now)
	}
}

// judgeExporters notes the hosts that cannot be tested, once for each host and reason, however many pairs they have.
func (m *Monitor) judgeExporters(now time.Time) {
	found := map[incidentKey]*Pair{}
	for _, p := range m.pairs {
		if p.State != Untested || p.Unanswered() {
			continue
		}
		key := incidentKey{kind: ofExporter, peer: Endpoint{Host: p.Target.String()}, reason: p.Failure.Reason}
		switch {
		case p.Failure.Side == spec.SideLocal && key.reason != spec.Resolve && key.reason != spec.Denied:
			key.peer = Endpoint{}
		case key.reason == spec.AgentUnreachable && slices.ContainsFunc(p.host.pairs, func(other *Pair) bool { return other.judgedAt.After(p.Updated) }):
			continue // it is back, and this pair has yet to try again
		}
		found[key] = p
	}
	for key := range m.outages {
		if found[key] == nil {
			delete(m.outages, key)
		}
	}
	for key, p := range found {
		const worthNoting = 2 * time.Second
		outage := m.outages[key]
		if outage.heldFor(worthNoting, true, now) {
			about := Incident{Endpoint: Endpoint{Host: p.Peer}, Subject: Exporter, Advice: p.Failure.Advice}
			if key.peer.Host == "" {
				about.Host = m.host.Name
			}
			m.log.note(key, about, Finding{Fault: Fault{Reason: key.reason}, Start: outage.since}, now)
		}
		m.outages[key] = outage
	}
}

// conclude sets a port's verdict and account from its open incidents.
func (m *Monitor) conclude(p *port) {
	v := PortVerdict{Device: p.Device, Port: p.Number, Rail: p.Rail, Model: p.Model, State: p.State}
	losing := false
	for kind := ofLink; kind < ofExporter; kind++ {
		e := m.log.open[incidentKey{kind: kind, local: p.PortID}]
		if e == nil {
			continue
		}
		own := e.current.SharedWith == nil
		losing = losing || (own && kind <= ofPayload)
		// A fault that is surely this port's comes before one that may be its peer's.
		if v.Cause == "" || (own && v.SharedWith != nil) || (own == (v.SharedWith == nil) && e.current.Cause.Graver(v.Cause)) {
			v.Fault, v.Since, v.Errors, p.troubleSeen = e.current, e.Start, e.Errors, e.last
		}
	}
	switch {
	case v.Cause != "":
		v.Healthy = new(false)
	case p.hasEvidence():
		v.Healthy, p.wasHealthy = new(true), true
	}
	v.Congested = v.Cause == "" && p.loss.congested
	v.Rate, v.Busy = p.Rate, p.loss.conditions.Load >= busyLoad
	v.ReachesNobody = v.Healthy == nil && p.Active() && p.Reach.Hosts == 0 && (p.Reach.None || slices.ContainsFunc(p.pairs, (*Pair).Unanswered))
	p.verdict = v

	p.account = p.loss.Account()
	p.account.RTT, p.account.TestsFail = p.latency.rtt(), p.testsFail
	if losing {
		p.account.Standing = Losing
	}
}
