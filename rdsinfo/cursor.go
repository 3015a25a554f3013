package rdsinfo

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strings"
	"time"
)

// cursor walks the fields of one record. The IPv4 and IPv6 forms differ only in
// the width of their addresses, so one decoder serves both. A field that does
// not fit is invalid, and so is each one after it.
type cursor struct {
	rest []byte
	wide bool // addresses take 16 bytes
}

func (c *cursor) take(n int) []byte {
	if len(c.rest) < n {
		c.rest = nil
		return nil
	}
	field := c.rest[:n]
	c.rest = c.rest[n:]
	return field
}

func (c *cursor) u8() Optional[uint8] {
	if b := c.take(1); b != nil {
		return Optional[uint8]{b[0], true}
	}
	return Optional[uint8]{}
}

func (c *cursor) u16() Optional[uint16] {
	if b := c.take(2); b != nil {
		return Optional[uint16]{binary.NativeEndian.Uint16(b), true}
	}
	return Optional[uint16]{}
}

func (c *cursor) u32() Optional[uint32] {
	if b := c.take(4); b != nil {
		return Optional[uint32]{binary.NativeEndian.Uint32(b), true}
	}
	return Optional[uint32]{}
}

func (c *cursor) i32() Optional[int32] {
	v := c.u32()
	return Optional[int32]{int32(v.Value), v.Valid}
}

func (c *cursor) u64() Optional[uint64] {
	if b := c.take(8); b != nil {
		return Optional[uint64]{binary.NativeEndian.Uint64(b), true}
	}
	return Optional[uint64]{}
}

func (c *cursor) port() uint16 {
	if b := c.take(2); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (c *cursor) gid() netip.Addr {
	gid, _ := netip.AddrFromSlice(c.take(16))
	return gid
}

func (c *cursor) addr() netip.Addr {
	width := 4
	if c.wide {
		width = 16
	}
	addr, _ := netip.AddrFromSlice(c.take(width))
	if addr = addr.Unmap(); addr.IsUnspecified() {
		return netip.Addr{}
	}
	return addr
}

// text reads a NUL-padded string. The result is valid UTF-8, whatever the record holds.
func (c *cursor) text(width int) string {
	b, _, _ := bytes.Cut(c.take(width), []byte{0})
	return strings.ToValidUTF8(string(b), "\uFFFD")
}

func (c *cursor) state() State {
	flags := c.u8().Value
	return State{Sending: flags&1 != 0, Connecting: flags&2 != 0, Connected: flags&4 != 0, Error: flags&8 != 0}
}

// seconds reads a Unix time. Zero means never, and one past the year 9999 is no time at all.
func (c *cursor) seconds() time.Time {
	const year10000 = 253402300800
	s := c.u64().Value
	if s == 0 || s >= year10000 {
		return time.Time{}
	}
	return time.Unix(int64(s), 0).UTC()
}
