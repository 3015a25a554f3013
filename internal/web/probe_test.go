package web_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/web"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

const scrapeTimeout = "X-Prometheus-Scrape-Timeout-Seconds"

type fakeProber struct {
	failure  *spec.Failure
	unjudged string
	logLines int
	ran      []probe.Request
}

func (*fakeProber) Check(s spec.Spec) error {
	if s.Duration.Value > time.Minute {
		return &spec.OptionError{Option: "duration", Problem: "over limits.max_duration"}
	}
	if s.Timeout.Set && s.Duration.Value >= s.Timeout.Value*4/5 {
		return &spec.OptionError{Option: "duration", Problem: "no time to close in " + s.Timeout.Value.String()}
	}
	return nil
}

func (*fakeProber) Timeout(s spec.Spec) time.Duration {
	return s.Timeout.Or(s.Duration.Or(spec.DefaultDuration) + spec.TimeoutMargin)
}

func (p *fakeProber) Run(_ context.Context, r probe.Request) spec.Result {
	p.ran = append(p.ran, r)
	for range p.logLines {
		r.Logger.Debug("Chose a port")
	}
	return spec.Result{Spec: r.Spec, Target: r.Target, Failure: p.failure, Unjudged: p.unjudged}
}

func TestParametersGoOverTheModuleAndTheDefaults(t *testing.T) {
	p := &fakeProber{}
	expect(t, get(t.Context(), routes(t, web.Options{Prober: p}, nil), "/probe?target=B:1&module=bulk&size=4k&min_bandwidth=90%25"), 200, "probe_success 1")
	want := spec.Values{"test": "write_bw", "transport": "rc", "size": "4KiB", "qps": "2", "dscp": "26", "min_bandwidth": "90%"}
	if diff := cmp.Diff(want, p.ran[0].Spec.Values()); diff != "" || p.ran[0].Origin != probe.FromHTTP || p.ran[0].Target.String() != "b:1" {
		t.Errorf("%+v\n%s", p.ran[0], diff)
	}
}

func TestBadRequests(t *testing.T) {
	p := &fakeProber{}
	h := routes(t, web.Options{Prober: p}, nil)
	for query, want := range map[string]string{
		"":                                    "target is missing",
		"target=http://b":                     "write host, host:port",
		"target=a&target=b":                   "target is given 2 times",
		"target=b&size=8&size=8":              "size is given 2 times",
		"taregt=b":                            "(did you mean target?): choose from target, module, debug, format, test",
		"target=b&module=bluk":                "the configuration has [bulk]",
		"target=b&module=write_bv":            "(did you mean write_bw?)",
		"target=b&format=yaml":                "give json",
		"target=b&test=nope":                  "choose send_lat",
		"target=b&test=read_lat&transport=ud": "choose rc or rds",
		"target=b&tasks=2":                    "tasks: it does not apply",
		"target=b&module=bulk&test=read_lat":  "qps: it does not apply",
		"target=b&size=":                      "not a size",
		"target=b&duration=5":                 "has no unit",
		"target=b&duration=1h":                "max_duration",
		"target=b&debug=perhaps":              "neither true nor false",
		"target=b&min_bandwidth=90%":          "write % as %25",
	} {
		expect(t, get(t.Context(), h, "/probe?"+query), 400, want)
	}
	for _, timeout := range []string{"soon", "0", "-1", "NaN"} {
		expect(t, get(t.Context(), h, "/probe?target=b", scrapeTimeout, timeout), 400, "not a number of seconds")
	}
	expect(t, get(t.Context(), h, "/probe?target=b", scrapeTimeout, "0.1"), 400, "leaves no time")
	expect(t, get(t.Context(), h, "/probe?target=b&duration=9s", scrapeTimeout, "10"), 400, "no time to close in 9.5s", "raise scrape_timeout")
	if len(p.ran) > 0 {
		t.Errorf("these ran: %+v", p.ran)
	}
}

