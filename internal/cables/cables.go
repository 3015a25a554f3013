// Package cables tells the monitor what is known of each port's link: the site's map, the inventory file,
// and what the host shows of the physical layer without privileges. It judges nothing.
package cables

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/atomicfile"
	"github.com/fabric-exporter/fabric_exporter/internal/cablemap"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/inventory"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Wirer joins the cable maps and the inventory file to the host's ports. It is for one goroutine.
type Wirer struct {
	Host          *host.Inventory
	HostName      string
	InventoryFile string

	rows      cablemap.Map
	rowsError error
	stamp     string // of the maps that rows came from
	// ports has what each device last had, for the time in which it is stuck.
	ports map[string][]cablemap.Port
}

// Wired is what a Wirer has found.
type Wired struct {
	// Wiring has an entry for every port.
	Wiring  map[spec.PortID]fabric.Wiring
	Sources fabric.CableSources
	// Rows counts the map's rows for this host. Unmatched has those that name none of its ports.
	Rows      int
	Unmatched []cablemap.Row
	// Problems are those of an inventory that still holds.
	Problems []inventory.Problem
}

// Err joins what is wrong with the files.
func (w Wired) Err() (err error) {
	for _, text := range []string{w.Sources.MapError, w.Sources.InventoryError} {
		if text != "" {
			err = errors.Join(err, errors.New(text))
		}
	}
	if w.Sources.InventoryStale {
		err = errors.Join(err, fmt.Errorf("the inventory of %s is stale", w.Sources.InventoryTime.Format(time.RFC3339)))
	}
	return err
}

// Look reads the inventory file, and any map that has changed. exclude has the patterns of exclude_devices.
func (w *Wirer) Look(ctx context.Context, maps, devices, exclude []string, now time.Time) Wired {
	w.readMaps(maps)
	ports := w.readPorts(ctx, devices)
	declared, unmatched, err := w.rows.Match(ports)
	out := Wired{Wiring: map[spec.PortID]fabric.Wiring{}, Rows: len(w.rows)}
	out.Unmatched = slices.DeleteFunc(unmatched, func(r cablemap.Row) bool { return glob.Any(exclude, r.Device) })
	if err = cmp.Or(w.rowsError, err); err != nil {
		out.Sources.MapError = printable.Text(err.Error())
	}

	file, err := inventory.Read(w.InventoryFile)
	if err != nil {
		out.Sources.InventoryError = printable.Text(err.Error())
	}
	out.Sources.InventoryTime = file.Time
	out.Sources.InventoryStale = !file.Time.IsZero() && file.Stale(now)
	if out.Sources.InventoryStale {
		file = inventory.File{}
	}
	out.Problems = file.Problems

	for _, p := range ports {
		if !glob.Port(exclude, p.Device, p.Number) {
			wiring := file.Port(p.PortID).Wiring
			wiring.Declared = declared[p.PortID]
			out.Wiring[p.PortID] = wiring
		}
	}
	return out
}

// readMaps keeps the last good rows while a map is broken or half written, so that alerts keep their labels.
func (w *Wirer) readMaps(paths []string) {
	stamp := atomicfile.Stamp(paths)
	// A file that could not be opened may have been given to another owner since.
	if stamp == w.stamp && !errors.Is(w.rowsError, os.ErrPermission) {
		return
	}
	rows, err := cablemap.Read(paths, w.HostName, false)
	w.stamp, w.rowsError = stamp, err
	if err == nil {
		w.rows = rows
	}
}

func (w *Wirer) readPorts(ctx context.Context, devices []string) (all []cablemap.Port) {
	byDevice := map[string][]cablemap.Port{}
	for _, name := range devices {
		device, err := w.Host.Device(ctx, name)
		if err != nil {
			byDevice[name] = w.ports[name]
		}
		for _, port := range device.Ports {
			p := cablemap.Port{PortID: spec.PortID{Device: name, Number: port.Number}, PCIAddress: device.PCIAddress}
			if netdev := port.Netdev.Name; netdev != "" {
				physical := w.Host.FS().Physical(netdev)
				p.Netdevs, p.Cables = append(physical, netdev), len(physical)
			}
			byDevice[name] = append(byDevice[name], p)
		}
		all = append(all, byDevice[name]...)
	}
	w.ports = byDevice
	return all
}
