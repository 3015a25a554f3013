package rds

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// retryPause is the wait before a send is tried again, where the kernel may not say when to.
const retryPause = time.Millisecond

// channel is one socket of a session, and the peer's sockets that it talks to. One goroutine uses it.
type channel struct {
	*work
	socket  *rdssock.Socket
	region  rdssock.Memory
	in, out []byte
	control [headerSize + 1]byte
	// peers are the ports that the answer named or, at a responder, that the token came from.
	peers []uint16
	// patient is set at a responder, which waits for as long as its session lasts.
	patient  bool
	deadline time.Time

	sent, received, congestions uint64
	traffic                     uint64
}

// event is a message from a peer, or else a notification.
type event struct {
	rdssock.Message
	header
	peer int // index into peers, or -1
}

// silence returns when a wait that starts now gives up. It moves in steps, which spares timers.
func (c *channel) silence() time.Time {
	const step = 50 * time.Millisecond
	if c.patient {
		return time.Time{}
	}
	if time.Until(c.deadline) < session.Silence-step {
		c.deadline = time.Now().Add(session.Silence)
	}
	return c.deadline
}

// controlMessage is told from the payload of a send test by its length, since that may hold any bytes.
func (c *channel) controlMessage(h header) []byte {
	h.put(c.control[:])
	if c.bare() && c.size == headerSize {
		return c.control[:]
	}
	return c.control[:headerSize]
}

func (c *channel) bare() bool { return c.Spec.Test == spec.SendLat || c.Spec.Test == spec.SendBW }

// trySend waits only for room, which needs nothing of the peer's program. It still fails with
// [rdssock.ErrFull] or [rdssock.ErrCongested] where that does not help. It returns when the call that
// queued the message began.
func (c *channel) trySend(ctx context.Context, peer int, message []byte, with rdssock.Attachment) (time.Time, error) {
	began := time.Now()
	err := c.socket.Send(c.peers[peer], message, with)
	if errors.Is(err, rdssock.ErrFull) {
		if err := c.socket.AwaitRoom(ctx, c.silence()); err != nil {
			return began, err
		}
		began = time.Now()
		err = c.socket.Send(c.peers[peer], message, with)
	}
	if err == nil {
		c.sent++
	}
	return began, err
}

func putOff(err error) bool {
	return errors.Is(err, rdssock.ErrFull) || errors.Is(err, rdssock.ErrCongested)
}

// send waits out congestion. It is for a peer that goes on reading while this end does not.
func (c *channel) send(ctx context.Context, peer int, message []byte, with rdssock.Attachment) (time.Time, error) {
	var deadline time.Time
	for counted := false; ; {
		began, err := c.trySend(ctx, peer, message, with)
		if !putOff(err) {
			return began, err
		}
		if !counted && errors.Is(err, rdssock.ErrCongested) {
			c.congestions, counted = c.congestions+1, true
		}
		if deadline.IsZero() {
			deadline = c.silence()
		} else if time.Now().After(deadline) {
			return began, os.ErrDeadlineExceeded
		}
		if err := pause(ctx); err != nil {
			return began, err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(retryPause):
		return nil
	}
}

func (c *channel) tell(ctx context.Context, peer int, h header, with rdssock.Attachment) error {
	_, err := c.send(ctx, peer, c.controlMessage(h), with)
	return err
}

// receive returns the next message of a peer, a greeting with the token, or a notification.
// It drops what strangers send.
func (c *channel) receive(ctx context.Context, deadline time.Time) (event, error) {
	for {
		m, err := c.socket.Receive(ctx, c.in, deadline)
		if err != nil {
			return event{}, err
		}
		e := event{Message: m, peer: -1}
		for _, done := range m.Completions {
			if done.Status != rdssock.Success {
				return e, spec.Fail(spec.CompletionError, spec.SidePath, "An RDMA transfer over RDS failed: %s. Look at the kernel's log and the port's counters on both hosts.", done.Status)
			}
		}
		if !m.Arrived {
			return e, nil
		}
		for i, port := range c.peers {
			if port == m.Port {
				e.peer = i
				break
			}
		}
		valid := c.bare() && m.Length == c.size
		if !valid {
			e.header, valid = parseHeader(c.in[:min(m.Length, len(c.in))])
		}
		welcome := valid && e.header == header{kindHello, c.Token} && c.patient && m.Port != rdssock.PingPort && len(c.peers) < c.tasks
		switch {
		case e.peer < 0 && !welcome:
			if !deadline.IsZero() && time.Now().After(deadline) {
				return e, os.ErrDeadlineExceeded
			}
			continue
		case !valid:
			return e, corrupt("A message arrived with a changed header or length.")
		case e.kind == kindAbort:
			return e, spec.Fail(spec.NoAnswer, spec.SidePeer, "The peer aborted the test. Look at its log.")
		case e.peer < 0:
			e.peer, c.peers = len(c.peers), append(c.peers, m.Port)
		}
		c.received++
		return e, nil
	}
}

// next returns the next message.
func (c *channel) next(ctx context.Context) (event, error) {
	for deadline := c.silence(); ; {
		if e, err := c.receive(ctx, deadline); err != nil || e.Arrived {
			return e, err
		}
	}
}

// ask sends h to every peer, and waits until each has answered in kind. It returns the last answer.
func (c *channel) ask(ctx context.Context, h header, with rdssock.Attachment) (e event, err error) {
	for peer := range c.peers {
		if err := c.tell(ctx, peer, h, with); err != nil {
			return e, err
		}
	}
	for answers := 0; answers < len(c.peers); {
		switch e, err = c.next(ctx); {
		case err != nil:
			return e, err
		case e.kind == h.kind:
			answers++
		case e.kind != kindCredit:
			return e, outOfTurn()
		}
	}
	return e, nil
}

func outOfTurn() error { return corrupt("A message arrived out of turn, twice, or after a gap.") }

// explain turns the error of a loop into a failure.
func explain(err error, route spec.Route, heard bool) error {
	switch {
	case errors.Is(err, rdssock.ErrNoRDMA):
		return needsRDMA(route.RDSTransport)
	case errors.Is(err, rdssock.ErrNoRegister):
		return spec.Fail(spec.Unsupported, spec.SideLocal, "This kernel registers memory only along with a request, as mainline Linux does. Leave rdma_get_mr out.")
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.EMSGSIZE):
		return spec.Fail(spec.Unsupported, spec.SideLocal, "The kernel refused to %v. Try a smaller size, and on UEK look at the rds_qos_threshold of this TOS.", err)
	case !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled):
		return failures.From(err)
	case heard:
		return spec.Fail(spec.NoAnswer, spec.SidePath, "RDS over %s reached %s, and then went silent. Look for loss on the path, and for a switch with a smaller MTU than the ports.", route.RDSTransport, route.Remote)
	}
	return spec.Fail(spec.NoAnswer, spec.SidePath, `Nothing came back from %s over RDS (%s, TOS %d). Check the path and its firewall rules, and see "fabric_exporter rds-info -n" for the connection's state.`,
		route.Remote, route.RDSTransport, route.TOS)
}
