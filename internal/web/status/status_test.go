package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var epoch = time.Unix(1e9, 0)

// snapshot has a port for each word, and a peer for each of its letters: Passing, Failing, Untested, Expired, Waiting or Skipped.
// A port is healthy if one of its pairs passes.
func snapshot(picture string) mesh.Snapshot {
	s := mesh.Snapshot{Listed: true, Report: fabric.Report{Host: "a", Time: epoch}}
	states := map[rune]fabric.State{'P': fabric.Passing, 'F': fabric.Failing, 'U': fabric.Untested, 'E': fabric.Expired, 'W': fabric.Waiting, 'S': fabric.Skipped}
	for i, word := range strings.Fields(picture) {
		port := fabric.PortVerdict{Device: fmt.Sprint("d", i), Port: 1}
		if strings.Contains(word, "P") {
			port.Healthy = new(true)
		}
		s.Report.Ports, s.Peers = append(s.Report.Ports, port), len(word)
		for j, letter := range word {
			name := fmt.Sprint("h", j+8)
			p := fabric.Pair{Module: "ping", Port: port.ID(), Peer: name, Target: spec.Target{Host: name}, Spec: spec.Spec{Transport: spec.UD}, State: states[letter]}
			if letter == 'F' {
				p.Failure = &spec.Failure{Reason: spec.NoAnswer}
			}
			s.Pairs = append(s.Pairs, p)
		}
	}
	return s
}

func wantVerdict(t *testing.T, s mesh.Snapshot, want string) {
	t.Helper()
	if v := newVerdict(s); !strings.HasPrefix(v.Mark+" "+v.Sentence+" "+v.Detail, want) {
		t.Errorf("got %+v, want %q", v, want)
	}
}

func TestVerdictWithNoPortAtFault(t *testing.T) {
	wantVerdict(t, mesh.Snapshot{Peers: 2, NoPorts: &spec.Failure{}}, "? Nothing is probed, because this host has no RDMA port")
	wantVerdict(t, mesh.Snapshot{Peers: 2}, "… Nothing is scheduled.")
	wantVerdict(t, mesh.Snapshot{Report: fabric.Report{ExpectedPorts: 8, MissingPorts: 1}}, `✕ This host has 7 of the 8 ports that "expect" calls for.`)
	for picture, want := range map[string]string{
		"":        "… Nothing is probed, because no peer is listed.",
		"WW":      "… The first results",
		"PW":      "✓ Every probe that has run so far passes. Pairs: 1 passing, 1 waiting.",
		"PP WW":   "… There is no verdict on d1/1 of this host yet.",
		"PPS PPS": "✓ Every probe to 2 peers passes.",
		"PP SS":   "? No peer is reached from d1/1 of this host.",
		"SS":      "? Nothing is probed, because no peer has a port",
		"PU PU":   "? Probes to h9 cannot be run. This says nothing",
		"PE":      "? Probes to h9 have no fresh result.",
		// The page blames no port by itself, however many of its pairs fail.
		"PPP FFF": "✕ Probes to h10, h8 and h9 fail. No port is known to be at fault.",
	} {
		wantVerdict(t, snapshot(picture), want)
	}
}

func TestVerdictWordsTheReport(t *testing.T) {
	peer := fabric.Endpoint{Host: "h8", Device: "far", Port: 2}
	for want, f := range map[string]fabric.Fault{
		"✕ Port d1/1 of this host is down. Check its cable":                           {Cause: fabric.Down},
		"✕ Port d1/1 of this host was in use, and has gone from its host. Read dmesg": {Cause: fabric.Vanished},
		"✕ Port d1/1 of this host loses 4.6% of its pings inbound.":                   {Cause: fabric.Loss, Direction: fabric.In, LossRatio: 0.04598},
		"? Port d1/1 of this host loses 0.13% of its pings. Check":                    {Cause: fabric.LightLoss, Direction: fabric.Unknown, LossRatio: 0.0013},
		"✕ Port d1/1 of this host loses pings outbound in bursts: 4 so far":           {Cause: fabric.Loss, Direction: fabric.Out, Bursts: 4},
		"✕ Port d1/1 of this host runs at 200 Gbit/s, and its peers at 400 Gbit/s.":   {Cause: fabric.Rate, Rate: 25e9, ExpectedRate: 50e9},
		"✕ Port d1/1 of this host or far/2 of h8 is at fault: it is silent inbound":   {Cause: fabric.NoAnswer, Direction: fabric.In, SharedWith: &peer},
	} {
		s := snapshot("PP FF")
		s.Report.Ports[1].Healthy, s.Report.Ports[1].Fault = new(false), f
		wantVerdict(t, s, want)
	}
	s := snapshot("PPFFF")
	for _, host := range []string{"h10", "h11", "h12"} {
		s.Report.PeerFaults = append(s.Report.PeerFaults, fabric.PeerFault{Endpoint: fabric.Endpoint{Host: host, Device: "d0", Port: 1}, Fault: fabric.Fault{Cause: fabric.Down}})
	}
	wantVerdict(t, s, "✕ 3 ports are at fault: d0/1 of h10, d0/1 of h11 and d0/1 of h12.")
}

