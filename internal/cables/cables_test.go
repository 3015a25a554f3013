package cables

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/inventory"
	"github.com/fabric-exporter/fabric_exporter/internal/nic"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var (
	devices = []string{"bond", "ib"}
	bond    = spec.PortID{Device: "bond", Number: 1}
)

func newTree(t *testing.T) sysfstest.Tree {
	tree := sysfstest.New(t, `
		class/infiniband/bond/device -> ../../../devices/0000:10:00.0
		[devices/0000:10:00.0/hwmon/hwmon3]
		temp1_label = asic
		temp1_input = 61000
		temp2_label = Module0
		temp2_input = 48000
		temp2_crit = 75000
		[class/infiniband/bond]
		hca_type = MT4129
		fw_ver = 28.41.1000
		ports/1/state = 4: ACTIVE
		ports/1/link_layer = Ethernet
		ports/1/gid_attrs/ndevs/0 = bond0
		ports/1/counters/symbol_error = 0
		[class/net/bond0]
		mtu = 9000
		lower_eth0 -> ../eth0
		lower_eth1 -> ../eth1
		[class/infiniband/ib/ports/1]
		state = 2: INIT
		phys_state = 5: LinkUp
		link_layer = InfiniBand
		lid = 0x1f
		gids/0 = fe80:0000:0000:0000:0002:c903:00a1:b2c1
		counters/symbol_error = 12
		counters/link_downed = 255`)
	tree.Write("devices/0000:10:00.0/aer_dev_correctable", "RxErr 2\nBadTLP 5\nTOTAL_ERR_COR 6\n")
	return tree
}

func TestThePhysicalLayerIsRead(t *testing.T) {
	members := map[string]Ethernet{
		"eth0": {FEC: nic.FEC{Mode: "rs", UncorrectableBlocks: new(1200.0), CorrectedBlocks: new(1.0)}, Errors: nic.Errors{CRC: new(1.0), CorrectedBits: new(50.0)},
			PFC: nic.PFC{Known: true, Lossless: []int{3}}},
		"eth1": {FEC: nic.FEC{Mode: "rs", UncorrectableBlocks: new(4.0), CorrectedBits: new(7.0)}, Errors: nic.Errors{CRC: new(2.0)}, PFC: nic.PFC{Known: true}},
	}
	monitor := fabric.NewMonitor()
	meter := Meter{host.New(newTree(t).Root, time.Minute), func(netdev string) Ethernet { return members[netdev] }}
	if err := meter.Read(t.Context(), monitor, devices, nil); err != nil {
		t.Fatal(err)
	}
	links := monitor.Links(time.Now())
	want := []fabric.Physical{{
		Settings: fabric.Settings{Model: "MT4129", Firmware: "28.41.1000", MTU: 9000, PFC: "3 and off", DSCP: "none"},
		FEC:      "rs", CorrectedBits: new(57.0), Temperature: new(48.0),
		Totals: fabric.Errors{fabric.UncorrectableBlocks: 1204, fabric.CRCErrors: 3, fabric.PCIeCorrectable: 6},
	}, {GUID: "0x0002c90300a1b2c1", LID: 31, Totals: fabric.Errors{fabric.SymbolErrors: 12}}}
	if diff := cmp.Diff(want, []fabric.Physical{links[0].Physical, links[1].Physical}); diff != "" || links[1].DownReason != "no_subnet_manager" {
		t.Errorf("down for %q (-want +got):\n%s", links[1].DownReason, diff)
	}
}

func TestASlowReadHoldsUpNoOther(t *testing.T) {
	release, monitor := make(chan struct{}), fabric.NewMonitor()
	defer close(release)
	h := host.New(newTree(t).Root, time.Second)
	meter := Meter{h, func(string) Ethernet { <-release; return Ethernet{} }}
	for range 2 {
		if err := meter.Read(t.Context(), monitor, devices, nil); !errors.Is(err, host.ErrStuck) {
			t.Fatalf("got %v", err)
		}
	}
	started := make(chan struct{})
	host.Start(h, host.Job{Device: "bond", What: "a scrape"}, func(func(int)) { close(started) })
	select {
	case <-started:
	case <-time.After(time.Minute):
		t.Error("the device counts as stuck")
	}
	if links := monitor.Links(time.Now()); len(links) != 1 || links[0].Device != "ib" {
		t.Errorf("the links are %+v", links)
	}
}

func TestFilesThatBreakOrAge(t *testing.T) {
	tree, now := newTree(t), time.Now()
	w := Wirer{Host: host.New(tree.Root, time.Minute), HostName: "gpu1", InventoryFile: filepath.Join(tree.Root, "inventory.json")}
	look := func(after time.Duration) Wired {
		return w.Look(t.Context(), []string{filepath.Join(tree.Root, "map.csv")}, devices, []string{"ib"}, now.Add(after))
	}
	if got := look(0); !strings.Contains(got.Sources.MapError, "no such file") || len(got.Wiring) != 1 {
		t.Errorf("without files: %+v", got)
	}
	tree.Write("map.csv", "host,device,switch,switch_port\ngpu1,eth0,leaf-1,7\ngpu1,eth1,leaf-2,7\n")
	seen := inventory.Port{PortID: bond, Wiring: fabric.Wiring{Neighbours: []fabric.Neighbour{{Switch: "leaf-1"}}}}
	if err := (inventory.File{Version: 1, Time: now, Expires: now.Add(time.Hour), Ports: []inventory.Port{seen}}).Write(w.InventoryFile); err != nil {
		t.Fatal(err)
	}
	if got := look(0); got.Err() != nil || len(got.Wiring[bond].Declared) != 2 || len(got.Wiring[bond].Neighbours) != 1 {
		t.Errorf("with both: %+v", got)
	}
	tree.Write("map.csv", "")
	got := look(2 * time.Hour)
	if len(got.Wiring[bond].Declared) != 2 || got.Sources.MapError == "" {
		t.Errorf("while the map is half written: %+v", got)
	}
	if got.Wiring[bond].Neighbours != nil || !got.Sources.InventoryStale || !got.Sources.InventoryTime.Equal(now) {
		t.Errorf("once the inventory is stale: %+v", got)
	}
}
