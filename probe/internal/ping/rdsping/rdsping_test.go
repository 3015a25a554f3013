package rdsping

import (
	"context"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/rdspath"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock/rdsfake"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	roundTrip = 2 * time.Millisecond
	interval  = 100 * time.Millisecond
)

var (
	pingSpec = spec.Spec{Test: spec.Ping, Transport: spec.RDSSocket}
	addrB    = netip.MustParseAddr("192.0.2.2")
)

// bed is two hosts on a fake network, the first of which pings.
type bed struct {
	*testing.T
	net    *rdsfake.Network
	a, b   *rdsfake.Host
	pinger *Pinger
	stalls stalls

	mu      sync.Mutex
	peer    rdspath.Peer
	name    string
	findErr error
	calm    admit.Calm
	reports []spec.Result
}

// stalls is a process that stalls when it is told to.
type stalls struct{ count atomic.Uint32 }

func (s *stalls) Start() func() { return func() {} }
func (s *stalls) Count() uint32 { return s.count.Load() }

func onBoth(t *testing.T, test func(*bed)) {
	for name, uek := range map[string]bool{"mainline": false, "UEK": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := &bed{T: t, net: rdsfake.NewNetwork(), peer: rdspath.Peer{Target: []netip.Addr{addrB}}}
				b.a, b.b = b.net.Host(uek, "192.0.2.1/24", "198.51.100.1/24"), b.net.Host(uek, "192.0.2.2/24", "198.51.100.2/24")
				b.pinger = &Pinger{Host: rdspath.New(b.a), Stalls: &b.stalls, WatchPort: b.watchPort}
				t.Cleanup(b.wantClean)
				test(b)
			})
		})
	}
}

func (b *bed) watchPort(context.Context, netip.Addr) func() admit.Calm {
	return func() (calm admit.Calm) {
		b.change(func() { calm = b.calm })
		return calm
	}
}

func (b *bed) wantClean() {
	b.cut(false)
	time.Sleep(time.Minute)
	if s := b.a.Stats(); s.Open != 0 || s.Harm != nil || s.Cancels != 0 {
		b.Errorf("the host ended with %+v", s)
	}
}

func (b *bed) cut(cut bool) { b.net.Set(func(f *rdsfake.Faults) { f.Cut = cut }) }

func (b *bed) burst(timeout time.Duration) spec.Result {
	ctx, cancel := context.WithTimeout(b.Context(), timeout)
	defer cancel()
	r := spec.Result{Spec: pingSpec}
	b.pinger.Burst(ctx, &r, b.peer, 32, time.Second)
	return r
}

// start pings until the test ends.
func (b *bed) start() {
	find := func(context.Context) (rdspath.Peer, string, error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.peer, b.name, b.findErr
	}
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	running.Go(func() {
		b.pinger.Continue(b.Context(), spec.Result{Spec: pingSpec}, find, interval, func(r spec.Result) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.reports = append(b.reports, r)
		})
	})
}

func (b *bed) change(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

// period sums up the reports of some time.
type period struct {
	reports                   int
	sent, lost, late, samples uint64
	shortest, longest         time.Duration
	last                      spec.Result
}

func (b *bed) watch(d time.Duration) (p period) {
	time.Sleep(d)
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.reports {
		p.reports, p.last = p.reports+1, r
		if r.Pings != nil {
			p.sent, p.lost, p.late = p.sent+r.Pings.Small.Sent, p.lost+r.Pings.Small.Lost, p.late+r.Pings.Late
		}
		if r.RTT != nil {
			if p.samples == 0 || r.RTT.Min < p.shortest {
				p.shortest = r.RTT.Min
			}
			p.samples, p.longest = p.samples+r.RTT.Count, max(p.longest, r.RTT.Max)
		}
	}
	b.reports = nil
	return p
}

func reason(r spec.Result) spec.Reason {
	if r.Failure == nil {
		return ""
	}
	return r.Failure.Reason
}

func TestConnectingIsNotTimed(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.net.Set(func(f *rdsfake.Faults) { f.Connect = 2 * time.Second })
		r := b.burst(5 * time.Second)
		if !r.Success() || *r.Loss != (spec.Loss{Sent: 32}) || r.RTT.Count != 32 || r.RTT.Max != roundTrip || r.Route.RDSTransport != spec.RDSOverRDMA {
			b.Errorf("%+v, %+v", r, r.RTT)
		}
	})
	onBoth(t, func(b *bed) {
		b.net.Set(func(f *rdsfake.Faults) { f.Connect = 2 * time.Second })
		b.start()
		if p := b.watch(12 * time.Second); p.reports != 10 || p.sent < 90 || p.samples != p.sent || p.longest != roundTrip || !p.last.Success() {
			b.Errorf("%+v", p)
		}
	})
}

func TestBurstWithNoReplyIsNoAnswer(t *testing.T) {
	for _, timeout := range []time.Duration{500 * time.Millisecond, time.Minute} {
		onBoth(t, func(b *bed) {
			b.cut(true)
			if r := b.burst(timeout); reason(r) != spec.NoAnswer || r.RTT != nil || b.a.Stats().Pings != 1 {
				b.Errorf("%+v after %d pings", r, b.a.Stats().Pings)
			}
		})
	}
}

func TestBurstThatGoesSilentFails(t *testing.T) {
	for _, timeout := range []time.Duration{2 * time.Second, time.Minute} {
		onBoth(t, func(b *bed) {
			time.AfterFunc(100*time.Millisecond, func() { b.cut(true) })
			if r := b.burst(timeout); !r.FabricFault() || r.RTT.Max != roundTrip {
				b.Errorf("%+v", r)
			}
		})
	}
}

