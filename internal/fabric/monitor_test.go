package fabric

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestAScheduledTestsVerdictExpires(t *testing.T) {
	b := newBed(0)
	p := b.addModule("lat", spec.ReadLat, 30*time.Second, 1)[0]
	r := passed(p)
	r.RTT = spec.NewRoundTrips([]time.Duration{time.Microsecond})
	b.Observe(p, r, b.now)
	if b.run(99, 0, nil); p.State != Passing || b.verdict().Healthy == nil {
		t.Fatalf("after two missed turns the pair is %s, and the port %+v", p.State, b.verdict())
	}
	if b.run(2, 0, nil); p.State != Expired || p.RTT.Recent() != nil || b.verdict().Healthy != nil {
		t.Errorf("after three the pair is %s, and the port %+v", p.State, b.verdict())
	}
}

func TestVerdictsDoNotOutliveTheJudge(t *testing.T) {
	b := newBed(3)
	b.run(3, 0, nil)
	if now, later := b.verdict(), b.Report(b.now.Add(time.Minute)).Ports[0]; now.Healthy == nil || later.Healthy != nil {
		t.Errorf("%+v, and a minute later %+v", now, later)
	}
}

func TestAFlapBetweenTwoJudgementsIsAnIncident(t *testing.T) {
	b, down := newBed(3), activePort(0, 400)
	down.State = spec.StateDown
	b.run(3, 0, nil)
	b.SetPorts([]spec.Port{down}, nil)
	b.SetPorts([]spec.Port{activePort(0, 400)}, nil)
	b.run(3, 0, nil)
	if all := b.Report(b.now).Incidents; len(all) != 1 || all[0].Cause != Down || all[0].End.IsZero() || !*b.verdict().Healthy {
		t.Errorf("%+v, and the verdict is %+v", all, b.verdict())
	}
}

func TestAPeerThatLacksTheRail(t *testing.T) {
	lacks := spec.Fail(spec.NoDevice, spec.SidePeer, "None.").WithCause(spec.NoSharedRail)
	for name, c := range map[string]struct {
		passedBefore bool
		host         spec.Host
		want         State
	}{
		"it never had it":      {false, spec.Host{}, Skipped},
		"its adapter has gone": {true, spec.Host{}, Gone},
		"it excludes the port": {true, spec.Host{Excluded: []string{"d0"}}, Skipped},
		"the port has moved":   {true, spec.Host{Ports: []spec.Port{activePort(0, 400)}}, Skipped},
	} {
		b := newBed(1)
		p := b.pings[0]
		if c.passedBefore {
			b.run(3, 0, nil)
		}
		// A peer that cannot be asked has not gained the rail.
		b.Observe(p, &spec.Result{Failure: lacks, PeerHost: &c.host}, b.now)
		b.Observe(p, &spec.Result{Failure: spec.Fail(spec.AgentUnreachable, spec.SidePeer, "Refused.")}, b.now)
		b.Judge(b.now.Add(time.Second))
		faults := b.Report(b.now).PeerFaults
		if vanished := len(faults) == 1 && faults[0].Cause == Vanished && faults[0].String() == "p0 d0/1"; p.State != c.want || vanished != (c.want == Gone) {
			t.Errorf("%s: the pair is %s, with %+v", name, p.State, faults)
		}
		if b.Observe(p, &spec.Result{Failure: lacks, PeerHost: &c.host}, b.now.Add(goneKept)); p.State != Skipped {
			t.Errorf("%s: days later it is %s", name, p.State)
		}
	}
}

func TestAScheduledTestThatFails(t *testing.T) {
	for name, c := range map[string]struct {
		failing   int
		peersFail bool
		want      Cause
		incidents int
	}{
		"with most peers":       {7, false, Failed, 1},
		"with one":              {1, false, "", 1},
		"as every host's tests": {8, true, "", 8},
	} {
		b := newBed(8)
		pairs := b.addModule("bw", spec.WriteBW, 10*time.Second, 8)
		b.run(30, 0, func(peer int, _ *spec.Result, h *Hearsay) []Hearsay {
			r := passed(pairs[peer])
			if peer < c.failing {
				r.Failure = spec.Fail(spec.Threshold, spec.SidePath, "Too slow.")
			}
			b.Observe(pairs[peer], r, b.now)
			h.Account = Account{Standing: Sound, TestsFail: c.peersFail}.Pack()
			return nil
		})
		r, open := b.Report(b.now), 0
		for _, i := range r.Incidents {
			if i.End.IsZero() && i.Module == "bw" {
				open++
			}
		}
		if r.Ports[0].Cause != c.want || open != c.incidents || len(r.PeerFaults) > 0 {
			t.Errorf("%s: %+v, with %+v", name, r.Ports[0], r.Incidents)
		}
	}
}

