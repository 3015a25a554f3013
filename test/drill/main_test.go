package main

import (
	"io"
	"strings"
	"testing"
)

func TestABadChoiceOfFaultsStartsNoLab(t *testing.T) {
	for only, want := range map[string]string{"(": "missing closing", "flood": "MTU black hole"} {
		if err := run(t.Context(), 1, only, false, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("-only %q gave %v, want %q", only, err, want)
		}
	}
}

func TestSeedsReachEveryHost(t *testing.T) {
	for _, f := range faults() {
		seen := map[int]bool{}
		for seed := range uint64(40) {
			seen[victim(seed, f.name)] = true
		}
		if len(seen) != hosts {
			t.Errorf("%s falls only on %v", f.name, seen)
		}
	}
}
