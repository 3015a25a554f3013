//go:build cgo

package status_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func TestNoPeerAndNoDevice(t *testing.T) {
	c := rig.NewCluster(t)
	c.Start(rig.Member{N: 1, Devices: rig.Rails(2)})
	b := open(t, "http://"+c.Address(1))
	b.shows("#live", "no peer is listed", "fabric_exporter --peer", "mlx5_1/1")
	b.picture("no-peer")

	c.Start(rig.Member{N: 2, Listed: 2})
	b.do(chromedp.Navigate("http://" + c.Address(2)))
	b.shows("#live", "no RDMA port that it can use", "fabric_exporter doctor")
	b.picture("no-device")
}

func TestTheFormBehindAPathPrefix(t *testing.T) {
	const prefix = "/hosts/gpu001"
	c := rig.NewCluster(t)
	peer := c.Start(rig.Member{N: 2, Devices: rig.Rails(2)}).Host
	c.Start(rig.Member{N: 1, Listed: 2, Devices: rig.Rails(2), Config: "modules: {lat: {test: send_lat, iterations: 10, interval: 1h}}"})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, prefix) && r.URL.Path != "/favicon.ico" { // the browser wants one for /metrics
			t.Errorf("%s is outside the prefix", r.URL)
		}
		http.StripPrefix(prefix, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.Address(1)})).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	b := open(t, proxy.URL+prefix+"/")
	run := func(options string) {
		eval[string](b, fmt.Sprintf(`document.querySelector("#options").value = %q`, options))
		b.do(chromedp.Click(chromedp.CSS("#run")))
	}

	b.do(chromedp.SendKeys("[name=target]", c.Address(2)))
	run("iterations=10 verify")
	b.shows("#result.passing", "read_lat over rc", "passed", "Median round trip", "mlx5_0/1 to mlx5_0/1")
	b.picture("form")
	if !strings.Contains(eval[string](b, `document.querySelector("#explanation pre").textContent`), "Both ends are ready") {
		t.Error("the steps are not shown")
	}
	b.do(chromedp.EmulateViewport(1200, 300))
	eval[string](b, `document.querySelector("#port").value = "mlx5_1/1"`)
	run("iterations=10")
	b.shows("#result.passing", "mlx5_1/1 to mlx5_1/1")
	if !eval[bool](b, `(r => r.top >= 0 && r.bottom <= innerHeight + 1)(document.querySelector("#result").getBoundingClientRect())`) {
		t.Error("the result is off screen")
	}
	b.do(chromedp.EmulateViewport(1200, 600))
	eval[string](b, `document.forms[0].test.value = "send_bw"`)
	run("iterations=2 min_bandwidth=90%")
	b.shows("#result.untested", "send_bw over rc", "has no verdict")
	run("<b>sise</b>=1")
	b.shows("#result.untested", "was not run", `unknown parameter "<b>sise</b>"`)

	peer.Device("mlx5_1").Port(1).Down()
	b.shows("#grid", "lat")
	eval[int](b, `document.querySelectorAll(".pair")[1].click(), 0`)
	b.do(chromedp.Click(chromedp.CSS("#run")))
	b.shows("#result.failing", "send_lat over rc", "port_down (peer)", "mlx5_1/1")
	b.picture("form-failed")

	for link, want := range map[string]string{"metrics": "fabric_host_info", "config": "send_lat"} {
		b.do(chromedp.Navigate(proxy.URL + prefix)) // without its last slash
		if _, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS("nav a[href$="+link+"]"))); err != nil {
			t.Fatal(err)
		}
		b.shows("body", want)
	}
}

// fleetOfFive runs hosts that all ping each other, and opens the page of the first.
func fleetOfFive(t *testing.T, rails int, config string) ([]*rig.Node, tab) {
	const hosts = 5
	c := rig.NewCluster(t)
	var nodes []*rig.Node
	for n := 1; n <= hosts; n++ {
		// The first starts last, so that it has seen no outage of the others.
		nodes = slices.Insert(nodes, 0, c.Start(rig.Member{N: hosts + 1 - n, Listed: hosts, Devices: rig.Rails(rails), Config: config}))
	}
	b := open(t, nodes[0].URL(""))
	b.shows("#verdict", "Every probe to 4 peers passes.")
	return nodes, b
}

