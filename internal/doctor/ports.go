package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// kernelStates lets a port that verbs cannot reach be judged all the same.
var kernelStates = map[sysfs.State]spec.PortState{
	sysfs.StateDown: spec.StateDown, sysfs.StateInit: spec.StateInit, sysfs.StateArmed: spec.StateArmed,
	sysfs.StateActive: spec.StateActive, sysfs.StateActiveDefer: spec.StateActive,
}

// closedPorts returns what sysfs tells of the ports whose devices are not open.
func (e *exam) closedPorts() (ports []spec.Port) {
	for _, d := range e.devices {
		for _, facts := range d.Ports {
			p := spec.Port{PortID: spec.PortID{Device: d.Name, Number: facts.Number}, State: kernelStates[facts.State]}
			if facts.LinkLayer == sysfs.InfiniBand {
				p.LinkLayer = spec.InfiniBand
			}
			if _, open := find(e.ports, p.PortID); !open && p.State != "" && !glob.Port(e.config.Policy.ExcludeDevices, p.Device, p.Number) {
				ports = append(ports, p)
			}
		}
	}
	return ports
}

func find(ports []spec.Port, id spec.PortID) (spec.Port, bool) {
	if i := slices.IndexFunc(ports, func(p spec.Port) bool { return p.PortID == id }); i >= 0 {
		return ports[i], true
	}
	return spec.Port{}, false
}

func (e *exam) checkPorts(ctx context.Context) {
	all := slices.Concat(e.ports, e.closedPorts())
	for i, p := range all {
		switch open := i < len(e.ports); {
		case p.LeftOut != "" && p.LeftOut != spec.NeverCabled:
		case p.LinkLayer == spec.InfiniBand && p.State != spec.StateDown && (!p.Active() || open && p.LID == 0):
			e.add(Fix, "subnet_manager", p.String(), "%s has a link, but no subnet manager has set it up: its state is %s and its LID %d.", p.PortID, p.State, p.LID).
				Fix = "Start one for this subnet, on a switch or with `systemctl enable --now opensm`"
		case !p.Active():
			e.checkDownPort(p, slices.ContainsFunc(all, spec.Port.Active))
		case open:
			e.checkActivePort(ctx, p)
			e.checkReach(p)
		}
	}
	e.addLeftOut("", slices.DeleteFunc(slices.Clone(e.ports), func(p spec.Port) bool { return p.LeftOut == spec.NeverCabled }))
	e.checkOwnMTUs()
}

