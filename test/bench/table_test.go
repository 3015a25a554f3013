package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestInterval(t *testing.T) {
	for n, want := range map[int][2]float64{1: {1, 1}, 5: {1, 5}, 10: {2, 9}, 20: {6, 15}} { // from tables of the sign test
		var values []float64
		for i := n; i > 0; i-- {
			values = append(values, float64(i))
		}
		if low, high := interval(values); [2]float64{low, high} != want {
			t.Errorf("of %d: %g to %g, want %v", n, low, high, want)
		}
	}
}

func TestOnlyAWholeIntervalMeetsOrMissesATarget(t *testing.T) {
	for want, goal := range map[string]target{
		"| ≤ 0.5 | **missed** |": atMost(0.5), "| ≤ 0.6 | inconclusive |": atMost(0.6),
		"| ≤ 1.4 | inconclusive |": atMost(1.4), "| ≤ 1.5 | met |": atMost(1.5),
		"| ≥ 1.6 | **missed** |": atLeast(1.6), "| ≥ 1 | inconclusive |": atLeast(1), "| ≥ 0.6 | met |": atLeast(0.6),
		"| 0.5 to 1.5 | met |": within(0.5), "| 0.98 to 1.02 | inconclusive |": within(0.02), "|  |  |": {},
	} {
		var out strings.Builder
		next := 0.0
		tb := table{out: &out, pairs: 20, only: regexp.MustCompile("")}
		err := tb.compare(row{"x", "s", goal, func() (float64, error) { next++; return next, nil }, func() (float64, error) { return 10, nil }})
		if err != nil || !strings.Contains(out.String(), "1.05 (0.6 to 1.5) "+want) || tb.missed != strings.Contains(want, "missed") {
			t.Errorf("want %s in %s: %v", want, &out, err)
		}
	}
}
