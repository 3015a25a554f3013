package udping

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pings"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// story plays one pair's pings, 100 ms apart.
type story struct {
	ledger
	now       time.Time
	own, peer calm
	// arrivals is the responder's. One of the first release has none.
	arrivals *arrivals
}

func newStory(first uint64) *story {
	return &story{ledger: ledger{window: &pings.Window{}, flows: 16, replyTimeout: time.Second, next: first}, now: time.Unix(1e9, 0)}
}

func (s *story) reply(seq uint64) {
	p := packet{seq: seq, calm: s.peer, held: 3 * time.Millisecond}
	if s.arrivals != nil {
		s.arrivals.add(seq)
		p.tells, p.arrived = true, s.arrivals.before(seq)
	}
	s.receive(arrival{packet: p, intact: true, at: s.now, own: s.own})
}

func (s *story) pings(n int, answered bool) *story {
	for range n {
		s.send(s.now, s.own)
		s.find(s.next - 1).unsent = false
		if s.now = s.now.Add(5 * time.Millisecond); answered {
			s.reply(s.next - 1)
		}
		s.now = s.now.Add(95 * time.Millisecond)
		s.settle(s.now)
	}
	return s
}

func (s *story) call() { s.confirmByCall(s.peer, s.own, s.now, s.arrivals) }

// lostReplies plays pings that arrive, and whose replies do not.
func (s *story) lostReplies(n int) *story {
	for range n {
		if s.pings(1, false); s.arrivals != nil {
			s.arrivals.add(s.next - 1)
		}
	}
	return s
}

type counts struct{ settled, lost, late, duplicate, damaged uint64 }

func (s *story) counts() (counts, spec.Result) {
	s.settle(s.now.Add(time.Hour))
	var r spec.Result
	if !s.window.Report(&r) {
		return counts{}, r
	}
	p := r.Pings
	return counts{p.Small.Sent + p.MTU.Sent, p.Small.Lost + p.MTU.Lost, p.Late, p.Duplicate, p.Damaged}, r
}

func TestWhenSilenceIsLoss(t *testing.T) {
	for name, c := range map[string]struct {
		play func(*story)
		want counts
	}{
		"a gap among answered pings": {func(s *story) { s.pings(1, false).pings(5, true) }, counts{settled: 16, lost: 1}},
		"silence alone waits":        {func(s *story) { s.pings(50, false) }, counts{settled: 10}},
		"a later reply":              {func(s *story) { s.pings(50, false).pings(1, true) }, counts{settled: 61, lost: 50}},
		"a control call":             {func(s *story) { s.pings(50, false).call() }, counts{settled: 51, lost: 41}},
		"a long silence is bounded":  {func(s *story) { s.pings(5000, false).pings(1, true) }, counts{settled: 10 + maxPending, lost: maxPending - 1}},
		"the peer stalled":           {func(s *story) { s.pings(50, false).peer.Epoch++; s.pings(3, true) }, counts{settled: 12}},
		"the peer stalled, by call":  {func(s *story) { s.pings(50, false).peer.Epoch++; s.call() }, counts{settled: 10}},
		"we stalled":                 {func(s *story) { s.pings(50, false).own.Epoch++; s.pings(3, true) }, counts{settled: 13}},
		"a refused connection":       {func(s *story) { s.pings(50, false).discard(); s.pings(3, true) }, counts{settled: 13}},
		"a heavy test at the peer":   {func(s *story) { s.peer = calm{1, true}; s.pings(5, true).pings(5, false).pings(5, true) }, counts{settled: 10}},
		"a heavy test here":          {func(s *story) { s.own = calm{1, true}; s.pings(5, false).pings(5, true) }, counts{settled: 10}},
		"an overtaken reply":         {func(s *story) { s.pings(1, false).pings(5, true).reply(s.next - 6) }, counts{settled: 16}},
		"a late reply":               {func(s *story) { s.pings(20, false).reply(s.next - 20) }, counts{settled: 11, late: 1}},
		"a reply after its loss":     {func(s *story) { s.pings(1, false).pings(20, true).reply(s.next - 21) }, counts{settled: 31, lost: 1, late: 1}},
		"a ping that never left":     {func(s *story) { s.pings(1, false).find(s.next - 1).unsent = true; s.pings(5, true) }, counts{settled: 15}},
		"duplicates":                 {func(s *story) { s.reply(s.next - 1); s.reply(s.next - 9) }, counts{settled: 10, duplicate: 2}},
		"a reply to no ping":         {func(s *story) { s.reply(s.next); s.reply(s.next + 1<<40) }, counts{settled: 10}},
		"a damaged reply": {func(s *story) {
			s.pings(1, false).receive(arrival{packet: packet{seq: s.next - 1, calm: calm{Epoch: 77}}, at: s.now})
			s.pings(1, true)
		}, counts{settled: 12, damaged: 1}},
	} {
		for _, first := range []uint64{0, 1<<16 - 12, 1<<24 - 12, 1<<32 - 12, math.MaxUint64 - 11} {
			s := newStory(first).pings(10, true)
			c.play(s)
			if got, _ := s.counts(); got != c.want {
				t.Errorf("%s, from %d: %+v, want %+v", name, first, got, c.want)
			}
		}
	}
}

