package verbs_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

type table = map[int]standin.GID

func roce(gids table) standin.Device {
	return with(standin.MLX5RoCE(), func(p *standin.Port) { p.GIDs, p.GIDSlots = gids, 256 })
}

func infiniBand(edit func(*standin.Port)) standin.Device { return with(standin.MLX5InfiniBand(), edit) }

func TestGIDsAreChosenByTypeAndAddress(t *testing.T) {
	v1, v2 := standin.V1, standin.V2
	usual := func(host string) table {
		return table{0: v1("fe80::" + host + "/64"), 1: v2("fe80::" + host + "/64"), 2: v1("198.18.1." + host + "/24"), 3: v2("198.18.1." + host + "/24")}
	}
	for name, c := range map[string]struct {
		a, b table
		want [2]int
	}{
		"IPv4 v2":   {usual("1"), usual("2"), [2]int{3, 3}},
		"IPv6 only": {table{0: v2("fe80::1/64"), 1: v2("fd00::1/64")}, table{0: v2("fe80::2/64"), 1: v2("fd00::2/64")}, [2]int{1, 1}},
		"the shared subnet": {table{1: v2("198.18.7.1/24"), 3: v2("198.18.1.1/24")},
			table{3: v2("198.18.9.2/24"), 7: v2("198.18.1.2/24")}, [2]int{3, 7}},
		"a sparse table":  {table{10: v1("198.18.1.1/24"), 11: v2("198.18.1.1/24")}, table{200: v2("198.18.1.2/24")}, [2]int{11, 200}},
		"across a router": {table{0: v2("fe80::1/64"), 1: v2("198.18.1.1/24")}, table{0: v2("fe80::2/64"), 1: v2("198.18.2.2/24")}, [2]int{1, 1}},
		"v1 at both ends": {table{2: v1("198.18.1.1/24")}, table{0: v1("198.18.1.2/24")}, [2]int{2, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			bn := newBench(t, roce(c.a), roce(c.b))
			r, a, b := bn.record(t, "-n 5")
			rig.Equal(t, "the QPs' indices", [2]int{a.QPs[0].Path.GIDIndex, b.QPs[0].Path.GIDIndex}, c.want)
			rig.Equal(t, "the result's indices", [2]int{r.GID.Index, r.PeerGID.Index}, c.want)

			reads := bn.b.Calls(standin.QueryGID, standin.QueryGIDEx, standin.QueryGIDTable)
			bn.probe(t, "-c ud -n 5").Passed(t)
			bn.probe(t, "--test ping -n 2").Passed(t)
			rig.Equal(t, "the daemon's reads of the table", bn.b.Calls(standin.QueryGID, standin.QueryGIDEx, standin.QueryGIDTable), reads)
		})
	}

	bn := newBench(t, roce(usual("1")), roce(table{0: v1("198.18.1.2/24")}))
	bn.probe(t, "").Failed(t, spec.NoPath, spec.SidePath, "roce_v1")
	rig.Equal(t, "the QPs made", len(bn.a.Records().QPs)+len(bn.b.Records().QPs), 0)
}

func TestInfiniBandIsAddressedByLID(t *testing.T) {
	bn := newBench(t, infiniBand(func(p *standin.Port) { p.LID = 17 }), infiniBand(func(p *standin.Port) { p.LID = 42 }))
	_, a, b := bn.record(t, "-n 5")
	rig.Equal(t, "the paths", [2]standin.Path{a.QPs[0].Path, b.QPs[0].Path},
		[2]standin.Path{{Port: 1, DLID: 42, DGID: a.QPs[0].Path.DGID}, {Port: 1, DLID: 17, DGID: b.QPs[0].Path.DGID}})

	bn = newBench(t, standin.MLX5InfiniBand(), infiniBand(func(p *standin.Port) { p.GRHRequired = true }))
	_, a, b = bn.record(t, "-c ud -n 5")
	rig.Equal(t, "the header at both ends", a.AHs[0].Path.Global && b.AHs[0].Path.Global, true)
}

func TestAMissingSubnetManagerIsNamedOnInfiniBandOnly(t *testing.T) {
	const question = "subnet manager"
	newBench(t, standin.MLX5InfiniBand(), infiniBand(func(p *standin.Port) { p.State = standin.Init })).probe(t, "").Failed(t, spec.PortDown, spec.SidePeer, question)
	newBench(t, infiniBand(func(p *standin.Port) { p.NoLID = true }), standin.MLX5InfiniBand()).probe(t, "").Failed(t, spec.NoPath, spec.SideLocal, question)
	r := newBench(t, standin.MLX5RoCE(), with(standin.MLX5RoCE(), func(p *standin.Port) { p.State = standin.Down })).probe(t, "")
	r.Failed(t, spec.PortDown, spec.SidePeer)
	rig.Equal(t, "whether RoCE asks too", strings.Contains(r.Advice, question), false)
}

