package rdsinfo

import (
	"encoding/json"
	"net/netip"
	"time"
)

// Snapshot holds the tables of one read. They are read one after another, so
// they need not agree with each other exactly.
//
// IPv4 addresses are never in their IPv6-mapped form. An address that the kernel
// leaves unspecified is the zero netip.Addr.
type Snapshot struct {
	Counters        []Counter
	Connections     []Connection
	SendQueue       []Message
	RetransmitQueue []Message // sent and not yet acknowledged
	ReceiveQueue    []Message
	Sockets         []Socket
	TCPSockets      []TCPSocket
	RDMAConnections []RDMAConnection
	Paths           []ConnectionPaths

	// Errors has an entry for each table that was asked for and could not be
	// read. It matches ErrUnsupported where the kernel lacks the table.
	Errors map[Table]error
}

// Optional is a field that only some kernels report.
type Optional[T any] struct {
	Value T
	Valid bool
}

// MarshalJSON writes the value alone, or null.
func (o Optional[T]) MarshalJSON() ([]byte, error) {
	if !o.Valid {
		return []byte("null"), nil
	}
	return json.Marshal(o.Value)
}

// Counter is one of the kernel's statistics, under the kernel's name.
type Counter struct {
	Name  string `json:"name"`
	Value uint64 `json:"value"`
}

// State is the state of a connection or path. One that is neither connecting nor connected is down.
type State struct {
	Sending    bool `json:"sending"`
	Connecting bool `json:"connecting"`
	Connected  bool `json:"connected"`
	Error      bool `json:"error"` // a flush is pending; only UEK sets it
}

// Connection is shared by all sockets with the same addresses and TOS. Where it
// has several paths, the sequence numbers and state are those of the first.
type Connection struct {
	Local     netip.Addr `json:"local,omitzero"`
	Remote    netip.Addr `json:"remote,omitzero"`
	Transport string     `json:"transport"` // "infiniband" (RoCE too), "tcp" or "loopback"
	// TOS is missing on old kernels, and for an IPv6 connection on mainline that
	// is being created during the read. Such rows can look alike.
	TOS    Optional[uint8] `json:"tos,omitzero"`
	NextTX uint64          `json:"next_tx_seq"`
	NextRX uint64          `json:"next_rx_seq"`
	State
}

// Message is a queued message. A kernel without IPv6 may give no addresses in
// the send and retransmit queues.
type Message struct {
	Local      netip.Addr      `json:"local,omitzero"`
	Remote     netip.Addr      `json:"remote,omitzero"`
	Sequence   uint64          `json:"seq"`
	Bytes      uint32          `json:"bytes"`
	LocalPort  uint16          `json:"local_port"`
	RemotePort uint16          `json:"remote_port"`
	TOS        Optional[uint8] `json:"tos,omitzero"`
}

// Socket is an application's RDS socket.
type Socket struct {
	Bound         netip.Addr       `json:"bound,omitzero"`
	Connected     netip.Addr       `json:"connected,omitzero"`
	BoundPort     uint16           `json:"bound_port"`
	ConnectedPort uint16           `json:"connected_port"`
	SendBuffer    uint32           `json:"send_buffer_bytes"`
	ReceiveBuffer uint32           `json:"receive_buffer_bytes"`
	Inode         Optional[uint64] `json:"inode,omitzero"`
	PID           Optional[int32]  `json:"pid,omitzero"`       // UEK
	Congested     Optional[bool]   `json:"congested,omitzero"` // UEK
}

// TCPSocket carries one path of a connection over rds_tcp.
type TCPSocket struct {
	Local      netip.Addr `json:"local,omitzero"`
	Remote     netip.Addr `json:"remote,omitzero"`
	LocalPort  uint16     `json:"local_port"`
	RemotePort uint16     `json:"remote_port"`
	// What is still to come of the message being received, in bytes.
	HeaderRemaining uint64 `json:"header_remaining_bytes"`
	DataRemaining   uint64 `json:"data_remaining_bytes"`
	// TCP sequence numbers.
	LastSentNext    uint32          `json:"last_sent_nxt"`
	LastExpectedUna uint32          `json:"last_expected_una"`
	LastSeenUna     uint32          `json:"last_seen_una"`
	TOS             Optional[uint8] `json:"tos,omitzero"`
}

