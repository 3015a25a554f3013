//go:build cgo

package device

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pairing"
	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// scanInterval is how often the device list is read, for devices that come and for a removal that [removals] cannot see.
	scanInterval = 2 * time.Second
	// firstLook is how long a device that is slow to open holds up the first answer about the others.
	firstLook = 10 * time.Second
)

// Manager keeps the host's devices open, from the first time that they are asked for.
type Manager struct {
	logger  *slog.Logger
	host    *host.Inventory
	book    *pairing.Book
	try     Trier
	trials  singleflight.Group
	life    context.Context
	stop    context.CancelFunc
	work    sync.WaitGroup
	start   func()
	rescan  chan struct{}
	scanned chan struct{} // closed once the first scan has an answer

	mu    sync.Mutex
	rails []spec.Rail
	// unlisted has the devices whose files this process has, and that libibverbs does not list. whyUnlisted explains the first.
	unlisted    []string
	whyUnlisted *spec.Failure
	exclude     []string
	// adapters also holds those that have gone, which keep their places so that the others' rails do not shift.
	adapters map[string]*adapter
	listErr  error
	listed   []string // the names that libibverbs last gave
	hidden   []string // those of them that are excluded, and the excluded ports of the others
	ports    []spec.Port
	changed  chan struct{}
	events   map[spec.PortID]Events
}

// NewManager returns a Manager that has opened nothing yet.
func NewManager(logger *slog.Logger, inventory *host.Inventory, book *pairing.Book) *Manager {
	m := &Manager{
		logger: logger, host: inventory, book: book, rescan: make(chan struct{}, 1), scanned: make(chan struct{}),
		adapters: map[string]*adapter{}, changed: make(chan struct{}), events: map[spec.PortID]Events{},
	}
	m.life, m.stop = context.WithCancel(context.Background())
	m.start = sync.OnceFunc(func() { m.work.Go(m.follow) })
	return m
}

// Configure sets the rails, and the devices that are never opened.
func (m *Manager) Configure(rails []spec.Rail, exclude []string) {
	m.update(func() {
		m.rails, m.exclude = rails, exclude
		for name, a := range m.adapters {
			if m.excluded(name) {
				a.leave()
				delete(m.adapters, name)
			}
		}
	})
	m.scanSoon()
}

func (m *Manager) scanSoon() {
	select {
	case m.rescan <- struct{}{}:
	default:
	}
}

// Close closes every device, once its users have let go.
func (m *Manager) Close() {
	m.stop()
	m.start() // so that nothing starts later
	m.work.Wait()
}

func (m *Manager) excluded(name string) bool {
	return glob.Any(m.exclude, name)
}

func (m *Manager) follow() {
	ticker := time.NewTicker(scanInterval)
	defer ticker.Stop()
	removed := removals{dir: deviceFiles, tell: m.scanSoon}
	defer removed.close()
	removed.watch()
	ctx, cancel := context.WithTimeout(m.life, firstLook)
	for _, a := range m.scan() {
		select {
		case <-a.looked:
		case <-ctx.Done():
		}
	}
	cancel()
	m.mu.Lock()
	close(m.scanned)
	m.publishRails()
	m.mu.Unlock()
	for {
		select {
		case <-m.life.Done():
			return
		case <-ticker.C:
		case <-m.rescan:
		}
		removed.watch()
		m.scan()
	}
}

// scan opens the devices that have come and lets go of those that have gone. It returns the new ones.
func (m *Manager) scan() (added []*adapter) {
	if m.life.Err() != nil {
		return nil
	}
	devices, err := ibverbs.Devices()
	if err == nil {
		defer m.warnOfUnlisted(devices)
	}
	m.update(func() {
		if m.listErr = err; err != nil {
			return // not knowing is not the same as having none
		}
		m.listed = nil
		for _, d := range devices {
			m.listed = append(m.listed, d.Name)
		}
		for name, a := range m.adapters {
			if !slices.Contains(m.listed, name) {
				a.leave()
				a.err = nil
			}
		}
		for _, d := range devices {
			if old := m.adapters[d.Name]; old != nil && old.life.Err() == nil {
				select {
				case old.refresh <- nil:
				default:
				}
			} else if !m.excluded(d.Name) {
				added = append(added, m.add(d, old))
			}
		}
	})
	return added
}

func (m *Manager) add(d ibverbs.Device, old *adapter) *adapter {
	a := &adapter{Device: d, node: loop.AnyNode, refresh: make(chan chan struct{}), looked: make(chan struct{})}
	a.life, a.leave = context.WithCancel(m.life)
	if old != nil {
		a.ports, a.err, a.pci = old.ports, old.err, old.pci
	}
	m.adapters[d.Name] = a
	before := a.ports
	m.work.Go(func() { m.run(a, before) })
	return a
}

