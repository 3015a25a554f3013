// Package logqueue keeps a log that nobody reads from stopping the program that writes it.
package logqueue

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// maxQueued bounds the bytes that wait for the output, and again those that are being written.
const maxQueued = 512 << 10

// Queue is a writer that never blocks. It drops and counts the lines that its output is too slow for, or refuses.
type Queue struct {
	out     io.Writer
	wake    chan struct{}
	done    chan struct{}
	dropped atomic.Uint64

	mu     sync.Mutex
	queued []byte
	closed bool
}

// New returns a Queue, which the caller closes.
func New(out io.Writer) *Queue {
	q := &Queue{out: out, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go q.drain()
	return q
}

// Write takes whole lines, and never fails.
func (q *Queue) Write(lines []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || len(q.queued)+len(lines) > maxQueued {
		q.dropped.Add(uint64(bytes.Count(lines, []byte("\n"))))
		return len(lines), nil
	}
	q.queued = append(q.queued, lines...)
	select {
	case q.wake <- struct{}{}:
	default:
	}
	return len(lines), nil
}

// drain writes one line at a time, which keeps it whole in a pipe that other processes also write to.
func (q *Queue) drain() {
	defer close(q.done)
	for range q.wake {
		q.mu.Lock()
		batch := q.queued
		q.queued = nil
		q.mu.Unlock()
		for line := range bytes.Lines(batch) {
			if _, err := q.out.Write(line); err != nil {
				q.dropped.Add(1)
			}
		}
	}
}

// Dropped counts the lines that were not written.
func (q *Queue) Dropped() uint64 { return q.dropped.Load() }

// Close writes what is queued, and gives up on an output that takes longer than limit. Call it once.
func (q *Queue) Close(limit time.Duration) {
	q.mu.Lock()
	q.closed = true
	close(q.wake)
	q.mu.Unlock()
	select {
	case <-q.done:
	case <-time.After(limit):
	}
}
