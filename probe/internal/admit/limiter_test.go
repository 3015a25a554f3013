package admit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var port = Port{ID: spec.PortID{Device: "mlx5_0", Number: 1}}

func limiter(edit func(*spec.Limits)) *Limiter {
	limits := spec.DefaultPolicy().Limits
	limits.PauseFile = ""
	edit(&limits)
	return NewLimiter(limits)
}

func admitted(t *testing.T, l *Limiter, c Claim) *Ticket {
	t.Helper()
	ticket, err := l.Admit(c)
	if err != nil {
		t.Fatal(err)
	}
	return ticket
}

func refused(t *testing.T, l *Limiter, c Claim, reason spec.Reason, words string) (wait time.Duration) {
	t.Helper()
	_, err := l.Admit(c)
	if failure, ok := errors.AsType[*spec.Failure](err); !ok || failure.Reason != reason || !strings.Contains(failure.Advice, words) {
		t.Fatalf("got %v, want %s with %q", err, reason, words)
	}
	if busy, ok := errors.AsType[*Wait](err); ok {
		wait = busy.For
	}
	return wait
}

func TestCountsHoldAndClear(t *testing.T) {
	l := limiter(func(l *spec.Limits) { l.MaxSessions, l.MaxPollers, l.MaxMemory = 4, 1, 100 })
	first := admitted(t, l, Claim{Caller: "a", Polls: true, Memory: 60})
	refused(t, l, Claim{Caller: "b", Polls: true}, spec.Busy, "limits.max_pollers")
	refused(t, l, Claim{Caller: "b", Memory: 41}, spec.Busy, "limits.max_memory")
	refused(t, l, Claim{Caller: "b", Memory: 101}, spec.Resources, "limits.max_memory")
	admitted(t, l, Claim{Caller: "a"})
	refused(t, l, Claim{Caller: "a"}, spec.Busy, "may use 2 of the 4 sessions (limits.max_sessions)")
	admitted(t, l, Claim{Caller: "b", Memory: 40})
	admitted(t, l, Claim{Caller: "c"})
	refused(t, l, Claim{Caller: "d"}, spec.Busy, "Every session is in use")
	first.Release()
	first.Release()
	if usage := l.Usage(); usage != (Usage{Sessions: 3, Memory: 40}) {
		t.Errorf("%+v", usage)
	}
}

func TestTheBudgetIsChargedSharedAndRefilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter(func(*spec.Limits) {})
		heavy := func(caller Caller, d time.Duration) Claim {
			return Claim{Caller: caller, Port: port, Heavy: true, Duration: d}
		}
		use := func(caller Caller, d time.Duration) {
			ticket := admitted(t, l, heavy(caller, time.Second)) // it is charged for what it takes, not for what it said
			time.Sleep(d)
			ticket.Release()
		}
		refused(t, l, heavy("a", 61*time.Second), spec.Denied, "limits.bandwidth_burst")
		use("a", 30*time.Second)
		refused(t, l, heavy("a", time.Second), spec.Busy, "their half of the budget")
		use("b", 30*time.Second)
		wait := refused(t, l, heavy("c", time.Second), spec.Busy, "room again in 1m11s")
		admitted(t, l, Claim{Port: Port{ID: spec.PortID{Device: "other"}}, Heavy: true, Duration: time.Second})
		time.Sleep(wait - 10*time.Millisecond)
		refused(t, l, heavy("c", time.Second), spec.Busy, "budget")
		time.Sleep(10 * time.Millisecond)
		admitted(t, l, heavy("c", time.Second))
	})
}

// Two limiters stand for two processes, which share only the port's folder.
func TestAPortRunsOneHeavyTestWhoeverAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := Port{ID: port.ID, Dir: t.TempDir()}
		daemon, command := limiter(func(*spec.Limits) {}), limiter(func(*spec.Limits) {})
		light := admitted(t, daemon, Claim{Port: shared, Scheduled: true})
		heavy := admitted(t, command, Claim{Port: shared, Heavy: true})
		time.Sleep(time.Second)
		for _, l := range []*Limiter{daemon, command} {
			refused(t, l, Claim{Port: shared, Heavy: true}, spec.Busy, "one at a time")
			refused(t, l, Claim{Port: shared, Scheduled: true}, spec.Busy, "would distort")
			admitted(t, l, Claim{Port: shared})
			admitted(t, l, Claim{Port: shared, Heavy: true, Loopback: true}).Release()
		}
		heavy.Release()
		time.Sleep(time.Second)
		if !light.Disturbed() || admitted(t, daemon, Claim{Port: shared, Scheduled: true}).Disturbed() {
			t.Error("only the test that overlapped is disturbed")
		}
		admitted(t, daemon, Claim{Port: shared, Heavy: true}).Release()
	})
}

func TestThePauseFileStopsOnlyHeavyTests(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pause")
	l := limiter(func(l *spec.Limits) { l.PauseFile = file })
	admitted(t, l, Claim{Heavy: true}).Release()
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	refused(t, l, Claim{Heavy: true}, spec.Paused, file)
	admitted(t, l, Claim{})
}

func TestExemptTestsHaveOnlyTheirCaps(t *testing.T) {
	l := limiter(func(limits *spec.Limits) { limits.BandwidthBurst = time.Millisecond })
	exempt := Claim{Caller: "http", Port: port, Heavy: true, Polls: true, Exempt: FromShares, Duration: time.Second}
	var tickets []*Ticket
	for range ExemptOnPort {
		tickets = append(tickets, admitted(t, l, exempt))
	}
	refused(t, l, exempt, spec.Busy, "Another heavy test")
	refused(t, l, Claim{Port: port, Heavy: true}, spec.Busy, "Another heavy test")
	for range ExemptPollers - ExemptOnPort {
		tickets = append(tickets, admitted(t, l, Claim{Caller: "http", Polls: true, Exempt: FromShares}))
	}
	refused(t, l, Claim{Polls: true, Exempt: FromShares}, spec.Busy, "Every polling thread")
	for _, ticket := range tickets {
		ticket.Release()
	}
	if left := l.Budgets()[port.ID]; left != time.Millisecond {
		t.Errorf("%s of the budget is left", left)
	}
	admitted(t, l, Claim{Port: port, Heavy: true})
	refused(t, l, exempt, spec.Busy, "Another heavy test")
}
