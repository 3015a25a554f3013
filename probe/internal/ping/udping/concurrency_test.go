//go:build cgo

package udping

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

const (
	callers       = 8
	qpsPerStation = senders + 1
)

// together runs work in several goroutines, and returns a function that waits for them.
func together(n int, work func(i int)) (wait func()) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { work(i) })
	}
	return group.Wait
}

// awaitUsers waits until so many callers use the pinger's station, or wait for it to be built.
func (b *bed) awaitUsers(want int) {
	rig.Until(b.t, "the station's users", func() bool {
		b.pinger.mu.Lock()
		defer b.pinger.mu.Unlock()
		users := 0
		for _, st := range b.pinger.stations {
			users += st.users
		}
		return users == want
	})
}

func answered(l *line) bool {
	l.station.mu.Lock()
	defer l.station.mu.Unlock()
	return l.answered
}

// hangUp ends a line as a burst does, so that the responder frees its grant at once.
func hangUp(l *line) error {
	defer l.close()
	return l.confirm(context.Background(), http.MethodDelete)
}

func TestCallersThatArriveTogetherShareOneStation(t *testing.T) {
	b := newBed(t)
	resume := machine.Hang(standin.CreateQP)
	stations := make([]*station, callers)
	wait := together(callers, func(i int) {
		var err error
		stations[i], err = b.pinger.acquire(t.Context(), b.binding, pingSpec(0))
		if err != nil {
			t.Error(err)
		}
	})
	b.awaitUsers(callers)
	resume()
	wait()
	rig.Equal(t, "the number of QPs", machine.Live().QPs, qpsPerStation)

	together(callers-1, func(i int) { rig.Equal(t, "the error of a release", b.pinger.release(stations[i+1]), nil) })()
	rig.Equal(t, "the number of QPs while one user is left", machine.Live().QPs, qpsPerStation)
	must(t, b.pinger.release(stations[0]))
	rig.Equal(t, "whether a closed station takes a user", b.pinger.use(stations[0]), false)
	b.awaitIdle()
}

func TestACallerStopsWaitingForADriverThatHangs(t *testing.T) {
	b := newBed(t)
	resume := machine.Hang(standin.CreateQP)
	var built *station
	wait := together(1, func(int) { built, _ = b.pinger.acquire(t.Context(), b.binding, pingSpec(0)) })
	b.awaitUsers(1)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := b.pinger.acquire(cancelled, b.binding, pingSpec(0))
	rig.Equal(t, "the reason", failures.From(err).Reason, spec.Resources)
	rig.Equal(t, "the news of a station that is not built", len(b.pinger.Hearsay()), 0)

	resume()
	wait()
	must(t, b.pinger.release(built))
	b.awaitIdle()
}

func TestAFailedBuildFailsAllWhoWaitAndIsTriedAgain(t *testing.T) {
	b := newBed(t)
	resume, restore := machine.Hang(standin.AllocPD), machine.Fail(standin.CreateQP, syscall.ENOMEM)
	wait := together(callers, func(int) {
		_, err := b.pinger.acquire(t.Context(), b.binding, pingSpec(0))
		if err == nil || failures.From(err).Reason != spec.Resources {
			t.Errorf("got %v, want a lack of resources", err)
		}
	})
	b.awaitUsers(callers)
	resume()
	wait()
	restore()
	b.awaitIdle()
	must(t, hangUp(b.mustOpen()))
}

func TestRepeatedRequestsGetOneGrant(t *testing.T) {
	b := newBed(t)
	l := b.mustOpen()
	tokens := make([]uint64, callers)
	together(callers, func(i int) {
		peer, err := b.pinger.client.Resolve(t.Context(), b.responder.target)
		if err != nil {
			t.Error(err)
			return
		}
		reply, err := control.Do[grantReply](t.Context(), peer, http.MethodPut, pingsPath+"second", l.request)
		rig.Equal(t, "the error", err, nil)
		tokens[i] = reply.Token
	})()
	for _, token := range tokens {
		if token != tokens[0] || token == l.token {
			t.Fatalf("the tokens are %v, and the first line's is %d", tokens, l.token)
		}
	}
	_, grants := b.responder.counts()
	rig.Equal(t, "the number of grants", grants, 2)
	l.close()
}