func TestTroubleComesFirstAndNumbersInOrder(t *testing.T) {
	var got []string
	for _, r := range newGrid(snapshot("PSPUP PSPPF")).Rows {
		got = append(got, r.Peer+r.Cells[0].Mark+r.Cells[1].Mark)
	}
	if diff := cmp.Diff([]string{"h12✓✕", "h11?✓", "h8✓✓", "h9––", "h10✓✓"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFigureIsNeverAnOldOne(t *testing.T) {
	history := []fabric.Point{{Passed: true, RTT: 2345 * time.Nanosecond}}
	failure := func(r spec.Reason) *spec.Failure { return &spec.Failure{Reason: r} }
	for want, p := range map[string]fabric.Pair{
		"2.35 µs":           {State: fabric.Passing, History: []fabric.Point{{RTT: 2346 * time.Nanosecond}}},
		"392 Gbit/s":        {State: fabric.Passing, History: []fabric.Point{{BytesPerSecond: 49e9}}},
		"1.00 ms":           {State: fabric.Failing, Failure: failure(spec.Threshold), History: []fabric.Point{{RTT: 999900 * time.Nanosecond}}},
		"0.003% lost":       {State: fabric.Failing, Failure: failure(spec.Threshold), History: history, Loss: &spec.Loss{Sent: 1e5, Lost: 3}},
		"agent_unreachable": {State: fabric.Untested, Failure: failure(spec.AgentUnreachable), History: history},
		"corrupt":           {State: fabric.Failing, Failure: failure(spec.Corrupt), History: history},
		"blocked":           {State: fabric.Failing, Failure: failure(spec.NoAnswer).WithCause(spec.Blocked), History: history},
		"expired":           {State: fabric.Expired, History: history},
		"paused":            {State: fabric.Waiting, Deferred: failure(spec.Paused)},
		"waiting":           {State: fabric.Waiting},
	} {
		if got := figure(p); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAPlotHasGapsWhereNothingWasMeasured(t *testing.T) {
	at := func(second, micros time.Duration) fabric.Point {
		return fabric.Point{Time: epoch.Add(second * time.Second), RTT: micros * time.Microsecond, Passed: micros > 0}
	}
	got := newPlot(fabric.Pair{Module: "m", Interval: time.Second, History: []fabric.Point{at(0, 1), at(1, 3), at(2, 0), at(3, 2), at(12, 1)}}, at(12, 0).Time)
	want := &plot{"M0.0 12.0h0L10.0 2.0M30.0 7.0h0M120.0 12.0h0", "M20.0 20v4", "Median round trips of m over 12 s: 1.00 µs to 3.00 µs"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got := newPlot(fabric.Pair{History: []fabric.Point{at(0, 0)}}, epoch); got != nil {
		t.Errorf("a plot of nothing: %+v", got)
	}
}

func TestEachTOSStandsApart(t *testing.T) {
	var s mesh.Snapshot
	for tos := range 2 {
		s.Pairs = append(s.Pairs, fabric.Pair{Module: "m", Peer: "db", Spec: spec.Spec{Transport: spec.RDSSocket, RDS: spec.RDS{TOS: spec.Some(tos)}}})
	}
	var got []string
	for _, l := range newGrid(s).Rows[0].Cells[0].Lines {
		got = append(got, l.Module)
	}
	if diff := cmp.Diff([]string{"m, TOS 0", "m, TOS 1"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestPortsThatAreLeftOutAreListedByReason(t *testing.T) {
	var r fabric.Report
	for port, reason := range []spec.LeftOut{spec.Private, spec.Disabled, spec.Private} {
		r.LeftOut = append(r.LeftOut, fabric.LeftOutPort{PortID: spec.PortID{Device: "d", Number: port + 1}, Reason: reason})
	}
	cards := leftOutCards(r)
	if len(cards) != 2 || cards[0].Name != "d/2" || cards[1].Name != "d/1 and d/3" || !strings.HasPrefix(cards[1].Text, "are left out: each reaches no other host") {
		t.Errorf("%+v", cards)
	}
}
