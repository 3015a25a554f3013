package pairs

import (
	"strconv"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Mesh is what surrounds the pairs: this host, its modules and its list of peers.
type Mesh struct {
	Host       string
	HostLabels map[string]string
	// PeerLabels holds the discovery labels of the probed peers. Where both ends have a rack label, a pair has a scope.
	PeerLabels map[spec.Target]map[string]string
	Listed     bool // the host is in its own list
	Peers      int  // the others in that list
	// Ports counts the RDMA ports that probes can start from. It is not set until they have been looked for.
	Ports   spec.Opt[int]
	NoPorts spec.Reason // why there are none
	Modules []Module    // each name once
	Sources []Source    // each kind and name once
}

// Module is a named probe.
type Module struct {
	Name      string
	Spec      spec.Spec // resolved
	Scheduled bool
}

// Source is the health of one source of peers.
type Source struct {
	Kind, Name string
	OK         bool
	Targets    int
	Failures   uint64
}

// SetMesh replaces what the Collector knows of the mesh.
func (c *Collector) SetMesh(m Mesh) {
	var fixed metrics
	fixed.add(hostInfo, infoLabels(m.Host, "host_", m.HostLabels), 1)
	fixed.add(meshPeers, nil, float64(m.Peers))
	fixed.flag(meshListed, nil, m.Listed)
	if m.Ports.Set {
		fixed.add(meshPorts, nil, float64(m.Ports.Value))
	}
	if m.NoPorts != "" {
		fixed.add(meshNoPorts, labels("reason", string(m.NoPorts)), 1)
	}
	for _, module := range m.Modules {
		fixed.add(moduleInfo, module.labels(), 1)
	}
	for _, s := range m.Sources {
		l := labels("kind", s.Kind, "source", s.Name)
		fixed.flag(sourceSuccess, l, s.OK)
		fixed.add(sourceTargets, l, float64(s.Targets))
		fixed.add(sourceFailures, l, float64(s.Failures))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mesh, c.fixed = m, fixed
	clear(c.peers)
	racks := make(map[spec.Target]string, len(m.PeerLabels))
	for target, labels := range m.PeerLabels {
		racks[target] = labels["rack"]
	}
	c.monitor.SetRacks(m.HostLabels["rack"], racks)
}

// labels leaves out an option that does not apply, and a size that depends on the path.
func (m Module) labels() labelSet {
	s := m.Spec
	pairs := []string{"module", m.Name, "test", string(s.Test), "transport", string(s.Transport), "size", number(int(s.MessageSize(s.MTU.Value)))}
	marks := map[string]int{"dscp": s.DSCP.Value, "service_level": s.ServiceLevel.Value}
	for _, option := range spec.Options() {
		if value, ok := marks[option.Name]; ok && option.Applies(s.Test, s.Transport) {
			pairs = append(pairs, option.Name, strconv.Itoa(value))
		}
	}
	return labels(pairs...)
}
