package mesh

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func wantStalled(t *testing.T, m *Mesh, want string) {
	t.Helper()
	if err := m.Stalled(); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("stalled: %v, want %q", err, want)
	}
}

func TestProbesThatNeverEndAreAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, rails(1), "peers: {static: [a, b]}\nmodules: {lat: {interval: 1m}, rare: {interval: 24h}}")
		b.failWith(spec.Resources, spec.SideLocal)
		pass(time.Hour)
		wantStalled(t, b.Mesh, "")
		b.with(func() { b.takes = time.Hour })
		pass(10 * time.Minute)
		wantStalled(t, b.Mesh, "no scheduled probe has ended")
		if n := b.logged("The schedule is stuck"); n != 1 {
			t.Errorf("it is logged %d times", n)
		}
		b.Apply(parse(t, "{}"))
		pass(time.Hour)
		wantStalled(t, b.Mesh, "")
	})
}

// Each case leaves one of the two loops out, and starts it late.
func TestAStuckLoopIsAStall(t *testing.T) {
	for want, judges := range map[string]bool{"no port has been judged": false, "follow its peers and ports": true} {
		synctest.Test(t, func(t *testing.T) {
			m := New(fakeAgent{&bed{t: t}}, Options{Name: "a"})
			var loops sync.WaitGroup
			t.Cleanup(loops.Wait)
			run := func(loop func(context.Context)) { loops.Go(func() { loop(t.Context()) }) }
			running, stuck := m.keepPlanning, m.keepJudging
			if judges {
				running, stuck = stuck, running
			}
			run(m.watchProgress)
			run(running)
			pass(stallLimit - time.Second)
			wantStalled(t, m, "")
			pass(2 * progressInterval)
			wantStalled(t, m, want)
			run(stuck)
			pass(3 * progressInterval)
			wantStalled(t, m, "")
		})
	}
}

func TestAnRDSPairsLogLinesHaveItsTOS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, nil, "peers: {static: [a, b]}\nmodules: {cells: {test: ping, transport: rds, tos: 104, interval: 1s}}")
		b.failWith(spec.NoAnswer, spec.SidePath)
		pass(time.Minute)
		if b.logged(`"A pair is failing" module=cells peer=b tos=104`) != 1 {
			b.with(func() { t.Error(b.log.String()) })
		}
	})
}
