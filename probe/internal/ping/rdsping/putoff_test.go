package rdsping

import (
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/rdspath"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// reluctant is a kernel whose sockets put every send off for a time, as UEK's do while a connection's queues are listed.
type reluctant struct {
	rdssock.Kernel
	wait time.Duration
}

func (k reluctant) Socket(family int) (rdssock.File, error) {
	f, err := k.Kernel.Socket(family)
	return &reluctantFile{File: f, wait: k.wait}, err
}

type reluctantFile struct {
	rdssock.File
	wait  time.Duration
	since time.Time
}

func (f *reluctantFile) Send(payload, control []byte, to netip.AddrPort) error {
	if f.since.IsZero() {
		f.since = time.Now()
	}
	if time.Since(f.since) < f.wait {
		return unix.EAGAIN
	}
	f.since = time.Time{}
	return f.File.Send(payload, control, to)
}

func TestAPingThatIsPutOffIsSentAgainAndTimedFromThen(t *testing.T) {
	onBoth(t, func(b *bed) {
		b.pinger.Host = rdspath.New(reluctant{b.a, 5 * time.Millisecond})
		if r := b.burst(5 * time.Second); r.Failure != nil || r.RTT == nil || r.RTT.Max != roundTrip {
			b.Errorf("got %+v and %+v, want round trips of %s", r.Failure, r.RTT, roundTrip)
		}
		b.pinger.Host = rdspath.New(reluctant{b.a, time.Hour})
		if r := b.burst(5 * time.Second); r.Failure == nil || r.Failure.Reason != spec.Resources {
			b.Errorf("a kernel that takes no ping gave %+v", r.Failure)
		}
	})
}