func TestWhichWayAPingWasLost(t *testing.T) {
	for name, c := range map[string]struct {
		play            func(*story)
		lost, out, back uint64
	}{
		"one each way":                    {func(s *story) { s.pings(1, false).lostReplies(2).pings(1, true) }, 3, 1, 2},
		"a silence out, by call":          {func(s *story) { s.pings(300, false).call() }, 291, 291, 0},
		"a silence back, by call":         {func(s *story) { s.lostReplies(300).call() }, 291, 0, 291},
		"a silence that turns":            {func(s *story) { s.lostReplies(40).pings(40, false).call() }, 71, 31, 40},
		"more than one reply can tell of": {func(s *story) { s.lostReplies(100).pings(1, true) }, 100, 0, 64},
	} {
		for _, first := range []uint64{0, 1<<32 - 12, math.MaxUint64 - 11} {
			for _, responder := range []*arrivals{{}, nil} {
				s := newStory(first)
				s.arrivals = responder
				c.play(s.pings(10, true))
				_, r := s.counts()
				got := r.Pings.Detail.Sum()
				want := spec.FlowPings{Sent: got.Sent, Lost: c.lost, LostOut: c.out, LostBack: c.back}
				if responder == nil {
					want.LostOut, want.LostBack = 0, 0
				}
				if got != want || uint64(s.totals.LostOut) != want.LostOut || uint64(s.totals.SmallLost+s.totals.FullLost) != want.Lost {
					t.Errorf("%s, from %d: %+v and totals %+v, want %+v", name, first, got, s.totals, want)
				}
			}
		}
	}
}

func TestLossIsCountedForItsFlow(t *testing.T) {
	s := newStory(0)
	s.arrivals = &arrivals{}
	_, r := s.pings(6, true).pings(1, false).pings(3, true).lostReplies(2).pings(20, true).counts()
	want := slices.Repeat([]spec.FlowPings{{Sent: 2}}, 16)
	want[3], want[5] = spec.FlowPings{Sent: 2, Lost: 1, LostOut: 1}, spec.FlowPings{Sent: 2, Lost: 2, LostBack: 2}
	if !slices.Equal(r.Pings.Detail.Flows, want) {
		t.Errorf("got %+v", r.Pings.Detail.Flows)
	}
}

