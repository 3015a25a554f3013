package tcp

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestProcessorTimeCarriesOverToAnotherThread(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var th thread
	for start := th.used(); th.used()-start < 50*time.Millisecond; { //nolint:revive // it sets this thread's clock apart
	}
	first, released := unix.Gettid(), make(chan struct{})
	defer close(released)
	before := th.used()
	th.unlocked(func() {
		for range 1000 { // until one of these has taken the first thread for itself
			if unix.Gettid() != first {
				return
			}
			locked := make(chan struct{})
			go func() {
				runtime.LockOSThread()
				defer runtime.UnlockOSThread()
				close(locked)
				<-released
			}()
			<-locked
		}
	})
	if unix.Gettid() == first {
		t.Fatal("the goroutine kept its thread")
	}
	if step := th.used() - before; step < 0 || step > 25*time.Millisecond {
		t.Errorf("the clock stepped by %s", step)
	}
}
