package pings

import (
	"math/rand/v2"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// run settles n pings over 16 flows, and returns the report.
func run(w *Window, n int, lost func(i int, p Ping) bool) spec.Result {
	for i := range n {
		p := Ping{Full: i%2 == 1, Flow: i / 2 % 16}
		if lost(i, p) {
			p.Fate = Lost
		}
		w.Settle(p)
	}
	r := spec.Result{Spec: spec.Spec{Test: spec.Ping}}
	w.Report(&r)
	return r
}

func none(int, Ping) bool { return false }

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		lost   func(int, Ping) bool
		reason spec.Reason
		paths  int
	}{
		"healthy":              {none, "", 0},
		"one of the last 100":  {func(i int, _ Ping) bool { return i == 219 || i == 220 }, "", 0},
		"two of the last 100":  {func(i int, _ Ping) bool { return i == 220 || i == 221 }, spec.Threshold, 0},
		"an MTU black hole":    {func(_ int, p Ping) bool { return p.Full }, spec.Threshold, 0},
		"two flows":            {func(_ int, p Ping) bool { return p.Flow == 3 || p.Flow == 9 }, spec.Threshold, 2},
		"an outage":            {func(i int, _ Ping) bool { return i > 50 }, spec.NoAnswer, 0},
		"just after an outage": {func(i int, _ Ping) bool { return i > 50 && i < 316 }, spec.Threshold, 0},
	} {
		r := run(&Window{}, 320, c.lost)
		var reason spec.Reason
		if r.Failure != nil {
			reason = r.Failure.Reason
		}
		if reason != c.reason || r.Pings.PathsFailing != c.paths || r.Loss.Sent != 100 || r.Pings.Small.Sent != 160 {
			t.Errorf("%s: %q with %+v, want %q and %d paths", name, reason, r.Pings, c.reason, c.paths)
		}
	}
}

func TestRandomLossMarksNoPath(t *testing.T) {
	random, w, marked := rand.New(rand.NewPCG(1, 2)), &Window{}, 0
	for range 200 {
		marked += run(w, 32, func(int, Ping) bool { return random.Float64() < 0.05 }).Pings.PathsFailing
	}
	if marked != 0 {
		t.Errorf("%d flows were marked", marked)
	}
}

func TestOneLostPingJustAfterAStartFailsNothing(t *testing.T) {
	w := &Window{}
	for _, n := range []int{1, 9} {
		if r := run(w, n, func(int, Ping) bool { return n == 1 }); r.Failure != nil {
			t.Errorf("after %d more pings: %v", n, r.Failure)
		}
	}
}

// flips plays pings ten at a time, and counts the changes of the verdict after the first failure.
func flips(w *Window, reports int, lost func() bool) (n int, failed bool) {
	began := false
	for range reports {
		is := run(w, 10, func(int, Ping) bool { return lost() }).Failure != nil
		if began && is != failed {
			n++
		}
		began, failed = began || is, is
	}
	return n, failed
}

func TestSteadyLossStaysFailed(t *testing.T) {
	random, sent := rand.New(rand.NewPCG(1, 2)), 0
	for name, lost := range map[string]func() bool{
		"at random": func() bool { return random.Float64() < 0.015 },
		"evenly":    func() bool { sent++; return sent%67 == 0 },
	} {
		w := &Window{}
		if n, failed := flips(w, 1800, lost); n != 0 || !failed {
			t.Errorf("%s: the verdict changed %d times in half an hour", name, n)
		}
		if _, failed := flips(w, 120, func() bool { return false }); failed {
			t.Errorf("%s: it still fails two minutes after the loss ended", name)
		}
	}
}

func TestAnOutageIsOverAfterAHundredPings(t *testing.T) {
	w := &Window{}
	run(w, 300, func(int, Ping) bool { return true })
	if r := run(w, 100, none); r.Failure != nil {
		t.Error(r.Failure)
	}
}

func TestEachPingIsReportedOnce(t *testing.T) {
	w := &Window{}
	run(w, 10, none)
	if w.Report(&spec.Result{}) {
		t.Error("a report with nothing new")
	}
	if r := run(w, 2, none); r.Pings.Small.Sent+r.Pings.MTU.Sent != 2 || r.Loss.Sent != 12 {
		t.Errorf("%+v, %+v", r.Pings, r.Loss)
	}
}
