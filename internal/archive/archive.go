// Package archive rebuilds the daemons' reports on a past span of time from the series that Prometheus has stored. The lean profile has all that it reads.
package archive

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	promconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/model"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// margin is read on both sides of a span, for the scrapes just outside it, and for faults that were named after its end.
	margin = 3 * time.Minute
	// mostSamples bounds one query of a series that every host has, at the shipped interval of 15 s.
	mostSamples, usualInterval = 300_000, 15 * time.Second
	mostHostsInQuery           = 100
	queryTimeout               = 2 * time.Minute
)

// Prometheus is any store that speaks its query language.
type Prometheus struct {
	api  v1.API
	name string // its URL, without a password
}

// Open takes the store's base URL, and a file in the format of Prometheus's http_config, or "".
func Open(address, httpConfigFile string) (*Prometheus, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return nil, fmt.Errorf("give a URL such as http://prometheus:9090")
	}
	settings := &promconfig.DefaultHTTPClientConfig
	if httpConfigFile != "" {
		if settings, _, err = promconfig.LoadHTTPConfigFile(httpConfigFile); err != nil {
			return nil, fmt.Errorf("%s: %w", httpConfigFile, err)
		}
	}
	calls, err := promconfig.NewClientFromConfig(*settings, "prometheus", promconfig.WithKeepAlivesDisabled())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", httpConfigFile, err)
	}
	client, err := api.NewClient(api.Config{Address: address, Client: calls})
	return &Prometheus{v1.NewAPI(client), base.Redacted()}, err
}

// window is the time that the queries cover.
type window struct {
	*Prometheus
	end    time.Time
	length model.Duration
}

// query takes an expression in which $range stands for the window.
func query[T model.Value](ctx context.Context, w window, expr string) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	value, _, _, err := w.api.Query(ctx, strings.ReplaceAll(expr, "$range", w.length.String()), w.end)
	if err != nil {
		return result, fmt.Errorf("query %s: %w", w.name, err)
	}
	result, ok := value.(T)
	if !ok {
		return result, fmt.Errorf("query %s: its answer is of another kind than Prometheus's", w.name)
	}
	return result, nil
}

// Reports is that of [hostset.Archive].
func (p *Prometheus) Reports(ctx context.Context, targets []spec.Target, span fabric.Span) ([]*fabric.Report, map[fabric.Endpoint]bool, error) {
	now := time.Now()
	w := window{Prometheus: p, end: slices.MinFunc([]time.Time{span.To.Add(margin), now}, time.Time.Compare)}
	w.length = model.Duration(max(w.end.Sub(span.From), 0).Round(time.Second) + margin)
	known, err := query[model.Vector](ctx, w, `max by (instance, peer) (last_over_time(fabric_host_info[$range]))`)
	if err != nil {
		return nil, nil, err
	}
	hosts, records := identify(targets, known)
	atOnce := min(max(mostSamples/int(time.Duration(w.length)/usualInterval), 1), mostHostsInQuery)
	for batch := range slices.Chunk(records, atOnce) {
		if err := w.read(ctx, batch); err != nil {
			return nil, nil, err
		}
	}
	reports := make([]*fabric.Report, len(targets))
	for i, h := range hosts {
		if h != nil {
			reports[i] = h.report(w.end.Add(-time.Duration(w.length)), w.end, w.end.Equal(now))
		}
	}
	byLinks, err := query[model.Vector](ctx, w, `max by (peer, device, port) (last_over_time(fabric_fleet_port_explained[$range]))`)
	explained := map[fabric.Endpoint]bool{}
	for _, s := range byLinks {
		explained[endpoint(s.Metric, "peer", "device", "port")] = true
	}
	return reports, explained, err
}

// identify finds each target by its own name, or by the address at which it is scraped. It returns a record or nil for each, and then each record once.
func identify(targets []spec.Target, known model.Vector) (hosts, distinct []*record) {
	byName, index := map[string]*record{}, map[string]*record{}
	for _, s := range known {
		name, instance := string(s.Metric["peer"]), string(s.Metric["instance"])
		if byName[name] == nil {
			byName[name] = &record{name: name, series: map[string][]*model.SampleStream{}}
		}
		r := byName[name]
		r.instances = append(r.instances, instance)
		if scraped, err := spec.ParseTarget(instance); err == nil {
			index[scraped.String()] = r
		}
	}
	for name, r := range byName {
		if short, _, _ := strings.Cut(strings.ToLower(name), "."); index[short] == nil {
			index[short] = r
		}
	}
	for name, r := range byName {
		index[strings.ToLower(name)] = r
	}
	for _, t := range targets {
		r := index[t.String()]
		if short, _, _ := strings.Cut(t.Host, "."); r == nil && index[short] != nil && fabric.SameHost(index[short].name, t.Host) {
			r = index[short]
		}
		if r != nil && !r.wanted {
			r.wanted, distinct = true, append(distinct, r)
		}
		hosts = append(hosts, r)
	}
	return hosts, distinct
}

// read fetches the raw samples of some hosts. All series but the first exist only during trouble.
func (w window) read(ctx context.Context, batch []*record) error {
	byInstance := map[string]*record{}
	var patterns []string
	for _, r := range batch {
		for _, instance := range r.instances {
			byInstance[instance], patterns = r, append(patterns, regexp.QuoteMeta(instance))
		}
	}
	hosts := "instance=~" + strconv.Quote(strings.Join(patterns, "|"))
	fetch := func(selector string) error {
		streams, err := query[model.Matrix](ctx, w, "{"+selector+"}[$range]")
		for _, s := range streams {
			if r, name := byInstance[string(s.Metric["instance"])], string(s.Metric[model.MetricNameLabel]); r != nil && len(s.Values) > 0 {
				r.series[name] = append(r.series[name], s)
			}
		}
		return err
	}
	if err := fetch(`__name__=~"` + strings.Join(rawSeries, "|") + `",` + hosts); err != nil {
		return err
	}
	// A fault between two scrapes shows only in a count, and a restart between two only in the time of the start.
	for _, name := range []string{incidentCount, startTime} {
		changed, err := query[model.Vector](ctx, w, fmt.Sprintf(`max_over_time(%[1]s{%[2]s}[$range]) != min_over_time(%[1]s{%[2]s}[$range])`, name, hosts))
		if err != nil {
			return err
		}
		var some []string
		for _, s := range changed {
			some = append(some, regexp.QuoteMeta(string(s.Metric["instance"])))
		}
		if some == nil {
			continue
		}
		if err := fetch(fmt.Sprintf(`__name__=%q,instance=~%q`, name, strings.Join(some, "|"))); err != nil {
			return err
		}
	}
	return nil
}
