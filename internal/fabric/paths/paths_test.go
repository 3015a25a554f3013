package paths

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestWhatALegHoldsAfterSomeTraces(t *testing.T) {
	for name, c := range map[string]struct {
		traces   []Path
		want     Path
		untraced Untraced
	}{
		"one that stops short keeps a complete one": {[]Path{"a b c", "a * *"}, "a b c", ""},
		"one that stops short is better than none":  {[]Path{"a * *"}, "a * *", ""},
		"a gap is filled by a better trace":         {[]Path{"a * c", "a b c"}, "a b c", ""},
		"two with gaps are not stitched together":   {[]Path{"a * c", "* b c"}, "a * c", ""},
		"a route change":                                    {[]Path{"a b c", "a x y"}, "a x y", ""},
		"a route change onto a silent router":               {[]Path{"a b c", "a * y"}, "a * y", ""},
		"a longer route":                                    {[]Path{"a b c", "a b x y c"}, "a b x y c", ""},
		"a route change onto a dead link":                   {[]Path{"a b c", "a x *"}, "", Unstable},
		"which a shorter trace does not undo":               {[]Path{"a b c", "a x *", "a * *"}, "", Unstable},
		"and the old route does":                            {[]Path{"a b c", "a x *", "a b c"}, "a b c", ""},
		"a route change where the last router is silent":    {[]Path{"a b *", "a x *"}, "a x *", ""},
		"traces that keep disagreeing":                      {[]Path{"a b c", "a x y", "a b c"}, "", Unstable},
		"which one that agrees does not settle":             {[]Path{"a b c", "a x y", "a b c", "a b c"}, "", Unstable},
		"and four do":                                       {[]Path{"a b c", "a x y", "a b c", "a b c", "a b c", "a b c", "a b c"}, "a b c", ""},
		"nobody answers":                                    {[]Path{"* * *"}, "", NoAnswer},
		"a trace that came to nothing leaves what is known": {[]Path{"a b c", ""}, "a b c", ""},
	} {
		l := leg{untraced: Pending}
		for i, path := range c.traces {
			l.learn(Trace{Path: path}, second(i+1), second(i+1))
		}
		equal(t, name, fmt.Sprint(l.path(), l.untraced), fmt.Sprint(c.want, c.untraced))
	}
}

func TestWhichPathsAreValid(t *testing.T) {
	for path, want := range map[Path]bool{
		"": true, "192.0.2.1 * 2001:db8::1@swp3": true, "a  b": false, " a": false, "a\nb": false, "a\x1b[2J": false, "@swp1": false, "\xff": false,
		Join(slices.Repeat([]Hop{"a"}, MostHops+1)): false,
	} {
		equal(t, fmt.Sprintf("whether %q is valid", path), path.Valid(), want)
	}
}

// bed is one port's pings to one peer, whose every leg takes route.
type bed struct {
	*Book
	ends   Ends
	pair   *Pair
	now    time.Time
	route  Path
	traced []Leg
}

func (b *bed) Ends() Ends { return b.ends }

func (b *bed) Trace(_ context.Context, leg Leg) Trace {
	b.traced = append(b.traced, leg)
	return Trace{Path: b.route}
}

func newBed(change func(*Ends)) *bed {
	b := &bed{now: time.Unix(1e9, 0), route: "a b c", ends: Ends{PortID: spec.PortID{Device: "d0", Number: 1}, Flows: 4, Directed: true}}
	if change != nil {
		change(&b.ends)
	}
	b.Book = NewBook("start", b.now)
	b.SetTracing(true)
	b.pair = b.Open(b)
	return b
}

// second has each flow send two pings, of which some legs lose one. With trace, the port then has a turn.
func (b *bed) second(trace bool, losing ...Leg) {
	b.now = b.now.Add(time.Second)
	pings := &spec.Pings{Small: spec.Loss{Sent: 8, Lost: uint64(len(losing))}, Detail: &spec.PingDetail{Flows: make([]spec.FlowPings, 4)}}
	for _, leg := range losing {
		if c := &pings.Detail.Flows[leg.Flow()]; leg.IsBack() {
			c.LostBack++
		} else {
			c.LostOut++
		}
	}
	b.Observe(b.pair, pings, b.now)
	if trace {
		for _, job := range b.Due(b.now) {
			b.Learn(job, job.Line.Trace(context.Background(), job.Leg), b.now)
		}
	}
}

// run returns the legs that were traced.
func (b *bed) run(seconds int, losing ...Leg) []Leg {
	b.traced = nil
	for range seconds {
		b.second(true, losing...)
	}
	return b.traced
}

func (b *bed) losses() string { return fmt.Sprintf("%+v", b.Update("", b.now).Losses) }

func TestItTracesEachLegOnceAndThenSlowly(t *testing.T) {
	b := newBed(nil)
	equal(t, "the first traces", fmt.Sprint(b.run(8)), "[0 1 2 3 4 5 6 7]")
	equal(t, "those of the next 32 turns", fmt.Sprint(b.run(32)), "[0 1 2 3]")
	b.route = "a x y"
	equal(t, "those after a change of routes", fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(b.run(20))))), "[0 1 2 3 4 5 6 7]")
}

func TestAPortHasOneTraceUnderWay(t *testing.T) {
	b := newBed(nil)
	b.second(false)
	equal(t, "the first jobs", len(b.Due(b.now)), 1)
	equal(t, "the jobs meanwhile", len(b.Due(b.now)), 0)
}

