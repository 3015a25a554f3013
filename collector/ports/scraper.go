package ports

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
)

// scraper is what the three collectors have in common.
type scraper struct {
	opts Options
	fs   sysfs.FS
	host *host.Inventory
	log  *failureLog
}

func newScraper(logger *slog.Logger, opts Options) scraper {
	inventory := opts.Inventory
	if inventory == nil {
		inventory = host.New(opts.Sysfs, opts.Timeout)
	}
	return scraper{opts, inventory.FS(), inventory, &failureLog{logger: logger, seen: map[string]time.Time{}}}
}

// findings is a part of what a read has found.
type findings struct {
	metrics []prometheus.Metric
	failed  sysfs.Failures
}

// send passes on what a read has found, and returns the files that failed. The error says that it is unfinished.
func send(ctx context.Context, read *host.Read[findings], ch chan<- prometheus.Metric) (failed sysfs.Failures, unfinished error) {
	parts, unfinished := read.Wait(ctx)
	for _, part := range parts {
		for _, m := range part.metrics {
			ch <- m
		}
		failed = append(failed, part.failed...)
	}
	return failed, unfinished
}

// outcome is how the read of one device ended.
type outcome struct {
	device   string
	finished bool
}

// eachDevice reads the selected devices side by side and sends their metrics.
func (s scraper) eachDevice(ctx context.Context, ch chan<- prometheus.Metric, what string,
	read func(device string, publish func(findings)),
) ([]outcome, error) {
	devices, failed := s.opts.selectDevices(s.fs)
	errs := []error{s.log.report("RDMA devices", failed, nil)}
	reads := make([]*host.Read[findings], len(devices))
	for i, device := range devices {
		reads[i] = host.Start(s.host, host.Job{Device: device, What: what}, func(publish func(findings)) { read(device, publish) })
	}
	outcomes := make([]outcome, len(devices))
	for i, device := range devices {
		failed, unfinished := send(ctx, reads[i], ch)
		errs = append(errs, s.log.report("device "+label(device), failed, unfinished))
		outcomes[i] = outcome{device, unfinished == nil}
	}
	return outcomes, errors.Join(errs...)
}

// failureLog logs a failure when it first appears, and again only after it has been gone for an hour.
type failureLog struct {
	logger *slog.Logger

	mu   sync.Mutex
	seen map[string]time.Time
}

// report returns the failures as one error, and logs one line if any of them is new.
func (l *failureLog) report(subject string, failed sysfs.Failures, unfinished error) error {
	err := errors.Join(unfinished, failed.Err())
	if err == nil {
		return nil
	}
	keys := make([]string, 0, len(failed)+1)
	for _, f := range failed {
		keys = append(keys, f.Path)
	}
	// A caller that hangs up says nothing about the device.
	if unfinished != nil && !errors.Is(unfinished, context.Canceled) {
		keys = append(keys, subject)
	}
	if l.anyNew(keys) {
		l.logger.Warn("Some statistics cannot be read and are left out", "of", subject, "err", err)
	}
	return fmt.Errorf("%s: %w", subject, err)
}

func (l *failureLog) anyNew(keys []string) (found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(l.seen, func(_ string, last time.Time) bool { return now.Sub(last) > time.Hour })
	for _, key := range keys {
		_, known := l.seen[key]
		found = found || !known
		l.seen[key] = now
	}
	return found
}

// label makes a name fit for a label value, which must be UTF-8. No two file
// names get the same value, because none can start with a slash.
func label(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return "/" + strconv.QuoteToASCII(name)
}

// The label values that reach these have passed through label, or through sysfs, which returns valid text.

func (f *findings) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	f.metrics = append(f.metrics, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...))
}

func (f *findings) counter(desc *prometheus.Desc, value float64, labels ...string) {
	f.metrics = append(f.metrics, prometheus.MustNewConstMetric(desc, prometheus.CounterValue, value, labels...))
}

// known adds a gauge for which 0 stands for unknown.
func (f *findings) known(desc *prometheus.Desc, value float64, labels ...string) {
	if value != 0 {
		f.gauge(desc, value, labels...)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func deviceDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("fabric_device_"+name, help, append([]string{"device"}, labels...), nil)
}

func portDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("fabric_port_"+name, help, append([]string{"device", "port"}, labels...), nil)
}