// TestALossyPort also takes the picture for the docs.
func TestALossyPort(t *testing.T) {
	nodes, b := fleetOfFive(t, 4, "modules: {ping: {test: ping, interval: 100ms}}")
	fillPlots := func() {
		if *pictures != "" {
			time.Sleep(20 * time.Second)
		}
	}
	b.shows("#ports", "mlx5_0/1 is healthy", "mlx5_3/1 is healthy")
	fillPlots()
	b.picture("healthy")

	link, from := nodes[0].Host.Device("mlx5_2").Port(1), time.Now()
	link.SetFaults(standin.In, standin.Faults{DropShare: 0.1})
	b.shows("#verdict", "Port mlx5_2/1 of this host loses", "of its pings inbound")
	b.shows("#ports .failing", "mlx5_2/1 loses")
	rig.Until(t, "four cells with ticks", func() bool { return b.count("td.failing .ticks") == 4 })
	rig.AwaitReport(t, nodes[0].URL(""), "enough loss for a figure", func(r fabric.Report) bool {
		return !slices.ContainsFunc(r.Pairs, func(p fabric.PairReport) bool { return p.Device == "mlx5_2" && p.Pings.Lost < 10 })
	})
	b.shows("td.failing", "% lost")
	fillPlots()
	b.picture("status")

	link.SetFaults(standin.In, standin.Faults{})
	until := time.Now()
	b.shows("#incidents li.past", "gpu001 mlx5_2/1 lost", "inbound", "With gpu002 mlx5_2/1", "ended:")
	i := rig.Report(t, nodes[0].URL("")).Incidents[0]
	b.shows("#incidents li.past", i.Start.UTC().Format(time.TimeOnly)+" to ", i.End.UTC().Format(time.TimeOnly))
	rig.Within(t, "the incident's loss", i.WorstLossRatio, 0.07, 0.13)
	rig.Equal(t, "whether its times are those of the loss", i.Start.After(from.Add(-2*time.Second)) && i.End.Before(until.Add(2*time.Second)), true)
	rig.Equal(t, "the entries", b.count("#incidents li:has(.tag):not(.untested)"), 1)
	b.shows("#verdict", "Every probe to 4 peers passes.")
	b.picture("past")
}

func TestTroubleAtPeers(t *testing.T) {
	nodes, b := fleetOfFive(t, 2, "modules: {ping: {test: ping, interval: 100ms}, slow: {test: ping, interval: 200ms}}")
	entries := func(selector string, want int) {
		t.Helper()
		rig.Eventually(t, func() (bool, string) {
			return b.count("#incidents "+selector) == want, eval[string](b, `document.querySelector("#live").innerText`)
		})
	}
	// The same port fails twice.
	for times := 1; times <= 2; times++ {
		nodes[1].Host.Port().Down()
		b.shows("#verdict", "Port mlx5_0/1 of gpu002 is down.")
		nodes[1].Host.Port().Up()
		entries("li.failing.past", times)
	}
	nodes[2].Host.Device("mlx5_1").Remove()
	b.shows("#verdict", "Port mlx5_1/1 of gpu003 was in use, and has gone from its host.")
	b.shows("td.failing", "port gone")

	// One stopped daemon is one entry, though it has four pairs.
	nodes[3].Kill()
	b.shows("#incidents li.untested:not(.past)", "gpu004 cannot be tested", "refuses connections")
	entries(`li.untested:not(.past):has(a[href*="`+nodes[3].Address+`"])`, 1)
	b.picture("peers")

	if _, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS(`#grid a[href*="`+nodes[4].Address+`"]`))); err != nil {
		t.Fatal(err)
	}
	b.shows("h1", "gpu005")
}
