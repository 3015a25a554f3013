package daemon

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener that needs no network, and so runs on a test's clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }

func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

func TestSlowAndIdleConnectionsAreClosed(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/long" {
			time.Sleep(time.Hour)
		}
		fmt.Fprint(w, "context: ", r.Context().Err())
	})
	for name, c := range map[string]struct {
		send, reply string
		closed      time.Duration
	}{
		"silent":        {"", "", 10 * time.Second},
		"half a header": {"GET / HTTP/1.1\r\n", "", 10 * time.Second},
		"half a body":   {"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nx", "", 30 * time.Second},
		"idle":          {"GET / HTTP/1.1\r\nHost: a\r\n\r\n", "200 OK", 2 * time.Minute},
		"a long probe":  {"GET /long HTTP/1.1\r\nHost: a\r\n\r\n", "context: <nil>", time.Hour + 2*time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, listener := newServer(t.Context(), handler, func(net.Addr) {}), make(pipes)
				go func() { _ = server.Serve(listener) }()
				defer server.Close()
				near, far := net.Pipe()
				defer near.Close()
				listener <- far
				start := time.Now()
				fmt.Fprint(near, c.send)
				reply, _ := io.ReadAll(near)
				if took := time.Since(start); took != c.closed || !strings.Contains(string(reply), c.reply) {
					t.Errorf("closed after %s, want %s, with the reply %q", took, c.closed, reply)
				}
			})
		})
	}
}
