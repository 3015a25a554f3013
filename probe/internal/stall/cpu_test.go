package stall

import (
	"os"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

func TestLagIsTheLongWaitsOfAnyThread(t *testing.T) {
	for name, c := range map[string]struct {
		now  ThreadWait
		want Lag
	}{
		"sharing a core":             {ThreadWait{90 * ms, 30}, Lag{}},
		"throttled":                  {ThreadWait{90 * ms, 2}, Lag{45 * ms, 90 * ms}},
		"one wait among short turns": {ThreadWait{2100 * ms, 5000}, Lag{2000 * ms, 2100 * ms}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var thread ThreadWait
			w := CPUWatch{Threads: func([]int) map[int]ThreadWait { return map[int]ThreadWait{1: {time.Hour, 1}, 2: thread} }}
			sofar, release := w.Start(true)
			defer release()
			thread = c.now
			time.Sleep(100 * ms)
			if got := sofar(); got != c.want {
				t.Errorf("%s: %+v, want %+v", name, got, c.want)
			}
			later, release := w.Start(false)
			defer release()
			if time.Sleep(time.Minute); later() != (Lag{}) {
				t.Errorf("%s: a later probe got %+v", name, later())
			}
		})
	}
}

func TestTheSchedulerIsRead(t *testing.T) {
	if _, err := os.Stat("/proc/self/schedstat"); err != nil {
		t.Skip("this kernel keeps no scheduler statistics")
	}
	if own := readThreads([]int{os.Getpid()})[os.Getpid()]; own.Turns == 0 {
		t.Errorf("the first thread has %+v", own)
	}
}
