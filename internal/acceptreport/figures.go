package acceptreport

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

// figures is what one port measured with all its peers.
type figures struct {
	sent, received, roundTrips []float64
	pings                      fabric.Count
}

func figuresOf(samples fabric.Samples) map[fabric.Endpoint]figures {
	all := map[fabric.Endpoint]figures{}
	for k, s := range samples {
		from, to := all[k.From], all[k.To]
		switch {
		case k.Measure == fabric.OfBandwidth && s.Stream != nil:
			from.sent, to.received = append(from.sent, s.Stream.Bandwidth), append(to.received, s.Stream.Bandwidth)
		case k.Measure == fabric.OfLatency && s.MedianRTT > 0:
			from.roundTrips, to.roundTrips = append(from.roundTrips, s.MedianRTT), append(to.roundTrips, s.MedianRTT)
		case s.Pings != nil:
			c := s.Pings.Count()
			from.pings = fabric.Count{Sent: from.pings.Sent + c.Sent, Lost: from.pings.Lost + c.Lost}
			to.pings = fabric.Count{Sent: to.pings.Sent + c.Sent, Lost: to.pings.Lost + c.Lost}
		}
		all[k.From], all[k.To] = from, to
	}
	return all
}

// median words the middle one of some figures, or gives a dash for none.
func median(values []float64, words func(float64) string) string {
	if len(values) == 0 {
		return "–"
	}
	slices.Sort(values)
	return words(values[len(values)/2])
}

func (f figures) words() (bandwidth, latency, loss string) {
	loss = "–"
	if f.pings.Sent > 0 {
		loss = phrase.Number(int(f.pings.Lost)) + " of " + phrase.Number(int(f.pings.Sent))
	}
	roundTrip := func(seconds float64) string { return phrase.RoundTrip(time.Duration(seconds * float64(time.Second))) }
	return median(f.sent, phrase.Bandwidth) + " / " + median(f.received, phrase.Bandwidth), median(f.roundTrips, roundTrip), loss
}
