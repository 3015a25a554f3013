package simfleet

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// start returns a fleet that has run for a while, in which every port is healthy.
func start(t *testing.T, o Options) *Fleet {
	t.Helper()
	t.Parallel()
	o.Background = Background
	f := New(o)
	f.RunAWhile(20 * time.Second)
	for _, p := range f.Ports() {
		if !f.isOld(p) && !healthy(f, p) {
			t.Fatalf("at the start, %s has %+v", p.Endpoint, f.Verdict(p))
		}
	}
	return f
}

func healthy(f *Fleet, p *Port) bool {
	v := f.Verdict(p)
	return v.Healthy != nil && *v.Healthy
}

// wantSuspects compares all that the reports blame, each as its ports, cause and direction.
func wantSuspects(t *testing.T, reports []fabric.Report, want ...string) {
	t.Helper()
	var got []string
	for _, s := range fabric.Blame(reports) {
		got = append(got, fmt.Sprint(s.Ports, " ", s.Cause, " ", s.Direction))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the suspects are %q, want %q", got, want)
	}
}

func suspect(p *Port, cause fabric.Cause, direction fabric.Direction) string {
	return fmt.Sprint([]fabric.Endpoint{p.Endpoint}, " ", cause, " ", direction)
}

func wantNoneBlamed(t *testing.T, f *Fleet, except ...*Port) {
	t.Helper()
	if blamed := f.EverBlamed(except...); len(blamed) > 0 {
		t.Errorf("%d incidents of sound ports, such as %+v", len(blamed), blamed[0])
	}
}

func ownIncidents(f *Fleet, p *Port) []fabric.Incident {
	return slices.DeleteFunc(f.Report(p).Incidents, func(i fabric.Incident) bool { return i.Subject != fabric.OwnPort })
}

func TestEachKindOfFaultIsNamedAndClears(t *testing.T) {
	for name, c := range map[string]struct {
		fault     Fault
		within    time.Duration
		cause     fabric.Cause
		direction fabric.Direction
	}{
		"down":             {Fault{Down: true}, 2 * time.Second, fabric.Down, fabric.Both},
		"blocked":          {Fault{Blocked: true}, 5 * time.Second, fabric.Blocked, fabric.Out},
		"silent both ways": {Fault{In: 1, Out: 1}, 5 * time.Second, fabric.NoAnswer, fabric.Both},
		"lossy both ways":  {Fault{In: 0.05, Out: 0.05}, 10 * time.Second, fabric.Loss, fabric.Both},
		"two flows":        {Fault{Out: 1, OnlyFlows: 2}, 30 * time.Second, fabric.Paths, fabric.Out},
		"0.3%":             {Fault{In: 0.003}, 4 * time.Minute, fabric.LightLoss, fabric.In},
		"slow":             {Fault{Delay: 36 * time.Microsecond}, 30 * time.Second, fabric.Latency, fabric.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, Options{Seed: 1, Hosts: 20})
			p := f.Port(5, 0)
			p.Fault = c.fault
			f.Run(c.within)
			wantSuspects(t, f.Reports(), suspect(p, c.cause, c.direction))
			p.Fault = Fault{}
			if _, cleared := f.RunUntil(max(40*time.Second, c.within), func() bool { return healthy(f, p) }); !cleared {
				t.Fatalf("after the repair: %+v", f.Verdict(p))
			}
			f.Run(time.Minute)
			wantSuspects(t, f.Reports())
			wantNoneBlamed(t, f, p)
			if all := ownIncidents(f, p); len(all) != 1 || all[0].Cause != c.cause || all[0].End.IsZero() {
				t.Errorf("the incidents are %+v", all)
			}
		})
	}
}

