package session

import (
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const ms = time.Millisecond

func TestLagIsTheLongWaitsOfAnyThread(t *testing.T) {
	for name, c := range map[string]struct {
		now  threadWait
		want Lag
	}{
		"sharing a core":             {threadWait{90 * ms, 30}, Lag{}},
		"throttled":                  {threadWait{90 * ms, 2}, Lag{45 * ms, 90 * ms}},
		"one wait among short turns": {threadWait{2100 * ms, 5000}, Lag{2000 * ms, 2100 * ms}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var thread threadWait
			w := LagWatch{read: func([]int) map[int]threadWait { return map[int]threadWait{1: {time.Hour, 1}, 2: thread} }}
			sofar, release := w.Hold(true)
			defer release()
			thread = c.now
			time.Sleep(100 * ms)
			if got := sofar(); got != c.want {
				t.Errorf("%s: %+v, want %+v", name, got, c.want)
			}
			later, release := w.Hold(false)
			defer release()
			if time.Sleep(time.Minute); later() != (Lag{}) {
				t.Errorf("%s: a later probe got %+v", name, later())
			}
		})
	}
}

func TestTheSchedulerIsRead(t *testing.T) {
	if _, err := os.Stat("/proc/self/schedstat"); err != nil {
		t.Skip("this kernel keeps no scheduler statistics")
	}
	if own := readThreads([]int{os.Getpid()})[os.Getpid()]; own.turns == 0 {
		t.Errorf("the first thread has %+v", own)
	}
}

func TestStarvationIsNoFaultOfTheFabric(t *testing.T) {
	silent := spec.Fail(spec.NoAnswer, spec.SidePath, "")
	lat := spec.Spec{Test: spec.SendLat, Transport: spec.RC}
	lat.MaxRTT = spec.Some(ms)
	bw := spec.Spec{Test: spec.SendBW, Transport: spec.RC}
	bw.MinBandwidth = spec.Some(spec.Rate{BytesPerSecond: 900})
	passive := bw
	passive.Test = spec.ReadBW
	moved := func(bytes uint64) Outcome { return Outcome{Tally: Tally{Arrived: Flow{1, bytes, time.Second}}} }
	slow := Outcome{RTT: spec.NewRoundTrips([]time.Duration{50 * ms, 50 * ms, 50 * ms})}
	lag := func(d time.Duration) report { return report{Lag: Lag{d, d}} }
	for name, c := range map[string]struct {
		spec        spec.Spec
		outcome     Outcome
		own, theirs report
		want        string
	}{
		"silence while starved":           {lat, Outcome{}, report{Failure: silent, Lag: Lag{600 * ms, 600 * ms}}, report{}, "busy local"},
		"silence from a starved peer":     {lat, Outcome{}, report{Failure: silent}, report{Lag: Lag{90 * ms, 3000 * ms}}, "busy peer"},
		"silence on a busy host":          {lat, Outcome{}, report{Failure: silent, Lag: Lag{50 * ms, 400 * ms}}, lag(50 * ms), "no_answer path"},
		"a bandwidth that lag explains":   {bw, moved(500), report{}, lag(500 * ms), "busy peer"},
		"one that it does not":            {bw, moved(500), lag(100 * ms), report{}, "threshold path"},
		"a crippled link on a busy host":  {bw, moved(10), lag(time.Hour), report{}, "threshold path"},
		"a peer that takes no part":       {passive, moved(500), report{}, lag(500 * ms), "threshold path"},
		"a peer's lag that is impossible": {bw, moved(500), report{}, lag(-time.Hour), "threshold path"},
		"round trips that lag explains":   {lat, slow, lag(100 * ms), report{}, "busy local"},
		"those that it does not":          {lat, slow, lag(30 * ms), report{}, "threshold path"},
	} {
		r := spec.Result{Spec: c.spec, Timeout: 5 * time.Second}
		failure := AsFailure(conclude(&r, c.outcome, c.own, c.theirs, nil))
		got := fmt.Sprint(failure.Reason, " ", failure.Side)
		if got != c.want || (r.RTT != nil || r.Throughput != nil) != (failure.Reason == spec.Threshold) {
			t.Errorf("%s: %s with %v and %v, want %s", name, got, r.RTT, r.Throughput, c.want)
		}
	}
}

func TestAWorkerThatIsLateFromStarvationIsNotStuck(t *testing.T) {
	for waited, want := range map[time.Duration]spec.Reason{0: spec.Resources, 2 * time.Second: spec.Busy} {
		synctest.Test(t, func(t *testing.T) {
			b, start := newBed(t), time.Now()
			b.env.Lag.read = func([]int) map[int]threadWait {
				if time.Since(start) < time.Second {
					return map[int]threadWait{}
				}
				return map[int]threadWait{1: {waited, 1}}
			}
			if r := b.probe(t); r.Failure.Reason != want {
				t.Errorf("after a wait of %s: %v", waited, r.Failure)
			}
		})
	}
}
