package ports

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
)

var errStuck = errors.New("no answer from the kernel or the adapter's firmware")

// job names a read. Callers that ask for the same job at the same time share it.
type job struct {
	device string
	what   string
}

// findings is what a read has found so far.
type findings struct {
	metrics []prometheus.Metric
	failed  sysfs.Failures
	traffic Traffic
}

// flight is one read, on a goroutine of its own, because a system call that
// hangs cannot be cancelled: its callers can only stop waiting for it.
type flight struct {
	deadline time.Time
	done     chan struct{}

	mu    sync.Mutex
	found findings // its slices only grow, so a copy stays valid
}

// publish makes a part of the result visible, so that a read that hangs later does not take it along.
func (f *flight) publish(part findings) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.found.metrics = append(f.found.metrics, part.metrics...)
	f.found.failed = append(f.found.failed, part.failed...)
	f.found.traffic = part.traffic
}

// flights runs reads side by side, and starts none on a device that is stuck.
type flights struct {
	timeout time.Duration

	mu      sync.Mutex
	running map[job]*flight
}

func newFlights(timeout time.Duration) *flights {
	return &flights{timeout: cmp.Or(max(timeout, 0), DefaultTimeout), running: map[job]*flight{}}
}

// join returns the job's flight, and starts it if there is none. It returns nil
// while a read of the device is overdue: what that one found is stale by now.
func (fs *flights) join(j job, read func(publish func(findings))) *flight {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	now := time.Now()
	for other, f := range fs.running {
		if other.device == j.device && !now.Before(f.deadline) {
			return nil
		}
	}
	if f := fs.running[j]; f != nil {
		return f
	}
	f := &flight{deadline: now.Add(fs.timeout), done: make(chan struct{})}
	fs.running[j] = f
	go func() {
		read(f.publish)
		fs.mu.Lock()
		delete(fs.running, j)
		fs.mu.Unlock()
		close(f.done)
	}()
	return f
}

// wait returns what a flight from join has found, with an error unless that is everything.
func (fs *flights) wait(ctx context.Context, f *flight) (findings, error) {
	stuck := func() error { return fmt.Errorf("%w within %s", errStuck, fs.timeout) }
	if f == nil {
		return findings{}, stuck()
	}
	timer := time.NewTimer(time.Until(f.deadline))
	defer timer.Stop()
	var err error
	select {
	case <-f.done:
	case <-timer.C:
		err = stuck()
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case <-f.done: // Time spent waiting for another device does not count against this one.
		err = nil
	default:
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.found, err
}
