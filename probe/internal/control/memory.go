package control

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// smallReply is how much of a reply is read before room is asked for. A host of 8 ports sends a third of it.
	smallReply = 16 << 10
	// smallWeight is the most that a reply may weigh and count as small.
	smallWeight = 128 << 10
	// Small and large replies each have room of their own, so that a peer with huge ones delays no other's.
	smallRoom = 32 << 20
	largeRoom = 32 << 20

	// maxReplyHeaders has room for one TLS record. An exporter's headers take 200 bytes.
	maxReplyHeaders = 17 << 10
	// maxHandshake has room for a long chain of certificates.
	maxHandshake = 256 << 10
	// maxKeptAlive is the count of open connections beyond which a new one serves only one call.
	maxKeptAlive = 1024
)

// replies bounds the memory of all replies that are in use.
type replies struct {
	small, large *semaphore.Weighted
	// huge admits one reply that weighs more than it could take of the large ones' room.
	huge *semaphore.Weighted
}

func newReplies() replies {
	return replies{semaphore.NewWeighted(smallRoom), semaphore.NewWeighted(largeRoom), semaphore.NewWeighted(1)}
}

var errNoRoom = errors.New("no room for the reply")

func noRoom(target spec.Target) error {
	return spec.Fail(spec.Busy, spec.SideLocal, "The reply of %s was not read, because other probes are using all the memory that is set aside for replies. "+
		"Try again when they end.", target)
}

// weight estimates what JSON takes once it is decoded: an object may be a port, and any other value a string's header.
func weight(reply []byte) int64 {
	return int64(2*len(reply) + 320*bytes.Count(reply, []byte("{")) + 16*bytes.Count(reply, []byte(",")))
}

// read returns at most maxReply+1 bytes, and waits until there is room for them and for what they decode to.
// The caller calls release when it has done with both.
func (r replies) read(ctx context.Context, body io.Reader) (reply []byte, release func(), err error) {
	reply, err = io.ReadAll(io.LimitReader(body, smallReply))
	if err != nil {
		return nil, nil, err
	}
	room, held := r.small, weight(reply)
	if len(reply) == smallReply || held > smallWeight {
		// What it weighs is known only once it has been read. Taking room in two steps could deadlock.
		room, held = r.large, largeRoom/2
	}
	if room.Acquire(ctx, held) != nil {
		return nil, nil, errNoRoom
	}
	if len(reply) == smallReply {
		reply, err = io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(reply), body), maxReply+1))
		if err != nil {
			room.Release(held)
			return nil, nil, err
		}
	}
	if kept := weight(reply); kept <= held {
		room.Release(held - kept)
		return reply, func() { room.Release(kept) }, nil
	}
	defer room.Release(held)
	if r.huge.Acquire(ctx, 1) != nil {
		return nil, nil, errNoRoom
	}
	return reply, func() { r.huge.Release(1) }, nil
}

// meteredConn limits what a peer may send before its headers end. net/http's own limit is 10 MB,
// and the library that builds the client does not let it be set.
type meteredConn struct {
	net.Conn
	allowance atomic.Int64
	closed    func()
}

func (c *meteredConn) Read(p []byte) (int, error) {
	if c.allowance.Load() <= 0 {
		return 0, errors.New("the reply's headers are too long")
	}
	n, err := c.Conn.Read(p)
	c.allowance.Add(-int64(n))
	return n, err
}

func (c *meteredConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// LocalAddr is also how a call finds the meteredConn under the layers that TLS and the library put around it.
func (c *meteredConn) LocalAddr() net.Addr { return meteredAddr{c.Conn.LocalAddr(), c} }

type meteredAddr struct {
	net.Addr
	conn *meteredConn
}

func (c *Client) meter(conn net.Conn) net.Conn {
	c.open.Add(1)
	metered := &meteredConn{Conn: conn, closed: sync.OnceFunc(func() { c.open.Add(-1) })}
	metered.allowance.Store(maxHandshake)
	return metered
}
