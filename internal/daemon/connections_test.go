package daemon

import (
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
)

// named is a connection whose first letter is its client.
type named struct {
	net.Conn
	name   string
	closed *[]string
}

func (n named) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, n.name[0])} }

func (n named) Close() error {
	*n.closed = append(*n.closed, n.name)
	return nil
}

func TestWhichConnectionMakesRoom(t *testing.T) {
	// A name connects. Each sign after it, or after a later mention, is a request (!), its end (.) or the client leaving (-).
	for name, c := range map[string]struct{ events, closed string }{
		"there is room":                   {"a1 a2 a3 a4 a1- b1", ""},
		"the one idle for longest":        {"a1 b1 c1 d1 a1!. e1 f1", "b1 c1"},
		"idle before a request":           {"a1! a2! b1!. c1! d1", "b1"},
		"a greedy client's, though newer": {"b1 a1 a2 a3 a4 a5 c1", "a1 a2 a3"},
		"a greedy client's request":       {"a1! a2! a3! a4! b1 a5 c1", "a4 a5 a3"},
		"the newest of who has most":      {"a1! a2! b1! c1! d1", "a2"},
		"the newcomer among equals":       {"a1! b1! c1! d1! e1", "e1"},
		"one that was closed stays out":   {"a1 b1 c1 d1 e1 a1!.- f1", "a1 b1"},
	} {
		var closed []string
		cs, seen := newConnections(4, slog.New(slog.DiscardHandler)), map[net.Conn]bool{}
		for event := range strings.FieldsSeq(c.events) {
			conn := named{name: event[:2], closed: &closed}
			if !seen[conn] {
				seen[conn] = true
				cs.track(conn, http.StateNew)
			}
			for _, sign := range event[2:] {
				cs.track(conn, map[rune]http.ConnState{'!': http.StateActive, '.': http.StateIdle, '-': http.StateClosed}[sign])
			}
		}
		if got := strings.Join(closed, " "); got != c.closed {
			t.Errorf("%s: closed %q, want %q", name, got, c.closed)
		}
		for conn := range seen {
			cs.track(conn, http.StateClosed)
		}
		if len(cs.open)+len(cs.held) > 0 {
			t.Errorf("%s: %v and %v are left", name, cs.open, cs.held)
		}
	}
}
