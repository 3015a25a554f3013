package ports

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
)

// slowHost has devices a, b and c. Its Rail option runs inside each device's read, and so can play slow firmware.
func slowHost(t *testing.T, logger *slog.Logger, inRead func(device string)) *Collector {
	tree := sysfstest.New(t, healthy("a")+healthy("b")+healthy("c"))
	return New(logger, Options{Sysfs: tree.Root, Rail: func(device string, _ int) string { inRead(device); return "" }})
}

func TestSlowDevicesAreReadSideBySideAndShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		c := slowHost(t, quiet, func(string) { reads.Add(1); time.Sleep(2 * time.Second) })
		start := time.Now()
		var scrapes sync.WaitGroup
		for range 10 {
			scrapes.Go(func() { scrape(t, c).succeeded().has(series("receive_bytes_total", "c"), 40) })
		}
		scrapes.Wait()
		if took := time.Since(start); took != 2*time.Second || reads.Load() != 3 {
			t.Errorf("took %s and %d reads", took, reads.Load())
		}
	})
}

func TestStuckDeviceCostsOneReadAndOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		release := make(chan struct{})
		logger, lines := recorded()
		c := slowHost(t, logger, func(device string) {
			if device == "a" {
				reads.Add(1)
				<-release
			}
		})
		start := time.Now()
		for range 5 {
			s := scrape(t, c)
			s.has(`fabric_device_responsive{device="a"}`, 0)
			s.has(`fabric_device_responsive{device="b"}`, 1)
			s.has(series("receive_bytes_total", "c"), 40)
			s.lacks(`device="a",port`)
			if traffic := c.Traffic(t.Context(), "a", 1); !errors.Is(s.err, host.ErrStuck) || traffic.Known {
				t.Errorf("error %v, traffic %+v", s.err, traffic)
			}
		}
		if took := time.Since(start); took != DefaultTimeout || reads.Load() != 1 || lines() != 1 {
			t.Errorf("took %s, %d reads and %d log lines", took, reads.Load(), lines())
		}
		close(release)
		synctest.Wait()
		scrape(t, c).succeeded().has(series("up", "a"), 1)
	})
}

func TestACallerThatLeavesSpoilsNoOtherScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := slowHost(t, quiet, func(string) { time.Sleep(2 * time.Second) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		if err := c.Update(ctx, make(chan prometheus.Metric, 100)); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
		scrape(t, c).succeeded().has(series("up", "a"), 1)
	})
}

func TestCounterThatHangsLeavesThePortsState(t *testing.T) {
	tree := sysfstest.New(t, healthy("a"))
	fifo := tree.Vacate(portFile("a", "counters/symbol_error"))
	if err := unix.Mkfifo(fifo, 0o644); err != nil {
		t.Fatal(err)
	}
	c := New(quiet, Options{Sysfs: tree.Root, Timeout: time.Hour})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		// This returns once the collector has opened the other end, and its read hangs until the test ends.
		writer, err := os.OpenFile(fifo, os.O_WRONLY, 0)
		if err != nil {
			t.Error(err)
			return
		}
		context.AfterFunc(t.Context(), func() { writer.Close() })
	}()
	s := scrape(t, within{ctx, c})
	s.has(series("up", "a"), 1)
	s.has(`fabric_device_responsive{device="a"}`, 0)
	s.lacks("symbol_error")
}

type within struct {
	ctx context.Context
	updater
}

func (w within) Update(_ context.Context, ch chan<- prometheus.Metric) error {
	return w.updater.Update(w.ctx, ch)
}
