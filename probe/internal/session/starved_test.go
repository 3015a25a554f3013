package session

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/stall"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const ms = time.Millisecond

func TestStarvationIsNoFaultOfTheFabric(t *testing.T) {
	silent := spec.Fail(spec.NoAnswer, spec.SidePath, "")
	lat := spec.Spec{Test: spec.SendLat, Transport: spec.RC}
	lat.MaxRTT = spec.Some(ms)
	bw := spec.Spec{Test: spec.SendBW, Transport: spec.RC}
	bw.MinBandwidth = spec.Some(spec.Rate{BytesPerSecond: 900})
	passive := bw
	passive.Test = spec.ReadBW
	moved := func(bytes uint64) Outcome {
		return Outcome{Tally: Tally{Arrived: Flow{Messages: 1, Bytes: bytes, Elapsed: time.Second}}}
	}
	polled := func(bytes uint64, cores float64) Outcome {
		o := moved(bytes)
		o.CPU = &cores
		return o
	}
	overTCP, withEvents := bw, bw
	overTCP.Transport, withEvents.Events = spec.TCP, spec.Some(true)
	slow := Outcome{RTT: spec.NewRoundTrips([]time.Duration{50 * ms, 50 * ms, 50 * ms})}
	lag := func(d time.Duration) report { return report{Lag: stall.Lag{Longest: d, Total: d}} }
	for name, c := range map[string]struct {
		spec        spec.Spec
		outcome     Outcome
		own, theirs report
		want        string
	}{
		"silence while starved":            {lat, Outcome{}, report{Failure: silent, Lag: stall.Lag{Longest: 600 * ms, Total: 600 * ms}}, report{}, "busy local"},
		"silence from a starved peer":      {lat, Outcome{}, report{Failure: silent}, report{Lag: stall.Lag{Longest: 90 * ms, Total: 3000 * ms}}, "busy peer"},
		"silence on a busy host":           {lat, Outcome{}, report{Failure: silent, Lag: stall.Lag{Longest: 50 * ms, Total: 400 * ms}}, lag(50 * ms), "no_answer path"},
		"a bandwidth that lag explains":    {bw, moved(500), report{}, lag(500 * ms), "busy peer"},
		"one that it does not":             {bw, moved(500), lag(100 * ms), report{}, "threshold path"},
		"a crippled link on a busy host":   {bw, moved(10), lag(time.Hour), report{}, "threshold path"},
		"a peer that takes no part":        {passive, moved(500), report{}, lag(500 * ms), "threshold path"},
		"a peer's lag that is impossible":  {bw, moved(500), report{}, lag(-time.Hour), "threshold path"},
		"a loop with 30% of a core":        {passive, polled(300, 0.3), report{}, report{}, "busy local"},
		"a loop with 2% of a core":         {passive, polled(20, 0.02), report{}, report{}, "busy local"},
		"a peer's loop with 30%":           {bw, polled(300, 1), report{}, report{Tally: Tally{CPU: new(0.3)}}, "busy peer"},
		"a passive peer has no loop":       {passive, polled(300, 1), report{}, report{Tally: Tally{CPU: new(0.0)}}, "threshold path"},
		"half the rate with a whole core":  {passive, polled(500, 0.97), report{}, report{}, "threshold path"},
		"far less than the share explains": {passive, polled(50, 0.7), report{}, report{}, "threshold path"},
		"a socket loop sleeps by design":   {overTCP, polled(300, 0.3), report{}, report{}, "threshold path"},
		"and so does one with events":      {withEvents, polled(300, 0.3), report{}, report{}, "threshold path"},
		"round trips that lag explains":    {lat, slow, lag(100 * ms), report{}, "busy local"},
		"those that it does not":           {lat, slow, lag(30 * ms), report{}, "threshold path"},
	} {
		r := spec.Result{Spec: c.spec, Timeout: 5 * time.Second}
		failure := failures.From(conclude(&r, c.outcome, c.own, c.theirs, nil))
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
			b.env.CPU.Threads = func([]int) map[int]stall.ThreadWait {
				if time.Since(start) < time.Second {
					return map[int]stall.ThreadWait{}
				}
				return map[int]stall.ThreadWait{1: {Waited: waited, Turns: 1}}
			}
			if r := b.probe(t); r.Failure.Reason != want {
				t.Errorf("after a wait of %s: %v", waited, r.Failure)
			}
		})
	}
}