func TestAnIncidentHasItsFigureAndTimes(t *testing.T) {
	f := start(t, Options{Seed: 2, Hosts: 20})
	p := f.Port(5, 0)
	from := f.Now()
	p.Fault.Out = 0.1
	f.Run(40 * time.Second)
	p.Fault = Fault{}
	f.Run(time.Minute)
	// Its own host and one that pings it tell the same story.
	pinger := f.pairs[slices.IndexFunc(f.pairs, func(pair [2]*Port) bool { return pair[1] == p })][0]
	for _, teller := range []*Port{p, pinger} {
		all := f.Report(teller).Incidents
		if len(all) != 1 {
			t.Fatalf("%s has %+v", teller.Host, all)
		}
		i := all[0]
		if i.Endpoint != p.Endpoint || i.Direction != fabric.Out || i.WorstLossRatio < 0.07 || i.WorstLossRatio > 0.13 || len(i.Others) == 0 ||
			i.Start.Sub(from).Abs() > 3*time.Second || i.End.Sub(from.Add(40*time.Second)).Abs() > 3*time.Second {
			t.Errorf("%s has %+v, and the loss began at %s", teller.Host, i, from)
		}
	}
}

func TestSteadyLossStaysFailed(t *testing.T) {
	f := start(t, Options{Seed: 3, Hosts: 12})
	p := f.Port(5, 0)
	p.Fault.In = 0.015
	f.Run(40 * time.Second)
	if took, flipped := f.RunUntil(10*time.Minute, func() bool { return f.Verdict(p).Cause != fabric.Loss }); flipped {
		t.Errorf("after %s more, the verdict is %+v", took, f.Verdict(p))
	}
}

func TestBurstsThatRecurAreOneLastingFault(t *testing.T) {
	for name, c := range map[string]struct {
		loss         float64
		burst, every time.Duration
	}{
		"100% for 20 s every 3 min": {1, 20 * time.Second, 3 * time.Minute},
		"5% for 10 s every minute":  {0.05, 10 * time.Second, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, Options{Seed: 4, Hosts: 12})
			p, from := f.Port(5, 0), f.Now()
			for burst := 1; burst <= 4; burst++ {
				p.Fault.In = c.loss
				f.Run(c.burst)
				p.Fault = Fault{}
				f.Run(c.every - c.burst)
				// The same port failing twice is two incidents, and healthy in between.
				v, all := f.Verdict(p), ownIncidents(f, p)
				if burst < 3 && (!healthy(f, p) || len(all) != burst) {
					t.Fatalf("after %d bursts: %+v, with %+v", burst, v, all)
				}
				if burst >= 3 && (v.Cause != fabric.Loss || v.Bursts != burst || len(all) != 1 || all[0].Start.Sub(from).Abs() > 2*time.Second) {
					t.Fatalf("after %d bursts: %+v, with %+v", burst, v, all)
				}
			}
			f.Run(2 * c.every)
			all := ownIncidents(f, p)
			if !healthy(f, p) || len(all) != 1 || all[0].End.Sub(from.Add(3*c.every+c.burst)).Abs() > 3*time.Second {
				t.Errorf("long after: %+v, with %+v", f.Verdict(p), all)
			}
			wantNoneBlamed(t, f, p)
		})
	}
}

func TestABlackoutIsCounted(t *testing.T) {
	f := start(t, Options{Seed: 5, Hosts: 12})
	p := f.Port(5, 0)
	p.Fault.In = 1
	f.Run(45 * time.Second)
	p.Fault = Fault{}
	f.Run(time.Minute)
	_, counts := f.Monitor(5).Verdicts(f.Now())
	if c := counts[p.PortID()]; c.Incidents != 1 || c.Blackout.Length().Round(time.Second) != 45*time.Second || !healthy(f, p) {
		t.Errorf("%+v, and the verdict is %+v", c, f.Verdict(p))
	}
}

func TestOneBadMomentIsNoFault(t *testing.T) {
	f := start(t, Options{Seed: 6, Hosts: 20})
	for _, p := range f.Ports() {
		p.Fault = Fault{In: 1, Out: 1}
		f.Run(500 * time.Millisecond)
		p.Fault = Fault{}
		f.RunAWhile(5 * time.Second)
	}
	wantNoneBlamed(t, f)
}

