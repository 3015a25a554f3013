package nic

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/mdlayher/netlink"
	"github.com/mdlayher/netlink/nltest"
	"golang.org/x/sys/unix"
)

func TestPFCIsDecoded(t *testing.T) {
	attrs := func(list ...netlink.Attribute) []byte { return nltest.MustMarshalAttributes(list) }
	app := func(selector, priority byte, value uint16) netlink.Attribute {
		return netlink.Attribute{Type: 1, Data: binary.NativeEndian.AppendUint16([]byte{selector, priority}, value)}
	}
	const etherType, dscp = 1, 5
	name := netlink.Attribute{Type: 1, Data: []byte("eth2\x00")}
	conn := nltest.Dial(func(requests []netlink.Message) ([]netlink.Message, error) {
		m := requests[0]
		if diff := cmp.Diff(append([]byte{0, 21, 0, 0}, attrs(name)...), m.Data); diff != "" || m.Header.Type != 78 {
			t.Errorf("request of type %d (-want +got):\n%s", m.Header.Type, diff)
		}
		m.Data = append([]byte{0, 21, 0, 0}, attrs(name, netlink.Attribute{Type: 13, Data: attrs(
			netlink.Attribute{Type: 2, Data: append([]byte{8, 0b00101000}, make([]byte, 134)...)},
			netlink.Attribute{Type: 3, Data: attrs(app(dscp, 3, 26), app(dscp, 6, 48), app(etherType, 4, 0x8915))},
			netlink.Attribute{Type: 5, Data: []byte{8, 0xff}}, // the switch's PFC
		)})...)
		return []netlink.Message{m}, nil
	})
	defer conn.Close()
	got, err := readPFC(conn, "eth2")
	if diff := cmp.Diff(PFC{Known: true, Lossless: []int{3, 5}, Priorities: map[int]int{26: 3, 48: 6}}, got); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestPFCOfAnInterfaceWithoutDCB(t *testing.T) {
	if pfc, err := ReadPFC("lo"); pfc.Lossless != nil || err != nil {
		t.Errorf("loopback: got %v, %v", pfc, err)
	}
	// A kernel without DCB does not get as far as the name.
	if pfc, err := ReadPFC("no-such-nic"); pfc.Lossless != nil || (err != nil && !errors.Is(err, unix.ENODEV)) {
		t.Errorf("a missing interface: got %v, %v", pfc, err)
	}
}

func TestPFCAsText(t *testing.T) {
	for want, pfc := range map[[2]string]PFC{
		{"", ""}:                         {},
		{"off", "none"}:                  {Known: true},
		{"3,4", "0:0,24-26:3,27:4,63:7"}: {true, []int{3, 4}, map[int]int{0: 0, 24: 3, 25: 3, 26: 3, 27: 4, 63: 7}},
	} {
		if lossless, table := pfc.Texts(); [2]string{lossless, table} != want {
			t.Errorf("got %q and %q, want %q", lossless, table, want)
		}
	}
}
