//go:build cgo

package probe

import (
	"fmt"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/ping/udping"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/cuda"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/libfabric"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/transport/verbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func loadLibrary(l Library) error {
	switch l {
	case LibIBVerbs:
		return ibverbs.Load()
	case LibHNS:
		return ibverbs.LoadHNS()
	case LibFabric:
		return libfabric.Load()
	case LibCUDA:
		return cuda.Load()
	}
	return fmt.Errorf("no probe uses a library %q", l)
}

func verbsDevices() (names []string) {
	devices, _ := ibverbs.Devices() // without the list, no device can be used
	for _, d := range devices {
		names = append(names, d.Name)
	}
	return names
}

// addVerbs adds what runs over queue pairs.
func (a *Agent) addVerbs() {
	transport := verbs.New(a.devices, machine{a})
	for _, name := range []spec.Transport{spec.RC, spec.UC, spec.UD} {
		a.env.Transports[name] = transport
	}
	service := udping.New(a.env, a.devices, a.client, a.routes, &a.pingsAnswered, a.policy.Load)
	a.pingers[spec.UD], a.gossip = service, service
	a.devices.SetTrier(service.Try)
}
