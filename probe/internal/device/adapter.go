//go:build cgo

package device

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// tablesFresh is how long GIDs, partitions and addresses stand without an event. IP over InfiniBand sends none.
const tablesFresh = time.Minute

// adapter is one device, from its opening until it has gone. Its own goroutine makes every query,
// so that one which hangs hides no other.
type adapter struct {
	ibverbs.Device
	// life ends when the device has gone or failed, and tells its users to let go.
	life  context.Context
	leave context.CancelFunc
	users sync.WaitGroup
	// refresh asks for a new look at the ports, and is answered by closing the channel that it carries.
	refresh chan chan struct{}
	looked  chan struct{} // closed after the first look

	// The Manager's lock guards these.
	pci     string // empty for a software device
	node    int
	context *ibverbs.Context
	err     error // why it is not open
	ports   []portInfo
}

type portInfo struct {
	spec.Port
	pkeys      []uint16 // by index
	maxMessage spec.Size
	netdevs    []net.Interface
	tablesAt   time.Time
	attr       ibverbs.PortAttr // as last queried
}

// place finds where a device sits. One that has gone and whose slot this one has taken was renamed or replaced.
func (m *Manager) place(a *adapter) {
	d, err := m.host.Device(a.life, a.Name)
	if err != nil {
		return // it keeps the place that it had, or comes last
	}
	m.update(func() {
		a.pci, a.node = d.PCIAddress, loop.AnyNode
		if d.NUMANode >= 0 {
			a.node = d.NUMANode
		}
		maps.DeleteFunc(m.adapters, func(_ string, other *adapter) bool {
			return other != a && other.life.Err() != nil && other.pci == a.pci
		})
	})
}

// run opens the device and follows it until it goes.
func (m *Manager) run(a *adapter, before []portInfo) {
	looked := sync.OnceFunc(func() { close(a.looked) })
	defer looked()
	defer a.leave()
	m.host.Found(a.Name, a.Dir)
	m.host.Changed(a.Name)
	m.place(a)
	opened, err := ibverbs.Open(a.Name)
	if err != nil {
		m.update(func() { a.err = err })
		return
	}
	events := make(chan ibverbs.Event)
	var reader sync.WaitGroup
	reader.Go(func() {
		defer a.leave()
		for {
			event, err := opened.NextEvent()
			if err != nil || event.Type == ibverbs.EventDeviceFatal {
				return
			}
			select {
			case events <- event:
			case <-a.life.Done():
				return
			}
		}
	})
	defer func() {
		a.leave()
		m.update(func() { a.context = nil })
		looked()
		a.users.Wait()
		opened.StopEvents()
		reader.Wait()
		if err := opened.Close(); err != nil {
			m.logger.Warn("Closing a device failed", "device", a.Name, "err", err)
		}
	}()

	ports := make([]portInfo, opened.Limits.Ports)
	for i := range min(len(ports), len(before)) {
		ports[i].WasActive, ports[i].Addresses = before[i].WasActive, before[i].Addresses
	}
	for answer := looked; ; {
		for i := range ports {
			before := ports[i].attr
			if err := ports[i].query(opened, i+1); err != nil {
				m.update(func() { a.err = err })
				answer()
				return
			}
			if ports[i].attr != before {
				m.host.Changed(a.Name)
			}
		}
		// While sysfs is stuck, verbs alone describes the ports.
		described, _ := m.host.Device(a.life, a.Name)
		for i := range ports {
			ports[i].complete(described, opened.Limits)
		}
		m.update(func() { a.context, a.ports, a.err = opened, slices.Clone(ports), nil })
		answer()
		answer = func() {}
		select {
		case <-a.life.Done():
			return
		case asked := <-a.refresh:
			if asked != nil {
				answer = func() { close(asked) }
			}
		case event := <-events:
			if port := event.Port - 1; port >= 0 && port < len(ports) && m.count(ports[port].PortID, event.Type) {
				ports[port].tablesAt = time.Time{}
				m.host.Changed(a.Name)
			}
		}
	}
}

