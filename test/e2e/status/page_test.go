package status_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/internal/web/status"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func serve(t *testing.T, snapshot func() mesh.Snapshot) *httptest.Server {
	server := httptest.NewServer(status.New(snapshot))
	t.Cleanup(server.Close)
	return server
}

// fleet has eight ports with eight peers each, which differ between ports as they do in a large mesh.
func fleet() mesh.Snapshot {
	s, now := mesh.Snapshot{Host: "gpu001", Listed: true, Peers: 511}, time.Now()
	for i := range 8 {
		port := spec.Port{PortID: spec.PortID{Device: fmt.Sprint("mlx5_", i), Number: 1}, State: spec.StateActive, Rail: fmt.Sprint("r", i), Rate: 50e9}
		s.Ports = append(s.Ports, port)
		for j := range 8 {
			name := fmt.Sprintf("gpu%03d", 2+(i*5+j*3)%26)
			pair := mesh.Pair{
				PairID: mesh.PairID{Module: "ping", Port: port.PortID, Peer: name, Target: spec.Target{Host: name, Port: spec.DefaultPort}},
				Spec:   spec.Spec{Test: spec.Ping, Transport: spec.UD}, Interval: time.Second, State: mesh.Passing, Since: now, Updated: now,
			}
			for k := range 60 {
				pair.History = append(pair.History, mesh.Point{Time: now.Add(time.Duration(k-60) * time.Second), Passed: true, RTT: time.Duration(2000 + (k*k*37+j*91)%400)})
			}
			s.Pairs = append(s.Pairs, pair)
		}
	}
	return s
}

func fail(s *mesh.Snapshot, i int, state mesh.State, f *spec.Failure) {
	s.Pairs[i].State, s.Pairs[i].Failure = state, f
	s.Failures = append(s.Failures, mesh.Failure{PairID: s.Pairs[i].PairID, Failure: *f, Count: 3, First: time.Now(), Last: time.Now()})
}

func brokenFleet() mesh.Snapshot {
	s := fleet()
	for i := range 8 {
		fail(&s, 16+i, mesh.Failing, spec.Fail(spec.NoAnswer, spec.SidePath, "Both ends are ready, and nothing arrives."))
		fail(&s, (24+i*5)%64, mesh.Untested, spec.Fail(spec.AgentUnreachable, spec.SidePeer, "Start fabric_exporter there."))
	}
	s.Pairs[0].State, s.Pairs[0].History, s.Pairs[1].State, s.Pairs[1].History, s.Pairs[24].Unreachable = mesh.Waiting, nil, mesh.Skipped, nil, true
	return s
}

func TestSixtyFourPairs(t *testing.T) {
	b := open(t, serve(t, fleet).URL)
	b.shows("#verdict", "Every probe to 26 peers passes.", "64 passing")
	if cells, plots := b.count("td.passing"), b.count("td svg"); cells != 64 || plots != 64 {
		t.Errorf("%d cells and %d plots", cells, plots)
	}
	if eval[bool](b, `(s => s.scrollWidth > s.clientWidth)(document.querySelector("#scroller"))`) {
		t.Error("eight ports do not fit side by side")
	}
	b.picture("fleet")
	b.do(chromedp.EmulateViewport(390, 800))
	b.fits()
	b.picture("phone")
}

// leastContrast is WCAG's ratio for the text that stands out least from its background.
const leastContrast = `(() => {
	const light = (css) => css.match(/[\d.]+/g).slice(0, 3).map(v => ((v / 255 + 0.055) / 1.055) ** 2.4)
		.reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
	const back = (e) => (c => c == "rgba(0, 0, 0, 0)" ? back(e.parentElement) : c)(getComputedStyle(e).backgroundColor);
	return Math.min(...[...document.querySelectorAll("body *")].filter(e => e.checkVisibility() && e.firstChild?.nodeValue?.trim())
		.map(e => light(getComputedStyle(e).color) / light(back(e))).map(r => Math.max(r, 1 / r)));
})()`

