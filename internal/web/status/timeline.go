package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/internal/web/page"
)

// timeline is the incidents, with a bar for each on one axis that ends now.
type timeline struct {
	From           string
	Entries, Older []incident
}

// incident is one entry.
type incident struct {
	look
	page.Span
	Tag string
	// Host and Port are its subject. Link is the page of a host that this one probes.
	Host, Port, Link string
	Text, With       string
	Advice           string
	Cable, Evidence  string
}

func newTimeline(s mesh.Snapshot) (t timeline) {
	const shown = 6
	r := s.Report
	// Those that last come first, and among them the fabric's own.
	all := slices.Concat(r.Incidents, r.Outages)
	slices.SortStableFunc(all, func(a, b fabric.Incident) int {
		switch aLasts, bLasts := a.End.IsZero(), b.End.IsZero(); {
		case aLasts && bLasts:
			return 0
		case aLasts:
			return -1
		case bLasts:
			return 1
		}
		return b.Start.Compare(a.Start)
	})
	from := r.Time.Add(-time.Minute)
	for _, i := range all {
		if i.Start.Before(from) {
			from = i.Start
		}
	}
	links := map[string]string{}
	for _, p := range s.Pairs {
		links[p.Peer] = pageOf(p)
	}
	entries := make([]incident, len(all))
	for n, i := range all {
		entries[n] = newIncident(i, from, r.Time)
		entries[n].Link = links[i.Host]
	}
	first := min(len(entries), shown)
	return timeline{phrase.Clock(from, r.Time), entries[:first], entries[first:]}
}

func newIncident(i fabric.Incident, from, now time.Time) incident {
	e := incident{look: looks[fabric.Failing], Span: page.NewSpan(i.Start, i.End, from, now), Tag: string(i.Cause), Host: i.Host, Advice: i.Advice}
	if i.Device != "" {
		e.Port = i.PortID().String()
	}
	when := e.Tense()
	if i.Subject == fabric.Exporter {
		e.look, e.Tag, e.Text = looks[fabric.Untested], string(i.Reason), when.Of("cannot", "could not")+" be tested"
		return e
	}
	if i.Cause == fabric.LightLoss {
		e.look = looks[fabric.Untested]
	}
	e.Text, e.Cable, e.Evidence = phrase.Symptom(i.Fault, when), phrase.Cable(i.Place), phrase.Evidence(i.Clues)
	others := make([]string, len(i.Others))
	for n, other := range i.Others {
		others[n] = other.String()
	}
	switch {
	case i.SharedWith != nil:
		e.With = fmt.Sprintf("Its only peer, %s, may be the cause instead.", i.SharedWith)
	case i.Remote.IsValid():
		e.With = fmt.Sprintf("Module %s, to %s with TOS %d.", i.Module, i.Remote, i.TOS)
	case len(others) == 0:
	case i.Subject == fabric.OwnPort:
		e.With = "With " + phrase.Some(others) + "."
	case i.Subject == fabric.Path:
		e.With = "Seen from " + phrase.Some(others) + ". Neither port is known to be at fault."
	default:
		e.With = "Seen from " + phrase.Some(others) + "."
	}
	return e
}
