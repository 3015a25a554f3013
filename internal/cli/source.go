package cli

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// fromSource steers a test by perftest's --source_ip: to the port that has the address and, on RoCE, to its GID.
func (c *Command) fromSource(ctx context.Context, env Env, s spec.Spec) (spec.Spec, error) {
	if c.sourceIP == "" {
		return s, nil
	}
	addr, err := netip.ParseAddr(c.sourceIP)
	if err != nil {
		return s, fmt.Errorf("--source_ip: %q is not an IP address", c.sourceIP)
	}
	ports, err := env.Agent.Ports(ctx)
	if err != nil {
		return s, fmt.Errorf("--source_ip: %w", err)
	}
	for _, port := range ports {
		gid := slices.IndexFunc(port.GIDs, func(g spec.GID) bool { return g.Addr == addr && g.Type == spec.GIDRoCEv2 })
		holds := gid >= 0 || slices.ContainsFunc(port.Addresses, func(p netip.Prefix) bool { return p.Addr() == addr })
		if !holds || s.Device.Or(port.Device) != port.Device || s.Port.Or(port.Number) != port.Number {
			continue
		}
		s.Device, s.Port = spec.Some(port.Device), spec.Some(port.Number)
		if gid >= 0 && !s.GIDIndex.Set {
			s.GIDIndex = spec.Some(port.GIDs[gid].Index)
		}
		return s, nil
	}
	if !s.Device.Set {
		return s, fmt.Errorf("--source_ip: no RDMA port of this host has the address %s. Choose the port with --device", addr)
	}
	// In perftest it would steer only the connection on which the two ends meet.
	fmt.Fprintf(env.Stderr, "fabric_exporter: note: --source_ip has no effect: %s does not have the address %s.\n", s.Device.Value, addr)
	return s, nil
}