func TestEqualLossEverywhereBlamesNoPortAndAWorseOneStandsOut(t *testing.T) {
	for _, loss := range []float64{0.006, 0.05, 1} {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint(loss, "/", seed), func(t *testing.T) {
				f := start(t, Options{Seed: seed, Hosts: 32})
				for _, p := range f.Ports() {
					p.Fault.In = loss
				}
				f.Run(time.Minute)
				wantNoneBlamed(t, f)
				p := f.Port(5, 0)
				if loss == 1 {
					if v := f.Verdict(p); v.Healthy != nil {
						t.Errorf("with nothing getting through, the verdict is %+v", v)
					}
					return
				}
				p.Fault.In = 1
				f.Run(6 * time.Second)
				wantSuspects(t, f.Reports(), suspect(p, fabric.NoAnswer, fabric.In))
			})
		}
	}
}

func TestFiveLossyNeighboursAreAllNamed(t *testing.T) {
	f := start(t, Options{Seed: 7, Hosts: 32})
	first := f.Port(0, 0)
	lossy := append(f.Pinged(first)[:4], first)
	var want []string
	for _, p := range lossy {
		p.Fault.In = 0.05
		want = append(want, suspect(p, fabric.Loss, fabric.In))
	}
	f.Run(20 * time.Second)
	wantSuspects(t, f.Reports(), want...)
	wantNoneBlamed(t, f, lossy...)
}

func TestAHostNamesItsThreeFaultyPeersOfFive(t *testing.T) {
	for cause, c := range map[fabric.Cause]struct {
		fault     Fault
		direction fabric.Direction
	}{
		fabric.Down:     {Fault{Down: true}, fabric.Both},
		fabric.Blocked:  {Fault{Blocked: true}, fabric.Out},
		fabric.NoAnswer: {Fault{Out: 1}, fabric.Out},
	} {
		t.Run(string(cause), func(t *testing.T) {
			f := start(t, Options{Seed: 8, Hosts: 6})
			var want []string
			for _, p := range f.Ports()[3:] {
				p.Fault = c.fault
				want = append(want, suspect(p, cause, c.direction))
			}
			f.Run(10 * time.Second)
			wantSuspects(t, []fabric.Report{f.Report(f.Port(0, 0))}, want...)
			wantNoneBlamed(t, f, f.Ports()[3:]...)
		})
	}
}

func TestTwoHostsAreOneSuspect(t *testing.T) {
	for cause, fault := range map[fabric.Cause]Fault{fabric.Loss: {In: 0.05}, fabric.NoAnswer: {In: 1}} {
		t.Run(string(cause), func(t *testing.T) {
			f := start(t, Options{Seed: 9, Hosts: 2})
			a, b := f.Port(0, 0), f.Port(1, 0)
			a.Fault = fault
			f.Run(time.Minute)
			wantSuspects(t, f.Reports(), fmt.Sprint([]fabric.Endpoint{a.Endpoint, b.Endpoint}, " ", cause, " in"))
			for _, p := range f.Ports() {
				if v := f.Verdict(p); v.Healthy == nil || *v.Healthy || v.AtFault() {
					t.Errorf("%s has %+v", p.Host, v)
				}
			}
			a.Fault = Fault{}
			f.Run(2 * time.Minute)
			if !healthy(f, a) || !healthy(f, b) {
				t.Errorf("after the repair: %+v and %+v", f.Verdict(a), f.Verdict(b))
			}
		})
	}
}

func TestLocalEvidenceTellsTwoHostsApart(t *testing.T) {
	f := start(t, Options{Seed: 10, Hosts: 2})
	a := f.Port(0, 0)
	a.Fault = Fault{In: 0.05, Physical: true}
	f.Run(time.Minute)
	wantSuspects(t, f.Reports(), suspect(a, fabric.Loss, fabric.In))
}

func TestThreeHostsNameThePort(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := start(t, Options{Seed: seed, Hosts: 3})
			p := f.Port(1, 0)
			p.Fault.Out = 0.05
			f.Run(time.Minute)
			wantSuspects(t, f.Reports(), suspect(p, fabric.Loss, fabric.Out))
			wantNoneBlamed(t, f, p)
			if !healthy(f, f.Port(0, 0)) || !healthy(f, f.Port(2, 0)) {
				t.Error("another port is not healthy")
			}
		})
	}
}

