//go:build lab

// Package rdslab_test probes over RDS with the real binary, on real kernels.
package rdslab_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// bed is a lab whose guests each run a daemon with no peers.
type bed struct {
	*lab.Lab
	a, b    *lab.Guest
	daemons map[*lab.Guest]*lab.Process
}

func newBed(t testing.TB, rds lab.RDS) *bed {
	binary := product.Path(t)
	l := lab.New(t, lab.Options{RDS: rds})
	l.MustPut(t, binary)
	b := &bed{Lab: l, a: l.Guest("a"), b: l.Guest("b"), daemons: map[*lab.Guest]*lab.Process{}}
	for i, g := range l.Guests() {
		g.MustRun(t, fmt.Sprintf("ip address add fd00::%d/64 dev eth0 nodad", i+1))
		// The port's budget is not under test, and must not run out.
		g.MustWriteFile(t, "/run/daemon.yml", "limits: {bandwidth_burst: 10m}\n")
		b.start(t, g)
	}
	return b
}

// start runs a guest's daemon, which outlives the test.
func (b *bed) start(t testing.TB, g *lab.Guest) {
	t.Helper()
	daemon, err := g.Start(context.Background(), "exec fabric_exporter --config.file /run/daemon.yml")
	must(t, err)
	b.daemons[g] = daemon
	awaitReady(t, g.URL())
}

func awaitReady(t testing.TB, url string) {
	t.Helper()
	rig.Until(t, "a daemon to be ready", func() bool {
		status, _, err := rig.Fetch(url + "/-/ready")
		return err == nil && status == http.StatusOK
	})
}

// onBoth runs a script in both guests at once.
func (b *bed) onBoth(t testing.TB, script string) {
	t.Helper()
	must(t, b.Each(t.Context(), func(ctx context.Context, g *lab.Guest) error {
		_, err := g.Run(ctx, script)
		return err
	}))
}

// load leaves exactly those RDS modules loaded.
func (b *bed) load(t testing.TB, modules string) {
	t.Helper()
	b.onBoth(t, `for m in rds_tcp rds_rdma rds; do [ ! -d /sys/module/$m ] || rmmod $m; done; for m in `+modules+`; do modprobe $m; done`)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// counters starts watching a guest's RDS counters. Its result reads by how much each has grown.
func counters(t testing.TB, g *lab.Guest) func() map[string]uint64 {
	t.Helper()
	before := rig.Scrape(t, g.URL()+"/metrics")
	return func() map[string]uint64 {
		const name = "fabric_rds_stat_total"
		grown, now := map[string]uint64{}, rig.Scrape(t, g.URL()+"/metrics")
		for _, stat := range now.Labels(name, "stat") {
			grown[stat] = uint64(now.Sum(name, "stat="+stat) - before.Sum(name, "stat="+stat))
		}
		return grown
	}
}

const probeCommand = "fabric_exporter probe --transport rds --json "

// probe runs the command on guest a.
func (b *bed) probe(t testing.TB, arguments string) rig.Result {
	t.Helper()
	output, _ := b.a.Run(t.Context(), probeCommand+arguments) // the result says more than the exit code
	return rig.Results(t, output)[0]
}

// pass probes guest b, with time to spare for a loaded machine.
func (b *bed) pass(t testing.TB, flags string) rig.Result {
	t.Helper()
	r := b.probe(t, "b --timeout 60s "+flags)
	if !r.Success {
		t.Fatalf("%s: %+v", flags, r)
	}
	return r
}

func wantFailure(t testing.TB, r rig.Result, reason spec.Reason, words string) {
	t.Helper()
	if r.Reason != reason || !strings.Contains(r.Advice, words) {
		t.Errorf("want %s with %q, got %+v", reason, words, r)
	}
}
