package rdssock

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/turn"
)

// slice is the longest that a thread blocks before it looks at the deadline. RDS has no shutdown to wake it with.
const slice = 20 * time.Millisecond

// descriptor waits on the runtime's poller or, once detached, blocks its thread.
type descriptor struct {
	fd   int             // valid until Close, which no other call overlaps
	conn syscall.RawConn // nil while detached
	turn turn.Turn

	mu       sync.Mutex
	polled   *os.File
	deadline time.Time
}

func (d *descriptor) Attach() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := unix.SetNonblock(d.fd, true); err != nil {
		return err
	}
	d.polled = os.NewFile(uintptr(d.fd), "rds")
	d.conn, err = d.polled.SyscallConn()
	return errors.Join(err, d.polled.SetDeadline(d.deadline))
}

func (d *descriptor) Detach() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Only closing takes a descriptor out of the poller, which every arrival would otherwise wake too.
	fd, err := unix.FcntlInt(uintptr(d.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = d.polled.Close()
	d.fd, d.polled, d.conn, d.turn = fd, nil, nil, turn.Turn{}
	timeout := unix.NsecToTimeval(int64(slice))
	return errors.Join(err, unix.SetNonblock(fd, false), unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout))
}

func (d *descriptor) SetDeadline(deadline time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.deadline = deadline; d.polled == nil {
		return nil
	}
	return d.polled.SetDeadline(deadline)
}

// block repeats a call that waits for a slice, until that is done or the deadline has passed.
func (d *descriptor) block(done func() bool) error {
	if d.turn.Over() {
		d.turn.Renew()
	}
	for !done() {
		d.mu.Lock()
		deadline := d.deadline
		d.mu.Unlock()
		if !deadline.IsZero() && !time.Now().Before(deadline) {
			return os.ErrDeadlineExceeded
		}
	}
	return nil
}

func (d *descriptor) Close() error {
	if d.polled == nil {
		return unix.Close(d.fd)
	}
	return d.polled.Close()
}
