package cli

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// scaled writes v for a table: to four digits, and as one word with its unit.
func scaled(v float64, units ...string) string {
	if v == 0 {
		return "0" + units[0]
	}
	number, unit := phrase.Scale(v, 4, units...)
	return number + unit
}

func formatTime(d time.Duration) string {
	return scaled(float64(d)/float64(time.Microsecond), "µs", "ms", "s")
}

func formatSeconds(s float64) string { return scaled(s*1e6, "µs", "ms", "s") }

func formatBandwidth(bytesPerSecond float64) string {
	return scaled(bytesPerSecond*8, "bit/s", "kbit/s", "Mbit/s", "Gbit/s")
}

func formatCount(perSecond float64) string { return scaled(perSecond, "", "k", "M", "G") }

// formatCores writes CPU use as top does: 100% is one core.
func formatCores(cores float64) string { return fmt.Sprintf("%.0f%%", cores*100) }

// formatLoss never rounds a loss to none.
func formatLoss(l spec.Loss) string {
	if l.Lost == 0 {
		return "0%"
	}
	percent := l.Ratio() * 100
	return fmt.Sprintf("%.*f%%", max(1, int(math.Ceil(-math.Log10(percent)))+1), percent)
}

// portName leaves out what is not known.
func portName(id spec.PortID) string {
	if id.Device == "" || id.Number == 0 {
		return id.Device
	}
	return id.String()
}

// describe names a probe among those of one run.
func describe(target spec.Target, s spec.Spec) string {
	text := target.String()
	if s.Device.Set {
		text += " from " + portName(spec.PortID{Device: s.Device.Value, Number: s.Port.Value})
	}
	if s.Size.Set {
		text += " at " + s.Size.Value.String()
	}
	return text
}

// describeRoute names all that the two ends chose, or gives "" where they chose nothing.
func describeRoute(route spec.Route) string {
	var parts []string
	add := func(known bool, text string) {
		if known {
			parts = append(parts, text)
		}
	}
	end := func(device string, port int, lid uint16, gid *spec.GID) string {
		text := portName(spec.PortID{Device: device, Number: port})
		if lid != 0 {
			text += fmt.Sprintf(" LID %d", lid)
		}
		if gid != nil {
			text += " GID " + gid.String()
		}
		return text
	}
	add(route.Device != "" && route.PeerDevice != "",
		end(route.Device, route.Port, route.LID, route.GID)+" to "+end(route.PeerDevice, route.PeerPort, route.PeerLID, route.PeerGID))
	add(route.Local.IsValid() && route.Remote.IsValid(), route.Local.String()+" to "+route.Remote.String())
	add(!route.Local.IsValid() && route.Remote.IsValid(), "to "+route.Remote.String())
	add(route.Domain != "" && route.PeerDomain != "", "domain "+route.Domain+" to "+route.PeerDomain)
	if parts == nil {
		return ""
	}
	add(route.RDSTransport != "", fmt.Sprintf("RDS over %s, TOS %d", route.RDSTransport, route.TOS))
	add(route.Provider != "", "provider "+route.Provider)
	add(route.Endpoint != "", string(route.Endpoint)+" endpoint")
	add(route.Rail != "", "rail "+route.Rail)
	add(route.LinkRate > 0, spec.Rate{BytesPerSecond: route.LinkRate}.String())
	add(route.MTU > 0, fmt.Sprintf("MTU %d", route.MTU))
	add(route.PKey != 0, fmt.Sprintf("pkey %#04x", route.PKey))
	add(route.RDMACM, "through rdma_cm")
	if route.GPU != nil {
		parts = append(parts, "this end on "+route.GPU.String())
	}
	if route.PeerGPU != nil {
		parts = append(parts, "the peer on "+route.PeerGPU.String())
	}
	add(route.Clock != "", string(route.Clock)+" clock")
	return strings.Join(parts, ", ")
}
