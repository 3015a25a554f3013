package mesh

import (
	"context"
	"maps"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/collector/pairs"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// replan brings the running pairs in line with the configuration, the list and the ports. The caller holds planning.
func (m *Mesh) replan() {
	m.mu.Lock()
	aliases, ports, missed := maps.Clone(m.aliases), m.ports, maps.Clone(m.misses)
	m.mu.Unlock()

	listing := Listing{List: m.watcher.List()}
	listing.Self = m.identity().find(listing.Peers, aliases)
	m.tellAgent(listing)
	p := makePlan(m.config, m.options.Name, listing, ports, missed)

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, notice := range p.notices {
		if !slices.Contains(m.notices, notice) {
			m.logger.Warn(notice.String())
		}
	}
	m.listing, m.notices = listing, p.notices
	for alias := range aliases {
		if !slices.ContainsFunc(listing.Self, func(p discovery.Peer) bool { return p.Target == alias }) {
			delete(m.aliases, alias)
		}
	}
	if m.running != nil {
		m.carryOut(m.running, p)
		m.progress.expect(p, m.config.Policy.Limits)
	}
	m.collector.SetMesh(m.describe(p, ports))
	m.monitor.SetHost(m.describeHost(listing))
}

func (m *Mesh) describeHost(l Listing) fabric.Host {
	labels := l.OwnLabels()
	return fabric.Host{
		Name: m.options.Name, InMaintenance: maintenance.Labelled(labels), RackOf: l.rackOf,
		Expect: m.config.Expectations(labels), MaxBitErrorRate: m.config.MaxBitErrorRate,
	}
}

// tellAgent comes before any probe of a new peer, which the agent would otherwise deny.
func (m *Mesh) tellAgent(l Listing) {
	sameTarget := func(a, b discovery.Peer) bool { return a.Target == b.Target }
	old := m.told
	m.told = &l
	if old != nil && slices.EqualFunc(old.Peers, l.Peers, sameTarget) && slices.EqualFunc(old.Self, l.Self, sameTarget) {
		return
	}
	targets, self := make([]spec.Target, len(l.Peers)), ""
	for i, p := range l.Peers {
		targets[i] = p.Target
	}
	if l.Listed() {
		self = l.Self[0].Target.Host
	}
	m.agent.SetPeers(targets, self)
	if len(targets) > 0 || old != nil {
		m.logger.Info("The peer list has been loaded", "peers", len(targets)-len(l.Self), "host_listed", l.Listed())
	}
}

// carryOut adds before it removes, so that a port whose neighbours all change keeps its own counters.
func (m *Mesh) carryOut(ctx context.Context, p plan) {
	for key, j := range p.jobs {
		current := m.pairs[key]
		switch {
		case current == nil:
			state := m.monitor.Add(key.module, j.spec, key.target, j.interval)
			current = &pair{key: key, state: state, series: m.collector.Track(state), wake: make(chan struct{}, 1)}
			m.pairs[key] = current
		case current.job == j:
			continue
		default:
			current.stop()
			m.monitor.Change(current.state, j.spec, j.interval)
		}
		jobCtx, stop := context.WithCancel(ctx)
		current.job, current.stop = j, stop
		m.runners.Go(func() { m.run(jobCtx, current, j) })
	}
	probed := map[spec.Target]bool{}
	for key, current := range m.pairs {
		if _, ok := p.jobs[key]; ok {
			probed[key.target] = true
			continue
		}
		current.stop()
		current.series.Remove()
		delete(m.pairs, key)
	}
	maps.DeleteFunc(m.names, func(target spec.Target, _ string) bool { return !probed[target] })
}

func (m *Mesh) describe(p plan, ports localPorts) pairs.Mesh {
	l := m.listing
	d := pairs.Mesh{
		Host: m.options.Name, HostLabels: l.OwnLabels(), PeerLabels: p.labels, Listed: l.Listed(), Peers: len(l.Peers) - len(l.Self),
		Ports: spec.Opt[int]{Value: ports.inFabric(), Set: ports.known},
	}
	if ports.none != nil {
		d.NoPorts = ports.none.Reason
	}
	for name, module := range m.config.Modules {
		d.Modules = append(d.Modules, pairs.Module{Name: name, Spec: module.Spec, Scheduled: scheduled(m.config, module, d.Peers)})
	}
	for _, s := range l.Sources {
		d.Sources = append(d.Sources, pairs.Source{Kind: string(s.Kind), Name: s.Name, OK: s.Err == nil, Targets: s.Targets, Failures: s.Failures})
	}
	return d
}
