package rdssock

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// udpSocket puts the real calls over UDP on loopback, which takes the same addresses and flags as RDS.
func udpSocket(t *testing.T, addr netip.Addr) *Socket {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	s := &Socket{config: Config{Remote: netip.MustParseAddr("127.0.0.1")}}
	if s.file, err = newFile(fd); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.release)
	if s.Addr, err = s.file.Bind(addr); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestRealCalls(t *testing.T) {
	home := netip.MustParseAddr("127.0.0.1")
	a, b, stranger := udpSocket(t, home), udpSocket(t, home), udpSocket(t, home.Next())
	t.Run("on the poller", func(t *testing.T) { exercise(t, a, b, stranger) })
	t.Run("on a thread", func(t *testing.T) {
		err := a.OnThread(func() error {
			return b.OnThread(func() error { exercise(t, a, b, stranger); return nil })
		})
		if err != nil {
			t.Error(err)
		}
	})
	t.Run("back on the poller", func(t *testing.T) { exercise(t, a, b, stranger) })
}

func exercise(t *testing.T, a, b, stranger *Socket) {
	patience, buffer := time.Now().Add(time.Minute), make([]byte, 4)
	if err := errors.Join(stranger.Send(b.Addr.Port(), []byte("no"), nil), a.AwaitRoom(t.Context(), patience), a.Send(b.Addr.Port(), []byte("too long"), nil)); err != nil {
		t.Fatal(err)
	}
	m, err := b.Receive(t.Context(), buffer, patience)
	if err != nil || !m.Arrived || m.Port != a.Addr.Port() || m.Length != 8 || string(buffer) != "too " {
		t.Errorf("got %+v with %q: %v", m, buffer, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(time.Millisecond, cancel)
	if _, err := b.Receive(ctx, buffer, time.Time{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait gave %v", err)
	}
	deadline := time.Now().Add(20 * time.Millisecond)
	if _, err := b.Receive(t.Context(), buffer, deadline); !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().Before(deadline) {
		t.Errorf("the next wait gave %v, %s before its deadline", err, time.Until(deadline))
	}

	// A process that was stopped past a deadline must still find what came in time.
	if err := a.Send(b.Addr.Port(), nil, nil); err != nil {
		t.Fatal(err)
	}
	if _, err := unix.Poll([]unix.PollFd{{Fd: int32(b.file.(*file).fd), Events: unix.POLLIN}}, 60_000); err != nil && !errors.Is(err, unix.EINTR) {
		t.Fatal(err)
	}
	if m, err := b.Receive(t.Context(), nil, deadline); err != nil || !m.Arrived || m.Length != 0 {
		t.Errorf("after the deadline: %+v, %v", m, err)
	}
}

func TestSockaddr(t *testing.T) {
	for text, size := range map[string]int{"192.0.2.1:258": 16, "[2001:db8::1]:258": 28} {
		addr := netip.MustParseAddrPort(text)
		name := putSockaddr(make([]byte, unix.SizeofSockaddrInet6), addr)
		if len(name) != size || name[2] != 1 || name[3] != 2 || parseSockaddr(name) != addr {
			t.Errorf("%s is written as %x", addr, name)
		}
	}
}
