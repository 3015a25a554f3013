package cli

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	histogramBuckets = 16
	histogramWidth   = 40
)

func histogramsOf(rows series) string {
	var all []string
	for _, r := range rows {
		if r.RTT == nil || len(r.RTT.Samples) == 0 {
			continue
		}
		sampled := when(uint64(len(r.RTT.Samples)) < r.RTT.Count, fmt.Sprintf(", a sample of %d in %d", len(r.RTT.Samples), r.RTT.Count))
		all = append(all, fmt.Sprintf("Round trips to %s%s:\n%s", describe(r.Target, r.Spec), sampled, histogram(r.RTT)))
	}
	return strings.Join(all, "\n")
}

// histogram has buckets that grow by one factor, so that a far outlier does not squeeze the rest into one.
func histogram(rtt *spec.RoundTrips) string {
	samples := rtt.Samples
	low, high := max(samples[0], 1), samples[len(samples)-1]
	var bounds []time.Duration
	for i := 1; i < histogramBuckets; i++ {
		bounds = append(bounds, min(high, time.Duration(float64(low)*math.Pow(float64(high)/float64(low), float64(i)/histogramBuckets))))
	}
	bounds = slices.Compact(append(bounds, high))

	counts, below := make([]int, len(bounds)), 0
	for i, bound := range bounds {
		upTo, _ := slices.BinarySearch(samples, bound+1)
		counts[i], below = upTo-below, upTo
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%9s  %7s  %7s\n", "UP TO", "COUNT", "SO FAR")
	sum, most := 0, slices.Max(counts)
	for i, count := range counts {
		sum += count
		bar := strings.Repeat("#", (count*histogramWidth+most-1)/most)
		soFar := math.Floor(float64(sum)*1000/float64(len(samples))) / 10 // 100% only at the end
		b.WriteString(strings.TrimRight(fmt.Sprintf("%9s  %7d  %6.1f%%  %s", formatTime(bounds[i]), count, soFar, bar), " ") + "\n")
	}
	return b.String()
}
