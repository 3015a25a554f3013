package daemon

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	versioncollector "github.com/prometheus/client_golang/prometheus/collectors/version"

	"github.com/fabric-exporter/fabric_exporter/collector"
	"github.com/fabric-exporter/fabric_exporter/collector/agent"
	"github.com/fabric-exporter/fabric_exporter/collector/ports"
	"github.com/fabric-exporter/fabric_exporter/collector/rds"
)

// Collector is one that --collector.NAME and collect[] can choose.
type Collector struct {
	Name string
	Help string // what it exports

	build func(*daemon) collector.Collector
}

// Collectors lists them all. Each is on unless it is turned off.
func Collectors() []Collector {
	return []Collector{
		{"probes", "the results of scheduled probes, and the verdicts", func(d *daemon) collector.Collector { return infallible{d.mesh.Collector()} }},
		{"agent", "the exporter's own sessions, traffic and budgets, and port flaps", func(d *daemon) collector.Collector { return agent.New(d.agent.Stats) }},
		{"ports", "devices, ports and their counters", func(d *daemon) collector.Collector { return ports.New(d.logger, d.opts.Ports) }},
		{"pause", "pause frames and PFC", func(d *daemon) collector.Collector { return ports.NewPause(d.logger, d.opts.Ports) }},
		{"resources", "the QPs, CQs and memory regions in use", func(d *daemon) collector.Collector { return ports.NewResources(d.logger, d.opts.Ports) }},
		{"rds", "the kernel's RDS counters, connections and queues", func(d *daemon) collector.Collector {
			return rds.New(d.logger, rds.Options{Sysfs: d.opts.Ports.Sysfs, NoQueues: !d.opts.RDSQueues})
		}},
	}
}

// infallible adapts a collector that reads only memory.
type infallible struct{ prometheus.Collector }

func (c infallible) Update(_ context.Context, ch chan<- prometheus.Metric) error {
	c.Collect(ch)
	return nil
}

func (d *daemon) collectors() *collector.Set {
	enabled := map[string]collector.Collector{}
	for _, c := range Collectors() {
		if !slices.Contains(d.opts.Disabled, c.Name) {
			enabled[c.Name] = c.build(d)
		}
	}
	return collector.NewSet(d.logger, enabled)
}

func processMetrics(droppedLogLines func() uint64, reloads reloadMetrics) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "fabric_exporter_log_lines_dropped_total", Help: "Log lines that were dropped, because standard error was full or closed."},
			func() float64 { return float64(droppedLogLines()) }),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		versioncollector.NewCollector("fabric_exporter"), reloads.successful, reloads.lastSuccess)
	return registry
}
