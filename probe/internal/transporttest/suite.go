package transporttest

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Suite is the tests of one transport, with the options of Base.
type Suite struct {
	Transport session.Transport
	Base      spec.Spec
}

// Run runs them all.
func (s Suite) Run(t *testing.T) {
	for _, test := range []spec.Test{spec.SendLat, spec.SendBW} {
		s.Base.Test = test
		t.Run(string(test), func(t *testing.T) {
			t.Run("counts", s.counts)
			t.Run("duration", s.duration)
			t.Run("delay", s.delay)
			t.Run("corrupt", s.corrupt)
			t.Run("cancel", s.cancel)
			t.Run("out of time", s.outOfTime)
			t.Run("black hole", s.blackHole)
			t.Run("responder ends", s.responderEnds)
		})
	}
	s.Base.Test = spec.SendLat
	t.Run("peer_address", s.peerAddress)
	t.Run("IPv6", s.ipv6)
	t.Run("bad messages", s.badMessages)
	t.Run("data_ports", s.dataPorts)
	t.Run("wrong token", s.wrongToken)
	t.Run("strangers", s.strangers)
	t.Run("refused", s.refused)
	t.Run("silent", s.silent)
	t.Run("leaks", s.leaks)
}

func (s Suite) job(size spec.Size, iterations uint64) session.Job {
	job := Job(s.Base, iterations)
	job.Spec.Size, job.Spec.Verify = spec.Some(size), spec.Some(true)
	return job
}

func (s Suite) open(t *testing.T, job session.Job) *Pair {
	t.Helper()
	return Open(t, s.Transport, job, job)
}

func (s Suite) counts(t *testing.T) {
	for _, c := range []struct {
		size  spec.Size
		count uint64
	}{{1, 1}, {8, 70}, {1001, 130}, {64 * spec.KiB, 20}, {spec.MiB + 3, 3}} {
		t.Run(fmt.Sprint(c.size), func(t *testing.T) {
			p := s.open(t, s.job(c.size, c.count))
			out, far := p.Pass(t)
			size := uint64(c.size)
			if p.Plan.Size != c.size || p.Route.Local != Loopback || p.Route.Remote != Loopback || p.Plan.Needs.Memory < c.size {
				t.Errorf("plan %+v, route %+v", p.Plan, p.Route)
			}
			if warm := out.Traffic/size - c.count; warm < 1 || warm > max(c.count/10, 1) {
				t.Errorf("%d messages warmed up for %d", warm, c.count)
			}
			for _, cpu := range []*float64{out.CPU, far.CPU} {
				if cpu != nil && (*cpu < 0 || *cpu > 1.01) {
					t.Errorf("one thread used %v cores", *cpu)
				}
			}
			if out.Arrived != (session.Flow{}) || out.Loss != nil || out.Sent != 0 {
				t.Errorf("the initiator reports what it cannot know: %+v", out)
			}
			if s.Base.Test.Bandwidth() {
				if a := far.Arrived; a.Messages != c.count || a.Bytes != c.count*size || a.Elapsed <= 0 || out.RTT != nil || far.Traffic != 0 {
					t.Errorf("of %d messages: responder %+v, initiator %+v", c.count, far, out)
				}
				return
			}
			r := out.RTT
			if r.Count != c.count || len(r.Samples) != int(c.count) || !slices.IsSorted(r.Samples) || r.Min <= 0 || r.Min != r.Samples[0] || r.Max != r.Samples[c.count-1] {
				t.Errorf("of %d exchanges: %+v", c.count, r)
			}
			if far.Traffic != out.Traffic || far.Arrived != (session.Flow{}) {
				t.Errorf("%d bytes were sent, and the responder has %+v", out.Traffic, far)
			}
		})
	}
}

func (s Suite) duration(t *testing.T) {
	job := Job(s.Base, 0)
	job.Duration = 50 * time.Millisecond
	p := s.open(t, job)
	start := time.Now()
	out, far := p.Pass(t)
	if took := time.Since(start); took < job.Duration || far.Arrived.Elapsed > took {
		t.Errorf("a test of %s took %s, and was timed as %s", job.Duration, took, far.Arrived.Elapsed)
	}
	if out.CPU == nil || far.CPU == nil {
		t.Errorf("processor time is missing: %v, %v", out.CPU, far.CPU)
	}
	if out.RTT == nil && far.Arrived.Messages == 0 {
		t.Error("nothing was measured")
	}
}

