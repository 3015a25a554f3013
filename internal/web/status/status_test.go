package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var epoch = time.Unix(1e9, 0)

// snapshot has a port for each word, and a peer for each of its letters: Passing, Failing, Untested, Waiting or Skipped.
func snapshot(picture string) mesh.Snapshot {
	s := mesh.Snapshot{Listed: true}
	for i, word := range strings.Fields(picture) {
		port := spec.Port{PortID: spec.PortID{Device: fmt.Sprint("d", i), Number: 1}, State: spec.StateActive}
		s.Ports, s.Peers = append(s.Ports, port), len(word)
		for j, letter := range word {
			name := fmt.Sprint("h", j+8)
			s.Pairs = append(s.Pairs, mesh.Pair{
				PairID: mesh.PairID{Module: "ping", Port: port.PortID, Peer: name, Target: spec.Target{Host: name}, Route: spec.Route{PeerDevice: "far", PeerPort: 2}},
				Spec:   spec.Spec{Transport: spec.UD},
				State:  map[rune]mesh.State{'P': mesh.Passing, 'F': mesh.Failing, 'U': mesh.Untested, 'S': mesh.Skipped}[letter],
			})
		}
	}
	return s
}

func TestVerdict(t *testing.T) {
	down := snapshot("PP FF")
	down.Ports[1].State = spec.StateDown
	check := func(s mesh.Snapshot, want string) {
		t.Helper()
		if v := judge(s); !strings.HasPrefix(v.Mark+" "+v.Sentence+" "+v.Detail, want) {
			t.Errorf("got %+v, want %q", v, want)
		}
	}
	check(down, "✕ Port d1/1 of this host is not active.")
	gone := snapshot("PP")
	gone.Vanished = []spec.PortID{{Device: "d1", Number: 1}}
	check(gone, "✕ Port d1/1 of this host has vanished. Pairs: 2 passing. Read dmesg")
	if columns := newGrid(gone, epoch).Columns; len(columns) != 2 || columns[1] != (column{Name: "d1/1", State: "vanished"}) {
		t.Errorf("the columns are %+v", columns)
	}
	check(mesh.Snapshot{Peers: 2, NoPorts: &spec.Failure{}, Vanished: append(gone.Vanished, spec.PortID{Device: "d2", Number: 1})}, "✕ Ports d1/1 and d2/1 of this host have vanished.")
	withRDS := snapshot("FF")
	withRDS.Pairs = append(withRDS.Pairs, mesh.Pair{PairID: mesh.PairID{Peer: "h8"}, Spec: spec.Spec{Transport: spec.RDSSocket}, State: mesh.Failing})
	check(withRDS, "✕ Port d0/1 of this host fails to all 2 of its peers.")
	check(mesh.Snapshot{Peers: 2, NoPorts: &spec.Failure{}}, "? Nothing is probed, because this host has no RDMA port")
	check(mesh.Snapshot{Peers: 2}, "… Nothing is scheduled.")
	for picture, want := range map[string]string{
		"":        "… Nothing is probed, because no peer is listed.",
		"WW":      "… The first results",
		"PW":      "✓ Every probe that has run so far passes. Pairs: 1 passing, 1 waiting.",
		"PPS PPS": "✓ Every probe to 2 peers passes.",
		"SS":      "? Nothing is probed, because no peer has a port",
		"PU PU":   "? Probes to h9 cannot be run. That is no verdict",
		"PPP FFF": "✕ Port d1/1 of this host fails to all 3 of its peers. Suspect that port",
		"PPP FPF": "✕ Port d1/1 of this host fails to 2 of its 3 peers.",
		"PPP PFP": "✕ Probes from d1/1 to h9 far/2 fail. Other peers pass on that rail",
		"PP FU":   "✕ Probes from d1/1 to h8 far/2 fail. With one peer on that rail, either end",
		"PF PF":   "✕ Probes to h9 fail. Other peers pass, so suspect that host",
		"P F F":   "✕ Probes to h8 fail. Either host",
		"FFPPP":   "✕ Probes to h8 and h9 fail. No one port",
		"FP PF":   "✕ Probes to h8 and h9 fail. No one port",
	} {
		check(snapshot(picture), want)
	}
}

