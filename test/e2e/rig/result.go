package rig

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Result is one line of "fabric_exporter probe --json", or the reply of /probe?format=json. What was not measured is zero.
type Result struct {
	spec.Route
	Line        string `json:"-"`
	Success     bool
	Reason      spec.Reason
	Side        spec.Side
	Advice      string
	Unjudged    string
	Notes       []string
	Explanation string
	Size        int
	Messages    int
	RTT         struct {
		Min, P50, P99, Max, Mean float64
		Count                    int
	} `json:"rtt_seconds"`
	Bandwidth float64      `json:"bandwidth_bytes_per_second"`
	Rate      float64      `json:"messages_per_second"`
	Loss      *float64     `json:"loss_ratio"`
	CPU       *spec.CPUUse `json:"cpu_cores"`
	Stress    spec.StressRates
	Duration  float64 `json:"duration_seconds"`
}

// ParseResults reads the results among a command's output. It is an error if there is none.
func ParseResults(output string) (results []Result, err error) {
	for line := range strings.Lines(output) {
		if r := (Result{Line: line}); strings.HasPrefix(line, "{") {
			if err := json.Unmarshal([]byte(line), &r); err != nil {
				return nil, fmt.Errorf("%w in %s", err, line)
			}
			results = append(results, r)
		}
	}
	if len(results) == 0 {
		return nil, fmt.Errorf("no result in:\n%s", output)
	}
	return results, nil
}

// Results is [ParseResults], and ends the test on an error.
func Results(t testing.TB, output string) []Result {
	t.Helper()
	results, err := ParseResults(output)
	if err != nil {
		t.Fatal(err)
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