// Lines come and go on one station and one ticker, while the daemon's other goroutines read and write beside them.
func TestLinesComeAndGoBesideOneThatLosesNothing(t *testing.T) {
	b := newBed(t)
	steady := b.mustOpen()
	stop := steady.start(time.Millisecond)
	var done atomic.Bool
	waitForReaders := together(2, func(i int) {
		e := []end{b.pinger, b.responder}[i]
		for account := uint64(1); !done.Load(); account++ {
			e.Tell(map[spec.PortID]uint64{e.port.PortID: account})
			e.Hearsay()
			e.Reconfigured()
			time.Sleep(time.Millisecond)
		}
	})
	together(callers, func(int) {
		for range 5 {
			l, err := b.open(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			stop := l.start(time.Millisecond)
			for deadline := time.Now().Add(rig.Patience); !answered(l) && time.Now().Before(deadline); {
				time.Sleep(time.Millisecond)
			}
			stop()
			rig.Equal(t, "whether a line was answered", answered(l), true)
			rig.Equal(t, "the error at the end of a line", hangUp(l), nil)
		}
	})()
	done.Store(true)
	waitForReaders()

	var result spec.Result
	rig.Until(t, "settled pings", func() bool { return steady.report(&result) })
	stop()
	if p := result.Pings; p.Small.Lost+p.MTU.Lost+p.Duplicate+p.Damaged > 0 {
		t.Errorf("the steady line has %+v", *p)
	}
	must(t, hangUp(steady))
	b.awaitIdle()
}

func TestClosingEndsEveryGrantWhileCallsArrive(t *testing.T) {
	b := newBed(t)
	var opened atomic.Int64
	wait := together(callers, func(int) {
		for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); {
			l, err := b.open(t.Context())
			if err != nil {
				return
			}
			l.close() // which leaves its grant to the responder
			opened.Add(1)
		}
		t.Error("the responder still grants pings")
	})
	rig.Until(t, "some grants", func() bool { return opened.Load() >= callers })
	b.responder.Close()
	_, grants := b.responder.counts()
	rig.Equal(t, "the number of grants after Close", grants, 0)
	wait() // a call that is still being answered keeps the station until it ends
	b.awaitIdle()
}

func TestARemovedDeviceEndsItsStationUnderItsLines(t *testing.T) {
	b := newBed(t)
	lines := []*line{b.mustOpen(), b.mustOpen(), b.mustOpen()}
	wait := together(len(lines), func(i int) {
		l := lines[i]
		defer l.close()
		defer l.start(time.Millisecond)()
		for deadline := time.Now().Add(rig.Patience); l.station.life.Err() == nil && time.Now().Before(deadline); {
			l.settle()
			time.Sleep(time.Millisecond)
		}
		rig.Equal(t, "whether the station has ended", l.station.dead(), true)
	})
	rig.Until(t, "a reply", func() bool { return answered(lines[0]) })
	machine.Device(pingerDevice).Remove()
	defer machine.Device(pingerDevice).Restore()
	wait()
	stations, _ := b.pinger.counts()
	rig.Equal(t, "the number of stations", stations, 0)
}

func TestAPingerLearnsThatItsGrantHasEnded(t *testing.T) {
	b := newBed(t)
	l := b.mustOpen()
	defer l.close()
	defer l.start(time.Millisecond)()
	rig.Until(t, "a reply", func() bool { return answered(l) })

	b.responder.mu.Lock()
	for _, g := range b.responder.grants {
		g.revoke()
	}
	b.responder.mu.Unlock()
	rig.Until(t, "the end of the grant", func() bool {
		_, grants := b.responder.counts()
		return grants == 0
	})
	if err := l.confirm(t.Context(), http.MethodPut); !errors.Is(err, errRestarted) {
		t.Errorf("got %v, want news of a restart", err)
	}
}
