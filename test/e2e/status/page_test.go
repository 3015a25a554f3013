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

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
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
	now := time.Now()
	s := mesh.Snapshot{Report: fabric.Report{Host: "gpu001", Time: now}, Listed: true, Peers: 511}
	for i := range 8 {
		port := fabric.PortVerdict{Device: fmt.Sprint("mlx5_", i), Port: 1, Healthy: new(true), Rail: fmt.Sprint("r", i), Fault: fabric.Fault{Rate: 50e9}}
		s.Report.Ports = append(s.Report.Ports, port)
		for j := range 8 {
			name := fmt.Sprintf("gpu%03d", 2+(i*5+j*3)%26)
			pair := fabric.Pair{
				Module: "ping", Port: port.ID(), Peer: name, Target: spec.Target{Host: name, Port: spec.DefaultPort},
				Spec: spec.Spec{Test: spec.Ping, Transport: spec.UD}, Interval: time.Second, State: fabric.Passing, Since: now, Updated: now,
			}
			for k := range 60 {
				pair.History = append(pair.History, fabric.Point{Time: now.Add(time.Duration(k-60) * time.Second), Passed: true, RTT: time.Duration(2000 + (k*k*37+j*91)%400)})
			}
			s.Pairs = append(s.Pairs, pair)
		}
	}
	return s
}

func brokenFleet() mesh.Snapshot {
	s := fleet()
	for i := range 8 {
		silent, stopped := &s.Pairs[16+i], &s.Pairs[(24+i*5)%64]
		silent.State, silent.Failure = fabric.Failing, spec.Fail(spec.NoAnswer, spec.SidePath, "Both ends are ready, and nothing arrives.")
		stopped.State, stopped.Failure = fabric.Untested, spec.Fail(spec.AgentUnreachable, spec.SidePeer, "Start fabric_exporter there.")
	}
	s.Pairs[0].State, s.Pairs[0].History, s.Pairs[1].State, s.Pairs[1].History, s.Pairs[24].Unreachable = fabric.Waiting, nil, fabric.Skipped, nil, true
	r, since := &s.Report, s.Report.Time.Add(-time.Minute)
	v := &r.Ports[2]
	v.Healthy, v.Cause, v.Direction, v.Since = new(false), fabric.NoAnswer, fabric.In, since
	r.Incidents = []fabric.Incident{{Endpoint: fabric.EndpointAt(r.Host, v.ID()), Subject: fabric.OwnPort, Fault: v.Fault, Start: since}}
	r.Outages = []fabric.Incident{{
		Endpoint: fabric.Endpoint{Host: "gpu017"}, Subject: fabric.Exporter, Fault: fabric.Fault{Reason: spec.AgentUnreachable},
		Start: since.Add(-time.Hour), End: since, Advice: "Start fabric_exporter there.",
	}}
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
	b.shows("#incidents", "gpu001 mlx5_2/1 is silent inbound", "gpu017 could not be tested", "Start fabric_exporter there.")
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
	b.shows("#verdict", "Port mlx5_2/1 of this host is silent inbound")
	if typed := eval[string](b, "document.forms[0].target.value"); typed != "half-typ" || b.count("#stale[hidden]") != 1 {
		t.Errorf("after a refresh the form has %q, or the warning stays", typed)
	}
}

func TestASelectionPausesThePageAndHidesNoFault(t *testing.T) {
	var broken atomic.Bool
	b := open(t, serve(t, func() mesh.Snapshot {
		if broken.Load() {
			return brokenFleet()
		}
		return fleet()
	}).URL)
	eval[int](b, `getSelection().selectAllChildren(document.querySelector("#verdict h2")), 0`)
	b.shows("#paused", "Updates are paused")
	if selected := eval[string](b, "getSelection().toString()"); !strings.HasPrefix(selected, "Every probe") {
		t.Errorf("the selection is now %q", selected)
	}
	broken.Store(true)
	b.shows("#verdict.failing", "mlx5_2/1 of this host is silent")
	if b.count("#paused[hidden]") != 1 {
		t.Error("it still says that it is paused")
	}
}

