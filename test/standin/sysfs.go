package standin

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// As in the kernel, class/infiniband/NAME links to a folder below the PCI device's.

func (a *Adapter) sysfs() string {
	return filepath.Join(a.host.Sysfs(), "class", "infiniband", a.Name())
}

func (a *Adapter) pciDir() string { return filepath.Join("devices", "pci0000:00", a.device.PCI) }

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
	for _, link := range a.links {
		link.writeSysfs()
		link.writeAttribute("counters/port_xmit_data", "0")
		link.writeAttribute("counters/port_rcv_data", "0")
	}
	a.showInSysfs(true)
}

func (a *Adapter) showInSysfs(present bool) {
	if present {
		must(os.Symlink(filepath.Join("../..", a.deviceDir()), a.sysfs()))
	} else {
		must(os.Remove(a.sysfs()))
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
		physical = "2: Polling"
	}
	l.writeAttribute("state", fmt.Sprintf("%d: %s", p.State, [...]string{"NOP", "DOWN", "INIT", "ARMED", "ACTIVE"}[p.State]))
	l.writeAttribute("phys_state", physical)
	l.writeAttribute("rate", fmt.Sprintf("%g Gb/sec (%dX %s)", float64(p.Rate)/float64(Gbit), trained.lanes, trained.name))
	l.writeAttribute("link_layer", [...]string{"Unknown", "InfiniBand", "Ethernet"}[p.LinkLayer])
	l.writeAttribute("lid", fmt.Sprintf("%#x", p.LID))
}

// SetCounter writes counters/NAME in the port's sysfs folder. Traffic moves no counter.
// port_xmit_data and port_rcv_data start at 0, and count words of four bytes.
func (l *Link) SetCounter(name string, value uint64) {
	f := l.adapter.host.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	l.writeAttribute(filepath.Join("counters", name), strconv.FormatUint(value, 10))
}
