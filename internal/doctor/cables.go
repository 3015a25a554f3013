package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/cables"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

const enableInventory = "`systemctl enable --now fabric_exporter-inventory.timer`"

// checkCables reads the links once, as the daemon does. What takes time to see, it takes from the daemon's report.
func (e *exam) checkCables(ctx context.Context) {
	var devices []string
	for _, d := range e.devices {
		devices = append(devices, d.Name)
	}
	if len(devices) == 0 {
		return
	}
	monitor, exclude := fabric.NewMonitor(), e.config.Policy.ExcludeDevices
	monitor.SetHost(fabric.Host{Name: e.HostName, MaxBitErrorRate: e.config.MaxBitErrorRate})
	monitor.SetPorts(e.ports, nil)
	wirer := cables.Wirer{Host: e.host, HostName: e.HostName, InventoryFile: e.InventoryFile}
	wired := wirer.Look(ctx, e.config.Cables, devices, exclude, time.Now())
	monitor.SetWiring(wired.Wiring, wired.Sources)
	_ = cables.Meter{Host: e.host, Ethernet: e.system.ethernet}.Read(ctx, monitor, devices, exclude) // a stuck device has its own finding

	e.checkCableMap(wired)
	e.checkInventory(wired)
	var redirected []string
	for _, link := range monitor.Links(time.Now()) {
		e.checkLink(link)
		if link.InFabric && link.ACS != nil && len(link.ACS.Redirecting) > 0 {
			redirected = append(redirected, fmt.Sprintf("%s (%s)", link.Device, strings.Join(link.ACS.Redirecting, ", ")))
		}
	}
	if redirected != nil {
		e.add(Note, "acs", "", "ACS sends traffic between devices through the processor above %s, which slows GPUDirect RDMA.",
			strings.Join(slices.Compact(redirected), ", ")).
			Fix = turnACSOff
	}
}

func (e *exam) checkCableMap(wired cables.Wired) {
	switch files := strings.Join(e.config.Cables, ", "); {
	case files == "":
	case wired.Sources.MapError != "":
		e.add(Fix, "cable_map", files, "%s.", wired.Sources.MapError).Fix = `Correct the file, or take it out of "cables".`
	case wired.Rows == 0:
		e.add(Note, "cable_map", files, "%s has no row for this host, %s.", files, e.HostName).
			Fix = "Add its cables, or set --host.name to the name that the map uses."
	default:
		e.add(OK, "cable_map", files, "%s has %s for this host.", files, count(wired.Rows, "row"))
	}
	for _, row := range wired.Unmatched {
		e.add(Note, "cable_map", row.File, "%s:%d: this host has no such port on %s.", row.File, row.Line, row.Device).
			Fix = "Name an RDMA device, an interface or a PCI address. The column port is the adapter's, and counts from 1."
	}
}

func (e *exam) checkInventory(wired cables.Wired) {
	age := phrase.Age(time.Since(wired.Sources.InventoryTime))
	switch s := wired.Sources; {
	case s.InventoryError != "":
		e.add(Fix, "inventory", e.InventoryFile, "%s.", s.InventoryError).Fix = "Write it again with `fabric_exporter inventory`, or remove it."
	case s.InventoryTime.IsZero():
		e.add(Note, "inventory", e.InventoryFile, "There is no inventory, so switch ports, transceivers and ACS settings are not known.").Fix = enableInventory
	case s.InventoryStale:
		e.add(Fix, "inventory", e.InventoryFile, "The inventory is %s old, and no longer used.", age).
			Fix = enableInventory + ", or remove " + e.InventoryFile + "."
	default:
		e.add(OK, "inventory", e.InventoryFile, "The inventory is %s old.", age)
	}
	for _, p := range wired.Problems {
		e.add(Note, "inventory", string(p.Detail), "%s", p.Text).Fix = p.Fix
	}
}

func (e *exam) checkLink(link fabric.PortLink) {
	name, cable := link.String(), phrase.Cable(link.Place)
	switch {
	case link.Miswired:
		e.add(fixIf(link.InFabric), "cable", name, "%s leads to %s. The map says %s.", name, cable, phrase.Mapped(link.Declared)).
			Fix = "Move the cable, or correct the map."
	case cable != "":
		e.add(OK, "cable", name, "%s <-> %s%s.", name, cable, sourceOf(link))
	}
	v := fabric.PortVerdict{Clues: link.Clues}
	if i := slices.IndexFunc(e.daemon.Ports, func(v fabric.PortVerdict) bool { return v.ID() == link.PortID }); i >= 0 {
		v = e.daemon.Ports[i]
	}
	switch evidence := phrase.Evidence(v.Clues); {
	case v.Cause != "" && (v.Cause != fabric.Down || evidence != ""):
		text := fmt.Sprintf("The daemon finds that %s %s, since %s UTC. %s", name, phrase.Symptom(v.Fault, phrase.Present),
			phrase.Clock(v.Since, time.Now()), evidence)
		e.add(fixIf(v.AtFault()), "verdict", name, "%s", strings.TrimSpace(text)).Fix = phrase.Remedy(v.Cause)
	case evidence != "" && link.Up:
		e.add(fixIf(link.InFabric), "link", name, "%s is degrading. %s", name, evidence).Fix = "Reseat or replace the cable or module before it loses packets."
	case evidence != "" && link.InFabric:
		e.add(Note, "link", name, "%s is down. %s", name, evidence)
	}
}

func sourceOf(link fabric.PortLink) string {
	switch {
	case len(link.Neighbours) > 0 && len(link.Declared) > 0:
		return fmt.Sprintf(", as the map says, and as seen %s ago", phrase.Age(time.Since(link.Neighbours[0].Seen)))
	case len(link.Neighbours) > 0:
		return fmt.Sprintf(", as seen %s ago", phrase.Age(time.Since(link.Neighbours[0].Seen)))
	case len(link.Declared) > 0:
		return ", as the map says"
	}
	return ""
}
