package fabric

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Subject is what an incident is about.
type Subject string

// The subjects.
const (
	OwnPort  Subject = "port"      // a port of the reporting host
	PeerPort Subject = "peer_port" // a peer's port, as the reporting host saw it
	Path     Subject = "path"      // the way to a peer whose port is not known to be at fault
	Exporter Subject = "exporter"  // a host that could not be tested, which says nothing about the fabric
)

// Incident is a span of time with a fault. Its cause is the gravest that it reached, and its direction is as Endpoint sees it.
type Incident struct {
	Endpoint
	Subject Subject `json:"subject"`
	Fault
	Start time.Time `json:"start"`
	// End is zero while it lasts.
	End            time.Time `json:"end,omitzero"`
	WorstLossRatio float64   `json:"worst_loss_ratio"`
	// LongestBurst and BurstPeriod are set for a fault that comes and goes, in seconds. The period is the mean time from one burst to the next.
	LongestBurst float64 `json:"longest_burst_seconds,omitempty"`
	BurstPeriod  float64 `json:"burst_period_seconds,omitempty"`
	// Others has the first few ports at the other end: the reporting host's own, or else the peers of its own.
	Others []Endpoint `json:"others,omitempty"`
	// Remote and TOS name an RDS connection.
	Remote netip.Addr `json:"remote,omitzero"`
	TOS    int        `json:"tos,omitempty"`
	// Advice is the probe's own, where a probe failed.
	Advice string `json:"advice,omitempty"`
	// Place and Clues are set for a port of the reporting host.
	Place
	Clues
}

// String is for logs and tests.
func (i Incident) String() string {
	return fmt.Sprintf("%s %s: %s %s %.2g from %s to %s", i.Subject, i.Endpoint, cmp.Or(string(i.Cause), string(i.Reason)), i.Direction,
		i.WorstLossRatio, i.Start.Format(time.StampMilli), i.End.Format(time.StampMilli))
}

// kind parts the faults that one port can have side by side.
type kind uint8

const (
	ofLink kind = iota
	ofLoss
	ofPayload
	ofSettings
	ofTests
	ofLatency
	ofExporter
)

// incidentKey is what stays the same through an incident.
type incidentKey struct {
	kind   kind
	local  spec.PortID
	peer   Endpoint // zero for this host's own port
	module string
	remote netip.Addr
	tos    int
	reason spec.Reason
}

type entry struct {
	Incident
	key incidentKey
	// current is the fault as it is now, and seen the last judgement that found it.
	current Fault
	seen    time.Time
	last    time.Time // the end of its latest trouble
	// For recurring bursts: when the latest began, the longest so far, and the longest calm between two.
	burstStart               time.Time
	longestBurst, longestGap time.Duration
	// risesTaken is the number of the latest rise of its port's counters that Errors includes.
	risesTaken int
}

const (
	// Each subject has its own list, so that a wave of restarting peers pushes no fault out.
	incidentsKept = 200
	// The third burst makes one lasting fault, if each came within recurrence of the one before.
	recurrence = 10 * time.Minute
	othersKept = 8
)

// incidentLog is the open incidents, and the latest that have ended.
type incidentLog struct {
	open  map[incidentKey]*entry
	ended map[Subject][]*entry // oldest first
	// forgotten is the end of the latest incident that was pushed out.
	forgotten time.Time
}

// note records a finding of this judgement, and reports whether it opens an incident. about has what the finding lacks.
func (l *incidentLog) note(key incidentKey, about Incident, f Finding, now time.Time) (opened bool) {
	start, last := cmp.Or(f.Start, now), cmp.Or(f.Last, now)
	e := l.open[key]
	switch {
	case e == nil:
		e = &entry{Incident: about, key: key, burstStart: start}
		e.Start, opened = start, true
		if key.kind == ofLoss {
			l.joinBursts(e)
		}
		l.open[key] = e
	case e.Bursts > 0 && e.seen.IsZero(): // the next burst of a lasting fault
		e.Bursts++
		e.longestGap, e.burstStart = max(e.longestGap, start.Sub(e.last)), start
	case e.Bursts == 0 && !f.Start.IsZero():
		e.Start, e.burstStart = start, start // more evidence dates it better
	}
	e.seen, e.last, e.current = now, last, f.Fault
	e.Subject, e.Advice = about.Subject, about.Advice
	if len(about.Others) >= len(e.Others) {
		e.Others = about.Others
	}
	if e.Bursts == 0 {
		e.WorstLossRatio = f.WorstLoss
		if !e.Cause.Graver(f.Cause) || e.Cause == "" {
			e.Fault = f.Fault
		}
		return opened
	}
	e.WorstLossRatio = max(e.WorstLossRatio, f.WorstLoss)
	e.describeBursts(f.Fault)
	return opened
}

