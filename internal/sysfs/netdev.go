package sysfs

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// Netdev is a network interface. A field is zero where sysfs does not tell,
// as for an interface in another network namespace.
type Netdev struct {
	Name  string
	MTU   int     // of IP packets, in bytes; the MTU of RDMA is smaller
	Speed float64 // bytes per second
	// BondLinks counts the links whose speeds add up to Speed. It is 0 for an interface with one.
	BondLinks int
}

// Netdev describes a network interface.
func (f FS) Netdev(name string) Netdev {
	n := Netdev{Name: name, MTU: positive(hint(f.netdevPath(name, "mtu"))), Speed: f.speed(name)}
	var speeds []float64
	for _, member := range f.bottom(name) {
		if speed := f.speed(member); speed > 0 {
			speeds = append(speeds, speed)
		}
	}
	// An active-backup bond has the speed of one link.
	if len(speeds) > 1 && n.Speed > slices.Max(speeds) {
		n.BondLinks = len(speeds)
	}
	return n
}

func (f FS) netdevPath(name, file string) string {
	return filepath.Join(f.root, "class/net", name, file)
}

// bottom returns the interfaces under any VLANs and bonds, or none for an interface that has nothing under it.
func (f FS) bottom(name string) []string {
	return slices.DeleteFunc(f.Physical(name), func(other string) bool { return other == name })
}

// Physical returns the interfaces at the bottom of any VLANs and bonds under
// netdev, each once and sorted. One with nothing under it is its own.
func (f FS) Physical(netdev string) []string {
	var bottom []string
	seen := map[string]bool{}
	for queue := []string{netdev}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if seen[name] {
			continue
		}
		seen[name] = true
		lower := f.LowerNetdevs(name)
		if len(lower) == 0 {
			bottom = append(bottom, name)
		}
		queue = append(queue, lower...)
	}
	slices.Sort(bottom)
	return bottom
}

// LinkStamp changes whenever an interface's MTU does, or its link or that of a bond's member goes down or up.
// It is empty where sysfs does not tell. Unlike a read of the speed, it takes no lock in the kernel.
func (f FS) LinkStamp(name string) string {
	if name == "" || hint(f.netdevPath(name, "carrier_changes")) == "" {
		return ""
	}
	var parts []string
	for _, netdev := range append(f.bottom(name), name) {
		for _, file := range []string{"ifindex", "mtu", "carrier_changes"} {
			parts = append(parts, hint(f.netdevPath(netdev, file)))
		}
	}
	return strings.Join(parts, " ")
}

// speedCache spares the kernel's rtnl lock, which each read of a speed takes and which all changes to the network wait for.
type speedCache struct {
	mu   sync.Mutex
	read map[string]speedRead
}

type speedRead struct {
	stamp          string
	at             time.Time
	bytesPerSecond float64
}

// speed is read again when the link has changed, and otherwise now and then.
func (f FS) speed(name string) float64 {
	const life = 10 * time.Minute
	stamp := f.LinkStamp(name)
	f.speeds.mu.Lock()
	maps.DeleteFunc(f.speeds.read, func(_ string, r speedRead) bool { return time.Since(r.at) > life })
	cached, found := f.speeds.read[name]
	f.speeds.mu.Unlock()
	if found && cached.stamp == stamp {
		return cached.bytesPerSecond
	}
	speed := float64(positive(hint(f.netdevPath(name, "speed")))) * 1e6 / 8
	// A driver may raise the carrier a moment before it knows the speed.
	if stamp != "" && speed > 0 {
		f.speeds.mu.Lock()
		f.speeds.read[name] = speedRead{stamp, time.Now(), speed}
		f.speeds.mu.Unlock()
	}
	return speed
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
		slot := func(index int) string {
			name := hint(f.portPath(device, port, "gid_attrs/ndevs", fmt.Sprint(index)))
			if validNetdev(name) && f.foreign(hint(f.portPath(device, port, "gids", fmt.Sprint(index))), name) {
				return ""
			}
			return name
		}
		if name := slot(0); validNetdev(name) {
			return name
		}
		if validNetdev(hint(f.portPath(device, port, "gid_attrs/ndevs/0"))) {
			return "" // the port's own interface is in another namespace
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

// foreign reports whether a GID is made from another MAC address than the interface of that name has here.
// The table also lists other network namespaces' GIDs, under the names that their interfaces have there.
func (f FS) foreign(gid, netdev string) bool {
	addr, errGID := netip.ParseAddr(gid)
	mac, errMAC := net.ParseMAC(hint(f.netdevPath(netdev, "address")))
	if errGID != nil || errMAC != nil || !addr.IsLinkLocalUnicast() || addr.As16()[11] != 0xff || addr.As16()[12] != 0xfe {
		return false
	}
	return addr != DefaultGID(mac)
}

// DefaultGID returns the link-local GID that the kernel makes from an interface's MAC address, even with IPv6 turned off.
func DefaultGID(mac net.HardwareAddr) netip.Addr {
	if len(mac) != 6 {
		return netip.Addr{}
	}
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
}

// validNetdev follows the kernel's rule for names, which also keeps a file's content from leading out of the tree.
func validNetdev(name string) bool {
	return name != "" && len(name) < 16 && name != "." && name != ".." &&
		!strings.ContainsAny(name, "/: \t\r\n\x00") && utf8.ValidString(name)
}
