package ports

import (
	"bytes"
	"context"
	"flag"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"
	"go.uber.org/goleak"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
)

var (
	update = flag.Bool("update", false, "rewrite the golden scrapes")
	quiet  = slog.New(slog.DiscardHandler)
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type updater interface {
	Update(context.Context, chan<- prometheus.Metric) error
}

type unchecked func(chan<- prometheus.Metric)

func (unchecked) Describe(chan<- *prometheus.Desc)      {}
func (u unchecked) Collect(ch chan<- prometheus.Metric) { u(ch) }

type scraped struct {
	t      *testing.T
	text   string
	values map[string]float64 // by series, as the text format spells it
	err    error
}

// scrape fails the test on anything that a registry or promlint refuses.
func scrape(t *testing.T, c updater) scraped {
	t.Helper()
	s := scraped{t: t}
	registry := prometheus.NewRegistry()
	registry.MustRegister(unchecked(func(ch chan<- prometheus.Metric) { s.err = c.Update(t.Context(), ch) }))
	families, err := registry.Gather()
	problems, lintErr := promlint.NewWithMetricFamilies(families).Lint()
	if err != nil || lintErr != nil || len(problems) > 0 {
		t.Fatal(err, lintErr, problems)
	}
	var out strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&out, family); err != nil {
			t.Fatal(err)
		}
	}
	s.text, s.values = out.String(), parseSeries(t, out.String())
	return s
}

func parseSeries(tb testing.TB, text string) map[string]float64 {
	values := map[string]float64{}
	for line := range strings.Lines(text) {
		if space := strings.LastIndexByte(line, ' '); line[0] != '#' && space > 0 {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			if err != nil {
				tb.Fatal(err)
			}
			values[line[:space]] = value
		}
	}
	return values
}

// series spells a metric of a device's first port.
func series(name, device string, stat ...string) string {
	labels := `{device="` + device + `",port="1"`
	for _, s := range stat {
		labels += `,stat="` + s + `"`
	}
	return "fabric_port_" + name + labels + "}"
}

func (s scraped) has(series string, want float64) {
	s.t.Helper()
	if got, ok := s.values[series]; !ok || got != want {
		s.t.Errorf("%s: got %g (present: %t), want %g", series, got, ok, want)
	}
}

func (s scraped) lacks(parts ...string) {
	s.t.Helper()
	for series := range s.values {
		for _, part := range parts {
			if strings.Contains(series, part) {
				s.t.Errorf("%s should be absent", series)
			}
		}
	}
}

func (s scraped) succeeded() scraped {
	s.t.Helper()
	if s.err != nil {
		s.t.Error(s.err)
	}
	return s
}

func (s scraped) matches(golden string) {
	s.t.Helper()
	if *update {
		if err := os.WriteFile(golden, []byte(s.text), 0o644); err != nil {
			s.t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if diff := cmp.Diff(string(want), s.text); diff != "" || err != nil {
		s.t.Errorf("%s: %v (-want +got; -update rewrites it):\n%s", golden, err, diff)
	}
}

func vendors(t *testing.T) sysfstest.Tree {
	listing, err := os.ReadFile("testdata/vendors.tree")
	if err != nil {
		t.Fatal(err)
	}
	return sysfstest.New(t, string(listing))
}

// healthy lists a small device that works.
func healthy(device string) string {
	return "[class/infiniband/" + device + `/ports/1]
		state = 4: ACTIVE
		rate = 100 Gb/sec (4X EDR)
		counters/port_rcv_data = 10
		counters/port_xmit_data = 20
		counters/symbol_error = 3
	`
}

func portFile(device, name string) string { return "class/infiniband/" + device + "/ports/1/" + name }

// recorded returns a logger and a count of its lines.
func recorded() (*slog.Logger, func() int) {
	var log bytes.Buffer
	return slog.New(slog.NewTextHandler(&log, nil)), func() int { return bytes.Count(log.Bytes(), []byte("\n")) }
}
