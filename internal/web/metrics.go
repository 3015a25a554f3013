package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/fabric-exporter/fabric_exporter/collector"
	"github.com/fabric-exporter/fabric_exporter/internal/lean"
)

// collectTimeout is the longest that a scrape waits for a collector.
const collectTimeout = 5 * time.Second

func (s server) metrics(w http.ResponseWriter, r *http.Request) {
	budget, err := scrapeBudget(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	profile := strings.Join(r.URL.Query()["profile"], ",")
	if profile != "" && profile != "lean" && profile != "full" {
		http.Error(w, fmt.Sprintf("profile: %.64q is unknown: give lean, or full for every series", profile), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), min(budget.Or(collectTimeout), collectTimeout))
	defer cancel()
	chosen, err := s.chosenCollectors(ctx, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.expose(w, r, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		process, processErr := s.Process.Gather()
		collected, collectErr := chosen.Gather()
		all, mergeErr := collector.Merge(process, collected)
		if profile == "lean" {
			all = lean.Filter(all)
		}
		return all, errors.Join(processErr, collectErr, mergeErr)
	}), true)
}

// chosenCollectors reads collect[] and exclude[], which work as in node_exporter.
func (s server) chosenCollectors(ctx context.Context, r *http.Request) (prometheus.Gatherer, error) {
	query, names := r.URL.Query(), s.Collectors.Names()
	collect, exclude := query["collect[]"], query["exclude[]"]
	switch {
	case len(collect) > 0 && len(exclude) > 0:
		return nil, errors.New("choose one of collect[] and exclude[]")
	case len(collect) > 0:
		return s.Collectors.Gatherer(ctx, collect)
	}
	for _, name := range exclude {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("exclude[]: collector %q is unknown or turned off: choose from %s", name, strings.Join(names, ", "))
		}
	}
	return s.Collectors.Gatherer(ctx, slices.DeleteFunc(names, func(name string) bool { return slices.Contains(exclude, name) }))
}
