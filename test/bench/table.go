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

// target bounds the ratio of our figure to theirs. The zero value is none.
type target struct{ least, most float64 }

func atMost(ratio float64) target  { return target{math.Inf(-1), ratio} }
func atLeast(ratio float64) target { return target{ratio, math.Inf(1)} }
func within(share float64) target  { return target{1 - share, 1 + share} }

func (t target) String() string {
	switch {
	case t == target{}:
		return ""
	case math.IsInf(t.least, 0):
		return fmt.Sprintf("≤ %g", t.most)
	case math.IsInf(t.most, 0):
		return fmt.Sprintf("≥ %g", t.least)
	}
	return fmt.Sprintf("%g to %g", t.least, t.most)
}

// outcome is what an interval says about a target.
type outcome string

const (
	met          outcome = "met"
	missed       outcome = "**missed**"
	inconclusive outcome = "inconclusive"
)

// judge is met only for an interval that lies wholly within the target, and missed only for one that lies wholly outside.
func (t target) judge(low, high float64) outcome {
	switch {
	case t == target{}:
		return ""
	case low >= t.least && high <= t.most:
		return met
	case high < t.least || low > t.most:
		return missed
	}
	return inconclusive
}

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

func (t *table) print(r row, ours, theirs []float64) {
	ratios := make([]float64, len(ours))
	for i := range ratios {
		ratios[i] = ours[i] / theirs[i]
	}
	low, high := interval(ratios)
	spread, verdict := "", r.target.judge(low, high)
	if len(ratios) > 1 {
		spread = fmt.Sprintf(" (%.3g to %.3g)", low, high)
	}
	t.missed = t.missed || verdict == missed
	fmt.Fprintf(t.out, "| %s | %.4g %s | %.4g %s | %.3g%s | %s | %s |\n",
		r.name, median(ours), r.unit, median(theirs), r.unit, median(ratios), spread, r.target, verdict)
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
