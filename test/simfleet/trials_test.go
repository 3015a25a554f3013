package simfleet

import (
	"slices"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// These are short forms of "make bench-verdicts". The clock is virtual, so a seed always gives the same result.

func TestTrials(t *testing.T) {
	short.Skip(t, short.Slow)
	for _, trial := range Trials() {
		seeds := []uint64{1, 2, 4, 7} // each direction, with and without labels and clocks in step
		if trial.Within > 5*time.Second {
			seeds = seeds[:1]
		}
		t.Run(trial.Name, func(t *testing.T) {
			t.Parallel()
			for _, seed := range seeds {
				if took, err := trial.Run(seed); err != nil || took > trial.Within {
					t.Errorf("seed %d: %s, and %v", seed, took, err)
				}
			}
		})
	}
}

func TestABlackoutOfThreeSecondsHasItsTimes(t *testing.T) {
	short.Skip(t, short.Slow)
	t.Parallel()
	for seed := range uint64(4) {
		if off, err := RunBlackout(seed, 3*time.Second); err != nil || off > time.Second {
			t.Errorf("seed %d: off by %s, and %v", seed, off, err)
		}
	}
}

// Few peers mean few lost pings, so the time to a verdict varies widely. The drill pings a third less often,
// and at 0.3% it thus loses as many pings a minute as this fleet does at 0.2%.
func TestLightLossWithThreePeers(t *testing.T) {
	short.Skip(t, short.Slow)
	t.Parallel()
	for loss, limit := range map[float64]time.Duration{0.003: 5 * time.Minute, 0.002: 12 * time.Minute} {
		var times []time.Duration
		for seed := range uint64(300) {
			f := New(Options{Seed: seed, Hosts: 4})
			f.Run(15 * time.Second)
			port := f.Port(int(seed%4), 0)
			port.Fault.In = loss
			took, named := f.RunUntil(limit, func() bool { return f.Verdict(port).AtFault() })
			if !named {
				t.Errorf("seed %d: a loss of %g is not named within %s", seed, loss, limit)
			}
			times = append(times, took)
		}
		slices.Sort(times)
		t.Logf("a loss of %g: median %s, 90th percentile %s, longest %s", loss, times[len(times)/2], times[len(times)*9/10], slices.Max(times))
	}
}

func TestManyFaultsAtOnce(t *testing.T) {
	short.Skip(t, short.Slow)
	t.Parallel()
	o := TrialFleet(1)
	o.Hosts = 200
	if got := RunMany(o, 45*time.Second); got != (Score{10, 10, 10}) {
		t.Errorf("%+v", got)
	}
}

func TestABadCableInABusyFleet(t *testing.T) {
	short.Skip(t, short.Slow)
	t.Parallel()
	for physical, limit := range map[bool]time.Duration{true: time.Minute, false: 10 * time.Minute} {
		if took, err := RunBusy(1, physical); err != nil || took > limit {
			t.Errorf("with physical errors %t: %s, and %v", physical, took, err)
		}
	}
}

func TestALossyUplinkBlamesNoPort(t *testing.T) {
	short.Skip(t, short.Slow)
	t.Parallel()
	if blamed := RunUplink(1, 0.05); len(blamed) > 0 {
		t.Errorf("%+v", blamed)
	}
}

func TestJobsBlameNoPort(t *testing.T) {
	t.Parallel()
	o := Options{Seed: 1, Hosts: 32, Labelled: true, Background: Background, Jobs: SomeJobs}
	for interval, length := range map[time.Duration]time.Duration{time.Second: time.Hour, 30 * time.Second: 12 * time.Hour} {
		if faults := RunByCounts(o, length, interval); len(faults) > 0 {
			t.Errorf("by %s: %+v", interval, faults)
		}
	}
}

// A run that finds nothing means something only if it could have.
func TestARunByCountsSeesAFault(t *testing.T) {
	t.Parallel()
	o := Options{Seed: 1, Hosts: 32, Labelled: true, Background: Background, Jobs: SomeJobs}
	for _, interval := range []time.Duration{time.Second, 30 * time.Second} {
		n := newNetwork(o)
		n.Port(3, 0).Fault.In = 0.02
		if faults := n.runByCounts(time.Hour, interval); len(faults) == 0 || faults[0].Port != n.Port(3, 0).Endpoint {
			t.Errorf("by %s: %+v", interval, faults)
		}
	}
}
