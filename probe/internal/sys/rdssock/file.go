package rdssock

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// file is a real socket.
//
// It makes the message calls itself: the usual wrappers allocate, and ask the kernel for the socket's
// protocol at every receive. Their arguments live here, so that a timed loop allocates nothing.
type file struct {
	descriptor

	header  unix.Msghdr
	vector  unix.Iovec
	name    [unix.SizeofSockaddrInet6]byte
	length  int
	errno   syscall.Errno
	receive func(uintptr) bool
}

func openFile(family int) (File, error) {
	fd, err := unix.Socket(family, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return newFile(fd)
}

func newFile(fd int) (File, error) {
	f := &file{descriptor: descriptor{fd: fd}}
	f.receive = func(uintptr) bool {
		f.call(unix.SYS_RECVMSG, unix.MSG_DONTWAIT|unix.MSG_TRUNC)
		return f.errno != unix.EAGAIN
	}
	if err := f.Attach(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *file) Bind(addr netip.Addr) (netip.AddrPort, error) {
	name := putSockaddr(f.name[:], netip.AddrPortFrom(addr, 0))
	if _, _, errno := unix.Syscall(unix.SYS_BIND, uintptr(f.fd), uintptr(unsafe.Pointer(&name[0])), uintptr(len(name))); errno != 0 {
		return netip.AddrPort{}, errno
	}
	size := uint32(len(f.name))
	if _, _, errno := unix.Syscall(unix.SYS_GETSOCKNAME, uintptr(f.fd), uintptr(unsafe.Pointer(&f.name)), uintptr(unsafe.Pointer(&size))); errno != 0 {
		return netip.AddrPort{}, errno
	}
	return netip.AddrPortFrom(addr, parseSockaddr(f.name[:]).Port()), nil
}

func (f *file) Option(level, name int) (int, error) { return unix.GetsockoptInt(f.fd, level, name) }

func (f *file) SetOption(level, name int, value []byte) error {
	return unix.SetsockoptString(f.fd, level, name, string(value))
}

func (f *file) Ioctl(request uint, value *uint8) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(f.fd), uintptr(request), uintptr(unsafe.Pointer(value))); errno != 0 {
		return errno
	}
	return nil
}

func (f *file) Send(payload, control []byte, to netip.AddrPort) error {
	f.prepare(payload, control, putSockaddr(f.name[:], to))
	// Mainline refuses MSG_NOSIGNAL, and RDS raises no signal.
	if f.call(unix.SYS_SENDMSG, unix.MSG_DONTWAIT); f.errno != 0 {
		return f.errno
	}
	return nil
}

func (f *file) Receive(payload, control []byte) (Datagram, error) {
	f.prepare(payload, control, f.name[:])
	if err := f.awaitMessage(); err != nil && !f.receive(0) {
		return Datagram{}, err
	}
	if f.errno != 0 {
		return Datagram{}, f.errno
	}
	d := Datagram{Length: f.length, ControlLength: int(f.header.Controllen)}
	if f.header.Namelen > 0 {
		d.From = parseSockaddr(f.name[:])
	}
	return d, nil
}

func (f *file) awaitMessage() error {
	if f.conn != nil {
		return f.conn.Read(f.receive)
	}
	return f.block(func() bool {
		f.call(unix.SYS_RECVMSG, unix.MSG_TRUNC)
		return f.errno != unix.EAGAIN && f.errno != unix.ETIMEDOUT // RDS gives the second
	})
}

func (f *file) AwaitRoom() error {
	room := func(wait time.Duration) bool {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(f.fd), Events: unix.POLLOUT}}, int(wait.Milliseconds()))
		return ready > 0 || (err != nil && !errors.Is(err, unix.EINTR))
	}
	if f.conn != nil {
		return f.conn.Write(func(uintptr) bool { return room(0) })
	}
	return f.block(func() bool { return room(slice) })
}

func (f *file) prepare(payload, control, name []byte) {
	f.vector.Base = unsafe.SliceData(payload)
	f.vector.SetLen(len(payload))
	f.header = unix.Msghdr{Name: &name[0], Namelen: uint32(len(name)), Iov: &f.vector, Iovlen: 1, Control: unsafe.SliceData(control)}
	f.header.SetControllen(len(control))
}

func (f *file) call(trap, flags uintptr) {
	for {
		n, _, errno := unix.Syscall(trap, uintptr(f.fd), uintptr(unsafe.Pointer(&f.header)), flags)
		if f.length, f.errno = int(n), errno; errno != unix.EINTR {
			return
		}
	}
}

// putSockaddr writes a sockaddr_in or sockaddr_in6 at the start of b, and returns that part.
func putSockaddr(b []byte, to netip.AddrPort) []byte {
	clear(b[:unix.SizeofSockaddrInet6])
	binary.BigEndian.PutUint16(b[2:], to.Port())
	if to.Addr().Is4() {
		binary.NativeEndian.PutUint16(b, unix.AF_INET)
		*(*[4]byte)(b[4:]) = to.Addr().As4()
		return b[:unix.SizeofSockaddrInet4]
	}
	binary.NativeEndian.PutUint16(b, unix.AF_INET6)
	*(*[16]byte)(b[8:]) = to.Addr().As16()
	return b[:unix.SizeofSockaddrInet6]
}

func parseSockaddr(b []byte) netip.AddrPort {
	port := binary.BigEndian.Uint16(b[2:])
	switch binary.NativeEndian.Uint16(b) {
	case unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[4:])), port)
	case unix.AF_INET6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[8:])).Unmap(), port)
	}
	return netip.AddrPort{}
}
