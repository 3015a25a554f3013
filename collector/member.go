package collector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// grace is how long a scrape waits, after its context has ended, for collectors to send what they have.
const grace = 100 * time.Millisecond

var errStuck = errors.New("an earlier call to it has not returned, so it is left out until that one does")

// member guards a scrape against one collector.
type member struct {
	collector Collector
	logger    *slog.Logger
	overdue   atomic.Int32 // calls that outlived their scrape; while there is one, no other starts
	failing   atomic.Bool  // a lasting fault is logged once
}

// outcome parts a collector's own error, which it has logged, from a fault that it could not report.
type outcome struct{ err, fault error }

func (m *member) gather(ctx context.Context) (families []*dto.MetricFamily, ok bool) {
	metrics, out := m.update(ctx)
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics)
	families, invalid := registry.Gather()
	fault := errors.Join(out.fault, invalid)
	if wasFailing := m.failing.Swap(fault != nil); fault != nil && !wasFailing {
		m.logger.Error("Collector failed", "err", fault)
	}
	return families, out.err == nil && fault == nil
}

func (m *member) update(ctx context.Context) (fixed, outcome) {
	if m.overdue.Load() > 0 {
		return nil, outcome{fault: errStuck}
	}
	const batch = 256
	ch := make(chan prometheus.Metric, batch)
	var out outcome // belongs to the goroutine until ch is closed
	go func() {
		defer close(ch)
		defer func() {
			if p := recover(); p != nil {
				out.fault = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
			}
		}()
		out.err = m.collector.Update(ctx, ch)
	}()

	var metrics fixed
	var late <-chan time.Time
	ended := ctx.Done()
	for {
		select {
		case metric, open := <-ch:
			if !open {
				return metrics, out
			}
			if metric == nil {
				metric = prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(errors.New("a nil metric")), nil)
			}
			metrics = append(metrics, metric)
		case <-ended:
			ended, late = nil, time.After(grace)
		case <-late:
			m.overdue.Add(1)
			go func() {
				for range ch { //nolint:revive // Draining lets the collector finish.
				}
				m.overdue.Add(-1)
			}()
			return metrics, outcome{fault: errStuck}
		}
	}
}

// fixed hands metrics that were already collected to a registry, which checks and sorts them.
type fixed []prometheus.Metric

func (fixed) Describe(chan<- *prometheus.Desc) {}

func (f fixed) Collect(ch chan<- prometheus.Metric) {
	for _, metric := range f {
		ch <- metric
	}
}
