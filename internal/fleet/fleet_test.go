package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/subnet"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/short"
	"github.com/fabric-exporter/fabric_exporter/test/simfleet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// resolver is the test's own DNS.
type resolver struct{ addresses, names map[string]string }

func (r resolver) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	address, err := netip.ParseAddr(r.addresses[host])
	return []netip.Addr{address}, err
}

func (resolver) LookupSRV(context.Context, string, string, string) (string, []*net.SRV, error) {
	return "", nil, errors.ErrUnsupported
}

func (r resolver) LookupAddr(_ context.Context, address string) ([]string, error) {
	return strings.Fields(r.names[address]), nil
}

// bed is a Fleet whose rounds the test runs, over eight simulated daemons. One link of their fabric is dead.
type bed struct {
	*Fleet
	t       *testing.T
	sim     *simfleet.Routed
	daemons *simfleet.Daemons
	dead    *simfleet.Link
	// edit may be set between rounds.
	edit func(host int, r *paths.Report) bool
}

func newBed(t *testing.T) *bed {
	b := &bed{t: t, sim: simfleet.NewRouted(simfleet.RoutedOptions{Options: simfleet.Options{Hosts: 8, RackSize: 2}, Tiers: 2})}
	b.sim.Run(4 * time.Minute)
	b.dead = b.sim.Links()[4]
	b.dead.Loss = 1
	b.sim.Run(30 * time.Second)
	var err error
	b.daemons, err = b.sim.Serve(func(host int, r *paths.Report) bool { return b.edit == nil || b.edit(host, r) })
	must(t, err)
	t.Cleanup(func() { b.daemons.Close() })
	return b
}

func (b *bed) start(o Options, morePeers ...string) {
	var err error
	if o.Resolver == nil {
		o.Resolver = resolver{}
	}
	b.Fleet, err = New(o)
	must(b.t, err)
	b.list(append(slices.Clone(b.daemons.Addresses), morePeers...))
	b.t.Cleanup(func() {
		b.polls.Wait()
		b.Close()
		b.client.Load().http.CloseIdleConnections()
	})
}

func (b *bed) list(peers []string) {
	c := config.Default()
	must(b.t, c.AddPeers(peers...))
	must(b.t, b.Apply(c))
}

// next runs rounds until one has heard from every host, which a busy machine can make late.
func (b *bed) next() *View {
	b.round(b.t.Context(), time.Now())
	b.polls.Wait()
	b.round(b.t.Context(), time.Now())
	b.polls.Wait()
	return b.View()
}

func where(v *View) string {
	var all []string
	for _, s := range v.Suspects {
		all = append(all, s.Where)
	}
	return strings.Join(all, "; ")
}

const deadLink = "198.18.0.5 → 198.18.0.4"

func (b *bed) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	b.t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func (b *bed) answer(text string) string {
	return b.serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
}

func TestABadDaemonCostsOnlyItsOwnReport(t *testing.T) {
	b := newBed(t)
	closed := httptest.NewServer(nil)
	closed.Close()
	var redirected atomic.Bool
	elsewhere := b.serve(func(http.ResponseWriter, *http.Request) { redirected.Store(true) })
	const verdicts = `"verdicts": {"host": "x", "time": "2027-01-02T00:00:00Z"}`
	bad := map[string]HostState{
		closed.Listener.Addr().String(): Unreachable,
		"unknown.test":                  Unreachable,
		"metadata.test":                 Refused,
		b.serve(http.NotFound):          TooOld,
		b.serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }): Refused,
		b.serve(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://"+elsewhere, http.StatusFound)
		}): Invalid,
		b.answer("<html>"): Invalid,
		b.answer("{}"):     Invalid,
		b.answer(`{` + verdicts + `, "flows": {"pairs": [{"id": 1}]}}`):                                Invalid,
		b.answer(`{` + verdicts + `, "flows": {"pairs": [` + strings.Repeat("{},", 400_000) + `{}]}}`): Invalid,
		b.answer(strings.Repeat(" ", 5<<20) + `{` + verdicts + `}`):                                    Invalid,
	}
	var peers []string
	for peer := range bad {
		peers = append(peers, peer)
	}
	// allow refuses that address, so it is never dialled.
	b.start(Options{Resolver: resolver{addresses: map[string]string{"metadata.test": "0.0.0.0"}}}, peers...)
	v := b.next()
	for _, h := range v.Hosts[8:] {
		rig.Equal(t, "the state of "+h.Target+", with "+h.Problem, h.State, bad[h.Target])
	}
	rig.Equal(t, "the reporting hosts", v.Count(Reporting), 8)
	rig.Equal(t, "the suspect", where(v), deadLink)
	rig.Equal(t, "whether a redirect was followed", redirected.Load(), false)
}

