package tcp

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// control sets a socket's options before it connects or listens: the handshake is marked too, and
// it fixes the window's scale.
func control(s spec.Spec, addr netip.Addr) func(_, _ string, raw syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) error {
		var err error
		failed := raw.Control(func(fd uintptr) {
			err = errors.Join(setBuffers(int(fd), s), mark(int(fd), s, addr))
		})
		return errors.Join(failed, err)
	}
}

func mark(fd int, s spec.Spec, addr netip.Addr) error {
	level, option := unix.IPPROTO_IP, unix.IP_TOS
	if addr.Is6() {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_TCLASS
	}
	if err := unix.SetsockoptInt(fd, level, option, s.DSCP.Value<<2); err != nil {
		return fmt.Errorf("set dscp %d: %w", s.DSCP.Value, err)
	}
	return nil
}

// setBuffers reads each size back, because the kernel cuts one down to its limit without a word.
func setBuffers(fd int, s spec.Spec) error {
	if !s.SocketBuffer.Set {
		return nil
	}
	want := s.SocketBuffer.Value
	for _, buffer := range []struct {
		option int
		sysctl string
	}{{unix.SO_SNDBUF, "net.core.wmem_max"}, {unix.SO_RCVBUF, "net.core.rmem_max"}} {
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, buffer.option, int(want)); err != nil {
			return fmt.Errorf("set socket_buffer: %w", err)
		}
		doubled, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, buffer.option)
		if err != nil {
			return fmt.Errorf("read socket_buffer back: %w", err)
		}
		if got := spec.Size(doubled / 2); got < want {
			return spec.Fail(spec.Resources, spec.SideLocal, "A socket_buffer of %s is over the kernel's limit of %s. Ask for less, or raise the sysctl %s to %d.", want, got, buffer.sysctl, int64(want))
		}
	}
	return nil
}

// checkBuffers tries socket_buffer on a socket of its own.
func checkBuffers(s spec.Spec) error {
	if !s.SocketBuffer.Set {
		return nil
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return failures.From(fmt.Errorf("open a socket: %w", err))
	}
	defer unix.Close(fd)
	if err := setBuffers(fd, s); err != nil {
		return failures.From(err)
	}
	return nil
}