// describeBursts keeps one name for a fault that comes and goes, until a burst lasts far longer than the others did.
func (e *entry) describeBursts(f Fault) {
	f.Bursts = e.Bursts
	e.LongestBurst = max(e.longestBurst, e.last.Sub(e.burstStart)).Seconds()
	e.BurstPeriod = e.burstStart.Sub(e.Start).Seconds() / float64(e.Bursts-1)
	if f.Direction == Unknown {
		f.Direction = e.Direction
	}
	stays := e.last.Sub(e.burstStart) > 2*e.longestBurst+time.Minute
	if !stays && (f.Cause != LightLoss || e.Cause != LightLoss) {
		f.Cause = Loss
	}
	e.Fault, e.current = f, f
}

// joinBursts makes a new incident the third burst of the two before it, if those were recent.
func (l *incidentLog) joinBursts(e *entry) {
	var earlier []*entry
	for _, list := range l.ended {
		for _, other := range list {
			if other.key == e.key {
				earlier = append(earlier, other)
			}
		}
	}
	if len(earlier) < 2 {
		return
	}
	slices.SortFunc(earlier, func(a, b *entry) int { return b.End.Compare(a.End) })
	second, first := earlier[0], earlier[1]
	gap := max(e.Start.Sub(second.End), second.Start.Sub(first.End))
	if gap > recurrence {
		return
	}
	e.Start, e.longestGap, e.Fault, e.Bursts = first.Start, gap, second.Fault, 1
	for _, burst := range []*entry{first, second} {
		e.Bursts += max(burst.Bursts, 1)
		e.longestBurst = max(e.longestBurst, burst.longestBurst)
		e.WorstLossRatio = max(e.WorstLossRatio, burst.WorstLossRatio)
		e.Errors, e.risesTaken = e.Errors.plus(burst.Errors), max(e.risesTaken, burst.risesTaken)
		l.ended[burst.Subject] = slices.DeleteFunc(l.ended[burst.Subject], func(other *entry) bool { return other == burst })
	}
}

// close ends the incidents that this judgement has not found. Recurring bursts last until the next is long overdue.
func (l *incidentLog) close(now time.Time) {
	var over []*entry
	for _, e := range l.open {
		if e.seen.Equal(now) {
			continue
		}
		e.seen, e.longestBurst = time.Time{}, max(e.longestBurst, e.last.Sub(e.burstStart))
		if e.Bursts == 0 || now.Sub(e.last) >= max(30*time.Second, 5*e.longestGap/2) {
			over = append(over, e)
		}
	}
	slices.SortFunc(over, func(a, b *entry) int { return a.last.Compare(b.last) })
	for _, e := range over {
		delete(l.open, e.key)
		e.End = e.last
		list := append(l.ended[e.Subject], e)
		if len(list) > incidentsKept {
			if e.Subject != Exporter && list[0].End.After(l.forgotten) {
				l.forgotten = list[0].End
			}
			list = slices.Delete(list, 0, 1)
		}
		l.ended[e.Subject] = list
	}
}

// cluesAt returns those of the latest incident of loss at one of this host's ports that began before a span ended.
func (l *incidentLog) cluesAt(id spec.PortID, span Span) Clues {
	key := incidentKey{kind: ofLoss, local: id}
	if e := l.open[key]; e != nil && e.Start.Before(span.To) {
		return e.Clues
	}
	for _, e := range slices.Backward(l.ended[OwnPort]) {
		if e.key == key && e.Start.Before(span.To) {
			return e.Clues
		}
	}
	return Clues{}
}

// list returns the incidents, those that last first, and then the newest first.
func (l *incidentLog) list() (all []Incident) {
	for _, e := range l.open {
		all = append(all, e.Incident)
	}
	for _, ended := range l.ended {
		for _, e := range ended {
			all = append(all, e.Incident)
		}
	}
	lasts := func(i Incident) int {
		if i.End.IsZero() {
			return 0
		}
		return 1
	}
	slices.SortFunc(all, func(a, b Incident) int {
		return cmp.Or(lasts(a)-lasts(b), b.Start.Compare(a.Start), a.Compare(b.Endpoint), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Module, b.Module))
	})
	return all
}
