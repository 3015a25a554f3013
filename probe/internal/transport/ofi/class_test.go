//go:build cgo

package ofi

import (
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/transporttest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Nagle's algorithm would hold the end of each window back for a delayed acknowledgement.
func TestNoTestWaitsForNagle(t *testing.T) {
	wantNagling(t, spec.SendBW, 0)
	wantNagling(t, spec.SendLat, 0)
}

// Left to itself, the tcp provider keeps Nagle's algorithm for the bulk-data class alone, which
// makes the class visible. It reads its settings once, so this needs a process of its own.
func TestOnlyBandwidthIsBulkData(t *testing.T) {
	const child = "OFI_TEST_PROVIDER_DEFAULTS"
	if os.Getenv(child) == "" {
		rerun(t, child+"=1", "-test.run=^"+t.Name()+"$")
		return
	}
	transporttest.Must(t, os.Unsetenv("FI_TCP_NODELAY"))
	wantNagling(t, spec.SendBW, 2)
	wantNagling(t, spec.SendLat, 0)
}

func wantNagling(t *testing.T, test spec.Test, want int64) {
	t.Helper()
	t.Run(string(test), func(t *testing.T) {
		job := transporttest.Job(suite(false).Base, 1)
		job.Spec.Test = test
		p := transporttest.Open(t, direct(), job, job)
		var got atomic.Int64
		got.Store(-1)
		_, err := p.Run(t.Context(), transporttest.Relay(t, p.Listens, nil, func(_ []byte, offset int) bool {
			if offset == 0 { // the responder has accepted, and the initiator waits to hear it
				got.Store(nagling())
			}
			return true
		}))
		transporttest.Must(t, err)
		if got.Load() != want {
			t.Errorf("%d sockets have Nagle's algorithm, want %d", got.Load(), want)
		}
	})
}

// nagling counts the process's connected TCP sockets without TCP_NODELAY, which Go sets on its own.
func nagling() (count int64) {
	paths, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range paths {
		fd, _ := strconv.Atoi(filepath.Base(path))
		_, unconnected := unix.Getpeername(fd)
		if noDelay, err := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY); err == nil && unconnected == nil && noDelay == 0 {
			count++
		}
	}
	return count
}
