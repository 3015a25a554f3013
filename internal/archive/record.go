package archive

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/model"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// The series that a report is rebuilt from.
const (
	judgedPairs   = "fabric_host_judged_pairs"
	faultStart    = "fabric_port_fault_start_timestamp_seconds"
	faultLoss     = "fabric_port_fault_loss_ratio"
	sharedFault   = "fabric_port_shared_fault"
	faultAlarm    = "fabric_alarm_port_fault"
	blackoutAlarm = "fabric_alarm_blackout_seconds"
	unjudgedAlarm = "fabric_alarm_port_unjudged"
	peerFault     = "fabric_peer_port_fault"
	pairFault     = "fabric_probe_fault"
	incidentCount = "fabric_port_incidents_total"
	startTime     = "process_start_time_seconds"
)

var rawSeries = []string{judgedPairs, faultStart, faultLoss, sharedFault, faultAlarm, blackoutAlarm, unjudgedAlarm, peerFault, pairFault}

// record is what is stored of one host.
type record struct {
	name      string
	instances []string
	wanted    bool
	series    map[string][]*model.SampleStream

	// interval is that of its scrapes, and last the time of the latest.
	interval time.Duration
	last     time.Time
}

func number(m model.Metric, label model.LabelName) int {
	n, _ := strconv.Atoi(string(m[label])) // 0 where the label is missing
	return n
}

func endpoint(m model.Metric, host, device, port model.LabelName) fabric.Endpoint {
	return fabric.Endpoint{Host: string(m[host]), Device: string(m[device]), Port: number(m, port)}
}

func (r *record) port(m model.Metric) fabric.Endpoint {
	return fabric.Endpoint{Host: r.name, Device: string(m["device"]), Port: number(m, "port")}
}

func unix(seconds model.SampleValue) time.Time {
	return time.UnixMilli(int64(math.Round(float64(seconds) * 1000)))
}

// missed is the time between two samples from which a scrape is missing between them.
func (r *record) missed() time.Duration { return r.interval * 7 / 4 }

// report covers a window. untilNow says that the window ends at the present, so that what the last scrape shows still lasts.
func (r *record) report(from, to time.Time, untilNow bool) *fabric.Report {
	report := &fabric.Report{Host: r.name, Time: to}
	report.RecordedSince, report.Unjudged = r.coverage(to)
	if report.RecordedSince.Sub(from) < r.missed() {
		report.RecordedSince = from
	}
	if !untilNow || to.Sub(r.last) > r.missed() {
		r.last = time.Time{}
	}
	report.Incidents = r.addBrief(r.addBlackouts(r.ownFaults()))
	report.Incidents = append(report.Incidents, r.pairFaults()...)
	for _, i := range report.Incidents {
		if i.Subject == fabric.OwnPort && !slices.ContainsFunc(report.Ports, func(v fabric.PortVerdict) bool { return v.ID() == i.PortID() }) {
			report.Ports = append(report.Ports, fabric.PortVerdict{Device: i.Device, Port: i.Port})
		}
	}
	return report
}

// coverage returns when the record begins, and its gaps up to an end.
func (r *record) coverage(end time.Time) (since time.Time, gaps []fabric.Span) {
	var judged []time.Time
	var intervals []time.Duration
	for _, s := range r.series[judgedPairs] {
		for i, v := range s.Values {
			at := v.Timestamp.Time()
			if v.Value > 0 {
				judged = append(judged, at)
			}
			if at.After(r.last) {
				r.last = at
			}
			if i > 0 {
				intervals = append(intervals, v.Timestamp.Sub(s.Values[i-1].Timestamp))
			}
		}
	}
	r.interval = usualInterval
	if intervals != nil {
		slices.Sort(intervals)
		r.interval = intervals[len(intervals)/2]
	}
	if judged == nil {
		return end, nil
	}
	slices.SortFunc(judged, time.Time.Compare)
	for i, at := range append(judged[1:], end) {
		if at.Sub(judged[i]) > r.missed() {
			gaps = append(gaps, fabric.Span{From: judged[i], To: at})
		}
	}
	for _, run := range r.runs(unjudgedAlarm) {
		const delay = 10 * time.Second // after which the daemon says so
		gaps = append(gaps, fabric.Span{From: run.first().Add(-delay - r.interval), To: run.final().Add(r.interval)})
	}
	for _, s := range r.series[startTime] {
		gaps = append(gaps, changes(s)...)
	}
	slices.SortFunc(gaps, func(a, b fabric.Span) int { return a.From.Compare(b.From) })
	return judged[0], gaps
}

// changes returns the time between each two samples that differ, apart from a count that has started anew at 0.
func changes(s *model.SampleStream) (spans []fabric.Span) {
	for i, v := range s.Values[1:] {
		if before := s.Values[i]; v.Value != before.Value && v.Value != 0 {
			spans = append(spans, fabric.Span{From: before.Timestamp.Time(), To: v.Timestamp.Time()})
		}
	}
	return spans
}

// run is a series for as long as no scrape lacked it.
type run model.SampleStream

func (u run) first() time.Time { return u.Values[0].Timestamp.Time() }
func (u run) final() time.Time { return u.Values[len(u.Values)-1].Timestamp.Time() }

func (r *record) runs(name string) (runs []run) {
	for _, s := range r.series[name] {
		from := 0
		for i := range s.Values {
			if next := i + 1; next == len(s.Values) || s.Values[next].Timestamp.Sub(s.Values[i].Timestamp) > r.missed() {
				runs, from = append(runs, run{Metric: s.Metric, Values: s.Values[from:next]}), next
			}
		}
	}
	slices.SortStableFunc(runs, func(a, b run) int { return a.first().Compare(b.first()) })
	return runs
}

