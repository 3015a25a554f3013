package phrase

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// Cable names a cable by its far end and its label, as in "leaf-3 Ethernet1/17, cable A17". It is empty where neither is known.
func Cable(p fabric.Place) string {
	parts := []string{strings.TrimSpace(p.Switch + " " + p.SwitchPort)}
	if p.Cable != "" {
		parts = append(parts, "cable "+p.Cable)
	}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ", ")
}

// Mapped names where the map says that a port's cables lead.
func Mapped(cables []fabric.DeclaredCable) string {
	names := make([]string, len(cables))
	for i, c := range cables {
		names[i] = Cable(fabric.Place{Switch: c.Switch, SwitchPort: c.SwitchPort, Cable: c.Cable})
	}
	return strings.Join(names, " and ")
}

var counters = map[fabric.ErrorCounter]string{
	fabric.UncorrectableBlocks:    "Uncorrectable FEC blocks",
	fabric.CRCErrors:              "CRC errors",
	fabric.SymbolErrors:           "Symbol errors",
	fabric.ReceiveErrors:          "Receive errors",
	fabric.LinkRecoveries:         "Link recoveries",
	fabric.LinkDowns:              "Link downs",
	fabric.ReceiveDiscards:        "Receive discards",
	fabric.TransmitDiscards:       "Transmit discards",
	fabric.PCIeCorrectable:        "Correctable PCIe errors",
	fabric.PCIeNonFatal:           "Non-fatal PCIe errors",
	fabric.PCIeFatal:              "Fatal PCIe errors",
	fabric.SwitchSymbolErrors:     "Symbol errors at the switch",
	fabric.SwitchReceiveErrors:    "Receive errors at the switch",
	fabric.SwitchLinkRecoveries:   "Link recoveries at the switch",
	fabric.SwitchLinkDowns:        "Link downs at the switch",
	fabric.SwitchIntegrityErrors:  "Link integrity errors at the switch",
	fabric.SwitchBufferOverruns:   "Buffer overruns at the switch",
	fabric.SwitchTransmitDiscards: "Transmit discards at the switch",
}

var thousands = message.NewPrinter(language.English)

// Evidence gives a few sentences, those that say most about a cable first. It is empty without clues.
func Evidence(c fabric.Clues) string {
	const mostCounters, mostWarnings = 3, 4
	var sentences, warnings []string
	for _, counter := range fabric.ErrorCounters {
		if rise := c.Errors[counter]; rise > 0 && len(sentences) < mostCounters {
			sentences = append(sentences, thousands.Sprintf("%s +%.0f.", counters[counter], rise))
		}
	}
	if c.DownReason != "" {
		sentences = slices.Insert(sentences, 0, "The adapter says: "+strings.ReplaceAll(c.DownReason, "_", " ")+".")
	}
	for rest := c.Warnings; len(rest) > 0; {
		// The lanes of one module share a sentence.
		n := 1
		for n < len(rest) && rest[n].Lane > 0 && rest[n].Sign == rest[0].Sign && rest[n].Netdev == rest[0].Netdev {
			n++
		}
		if rest[0].Sign != fabric.ErrorsRecur || c.Errors[rest[0].Counter] == 0 {
			warnings = append(warnings, warning(rest[:n]))
		}
		rest = rest[n:]
	}
	return strings.Join(append(sentences, warnings[:min(len(warnings), mostWarnings)]...), " ")
}

var powers = map[fabric.Sign]string{
	fabric.ReceivePowerLow: "Receive power is low", fabric.ReceivePowerHigh: "Receive power is high",
	fabric.TransmitPowerLow: "Transmit power is low", fabric.TransmitPowerHigh: "Transmit power is high",
}

// warning takes one, or those of several lanes.
func warning(alike []fabric.Warning) string {
	switch w := alike[0]; w.Sign {
	case fabric.ErrorsRecur:
		return thousands.Sprintf("%s keep coming: %.0f in %s.", counters[w.Counter], w.Value, Age(fabric.ErrorMemory))
	case fabric.BitErrorRateHigh:
		return fmt.Sprintf("The bit error rate is about %.1e, and the limit %g.", w.Value, w.Limit)
	case fabric.ModuleHot:
		return fmt.Sprintf("The module is hot (%.0f °C, and its limit %.0f °C).", w.Value, w.Limit)
	case fabric.ModuleCold:
		return fmt.Sprintf("The module is cold (%.0f °C, and its limit %.0f °C).", w.Value, w.Limit)
	case fabric.PCIeSlow:
		return fmt.Sprintf("Its PCIe link runs at %g GT/s under load, and can do %g GT/s.", w.Value/1e9, w.Limit/1e9)
	}
	lanes := make([]string, len(alike))
	for i, w := range alike {
		lanes[i] = fmt.Sprintf("lane %d (%s)", w.Lane, power(w.Value))
	}
	return fmt.Sprintf("%s on %s.", powers[alike[0].Sign], Some(lanes))
}

func power(watts float64) string {
	if watts <= fabric.NoLight {
		return "no light"
	}
	return fmt.Sprintf("%.1f dBm", 10*math.Log10(watts*1e3))
}
