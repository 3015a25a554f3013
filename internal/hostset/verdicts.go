package hostset

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// readVerdicts takes what the daemons have concluded, and holds the hosts against each other.
func (s *set) readVerdicts() {
	reports := s.reports()
	s.addSuspects(fabric.Blame(reports))
	named := s.named()
	for i, fit := range fabric.JudgeAlike(reports, s.Expect) {
		r := &reports[i]
		unmet := 0
		for _, v := range r.Ports {
			port := fabric.EndpointAt(r.Host, v.ID())
			fault, unfit := fit.Faults[v.ID()]
			if unfit && !named[port] {
				s.Findings = append(s.Findings, s.finding(port, fault))
			}
			if unfit || v.Declared || v.Cause == fabric.Down || v.Cause == fabric.Vanished {
				unmet++
			}
		}
		// A port that is named above already stands for one that the host lacks.
		if missing := max(r.MissingPorts, fit.Missing) - unmet; missing > 0 {
			f := s.finding(fabric.Endpoint{Host: r.Host}, fabric.Fault{Cause: fabric.Missing, Declared: true})
			f.Summary = fmt.Sprintf(`lacks %d of the %s that "expect" calls for`, missing, phrase.Count(max(r.ExpectedPorts, fit.Expected), "port"))
			s.Findings = append(s.Findings, f)
		}
	}
	s.readPairs()
}

// addSuspects keeps those of the set's hosts. A host's peers also report on hosts that were not asked about.
func (s *set) addSuspects(suspects []fabric.Suspect) {
	for _, suspect := range suspects {
		switch first := suspect.Ports[0]; {
		case s.byOwn[first.Host] == nil:
		case len(suspect.Ports) > 1:
			s.Findings = append(s.Findings, s.pairFinding(first, suspect.Ports[1], suspect.Fault))
		default:
			s.Findings = append(s.Findings, s.finding(first, suspect.Fault))
		}
	}
}

// named returns the ports, and the whole hosts, that have a fault of their own. Light loss hides no graver fault.
func (s *set) named() map[fabric.Endpoint]bool {
	named := map[fabric.Endpoint]bool{}
	for _, f := range s.Findings {
		if f.ofHost() && f.Cause != fabric.LightLoss {
			named[f.endpoint()] = true
		}
	}
	return named
}

// compareCounts finds the hosts that have fewer ports of some model than most of the others, and that expect says nothing about.
func (s *set) compareCounts() {
	reports := s.reports()
	if slices.ContainsFunc(s.Expect, func(e fabric.Expectation) bool { return e.Ports > 0 }) {
		return
	}
	for model, usual := range fabric.UsualPorts(reports) {
		whole := reports[slices.IndexFunc(reports, func(r fabric.Report) bool { return r.PortsByModel()[model] == usual })]
		for _, h := range s.reporting() {
			has := h.report.PortsByModel()[model]
			if has == 0 || has >= usual || h.report.ExpectedPorts > 0 {
				continue
			}
			lacked := slices.DeleteFunc(slices.Clone(whole.Ports), func(v fabric.PortVerdict) bool {
				return v.Model != model || h.verdict(v.ID()).Device != ""
			})
			if len(lacked) != usual-has { // its ports have other names
				lacked = []fabric.PortVerdict{{}}
			}
			for _, v := range lacked {
				f := s.finding(fabric.EndpointAt(h.own, v.ID()), fabric.Fault{Cause: fabric.Missing})
				f.Summary = fmt.Sprintf("is missing, or was never up: most hosts have %s of model %s, and this one has %d", phrase.Count(usual, "port"),
					model, has)
				if v.Device == "" {
					f.Summary = fmt.Sprintf("has %s of model %s, and most hosts have %d", phrase.Count(has, "port"), model, usual)
				}
				s.Findings = append(s.Findings, f)
			}
		}
	}
}

// owners says which host has each address that a pair without ports starts from. An RDS peer may be known by its address alone.
func (s *set) owners() map[netip.Addr]string {
	owners := map[netip.Addr]string{}
	for _, h := range s.reporting() {
		for _, p := range h.report.Pairs {
			if p.Local.IsValid() && !p.Local.IsLoopback() {
				owners[p.Local] = h.own
			}
		}
	}
	return owners
}

// peerOf returns the own name of a pair's peer where that is one of the set.
func (s *set) peerOf(named string, remote netip.Addr, owners map[netip.Addr]string) string {
	if owner := owners[remote]; s.byOwn[named] == nil && owner != "" {
		return owner
	}
	return named
}

// readPairs takes the daemons' own failing pairs that no port accounts for: those over RDS and the like, and the paths between two of the hosts.
func (s *set) readPairs() {
	named, owners, portless := s.named(), s.owners(), fabric.Samples{}
	transports, touched := map[[2]string]string{}, map[string]bool{}
	for port := range named {
		touched[port.Host] = true
	}
	for _, h := range s.reporting() {
		for _, i := range h.report.Incidents {
			if i.Subject == fabric.Path && i.End.IsZero() && len(i.Others) > 0 && s.byOwn[i.Host] != nil && !named[i.Endpoint] && !named[i.Others[0]] {
				i.Direction = i.Direction.Reverse()
				s.Findings = append(s.Findings, s.pairFinding(i.Others[0], i.Endpoint, i.Fault))
			}
		}
		for _, p := range h.report.Pairs {
			from, to := fabric.Endpoint{Host: h.own}, fabric.Endpoint{Host: s.peerOf(p.Peer, p.Remote, owners)}
			earlier := portless[fabric.SampleKey{Measure: fabric.OfSchedule, From: from, To: to}]
			if p.Device != "" || (p.State != fabric.Passing && p.State != fabric.Failing) || (earlier != nil && earlier.Failure != nil) {
				continue
			}
			portless.Add(fabric.OfSchedule, &fabric.Sample{From: from, To: to, Failure: p.Failure})
			transports[[2]string{from.Host, to.Host}] = overTransport(p.Transport, p.TOS)
		}
	}
	known := map[fabric.Endpoint]bool{}
	for name := range touched { // a host's faulty port explains its failing connections
		known[fabric.Endpoint{Host: name}] = true
	}
	blamed := portless.Blame(known, nil)
	for _, suspect := range blamed.Ports {
		if at := suspect.Ports[0]; s.byOwn[at.Host] != nil {
			f := s.finding(at, suspect.Fault)
			f.Summary = "fails with most of its peers over RDS, TCP or libfabric"
			s.Findings = append(s.Findings, f)
		}
	}
	for _, k := range blamed.Failing {
		if slices.ContainsFunc(blamed.Ports, func(p fabric.Suspect) bool {
			return s.byOwn[p.Ports[0].Host] != nil && (p.Ports[0] == k.From || p.Ports[0] == k.To)
		}) {
			continue
		}
		f := s.pairFinding(k.From, k.To, fabric.Norms{}.Fault(fabric.OfSchedule, portless[k]))
		f.Summary = fmt.Sprintf("fails %s with %s", transports[[2]string{k.From.Host, k.To.Host}], f.Reason)
		if s.byOwn[k.To.Host] == nil {
			s.Warnings = append(s.Warnings, f)
		} else {
			s.Findings = append(s.Findings, f)
		}
	}
}

func overTransport(t spec.Transport, tos int) string {
	if t == spec.RDSSocket {
		return fmt.Sprintf("over RDS at TOS %d", tos)
	}
	return "over " + string(t)
}
