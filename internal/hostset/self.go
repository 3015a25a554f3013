package hostset

import (
	"context"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/graph"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Self says how to find this host's daemon.
type Self struct {
	// Name is looked for in the list. Without it there, the daemon is at Local.
	Name  string
	Local spec.Target
}

// CheckSelf says whether this host is fit for a job. It pings from here alone, and other hosts are only witnesses.
func CheckSelf(ctx context.Context, o CheckOptions, who Self) *Outcome {
	s := newSet(o.Options)
	self := s.findSelf(ctx, who)
	if self.report == nil {
		s.enlist([]*host{self})
		s.noteMisses()
		return s.finish(ctx, 1)
	}
	s.enlist(append([]*host{self}, s.ask(ctx, s.witnesses(self, o.Peers))...))
	s.readVerdicts()
	var pairs [][2]*host
	for _, peer := range s.reporting()[1:] {
		pairs = append(pairs, [2]*host{self, peer})
	}
	samples := fabric.Samples{}
	s.ping(ctx, samples, pairs, false)
	s.judgeSamples(samples, []*host{self})
	s.blameLinks(ctx)
	s.noteMisses()
	s.excuseStarting(true)
	markShared(s.Findings, len(s.reporting()))
	s.keepOwn(self, samples.Blame(nil, s.busyPorts()).Passed[fabric.OfLoss])
	s.spareLightLoss()
	return s.finish(ctx, 1)
}

// findSelf looks among the listed names, then asks a few listed addresses for theirs, and last tries this host's own port.
func (s *set) findSelf(ctx context.Context, who Self) *host {
	const mostAsked = 64
	if i := slices.IndexFunc(s.Targets, func(t spec.Target) bool { return fabric.SameHost(t.Host, who.Name) }); i >= 0 {
		return s.ask(ctx, s.Targets[i:i+1])[0]
	}
	addresses := slices.DeleteFunc(slices.Clone(s.Targets), func(t spec.Target) bool { return !isAddress(t) })
	if len(addresses) <= mostAsked {
		for _, h := range s.ask(ctx, addresses) {
			if h.report != nil && fabric.SameHost(h.report.Host, who.Name) {
				return h
			}
		}
	}
	return s.ask(ctx, []spec.Target{who.Local})[0]
}

// witnesses chooses some of the listed hosts, and adds some of the daemon's own peers. Those are surely on its fabric, which listed hosts may not be.
func (s *set) witnesses(self *host, peers int) (chosen []spec.Target) {
	add := func(t spec.Target) {
		if t != self.target && !slices.Contains(chosen, t) {
			chosen = append(chosen, t)
		}
	}
	ring := s.Targets
	if !slices.Contains(ring, self.target) {
		ring = append([]spec.Target{self.target}, ring...)
	}
	at := slices.Index(ring, self.target)
	for _, stride := range graph.Strides(len(ring), peers) {
		add(ring[(at+stride)%len(ring)])
		add(ring[(at-stride+len(ring))%len(ring)])
	}
	const leastOwn = 2
	most := max(peers, len(chosen)+leastOwn)
	for _, state := range []fabric.State{fabric.Passing, fabric.Failing} {
		for _, p := range self.report.Pairs {
			if target, err := spec.ParseTarget(p.Target); err == nil && p.State == state && p.Device != "" && len(chosen) < most {
				add(target)
			}
		}
	}
	return chosen
}

// keepOwn leaves as findings only the faults that are surely this host's. passed has the ports whose pings got through to some peer.
func (s *set) keepOwn(self *host, passed map[fabric.Endpoint]bool) {
	works := func(port fabric.Endpoint) bool {
		v := s.verdict(port)
		return passed[port] || (v.Healthy != nil && *v.Healthy)
	}
	foreign := func(f Finding) bool { return f.Host != self.own && (f.Peer == nil || f.Peer.Host != self.own) }
	s.Findings, s.Warnings = slices.DeleteFunc(s.Findings, foreign), slices.DeleteFunc(s.Warnings, foreign)
	s.NotJudged = slices.DeleteFunc(s.NotJudged, func(n NotJudged) bool { return n.Host != self.own || works(n.Endpoint) })
	for _, f := range s.Findings {
		own := f.endpoint()
		if f.Host != self.own {
			own = *f.Peer
		}
		switch {
		case f.Shared:
			s.cannotJudge(own, "It "+f.Summary+", as most of its peers do. The cause is probably not in this host.")
		case f.Peer != nil && own.Device != "" && !works(own):
			s.cannotJudge(own, "It fails with the only peer that could be tested, and either of the two may be at fault.")
		}
	}
	s.demote(func(f *Finding) bool { return f.Shared || !f.ofHost() })
}
