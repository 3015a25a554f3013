// Package shapes_test runs fleets of real daemons on stand-in hosts of the shapes that users have, with no rails configured.
package shapes_test

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// shape is a kind of fleet.
type shape struct {
	hosts int
	// devices returns those of host n, which counts from 1.
	devices func(n int) []standin.Device
	// leftOut counts the first host's ports that are not part of the fabric.
	leftOut map[spec.LeftOut]int
	// direct is a fleet whose cables join two hosts each.
	direct bool
	// mixed is one whose first two hosts do not share all their rails.
	mixed bool
}

func infiniBand(model string, rails ...int) (devices []standin.Device) {
	for _, rail := range rails {
		d := standin.OnRail(standin.MLX5InfiniBand(), rail)
		d.Model = model
		devices = append(devices, d)
	}
	return devices
}

func roce(network, address string, parts ...any) standin.Device {
	d := standin.MLX5RoCE()
	d.Ports[0].Network, d.Ports[0].Address = network, netip.MustParsePrefix(fmt.Sprintf(address, parts...))
	return d
}

func same(devices func() []standin.Device) func(int) []standin.Device {
	return func(int) []standin.Device { return devices() }
}

var shapes = map[string]shape{
	"HGX B200":               {hosts: 3, leftOut: map[spec.LeftOut]int{spec.Private: 4}, devices: same(func() []standin.Device { return standin.HGXB200(2) })},
	"DGX H100":               {hosts: 3, leftOut: map[spec.LeftOut]int{spec.NeverCabled: 2}, devices: same(standin.DGXH100)},
	"ConnectX-8 with planes": {hosts: 3, leftOut: map[spec.LeftOut]int{spec.Disabled: 8}, devices: same(standin.ConnectX8)},
	"Pollara":                {hosts: 3, devices: same(func() []standin.Device { return standin.Pollara(2) })},
	"a bond":                 {hosts: 3, devices: same(func() []standin.Device { return []standin.Device{standin.Bond()} })},
	"a spare port between the rails": {hosts: 4, leftOut: map[spec.LeftOut]int{spec.NeverCabled: 1}, devices: func(n int) []standin.Device {
		devices := infiniBand("MT4129", 0, 1)
		devices[0].PCI, devices[1].PCI = "0000:10:00.0", "0000:30:00.0"
		if n == 1 {
			spare := standin.MLX5InfiniBand()
			spare.PCI, spare.Ports[0].State = "0000:20:00.0", standin.Down
			devices = slices.Insert(devices, 1, spare)
		}
		return devices
	}},
	"two models": {hosts: 6, mixed: true, devices: func(n int) []standin.Device {
		if n%2 == 0 {
			return infiniBand("MT4123", 0, 1)
		}
		return infiniBand("MT4129", 2, 1, 0)
	}},
	"a ring with no switch": {hosts: 4, direct: true, mixed: true, devices: func(n int) []standin.Device {
		before := (n+2)%4 + 1
		return []standin.Device{roce(fmt.Sprint("cable", n), "198.18.%d.1/24", n), roce(fmt.Sprint("cable", before), "198.18.%d.2/24", before)}
	}},
	"a subnet for each rack": {hosts: 4, devices: func(n int) []standin.Device {
		return []standin.Device{roce("rail0", "198.18.%d.%d/24", n%2, n), roce("rail1", "198.19.%d.%d/24", n%2, n)}
	}},
	"a subnet for each link": {hosts: 3, devices: func(n int) []standin.Device {
		return []standin.Device{roce("rail0", "198.18.%d.0/31", n), roce("rail1", "198.19.%d.0/31", n)}
	}},
	"virtual functions and representors": {hosts: 3, leftOut: map[spec.LeftOut]int{spec.VirtualFunction: 3, spec.NoRDMA: 2}, devices: func(n int) []standin.Device {
		devices := []standin.Device{roce("rail0", "198.18.%d.1/24", n), roce("rail1", "198.19.%d.1/24", n)}
		devices[0].PCI, devices[1].PCI = "0000:10:00.0", "0000:30:00.0"
		for function := range 4 - n {
			virtual := roce("rail0", "198.18.%d.%d/24", n, 10+function)
			virtual.VirtualFunction, virtual.PCI = true, fmt.Sprintf("0000:10:00.%d", 2+function)
			representor := standin.Port{LinkLayer: standin.Ethernet, NoGIDTable: true}
			devices = append(devices, virtual)
			if function > 0 {
				devices[0].Ports = append(devices[0].Ports, representor)
			}
		}
		return devices
	}},
}
