package rdspath

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock/rdsfake"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func prefixes(text string) (list []netip.Prefix) {
	for word := range strings.FieldsSeq(text) {
		list = append(list, netip.MustParsePrefix(word))
	}
	return list
}

// newHost has a management network, a container bridge and an interconnect.
func newHost(t *testing.T, uek bool) (*Host, *rdsfake.Host) {
	network := rdsfake.NewNetwork()
	kernel := network.Host(uek, "198.51.100.1/24", "fe80::1/64")
	kernel.Plain = prefixes("192.0.2.1/24 172.17.0.1/16")
	t.Cleanup(func() {
		if s := kernel.Stats(); s.Open != 0 || s.Harm != nil || network.Connections() != 0 {
			t.Errorf("%d connections were opened, and the kernel has %+v", network.Connections(), s)
		}
	})
	return New(kernel), kernel
}

func TestAdvertisedFollowsTheModules(t *testing.T) {
	host, kernel := newHost(t, false)
	for _, c := range []struct {
		loaded, rdma, tcp bool
		want              string
	}{
		{want: "[]"},
		{loaded: true, want: "[]"},
		{loaded: true, rdma: true, want: "[198.51.100.1/24]"},
		{loaded: true, tcp: true, want: "[192.0.2.1/24 172.17.0.1/16 198.51.100.1/24]"},
		{loaded: true, rdma: true, tcp: true, want: "[198.51.100.1/24 192.0.2.1/24 172.17.0.1/16]"},
	} {
		kernel.Modules.Loaded, kernel.Modules.RDMA, kernel.Modules.TCP = c.loaded, c.rdma, c.tcp
		if got := fmt.Sprint(host.Advertised()); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestChoose(t *testing.T) {
	const usual = "172.17.0.1/16 203.0.113.2/24 192.0.2.2/24 198.51.100.2/24"
	for _, c := range []struct{ options, advertised, target, want string }{
		{advertised: usual, want: "198.51.100.1 198.51.100.2 rdma 0"},
		{options: "tos=4", advertised: usual, want: "198.51.100.1 198.51.100.2 rdma 4"},
		{options: "rds_transport=tcp", advertised: usual, want: "192.0.2.1 192.0.2.2 tcp 0"},
		{options: "source=192.0.2.1", advertised: usual, want: "192.0.2.1 192.0.2.2 tcp 0"},
		{options: "peer_address=198.51.100.7", advertised: usual, want: "198.51.100.1 198.51.100.7 rdma 0"},
		{advertised: "172.17.0.1/16 203.0.113.2/24", want: "192.0.2.1 203.0.113.2 tcp 0"},
		{advertised: "172.17.0.1/16 127.0.0.2/8 224.0.0.1/4 169.254.0.2/16 2001:db8::2/64", want: "192.0.2.1 192.0.2.2 tcp 0"},
		{want: "192.0.2.1 192.0.2.2 tcp 0"},

		{target: "127.0.0.1", advertised: "198.51.100.1/24", want: "127.0.0.1 127.0.0.1 loopback 0"},
		{target: "192.0.2.1", want: "192.0.2.1 192.0.2.1 loopback 0"},
		{target: "192.0.2.1", options: "rds_transport=tcp", want: "192.0.2.1 192.0.2.1 loopback 0 unsupported"},
		{target: "127.0.0.1", options: "rds_transport=rdma", want: "127.0.0.1 127.0.0.1 loopback 0 unsupported"},
		{target: "127.0.0.1", options: "tos=4", want: "127.0.0.1 127.0.0.1 loopback 0 unsupported"},
		{options: "tos=4", want: "192.0.2.1 192.0.2.2 tcp 0 unsupported"},
		{options: "rds_transport=rdma", want: "192.0.2.1 192.0.2.2  0 no_device"},
		{options: "source=2001:db8::1", want: "invalid IP invalid IP  0 no_device"},
		{options: "peer_address=169.254.0.2", want: "192.0.2.1 169.254.0.2  0 unsupported"},
	} {
		for _, uek := range []bool{false, true} {
			host, kernel := newHost(t, uek)
			kernel.RDMA = kernel.RDMA[:1]
			values, target := spec.Values{}, netip.MustParseAddr("192.0.2.2")
			if name, value, ok := strings.Cut(c.options, "="); ok {
				values[name] = value
			}
			if c.target != "" {
				target = netip.MustParseAddr(c.target)
			}
			s, err := spec.Parse(values)
			if err != nil {
				t.Fatal(err)
			}
			route, err := host.Choose(s, Peer{Advertised: prefixes(c.advertised), Target: []netip.Addr{target}})
			got := fmt.Sprint(route.Local, " ", route.Remote, " ", route.RDSTransport, " ", route.TOS)
			if failure, ok := errors.AsType[*spec.Failure](err); ok {
				got += " " + string(failure.Reason)
			}
			if got != c.want {
				t.Errorf("%+v: got %q (%v)", c, got, err)
			}
			if err == nil {
				socket, err := host.Open(route, Buffers{})
				if err != nil {
					t.Fatalf("%+v: %v", c, err)
				}
				rdssock.Close(socket)
			}
		}
	}
}

func TestNoRouteIsNoPath(t *testing.T) {
	host, kernel := newHost(t, false)
	kernel.RDMA = nil
	_, err := host.Choose(spec.Spec{}, Peer{Target: []netip.Addr{netip.MustParseAddr("2001:db8::2")}})
	if failure, ok := errors.AsType[*spec.Failure](err); !ok || failure.Reason != spec.NoPath {
		t.Errorf("got %v", err)
	}
}

func TestBuffers(t *testing.T) {
	host, _ := newHost(t, false)
	route := spec.Route{Local: netip.MustParseAddr("192.0.2.1"), Remote: netip.MustParseAddr("192.0.2.2"), RDSTransport: spec.RDSOverTCP}
	for buffers, want := range map[Buffers]int{
		{Message: 8, RoomFor: 16}:                          rdsfake.BufferLimit / 2,
		{Message: 150_000}:                                 150_000,
		{Message: 8, RoomFor: 1 << 30}:                     rdsfake.BufferLimit,
		{Asked: spec.Some(8 * spec.KiB), RoomFor: 1 << 30}: 8192,
	} {
		socket, err := host.Open(route, buffers)
		if err != nil {
			t.Fatal(err)
		}
		if socket.SendBuffer != want || socket.ReceiveBuffer != want {
			t.Errorf("%+v gave %d and %d", buffers, socket.SendBuffer, socket.ReceiveBuffer)
		}
		rdssock.Close(socket)
	}
}

func TestAnotherNetworkNamespaceIsNamed(t *testing.T) {
	f := Explain(fmt.Errorf("choose the RDS transport: %w", unix.EPROTOTYPE), rdssock.Config{Transport: rdssock.RDMA})
	if f.Reason != spec.Unsupported || !strings.Contains(f.Advice, "network namespace") {
		t.Error(f)
	}
}