func TestASlowDaemonIsWaitedForOnce(t *testing.T) {
	short.Skip(t, short.Slow)
	b, hang := newBed(t), make(chan struct{})
	b.start(Options{}, b.serve(func(http.ResponseWriter, *http.Request) { <-hang }))
	defer close(hang)
	b.round(t.Context(), time.Now())
	rig.Equal(t, "its problem", b.View().Hosts[8].Problem, "It did not answer within 5s.")
	b.round(t.Context(), time.Now())
	b.mu.Lock()
	defer b.mu.Unlock()
	rig.Equal(t, "whether the next round has ended while it is still being asked", b.members[8].polling, true)
}

func TestAHostCannotTakeAnothersName(t *testing.T) {
	b := newBed(t)
	b.start(Options{})
	b.next()
	b.edit = func(host int, r *paths.Report) bool {
		if host == 3 {
			r.Verdicts.Host = "gpu000"
		}
		return true
	}
	v := b.next()
	rig.Equal(t, "the two states", fmt.Sprint(v.Hosts[0].State, " ", v.Hosts[3].State), "reporting duplicate")
	b.edit = nil
	rig.Equal(t, "the traced flows once it has its own again", b.next().Sight.Traced(), 8*7*32)
}

func TestOnlyThePathsThatChangedAreFetched(t *testing.T) {
	b := newBed(t)
	var sent atomic.Int64
	b.edit = func(_ int, r *paths.Report) bool {
		sent.Add(int64(len(r.Flows.Paths)))
		return true
	}
	b.start(Options{})
	b.next()
	b.next()
	rig.Equal(t, "the paths of four rounds", sent.Load(), 8*7*32)
}

func TestTheHealthNeedsFreshEvidence(t *testing.T) {
	b := newBed(t)
	b.start(Options{})
	if b.View() != nil {
		t.Error("there is a view before the first round")
	}
	health := func(edit func(int, *paths.Report) bool) Health {
		b.edit = edit
		return b.next().Tally().Health()
	}
	first := func(edit func(*fabric.Report)) func(int, *paths.Report) bool {
		return func(host int, r *paths.Report) bool {
			if host == 0 {
				edit(&r.Verdicts)
			}
			return true
		}
	}
	down := func(r *fabric.Report) { r.Ports[0].Healthy, r.Ports[0].Cause = new(false), fabric.Down }
	rig.Equal(t, "with a dead link", health(nil), Faulty)
	b.dead.Loss = 0
	b.sim.Run(20 * time.Second)
	rig.Equal(t, "once it is mended", health(nil), Healthy)
	rig.Equal(t, "with a port down", health(first(down)), Faulty)
	rig.Equal(t, "the same in maintenance", health(first(func(r *fabric.Report) { down(r); r.Maintenance = &fabric.Maintenance{Label: true} })), Healthy)
	rig.Equal(t, "with a port missing", health(first(func(r *fabric.Report) { r.MissingPorts = 1 })), Troubled)
	rig.Equal(t, "with a failing pair", health(first(func(r *fabric.Report) { r.Incidents = []fabric.Incident{{Subject: fabric.Path, Start: r.Time}} })), Troubled)
	rig.Equal(t, "with an unjudged port", health(first(func(r *fabric.Report) { r.Ports[0].Healthy = nil })), Partial)
	rig.Equal(t, "with a host that fails", health(func(host int, _ *paths.Report) bool { return host > 0 }), Partial)
	rig.Equal(t, "with all of them failing", health(func(int, *paths.Report) bool { return false }), Unseen)
	b.edit = nil
	b.list(b.daemons.Addresses[:3])
	rig.Equal(t, "the flows of a shorter list", b.next().Sight.Legs, 3*7*32)

	b.view.Store(&View{Time: time.Now().Add(-time.Minute)})
	if b.View() != nil {
		t.Error("a view stands a minute after its round")
	}
}

