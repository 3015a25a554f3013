// Package hostset answers three questions about a set of hosts: are they fit for a job (check), was it the network (explain),
// and may they be accepted (accept). It asks the daemons through package fleet, and leaves each judgement to package fabric.
package hostset

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// callsAtOnce bounds the daemons that are waited for side by side.
const callsAtOnce = 2048

// Daemons is how the hosts are reached. A [*fleet.Caller] is one.
type Daemons interface {
	List([]spec.Target)
	Report(context.Context, spec.Target) (*fabric.Report, *fleet.Miss)
	Run(ctx context.Context, target spec.Target, orders fabric.Orders, longest time.Duration) ([]fabric.Sample, *fleet.Miss)
	Round(context.Context, []spec.Target) (*fleet.View, error)
}

// Options are what all three commands take.
type Options struct {
	Daemons Daemons
	Targets []spec.Target
	// Expect holds for the hosts whose own configuration expects nothing.
	Expect []fabric.Expectation
	// DrainLightLoss has a port that loses under 0.5% of its pings count as any other fault.
	DrainLightLoss bool
}

// host is one entry of the list.
type host struct {
	target spec.Target
	// name is the one to show. own is what it calls itself, which reports and samples go by.
	name, own string
	// report is nil if it gave none. miss says why, or why it has since stopped answering.
	report *fabric.Report
	miss   *fleet.Miss
}

func (h *host) answers() bool { return h.report != nil && h.miss == nil }

func (h *host) verdict(id spec.PortID) (v fabric.PortVerdict) {
	if h != nil && h.report != nil {
		if i := slices.IndexFunc(h.report.Ports, func(v fabric.PortVerdict) bool { return v.ID() == id }); i >= 0 {
			return h.report.Ports[i]
		}
	}
	return v
}

// set is one run of a command. Until finish, its findings have the hosts' own names.
type set struct {
	Options
	Outcome
	hosts []*host
	byOwn map[string]*host
	rails map[fabric.Endpoint]string
}

func newSet(o Options) *set {
	return &set{Options: o, Outcome: Outcome{From: time.Now()}, byOwn: map[string]*host{}}
}

// each calls do for some hosts side by side.
func each(hosts []*host, do func(*host)) {
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for _, h := range hosts {
		group.Go(func() error {
			do(h)
			return nil
		})
	}
	_ = group.Wait() // none returns an error
}

// ask returns the hosts of some targets, with their reports.
func (s *set) ask(ctx context.Context, targets []spec.Target) []*host {
	s.Daemons.List(targets)
	hosts := make([]*host, len(targets))
	for i, target := range targets {
		hosts[i] = &host{target: target}
	}
	each(hosts, func(h *host) { h.report, h.miss = s.Daemons.Report(ctx, h.target) })
	return hosts
}

func isAddress(t spec.Target) bool {
	_, err := netip.ParseAddr(t.Host)
	return err == nil || t.Host == "localhost"
}

// enlist makes some hosts the set's, and names them.
func (s *set) enlist(hosts []*host) {
	told, listings := map[string]string{}, map[string]int{}
	for _, h := range hosts {
		listings[h.target.Host]++
		if h.report != nil {
			for _, p := range h.report.Pairs {
				told[p.Target] = p.Peer
			}
		}
	}
	for _, h := range hosts {
		h.own = h.target.String()
		if h.report != nil {
			h.own = h.report.Host
		} else if name := told[h.own]; name != "" { // its peers may still report on it
			h.own = name
		}
		h.name = h.target.Host
		if isAddress(h.target) || listings[h.name] > 1 {
			h.name = h.own
		}
		switch other := s.byOwn[h.own]; {
		case other == nil:
		case h.report != nil && other.report != nil && h.report.RecordedSince.Equal(other.report.RecordedSince):
			continue // one daemon that is listed twice
		default:
			if h.report != nil {
				h.miss = &fleet.Miss{State: fleet.Duplicate, Text: fmt.Sprintf("It has the same name as %s. Give each its own --host.name.", other.target)}
			}
			h.own, h.name, h.report = "entry "+h.target.String(), h.target.String(), nil
		}
		s.hosts, s.byOwn[h.own] = append(s.hosts, h), h
	}
	s.rails = fabric.Rails(s.reports())
}

// reporting returns the hosts that have given a report, and reports those reports in the same order.
func (s *set) reporting() []*host {
	return slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return h.report == nil })
}

func (s *set) reports() (reports []fabric.Report) {
	for _, h := range s.reporting() {
		reports = append(reports, *h.report)
	}
	return reports
}

func (s *set) verdict(port fabric.Endpoint) fabric.PortVerdict {
	return s.byOwn[port.Host].verdict(port.PortID())
}

// finding describes a fault of a port or a host, which drains it unless it is only light loss.
func (s *set) finding(at fabric.Endpoint, fault fabric.Fault) Finding {
	v := s.verdict(at)
	fault.SharedWith = nil
	return Finding{
		Host: at.Host, Device: at.Device, Port: at.Port, Fault: fault, Summary: phrase.Symptom(fault, phrase.Present),
		Drain: fault.Cause != fabric.LightLoss || s.DrainLightLoss, Place: v.Place, Clues: v.Clues, rail: s.rails[at],
	}
}

// pairFinding describes a fault between two ends. It drains neither.
func (s *set) pairFinding(from, to fabric.Endpoint, fault fabric.Fault) Finding {
	f := s.finding(from, fault)
	f.Peer, f.Drain, f.Place, f.Clues = &to, false, fabric.Place{}, fabric.Clues{}
	return f
}

func (s *set) cannotJudge(at fabric.Endpoint, reason string) {
	s.NotJudged = append(s.NotJudged, NotJudged{at, reason})
}

// noteMisses lists the hosts that do not answer.
func (s *set) noteMisses() {
	for _, h := range s.hosts {
		if h.miss != nil {
			s.cannotJudge(fabric.Endpoint{Host: h.own}, h.miss.Text)
		}
	}
}

// nameOf returns the name to show for a host's own.
func (s *set) nameOf(own string) string {
	if h := s.byOwn[own]; h != nil {
		return h.name
	}
	return own
}

// finish gives the hosts the names to show, and concludes. What an interrupted run has not found proves nothing.
func (s *set) finish(ctx context.Context, hosts int) *Outcome {
	if ctx.Err() != nil {
		s.NotJudged = []NotJudged{{Reason: "The command was interrupted before it finished."}}
	}
	for _, list := range [][]Finding{s.Findings, s.Warnings} {
		for i := range list {
			f := &list[i]
			f.Host = s.nameOf(f.Host)
			if f.Peer != nil {
				f.Peer = &fabric.Endpoint{Host: s.nameOf(f.Peer.Host), Device: f.Peer.Device, Port: f.Peer.Port}
			}
		}
	}
	for i := range s.NotJudged {
		s.NotJudged[i].Host = s.nameOf(s.NotJudged[i].Host)
	}
	s.Hosts = hosts
	if s.To.IsZero() {
		s.To = time.Now()
	}
	s.conclude()
	return &s.Outcome
}
