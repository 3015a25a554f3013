package fleetpage

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/internal/web/page"
)

// suspect is one entry, with its number in the drawings.
type suspect struct {
	look
	Number           int
	Tag, Where, Link string
	Text             string
	// Details has a line each for the cable, the evidence and what to do.
	Details []string
}

func newSuspect(number int, s fleet.Suspect, pages map[string]string, now time.Time) suspect {
	e := suspect{look: failing, Number: number, Tag: string(s.Kind), Where: s.Where}
	e.Text = fmt.Sprintf("%s, since %s", phrase.Symptom(s.Fault, phrase.Present), phrase.Clock(s.Since, now))
	switch {
	case s.Maintenance:
		e.look, e.Tag = resting, e.Tag+", in maintenance"
	case s.Cause == fabric.LightLoss:
		e.look = doubtful
	}
	if s.Kind == fleet.OfPort {
		e.Link, e.Details = pages[s.Ports[0].Host], portDetails(s)
	} else {
		e.Details = linkDetails(s)
	}
	e.Details = slices.DeleteFunc(e.Details, func(line string) bool { return line == "" })
	return e
}

func portDetails(s fleet.Suspect) (lines []string) {
	if cable := phrase.Cable(s.Ports[0].Place); cable != "" {
		lines = append(lines, "↔ "+cable)
	}
	if len(s.Witnesses) > 0 {
		lines = append(lines, "Its own host gives no verdict. Seen from "+phrase.Some(s.Witnesses)+".")
	}
	return append(lines, strings.TrimSpace(phrase.Evidence(s.Ports[0].Clues)+" "+phrase.Remedy(s.Cause)))
}

func linkDetails(s fleet.Suspect) []string {
	e, places := s.Evidence, s.Places()
	evidence := fmt.Sprintf("%s of the %s flows across it lose packets: %s lost, among %s.",
		phrase.Number(e.Flows), phrase.Number(e.Flows+e.CleanFlows), phrase.Count(e.Lost, "packet"), phrase.Count(e.Hosts, "host"))
	switch {
	case s.Kind == fleet.OfSwitch:
		evidence = fmt.Sprintf("%s flows through it lose packets, on %s: %s.", phrase.Number(e.Flows), phrase.Count(len(places), "link"), phrase.Some(places))
		return []string{evidence, "Check the switch itself: its log, its power and its line cards."}
	case len(places) > 1:
		return []string{"The same flows cross all of these, so any may be the cause: " + strings.Join(places, "; ") + ".", evidence}
	case s.Cause == fabric.MTU:
		return []string{evidence + " Check the MTU of the two switch ports."}
	}
	return []string{phrase.Evidence(fabric.Clues{Errors: s.Links[0].Errors}), evidence + " Take the link out of routing, and check its cable and both modules."}
}

// incident is one entry of the timeline.
type incident struct {
	look
	page.Span
	Tag, Where, Link, Text string
}

func timeline(v *fleet.View, pages map[string]string) (from string, entries list[incident]) {
	const first, most = 8, 100
	start := v.Time.Add(-10 * time.Minute)
	for _, i := range v.Incidents[:min(len(v.Incidents), most)] {
		if i.Start.Before(start) {
			start = i.Start
		}
	}
	return phrase.Clock(start, v.Time), newList(v.Incidents, first, most, func(_ int, i fleet.Incident) incident {
		e := incident{look: failing, Span: page.NewSpan(i.Start, i.End, start, v.Time), Tag: string(i.Kind), Where: i.Where, Link: pages[i.Host]}
		e.Text = phrase.Symptom(i.Fault, e.Tense())
		if i.Maintenance {
			e.look = resting
		}
		return e
	})
}
