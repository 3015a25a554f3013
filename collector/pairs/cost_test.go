package pairs

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// troubledHost has 8 ports with 8 peers each and the default modules. Every pair has failed in three
// ways, and has had every kind of odd reply.
func troubledHost() *Collector { return troubled(64) }

func troubled(links int) *Collector {
	c := New()
	for i := range links {
		device, peer := fmt.Sprint("mlx5_", i%8), fmt.Sprintf("gpu%03d", i)
		ping, read := c.Add("ping", onPort(spec.Ping, device), target(peer)), c.Add("read_lat", onPort(spec.ReadLat, device), target(peer))
		for _, reason := range []spec.Reason{spec.AgentUnreachable, spec.NoAnswer, spec.PortDown} {
			ping.Observe(failed(reason, spec.SidePeer))
			read.Observe(failed(reason, spec.SidePeer))
		}
		r := pinged(peer, 3*us, 4*us)
		r.Pings.Late, r.Pings.Duplicate, r.Pings.Damaged = 1, 1, 1
		ping.Observe(r)
		read.Observe(passed(peer, 2*us))
	}
	return c
}

func TestSeriesBudget(t *testing.T) {
	series := 0
	for _, line := range scrape(t, troubledHost()) {
		if strings.HasPrefix(line, "fabric_probe_") {
			series++
		}
	}
	if t.Logf("%d series", series); series < 64*17 || series > 2500 {
		t.Errorf("%d fabric_probe_* series", series)
	}
}

func TestNativeHistogram(t *testing.T) {
	for _, family := range gather(t, troubledHost()) {
		if family.GetType() == dto.MetricType_HISTOGRAM && len(family.Metric[0].Histogram.PositiveSpan) > 0 {
			return
		}
	}
	t.Error("no native histogram")
}

func gather(t testing.TB, c prometheus.Collector) []*dto.MetricFamily {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	return families
}

type constants []prometheus.Metric

func (constants) Describe(chan<- *prometheus.Desc) {}

func (c constants) Collect(ch chan<- prometheus.Metric) {
	for _, m := range c {
		ch <- m
	}
}

// sameAsConstants builds, ahead of any scrape, client_golang's own metric for each of c's.
func sameAsConstants(t testing.TB, c *Collector) (out constants) {
	for _, family := range gather(t, c) {
		for _, m := range family.Metric {
			l := prometheus.Labels{}
			for _, pair := range m.Label {
				l[pair.GetName()] = pair.GetValue()
			}
			desc := prometheus.NewDesc(family.GetName(), family.GetHelp(), nil, l)
			switch s, h := m.Summary, m.Histogram; {
			case s != nil:
				out = append(out, prometheus.MustNewConstSummary(desc, s.GetSampleCount(), s.GetSampleSum(), map[float64]float64{0.5: 3e-6, 0.99: 4e-6}))
			case h != nil:
				counts := map[float64]uint64{}
				for _, b := range h.Bucket {
					counts[b.GetUpperBound()] = b.GetCumulativeCount()
				}
				out = append(out, prometheus.MustNewConstHistogram(desc, h.GetSampleCount(), h.GetSampleSum(), counts))
			default:
				out = append(out, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, 1))
			}
		}
	}
	return out
}

// BenchmarkScrape gathers and encodes in alternation with client_golang. The target for the ratio is 1.5.
func BenchmarkScrape(b *testing.B) {
	c := troubledHost()
	contenders := []prometheus.Collector{c, sameAsConstants(b, c)}
	var spent [2]time.Duration
	for b.Loop() {
		for i, contender := range contenders {
			start := time.Now()
			for _, family := range gather(b, contender) {
				if _, err := expfmt.MetricFamilyToText(io.Discard, family); err != nil {
					b.Fatal(err)
				}
			}
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[0].Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(spent[0])/float64(spent[1]), "ratio")
}

// BenchmarkTenTimesThePairs alternates between 64 links and 640, and reports how the time and the
// allocated memory of taking their results and of a scrape grow.
func BenchmarkTenTimesThePairs(b *testing.B) {
	var seconds, allocated [2]float64
	for b.Loop() {
		for i, links := range []int{64, 640} {
			rounds := 640 / links // each does the same work in all, and so meets as many garbage collections
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			start := time.Now()
			for range rounds {
				gather(b, troubled(links))
			}
			seconds[i] += time.Since(start).Seconds() / float64(rounds)
			runtime.ReadMemStats(&after)
			allocated[i] += float64(after.TotalAlloc-before.TotalAlloc) / float64(rounds)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(seconds[1]/seconds[0], "time-ratio")
	b.ReportMetric(allocated[1]/allocated[0], "memory-ratio")
}
