package pairs

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

var (
	cableInfo    = describe("port_cable_info", "The far end of each of the port's cables. The source is declared, lldp or infiniband.")
	locationInfo = describe("port_location_info", "The switch, switch port and cable that alerts name for the port. Present where any of them is known.")
	addressInfo  = describe("port_address_info", "An InfiniBand port's GUID and LID, to join with a fabric manager's.")
	settingsInfo = describe("port_settings_info", "The settings of an active port that should be equal on ports of the same model and rail.")
	downReason   = describe("port_down_reason_info", "Why the link is down, as the driver says.")
	neighbourAge = describe("port_neighbour_age_seconds", "Time since the neighbour was seen. Its switch_id is a chassis ID or a GUID.")
	switchErrors = describe("port_switch_errors_total",
		"An error counter of the InfiniBand switch port, as the latest inventory read it. It stops at its maximum.")
	inventoryAge = describe("inventory_age_seconds", "Time since the inventory file was written. Absent without one.")

	fecInfo         = describe("port_fec_info", "The forward error correction in use: rs, baser, llrs or off.")
	correctedBlocks = describe("port_fec_corrected_blocks_total", "Blocks that FEC has repaired. A sound link has some.")
	correctedBits   = describe("port_fec_corrected_bits_total", "Bits that FEC has repaired.")
	bitErrorRate    = describe("port_bit_error_ratio",
		"An estimate of the last minute's bit error rate before correction: the bits repaired, over the link's rate.")
	linkErrors = map[fabric.ErrorCounter]*family{
		fabric.UncorrectableBlocks: describe("port_fec_uncorrectable_blocks_total", "Blocks that FEC could not repair."),
		fabric.CRCErrors:           describe("port_crc_errors_total", "Ethernet frames of any protocol that arrived with a bad checksum."),
		fabric.SymbolErrors: describe("port_symbol_errors_total",
			"Symbol errors: Ethernet's, or on InfiniBand those of fabric_port_physical_errors_total."),
	}

	pcieErrors = describe("device_pcie_errors_total", "PCIe errors that the adapter has reported: correctable, nonfatal or fatal.")
	severities = map[fabric.ErrorCounter]string{fabric.PCIeCorrectable: "correctable", fabric.PCIeNonFatal: "nonfatal", fabric.PCIeFatal: "fatal"}
	acsBridges = describe("device_acs_redirecting_bridges", "PCI bridges above the adapter whose ACS sends traffic between devices through the processor.")

	transceiverInfo = describe("port_module_info", "The module, or the end of a cable, in the port.")
	transceiverAge  = describe("port_module_age_seconds", "Time since the module was read.")
	temperature     = describe("port_module_temperature_celsius",
		"The module's temperature. With a netdev it is the inventory's, and otherwise the adapter's own reading.")
	receivePower        = describe("port_module_receive_power_watts", "Light that arrives on a lane.")
	transmitPower       = describe("port_module_transmit_power_watts", "Light that leaves on a lane.")
	temperatureLimits   = describe("port_module_temperature_threshold_celsius", "The module's own thresholds for its temperature.")
	receivePowerLimits  = describe("port_module_receive_power_threshold_watts", "The module's own thresholds for the light that arrives.")
	transmitPowerLimits = describe("port_module_transmit_power_threshold_watts", "The module's own thresholds for the light that leaves.")
)

func (m *metrics) known(f *family, l labelSet, value *float64) {
	if value != nil {
		m.add(f, l, *value)
	}
}

func (m *metrics) age(f *family, l labelSet, since, now time.Time) {
	if !since.IsZero() {
		m.add(f, l, max(now.Sub(since), 0).Round(time.Second).Seconds())
	}
}

func (l labelSet) withPlace(p fabric.Place) labelSet {
	return l.with("pci_address", p.PCIAddress, "switch", p.Switch, "switch_port", p.SwitchPort, "cable", p.Cable)
}

