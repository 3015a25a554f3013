// Package result turns one probe's [spec.Result] into the probe_* metrics.
package result

import (
	"maps"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// New returns a collector of r's metrics. What r did not measure is absent. Every series also
// carries labels, which may be nil: they tell several results in one registry apart.
func New(r spec.Result, labels prometheus.Labels) prometheus.Collector {
	return collector{result: r, labels: labels}
}

type collector struct {
	result spec.Result
	labels prometheus.Labels
}

// Describe sends nothing, because the labels of probe_info follow the transport.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	r := c.result
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		desc := c.desc(name, help, labels)
		m, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value)
		ch <- orInvalid(desc, m, err)
	}

	gauge("probe_success", "Whether the probe passed.", bit(r.Success()), nil)
	gauge("probe_fabric_fault", "Whether the probe failed through a fault of the fabric.", bit(r.FabricFault()), nil)
	gauge("probe_info", "What the probe really used.", 1, info(r))
	if f := r.Failure; f != nil {
		gauge("probe_failure_info", "Why the probe failed, and on which side.", 1, prometheus.Labels{"reason": string(f.Reason), "side": string(f.Side)})
	}
	if r.Unjudged != "" {
		gauge("probe_unjudged", "Present when the probe ran, and a threshold could not be applied to it.", 1, nil)
	}
	if r.Elapsed > 0 {
		gauge("probe_duration_seconds", "How long the probe took, set-up included.", r.Elapsed.Seconds(), nil)
	}
	if r.Timeout > 0 {
		gauge("probe_timeout_seconds", "How long the probe was allowed to take.", r.Timeout.Seconds(), nil)
	}
	for _, p := range r.Phases {
		gauge("probe_phase_duration_seconds", "How long each phase of the probe took.", p.Elapsed.Seconds(), prometheus.Labels{"phase": string(p.Phase)})
	}
	if t := r.Throughput; t != nil {
		gauge("probe_bandwidth_bytes_per_second", "Payload that arrived.", t.BytesPerSecond, nil)
		gauge("probe_messages_per_second", "Messages that arrived.", t.MessagesPerSecond, nil)
	}
	if r.Loss != nil {
		gauge("probe_loss_ratio", "Share of the messages that was lost.", r.Loss.Ratio(), nil)
	}
	if r.RTT != nil {
		quantiles := map[float64]float64{}
		for _, q := range []float64{0, 0.5, 0.9, 0.99, 1} {
			quantiles[q] = r.RTT.Quantile(q).Seconds()
		}
		desc := c.desc("probe_rtt_seconds", "Whole round trips.", nil)
		m, err := prometheus.NewConstSummary(desc, r.RTT.Count, r.RTT.Sum.Seconds(), quantiles)
		ch <- orInvalid(desc, m, err)
	}
}

// desc leaves empty labels out. The collector's own win, so that its series stay apart from others'.
func (c collector) desc(name, help string, labels prometheus.Labels) *prometheus.Desc {
	all := prometheus.Labels{}
	for _, some := range []prometheus.Labels{labels, c.labels} {
		some = maps.Clone(some)
		maps.DeleteFunc(some, func(_, value string) bool { return value == "" })
		maps.Copy(all, some)
	}
	return prometheus.NewDesc(name, help, nil, all)
}

func info(r spec.Result) prometheus.Labels {
	route := r.Route
	labels := prometheus.Labels{
		"test": string(r.Spec.Test), "transport": string(r.Spec.Transport), "size": positive(int(r.Size)), "peer": r.Peer,
		"rail": route.Rail, "link_layer": string(route.LinkLayer), "mtu": positive(int(route.MTU)), "clock": string(route.Clock),
		"device": route.Device, "port": positive(route.Port), "peer_device": route.PeerDevice, "peer_port": positive(route.PeerPort),
		"rds_transport": string(route.RDSTransport), "provider": route.Provider, "endpoint": string(route.Endpoint),
	}
	for end, memory := range map[string]*spec.GPUMemory{"gpu": route.GPU, "peer_gpu": route.PeerGPU} {
		if memory != nil {
			labels[end], labels[end+"_registration"] = memory.PCIAddress, string(memory.Registration)
		}
	}
	if route.GID != nil {
		labels["gid_index"] = strconv.Itoa(route.GID.Index)
	}
	if route.PeerGID != nil {
		labels["peer_gid_index"] = strconv.Itoa(route.PeerGID.Index)
	}
	if route.Local.IsValid() {
		labels["local"] = route.Local.String()
	}
	if route.Remote.IsValid() {
		labels["remote"] = route.Remote.String()
	}
	if route.RDSTransport != "" {
		labels["tos"] = strconv.Itoa(route.TOS)
	}
	return labels
}

func orInvalid(desc *prometheus.Desc, m prometheus.Metric, err error) prometheus.Metric {
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return m
}

func positive(n int) string {
	if n <= 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
