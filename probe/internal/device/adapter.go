//go:build cgo

package device

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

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
	pci  string // empty for a software device
	node int
	// virtual says that it is a virtual function.
	virtual bool
	context *ibverbs.Context
	err     error // why it is not open
	ports   []portInfo
}

// place finds where a device sits. One that has gone and whose slot this one has taken was renamed or replaced.
func (m *Manager) place(a *adapter) {
	d, err := m.host.Device(a.life, a.Name)
	if err != nil {
		return // it keeps the place that it had, or comes last
	}
	m.update(func() {
		a.pci, a.node, a.virtual = d.PCIAddress, loop.AnyNode, d.VirtualFunction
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
	// A caller that asks for a look wants every port queried. A routine look queries only those that may have changed.
	for answer, asked := looked, true; ; {
		if err := m.look(a, opened, ports, asked); err != nil {
			m.update(func() { a.err = err })
			answer()
			return
		}
		m.update(func() { a.context, a.ports, a.err = opened, slices.Clone(ports), nil })
		answer()
		answer, asked = func() {}, false
		select {
		case <-a.life.Done():
			return
		case caller := <-a.refresh:
			if caller != nil {
				answer, asked = func() { close(caller) }, true
			}
		case event := <-events:
			if port := event.Port - 1; port >= 0 && port < len(ports) && m.count(ports[port].PortID, event.Type) {
				ports[port].tablesAt, ports[port].queriedAt = time.Time{}, time.Time{}
				m.host.Changed(a.Name)
			}
		}
	}
}

// look brings a device's ports up to date.
func (m *Manager) look(a *adapter, opened *ibverbs.Context, ports []portInfo, asked bool) error {
	var queried []*portInfo
	for i := range ports {
		p := &ports[i]
		stamp, first := m.host.LinkStamp(a.Name, p.netdev), p.Number == 0
		if !p.due(stamp, a.virtual, asked) {
			continue
		}
		before := p.attr
		if err := p.query(opened, i+1); err != nil {
			return err
		}
		if p.attr != before || stamp != p.stamp {
			m.host.Changed(a.Name)
		}
		if first && p.attr.GIDSlots > 0 && !p.WasActive {
			p.WasActive = m.host.Carried(a.life, p.PortID)
		}
		if first && p.LinkLayer == spec.InfiniBand {
			p.managesSwitch = m.host.ManagesSwitch(a.life, a.Name)
		}
		p.stamp, queried = stamp, append(queried, p)
	}
	// While sysfs is stuck, verbs alone describes the ports.
	if queried != nil {
		described, _ := m.host.Device(a.life, a.Name)
		for _, p := range queried {
			p.complete(described, opened.Limits)
		}
	}
	return nil
}
