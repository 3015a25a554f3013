package tcp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/payload"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// longestWarmUp keeps a long test's warm-up from using up the margin of its timeout.
const longestWarmUp = 100 * time.Millisecond

type initiator struct {
	job   session.Job
	route spec.Route
	to    netip.AddrPort

	message []byte
	out     session.Outcome // its Traffic is also the place in the pattern
}

func (i *initiator) Offer() json.RawMessage {
	return session.Encode(dataport.Offer{Address: i.route.Remote.WithZone("")})
}

// Connect leaves dialling to Run: TCP's handshake is already traffic on the path under test.
func (i *initiator) Connect(_ context.Context, answer json.RawMessage) (route spec.Route, err error) {
	i.to, err = dataport.Destination(i.route.Remote, answer)
	return i.route, err
}

func (i *initiator) Close() error { return nil }

func (i *initiator) Run(ctx context.Context) (session.Outcome, error) {
	// Memory that was never written is one shared page, which is faster to send than any real payload.
	i.message = make([]byte, i.job.Spec.MessageSize(0))
	payload.Pattern(i.job.Token).Fill(i.message, 0)

	dialer := net.Dialer{Timeout: session.Silence, KeepAlive: -1, Control: control(i.job.Spec, i.route.Remote)}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPortFrom(i.route.Local, 0), i.to)
	if err == nil {
		err = drive(ctx, conn, session.Silence, i.test)
	}
	if err != nil {
		return session.Outcome{Tally: session.Tally{Traffic: i.out.Traffic}}, i.explain(err)
	}
	return i.out, nil
}

func (i *initiator) explain(err error) *spec.Failure {
	errno, _ := errors.AsType[unix.Errno](err)
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, errSilent), errors.Is(err, context.Canceled), timeout != nil && timeout.Timeout():
		return dataport.Silent(i.to)
	case errno == unix.ECONNREFUSED, errno == unix.EHOSTUNREACH, errno == unix.ENETUNREACH, errno == unix.EACCES, errno == unix.EPERM:
		return dataport.Refused(i.to, errno)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errno == unix.ECONNRESET, errno == unix.EPIPE, errno == unix.ENOTCONN:
		return spec.Fail(spec.CompletionError, spec.SidePath, "The connection to %s was cut before the test ended (%v). Look for a firewall or proxy that resets connections to data_ports.", i.to, err)
	}
	return failures.From(err)
}

func (i *initiator) test(s *stream) error {
	if err := s.sendWord(i.job.Token); err != nil {
		return err
	}
	token, err := readWord(s)
	if err != nil {
		return err
	}
	if token != i.job.Token {
		return dataport.Refused(i.to, errors.New("something else answered"))
	}
	if i.job.Spec.Test.Latency() {
		return i.latency(s)
	}
	return i.bandwidth(s)
}

// bounds says when posting stops.
type bounds struct {
	messages uint64
	duration time.Duration
}

func (i *initiator) bounds() (warmUp, timed bounds) {
	timed = bounds{i.job.Iterations, i.job.Duration}
	if timed.messages == 0 {
		timed.messages = math.MaxUint64
	}
	return bounds{timed.messages / 10, min(timed.duration/10, longestWarmUp)}, timed
}

// repeat calls step once, and then until a bound is reached.
func (b bounds) repeat(step func() error) error {
	start := time.Now()
	for done := uint64(1); ; done++ {
		if err := step(); err != nil || done >= b.messages || time.Since(start) >= b.duration {
			return err
		}
	}
}

// prepare makes the next message, and returns its place in the pattern.
func (i *initiator) prepare() uint64 {
	offset := i.out.Traffic
	if i.job.Spec.Verify.Value {
		payload.Pattern(i.job.Token).Fill(i.message, offset)
	}
	i.out.Traffic += uint64(len(i.message))
	return offset
}

// exchange times one round trip. The echo has been both ways, so one comparison covers them.
func (i *initiator) exchange(s *stream) (time.Duration, error) {
	offset := i.prepare()
	start := time.Now()
	if err := s.send(i.message); err != nil {
		return 0, err
	}
	if err := s.receive(i.message); err != nil {
		return 0, err
	}
	rtt := time.Since(start)
	if i.job.Spec.Verify.Value {
		if at := payload.Pattern(i.job.Token).Mismatch(i.message, offset); at >= 0 {
			return 0, corrupt(offset+uint64(at), spec.Size(len(i.message)))
		}
	}
	return rtt, nil
}

func (i *initiator) latency(s *stream) error {
	warmUp, timed := i.bounds()
	if err := warmUp.repeat(func() error {
		_, err := i.exchange(s)
		return err
	}); err != nil {
		return err
	}
	samples, cpu := session.Sampler{}, s.thread.meterCPU()
	if err := timed.repeat(func() error {
		rtt, err := i.exchange(s)
		samples.Add(rtt)
		return err
	}); err != nil {
		return err
	}
	i.out.CPU = cpu()
	i.out.RTT = samples.RoundTrips()
	return s.finish()
}

func (i *initiator) bandwidth(s *stream) error {
	warmUp, timed := i.bounds()
	post := func() error {
		i.prepare()
		return s.send(i.message)
	}
	round := func(count uint64) error {
		err := s.sendWord(count)
		for ; count > 0 && err == nil; count-- {
			err = post()
		}
		if err != nil {
			return err
		}
		return s.acknowledged()
	}
	// Each round is as long as all before it, which opens the congestion window.
	start := time.Now()
	for sent := uint64(0); sent == 0 || 2*sent <= warmUp.messages && 2*time.Since(start) <= warmUp.duration; {
		count := max(sent, 1)
		if err := round(count); err != nil {
			return err
		}
		sent += count
	}
	if err := round(0); err != nil {
		return err
	}
	cpu := s.thread.meterCPU()
	if err := timed.repeat(post); err != nil {
		return err
	}
	err := s.finish()
	i.out.CPU = cpu()
	return err
}
