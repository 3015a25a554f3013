package tcp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/payload"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
)

type responder struct {
	job      session.Job
	addr     netip.Addr
	listener *net.TCPListener

	buffer   []byte
	received uint64 // payload bytes, and so the place in the pattern
	tally    session.Tally
	failure  error
}

func listen(ctx context.Context, job session.Job, addr netip.Addr) (session.Responder, error) {
	config := net.ListenConfig{KeepAlive: -1, Control: control(job.Spec, addr)}
	config.SetMultipathTCP(false)
	listener, err := dataport.Listen(job.DataPorts, func(port uint16) (net.Listener, error) {
		return config.Listen(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
	})
	if err != nil {
		return nil, err
	}
	return &responder{job: job, addr: addr, listener: listener.(*net.TCPListener), buffer: make([]byte, receiveSize(job.Spec))}, nil
}

func (r *responder) Answer() json.RawMessage {
	return session.Encode(dataport.Answer{Port: r.listener.Addr().(*net.TCPAddr).AddrPort().Port()})
}

func (r *responder) Close() error {
	if err := r.listener.Close(); err != nil && !errors.Is(err, net.ErrClosed) {
		return failures.From(err)
	}
	return nil
}

func (r *responder) Serve(ctx context.Context) (session.Tally, error) {
	conn, err := admit(ctx, r.listener, r.job.Token)
	if err != nil {
		return r.tally, failures.From(err)
	}
	if conn != nil {
		// A connection that breaks is for the initiator to report. Only trouble before the test is this end's.
		began := false
		err := drive(ctx, conn, 0, func(s *stream) error {
			// With net.ipv4.tcp_reflect_tos, a connection does not inherit its listener's mark.
			if err := mark(s.fd, r.job.Spec, r.addr); err != nil {
				return err
			}
			began = true
			return r.test(s)
		})
		if !began {
			return r.tally, failures.From(err)
		}
	}
	<-ctx.Done()
	return r.tally, r.failure
}

func (r *responder) test(s *stream) error {
	loop := r.count
	if r.job.Spec.Test.Latency() {
		loop = r.echo
	}
	if err := s.sendWord(r.job.Token); err != nil {
		return err
	}
	if err := loop(s); err != nil {
		return err
	}
	return s.acknowledge()
}

func (r *responder) echo(s *stream) error {
	cpu := s.thread.meterCPU()
	for {
		err := s.receive(r.buffer)
		if errors.Is(err, io.EOF) {
			r.tally.CPU = cpu()
			return nil
		}
		if err != nil {
			return err
		}
		if err := s.send(r.buffer); err != nil {
			return err
		}
		r.tally.Traffic += uint64(len(r.buffer))
	}
}

func (r *responder) count(s *stream) error {
	size := uint64(r.job.Spec.MessageSize(0))
	if err := r.warmUp(s, size); err != nil {
		return err
	}
	// The clock starts before the initiator is told to, so all that is counted crossed while it ran.
	cpu, before, start := s.thread.meterCPU(), r.received, time.Now()
	last := start
	err := s.acknowledge()
	for err == nil {
		if err = r.take(s, uint64(len(r.buffer))); err == nil {
			last = time.Now()
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	bytes := r.received - before
	r.tally.CPU = cpu()
	r.tally.Arrived = session.Flow{Messages: bytes / size, Bytes: bytes, Elapsed: last.Sub(start)}
	return nil
}

// warmUp returns when the start message has come.
func (r *responder) warmUp(s *stream, size uint64) error {
	for {
		count, err := readWord(s)
		if err != nil || count == 0 {
			return err
		}
		for end := r.received + count*size; r.received < end; {
			if err := r.take(s, end-r.received); err != nil {
				return err
			}
		}
		if err := s.acknowledge(); err != nil {
			return err
		}
	}
}

// take reads what has arrived, up to limit bytes.
func (r *responder) take(s *stream, limit uint64) error {
	n, err := s.Read(r.buffer[:min(limit, uint64(len(r.buffer)))])
	if r.job.Spec.Verify.Value && r.failure == nil {
		if at := payload.Pattern(r.job.Token).Mismatch(r.buffer[:n], r.received); at >= 0 {
			r.failure = corrupt(r.received+uint64(at), r.job.Spec.MessageSize(0))
		}
	}
	r.received += uint64(n)
	return err
}
