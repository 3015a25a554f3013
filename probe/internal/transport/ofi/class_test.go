//go:build cgo

package ofi

import (
	"os"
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
		if got := transporttest.Open(t, direct(), job, job).Sockets(t, nagles); got != want {
			t.Errorf("%d sockets have Nagle's algorithm, want %d", got, want)
		}
	})
}

// nagles is false for Go's own sockets, on which it sets TCP_NODELAY.
func nagles(fd int) bool {
	noDelay, err := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY)
	return err == nil && noDelay == 0
}