// addLeftOut has a finding for each reason, since a switch's representors can be hundreds. peer is empty for this host's ports.
func (e *exam) addLeftOut(peer string, ports []spec.Port) {
	const shown = 8
	names := map[spec.LeftOut][]string{}
	for _, p := range ports {
		if p.LeftOut != "" {
			names[p.LeftOut] = append(names[p.LeftOut], p.String())
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(names)) {
		all, verb := names[reason], "is left out: it"
		list := strings.Join(all[:min(len(all), shown)], ", ")
		if len(all) > shown {
			list += fmt.Sprintf(" and %d more", len(all)-shown)
		}
		if peer != "" {
			list += " of " + peer
		}
		if len(all) > 1 {
			verb = "are left out: each"
		}
		finding := e.add(Note, "left_out", cmp.Or(peer, all[0]), "%s %s %s.", list, verb, reason.Explain())
		if reason == spec.VirtualFunction && peer == "" {
			finding.Fix = `To probe one, name it under "rails".`
		}
	}
}

// checkReach passes on what the daemon on this host has found.
func (e *exam) checkReach(p spec.Port) {
	switch {
	case p.Reach.Wanted:
		e.add(Fix, "reach", p.String(), "%s reaches no other host, though it once did or its counterparts on other hosts do.", p.PortID).
			Fix = "Check its cable, and its switch port's VLAN, partition and ACL."
	case p.Reach.None:
		e.add(Note, "reach", p.String(), "%s reaches no other host, and so has no verdict. "+
			"A rail that was dead before the exporters started looks like this.", p.PortID).
			Fix = "If it is not part of the fabric, put it in exclude_devices."
	}
	if p.OneFlow {
		e.add(Note, "flows", p.String(), "%s sends all pings from one UDP port, so their flows do not spread over the fabric's paths.", p.PortID).
			Fix = "To cover more paths, schedule a test over rc too."
	}
}

// checkDownPort takes a port as not cabled if others are active and nothing shows that it is meant to be.
func (e *exam) checkDownPort(p spec.Port, othersActive bool) {
	facts := e.facts(p.PortID)
	netdev := facts.Netdev.Name
	named := p.RailConfigured || e.uses(func(s spec.Spec) bool { return s.Device.Value == p.Device && s.Port.Or(p.Number) == p.Number })
	used := !othersActive || named || p.WasActive || p.Reach.Wanted || facts.carried || len(p.Addresses) > 0 || (netdev != "" && e.system.hasAddress(netdev))

	text := fmt.Sprintf("%s is down", p.PortID)
	if facts.PhysicalState != 0 {
		text += fmt.Sprintf(" (physical state: %s)", facts.PhysicalState)
	}
	fix := "Check its cable and its switch port."
	if netdev != "" && p.LinkLayer != spec.InfiniBand {
		fix = fmt.Sprintf("`ip link set %s up`, and check its cable and its switch port.", netdev)
	}
	if !used {
		text += ", and looks never cabled: it has no address, rail or past traffic"
		fix = "If it should be up: " + fix
	}
	e.add(fixIf(used), "port", p.String(), "%s.", text).Fix = fix
}

// from returns the Spec of a probe from a port, under the configuration's defaults.
func (e *exam) from(p spec.Port) spec.Spec {
	s := spec.Spec{Test: spec.ReadLat, Transport: spec.RC, Path: e.config.Defaults.Path}
	s.Device, s.Port = spec.Some(p.Device), spec.Some(p.Number)
	return s
}

// checkActivePort names the address that a probe would take to a peer that is set up as this host is.
func (e *exam) checkActivePort(ctx context.Context, p spec.Port) {
	s := e.from(p)
	s.PeerDevice, s.PeerPort = s.Device, s.Port
	route, _, err := e.agent.Route(ctx, s, spec.Host{Ports: e.ports})
	parts := []string{string(p.LinkLayer)}
	if p.Rate > 0 {
		parts = append(parts, phrase.Bandwidth(p.Rate))
	}
	parts = append(parts, fmt.Sprintf("MTU %d", p.MTU), "rail "+p.Rail)
	if err == nil {
		parts = append(parts, address(route.LID, route.GID))
	}
	e.add(OK, "port", p.String(), "%s is active: %s.", p.PortID, strings.Join(parts, ", "))

	netdev := cmp.Or(e.facts(p.PortID).Netdev.Name, "INTERFACE")
	giveAddress := fmt.Sprintf("`ip address add ADDRESS/BITS dev %s`", netdev)
	switch {
	case len(p.GIDs) == 0:
		e.add(Fix, "gid", p.String(), "%s has no GID that this process can see.", p.PortID).Fix = giveAddress + ", or give a container the host's network."
	case err != nil:
		e.addFailure(Fix, "gid", p.String(), fmt.Sprintf("No probe can start from %s.", p.PortID), err)
	case p.LinkLayer != spec.RoCE:
	case route.GID.Type == spec.GIDRoCEv1:
		e.add(Note, "gid", p.String(), "%s would use RoCE v1, which crosses no router and has no DSCP.", p.PortID).Fix = "Leave gid_index out, and turn RoCE v2 on for the adapter."
	case route.GID.Addr.IsLinkLocalUnicast():
		e.add(Note, "gid", p.String(), "%s would use a link-local GID, which crosses no router.", p.PortID).Fix = giveAddress
	}
}

func address(lid uint16, gid *spec.GID) string {
	var parts []string
	if lid != 0 {
		parts = append(parts, fmt.Sprintf("LID %d", lid))
	}
	if gid != nil {
		parts = append(parts, "GID "+gid.String())
	}
	return strings.Join(parts, " ")
}

// addFailure words a finding as a probe would. A failure that the peer reported has no fix of its own.
func (e *exam) addFailure(level Level, check, subject, lead string, err error) {
	failure, ok := errors.AsType[*spec.Failure](err)
	if !ok {
		failure = &spec.Failure{Advice: err.Error()}
	}
	problem, fix := failure.Advice, "Run `fabric_exporter probe` with --log.level=debug to see each step."
	switch {
	case failure.Fix != "":
		problem, fix = failure.Problem, failure.Fix
	case failure.Side == spec.SidePeer && failure.Reason == spec.Denied:
		fix = `There: Add it to "allow" or "peers" in the configuration.`
	case failure.Side == spec.SidePeer:
		fix = "Run `fabric_exporter doctor` there."
	}
	e.add(level, check, subject, "%s %s", lead, problem).Fix = fix
}

// checkOwnMTUs finds the port that was forgotten when the others were given a larger MTU.
func (e *exam) checkOwnMTUs() {
	largest := map[spec.LinkLayer]spec.Port{}
	for _, p := range e.ports {
		if p.Active() && p.LeftOut == "" && p.MTU > largest[p.LinkLayer].MTU {
			largest[p.LinkLayer] = p
		}
	}
	for _, p := range e.ports {
		if other := largest[p.LinkLayer]; p.Active() && p.LeftOut == "" && p.MTU < other.MTU {
			e.add(Note, "mtu", p.String(), "%s has an MTU of %d, and %s one of %d.", p.PortID, p.MTU, other.PortID, other.MTU).
				Fix = "If they should be equal: " + raiseMTU(p, e.facts(p.PortID).Netdev.Name, other.MTU)
		}
	}
}

func raiseMTU(p spec.Port, netdev string, mtu spec.Size) string {
	const headers = 104 // of IP, UDP and RoCE, and to spare
	if p.LinkLayer == spec.InfiniBand {
		return fmt.Sprintf("raise the MTU of the switch port of %s to %d.", p.PortID, mtu)
	}
	return fmt.Sprintf("`ip link set %s mtu %d` or more for %s, and as much on the switches.", cmp.Or(netdev, "INTERFACE"), mtu+headers, p.PortID)
}