// links gives each port's cables and physical layer. They are in order of name.
func (m *metrics) links(r fabric.Report, links []fabric.PortLink) {
	m.age(inventoryAge, nil, r.CableSources.InventoryTime, r.Time)
	for i, link := range links {
		if !utf8.ValidString(link.Device) { // two such names could get the same label
			continue
		}
		l := portLabels(link.PortID)
		m.cables(l, r, link)
		m.physicalLayer(l, link)
		for _, module := range link.Modules {
			m.module(l.with("netdev", module.Netdev), module, link.Temperature == nil, r.Time)
		}
		if i == 0 || links[i-1].Device != link.Device {
			m.slot(labels("device", link.Device), link)
		}
	}
}

func (m *metrics) cables(l labelSet, r fabric.Report, link fabric.PortLink) {
	ends, _ := link.FarEnds()
	for i, end := range ends {
		if !slices.Contains(ends[:i], end) {
			m.add(cableInfo, l.with("switch", end.Switch, "switch_port", end.SwitchPort, "source", string(end.Source)), 1)
		}
	}
	if link.Switch+link.Cable != "" && link.InFabric {
		m.add(locationInfo, l.with("peer", r.Host).withPlace(link.Place), 1)
	}
	if link.GUID != "" {
		m.add(addressInfo, l.with("guid", link.GUID, "lid", number(link.LID)), 1)
	}
	if s := link.Settings; link.Up && link.InFabric && s != (fabric.Settings{}) {
		m.add(settingsInfo, l.with("peer", r.Host, "rail", link.Rail, "model", s.Model,
			"firmware", s.Firmware, "mtu", number(s.MTU), "pfc", s.PFC, "dscp", s.DSCP), 1)
	}
	for _, n := range link.Neighbours {
		heard := l.with("netdev", n.Netdev)
		m.age(neighbourAge, heard.with("switch_id", n.SwitchID), n.Seen, r.Time)
		for counter, total := range n.Errors {
			m.add(switchErrors, heard.with("counter", strings.TrimPrefix(string(counter), "switch_")), total)
		}
	}
}

func (m *metrics) physicalLayer(l labelSet, link fabric.PortLink) {
	if link.DownReason != "" {
		m.add(downReason, l.with("reason", link.DownReason), 1)
	}
	if link.FEC != "" {
		m.add(fecInfo, l.with("mode", link.FEC), 1)
	}
	m.known(correctedBlocks, l, link.CorrectedBlocks)
	m.known(correctedBits, l, link.CorrectedBits)
	m.known(bitErrorRate, l, link.BitErrorRate)
	m.known(temperature, l, link.Temperature)
	for counter, f := range linkErrors {
		if total, counted := link.Totals[counter]; counted {
			m.add(f, l, total)
		}
	}
}

func (m *metrics) slot(l labelSet, link fabric.PortLink) {
	for counter, severity := range severities {
		if total, counted := link.Totals[counter]; counted {
			m.add(pcieErrors, l.with("severity", severity), total)
		}
	}
	if link.ACS != nil {
		m.add(acsBridges, l, float64(len(link.ACS.Redirecting)))
	}
}

func (m *metrics) module(l labelSet, module fabric.Module, withTemperature bool, now time.Time) {
	m.add(transceiverInfo, l.with("vendor", module.Vendor, "part", module.Part, "serial", module.Serial), 1)
	m.age(transceiverAge, l, module.Seen, now)
	if withTemperature {
		m.known(temperature, l, module.Temperature)
	}
	for _, lane := range module.Lanes {
		numbered := l.with("lane", number(lane.Number))
		m.known(receivePower, numbered, lane.Receive)
		m.known(transmitPower, numbered, lane.Transmit)
	}
	for f, t := range map[*family]fabric.Thresholds{
		temperatureLimits: module.TemperatureThresholds, receivePowerLimits: module.ReceiveThresholds, transmitPowerLimits: module.TransmitThresholds,
	} {
		if t.Known() {
			for level, value := range map[string]float64{"low_alarm": t.LowAlarm, "low_warning": t.LowWarning, "high_warning": t.HighWarning,
				"high_alarm": t.HighAlarm} {
				m.add(f, l.with("level", level), value)
			}
		}
	}
}
