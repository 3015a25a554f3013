package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

// The plot's own units, as in the template's viewBox.
const (
	plotWidth = 120.0
	plotTop   = 2.0
	plotZero  = 17.0
	ticksAt   = 20
)

// plot is a pair's recent median round trips, from zero up, as SVG paths.
type plot struct {
	Line  string // it has a gap wherever nothing was measured
	Ticks string // one under each verdict that failed
	Label string
}

// newPlot returns nil for a pair with no round trip. Its axis ends now, so a pair that has stopped leaves a gap.
func newPlot(p fabric.Pair, now time.Time) *plot {
	var least, most time.Duration
	for _, point := range p.History {
		if point.RTT > 0 && (least == 0 || point.RTT < least) {
			least = point.RTT
		}
		most = max(most, point.RTT)
	}
	if most == 0 {
		return nil
	}
	first, last := p.History[0].Time, now
	// The top is at least twice the least, so that a steady line lies in the middle.
	top, span := max(most, 2*least), max(last.Sub(first), time.Nanosecond)
	missed := 3 * max(p.Interval, time.Second)
	var line, ticks strings.Builder
	var before fabric.Point
	for _, point := range p.History {
		x := plotWidth * (1 - float64(last.Sub(point.Time))/float64(span))
		y := plotZero - (plotZero-plotTop)*float64(point.RTT)/float64(top)
		switch {
		case point.RTT == 0:
		case before.RTT == 0 || point.Time.Sub(before.Time) > missed:
			fmt.Fprintf(&line, "M%.1f %.1fh0", x, y)
		default:
			fmt.Fprintf(&line, "L%.1f %.1f", x, y)
		}
		if before = point; !point.Passed {
			fmt.Fprintf(&ticks, "M%.1f %dv4", x, ticksAt)
		}
	}
	return &plot{line.String(), ticks.String(), fmt.Sprintf("Median round trips of %s over %s: %s to %s", p.Module, phrase.Age(span),
		phrase.RoundTrip(least), phrase.RoundTrip(most))}
}
