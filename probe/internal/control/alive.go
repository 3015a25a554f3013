package control

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A frozen exporter accepts no connection. Its host's kernel takes them until the accept queue is full, and
// from then on ignores them, exactly as a host does that is off. This file has two ways to tell the two apart.

const (
	// knockAfter is how long a dial may go unanswered before the host's kernel is asked.
	knockAfter = 300 * time.Millisecond
	// maxTethers bounds the connections that are kept open to frozen exporters.
	maxTethers = 1024
)

// knock reports whether the host refuses a connection to TCP port 0, on which nothing can listen.
// A firewall may drop that, so false proves nothing.
func knock(ctx context.Context, addr netip.Addr) bool {
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(addr, 0).String())
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, unix.ECONNREFUSED)
}

// tethers keeps one idle connection to each exporter that has stopped replying. The host's kernel answers its
// keep-alive packets whatever the exporter does, and they pass any firewall that probes pass.
type tethers struct {
	mu     sync.Mutex
	open   map[netip.AddrPort]*tether
	closed bool
	work   sync.WaitGroup
}

type tether struct {
	cut       context.CancelFunc
	connected bool
}

// tie connects to an exporter, unless it is tied already. The tether ends about 8 s after its host does.
func (t *tethers) tie(exporter netip.AddrPort) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || t.open[exporter] != nil || len(t.open) == maxTethers {
		return
	}
	if t.open == nil {
		t.open = map[netip.AddrPort]*tether{}
	}
	ctx, cut := context.WithCancel(context.Background())
	one := &tether{cut: cut}
	t.open[exporter] = one
	t.work.Go(func() {
		defer cut()
		t.keep(ctx, exporter, one)
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.open, exporter)
	})
}

// keep returns when the connection has ended or was cut.
func (t *tethers) keep(ctx context.Context, exporter netip.AddrPort, one *tether) {
	const beat = 2 * time.Second
	dialer := net.Dialer{Timeout: dialTimeout, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: beat, Interval: beat, Count: 3}}
	conn, err := dialer.DialContext(ctx, "tcp", exporter.String())
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	t.mu.Lock()
	one.connected = true
	t.mu.Unlock()
	_, _ = conn.Read(make([]byte, 1)) // a server sends nothing unasked, so any outcome is the end
}

// hostIsUp reports whether a tether to one of the addresses is connected.
func (t *tethers) hostIsUp(addrs []netip.Addr, port uint16) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, addr := range addrs {
		if one := t.open[netip.AddrPortFrom(addr, port)]; one != nil && one.connected {
			return true
		}
	}
	return false
}

// untie is for an exporter that replies again.
func (t *tethers) untie(exporter netip.AddrPort) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if one := t.open[exporter]; one != nil {
		one.cut()
	}
}

func (t *tethers) close() {
	t.mu.Lock()
	t.closed = true
	for _, one := range t.open {
		one.cut()
	}
	t.mu.Unlock()
	t.work.Wait()
}
