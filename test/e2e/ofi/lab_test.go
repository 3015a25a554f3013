//go:build lab

package ofi

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// memlock starts a command line that runs as a user who may lock that many KiB. Root has no limit.
func memlock(kib int) string {
	return fmt.Sprintf("ulimit -l %d; exec setpriv --reuid 65534 --regid 65534 --clear-groups", kib)
}

// boot returns two guests, of which the second runs a daemon.
func boot(t testing.TB) (a, b *lab.Guest, daemon *lab.Process) {
	program := product.Path(t)
	l := lab.New(t, lab.Options{RDS: lab.RDSNone})
	l.MustPut(t, program)
	a, b = l.Guest("a"), l.Guest("b")
	return a, b, startDaemon(t, b)
}

func startDaemon(t testing.TB, b *lab.Guest) *lab.Process {
	daemon := b.MustStart(t, memlock(2048)+" fabric_exporter")
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		_, err := get(b.URL() + "/-/ready")
		if err == nil {
			return daemon
		}
		if daemon.Exited() || time.Now().After(deadline) {
			t.Fatalf("the daemon does not answer: %v", err)
		}
	}
}

// probe runs the command after some shell words, such as a limit.
func probe(t testing.TB, from *lab.Guest, prefix, options string) rig.Result {
	t.Helper()
	output, _ := from.Run(t.Context(), prefix+" fabric_exporter probe b --json --timeout 30s "+options) // the result tells more
	return rig.Results(t, output)[0]
}

func TestLab(t *testing.T) {
	a, b, daemon := boot(t)
	if r := probe(t, a, "", "--transport tcp"); !r.Success { // the daemon has now opened its device
		t.Fatalf("%+v", r)
	}
	idle := b.MustResources(t, 0)

	t.Run("verbs carries it", func(t *testing.T) {
		const count, size, mtu = 70, 2048, 1024
		for _, test := range []string{"send_lat", "send_bw"} {
			before := b.MustHWCounters(t, 0)
			r := probe(t, a, "", "--transport ofi --verify --iterations 70 --size 2KiB --test "+test)
			if !r.Success || r.Provider != "verbs" || r.Remote != b.Addr(0) || r.Messages+r.RTT.Count != count {
				t.Fatalf("%s: %+v", test, r)
			}
			after := b.MustHWCounters(t, 0)
			if packets := after["rcvd_pkts"] - before["rcvd_pkts"]; packets < count*size/mtu {
				t.Errorf("%s: rxe received only %d packets", test, packets)
			}
			if waits := after["send_rnr_err"] - before["send_rnr_err"]; waits > 0 {
				t.Errorf("%s: %d messages found no receive posted", test, waits)
			}
		}
	})

	// The verbs provider searches the kernel's symbols for GPU memory support, which rxe lacks.
	// Under emulation that is over half of a probe's setup, and the probes above have been through it.
	for _, g := range []*lab.Guest{a, b} {
		g.MustRun(t, "mount --bind /dev/null /proc/kallsyms")
	}

	t.Run("verbs;ofi_rxm carries rdm", func(t *testing.T) {
		const count, mtu = 20, 1024
		// A helper keeps the limit that it was started with.
		const relimit = "prlimit --memlock=%d --pid $(pgrep -ox fabric_exporter); for i in $(seq 100); do pgrep -x fabric_ofi || break; sleep 0.2; done"
		if r := probe(t, a, "", "--transport ofi --endpoint rdm"); r.Reason != "resources" || r.Side != "peer" || !strings.Contains(r.Advice, "memlock") {
			t.Errorf("with a memlock limit under what ofi_rxm takes: %s", r.Line)
		}
		b.MustRun(t, fmt.Sprintf(relimit, 64<<20))
		defer b.MustRun(t, fmt.Sprintf(relimit, 2<<20))
		for options, size := range map[string]uint64{"--test send_lat": 2048, "--test send_bw": 300 << 10} {
			before := b.MustHWCounters(t, 0)
			r := probe(t, a, "", fmt.Sprintf("--transport ofi --endpoint rdm --verify --iterations %d --size %d %s", count, size, options))
			if !r.Success || r.Provider != "verbs;ofi_rxm" || r.PeerDomain != r.Domain || r.Messages+r.RTT.Count != count {
				t.Fatalf("%s: %s", options, r.Line)
			}
			if packets := b.MustHWCounters(t, 0)["rcvd_pkts"] - before["rcvd_pkts"]; packets < count*size/mtu {
				t.Errorf("%s: rxe received only %d packets", options, packets)
			}
		}
	})

	t.Run("verbs has no tagged messages", func(t *testing.T) {
		if r := probe(t, a, "", "--transport ofi --tagged"); r.Reason != "unsupported" || !strings.Contains(r.Advice, "verbs provider has no") || !strings.Contains(r.Advice, "tcp") {
			t.Errorf("%+v", r)
		}
	})

	t.Run("memlock", func(t *testing.T) {
		for side, limit := range map[spec.Side]string{"local": memlock(512), "peer": ""} {
			if r := probe(t, a, limit, "--transport ofi --size 2MiB"); r.Reason != "resources" || r.Side != side || !strings.Contains(r.Advice, "memlock") {
				t.Errorf("%s: %+v", side, r)
			}
		}
	})

	t.Run("too deep", func(t *testing.T) {
		if r := probe(t, a, "", "--transport ofi --test send_bw --size 8 --depth 32768"); r.Reason != "unsupported" || !strings.Contains(r.Advice, "depth") {
			t.Errorf("%+v", r)
		}
	})

	t.Run("silent fabric", func(t *testing.T) {
		b.MustInject(t, 0, lab.DropRDMA())
		if r := probe(t, a, "", "--transport ofi"); r.Reason != "no_answer" || r.Side != "path" {
			t.Errorf("%+v", r)
		}
	})

	t.Run("tcp marks both directions", func(t *testing.T) {
		var counters []*lab.Counter
		for _, g := range []*lab.Guest{a, b} {
			counter, err := g.CountPackets(t.Context(), 0, "meta l4proto tcp ip dscp 26")
			if err != nil {
				t.Fatal(err)
			}
			counters = append(counters, counter)
		}
		if r := probe(t, a, "", "--transport tcp --dscp 26 --iterations 100"); !r.Success {
			t.Fatalf("%+v", r)
		}
		for i, counter := range counters {
			if marked, err := counter.Packets(t.Context()); err != nil || marked < 100 {
				t.Errorf("guest %d received %d marked packets (%v)", i, marked, err)
			}
		}
	})

	t.Run("nothing is left", func(t *testing.T) { awaitResources(t, b, idle) })

	harmInMidTest(t, a, b, daemon, idle)
	daemon = startDaemon(t, b)
	if r := probe(t, a, "", "--transport ofi --iterations 3"); !r.Success {
		t.Errorf("after a restart: %+v", r)
	}

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := daemon.Stop(ctx); err != nil {
		t.Fatal(err)
	}
	if err := daemon.Wait(ctx); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
}
