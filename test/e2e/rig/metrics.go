package rig

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

var client = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Fetch returns a URL's status and body.
func Fetch(url string) (status int, body string, err error) {
	response, err := client.Get(url)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// Metrics is one scrape.
type Metrics struct {
	Text     string
	families map[string]*dto.MetricFamily
}

// Read reads /metrics or /probe, which must answer 200.
func Read(url string) (Metrics, error) {
	status, body, err := Fetch(url)
	if err != nil || status != http.StatusOK {
		return Metrics{}, errors.Join(err, fmt.Errorf("GET %s: status %d\n%s", url, status, body))
	}
	return Parse(body)
}

// Parse reads the text format.
func Parse(body string) (Metrics, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(body))
	return Metrics{body, families}, err
}

// Scrape is [Read], and ends the test on an error.
func Scrape(t testing.TB, url string) Metrics {
	t.Helper()
	m, err := Read(url)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// Values returns every series of a name that has these labels, each written name=value. A summary gives its median.
func (m Metrics) Values(name string, labels ...string) []float64 {
	var values []float64
	for _, series := range m.families[name].GetMetric() {
		has := map[string]bool{}
		for _, pair := range series.GetLabel() {
			has[pair.GetName()+"="+pair.GetValue()] = true
		}
		matches := true
		for _, label := range labels {
			matches = matches && has[label]
		}
		if !matches {
			continue
		}
		if series.Summary == nil {
			values = append(values, series.GetGauge().GetValue()+series.GetCounter().GetValue()+series.GetUntyped().GetValue())
		}
		for _, q := range series.GetSummary().GetQuantile() {
			if q.GetQuantile() == 0.5 {
				values = append(values, q.GetValue())
			}
		}
	}
	return values
}

// Quantile returns that of the first summary of a name, or NaN.
func (m Metrics) Quantile(name string, quantile float64) float64 {
	for _, series := range m.families[name].GetMetric() {
		for _, q := range series.GetSummary().GetQuantile() {
			if q.GetQuantile() == quantile {
				return q.GetValue()
			}
		}
	}
	return math.NaN()
}

// Labels returns the values that a label has in the series of a name.
func (m Metrics) Labels(name, label string) (values []string) {
	for _, series := range m.families[name].GetMetric() {
		for _, pair := range series.GetLabel() {
			if pair.GetName() == label {
				values = append(values, pair.GetValue())
			}
		}
	}
	return values
}

// Sum adds up [Metrics.Values].
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for _, v := range m.Values(name, labels...) {
		sum += v
	}
	return sum
}

// Is reports whether there is such a series, and all of them have the value.
func (m Metrics) Is(want float64, name string, labels ...string) bool {
	values := m.Values(name, labels...)
	for _, v := range values {
		if v != want {
			return false
		}
	}
	return len(values) > 0
}

// Grep returns the samples whose names start with one of the prefixes, for a failing test's message.
func (m Metrics) Grep(prefixes ...string) string {
	var found strings.Builder
	for line := range strings.Lines(m.Text) {
		for _, prefix := range prefixes {
			if strings.HasPrefix(line, prefix) && !strings.Contains(line, "_bucket{") {
				found.WriteString(line)
			}
		}
	}
	return found.String()
}

// Await scrapes a URL until done, and returns that scrape.
func Await(t testing.TB, url, what string, done func(Metrics) bool) (m Metrics) {
	t.Helper()
	Eventually(t, func() (bool, string) {
		m = Scrape(t, url)
		return done(m), what + "\n" + m.Grep("fabric_probe_", "fabric_peer_", "fabric_port_events", "fabric_exporter_")
	})
	return m
}

// Promtool has "promtool check metrics" judge a scrape.
func (m Metrics) Promtool(t testing.TB) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
	cmd.Stdin = strings.NewReader(m.Text)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool check metrics: %v\n%s", err, output)
	}
}