// RDMAConnection is the RDMA side of a connection over rds_rdma. Only its
// addresses and TOS mean anything unless it is Up.
type RDMAConnection struct {
	Local        netip.Addr       `json:"local,omitzero"`
	Remote       netip.Addr       `json:"remote,omitzero"`
	LocalGID     netip.Addr       `json:"local_gid"` // always in 16-byte form
	RemoteGID    netip.Addr       `json:"remote_gid"`
	MaxSendWR    uint32           `json:"max_send_wr"`
	MaxReceiveWR uint32           `json:"max_recv_wr"`
	MaxSendSGE   uint32           `json:"max_send_sge"`
	MaxMRs       uint32           `json:"rdma_mr_max"`
	MRPages      uint32           `json:"rdma_mr_size"`
	TOS          Optional[uint8]  `json:"tos,omitzero"`
	ServiceLevel Optional[uint8]  `json:"sl,omitzero"`
	CacheAllocs  Optional[uint32] `json:"cache_allocs,omitzero"`

	// The rest is UEK's, whose versions report more or less of it.
	FragmentBytes Optional[uint32] `json:"frag,omitzero"`
	PostCredits   Optional[uint16] `json:"post_credits,omitzero"`
	SendCredits   Optional[uint16] `json:"send_credits,omitzero"`
	QP            Optional[int32]  `json:"qp_num,omitzero"`
	RemoteQP      Optional[int32]  `json:"dst_qp_num,omitzero"`
	ReceiveAllocs Optional[uint32] `json:"recv_alloc_ctr,omitzero"`
	ReceiveFrees  Optional[uint32] `json:"recv_free_ctr,omitzero"`
	SendAllocs    Optional[uint32] `json:"send_alloc_ctr,omitzero"`
	SendFrees     Optional[uint32] `json:"send_free_ctr,omitzero"`
	SentBytes     Optional[uint64] `json:"send_bytes,omitzero"`
	ReceivedBytes Optional[uint64] `json:"recv_bytes,omitzero"`
	ReadBytes     Optional[uint64] `json:"r_read_bytes,omitzero"`
	WrittenBytes  Optional[uint64] `json:"r_write_bytes,omitzero"`
	TXPollTime    Optional[uint64] `json:"tx_poll_ts,omitzero"`
	RXPollTime    Optional[uint64] `json:"rx_poll_ts,omitzero"`
	TXPolls       Optional[uint64] `json:"tx_poll_cnt,omitzero"`
	RXPolls       Optional[uint64] `json:"rx_poll_cnt,omitzero"`
	SendVector    Optional[int32]  `json:"scq_vector,omitzero"`
	ReceiveVector Optional[int32]  `json:"rcq_vector,omitzero"`
}

// Up reports whether the connection is established: only then does the kernel fill in its GIDs.
func (c *RDMAConnection) Up() bool {
	return c.LocalGID.IsValid() && !c.LocalGID.IsUnspecified()
}

// ConnectionPaths lists the paths of one connection.
type ConnectionPaths struct {
	Local     netip.Addr `json:"local,omitzero"`
	Remote    netip.Addr `json:"remote,omitzero"`
	Transport string     `json:"transport"`
	TOS       uint8      `json:"tos"`
	Paths     []Path     `json:"paths"`
}

// Path is one path of a connection. A zero time means never.
type Path struct {
	Index       uint32    `json:"index"`
	LastAttempt time.Time `json:"last_attempt,omitzero"`
	LastConnect time.Time `json:"last_connect,omitzero"`
	LastReset   time.Time `json:"last_reset,omitzero"`
	// DisconnectReason is the kernel's number, whose meaning differs between UEK versions.
	DisconnectReason uint32 `json:"disconnect_reason"`
	ConnectAttempts  uint32 `json:"connect_attempts"`
	State
}
