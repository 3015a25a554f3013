package cli

import (
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// addCaveats says what a result does not show, and what would.
// A host that is one of several targets is judged by its probes to the others.
func (p plan) addCaveats(r *spec.Result) {
	if r.Route.ToItself && !p.loopback {
		const text = "The target is this same port, so nothing crosses its cable. Probe it from another host."
		if r.Success() && len(p.targets) == 1 && (r.Spec.MinBandwidth.Set || p.expect != expectations{}) {
			r.Unjudged = strings.TrimSpace(r.Unjudged + " " + text)
		} else {
			r.Notes = append(r.Notes, text)
		}
	}
	if f := r.Failure; f != nil && f.Reason == spec.AgentUnreachable && r.Spec.Transport == spec.RDSSocket && r.Spec.Test != spec.Ping {
		r.Notes = append(r.Notes, "Over rds, --test ping needs no exporter on the peer.")
	}
}
