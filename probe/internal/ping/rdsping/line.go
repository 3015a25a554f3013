// Package rdsping pings a peer's kernel over RDS.
//
// A reply is empty, so nothing but its socket ties it to a ping. Each socket therefore has one ping
// outstanding, and is given up along with a ping that it has waited for in vain. RDS delivers in order,
// so a second ping could only wait behind the first, and none is sent.
package rdsping

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pings"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/rdspath"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// A reply after lateAfter has waited for the kernel to connect again, and is no round trip.
	lateAfter = time.Second
	lostAfter = 3 * time.Second
	// connecting is how many of a socket's first pings are not timed. The first can open the connection
	// and, over TCP, the second a path of it.
	connecting = 2
)

// Stalls counts the times that this process did not run, between Start and its release.
type Stalls interface {
	Start() (release func())
	Count() uint32
}

// Pinger pings from one host. It holds a socket only while one of its methods runs.
type Pinger struct {
	Host   *rdspath.Host
	Stalls Stalls
	// WatchPort returns how to tell a heavy test on the port of a local address. Continuous pings give way to it.
	WatchPort func(ctx context.Context, local netip.Addr) func() admit.Calm

	changes atomic.Uint64
}

// Reconfigured makes every continuous ping find its peer again, which may no longer be allowed.
func (p *Pinger) Reconfigured() { p.changes.Add(1) }

// line is the pings of one pair.
type line struct {
	*Pinger
	route  spec.Route
	window pings.Window
	calm   func() admit.Calm

	socket  *rdssock.Socket // nil until it is needed
	replies int             // on this socket
	sentAt  time.Time       // of the ping that is outstanding, or zero
	stalls  uint32          // at that time
	calmAt  admit.Calm      // likewise
}

// errSilent says that the reply has not come yet. The ping is still outstanding.
var errSilent = errors.New("no reply")

// exchange sends a ping unless one is outstanding, and waits for the reply until the ping is that old.
func (l *line) exchange(ctx context.Context, patience time.Duration) (rtt time.Duration, err error) {
	if l.socket == nil {
		if l.socket, err = l.Host.Open(l.route, rdspath.Buffers{}); err != nil {
			return 0, err
		}
	}
	if l.sentAt.IsZero() {
		if err := l.send(ctx); err != nil {
			return 0, err
		}
	}
	for deadline := l.sentAt.Add(patience); ; {
		m, err := l.socket.Receive(ctx, nil, deadline)
		switch {
		case err == nil && m.Arrived && m.Port == rdssock.PingPort:
			rtt, l.sentAt = time.Since(l.sentAt), time.Time{}
			l.replies++
			return rtt, nil
		case errors.Is(err, os.ErrDeadlineExceeded), err == nil && time.Now().After(deadline):
			return 0, errSilent
		case err != nil:
			return 0, err
		}
	}
}

// send tries again for a moment. UEK puts sends off, with the buffer empty, while anyone lists the
// connection's queues, as each scrape does, and while it flushes after a reset.
func (l *line) send(ctx context.Context) error {
	const pause = time.Millisecond
	for start := time.Now(); ; {
		l.stalls, l.calmAt = l.Stalls.Count(), l.calm()
		now := time.Now()
		switch err := l.socket.Send(rdssock.PingPort, nil, nil); {
		case err == nil:
			l.sentAt = now
			return nil
		case !errors.Is(err, rdssock.ErrFull) || now.Sub(start) >= lateAfter:
			return spec.Fail(spec.Resources, spec.SideLocal, "The kernel refused to send a ping: %v. Look at its log.", err)
		case !sleepUntil(ctx, now.Add(pause)):
			return ctx.Err()
		}
	}
}

// connect makes the untimed exchanges.
func (l *line) connect(ctx context.Context, patience time.Duration) error {
	for l.replies < connecting {
		if _, err := l.exchange(ctx, patience); err != nil {
			return err
		}
	}
	return nil
}

// ping settles one ping, and reports whether it was lost. A disturbed one counts for nothing.
func (l *line) ping(ctx context.Context) (lost bool, err error) {
	rtt, err := l.exchange(ctx, lostAfter)
	if lost = errors.Is(err, errSilent); err != nil && !lost {
		return false, err
	}
	disturbed := l.disturbed()
	switch {
	case lost:
		if l.hangUp(); !disturbed {
			l.window.Settle(pings.Ping{Fate: pings.Lost})
		}
	case disturbed:
	case rtt > lateAfter:
		l.window.Settle(pings.Ping{Fate: pings.Late})
	default:
		if l.window.Settle(pings.Ping{Fate: pings.Answered}); l.replies > connecting {
			l.window.Sample(rtt)
		}
	}
	return lost && !disturbed, nil
}

// disturbed reports whether this process stalled, or a heavy test ran, since the latest ping was sent.
func (l *line) disturbed() bool {
	return l.Stalls.Count() != l.stalls || l.calm() != l.calmAt || l.calmAt.Heavy
}

// hangUp gives up the socket, and with it the ping that is outstanding.
func (l *line) hangUp() {
	if l.socket != nil {
		rdssock.Close(l.socket)
	}
	l.socket, l.replies, l.sentAt = nil, 0, time.Time{}
}

func (l *line) noAnswer() *spec.Failure {
	return spec.Fail(spec.NoAnswer, spec.SidePath, "The kernel at %s does not answer RDS pings (%s, TOS %d). Check the path, that the same RDS transport is loaded there, and its net.rds.ping_enable.",
		l.route.Remote, l.route.RDSTransport, l.route.TOS)
}

func sleepUntil(ctx context.Context, t time.Time) bool {
	timer := time.NewTimer(time.Until(t))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
