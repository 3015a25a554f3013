package admit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestOneCallerGetsHalfOfThePollersAndOfTheMemory(t *testing.T) {
	l := limiter(func(l *spec.Limits) { l.MaxPollers, l.MaxMemory = 4, 100 })
	for _, caller := range []Caller{"a", "b"} {
		admitted(t, l, Claim{Caller: caller, Polls: true, Memory: 20})
		admitted(t, l, Claim{Caller: caller, Polls: true, Memory: 20})
		refused(t, l, Claim{Caller: caller, Polls: true}, spec.Busy, "limits.max_pollers")
		refused(t, l, Claim{Caller: caller, Memory: 11}, spec.Busy, "limits.max_memory")
		admitted(t, l, Claim{Caller: caller, Memory: 10})
	}
}

func TestOneTestOrTheCommandMayTakeAll(t *testing.T) {
	l := limiter(func(l *spec.Limits) { l.MaxPollers, l.MaxMemory = 2, 100 })
	admitted(t, l, Claim{Caller: "a"})
	for range 2 {
		whole := admitted(t, l, Claim{Caller: "a", Memory: 100})
		admitted(t, l, Claim{Caller: "a"})
		refused(t, l, Claim{Caller: "a", Memory: 1}, spec.Busy, "limits.max_memory")
		whole.Release()
	}
	for range 2 {
		admitted(t, l, Claim{Caller: Sole, Polls: true, Memory: 50})
	}
}

func TestCallersTakeTurnsAtWhatCannotBeHalved(t *testing.T) {
	for name, c := range map[string]struct {
		edit  func(*spec.Limits)
		claim Claim
	}{
		"memory":      {func(l *spec.Limits) { l.MaxMemory = 100 }, Claim{Memory: 51}},
		"one poller":  {func(l *spec.Limits) { l.MaxPollers = 1 }, Claim{Polls: true}},
		"one session": {func(l *spec.Limits) { l.MaxSessions = 1 }, Claim{}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, holder, waiter := limiter(c.edit), c.claim, c.claim
				holder.Caller, waiter.Caller = "a", "b"
				for range 3 {
					held := admitted(t, l, holder)
					refused(t, l, waiter, spec.Busy, "limits.max_")
					held.Release()
					refused(t, l, holder, spec.Busy, "another caller's turn")
					holder, waiter = waiter, holder
				}
				time.Sleep(turnKept) // the caller whose turn it is has given up
				admitted(t, l, waiter).Release()
				admitted(t, l, waiter)
			})
		})
	}
}
