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
	events uint64
	warned time.Time
}

type connection struct {
	client netip.Addr
	idle   bool   // it has no request, or only part of its headers
	since  uint64 // the count of events at its last change
}

func newConnections(most int, logger *slog.Logger) *connections {
	return &connections{most: most, logger: logger, open: map[net.Conn]*connection{}, held: map[netip.Addr]int{}}
}

// track is an [http.Server]'s ConnState, which hears of a new connection before the next is accepted.
func (cs *connections) track(conn net.Conn, state http.ConnState) {
	surplus := cs.note(conn, state)
	if secure, ok := surplus.(*tls.Conn); ok {
		surplus = secure.NetConn() // TLS would wait to say goodbye
	}
	if surplus != nil {
		_ = surplus.Close() // its client may have been first
	}
}

// note returns the connection that must go, if any.
func (cs *connections) note(conn net.Conn, state http.ConnState) (surplus net.Conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.events++
	switch c := cs.open[conn]; {
	case state == http.StateNew:
		remote, _ := netip.ParseAddrPort(conn.RemoteAddr().String()) // clients without an IP address count as one
		c = &connection{client: remote.Addr(), since: cs.events}
		cs.open[conn] = c
		if cs.held[c.client]++; len(cs.open) > cs.most {
			surplus = cs.evict()
		}
		c.idle = true // only now, or it would always be the one to go while the others have requests
	case c == nil: // it was evicted
	case state == http.StateActive || state == http.StateIdle:
		c.idle, c.since = state == http.StateIdle, cs.events
	default:
		cs.forget(conn)
	}
	return surplus
}

func (cs *connections) evict() (surplus net.Conn) {
	var worst *connection
	for conn, c := range cs.open {
		if worst == nil || cs.goesBefore(c, worst) {
			surplus, worst = conn, c
		}
	}
	if time.Since(cs.warned) > warnEvery {
		cs.warned = time.Now()
		cs.logger.Warn("Closing HTTP connections to stay within the limit", "limit", cs.most, "client", worst.client, "held", cs.held[worst.client])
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
	client := cs.open[conn].client
	delete(cs.open, conn)
	if cs.held[client]--; cs.held[client] == 0 {
		delete(cs.held, client)
	}
}
