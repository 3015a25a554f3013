package rdsinfo

import (
	"encoding/binary"
	"net/netip"
	"syscall"
)

// at places fields by their offset in the kernel's header, so that the fixtures
// do not share the decoders' way of walking a record.
type at map[int]any

type port uint16

func record(size int, fields at) []byte {
	b := make([]byte, size+64) // fields past the end are cut off, as a shorter layout would
	for offset, field := range fields {
		switch v := field.(type) {
		case string:
			copy(b[offset:], v)
		case netip.Addr:
			copy(b[offset:], v.AsSlice())
		case port:
			binary.BigEndian.PutUint16(b[offset:], uint16(v))
		default:
			raw, err := binary.Append(nil, binary.NativeEndian, v)
			if err != nil {
				panic(err)
			}
			if offset < size {
				copy(b[offset:], raw)
			}
		}
	}
	return b[:size]
}

// kernel answers as getsockopt does, from the records of each option.
type kernel map[int][][]byte

func (k kernel) query(option int, buf []byte) (int, int, error) {
	records, ok := k[option]
	if !ok {
		return 0, 0, syscall.ENOPROTOOPT
	}
	if len(records) == 0 {
		return 1, 0, nil
	}
	each := len(records[0])
	if each*len(records) > len(buf) {
		return 0, each * len(records), syscall.ENOSPC
	}
	for i, r := range records {
		copy(buf[i*each:], r)
	}
	return each, each * len(records), nil
}

var (
	a4, b4           = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	a6, b6           = netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2")
	aMapped, bMapped = netip.AddrFrom16(a4.As16()), netip.AddrFrom16(b4.As16())
)

func some[T any](v T) Optional[T] { return Optional[T]{v, true} }