var (
	states = map[ibverbs.PortState]spec.PortState{
		ibverbs.PortInit: spec.StateInit, ibverbs.PortArmed: spec.StateArmed,
		ibverbs.PortActive: spec.StateActive, ibverbs.PortActiveDefer: spec.StateActive,
	}
	gidTypes = map[ibverbs.GIDType]spec.GIDType{
		ibverbs.GIDTypeIB: spec.GIDInfiniBand, ibverbs.GIDTypeRoCEv1: spec.GIDRoCEv1, ibverbs.GIDTypeRoCEv2: spec.GIDRoCEv2,
	}
)

// query reads a port again. It replaces the slices that it changes, which others may be reading.
func (p *portInfo) query(ctx *ibverbs.Context, number int) error {
	attr, err := ctx.QueryPort(number)
	if err != nil {
		return err
	}
	state, known := states[attr.State]
	if !known {
		state = spec.StateDown
	}
	changed := state != p.State || attr.LID != p.LID
	p.PortID, p.LinkLayer, p.State = spec.PortID{Device: ctx.Name, Number: number}, linkLayer(ctx.Transport, attr), state
	p.WasActive = p.WasActive || p.Active()
	p.MTU, p.LID, p.GRHRequired, p.maxMessage = spec.Size(attr.MTU), attr.LID, attr.GRHRequired, spec.Size(attr.MaxMessage)
	p.MaxReads, p.MaxQueue = min(ctx.Limits.ReadsServed, ctx.Limits.ReadsIssued), ctx.Limits.QueueDepth
	if changed || time.Since(p.tablesAt) > tablesFresh {
		p.readTables(ctx, attr)
	}
	p.attr = attr
	return nil
}

// complete adds what the host's inventory knows better than verbs. On Ethernet, verbs gives only the
// nearest InfiniBand rate. On InfiniBand, sysfs knows speeds that are newer than the library's structs.
func (p *portInfo) complete(d host.Device, limits ibverbs.Limits) {
	p.Model = cmp.Or(d.Model, fmt.Sprintf("%04x:%04x", limits.Vendor, limits.Part))
	p.Rate = 0
	if !p.Active() {
		return
	}
	layer := sysfs.InfiniBand
	if p.attr.Ethernet {
		layer = sysfs.Ethernet
	}
	p.Rate = cmp.Or(d.Port(p.Number).Rate, layer.TrueRate(p.attr.Gbits*1e9/8))
}

func (p *portInfo) readTables(ctx *ibverbs.Context, attr ibverbs.PortAttr) {
	p.tablesAt = time.Now()
	gids := ctx.GIDs(p.Number, attr)
	p.GIDs = make([]spec.GID, len(gids))
	for i, g := range gids {
		p.GIDs[i] = spec.GID{Index: g.Index, Type: gidTypes[g.Type], Addr: netip.AddrFrom16(g.Raw).Unmap()}
	}
	p.pkeys = ctx.PKeys(p.Number, attr)
	p.PKeys = slices.DeleteFunc(slices.Clone(p.pkeys), func(key uint16) bool { return key == 0 })
	p.netdevs = netdevsOf(gids)
	// A RoCE port loses its GIDs when its interface goes down, and stays on its rail all the same.
	if addresses := addressesOf(p.Port, p.netdevs); len(addresses) > 0 || (p.Active() && len(gids) > 0 && p.LinkLayer != spec.RoCE) {
		p.Addresses = addresses
	}
}

func linkLayer(transport ibverbs.Transport, attr ibverbs.PortAttr) spec.LinkLayer {
	switch {
	case transport == ibverbs.TransportIWARP:
		return spec.IWARP
	case transport == ibverbs.TransportIB && attr.Ethernet:
		return spec.RoCE
	case transport == ibverbs.TransportIB && attr.InfiniBand:
		return spec.InfiniBand
	}
	return spec.OtherLink
}
