package links

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var (
	now  = time.Unix(1e9, 0)
	port = spec.PortID{Device: "d0", Number: 1}
)

// net is hosts that all ping each other, with a host's leaf in the first letter of its name.
type net struct {
	hosts []string
	// path gives that of a flow from one leaf to another.
	path func(from, to byte, flow int) paths.Path
	// dead says which legs lose everything.
	dead func(from, to string, path paths.Path) bool
	edit func(*paths.Report)
}

// numbered has an address for each link: "1<a" is where leaf a's link enters spine 1, and "a<1" the other way round.
func numbered(spines int) func(from, to byte, flow int) paths.Path {
	return func(from, to byte, flow int) paths.Path {
		return paths.Path(fmt.Sprintf("%c %d<%[1]c %[3]c<%[2]d", from, flow%spines, to))
	}
}

func unnumbered(from, to byte, flow int) paths.Path {
	return paths.Path(fmt.Sprintf("%c %d %c", from, flow%4, to))
}

func across(hops ...string) func(string, string, paths.Path) bool {
	return func(_, _ string, path paths.Path) bool {
		for _, hop := range hops {
			if strings.Contains(" "+string(path)+" ", " "+hop+" ") {
				return true
			}
		}
		return false
	}
}

func (n net) report(host string) *paths.Report {
	const flows = 16
	r := &paths.Report{Flows: paths.Update{Whole: true}}
	r.Verdicts = fabric.Report{Host: host, Rack: host[:1], Ports: []fabric.PortVerdict{{Device: "d0", Port: 1, Healthy: new(true), Rail: "r0"}}}
	for i, peer := range n.hosts {
		if peer == host {
			continue
		}
		number := uint32(i + 1)
		r.Flows.Pairs = append(r.Flows.Pairs, paths.PairUpdate{ID: number, Rate: 10, Ends: &paths.Ends{PortID: port, Peer: fabric.EndpointAt(peer, port), Flows: flows}})
		for leg := range paths.Leg(2 * flows) {
			from, to := host, peer
			if leg.IsBack() {
				from, to = peer, host
			}
			path := paths.Path(from[:1])
			if from[0] != to[0] {
				path = n.path(from[0], to[0], leg.Flow())
			}
			r.Flows.Paths = append(r.Flows.Paths, paths.PathUpdate{Pair: number, Leg: leg, Path: path})
			if n.dead(from, to, path) {
				r.Flows.Losses = append(r.Flows.Losses, paths.Loss{Pair: number, Leg: leg, Slices: 0b11111, Lost: 12, Recent: 5, Seconds: 20})
			}
		}
	}
	if n.edit != nil {
		n.edit(r)
	}
	return r
}

