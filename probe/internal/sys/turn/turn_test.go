package turn

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// timerOn starts a timer on the first or the second of two processors.
func timerOn(which int32) (fired *atomic.Bool) {
	fired = new(atomic.Bool)
	var running atomic.Int32
	var both sync.WaitGroup
	for range 2 {
		both.Go(func() {
			if running.Add(1) == which {
				time.AfterFunc(15*time.Millisecond, func() { fired.Store(true) })
			}
			for running.Load() < 2 { //nolint:revive // until the other has a processor too
			}
		})
	}
	both.Wait()
	return fired
}

// A loop that the poller woke runs on the thread that was watching every processor's timers.
func TestTimersFireBesideALoop(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	alarm := os.NewFile(uintptr(fd), "alarm")
	defer alarm.Close()
	for round := range int32(60) {
		fired := timerOn(1 + round%2)
		if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.Timespec{Nsec: 3e6}}, nil); err != nil {
			t.Fatal(err)
		}
		if _, err := alarm.Read(make([]byte, 8)); err != nil {
			t.Fatal(err)
		}
		var turn Turn
		for start := time.Now(); !fired.Load(); {
			if turn.Over() {
				turn.Renew()
			}
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 1e5}, nil) // stands for a socket's wait
			if time.Since(start) > 10*time.Second {
				t.Fatalf("in round %d the timer never fired", round)
			}
		}
	}
}
