package stall

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAGapWhileHeldIsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watch
		want := func(n uint32) {
			t.Helper()
			if got := w.Count(); got != n {
				t.Errorf("%d stalls, want %d", got, n)
			}
		}
		release := w.Start()
		time.Sleep(time.Minute)
		want(0)
		w.mu.Lock()
		w.last = w.last.Add(-time.Second) // as if the process had just been continued
		w.mu.Unlock()
		want(1)
		release()
		release()
		time.Sleep(time.Minute)
		defer w.Start()()
		want(1)
	})
}
