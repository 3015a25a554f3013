package host

import (
	"context"
	"iter"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Counters is what a port has counted. A figure is not set where the port does not count it, as Soft-RoCE
// counts no bytes, or where its counter is saturated or unreadable.
type Counters struct {
	Sent, Received spec.Opt[float64] // bytes
	// Damaged adds up the symbols and packets that were received with an error.
	Damaged spec.Opt[float64]
}

// Traffic reads a port's bytes, and leaves Damaged out. The error is [ErrStuck], or the context's.
func (h *Inventory) Traffic(ctx context.Context, id spec.PortID) (Counters, error) {
	return once(ctx, h, Job{id.Device, "traffic of " + id.String()}, func() Counters {
		return Counters{Sent: h.count(id, transmitBytes), Received: h.count(id, receiveBytes)}
	})
}

// Retransmissions reads a port's count of them. It is not set for a stuck device.
func (h *Inventory) Retransmissions(ctx context.Context, id spec.PortID) spec.Opt[float64] {
	count, _ := once(ctx, h, Job{id.Device, "retransmissions of " + id.String()}, func() spec.Opt[float64] { return h.count(id, retransmissions) })
	return count
}

// Carried reports whether a port's counters show that it has received something, or lost a link. It is false for a stuck device.
func (h *Inventory) Carried(ctx context.Context, id spec.PortID) bool {
	carried, _ := once(ctx, h, Job{id.Device, "past traffic of " + id.String()}, func() bool {
		return h.count(id, receiveBytes).Value > 0 || h.count(id, receivePackets).Value > 0 || h.count(id, linkDowns).Value > 0
	})
	return carried
}

// ManagesSwitch reports whether a device's VPD marks it as an NVSwitch's management function. It is false for a stuck device.
func (h *Inventory) ManagesSwitch(ctx context.Context, device string) bool {
	marked, _ := once(ctx, h, Job{device, "VPD"}, func() bool { return h.treeOf(device).ManagesSwitch(device) })
	return marked
}

// LinkStamp is [sysfs.FS.LinkStamp] for an interface of a device.
func (h *Inventory) LinkStamp(device, netdev string) string {
	return h.treeOf(device).LinkStamp(netdev)
}

// Counters reads a port's bytes and errors. Nothing is set for a stuck device.
func (h *Inventory) Counters(ctx context.Context, id spec.PortID) Counters {
	c, _ := once(ctx, h, Job{id.Device, "counters of " + id.String()}, func() Counters {
		symbols, packets := h.count(id, physicalErrors), h.count(id, receiveErrors)
		return Counters{
			Sent: h.count(id, transmitBytes), Received: h.count(id, receiveBytes),
			Damaged: spec.Opt[float64]{Value: symbols.Value + packets.Value, Set: symbols.Set || packets.Set},
		}
	})
	return c
}

// LinkCounters is what a port has counted of its link.
type LinkCounters struct {
	Sent, Received                    spec.Opt[float64] // bytes
	SymbolErrors, ReceiveErrors       spec.Opt[float64]
	Recoveries, Downs                 spec.Opt[float64]
	TransmitDiscards, ReceiveDiscards spec.Opt[float64]
}

// LinkCounters reads them. It has no time limit: call it inside [Start].
func (h *Inventory) LinkCounters(id spec.PortID) LinkCounters {
	return LinkCounters{
		Sent: h.count(id, transmitBytes), Received: h.count(id, receiveBytes),
		SymbolErrors: h.count(id, physicalErrors), ReceiveErrors: h.count(id, receiveErrors),
		Recoveries: h.count(id, linkRecoveries), Downs: h.count(id, linkDowns),
		TransmitDiscards: h.count(id, transmitDiscards), ReceiveDiscards: h.count(id, receiveDiscards),
	}
}

// count opens only the files of one meaning.
func (h *Inventory) count(id spec.PortID, m *Meaning) spec.Opt[float64] {
	fs := h.treeOf(id.Device)
	r := m.read(func(f file) (sysfs.Counter, bool) { return fs.PortCounter(id.Device, id.Number, f.folder, f.name) })
	if !r.valid || r.saturated {
		return spec.Opt[float64]{}
	}
	return spec.Some(r.value)
}

// Interpret yields each meaning that a port's counters give, with its value.
func Interpret(counters []sysfs.Counter) iter.Seq2[*Meaning, float64] {
	return func(yield func(*Meaning, float64) bool) {
		files := make(map[file]sysfs.Counter, len(counters))
		for _, counter := range counters {
			files[file{counter.Folder, counter.Name}] = counter
		}
		find := func(f file) (sysfs.Counter, bool) {
			counter, exists := files[f]
			return counter, exists
		}
		for _, m := range Meanings {
			if r := m.read(find); r.valid && !yield(m, r.value) {
				return
			}
		}
	}
}

// reading is the value of a common meaning.
type reading struct {
	value            float64
	valid, saturated bool
}

// read takes the first source that can be read and still counts, or failing that, the first saturated one.
func (m *Meaning) read(find func(file) (sysfs.Counter, bool)) (best reading) {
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
