package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// ErrStuck is the error of a read that did not end in time.
var ErrStuck = errors.New("no answer from the kernel or the adapter's firmware")

// Job names a read. Callers that ask for the same job at the same time share it.
type Job struct {
	Device string
	What   string
}

// Read is one read under way, on a goroutine of its own. A system call that hangs cannot be
// cancelled: its callers can only stop waiting for it.
type Read[T any] struct {
	deadline time.Time
	timeout  time.Duration
	done     chan struct{}

	mu    sync.Mutex
	parts []T // it only grows, so a copy stays valid
}

// pending is a Read of any type.
type pending interface{ overdue(now time.Time) bool }

func (r *Read[T]) overdue(now time.Time) bool { return !now.Before(r.deadline) }

// Start runs read, or joins the same job where that is running. read publishes its result in parts, so that
// a file which hangs does not take the earlier ones along.
//
// While any read of the device is overdue, no other starts: it would hang too, and hold another thread.
func Start[T any](h *Inventory, job Job, read func(publish func(T))) *Read[T] {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	for other, r := range h.running {
		if other.Device == job.Device && r.overdue(now) {
			return &Read[T]{deadline: now, timeout: h.timeout}
		}
	}
	if r, ok := h.running[job].(*Read[T]); ok {
		return r
	}
	r := &Read[T]{deadline: now.Add(h.timeout), timeout: h.timeout, done: make(chan struct{})}
	h.running[job] = r
	go func() {
		read(r.publish)
		h.mu.Lock()
		delete(h.running, job)
		h.mu.Unlock()
		close(r.done)
	}()
	return r
}

func (r *Read[T]) publish(part T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.parts = append(r.parts, part)
}

// Wait returns the parts that have been read, with an error unless those are all.
func (r *Read[T]) Wait(ctx context.Context) ([]T, error) {
	timer := time.NewTimer(time.Until(r.deadline))
	defer timer.Stop()
	var err error
	select {
	case <-r.done:
	case <-timer.C:
		err = fmt.Errorf("%w within %s", ErrStuck, r.timeout)
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case <-r.done: // Time spent waiting for another device does not count against this one.
		err = nil
	default:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.parts, err
}

// once runs a read that has one part, and waits for it.
func once[T any](ctx context.Context, h *Inventory, job Job, read func() T) (result T, err error) {
	parts, err := Start(h, job, func(publish func(T)) { publish(read()) }).Wait(ctx)
	if err != nil {
		return result, err
	}
	return parts[0], nil
}
