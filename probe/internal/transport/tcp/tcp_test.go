package tcp

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/transporttest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

var suite = transporttest.Suite{Transport: New(), Base: spec.Spec{Test: spec.SendBW, Transport: spec.TCP}}

func TestSuite(t *testing.T) {
	short.Skip(t, short.Slow)
	suite.Run(t)
}

func TestGivesUpOnSilence(t *testing.T) {
	short.Skip(t, short.Slow)
	suite.GivesUp(t)
}

func TestSocketBufferOverTheLimit(t *testing.T) {
	job := transporttest.Job(suite.Base, 1)
	job.Spec.SocketBuffer = spec.Some(spec.GiB)
	_, err := New().Ready(t.Context(), job)
	transporttest.WantFailure(t, err, spec.Resources, spec.SideLocal, "net.core.wmem_max")
	_, err = New().Accept(t.Context(), job, transporttest.Offer(transporttest.Loopback))
	transporttest.WantFailure(t, err, spec.Resources, spec.SideLocal, "net.core.wmem_max")
}

func TestOptionsReachTheSocket(t *testing.T) {
	job := transporttest.Job(suite.Base, 10)
	job.Spec.SocketBuffer, job.Spec.DSCP = spec.Some(100*spec.KiB), spec.Some(26)
	transporttest.Open(t, New(), job, job).Pass(t)

	for _, c := range [][3]int{{unix.IPPROTO_IP, unix.IP_TOS, 26 << 2}, {unix.SOL_SOCKET, unix.SO_SNDBUF, 200 << 10}, {unix.SOL_SOCKET, unix.SO_RCVBUF, 200 << 10}} {
		t.Run(fmt.Sprint("option ", c[1]), func(t *testing.T) {
			if ends := transporttest.Open(t, New(), job, job).Sockets(t, func(fd int) bool {
				got, err := unix.GetsockoptInt(fd, c[0], c[1])
				return err == nil && got == c[2]
			}); ends != 2 {
				t.Errorf("it is %d on %d sockets, want it at both ends", c[2], ends)
			}
		})
	}
}
