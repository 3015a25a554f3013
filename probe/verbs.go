//go:build cgo

package probe

import (
	"github.com/fabric-exporter/fabric_exporter/probe/internal/ping/udping"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/transport/verbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// addVerbs adds what runs over queue pairs.
func (a *Agent) addVerbs() {
	transport := verbs.New(a.devices)
	for _, name := range []spec.Transport{spec.RC, spec.UC, spec.UD} {
		a.env.Transports[name] = transport
	}
	a.pingers[spec.UD] = udping.New(a.env, a.devices, a.client, a.routes, &a.pingsAnswered)
}
