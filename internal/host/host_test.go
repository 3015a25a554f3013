package host

import (
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	rateFile = "class/infiniband/d0/ports/1/rate"
	gigabit  = 1e9 / 8
)

var port = spec.PortID{Device: "d0", Number: 1}

func newTree(t *testing.T) sysfstest.Tree {
	return sysfstest.New(t, `
		[class/infiniband/d0/ports/1]
		state = 4: ACTIVE
		link_layer = InfiniBand
		rate = 400 Gb/sec (4X NDR)
		counters/port_xmit_data = 10
		counters/port_rcv_data = 20
		counters/symbol_error = 65535
		counters/port_rcv_errors = 3
	`)
}

func wantRate(t *testing.T, h *Inventory, when string, gigabits float64) {
	t.Helper()
	if d, err := h.Device(t.Context(), "d0"); err != nil || d.Port(1).Rate != gigabits*gigabit {
		t.Errorf("%s: %g Gbit/s and error %v, want %g", when, d.Port(1).Rate/gigabit, err, gigabits)
	}
}

func TestADescriptionIsCachedUntilItChangesOrAges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tree := newTree(t)
		h := New(tree.Root, 0)
		wantRate(t, h, "at first", 400)
		tree.Write(rateFile, "200 Gb/sec (4X HDR)")
		wantRate(t, h, "from the cache", 400)
		h.Changed("d0")
		wantRate(t, h, "after a change", 200)
		tree.Write(rateFile, "100 Gb/sec (4X EDR)")
		time.Sleep(cacheLife)
		wantRate(t, h, "once it is old", 100)
	})
}

func TestTheConfiguredTreeOutranksTheLibrarys(t *testing.T) {
	configured, library := newTree(t), newTree(t)
	library.Write(rateFile, "200 Gb/sec (4X HDR)")
	for root, want := range map[string]float64{configured.Root: 400, t.TempDir(): 200} {
		h := New(root, time.Minute)
		h.Found("d0", filepath.Join(library.Root, "class/infiniband/d0"))
		wantRate(t, h, root, want)
	}
}

func TestASaturatedCounterIsLeftOut(t *testing.T) {
	want := Counters{Sent: spec.Some(40.0), Received: spec.Some(80.0), Damaged: spec.Some(3.0)}
	if got := New(newTree(t).Root, time.Minute).Counters(t.Context(), port); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAStuckDeviceIsWaitedForOnceByAllReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, release, start := New(newTree(t).Root, 0), make(chan struct{}), time.Now()
		parts, err := Start(h, Job{"d0", "scrape"}, func(publish func(int)) { publish(7); <-release }).Wait(t.Context())
		if len(parts) != 1 || !errors.Is(err, ErrStuck) {
			t.Errorf("got %v and %v", parts, err)
		}
		_, err = h.Device(t.Context(), "d0")
		if c, errTraffic := h.Traffic(t.Context(), port); c.Sent.Set || !errors.Is(errTraffic, ErrStuck) || !errors.Is(err, ErrStuck) || time.Since(start) != DefaultTimeout {
			t.Errorf("after %s: %+v and %v", time.Since(start), c, err)
		}
		close(release)
		synctest.Wait()
		wantRate(t, h, "once it answers", 400)
	})
}
