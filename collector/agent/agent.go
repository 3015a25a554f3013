// Package agent exports what the probing agent does and uses, as fabric_exporter_*, and the port
// events that it has seen.
package agent

import (
	"context"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func desc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("fabric_exporter_"+name, help, labels, nil)
}

var (
	active   = desc("active_sessions", "Sessions that are running, in both roles.")
	pollers  = desc("pollers", "Threads that are busy-polling.")
	overdue  = desc("overdue_workers", "Workers that are stuck in a driver's call past their deadline.")
	memory   = desc("session_memory_bytes", "Buffers that the running sessions hold.")
	sessions = desc("sessions_total", "Sessions that this host started or answered.", "role")
	refused  = desc("refused_total", "Calls from peers that this host turned away.", "reason")
	traffic  = desc("traffic_bytes_total", "Probe payload that this host made cross the fabric.")
	answered = desc("pings_answered_total", "Pings that this host answered.")
	stalls   = desc("stalls_total", "Times that this process was stalled for long enough to miss pings.")
	paused   = desc("paused", "Whether the pause file exists, so that no heavy test runs.")
	budget   = desc("bandwidth_budget_seconds", "Time that is left for heavy tests on the port.", "device", "port")
	unknown  = desc("unknown_load_total",
		"Scheduled heavy tests for which the port's load could not be read, so that limits.max_port_load could not be checked.", "device", "port")
	events = prometheus.NewDesc("fabric_port_events_total", "Times that the port went down, came up, or got a new GID or LID, however briefly.",
		[]string{"device", "port", "event"}, nil)
)

// Collector exports [probe.Stats].
type Collector struct{ stats func() probe.Stats }

// New returns the collector of an agent's Stats method.
func New(stats func() probe.Stats) *Collector { return &Collector{stats: stats} }

// Update sends the metrics of one scrape.
func (c *Collector) Update(_ context.Context, ch chan<- prometheus.Metric) error {
	send := func(kind prometheus.ValueType, d *prometheus.Desc, value float64, labels ...string) {
		m, err := prometheus.NewConstMetric(d, kind, value, labels...)
		if err != nil {
			m = prometheus.NewInvalidMetric(d, err)
		}
		ch <- m
	}
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		send(prometheus.GaugeValue, d, value, labels...)
	}
	counter := func(d *prometheus.Desc, value uint64, labels ...string) {
		send(prometheus.CounterValue, d, float64(value), labels...)
	}

	s := c.stats()
	gauge(active, float64(s.Sessions))
	gauge(pollers, float64(s.Pollers))
	gauge(overdue, float64(s.Overdue))
	gauge(memory, float64(s.Memory))
	if s.Paused {
		gauge(paused, 1)
	} else {
		gauge(paused, 0)
	}
	counter(sessions, s.Initiated, "initiator")
	counter(sessions, s.Answered, "responder")
	counter(traffic, s.TrafficBytes)
	counter(answered, s.PingsAnswered)
	counter(stalls, s.Stalls)
	for _, reason := range spec.Reasons() {
		// The refusals of policy start from 0, so that increase() sees the first.
		if n := s.Refused[reason]; n > 0 || reason == spec.Denied || reason == spec.Busy || reason == spec.Paused {
			counter(refused, n, string(reason))
		}
	}
	for port, left := range s.Budget {
		number := "" // a network interface has no ports
		if port.Number > 0 {
			number = strconv.Itoa(port.Number)
		}
		gauge(budget, left.Seconds(), port.Device, number)
	}
	for port, n := range s.UnknownLoad {
		counter(unknown, n, port.Device, strconv.Itoa(port.Number))
	}
	for port, seen := range s.PortEvents {
		number := strconv.Itoa(port.Number)
		counter(events, seen.Down, port.Device, number, "down")
		counter(events, seen.Up, port.Device, number, "up")
		counter(events, seen.Readdressed, port.Device, number, "readdressed")
	}
	return nil
}
