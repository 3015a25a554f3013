//go:build lab

package ofi

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

// BenchmarkPingpong holds the mean round trip of send_lat against fi_pingpong's, in alternating runs.
func BenchmarkPingpong(b *testing.B) {
	near, far, _ := boot(b)
	const size, count = 8, 300
	var ours, theirs []float64
	for b.Loop() {
		r := probe(b, near, "", fmt.Sprintf("--transport ofi --test send_lat --size %d --iterations %d", size, count))
		if !r.Success {
			b.Fatalf("%+v", r)
		}
		ours = append(ours, r.RTT.Mean*1e6)
		theirs = append(theirs, pingpong(b, near, far, size, count))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "µs-ours")
	b.ReportMetric(median(theirs), "µs-fi_pingpong")
	b.ReportMetric(median(ours)/median(theirs), "ratio")
	b.Logf("ours %.0f to %.0f µs, fi_pingpong %.0f to %.0f µs", slices.Min(ours), slices.Max(ours), slices.Min(theirs), slices.Max(theirs))
}

// pingpong returns fi_pingpong's mean round trip in microseconds. Its usec/xfer is half of one.
func pingpong(b *testing.B, near, far *lab.Guest, size, count int) float64 {
	command := fmt.Sprintf("exec timeout 60 fi_pingpong -p verbs -e msg -S %d -I %d", size, count)
	server := far.MustStart(b, command)
	far.MustRun(b, "for i in $(seq 300); do ss -Hltn | grep -q :47592 && exit; sleep 0.1; done; exit 1")
	output := near.MustRun(b, command+" "+far.Addr(0).String())
	if err := server.Wait(b.Context()); err != nil {
		b.Fatal(err)
	}
	words := strings.Fields(output)
	if len(words) < 2 {
		b.Fatalf("fi_pingpong printed %q", output)
	}
	half, err := strconv.ParseFloat(words[len(words)-2], 64)
	if err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	return 2 * half
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
