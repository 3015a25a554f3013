package sysfs

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// Netdev is a network interface. A field is zero where sysfs does not tell,
// as for an interface in another network namespace.
type Netdev struct {
	Name  string
	MTU   int     // of IP packets, in bytes; the MTU of RDMA is smaller
	Speed float64 // bytes per second
}

// Netdev describes a network interface.
func (f FS) Netdev(name string) Netdev {
	dir := filepath.Join(f.root, "class/net", name)
	return Netdev{
		Name:  name,
		MTU:   positive(hint(dir + "/mtu")),
		Speed: float64(positive(hint(dir+"/speed"))) * 1e6 / 8,
	}
}

// LowerNetdevs lists the interfaces directly under a VLAN, bond or the like.
func (f FS) LowerNetdevs(name string) []string {
	var lower []string
	for _, entry := range new(Failures).list(filepath.Join(f.root, "class/net", name)) {
		if name, ok := strings.CutPrefix(entry, "lower_"); ok && validNetdev(name) {
			lower = append(lower, name)
		}
	}
	return lower
}

// EthernetNetdev names the interface of an Ethernet port, and is empty for any
// other port. It reads no file that asks the firmware.
func (f FS) EthernetNetdev(device string, port int) string {
	if LinkLayer(hint(f.portPath(device, port, "link_layer"))) != Ethernet {
		return ""
	}
	return f.netdevName(device, port, Ethernet)
}

func (f FS) netdevName(device string, port int, layer LinkLayer) string {
	if layer == Ethernet {
		// The first used GID slot names a bond, where the PCI device would name only one member.
		slot := func(index int) string { return hint(f.portPath(device, port, "gid_attrs/ndevs", fmt.Sprint(index))) }
		if name := slot(0); validNetdev(name) {
			return name
		}
		if name := hint(f.devicePath(device, "parent")); validNetdev(name) {
			return name
		}
		indexes := numbered(new(Failures).list(f.portPath(device, port, "gid_attrs/ndevs")))
		slices.Sort(indexes)
		for _, index := range indexes {
			if name := slot(index); validNetdev(name) {
				return name
			}
		}
	}
	// IPoIB partitions and switchdev representors share the port, under longer names.
	best := ""
	for _, name := range new(Failures).list(f.devicePath(device, "device/net")) {
		if validNetdev(name) && (best == "" || len(name) < len(best)) &&
			positive(hint(f.devicePath(device, "device/net", name, "dev_port"))) == port-1 {
			best = name
		}
	}
	return best
}

// validNetdev follows the kernel's rule for names, which also keeps a file's content from leading out of the tree.
func validNetdev(name string) bool {
	return name != "" && len(name) < 16 && name != "." && name != ".." &&
		!strings.ContainsAny(name, "/: \t\r\n\x00") && utf8.ValidString(name)
}
