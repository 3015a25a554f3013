package pairs

import (
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// family is a metric's name, help and type. The labels are each series' own.
type family struct {
	desc    *prometheus.Desc
	counter bool
}

func describe(name, help string) *family {
	return &family{prometheus.NewDesc("fabric_"+name, help, nil, nil), strings.HasSuffix(name, "_total")}
}

var (
	success      = describe("probe_success", "Whether the pair's latest probe passed. Absent while the pair cannot be tested, and when that result is too old.")
	unjudged     = describe("probe_unjudged", "1 while min_bandwidth could not be applied to the pair's latest run.")
	runs         = describe("probe_runs_total", "Probes of the pair, whatever their result. For pings it counts results, about one a second.")
	failures     = describe("probe_failures_total", "Runs that did not pass, by reason and side. A reason appears at its first failure.")
	roundTrip    = describe("probe_rtt_seconds", "Round trips of the pair. The quantiles cover its latest run, or its recent small pings.")
	hostDelay    = describe("probe_host_delay_seconds", "Time that the two hosts added to a ping, and that was taken out of its round trip.")
	clockInfo    = describe("probe_clock_info", "The clock that times the pair's pings: hardware or software.")
	bandwidth    = describe("probe_bandwidth_bytes_per_second", "Payload that arrived in the pair's latest run.")
	lastRun      = describe("probe_last_run_timestamp_seconds", "When the latest run of a heavy module that gave a verdict ended.")
	pingsSent    = describe("probe_pings_total", "Pings that are known to have been answered or lost.")
	pingsLost    = describe("probe_pings_lost_total", "Pings that are known to have been lost.")
	late         = describe("probe_replies_late_total", "Replies that came after their ping had timed out. Absent until the first one.")
	duplicate    = describe("probe_replies_duplicate_total", "Further replies to a ping that was already answered. Absent until the first one.")
	damaged      = describe("probe_replies_damaged_total", "Replies whose payload was corrupted. Absent until the first one.")
	pathsFailing = describe("probe_paths_failing", "Flows that lose most of their small pings while others pass.")
	portFailures = describe("port_probe_failures_total", "Probes from this port that failed through a fault of the fabric.")

	moduleInfo  = describe("module_info", "What each module runs. The size is in bytes.")
	hostInfo    = describe("host_info", "This host's name as its peers know it, and its discovery labels.")
	peerInfo    = describe("peer_info", "A peer that this host probes, and its discovery labels.")
	unreachable = describe("peer_unreachable", "1 while nothing at all reaches the peer: no ping is answered, and it does not even refuse a connection.")

	meshPeers   = describe("mesh_peers", "Other hosts in the peer list.")
	meshListed  = describe("mesh_host_listed", "Whether this host found itself in the peer list. If not, hosts with the same list do not probe it.")
	meshPorts   = describe("mesh_ports", "RDMA ports that probes can start from. At 0, nothing is probed over rc, uc or ud.")
	meshNoPorts = describe("mesh_no_ports_info", "Why this host has no RDMA port to probe from.")
	meshPairs   = describe("mesh_pairs", "Pairs that a scheduled module probes. At 0, it probes nothing.")

	sourceSuccess  = describe("discovery_success", "Whether the latest reading of a source of peers worked. If not, its last good list is in use.")
	sourceTargets  = describe("discovery_targets", "Hosts, or RDS connections, in use from a source.")
	sourceFailures = describe("discovery_failures_total", "Readings of a source of peers that failed.")
)

// labelSet is sorted by name. Series and scrapes share it, so it is never changed.
type labelSet []*dto.LabelPair

// labels takes names and values in turn.
func labels(pairs ...string) labelSet { return labelSet(nil).with(pairs...) }

// with leaves out empty values. Values come from peers and files, and one that is not UTF-8 would fail the scrape.
func (l labelSet) with(pairs ...string) labelSet {
	l = append(make(labelSet, 0, len(l)+len(pairs)/2), l...)
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			l = append(l, &dto.LabelPair{Name: new(pair[0]), Value: new(fabric.ValidText(pair[1]))})
		}
	}
	slices.SortFunc(l, func(a, b *dto.LabelPair) int { return strings.Compare(*a.Name, *b.Name) })
	return slices.Clip(l)
}

// infoLabels gives discovery labels a prefix and a spelling that every Prometheus takes. Those that
// start with __ are for relabelling only. Of two that end up alike, the first in sorted order stays.
func infoLabels(name, prefix string, discovered map[string]string) labelSet {
	pairs, taken := []string{"peer", name}, map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(discovered)) {
		clean := strings.Map(func(r rune) rune {
			if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
				return r
			}
			return '_'
		}, strings.ToLower(key))
		if key != "" && discovered[key] != "" && !strings.HasPrefix(key, "__") && !taken[clean] {
			taken[clean], pairs = true, append(pairs, prefix+clean, discovered[key])
		}
	}
	return labels(pairs...)
}

type metrics []prometheus.Metric

func (m *metrics) add(f *family, l labelSet, value float64) { *m = append(*m, &sample{f, l, value}) }

func (m *metrics) flag(f *family, l labelSet, set bool) {
	if set {
		m.add(f, l, 1)
	} else {
		m.add(f, l, 0)
	}
}

// sample is a constant metric whose labels were built once, and not for each scrape.
type sample struct {
	family *family
	labels labelSet
	value  float64
}

func (s *sample) Desc() *prometheus.Desc { return s.family.desc }

func (s *sample) Write(out *dto.Metric) error {
	out.Label = s.labels
	if s.family.counter {
		out.Counter = &dto.Counter{Value: &s.value}
	} else {
		out.Gauge = &dto.Gauge{Value: &s.value}
	}
	return nil
}

// timings adds a summary, once it has a sample.
func (m *metrics) timings(f *family, l labelSet, t *fabric.Timings) {
	if t.Count == 0 {
		return
	}
	s := &summarySample{family: f, labels: l, count: t.Count, sum: t.Sum}
	if recent := t.Recent(); recent != nil {
		s.current, s.median, s.p99 = true, recent.Quantile(0.5).Seconds(), recent.Quantile(0.99).Seconds()
	}
	*m = append(*m, s)
}

// summarySample has no quantiles while there are no recent samples, where a library's would give NaN. It is in seconds.
type summarySample struct {
	family      *family
	labels      labelSet
	count       uint64
	sum         float64
	current     bool // the quantiles hold
	median, p99 float64
}

func (s *summarySample) Desc() *prometheus.Desc { return s.family.desc }

func (s *summarySample) Write(out *dto.Metric) error {
	out.Label, out.Summary = s.labels, &dto.Summary{SampleCount: &s.count, SampleSum: &s.sum}
	if s.current {
		out.Summary.Quantile = []*dto.Quantile{{Quantile: new(0.5), Value: &s.median}, {Quantile: new(0.99), Value: &s.p99}}
	}
	return nil
}
