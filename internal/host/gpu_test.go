package host_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
)

// Each device is its path below /sys/devices, and its NUMA node.
func TestEachAdapterFindsItsNearestGPU(t *testing.T) {
	const sw1, sw2 = "pci0000:10/0000:10:01.0/0000:11:00.0/", "pci0000:90/0000:90:01.0/0000:91:00.0/"
	for name, c := range map[string]struct{ adapters, gpus, want []string }{
		"two of each on one switch, and a pair on another": {
			[]string{sw1 + "0000:12:00.0/0000:13:00.0 0", sw1 + "0000:12:01.0/0000:14:00.0 0", sw2 + "0000:92:00.0/0000:93:00.0 1"},
			[]string{sw1 + "0000:12:02.0/0000:15:00.0 0", sw1 + "0000:12:03.0/0000:16:00.0 0", sw2 + "0000:92:01.0/0000:94:00.0 1"},
			[]string{"{0000:15:00.0 pcie_switch}", "{0000:16:00.0 pcie_switch}", "{0000:94:00.0 pcie_switch}"}},
		"no switch in common": {
			[]string{"pci0000:90/0000:90:02.0/0000:95:00.0 1", "pci0000:a0/0000:a0:02.0/0000:a1:00.0 2"},
			[]string{sw1 + "0000:12:02.0/0000:15:00.0 0", sw2 + "0000:92:01.0/0000:94:00.0 1"},
			[]string{"{0000:94:00.0 processor}", "{0000:15:00.0 other_numa_node}"}},
		"a virtual machine": {
			[]string{"pci0101:00/0101:00:00.0 -1", "pci0102:00/0102:00:00.0 -1"},
			[]string{"pci0001:00/0001:00:00.0 -1", "pci0002:00/0002:00:00.0 -1"},
			[]string{"{0001:00:00.0 }", "{0002:00:00.0 }"}},
	} {
		var text strings.Builder
		device := func(described, vendor, class string) (path string) {
			path, node, _ := strings.Cut(described, " ")
			fmt.Fprintf(&text, "[devices/%s]\nnuma_node = %s\nvendor = %s\nclass = %s\n", path, node, vendor, class)
			fmt.Fprintf(&text, "[bus/pci/devices]\n%s -> ../../../devices/%s\n", path[strings.LastIndex(path, "/")+1:], path)
			return path
		}
		for i, adapter := range c.adapters {
			path := device(adapter, "0x15b3", "0x020700")
			fmt.Fprintf(&text, "[class/infiniband/mlx5_%d]\ndevice -> ../../../devices/%s\n", i, path)
		}
		for _, gpu := range c.gpus {
			device(gpu, "0x10de", "0x030200")
		}
		device(sw1+"0000:12:04.0/0000:10:00.0 0", "0x10de", "0x068000") // an NVSwitch
		inventory := host.New(sysfstest.New(t, text.String()).Root, 0)
		for i, want := range c.want {
			if got := inventory.GPUs(fmt.Sprint("mlx5_", i)); len(got) != len(c.gpus) || fmt.Sprint(got[0]) != want {
				t.Errorf("%s: mlx5_%d has %v, want %s first", name, i, got, want)
			}
		}
	}
}
