// Package rdsinfo reads the Linux kernel's RDS (Reliable Datagram Sockets)
// information tables: counters, connections, sockets and message queues.
//
// It knows the IPv4 and IPv6 records of both mainline Linux and Oracle's UEK,
// and tells them apart by the size that the kernel reports. Reading needs no
// privilege, never loads a kernel module, and leaves no socket open, so it does
// not keep a module from unloading either.
package rdsinfo

import (
	"errors"
	"fmt"
)

// Table names one of the kernel's tables. Its IPv4 and IPv6 forms count as one.
type Table uint8

// The tables.
const (
	Counters Table = iota
	Connections
	SendQueue
	RetransmitQueue
	ReceiveQueue
	Sockets
	TCPSockets      // needs rds_tcp
	RDMAConnections // needs rds_rdma
	Paths           // UEK only
)

// maxTableBytes is the size of the largest table that is read: over 500,000
// sockets or queued messages. The kernel itself sets no limit.
const maxTableBytes = 32 << 20

var (
	// ErrNotLoaded means that the running kernel has no RDS at present.
	ErrNotLoaded = errors.New("the rds kernel module is not loaded")
	// ErrUnsupported means that this kernel lacks a table, or that the transport which provides it is not loaded.
	ErrUnsupported = errors.New("not supported by this kernel or its loaded transports")
	// ErrTooLarge means that a table is over 32 MiB.
	ErrTooLarge = errors.New("table is too large")
)

// layout describes a table: its socket options, and the shortest record of each
// form that still identifies a row. Later fields are read where they fit.
type layout struct {
	name           string
	option4        int
	option6        int // 0 where the table has one form
	least4, least6 int
}

var layouts = [...]layout{
	Counters:        {"counters", 10000, 0, 40, 0},
	Connections:     {"connections", 10001, 10011, 41, 65},
	SendQueue:       {"send_queue", 10003, 10012, 24, 48},
	RetransmitQueue: {"retransmit_queue", 10004, 10013, 24, 48},
	ReceiveQueue:    {"receive_queue", 10005, 10014, 24, 48},
	Sockets:         {"sockets", 10006, 10015, 20, 44},
	TCPSockets:      {"tcp_sockets", 10007, 10016, 40, 64},
	RDMAConnections: {"rdma_connections", 10008, 10017, 60, 84},
	Paths:           {"paths", 10020, 10021, 50, 50},
}

// Tables returns every table.
func Tables() []Table {
	all := make([]Table, len(layouts))
	for i := range all {
		all[i] = Table(i)
	}
	return all
}

// String returns the table's name in snake case, such as "send_queue".
func (t Table) String() string {
	if int(t) >= len(layouts) {
		return fmt.Sprintf("table(%d)", uint8(t))
	}
	return layouts[t].name
}
