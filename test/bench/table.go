package main

import (
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
)

// table prints comparisons as Markdown.
type table struct {
	out    io.Writer
	pairs  int
	only   *regexp.Regexp
	missed bool
}

func (t *table) heading(title string) {
	fmt.Fprintf(t.out, "\n### %s\n| | Ours | Theirs | Ratio (95%% interval) | Target | |\n|---|---|---|---|---|---|\n", title)
}

// target bounds the ratio of our figure to theirs.
type target struct {
	ratio  float64
	atMost bool
}

func atMost(ratio float64) target  { return target{ratio, true} }
func atLeast(ratio float64) target { return target{ratio, false} }

// row is one comparison, whose figures come from alternating runs.
type row struct {
	name, unit   string
	target       target
	ours, theirs func() (float64, error)
}

func (t *table) wanted(name string) bool { return t.only.MatchString(name) }

func (t *table) compare(r row) error {
	if !t.wanted(r.name) {
		return nil
	}
	var figures [2][]float64
	for pair := range t.pairs {
		for turn := range 2 {
			side := (pair + turn) % 2 // neither always goes first
			figure, err := [2]func() (float64, error){r.ours, r.theirs}[side]()
			if err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
			figures[side] = append(figures[side], figure)
		}
	}
	t.print(r, figures[0], figures[1])
	return nil
}

// print calls it a miss when the whole interval lies beyond the target.
func (t *table) print(r row, ours, theirs []float64) {
	ratios := make([]float64, len(ours))
	for i := range ratios {
		ratios[i] = ours[i] / theirs[i]
	}
	low, high := interval(ratios)
	spread, bound, verdict := "", "≥", "met"
	if len(ratios) > 1 {
		spread = fmt.Sprintf(" (%.3g to %.3g)", low, high)
	}
	if r.target.atMost {
		bound = "≤"
	}
	if (r.target.atMost && low > r.target.ratio) || (!r.target.atMost && high < r.target.ratio) {
		verdict, t.missed = "**missed**", true
	}
	fmt.Fprintf(t.out, "| %s | %.4g %s | %.4g %s | %.3g%s | %s %g | %s |\n", r.name, median(ours), r.unit, median(theirs), r.unit, median(ratios), spread, bound, r.target.ratio, verdict)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// interval holds the true median with a probability of at least 95%, whatever the distribution.
// Under six values there is no such interval, and it gives their range.
func interval(values []float64) (low, high float64) {
	sorted, n := slices.Sorted(slices.Values(values)), float64(len(values))
	skip, term := 0, math.Pow(0.5, n)
	for tail := term; ; skip++ {
		term *= (n - float64(skip)) / float64(skip+1)
		if tail += term; tail > 0.025 {
			return sorted[skip], sorted[len(sorted)-1-skip]
		}
	}
}
