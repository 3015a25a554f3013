package rdssock

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// No socket opens to a host while this many wait to be closed on the same connection,
	// and none to any host while maxRetired do in all.
	maxRetiredPerConnection = 8
	maxRetired              = 1024

	// closeWait is how long a caller waits for a close, which blocks while the adapter holds a message.
	closeWait = 25 * time.Millisecond
	// linger keeps regions alive for the transfers that the peer has already posted. One that met a
	// released region would break the connection for every program that shares it.
	linger = 2 * time.Second
	// Reading the kernel's queues takes the locks of the data path, so the wait between two reads doubles.
	firstQueueCheck = time.Second
	lastQueueCheck  = 30 * time.Second
)

// BacklogError says that too many earlier sockets still wait for their messages to leave.
type BacklogError struct {
	Sockets int
	// Waited is how long the oldest of those on the same connection has. It is 0 where the bound on all was met.
	Waited time.Duration
}

func (e *BacklogError) Error() string {
	return fmt.Sprintf("%d earlier RDS sockets still wait for their messages to be taken", e.Sockets)
}

// Finished says that the peer will start no more transfers, so that closing need not wait for any.
func (s *Socket) Finished() { s.exposed = false }

// Close retires sockets, and returns within a moment. Closing twice is safe.
//
// On mainline, what they have queued is dropped. On UEK, a cancel or close that waits for the adapter
// for 6 s drops the connection, which a database may share. There a socket is parked instead, until
// all that it has sent is known to have left.
func Close(sockets ...*Socket) {
	done, pending := make(chan struct{}, len(sockets)), 0
	for _, s := range sockets {
		if s.closed {
			continue
		}
		s.closed = true
		s.stopWatching()
		if len(s.ports) == 0 {
			s.release()
			continue
		}
		pending++
		s.stack.mu.Lock()
		s.stack.retired[s] = time.Now()
		s.stack.mu.Unlock()
		go func() {
			s.retire()
			done <- struct{}{}
		}()
	}
	timeout := time.NewTimer(closeWait)
	defer timeout.Stop()
	for range pending {
		select {
		case <-done:
		case <-timeout.C:
			return
		}
	}
}

func (s *Socket) retire() {
	st, until := s.stack, time.Now().Add(linger)
	if s.uek {
		s.park()
	} else if s.exposed {
		s.cancel()
	}
	if s.exposed {
		select {
		case <-time.After(time.Until(until)):
		case <-st.ctx.Done():
		}
	}
	s.release()
	st.mu.Lock()
	defer st.mu.Unlock()
	delete(st.retired, s)
}

func (s *Socket) release() {
	s.stopWatching()
	_ = s.file.Close() // it can only fail for a descriptor that is not open
	if s.scratch.Bytes != nil {
		s.stack.Release(s.scratch)
	}
}

func (s *Socket) cancel() {
	var name [unix.SizeofSockaddrInet6]byte
	for port := range s.ports {
		// What it fails to drop, the close does.
		_ = s.file.SetOption(s.level, optCancelSentTo, putSockaddr(name[:], netip.AddrPortFrom(s.config.Remote, port)))
	}
}

// park returns when the socket's messages have left. A connection keeps their order, so the reply to a
// ping vouches for all before it. A peer that answers no pings is left to the kernel's own tables.
func (s *Socket) park() {
	const retry = 100 * time.Millisecond
	st, queueCheck := s.stack, firstQueueCheck
	for since := time.Now(); s.unsure || s.pings > 0; {
		deadline := since.Add(queueCheck)
		if s.unsure && s.Send(PingPort, nil, nil) != nil {
			deadline = time.Now().Add(retry)
		}
		_, err := s.Receive(st.ctx, nil, deadline)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		if time.Since(since) >= queueCheck {
			if st.drained(s.Addr, since) {
				return
			}
			since, queueCheck = time.Now(), min(2*queueCheck, lastQueueCheck)
		}
	}
}

// drained reports whether the kernel's queues, as read after the given time, hold nothing of a socket's.
func (st *Stack) drained(socket netip.AddrPort, after time.Time) bool {
	st.queuesMu.Lock()
	defer st.queuesMu.Unlock()
	if !st.queuesAt.After(after) {
		st.queuesAt = time.Now()
		st.queues, _ = st.Unacknowledged() // without them, the socket stays parked
	}
	return st.queues != nil && !st.queues[socket]
}

func (st *Stack) backlog(c Config) error {
	if !c.Remote.IsValid() {
		return nil
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	var same BacklogError
	for s, since := range st.retired {
		if s.config.Local == c.Local && s.config.Remote == c.Remote && s.TOS == c.TOS && (c.Transport == Any || s.Transport == c.Transport) {
			same.Sockets++
			same.Waited = max(same.Waited, time.Since(since))
		}
	}
	switch {
	case same.Sockets >= maxRetiredPerConnection:
		return &same
	case len(st.retired) >= maxRetired:
		return &BacklogError{Sockets: len(st.retired)}
	}
	return nil
}
