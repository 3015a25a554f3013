package rdssock

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// What a kernel or transport can lack.
var (
	ErrNoRDMA     = errors.New("this RDS transport has no RDMA operations")
	ErrNoRegister = errors.New("this kernel registers memory only along with a message")
)

// MaxVectors is the most local buffers in one [Transfer].
const MaxVectors = 512

const (
	cookieBytes = 8
	vectorBytes = 16
)

// Attachment is what a message can carry besides its payload: an [*Expose], a [Cookie] or a [*Transfer].
type Attachment interface {
	attach(*Socket) error
	sent(*Socket)
}

// Expose registers memory as a region that the peer can read and write, and tells the peer its cookie.
// It is the only way to register that mainline has, and works once the connection is up.
type Expose struct {
	Memory Memory
	Once   bool   // the kernel releases the region after one transfer
	Cookie Cookie // set by a send that succeeds
}

// Cookie names a region. As an attachment, it tells the peer of one that is registered already.
type Cookie uint64

// Transfer moves bytes between local memory and a region of the peer's, ahead of its message.
type Transfer struct {
	Cookie Cookie
	Offset int
	// Local is given to the kernel as this many vectors of equal size. 0 means 1.
	Local   Memory
	Vectors int
	Write   bool
	Fence   bool // hold the message until a read has finished
	// Notify asks for a Completion with this Tag. A transfer that fails gives one regardless.
	Notify bool
	Tag    uint64
}

// Completion is the end of a [Transfer].
type Completion struct {
	Tag    uint64
	Status Status
}

// Status is how a transfer ended.
type Status int32

// The statuses.
const (
	Success Status = iota
	RemoteError
	Canceled
	Dropped
	OtherError
)

func (s Status) String() string {
	switch s {
	case Success:
		return "success"
	case RemoteError:
		return "the peer's adapter refused the access"
	case Canceled:
		return "it was canceled"
	case Dropped:
		return "it was dropped when the connection broke"
	case OtherError:
		return "the adapter gave up on it"
	}
	return fmt.Sprintf("status %d", int32(s))
}

func (e *Expose) attach(s *Socket) error {
	if err := s.needScratch(); err != nil {
		return err
	}
	s.putControl(cmsgRDMAMap, e.Memory.Addr, uint64(len(e.Memory.Bytes)), s.scratch.Addr, regionFlags(e.Once))
	return nil
}

func (e *Expose) sent(s *Socket) {
	e.Cookie, s.exposed = Cookie(binary.NativeEndian.Uint64(s.scratch.Bytes)), true
}

func (c Cookie) attach(s *Socket) error {
	s.putControl(cmsgRDMADest, uint64(c))
	return nil
}

func (Cookie) sent(s *Socket) { s.exposed = true }

func (t *Transfer) attach(s *Socket) error {
	count, total := max(t.Vectors, 1), len(t.Local.Bytes)
	if count > MaxVectors || total%count != 0 {
		return fmt.Errorf("%d bytes cannot be split into %d equal vectors", total, count)
	}
	if err := s.needScratch(); err != nil {
		return err
	}
	vectors, each := s.scratch.Slice(cookieBytes, count*vectorBytes), total/count
	for i := range count {
		putWords(vectors.Bytes[i*vectorBytes:], t.Local.Addr+uint64(i*each), uint64(each))
	}
	var flags uint64
	if t.Write {
		flags |= flagReadWrite
	} else if t.Fence {
		flags |= flagFence
	}
	if t.Notify {
		flags |= flagNotifyMe
	}
	s.putControl(cmsgRDMAArgs, uint64(t.Cookie), uint64(t.Offset), uint64(total), vectors.Addr, uint64(count), flags, t.Tag)
	return nil
}

func (*Transfer) sent(*Socket) {}

// Register makes a region with a call of its own. It fails with [ErrFull] while the kernel's pool is
// empty, and on mainline with [ErrNoRegister].
func (s *Socket) Register(m Memory, once bool) (Cookie, error) {
	if err := s.needScratch(); err != nil {
		return 0, err
	}
	const sockaddrStorage = 128
	var args [sockaddrStorage + 32]byte
	putSockaddr(args[:], netip.AddrPortFrom(s.config.Remote, 0))
	putWords(args[sockaddrStorage:], m.Addr, uint64(len(m.Bytes)), s.scratch.Addr, regionFlags(once))
	switch err := s.file.SetOption(s.level, optGetMRForDest, args[:]); {
	case errors.Is(err, unix.EAGAIN):
		return 0, ErrFull
	case errors.Is(err, unix.EOPNOTSUPP), errors.Is(err, unix.ENODEV), errors.Is(err, unix.ENOPROTOOPT):
		return 0, ErrNoRegister
	case err != nil:
		return 0, fmt.Errorf("register %d bytes with RDS: %w", len(m.Bytes), err)
	}
	return Cookie(binary.NativeEndian.Uint64(s.scratch.Bytes)), nil
}

// Free releases a region. Closing the socket releases all.
func (s *Socket) Free(c Cookie) error {
	var args [16]byte
	putWords(args[:], uint64(c), 0)
	if err := s.file.SetOption(s.level, optFreeMR, args[:]); err != nil {
		return fmt.Errorf("release an RDS region: %w", err)
	}
	return nil
}

func regionFlags(once bool) uint64 {
	if once {
		return flagReadWrite | flagUseOnce
	}
	return flagReadWrite
}

func (s *Socket) needScratch() (err error) {
	if s.scratch.Bytes == nil {
		s.scratch, err = s.stack.Allocate(cookieBytes + MaxVectors*vectorBytes)
	}
	return err
}

func (s *Socket) putControl(kind int32, words ...uint64) {
	s.control = append(s.control[:0], make([]byte, unix.CmsgSpace(8*len(words)))...)
	header := (*unix.Cmsghdr)(unsafe.Pointer(&s.control[0]))
	header.Level, header.Type = int32(s.level), kind
	header.SetLen(unix.CmsgLen(8 * len(words)))
	putWords(s.control[unix.CmsgLen(0):], words...)
}

func putWords(b []byte, words ...uint64) {
	for i, word := range words {
		binary.NativeEndian.PutUint64(b[8*i:], word)
	}
}

func (s *Socket) parseControl(m *Message, control []byte) {
	s.completions = s.completions[:0]
	for len(control) >= unix.CmsgLen(0) {
		header, data, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			break
		}
		switch control = rest; {
		case int(header.Level) != s.level:
		case header.Type == cmsgRDMADest && len(data) >= 8:
			m.Cookie = Cookie(binary.NativeEndian.Uint64(data))
		case header.Type == cmsgRDMAStatus && len(data) >= 12:
			s.completions = append(s.completions, Completion{Tag: binary.NativeEndian.Uint64(data), Status: Status(binary.NativeEndian.Uint32(data[8:]))})
		}
	}
	m.Completions = s.completions
}
