package rdsfake

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
)

// The numbers are written out again here, so that a wrong one in the product does not pass.
const (
	overRDMA = 0
	overTCP  = 2

	// patience is how long UEK's cancel and close wait for the adapter.
	patience = 6 * time.Second
)

type socket struct {
	host      *Host
	addr      netip.AddrPort
	transport int
	tos       uint8
	deadline  time.Time
	pinged    netip.Addr

	sendBuffer, receiveBuffer int // doubled, as the kernel keeps them
	unacknowledged, waiting   int
	inAdapter                 []*message

	queue       []incoming
	completions []completion
	blocked     []*socket // senders that found this one congested
	uncongested bool
	regions     map[uint64]region
}

type incoming struct {
	from    netip.AddrPort
	payload []byte
	cookie  uint64
}

func (s *socket) lock() func() {
	s.host.net.mu.Lock()
	return s.host.net.mu.Unlock
}

func (s *socket) enqueue(in incoming) {
	s.queue, s.waiting = append(s.queue, in), s.waiting+len(in.payload)
}

func (s *socket) congested() bool { return s.waiting > s.receiveBuffer/2 }

func (s *socket) Bind(addr netip.Addr) (netip.AddrPort, error) {
	defer s.lock()()
	h := s.host
	rdma, tcp := h.Modules.RDMA && holds(h.RDMA, addr), h.Modules.TCP && h.has(addr)
	switch {
	case s.transport == overRDMA && !rdma, s.transport == overTCP && !tcp:
		return s.addr, unix.ENOPROTOOPT
	case s.transport >= 0:
	case rdma || addr.IsLoopback():
		s.transport = overRDMA
	case tcp:
		s.transport = overTCP
	default:
		return s.addr, unix.EADDRNOTAVAIL
	}
	h.nextPort++
	s.addr = netip.AddrPortFrom(addr, h.nextPort)
	h.sockets[s.addr] = s
	return s.addr, nil
}

func (s *socket) transportOption() int {
	if s.host.UEK {
		return 9
	}
	return 8
}

func (s *socket) Option(level, name int) (int, error) {
	defer s.lock()()
	switch {
	case level == unix.SOL_SOCKET && name == unix.SO_SNDBUF:
		return s.sendBuffer, nil
	case level == unix.SOL_SOCKET && name == unix.SO_RCVBUF:
		return s.receiveBuffer, nil
	case level == s.host.Modules.Level && name == s.transportOption():
		return s.transport, nil
	}
	return 0, unix.ENOPROTOOPT
}

func (s *socket) SetOption(level, name int, value []byte) error {
	defer s.lock()()
	h, number := s.host, int(int32(binary.NativeEndian.Uint32(value)))
	switch {
	case level == unix.SOL_SOCKET && name == unix.SO_SNDBUF:
		s.sendBuffer = 2 * min(number, BufferLimit)
	case level == unix.SOL_SOCKET && name == unix.SO_RCVBUF:
		s.receiveBuffer = 2 * min(number, BufferLimit)
	case level != h.Modules.Level:
		return unix.ENOPROTOOPT
	case name == s.transportOption() && s.transport >= 0:
		return unix.EOPNOTSUPP
	case name == s.transportOption():
		if s.transport = number; (number == overRDMA && !h.Modules.RDMA) || (number == overTCP && !h.Modules.TCP) {
			h.harm("a transport's module was loaded")
		}
	case name == 8:
		h.harm("option 8 reset connections")
	case name == 1:
		h.stats.Cancels++
		s.drop(func(m *message) bool { return m.to.Port() == binary.BigEndian.Uint16(value[2:]) })
	case name == 3:
		return s.free(value)
	case name == 7:
		return s.register(value)
	case name != 5 && name != 6:
		return unix.ENOPROTOOPT
	}
	return nil
}

func (s *socket) Ioctl(request uint, value *uint8) error {
	defer s.lock()()
	switch {
	case request == 0x89E1:
		*value = s.tos
	case request != 0x89E0, s.transport < 0 && !s.host.UEK:
		return unix.ENOTTY
	case s.transport != overTCP:
		s.tos = *value
	}
	return nil
}

