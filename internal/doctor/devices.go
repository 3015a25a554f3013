package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// device is what sysfs tells of one.
type device struct {
	host.Device
	stuck bool // its files did not answer in time
	ports map[int]portFacts
}

type portFacts struct {
	sysfs.Port
	counted bool // it has a folder of counters
	carried bool // its counters show traffic, or a link that it has lost
}

func (e *exam) facts(id spec.PortID) portFacts {
	for _, d := range e.devices {
		if d.Name == id.Device {
			return d.ports[id.Number]
		}
	}
	return portFacts{}
}

// readDevice leaves out what cannot be read: the port collector reports such files.
func (e *exam) readDevice(ctx context.Context, name string) device {
	d := device{Device: e.host.Describe(name), ports: map[int]portFacts{}}
	for _, port := range d.Ports {
		facts := portFacts{Port: port, counted: len(e.host.FS().CounterFolders(name, port.Number)) > 0}
		if port.State != sysfs.StateActive {
			facts.carried = e.host.Carried(ctx, spec.PortID{Device: name, Number: port.Number})
		}
		d.ports[port.Number] = facts
	}
	return d
}

// readDevices opens nothing below an excluded device.
func (e *exam) readDevices(ctx context.Context) (excluded []string) {
	all, _ := e.host.FS().DeviceNames()
	files := e.host.FS().VerbsFiles()
	for _, name := range all {
		_, hasVerbs := files[name]
		switch {
		case glob.Any(e.config.Policy.ExcludeDevices, name):
			excluded = append(excluded, name)
		case !hasVerbs && len(files) > 0:
			e.add(OK, "device", name, "%s offers no verbs, and is left out. That is normal for a device that only manages the subnet.", name)
		default:
			e.devices = append(e.devices, device{Device: host.Device{Device: sysfs.Device{Name: name}}, stuck: true})
		}
	}
	reads := make([]*host.Read[device], len(e.devices))
	for i, d := range e.devices {
		reads[i] = host.Start(e.host, host.Job{Device: d.Name, What: "doctor"}, func(publish func(device)) { publish(e.readDevice(ctx, d.Name)) })
	}
	for i, read := range reads {
		if parts, err := read.Wait(ctx); err == nil {
			e.devices[i] = parts[0]
		}
	}
	return excluded
}

// needsVerbs holds for a host with a device too, since its peers probe that.
func (e *exam) needsVerbs() bool { return len(e.devices) > 0 || e.uses(overVerbs) }

// checkDevices follows the way from the kernel's devices to open ones, and names each break in it.
func (e *exam) checkDevices(ctx context.Context) {
	excluded := e.readDevices(ctx)
	loaded := e.checkLibibverbs()
	switch {
	case len(e.devices) == 0 && len(excluded) > 0:
		e.add(fixIf(e.needsVerbs()), "device", "", "exclude_devices hides every RDMA device: %s.", strings.Join(excluded, ", ")).
			Fix = "Take one out of exclude_devices, or configure only modules over tcp or rds."
	case len(e.devices) == 0:
		e.add(fixIf(e.needsVerbs()), "device", "", "The kernel shows no RDMA device, so no probe over rc, uc or ud can run.").
			Fix = "Load the adapter's driver, as in `modprobe mlx5_ib`. Without an adapter, probe over tcp, or try Soft-RoCE: `rdma link add rxe0 type rxe netdev eth0`"
	case exists(e.system.sys, "module/ib_core") && !exists(e.system.sys, "class/infiniband_verbs"):
		e.add(Fix, "device", "", "The module ib_uverbs is not loaded, so no program can open an RDMA device.").Fix = "`modprobe ib_uverbs`"
	case loaded:
		// Only now may libibverbs be asked for devices: it would make the kernel load ib_core and ib_uverbs.
		e.checkOpening(ctx)
	}
	for _, d := range e.devices {
		e.checkHardware(d)
	}
}

