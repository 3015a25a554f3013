package inventory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/nic"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/internal/transceiver"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// deviceTimeout is how long all the reads of one device may take. A module answers slowly.
	deviceTimeout = 20 * time.Second
	// grace is how long an active port keeps a neighbour or a module that has not been seen again.
	grace = 5 * time.Minute
)

// Options say what to collect.
type Options struct {
	Sysfs string
	// Skip has the details that are not wanted.
	Skip []Detail
	// LLDPSocket is lldpd's. The default is lldpcli's own.
	LLDPSocket string
	MaxAge     time.Duration
	// QueryRate is the queries a second with which a subnet is read.
	QueryRate int
}

// Taker takes inventories, one at a time.
type Taker struct {
	Options
	host *host.Inventory
	// module reads the module in an interface.
	module func(netdev string) (fabric.Module, error)
}

// NewTaker returns one for this host.
func NewTaker(o Options) *Taker { return &Taker{o, host.New(o.Sysfs, deviceTimeout), readModule} }

func (t *Taker) wants(d Detail) bool { return !slices.Contains(t.Skip, d) }

// found is one port's part of an inventory.
type found struct {
	Port
	active   bool
	netdevs  []string // the physical Ethernet interfaces under it
	problems []Problem
}

func (f *found) problem(d Detail, fix, format string, args ...any) {
	f.problems = append(f.problems, Problem{d, fmt.Sprintf(format, args...), fix})
}

// Take reads the host. A port that is down keeps the neighbours and modules that it had in earlier.
func (t *Taker) Take(ctx context.Context, earlier File, now time.Time) File {
	now = now.UTC().Truncate(time.Millisecond)
	file := File{Version: version, Time: now, Expires: now.Add(t.MaxAge), Ports: []Port{}}
	ports := t.readDevices(ctx, &file, earlier)
	if t.wants(LLDP) {
		file.add(addLLDP(ctx, t.LLDPSocket, ports, now)...)
	}
	for _, p := range ports {
		var seenAfter time.Time
		if p.active {
			seenAfter = now.Add(-grace)
		}
		p.Wiring = p.Keeping(earlier.Port(p.PortID).Wiring, seenAfter)
		p.clean()
		file.Ports = append(file.Ports, p.Port)
		file.add(p.problems...)
	}
	// The alert for an adapter that has left the bus should still name its cable.
	for _, p := range earlier.Ports {
		kept := fabric.Wiring{}.Keeping(p.Wiring, now.Add(-missed))
		if file.Port(p.PortID).Device == "" && len(kept.Neighbours)+len(kept.Modules) > 0 {
			file.Ports = append(file.Ports, Port{PortID: p.PortID, Wiring: kept})
		}
	}
	return file
}

// missed is how long a port that the host no longer has stays in the file.
const missed = 72 * time.Hour

func (f *File) add(problems ...Problem) {
	for _, p := range problems {
		if !slices.Contains(f.Problems, p) {
			f.Problems = append(f.Problems, p)
		}
	}
}

// readDevices reads them side by side, so that one that hangs costs only its own details.
func (t *Taker) readDevices(ctx context.Context, file *File, earlier File) (ports []*found) {
	tree, now := t.host.FS(), file.Time
	names, _ := tree.DeviceNames() // a host without RDMA has none
	if physical := slices.DeleteFunc(slices.Clone(names), tree.VirtualFunction); len(physical) > 0 {
		names = physical
	}
	reads := make([]*host.Read[*found], len(names))
	for i, name := range names {
		reads[i] = host.Start(t.host, host.Job{Device: name, What: "inventory"}, func(publish func(*found)) {
			device := t.host.Describe(name)
			for _, port := range device.Ports {
				id := spec.PortID{Device: name, Number: port.Number}
				publish(t.readPort(id, port, earlier.Port(id).Refusal, now))
			}
		})
	}
	for i, read := range reads {
		parts, err := read.Wait(ctx)
		if err != nil {
			file.add(Problem{Modules, fmt.Sprintf("%s cannot be read: %v.", names[i], err), "Read dmesg for trouble with its firmware."})
		}
		ports = append(ports, parts...)
	}
	return ports
}

func (t *Taker) readPort(id spec.PortID, port sysfs.Port, refusal *Refusal, now time.Time) *found {
	f := &found{Port: Port{PortID: id}, active: port.State == sysfs.StateActive}
	if port.LinkLayer == sysfs.Ethernet && port.Netdev.Name != "" {
		f.netdevs = t.host.FS().Physical(port.Netdev.Name)
	}
	if port.LinkLayer == sysfs.InfiniBand && port.State > sysfs.StateDown && t.wants(InfiniBand) {
		f.askNeighbour(refusal, now)
	}
	if t.wants(Modules) {
		for _, netdev := range f.netdevs {
			module, err := t.module(netdev)
			module.Netdev, module.Seen = netdev, now
			f.addModule(module, err)
		}
	}
	if t.wants(ACS) {
		f.addACS(t.host.FS().RedirectingBridges(id.Device))
	}
	return f
}

const asRoot = "Run the inventory as root, or with its shipped unit."

func readModule(netdev string) (fabric.Module, error) {
	tool, err := nic.OpenEthtool()
	if err != nil {
		return fabric.Module{}, errors.Join(errors.ErrUnsupported, err)
	}
	defer tool.Close()
	return transceiver.Read(func(page uint8, offset, length int) ([]byte, error) {
		return tool.ModuleMemory(netdev, page, offset, length)
	})
}

func (f *found) addModule(m fabric.Module, err error) {
	if m.Vendor+m.Part+m.Serial != "" {
		f.Modules = append(f.Modules, m)
	}
	switch {
	case err == nil:
	case errors.Is(err, unix.EPERM):
		f.problem(Modules, asRoot, "Modules cannot be read without CAP_NET_ADMIN.")
	case errors.Is(err, errors.ErrUnsupported):
		f.problem(Modules, "That needs Linux 5.13, and a driver for which `ethtool -m` works.", "The kernel gives no data on the module in %s.", m.Netdev)
	case f.active: // an empty cage gives an error too
		f.problem(Modules, "See what `ethtool -m "+m.Netdev+"` says.", "The module in %s cannot be read in full: %v.", m.Netdev, err)
	}
}

func (f *found) addACS(redirecting []string, known bool, err error) {
	switch {
	case errors.Is(err, fs.ErrPermission):
		f.problem(ACS, asRoot, "ACS cannot be read without CAP_SYS_ADMIN.")
	case err != nil:
		f.problem(ACS, "See what `lspci -vvv` says of the bridge.", "The ACS above %s is not known: %v.", f.Device, err)
	case known:
		f.ACS = &fabric.ACS{Redirecting: append([]string{}, redirecting...)}
	}
}
