package hostset

import (
	"cmp"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// Verdict is a command's answer.
type Verdict string

// The verdicts.
const (
	Pass Verdict = "pass"
	Fail Verdict = "fail"
	// Unknown means that nothing failed, and that something could not be judged.
	Unknown Verdict = "unknown"
)

// Outcome is all that a command concludes. Hosts go by the names that they were listed with, or by their own where that was an address.
type Outcome struct {
	Verdict Verdict  `json:"verdict"`
	Drain   []string `json:"drain"`
	// Findings fail the hosts, and Warnings do not.
	Findings  []Finding   `json:"findings"`
	Warnings  []Finding   `json:"warnings"`
	NotJudged []NotJudged `json:"not_judged"`
	// Hosts counts those that the verdict is about.
	Hosts int `json:"hosts"`
	// From and To are the span that explain looked at, or the time that the tests took.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Loads has the figures of bisection and incast.
	Loads []Load `json:"loads,omitempty"`
}

// Finding is one thing that is wrong with a port, a host, a pair or a link between switches.
type Finding struct {
	// Device and Port are empty for a whole host. For a link they name one port whose packets it loses, where that is known.
	Host   string `json:"host"`
	Device string `json:"device"`
	Port   int    `json:"port"`
	// Peer is set for a pair, of which neither end is known to be at fault.
	Peer *fabric.Endpoint `json:"peer,omitempty"`
	// Link names a link between switches, or a switch.
	Link string `json:"link,omitempty"`
	fabric.Fault
	// Pattern is set for what fails only under bisection or incast.
	Pattern Pattern `json:"pattern,omitempty"`
	// Start and End are set by explain. End is absent while the fault lasts.
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	// Summary continues a sentence whose subject is the place.
	Summary string `json:"summary"`
	Drain   bool   `json:"drain"`
	// Shared says that most of the hosts have the same fault, which therefore drains none of them.
	Shared bool `json:"shared,omitempty"`
	fabric.Place
	fabric.Clues

	rail string
}

func (f *Finding) endpoint() fabric.Endpoint {
	return fabric.Endpoint{Host: f.Host, Device: f.Device, Port: f.Port}
}

// Where names the place for a person.
func (f *Finding) Where() string {
	switch {
	case f.Link != "":
		return f.Link
	case f.Peer != nil:
		return f.endpoint().String() + " to " + f.Peer.String()
	}
	return f.endpoint().String()
}

// ofHost reports whether the fault is surely that of the host or its cable.
func (f *Finding) ofHost() bool { return f.Peer == nil && f.Link == "" && f.Pattern == "" }

// NotJudged is a host, or one of its ports, of which nothing can be said.
type NotJudged struct {
	fabric.Endpoint
	Reason string `json:"reason"`
}

// sharing is what makes two hosts' faults the same.
type sharing struct {
	cause fabric.Cause
	rail  string
}

func (f *Finding) sharing() sharing {
	if f.Cause == fabric.LightLoss || f.Cause == fabric.Paths {
		return sharing{fabric.Loss, f.rail}
	}
	return sharing{f.Cause, f.rail}
}

// markShared spares the hosts of each fault that more than half of so many have at one time. Its cause is then a switch, a subnet manager or a setting.
func markShared(findings []Finding, hosts int) {
	alike := map[sharing][]*Finding{}
	for i := range findings {
		if f := &findings[i]; f.ofHost() {
			alike[f.sharing()] = append(alike[f.sharing()], f)
		}
	}
	for _, group := range alike {
		if 2*len(group) <= hosts {
			continue
		}
		for _, f := range group {
			having := map[string]bool{f.Host: true}
			for _, other := range group {
				if (fabric.Span{From: f.Start, To: f.End}).Overlaps(fabric.Span{From: other.Start, To: other.End}) {
					having[other.Host] = true
				}
				f.Shared = len(having) > 1 && 2*len(having) > hosts
				if f.Shared {
					f.Drain = false
					break
				}
			}
		}
	}
}

// conclude puts all in order, and draws the verdict.
func (o *Outcome) conclude() {
	o.Drain = []string{}
	for _, list := range []*[]Finding{&o.Findings, &o.Warnings} {
		*list = append([]Finding{}, *list...)
		slices.SortStableFunc(*list, func(a, b Finding) int {
			return cmp.Or(a.Start.Compare(b.Start), len(b.Link)-len(a.Link), a.endpoint().Compare(b.endpoint()))
		})
	}
	for _, f := range o.Findings {
		if f.Drain {
			o.Drain = append(o.Drain, f.Host)
		}
	}
	slices.Sort(o.Drain)
	o.Drain = slices.Compact(o.Drain)
	o.NotJudged = append([]NotJudged{}, o.NotJudged...)
	slices.SortStableFunc(o.NotJudged, func(a, b NotJudged) int { return a.Compare(b.Endpoint) })
	o.NotJudged = slices.CompactFunc(o.NotJudged, func(a, b NotJudged) bool { return a.Endpoint == b.Endpoint && a.Host != "" })
	switch {
	case len(o.Findings) > 0:
		o.Verdict = Fail
	case len(o.NotJudged) > 0:
		o.Verdict = Unknown
	default:
		o.Verdict = Pass
	}
}
