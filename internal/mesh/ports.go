package mesh

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// portsRetry is how soon the ports are asked for again after an error.
	portsRetry = 30 * time.Second
	// vanishedKept bounds what a host remembers whose virtual functions come and go.
	vanishedKept = 64
)

// localPorts is the ports that probes start from: those that have been active, or should be.
// A private port is among them, because only its pairs can show that it is not.
type localPorts struct {
	known bool
	ports []spec.Port
	idle  []spec.Port   // the host's others, which have never been active or are left out
	none  *spec.Failure // why ports is empty
	// vanished were among ports, and are no longer on the host. The latest is last.
	vanished []spec.PortID
}

func (l localPorts) find(id spec.PortID) (spec.Port, bool) {
	i := slices.IndexFunc(l.ports, func(p spec.Port) bool { return p.PortID == id })
	if i < 0 {
		return spec.Port{}, false
	}
	return l.ports[i], true
}

// inFabric counts the ports that are not private.
func (l localPorts) inFabric() (n int) {
	for _, port := range l.ports {
		if port.LeftOut == "" {
			n++
		}
	}
	return n
}

func (m *Mesh) watchPorts(ctx context.Context) {
	for {
		changed := m.agent.PortsChanged() // taken first, so that no change is missed
		ports, err := m.agent.Ports(ctx)
		if ctx.Err() != nil {
			return
		}
		m.setPorts(ports, err)
		m.poke()
		var retry <-chan time.Time
		if err != nil {
			retry = time.After(portsRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		}
	}
}

func (m *Mesh) setPorts(all []spec.Port, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := localPorts{known: true}
	if err != nil {
		var ok bool
		if next.none, ok = errors.AsType[*spec.Failure](err); !ok {
			next.none = spec.Fail(spec.Resources, spec.SideLocal, "%v", err)
		}
		// Trouble in asking, such as a lack of descriptors, does not mean that the ports have gone.
		if next.none.Reason != spec.NoDevice && len(m.ports.ports) > 0 {
			return
		}
	}
	for _, port := range all {
		old, known := m.ports.find(port.PortID)
		// A device that comes back is new to the agent.
		used := port.WasActive || port.Reach.Wanted || known || slices.Contains(m.ports.vanished, port.PortID)
		if used && (port.LeftOut == spec.NeverCabled || port.LeftOut == spec.Disabled) {
			port.LeftOut = ""
		}
		if !used || (port.LeftOut != "" && port.LeftOut != spec.Private) {
			next.idle = append(next.idle, port)
			continue
		}
		port.WasActive = true
		if known {
			// A port that is down may have lost the address that names its rail. Its pairs must stay, to show it.
			if !port.Active() && !port.RailConfigured {
				port.Rail = old.Rail
			}
			if port.State != old.State || port.LID != old.LID || port.Reach != old.Reach || !slices.Equal(port.GIDs, old.GIDs) {
				m.wakePairs(port.PortID)
			}
		}
		next.ports = append(next.ports, port)
	}
	if len(next.ports) == 0 && next.none == nil {
		next.none = spec.Fail(spec.NoDevice, spec.SideLocal, "This host has no RDMA device, apart from any in exclude_devices.")
		if len(all) > 0 {
			next.none = spec.Fail(spec.PortDown, spec.SideLocal, "No RDMA port has been active since the start. Check the cables and, on InfiniBand, the subnet manager.")
		}
	}
	next.vanished = m.ports.missingFrom(next)
	m.ports = next
	m.tellPorts()
}

// tellPorts gives the monitor the ports. The caller holds mu.
func (m *Mesh) tellPorts() {
	m.ports.vanished = withoutExcluded(m.ports.vanished, m.excluded)
	m.monitor.SetPorts(slices.Concat(m.ports.ports, m.ports.idle), m.ports.vanished)
}

// missingFrom lists the ports that l has or had, and next lacks.
func (l localPorts) missingFrom(next localPorts) []spec.PortID {
	ids := slices.Clone(l.vanished)
	for _, port := range l.ports {
		ids = append(ids, port.PortID)
	}
	ids = slices.DeleteFunc(ids, func(id spec.PortID) bool {
		_, found := next.find(id)
		return found || slices.ContainsFunc(next.idle, func(p spec.Port) bool { return p.PortID == id })
	})
	return ids[max(0, len(ids)-vanishedKept):]
}

// withoutExcluded drops the ports that went because the configuration says so.
func withoutExcluded(ids []spec.PortID, patterns []string) []spec.PortID {
	return slices.DeleteFunc(slices.Clone(ids), func(id spec.PortID) bool {
		return glob.Port(patterns, id.Device, id.Number)
	})
}

// wakePairs has a port's light tests run soon, and not at the end of their interval.
func (m *Mesh) wakePairs(id spec.PortID) {
	for key, p := range m.pairs {
		if key.port == id && !key.heavy {
			select {
			case p.wake <- struct{}{}:
			default:
			}
		}
	}
}
