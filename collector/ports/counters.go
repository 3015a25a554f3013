package ports

import (
	"context"
	"iter"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
)

func (c *Collector) portCounters(name string, number int) findings {
	counters, failed := c.fs.PortCounters(name, number, c.opts.Counters.accepts)
	out, device, port := findings{failed: failed}, label(name), strconv.Itoa(number)
	for stat, counter := range stats(counters) {
		out.stat(portCounterDesc, portGaugeDesc, counter, device, port, stat)
		if saturated := counter.Saturated(); saturated || counter.Narrow() {
			out.gauge(saturatedDesc, oneIf(saturated), device, port, stat)
		}
	}

	files := make(map[file]sysfs.Counter, len(counters))
	for _, counter := range counters {
		files[file{counter.Folder, counter.Name}] = counter
	}
	find := func(f file) (sysfs.Counter, bool) {
		counter, exists := files[f]
		return counter, exists
	}
	for _, m := range meanings {
		if r := m.read(find); r.valid {
			out.counter(m.desc, r.value, device, port)
		}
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
	if isGauge(c) {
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
	f := c.flights.join(job{device, "traffic of port " + strconv.Itoa(port)}, func(publish func(findings)) {
		find := func(f file) (sysfs.Counter, bool) { return c.fs.PortCounter(device, port, f.folder, f.name) }
		tx, rx := transmitBytes.read(find), receiveBytes.read(find)
		if tx.valid && rx.valid && !tx.saturated && !rx.saturated {
			publish(findings{traffic: Traffic{tx.value, rx.value, true}})
		}
	})
	found, _ := c.flights.wait(ctx, f) // An unfinished read has published nothing.
	return found.traffic
}

// reading is the value of a common meaning.
type reading struct {
	value            float64
	valid, saturated bool
}

// read takes the first source that can be read and still counts, or failing that, the first saturated one.
func (m *meaning) read(find func(file) (sysfs.Counter, bool)) (best reading) {
	for _, s := range m.sources {
		r := s.read(find)
		if r.valid && !r.saturated {
			return r
		}
		if !best.valid {
			best = r
		}
	}
	return best
}

// read adds up the source's files. The first must exist; the driver's version may
// lack the others. One that exists and has no value voids the sum, which would otherwise fall.
func (s source) read(find func(file) (sysfs.Counter, bool)) reading {
	r := reading{valid: true}
	for i, name := range s.names {
		c, exists := find(file{s.folder, name})
		if !exists && i > 0 {
			continue
		}
		if !c.Valid {
			return reading{}
		}
		r.value += float64(c.Value) * s.scale
		r.saturated = r.saturated || c.Saturated()
	}
	return r
}
