//go:build cgo

package libfabric

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// handlers returns each signal's handler and flags, which lead the kernel's struct sigaction.
func handlers(t *testing.T) (all [65][2]uint64) {
	for signal := 1; signal < len(all); signal++ {
		var action [4]uint64
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0); errno != 0 {
			t.Fatal(errno)
		}
		all[signal] = [2]uint64{action[0], action[1]}
	}
	return all
}

func TestLoadingLeavesSignalHandlers(t *testing.T) {
	// These let libinfinipath and libpsm2, which Debian's build links, install theirs.
	t.Setenv("HFI_BACKTRACE", "1")
	t.Setenv("IPATH_NO_BACKTRACE", "")
	os.Unsetenv("IPATH_NO_BACKTRACE")

	before := handlers(t)
	if err := Load(); err != nil {
		t.Fatal(err)
	}
	if _, err := (Query{Provider: "tcp"}).Find(); err != nil {
		t.Fatal(err)
	}
	after := handlers(t)
	for _, signal := range []unix.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGABRT} {
		if before[signal] != after[signal] {
			t.Errorf("the handler of %s was %x, and is %x", unix.SignalName(signal), before[signal], after[signal])
		}
	}
}
