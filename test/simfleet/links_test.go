package simfleet

import (
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// These are a few seeds of what make bench-links runs.
func TestLinksAreNamedInTime(t *testing.T) {
	short.Skip(t, short.Slow)
	for tiers, seed := range map[int]uint64{2: 1, 3: 2} {
		r := RunLinks(LinkFleet(seed, 500, 1, tiers))
		dead, lossy := r.Dead.Ours, r.Lossy.Ours
		if dead.Found(20*time.Second) != 1 || lossy.Found(2*time.Minute) != len(lossy.Took) || len(dead.Wrong)+len(lossy.Wrong) > 0 || r.Coverage < 1 {
			t.Errorf("%d tiers: %+v", tiers, r)
		}
	}
}

// With this seed, a link out of a silent core loses 31%, which some of its flows show sooner than others.
func TestLossBehindASilentRouterIsNotPutOnTheLinksIntoIt(t *testing.T) {
	short.Skip(t, short.Slow)
	if lossy := RunLinks(LinkFleet(56, 500, 1, 3)).Lossy.Ours; len(lossy.Wrong) > 0 || lossy.Found(2*time.Minute) != len(lossy.Took) {
		t.Errorf("%+v", lossy)
	}
}

func TestCongestionNamesNoLink(t *testing.T) {
	short.Skip(t, short.Slow)
	if named := NewRouted(LinkFleet(2, 256, 1, 3)).Watch(30 * time.Minute).Ours.Wrong; named != nil {
		t.Errorf("%v were named", named)
	}
}

// learnt returns a fabric with congestion, on which all routers answer.
func learnt(tiers int) *Routed {
	o := LinkFleet(3, 256, 1, tiers)
	o.Silent = 0
	r := NewRouted(o)
	r.Learn()
	return r
}

func TestAFailingSwitchIsOneSuspect(t *testing.T) {
	short.Skip(t, short.Slow)
	for name, c := range map[string]struct {
		tiers int
		loss  float64
		pick  func(*Routed) *Router
	}{
		"a dead spine":                 {2, 1, func(r *Routed) *Router { return r.Links()[0].To }},
		"a lossy core":                 {3, 0.05, func(r *Routed) *Router { return r.Links()[0].To }},
		"a leaf whose downlinks drop":  {2, 0.05, func(r *Routed) *Router { return r.Links()[0].From }},
		"a dead switch in the middle ": {3, 1, func(r *Routed) *Router { return r.Links()[0].From }},
	} {
		r := learnt(c.tiers)
		router := c.pick(r)
		for _, link := range router.In {
			link.Loss = c.loss
		}
		r.Run(110 * time.Second)
		if all := r.Round().Suspects; len(all) != 1 || r.RouterOf(all[0].Switch) != router {
			t.Errorf("%s: there are %d suspects: %.600v", name, len(all), all)
		}
	}
}

func TestLossAtPortsNamesNoLink(t *testing.T) {
	r := learnt(2)
	for host, fault := range []Fault{{In: 1}, {Out: 1}, {In: 0.05}, {Out: 0.05}, {In: 0.3}, {Out: 0.01}} {
		r.Port(host, 0).Fault = fault
	}
	if named := r.Watch(3 * time.Minute).Ours.Wrong; named != nil {
		t.Errorf("%v were named", named)
	}
}

func TestARouteChangeBlamesNoSoundLink(t *testing.T) {
	short.Skip(t, short.Slow)
	for _, loss := range []float64{1, 0.05} {
		r := learnt(2)
		link := r.Links()[0]
		link.Loss = loss
		r.Watch(2*time.Minute, link)
		r.Reroute(link.From)
		r.Reroute(link.To)
		if s := r.Watch(6*time.Minute, link).Ours; s.Wrong != nil || len(r.Round().Suspects) != 1 {
			t.Errorf("at a loss of %g: %+v", loss, s)
		}
	}
}

func TestALinkThatWasDeadBeforeItWasTracedIsPlacedByItsNearEnd(t *testing.T) {
	o := LinkFleet(3, 256, 1, 2)
	o.Silent = 0
	r := NewRouted(o)
	link := r.Links()[0]
	link.Loss = 1
	r.Learn()
	if all := r.Round().Suspects; len(all) != 1 || r.RouterOf(all[0].Links[0].From.Switch) != link.From || all[0].Links[0].To.ID != "" {
		t.Errorf("the suspects are %.600v", all)
	}
}

// Half of this fabric's leaves are silent, so the link has only a small share of the flows that leave its spine for them.
func TestALossyLinkIntoOneOfManySilentLeavesIsNamed(t *testing.T) {
	short.Skip(t, short.Slow)
	o := LinkFleet(1, 1024, 1, 2)
	o.Silent = 0
	r := NewRouted(o)
	for i, l := range r.leaves {
		l.Silent = i%2 == 0
	}
	r.Learn()
	link := r.Links()[1]
	link.Loss = 0.02
	if s := r.Watch(2*time.Minute, link).Ours; !link.To.Silent || s.Found(2*time.Minute) != 1 || s.Wrong != nil {
		t.Errorf("%+v", s)
	}
}
