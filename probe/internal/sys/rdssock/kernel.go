// Package rdssock is the socket interface of RDS, on mainline Linux and on Oracle's UEK.
//
// It never causes a module to load, and never sets an option whose number means something else on
// the running kernel. Every call into the kernel goes through [Kernel], so that tests can play either.
package rdssock

import (
	"net/netip"
	"time"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// Kernel is what this package asks of a host. [Linux] is the real one.
type Kernel interface {
	// Status says what is loaded, without opening a socket.
	Status() rdsinfo.Status
	Socket(family int) (File, error)
	// Addresses lists those of all interfaces, with their subnets.
	Addresses() ([]netip.Prefix, error)
	// Source returns the local address on the route to remote. It sends nothing.
	Source(remote netip.Addr) (netip.Addr, error)
	// Unacknowledged lists the sockets that have a message in a send or retransmit queue.
	Unacknowledged() (map[netip.AddrPort]bool, error)
	// Allocate returns zeroed whole pages outside the Go heap.
	Allocate(bytes int) (Memory, error)
	// Release is safe while a transfer is running: the kernel keeps the pages that it has pinned.
	Release(Memory)
}

// File is the system calls of one socket, which fail with the kernel's error numbers.
// Only SetDeadline may be called concurrently with another method.
type File interface {
	// Bind takes any free port.
	Bind(netip.Addr) (netip.AddrPort, error)
	Option(level, name int) (int, error)
	SetOption(level, name int, value []byte) error
	Ioctl(request uint, value *uint8) error
	// Send never waits for room.
	Send(payload, control []byte, to netip.AddrPort) error
	// Receive waits until the deadline. It returns what is already there after the deadline too.
	Receive(payload, control []byte) (Datagram, error)
	// AwaitRoom waits until the deadline for room in the send buffer.
	AwaitRoom() error
	// Detach makes waits block their thread, and end up to some milliseconds after the deadline. Attach undoes that.
	Detach() error
	Attach() error
	// SetDeadline works as a [net.Conn]'s does.
	SetDeadline(time.Time) error
	// Close drops what is still queued. It blocks while the adapter holds one of the socket's messages.
	Close() error
}

// Datagram is what one receive call gave.
type Datagram struct {
	From          netip.AddrPort // not valid for a notification
	Length        int            // as it was sent, which can be more than the buffer took
	ControlLength int
}

// Memory is a buffer that stays where it is, so that the kernel can be given its address.
type Memory struct {
	Bytes []byte
	Addr  uint64
}

// Slice returns length bytes from offset on.
func (m Memory) Slice(offset, length int) Memory {
	return Memory{Bytes: m.Bytes[offset : offset+length : offset+length], Addr: m.Addr + uint64(offset)}
}

// MaxTransfer is the most bytes in one message, region or transfer.
const MaxTransfer = 1 << 20

// From include/uapi/linux/rds.h of both kernels.
const (
	optCancelSentTo = 1
	optFreeMR       = 3
	optRecvErr      = 5
	optCongMonitor  = 6
	optGetMRForDest = 7
	// On UEK, setting 8 is RDS_CONN_RESET, which drops connections. Getting either number is harmless.
	optTransportMainline = 8
	optTransportUEK      = 9

	transportIB  = 0
	transportTCP = 2

	ioctlSetTOS = 0x89E0
	ioctlGetTOS = 0x89E1

	cmsgRDMAArgs   = 1
	cmsgRDMADest   = 2
	cmsgRDMAMap    = 3
	cmsgRDMAStatus = 4

	flagReadWrite = 0x01
	flagFence     = 0x02
	flagUseOnce   = 0x08
	flagNotifyMe  = 0x20
)
