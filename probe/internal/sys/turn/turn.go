// Package turn keeps the runtime's monitor thread out of a loop that blocks in system calls.
//
// The runtime takes the processor from a goroutine whose turn has lasted 10 ms. A system call starts no new turn,
// so from then on that happens at every wait, and the monitor wakes every 20 µs. The loop pays for both.
package turn

import (
	"runtime"
	"time"
	_ "unsafe" // for linkname
)

const (
	// length leaves room for one more wait within the runtime's 10 ms.
	length = 2 * time.Millisecond
	// wakeEvery bounds how long timers and the poller can go unwatched. The thread that runs a loop may have been
	// the one that watched them, and the runtime counts on the end of a turn to wake another.
	wakeEvery = 50 * time.Millisecond
)

// yield is runtime.Gosched without the wake-up of another thread, which at every turn would cost more than it spares.
// Go keeps it for other packages: see go.dev/issue/67401.
//
//go:linkname yield runtime.goyield
func yield()

// Turn belongs to one loop, which starts with the zero value.
type Turn struct{ began, woke time.Time }

// Over says whether it is time for [Turn.Renew].
func (t *Turn) Over() bool { return time.Since(t.began) > length }

// Renew lets other goroutines run, and starts a new turn. It is cheap only where the goroutine is not locked to its thread.
func (t *Turn) Renew() {
	if time.Since(t.woke) > wakeEvery {
		runtime.Gosched()
		t.woke = time.Now()
	} else {
		yield()
	}
	t.began = time.Now()
}
