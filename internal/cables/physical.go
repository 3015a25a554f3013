package cables

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/nic"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Ethernet is what the kernel tells of one physical interface.
type Ethernet struct {
	FEC        nic.FEC
	Errors     nic.Errors
	PFC        nic.PFC
	DownReason string
}

// ReadEthernet asks the kernel, and leaves out what the driver does not tell.
func ReadEthernet(netdev string) (e Ethernet) {
	stats, _ := nic.Statistics(netdev) // the pause collector logs that error
	e.Errors = nic.ErrorsIn(stats)
	e.PFC, _ = nic.ReadPFC(netdev) // doctor shows that one
	if tool, err := nic.OpenEthtool(); err == nil {
		defer tool.Close()
		e.FEC, _ = tool.FEC(netdev)
		e.DownReason, _ = tool.DownReason(netdev)
	}
	return e
}

// Meter reads the physical layer.
type Meter struct {
	Host *host.Inventory
	// Ethernet is usually [ReadEthernet].
	Ethernet func(netdev string) Ethernet
}

// Read gives the monitor a reading of each port of some devices, and waits for them up to the host's time limit.
// A reading that takes longer still reaches the monitor.
func (m Meter) Read(ctx context.Context, monitor *fabric.Monitor, devices, exclude []string) (err error) {
	var reads []*host.Read[struct{}]
	for _, name := range devices {
		if glob.Any(exclude, name) {
			continue
		}
		// Under a name of its own, a read that waits for the kernel's rtnl lock does not make the device count as stuck.
		reads = append(reads, host.Start(m.Host, host.Job{Device: "the links of " + name}, func(func(struct{})) {
			device := m.Host.Describe(name)
			for _, port := range device.Ports {
				if !glob.Port(exclude, name, port.Number) {
					reading := m.readPort(device, port)
					monitor.ReadPhysical(spec.PortID{Device: name, Number: port.Number}, reading, time.Now())
				}
			}
		}))
	}
	for _, read := range reads {
		if _, unfinished := read.Wait(ctx); errors.Is(unfinished, host.ErrStuck) {
			err = unfinished
		}
	}
	return err
}

func (m Meter) readPort(d host.Device, p sysfs.Port) fabric.LinkReading {
	tree, counted := m.Host.FS(), m.Host.LinkCounters(spec.PortID{Device: d.Name, Number: p.Number})
	r := fabric.LinkReading{
		Up: p.State == sysfs.StateActive, Rate: p.Rate, PCIAddress: d.PCIAddress, Sent: counted.Sent, Received: counted.Received,
		Physical: fabric.Physical{Settings: fabric.Settings{Model: cmp.Or(d.Model, d.Driver), Firmware: d.Firmware}, Totals: fabric.Errors{}},
	}
	for counter, count := range map[fabric.ErrorCounter]spec.Opt[float64]{
		fabric.SymbolErrors: counted.SymbolErrors, fabric.ReceiveErrors: counted.ReceiveErrors,
		fabric.LinkRecoveries: counted.Recoveries, fabric.LinkDowns: counted.Downs,
		fabric.TransmitDiscards: counted.TransmitDiscards, fabric.ReceiveDiscards: counted.ReceiveDiscards,
	} {
		if count.Set {
			r.Totals[counter] = count.Value
		}
	}
	if d.PCIAddress != "" {
		errs := tree.PCIeErrors(d.Name)
		addTotals(r.Totals, map[fabric.ErrorCounter]*float64{fabric.PCIeCorrectable: errs.Correctable, fabric.PCIeNonFatal: errs.NonFatal,
			fabric.PCIeFatal: errs.Fatal})
		// An adapter in an older slot runs as fast as it can. Where the slot is hidden, the adapter's own speed is all that is known.
		r.PCIe = fabric.PCIe{Speed: d.PCIe.Speed, BestSpeed: min(d.PCIe.MaxSpeed, cmp.Or(tree.SlotSpeed(d.Name), d.PCIe.MaxSpeed)), Lanes: d.PCIe.Width}
	}
	if len(d.Ports) == 1 {
		r.Temperature, r.TemperatureLimit = tree.ModuleTemperature(d.Name)
	}
	switch {
	case p.LinkLayer == sysfs.InfiniBand:
		r.GUID, r.LID = tree.InfiniBandAddress(d.Name, p.Number)
		r.DownReason = infiniBandDownReason(p)
	case p.LinkLayer == sysfs.Ethernet && p.Netdev.Name != "":
		r.Settings.MTU = p.Netdev.MTU
		m.addEthernet(&r, tree.Physical(p.Netdev.Name))
	}
	return r
}

func addTotals(totals fabric.Errors, counts map[fabric.ErrorCounter]*float64) {
	for counter, count := range counts {
		if count != nil {
			totals[counter] = *count
		}
	}
}

func infiniBandDownReason(p sysfs.Port) string {
	switch {
	case p.State == sysfs.StateActive || p.PhysicalState == 0:
		return ""
	case p.PhysicalState == sysfs.PhysicalLinkUp:
		return "no_subnet_manager"
	case p.PhysicalState == sysfs.PhysicalPolling:
		return "no_partner_detected"
	}
	return strings.ReplaceAll(p.PhysicalState.String(), " ", "_")
}

// addEthernet adds up the counts of a bond's members, and lists each of their settings once.
func (m Meter) addEthernet(r *fabric.LinkReading, netdevs []string) {
	members := make([]Ethernet, len(netdevs))
	for i, netdev := range netdevs {
		members[i] = m.Ethernet(netdev)
	}
	// A sum that lacked one member would seem to jump when that was read again.
	sum := func(count func(Ethernet) *float64) (total *float64) {
		total = new(float64)
		for _, e := range members {
			if count(e) == nil {
				return nil
			}
			*total += *count(e)
		}
		return total
	}
	texts := func(text func(Ethernet) string) string {
		var all []string
		for _, e := range members {
			if t := text(e); t != "" {
				all = append(all, t)
			}
		}
		slices.Sort(all)
		return strings.Join(slices.Compact(all), " and ")
	}
	r.Netdevs = strings.Join(netdevs, ",")
	r.FEC = texts(func(e Ethernet) string { return e.FEC.Mode })
	r.DownReason = texts(func(e Ethernet) string { return e.DownReason })
	r.Settings.PFC = texts(func(e Ethernet) string { lossless, _ := e.PFC.Texts(); return lossless })
	r.Settings.DSCP = texts(func(e Ethernet) string { _, table := e.PFC.Texts(); return table })
	r.CorrectedBlocks = sum(func(e Ethernet) *float64 { return e.FEC.CorrectedBlocks })
	r.CorrectedBits = sum(func(e Ethernet) *float64 { return cmp.Or(e.FEC.CorrectedBits, e.Errors.CorrectedBits) })
	// On Ethernet the RDMA device's own count of symbols stays at 0. If the NIC's read failed, that would look like a reset.
	delete(r.Totals, fabric.SymbolErrors)
	addTotals(r.Totals, map[fabric.ErrorCounter]*float64{
		fabric.UncorrectableBlocks: sum(func(e Ethernet) *float64 { return e.FEC.UncorrectableBlocks }),
		fabric.CRCErrors:           sum(func(e Ethernet) *float64 { return e.Errors.CRC }),
		fabric.SymbolErrors:        sum(func(e Ethernet) *float64 { return e.Errors.Symbol }),
	})
}
