package udping

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/ping/verdict"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// story plays one pair's pings, 100 ms apart.
type story struct {
	ledger
	now       time.Time
	own, peer calm
}

func newStory(first uint64) *story {
	return &story{ledger: ledger{window: &verdict.Window{}, flows: 16, patience: time.Second, next: first}, now: time.Unix(1e9, 0)}
}

func (s *story) reply(seq uint64) {
	s.receive(arrival{packet: packet{seq: seq, calm: s.peer, held: 3 * time.Millisecond}, intact: true, at: s.now, own: s.own})
}

func (s *story) pings(n int, answered bool) *story {
	for range n {
		s.send(s.now, s.own)
		if s.now = s.now.Add(5 * time.Millisecond); answered {
			s.reply(s.next - 1)
		}
		s.now = s.now.Add(95 * time.Millisecond)
		s.settle(s.now)
	}
	return s
}

func (s *story) call() { s.confirm(s.peer, s.own, s.now) }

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
		"silence alone is held":      {func(s *story) { s.pings(50, false) }, counts{settled: 10}},
		"a later reply":              {func(s *story) { s.pings(50, false).pings(1, true) }, counts{settled: 61, lost: 50}},
		"a control call":             {func(s *story) { s.pings(50, false).call() }, counts{settled: 51, lost: 41}},
		"a long silence is bounded":  {func(s *story) { s.pings(5000, false).pings(1, true) }, counts{settled: 10 + maxHeld, lost: maxHeld - 1}},
		"the peer stalled":           {func(s *story) { s.pings(50, false).peer.Epoch++; s.pings(3, true) }, counts{settled: 12}},
		"the peer stalled, by call":  {func(s *story) { s.pings(50, false).peer.Epoch++; s.call() }, counts{settled: 10}},
		"we stalled":                 {func(s *story) { s.pings(50, false).own.Epoch++; s.pings(3, true) }, counts{settled: 13}},
		"a refused connection":       {func(s *story) { s.pings(50, false).discard(); s.pings(3, true) }, counts{settled: 13}},
		"a heavy test at the peer":   {func(s *story) { s.peer = calm{1, true}; s.pings(5, true).pings(5, false).pings(5, true) }, counts{settled: 10}},
		"a heavy test here":          {func(s *story) { s.own = calm{1, true}; s.pings(5, false).pings(5, true) }, counts{settled: 10}},
		"an overtaken reply":         {func(s *story) { s.pings(1, false).pings(5, true).reply(s.next - 6) }, counts{settled: 16}},
		"a late reply":               {func(s *story) { s.pings(20, false).reply(s.next - 20) }, counts{settled: 11, late: 1}},
		"a reply after its loss":     {func(s *story) { s.pings(1, false).pings(20, true).reply(s.next - 21) }, counts{settled: 31, lost: 1, late: 1}},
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

func TestTheRespondersTimeIsTakenOut(t *testing.T) {
	_, r := newStory(0).pings(10, true).counts()
	if r.RTT.Count != 5 || r.RTT.Max != 2*time.Millisecond || r.Pings.HostDelay.Min != 3*time.Millisecond {
		t.Errorf("round trips %+v, host delay %+v", r.RTT, r.Pings.HostDelay)
	}
}

func FuzzPacket(f *testing.F) {
	wire := bytes.Clone(padding[:smallSize])
	packet{kind: kindReply, flow: 3, token: 7, seq: 9, calm: calm{2, true}, held: 5, earlier: hold{8, 6}, hasEarlier: true}.encode(wire, nil)
	f.Add(wire, uint16(0))
	f.Add(wire, uint16(8*smallSize-1))
	f.Add(wire[:headerSize-1], uint16(5))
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
