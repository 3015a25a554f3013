package daemon

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxConnections = 4096
	// maxWeight bounds the memory of all connections. It has room for the most that there may be, each with a usual request.
	maxWeight = 128 << 20
	// plainWeight is that of a connection's goroutines and buffers, and tlsWeight the same with TLS.
	plainWeight = 24 << 10
	tlsWeight   = 48 << 10
	// byteWeight is that of each byte of a request. Short headers and JSON take this much once they are parsed.
	byteWeight = 16
	// warnEvery is the least time between two warnings that connections are being closed.
	warnEvery = time.Minute
)

// mostConnections leaves descriptors for what each request opens in turn: a look-up, a call to a peer, a data path.
func mostConnections() int {
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) != nil {
		return maxConnections
	}
	return int(min(maxConnections, files.Cur/4))
}

// connections bounds those of a server. A listener that stopped accepting would let whoever holds
// them all lock the others out, so each one too many closes the one that is least needed.
type connections struct {
	most   int
	logger *slog.Logger

	mu     sync.Mutex
	open   map[net.Conn]*connection
	held   map[netip.Addr]int
	weight int // of them all
	events uint64
	warned time.Time
}

type connection struct {
	client netip.Addr
	idle   bool   // it has no request, or only part of its headers
	since  uint64 // the count of events at its last change
	// These are its weights: its own, that of the bytes read for the request in hand, and that of its HTTP/2 streams.
	own, received, streams int
}

func (c *connection) requests() int { return c.received + c.streams }

func newConnections(most int, logger *slog.Logger) *connections {
	return &connections{most: most, logger: logger, open: map[net.Conn]*connection{}, held: map[netip.Addr]int{}}
}

// underTLS returns the socket of a connection. Closing that does not wait for TLS to say goodbye.
func underTLS(conn net.Conn) (socket net.Conn, secure bool) {
	if outer, ok := conn.(*tls.Conn); ok {
		return outer.NetConn(), true
	}
	return conn, false
}

// track is an [http.Server]'s ConnState, which hears of a new connection before the next is accepted.
func (cs *connections) track(conn net.Conn, state http.ConnState) {
	conn, secure := underTLS(conn)
	if state == http.StateNew {
		cs.add(conn, secure)
		return
	}
	cs.change(conn, func(c *connection) {
		c.idle, c.since = state == http.StateIdle, cs.events
		if state != http.StateActive {
			c.received = 0
		}
	})
	if state == http.StateClosed || state == http.StateHijacked {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		cs.forget(conn)
	}
}

func (cs *connections) add(conn net.Conn, secure bool) {
	remote, _ := netip.ParseAddrPort(conn.RemoteAddr().String()) // clients without an IP address count as one
	c := &connection{client: remote.Addr(), own: plainWeight}
	if secure {
		c.own = tlsWeight
	}
	cs.mu.Lock()
	cs.open[conn] = c
	cs.held[c.client]++
	cs.weight += c.own
	cs.mu.Unlock()
	cs.change(conn, func(c *connection) { c.since = cs.events })
	// Only now, or it would always be the one to go while the others have requests.
	cs.change(conn, func(c *connection) { c.idle = true })
}

// change updates a connection, unless it has been closed. It then closes those that are over a limit.
func (cs *connections) change(conn net.Conn, update func(*connection)) {
	var surplus []net.Conn
	cs.mu.Lock()
	cs.events++
	if c := cs.open[conn]; c != nil {
		before := c.requests()
		update(c)
		cs.weight += c.requests() - before
	}
	for len(cs.open) > cs.most || cs.weight > maxWeight {
		surplus = append(surplus, cs.evict())
	}
	cs.mu.Unlock()
	for _, conn := range surplus {
		_ = conn.Close() // its client may have been first
	}
}

// evict prefers, when memory is short, the largest request, if that weighs more than any usual one.
func (cs *connections) evict() (surplus net.Conn) {
	const usualRequest = 16 << 10 * byteWeight
	var largest net.Conn
	for conn, c := range cs.open {
		if surplus == nil || cs.goesBefore(c, cs.open[surplus]) {
			surplus = conn
		}
		if c.requests() > usualRequest && (largest == nil || c.requests() > cs.open[largest].requests()) {
			largest = conn
		}
	}
	if cs.weight > maxWeight && largest != nil {
		surplus = largest
	}
	if client := cs.open[surplus].client; time.Since(cs.warned) > warnEvery {
		cs.warned = time.Now()
		cs.logger.Warn("Closing HTTP connections to stay within the limit", "limit", cs.most, "short_of_memory", cs.weight > maxWeight, "client", client,
			"held", cs.held[client])
	}
	cs.forget(surplus)
	return surplus
}

// goesBefore puts first those of a client that has over half, then those idle for longest, and then
// the newest request of the client that has most.
func (cs *connections) goesBefore(a, b *connection) bool {
	heldA, heldB := cs.held[a.client], cs.held[b.client]
	switch greedyA, greedyB := heldA > cs.most/2, heldB > cs.most/2; {
	case greedyA != greedyB:
		return greedyA
	case a.idle != b.idle:
		return a.idle
	case a.idle:
		return a.since < b.since
	case heldA != heldB:
		return heldA > heldB
	}
	return a.since > b.since
}

func (cs *connections) forget(conn net.Conn) {
	c := cs.open[conn]
	if c == nil {
		return
	}
	delete(cs.open, conn)
	cs.weight -= c.own + c.requests()
	cs.held[c.client]--
	if cs.held[c.client] == 0 {
		delete(cs.held, c.client)
	}
}