// incident lasts as long as a run. It began after the scrape before that, and ended before the next.
func (r *record) incident(u run, at fabric.Endpoint, subject fabric.Subject) fabric.Incident {
	i := fabric.Incident{Endpoint: at, Subject: subject, Start: u.first().Add(-r.interval), End: u.final().Add(r.interval)}
	i.Cause, i.Direction = fabric.Cause(u.Metric["cause"]), cmp.Or(fabric.Direction(u.Metric["direction"]), fabric.Unknown)
	if u.final().Equal(r.last) {
		i.End = time.Time{}
	}
	return i
}

// during calls take with each sample of some series of one port that lies within a run.
func (r *record) during(u run, name string, take func(model.Metric, float64)) {
	for _, s := range r.series[name] {
		for _, v := range s.Values {
			if at := v.Timestamp.Time(); r.port(s.Metric) == r.port(u.Metric) && !at.Before(u.first()) && !at.After(u.final()) {
				take(s.Metric, float64(v.Value))
			}
		}
	}
}

func overlaps(i fabric.Incident, port fabric.Endpoint, span fabric.Span) bool {
	return i.Endpoint == port && span.Overlaps(fabric.Span{From: i.Start, To: i.End})
}

// ownFaults gives one incident for a fault whose labels changed while it lasted.
func (r *record) ownFaults() (all []fabric.Incident) {
	for _, u := range r.runs(faultStart) {
		i := r.incident(u, r.port(u.Metric), fabric.OwnPort)
		i.Start = unix(u.Values[len(u.Values)-1].Value)
		r.during(u, faultLoss, func(_ model.Metric, ratio float64) {
			i.LossRatio, i.WorstLossRatio = ratio, max(i.WorstLossRatio, ratio)
		})
		r.during(u, sharedFault, func(m model.Metric, _ float64) { i.SharedWith = new(endpoint(m, "peer", "peer_device", "peer_port")) })
		r.during(u, faultAlarm, func(m model.Metric, _ float64) {
			i.Bursts, i.Module = number(m, "bursts"), string(m["module"])
			i.Place = fabric.Place{PCIAddress: string(m["pci_address"]), Switch: string(m["switch"]), SwitchPort: string(m["switch_port"]),
				Cable: string(m["cable"])}
		})
		same := slices.IndexFunc(all, func(old fabric.Incident) bool {
			return old.Endpoint == i.Endpoint && old.Start.Sub(i.Start).Abs() < 2*r.interval
		})
		if same < 0 {
			all = append(all, i)
			continue
		}
		i.WorstLossRatio = max(i.WorstLossRatio, all[same].WorstLossRatio)
		if all[same].Cause.Graver(i.Cause) && i.Bursts == 0 {
			i.Fault = all[same].Fault
		}
		all[same] = i
	}
	return all
}

// addBlackouts gives silences their exact times, and adds those that no scrape saw.
func (r *record) addBlackouts(all []fabric.Incident) []fabric.Incident {
	for _, u := range r.runs(blackoutAlarm) {
		start, err := time.Parse(time.DateTime+" UTC", string(u.Metric["since"]))
		if err != nil {
			continue
		}
		i := r.incident(u, r.port(u.Metric), fabric.OwnPort)
		i.Cause, i.LossRatio, i.WorstLossRatio = fabric.NoAnswer, 1, 1
		i.Start, i.End = start, start.Add(time.Duration(float64(u.Values[0].Value)*float64(time.Second)))
		switch at := slices.IndexFunc(all, func(old fabric.Incident) bool {
			return overlaps(old, i.Endpoint, fabric.Span{From: i.Start, To: i.End})
		}); {
		case at < 0:
			all = append(all, i)
		case all[at].Cause == fabric.NoAnswer && all[at].Bursts == 0:
			all[at].End = all[at].Start.Add(i.End.Sub(i.Start))
		}
	}
	return all
}

// addBrief adds the incidents that were only counted.
func (r *record) addBrief(all []fabric.Incident) []fabric.Incident {
	for _, s := range r.series[incidentCount] {
		for _, span := range changes(s) {
			// A fault is counted when it is named, which for a blackout may be some seconds after its end.
			const naming = 5 * time.Second
			port, around := r.port(s.Metric), fabric.Span{From: span.From.Add(-naming), To: span.To}
			if !slices.ContainsFunc(all, func(i fabric.Incident) bool { return overlaps(i, port, around) }) {
				fault := fabric.Fault{Cause: fabric.Unrecorded, Direction: fabric.Unknown}
				all = append(all, fabric.Incident{Endpoint: port, Subject: fabric.OwnPort, Fault: fault, Start: span.From, End: span.To})
			}
		}
	}
	return all
}

// pairFaults returns what the host saw of its peers' ports, and its faulty pairs.
func (r *record) pairFaults() (all []fabric.Incident) {
	for _, u := range r.runs(peerFault) {
		all = append(all, r.incident(u, endpoint(u.Metric, "peer", "peer_device", "peer_port"), fabric.PeerPort))
	}
	for _, u := range r.runs(pairFault) {
		i := r.incident(u, endpoint(u.Metric, "peer", "peer_device", "peer_port"), fabric.Path)
		for _, v := range u.Values {
			i.LossRatio = max(i.LossRatio, float64(v.Value))
		}
		i.Module, i.TOS = string(u.Metric["module"]), number(u.Metric, "tos")
		i.Remote, _ = netip.ParseAddr(string(u.Metric["remote"])) // only RDS has one
		if own := r.port(u.Metric); own.Device != "" {
			i.Others = []fabric.Endpoint{own}
		}
		all = append(all, i)
	}
	return all
}