func TestTheTimeoutIsCutToFitTheScrape(t *testing.T) {
	for _, c := range []struct {
		query, scrape string
		want          time.Duration
	}{
		{"", "", 5100 * time.Millisecond},
		{"", "10", 5100 * time.Millisecond},
		{"", "1e300", 5100 * time.Millisecond},
		{"", "3", 2500 * time.Millisecond},
		{"", "1", 750 * time.Millisecond},
		{"", "0.4", 250 * time.Millisecond},
		{"&timeout=1s", "10", time.Second},
		{"&timeout=1m&duration=7s", "10", 9500 * time.Millisecond},
	} {
		p := &fakeProber{}
		expect(t, get(t.Context(), routes(t, web.Options{Prober: p}, nil), "/probe?target=b"+c.query, scrapeTimeout, c.scrape), 200)
		if got := p.Timeout(p.ran[0].Spec); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestOnlyThisHostsRefusalIsForbidden(t *testing.T) {
	p := &fakeProber{failure: spec.Fail(spec.Denied, spec.SideLocal, "Add it to allow.")}
	h := routes(t, web.Options{Prober: p}, nil)
	expect(t, get(t.Context(), h, "/probe?target=b"), 403, "Add it to allow.")
	expect(t, get(t.Context(), h, "/probe?target=b&debug=true"), 403, "Add it to allow.")
	p.failure.Side = spec.SidePeer
	expect(t, get(t.Context(), h, "/probe?target=b"), 200, `probe_failure_info{reason="denied",side="peer"} 1`, "!Add it")
	p.failure = nil
	expect(t, get(t.Context(), h, "/probe?target=b"), 200, "!probe_failure_info")
}

func TestDebugExplains(t *testing.T) {
	p := &fakeProber{failure: spec.Fail(spec.NoAnswer, spec.SidePath, "Look at the switches."), logLines: 10000}
	expect(t, get(t.Context(), routes(t, web.Options{Prober: p}, nil), "/probe?target=b&debug=true"), 200,
		"failed: no_answer (path). That is a fault of the fabric.\nLook at the switches.", "dscp: 26", "Chose a port", "more lines)", "probe_fabric_fault 1")
}

func TestAProbeThatWasCutShortGivesNoVerdict(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	p := &fakeProber{failure: spec.Fail(spec.NoAnswer, spec.SidePath, "Cut short.")}
	expect(t, get(ctx, routes(t, web.Options{Prober: p}, nil), "/probe?target=b"), 503, "!probe_success")
}

// Hundreds of compressors at once would starve the probes that are still running.
func TestOnlyMetricsAreCompressed(t *testing.T) {
	h := routes(t, web.Options{Prober: &fakeProber{}}, nil)
	for path, want := range map[string]string{"/probe?target=b": "", "/metrics": "gzip"} {
		if got := get(t.Context(), h, path, "Accept-Encoding", "gzip").Header().Get("Content-Encoding"); got != want {
			t.Errorf("%s is encoded as %q, want %q", path, got, want)
		}
	}
}

func TestATestsNameIsAModule(t *testing.T) {
	p := &fakeProber{}
	expect(t, get(t.Context(), routes(t, web.Options{Prober: p}, nil), "/probe?target=b&module=send_bw"), 200, "probe_success 1")
	if diff := cmp.Diff(spec.Values{"test": "send_bw", "transport": "rc", "dscp": "26"}, p.ran[0].Spec.Values()); diff != "" {
		t.Error(diff)
	}
}

func TestWhatWasNotJudgedIsNotSaidToPass(t *testing.T) {
	h := routes(t, web.Options{Prober: &fakeProber{unjudged: "Too short."}}, nil)
	expect(t, get(t.Context(), h, "/probe?target=b&debug=true"), 200, "has no verdict.\nNot judged: Too short.", "!b passed")
}

func TestTheResultAsJSON(t *testing.T) {
	p := &fakeProber{}
	h := routes(t, web.Options{Prober: p}, nil)
	expect(t, get(t.Context(), h, "/probe?target=b&format=json"), 200, `{"target":"b","success":true,`, "!explanation")

	p.failure, p.logLines = spec.Fail(spec.Denied, spec.SideLocal, "Add it to allow."), 1
	w := get(t.Context(), h, "/probe?target=b&format=json&debug=true")
	if got := rig.Results(t, w.Body.String())[0]; w.Code != 403 || w.Header().Get("Content-Type") != "application/json" ||
		got.Reason != "denied" || got.Advice != "Add it to allow." || !strings.Contains(got.Explanation, "Chose a port") {
		t.Errorf("status %d: %s", w.Code, w.Body)
	}
}
