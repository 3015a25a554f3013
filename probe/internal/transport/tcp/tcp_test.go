package tcp

import (
	"net"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/transporttest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var suite = transporttest.Suite{Transport: New(), Base: spec.Spec{Test: spec.SendBW, Transport: spec.TCP}}

func TestSuite(t *testing.T) { suite.Run(t) }

func TestGivesUpOnSilence(t *testing.T) { suite.GivesUp(t) }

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

	config := net.ListenConfig{Control: control(job.Spec, transporttest.Loopback)}
	listener, err := config.Listen(t.Context(), "tcp", netip.AddrPortFrom(transporttest.Loopback, 0).String())
	transporttest.Must(t, err)
	defer listener.Close()
	raw, err := listener.(*net.TCPListener).SyscallConn()
	transporttest.Must(t, err)
	transporttest.Must(t, raw.Control(func(fd uintptr) {
		for _, c := range [][3]int{{unix.IPPROTO_IP, unix.IP_TOS, 26 << 2}, {unix.SOL_SOCKET, unix.SO_SNDBUF, 200 << 10}, {unix.SOL_SOCKET, unix.SO_RCVBUF, 200 << 10}} {
			if got, err := unix.GetsockoptInt(int(fd), c[0], c[1]); got != c[2] {
				t.Errorf("option %d is %d (%v), want %d", c[1], got, err, c[2])
			}
		}
	}))
}
