package standin

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/bundle"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Replay adds the host that "doctor --bundle" has described: its sysfs files as they were, and devices that show verbs the same ports.
// Each adapter behaves as the profile of its driver does, or else as mlx5. All ports are on one network.
func (f *Fabric) Replay(name string, b bundle.Bundle) *Host {
	h := f.newHost(name)
	for name, netdev := range b.Interfaces {
		dir := filepath.Join("class", "net", name)
		for path, text := range netdev.Files {
			h.writeAttribute(dir, path, text)
		}
		for _, lower := range netdev.Lower {
			h.writeLink(filepath.Join(dir, "lower_"+lower), "../"+lower)
		}
	}
	for _, d := range b.Devices {
		h.AddDevice(replayed(d))
	}
	return h
}

var profilesByDriver = map[string]func() Device{"bnxt_en": BNXT, "ice": IRDMA, "idpf": IRDMA, "hns3": HNS, "ionic": Ionic, "efa": EFA}

func replayed(from bundle.Device) Device {
	d := MLX5RoCE()
	if profile := profilesByDriver[from.Driver]; profile != nil {
		d = profile()
	}
	d.Name, d.PCI, d.Driver, d.VirtualFunction, d.Files = from.Name, from.PCIAddress, from.Driver, from.VirtualFunction, from.Files
	d.NoVerbs, d.NoProvider, d.NUMANode, d.Ports = !from.Verbs, from.Verbs && len(from.Ports) == 0, -1, nil
	for _, p := range from.Ports {
		if from.Files["hca_type"] == "" {
			_, _ = fmt.Sscanf(p.Model, "%x:%x", &d.VendorID, &d.PartID) // the model is then the two IDs
		}
		d.IWARP = p.LinkLayer == spec.IWARP
		for len(d.Ports) < p.Number-1 { // it was excluded
			d.Ports = append(d.Ports, Port{NoGIDTable: true, State: Down})
		}
		d.Ports = append(d.Ports, replayedPort(p, strings.HasPrefix(from.Files[fmt.Sprintf("ports/%d/phys_state", p.Number)], "3")))
	}
	if d.Ports == nil {
		d.Ports = []Port{{NoGIDTable: true, State: Down}}
	}
	return d
}

func replayedPort(from spec.Port, disabled bool) Port {
	p := Port{
		LinkLayer: map[spec.LinkLayer]LinkLayer{spec.InfiniBand: InfiniBand, spec.RoCE: Ethernet, spec.IWARP: Ethernet}[from.LinkLayer],
		State:     cmp.Or(map[spec.PortState]PortState{spec.StateInit: Init, spec.StateArmed: Armed, spec.StateActive: Active}[from.State], Down),
		LID:       from.LID, NoLID: from.LID == 0, SMLID: from.SMLID, Disabled: disabled, GRHRequired: from.GRHRequired, MTU: int(from.MTU),
		Rate: Rate(from.Rate * 8), NoGIDTable: from.LeftOut == spec.NoRDMA, PKeys: from.PKeys[:min(len(from.PKeys), maxPKeys)], GIDs: map[int]GID{},
	}
	if _, trains := train(p.Rate); !trains {
		p.Rate = 2500 * Mbit // as the kernel shows a rate that it does not know. The files have the true one.
	}
	for _, gid := range from.GIDs {
		address := netip.PrefixFrom(gid.Addr, map[bool]int{true: 24, false: 64}[gid.Addr.Is4()])
		if i := slices.IndexFunc(from.Addresses, func(own netip.Prefix) bool { return own.Addr() == gid.Addr }); i >= 0 {
			address = from.Addresses[i]
		}
		p.GIDs[gid.Index] = GID{Address: address, Type: map[spec.GIDType]GIDType{spec.GIDRoCEv1: RoCEv1, spec.GIDRoCEv2: RoCEv2}[gid.Type]}
	}
	if from.LeftOut == spec.OtherNamespace {
		const noInterface = 1 << 30
		p.GIDs[0] = GID{Address: netip.MustParsePrefix("fe80::1/64"), Type: RoCEv2, IfIndex: noInterface}
	}
	return p
}
