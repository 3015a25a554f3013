package doctor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// visit is what the peer under examination has told, and what became of the pings to it.
type visit struct {
	host  spec.Host
	err   error
	pings map[spec.PortID]spec.Result
}

// gatherEvidence asks other hosts about their ports, since only they can show that one of this host's is private, or should have a link.
func (e *exam) gatherEvidence(ctx context.Context) {
	e.peers = e.askPeers(ctx)
	if e.Peer.Set {
		e.visitPeer(ctx, e.Peer.Value)
	}
	if len(e.ports) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	if ports, err := e.agent.Ports(ctx); err == nil {
		e.ports = slices.Clone(ports)
	}
	for i := range e.ports {
		// A few peers cannot show that a port reaches nobody.
		e.ports[i].Reach.None = false
		e.ports[i].Reach.Wanted = e.ports[i].Reach.Wanted && !e.ports[i].Active()
	}
	e.askOwnDaemon(ctx)
}

// askWait is how long a host that was not named is waited for.
const askWait = 2 * time.Second

// askPeers asks a few of the listed peers for their ports. Those that do not answer have none.
func (e *exam) askPeers(ctx context.Context) []spec.Host {
	const fewest, most = 3, 8
	others := e.listing.Others()
	if len(others) < fewest || !slices.ContainsFunc(e.ports, func(p spec.Port) bool { return p.Rate > 0 }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	hosts := make([]spec.Host, min(len(others), most))
	var calls sync.WaitGroup
	for i := range hosts {
		calls.Go(func() { hosts[i], _ = e.agent.Describe(ctx, others[i*len(others)/len(hosts)].Target) })
	}
	calls.Wait()
	return hosts
}

// askOwnDaemon takes over what the daemon on this host has found out, if it runs. It has tried far more peers.
func (e *exam) askOwnDaemon(ctx context.Context) {
	if !e.listing.Listed() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	host, err := e.agent.Describe(ctx, e.listing.Self[0].Target)
	if err != nil || host.Name != e.HostName {
		return
	}
	e.daemon, _ = e.system.report(ctx, e.config, e.TLS, e.listing.Self[0].Target) // the first release has none
	if !host.Probes {
		return
	}
	for i := range e.ports {
		p := &e.ports[i]
		// Root may have read a mark in the VPD that the daemon cannot.
		if known, found := find(host.Ports, p.PortID); found && p.LeftOut != spec.Management {
			p.LeftOut, p.Reach = known.LeftOut, known.Reach
		}
	}
}

// visitPeer pings from each active port at once. Each chooses the peer's port as any probe does.
func (e *exam) visitPeer(ctx context.Context, target spec.Target) {
	asking, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	e.visit = visit{pings: map[spec.PortID]spec.Result{}}
	e.visit.host, e.visit.err = e.agent.Describe(asking, target)
	if e.visit.err != nil || len(e.visit.host.Ports) == 0 {
		return
	}
	var mu sync.Mutex
	var pings sync.WaitGroup
	for _, p := range e.ports {
		if !p.Active() || (p.LeftOut != "" && p.LeftOut != spec.Private) {
			continue
		}
		s := spec.Spec{Test: spec.Ping, Transport: spec.UD}
		s.Device, s.Port, s.Timeout = spec.Some(p.Device), spec.Some(p.Number), spec.Some(waitLimit)
		s, err := s.Resolve(e.config.Defaults)
		if err != nil {
			continue // its path is still checked
		}
		pings.Go(func() {
			result := e.agent.Run(ctx, probe.Request{Target: target, Spec: s})
			mu.Lock()
			defer mu.Unlock()
			e.visit.pings[p.PortID] = result
		})
	}
	pings.Wait()
}
