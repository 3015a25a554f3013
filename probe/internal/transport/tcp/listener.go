package tcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// maxCallers is how many connections may wait to bring the token. A newer one pushes out the
// oldest, so idle ones can neither keep the initiator out nor use up descriptors.
const maxCallers = 32

// door tells the initiator from whoever else connects.
type door struct {
	listener *net.TCPListener
	token    uint64

	mu       sync.Mutex
	waiting  []*net.TCPConn
	admitted *net.TCPConn
}

// admit returns the first connection that brings the token, or nil when ctx ends first. It closes
// the listener and every other connection, having written to none.
func admit(ctx context.Context, listener *net.TCPListener, token uint64) (*net.TCPConn, error) {
	d := &door{listener: listener, token: token}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()

	var readers sync.WaitGroup
	var err error
	for err == nil || aborted(err) {
		var conn *net.TCPConn
		if conn, err = listener.AcceptTCP(); err == nil {
			d.mu.Lock()
			d.waiting = append(d.waiting, conn)
			d.mu.Unlock()
			d.keep(maxCallers)
			readers.Go(func() { d.check(conn) })
		}
	}
	d.keep(0)
	readers.Wait()
	if d.admitted != nil || errors.Is(err, net.ErrClosed) {
		return d.admitted, nil
	}
	return nil, fmt.Errorf("accept the data connection: %w", err)
}

// aborted reports an error that accept(2) passes on from one caller's connection.
func aborted(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return slices.Contains([]unix.Errno{unix.EPROTO, unix.EHOSTDOWN, unix.EHOSTUNREACH, unix.ENETUNREACH}, errno)
}

// keep closes all but the newest n connections that are waiting.
func (d *door) keep(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for ; len(d.waiting) > n; d.waiting = d.waiting[1:] {
		d.waiting[0].Close()
	}
}

func (d *door) check(conn *net.TCPConn) {
	token, err := readWord(conn)
	d.mu.Lock()
	defer d.mu.Unlock()
	at := slices.Index(d.waiting, conn)
	if at < 0 {
		return
	}
	d.waiting = slices.Delete(d.waiting, at, at+1)
	if err != nil || token != d.token || d.admitted != nil {
		conn.Close()
		return
	}
	d.admitted = conn
	d.listener.Close()
}
