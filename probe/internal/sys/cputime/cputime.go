// Package cputime reads the processor time that a loop's thread has used.
package cputime

import (
	"time"

	"golang.org/x/sys/unix"
)

// Thread is that of the calling thread. Two readings compare only while the goroutine is locked to it.
func Thread() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // every kernel has this clock
	return time.Duration(t.Nano())
}
