package hostset

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/short"
	"github.com/fabric-exporter/fabric_exporter/test/simfleet"
	"github.com/fabric-exporter/fabric_exporter/test/simfleet/callees"
)

// bed is a simulated fleet whose daemons have found all ports healthy. edit may change their reports, and view is what their flows show.
type bed struct {
	*callees.Callees
	sim  *simfleet.Fleet
	edit func(*fabric.Report)
	view func([]spec.Target) (*fleet.View, error)
}

func newBed(o simfleet.Options) *bed {
	o.Background = simfleet.Background
	sim := simfleet.New(o)
	sim.Run(5 * time.Second)
	return &bed{Callees: callees.New(sim), sim: sim}
}

func (b *bed) Report(ctx context.Context, target spec.Target) (*fabric.Report, *fleet.Miss) {
	r, missed := b.Callees.Report(ctx, target)
	if r != nil && b.edit != nil {
		b.edit(r)
	}
	return r, missed
}

func (b *bed) Round(ctx context.Context, targets []spec.Target) (*fleet.View, error) {
	if b.view != nil {
		return b.view(targets)
	}
	return b.Callees.Round(ctx, targets)
}

func (b *bed) options() Options { return Options{Daemons: b, Targets: b.Targets} }

func (b *bed) check(t *testing.T) *Outcome {
	return Check(t.Context(), CheckOptions{b.options(), DefaultPeers})
}

func (b *bed) accept(t *testing.T, patterns ...Pattern) *Acceptance {
	return Accept(t.Context(), AcceptOptions{
		Options: b.options(), Patterns: patterns, Duration: time.Second, MinBandwidth: spec.Rate{Share: 0.8}, MinLoaded: spec.Rate{Share: 0.5},
		Stderr: io.Discard,
	})
}

