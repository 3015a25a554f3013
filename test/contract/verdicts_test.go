package contract_test

import (
	"net/netip"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/fabric-exporter/fabric_exporter/collector/pairs"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/simfleet"
)

// everyKindOfVerdict returns the scrapes of simulated hosts that between them have each series of a verdict.
func everyKindOfVerdict(t *testing.T) (families []*dto.MetricFamily) {
	t.Helper()
	scrape := func(f *simfleet.Fleet, hosts ...int) {
		for _, host := range hosts {
			families = append(families, gather(t, pairs.Of(f.Monitor(host), f.Now))...)
		}
	}
	f := simfleet.New(simfleet.Options{Hosts: 4})
	f.Monitor(1).SetHost(fabric.Host{Name: "b", Expect: []fabric.Expectation{{Ports: 1, Rate: 2 * simfleet.LinkRate}}})
	f.Monitor(1).SetMaintenance(f.Now(), f.Now().Add(time.Hour))
	f.Monitor(1).SetStalledReaders([]fabric.StalledReader{{Address: netip.MustParseAddr("192.0.2.1"), Port: 4000, PID: 7, Process: "oracle"}})
	for _, loss := range []float64{1, 0, 1, 0, 1} {
		f.Port(0, 0).Fault.In = loss
		f.Run(20 * time.Second)
	}
	scrape(f, 0, 1)

	f.Monitor(2).SetPorts([]spec.Port{{PortID: spec.PortID{Device: "mlx5_9", Number: 1}, LeftOut: spec.Disabled}}, nil)
	scrape(f, 2)

	for _, jobs := range []simfleet.Jobs{simfleet.NoJobs, simfleet.AlwaysBusy} {
		f = simfleet.New(simfleet.Options{Hosts: 2, Jobs: jobs})
		f.Run(10 * time.Second)
		f.Port(0, 0).Fault.In = 0.1
		f.Run(30 * time.Second)
		scrape(f, 0)
	}
	return families
}