func TestLateReplyIsCreditedToNoOtherPing(t *testing.T) {
	for outage, want := range map[time.Duration]period{2 * time.Second: {late: 1}, 3500 * time.Millisecond: {lost: 1}} {
		onBoth(t, func(b *bed) {
			b.start()
			b.watch(20*time.Second + interval/2)
			b.cut(true)
			time.Sleep(outage)
			b.cut(false)
			// A reply that was credited to a later ping would be too quick, and one that waited too slow.
			if p := b.watch(5 * time.Second); p.late != want.late || p.lost != want.lost || p.shortest != roundTrip || p.longest != roundTrip || !p.last.Success() {
				b.Errorf("after %s: %+v", outage, p)
			}
		})
	}
}

func TestDeadPeerDoesNotGrowTheQueue(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.start()
		b.watch(20*time.Second + interval/2)
		b.cut(true)
		if p := b.watch(7 * time.Second); reason(p.last) != spec.NoAnswer || p.lost != 2 {
			b.Errorf("%+v", p)
		}
		b.watch(10 * time.Minute)
		p, want := b.watch(10*time.Second), 1
		if b.a.UEK {
			want = 8
		}
		if s := b.a.Stats(); s.Queued != want || s.Open != want || reason(p.last) != spec.NoAnswer || p.last.Pings == nil || p.sent != p.lost {
			b.Errorf("%+v, and the kernel has %+v", p, s)
		}
		b.cut(false)
		if p := b.watch(20 * time.Second); !p.last.Success() || p.longest != roundTrip || b.a.Stats().Open != 1 {
			b.Errorf("once it is back: %+v", p)
		}
	})
}

func TestTargetThatNeverAnsweredHasNoVerdict(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.cut(true)
		b.start()
		p := b.watch(time.Hour)
		if p.reports != 1 || p.last.Pings != nil || p.last.FabricFault() || p.last.Unreachable || !strings.Contains(p.last.Failure.Advice, "never answered") {
			b.Errorf("%+v", p)
		}
		if queued := b.a.Stats().Queued; queued > 8 || (!b.a.UEK && queued > 1) {
			b.Errorf("%d pings are queued", queued)
		}
		b.cut(false)
		if p := b.watch(5 * time.Second); !p.last.Success() || p.sent == 0 || p.lost != 0 {
			b.Errorf("once it answers: %+v", p)
		}
	})
}

func TestKernelThatIgnoresPingsLeavesNoSocketParked(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.b.IgnoresPings = true
		if r := b.burst(time.Minute); reason(r) != spec.NoAnswer || !strings.Contains(r.Failure.Advice, "ping_enable") {
			b.Errorf("%+v", r)
		}
	})
}

func TestOwnStallIsNotLoss(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.start()
		b.watch(5*time.Second + interval/2)
		b.cut(true)
		time.Sleep(time.Second)
		b.stalls.count.Add(1)
		time.Sleep(2500 * time.Millisecond)
		b.cut(false)
		if p := b.watch(3 * time.Second); p.lost != 0 || p.late != 0 || p.longest != roundTrip || !p.last.Success() {
			b.Errorf("%+v", p)
		}
	})
}

func TestPingsGiveWayToAHeavyTest(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.start()
		b.watch(5*time.Second + interval/2)
		b.net.Set(func(f *rdsfake.Faults) { f.Delay = 300 * time.Millisecond })
		time.Sleep(interval) // one ping is under way
		b.change(func() { b.calm = admit.Calm{Changes: 1, Heavy: true} })
		pings := b.a.Stats().Pings
		time.Sleep(5 * time.Second)
		if more := b.a.Stats().Pings - pings; more != 0 {
			b.Errorf("%d pings were sent meanwhile", more)
		}
		b.net.Set(func(f *rdsfake.Faults) { f.Delay = roundTrip / 2 })
		b.change(func() { b.calm = admit.Calm{Changes: 2} })
		if p := b.watch(3 * time.Second); p.sent < 20 || p.longest != roundTrip {
			b.Errorf("%+v", p)
		}
	})
}

func TestPairKeepsItsAddressWhileTheExporterIsAway(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.peer.Advertised, b.name = []netip.Prefix{netip.MustParsePrefix("198.51.100.2/24")}, "b"
		b.start()
		before := b.watch(2 * time.Second).last
		b.change(func() { b.peer.Advertised, b.name = nil, "" })
		b.pinger.Reconfigured()
		after := b.watch(2 * time.Second).last
		if before.Route.Remote.String() != "198.51.100.2" || after.Route != before.Route || after.Peer != "b" || !after.Success() {
			b.Errorf("%+v, and then %+v", before, after)
		}
	})
}

func TestPeerThatIsNoLongerAllowedIsNotPinged(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.start()
		b.watch(2 * time.Second)
		b.change(func() { b.findErr = spec.Fail(spec.Denied, spec.SideLocal, "No.") })
		b.pinger.Reconfigured()
		b.watch(time.Second)
		pings := b.a.Stats().Pings
		if p, s := b.watch(5*time.Second), b.a.Stats(); reason(p.last) != spec.Denied || p.last.Pings != nil || s.Pings != pings || s.Open != 0 {
			b.Errorf("%+v, and the kernel has %+v", p, s)
		}
	})
}

func TestHostWithoutRDSSaysSo(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.a.Modules.Loaded = false
		b.start()
		if p := b.watch(3 * time.Second); reason(p.last) != spec.Unsupported || p.last.Pings != nil || !strings.Contains(p.last.Failure.Advice, "not loaded") {
			b.Errorf("%+v", p)
		}
	})
}