func (s *socket) Send(payload, control []byte, to netip.AddrPort) error {
	defer s.lock()()
	h, n := s.host, s.host.net
	var receiver *socket
	if owner := n.owner(to.Addr()); owner != nil {
		receiver = owner.sockets[to]
	}
	switch {
	case len(payload) > min(s.sendBuffer/2, 1<<20):
		return unix.EMSGSIZE
	case to.Addr().Is4() != s.addr.Addr().Is4(), len(control) > 0 && s.transport != overRDMA:
		return unix.EOPNOTSUPP
	case receiver != nil && receiver.congested():
		receiver.blocked = append(receiver.blocked, s)
		h.stats.Congested++
		return unix.ENOBUFS
	case s.unacknowledged >= s.sendBuffer/2:
		return unix.EAGAIN
	}
	m := &message{from: s, to: to, payload: bytes.Clone(payload)}
	if err := s.attach(m, control); err != nil {
		return err
	}
	h.stats.LastTOS = int(s.tos)
	if h.stats.Sent++; to.Port() == 0 {
		h.stats.Pings++
		s.pinged = to.Addr()
	}
	s.unacknowledged, s.inAdapter = s.unacknowledged+len(payload), append(s.inAdapter, m)
	n.post(s.addr.Addr(), m)
	return nil
}

func (s *socket) Receive(payload, control []byte) (d rdssock.Datagram, err error) {
	defer s.lock()()
	if err := s.await(func() bool { return len(s.completions) > 0 || s.uncongested || len(s.queue) > 0 }); err != nil {
		return d, err
	}
	const perCall = 4
	switch level := s.host.Modules.Level; {
	case len(s.completions) > 0:
		count := min(len(s.completions), perCall)
		for _, c := range s.completions[:count] {
			data := binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint64(nil, c.tag), uint32(c.status))
			d.ControlLength += putControl(control[d.ControlLength:], level, 4, append(data, 0, 0, 0, 0))
		}
		s.completions = s.completions[count:]
	case s.uncongested:
		s.uncongested, d.ControlLength = false, putControl(control, level, 5, make([]byte, 8))
	default:
		in := s.queue[0]
		s.queue, s.waiting = s.queue[1:], s.waiting-len(in.payload)
		s.host.stats.Delivered++
		copy(payload, in.payload)
		if d.From, d.Length = in.from, len(in.payload); in.cookie != 0 {
			d.ControlLength = putControl(control, level, 2, binary.NativeEndian.AppendUint64(nil, in.cookie))
		}
		if !s.congested() && len(s.blocked) > 0 {
			for _, sender := range s.blocked {
				sender.uncongested = true
			}
			s.blocked = nil
			s.host.net.wake()
		}
	}
	return d, nil
}

func (s *socket) AwaitRoom() error {
	defer s.lock()()
	return s.await(func() bool { return s.unacknowledged < s.sendBuffer/2 })
}

func (s *socket) await(ready func() bool) error {
	for !ready() {
		if !s.deadline.IsZero() && !time.Now().Before(s.deadline) {
			return os.ErrDeadlineExceeded
		}
		s.host.net.await(s.deadline)
	}
	return nil
}

// The fake has one way to wait.
func (s *socket) Detach() error { return nil }
func (s *socket) Attach() error { return nil }

func (s *socket) SetDeadline(deadline time.Time) error {
	defer s.lock()()
	s.deadline = deadline
	s.host.net.wake()
	return nil
}

func (s *socket) Close() error {
	defer s.lock()()
	s.drop(func(*message) bool { return true })
	delete(s.host.sockets, s.addr)
	s.host.stats.Open--
	return nil
}

func (s *socket) drop(which func(*message) bool) {
	n := s.host.net
	for deadline := time.Now().Add(patience); s.host.UEK && slices.ContainsFunc(s.inAdapter, which); n.await(deadline) {
		if !time.Now().Before(deadline) {
			s.host.harm("a cancel or close dropped the connection")
			break
		}
	}
	s.inAdapter = slices.DeleteFunc(s.inAdapter, which)
	if !n.faults.Cut {
		return // what is on the wire cannot be called back
	}
	for _, l := range n.lines {
		l.queue = slices.DeleteFunc(l.queue, func(m *message) bool { return m.from == s && !m.pong && which(m) })
	}
}