func TestIncidentsOutlastTheReportsThatHadThem(t *testing.T) {
	b := newBed(t)
	var mu sync.Mutex
	told := fabric.Incident{Endpoint: fabric.Endpoint{Host: "x", Device: "d0", Port: 1}, Subject: fabric.OwnPort, Start: time.Now().Add(-time.Hour).Round(time.Second)}
	var asked []string
	b.start(Options{}, b.serve(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, r.URL.Query().Get("ended_after"))
		report := paths.Report{Verdicts: fabric.Report{Host: "x", Time: time.Now()}}
		if after, _ := time.Parse(time.RFC3339, asked[len(asked)-1]); told.End.IsZero() || told.End.After(after) {
			report.Verdicts.Incidents = []fabric.Incident{told}
		}
		_ = json.NewEncoder(w).Encode(report)
	}))
	ends := func() (ends []time.Time) {
		for _, i := range b.next().Incidents {
			if i.Host == "x" {
				ends = append(ends, i.End)
			}
		}
		return ends
	}
	rig.Equal(t, "the incident while it lasts", fmt.Sprint(ends()), fmt.Sprint([]time.Time{{}}))
	mu.Lock()
	told.End = told.Start.Add(time.Minute) // in hindsight
	mu.Unlock()
	if got := append(ends(), ends()...); len(got) != 2 || !got[1].Equal(told.End) {
		t.Errorf("its ends are %v, after asking with %v", got, asked)
	}
}

func TestWhereNamesComeFrom(t *testing.T) {
	b := newBed(t)
	dns := resolver{names: map[string]string{"198.18.0.4": "swp1.spine3.example."}}
	b.start(Options{Resolver: dns})
	rig.Equal(t, "with DNS turned off", where(b.next()), deadLink)

	b = newBed(t)
	file := rig.WriteFile(t, filepath.Join(t.TempDir(), "routers.csv"), "address,switch\n")
	b.start(Options{Resolver: dns, ReverseDNS: true, RouterFiles: []string{file}})
	rig.Equal(t, "with DNS", where(b.next()), "198.18.0.5 → swp1.spine3.example 198.18.0.4")
	rig.WriteFile(t, file, "address,switch,port\n198.18.0.1,leaf1,\n198.18.0.4,spine3,Ethernet1/1\n")
	const named = "leaf1 198.18.0.5 → spine3 Ethernet1/1"
	rig.Equal(t, "with a file that has any one address of the leaf", where(b.next()), named)

	rig.WriteFile(t, file, "address,switch\nleaf1,198.18.0.1\n")
	v := b.next()
	rig.Equal(t, "after a mistake in the file", where(v), named)
	rig.Equal(t, "the problems", fmt.Sprint(v.Problems), `[The earlier router names stay in use: `+file+`:2: "leaf1" is not an IP address.]`)
	if _, err := New(Options{RouterFiles: []string{file}}); err == nil {
		t.Error("it starts with that file")
	}
}

func TestThePortThatNoTraceHasShownComesFromTheRoutersFile(t *testing.T) {
	file := rig.WriteFile(t, filepath.Join(t.TempDir(), "routers.csv"), "address,switch,port\n198.18.0.5,leaf1,swp49\n198.18.0.4,spine3,Ethernet1/1\n")
	f, err := New(Options{RouterFiles: []string{file}})
	must(t, err)
	defer f.Close()
	oneWay := links.Link{
		From: links.End{Switch: links.Switch{ID: "198.18.0.1", Name: "leaf1"}},
		To:   links.End{Switch: links.Switch{ID: "198.18.0.4", Name: "spine3"}, Port: "198.18.0.4"},
	}
	rig.Equal(t, "the link", f.linkSuspect(links.Suspect{Links: []links.Link{oneWay}}, nil).Where, "leaf1 swp49 → spine3 Ethernet1/1")
}

func TestASubnetFileThatIsMissingOrOutOfDateIsAProblem(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "subnet.json"), time.Now()
	f := files{subnetPaths: []string{path}}
	problem := func(at time.Time) string {
		f.refresh(at)
		return fmt.Sprint(f.stale, f.subnetsErr)
	}
	rig.Equal(t, "whether it is missed", strings.Contains(problem(now), "no such file"), true)
	must(t, subnet.New([]subnet.Subnet{{Time: now, Expires: now.Add(time.Minute)}}).Write(path))
	rig.Equal(t, "the problem with a fresh one", problem(now), "[] <nil>")
	rig.Equal(t, "whether the site changes when it expires", f.refresh(now.Add(time.Hour)), true)
	must(t, os.WriteFile(path, []byte("{"), 0o600))
	if got := problem(now.Add(time.Hour)); !strings.Contains(got, "is out of date") || !strings.Contains(got, "is not a subnet file") {
		t.Errorf("the problems are %s", got)
	}
}
