package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// look is how a state is shown: by colour, and by a mark for those who cannot tell colours apart.
type look struct {
	Class, Mark string
	rank        int // the higher, the sooner it needs a person
}

var looks = map[mesh.State]look{
	mesh.Skipped:  {"skipped", "–", 0},
	mesh.Waiting:  {"waiting", "…", 1},
	mesh.Passing:  {"passing", "✓", 2},
	mesh.Untested: {"untested", "?", 3},
	mesh.Failing:  {"failing", "✕", 4},
}

// scaled writes v to three digits, in the largest of some units that are a thousand apart.
func scaled(v float64, units ...string) string {
	for len(units) > 1 && v >= 999.5 {
		v, units = v/1000, units[1:]
	}
	decimals := 0
	for bound := 99.95; v < bound && decimals < 2; bound /= 10 {
		decimals++
	}
	return fmt.Sprintf("%.*f %s", decimals, v, units[0])
}

func roundTrip(d time.Duration) string { return scaled(d.Seconds()*1e6, "µs", "ms", "s") }

func bandwidth(bytesPerSecond float64) string {
	return scaled(bytesPerSecond*8, "bit/s", "kbit/s", "Mbit/s", "Gbit/s")
}

// lost never rounds a loss to none.
func lost(l spec.Loss) string {
	if percent := l.Ratio() * 100; percent < 10 {
		return fmt.Sprintf("%.2g%% lost", percent)
	}
	return fmt.Sprintf("%.0f%% lost", l.Ratio()*100)
}

func age(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", max(0, d/time.Second))
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some names the first few.
func some(names []string) string {
	const shown = 4
	switch last := len(names) - 1; {
	case last >= shown:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown-1], ", "), len(names)-shown+1)
	case last > 0:
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

// peerPort is empty while it is not known.
func peerPort(r spec.Route) string {
	switch {
	case r.PeerDevice != "":
		return spec.PortID{Device: r.PeerDevice, Number: r.PeerPort}.String()
	case r.Remote.IsValid():
		return r.Remote.String()
	}
	return ""
}