func TestItCanBeReadInBothSchemesAndWithoutColour(t *testing.T) {
	b := open(t, serve(t, brokenFleet).URL)
	for scheme, dark := range map[string]bool{"light": false, "dark": true} {
		b.scheme(scheme)
		if red := eval[int](b, `+getComputedStyle(document.body).backgroundColor.match(/\d+/)`); (red < 128) != dark {
			t.Errorf("%s: the background's red is %d", scheme, red)
		}
		if ratio := eval[float64](b, leastContrast); ratio < 4.5 {
			t.Errorf("%s: some text has a contrast of %.1f", scheme, ratio)
		}
	}
	if eval[bool](b, `(s => s.scrollWidth > s.clientWidth)(document.querySelector("#scroller"))`) {
		t.Error("the reasons push some of eight ports out of sight")
	}
	b.shows("td.failing", "✕", "no_answer")
	b.shows("td.untested", "?", "agent_unreachable")
	b.shows("td.passing", "✓", "µs")
	b.shows("#failures", "ping from mlx5_2/1 to", "nothing arrives.", "Start fabric_exporter there.")
	b.picture("fleet-broken")
}

func TestItFollowsTheMeshAndSaysWhenItCannot(t *testing.T) {
	var broken, gone atomic.Bool
	page := status.New(func() mesh.Snapshot {
		if broken.Load() {
			return brokenFleet()
		}
		return fleet()
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if gone.Load() {
			http.Error(w, "Bad Gateway", http.StatusBadGateway)
			return
		}
		page.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	b := open(t, server.URL)
	b.do(chromedp.SendKeys("[name=target]", "half-typ"))
	gone.Store(true)
	b.shows("#stale", "does not answer")
	broken.Store(true)
	gone.Store(false)
	b.shows("#verdict", "Port mlx5_2/1 of this host fails to all 8 of its peers.")
	if typed := eval[string](b, "document.forms[0].target.value"); typed != "half-typ" || b.count("#stale[hidden]") != 1 {
		t.Errorf("after a refresh the form has %q, or the warning stays", typed)
	}
}

func TestHostileNamesStayText(t *testing.T) {
	const name = `"'></title></th><img src=x onerror="hacked=1"><script>hacked=1</script>{{.}}`
	s := brokenFleet()
	s.Host, s.Notices, s.Sources = name, []string{name}, []discovery.Health{{Name: name, Err: errors.New(name)}}
	s.Ports[0].Device, s.Ports[0].Rail = name, name+strings.Repeat("x", 500)
	s.Pairs[0].PairID = mesh.PairID{Module: name, Peer: name, Port: s.Ports[0].PortID, Target: spec.Target{Host: name}, Route: spec.Route{PeerDevice: name}}
	fail(&s, 0, mesh.Failing, spec.Fail(spec.Corrupt, spec.SidePeer, "%s", name+strings.Repeat("y", 500)))
	var served atomic.Int32
	b := open(t, serve(t, func() mesh.Snapshot {
		s := s
		s.Notices = append([]string{fmt.Sprint("Served ", min(2, served.Add(1)))}, s.Notices...)
		return s
	}).URL)
	for _, load := range []string{"Served", "Served 2"} { // as it is sent, and as its script refreshes it
		b.shows("#hints", load)
		for _, selector := range []string{"h1", "#verdict", "#hints", "thead", "tbody th", ".pair", "#failures"} {
			b.shows(selector, name)
		}
		if b.count("img") != 0 || b.count("script") != 1 || eval[bool](b, `"hacked" in window`) {
			t.Error("a name became markup")
		}
		b.fits()
	}
}

func TestThePolicyAllowsNothingFromOutside(t *testing.T) {
	w := httptest.NewRecorder()
	status.New(fleet).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	policy := w.Header().Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") || strings.Contains(policy, "*") || strings.Contains(w.Body.String(), "://") {
		t.Errorf("the policy is %q, or the page names a URL", policy)
	}
}