// update makes a change under the lock, and tells of it if the ports now look different.
func (m *Manager) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.hidden = slices.DeleteFunc(slices.Clone(m.listed), func(name string) bool { return !m.excluded(name) })
	ports := m.describePorts()
	if !reflect.DeepEqual(ports, m.ports) {
		m.ports = ports
		m.publishRails()
		close(m.changed)
		m.changed = make(chan struct{})
	}
}

// describePorts returns the ports of the open devices, and adds the excluded ones to hidden. It is called with the lock held.
func (m *Manager) describePorts() (ports []spec.Port) {
	hasPhysical := false
	for _, a := range slices.SortedFunc(maps.Values(m.adapters), inPCIOrder) {
		for _, p := range a.ports {
			if glob.Port(m.exclude, p.Device, p.Number) {
				m.hidden = append(m.hidden, p.String())
				continue
			}
			p.PCIAddress = a.pci
			ports, hasPhysical = append(ports, p.Port), hasPhysical || (!a.virtual && p.LeftOut == "")
		}
	}
	pairing.NameRails(ports, m.rails)
	ports = filter(ports, func(p spec.Port) bool { return m.adapters[p.Device].open() })
	for i, p := range ports {
		named := slices.ContainsFunc(m.rails, func(rail spec.Rail) bool { return pairing.Names(rail, p.PortID) })
		if m.adapters[p.Device].virtual && hasPhysical && !named && p.LeftOut == "" {
			ports[i].LeftOut = spec.VirtualFunction
		}
	}
	m.book.Annotate(ports, time.Now())
	return ports
}

// publishRails is called with the lock held. Until all devices have had time to open, the places still shift.
func (m *Manager) publishRails() {
	select {
	case <-m.scanned:
		m.host.SetRails(m.ports)
	default:
	}
}

func (a *adapter) open() bool { return a != nil && a.context != nil && a.life.Err() == nil }

// inPCIOrder puts software devices last, with rxe2 before rxe10.
func inPCIOrder(a, b *adapter) int {
	const last = "~"
	return cmp.Or(cmp.Compare(cmp.Or(a.pci, last), cmp.Or(b.pci, last)), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
}

// Ports returns the ports in PCI order, or a [*spec.Failure] that says why there is none. The caller must not change them.
func (m *Manager) Ports(ctx context.Context) ([]spec.Port, error) {
	m.start()
	select {
	case <-m.scanned:
	case <-ctx.Done():
		return nil, stillOpening("the RDMA devices")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.ports) == 0 {
		return nil, m.whyNoPorts()
	}
	return m.ports, nil
}

// Changed returns a channel that is closed at the next change of any port.
func (m *Manager) Changed() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changed
}

// Dir returns a port's folder in sysfs, or "" for a port that is not known. It is libibverbs's, and so the same
// for every process that locks the port, whatever its flags.
func (m *Manager) Dir(id spec.PortID) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := m.adapters[id.Device]; a != nil && a.Dir != "" {
		return filepath.Join(a.Dir, "ports", strconv.Itoa(id.Number))
	}
	return ""
}

// Excluded lists the devices and ports that the host has, and that exclude_devices hides.
func (m *Manager) Excluded() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hidden
}

// Check looks at a port afresh, and says why it cannot carry traffic.
func (m *Manager) Check(ctx context.Context, id spec.PortID) *spec.Failure {
	m.mu.Lock()
	a := m.adapters[id.Device]
	m.mu.Unlock()
	if a == nil {
		return gone(id)
	}
	answered := make(chan struct{})
	select {
	case a.refresh <- answered:
		select {
		case <-answered:
		case <-ctx.Done():
		}
	case <-a.life.Done():
	case <-ctx.Done():
	}
	// A device that is being removed fails its users before the next scan would notice.
	if devices, err := ibverbs.Devices(); err == nil && !slices.Contains(devices, a.Device) {
		m.update(a.leave)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !a.open() || id.Number < 1 || id.Number > len(a.ports) {
		return gone(id)
	}
	return Usable(a.ports[id.Number-1].Port, spec.SideLocal)
}

// count tallies an event, and reports whether it concerns a port.
func (m *Manager) count(id spec.PortID, event ibverbs.EventType) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := m.events[id]
	switch event {
	case ibverbs.EventPortError:
		counts.Down++
	case ibverbs.EventPortActive:
		counts.Up++
	case ibverbs.EventLIDChange, ibverbs.EventGIDChange, ibverbs.EventPKeyChange:
		counts.Readdressed++
	case ibverbs.EventSMChange, ibverbs.EventReregister:
	default:
		return false
	}
	m.events[id] = counts
	return true
}

// Events returns what has happened to each port that is there now.
func (m *Manager) Events() map[spec.PortID]Events {
	m.mu.Lock()
	defer m.mu.Unlock()
	events := make(map[spec.PortID]Events, len(m.ports))
	for _, p := range m.ports {
		events[p.PortID] = m.events[p.PortID]
	}
	return events
}
