package hostset

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func isLoss(f *Finding) bool {
	unanswered := f.Module == "" && (f.Reason == spec.NoAnswer || f.Reason == spec.NoPath) // a test that the command itself ordered
	return f.Device != "" && f.ExpectedMTU == 0 &&
		(unanswered || slices.Contains([]fabric.Cause{fabric.NoAnswer, fabric.MTU, fabric.Paths, fabric.Loss, fabric.LightLoss}, f.Cause))
}

// blameLinks asks for the daemons' flows where some finding is of lost packets. A link between switches that those show takes the place of what it explains.
func (s *set) blameLinks(ctx context.Context) {
	const mostAsked = 128 // all paths of a host take about 100 KB
	var asked []spec.Target
	ask := func(h *host) {
		if h != nil && h.answers() && len(asked) < mostAsked && !slices.Contains(asked, h.target) {
			asked = append(asked, h.target)
		}
	}
	for _, f := range s.Findings {
		if isLoss(&f) && f.End.IsZero() {
			ask(s.byOwn[f.Host])
		}
	}
	if asked == nil || ctx.Err() != nil {
		return
	}
	for _, h := range s.hosts {
		ask(h)
	}
	view, err := s.Daemons.Round(ctx, asked)
	if err != nil {
		s.cannotJudge(fabric.Endpoint{}, fmt.Sprintf("The links between switches were not looked at: %v.", err))
	}
	if view == nil {
		return
	}
	for _, suspect := range view.Suspects {
		if suspect.Kind != fleet.OfPort {
			s.explainBy(suspect, view.Explained)
		}
	}
}

func (s *set) explainBy(link fleet.Suspect, ports []fabric.Endpoint) {
	var first *Finding
	s.Findings = slices.DeleteFunc(s.Findings, func(f Finding) bool {
		crosses := f.Peer != nil && link.Affects(f.Peer.Host)
		explained := f.Link == "" && isLoss(&f) && f.End.IsZero() && link.Affects(f.Host) && (crosses || slices.Contains(ports, f.endpoint()))
		if explained && first == nil {
			first = &f
		}
		return explained
	})
	if first != nil {
		s.Findings = append(s.Findings, Finding{
			Host: first.Host, Device: first.Device, Port: first.Port, Link: link.Where, Fault: link.Fault, Start: first.Start,
			Summary: phrase.Symptom(link.Fault, phrase.Present),
		})
	}
}

// racksOf returns those of a pair's two ends, or none unless both are labelled and differ.
func (s *set) racksOf(f *Finding) (racks []string) {
	if f.Peer == nil || f.Device == "" || f.Pattern != "" {
		return nil
	}
	for _, name := range []string{f.Host, f.Peer.Host} {
		h := s.byOwn[name]
		if h == nil || h.report == nil || h.report.Rack == "" || slices.Contains(racks, h.report.Rack) {
			return nil
		}
		racks = append(racks, h.report.Rack)
	}
	return racks
}

// joinByRack makes one finding of a rail's failing pairs across racks, where all of them lead to or from one rack.
func (s *set) joinByRack() {
	const leastPairs = 3
	across := map[string][]Finding{}
	for _, f := range s.Findings {
		if s.racksOf(&f) != nil {
			across[f.rail] = append(across[f.rail], f)
		}
	}
	for _, rail := range slices.Sorted(maps.Keys(across)) {
		pairs := across[rail]
		common := slices.DeleteFunc(s.racksOf(&pairs[0]), func(rack string) bool {
			return slices.ContainsFunc(pairs, func(f Finding) bool { return !slices.Contains(s.racksOf(&f), rack) })
		})
		if len(pairs) < leastPairs || len(common) == 0 {
			continue
		}
		f := pairs[0]
		f.Peer, f.Link = nil, fmt.Sprintf("the way out of rack %s on rail %s", common[0], rail)
		if len(common) > 1 {
			f.Link = fmt.Sprintf("the way between racks %s on rail %s", phrase.Some(common), rail)
		}
		f.Summary = fmt.Sprintf("fails %s, of which the first %s", phrase.Count(len(pairs), "pair"), f.Summary)
		s.Findings = append(slices.DeleteFunc(s.Findings, func(other Finding) bool { return other.rail == rail && s.racksOf(&other) != nil }), f)
	}
}
