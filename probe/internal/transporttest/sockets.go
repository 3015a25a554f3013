package transporttest

import (
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// Sockets runs the test, and counts the process's connected sockets that match once both ends have one.
// A relay's two are among them, with Go's default options.
func (p *Pair) Sockets(t *testing.T, matches func(fd int) bool) int64 {
	t.Helper()
	var count atomic.Int64
	count.Store(-1)
	_, err := p.Run(t.Context(), Relay(t, p.Listens, nil, func(_ []byte, offset int) bool {
		if offset == 0 { // the responder has accepted, and the initiator waits to hear it
			count.Store(connected(matches))
		}
		return true
	}))
	Must(t, err)
	return count.Load()
}

func connected(matches func(fd int) bool) (count int64) {
	paths, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range paths {
		fd, _ := strconv.Atoi(filepath.Base(path))
		if _, err := unix.Getpeername(fd); err == nil && matches(fd) {
			count++
		}
	}
	return count
}
