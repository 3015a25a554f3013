package nic

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/mdlayher/genetlink"
	"github.com/mdlayher/genetlink/genltest"
	"github.com/mdlayher/netlink"
	"github.com/mdlayher/netlink/nltest"
	"golang.org/x/sys/unix"
)

// The numbers here are spelled out from include/uapi/linux/ethtool_netlink.h, and the replies follow net/ethtool/*.c.

type attributes = []netlink.Attribute

func u8(kind uint16, value uint8) netlink.Attribute {
	return netlink.Attribute{Type: kind, Data: []byte{value}}
}

func u32(kind uint16, value uint32) netlink.Attribute {
	return netlink.Attribute{Type: kind, Data: binary.NativeEndian.AppendUint32(nil, value)}
}

func u64s(kind uint16, values ...uint64) (a netlink.Attribute) {
	for _, value := range values {
		a.Data = binary.NativeEndian.AppendUint64(a.Data, value)
	}
	a.Type = kind
	return a
}

func nest(kind uint16, members ...netlink.Attribute) netlink.Attribute {
	return netlink.Attribute{Type: kind | netlink.Nested, Data: nltest.MustMarshalAttributes(members)}
}

func header(flags uint32) netlink.Attribute {
	return nest(1, netlink.Attribute{Type: 2, Data: []byte("eth2\x00")}, u32(3, flags))
}

// kernel wants one request, and answers it.
func kernel(t *testing.T, command uint8, request, reply attributes) *Ethtool {
	conn := genltest.Dial(func(got genetlink.Message, _ netlink.Message) ([]genetlink.Message, error) {
		if diff := cmp.Diff(nltest.MustMarshalAttributes(request), got.Data); diff != "" || got.Header.Command != command {
			t.Errorf("command %d (-want +got):\n%s", got.Header.Command, diff)
		}
		return []genetlink.Message{{Data: nltest.MustMarshalAttributes(append(attributes{nest(1, u32(1, 4))}, reply...))}}, nil
	})
	t.Cleanup(func() { conn.Close() })
	return &Ethtool{conn, 21}
}

func TestFECReplies(t *testing.T) {
	const pad, corrected, uncorrectable, bits, histogram = 1, 2, 3, 4, 5
	modes := nest(2, u32(2, 102))
	for name, c := range map[string]struct {
		reply attributes
		want  FEC
	}{
		"totals": {attributes{modes, u8(3, 1), u32(4, 50), nest(5, u64s(corrected, 9000), u64s(pad), u64s(uncorrectable, 1204), u64s(bits, 1<<40))},
			FEC{"rs", new(9000.0), new(1204.0), new(float64(1 << 40))}},
		"lanes after the total": {attributes{u32(4, 51), nest(5, u64s(corrected, 10, 1, 2, 3, 4), u64s(uncorrectable, 0, 0, 0, 0, 0), u64s(bits))},
			FEC{"baser", new(10.0), new(0.0), nil}},
		"a driver without counts": {attributes{u32(4, 74), nest(5, u64s(corrected), u64s(uncorrectable), u64s(bits))}, FEC{Mode: "llrs"}},
		"a later kernel's histogram": {attributes{u32(4, 49), nest(5, u64s(corrected, 1), nest(histogram, u32(2, 0), u32(3, 3)))},
			FEC{Mode: "off", CorrectedBlocks: new(1.0)}},
		"no link": {attributes{modes, u8(3, 1)}, FEC{}},
	} {
		got, err := kernel(t, 29, attributes{header(1 | 4)}, c.reply).FEC("eth2")
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
	if got, err := kernel(t, 29, attributes{header(1 | 4)}, attributes{u8(4, 50)}).FEC("eth2"); err == nil {
		t.Errorf("a malformed reply gives %+v", got)
	}
}

func TestDownReasons(t *testing.T) {
	for want, reply := range map[string]attributes{
		"":                     {u8(2, 1)},
		"no_cable":             {u8(2, 0), u8(5, 4)},
		"no_partner_detected":  {u8(2, 0), u8(5, 0), u8(6, 1)},
		"link_training_failed": {u8(2, 0), u8(5, 1), u8(6, 2)},
		"many_physical_errors": {u8(2, 0), u8(5, 3), u8(6, 1)},
		"bad_signal":           {u8(2, 0), u8(5, 3), u8(6, 200)},
		"state_99":             {u8(2, 0), u8(5, 99)},
	} {
		if got, err := kernel(t, 6, attributes{header(0)}, reply).DownReason("eth2"); got != want || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

func TestModuleMemory(t *testing.T) {
	request := attributes{header(0), u32(2, 186), u32(3, 2), u8(4, 0x11), u8(6, 0x50)}
	if got, err := kernel(t, 31, request, attributes{{Type: 7, Data: []byte{1, 2}}}).ModuleMemory("eth2", 0x11, 186, 2); string(got) != "\x01\x02" || err != nil {
		t.Errorf("got %v and %v", got, err)
	}
	if got, err := kernel(t, 31, request, attributes{u8(7, 1)}).ModuleMemory("eth2", 0x11, 186, 2); err == nil {
		t.Errorf("a short reply gives %v", got)
	}
}

// The kernel checks a request's form before it asks the driver, and would answer a malformed one with EINVAL.
func TestThisKernelUnderstandsTheRequests(t *testing.T) {
	tool, err := OpenEthtool()
	if err != nil {
		t.Fatal(err)
	}
	defer tool.Close()
	if fec, err := tool.FEC("lo"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("FEC: %+v and %v", fec, err)
	}
	if reason, err := tool.DownReason("lo"); reason != "" || err != nil {
		t.Errorf("the link: %q and %v", reason, err)
	}
	if _, err := tool.ModuleMemory("lo", 3, 128, 8); !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, unix.EPERM) {
		t.Errorf("the module: %v", err)
	}
}

func TestErrorsInEachDriversSpelling(t *testing.T) {
	got := ErrorsIn(map[string]uint64{"rx_crc_errors_phy": 3, "rx_symbol_err_phy": 4, "rx_pcs_symbol_err_phy": 5, "rx_corrected_bits_phy": 6, "rx_packets": 7})
	if diff := cmp.Diff(Errors{new(3.0), new(5.0), new(6.0)}, got); diff != "" {
		t.Errorf("mlx5 (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(Errors{CRC: new(0.0)}, ErrorsIn(map[string]uint64{"mac_rx_fcs_err_pkt_num": 0})); diff != "" {
		t.Errorf("hns3 (-want +got):\n%s", diff)
	}
}