func TestPartitionsAreFoundByValue(t *testing.T) {
	keys := func(keys ...uint16) standin.Device { return infiniBand(func(p *standin.Port) { p.PKeys = keys }) }
	bn := newBench(t, keys(0x7fff, 0x8042), keys(0x7fff, 0x8007, 0x8042))
	for _, flags := range []string{"--pkey 0x8042", "--pkey 0x42 -c ud", "--pkey 0x8042 --test ping", ""} { // two limited members cannot talk
		_, a, b := bn.record(t, flags+" -n 4")
		rig.Equal(t, flags+": the indices", [2]int{a.QPs[0].PKeyIndex, b.QPs[0].PKeyIndex}, [2]int{1, 2})
	}
	bn.probe(t, "--pkey 0x8007").Failed(t, spec.NoPath, spec.SidePath, "0x8007")
}

func TestTheSmallerMTUIsUsedAndTheMismatchReported(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), with(standin.MLX5RoCE(), func(p *standin.Port) { p.MTU = 1024 }))
	r, a, b := bn.record(t, "--test write_bw -n 20 --verify")
	rig.Equal(t, "the MTUs", [3]int{a.QPs[0].MTU, b.QPs[0].MTU, int(r.MTU)}, [3]int{1024, 1024, 1024})
	rig.Equal(t, "the note", strings.Contains(fmt.Sprint(r.Notes), "4KiB here and 1KiB"), true)
}

func TestRailsArePairedWhateverTheirDevicesAreCalled(t *testing.T) {
	order := []int{5, 2, 7, 0, 3, 6, 1, 4}
	for name, c := range map[string]struct {
		rail   func(host, rail, place int) standin.Device
		config func(host int) string
	}{
		"by subnet": {rail: func(host, rail, _ int) standin.Device {
			return with(standin.MLX5RoCE(), func(p *standin.Port) { p.Address = netip.MustParsePrefix(fmt.Sprintf("198.18.%d.%d/24", rail, host)) })
		}},
		"by InfiniBand prefix": {rail: func(_, rail, _ int) standin.Device {
			return infiniBand(func(p *standin.Port) { p.Address = netip.MustParsePrefix(fmt.Sprintf("fec0:%d::/64", rail)) })
		}},
		"by PCI order": {rail: func(_, rail, _ int) standin.Device {
			d := standin.MLX5InfiniBand()
			d.PCI = fmt.Sprintf("0000:%02x:00.0", 0x10+rail)
			return d
		}},
		"by configuration": {rail: func(int, int, int) standin.Device { return standin.MLX5InfiniBand() }, config: func(host int) string {
			text := "rails:\n"
			for place, rail := range order {
				text += fmt.Sprintf("  r%d: {devices: [mlx5_%d]}\n", rail, map[int]int{1: rail, 2: place}[host])
			}
			return text
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var a, b []standin.Device
			for place, rail := range order {
				a, b = append(a, c.rail(1, place, place)), append(b, c.rail(2, rail, place))
				a[place].Ports[0].Network, b[place].Ports[0].Network = fmt.Sprint(place), fmt.Sprint(rail)
			}
			config := c.config
			if config == nil {
				config = func(int) string { return "" }
			}
			bn := newBenchOn(t, standin.Options{}, a, b, config(1))
			bn.daemon = serve(t, bn.b, "", config(2))
			all := results(t, bn.launch(t, "--device all -n 5"))
			rig.Equal(t, "the results", len(all), 8)
			for _, r := range all {
				var place int
				_, _ = fmt.Sscanf(r.Passed(t).PeerDevice, "mlx5_%d", &place)
				rig.Equal(t, "the partner of the peer's "+r.PeerDevice, r.Device, fmt.Sprint("mlx5_", order[place]))
			}
		})
	}
}

func TestAClassByteIsNoDSCP(t *testing.T) {
	p := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE()).launch(t, "--dscp 106")
	rig.Equal(t, "the exit code", p.Wait(), 2)
	rig.Equal(t, "the hint", strings.Contains(p.Output(), "traffic class byte. For that, use a dscp of 26"), true)
}