// delay holds up the way out. A stream that then arrives in one batch must still be timed with the wait.
func (s Suite) delay(t *testing.T) {
	const delay = 20 * time.Millisecond
	p := s.open(t, s.job(8, 3))
	out, err := p.Run(t.Context(), Relay(t, p.Listens, func([]byte, int) bool {
		time.Sleep(delay)
		return true
	}, nil))
	Must(t, err)
	far, err := p.Finish()
	Must(t, err)
	got := far.Arrived.Elapsed
	if s.Base.Test.Latency() {
		got = out.RTT.Min
	}
	if got < delay {
		t.Errorf("a path of %s was timed as %s", delay, got)
	}
}

func (s Suite) peerAddress(t *testing.T) {
	job := s.job(8, 1)
	job.Spec.PeerAddress = spec.Some(netip.MustParseAddr("127.0.0.2"))
	p := s.open(t, job)
	if conn, err := dial(netip.AddrPortFrom(Loopback, p.Listens.Port())); err == nil {
		conn.Close()
		t.Error("the responder listens on an address that will not be dialled")
	}
	p.Pass(t)
	if p.Route.Remote != job.Spec.PeerAddress.Value {
		t.Errorf("the route is %+v", p.Route)
	}
}

func (s Suite) ipv6(t *testing.T) {
	job := s.job(8, 5)
	job.Local, job.Remote = netip.IPv6Loopback(), netip.IPv6Loopback()
	if _, err := dataport.Source(job.Remote); err != nil {
		t.Skipf("this machine has no IPv6: %v", err)
	}
	p := s.open(t, job)
	if out, _ := p.Pass(t); out.RTT.Count != 5 || p.Route.Local != job.Local || p.Route.Remote != job.Remote {
		t.Errorf("%+v over %+v", out.RTT, p.Route)
	}
}

func (s Suite) badMessages(t *testing.T) {
	job := s.job(8, 1)
	for _, offer := range []string{``, `{}`, `[]`, `{"address":"peer"}`} {
		_, err := s.Transport.Accept(t.Context(), job, []byte(offer))
		WantFailure(t, err, spec.Version, spec.SidePeer)
	}
	for _, addr := range []string{"0.0.0.0", "::", "224.0.0.1", "203.0.113.9"} {
		_, err := s.Transport.Accept(t.Context(), job, Offer(netip.MustParseAddr(addr)))
		WantFailure(t, err, spec.NoDevice, spec.SideLocal, addr, "peer_address")
	}
	afar := job
	afar.Local, afar.Remote = netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("203.0.113.2")
	_, err := s.Transport.Accept(t.Context(), afar, Offer(Loopback))
	WantFailure(t, err, spec.NoDevice, spec.SideLocal, "loopback")

	p := s.open(t, job)
	for _, answer := range []string{``, `{}`, `{"port":65536}`} {
		_, err := p.Initiator.Connect(t.Context(), []byte(answer))
		WantFailure(t, err, spec.Version, spec.SidePeer)
	}
}

func (s Suite) dataPorts(t *testing.T) {
	// On an address of its own, no other test's connection takes the port once it is free.
	job := s.job(8, 1)
	job.Spec.PeerAddress = spec.Some(netip.MustParseAddr("127.0.0.3"))
	first := s.open(t, job)
	port := first.Listens.Port()
	job.DataPorts = spec.PortRange{First: port, Last: port}
	acceptance, err := s.Transport.Accept(t.Context(), job, first.Initiator.Offer())
	Must(t, err)
	_, err = acceptance.Open(t.Context())
	WantFailure(t, err, spec.Busy, spec.SideLocal, "data_ports")
	first.Pass(t)

	second := s.open(t, job)
	if second.Listens.Port() != port {
		t.Errorf("it listens on %s, outside %v", second.Listens, job.DataPorts)
	}
	second.Pass(t)
}
