package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/common/version"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func (e *exam) checkPeer(ctx context.Context, target spec.Target) {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	name := target.String()
	host, err := e.visit.host, e.visit.err
	if err != nil {
		failure, _ := errors.AsType[*spec.Failure](err)
		switch {
		case failure != nil && failure.Reason == spec.Denied && failure.Side == spec.SideLocal:
			e.addFailure(Fix, "allow", name, fmt.Sprintf("This host neither probes nor answers %s.", name), err)
		case failure != nil && failure.Reason == spec.Denied:
			e.addFailure(Fix, "allow", name, fmt.Sprintf("%s turns this host away.", name), err)
		case failure != nil && failure.Reason == spec.Version:
			e.addFailure(Fix, "version", name, fmt.Sprintf("%s does not understand this release.", name), err)
		default:
			e.addFailure(Fix, "peer", name, fmt.Sprintf("No exporter is reached at %s.", name), err)
		}
		return
	}
	e.add(OK, "peer", name, "%s answers as %s.", name, host.Name)

	if e.agent.Admits(ctx, target, host.Name) {
		e.add(OK, "allow", name, "Each host admits the other.")
	} else {
		e.add(Note, "allow", name, "%s admits this host. It calls itself %s, so its own calls are answered only if it finds itself in its list as %s.", name, host.Name, target.Host).
			Fix = fmt.Sprintf(`Add its subnet to "allow" here, or start it with --host.name %s.`, target.Host)
	}
	switch ours, theirs := cmp.Or(version.Version, "unknown"), cmp.Or(host.Version, "unknown"); {
	case version.Version == "" && host.Version == "":
		e.add(OK, "version", name, "The two understand each other. Neither was built with a version.")
	case ours == theirs:
		e.add(OK, "version", name, "Both run version %s.", ours)
	default:
		e.add(Note, "version", name, "This is version %s, and %s runs %s. "+
			"A probe with an option that only the newer one knows fails with the reason version.", ours, name, theirs).Fix = "Run one release on both."
	}
	e.checkRails(ctx, name, host)
	if len(host.RDSAddresses) == 0 && e.uses(overRDS) {
		// A module's match may leave this peer out.
		e.add(Note, "rds", name, "%s has no address that accepts RDS, so probes over rds fail there.", name).
			Fix = "There: `modprobe rds_rdma` or `modprobe rds_tcp`"
	}
}

// checkRails tells, for each port, which of the peer's it reaches, and what the two share.
func (e *exam) checkRails(ctx context.Context, name string, host spec.Host) {
	if len(e.ports) == 0 {
		return // the cause has been named
	}
	if len(host.Ports) == 0 {
		text := name + " has no RDMA port."
		if host.NoPorts != nil {
			text += " " + host.NoPorts.Advice
		}
		e.add(fixIf(e.uses(overVerbs)), "rail", name, "%s", text).Fix = "Run `fabric_exporter doctor` there."
		return
	}
	var alone []string
	shared := false
	for _, p := range e.ports {
		if p.LeftOut != "" && p.LeftOut != spec.NeverCabled {
			continue
		}
		result := e.tryPath(ctx, p, host)
		other, paired := find(host.Ports, spec.PortID{Device: result.Route.PeerDevice, Number: result.Route.PeerPort})
		switch f := result.Failure; {
		case !p.Active() && !other.Active(): // neither uses this rail
		case !paired:
			alone = append(alone, railOf(p))
		case f != nil && result.Loss != nil:
			shared = true
			e.addFailure(Fix, "path", p.String(), fmt.Sprintf("%s is paired with %s of %s, and their pings fail.", p.PortID, other.PortID, name), f)
		case f != nil:
			shared = true
			e.addFailure(Fix, "path", p.String(), fmt.Sprintf("%s has no path to %s of %s%s.", p.PortID, other.PortID, name, whose(f)), f)
		default:
			shared = true
			e.describePath(name, p, other, result)
		}
	}
	e.addLeftOut(name, host.Ports)
	if len(alone) > 0 {
		var theirs []string
		direct := true // all its ports are on cables to other hosts
		for _, p := range host.Ports {
			if p.LeftOut == "" {
				theirs, direct = append(theirs, railOf(p)), direct && p.Reach.Direct
			}
		}
		e.add(fixIf(!shared && (!direct || theirs == nil)), "rail", name, "%s has no port on the rail of %s, which is not probed between the two. It has %s.",
			name, strings.Join(alone, ", "), cmp.Or(strings.Join(theirs, ", "), "none in use")).
			Fix = `If they are on one network, check their cables, and say so under "rails" on both hosts.`
	}
}

// tryPath returns what became of a port's pings. Where none could be sent, it returns the path that a probe would take.
func (e *exam) tryPath(ctx context.Context, p spec.Port, host spec.Host) spec.Result {
	pinged, tried := e.visit.pings[p.PortID]
	if f := pinged.Failure; tried && (f == nil || f.Reason.FabricFault() || f.Reason == spec.NoDevice) {
		return pinged
	}
	route, notes, err := e.agent.Route(ctx, e.from(p), host)
	result := spec.Result{Route: route, Notes: notes}
	result.Failure, _ = errors.AsType[*spec.Failure](err)
	if tried && err == nil {
		e.addFailure(Note, "path", p.String(), fmt.Sprintf("No ping could be sent from %s.", p.PortID), pinged.Failure)
	}
	return result
}

func railOf(p spec.Port) string { return fmt.Sprintf("%s (%s)", p.PortID, p.Rail) }

func whose(err error) string {
	if failure, ok := errors.AsType[*spec.Failure](err); ok && failure.Side == spec.SidePeer {
		return ", and the cause is on the peer"
	}
	return ""
}

func (e *exam) describePath(name string, own, other spec.Port, result spec.Result) {
	route, notes, verb := result.Route, result.Notes, "pairs with"
	if result.Loss != nil {
		verb = "reaches"
	}
	parts := []string{"rail " + route.Rail, fmt.Sprintf("MTU %d", route.MTU)}
	if route.LID != 0 {
		parts = append(parts, fmt.Sprintf("LID %d to %d", route.LID, route.PeerLID))
	}
	if route.GID != nil {
		parts = append(parts, fmt.Sprintf("%s GID %s to %s", route.GID.Type, route.GID.Addr, route.PeerGID.Addr))
	}
	if route.PKey != 0 {
		parts = append(parts, fmt.Sprintf("partition %#04x", route.PKey))
	}
	e.add(OK, "path", own.String(), "%s %s %s: %s.", own.PortID, verb, other.PortID, strings.Join(parts, ", "))
	if own.MTU == other.MTU {
		for _, note := range notes {
			e.add(Note, "path", own.String(), "%s", note)
		}
		return
	}
	fix := "Here: " + raiseMTU(own, e.facts(own.PortID).Netdev.Name, other.MTU)
	if other.MTU < own.MTU {
		fix = fmt.Sprintf("On %s: %s", name, raiseMTU(other, "", own.MTU))
	}
	e.add(Fix, "mtu", own.String(), "The MTUs differ: %d on %s, and %d on %s of %s. Probes use %d, but a job that assumes the larger can stall.",
		own.MTU, own.PortID, other.MTU, other.PortID, name, route.MTU).Fix = fix
}
