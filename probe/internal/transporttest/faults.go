package transporttest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// inPayload is an offset of the connection that lies in the second message of 64 KiB, whatever the framing.
const inPayload = 100_000

func dial(to netip.AddrPort) (net.Conn, error) { return net.DialTimeout("tcp", to.String(), Patience) }

func (s Suite) corrupt(t *testing.T) {
	paths := map[string][2]Meddler{"out": {Flip(inPayload), nil}}
	if s.Base.Test.Latency() {
		paths["back"] = [2]Meddler{nil, Flip(inPayload)}
	}
	for name, path := range paths {
		t.Run(name, func(t *testing.T) {
			p := s.open(t, s.job(64*spec.KiB, 5))
			_, err := p.Run(t.Context(), Relay(t, p.Listens, path[0], path[1]))
			if s.Base.Test.Bandwidth() {
				Must(t, err) // the responder goes on serving
				_, err = p.Finish()
			}
			WantFailure(t, err, spec.Corrupt, spec.SidePath, "message 1 ")
		})
	}
}

// midway calls do once the test is under way. From then on, the path passes data only if passes is set.
func midway(do func(), passes bool) Meddler {
	once := sync.OnceFunc(do)
	return func(_ []byte, offset int) bool {
		if offset < inPayload {
			return true
		}
		once()
		return passes
	}
}

func (s Suite) cancel(t *testing.T) {
	p := s.open(t, s.job(64*spec.KiB, 0))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	start := time.Now()
	out, err := p.Run(ctx, Relay(t, p.Listens, midway(cancel, true), nil))
	if took := time.Since(start); err == nil || out.RTT != nil || out.Traffic == 0 || took > Patience/2 {
		t.Errorf("a cancelled test gave %+v, %v after %s", out, err, took)
	}
	far, err := p.Finish()
	if err != nil || far.Arrived != (session.Flow{}) {
		t.Errorf("the responder of a cancelled test gave %+v, %v", far, err)
	}
}

// outOfTime has the deadline come while data flows, as it does on a host that is short of processor time.
func (s Suite) outOfTime(t *testing.T) {
	p := s.open(t, s.job(8, 0))
	_, err := p.Initiator.Connect(t.Context(), session.Encode(dataport.Answer{Port: p.Listens.Port()}))
	Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err = p.Initiator.Run(ctx)
	WantFailure(t, err, spec.Busy, spec.SideLocal, "still moving")
}

func (s Suite) blackHole(t *testing.T) {
	p := s.open(t, s.job(64*spec.KiB, 0))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := p.Run(ctx, Relay(t, p.Listens, midway(func() { time.AfterFunc(100*time.Millisecond, cancel) }, false), nil))
	WantFailure(t, err, spec.NoAnswer, spec.SidePath)
}

func (s Suite) responderEnds(t *testing.T) {
	p := s.open(t, s.job(64*spec.KiB, 0))
	out, err := p.Run(t.Context(), Relay(t, p.Listens, midway(p.StopServing, true), nil))
	WantFailure(t, err, spec.CompletionError, spec.SidePath)
	if out.RTT != nil {
		t.Errorf("a test that was cut short has figures: %+v", out)
	}
}

func (s Suite) wrongToken(t *testing.T) {
	job := s.job(8, 5)
	p := s.open(t, job)
	job.Token += 2
	stranger := s.open(t, job)
	if _, err := stranger.Run(t.Context(), p.Listens.Port()); err == nil {
		t.Error("another session's token was taken")
	}
	if out, far := p.Pass(t); far.Traffic != out.Traffic {
		t.Errorf("the responder sent %d bytes, and its initiator %d", far.Traffic, out.Traffic)
	}
}

func (s Suite) strangers(t *testing.T) {
	p := s.open(t, s.job(8, 5))
	var conns []net.Conn
	for i := range 50 {
		conn, err := dial(p.Listens)
		Must(t, err)
		defer conn.Close()
		conns = append(conns, conn)
		_, err = io.WriteString(conn, []string{"", "GET", "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n"}[i%3])
		Must(t, err)
	}
	p.Pass(t)
	for _, conn := range conns {
		Must(t, conn.SetDeadline(time.Now().Add(Patience)))
		if n, err := conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("a stranger got %d bytes, and then %v", n, err)
		}
	}
}

func (s Suite) refused(t *testing.T) {
	// A socket that is bound and does not listen keeps the port closed.
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	Must(t, err)
	defer unix.Close(fd)
	Must(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: Loopback.As4()}))
	name, err := unix.Getsockname(fd)
	Must(t, err)
	_, err = s.open(t, s.job(8, 1)).Run(t.Context(), uint16(name.(*unix.SockaddrInet4).Port))
	WantFailure(t, err, spec.NoPath, spec.SidePath, "data_ports", "firewall")
}

func (s Suite) silent(t *testing.T) {
	_, port := Listener(t)
	p := s.open(t, s.job(8, 1))
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := p.Run(ctx, port)
	WantFailure(t, err, spec.NoAnswer, spec.SidePath, "data_ports", "firewall")
}

// GivesUp checks that a path that goes silent ends a test long before its timeout. It takes [session.Silence].
func (s Suite) GivesUp(t *testing.T) {
	s.Base.Test = spec.SendLat
	p := s.open(t, s.job(64*spec.KiB, 0))
	start := time.Now()
	_, err := p.Run(t.Context(), Relay(t, p.Listens, midway(func() {}, false), nil))
	WantFailure(t, err, spec.NoAnswer, spec.SidePath)
	if took := time.Since(start); took < session.Silence || took > Patience/2 {
		t.Errorf("it gave up after %s", took)
	}
}

func (s Suite) leaks(t *testing.T) {
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		Must(t, err)
		return len(entries)
	}
	s.open(t, s.job(8, 1)).Pass(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	before := descriptors()
	for range 10 {
		s.open(t, s.job(8, 1)).Pass(t)
		_, err := s.open(t, s.job(8, 1)).Finish()
		Must(t, err)

		p := s.open(t, s.job(8, 1))
		idle, err := dial(p.Listens)
		Must(t, err)
		p.Pass(t)
		idle.Close()
	}
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors became %d", before, after)
	}
}
