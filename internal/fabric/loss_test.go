package fabric

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// test/simfleet has the tests of honest fleets. Those here give one host what no honest peer would.

var (
	epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	own   = spec.PortID{Device: "d0", Number: 1}
)

// bed is a host with one port, which pings some peers and is pinged by them.
type bed struct {
	*Monitor
	now    time.Time
	pings  []*Pair
	random *rand.Rand
}

func activePort(n int, gigabits float64) spec.Port {
	return spec.Port{PortID: spec.PortID{Device: fmt.Sprint("d", n), Number: 1}, State: spec.StateActive, WasActive: true, Model: "m", MTU: 4096, Rate: gigabits * 1e9 / 8}
}

func newBed(peers int) *bed {
	b := &bed{Monitor: NewMonitor(), now: epoch, random: rand.New(rand.NewPCG(1, 2))}
	b.SetHost(Host{Name: "a"})
	b.SetPorts([]spec.Port{activePort(0, 400)}, nil)
	b.pings = b.addModule("ping", spec.Ping, 100*time.Millisecond, peers)
	return b
}

func (b *bed) addModule(name string, test spec.Test, interval time.Duration, peers int) (pairs []*Pair) {
	s := spec.Spec{Test: test, Transport: test.Transports()[0], Path: spec.Path{Device: spec.Some(own.Device), Port: spec.Some(1)}}
	for n := range peers {
		pairs = append(pairs, b.Add(name, s, spec.Target{Host: fmt.Sprint("p", n), Port: spec.DefaultPort}, interval))
	}
	return pairs
}

func passed(p *Pair) *spec.Result {
	return &spec.Result{Peer: p.Target.Host, Route: spec.Route{PeerDevice: "d0", PeerPort: 1}}
}

func (b *bed) lost(share float64) (n uint64) {
	for range 10 {
		if b.random.Float64() < share {
			n++
		}
	}
	return n
}

func inbound(lost uint64) Tally {
	return ProberTally(spec.Loss{Sent: 10, Lost: lost}, spec.Loss{}, lost, 0, true).Reverse()
}

func address(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }

// second plays one in which all lose a share of their packets. meddle may change what each peer tells, and add to it.
func (b *bed) second(share float64, meddle func(peer int, r *spec.Result, h *Hearsay) []Hearsay) {
	b.now = b.now.Add(time.Second)
	for n, p := range b.pings {
		lost, r := b.lost(share), passed(p)
		r.Pings = &spec.Pings{Small: spec.Loss{Sent: 10, Lost: lost}, Detail: &spec.PingDetail{Directed: true, Flows: []spec.FlowPings{{Sent: 10, Lost: lost, LostBack: lost}}}}
		account := Account{Standing: Sound, Compared: true, Loss: [windows]float64{share, share, share}}
		h := Hearsay{Port: own, Peer: EndpointAt(p.Target.Host, own), Account: account.Pack(), Caller: address(n), Tally: inbound(b.lost(share))}
		var more []Hearsay
		if meddle != nil {
			more = meddle(n, r, &h)
		}
		b.Observe(p, r, b.now)
		b.Hear(append([]Hearsay{h}, more...), b.now)
	}
	b.Judge(b.now)
}

func (b *bed) run(seconds int, share float64, meddle func(int, *spec.Result, *Hearsay) []Hearsay) {
	for range seconds {
		b.second(share, meddle)
	}
}

func (b *bed) verdict() PortVerdict { return b.Report(b.now).Ports[0] }

func (b *bed) incidents() uint64 {
	_, counts := b.Verdicts(b.now)
	return counts[own].Incidents
}

func TestOnePeerThatLiesGetsNoPortBlamed(t *testing.T) {
	short.Skip(t, short.Slow)
	clean := Account{Standing: Sound, Compared: true, RTT: time.Nanosecond}.Pack()
	lies := map[string]func(r *spec.Result, h *Hearsay) []Hearsay{
		"its pings were all lost": func(_ *spec.Result, h *Hearsay) []Hearsay { h.Tally = inbound(10); return nil },
		"a few of them were lost": func(_ *spec.Result, h *Hearsay) []Hearsay { h.Tally = inbound(1); return nil },
		"it drops ours": func(r *spec.Result, _ *Hearsay) []Hearsay {
			r.Pings.Small.Lost, r.Pings.Detail.Flows[0] = 10, spec.FlowPings{Sent: 10, Lost: 10, LostOut: 10}
			return nil
		},
		"ours arrived changed": func(r *spec.Result, _ *Hearsay) []Hearsay { r.Pings.Damaged = 10; return nil },
		"it is fifty hosts": func(_ *spec.Result, h *Hearsay) (more []Hearsay) {
			for n := range 50 {
				more = append(more, Hearsay{Port: own, Peer: EndpointAt(fmt.Sprint("p", n), own), Account: clean, Caller: h.Caller, Tally: inbound(2)})
			}
			return more
		},
		"it is fifty hosts with fifty addresses": func(*spec.Result, *Hearsay) (more []Hearsay) {
			for n := range 50 {
				more = append(more, Hearsay{Port: own, Peer: EndpointAt(fmt.Sprint("x", n), own), Account: clean, Caller: address(100 + n), Tally: inbound(2)})
			}
			return more
		},
	}
	for name, lie := range lies {
		for _, peers := range []int{2, 3, 8} {
			for _, everywhere := range []float64{0, 0.0005, 0.02} {
				b := newBed(peers)
				b.run(600, everywhere, func(peer int, r *spec.Result, h *Hearsay) []Hearsay {
					r.RTT = spec.NewRoundTrips([]time.Duration{time.Second / 10})
					if peer > 0 {
						h.Account = Account{Standing: Sound, Compared: true, Loss: [windows]float64{everywhere, everywhere, everywhere}, RTT: time.Second / 10}.Pack()
						return nil
					}
					h.Account = clean
					return lie(r, h)
				})
				if b.incidents() > 0 {
					t.Errorf("%s, of %d peers with %g lost everywhere: %+v", name, peers, everywhere, b.Report(b.now).Incidents)
				}
			}
		}
	}
}