func TestWhatIsNeverTraced(t *testing.T) {
	for want, change := range map[Untraced]func(*Ends){OldPeer: func(e *Ends) { e.Directed = false }, NoTable: func(e *Ends) { e.LID = 7 }, Off: nil} {
		b := newBed(change)
		b.SetTracing(want != Off)
		equal(t, "the traces", len(b.run(20)), 0)
		equal(t, string(want), b.Update("", b.now).Untraced[want], 8)
	}
}

func TestALossCountsOnceItsLegHasBeenTracedAgain(t *testing.T) {
	b := newBed(nil)
	b.run(12)
	b.second(false, Back(2))
	equal(t, "the loss", b.losses(), "[{Pair:1 Leg:5 Slices:1 Lost:1 Recent:1 Full:0 Seconds:0 Unconfirmed:true}]")
	equal(t, "the next trace", fmt.Sprint(b.run(1)), "[5]")
	b.run(8)
	equal(t, "the loss 9 s later", b.losses(), "[{Pair:1 Leg:5 Slices:4 Lost:1 Recent:0 Full:0 Seconds:9 Unconfirmed:false}]")
	b.run(windowSeconds)
	equal(t, "the loss after the window", b.losses(), "[]")
}

func TestLossOnAnEarlierPathIsNotCountedAgainstTheNext(t *testing.T) {
	b := newBed(nil)
	b.run(12)
	b.route = "a * *"
	b.run(20, Out(0))
	if u := b.Update("", b.now); u.Paths[0].Path != "a b c" || u.Losses[0].Lost != 20 || u.Losses[0].Unconfirmed {
		t.Errorf("across a dead link the update is %+v", u)
	}
	b.route = "a x y"
	b.run(70)
	if u := b.Update("", b.now); u.Paths[0].Path != "a x y" || len(u.Losses) > 0 {
		t.Errorf("around the dead link the update is %+v", u)
	}
}

func TestRepliesThatAreNeverSentSpeakForNoPath(t *testing.T) {
	b := newBed(nil)
	b.run(12)
	b.run(10, Out(1), Out(1))
	if losses := b.Update("", b.now).Losses; len(losses) != 2 || losses[1] != (Loss{Pair: 1, Leg: Back(1), Unconfirmed: true}) {
		t.Errorf("the losses are %+v", losses)
	}
}

func TestThePairsRateIsZeroWithoutFreshResults(t *testing.T) {
	b := newBed(nil)
	b.run(10, Out(0))
	equal(t, "the rate", b.Update("", b.now).Pairs[0].Rate, 8)
	b.now = b.now.Add(time.Minute)
	equal(t, "the rate after a pause", b.Update("", b.now).Pairs[0].Rate, 0)
	equal(t, "the losses then", b.losses(), "[]")
	b.run(3)
	equal(t, "the rate once it goes on", b.Update("", b.now).Pairs[0].Rate, 8)
}

func TestAnUpdateHasOnlyWhatItsReaderLacks(t *testing.T) {
	b := newBed(nil)
	b.run(3)
	first := b.Update("", b.now)
	b.run(2)
	next := b.Update(first.Stamp, b.now)
	describe := func(u Update) string { return fmt.Sprint(u.Whole, u.Pairs[0].Ends != nil, len(u.Paths)) }
	equal(t, "the first", describe(first), "true true 3")
	equal(t, "the next", describe(next), "false false 2")
	for _, stamp := range []string{"other" + next.Stamp, "start.999", "start.", "start.-1"} {
		equal(t, "that for "+stamp, describe(b.Update(stamp, b.now)), "true true 5")
	}
	b.SetTracing(false)
	if u := b.Update(next.Stamp, b.now); len(u.Paths) != 8 || u.Paths[0].Path != "" {
		t.Errorf("with tracing turned off, the paths are %v", u.Paths)
	}
}

func TestManyPathsComeInSeveralUpdates(t *testing.T) {
	b := newBed(func(e *Ends) { e.Flows = 64 })
	for range 40 {
		b.Open(b)
	}
	for _, p := range b.pairs {
		for i := range p.legs {
			b.Learn(Job{Leg: Leg(i), pair: p, began: 1}, Trace{Path: "a"}, b.now)
		}
	}
	first := b.Update("", b.now)
	equal(t, "the paths in each", fmt.Sprint(len(first.Paths), len(b.Update(first.Stamp, b.now).Paths)), fmt.Sprint(MostPaths, 41*128-MostPaths))
}

func TestAReportCanBeNarrowedToRails(t *testing.T) {
	b, m := newBed(nil), fabric.NewMonitor()
	b.ends.Device = "d1"
	b.Open(b)
	m.SetPorts([]spec.Port{{PortID: spec.PortID{Device: "d0", Number: 1}, Rail: "r0"}, {PortID: b.ends.PortID, Rail: "r1"}}, nil)
	equal(t, "the pairs on all rails", len(b.Report(m, Query{}, b.now).Flows.Pairs), 2)
	if r := b.Report(m, Query{Rails: []string{"r1"}}, b.now); len(r.Verdicts.Ports) != 1 || len(r.Flows.Pairs) != 1 || r.Flows.Pairs[0].Ends.Device != "d1" {
		t.Errorf("the report is %+v", r)
	}
}
