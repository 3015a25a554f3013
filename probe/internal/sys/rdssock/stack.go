package rdssock

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// Transport is what the kernel carries a socket's messages over.
type Transport uint8

// The transports.
const (
	Any      Transport = iota // the kernel's choice: RDMA, else TCP
	RDMA                      // rds_rdma
	TCP                       // rds_tcp
	Loopback                  // the kernel's own, which cannot be asked for
)

// Why a socket cannot be opened, besides [rdsinfo.ErrNotLoaded], [*BufferError] and [*BacklogError].
var (
	ErrTransportNotLoaded = errors.New("the RDS transport is not loaded")
	ErrAddress            = errors.New("no RDS transport serves the address")
	ErrUnknownKernel      = errors.New("the kernel does not tell a socket's RDS transport")
)

// BufferError says that the kernel's limit forbids a buffer size.
type BufferError struct {
	Sysctl        string
	Wanted, Limit int
}

func (e *BufferError) Error() string {
	return fmt.Sprintf("a socket buffer of %d bytes is over %s, which is %d", e.Wanted, e.Sysctl, e.Limit)
}

// Stack opens sockets, and looks after those that cannot be closed at once. It is safe for concurrent use.
type Stack struct {
	Kernel

	ctx  context.Context // ends the waits of retired sockets
	stop context.CancelFunc

	mu      sync.Mutex
	retired map[*Socket]time.Time

	queuesMu sync.Mutex
	queues   map[netip.AddrPort]bool // nil where they could not be read
	queuesAt time.Time
}

// NewStack opens nothing.
func NewStack(kernel Kernel) *Stack {
	ctx, stop := context.WithCancel(context.Background())
	return &Stack{Kernel: kernel, ctx: ctx, stop: stop, retired: map[*Socket]time.Time{}}
}

// Close gives up on the parked sockets, and closes them as the end of the process would.
func (st *Stack) Close() { st.stop() }

// Config describes a socket. Each talks to one host, and so uses one of the kernel's connections.
type Config struct {
	Local     netip.Addr
	Remote    netip.Addr // not needed for a socket that sends nothing
	Transport Transport
	TOS       uint8
	// Buffer is the bytes that the send buffer, and the receive buffer, must hold. Where the kernel's
	// limits allow, they are raised further, to RoomFor.
	Buffer, RoomFor int
	// Exact makes Buffer the size also where the kernel's default is larger.
	Exact bool
}

// Open binds a socket to a free port. That opens no connection: the first send does.
// The kernel can drop a TOS without an error, so look at what the socket says that it got.
func (st *Stack) Open(c Config) (*Socket, error) {
	status := st.Status()
	switch {
	case !status.Loaded:
		return nil, rdsinfo.ErrNotLoaded
	case c.Transport == RDMA && !status.RDMA, c.Transport == TCP && !status.TCP:
		return nil, ErrTransportNotLoaded // asking for it would make the kernel load it
	case c.Transport == Any && !status.RDMA && !status.TCP && !c.Local.IsLoopback():
		return nil, ErrTransportNotLoaded
	}
	if err := st.backlog(c); err != nil {
		return nil, err
	}
	f, err := st.Socket(status.Family)
	if err != nil {
		return nil, fmt.Errorf("open an RDS socket: %w", err)
	}
	s := &Socket{stack: st, file: f, level: status.Level, config: c}
	if err := s.setUp(); err != nil {
		_ = f.Close() // it has sent nothing
		return nil, err
	}
	return s, nil
}

func (s *Socket) setUp() error {
	if err := s.bind(); err != nil {
		return err
	}
	if tos := s.config.TOS; tos != 0 && s.Transport != Loopback {
		if err := s.file.Ioctl(ioctlSetTOS, &tos); err != nil && !errors.Is(err, unix.ENOTTY) {
			return fmt.Errorf("set the TOS of an RDS socket: %w", err)
		}
		if err := s.file.Ioctl(ioctlGetTOS, &s.TOS); err != nil && !errors.Is(err, unix.ENOTTY) {
			return fmt.Errorf("read the TOS of an RDS socket: %w", err)
		}
	}
	for _, option := range []int{optRecvErr, optCongMonitor} {
		if err := s.setInt(s.level, option, 1); err != nil {
			return fmt.Errorf("set RDS option %d: %w", option, err)
		}
	}
	var err error
	if s.SendBuffer, err = s.sizeBuffer(unix.SO_SNDBUF, "net.core.wmem_max"); err != nil {
		return err
	}
	s.ReceiveBuffer, err = s.sizeBuffer(unix.SO_RCVBUF, "net.core.rmem_max")
	return err
}

func (s *Socket) bind() error {
	option := optTransportUEK
	if _, err := s.file.Option(s.level, optTransportUEK); err == nil {
		s.uek = true
	} else if _, err := s.file.Option(s.level, optTransportMainline); err == nil {
		option = optTransportMainline
	} else {
		return ErrUnknownKernel
	}
	if asked := s.config.Transport; asked == RDMA || asked == TCP {
		number := transportIB
		if asked == TCP {
			number = transportTCP
		}
		if err := s.setInt(s.level, option, number); errors.Is(err, unix.ENOPROTOOPT) {
			return ErrTransportNotLoaded
		} else if err != nil {
			return fmt.Errorf("choose the RDS transport: %w", err)
		}
	}
	var err error
	s.Addr, err = s.file.Bind(s.config.Local)
	switch {
	case errors.Is(err, unix.EADDRNOTAVAIL), errors.Is(err, unix.ENOPROTOOPT), errors.Is(err, unix.EINVAL):
		return ErrAddress
	case err != nil:
		return fmt.Errorf("bind an RDS socket to %s: %w", s.config.Local, err)
	}
	number, err := s.file.Option(s.level, option)
	switch {
	case err != nil:
		return fmt.Errorf("read the RDS transport: %w", err)
	case s.config.Local.IsLoopback(): // older kernels give their loop the number of RDMA
		s.Transport = Loopback
	case number == transportIB:
		s.Transport = RDMA
	case number == transportTCP:
		s.Transport = TCP
	default:
		return ErrUnknownKernel
	}
	return nil
}

// sizeBuffer returns the bytes that RDS will queue, which is half of what the kernel reports.
func (s *Socket) sizeBuffer(option int, sysctl string) (int, error) {
	c := s.config
	doubled, err := s.file.Option(unix.SOL_SOCKET, option)
	if want := max(c.Buffer, c.RoomFor); err == nil && (c.Exact || doubled/2 < want) {
		if err = s.setInt(unix.SOL_SOCKET, option, min(want, 1<<30-1)); err == nil {
			doubled, err = s.file.Option(unix.SOL_SOCKET, option)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("size the buffer of an RDS socket: %w", err)
	}
	if doubled/2 < min(c.Buffer, 1<<30-1) {
		return 0, &BufferError{Sysctl: sysctl, Wanted: c.Buffer, Limit: doubled / 2}
	}
	return doubled / 2, nil
}

func (s *Socket) setInt(level, name, value int) error {
	return s.file.SetOption(level, name, binary.NativeEndian.AppendUint32(nil, uint32(value)))
}
