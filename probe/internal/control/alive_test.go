package control

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/config"
	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// frozenExporter listens on loopback, and never accepts. Its queue takes three connections.
func frozenExporter(t *testing.T) netip.AddrPort {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	loopback := [4]byte{127, 0, 0, 1}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}); err != nil {
		t.Fatal(err)
	}
	if err := unix.Listen(fd, 2); err != nil {
		t.Fatal(err)
	}
	bound, err := unix.Getsockname(fd)
	if err != nil {
		t.Fatal(err)
	}
	return netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(bound.(*unix.SockaddrInet4).Port))
}

func call(t *testing.T, c *Client, exporter netip.AddrPort, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	peer, err := c.Resolve(ctx, spec.Target{Host: exporter.Addr().String(), Port: exporter.Port()})
	if err != nil {
		t.Fatal(err)
	}
	_, err = Do[None](ctx, peer, http.MethodGet, "host", None{})
	return err
}

func newClient(t *testing.T) *Client {
	c := NewClient(allow.New(net.DefaultResolver))
	if err := c.Configure(config.HTTPClientConfig{}, false); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestAFullAcceptQueueIsNotADeadHost(t *testing.T) {
	short.Skip(t, short.Slow)
	exporter := frozenExporter(t)
	for range 3 {
		conn, err := net.Dial("tcp", exporter.String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	if err := call(t, newClient(t), exporter, 3*time.Second); IsSilent(err) || !strings.Contains(err.Error(), "is up") {
		t.Errorf("got %v, and silent is %t", err, IsSilent(err))
	}
}

// The calls here end before any knock, as if a firewall dropped it.
func TestATetherShowsThatAFrozenExportersHostIsUp(t *testing.T) {
	short.Skip(t, short.Slow)
	exporter, c := frozenExporter(t), newClient(t)
	tied := func() bool { return c.tethers.hostIsUp([]netip.Addr{exporter.Addr()}, exporter.Port()) }
	_ = call(t, c, exporter, time.Second) // it connects, and gets no reply
	for deadline := time.Now().Add(time.Minute); !tied(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no tether was tied")
		}
	}
	for range 4 {
		if err := call(t, c, exporter, knockAfter/2); IsSilent(err) {
			t.Fatal(err)
		}
	}
	if c.Close(); tied() {
		t.Error("the tether outlives its client")
	}
}
