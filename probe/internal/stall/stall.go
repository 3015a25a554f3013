// Package stall notices when this process did not run: stopped, swapped out, throttled, starved of
// processor time or its machine suspended. Silence during a stall is no fault of the fabric.
package stall

import (
	"sync"
	"time"
)

const (
	beat = 250 * time.Millisecond
	// A gap between beats longer than this is a stall. It is under the time that a ping waits for its reply.
	longestGap = 800 * time.Millisecond
)

// Watch counts stalls between Start and its release, and otherwise costs nothing. Its zero value is ready.
type Watch struct {
	mu    sync.Mutex
	users int
	timer *time.Timer
	last  time.Time
	count uint32
}

// Start watches until release is called.
func (w *Watch) Start() (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users++; w.users == 1 {
		w.last = time.Now()
		w.timer = time.AfterFunc(beat, w.tick)
	}
	return sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.look()
		if w.users--; w.users == 0 {
			w.timer.Stop()
		}
	})
}

// Count returns the stalls so far. It sees one that has only just ended, whichever goroutine woke first.
func (w *Watch) Count() uint32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.look()
	return w.count
}

func (w *Watch) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.look(); w.users > 0 {
		w.timer.Reset(beat)
	}
}

func (w *Watch) look() {
	if w.users == 0 {
		return
	}
	now := time.Now()
	if now.Sub(w.last) > longestGap {
		w.count++
	}
	w.last = now
}
