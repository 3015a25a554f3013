// Package collector runs the exporter's collectors side by side, so that one that fails, hangs or
// panics hides none of the others. The collectors themselves are in the packages below it.
package collector

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// Collector is one source of metrics.
type Collector interface {
	// Update sends all that it could read, and returns an error if anything failed. It logs its own
	// failures, returns when ctx ends, and is safe for concurrent use.
	Update(ctx context.Context, ch chan<- prometheus.Metric) error
}

// Set is a fixed group of named collectors.
type Set struct {
	members map[string]*member
}

// NewSet returns the set of the given collectors.
func NewSet(logger *slog.Logger, collectors map[string]Collector) *Set {
	s := &Set{members: map[string]*member{}}
	for name, c := range collectors {
		s.members[name] = &member{collector: c, logger: logger.With("collector", name)}
	}
	return s
}

// Names lists the collectors in order.
func (s *Set) Names() []string { return slices.Sorted(maps.Keys(s.members)) }

// Gatherer returns one scrape of the named collectors, which ends soon after ctx does. What goes wrong
// inside a collector shows in fabric_collector_success. The error is for a name that the set lacks.
func (s *Set) Gatherer(ctx context.Context, names []string) (prometheus.Gatherer, error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for _, name := range names {
		if s.members[name] == nil {
			return nil, fmt.Errorf("collector %q is unknown or turned off: choose from %s", name, strings.Join(s.Names(), ", "))
		}
	}
	return prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return s.gather(ctx, names) }), nil
}

func (s *Set) gather(ctx context.Context, names []string) ([]*dto.MetricFamily, error) {
	success := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "fabric_collector_success", Help: "Whether the collector read everything that it tried to."}, []string{"collector"})
	duration := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "fabric_collector_duration_seconds", Help: "How long the collector took."}, []string{"collector"})
	health := prometheus.NewRegistry()
	health.MustRegister(success, duration)

	parts := make([][]*dto.MetricFamily, len(names))
	var wg sync.WaitGroup
	for i, name := range names {
		wg.Go(func() {
			start := time.Now()
			families, ok := s.members[name].gather(ctx)
			parts[i] = families
			duration.WithLabelValues(name).Set(time.Since(start).Seconds())
			if gauge := success.WithLabelValues(name); ok {
				gauge.Set(1)
			}
		})
	}
	wg.Wait()
	own, err := health.Gather()
	if err != nil {
		return nil, err
	}
	return Merge(append(parts, own)...)
}

// Merge joins what several registries gathered. Each has checked its own families, so only those
// that share a name are checked again. A series that conflicts is left out and reported.
func Merge(parts ...[]*dto.MetricFamily) ([]*dto.MetricFamily, error) {
	all := slices.Concat(parts...)
	count := map[string]int{}
	for _, family := range all {
		count[family.GetName()]++
	}
	var alone []*dto.MetricFamily
	var shared prometheus.Gatherers
	for _, family := range all {
		if count[family.GetName()] == 1 {
			alone = append(alone, family)
			continue
		}
		shared = append(shared, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return []*dto.MetricFamily{family}, nil }))
	}
	joined, err := shared.Gather()
	all = append(alone, joined...)
	slices.SortFunc(all, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	return all, err
}
