package rdmares

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/mdlayher/netlink"
	"github.com/mdlayher/netlink/nltest"
	"golang.org/x/sys/unix"
)

// device encodes a reply as the kernel does, with the numbers of rdma_netlink.h.
func device(tb testing.TB, name string, usage Usage) []byte {
	attrs := netlink.NewAttributeEncoder()
	attrs.Uint32(1, 7)
	attrs.String(2, name)
	attrs.Nested(15, func(entries *netlink.AttributeEncoder) error {
		for resource, count := range usage {
			entries.Nested(16, func(fields *netlink.AttributeEncoder) error {
				fields.String(17, resource)
				fields.Bytes(0, nil) // padding
				fields.Uint64(18, count)
				return nil
			})
		}
		entries.Nested(16, func(fields *netlink.AttributeEncoder) error { fields.String(17, "uncounted"); return nil })
		return nil
	})
	data, err := attrs.Encode()
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func TestOneBadReplyHidesNoOther(t *testing.T) {
	want := map[string]Usage{"mlx5_0": {"qp": 12, "cq": 0, "future": 1 << 40}, "rxe0": {"mr": 3}}
	conn := nltest.Dial(func(requests []netlink.Message) (replies []netlink.Message, _ error) {
		header := requests[0].Header
		if header.Type != 0x1409 || header.Flags != netlink.Request|netlink.Dump {
			t.Errorf("request %+v", header)
		}
		for _, data := range [][]byte{device(t, "mlx5_0", want["mlx5_0"]), {200, 0, 2, 0}, device(t, "rxe0", want["rxe0"])} {
			replies = append(replies, netlink.Message{Header: netlink.Header{Sequence: header.Sequence, PID: header.PID}, Data: data})
		}
		return replies, nil
	})
	defer conn.Close()
	got, err := dump(conn)
	if diff := cmp.Diff(want, got); diff != "" || err == nil {
		t.Errorf("error %v, (-want +got):\n%s", err, diff)
	}
}

func TestRefusal(t *testing.T) {
	conn := nltest.Dial(func(requests []netlink.Message) ([]netlink.Message, error) {
		requests[0].Header.Flags = 0 // in a reply, the bits of Dump mean something else
		return nltest.Error(int(unix.EPERM), requests)
	})
	defer conn.Close()
	if _, err := dump(conn); !errors.Is(err, unix.EPERM) {
		t.Errorf("got %v", err)
	}
}

func FuzzDecodeDevice(f *testing.F) {
	good := device(f, "rxe0", Usage{"qp": 1})
	for i := range good {
		f.Add(good[:i])
		f.Add(append(append(good[:i:i], 5), good[i+1:]...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, usage, _ := decodeDevice(data)
		if _, ok := usage[""]; ok {
			t.Error("a resource without a name")
		}
	})
}
