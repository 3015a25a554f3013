package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const describeTimeout = 5 * time.Second

// expectations are what a host was bought with. A zero field expects nothing.
type expectations struct {
	rails int
	rate  spec.Rate
}

// judgeRate fails a result whose link is slower than expected, which min_bandwidth as a share cannot see.
func (e expectations) judgeRate(r *spec.Result, ports []spec.Port) {
	if e.rate.BytesPerSecond == 0 {
		return
	}
	const rounding = 1e-6
	short := func(rate float64) bool { return rate > 0 && rate < e.rate.BytesPerSecond*(1-rounding) }
	var local spec.Port
	if i := slices.IndexFunc(ports, func(p spec.Port) bool { return p.PortID == localPort(*r) && p.Active() }); i >= 0 {
		local = ports[i]
	}
	slow := func(side spec.Side, which string, rate float64) *spec.Failure {
		return spec.Fail(spec.Threshold, side, "%s runs at %s, under the expected %s. Check its cable, and the speed and width that the switch's port is set to.",
			which, spec.Rate{BytesPerSecond: rate}, e.rate)
	}
	var shortfall *spec.Failure
	switch link := r.Route.LinkRate; {
	case short(local.Rate):
		shortfall = slow(spec.SideLocal, "This host's "+local.String(), local.Rate)
	case short(link) && local.Rate > 0:
		shortfall = slow(spec.SidePeer, "The peer's "+portName(spec.PortID{Device: r.Route.PeerDevice, Number: r.Route.PeerPort}), link)
	case short(link):
		shortfall = slow(spec.SidePath, "One of the two ports", link)
	case link == 0 && r.Success():
		r.Unjudged = strings.TrimSpace(r.Unjudged + " The link's rate is not known, so --expect-rate cannot be checked.")
	}
	switch {
	case shortfall == nil:
	case r.FabricFault():
		r.Notes = append(r.Notes, shortfall.Advice)
	case r.Failure != nil:
		r.Notes, r.Failure = append(r.Notes, "The probe did not run: "+r.Failure.Error()), shortfall
	default:
		r.Failure = shortfall
	}
}

func (r *runner) localRails() *row {
	if r.plan.expect.rails == 0 {
		return nil
	}
	self := spec.Target{Host: r.env.HostName, Port: spec.DefaultPort}
	return r.checkRow(checkLocalRails, self, r.plan.expect.judgeRails(r.ports, failureOf(r.portsErr, spec.SideLocal), spec.SideLocal))
}

// peerRails counts a target's active ports and, where every port here was tried, the rails that it
// shares and the ports of its own that no probe reached.
func (r *runner) peerRails(ctx context.Context, target spec.Target, probed []series) *row {
	want := r.plan.expect.rails
	reached, known := r.plan.reached(probed)
	if want == 0 && !known || ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	host, err := r.describe(ctx, target)
	if err != nil {
		failure := failureOf(err, spec.SidePeer)
		if slices.ContainsFunc(probed, func(s series) bool { return s[0].Failure != nil && s[0].Failure.Reason == failure.Reason }) {
			return nil // a probe has said so already
		}
		return r.checkRow(checkPeerRails, target, failure)
	}
	r.locked(func() {
		host.Ports = slices.DeleteFunc(slices.Clone(host.Ports), func(p spec.Port) bool { return slices.Contains(r.private[target], p.PortID) })
	})
	if failure := r.plan.expect.judgeRails(host.Ports, host.NoPorts, spec.SidePeer); failure != nil {
		return r.checkRow(checkPeerRails, target, failure)
	}
	var unmatched []string
	for _, s := range probed {
		if f := s[0].Failure; f != nil && (f.Cause == spec.NoSharedRail || f.Cause == spec.Unanswered) {
			unmatched = append(unmatched, localPort(s[0].Result).String())
		}
	}
	if shared := len(probed) - len(unmatched); r.plan.everyPort() && len(unmatched) > 0 && shared < want {
		return r.checkRow(checkPeerRails, target, spec.Fail(spec.Threshold, spec.SidePeer,
			"The peer shares %d of the expected %d rails: it has no port on the rail of %s. Check its cabling and addresses, and the rails of both configurations.",
			shared, want, strings.Join(unmatched, ", ")))
	}
	if known && (want == 0 || len(reached) < want) {
		return r.checkRow(checkPeerRails, target, unreached(host.Ports, reached, r.ports))
	}
	return nil
}

