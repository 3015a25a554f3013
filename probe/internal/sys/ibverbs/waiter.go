//go:build cgo

package ibverbs

import "C"

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// waiter sleeps on one of the library's descriptors in the runtime's poller, so that no thread is
// parked in C. It holds a duplicate, because the library closes its own.
type waiter struct {
	file *os.File
	conn syscall.RawConn
}

func neverBlock(fd C.int) error {
	if err := unix.SetNonblock(int(fd), true); err != nil {
		return fmt.Errorf("making an event descriptor non-blocking: %w", err)
	}
	return nil
}

func newWaiter(fd C.int) (*waiter, error) {
	if err := neverBlock(fd); err != nil {
		return nil, err
	}
	dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("duplicating an event descriptor: %w", err)
	}
	w := &waiter{file: os.NewFile(uintptr(dup), "verbs events")}
	if w.conn, err = w.file.SyscallConn(); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// wait calls take until that has something other than EAGAIN to say.
func (w *waiter) wait(take func() error) error {
	var taken error
	err := w.conn.Read(func(uintptr) bool {
		taken = take()
		return !errors.Is(taken, unix.EAGAIN)
	})
	if err != nil {
		return err
	}
	return taken
}

func (w *waiter) close() {
	if w != nil {
		_ = w.file.Close() // it may be closed already
	}
}
