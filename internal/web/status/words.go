package status

import (
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// look is how a state is shown: by colour, and by a mark for those who cannot tell colours apart.
type look struct {
	Class, Mark string
	rank        int // the higher, the sooner it needs a person
}

var looks = map[fabric.State]look{
	fabric.Skipped:  {"skipped", "–", 0},
	fabric.Waiting:  {"waiting", "…", 1},
	fabric.Passing:  {"passing", "✓", 2},
	fabric.Untested: {"untested", "?", 3},
	fabric.Expired:  {"untested", "?", 3},
	fabric.Gone:     {"failing", "✕", 4},
	fabric.Failing:  {"failing", "✕", 4},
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

// percent never rounds a loss to none.
func percent(ratio float64) string {
	if ratio < 0.0995 {
		return fmt.Sprintf("%.2g%%", ratio*100)
	}
	return fmt.Sprintf("%.0f%%", ratio*100)
}

// clock writes a time in UTC, with its date unless that is today's.
func clock(t, now time.Time) string {
	if t.UTC().Format(time.DateOnly) == now.UTC().Format(time.DateOnly) {
		return t.UTC().Format(time.TimeOnly)
	}
	return t.UTC().Format(time.DateTime)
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

// pageOf links to the peer's page, by the scheme of this one. An RDS connection's far end need not have an exporter.
func pageOf(p fabric.Pair) string {
	if p.Module == config.ConnectionsModule && p.Peer == p.Target.String() {
		return ""
	}
	return (&url.URL{Host: net.JoinHostPort(p.Target.Host, strconv.Itoa(int(p.Target.Port))), Path: "/"}).String()
}
