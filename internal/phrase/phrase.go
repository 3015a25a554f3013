// Package phrase words what package fabric has concluded, so that alerts, pages and commands say it alike.
package phrase

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Scale writes v to so many digits, in the largest of some units that are a thousand apart.
func Scale(v float64, digits int, units ...string) (number, unit string) {
	roundsUp := 1000 - 500/math.Pow10(digits) // from here on, the rounded number is 1000
	for len(units) > 1 && v >= roundsUp {
		v, units = v/1000, units[1:]
	}
	decimals := digits - 1
	for bound := roundsUp / 100; v >= bound && decimals > 0; bound *= 10 {
		decimals--
	}
	return strconv.FormatFloat(v, 'f', decimals, 64), units[0]
}

// inProse writes v to three digits, with a space before its unit.
func inProse(v float64, units ...string) string {
	number, unit := Scale(v, 3, units...)
	return number + " " + unit
}

// RoundTrip writes a short time to three digits.
func RoundTrip(d time.Duration) string { return inProse(d.Seconds()*1e6, "µs", "ms", "s") }

// Bandwidth writes a rate in bits.
func Bandwidth(bytesPerSecond float64) string {
	return inProse(bytesPerSecond*8, "bit/s", "kbit/s", "Mbit/s", "Gbit/s")
}

// Percent never rounds a loss to none.
func Percent(ratio float64) string {
	if ratio < 0.0995 {
		return fmt.Sprintf("%.2g%%", ratio*100)
	}
	return fmt.Sprintf("%.0f%%", ratio*100)
}

// Clock writes a time in UTC, with its date unless that is today's.
func Clock(t, now time.Time) string {
	if t.UTC().Format(time.DateOnly) == now.UTC().Format(time.DateOnly) {
		return t.UTC().Format(time.TimeOnly)
	}
	return t.UTC().Format(time.DateTime)
}

// Age writes a long time in one unit.
func Age(d time.Duration) string {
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

// Number writes a count with commas between its thousands.
func Number(n int) string { return thousands.Sprint(n) }

// Count puts the noun in the plural, unless there is one.
func Count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "ch"):
		return Number(n) + " " + noun + "es"
	}
	return Number(n) + " " + noun + "s"
}

// Some names the first few.
func Some(names []string) string {
	const shown = 4
	switch last := len(names) - 1; {
	case last >= shown:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown-1], ", "), len(names)-shown+1)
	case last > 0:
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}