func (e *exam) checkOpening(ctx context.Context) {
	provided, answered := within(ctx, e.system.provided)
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	var whyNone error
	e.ports, whyNone = e.agent.Ports(ctx)
	var open []string
	for _, d := range e.devices {
		switch {
		case slices.ContainsFunc(e.ports, func(p spec.Port) bool { return p.Device == d.Name }):
			open = append(open, d.Name)
		case len(d.Ports) > 0 && !slices.ContainsFunc(d.Ports, func(p sysfs.Port) bool { return !glob.Port(e.config.Policy.ExcludeDevices, d.Name, p.Number) }):
		case d.VirtualFunction && len(e.ports) > 0: // it would be left out anyway
		case !e.checkDeviceFile(d.Name):
		case answered && !slices.Contains(provided, d.Name):
			problem, fix := e.host.ExplainUnlisted(d.Device, e.system.providers)
			e.add(Fix, "provider", d.Name, "%s", problem).Fix = fix
		default:
			text := d.Name + " does not open."
			if failure, ok := errors.AsType[*spec.Failure](whyNone); ok && failure.Reason == spec.Resources {
				text += " " + failure.Advice
			}
			e.add(Fix, "device", d.Name, "%s", text).Fix = fmt.Sprintf("`ibv_devinfo -d %s` and `dmesg` tell more. To do without it, add it to exclude_devices.", d.Name)
		}
	}
	if len(open) > 0 {
		e.add(OK, "library", "libibverbs", "libibverbs has a provider for %s, which this user may open.", strings.Join(open, ", "))
		e.checkConnectionManager()
	}
}

// checkDeviceFile reports whether nothing is known to be wrong with the device's file.
func (e *exam) checkDeviceFile(name string) bool {
	entry := e.host.FS().VerbsFiles()[name]
	if !entry.InDev {
		return true
	}
	file := filepath.Join(e.system.dev, "infiniband", entry.Name)
	switch err := e.system.access(file); {
	case err == nil:
		return true
	case errors.Is(err, fs.ErrNotExist):
		e.add(Fix, "device_file", name, "%s, the device file of %s, is missing.", file, name).
			Fix = "Give a container `--device /dev/infiniband`. In a unit, turn PrivateDevices off. On a host, `udevadm trigger`"
	default:
		e.add(Fix, "device_file", name, "This user may not open %s, the device file of %s (%v).", file, name, err).
			Fix = fmt.Sprintf("`chmod 0666 %s`, as rdma-core's udev rules do. A unit also needs `DeviceAllow=char-infiniband_verbs rw`", file)
	}
	return false
}

// checkConnectionManager is silent on a host that does not connect through it.
func (e *exam) checkConnectionManager() {
	if !e.uses(func(s spec.Spec) bool { return s.RDMACM.Value }) && !slices.ContainsFunc(e.ports, func(p spec.Port) bool { return p.LinkLayer == spec.IWARP }) {
		return
	}
	file := filepath.Join(e.system.dev, "infiniband/rdma_cm")
	if err := e.system.access(file); err != nil {
		e.add(Fix, "device_file", "rdma_cm", "%s cannot be opened (%v), and iWARP and the option rdma_cm need it.", file, err).
			Fix = fmt.Sprintf("`modprobe rdma_ucm` and `chmod 0666 %s`", file)
	}
}

// allLeftOut reports whether a device is open, and shows by itself that none of its ports is part of the fabric.
func (e *exam) allLeftOut(d device) bool {
	return len(d.Ports) > 0 && !slices.ContainsFunc(d.Ports, func(port sysfs.Port) bool {
		p, _ := find(e.ports, spec.PortID{Device: d.Name, Number: port.Number})
		return p.LeftOut == "" || p.LeftOut == spec.NeverCabled
	})
}

func (e *exam) checkHardware(d device) {
	const giga = 1e9
	if d.stuck {
		e.add(Fix, "device", d.Name, "The files of %s in sysfs have not answered within %s. Its firmware may be hanging.", d.Name, waitLimit).
			Fix = "Look at `dmesg`. To do without it, add it to exclude_devices."
	}
	if link := d.PCIe; link.Degraded() && !e.allLeftOut(d) {
		e.add(Fix, "pcie", d.Name, "The PCIe link of %s runs at %g GT/s x%d, and the adapter can do %g GT/s x%d.",
			d.Name, link.Speed/giga, link.Width, link.MaxSpeed/giga, link.MaxWidth).
			Fix = fmt.Sprintf("Reseat the card, or move it to a slot that is as fast and wide. `lspci -vv -s %s` shows the link.", d.PCIAddress)
	}
	e.checkLibHNS(d)
}
