package transporttest

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"testing"
)

// Meddler sees each piece of one direction of a connection, which starts at offset, and may change
// or delay it. When it returns false the piece is dropped.
type Meddler func(piece []byte, offset int) bool

// Flip changes the byte at one offset.
func Flip(at int) Meddler {
	return func(piece []byte, offset int) bool {
		if i := at - offset; i >= 0 && i < len(piece) {
			piece[i] ^= 0x10
		}
		return true
	}
}

// Relay plays the path to a responder for one connection, and returns the port that leads there.
// A nil Meddler leaves its direction alone.
func Relay(t *testing.T, to netip.AddrPort, out, back Meddler) uint16 {
	t.Helper()
	listener, port := Listener(t)
	var wg sync.WaitGroup
	wg.Go(func() {
		near, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		context.AfterFunc(t.Context(), func() { near.Close() })
		far, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(to))
		if err != nil {
			t.Errorf("relay: %v", err)
			return
		}
		context.AfterFunc(t.Context(), func() { far.Close() })
		wg.Go(func() { forward(far, near, out) })
		forward(near, far, back)
	})
	t.Cleanup(func() {
		listener.Close()
		wg.Wait()
	})
	return port
}

func forward(to, from *net.TCPConn, meddle Meddler) {
	defer func() { _ = to.CloseWrite() }()
	buf := make([]byte, 64<<10)
	for offset := 0; ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		if meddle == nil || meddle(buf[:n], offset) {
			if _, err := to.Write(buf[:n]); err != nil {
				return
			}
		}
		offset += n
	}
}

// Listener listens on a free port of loopback until the test ends.
func Listener(t *testing.T) (*net.TCPListener, uint16) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(Loopback, 0)))
	Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).AddrPort().Port()
}
