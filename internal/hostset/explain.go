package hostset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Archive is a record that outlasts the daemons.
type Archive interface {
	// Reports returns one for each target, or nil for one of which nothing is stored.
	// explained has the ports whose loss the fleet command put down to a link between switches.
	Reports(ctx context.Context, targets []spec.Target, span fabric.Span) (reports []*fabric.Report, explained map[fabric.Endpoint]bool, err error)
}

// ExplainOptions are those of explain.
type ExplainOptions struct {
	Options
	Span fabric.Span
	// Archive is read in place of the daemons, unless it is nil.
	Archive Archive
}

// explanation is one run of explain.
type explanation struct {
	*set
	span fabric.Span
	// now is in the zone in which times are shown.
	now time.Time
}

// Explain lists the incidents that touched some hosts in a span of time. The error is the archive's.
func Explain(ctx context.Context, o ExplainOptions) (*Outcome, error) {
	e := explanation{newSet(o.Options), o.Span, time.Now().In(o.Span.From.Location())}
	e.From, e.To = o.Span.From, o.Span.To
	var explained map[fabric.Endpoint]bool
	if o.Archive == nil {
		e.enlist(e.ask(ctx, o.Targets))
	} else {
		reports, byLinks, err := o.Archive.Reports(ctx, o.Targets, o.Span)
		if err != nil {
			return nil, err
		}
		e.enlist(stored(o.Targets, reports))
		explained = byLinks
	}
	e.addOwnPorts()
	e.addWitnessed()
	e.addPaths()
	e.spareExplained(explained)
	if o.Archive == nil {
		e.blameLinks(ctx)
	}
	e.noteMisses()
	e.noteGaps(o.Archive == nil)
	markShared(e.Findings, len(e.hosts))
	return e.finish(ctx, len(e.hosts)), nil
}

func stored(targets []spec.Target, reports []*fabric.Report) (hosts []*host) {
	for i, target := range targets {
		h := &host{target: target, report: reports[i]}
		if h.report == nil {
			h.miss = &fleet.Miss{State: fleet.Unreachable,
				Text: "Prometheus has no series of it for that time. Check its name, the scrape job and the retention."}
		}
		hosts = append(hosts, h)
	}
	return hosts
}

// incidents returns those of a host about one subject that touch the span.
func (e *explanation) incidents(h *host, subject fabric.Subject) []fabric.Incident {
	return slices.DeleteFunc(slices.Concat(h.report.Incidents, h.report.Outages), func(i fabric.Incident) bool {
		return i.Subject != subject || !spanOf(i).Overlaps(e.span)
	})
}

func spanOf(i fabric.Incident) fabric.Span { return fabric.Span{From: i.Start, To: i.End} }

// add dates a finding, and words it as history.
func (e *explanation) add(f Finding, i fabric.Incident, suffix string) {
	f.Start, f.End, f.Summary = i.Start, i.End, e.describe(i)+suffix
	f.LossRatio, f.Place, f.Clues = max(i.LossRatio, i.WorstLossRatio), i.Place, i.Clues
	e.Findings = append(e.Findings, f)
}

func (e *explanation) addOwnPorts() {
	for _, h := range e.reporting() {
		for _, i := range e.incidents(h, fabric.OwnPort) {
			port := fabric.EndpointAt(h.own, i.PortID())
			switch {
			case i.SharedWith == nil:
				e.add(e.finding(port, i.Fault), i, "")
			case !e.told(*i.SharedWith, port, spanOf(i)):
				e.add(e.pairFinding(port, *i.SharedWith, i.Fault), i, "")
			}
		}
	}
}

// told reports whether some finding at that time already is about one of two ends, or about both together.
func (e *explanation) told(a, b fabric.Endpoint, span fabric.Span) bool {
	is := func(at, end fabric.Endpoint) bool { return at == end || (end.Device == "" && at.Host == end.Host) }
	// A pair's verdict covers its last 100 pings, so it outlasts the fault of a port.
	const aftermath = 30 * time.Second
	late := fabric.Span{From: span.From.Add(-aftermath), To: span.To}
	return slices.ContainsFunc(e.Findings, func(f Finding) bool {
		own, during := f.endpoint(), fabric.Span{From: f.Start, To: f.End}
		if f.Peer == nil {
			return (is(own, a) || is(own, b)) && late.Overlaps(during)
		}
		return (own == a && *f.Peer == b || own == b && *f.Peer == a) && span.Overlaps(during)
	})
}

// addWitnessed takes the peers' word for a port whose own host has no record of that time, as after a reboot.
func (e *explanation) addWitnessed() {
	seen := map[fabric.Endpoint][]fabric.Incident{}
	var ports []fabric.Endpoint
	for _, h := range e.reporting() {
		for _, i := range e.incidents(h, fabric.PeerPort) {
			if e.byOwn[i.Host] == nil || e.told(i.Endpoint, i.Endpoint, spanOf(i)) {
				continue
			}
			if seen[i.Endpoint] == nil {
				ports = append(ports, i.Endpoint)
			}
			i.Others = []fabric.Endpoint{cmp.Or(append(i.Others, fabric.Endpoint{Host: h.own})...)}
			seen[i.Endpoint] = append(seen[i.Endpoint], i)
		}
	}
	for _, port := range ports {
		for _, group := range overlapping(seen[port]) {
			e.addTestimony(port, group)
		}
	}
}

// overlapping sorts incidents into runs that overlap in time.
func overlapping(all []fabric.Incident) (groups [][]fabric.Incident) {
	slices.SortFunc(all, func(a, b fabric.Incident) int { return a.Start.Compare(b.Start) })
	for _, i := range all {
		if last := len(groups) - 1; last >= 0 && spanOf(joined(groups[last])).Overlaps(spanOf(i)) {
			groups[last] = append(groups[last], i)
		} else {
			groups = append(groups, []fabric.Incident{i})
		}
	}
	return groups
}

