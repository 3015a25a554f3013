package pairing

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

var seeds = flag.Int("seeds", 100, "how many random fleets to draw")

func times(n int, host string) []string { return slices.Repeat([]string{host}, n) }

var shapes = map[string][]string{
	"NVSwitch ports":       times(3, "nv nv nv nv r0 r1"),
	"one flat network":     times(4, "r r r r"),
	"an extra spare port":  {"r0 r1 r2", "r0 spare r1 r2", "r0 r1 r2", "r0 r1 r2", "r0 spare r1 r2", "r0 spare r1 r2"},
	"disabled ports":       times(3, "r0 r1 r2 r3 off off off off"),
	"storage ports":        times(3, "r0 s@s spare@s r1"),
	"storage on some":      slices.Concat(times(3, "r0 r1 s@s"), times(3, "r0 r1")),
	"two models":           slices.Concat(times(3, "r0@a r1@a"), times(3, "r2@b r1@b r3@b r0@b")),
	"two models, one flat": slices.Concat(times(3, "r@a r@a"), times(3, "r@b r@b r@b")),
	"virtual functions":    {"r0 r1", "r0 vf vf r1", "r0 vf r1 vf vf vf"},
	"a subnet for each rack": {"r0=10.0.1.1/24 r1=10.1.1.1/24", "r0=10.0.1.2/24 r1=10.1.1.2/24",
		"r0=10.0.2.1/24 r1=10.1.2.1/24", "r0=10.0.2.2/24 r1=10.1.2.2/24"},
	"a subnet for each link":      {"r0=10.0.0.0/31 r1=10.1.0.0/31", "r0=10.0.0.2/31 r1=10.1.0.2/31", "r0=10.0.0.4/31 r1=10.1.0.4/31"},
	"a ring of cables":            {"a=10.0.0.0/31 d=10.0.0.7/31", "b=10.0.0.2/31 a=10.0.0.1/31", "c=10.0.0.4/31 b=10.0.0.3/31", "d=10.0.0.6/31 c=10.0.0.5/31"},
	"a ring of InfiniBand cables": {"a d", "b a", "c b", "d c"},
}

// wantAllPaired wants each port paired with every peer that it can reach, by a port that it does reach.
func (w *world) wantAllPaired(t *testing.T) {
	t.Helper()
	for r, c := range w.choices {
		// Chance also draws ports that reach nobody while their counterparts do. That is a fault, and must stay in view.
		if c.Other.Reach.Wanted && !slices.ContainsFunc(w.hosts, func(h *testHost) bool { return r.to.canReach(c.Other, h) }) {
			continue
		}
		if r.from.canReach(c.Own, r.to) && (c.Result != Paired || !r.from.reaches(c.Own, r.to, c.Other)) {
			t.Errorf("%s %s can reach %s, and has result %d with %q", r.from.name, r.port, r.to.name, c.Result, c.Other.Device)
		}
	}
}

func TestAHealthyFleetHasNothingToShow(t *testing.T) {
	for name, hosts := range shapes {
		t.Run(name, func(t *testing.T) {
			w := newWorld(hosts...)
			w.run(t)
			w.wantAllPaired(t)
			odd := w.ports(func(_ *testHost, p spec.Port) bool { return p.Reach.Wanted || (p.LeftOut == "" && p.Reach.Hosts == 0) })
			if len(odd) > 0 || len(w.failing()) > 0 {
				t.Errorf("neither reaching nor left out: %q. Failing: %q", odd, w.failing())
			}
			before := w.trials
			if w.run(t); w.trials != before {
				t.Errorf("%d more trials once all is known", w.trials-before)
			}
		})
	}
}

// A broken port must be probed towards a port that it should reach, and no pair of two sound ports may fail.
func TestEachPortBrokenInTurn(t *testing.T) {
	short.Skip(t, short.Slow)
	for name, hosts := range shapes {
		for _, fault := range []string{"silent from the start", "down from the start", "silent later"} {
			t.Run(name+", "+fault, func(t *testing.T) {
				for n, h := range newWorld(hosts...).hosts {
					for i, p := range h.ports {
						if p.Active() && p.LeftOut == "" && h.networks[p.PortID] != h.name {
							breakPort(t, newWorld(hosts...), n, i, fault, strings.Contains(name, "ring"))
						}
					}
				}
			})
		}
	}
}