func TestOnePeerThatLiesHidesNoFault(t *testing.T) {
	for name, lie := range map[string]Hearsay{
		"it loses nothing with us":   {Account: Account{Standing: Sound, Compared: true}.Pack(), Tally: inbound(0)},
		"it loses all with everyone": {Account: Account{Standing: Sound, Compared: true, Loss: [windows]float64{1, 1, 1}}.Pack(), Tally: inbound(0)},
	} {
		b := newBed(8)
		b.run(20, 0.05, func(peer int, _ *spec.Result, h *Hearsay) []Hearsay {
			h.Account = Account{Standing: Sound, Compared: true}.Pack()
			if peer == 0 {
				h.Account, h.Tally = lie.Account, lie.Tally
			}
			return nil
		})
		if v := b.verdict(); v.Cause != Loss || v.Direction != In {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestCorruptionWithTwoPeersIsThePorts(t *testing.T) {
	b := newBed(8)
	b.run(5, 0, func(peer int, r *spec.Result, _ *Hearsay) []Hearsay {
		if peer < 2 {
			r.Pings.Damaged = 1
		}
		return nil
	})
	if v := b.verdict(); v.Cause != Corrupt {
		t.Errorf("%+v", v)
	}
	if b.run(301, 0, nil); b.verdict().Cause != "" {
		t.Errorf("five minutes later: %+v", b.verdict())
	}
}

func TestWitnessesAreBounded(t *testing.T) {
	b := newBed(1)
	for n := range 2 * maxWitnesses {
		b.Hear([]Hearsay{{Port: own, Peer: EndpointAt(fmt.Sprint("x", n), own), Account: 1, Caller: netip.IPv6Loopback(), Tally: inbound(0)}}, b.now)
	}
	witnesses := &b.ports[0].loss.witnesses
	if len(*witnesses) != maxWitnesses {
		t.Errorf("%d witnesses", len(*witnesses))
	}
	if b.Judge(b.now.Add(time.Hour)); len(*witnesses) != 0 {
		t.Errorf("%d are left an hour later", len(*witnesses))
	}
}

func TestAnAccountSurvivesTheWire(t *testing.T) {
	sent := Account{Standing: Losing, Compared: true, TestsFail: true, Loss: [windows]float64{1, 0.05, 0.00002}, Load: 0.53, RTT: 4 * time.Microsecond}
	// This is part of the peer protocol.
	if got := sent.Pack(); got != 0x363544cbff1d {
		t.Errorf("packed as %#x", got)
	}
	got, ok := UnpackAccount(sent.Pack())
	near := func(a, b float64) bool { return math.Abs(a/b-1) < 0.04 }
	if !ok || got.Standing != Losing || !got.Compared || !got.TestsFail || got.Load != 0.53 || !near(float64(got.RTT), float64(sent.RTT)) ||
		got.Loss[fast] != 1 || !near(got.Loss[medium], 0.05) || !near(got.Loss[slow], 0.00002) {
		t.Errorf("got %+v", got)
	}
}

func FuzzAccount(f *testing.F) {
	f.Add(uint64(0))
	f.Add(uint64(math.MaxUint64))
	f.Fuzz(func(t *testing.T, packed uint64) {
		a, _ := UnpackAccount(packed)
		for _, share := range append(a.Loss[:], a.Load) {
			if !(share >= 0 && share <= 1) || a.RTT < 0 || a.RTT > 5*time.Second {
				t.Errorf("%+v", a)
			}
		}
	})
}

// Half of the port's rack is busy, and so are all its peers elsewhere. Each of those drops 1% of what it is sent.
func TestAnIdlePortIsNotBlamedForItsBusyPeersDrops(t *testing.T) {
	for idlePeersLose, want := range map[uint64]bool{0: false, 1: true} {
		var j LossJudge
		for second := range 60 {
			now := epoch.Add(time.Duration(second) * time.Second)
			for n := range 12 {
				w, account, lost := j.Witness(Endpoint{Host: fmt.Sprint(n)}), Account{Standing: Sound, Compared: true, Load: 0.8}, uint64(1)
				w.Scope = []Scope{InRack, CrossRack}[n/6]
				if n < 3 {
					account.Load, lost = 0, idlePeersLose
				}
				if (second+n)%10 > 0 {
					lost = 0
				}
				w.Pinged(&Evidence{Tally: ProberTally(spec.Loss{Sent: 10, Lost: lost}, spec.Loss{}, lost, 0, true), Lost: Span{now, now}}, now)
				w.Hear(account, now)
			}
			j.Judge(now, Conditions{Fresh: time.Minute})
		}
		if _, blamed := j.Finding(); blamed != want {
			t.Errorf("where its idle peers lose %d%%, blamed is %t", idlePeersLose, blamed)
		}
	}
}
