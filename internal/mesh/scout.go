package mesh

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/graph"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// enoughPartners is how many peers a port needs for a verdict that tells the two ends apart, with one to spare.
	enoughPartners = 4
	// mostScouted is how far along the ring a port looks for them. It looks at a peer again after missKept.
	mostScouted = 128
	missKept    = time.Hour
	// surveyInterval is the longest time between two looks at the peers of a port that has never been active.
	surveyInterval = time.Minute
)

// misses has the peers on which a port has found no partner, and since when.
type misses map[miss]time.Time

type miss struct {
	port   spec.PortID
	target spec.Target
}

// note takes a pair's change of state, and reports whether the plan may have to change.
func (m misses) note(key pairKey, s spec.Spec, change fabric.Transition, now time.Time) (news bool) {
	if !s.Transport.IsVerbs() || s.PeerDevice.Set || s.PeerPort.Set {
		return false
	}
	id := miss{key.port, key.target}
	_, was := m[id]
	switch {
	case change.To == fabric.Skipped, change.To == fabric.Untested && change.Failure.Cause == spec.Unanswered:
		m[id] = now
		return !was
	case change.To == fabric.Passing, change.To == fabric.Failing:
		delete(m, id)
		return was
	}
	return false
}

// scouts returns further peers for a port whose neighbours in the graph mostly lack its rail: the next ones on the
// ring that are not known to lack it too. So it finds the few hosts that have a storage port, or the far end of its cable.
func (m misses) scouts(port spec.Port, self graph.Node, nodes []graph.Node, peers []discovery.Peer, neighbours []int) (found []int) {
	missed := func(i int) bool { return !m[miss{port.PortID, peers[i].Target}].IsZero() }
	short := min(enoughPartners, len(neighbours)) - len(slices.DeleteFunc(slices.Clone(neighbours), missed))
	if short <= 0 || port.LeftOut == spec.Private {
		return nil
	}
	// The nearest come first.
	for _, i := range graph.Neighbours(self.WithoutRack(), nodes, port.Rail, mostScouted) {
		if len(found) < short && !missed(i) && !slices.Contains(neighbours, i) {
			found = append(found, i)
		}
	}
	return found
}

// keepSurveying asks a few peers for their ports while this host has one that has never been active. No pair
// starts from such a port, and only its counterparts on other hosts can show that it should have a link.
func (m *Mesh) keepSurveying(ctx context.Context) {
	for wait := time.Second; sleep(ctx, wait); wait = min(2*wait, surveyInterval) {
		m.forgetOldMisses()
		asking, cancel := context.WithTimeout(ctx, spec.TimeoutMargin)
		var calls sync.WaitGroup
		for _, target := range m.surveyed() {
			calls.Go(func() { _, _ = m.agent.Describe(asking, target) }) // a peer that does not answer shows nothing
		}
		calls.Wait()
		cancel()
	}
}

func (m *Mesh) surveyed() (targets []spec.Target) {
	m.planning.Lock()
	c := m.config
	m.planning.Unlock()
	m.mu.Lock()
	listing, idle := m.listing, m.ports.idle
	m.mu.Unlock()
	i := slices.IndexFunc(idle, func(p spec.Port) bool { return p.LeftOut == "" || p.LeftOut == spec.NeverCabled })
	if i < 0 {
		return nil
	}
	var nodes []graph.Node
	var peers []spec.Target
	for _, peer := range listing.Others() {
		for _, module := range c.Modules {
			if module.Interval > 0 && module.Spec.Transport.IsVerbs() && module.Match.Selects(peer.Labels.Get) {
				nodes, peers = append(nodes, node(peer)), append(peers, peer.Target)
				break
			}
		}
	}
	for _, n := range graph.Neighbours(ownNode(m.options.Name, listing), nodes, idle[i].Rail, max(c.Peers.Fanout, 2*enoughPartners)) {
		targets = append(targets, peers[n])
	}
	return targets
}

// forgetOldMisses lets a port look again at the peers that it no longer probes.
func (m *Mesh) forgetOldMisses() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.misses) == 0 {
		return
	}
	probed, before := map[miss]bool{}, len(m.misses)
	for key := range m.pairs {
		probed[miss{key.port, key.target}] = true
	}
	maps.DeleteFunc(m.misses, func(id miss, since time.Time) bool { return !probed[id] && time.Since(since) > missKept })
	if len(m.misses) != before {
		m.poke()
	}
}
