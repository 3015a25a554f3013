package daemon

import (
	"context"
	"net"
	"net/http"
)

// weighedListener has its connections' requests weighed while they arrive.
type weighedListener struct {
	net.Listener
	connections *connections
}

func (l weighedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &weighedConn{conn, l.connections}, nil
}

type weighedConn struct {
	net.Conn
	connections *connections
}

func (c *weighedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.connections.change(c, func(own *connection) { own.received += n * byteWeight })
	}
	return n, err
}

// CloseWrite lets the server finish a reply to a request that it has not read to the end.
func (c *weighedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

type socketKey struct{}

// withSocket is an [http.Server]'s ConnContext.
func withSocket(ctx context.Context, conn net.Conn) context.Context {
	socket, _ := underTLS(conn)
	return context.WithValue(ctx, socketKey{}, socket)
}

// weighStreams weighs each HTTP/2 request as a whole. Its bytes say little: headers are compressed,
// and a connection with many streams may never be idle.
func (cs *connections) weighStreams(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if socket, ok := r.Context().Value(socketKey{}).(net.Conn); ok && r.ProtoMajor == 2 {
			weight := streamWeight(r)
			cs.change(socket, func(c *connection) { c.received, c.streams = 0, c.streams+weight })
			defer cs.change(socket, func(c *connection) { c.streams -= weight })
		}
		next.ServeHTTP(w, r)
	})
}

func streamWeight(r *http.Request) int {
	const perHeader, largestBody = 128, 256 << 10
	weight := plainWeight + len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			weight += perHeader + len(name) + len(value)
		}
	}
	if r.ContentLength < 0 || r.ContentLength > largestBody {
		return weight + largestBody*byteWeight
	}
	return weight + int(r.ContentLength)*byteWeight
}
