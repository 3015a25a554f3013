package web_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/fabric-exporter/fabric_exporter/collector"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlabels"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/internal/web"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

type update func(context.Context, chan<- prometheus.Metric) error

func (u update) Update(ctx context.Context, ch chan<- prometheus.Metric) error { return u(ctx, ch) }

func sending(metrics ...prometheus.Metric) update {
	return func(_ context.Context, ch chan<- prometheus.Metric) error {
		for _, m := range metrics {
			ch <- m
		}
		return nil
	}
}

func gauge(name string) prometheus.Gauge {
	return prometheus.NewGauge(prometheus.GaugeOpts{Name: name, Help: "Help."})
}

func routes(t *testing.T, opts web.Options, collectors map[string]collector.Collector) http.Handler {
	t.Helper()
	cfg, err := config.Parse("config.yml", []byte("defaults: {dscp: 26}\nmodules: {bulk: {test: write_bw, size: 1MiB, qps: 2}}"))
	if err != nil {
		t.Fatal(err)
	}
	process := prometheus.NewRegistry()
	process.MustRegister(gauge("own"))
	opts.Logger, opts.Process, opts.Config = slog.New(slog.DiscardHandler), process, func() *config.Config { return cfg }
	opts.Collectors = collector.NewSet(opts.Logger, collectors)
	opts.Home = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	return web.NewHandler(opts)
}

// get sends a request, with headers as names and values in turn.
func get(ctx context.Context, h http.Handler, target string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func expect(t *testing.T, w *httptest.ResponseRecorder, status int, parts ...string) {
	t.Helper()
	if w.Code != status {
		t.Errorf("status %d, want %d: %s", w.Code, status, w.Body)
	}
	for _, part := range parts {
		if absent, ok := strings.CutPrefix(part, "!"); strings.Contains(w.Body.String(), absent) == ok {
			t.Errorf("want %q, got:\n%s", part, w.Body)
		}
	}
}

func TestCollectChoosesCollectors(t *testing.T) {
	h := routes(t, web.Options{}, map[string]collector.Collector{"a": sending(gauge("from_a")), "b": sending(gauge("from_b"))})
	expect(t, get(t.Context(), h, "/metrics"), 200, "\nown 0", "\nfrom_a 0", "\nfrom_b 0")
	expect(t, get(t.Context(), h, "/metrics?collect[]=a"), 200, "\nown 0", "\nfrom_a 0", "!from_b", `!collector="b"`)
	expect(t, get(t.Context(), h, "/metrics?exclude[]=a"), 200, "!from_a", `fabric_collector_success{collector="b"} 1`)
	expect(t, get(t.Context(), h, "/metrics?collect[]=c"), 400, "choose from a, b")
	expect(t, get(t.Context(), h, "/metrics?exclude[]=c"), 400, "choose from a, b")
	expect(t, get(t.Context(), h, "/metrics?collect[]=a&exclude[]=b"), 400, "choose one")
}

func TestAMetricThatClashesHidesNothingElse(t *testing.T) {
	h := routes(t, web.Options{}, map[string]collector.Collector{"a": sending(gauge("own"), gauge("from_a"))})
	w := get(t.Context(), h, "/metrics")
	if expect(t, w, 200, "\nfrom_a 0"); strings.Count(w.Body.String(), "\nown 0") != 1 {
		t.Errorf("want the series once:\n%s", w.Body)
	}
}

func TestCollectorsEndBeforeTheScrapeDoes(t *testing.T) {
	var left time.Duration
	h := routes(t, web.Options{}, map[string]collector.Collector{"a": update(func(ctx context.Context, _ chan<- prometheus.Metric) error {
		deadline, _ := ctx.Deadline()
		left = time.Until(deadline)
		return nil
	})})
	if get(t.Context(), h, "/metrics", scrapeTimeout, "4"); left <= 0 || left > 3500*time.Millisecond {
		t.Errorf("the collector had %s", left)
	}
}

func TestNativeHistogramsAreNegotiated(t *testing.T) {
	histogram := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "a_seconds", Help: "Help.", Buckets: []float64{1}, NativeHistogramBucketFactor: 1.1})
	histogram.Observe(0.5)
	h := routes(t, web.Options{}, map[string]collector.Collector{"a": sending(histogram)})
	expect(t, get(t.Context(), h, "/metrics"), 200, `a_seconds_bucket{le="1"} 1`)

	format := expfmt.NewFormat(expfmt.TypeProtoDelim)
	var first dto.MetricFamily
	if err := expfmt.NewDecoder(get(t.Context(), h, "/metrics", "Accept", string(format)).Body, format).Decode(&first); err != nil {
		t.Fatal(err)
	}
	if len(first.Metric[0].GetHistogram().GetPositiveSpan()) == 0 {
		t.Errorf("no native buckets in %v", &first)
	}
}