// joined is the first of some incidents, with the end of the last.
func joined(group []fabric.Incident) fabric.Incident {
	whole := group[0]
	for _, i := range group {
		if !whole.End.IsZero() && (i.End.IsZero() || i.End.After(whole.End)) {
			whole.End = i.End
		}
	}
	return whole
}

// addTestimony has [fabric.Blame] weigh what some peers saw of a port at one time.
func (e *explanation) addTestimony(port fabric.Endpoint, group []fabric.Incident) {
	whole, reports := joined(group), []fabric.Report{{}}
	if own := e.byOwn[port.Host]; own.report != nil && len(e.gaps(own, spanOf(whole))) == 0 { // its own host saw nothing wrong with it
		reports[0] = fabric.Report{Host: port.Host, Ports: []fabric.PortVerdict{{Device: port.Device, Port: port.Port, Healthy: new(true)}}}
	}
	for _, i := range group {
		reports = append(reports, fabric.Report{Host: i.Others[0].Host, PeerFaults: []fabric.PeerFault{{Endpoint: port, Fault: i.Fault, Since: i.Start}}})
	}
	if suspects := fabric.Blame(reports); len(suspects) > 0 {
		whole.Fault = suspects[0].Fault
		e.add(e.finding(port, whole.Fault), whole, ", as "+phrase.Count(len(suspects[0].Witnesses), "peer")+" saw")
		return
	}
	for _, i := range group {
		if !e.told(port, i.Others[0], spanOf(i)) {
			e.add(e.pairFinding(port, i.Others[0], i.Fault), i, "")
		}
	}
}

// addPaths lists the pairs that failed while no port was at fault. Over verbs, only a pair of two listed hosts carried the job's traffic.
func (e *explanation) addPaths() {
	owners := e.owners()
	for _, h := range e.reporting() {
		for _, i := range e.incidents(h, fabric.Path) {
			own, peer, suffix := cmp.Or(append(i.Others, fabric.Endpoint{Host: h.own})...), i.Endpoint, ""
			if own.Device == "" {
				peer.Host, suffix = e.peerOf(peer.Host, i.Remote, owners), ", in the module "+i.Module
			}
			if (own.Device != "" && e.byOwn[peer.Host] == nil) || e.told(own, peer, spanOf(i)) {
				continue
			}
			i.Direction = i.Direction.Reverse()
			if i.Cause == fabric.Failed {
				suffix = ""
			}
			e.add(e.pairFinding(own, peer, i.Fault), i, suffix)
		}
	}
}

func (e *explanation) spareExplained(ports map[fabric.Endpoint]bool) {
	for i := range e.Findings {
		if f := &e.Findings[i]; isLoss(f) && ports[f.endpoint()] {
			f.Drain, f.Summary = false, f.Summary+", behind a faulty link between switches"
		}
	}
}

// gaps returns the parts of a span of which a host has no record.
func (e *explanation) gaps(h *host, span fabric.Span) []fabric.Span {
	all := append([]fabric.Span{{To: h.report.RecordedSince}}, h.report.Unjudged...)
	return slices.DeleteFunc(all, func(gap fabric.Span) bool { return gap.To.IsZero() || !gap.Overlaps(span) })
}

func (e *explanation) noteGaps(fromDaemons bool) {
	for _, h := range e.reporting() {
		gaps := e.gaps(h, e.span)
		if len(gaps) == 0 {
			continue
		}
		reason := fmt.Sprintf("It has no record from %s to %s: its daemon or its scrape was down, or a port had no verdict.", e.clock(gaps[0].From),
			e.clock(gaps[0].To))
		if gaps[0].From.IsZero() {
			reason = fmt.Sprintf("It has no history before %s.", e.clock(gaps[0].To))
			if fromDaemons {
				reason += " For earlier times, use --prometheus."
			}
		}
		e.cannotJudge(fabric.Endpoint{Host: h.own}, reason)
	}
	if e.span.To.After(e.now) {
		e.cannotJudge(fabric.Endpoint{}, "The time range ends in the future.")
	}
}

// clock writes a time, with its date unless that is today's.
func (e *explanation) clock(t time.Time) string {
	t = t.In(e.now.Location())
	if t.Format(time.DateOnly) == e.now.Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}

// describe words an incident with its times.
func (e *explanation) describe(i fabric.Incident) string {
	when := "since " + e.clock(i.Start)
	if !i.End.IsZero() {
		when = "from " + e.clock(i.Start) + " to " + e.clock(i.End)
	}
	way := phrase.Way(i.Direction)
	seconds := func(s float64) string { return phrase.Age(time.Duration(s * float64(time.Second)).Round(time.Second)) }
	switch {
	case i.Bursts > 0 && i.BurstPeriod > 0:
		what := "bursts of " + phrase.Percent(i.WorstLossRatio) + " loss"
		if i.WorstLossRatio == 1 {
			what = "blackouts"
		}
		return strings.TrimSuffix(fmt.Sprintf("%s %s every %s %s,%s", seconds(i.LongestBurst), what, seconds(i.BurstPeriod), when, way), ",")
	case i.Cause == fabric.NoAnswer && i.Subject == fabric.OwnPort && i.SharedWith == nil:
		return "silent " + when + ", to all peers"
	case i.Cause == fabric.NoAnswer:
		return "silent " + when
	}
	return phrase.Symptom(i.Fault, phrase.Tense(!i.End.IsZero())) + " " + when
}
