package ports

import (
	"context"
	"iter"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var meaningDescs = func() map[*host.Meaning]*prometheus.Desc {
	descs := map[*host.Meaning]*prometheus.Desc{}
	for _, m := range host.Meanings {
		descs[m] = portDesc(m.Name+"_total", m.Help)
	}
	return descs
}()

func (c *Collector) portCounters(name string, number int) findings {
	counters, failed := c.fs.PortCounters(name, number, c.opts.Counters.accepts)
	out, device, port := findings{failed: failed}, label(name), strconv.Itoa(number)
	for stat, counter := range stats(counters) {
		out.stat(portCounterDesc, portGaugeDesc, counter, device, port, stat)
		if saturated := counter.Saturated(); saturated || counter.Narrow() {
			out.gauge(saturatedDesc, oneIf(saturated), device, port, stat)
		}
	}

	for meaning, value := range host.Interpret(counters) {
		out.counter(meaningDescs[meaning], value, device, port)
	}
	return out
}

// stats yields the counters that were read, each with its stat label. A name
// that an earlier folder also has gets its own folder in front.
func stats(counters []sysfs.Counter) iter.Seq2[string, sysfs.Counter] {
	return func(yield func(string, sysfs.Counter) bool) {
		taken := make(map[string]bool, len(counters))
		for _, c := range counters {
			stat := label(c.Name)
			if taken[c.Name] {
				stat = string(c.Folder) + "/" + stat
			}
			taken[c.Name] = true
			if c.Valid && !yield(stat, c) {
				return
			}
		}
	}
}

func (f *findings) stat(counterDesc, gaugeDesc *prometheus.Desc, c sysfs.Counter, labels ...string) {
	if host.IsGauge(c) {
		f.gauge(gaugeDesc, float64(c.Value), labels...)
	} else {
		f.counter(counterDesc, float64(c.Value), labels...)
	}
}

// Traffic is a port's fabric_port_transmit_bytes_total and fabric_port_receive_bytes_total.
type Traffic struct {
	TransmitBytes, ReceiveBytes float64
	// Known is false where the port counts no bytes (as on Soft-RoCE), where its
	// counters are saturated or unreadable, and for an excluded or stuck device.
	Known bool
}

// Traffic reads only the files that give one port's bytes, whatever Options.Counters
// says. It waits no longer than a scrape does.
func (c *Collector) Traffic(ctx context.Context, device string, port int) Traffic {
	if !c.opts.Devices.accepts(device) {
		return Traffic{}
	}
	counters, err := c.host.Traffic(ctx, spec.PortID{Device: device, Number: port})
	if err != nil || !counters.Sent.Set || !counters.Received.Set {
		return Traffic{}
	}
	return Traffic{counters.Sent.Value, counters.Received.Value, true}
}
