package rdssock

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Why a send was put off. Nothing was queued, and it can be tried again.
var (
	// ErrFull means that the send buffer is full or, with an [Expose], that no region can be registered yet.
	ErrFull = errors.New("the RDS send buffer is full")
	// ErrCongested means that the receiver's buffer is full. [Socket.Receive] returns when it has cleared.
	ErrCongested = errors.New("the RDS port is congested")
)

// PingPort is answered by the peer's kernel, with an empty message.
const PingPort = 0

// Socket is a bound RDS socket. It is for one goroutine at a time.
type Socket struct {
	// What the kernel gave it.
	Addr                      netip.AddrPort
	Transport                 Transport
	TOS                       uint8
	SendBuffer, ReceiveBuffer int

	stack  *Stack
	file   File
	level  int
	config Config
	uek    bool

	deadline time.Time
	watched  <-chan struct{}
	unwatch  func() bool

	control     []byte
	received    [1024]byte // control messages
	completions []Completion
	scratch     Memory // for what the kernel reaches by address: a cookie, then vectors

	// What decides how it is closed.
	ports   map[uint16]bool // those that it has sent to
	pings   int             // not answered yet
	unsure  bool            // it has sent a message since its last ping
	exposed bool            // the peer may still start a transfer to or from its memory
	closed  bool
}

// Message is a datagram from the socket's peer, or else a notification.
type Message struct {
	Arrived bool // it is a datagram
	Port    uint16
	Length  int    // as it was sent, which can be more than the buffer took
	Cookie  Cookie // names a region of the sender's, or is 0
	// Completions is valid until the next Receive.
	Completions []Completion
}

// Send queues a message for a port of the peer, and does not wait. with may be nil.
// Success says nothing of the peer: the kernel keeps the message until there is a connection.
func (s *Socket) Send(port uint16, payload []byte, with Attachment) error {
	s.control = s.control[:0]
	if with != nil {
		if err := with.attach(s); err != nil {
			return err
		}
	}
	err := s.file.Send(payload, s.control, netip.AddrPortFrom(s.config.Remote, port))
	switch {
	case err == nil:
	case errors.Is(err, unix.EAGAIN):
		return ErrFull
	case errors.Is(err, unix.ENOBUFS):
		return ErrCongested
	case with != nil && errors.Is(err, unix.EOPNOTSUPP):
		return ErrNoRDMA
	default:
		return fmt.Errorf("send %d bytes over RDS to %s: %w", len(payload), s.config.Remote, err)
	}
	if with != nil {
		with.sent(s)
	}
	if s.unsure = port != PingPort; !s.unsure {
		s.pings++
	}
	if !s.ports[port] {
		if s.ports == nil {
			s.ports = map[uint16]bool{}
		}
		s.ports[port] = true
	}
	return nil
}

// Receive waits for a message, and drops those of other hosts. It fails with ctx's error, or with
// [os.ErrDeadlineExceeded]. A zero deadline is none. Passing the same one again spares a timer.
func (s *Socket) Receive(ctx context.Context, buffer []byte, deadline time.Time) (Message, error) {
	for {
		if err := s.arm(ctx, deadline); err != nil {
			return Message{}, err
		}
		d, err := s.file.Receive(buffer, s.received[:])
		switch {
		case err != nil:
			if err = s.waitError(ctx, err); err != nil {
				return Message{}, err
			}
			continue
		case d.From.IsValid() && d.From.Addr() != s.config.Remote:
			if !deadline.IsZero() && !time.Now().Before(deadline) {
				return Message{}, os.ErrDeadlineExceeded
			}
			continue
		}
		m := Message{Arrived: d.From.IsValid(), Port: d.From.Port(), Length: d.Length}
		if m.Arrived && m.Port == PingPort && s.pings > 0 {
			s.pings--
		}
		s.parseControl(&m, s.received[:d.ControlLength])
		return m, nil
	}
}

// AwaitRoom waits until the send buffer is not full. It fails as Receive does.
// Room comes when the peer's kernel acknowledges, whether or not its program reads.
func (s *Socket) AwaitRoom(ctx context.Context, deadline time.Time) error {
	for {
		if err := s.arm(ctx, deadline); err != nil {
			return err
		}
		err := s.file.AwaitRoom()
		if err == nil {
			return nil
		}
		if err = s.waitError(ctx, err); err != nil {
			return err
		}
	}
}

// OnThread runs a timed loop whose waits block one thread, as a database's do. Through the runtime's poller,
// each round trip would also hold several system calls and a hand-over between threads.
func (s *Socket) OnThread(loop func() error) error {
	if err := s.file.Detach(); err != nil {
		return fmt.Errorf("take an RDS socket from the poller: %w", err)
	}
	err := loop()
	if failed := s.file.Attach(); err == nil && failed != nil {
		return fmt.Errorf("return an RDS socket to the poller: %w", failed)
	}
	return err
}

// arm makes the next wait end at the deadline, or with ctx. It looks at ctx last, in case it has just
// overwritten the deadline that ctx's end had set.
func (s *Socket) arm(ctx context.Context, deadline time.Time) error {
	if done := ctx.Done(); done != s.watched {
		s.stopWatching()
		s.watched, s.unwatch = done, context.AfterFunc(ctx, func() { _ = s.file.SetDeadline(time.Unix(1, 0)) })
	}
	if !deadline.Equal(s.deadline) {
		if err := s.file.SetDeadline(deadline); err != nil {
			return err
		}
		s.deadline = deadline
	}
	return ctx.Err()
}

func (s *Socket) stopWatching() {
	if s.unwatch != nil {
		s.unwatch()
	}
	s.watched, s.unwatch = nil, nil
}

// waitError returns nil for a wait that the end of an earlier context cut short.
func (s *Socket) waitError(ctx context.Context, err error) error {
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("wait on an RDS socket: %w", err)
	case ctx.Err() != nil:
		return ctx.Err()
	case s.deadline.IsZero() || time.Now().Before(s.deadline):
		return s.file.SetDeadline(s.deadline)
	}
	return os.ErrDeadlineExceeded
}
