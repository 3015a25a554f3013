package bundle

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pairing"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// disguise replaces each name, address and GUID by a number that counts up, so that nothing of the original is left.
// Equal ones stay equal, those of one subnet stay in one, and a GID that is made from a MAC address still is.
type disguise struct {
	hostNames *regexp.Regexp
	numbers   map[string]int // by kind and original
	counts    map[string]int // by kind
	subnets   []netip.Prefix
}

func newDisguise(hostName string, system unix.Utsname) *disguise {
	var names []string
	for _, name := range []string{hostName, unix.ByteSliceToString(system.Nodename[:])} {
		short, _, _ := strings.Cut(name, ".")
		if short != "" {
			names = append(names, regexp.QuoteMeta(name), regexp.QuoteMeta(short))
		}
	}
	d := &disguise{numbers: map[string]int{}, counts: map[string]int{}}
	if names != nil {
		d.hostNames = regexp.MustCompile(`(?i)(^|[^[:alnum:]])(?:` + strings.Join(names, "|") + `)($|[^[:alnum:]])`)
	}
	return d
}

// number counts from 1 for each kind.
func (d *disguise) number(kind, original string) int {
	key := kind + " " + original
	if d.numbers[key] == 0 {
		d.counts[kind]++
		d.numbers[key] = d.counts[kind]
	}
	return d.numbers[key]
}

func (d *disguise) mac(original []byte) []byte {
	return binary.BigEndian.AppendUint32([]byte{2, 0}, uint32(d.number("mac", string(original))))
}

// guid also takes the lower half of a GID.
func (d *disguise) guid(original []byte) []byte {
	switch {
	case binary.BigEndian.Uint64(original) == 0:
		return original
	case original[3] == 0xff && original[4] == 0xfe:
		mac := d.mac([]byte{original[0] ^ 2, original[1], original[2], original[5], original[6], original[7]})
		return []byte{mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}
	}
	return binary.BigEndian.AppendUint32([]byte{2, 0, 0, 0}, uint32(d.number("guid", string(original))))
}

// subnetOf returns the port's subnet that has an address, or else its /24 or /64.
func (d *disguise) subnetOf(addr netip.Addr) netip.Prefix {
	if i := slices.IndexFunc(d.subnets, func(s netip.Prefix) bool { return s.Contains(addr) }); i >= 0 {
		return d.subnets[i]
	}
	return netip.PrefixFrom(addr, usualBits(addr)).Masked()
}

func usualBits(addr netip.Addr) int {
	if addr.Is4() {
		return 24
	}
	return 64
}

// address gives each subnet a /24 of the range for benchmarks, or a /64 of the local range.
func (d *disguise) address(original netip.Addr) netip.Addr {
	addr := original.Unmap().WithZone("")
	if raw := addr.As16(); addr.Is6() && addr.IsLinkLocalUnicast() && binary.BigEndian.Uint64(raw[:]) == 0xfe80<<48 {
		return netip.AddrFrom16([16]byte(slices.Concat(raw[:8], d.guid(raw[8:]))))
	}
	subnet := d.subnetOf(addr)
	network, member := d.number("subnet", subnet.String()), d.number("member of "+subnet.String(), addr.String())
	if addr.Is4() {
		return netip.AddrFrom4([4]byte{198, byte(18 + network>>8&1), byte(network), byte(member)})
	}
	raw := addr.As16()
	return netip.AddrFrom16([16]byte(slices.Concat([]byte{0xfd, 0, 0, 0, 0, 0, byte(network >> 8), byte(network)}, d.guid(raw[8:]))))
}

// hexRun finds a MAC address or a GUID in a name, as udev makes enx0002c9a1b2c0 and rocex0002c90300a1b2c0.
var hexRun = regexp.MustCompile(`[0-9a-f]{12,}`)