// reached returns the peer's ports that --device all has probed. They are not known if the command
// line narrows the ports, or if a probe failed before it chose one.
func (p plan) reached(probed []series) (ports map[spec.PortID]bool, known bool) {
	if kind := p.kind(); !p.everyPort() || kind.Port.Set || kind.PeerDevice.Set || kind.PeerPort.Set {
		return nil, false
	}
	ports = map[spec.PortID]bool{}
	for _, s := range probed {
		route := s[0].Route
		if route.PeerDevice == "" {
			return nil, false
		}
		ports[spec.PortID{Device: route.PeerDevice, Number: route.PeerPort}] = true
	}
	return ports, true
}

// unreached keeps a host from passing with a port that was never tested.
func unreached(theirs []spec.Port, reached map[spec.PortID]bool, ours []spec.Port) *spec.Failure {
	var names []string
	for _, port := range theirs {
		if reached[port.PortID] || port.LeftOut != "" {
			continue
		}
		names = append(names, port.String())
		for _, own := range ours {
			if own.LeftOut == spec.NeverCabled && own.LinkLayer == port.LinkLayer && own.Place == port.Place {
				return spec.Fail(spec.PortDown, spec.SideLocal,
					"Port %s is down, and so no probe reached the peer's %s. Check its cable and its switch port.", own.PortID, port.PortID)
			}
		}
	}
	if names == nil {
		return nil
	}
	return spec.Fail(spec.NoDevice, spec.SideLocal,
		"No probe reached the peer's %s, since no port of this host pairs with it. Probe from a host that has every rail. If that port is not on a rail, "+
			"give the number of rails with --expect-rails, or put it in the peer's exclude_devices.",
		strings.Join(names, ", "))
}

// judgeRails counts a host's active ports. none says why it has no port at all.
func (e expectations) judgeRails(ports []spec.Port, none *spec.Failure, side spec.Side) *spec.Failure {
	if len(ports) == 0 && none != nil && none.Reason != spec.NoDevice {
		return &spec.Failure{Reason: none.Reason, Side: side, Advice: none.Advice} // the ports may well be there
	}
	ports = slices.DeleteFunc(slices.Clone(ports), func(p spec.Port) bool { return p.LeftOut != "" && p.LeftOut != spec.NeverCabled })
	var inactive []string
	for _, port := range ports {
		if !port.Active() {
			inactive = append(inactive, fmt.Sprintf("%s is %s", port.PortID, port.State))
		}
	}
	active, who := len(ports)-len(inactive), "This host"
	if side == spec.SidePeer {
		who = "The peer"
	}
	switch {
	case active >= e.rails:
		return nil
	case len(ports) >= e.rails:
		return spec.Fail(spec.PortDown, side, "%s has %d of the expected %d rails active: %s. Check the cables and the switch's ports.", who, active, e.rails, strings.Join(inactive, ", "))
	}
	return spec.Fail(spec.Threshold, side, "%s has %d of the expected %d rails active, and shows only %d. Look for a missing adapter with lspci, and check exclude_devices.", who, active, e.rails, len(ports))
}

func (r *runner) checkRow(name check, target spec.Target, failure *spec.Failure) *row {
	if failure == nil {
		return nil
	}
	kind := spec.Spec{Test: r.plan.kind().Test, Transport: r.plan.kind().Transport}
	return &row{check: name, Result: spec.Result{Spec: kind, Target: target, Failure: failure}}
}

func failureOf(err error, side spec.Side) *spec.Failure {
	if failure, ok := errors.AsType[*spec.Failure](err); ok || err == nil {
		return failure
	}
	return spec.Fail(spec.Unsupported, side, "The ports cannot be listed: %v.", err)
}