func TestADeadPeersPlotEndsLongBeforeNow(t *testing.T) {
	s := fleet()
	dead := &s.Pairs[0]
	dead.State, dead.Failure = fabric.Untested, spec.Fail(spec.AgentUnreachable, spec.SidePeer, "It refuses.")
	for i := range dead.History {
		dead.History[i].Time = dead.History[i].Time.Add(-5 * time.Minute)
	}
	b := open(t, serve(t, func() mesh.Snapshot { return s }).URL)
	reach := func(cell string) float64 {
		return eval[float64](b, fmt.Sprintf(`(r => (r.x + r.width) / 120)(document.querySelector(%q).getBBox())`, cell+" path"))
	}
	if dead, live := reach("td.untested"), reach("td.passing"); dead > 0.2 || live < 0.95 {
		t.Errorf("the dead peer's line spans %.2f of its plot, and a live one's %.2f", dead, live)
	}
}

func TestOddFiguresStandOut(t *testing.T) {
	s := fleet()
	s.Pairs[9].History[59].RTT = 21 * time.Microsecond
	s.Report.Ports[5].Rate = 25e9
	for i := range 8 {
		bulk := s.Pairs[8*i]
		bulk.Module, bulk.Spec.Test, bulk.History = "write_bw", spec.WriteBW, []fabric.Point{{Passed: true, BytesPerSecond: 49e9}}
		if i == 3 {
			bulk.History[0].BytesPerSecond = 24e9
		}
		s.Pairs = append(s.Pairs, bulk)
	}
	b := open(t, serve(t, func() mesh.Snapshot { return s }).URL)
	b.shows("#grid mark", "21.0 µs", "200 Gbit/s", "192 Gbit/s")
	if marks, ratio := b.count("#grid mark"), eval[float64](b, leastContrast); marks != 3 || ratio < 4.5 {
		t.Errorf("%d figures stand out, and the least contrast is %.1f", marks, ratio)
	}
	b.picture("odd")
}

func TestEachTestStartsWithItsDefaultTransport(t *testing.T) {
	b := open(t, serve(t, fleet).URL)
	for _, step := range [][2]string{{"stress", "rds false"}, {"send_lat", "rc true"}, {"ping", "ud true"}} {
		got := eval[string](b, fmt.Sprintf(`(f => {
			f.test.value = %q;
			f.test.dispatchEvent(new Event("change"));
			return f.transport.value + " " + !document.querySelector("#port").disabled;
		})(document.forms[0])`, step[0]))
		if got != step[1] {
			t.Errorf("%s: the transport, and whether a port can be chosen, are %s", step[0], got)
		}
	}
}

func TestHostileNamesStayText(t *testing.T) {
	const name = `"'></title></th><img src=x onerror="hacked=1"><script>hacked=1</script>{{.}}`
	s := brokenFleet()
	s.Report.Host, s.Sources = name, []discovery.Health{{Name: name, Err: errors.New(name)}}
	port, pair, incident := &s.Report.Ports[2], &s.Pairs[16], &s.Report.Incidents[0]
	port.Device, port.Rail = name, name+strings.Repeat("x", 500)
	pair.Module, pair.Peer, pair.Port, pair.Target, pair.Ends.PeerPort.Device = name, name, port.ID(), spec.Target{Host: name}, name
	incident.Host, incident.Device, incident.Advice = name, name, name+strings.Repeat("y", 500)
	var served atomic.Int32
	b := open(t, serve(t, func() mesh.Snapshot {
		s := s
		s.Notices = []mesh.Notice{{Advice: fmt.Sprint("Served ", min(2, served.Add(1)), name)}}
		return s
	}).URL)
	for _, load := range []string{"Served", "Served 2"} { // as it is sent, and as its script refreshes it
		b.shows("#hints", load)
		for _, selector := range []string{"h1", "#verdict", "#hints", "thead", "tbody th", ".pair", "#ports", "#incidents"} {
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
