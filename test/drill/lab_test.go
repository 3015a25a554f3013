//go:build lab

package main

import (
	"testing"
	"time"
)

// TestShortDrill is the drill's short form. It cuts the rules' waits, and then runs the dashboards' queries over all that happened.
func TestShortDrill(t *testing.T) {
	const seed = 1
	ctx := t.Context()
	chosen, err := choose("5% loss one way|control on that port")
	if err != nil {
		t.Fatal(err)
	}
	f, err := startFleet(ctx, setup{bandwidth: true, quick: true}, []profile{full}, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := f.close(); err != nil {
			t.Error(err)
		}
	})
	d := &drill{fleet: f, seed: seed, audited: time.Now()}
	if err := d.await(ctx, condition{"the dashboards have a bandwidth to show", "count(fabric_probe_bandwidth_bytes_per_second) == 12 and on () fabric:port_bandwidth:typical"}); err != nil {
		t.Fatal(err)
	}
	for i := range chosen {
		chosen[i].setup.quick = true
	}
	if err := d.play(ctx, chosen); err != nil {
		t.Fatal(err)
	}
	for _, o := range d.outcomes() {
		if len(o.problems) > 0 {
			t.Errorf("%s: %q", o.fault, o.problems)
		}
	}
	lossy := d.outcomes()[0].host
	checkDashboards(t, f, lossy)
	if err := f.stopMonitors(ctx); err != nil {
		t.Error(err)
	}
}
