package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
)

func TestABadChoiceOfFaultsStartsNoLab(t *testing.T) {
	for only, want := range map[string]string{"(": "missing closing", "flood": "MTU black hole"} {
		if err := run(t.Context(), 1, only, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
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

func TestAFaultExplainsOnlyWhatItCauses(t *testing.T) {
	injected := time.Now()
	for name, c := range map[string]struct {
		fault  fault
		series model.Metric
		want   bool
	}{
		"its suspect":                      {fault{suspect: thePort}, model.Metric{"peer": "a"}, true},
		"another host":                     {fault{suspect: thePort}, model.Metric{"peer": "b"}, false},
		"a suspect where none should be":   {fault{alerts: []string{"A"}}, model.Metric{"peer": "a"}, false},
		"a symptom":                        {fault{suspect: thePort, alerts: []string{"A"}}, model.Metric{"peer": "a", "alertname": "B", "component": "fabric"}, true},
		"an alert about no host":           {fault{suspect: thePort, alerts: []string{"A"}}, model.Metric{"alertname": "B", "component": "fabric"}, false},
		"the fabric blamed for its daemon": {fault{alerts: []string{"A"}}, model.Metric{"peer": "a", "alertname": "B", "component": "fabric"}, false},
		"an alert where none should be":    {fault{}, model.Metric{"peer": "a", "alertname": "A", "component": "fabric_exporter"}, false},
	} {
		w := watch{fault: c.fault, outcome: &outcome{host: "a"}, injected: injected}
		if got := w.explains(c.series, injected); got != c.want {
			t.Errorf("%s: %t", name, got)
		}
		if w.explains(c.series, injected.Add(-time.Second)) {
			t.Errorf("%s is explained before the fault", name)
		}
	}
}
