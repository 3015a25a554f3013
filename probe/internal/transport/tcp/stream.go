package tcp

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
)

// tick is how often a blocked call looks whether its path has gone silent.
const tick = 250 * time.Millisecond

var errSilent = errors.New("the data path is silent")

// stream is a connection that blocks its own thread. Through Go's poller, each round trip would
// include a hand-over between threads, and no one thread's processor time would be the loop's.
type stream struct {
	ctx     context.Context
	fd      int
	silence time.Duration // 0 waits until ctx ends
	began   time.Time
	thread  thread
	moved   bool // a byte has come back
}

// drive takes conn from the poller, closes it, and runs loop over it, locked to a thread.
func drive(ctx context.Context, conn *net.TCPConn, silence time.Duration, loop func(*stream) error) error {
	fd, err := detach(conn)
	if err != nil {
		return fmt.Errorf("take over the connection: %w", err)
	}
	defer unix.Close(fd)

	woken := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(woken)
		_ = unix.Shutdown(fd, unix.SHUT_RDWR) // fails only when the connection has ended anyway
	})
	defer func() {
		if !stop() {
			<-woken
		}
	}()

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = loop(&stream{ctx: ctx, fd: fd, silence: silence, began: time.Now()})
	if err != nil {
		// Reset it, or the kernel would go on sending what is queued after the session has ended.
		_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
	return err
}

func detach(conn *net.TCPConn) (int, error) {
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var fd int
	failed := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(failed, err); err != nil {
		return 0, err
	}
	wake := unix.NsecToTimeval(int64(tick))
	if err := errors.Join(
		unix.SetNonblock(fd, false),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &wake),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &wake),
	); err != nil {
		unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

// transfer repeats a system call until it moves a byte. A path that is slowly draining the send
// queue is not silent.
func (s *stream) transfer(call func() (int, error)) (int, error) {
	var quiet time.Duration
	queued := -1
	for {
		s.thread.keepTurn()
		n, err := call()
		switch ended := s.ctx.Err(); {
		case errors.Is(ended, context.DeadlineExceeded) && s.moved && failures.Moving(quiet, time.Since(s.began)):
			return 0, failures.Unfinished()
		case ended != nil:
			return 0, errSilent
		case err == nil:
			return n, nil
		case errors.Is(err, unix.EINTR):
			continue
		case !errors.Is(err, unix.EAGAIN):
			return 0, err
		}
		if now, _ := unix.IoctlGetInt(s.fd, unix.SIOCOUTQ); now != queued {
			queued, quiet = now, 0
		}
		if quiet += tick; s.silence > 0 && quiet >= s.silence {
			return 0, errSilent
		}
	}
}

func (s *stream) Read(buf []byte) (int, error) {
	n, err := s.transfer(func() (int, error) { return unix.Read(s.fd, buf) })
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	s.moved = s.moved || n > 0
	return n, err
}

func (s *stream) receive(buf []byte) error {
	_, err := io.ReadFull(s, buf)
	return err
}

func (s *stream) send(buf []byte) error {
	for len(buf) > 0 {
		n, err := s.transfer(func() (int, error) { return unix.SendmsgN(s.fd, buf, nil, nil, unix.MSG_NOSIGNAL) })
		if err != nil {
			return err
		}
		buf = buf[n:]
	}
	return nil
}

func (s *stream) sendWord(word uint64) error {
	return s.send(binary.BigEndian.AppendUint64(nil, word))
}

func readWord(r io.Reader) (uint64, error) {
	var word [8]byte
	_, err := io.ReadFull(r, word[:])
	return binary.BigEndian.Uint64(word[:]), err
}

func (s *stream) acknowledge() error { return s.send([]byte{1}) }

func (s *stream) acknowledged() error { return s.receive(make([]byte, 1)) }

// finish says that nothing more will come, and waits until everything has arrived.
func (s *stream) finish() error {
	if err := unix.Shutdown(s.fd, unix.SHUT_WR); err != nil {
		return err
	}
	return s.acknowledged()
}
