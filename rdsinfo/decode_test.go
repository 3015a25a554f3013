package rdsinfo

import (
	"net/netip"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func expect(t *testing.T, name string, k kernel, table Table, want Snapshot) {
	t.Helper()
	if diff := cmp.Diff(&want, Decode(k.query, nil, table), cmpopts.EquateComparable(netip.Addr{}), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func TestCounters(t *testing.T) {
	const full = "a_name_of_thirty_two_characters_"
	expect(t, "longer records", kernel{10000: {
		record(48, at{0: "conn_reset\x00junk", 32: uint64(1 << 40), 40: "extra"}),
		record(48, at{0: full, 32: uint64('x')}),
		record(48, at{0: "bad\xff"}),
	}}, Counters, Snapshot{Counters: []Counter{{"conn_reset", 1 << 40}, {full, 'x'}, {"bad\uFFFD", 0}}})
}

func TestConnections(t *testing.T) {
	v4 := at{0: uint64(7), 8: uint64(9), 16: a4, 20: b4, 24: "infiniband", 40: uint8(5), 41: uint8(32)}
	mapped := at{0: uint64(7), 8: uint64(9), 16: aMapped, 32: bMapped, 48: "infiniband", 64: uint8(5), 65: uint8(32)}
	v6 := at{16: a6, 32: b6, 48: "tcp", 64: uint8(10), 65: uint8(4)}
	want4 := Connection{a4, b4, "infiniband", some[uint8](32), 7, 9, State{Sending: true, Connected: true}}
	want6 := Connection{Local: a6, Remote: b6, Transport: "tcp", TOS: some[uint8](0), State: State{Connecting: true, Error: true}}

	expect(t, "mainline", kernel{10001: {record(42, v4)}, 10011: {record(65, v6), record(65, mapped)}},
		Connections, Snapshot{Connections: []Connection{want4, want6}})
	expect(t, "no IPv6", kernel{10001: {record(42, v4)}}, Connections, Snapshot{Connections: []Connection{want4}})
	want6.TOS = some[uint8](4)
	expect(t, "UEK", kernel{10001: {record(42, v4)}, 10011: {record(66, mapped), record(66, v6)}},
		Connections, Snapshot{Connections: []Connection{want4, want6}})
	want4.TOS = Optional[uint8]{}
	expect(t, "before TOS", kernel{10001: {record(41, v4)}}, Connections, Snapshot{Connections: []Connection{want4}})
}

func TestMainlineIPv6ConnectionsGetTheirTOSFromTheRDMATable(t *testing.T) {
	connection := func(seq uint64) []byte { return record(65, at{0: seq, 16: a6, 32: b6, 48: "infiniband"}) }
	rdma := func(remote netip.Addr, tos uint8) []byte { return record(92, at{0: a6, 16: remote, 84: tos}) }
	k := kernel{10011: {connection(1), connection(2)}, 10017: {rdma(b6, 32), rdma(a6, 8), rdma(b6, 4)}}
	want := []Connection{{a6, b6, "infiniband", some[uint8](32), 1, 0, State{}}, {a6, b6, "infiniband", some[uint8](4), 2, 0, State{}}}
	expect(t, "in order", k, Connections, Snapshot{Connections: want})

	k[10017] = append(k[10017], rdma(b6, 16))
	want[0].TOS, want[1].TOS = Optional[uint8]{}, Optional[uint8]{}
	expect(t, "a third came in between", k, Connections, Snapshot{Connections: want})
}

func TestVisitorTakesTheMessages(t *testing.T) {
	got := map[Table]uint32{}
	k := kernel{10012: {record(50, at{8: uint32(1)}), record(50, at{8: uint32(2)})}, 10013: {record(9, nil)}, 10005: {record(26, at{8: uint32(7)})}}
	s := Decode(k.query, func(queue Table, m Message) { got[queue] += m.Bytes })
	if diff := cmp.Diff(map[Table]uint32{SendQueue: 3, ReceiveQueue: 7}, got); diff != "" || s.SendQueue != nil || s.Errors[RetransmitQueue] == nil {
		t.Errorf("%+v (-want +got):\n%s", s, diff)
	}
}

func TestMessages(t *testing.T) {
	blank := record(26, at{0: uint64(3), 8: uint32(100), 20: port(5000), 22: port(5001), 25: uint8(32)})
	v4 := record(26, at{0: uint64(3), 8: uint32(100), 12: a4, 16: b4, 20: port(5000), 22: port(5001), 25: uint8(32)})
	v6 := record(50, at{0: uint64(3), 8: uint32(100), 12: aMapped, 28: bMapped, 44: port(5000), 46: port(5001), 49: uint8(32)})
	want := []Message{{a4, b4, 3, 100, 5000, 5001, some[uint8](32)}}

	expect(t, "send", kernel{10003: {blank}, 10012: {v6}}, SendQueue, Snapshot{SendQueue: want})
	expect(t, "retransmit", kernel{10004: {blank}, 10013: {v6}}, RetransmitQueue, Snapshot{RetransmitQueue: want})
	expect(t, "receive", kernel{10005: {v4}, 10014: {v6}}, ReceiveQueue, Snapshot{ReceiveQueue: want})
	expect(t, "no IPv6", kernel{10005: {v4}}, ReceiveQueue, Snapshot{ReceiveQueue: want})
	want[0].Local, want[0].Remote = netip.Addr{}, netip.Addr{}
	expect(t, "no addresses", kernel{10003: {blank}}, SendQueue, Snapshot{SendQueue: want})
}

func TestSockets(t *testing.T) {
	v4 := at{0: uint32(11), 4: a4, 8: b4, 12: port(1), 14: port(2), 16: uint32(22), 20: uint64(33), 28: int32(44), 32: int32(-1)}
	v6 := at{0: uint32(11), 4: a6, 20: b6, 36: port(1), 38: port(2), 40: uint32(22), 44: uint64(33), 52: int32(44), 56: int32(1)}
	want := Socket{Bound: a4, Connected: b4, BoundPort: 1, ConnectedPort: 2, SendBuffer: 11, ReceiveBuffer: 22}
	check := func(name string, option, size int, fields at) {
		t.Helper()
		expect(t, name, kernel{option: {record(size, fields), record(size, fields)}}, Sockets, Snapshot{Sockets: []Socket{want, want}})
	}
	check("before inodes", 10006, 20, v4)
	want.Inode = some[uint64](33)
	check("mainline", 10006, 28, v4)
	want.PID, want.Congested = some[int32](44), some(false)
	check("UEK", 10006, 36, v4)
	want.Bound, want.Connected, want.Congested = a6, b6, some(true)
	check("UEK IPv6", 10015, 60, v6)
	check("newer UEK", 10015, 76, v6)
	want.PID, want.Congested = Optional[int32]{}, Optional[bool]{}
	check("mainline IPv6", 10015, 52, v6)
}

func TestTCPSockets(t *testing.T) {
	v4 := at{0: a4, 4: port(40000), 6: b4, 10: port(16385), 12: uint64(48), 20: uint64(5), 28: uint32(6), 32: uint32(7), 36: uint32(8), 40: uint8(9)}
	v6 := at{0: a6, 16: port(40000), 18: b6, 34: port(16385), 36: uint64(48), 44: uint64(5), 52: uint32(6), 56: uint32(7), 60: uint32(8)}
	want := []TCPSocket{{a4, b4, 40000, 16385, 48, 5, 6, 7, 8, some[uint8](9)}}
	expect(t, "mainline", kernel{10007: {record(41, v4)}}, TCPSockets, Snapshot{TCPSockets: want})
	want[0].TOS = Optional[uint8]{}
	expect(t, "UEK", kernel{10007: {record(40, v4)}}, TCPSockets, Snapshot{TCPSockets: want})
	want[0].Local, want[0].Remote = a6, b6
	expect(t, "IPv6", kernel{10016: {record(64, v6)}}, TCPSockets, Snapshot{TCPSockets: want})
}

func TestRDMAConnections(t *testing.T) {
	tail := at{
		8: aMapped, 24: bMapped, 40: uint32(256), 44: uint32(1024), 48: uint32(8), 52: uint32(4096), 56: uint32(257),
		60: uint8(32), 61: uint8(3), 64: uint32(12), 68: uint32(16384), 72: uint16(1), 74: uint16(2), 76: int32(3),
		80: uint32(4), 84: uint32(5), 88: int32(6), 92: uint32(7), 96: uint32(8), 104: uint64(9), 112: uint64(10),
		120: uint64(11), 128: uint64(12), 136: uint64(13), 144: uint64(14), 152: uint64(15), 160: uint64(16), 168: int32(17), 172: int32(-1),
	}
	v4, v6 := at{0: a4, 4: b4}, at{0: aMapped, 16: bMapped}
	for offset, field := range tail {
		v4[offset], v6[offset+24] = field, field
	}
	w := RDMAConnection{
		Local: a4, Remote: b4, LocalGID: aMapped, RemoteGID: bMapped,
		MaxSendWR: 256, MaxReceiveWR: 1024, MaxSendSGE: 8, MaxMRs: 4096, MRPages: 257,
	}
	check := func(name string, size int) {
		t.Helper()
		want := Snapshot{RDMAConnections: []RDMAConnection{w}}
		expect(t, name, kernel{10008: {record(size, v4)}}, RDMAConnections, want)
		expect(t, name+", IPv6", kernel{10017: {record(size+24, v6)}}, RDMAConnections, want)
	}
	check("before TOS", 60)
	w.TOS, w.ServiceLevel, w.CacheAllocs = some[uint8](32), some[uint8](3), some[uint32](12)
	check("mainline", 68)
	w.FragmentBytes, w.PostCredits, w.SendCredits = some[uint32](16384), some[uint16](1), some[uint16](2)
	w.QP, w.ReceiveAllocs, w.ReceiveFrees = some[int32](3), some[uint32](4), some[uint32](5)
	check("UEK of 88 bytes", 88)
	w.RemoteQP = some[int32](6)
	check("UEK of 92 bytes", 92)
	w.SendAllocs, w.SendFrees = some[uint32](7), some[uint32](8)
	check("cut inside a field", 108)
	w.SentBytes, w.ReceivedBytes, w.ReadBytes, w.WrittenBytes = some[uint64](9), some[uint64](10), some[uint64](11), some[uint64](12)
	w.TXPollTime, w.RXPollTime, w.TXPolls, w.RXPolls = some[uint64](13), some[uint64](14), some[uint64](15), some[uint64](16)
	w.SendVector, w.ReceiveVector = some[int32](17), some[int32](-1)
	check("UEK of 176 bytes", 176)
	check("longer than known", 240)

	down := Decode(kernel{10008: {record(68, at{0: a4, 4: b4})}}.query, nil).RDMAConnections[0]
	if !w.Up() || down.Up() {
		t.Errorf("Up is %t with GIDs and %t without", w.Up(), down.Up())
	}
}

func TestPaths(t *testing.T) {
	fields := at{
		0: aMapped, 16: bMapped, 32: "tcp", 48: uint8(4),
		50: int64(100), 58: int64(200), 74: uint32(21), 78: uint32(2), 86: uint8(4),
		87 + 16: int64(300), 87 + 32: uint32(1), 87 + 36: uint8(2),
		124 + 32: uint32(99), // a leftover
	}
	paths := []Path{
		{LastAttempt: time.Unix(100, 0), LastConnect: time.Unix(200, 0), DisconnectReason: 21, ConnectAttempts: 2, State: State{Connected: true}},
		{Index: 1, LastReset: time.Unix(300, 0), State: State{Connecting: true}},
	}
	for _, c := range []struct{ option, size, count, want int }{{10021, 346, 2, 2}, {10020, 346, 2, 2}, {10021, 346, 0, 1}, {10021, 130, 200, 2}} {
		fields[49] = uint8(c.count)
		expect(t, "paths", kernel{c.option: {record(c.size, fields)}}, Paths, Snapshot{Paths: []ConnectionPaths{{a4, b4, "tcp", 4, paths[:c.want]}}})
	}
}