func breakPort(t *testing.T, w *world, host, port int, fault string, direct bool) {
	if fault == "silent later" {
		w.run(t)
	}
	network := w.hosts[host].networks[w.hosts[host].ports[port].PortID]
	var broken []string
	for n, h := range w.hosts {
		for i := range h.ports {
			p := &h.ports[i]
			if (n != host || i != port) && (!direct || h.networks[p.PortID] != network) {
				continue
			}
			broken, h.silent[p.PortID] = append(broken, h.name+" "+p.Device), true
			if fault == "down from the start" {
				p.State, p.WasActive, p.LID = spec.StateDown, false, 0
			}
		}
	}
	w.run(t)
	failing := w.failing()
	for _, name := range broken {
		wanted := slices.Contains(w.ports(func(_ *testHost, p spec.Port) bool { return p.Reach.Wanted }), name)
		probes := slices.ContainsFunc(failing, func(pair [2]string) bool { return pair[0] == name })
		if (fault == "down from the start" && !wanted) || (fault != "down from the start" && !probes) {
			t.Errorf("%s is hidden: wanted is %t, and these fail: %q", name, wanted, failing)
		}
	}
	for _, pair := range failing {
		if !slices.Contains(broken, pair[0]) && !slices.Contains(broken, pair[1]) {
			t.Errorf("with %q broken, %q fails", broken, pair)
		}
	}
	for _, name := range w.ports(func(_ *testHost, p spec.Port) bool { return p.Reach.Wanted }) {
		if !slices.Contains(broken, name) {
			t.Errorf("with %q broken, %s is wanted", broken, name)
		}
	}
}

func TestADeadRailIsAWarning(t *testing.T) {
	w := newWorld(times(4, "nv nv r0 r1")...)
	for _, h := range w.hosts {
		h.silent[h.ports[3].PortID] = true
	}
	w.run(t)
	unjudged := w.ports(func(_ *testHost, p spec.Port) bool { return p.Reach.None && p.LeftOut == "" && !p.Reach.Wanted })
	if want := "[h0 d3 h1 d3 h2 d3 h3 d3]"; fmt.Sprint(unjudged) != want || len(w.failing()) > 0 {
		t.Errorf("unjudged: %v, want %s. Failing: %q", unjudged, want, w.failing())
	}
	for _, h := range w.hosts {
		clear(h.silent)
	}
	w.run(t)
	w.wantAllPaired(t)
}

func TestAPrivateSubnetIsKnownByItsManagerOnALoneHost(t *testing.T) {
	w := newWorld("nv nv r0 r1", "r0@b r1@b", "r0@b r1@b")
	w.run(t)
	if got := w.ports(func(_ *testHost, p spec.Port) bool { return p.LeftOut == spec.Private }); fmt.Sprint(got) != "[h0 d0 h0 d1]" {
		t.Errorf("private: %q", got)
	}
	w.wantAllPaired(t)
}

func TestRunningTheSubnetManagerDoesNotHideADeadPort(t *testing.T) {
	w := newWorld(times(3, "r0")...)
	head := w.hosts[0]
	head.ports[0].SMLID, head.silent[head.ports[0].PortID] = head.ports[0].LID, true
	w.run(t)
	if p := w.describe(head).Ports[0]; p.LeftOut != "" || !p.Reach.Wanted {
		t.Errorf("%+v", p)
	}
}