func (n net) fill(t *testing.T, m *Map) *Map {
	t.Helper()
	for _, host := range n.hosts {
		if err := m.Take(host, n.report(host)); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

// describe names an end by its switch, which is the start of any of its addresses, and by its port.
func describe(f Findings) string {
	end := func(e End) string { return fmt.Sprintf("%.1s[%s]", e.ID, e.Port) }
	var all []string
	for _, s := range f.Suspects {
		var places []string
		for _, l := range s.Links {
			places = append(places, end(l.From)+">"+end(l.To))
		}
		for _, p := range s.Ports {
			places = append(places, p.Host)
		}
		if s.Switch.ID != "" {
			places = []string{fmt.Sprintf("switch %.1s with %d links", s.Switch.ID, len(s.Links))}
		}
		all = append(all, strings.Join(places, " or "))
	}
	for _, s := range f.Ports {
		all = append(all, "port "+s.Ports[0].Host)
	}
	for _, p := range f.Explained {
		all = append(all, "explained "+p.Host)
	}
	return strings.Join(all, "; ")
}

// verdictOf has a host blame its own port.
func verdictOf(host string, cause fabric.Cause, errors fabric.Errors) func(*paths.Report) {
	return func(r *paths.Report) {
		if v := &r.Verdicts.Ports[0]; r.Verdicts.Host == host {
			v.Healthy, v.Cause, v.Since, v.Errors = new(false), cause, now.Add(-15*time.Second), errors
		}
	}
}

func TestBlame(t *testing.T) {
	racks, alone := strings.Fields("a1 a2 a3 b1 b2 b3 c1 c2 c3 d1 d2 d3"), strings.Fields("a1 b1 c1")
	from := func(host string) func(string, string, paths.Path) bool {
		return func(sender, _ string, _ paths.Path) bool { return sender == host }
	}
	silent := func(from, to byte, flow int) paths.Path {
		return paths.Path(strings.Replace(string(numbered(4)(from, to, flow)), fmt.Sprintf(" 0<%c", from), " *", 1))
	}
	named := func(from, to byte, flow int) paths.Path {
		return paths.Path(fmt.Sprintf("%c@hosts %d@%c%d %c@%[2]d", from, flow%2, from, flow%4/2, to))
	}
	for name, c := range map[string]struct {
		net
		want string
	}{
		"nothing":                   {net{racks, numbered(4), across(), nil}, ""},
		"one direction of one link": {net{racks, numbered(4), across("1<a"), nil}, "a[a<1]>1[1<a]"},
		"several links":             {net{racks, numbered(4), across("1<a", "a<1", "c<2"), nil}, "a[a<1]>1[1<a]; 1[1<a]>a[a<1]; 2[2<c]>c[c<2]"},
		"a spine":                   {net{racks, numbered(4), across("1<a", "1<b", "1<c", "1<d"), nil}, "switch 1 with 8 links"},
		"all uplinks of a leaf":     {net{racks, numbered(4), across("0<b", "1<b", "2<b", "3<b"), nil}, "switch b with 4 links"},
		"routers with one address":  {net{racks, unnumbered, across("a 2"), nil}, "a[]>2[]"},
		"one of two parallel links, by the port's name": {net{racks, named, across("1@a0"), nil}, "a[]>1[1@a0]"},
		"a link to a silent router": {net{racks, silent, func(from, _ string, path paths.Path) bool {
			return from[0] == 'a' && strings.Contains(string(path), "*")
		}, nil},
			"a[]>[]"},
		"links that the same flows cross": {net{racks[:6], numbered(4), across("1<a"), nil}, "a[]>1[1<a] or 1[]>b[b<1]"},
		"a port":                          {net{racks, numbered(4), from("a1"), verdictOf("a1", fabric.NoAnswer, nil)}, "port a1"},
		"a port that its host does not yet blame": {net{racks, numbered(4), from("a1"), nil}, ""},
		"one pair":                                    {net{racks, numbered(4), func(from, to string, _ paths.Path) bool { return from == "a1" && to == "b1" }, nil}, ""},
		"a port or the only link of its leaf":         {net{alone, numbered(1), from("a1"), nil}, "a[a<0]>0[0<a] or a1"},
		"the same, where the port is at fault":        {net{alone, numbered(1), from("a1"), verdictOf("a1", fabric.NoAnswer, nil)}, "port a1"},
		"a port that takes a link's loss for its own": {net{racks, numbered(4), across("1<a"), verdictOf("a1", fabric.Paths, nil)}, "a[a<1]>1[1<a]; explained a1"},
		"the same, with physical errors": {net{racks, numbered(4), across("1<a"), verdictOf("a1", fabric.Loss, fabric.Errors{fabric.CRCErrors: 9})},
			"a[a<1]>1[1<a]; port a1"},
		"flows that have not been traced again": {net{racks, numbered(4), across("1<a"), func(r *paths.Report) {
			for i := range r.Flows.Losses {
				r.Flows.Losses[i].Unconfirmed = true
			}
		}}, ""},
		"loss that is over": {net{racks, numbered(4), across("1<a"), func(r *paths.Report) {
			for i := range r.Flows.Losses {
				r.Flows.Losses[i].Slices, r.Flows.Losses[i].Recent = 1<<paths.Slices-1<<3, 0
			}
		}}, ""},
	} {
		if got := describe(c.fill(t, NewMap()).Blame(now)); got != c.want {
			t.Errorf("%s: the findings are %q, want %q", name, got, c.want)
		}
	}
}

var oneDeadLink = net{strings.Fields("a1 a2 b1 b2 c1 c2"), numbered(4), across("1<a"), nil}

func TestAMendedLinkIsNotNamedAgainForAnothersLoss(t *testing.T) {
	n := net{hosts: strings.Fields("a1 a2 b1 b2 c1 c2"), path: numbered(4), dead: across("1<a", "b<1")}
	n.edit = func(r *paths.Report) {
		for i := range r.Flows.Losses {
			l := &r.Flows.Losses[i]
			path := r.Flows.Paths[slices.IndexFunc(r.Flows.Paths, func(p paths.PathUpdate) bool { return p.Pair == l.Pair && p.Leg == l.Leg })].Path
			if !across("b<1")("", "", path) {
				l.Slices, l.Recent = 0, 0
			}
			if across("1<a")("", "", path) {
				l.Slices, l.Seconds = l.Slices|(1<<paths.Slices-1<<5), 120
			}
		}
	}
	if got, want := describe(n.fill(t, NewMap()).Blame(now)), "1[1<b]>b[b<1]"; got != want {
		t.Errorf("the findings are %q, want %q", got, want)
	}
}

func TestASuspectsEvidence(t *testing.T) {
	m := oneDeadLink.fill(t, NewMap())
	s := m.Blame(now).Suspects[0]
	got := fmt.Sprint(s.Cause, " ", s.LossRatio, " ", now.Sub(s.Since), " ", s.Rack, " ", s.Rail, " ", s.Evidence)
	if want := "no_answer 1 20s a r0 {64 0 768 [a1 a2 b1 b2 c1 c2]}"; got != want {
		t.Errorf("the suspect is %s, want %s", got, want)
	}
	if later := m.Blame(now.Add(time.Minute)).Suspects[0]; !later.Since.Equal(s.Since) {
		t.Errorf("a round later it is at fault since %s", later.Since)
	}
	for _, host := range oneDeadLink.hosts {
		m.Miss(host)
	}
	if f := m.Blame(now); len(f.Suspects) > 0 || f.Sight.Legs > 0 {
		t.Errorf("without reports the findings are %+v", f)
	}
}

func TestTheTopology(t *testing.T) {
	f := oneDeadLink.fill(t, NewMap()).Blame(now)
	n := f.Topology.Networks[0]
	if got, want := fmt.Sprint(len(f.Topology.Networks), n.Rails, n.Switches, len(n.Cables), f.Sight.Links),
		"1 [r0] [{a  0} {b  0} {c  0} {0<a  1} {1<a  1} {2<a  1} {3<a  1}] 12 24"; got != want {
		t.Errorf("the topology is %s, want %s", got, want)
	}
}

func TestAReportThatMakesNoSenseCostsOnlyItself(t *testing.T) {
	for name, spoil := range map[string]func(*paths.Report){
		"no name":              func(r *paths.Report) { r.Verdicts.Host = "" },
		"an undescribed pair":  func(r *paths.Report) { r.Flows.Pairs[0].Ends = nil },
		"no flows":             func(r *paths.Report) { r.Flows.Pairs[0].Ends.Flows = 0 },
		"a negative rate":      func(r *paths.Report) { r.Flows.Pairs[0].Rate = -1 },
		"a repeated pair":      func(r *paths.Report) { r.Flows.Pairs[1].ID = r.Flows.Pairs[0].ID },
		"a path of no leg":     func(r *paths.Report) { r.Flows.Paths[0].Leg = 32 },
		"a path of no pair":    func(r *paths.Report) { r.Flows.Paths[0].Pair = 99 },
		"a control character":  func(r *paths.Report) { r.Flows.Paths[0].Path = "a\x1b" },
		"a loss of no leg":     func(r *paths.Report) { r.Flows.Losses[0].Leg = -1 },
		"a repeated loss":      func(r *paths.Report) { r.Flows.Losses[1] = r.Flows.Losses[0] },
		"a slice of no window": func(r *paths.Report) { r.Flows.Losses[0].Slices = 1 << 31 },
	} {
		m, r := oneDeadLink.fill(t, NewMap()), oneDeadLink.report("b1")
		spoil(r)
		err := m.Take("b1", r)
		if f := m.Blame(now); err == nil || len(f.Reports) != 5 || describe(f) != "a[a<1]>1[1<a]" {
			t.Errorf("%s: the error is %v, and %d reports give %q", name, err, len(f.Reports), describe(f))
		}
	}
}

func TestHopsThatNoPathHasAreFreed(t *testing.T) {
	m := NewMap()
	for round := range 50 {
		n := net{[]string{"a1", "b1"}, func(_, _ byte, flow int) paths.Path { return paths.Path(fmt.Sprint("a new", round, "-", flow, " b")) }, across(), nil}
		n.fill(t, m).Blame(now)
	}
	if len(m.hops.values) > 40 {
		t.Errorf("%d hops are kept", len(m.hops.values))
	}
}

// tables routes by LID, where host a1 has 'a'.
type tables struct {
	noSite
	spine   int
	read    time.Time
	damaged paths.Hop
}

func (s tables) Paths(r Route) (out, back paths.Path, read time.Time) {
	path := func(from, to uint16) paths.Path {
		return paths.Path(fmt.Sprintf("%c@%d %d@%[1]c %[4]c@%[3]d", from/10, from%10, s.spine, to/10))
	}
	if r.LID/10 == r.PeerLID/10 {
		return paths.Path(fmt.Sprintf("%c@%d", r.LID/10, r.LID%10)), paths.Path(fmt.Sprintf("%c@%d", r.LID/10, r.PeerLID%10)), s.read
	}
	return path(r.LID, r.PeerLID), path(r.PeerLID, r.LID), s.read
}

func (s tables) Errors(h paths.Hop) fabric.Errors {
	return fabric.Errors{fabric.SwitchSymbolErrors: map[bool]float64{true: 5}[h == s.damaged]}
}

func TestPathsFromForwardingTables(t *testing.T) {
	lid := func(host string) uint16 { return 10*uint16(host[0]) + uint16(host[1]-'0') + 2 }
	n := net{strings.Fields("a1 a2 b1 b2"), numbered(1), across("0<a"), func(r *paths.Report) {
		r.Flows.Paths = nil
		for _, p := range r.Flows.Pairs {
			p.Ends.Flows, p.Ends.LID, p.Ends.PeerLID = 1, lid(r.Verdicts.Host), lid(p.Ends.Peer.Host)
		}
		var losses []paths.Loss
		for _, l := range r.Flows.Losses {
			l.Lost, l.Recent = 200, 80
			if l.Leg.Flow() == 0 {
				losses = append(losses, l)
			}
		}
		r.Flows.Losses = losses
	}}
	m := n.fill(t, NewMap())
	for _, step := range []struct {
		name string
		site tables
		want string
	}{
		{"read before the loss began", tables{read: now.Add(-time.Minute)}, ""},
		{"read since", tables{read: now}, "a[a@0]>0[0@a] or 0[0@b]>b[b@0]"},
		{"with a link that counts errors", tables{read: now, damaged: "b@0"}, "0[0@b]>b[b@0]"},
		{"after a reroute", tables{read: now, spine: 1}, ""},
	} {
		m.SetSite(step.site)
		if got := describe(m.Blame(now)); got != step.want {
			t.Errorf("%s: the findings are %q, want %q", step.name, got, step.want)
		}
	}
}

func FuzzTake(f *testing.F) {
	small := net{[]string{"a1", "b1"}, numbered(2), across("1<a"), nil}
	seed, _ := json.Marshal(small.report("a1")) // it has only plain fields
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		var r paths.Report
		if m := small.fill(t, NewMap()); json.Unmarshal(text, &r) == nil {
			_ = m.Take("a1", &r) // either way it must not harm the round
			for _, s := range m.Blame(now).Suspects {
				if !(s.LossRatio >= 0 && s.LossRatio <= 1) || len(s.Links) == 0 {
					t.Errorf("a suspect is %+v", s)
				}
			}
		}
	})
}
