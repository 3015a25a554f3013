//go:build lab

package main

import (
	"testing"
)

// TestShortDrill is the drill's short form. It cuts the rules' waits, and then runs the dashboards' queries over all that happened.
func TestShortDrill(t *testing.T) {
	const seed = 1
	ctx := t.Context()
	chosen, err := choose("control on that port|loss one way")
	if err != nil {
		t.Fatal(err)
	}
	f, err := startFleet(ctx, setup{bandwidth: true, quick: true}, false, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := f.close(); err != nil {
			t.Error(err)
		}
	})
	if err := f.await(ctx, condition{"the dashboards have a bandwidth to show", "count(fabric_probe_bandwidth_bytes_per_second) == 12 and on () fabric:port_bandwidth:typical"}); err != nil {
		t.Fatal(err)
	}
	var host string
	for _, fault := range chosen {
		fault.setup.quick = true
		o, err := f.exercise(ctx, fault, seed)
		if t.Log(o.row()); err != nil {
			t.Fatal(err)
		}
		if host = o.host; len(o.problems) > 0 {
			t.Errorf("%s: %q", o.fault, o.problems)
		}
	}
	checkDashboards(t, f, host)
	if err := f.monitor.CheckRules(ctx); err != nil {
		t.Error(err)
	}
}
