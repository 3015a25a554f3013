package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/nic"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// checkPFC finds lossless priorities that no probe travels in. Interfaces with one outcome share a finding.
func (e *exam) checkPFC() {
	type outcome struct {
		lossless, fix string
	}
	var order []outcome
	netdevs := map[outcome][]string{}
	for _, netdev := range e.physicalNetdevs() {
		pfc, err := e.system.pfc(netdev)
		if err != nil {
			e.add(Note, "pfc", netdev, "%v.", err).Fix = fmt.Sprintf("`dcb pfc show dev %s` may tell.", netdev)
		}
		if len(pfc.Lossless) == 0 {
			continue
		}
		o := outcome{lossless: strings.Trim(fmt.Sprint(pfc.Lossless), "[]")}
		if !e.uses(func(s spec.Spec) bool { return overVerbs(s) && markedFor(pfc, s) }) {
			o.fix = "Mark them as the jobs are, for example `defaults: {" + marking(pfc) + "}`"
		}
		if netdevs[o] == nil {
			order = append(order, o)
		}
		netdevs[o] = append(netdevs[o], netdev)
	}
	for _, o := range order {
		if names := strings.Join(netdevs[o], ", "); o.fix == "" {
			e.add(OK, "pfc", names, "PFC is on for priority %s of %s, and a module is marked for it.", o.lossless, names)
		} else {
			e.add(fixIf(e.uses(overVerbs)), "pfc", names, "PFC is on for priority %s of %s, and no probe is marked for it: "+
				"the probes test a different queue from the one that jobs use.", o.lossless, names).Fix = o.fix
		}
	}
}

// physicalNetdevs returns the interfaces under the active RoCE ports.
func (e *exam) physicalNetdevs() (names []string) {
	for _, p := range e.ports {
		if netdev := e.facts(p.PortID).Netdev.Name; p.Active() && p.LeftOut == "" && p.LinkLayer == spec.RoCE && netdev != "" {
			names = append(names, e.host.FS().Physical(netdev)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// markedFor goes by the interface's table of DSCPs. Without one it is not known which mark the
// adapter trusts, so either will do: the service level, or the DSCP's class.
func markedFor(pfc nic.PFC, s spec.Spec) bool {
	lossless := func(priority int) bool { return slices.Contains(pfc.Lossless, priority) }
	switch dscp, level := s.DSCP.Value, s.ServiceLevel.Value; {
	case len(pfc.Priorities) > 0:
		return lossless(pfc.Priorities[dscp])
	case dscp == 0 && level == 0:
		return lossless(0)
	default:
		return dscp != 0 && lossless(dscp>>3) || level != 0 && lossless(level&7)
	}
}

// marking returns options that put a probe in a lossless priority.
func marking(pfc nic.PFC) string {
	const customary = 26
	candidates := []int{customary}
	for dscp := range 64 {
		candidates = append(candidates, dscp)
	}
	for _, dscp := range candidates {
		if !markedFor(pfc, spec.Spec{Path: spec.Path{DSCP: spec.Some(dscp)}}) {
			continue
		}
		if len(pfc.Priorities) > 0 {
			return fmt.Sprintf("dscp: %d", dscp)
		}
		return fmt.Sprintf("dscp: %d, service_level: %d", dscp, dscp>>3)
	}
	return fmt.Sprintf("service_level: %d", pfc.Lossless[0])
}