func TestOnlyTheLossyRailIsNamed(t *testing.T) {
	f := start(t, Options{Seed: 11, Hosts: 12, Rails: 2})
	f.Port(4, 1).Fault.In = 0.05
	f.Run(10 * time.Second)
	wantSuspects(t, f.Reports(), suspect(f.Port(4, 1), fabric.Loss, fabric.In))
}

func TestMaxLossIsTheLeastLossThatIsAFault(t *testing.T) {
	f := start(t, Options{Seed: 12, Hosts: 20, MaxLoss: 0.03})
	p := f.Port(5, 0)
	p.Fault.In = 0.01
	f.Run(3 * time.Minute)
	wantNoneBlamed(t, f)
	p.Fault.In = 0.1
	f.Run(10 * time.Second)
	wantSuspects(t, f.Reports(), suspect(p, fabric.Loss, fabric.In))
}

func TestDropsUnderLoadAreCongestion(t *testing.T) {
	f := start(t, Options{Seed: 13, Hosts: 20, Labelled: true, Jobs: AlwaysBusy})
	p := f.Port(5, 0)
	p.Fault.In = 0.05
	f.Run(30 * time.Second)
	if v := f.Verdict(p); !v.Congested || !healthy(f, p) {
		t.Errorf("%+v", v)
	}
	// No congestion spares all small pings.
	p.Fault = Fault{}
	f.Run(time.Minute)
	p.Fault = Fault{In: 1, OnlyFull: true}
	f.Run(6 * time.Second)
	wantSuspects(t, f.Reports(), suspect(p, fabric.MTU, fabric.In))
}

func TestAPortOnAnOldHostIsNamedByItsPeers(t *testing.T) {
	f := start(t, Options{Seed: 14, Hosts: 20, Old: func(host int) bool { return host%3 == 0 }})
	p := f.Port(6, 0)
	p.Fault.In = 0.05
	f.Run(90 * time.Second)
	wantSuspects(t, f.Reports(), suspect(p, fabric.Loss, fabric.Unknown))
	wantNoneBlamed(t, f)
}

func TestAPortWhosePeersAreAllOldNamesItself(t *testing.T) {
	short.Skip(t, short.Slow)
	f := start(t, Options{Seed: 15, Hosts: 20, Old: func(host int) bool { return host != 5 }})
	f.Run(10 * time.Minute)
	wantNoneBlamed(t, f)
	p := f.Port(5, 0)
	p.Fault.In = 0.05
	f.Run(15 * time.Second)
	wantSuspects(t, f.Reports(), suspect(p, fabric.Loss, fabric.Unknown))
}

func TestAVerdictExpiresWhenNoPeerIsLeft(t *testing.T) {
	f := start(t, Options{Seed: 16, Hosts: 6})
	for host := 1; host < 6; host++ {
		f.SetStopped(host, true)
	}
	f.Run(15 * time.Second)
	p := f.Port(0, 0)
	if r := f.Report(p); r.Ports[0].Healthy != nil || len(r.Incidents) > 0 || len(r.Outages) != 5 {
		t.Errorf("the verdict is %+v, with %+v and %+v", r.Ports[0], r.Incidents, r.Outages)
	}
	for host := 1; host < 6; host++ {
		f.SetStopped(host, false)
	}
	f.Run(3 * time.Second)
	if r := f.Report(p); !healthy(f, p) || len(r.Outages) != 5 || r.Outages[0].End.IsZero() {
		t.Errorf("once they are back, the verdict is %+v, with %+v", r.Ports[0], r.Outages)
	}
	wantNoneBlamed(t, f)
}

func TestAReportReadsBackFromJSON(t *testing.T) {
	f := start(t, Options{Seed: 17, Hosts: 6})
	f.Port(0, 0).Fault.In, f.Port(1, 0).Fault.Down = 0.2, true
	f.Run(20 * time.Second)
	var read []fabric.Report
	text, err := json.Marshal(f.Reports())
	if err == nil {
		err = json.Unmarshal(text, &read)
	}
	again, _ := json.Marshal(read) // what was read can be written
	if diff := cmp.Diff(string(text), string(again)); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	wantSuspects(t, read, suspect(f.Port(0, 0), fabric.Loss, fabric.In), suspect(f.Port(1, 0), fabric.Down, fabric.Both))
}
