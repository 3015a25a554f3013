package status_test

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	gathering "github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/web/fleetpage"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/simfleet"
)

var pictured = flag.Int("pictured-hosts", 96, "the hosts of the fleet that has several faults")

// site is the fleet command, over a simulated fabric.
type site struct {
	*simfleet.Routed
	command *rig.Daemon
	daemons *simfleet.Daemons
}

func newSite(t *testing.T, o simfleet.RoutedOptions, edit func(int, *paths.Report) bool) site {
	s := site{Routed: simfleet.NewRouted(o)}
	s.Run(5 * time.Minute)
	var err error
	if s.daemons, err = s.Serve(edit); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.daemons.Close() })
	names := rig.WriteFile(t, filepath.Join(t.TempDir(), "routers.csv"), s.RouterNames())
	s.command = rig.ServeFleet(t, "--interval", "500ms", "--routers.file", names, "--peer", strings.Join(s.daemons.Addresses, ","))
	return s
}

// open waits for a round that has seen all that has happened so far.
func (s site) open(t *testing.T, query string) tab {
	since := float64(time.Now().UnixMilli()) / 1000
	rig.Await(t, s.command.URL("/metrics"), "a round", func(m rig.Metrics) bool {
		return m.Sum("fabric_fleet_round_timestamp_seconds") > since && m.Is(0, "fabric_fleet_hosts", "state=waiting")
	})
	b := open(t, s.command.URL("/"+query))
	b.do(chromedp.EmulateViewport(1280, 720))
	return b
}

// onFirstScreen wants something to be seen without scrolling.
func (b tab) onFirstScreen(selector string) {
	b.t.Helper()
	if !eval[bool](b, fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().bottom <= innerHeight", selector)) {
		b.t.Errorf("%s is below the first screen", selector)
	}
}

func TestTheFleetPageFollowsALinkThatBreaksAndIsMended(t *testing.T) {
	s := newSite(t, simfleet.RoutedOptions{Options: simfleet.Options{Hosts: 8, Rails: 2, RackSize: 2, Labelled: true}, Tiers: 2}, nil)
	b := s.open(t, "")
	b.shows("#verdict.passing", "The fabric is healthy", "16 ports")
	b.shows("#sight", "8 of 8 hosts report", "100% of 3,584 flows have a known path")
	rig.Equal(t, "the marked links", b.count("#networks line"), 0)
	rig.Equal(t, "the drawings", b.count("#networks figure"), 2)
	rig.Equal(t, "the first host's link", eval[string](b, `document.querySelector(".column").href`), "http://"+s.daemons.Addresses[0]+"/")

	link := s.Links()[4]
	link.Loss = 1
	s.Run(30 * time.Second)
	b.shows("#verdict.failing", "One link is at fault: leaf1 swp3 → spine3 swp1")
	b.shows("#suspects", "is silent: no ping gets through", "flows across it lose packets")
	b.shows("#incidents", "leaf1 swp3 → spine3 swp1 is silent")
	rig.Equal(t, "the marked link", eval[string](b, `[...document.querySelectorAll("#networks line")].map(l => l.textContent).join()`), "leaf1 swp3 → spine3 swp1")
	b.onFirstScreen("#networks line")
	b.picture("fabric-8")

	link.Loss = 0
	s.Run(30 * time.Second)
	b.shows("#verdict.passing", "The fabric is healthy")
	b.shows("#incidents", "leaf1 swp3 → spine3 swp1 was silent", "ended:")
	s.command.Kill()
	b.shows("#stale", "What is shown below is old")
}

// withSeveralFaults has two lossy links, a port that is down and a daemon that fails.
func withSeveralFaults(t *testing.T) site {
	o := simfleet.RoutedOptions{Options: simfleet.Options{Hosts: *pictured, Rails: 1 + *pictured/160, Labelled: true, Background: simfleet.Background}, Tiers: 2}
	began := time.Now().Add(-7 * time.Minute)
	s := newSite(t, o, func(host int, r *paths.Report) bool {
		if host == 70 {
			down := &r.Verdicts.Ports[0]
			down.Healthy, down.Cause, down.Since, down.Place = new(false), fabric.Down, began, fabric.Place{Switch: "leaf3", SwitchPort: "swp39"}
			r.Verdicts.Incidents = []fabric.Incident{{Endpoint: fabric.EndpointAt(r.Verdicts.Host, down.ID()), Subject: fabric.OwnPort, Fault: down.Fault, Start: began}}
		}
		return host != 5
	})
	s.Links()[10].Loss, s.Links()[87].Loss = 0.03, 1
	s.Run(2 * time.Minute)
	return s
}