func TestADeadPortOfTheFirstReleaseIsNotExcused(t *testing.T) {
	w := newWorld(times(3, "nv nv r r")...)
	old := w.hosts[2]
	old.old, old.silent[old.ports[2].PortID] = true, true
	w.run(t)
	failing := w.failing()
	slices.SortFunc(failing, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
	if want := "[[h0 d2 h2 d2] [h1 d2 h2 d2]]"; fmt.Sprint(failing) != want {
		t.Errorf("failing: %v, want %s", failing, want)
	}
}

func TestAVanishedPortIsNotReplacedByAnother(t *testing.T) {
	w := newWorld(times(3, "r r r")...)
	w.run(t)
	w.hosts[2].ports = slices.Delete(w.hosts[2].ports, 0, 1)
	w.run(t)
	for i, want := range []string{"", "d1", "d2"} {
		if c := w.choices[route{w.hosts[0], w.hosts[0].ports[i].PortID, w.hosts[2]}]; c.Other.Device != want {
			t.Errorf("d%d is paired with %q, want %q", i, c.Other.Device, want)
		}
	}
}

func TestAPlainProbeTakesARealRail(t *testing.T) {
	for hosts, want := range map[[2]string]string{
		{"nv nv r0", "nv nv r0"}: "d2 d2",
		{"nv nv r0", "r0@b"}:     "d2 d0",
		{"x r1 r0", "r0 r1"}:     "d1 d1",
		{"a=10.0.1.1/24 b=10.0.2.1/24", "c=10.0.3.1/24 b=10.0.2.2/24"}: "d1 d1",
	} {
		w := newWorld(hosts[0], hosts[1])
		c := w.ask(t, w.hosts[0], w.hosts[1], func(ours []spec.Port) Question { return Question{Ours: ours, From: ours} })
		if got := c.Own.Device + " " + c.Other.Device; got != want || c.Result != Paired {
			t.Errorf("%q: %s with result %d, want %s", hosts, got, c.Result, want)
		}
	}
}

// randomHost has some of the rails in any order, among spare, disabled, private and virtual ports.
func randomHost(random *rand.Rand, rails []string) string {
	var ports []string
	for _, rail := range rails {
		if random.IntN(6) > 0 {
			ports = append(ports, rail)
		}
	}
	for range random.IntN(4) {
		ports = append(ports, []string{"spare", "off", "nv", "vf"}[random.IntN(4)])
	}
	if random.IntN(3) > 0 {
		random.Shuffle(len(ports), func(i, j int) { ports[i], ports[j] = ports[j], ports[i] })
	}
	return strings.Join(ports, " ")
}

func TestEveryPortThatCanReachAPeerIsPairedWithIt(t *testing.T) {
	short.Skip(t, short.Slow)
	for seed := range uint64(*seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		var rails, hosts []string
		for networks := 1 + random.IntN(6); len(rails) < networks || random.IntN(3) == 0; {
			rails = append(rails, fmt.Sprint("r", len(rails)%networks))
		}
		for range 2 + random.IntN(5) {
			hosts = append(hosts, randomHost(random, rails))
		}
		w := newWorld(hosts...)
		w.run(t)
		w.wantAllPaired(t)
		// At worst, each port tries each port of each peer once, and again once either has begun to reach others.
		most := 0
		for _, a := range w.hosts {
			for _, b := range w.hosts {
				if a != b {
					most += 2 * len(a.ports) * len(b.ports)
				}
			}
		}
		if w.trials > most || t.Failed() {
			t.Fatalf("seed %d: %d trials of at most %d, with the hosts %q", seed, w.trials, most, hosts)
		}
	}
}

// The far end of a cable hears the first ping a second before its sender has the result.
func TestAPortIsNotCalledForBeforeItsOwnPairHasAResult(t *testing.T) {
	w := newWorld(shapes["a ring of cables"]...)
	h, neighbour := w.hosts[0], w.hosts[1]
	neighbour.book.Heard(neighbour.ports[1].PortID, h.name)
	h.book.Survey(w.describe(h).Ports, w.describe(neighbour), w.now)
	for _, stranger := range w.hosts[2:] {
		w.ask(t, h, stranger, func(ours []spec.Port) Question { return Question{Ours: ours, From: ours[:1], Scheduled: true} })
	}
	if reach := w.describe(h).Ports[0].Reach; reach.Wanted {
		t.Errorf("%+v", reach)
	}
}
