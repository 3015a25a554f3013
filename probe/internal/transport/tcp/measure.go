package tcp

import (
	"time"

	"golang.org/x/sys/unix"
)

// meterCPU starts timing the calling thread. Its result gives the cores used since, or nil.
func meterCPU() func() *float64 {
	var before, after unix.Timespec
	start := time.Now()
	err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before)
	return func() *float64 {
		if err != nil || unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after) != nil {
			return nil
		}
		used, elapsed := time.Duration(after.Nano()-before.Nano()), time.Since(start)
		if used <= 0 || used > elapsed {
			return nil // this kernel's clock is too coarse for so short a test
		}
		return new(used.Seconds() / elapsed.Seconds())
	}
}
