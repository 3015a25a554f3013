package sysfs

import (
	"slices"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
)

func TestPhysical(t *testing.T) {
	fs := New(sysfstest.New(t, `
		[class/net]
		bond0.5/lower_bond0 -> ../bond0
		bond0/lower_eth1 -> ../eth1
		bond0/lower_eth0 -> ../eth0
		eth0/upper_bond0 -> ../bond0
		br0/lower_bond0.5 -> ../bond0.5
		br0/lower_bond0 -> ../bond0
		loop/lower_loop -> ../loop
	`).Root)
	for netdev, want := range map[string][]string{"eth0": {"eth0"}, "bond0.5": {"eth0", "eth1"}, "br0": {"eth0", "eth1"}, "loop": nil} {
		if got := fs.Physical(netdev); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", netdev, got, want)
		}
	}
}

func bond(t *testing.T) (sysfstest.Tree, FS) {
	tree := sysfstest.New(t, `
		[class/net]
		bond0/lower_eth0 -> ../eth0
		bond0/lower_eth1 -> ../eth1
		bond0/speed = 200000
		bond0/carrier_changes = 1
		eth0/speed = 100000
		eth0/carrier_changes = 1
		eth1/speed = 100000
		eth1/carrier_changes = 1`)
	return tree, New(tree.Root)
}

func TestASpeedIsReadAgainOnlyWhenALinkChanges(t *testing.T) {
	tree, fs := bond(t)
	check(t, Netdev{Name: "bond0", Speed: 25e9, BondLinks: 2}, fs.Netdev("bond0"), nil)
	tree.Add("[class/net]\nbond0/speed = 100000\neth1/speed = -1")
	check(t, Netdev{Name: "bond0", Speed: 25e9, BondLinks: 2}, fs.Netdev("bond0"), nil)
	tree.Add("class/net/eth1/carrier_changes = 2") // the bond's own carrier stays
	check(t, Netdev{Name: "bond0", Speed: 12.5e9}, fs.Netdev("bond0"), nil)
}

func TestAnActiveBackupBondIsOneLink(t *testing.T) {
	tree, fs := bond(t)
	tree.Add("class/net/bond0/speed = 100000")
	check(t, 0, fs.Netdev("bond0").BondLinks, nil)
}

func TestAnInterfaceOfAnotherNamespaceIsNotTakenForOursOfThatName(t *testing.T) {
	tree := sysfstest.New(t, `
		class/net/eth0/address = 02:00:00:00:00:01
		[class/infiniband/d/ports/1]
		link_layer = Ethernet
		gid_attrs/ndevs/0 = eth0
		gids/0 = fe80:0000:0000:0000:0000:00ff:fe00:0001`)
	check(t, "eth0", New(tree.Root).EthernetNetdev("d", 1), nil)
	tree.Add("class/net/eth0/address = 02:00:00:00:00:02")
	check(t, "", New(tree.Root).EthernetNetdev("d", 1), nil)
}
