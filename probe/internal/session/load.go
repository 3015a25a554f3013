package session

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// ErrNoCounters says that a port counts no bytes, as Soft-RoCE does not, or that its counters have stopped at their maximum.
var ErrNoCounters = errors.New("the port's byte counters are missing or saturated")

var errNoRate = errors.New("the port's rate is not known")

// loadWindow is how long a port's counters are watched before a heavy test that gives way to jobs.
const loadWindow = 100 * time.Millisecond

// checkLoad gives way to others who are using the port.
func (e *Env) checkLoad(ctx context.Context, port admit.Port, rate float64) error {
	if rate == 0 {
		return e.loadUnknown(port, errNoRate)
	}
	calm, start := e.Limiter.Calm(port), time.Now()
	sent, received, err := e.Machine.PortBytes(ctx, port.ID)
	if err != nil {
		return e.loadUnknown(port, err)
	}
	if calm.Heavy || !sleep(ctx, loadWindow) {
		return nil // the limiter, or the timeout, refuses it
	}
	sentNow, receivedNow, err := e.Machine.PortBytes(ctx, port.ID)
	switch {
	case err != nil:
		return e.loadUnknown(port, err)
	case e.Limiter.Calm(port) != calm:
		return admit.Busy(0, "Another heavy test has just used %s, so its load is not known. Try again.", port)
	case sentNow < sent || receivedNow < received:
		return admit.Busy(0, "The counters of %s have just been reset, so its load is not known. Try again.", port)
	}
	load := float64(max(sentNow-sent, receivedNow-received)) / time.Since(start).Seconds() / rate
	if limit := e.Limiter.Limits().MaxPortLoad; load > limit {
		return admit.Busy(time.Hour, "Other programs are using %.0f%% of %s, which is over limits.max_port_load (%.4g%%), so the test is skipped.",
			load*100, port, limit*100)
	}
	return nil
}

// unknownLoads counts, for each port, the tests whose load could not be read.
type unknownLoads struct {
	mu     sync.Mutex
	counts map[spec.PortID]uint64
}

// loadUnknown reports the cause. A test gives way to a read that is stuck. On a port whose load can never be read, it would never run, so it goes ahead.
func (e *Env) loadUnknown(port admit.Port, cause error) error {
	if e.Limiter.Limits().MaxPortLoad >= 1 {
		return nil
	}
	u := &e.unknownLoads
	u.mu.Lock()
	if u.counts == nil {
		u.counts = map[spec.PortID]uint64{}
	}
	u.counts[port.ID]++
	first := u.counts[port.ID] == 1
	u.mu.Unlock()
	if !errors.Is(cause, ErrNoCounters) && !errors.Is(cause, errNoRate) {
		return admit.Busy(time.Hour, "The load of %s is not known (%v), so limits.max_port_load cannot be checked, and the test is skipped.", port, cause)
	}
	if first {
		e.Logger.Warn("A port's load is not known, so scheduled heavy tests do not give way to jobs on it. Use the pause file", "port", port.ID.String(),
			"why", cause)
	}
	return nil
}

// UnknownLoad returns a copy of the counts.
func (e *Env) UnknownLoad() map[spec.PortID]uint64 {
	e.unknownLoads.mu.Lock()
	defer e.unknownLoads.mu.Unlock()
	return maps.Clone(e.unknownLoads.counts)
}
