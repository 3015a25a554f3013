package fleetpage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

// verdict is the answer at the top.
type verdict struct {
	look
	Sentence, Detail string
}

func newVerdict(v *fleet.View, narrowed bool) verdict {
	t, fabric := v.Tally(), "The fabric is healthy"
	if narrowed {
		fabric += " for these hosts"
	}
	var unseen []string
	if n := t.SilentHosts - len(v.Unlisted); n > 0 {
		unseen = append(unseen, "No report comes from "+phrase.Count(n, "host")+".")
	}
	if len(v.Unlisted) > 0 {
		unseen = append(unseen, "Not in the list: "+phrase.Some(v.Unlisted)+".")
	}
	if t.UnjudgedPorts > 0 {
		unseen = append(unseen, "There is no verdict on "+phrase.Count(t.UnjudgedPorts, "port")+".")
	}
	switch t.Health() {
	case fleet.Faulty:
		return verdict{failing, faults(v), strings.Join(unseen, " ")}
	case fleet.Troubled:
		if t.MissingPorts > 0 {
			return verdict{failing, "Hosts lack " + phrase.Count(t.MissingPorts, "port") + " that the configuration expects", strings.Join(unseen, " ")}
		}
		return verdict{failing, "Probes fail between some hosts, and no port or link is named yet",
			strings.Join(append(unseen, "The incidents below list the pairs. Locating light loss takes about 90 s, and needs traced paths."), " ")}
	case fleet.Unseen:
		if len(v.Hosts)+len(v.Unlisted) == 0 {
			unseen = append(unseen, "No such host is listed.")
		}
		return verdict{doubtful, "There is no verdict: no port has recent results", strings.Join(unseen, " ")}
	case fleet.Partial:
		return verdict{doubtful, "No fault is found, but part of the fabric cannot be seen", strings.Join(unseen, " ")}
	}
	return verdict{passing, fabric, fmt.Sprintf("Fresh evidence shows no fault at %s.", phrase.Count(t.JudgedPorts, "port"))}
}

// faults names the one suspect, or counts them.
func faults(v *fleet.View) string {
	counts := map[fleet.Kind]int{}
	var only fleet.Suspect
	for _, s := range v.Suspects {
		if !s.Maintenance {
			counts[s.Kind]++
			only = s
		}
	}
	var parts []string
	for _, kind := range []fleet.Kind{fleet.OfSwitch, fleet.OfLink, fleet.OfPort} {
		if n := counts[kind]; n > 0 {
			parts = append(parts, phrase.Count(n, string(kind)))
		}
	}
	if len(parts) == 1 && counts[only.Kind] == 1 {
		return fmt.Sprintf("One %s is at fault: %s", only.Kind, only.Where)
	}
	return phrase.Some(parts) + " are at fault"
}

// fact is one figure about how much is seen.
type fact struct {
	Figure, Text string
	Short        bool // something is not seen
	Reasons      []string
}

func sight(v *fleet.View) []fact {
	listed, reporting, s := len(v.Hosts)-v.Count(fleet.Duplicate), v.Count(fleet.Reporting), v.Sight
	facts := []fact{{Figure: phrase.Number(reporting) + " of " + phrase.Number(listed), Text: "hosts report", Short: reporting < listed}}
	if s.Legs == 0 {
		return facts
	}
	traced := fact{Figure: share(s.Traced(), s.Legs), Text: "of " + phrase.Number(s.Legs) + " flows have a known path", Short: 100*s.Traced() < 99*s.Legs}
	byCount := func(a, b paths.Untraced) int { return cmp.Or(s.Untraced[b]-s.Untraced[a], cmp.Compare(a, b)) }
	for _, reason := range slices.SortedFunc(maps.Keys(s.Untraced), byCount) {
		traced.Reasons = append(traced.Reasons, fmt.Sprintf("%s: %s.", share(s.Untraced[reason], s.Legs), reason.Explain()))
	}
	facts = append(facts, traced)
	if s.Traced() == 0 {
		return facts
	}
	links := fact{Figure: phrase.Number(s.Links), Text: "links between switches are watched, counting each direction"}
	if v.KnownLinks > s.Links {
		links.Figure, links.Short = links.Figure+" of "+phrase.Number(v.KnownLinks), true
	}
	facts = append(facts, links)
	if s.WithGaps > 0 {
		facts = append(facts, fact{Figure: share(s.WithGaps, s.Traced()), Text: "of the paths cross a router that does not answer traces", Short: true})
	}
	return facts
}

// share never rounds a part to all, or to none.
func share(part, whole int) string {
	if part < whole && 200*part >= 199*whole {
		return "over 99%"
	}
	if part > 0 && 1000*part < whole {
		return "under 0.1%"
	}
	return phrase.Percent(float64(part) / float64(whole))
}

// silentGroup is the hosts that give no report for one reason.
type silentGroup struct {
	State   fleet.HostState
	Count   string
	Hosts   string
	Problem string
}

func silentGroups(v *fleet.View) (groups []silentGroup) {
	const most = 12
	type reason struct {
		state   fleet.HostState
		problem string
	}
	var order []reason
	names := map[reason][]string{}
	for _, h := range v.Hosts {
		if r := (reason{h.State, h.Problem}); h.State != fleet.Reporting && (names[r] != nil || len(order) < most) {
			if names[r] == nil {
				order = append(order, r)
			}
			names[r] = append(names[r], h.Name)
		}
	}
	for _, r := range order {
		groups = append(groups, silentGroup{r.state, phrase.Count(len(names[r]), "host"), phrase.Some(names[r]), r.problem})
	}
	return groups
}
