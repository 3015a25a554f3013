package standin

import "fmt"

// The profiles of whole hosts follow public reports of their shape. Each rail is a Network of its own, named rail0 and so on.

// OnRail returns a device whose first port is cabled to that rail.
func OnRail(d Device, rail int) Device {
	d.Ports[0].Network = fmt.Sprint("rail", rail)
	return d
}

func at(d Device, bus, function int, model string) Device {
	d.PCI, d.Model = fmt.Sprintf("0000:%02x:00.%d", bus, function), model
	return d
}

// DGXH100 has eight compute rails. Between them lie two adapters with two ports each: one for storage, and one that is not cabled.
func DGXH100() (devices []Device) {
	for rail := range 8 {
		bus := 0x18 + 0x18*rail
		devices = append(devices, at(OnRail(MLX5InfiniBand(), rail), bus, 0, "MT4129"))
		if rail%4 == 0 {
			storage, spare := MLX5InfiniBand(), MLX5InfiniBand()
			storage.Ports[0].Network, storage.Ports[0].Rate, spare.Ports[0].State = "storage", 200*Gbit, Down
			devices = append(devices, at(storage, bus+0x10, 0, "MT4129"), at(spare, bus+0x10, 1, "MT4129"))
		}
	}
	return devices
}

// HGXB200 starts with the four NVSwitch management ports. They are active, on a subnet that the host manages
// for itself, and have the same LIDs on every host. The mark in their VPD, which only root may read, is left out.
func HGXB200(rails int) (devices []Device) {
	for function := range 4 {
		d := MLX5InfiniBand()
		d.Ports[0] = Port{LinkLayer: InfiniBand, Network: Private, LID: 0xb001 + uint16(function), SMLID: 0xb001, Rate: 100 * Gbit, MTU: 512}
		devices = append(devices, at(d, 0x05, function, "MT4129"))
	}
	for rail := range rails {
		devices = append(devices, at(OnRail(MLX5InfiniBand(), rail), 0x18+0x18*rail, 0, "MT4129"))
	}
	return devices
}

// ConnectX8 is one adapter with twelve ports: four planes, and eight that are disabled for good. Beside it is its device for subnet management.
func ConnectX8() []Device {
	d := at(MLX5InfiniBand(), 0x18, 0, "MT4131")
	d.Ports = nil
	for port := range 12 {
		if port < 4 {
			d.Ports = append(d.Ports, Port{LinkLayer: InfiniBand, Network: fmt.Sprint("rail", port), Rate: 200 * Gbit})
		} else {
			d.Ports = append(d.Ports, Port{LinkLayer: InfiniBand, State: Down, Disabled: true})
		}
	}
	smi := at(MLX5InfiniBand(), 0x18, 0, "MT4131")
	smi.Name, smi.NoVerbs, smi.Ports[0].State = "smi1", true, Init
	return []Device{d, smi}
}

// Bond is a ConnectX adapter whose two Ethernet links of 200 Gbit/s are one RDMA port.
func Bond() Device {
	d := MLX5RoCE()
	d.Prefix, d.Ports[0].Netdev, d.Ports[0].Bond, d.Ports[0].Rate = "mlx5_bond_", "bond0", 2, 400*Gbit
	return d
}

// Pollara has one of AMD's adapters for each rail.
func Pollara(rails int) (devices []Device) {
	for rail := range rails {
		devices = append(devices, OnRail(Ionic(), rail))
	}
	return devices
}
