package collector_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/collector"
)

type update func(context.Context, chan<- prometheus.Metric) error

func (u update) Update(ctx context.Context, ch chan<- prometheus.Metric) error { return u(ctx, ch) }

func gauge(name, label string) prometheus.Metric {
	return prometheus.MustNewConstMetric(prometheus.NewDesc(name, "Help.", []string{"label"}, nil), prometheus.GaugeValue, 1, label)
}

// then sends one series of the family "shared", and goes on with rest.
func then(label string, rest update) update {
	return func(ctx context.Context, ch chan<- prometheus.Metric) error {
		ch <- gauge("shared", label)
		return rest(ctx, ch)
	}
}

func nothing(context.Context, chan<- prometheus.Metric) error { return nil }

// scrape gives each family's values by their one label.
func scrape(t *testing.T, set *collector.Set, names ...string) map[string]map[string]float64 {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	g, err := set.Gatherer(ctx, names)
	if err != nil {
		t.Fatal(err)
	}
	families, err := g.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]map[string]float64{}
	for _, f := range families {
		got[f.GetName()] = map[string]float64{}
		for _, m := range f.Metric {
			got[f.GetName()][m.Label[0].GetValue()] = m.Gauge.GetValue()
		}
	}
	return got
}

func TestOneBadCollectorHidesNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		set := collector.NewSet(slog.New(slog.NewTextHandler(&log, nil)), map[string]collector.Collector{
			"good":   then("good", nothing),
			"fails":  then("fails", func(context.Context, chan<- prometheus.Metric) error { return errors.New("no") }),
			"panics": then("panics", func(context.Context, chan<- prometheus.Metric) error { panic("oops") }),
			"twice":  then("twice", then("twice", nothing)),
			"nil":    then("nil", func(_ context.Context, ch chan<- prometheus.Metric) error { ch <- nil; return nil }),
			"slow": update(func(ctx context.Context, ch chan<- prometheus.Metric) error {
				<-ctx.Done()
				ch <- gauge("shared", "slow")
				return ctx.Err()
			}),
		})
		for range 2 {
			got := scrape(t, set, set.Names()...)
			if diff := cmp.Diff(map[string]float64{"good": 1, "fails": 0, "panics": 0, "twice": 0, "nil": 0, "slow": 0}, got["fabric_collector_success"]); diff != "" {
				t.Error(diff)
			}
			if len(got["shared"]) != 6 {
				t.Errorf("want a series of each collector, got %v", got["shared"])
			}
		}
		if n := strings.Count(log.String(), "panic: oops"); n != 1 {
			t.Errorf("the panic was logged %d times, want once", n)
		}
	})
}

func TestAStuckCollectorIsCalledOnceAndComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		release := make(chan struct{})
		set := collector.NewSet(slog.New(slog.DiscardHandler), map[string]collector.Collector{
			"good": then("good", nothing),
			"stuck": then("stuck", func(context.Context, chan<- prometheus.Metric) error {
				calls.Add(1)
				<-release
				return nil
			}),
		})
		start := time.Now()
		for range 3 {
			if diff := cmp.Diff(map[string]float64{"good": 1, "stuck": 0}, scrape(t, set, "good", "stuck")["fabric_collector_success"]); diff != "" {
				t.Error(diff)
			}
		}
		if took := time.Since(start); calls.Load() != 1 || took != 1100*time.Millisecond {
			t.Errorf("three scrapes made %d calls in %s", calls.Load(), took)
		}
		close(release)
		synctest.Wait()
		if diff := cmp.Diff(map[string]float64{"stuck": 1}, scrape(t, set, "stuck", "stuck")["fabric_collector_success"]); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAnUnknownNameListsTheChoices(t *testing.T) {
	set := collector.NewSet(slog.New(slog.DiscardHandler), map[string]collector.Collector{"b": update(nothing), "a": update(nothing)})
	if _, err := set.Gatherer(t.Context(), []string{"c"}); err == nil || !strings.Contains(err.Error(), "choose from a, b") {
		t.Errorf("got %v", err)
	}
}
