package pairing

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// world is some hosts that all probe each other. It knows the cabling, and their Books know only what a daemon would.
type world struct {
	hosts  []*testHost
	now    time.Time
	trials int
	// choices has the latest for each port and peer.
	choices map[route]Choice
}

type route struct {
	from *testHost
	port spec.PortID
	to   *testHost
}

type testHost struct {
	name     string
	book     *Book
	ports    []spec.Port
	networks map[spec.PortID]string
	silent   map[spec.PortID]bool
	// old is a host of the first release, which tells nothing but its ports' states and addresses.
	old bool
}

// newWorld takes each host's ports in PCI order. A port is the name of its network, with any of these after it:
//
//	=ADDRESS/BITS   it is RoCE, and not InfiniBand
//	@MODEL
//
// The network "spare" is not cabled, "off" is disabled, "nv" is private to the host, and "vf" is a virtual function.
func newWorld(hosts ...string) *world {
	w := &world{now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), choices: map[route]Choice{}}
	for n, text := range hosts {
		h := &testHost{name: fmt.Sprint("h", n), networks: map[spec.PortID]string{}, silent: map[spec.PortID]bool{}}
		h.book = NewBook(h.name)
		h.book.SetListed(len(hosts) - 1)
		private, physical := 0, 0
		for i, word := range strings.Fields(text) {
			word, model, _ := strings.Cut(word, "@")
			network, address, _ := strings.Cut(word, "=")
			p := spec.Port{PortID: spec.PortID{Device: fmt.Sprint("d", i), Number: 1}, LinkLayer: spec.InfiniBand, State: spec.StateActive, WasActive: true,
				Model: "m" + model, PCIAddress: fmt.Sprint(physical), Rate: 50e9, LID: uint16(100*(n+1) + i), SMLID: 99,
				GIDs: []spec.GID{{Addr: netip.MustParseAddr(fmt.Sprintf("fe80::%d:%d", n+1, i+1))}}}
			physical++
			switch network {
			case "spare":
				p.State, p.WasActive, p.LID = spec.StateDown, false, 0
			case "off":
				p.State, p.WasActive, p.LID, p.LeftOut = spec.StateDown, false, 0, spec.Disabled
			case "nv":
				private++
				p.PCIAddress += " behind a bridge"
				p.LID, p.SMLID, p.Rate, network = uint16(private), 1, 12.5e9, h.name
			case "vf":
				p.LeftOut = spec.VirtualFunction
				physical--
			}
			if address != "" {
				p.LinkLayer, p.LID, p.SMLID, p.Addresses = spec.RoCE, 0, 0, []netip.Prefix{netip.MustParsePrefix(address)}
			}
			h.ports, h.networks[p.PortID] = append(h.ports, p), network
		}
		NameRails(h.ports, nil)
		w.hosts = append(w.hosts, h)
	}
	return w
}

func (w *world) describe(h *testHost) spec.Host {
	ports := slices.Clone(h.ports)
	if !h.old {
		h.book.Annotate(ports, w.now)
		return spec.Host{Name: h.name, Ports: ports, Probes: true}
	}
	for i := range ports {
		ports[i].LeftOut, ports[i].Model, ports[i].PCIAddress, ports[i].SMLID = "", "", "", 0
	}
	return spec.Host{Name: h.name, Ports: ports}
}

func (h *testHost) reaches(own spec.Port, peer *testHost, other spec.Port) bool {
	return own.Active() && other.Active() && !h.silent[own.PortID] && !peer.silent[other.PortID] && h.networks[own.PortID] == peer.networks[other.PortID]
}

func (w *world) send(from *testHost, pair Pair, to *testHost) {
	arrives := from.reaches(pair.Own, to, pair.Other)
	if pair.Own.Active() && pair.Other.Active() {
		from.book.Note(to.name, pair.Own.PortID, pair.Other.PortID, arrives, w.now)
	}
	if arrives {
		to.book.Heard(pair.Other.PortID, from.name)
	}
}

// ask runs the trials that a question calls for.
func (w *world) ask(t testing.TB, from, to *testHost, ask func(ours []spec.Port) Question) Choice {
	for range 16 {
		q := ask(w.describe(from).Ports)
		q.Peer = w.describe(to)
		c := from.book.Choose(q, w.now)
		if c.Trials == nil {
			return c
		}
		for _, trial := range c.Trials {
			w.trials++
			w.send(from, trial, to)
		}
	}
	t.Fatalf("the trials from %s to %s do not end", from.name, to.name)
	return Choice{}
}

// run has every port probe every peer, as a daemon does, a few times over.
func (w *world) run(t testing.TB) {
	for range 3 {
		w.now = w.now.Add(4 * time.Second)
		for _, from := range w.hosts {
			for _, to := range w.hosts {
				if from != to && !from.old {
					w.probe(t, from, to)
				}
			}
		}
	}
}

func (w *world) probe(t testing.TB, from, to *testHost) {
	from.book.Survey(w.describe(from).Ports, w.describe(to), w.now)
	for i, own := range w.describe(from).Ports {
		if !cabled(own) || !pairable(own) {
			continue
		}
		c := w.ask(t, from, to, func(ours []spec.Port) Question { return Question{Ours: ours, From: ours[i : i+1], Scheduled: true} })
		if w.choices[route{from, own.PortID, to}] = c; c.Result >= Guessed {
			w.send(from, c.Pair, to)
		}
	}
}

// failing returns the pairs whose pings are lost, each as its two ends.
func (w *world) failing() (pairs [][2]string) {
	for r, c := range w.choices {
		if c.Result >= Guessed && !r.from.reaches(c.Own, r.to, c.Other) {
			pairs = append(pairs, [2]string{r.from.name + " " + c.Own.Device, r.to.name + " " + c.Other.Device})
		}
	}
	return pairs
}

// ports lists those that something holds for.
func (w *world) ports(holds func(h *testHost, p spec.Port) bool) (names []string) {
	for _, h := range w.hosts {
		for _, p := range w.describe(h).Ports {
			if holds(h, p) {
				names = append(names, h.name+" "+p.Device)
			}
		}
	}
	return names
}

// canReach reports whether a port is cabled to any of a peer's.
func (h *testHost) canReach(own spec.Port, peer *testHost) bool {
	return h != peer && pairable(own) && slices.ContainsFunc(peer.ports, func(other spec.Port) bool { return pairable(other) && h.reaches(own, peer, other) })
}
