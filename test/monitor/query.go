package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
)

var client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

func get(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

func decode[T any](ctx context.Context, address string) (value T, err error) {
	body, err := get(ctx, address)
	if err == nil {
		err = json.Unmarshal(body, &value)
	}
	return value, err
}

func query[T any](ctx context.Context, m *Monitor, route string, values url.Values) (T, error) {
	reply, err := decode[struct{ Data struct{ Result T } }](ctx, m.URL()+"/api/v1/"+route+"?"+values.Encode())
	if err != nil {
		err = fmt.Errorf("query %s: %w", values.Get("query"), err)
	}
	return reply.Data.Result, err
}

// Query evaluates an expression now.
func (m *Monitor) Query(ctx context.Context, expr string) (model.Vector, error) {
	return query[model.Vector](ctx, m, "query", url.Values{"query": {expr}})
}

// QueryRange evaluates an expression at each step from a time until now.
func (m *Monitor) QueryRange(ctx context.Context, expr string, from time.Time, step time.Duration) (model.Matrix, error) {
	return query[model.Matrix](ctx, m, "query_range", url.Values{"query": {expr},
		"start": {from.Format(time.RFC3339Nano)}, "end": {time.Now().Format(time.RFC3339Nano)},
		"step": {strconv.FormatFloat(step.Seconds(), 'f', -1, 64)}})
}

// Await returns the first result of an expression that is not empty. Give the context a deadline.
func (m *Monitor) Await(ctx context.Context, expr string) (model.Vector, error) {
	for {
		result, err := m.Query(ctx, expr)
		if err != nil || len(result) > 0 {
			return result, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for %s: %w", expr, ctx.Err())
		case <-time.After(250 * time.Millisecond):
		}
	}
}

var (
	evaluationFailures = regexp.MustCompile(`(?m)^prometheus_rule_evaluation_failures_total\S* [1-9].*`)
	evaluationError    = regexp.MustCompile(`msg="Evaluating rule failed".*`)
)

// CheckRules returns an error if any evaluation of a rule has failed since the start.
func (m *Monitor) CheckRules(ctx context.Context) error {
	own, err := get(ctx, m.URL()+"/metrics")
	if err != nil {
		return err
	}
	if failed := evaluationFailures.Find(own); failed != nil {
		log, err := os.ReadFile(filepath.Join(m.dir, "prometheus.log"))
		return errors.Join(fmt.Errorf("%s: %s", failed, evaluationError.Find(log)), err)
	}
	return nil
}

// Alert is one that fires.
type Alert struct {
	Labels      map[string]string
	Annotations map[string]string
	Status      struct{ InhibitedBy []string }
}

// Name returns the alert's name.
func (a Alert) Name() string { return a.Labels["alertname"] }

// Inhibited reports whether another alert hides this one.
func (a Alert) Inhibited() bool { return len(a.Status.InhibitedBy) > 0 }

// Alerts returns what Alertmanager holds as firing, inhibited or not.
func (m *Monitor) Alerts(ctx context.Context) ([]Alert, error) {
	if m.alertmanager == nil {
		return nil, errors.New("this monitor has no Alertmanager: query ALERTS instead")
	}
	return decode[[]Alert](ctx, m.AlertmanagerURL()+"/api/v2/alerts")
}

// Firing returns the labels of the alerts that Prometheus itself holds as firing. After a restart the series ALERTS lags two evaluations behind.
func (m *Monitor) Firing(ctx context.Context) (firing []map[string]string, err error) {
	reply, err := decode[struct {
		Data struct {
			Alerts []struct {
				Labels map[string]string
				State  string
			}
		}
	}](ctx, m.URL()+"/api/v1/alerts")
	for _, a := range reply.Data.Alerts {
		if a.State == "firing" {
			firing = append(firing, a.Labels)
		}
	}
	return firing, err
}
