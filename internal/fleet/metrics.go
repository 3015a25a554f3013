package fleet

import (
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("fabric_"+name, help, labels, nil)
}

var (
	linkLabels = []string{"from", "from_port", "to", "to_port"}
	// Sites give their targets the labels rack and switch, so these have other names.
	detailLabels = []string{"cause", "peer_rack", "rail", "failing_switch", "alternatives"}

	linkFault = describe("link_fault", "The estimated loss ratio of a blamed link between switches, in that direction.", linkLabels...)
	linkStart = describe("link_fault_start_timestamp_seconds",
		"When a blamed link began to lose packets. alternatives counts the other places that the evidence cannot tell from it.",
		slices.Concat(linkLabels, detailLabels)...)
	switchFault = describe("switch_fault", "1 where most of a switch's links are blamed.", "switch")
	switchStart = describe("switch_fault_start_timestamp_seconds", "When a blamed switch began to lose packets.", "failing_switch")
	explained   = describe("fleet_port_explained", "1 for a host's port that looks lossy, where a blamed link or switch is the cause.", "peer", "device",
		"port")

	hostsByState = describe("fleet_hosts", "Listed hosts, by whether they give their reports.", "state")
	flows        = describe("fleet_flows", "Flows of the reporting hosts, by whether their paths are known. Each direction counts as one.", "traced")
	untraced     = describe("fleet_untraced_flows", "Flows without a path, by the reason.", "reason")
	linksSeen    = describe("fleet_links", "Links between switches that traced flows cross. Each direction counts as one.")
	problemCount = describe("fleet_problems", "Sources of hosts and files that cannot be read, or are out of date.")
	roundTook    = describe("fleet_round_seconds", "How long the latest round took to collect the reports and find the faulty links.")
	roundStart   = describe("fleet_round_timestamp_seconds", "When the latest round began.")
)

// Collector exports a View. While there is none it exports nothing.
type Collector func() *View

// Describe is part of [prometheus.Collector].
func (Collector) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{linkFault, linkStart, switchFault, switchStart, explained, hostsByState, flows, untraced, linksSeen, problemCount,
		roundTook, roundStart} {
		ch <- d
	}
}

// Collect is part of [prometheus.Collector].
func (c Collector) Collect(ch chan<- prometheus.Metric) {
	v := c()
	if v == nil {
		return
	}
	// Two things with one name would fail the whole scrape.
	type series struct {
		desc   *prometheus.Desc
		labels string
	}
	sent := map[series]bool{}
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		for i := range labels {
			labels[i] = fabric.ValidText(labels[i])
		}
		if key := (series{d, strings.Join(labels, "\xff")}); !sent[key] {
			sent[key] = true
			ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
		}
	}
	for _, s := range v.Suspects {
		alternatives := ""
		if others := len(s.Links) + len(s.Ports) - 1; s.Kind == OfSwitch {
			gauge(switchFault, 1, s.Switch)
			gauge(switchStart, float64(s.Since.Unix()), s.Switch)
		} else if others > 0 {
			alternatives = strconv.Itoa(others)
		}
		for _, l := range s.Links {
			ends := []string{l.From, l.FromPort, l.To, l.ToPort}
			gauge(linkFault, l.LossRatio, ends...)
			gauge(linkStart, float64(s.Since.Unix()), append(ends, string(s.Cause), s.Rack, s.Rail, s.Switch, alternatives)...)
		}
	}
	for _, port := range v.Explained {
		gauge(explained, 1, port.Host, port.Device, strconv.Itoa(port.Port))
	}
	for _, state := range HostStates() {
		gauge(hostsByState, float64(v.Count(state)), string(state))
	}
	gauge(flows, float64(v.Sight.Traced()), "true")
	gauge(flows, float64(v.Sight.Legs-v.Sight.Traced()), "false")
	for reason, n := range v.Sight.Untraced {
		gauge(untraced, float64(n), string(reason))
	}
	gauge(linksSeen, float64(v.Sight.Links))
	gauge(problemCount, float64(len(v.Problems)))
	gauge(roundTook, v.Took.Seconds())
	gauge(roundStart, float64(v.Time.UnixMilli())/1000)
}
