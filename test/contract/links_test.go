package contract_test

import (
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/fabric-exporter/fabric_exporter/collector/pairs"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// fullWiring has all that the map and the inventory can say of a sound port.
func fullWiring(now time.Time) fabric.Wiring {
	limits := fabric.Thresholds{LowAlarm: 1e-5, LowWarning: 1e-4, HighWarning: 100, HighAlarm: 200}
	module := fabric.Module{
		Netdev: "eth0", Vendor: "Maker", Part: "P", Serial: "S", Seen: now, Temperature: new(40.0),
		TemperatureThresholds: limits, ReceiveThresholds: limits, TransmitThresholds: limits,
	}
	for lane := range 4 {
		module.Lanes = append(module.Lanes, fabric.Lane{Number: lane + 1, Receive: new(1e-3), Transmit: new(1e-3)})
	}
	return fabric.Wiring{
		Declared:   []fabric.DeclaredCable{{Switch: "leaf", SwitchPort: "17", Cable: "C1"}},
		Neighbours: []fabric.Neighbour{{Source: fabric.FromLLDP, Netdev: "eth0", Switch: "leaf", SwitchPort: "17", SwitchID: "02:00:00:00:00:01", Seen: now}},
		Modules:    []fabric.Module{module},
		ACS:        &fabric.ACS{},
	}
}

// fullReading has all that a sound Ethernet port can tell.
func fullReading() fabric.LinkReading {
	totals := fabric.Errors{}
	for _, counter := range fabric.ErrorCounters {
		if !counter.AtSwitch() {
			totals[counter] = 0
		}
	}
	return fabric.LinkReading{Up: true, Rate: 50e9, PCIAddress: "0000:10:00.0", Physical: fabric.Physical{
		FEC: "rs", CorrectedBlocks: new(0.0), CorrectedBits: new(0.0), Totals: totals,
		Settings: fabric.Settings{Model: "MT4129", Firmware: "28.41.1000", MTU: 9000, PFC: "3", DSCP: "26:3"},
	}}
}

// everyKindOfLink returns a scrape with each series about cables, of one port that is up and in every trouble, and one that is down.
func everyKindOfLink(t *testing.T) []*dto.MetricFamily {
	t.Helper()
	now, monitor := time.Unix(1e9, 0), fabric.NewMonitor()
	c := pairs.Of(monitor, func() time.Time { return now })
	monitor.SetHost(fabric.Host{Name: "a"})
	c.SetMesh(pairs.Mesh{Host: "a", HostLabels: map[string]string{"rack": "r1"}})
	up := spec.Port{PortID: spec.PortID{Device: "mlx5_0", Number: 1}, State: spec.StateActive, WasActive: true, Rail: "0", PCIAddress: "0000:10:00.0"}
	down := up
	down.Device, down.State = "mlx5_1", spec.StateDown
	monitor.SetPorts([]spec.Port{up, down}, nil)

	wiring := fullWiring(now)
	wiring.Neighbours[0].SwitchPort, wiring.Neighbours[0].Errors = "18", fabric.Errors{fabric.SwitchSymbolErrors: 1}
	wiring.Modules[0].Lanes[0].Receive = new(5e-5)
	monitor.SetWiring(map[spec.PortID]fabric.Wiring{up.PortID: wiring, down.PortID: fullWiring(now)}, fabric.CableSources{InventoryTime: now, MapError: "broken"})
	for n := range 8 {
		now = now.Add(10 * time.Second)
		r := fullReading()
		r.GUID, r.LID, r.Sent, r.PCIe = "0x0002c90300a1b2c1", 7, spec.Some(float64(n)*1e12), fabric.PCIe{Speed: 8e9, BestSpeed: 32e9, Lanes: 16}
		monitor.ReadPhysical(up.PortID, r, now)
		monitor.ReadPhysical(down.PortID, fabric.LinkReading{DownReason: "no_cable"}, now)
		monitor.Judge(now)
	}
	return gather(t, c)
}
