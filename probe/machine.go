package probe

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/prometheus/common/version"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/netif"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// machine is the Agent's host, as sessions see it.
type machine struct{ *Agent }

func (m machine) Describe(ctx context.Context) spec.Host {
	ports, err := m.devices.Ports(ctx)
	// A switch's representors can be hundreds, and no probe can use one.
	ports = slices.DeleteFunc(slices.Clone(ports), func(p spec.Port) bool { return p.LeftOut == spec.NoRDMA })
	return spec.Host{Name: m.options.Name, Version: version.Version, StartID: m.env.StartID, Probes: m.book.Probes(),
		Ports: ports, NoPorts: failures.From(err), Excluded: m.devices.Excluded(), RDSAddresses: m.rdsAddresses()}
}

// PortFor takes traffic from an IP address to load the RDMA port that has it, or else its interface.
func (m machine) PortFor(ctx context.Context, needs session.Needs) (admit.Port, float64) {
	addr := needs.Addr.WithZone("")
	ports, _ := m.devices.Ports(ctx)
	for _, p := range ports {
		if p.PortID == needs.Port || slices.ContainsFunc(p.Addresses, func(own netip.Prefix) bool { return own.Addr() == addr }) {
			return admit.Port{ID: p.PortID, Dir: m.devices.Dir(p.PortID)}, p.Rate
		}
	}
	if !addr.IsValid() {
		return admit.Port{ID: needs.Port}, 0
	}
	// An address that no interface has counts as loopback's, so that a caller cannot make up ports.
	holder, _ := netif.Holder(addr)
	return admit.Port{ID: spec.PortID{Device: cmp.Or(holder, "lo")}}, 0
}

func (m machine) CheckPort(ctx context.Context, id spec.PortID) *spec.Failure {
	if id.Number == 0 {
		return nil
	}
	return m.devices.Check(ctx, id)
}

func (m machine) PortBytes(ctx context.Context, id spec.PortID) (sent, received uint64, err error) {
	if m.options.PortBytes != nil {
		sent, received, ok := m.options.PortBytes(ctx, id)
		if !ok {
			return 0, 0, session.ErrNoCounters
		}
		return sent, received, nil
	}
	c, err := m.options.Inventory.Traffic(ctx, id)
	if err == nil && (!c.Sent.Set || !c.Received.Set) {
		err = session.ErrNoCounters
	}
	return uint64(c.Sent.Value), uint64(c.Received.Value), err
}

func (m machine) Exclusions() []string { return m.policy.Load().ExcludeDevices }

func (m machine) AllowsGPU() bool { return m.policy.Load().AllowGPU }

func (m machine) GPUs(device string) []host.GPU { return m.options.Inventory.GPUs(device) }

func (m machine) Follow(pid int) (stop func()) { return m.env.CPU.Follow(pid) }

func (m machine) DataPorts() spec.PortRange { return m.policy.Load().DataPorts }