func labelled(t *testing.T, host string, labels map[string]string) discovery.Peer {
	t.Helper()
	set, err := hostlabels.New(labels)
	if err != nil {
		t.Fatal(err)
	}
	return discovery.Peer{Target: spec.Target{Host: host, Port: spec.DefaultPort}, Labels: set}
}

func listOf(t *testing.T, labels map[string]string) *httptest.ResponseRecorder {
	t.Helper()
	peers := []discovery.Peer{labelled(t, "a", labels)}
	return get(t.Context(), routes(t, web.Options{Peers: func() ([]discovery.Peer, error) { return peers, nil }}, nil), "/sd")
}

func TestLabelsGetValidNames(t *testing.T) {
	w := listOf(t, map[string]string{"a-b": "loses", "a_b": "kept", "c.d": "first", "c/d": "second", "7up": "x", "--name--": "y", "Zone": "z", "__meta_a": "m", "Maintenance": "true"})
	expect(t, w, 200, `"labels":{"Zone":"z","__meta_a":"m","a_b":"kept","c_d":"first","label_7up":"x","label___name__":"y"}}`)
}

func TestNoLabelOfTheContractCanBeReplaced(t *testing.T) {
	contract, err := os.ReadFile("../../test/contract/contract.txt")
	if err != nil {
		t.Fatal(err)
	}
	names := map[string]bool{}
	for _, line := range regexp.MustCompile(`(?m)^(?:metric /metrics|record|alert) .*\{(.*)\}`).FindAllSubmatch(contract, -1) {
		for _, name := range regexp.MustCompile(`\w+`).FindAllString(string(line[1]), -1) {
			names[name] = true
		}
	}
	if len(names) < 40 {
		t.Fatalf("the contract has only %v", names)
	}
	const aboutCables = "switch switch_port switch_id cable mtu pfc guid lid vendor part serial lane level mode counter"
	for name := range names {
		if slices.Contains(strings.Fields(aboutCables), name) { // the first release passed these on as they are
			expect(t, listOf(t, map[string]string{name: "x"}), 200, `{"`+name+`":"x"}`)
		} else if !slices.Contains(strings.Fields("rack instance job role version branch revision tags goos goarch goversion"), name) {
			expect(t, listOf(t, map[string]string{name: "x"}), 200, `{"label_`+name+`":"x"}`)
		}
	}
}

func TestAStalledScheduleIsNotHealthy(t *testing.T) {
	h := routes(t, web.Options{Stalled: func() error { return errors.New("no port has been judged") }}, nil)
	expect(t, get(t.Context(), h, "/-/healthy"), 503, "no port has been judged")
}

func TestDiscovery(t *testing.T) {
	var peers []discovery.Peer
	var err error
	h := routes(t, web.Options{Peers: func() ([]discovery.Peer, error) { return peers, err }}, nil)
	expect(t, get(t.Context(), h, "/sd"), 200, "[]")
	peers = []discovery.Peer{labelled(t, "a", map[string]string{"rack": "r1"}), {Target: spec.Target{Host: "::1", Port: 1}}}
	w := get(t.Context(), h, "/sd")
	if expect(t, w, 200, `[{"targets":["a:19879"],"labels":{"rack":"r1"}},{"targets":["[::1]:1"]}]`); w.Header().Get("Content-Type") != "application/json" {
		t.Errorf("Prometheus refuses the type %q", w.Header().Get("Content-Type"))
	}
	err = errors.New("not read yet")
	expect(t, get(t.Context(), h, "/sd"), 503, "not read yet")
}

func TestOtherRoutes(t *testing.T) {
	h := routes(t, web.Options{Stalled: func() error { return nil }}, nil)
	for path, status := range map[string]int{"/": 200, "/-/healthy": 200, "/-/ready": 200, "/config": 200, "/-/reload": 405, "/peer/v1/host": 404, "/nothing": 404} {
		if w := get(t.Context(), h, path); w.Code != status {
			t.Errorf("%s: status %d, want %d", path, w.Code, status)
		}
	}
}

// deadlined notes whether a write was given a deadline.
type deadlined struct {
	*httptest.ResponseRecorder
	set bool
}

func (d *deadlined) SetWriteDeadline(time.Time) error { d.set = true; return nil }

func TestAClientThatDoesNotReadIsTimedOut(t *testing.T) {
	h := routes(t, web.Options{Responder: http.NotFoundHandler()}, nil)
	for _, path := range []string{"/metrics", "/config", "/peer/v1/host"} {
		w := &deadlined{ResponseRecorder: httptest.NewRecorder()}
		if h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil)); !w.set {
			t.Errorf("the reply of %s has no deadline", path)
		}
	}
}