func TestTroubleComesFirstAndNumbersInOrder(t *testing.T) {
	var got []string
	for _, r := range newGrid(snapshot("PSPUP PSPPF"), epoch).Rows {
		got = append(got, r.Peer+r.Cells[0].Mark+r.Cells[1].Mark)
	}
	if diff := cmp.Diff([]string{"h12✓✕", "h11?✓", "h8✓✓", "h9––", "h10✓✓"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFigureIsNeverAnOldOne(t *testing.T) {
	history := []mesh.Point{{Passed: true, RTT: 2345 * time.Nanosecond}}
	failure := func(r spec.Reason) *spec.Failure { return &spec.Failure{Reason: r} }
	for want, p := range map[string]mesh.Pair{
		"2.35 µs":           {State: mesh.Passing, History: []mesh.Point{{RTT: 2346 * time.Nanosecond}}},
		"392 Gbit/s":        {State: mesh.Passing, History: []mesh.Point{{BytesPerSecond: 49e9}}},
		"1.00 ms":           {State: mesh.Failing, Failure: failure(spec.Threshold), History: []mesh.Point{{RTT: 999900 * time.Nanosecond}}},
		"0.003% lost":       {State: mesh.Failing, Failure: failure(spec.Threshold), History: history, Loss: &spec.Loss{Sent: 1e5, Lost: 3}},
		"agent_unreachable": {State: mesh.Untested, Failure: failure(spec.AgentUnreachable), History: history},
		"corrupt":           {State: mesh.Failing, Failure: failure(spec.Corrupt), History: history},
		"paused":            {Deferred: failure(spec.Paused)},
		"waiting":           {},
	} {
		if got := figure(p); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAPlotHasGapsWhereNothingWasMeasured(t *testing.T) {
	at := func(second, micros time.Duration) mesh.Point {
		return mesh.Point{Time: epoch.Add(second * time.Second), RTT: micros * time.Microsecond, Passed: micros > 0}
	}
	got := newPlot(mesh.Pair{PairID: mesh.PairID{Module: "m"}, Interval: time.Second, History: []mesh.Point{at(0, 1), at(1, 3), at(2, 0), at(3, 2), at(12, 1)}})
	want := &plot{"M0.0 12.0h0L10.0 2.0M30.0 7.0h0M120.0 12.0h0", "M20.0 20v4", "Median round trips of m over 12 s: 1.00 µs to 3.00 µs"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got := newPlot(mesh.Pair{History: []mesh.Point{at(0, 0)}}); got != nil {
		t.Errorf("a plot of nothing: %+v", got)
	}
}

func TestOnePortsFailuresAreOneEntry(t *testing.T) {
	s := snapshot("PPP FFF")
	for i, p := range s.Pairs {
		f := spec.Failure{Reason: spec.NoAnswer}
		if p.State == mesh.Failing {
			s.Pairs[i].Failure = &f
		}
		s.Failures = append(s.Failures, mesh.Failure{PairID: p.PairID, Failure: f, Count: 2, First: epoch, Last: epoch.Add(-time.Duration(i) * time.Second)})
	}
	var got []string
	for _, f := range recentFailures(s, epoch.Add(5*time.Minute)) {
		got = append(got, strings.Join([]string{f.From, f.To(), f.When, f.Times}, "; "))
	}
	want := []string{"d1/1; h10, h8 and h9; ongoing, first seen 5 min ago; 6 times", "d0/1; h10, h8 and h9; last seen 5 min ago; 6 times"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachTOSStandsApart(t *testing.T) {
	var s mesh.Snapshot
	silent := spec.Failure{Reason: spec.NoAnswer}
	for tos, f := range []*spec.Failure{nil, &silent} {
		id := mesh.PairID{Module: "m", Peer: "db", Route: spec.Route{TOS: tos, RDSTransport: spec.RDSOverRDMA}}
		s.Pairs = append(s.Pairs, mesh.Pair{PairID: id, Spec: spec.Spec{Transport: spec.RDSSocket}, Failure: f})
		s.Failures = append(s.Failures, mesh.Failure{PairID: id, Failure: silent})
	}
	var got []string
	for _, l := range newGrid(s, epoch).Rows[0].Cells[0].Lines {
		got = append(got, l.Module)
	}
	for _, f := range recentFailures(s, epoch) {
		got = append(got, fmt.Sprint(f.Module, " ", f.Ongoing))
	}
	if diff := cmp.Diff([]string{"m, TOS 0", "m, TOS 1", "m, TOS 1 true", "m, TOS 0 false"}, got); diff != "" {
		t.Error(diff)
	}
}
