package netif

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"testing"
)

func TestAddressesAgreeWithPackageNet(t *testing.T) {
	all, err := Addresses()
	if err != nil {
		t.Fatal(err)
	}
	loopback, err := net.InterfaceByName("lo")
	if err != nil {
		t.Fatal(err)
	}
	want, err := loopback.Addrs()
	if err != nil || len(want) == 0 {
		t.Fatalf("the addresses of lo: %v, %v", want, err)
	}
	for _, addr := range want {
		if !slices.Contains(all, Address{netip.MustParsePrefix(addr.String()), loopback.Index}) {
			t.Errorf("%v lacks %v on interface %d", all, addr, loopback.Index)
		}
	}
}

func TestPointToPointLinkGivesTheNearEnd(t *testing.T) {
	data := binary.NativeEndian.AppendUint32([]byte{syscall.AF_INET, 31, 0, 0}, 7)
	for _, attribute := range []struct{ kind, last uint16 }{{syscall.IFA_ADDRESS, 1}, {syscall.IFA_LOCAL, 0}} {
		data = binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(data, 8), attribute.kind)
		data = append(data, 192, 0, 2, byte(attribute.last))
	}
	got, ok := parseAddress(syscall.NetlinkMessage{Header: syscall.NlMsghdr{Type: syscall.RTM_NEWADDR}, Data: data})
	if want := (Address{netip.MustParsePrefix("192.0.2.0/31"), 7}); !ok || got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestHolder(t *testing.T) {
	for addr, want := range map[string]string{"127.0.0.1": "lo", "::ffff:127.0.0.1": "lo", "127.0.0.77": ""} {
		if got, err := Holder(netip.MustParseAddr(addr)); got != want || err != nil {
			t.Errorf("Holder(%s) = %q, %v; want %q", addr, got, err, want)
		}
	}
}

func TestSource(t *testing.T) {
	if got, err := Source(netip.MustParseAddr("127.0.0.77")); got != netip.MustParseAddr("127.0.0.1") || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}