func (d *disguise) name(original string) string {
	name := hexRun.ReplaceAllStringFunc(original, func(digits string) string {
		return fmt.Sprintf("%0*x", len(digits), d.number("digits", digits))
	})
	if d.hostNames != nil {
		name = d.hostNames.ReplaceAllString(name, "${1}host${2}")
	}
	return name
}

// file disguises a file's text by what its path says that it is. Text that is not what it should be is dropped.
func (d *disguise) file(file, text string) string {
	digits, err := hex.DecodeString(strings.ReplaceAll(text, ":", ""))
	switch base := path.Base(file); {
	case strings.Contains(file, "counters"):
		return text
	case base == "node_desc" && text != "rxe":
		return "host"
	case base != "node_guid" && base != "sys_image_guid" && base != "address" && path.Base(path.Dir(file)) != "gids":
		return d.name(text)
	case err != nil:
	case len(digits) == 6:
		return net.HardwareAddr(d.mac(digits)).String()
	case len(digits) == 8:
		return inGroups(d.guid(digits))
	case len(digits) == 16:
		raw := d.address(netip.AddrFrom16([16]byte(digits))).As16()
		return inGroups(raw[:])
	case len(digits) == 20: // IP over InfiniBand has a QP number, and then the port's GID
		raw := d.address(netip.AddrFrom16([16]byte(digits[4:]))).As16()
		return net.HardwareAddr(slices.Concat(digits[:4], raw[:])).String()
	}
	return ""
}

// inGroups writes bytes as sysfs does.
func inGroups(raw []byte) string {
	var groups []string
	for group := range slices.Chunk(raw, 2) {
		groups = append(groups, hex.EncodeToString(group))
	}
	return strings.Join(groups, ":")
}

func (d *disguise) files(original map[string]string) map[string]string {
	files := make(map[string]string, len(original))
	for _, file := range slices.Sorted(maps.Keys(original)) {
		renamed := file
		if netdev, found := strings.CutPrefix(path.Dir(file), "device/net/"); found {
			renamed = path.Join("device/net", d.name(netdev), path.Base(file))
		}
		files[renamed] = d.file(file, original[file])
	}
	return files
}

// port also drops what the configuration and the peers have added.
func (d *disguise) port(p spec.Port) spec.Port {
	p.Device, p.Reach = d.name(p.Device), spec.Reach{}
	p.GIDs, p.Addresses = slices.Clone(p.GIDs), slices.Clone(p.Addresses)
	for i := range p.GIDs {
		p.GIDs[i].Addr = d.address(p.GIDs[i].Addr)
	}
	for i, own := range p.Addresses {
		p.Addresses[i] = netip.PrefixFrom(d.address(own.Addr()), max(own.Bits(), usualBits(own.Addr())))
	}
	place, one := p.Place, []spec.Port{p}
	pairing.NameRails(one, nil)
	p.Rail, p.RailConfigured = strings.Replace(one[0].Rail, "-0", fmt.Sprint("-", place), 1), false
	return p
}

func (d *disguise) bundle(b Bundle) Bundle {
	for _, device := range b.Devices {
		for _, p := range device.Ports {
			for _, own := range p.Addresses {
				d.subnets = append(d.subnets, own.Masked())
			}
		}
	}
	b.Kernel = d.name(b.Kernel)
	for i := range b.Devices {
		device := &b.Devices[i]
		device.Name = d.name(device.Name)
		for n, p := range device.Ports {
			device.Ports[n] = d.port(p)
		}
		device.Files = d.files(device.Files)
	}
	interfaces := make(map[string]Interface, len(b.Interfaces))
	for _, name := range slices.Sorted(maps.Keys(b.Interfaces)) {
		i := b.Interfaces[name]
		i.Files = d.files(i.Files)
		for n, lower := range i.Lower {
			i.Lower[n] = d.name(lower)
		}
		interfaces[d.name(name)] = i
	}
	b.Interfaces = interfaces
	return b
}
