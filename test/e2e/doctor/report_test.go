// Package doctor_test runs the doctor command on the stand-in device and in the lab.
package doctor_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/doctor"
)

// outcome is one run of `doctor --json`.
type outcome struct {
	t *testing.T
	doctor.Report
	output string
}

// read also holds the exit code against the findings.
func read(t *testing.T, output string, code int) outcome {
	t.Helper()
	o := outcome{t: t, output: output}
	_, object, _ := strings.Cut("\n"+output, "\n{") // libibverbs may have warned before it
	if err := json.NewDecoder(strings.NewReader("{" + object)).Decode(&o.Report); err != nil {
		t.Fatalf("%v in:\n%s", err, output)
	}
	if want := min(o.ToFix(), 1); code != want {
		t.Errorf("exit code %d, want %d:\n%s", code, want, output)
	}
	return o
}

// toFix wants exactly these checks to have something to fix.
func (o outcome) toFix(checks ...string) outcome {
	o.t.Helper()
	var got []string
	for _, f := range o.Findings {
		if f.Level == doctor.Fix && f.Fix != "" {
			got = append(got, f.Check)
		}
	}
	if !slices.Equal(got, checks) || o.ToFix() != len(checks) {
		o.t.Errorf("to fix: %q, want %q:\n%s", got, checks, o.output)
	}
	return o
}

// says wants a finding with all the parts in its text or its fix.
func (o outcome) says(level doctor.Level, check string, parts ...string) outcome {
	o.t.Helper()
	if !slices.ContainsFunc(o.Findings, func(f doctor.Finding) bool {
		return f.Level == level && f.Check == check && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(f.Text+f.Fix, part) })
	}) {
		o.t.Errorf("no %s of %s with %q:\n%s", level, check, parts, o.output)
	}
	return o
}
