package status

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func stalledReader(s fabric.StalledReader, r fabric.Report) string {
	reader := "The program"
	if s.PID > 0 {
		reader = fmt.Sprintf("Process %d (%s)", s.PID, s.Process)
	}
	return fmt.Sprintf("%s on RDS port %s of this host has not read for %s.", reader, netip.AddrPortFrom(s.Address, s.Port), phrase.Age(r.Time.Sub(s.Since)))
}

// portCard is the verdict on one of this host's ports.
type portCard struct {
	look
	Name, Text string
	// Cable and Evidence are empty where nothing is known.
	Cable, Evidence string
}

func portCards(r fabric.Report) (cards []portCard) {
	for _, v := range r.Ports {
		card := portCard{look: looks[fabric.Failing], Name: v.ID().String(), Cable: cableOf(v), Evidence: phrase.Evidence(v.Clues)}
		switch {
		case v.ReachesNobody:
			card.look, card.Text = looks[fabric.Untested], "has no verdict: it reaches no peer, and nothing shows which side is at fault"
		case v.Healthy == nil && v.State != spec.StateActive && v.State != "":
			card.look, card.Text = looks[fabric.Untested],
				fmt.Sprintf("has no verdict: its state is %s, and nothing shows whether it should be active", v.State)
		case v.Healthy == nil:
			card.look, card.Text = looks[fabric.Waiting], "has no verdict: there is no fresh evidence"
		case v.Congested:
			card.look, card.Text = looks[fabric.Passing], "is healthy, and congested: it drops pings under a job's load"
		case *v.Healthy:
			card.look, card.Text = looks[fabric.Passing], "is healthy"
		case v.SharedWith != nil:
			card.Text = fmt.Sprintf("or %s %s, since %s", v.SharedWith, phrase.Symptom(v.Fault, phrase.Present), phrase.Clock(v.Since, r.Time))
		default:
			card.Text = fmt.Sprintf("%s, since %s", phrase.Symptom(v.Fault, phrase.Present), phrase.Clock(v.Since, r.Time))
		}
		if v.Cause == fabric.LightLoss || v.Cause == "" && (v.Warnings != nil || v.Miswired()) {
			card.look = looks[fabric.Untested]
		}
		cards = append(cards, card)
	}
	return cards
}

func cableOf(v fabric.PortVerdict) string {
	if v.Miswired() {
		return fmt.Sprintf("%s. The map says %s.", phrase.Cable(v.Place), phrase.Mapped(v.Link.Declared))
	}
	return phrase.Cable(v.Place)
}

// leftOutCards has one for each reason, since a switch's representors can be hundreds.
func leftOutCards(r fabric.Report) (cards []portCard) {
	names := map[spec.LeftOut][]string{}
	for _, p := range r.LeftOut {
		names[p.Reason] = append(names[p.Reason], p.String())
	}
	for _, reason := range slices.Sorted(maps.Keys(names)) {
		text := "is left out: it "
		if len(names[reason]) > 1 {
			text = "are left out: each "
		}
		cards = append(cards, portCard{look: looks[fabric.Skipped], Name: phrase.Some(names[reason]), Text: text + reason.Explain()})
	}
	return cards
}

func maintenanceNotice(r fabric.Report) string {
	switch m := r.Maintenance; {
	case m == nil:
		return ""
	case m.Label:
		return "This host is in maintenance, by its label in the peer list."
	default:
		return "This host is in maintenance until " + phrase.Clock(m.Until, r.Time) + " UTC."
	}
}
