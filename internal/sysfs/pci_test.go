package sysfs_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
)

// configuration has Advanced Error Reporting as its first extended capability, and ACS as its second.
func configuration(acsControl uint16) string {
	space := make([]byte, 4096)
	binary.LittleEndian.PutUint32(space[0x100:], 0x148<<20|1<<16|0x0001)
	binary.LittleEndian.PutUint32(space[0x148:], 1<<16|0x000d)
	binary.LittleEndian.PutUint16(space[0x14c:], 0x001f) // what the bridge is capable of
	binary.LittleEndian.PutUint16(space[0x14e:], acsControl)
	return string(space)
}

func TestTheBridgesAboveAnAdapter(t *testing.T) {
	const (
		root     = "devices/pci0000:00/0000:00:01.0"
		upstream = root + "/0000:01:00.0"
		slot     = upstream + "/0000:02:00.0"
	)
	tree := sysfstest.New(t, "class/infiniband/d/device -> ../../../"+slot+"/0000:03:00.0\n["+slot+"/0000:03:00.0]\n["+slot+"]\nmax_link_speed = 16.0 GT/s PCIe")
	tree.Write(root+"/config", configuration(0x001d))
	tree.Write(upstream+"/config", string(make([]byte, 256)))
	tree.Write(slot+"/config", configuration(0x0001))
	fs := sysfs.New(tree.Root)
	if got, known, err := fs.RedirectingBridges("d"); !slices.Equal(got, []string{"0000:00:01.0"}) || !known || err != nil {
		t.Errorf("got %v, %v and %v", got, known, err)
	}
	if _, known, err := fs.RedirectingBridges("soft"); known || err != nil {
		t.Errorf("a device without a bus: %v and %v", known, err)
	}
	if got := fs.SlotSpeed("d"); got != 16e9 {
		t.Errorf("the slot's speed is %g", got)
	}

	looped := []byte(configuration(0))
	binary.LittleEndian.PutUint32(looped[0x100:], 0x100<<20|0x0001)
	tree.Write(root+"/config", string(looped))
	if got, _, err := fs.RedirectingBridges("d"); got != nil || err != nil {
		t.Errorf("a list that leads back to itself: %v and %v", got, err)
	}
}
