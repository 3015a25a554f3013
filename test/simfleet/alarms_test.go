package simfleet

import (
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// alarmsWithin runs the fleet, and returns each cause that was an alarm at some second, by host.
func alarmsWithin(f *Fleet, hosts int, d time.Duration) map[fabric.Cause][]int {
	seen := map[fabric.Cause][]int{}
	for ; d > 0; d -= time.Second {
		f.Run(time.Second)
		for host := range hosts {
			for _, a := range f.Monitor(host).Alarms(f.Now()).Faults {
				seen[a.Cause] = append(seen[a.Cause], host)
			}
		}
	}
	return seen
}

func TestOnlyAFaultThatLastsIsAnAlarm(t *testing.T) {
	const hosts = 12
	for length, alarms := range map[time.Duration]bool{3 * time.Second: false, 12 * time.Second: true} {
		f := New(Options{Hosts: hosts})
		f.Run(30 * time.Second)
		f.Port(0, 0).Fault.In = 1
		during := alarmsWithin(f, hosts, length)
		f.Port(0, 0).Fault.In = 0
		f.Run(5 * time.Second)
		after := alarmsWithin(f, hosts, time.Minute)
		if (len(during) > 0) != alarms || alarms && during[fabric.NoAnswer] == nil || len(after) > 0 {
			t.Errorf("a blackout of %s: the alarms are %v during it, and %v after it", length, during, after)
		}
		ended := f.Monitor(0).Alarms(f.Now()).Blackouts
		if len(ended) != 1 || ended[0].Direction != fabric.In || (ended[0].Length-length).Abs() > time.Second {
			t.Errorf("a blackout of %s is shown as %+v", length, ended)
		}
	}
}

func TestALossyPortsPairsAreFaultyUntilItIsMended(t *testing.T) {
	f := New(Options{Hosts: 12})
	count := func() (faulty, troubled int) {
		f.Monitor(0).Inspect(func(pairs []*fabric.Pair) {
			for _, p := range pairs {
				if p.Fault().Cause != "" {
					faulty++
				}
				if _, lately := p.Troubled(f.Now()); lately {
					troubled++
				}
			}
		})
		return faulty, troubled
	}
	for _, step := range []struct {
		loss             float64
		lasts            time.Duration
		faulty, troubled int
	}{{0, time.Minute, 0, 0}, {0.1, time.Minute, 8, 8}, {0, 2 * time.Minute, 0, 8}, {0, 6 * time.Minute, 0, 0}} {
		f.Port(0, 0).Fault.In = step.loss
		f.Run(step.lasts)
		if faulty, troubled := count(); faulty != step.faulty || troubled != step.troubled {
			t.Errorf("after %+v, %d pairs are faulty and %d troubled", step, faulty, troubled)
		}
	}
}

// A pair has fewer pings than its port, and so learns of a repair later. Until then the rules could take it for a switch's fault.
func TestPairsDoNotStayFaultyLongAfterTheirPortHasCleared(t *testing.T) {
	const hosts = 4
	for seed := range uint64(10) {
		f := New(Options{Hosts: hosts, Seed: seed})
		port := f.Port(0, 0)
		f.Run(time.Minute)
		port.Fault.In = 0.02
		f.Run(2 * time.Minute)
		port.Fault.In = 0
		if _, cleared := f.RunUntil(5*time.Minute, func() bool { return f.Verdict(port).Cause == "" }); !cleared {
			t.Fatalf("seed %d: the port did not clear", seed)
		}
		late, _ := f.RunUntil(10*time.Minute, func() bool { return faultyPairs(f, hosts) == 0 })
		if late > 15*time.Second {
			t.Errorf("seed %d: a pair was faulty for %s after the port had cleared", seed, late)
		}
	}
}

func TestAPairStaysFaultyWhileItLoses(t *testing.T) {
	const hosts, seconds = 4, 600
	f := New(Options{Hosts: hosts})
	f.Port(0, 0).Fault.In = 0.02
	f.Run(2 * time.Minute)
	// The rules read a pair's fault across a minute, so a shorter gap does not show.
	for range seconds {
		if gap, _ := f.RunUntil(time.Minute, func() bool { return faultyPairs(f, hosts) >= hosts-1 }); gap > 30*time.Second {
			t.Fatalf("too few pairs were faulty for %s", gap)
		}
		f.Run(time.Second)
	}
}

func faultyPairs(f *Fleet, hosts int) (faulty int) {
	for host := range hosts {
		f.Monitor(host).Inspect(func(pairs []*fabric.Pair) {
			for _, p := range pairs {
				if p.Fault().Cause != "" {
					faulty++
				}
			}
		})
	}
	return faulty
}

func TestALossyUplinkCutsOffItsRacksPortsAndNoOthers(t *testing.T) {
	const hosts, rackSize = 64, 8
	f := New(Options{Hosts: hosts, RackSize: rackSize, Labelled: true})
	f.Run(30 * time.Second)
	f.Rack(0, 0).UplinkLoss = 0.05
	f.Run(time.Minute)
	inRack, elsewhere := 0, 0
	for host := range hosts {
		a := f.Monitor(host).Alarms(f.Now())
		if len(a.Faults) > 0 {
			t.Errorf("host %d blames its port: %+v", host, a.Faults)
		}
		if host < rackSize {
			inRack += len(a.CutOff)
		} else {
			elsewhere += len(a.CutOff)
		}
	}
	if inRack != rackSize || elsewhere > rackSize/2 {
		t.Errorf("%d ports of the rack are cut off, and %d of others", inRack, elsewhere)
	}
}

func TestAPeerThatGoesDownDoesNotDelayTheNameOfASilence(t *testing.T) {
	f := New(Options{Hosts: 9})
	f.Run(30 * time.Second)
	f.Port(0, 0).Fault.Out, f.Port(1, 0).Fault.Down = 1, true
	if seen := alarmsWithin(f, 1, 9*time.Second); len(seen) != 1 || seen[fabric.NoAnswer] == nil {
		t.Errorf("the alarms are %v", seen)
	}
}

// The rules sample this alarm, and would take a few restarts in a row for one long wait.
func TestAPortIsUnjudgedOnlyOnceThatHasLasted(t *testing.T) {
	const hosts = 6
	f := New(Options{Hosts: hosts})
	unjudgedWithin := func(d time.Duration) (seen bool) {
		for ; d > 0; d -= time.Second {
			f.Run(time.Second)
			seen = seen || len(f.Monitor(0).Alarms(f.Now()).Unjudged) > 0
		}
		return seen
	}
	stopPeers := func(stopped bool) {
		for host := 1; host < hosts; host++ {
			f.SetStopped(host, stopped)
		}
	}
	for _, step := range []struct {
		what           string
		stopped, alarm bool
		length         time.Duration
	}{
		{"the peers start late", true, false, 6 * time.Second},
		{"they run", false, false, 30 * time.Second},
		{"they stop for a while", true, false, 15 * time.Second},
		{"they stay away", true, true, 15 * time.Second},
	} {
		stopPeers(step.stopped)
		if got := unjudgedWithin(step.length); got != step.alarm {
			t.Errorf("%s: the alarm is %t", step.what, got)
		}
	}
}
