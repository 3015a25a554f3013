package mesh

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func timesByPeer(runs []call, test spec.Test) map[string][]time.Duration {
	times := map[string][]time.Duration{}
	for _, run := range runs {
		if run.Spec.Test == test {
			times[run.Target.Host] = append(times[run.Target.Host], run.at)
		}
	}
	return times
}

func TestStartsAreStaggered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, rails(1), "peers: {static: 'n[1-200]', fanout: 200}\nmodules: {read_lat: {interval: 10m}, write_bw: {interval: 10m}}")
		pass(40 * time.Minute)
		runs, _ := b.calls()
		for test, first := range map[spec.Test]time.Duration{spec.ReadLat: lightStagger, spec.WriteBW: 10 * time.Minute} {
			quarters, byPeer := map[time.Duration]bool{}, timesByPeer(runs, test)
			for peer, at := range byPeer {
				if at[0] > first || at[1]-at[0] < 5*time.Minute || at[2]-at[1] != 10*time.Minute {
					t.Errorf("%s to %s ran at %v", test, peer, at)
				}
				quarters[at[1]%(10*time.Minute)/(150*time.Second)] = true
			}
			if len(byPeer) != 200 || len(quarters) != 4 {
				t.Errorf("%s ran to %d peers, in %d quarters of its interval", test, len(byPeer), len(quarters))
			}
		}
	})
}

func TestUntestedRunsBackOff(t *testing.T) {
	for _, reason := range []spec.Reason{spec.AgentUnreachable, spec.Busy, spec.PortDown} {
		synctest.Test(t, func(t *testing.T) {
			b := start(t, Options{}, rails(1), "peers: {static: b}\nmodules: {read_lat: {interval: 1h}}")
			b.failWith(reason, spec.SidePeer)
			pass(20 * time.Minute)
			runs, _ := b.calls()
			if len(runs) < 12 {
				t.Fatalf("%s: %d runs", reason, len(runs))
			}
			for i, wait := 1, time.Second; i < len(runs); i, wait = i+1, min(2*wait, longestRetry) {
				if gap := runs[i].at - runs[i-1].at; gap < wait || gap > wait*5/4 {
					t.Errorf("%s: retry %d came after %s", reason, i, gap)
				}
			}
			// A fault of the fabric is a verdict, and waits for its turn.
			b.failWith(spec.NoAnswer, spec.SidePath)
			pass(30 * time.Minute)
			b.expect(1, "fabric_probe_failures_total", `reason="no_answer"`, "} 1")
		})
	}
}

func TestSlowRunsNeverCatchUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, rails(1), "peers: {static: b}\nmodules: {read_lat: {interval: 1s}}")
		b.with(func() { b.takes = time.Minute })
		pass(30 * time.Second)
		b.with(func() { b.takes = 0 })
		pass(40 * time.Second)
		if runs, _ := b.calls(); len(runs) < 9 || len(runs) > 11 {
			t.Errorf("%d runs", len(runs))
		}
	})
}

func TestDeadPeersDoNotDelayTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, rails(1), "peers: {static: ['dead[1-60]', 'up[1-4]'], fanout: 64}\nmodules: {read_lat: {interval: 30s}}")
		b.with(func() {
			b.takes = 5 * time.Second
			b.fail = func(r probe.Request) *spec.Failure {
				return map[byte]*spec.Failure{'d': spec.Fail(spec.AgentUnreachable, spec.SidePeer, "advice")}[r.Target.Host[0]]
			}
		})
		pass(3 * time.Minute)
		runs, _ := b.calls()
		if at := timesByPeer(runs, spec.ReadLat)["up1"]; at[4]-at[1] != 90*time.Second {
			t.Errorf("up1 ran at %v", at)
		}
		b.expect(4, "fabric_probe_success")
	})
}
