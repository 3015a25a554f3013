package tcp

import (
	"runtime"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/cputime"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/turn"
)

// thread is the one that the calling goroutine is locked to. Between two turns it can become another.
type thread struct {
	turn turn.Turn
	// carried joins the clocks of successive threads into one.
	carried time.Duration
}

// used is the goroutine's processor time, from an arbitrary start.
func (t *thread) used() time.Duration { return t.carried + cputime.Thread() }

func (t *thread) keepTurn() {
	if t.turn.Over() {
		t.unlocked(t.turn.Renew)
	}
}

func (t *thread) unlocked(do func()) {
	before := t.used()
	runtime.UnlockOSThread()
	do()
	runtime.LockOSThread()
	t.carried += before - t.used()
}

// meterCPU starts timing. Its result gives the cores used since, or nil.
func (t *thread) meterCPU() func() *float64 {
	start, before := time.Now(), t.used()
	return func() *float64 {
		used, elapsed := t.used()-before, time.Since(start)
		if used <= 0 || used > elapsed {
			return nil // this kernel's clock is too coarse for so short a test
		}
		return new(used.Seconds() / elapsed.Seconds())
	}
}