func TestTheFleetPageWithSeveralFaults(t *testing.T) {
	s := withSeveralFaults(t)
	b := s.open(t, "")
	b.shows("#verdict.failing", "2 links and 1 port are at fault", "No report comes from 1 host.")
	b.shows("#suspects", "spine12 swp3 → leaf2 swp12 is silent", "leaf1 swp6 → spine6 swp1 loses", "gpu070 mlx5_0/1 is down", "leaf3 swp39")
	b.shows("#silent", "1 host", "status 500")
	b.onFirstScreen("#suspects .card")
	rig.Equal(t, "the hosts at fault", b.count("#racks i.failing"), 1)
	rig.Equal(t, "the racks", b.count("#racks > .card"), (*pictured+31)/32+1) // the failing daemon has not told its rack
	rig.Equal(t, "what it has fetched", eval[int](b, `performance.getEntriesByType("resource").filter(r => !r.name.startsWith(location.origin)).length`), 0)
	for _, scheme := range []string{"dark", "light"} {
		b.scheme(scheme)
		rig.Within(t, "the least contrast when "+scheme, eval[float64](b, leastContrast), 4.5, 21)
	}
	b.picture("fabric")
	b.do(chromedp.EmulateViewport(390, 800))
	b.fits()

	b.do(chromedp.EmulateViewport(1280, 720))
	eval[bool](b, `(document.querySelector("input").value = "gpu[070-071],gone1", document.querySelector("#run").click(), true)`)
	b.awaitAddress("hosts=")
	b.shows("#verdict.failing", "Not in the list: gone1.")
	b.shows("#suspects", "gpu070 mlx5_0/1 is down")
	rig.Equal(t, "the hosts that are left", b.count(".column"), 2)
	rig.Equal(t, "the hosts of a rack", s.open(t, "?rack=rack1").count(".column"), 32)
	s.open(t, "?hosts=gpu[1-").shows("#verdict", "That is not a list of hosts")
}

// awaitAddress waits until the tab has loaded a page whose address has a part.
func (b tab) awaitAddress(part string) {
	rig.Until(b.t, "the address to have "+part, func() bool {
		loaded, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](fmt.Sprintf(`location.href.includes(%q) && document.readyState == "complete"`, part))) // it fails between two pages
		return loaded
	})
}

func TestTheFleetPageOfTenThousandHostsShowsRacks(t *testing.T) {
	const hostile = `<img src=x onerror="throw 1">`
	view := &gathering.View{Time: time.Now()}
	for n := range 10_000 {
		h := gathering.Host{Name: fmt.Sprint("gpu", n), Rack: fmt.Sprint("r", n/32), State: gathering.Reporting}
		for rail := range 8 {
			h.Ports = append(h.Ports, fabric.PortVerdict{Device: fmt.Sprint("mlx5_", rail), Port: 1, Rail: fmt.Sprint("rail", rail), Healthy: new(true)})
		}
		view.Hosts = append(view.Hosts, h)
	}
	view.Hosts[9999].Name, view.Hosts[9999].Ports[3].Healthy = hostile, nil
	var expired atomic.Bool
	server := httptest.NewServer(http.StripPrefix("/behind/proxy", fleetpage.New(func() *gathering.View {
		if expired.Load() {
			return nil
		}
		return view
	})))
	defer server.Close()
	b := open(t, server.URL+"/behind/proxy")
	b.shows("#verdict.untested", "part of the fabric cannot be seen", "There is no verdict on 1 port.")
	rig.Equal(t, "the racks", b.count(".column"), 313)
	rig.Equal(t, "the link to the metrics", eval[string](b, `document.querySelector("nav a").pathname`), "/behind/proxy/metrics")
	eval[bool](b, `(document.querySelector(".column:has(.untested)").click(), true)`)
	b.awaitAddress("rack=r312")
	b.shows("#racks", hostile, "gpu9984")
	expired.Store(true)
	b.shows("#verdict.untested", "There is no verdict yet")
}