func TestArrivalsAgreeWithAList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var a arrivals
	came, seq := map[uint64]bool{}, uint64(math.MaxUint64-5000)
	for range 2000 {
		seq += []uint64{1, 1, 1, 2, 31, 32, 33, 64, 700, math.MaxUint64 - 2}[random.IntN(10)]
		a.add(seq)
		came[seq] = true
		for n := range uint64(arrivalsKept) {
			if arrived, known := a.has(a.Latest - n); !known || arrived != came[a.Latest-n] {
				t.Fatalf("%d before the latest: arrived is %t, and known %t", n, arrived, known)
			}
		}
		for n := range uint64(64) {
			if bit := a.before(seq)>>n&1 != 0; bit != came[seq-1-n] {
				t.Fatalf("bit %d of a reply is %t", n, bit)
			}
		}
	}
}

func TestAPingersClaimsAreChecked(t *testing.T) {
	for name, c := range map[string]struct {
		told totals
		want fabric.Count // inbound
	}{
		"true":                              {totals{Small: 6, SmallLost: 1, Full: 6, FullLost: 1, LostOut: 2}, fabric.Count{Sent: 12, Lost: 2}},
		"more lost than sent":               {totals{Small: 1, SmallLost: 2, Full: 6, LostOut: 2}, fabric.Count{}},
		"more directions than losses":       {totals{Small: 6, SmallLost: 1, LostOut: 1, LostBack: 1}, fabric.Count{}},
		"answers to pings that never came":  {totals{Small: 11}, fabric.Count{}},
		"lost replies that were never sent": {totals{Small: 11, SmallLost: 11, LostBack: 11}, fabric.Count{}},
		"more than a pinger can wait for":   {totals{Small: 5000, SmallLost: 5000, LostOut: 5000}, fabric.Count{}},
	} {
		claims := claims{unclaimed: 10}
		claims.hear(c.told)
		claims.hear(totals{}) // it was overtaken
		if got, again := claims.take(), claims.take(); got.In != c.want || again != (fabric.Tally{}) {
			t.Errorf("%s: %+v and then %+v, want %+v", name, got, again, c.want)
		}
	}
}

func TestTheRespondersTimeIsTakenOut(t *testing.T) {
	_, r := newStory(0).pings(10, true).counts()
	if r.RTT.Count != 5 || r.RTT.Max != 2*time.Millisecond || r.Pings.HostDelay.Min != 3*time.Millisecond {
		t.Errorf("round trips %+v, host delay %+v", r.RTT, r.Pings.HostDelay)
	}
}

func FuzzPacket(f *testing.F) {
	wire := bytes.Clone(padding[:smallSize])
	packet{kind: kindReply, flow: 3, token: 7, seq: 9, calm: calm{2, true}, held: 5, earlier: holdTime{8, 6}, hasEarlier: true}.encode(wire, nil)
	f.Add(wire, uint16(0))
	f.Add(wire, uint16(8*smallSize-1))
	f.Add(wire[:headerSize-1], uint16(5))
	for _, p := range []packet{{kind: kindReply, tells: true, account: 5, arrived: 6}, {kind: kindPing, tells: true, account: 5, totals: totals{1, 2, 3, 4, 5, 6}}} {
		wire := bytes.Clone(padding[:smallSize])
		p.encode(wire, nil)
		if q, _, _ := decode(wire); q != p {
			f.Errorf("%+v was read as %+v", p, q)
		}
		f.Add(wire, uint16(9))
	}
	f.Fuzz(func(t *testing.T, wire []byte, bit uint16) {
		p, _, ok := decode(wire)
		if !ok {
			return
		}
		newStory(p.seq-1).pings(3, false).receive(arrival{packet: p, intact: true})
		again := bytes.Clone(wire)
		p.encode(again, nil)
		if q, intact, _ := decode(again); q != p || !intact {
			t.Errorf("%+v was read back as %+v", p, q)
		}
		again[int(bit/8)%len(again)] ^= 1 << (bit % 8)
		if _, intact, _ := decode(again); intact {
			t.Error("a changed bit went unnoticed")
		}
	})
}
