package rig

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Result is one line of "fabric_exporter probe --json".
type Result struct {
	spec.Route
	Line     string `json:"-"`
	Success  bool
	Reason   spec.Reason
	Side     spec.Side
	Advice   string
	Unjudged string
	Notes    []string
	Size     int
	Messages int
	RTT      *struct {
		Min, P50, Max float64
		Count         int
	} `json:"rtt_seconds"`
	Bandwidth float64      `json:"bandwidth_bytes_per_second"`
	Loss      *float64     `json:"loss_ratio"`
	CPU       *spec.CPUUse `json:"cpu_cores"`
	Duration  float64      `json:"duration_seconds"`
}

// Results reads the command's output, and ends the test unless it holds a result.
func Results(t testing.TB, output string) []Result {
	t.Helper()
	var results []Result
	for line := range strings.Lines(output) {
		if r := (Result{Line: line}); strings.HasPrefix(line, "{") {
			if err := json.Unmarshal([]byte(line), &r); err != nil {
				t.Fatalf("%v in %s", err, line)
			}
			results = append(results, r)
		}
	}
	if len(results) == 0 {
		t.Fatalf("no result in:\n%s", output)
	}
	return results
}

// Passed ends the test unless the probe passed.
func (r Result) Passed(t testing.TB) Result {
	t.Helper()
	if !r.Success {
		t.Fatalf("the probe failed: %s", r.Line)
	}
	return r
}

// Failed wants a reason and a side, with each of the words in the advice.
func (r Result) Failed(t testing.TB, reason spec.Reason, side spec.Side, words ...string) {
	t.Helper()
	if r.Success || r.Reason != reason || r.Side != side {
		t.Fatalf("want %s on the side %s, got: %s", reason, side, r.Line)
	}
	for _, word := range words {
		if !strings.Contains(r.Advice, word) {
			t.Errorf("the advice lacks %q: %s", word, r.Advice)
		}
	}
}
