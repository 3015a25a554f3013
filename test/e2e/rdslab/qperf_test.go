//go:build lab

package rdslab_test

import (
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

// BenchmarkAgainstQperf takes turns with qperf, once for each iteration, and reports medians.
// Run it with -benchtime 20x.
func BenchmarkAgainstQperf(b *testing.B) {
	bed := newBed(b, lab.RDSOverRDMA)
	// qperf's server names a TCP port before it listens there. Without the reset, its client tries again.
	bed.b.MustRun(b, `nft 'add table inet qperf; add chain inet qperf out { type filter hook output priority 0; }; add rule inet qperf out tcp flags & rst == rst drop'`)
	bed.b.MustStart(b, "exec qperf")
	bed.pass(b, "--test ping") // qperf would time the connecting
	qperf := func(b *testing.B, arguments, figure string) float64 {
		output := bed.a.MustRun(b, "qperf b --unify_units --precision 6 --time 1 "+arguments)
		match := regexp.MustCompile(figure).FindStringSubmatch(output)
		if match == nil {
			b.Fatalf("qperf printed %s", output)
		}
		value, err := strconv.ParseFloat(match[1], 64)
		must(b, err)
		return value
	}
	b.Run("latency", func(b *testing.B) {
		var ours, theirs []float64
		for b.Loop() {
			ours = append(ours, 1e3*bed.pass(b, "--test send_lat --size 8 --duration 1s").RTT.Mean)
			// qperf gives the mean of half a round trip.
			theirs = append(theirs, 2e-6*qperf(b, "--msg_size 8 rds_lat", `latency\s+=\s+([0-9.]+) ns`))
		}
		report(b, ours, theirs, "ms")
	})
	b.Run("bandwidth", func(b *testing.B) {
		var ours, theirs []float64
		for b.Loop() {
			ours = append(ours, 1e-6*bed.pass(b, "--test send_bw --size 8KiB --socket-buffer 212992 --duration 1s").Bandwidth)
			theirs = append(theirs, 1e-6*qperf(b, "--msg_size 8192 --sock_buf_size 212992 rds_bw", `bw\s+=\s+([0-9.]+) bytes/sec`))
		}
		report(b, ours, theirs, "MB/s")
	})
}

func report(b *testing.B, ours, theirs []float64, unit string) {
	b.Logf("ours %.2f\nqperf %.2f", ours, theirs)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "ours-"+unit)
	b.ReportMetric(median(theirs), "qperf-"+unit)
	b.ReportMetric(median(ours)/median(theirs), "ours/qperf")
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
