package standin

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// As in the kernel, class/infiniband/NAME links to a folder below the PCI device's.

func (a *Adapter) sysfs() string {
	return filepath.Join(a.host.Sysfs(), "class", "infiniband", a.Name())
}

func (a *Adapter) pciDir() string { return pciPath(a.device.Bridges, a.device.PCI) }

func (a *Adapter) deviceDir() string { return filepath.Join(a.pciDir(), "infiniband", a.Name()) }

// writeAttribute replaces a file whole, because a reader of sysfs never sees half a value.
func (h *Host) writeAttribute(dir, name, value string) {
	path, draft := filepath.Join(h.Sysfs(), dir, name), filepath.Join(h.dir(), "draft")
	must(os.MkdirAll(filepath.Dir(path), 0o755))
	must(os.WriteFile(draft, []byte(value+"\n"), 0o644))
	must(os.Rename(draft, path))
}

func (a *Adapter) writeSysfs() {
	nodeType := "1: CA"
	if a.device.IWARP {
		nodeType = "4: RNIC"
	}
	a.host.writeAttribute(a.pciDir(), "numa_node", strconv.Itoa(a.device.NUMANode))
	a.host.writeAttribute(a.deviceDir(), "node_type", nodeType)
	must(os.Symlink(filepath.Join("../../..", a.device.PCI), filepath.Join(a.host.Sysfs(), a.deviceDir(), "device")))
	if a.device.Model != "" {
		a.host.writeAttribute(a.deviceDir(), "hca_type", a.device.Model)
	}
	if a.device.Driver != "" {
		a.host.writeLink(filepath.Join(a.pciDir(), "driver"), strings.Repeat("../", 3+len(a.device.Bridges))+"bus/pci/drivers/"+a.device.Driver)
	}
	if a.device.VirtualFunction {
		a.host.writeLink(filepath.Join(a.pciDir(), "physfn"), "..")
	}
	ownCounters := slices.ContainsFunc(slices.Collect(maps.Keys(a.device.Files)), func(path string) bool { return strings.Contains(path, "counters/") })
	for _, link := range a.links {
		link.writeSysfs()
		if !ownCounters {
			link.writeAttribute("counters/port_xmit_data", "0")
			link.writeAttribute("counters/port_rcv_data", "0")
		}
	}
	for path, text := range a.device.Files {
		a.host.writeAttribute(a.deviceDir(), path, text)
	}
}

// writeLink keeps one that another function of the same PCI device has made.
func (h *Host) writeLink(path, target string) {
	path = filepath.Join(h.Sysfs(), path)
	must(os.MkdirAll(filepath.Dir(path), 0o755))
	if err := os.Symlink(target, path); !errors.Is(err, fs.ErrExist) {
		must(err)
	}
}

// show adds the device to sysfs, or takes it away, around list, which does the same for the device list.
// As in the kernel, a listed device has its folder. Whoever sees the last change to sysfs finds the list changed.
func (a *Adapter) show(present bool, list func()) {
	verbs := filepath.Join("class", "infiniband_verbs", fmt.Sprint("uverbs", a.index))
	if !present {
		a.host.fabric.change(list)
		must(os.RemoveAll(filepath.Join(a.host.Sysfs(), verbs)))
		must(os.Remove(a.sysfs()))
		return
	}
	must(os.Symlink(filepath.Join("../..", a.deviceDir()), a.sysfs()))
	a.host.fabric.change(list)
	if !a.device.NoVerbs {
		a.host.writeAttribute(verbs, "abi_version", "1")
		a.host.writeAttribute(verbs, "ibdev", a.Name())
	}
}

func (l *Link) writeAttribute(name, value string) {
	l.adapter.host.writeAttribute(filepath.Join(l.adapter.deviceDir(), "ports", strconv.Itoa(l.number)), name, value)
}

func (l *Link) writeSysfs() {
	p := l.port
	trained, _ := train(p.Rate)
	physical := "5: LinkUp"
	if p.State == Down {
		physical = map[bool]string{false: "2: Polling", true: "3: Disabled"}[p.Disabled]
	}
	l.writeAttribute("state", fmt.Sprintf("%d: %s", p.State, [...]string{"NOP", "DOWN", "INIT", "ARMED", "ACTIVE"}[p.State]))
	l.writeAttribute("phys_state", physical)
	l.writeAttribute("rate", fmt.Sprintf("%g Gb/sec (%dX %s)", float64(p.Rate)/float64(Gbit), trained.lanes, trained.name))
	l.writeAttribute("link_layer", [...]string{"Unknown", "InfiniBand", "Ethernet"}[p.LinkLayer])
	l.writeAttribute("lid", fmt.Sprintf("%#x", p.LID))
	l.writeAttribute("sm_lid", fmt.Sprintf("%#x", p.smLID()))
	for index, gid := range p.GIDs {
		l.writeAttribute(fmt.Sprint("gids/", index), netip.AddrFrom16(gid.Address.Addr().As16()).StringExpanded())
		l.writeAttribute(fmt.Sprint("gid_attrs/types/", index), map[bool]string{false: "IB/RoCE v1", true: "RoCE v2"}[gid.Type == RoCEv2])
	}
	if p.Netdev != "" {
		l.writeNetdevs()
	}
}

// writeNetdevs counts every change of the port as one of its carrier.
func (l *Link) writeNetdevs() {
	p, h := l.port, l.adapter.host
	l.changes++
	write := func(name string, rate Rate) {
		dir := filepath.Join("class", "net", name)
		h.writeAttribute(dir, "speed", fmt.Sprint(uint64(rate/Mbit)))
		h.writeAttribute(dir, "mtu", fmt.Sprint(p.MTU+104))
		h.writeAttribute(dir, "carrier_changes", fmt.Sprint(l.changes))
	}
	for member := range p.Bond {
		name := fmt.Sprint(p.Netdev, "p", member)
		write(name, p.Rate/Rate(p.Bond))
		h.writeLink(filepath.Join("class", "net", p.Netdev, "lower_"+name), "../"+name)
	}
	write(p.Netdev, p.Rate)
	h.writeAttribute(filepath.Join(l.adapter.pciDir(), "net", p.Netdev), "dev_port", fmt.Sprint(l.number-1))
}

// SetCounter writes counters/NAME in the port's sysfs folder. Traffic moves no counter.
// port_xmit_data and port_rcv_data start at 0, and count words of four bytes.
func (l *Link) SetCounter(name string, value uint64) {
	f := l.adapter.host.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	l.writeAttribute(filepath.Join("counters", name), strconv.FormatUint(value, 10))
}
