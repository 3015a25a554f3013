//go:build cgo

package timerslack

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestTheRuntimesThreadsHaveTheSlack(t *testing.T) {
	slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	if err != nil || time.Duration(slack) == 50*time.Microsecond {
		t.Errorf("the slack is still the kernel's default: %d ns (%v)", slack, err)
	}
}