func TestEachFailureOfAnRDSPairIsAnIncident(t *testing.T) {
	b := newBed(0)
	var pairs []*Pair
	for tos := range 2 {
		s := spec.Spec{Test: spec.Ping, Transport: spec.RDSSocket, RDS: spec.RDS{TOS: spec.Some(tos)}}
		pairs = append(pairs, b.Add("rds", s, spec.Target{Host: "db", Port: spec.DefaultPort}, time.Second))
	}
	for _, f := range []*spec.Failure{spec.Fail(spec.NoAnswer, spec.SidePath, "Silent."), nil, spec.Fail(spec.NoAnswer, spec.SidePath, "Silent.")} {
		b.Observe(pairs[0], &spec.Result{}, b.now)
		b.Observe(pairs[1], &spec.Result{Failure: f}, b.now)
		b.run(5, 0, nil)
	}
	all := b.Report(b.now).Incidents
	if len(all) != 2 || all[0].TOS != 1 || all[0].Cause != NoAnswer || !all[0].End.IsZero() || all[1].End.Sub(all[1].Start) != 4*time.Second {
		t.Errorf("%+v", all)
	}
}

func TestIncidentsAreBoundedAndSayFromWhenTheyAreComplete(t *testing.T) {
	b, down := newBed(0), activePort(0, 400)
	down.State = spec.StateDown
	for range incidentsKept + 10 {
		b.SetPorts([]spec.Port{down}, nil)
		b.SetPorts([]spec.Port{activePort(0, 400)}, nil)
		b.run(2, 0, nil)
	}
	r := b.Report(b.now)
	if len(r.Incidents) != incidentsKept || b.incidents() != incidentsKept+10 || r.RecordedSince != epoch.Add(19*time.Second) {
		t.Errorf("%d incidents of %d, since %s", len(r.Incidents), b.incidents(), r.RecordedSince)
	}
}