func (b *bed) explain(t *testing.T, ago time.Duration) *Outcome {
	// The simulation's clock stands in the past or the future of this one, so its reports are moved to the present.
	shift, edit := time.Since(b.sim.Now()), b.edit
	move := func(at *time.Time) {
		if !at.IsZero() {
			*at = at.Add(shift)
		}
	}
	moved := *b
	moved.edit = func(r *fabric.Report) {
		move(&r.RecordedSince)
		for i := range r.Incidents {
			move(&r.Incidents[i].Start)
			move(&r.Incidents[i].End)
		}
		for i := range r.Unjudged {
			move(&r.Unjudged[i].From)
			move(&r.Unjudged[i].To)
		}
		if edit != nil {
			edit(r)
		}
	}
	now := b.sim.Now().Add(shift)
	o, err := Explain(t.Context(), ExplainOptions{Options: moved.options(), Span: fabric.Span{From: now.Add(-ago), To: now}})
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func text(o *Outcome, q Question) string {
	var b strings.Builder
	_ = o.Write(&b, q) // a Builder takes all
	return b.String()
}

// brief gives the verdict, the hosts to drain and each finding.
func brief(o *Outcome) string {
	parts := []string{fmt.Sprint(o.Verdict, o.Drain)}
	for _, f := range o.Findings {
		parts = append(parts, fmt.Sprint(f.Where(), " ", f.Cause))
	}
	return strings.Join(parts, "; ")
}

func want(t *testing.T, o *Outcome, wanted string) {
	t.Helper()
	if brief(o) != wanted {
		t.Errorf("want %s, and got %s:\n%s", wanted, brief(o), text(o, Fit))
	}
}

func TestRandomLossIsFoundOnItsPortAndBackgroundLossOnNone(t *testing.T) {
	short.Skip(t, short.Slow)
	const runs = 200
	b := newBed(simfleet.Options{Hosts: 16, Rails: 2})
	for range runs {
		want(t, b.check(t), "pass[]")
		want(t, CheckSelf(t.Context(), CheckOptions{b.options(), DefaultPeers}, Self{Name: "gpu003"}), "pass[]")
	}
	b.sim.Port(3, 1).Fault.In = 0.02
	found := 0
	for range runs {
		o := b.check(t)
		if brief(o) == "fail[gpu003]; gpu003 mlx5_1/1 loss" {
			found++
		} else if len(o.Drain) > 0 {
			t.Errorf("another is drained: %s", brief(o))
		}
	}
	if t.Logf("2%% loss was named in %d of %d checks", found, runs); found < runs*9/10 {
		t.Fail()
	}
}

func TestABadUplinkIsNamedAndDrainsNoHost(t *testing.T) {
	short.Skip(t, short.Slow)
	for seed := range uint64(20) {
		b := newBed(simfleet.Options{Seed: seed, Hosts: 24, RackSize: 8, Labelled: true})
		b.sim.Rack(1, 0).UplinkLoss = []float64{0.03, 1}[seed%2]
		o := b.accept(t, Pairs)
		if len(o.Drain) > 0 || len(o.Findings) != 1 || o.Findings[0].Link != "the way out of rack rack1 on rail mlx5_0/1" {
			t.Errorf("seed %d: %s", seed, text(o.Outcome, Accepted))
		}
	}
}

func TestALinkThatTheFlowsShowTakesThePlaceOfWhatItExplains(t *testing.T) {
	routed := simfleet.NewRouted(simfleet.RoutedOptions{Options: simfleet.Options{Hosts: 64}, Tiers: 2})
	routed.Learn()
	routed.Links()[0].Loss = 1
	routed.Run(20 * time.Second)
	daemons, err := routed.Serve(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer daemons.Close()
	b := newBed(simfleet.Options{Hosts: 64, RackSize: 32})
	b.sim.Rack(0, 0).UplinkLoss = 0.05
	b.view = func([]spec.Target) (*fleet.View, error) { return round(t, daemons.Addresses) }
	o := b.check(t)
	if len(o.Drain) > 0 || !strings.Contains(o.Findings[0].Link, " → 198.18.0.0") || !strings.Contains(text(o, Fit), "No host is at fault") {
		t.Error(text(o, Fit))
	}
}

func TestAcceptTestsEveryPairOnceAndOutliersAgainAlone(t *testing.T) {
	b := newBed(simfleet.Options{Hosts: 7, Rails: 2})
	streams := map[string]int{}
	b.Edit = func(order fabric.Order, r *spec.Result) {
		if r.Spec.Test != spec.WriteBW || r.Spec.Verify.Value {
			return
		}
		pair := r.Source + " " + r.Route.Device + " " + order.Target
		streams[pair]++
		switch {
		case r.Source == "gpu002" && streams[pair] == 1: // only beside the others
			r.Throughput.BytesPerSecond /= 2
		case r.Peer == "gpu004" && r.Route.Device == "mlx5_1": // over the threshold, and clearly under the others
			r.Throughput.BytesPerSecond = 0.81 * simfleet.LinkRate
		case pair == "gpu000 mlx5_0 gpu005":
			r.Throughput.BytesPerSecond /= 4
		}
	}
	o := b.accept(t, Pairs)
	want(t, o.Outcome, "fail[gpu004]; gpu000 mlx5_0/1 to gpu005 mlx5_0/1 bandwidth; gpu004 mlx5_1/1 bandwidth")
	if len(streams) != 7*6*2 || streams["gpu001 mlx5_0 gpu003"] != 1 || streams["gpu002 mlx5_0 gpu003"] != 2 || o.Findings[1].Direction != fabric.In {
		t.Errorf("the streams were %v, and the findings are %+v", streams, o.Findings)
	}
}

func TestWhatFailsOnlyUnderLoadDrainsNoHost(t *testing.T) {
	b := newBed(simfleet.Options{Hosts: 10})
	b.edit = func(r *fabric.Report) { r.Maintenance = &fabric.Maintenance{Label: true} }
	b.Edit = func(_ fabric.Order, r *spec.Result) {
		switch {
		case r.Spec.Test == spec.ReadBW && r.Source == "gpu001":
			r.Throughput.BytesPerSecond /= 16
		case r.Spec.Test == spec.ReadBW:
			r.Throughput.BytesPerSecond /= 4
		case r.Throughput != nil && r.Source == "gpu007":
			r.Throughput.BytesPerSecond /= 3
		}
	}
	o := b.accept(t, Bisection, Incast)
	want(t, o.Outcome, "fail[]; gpu001 mlx5_0/1 bandwidth; gpu007 mlx5_0/1 to gpu002 mlx5_0/1 bandwidth")
	if len(o.Loads) != 2 || o.Loads[0].Ports != 10 || o.Loads[1].Ports != 10 || o.Loads[1].Slowest != 0.97*simfleet.LinkRate/4 {
		t.Errorf("the loads are %v", o.Loads)
	}
}

func TestAcceptRepeatsWhatAStallInterrupted(t *testing.T) {
	for _, pattern := range []Pattern{Pairs, Bisection, Incast} {
		for _, c := range []struct {
			stall  *spec.Failure
			stalls int
			want   string
		}{
			{spec.Fail(spec.Busy, spec.SideLocal, "This exporter was stalled."), 1, "pass[]"},
			{spec.Fail(spec.AgentUnreachable, spec.SidePeer, "The peer was stalled."), 1, "pass[]"},
			{spec.Fail(spec.Busy, spec.SideLocal, "This exporter was stalled."), 100, "unknown[]"},
		} {
			t.Run(fmt.Sprint(pattern, " ", c.stall.Reason, " ", c.stalls), func(t *testing.T) {
				b := newBed(simfleet.Options{Hosts: 4})
				b.edit = func(r *fabric.Report) { r.Maintenance = &fabric.Maintenance{Label: true} }
				left := c.stalls
				b.Edit = func(_ fabric.Order, r *spec.Result) {
					if r.Throughput != nil && r.Source == "gpu001" && left > 0 {
						left--
						r.Throughput, r.Failure = nil, c.stall
					}
				}
				o := b.accept(t, pattern)
				want(t, o.Outcome, c.want)
				if c.stalls == 1 && pattern != Pairs && o.Loads[0].Ports != 4 {
					t.Errorf("the loads are %v", o.Loads)
				}
			})
		}
	}
}

func TestAStreamWithoutAnswerIsNotCalledSilence(t *testing.T) {
	for pattern, test := range map[Pattern]spec.Test{Pairs: spec.WriteBW, Incast: spec.ReadBW} {
		b := newBed(simfleet.Options{Hosts: 5})
		b.edit = func(r *fabric.Report) { r.Maintenance = &fabric.Maintenance{Label: true} }
		b.Edit = func(_ fabric.Order, r *spec.Result) {
			if r.Spec.Test == test && r.Source == "gpu001" {
				r.Throughput, r.Failure = nil, spec.Fail(spec.NoAnswer, spec.SidePath, "The retransmissions ran out.")
			}
		}
		if said := text(b.accept(t, pattern).Outcome, Fit); !strings.Contains(said, "fails a test with no_answer") || strings.Contains(said, "no ping") {
			t.Errorf("every ping passes, and under %s accept says:\n%s", pattern, said)
		}
	}
}

func TestAJobsCongestionAndLightLossDrainNothingByDefault(t *testing.T) {
	b := newBed(simfleet.Options{Hosts: 8})
	b.sim.Port(2, 0).Fault.In = 0.05
	b.edit = func(r *fabric.Report) {
		r.Ports[0].Busy = r.Host == "gpu002"
		if r.Host == "gpu005" {
			r.Ports[0].Healthy, r.Ports[0].Cause, r.Ports[0].LossRatio = new(false), fabric.LightLoss, 0.002
		}
	}
	o := b.check(t)
	if want(t, o, "pass[]"); !strings.Contains(text(o, Fit), "gpu005 mlx5_0/1  loses 0.2% of its pings  warning") {
		t.Error(text(o, Fit))
	}
	strict := b.options()
	strict.DrainLightLoss = true
	want(t, Check(t.Context(), CheckOptions{strict, DefaultPeers}), "fail[gpu005]; gpu005 mlx5_0/1 light_loss")
}

func TestRDSPairsAreJudged(t *testing.T) {
	b := newBed(simfleet.Options{Hosts: 4})
	address := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }
	failWhere := func(fails func(from, to int) bool) {
		b.edit = func(r *fabric.Report) {
			from := slices.Index(b.Targets, spec.Target{Host: r.Host, Port: spec.DefaultPort})
			r.Ports, r.Pairs = nil, nil
			for to := range 5 { // the last is not listed, and all are known by their addresses alone
				p := fabric.PairReport{Transport: spec.RDSSocket, Peer: address(to).String(), Local: address(from), Remote: address(to), State: fabric.Passing}
				if fails(from, to) {
					p.State, p.Failure = fabric.Failing, spec.Fail(spec.NoAnswer, spec.SidePath, "")
					r.Incidents = append(r.Incidents, fabric.Incident{
						Endpoint: fabric.Endpoint{Host: p.Peer}, Subject: fabric.Path, Remote: p.Remote, Start: time.Now().Add(-time.Second),
						Fault: fabric.Fault{Cause: fabric.NoAnswer, Module: "rds"},
					})
				}
				if to != from {
					r.Pairs = append(r.Pairs, p)
				}
			}
		}
	}
	failWhere(func(int, int) bool { return false })
	want(t, b.check(t), "pass[]")
	failWhere(func(from, to int) bool { return from != to && (from == 1 || to == 1) })
	want(t, b.check(t), "fail[gpu001]; gpu001 no_answer")
	failWhere(func(from, to int) bool { return from == 0 && to == 2 })
	want(t, b.check(t), "fail[]; gpu000 to gpu002 no_answer")
	want(t, b.explain(t, 2*time.Second), "fail[]; gpu000 to gpu002 no_answer")
	failWhere(func(_, to int) bool { return to == 4 })
	if o := b.check(t); o.Verdict != Pass || len(o.Warnings) != 4 {
		t.Error(text(o, Fit))
	}
}

func TestTwoHostsWithOneNameAreNotBothJudged(t *testing.T) {
	b := newBed(simfleet.Options{Hosts: 4})
	b.edit = func(r *fabric.Report) {
		if r.Host == "gpu003" {
			r.Host, r.RecordedSince = "gpu000", time.Now()
		}
	}
	if o := b.check(t); o.Verdict != Unknown || !strings.Contains(text(o, Fit), "Not judged: gpu003: It has the same name as gpu000.") {
		t.Error(text(o, Fit))
	}
}

func TestExplainWordsRecurringBlackouts(t *testing.T) {
	b := newBed(simfleet.Options{Hosts: 8})
	b.sim.Run(time.Minute)
	want(t, b.explain(t, 50*time.Second), "pass[]")
	for range 4 {
		b.sim.Port(2, 0).Fault.In = 1
		b.sim.Run(10 * time.Second)
		b.sim.Port(2, 0).Fault.In = 0
		b.sim.Run(50 * time.Second)
	}
	got := text(b.explain(t, 4*time.Minute), Network)
	if !strings.HasPrefix(got, "Network: yes\ngpu002 mlx5_0/1  10 s blackouts every 60 s since ") ||
		!strings.HasSuffix(got, ", inbound  drain\nDrain: gpu002\n") {
		t.Error(got)
	}
}

func TestExplainNeverSaysNoForATimeWithoutVerdicts(t *testing.T) {
	b := newBed(simfleet.Options{Hosts: 4})
	b.sim.Run(time.Minute)
	b.sim.SetStopped(1, true)
	b.sim.Run(20 * time.Second)
	b.sim.SetStopped(1, false)
	b.sim.Run(time.Minute)
	want(t, b.explain(t, 30*time.Second), "pass[]")
	if o := b.explain(t, 2*time.Minute); o.Verdict != Unknown || !strings.Contains(text(o, Network), "Not judged: gpu001: It has no record from ") {
		t.Error(text(o, Network))
	}
}

func TestFaultsAtDifferentTimesAreNotShared(t *testing.T) {
	at := func(host string, minute int) Finding {
		start := time.Unix(int64(60*minute), 0)
		return Finding{Host: host, Fault: fabric.Fault{Cause: fabric.Down}, Start: start, End: start.Add(90 * time.Second), Drain: true}
	}
	findings := []Finding{at("a", 1), at("b", 2), at("a", 10), at("c", 20)}
	markShared(findings, 3)
	for i, f := range findings {
		if f.Drain != (i >= 2) || f.Shared == f.Drain {
			t.Errorf("finding %d is %+v", i, f)
		}
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2027, 1, 2, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, wanted := range map[string]string{
		"now": "01-02 12:00:00", "-10m": "01-02 11:50:00", "now-1d": "01-01 12:00:00", "-1.5h": "01-02 10:30:00", "04:53": "01-02 04:53:00",
		"23:00:05": "01-01 23:00:05", "2027-01-02 04:53:05": "01-02 04:53:05", "2027-01-02T04:53:05Z": "01-02 05:53:05",
		"2027-01-02 04:53:05 UTC": "01-02 05:53:05", "1798887600": "01-02 12:00:00", "10m": "", "10": "", "yesterday": "", "": "",
	} {
		got, err := ParseTime(text, now)
		if (err != nil) != (wanted == "") || (err == nil && got.Format("01-02 15:04:05") != wanted) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func round(t *testing.T, addresses []string) (*fleet.View, error) {
	targets, err := hostlist.Arguments(addresses)
	if err != nil {
		return nil, err
	}
	caller, err := fleet.NewCaller(config.Default(), fleet.Options{})
	if err != nil {
		return nil, err
	}
	defer caller.Close()
	return caller.Round(t.Context(), targets)
}
