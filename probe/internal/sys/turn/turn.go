// Package turn keeps the runtime's monitor thread out of a loop that blocks in system calls.
//
// The runtime takes the processor from a goroutine whose turn has lasted 10 ms. A system call starts no new turn,
// so from then on that happens at every wait, and the monitor wakes every 20 µs. The loop pays for both.
package turn

import (
	"runtime"
	"time"
)

// length leaves room for one more wait within the runtime's 10 ms. It is no shorter because each new turn wakes another thread.
const length = 7 * time.Millisecond

// Turn belongs to one loop, which starts with the zero value.
type Turn struct{ began time.Time }

// Over says whether it is time for [Turn.Renew].
func (t *Turn) Over() bool { return time.Since(t.began) > length }

// Renew lets other goroutines run, and starts a new turn. It is cheap only where the goroutine is not locked to its thread.
func (t *Turn) Renew() {
	runtime.Gosched()
	t.began = time.Now()
}
