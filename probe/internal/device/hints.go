//go:build cgo

package device

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/netif"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// What verbs does not tell comes from sysfs and the network interfaces. All of it may be missing.

// readNumber reads the first word of a file.
func readNumber(path ...string) (float64, bool) {
	text, _ := os.ReadFile(filepath.Join(path...))
	word, _, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
	number, err := strconv.ParseFloat(word, 64)
	return number, err == nil
}

// pciAddress is empty for a software device.
func pciAddress(dir string) string {
	target, err := os.Readlink(filepath.Join(dir, "device"))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

func numaNode(dir string) int {
	if node, ok := readNumber(dir, "device", "numa_node"); ok && node >= 0 {
		return int(node)
	}
	return loop.AnyNode
}

func portDir(dir string, number int) string { return filepath.Join(dir, "ports", strconv.Itoa(number)) }

// portRate returns bytes per second, or 0. On Ethernet, verbs gives only the nearest InfiniBand
// rate, and makes one up for an interface that does not know its speed. For InfiniBand, sysfs knows
// speeds that are newer than the library's structs.
func portRate(dir string, attr ibverbs.PortAttr, netdevs []net.Interface) float64 {
	if attr.Ethernet && len(netdevs) > 0 {
		if mbits, ok := readNumber("/sys/class/net", netdevs[0].Name, "speed"); ok {
			return max(0, mbits) * 1e6 / 8
		}
	}
	const madeUp = 2.5 // also seen while the interface is going down, or has no GID yet
	gbits, ok := readNumber(dir, "rate")
	if !ok || gbits <= 0 {
		gbits = attr.Gbits
	}
	if attr.Ethernet && gbits == madeUp {
		return 0
	}
	return gbits * 1e9 / 8
}

// netdevsOf returns the interfaces that a port's GIDs belong to. One of IP over InfiniBand has the
// port's GUID at the end of its hardware address.
func netdevsOf(gids []ibverbs.GID) []net.Interface {
	const ipoibAddress = 20
	all, _ := net.Interfaces()
	return slices.DeleteFunc(all, func(netdev net.Interface) bool {
		return netdev.Flags&net.FlagLoopback != 0 || !slices.ContainsFunc(gids, func(g ibverbs.GID) bool {
			return g.Interface == netdev.Index || (len(netdev.HardwareAddr) == ipoibAddress && bytes.HasSuffix(netdev.HardwareAddr, g.Raw[8:]))
		})
	})
}

// addressesOf returns a port's IP addresses. A RoCE address whose interface cannot be seen is taken
// to be in a /24 or /64.
func addressesOf(p spec.Port, netdevs []net.Interface) []netip.Prefix {
	var prefixes []netip.Prefix
	all, _ := netif.Addresses()
	for _, netdev := range netdevs {
		for _, own := range all {
			if own.Interface == netdev.Index {
				prefixes = append(prefixes, own.Prefix)
			}
		}
	}
	for _, gid := range p.GIDs {
		if p.LinkLayer == spec.RoCE && !slices.ContainsFunc(prefixes, func(own netip.Prefix) bool { return own.Addr() == gid.Addr }) {
			bits := 64
			if gid.Addr.Is4() {
				bits = 24
			}
			prefixes = append(prefixes, netip.PrefixFrom(gid.Addr, bits))
		}
	}
	return slices.DeleteFunc(prefixes, func(own netip.Prefix) bool { return own.Addr().Is6() && own.Addr().IsLinkLocalUnicast() })
}