func TestAPortIsComparedWithItsPeers(t *testing.T) {
	for name, c := range map[string]struct {
		rates []float64
		model string
		want  Cause
	}{
		"three faster":         {[]float64{800, 800, 800}, "m", Rate},
		"only two":             {[]float64{800, 800}, "m", ""},
		"of another model":     {[]float64{800, 800, 800}, "other", ""},
		"of the first release": {[]float64{800, 800, 800}, "", ""},
		"one that lies":        {[]float64{400, 400, 1e6}, "m", ""},
		"half of them":         {[]float64{400, 400, 800, 800}, "m", ""},
	} {
		b := newBed(len(c.rates))
		b.run(2, 0, func(peer int, r *spec.Result, _ *Hearsay) []Hearsay {
			port := activePort(0, c.rates[peer])
			port.Model = c.model
			r.PeerHost = &spec.Host{Ports: []spec.Port{port}}
			return nil
		})
		if v := b.verdict(); v.Cause != c.want || (c.want == Rate && (v.Rate != 50e9 || v.ExpectedRate != 100e9)) {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestExpect(t *testing.T) {
	// ports numbers the devices in order. A rate of 0 is a port that was never cabled, and -1 one that has gone down.
	ports := func(gigabits ...float64) (all []spec.Port) {
		for n, rate := range gigabits {
			p := activePort(n, max(rate, 0))
			if rate <= 0 {
				p.State, p.WasActive = spec.StateDown, rate < 0
			}
			all = append(all, p)
		}
		return all
	}
	change := func(all []spec.Port, n int, edit func(*spec.Port)) []spec.Port { edit(&all[n]); return all }
	three := Expectation{Ports: 3, Rate: 50e9, MTU: 4096}
	faster := Counterparts{{Device: "d2", Number: 1}: ports(400, 400, 400)}
	for name, c := range map[string]struct {
		ports    []spec.Port
		vanished int
		expect   []Expectation
		peers    Counterparts
		want     string
	}{
		"met, beside storage and a spare": {ports(400, 400, 800, 100, 0), 0, []Expectation{three}, nil, "0 missing"},
		"half rate":                       {ports(400, 400, 200, 0), 0, []Expectation{three}, nil, "1 missing; d2/1 rate"},
		"all at half rate":                {ports(200, 200, 200, 100), 0, []Expectation{three}, nil, "3 missing; d0/1 rate; d1/1 rate; d2/1 rate"},
		"a small MTU":                     {change(ports(400, 400, 400), 1, func(p *spec.Port) { p.MTU = 1024 }), 0, []Expectation{three}, nil, "1 missing; d1/1 mtu"},
		"never active":                    {ports(400, 400, 0), 0, []Expectation{three}, nil, "1 missing; d2/1 down"},
		"either of two":                   {ports(400, 400, 0, 0), 0, []Expectation{three}, nil, "1 missing"},
		"one went down, beside storage":   {ports(400, 400, -1, 100), 0, []Expectation{three}, nil, "1 missing"},
		"one vanished, beside storage":    {ports(400, 400, 100), 1, []Expectation{three}, nil, "1 missing"},
		"storage of another model":        {change(ports(400, 400, 100), 2, func(p *spec.Port) { p.Model = "s" }), 0, []Expectation{three}, nil, "1 missing"},
		"slow port or storage?":           {ports(400, 400, 200, 200), 0, []Expectation{three}, nil, "1 missing"},
		"its peers tell":                  {ports(400, 400, 200, 200), 0, []Expectation{three}, faster, "1 missing; d2/1 rate"},
		"storage is expected too":         {ports(400, 400, 200, 100), 0, []Expectation{{Ports: 1, Rate: 12.5e9}, three}, nil, "1 missing; d2/1 rate"},
		"every port":                      {ports(400, 200, 0), 0, []Expectation{{Rate: 50e9}}, nil, "0 missing; d1/1 rate"},
		"a rate that is meant":            {ports(200, 200, 200), 0, []Expectation{{Ports: 3, Rate: 25e9}}, faster, "0 missing"},
		"only a count":                    {ports(200, 200, 200), 0, []Expectation{{Ports: 3}}, faster, "0 missing; d2/1 rate"},
		"an unknown rate":                 {change(ports(400, 400, 400), 1, func(p *spec.Port) { p.Rate = 0 }), 0, []Expectation{three}, nil, "0 missing"},
	} {
		fit := JudgePorts(c.ports, c.vanished, c.expect, c.peers)
		got := fmt.Sprint(fit.Missing, " missing")
		for _, p := range c.ports {
			if f, found := fit.Faults[p.PortID]; found {
				got += fmt.Sprint("; ", p.PortID, " ", f.Cause)
			}
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestBlameNeedsMostWitnessesOfAPortWithoutAVerdict(t *testing.T) {
	old := EndpointAt("old", own)
	report := func(host string, accuses bool) Report {
		r := Report{Host: host, Pairs: []PairReport{{Peer: old.Host, PeerDevice: old.Device, PeerPort: old.Port, State: Passing}}}
		if accuses {
			r.PeerFaults = []PeerFault{{Endpoint: old, Fault: Fault{Cause: Loss}}}
		}
		return r
	}
	sound := Report{Host: old.Host, Ports: []PortVerdict{{Device: old.Device, Port: old.Port, Healthy: new(true)}}}
	for name, c := range map[string]struct {
		reports []Report
		want    int
	}{
		"two of three":    {[]Report{report("a", true), report("b", true), report("c", false)}, 1},
		"two of four":     {[]Report{report("a", true), report("b", true), report("c", false), report("d", false)}, 0},
		"one":             {[]Report{report("a", true), {Host: "b"}}, 0},
		"its own verdict": {[]Report{report("a", true), report("b", true), sound}, 0},
	} {
		if got := Blame(c.reports); len(got) != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAReaderStallsOnlyIfItsOldestMessageStays(t *testing.T) {
	var j ReaderJudge
	stuck, slow := netip.MustParseAddrPort("192.0.2.1:4000"), netip.MustParseAddrPort("192.0.2.1:4001")
	for second := range 30 {
		full := []FullSocket{{Bound: stuck}, {Bound: slow, Oldest: OldestMessage{Sequence: uint64(second / 10)}}}
		got := j.Judge(full, epoch.Add(time.Duration(second)*time.Second))
		if stalled := len(got) == 1 && got[0].Port == 4000 && got[0].Since.Equal(epoch); stalled != (second >= 20) {
			t.Errorf("after %d s: %+v", second, got)
		}
	}
	if got := j.Judge(nil, epoch.Add(time.Minute)); got != nil {
		t.Errorf("once it reads: %+v", got)
	}
}

func TestExpectCallsForAPortThatReachesNobody(t *testing.T) {
	ports := []spec.Port{activePort(0, 400), activePort(1, 400), activePort(2, 400)}
	ports[1].Reach.None = true
	for want, expected := range map[Cause]Expectation{NoAnswer: {Ports: 3}, "": {Ports: 2}} {
		if fit := JudgePorts(ports, 0, []Expectation{expected}, nil); fit.Faults[ports[1].PortID].Cause != want || len(fit.Faults) > 1 {
			t.Errorf("%+v: %+v", expected, fit)
		}
	}
}
