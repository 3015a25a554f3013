package rdssock

import (
	"errors"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/netif"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// Linux is the running kernel.
type Linux struct {
	rdsinfo.Host
}

// Socket implements [Kernel].
func (Linux) Socket(family int) (File, error) { return openFile(family) }

// Addresses implements [Kernel].
func (Linux) Addresses() ([]netip.Prefix, error) { return netif.Prefixes() }

// Source implements [Kernel].
func (Linux) Source(remote netip.Addr) (netip.Addr, error) { return netif.Source(remote) }

// Unacknowledged implements [Kernel].
func (l Linux) Unacknowledged() (map[netip.AddrPort]bool, error) {
	// A message moves from the first queue to the second, and back at a reset, so the first is read twice.
	sockets := map[netip.AddrPort]bool{}
	for _, table := range []rdsinfo.Table{rdsinfo.SendQueue, rdsinfo.RetransmitQueue, rdsinfo.SendQueue} {
		s, err := l.Read(table)
		if err == nil {
			err = s.Errors[table]
		}
		if err != nil {
			return nil, err
		}
		for _, m := range slices.Concat(s.SendQueue, s.RetransmitQueue) {
			if !m.Local.IsValid() {
				return nil, errors.New("the kernel's queues name no addresses")
			}
			sockets[netip.AddrPortFrom(m.Local, m.LocalPort)] = true
		}
	}
	return sockets, nil
}

// Allocate implements [Kernel].
func (Linux) Allocate(bytes int) (Memory, error) {
	b, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		return Memory{}, err
	}
	return Memory{Bytes: b, Addr: uint64(uintptr(unsafe.Pointer(&b[0])))}, nil
}

// Release implements [Kernel].
func (Linux) Release(m Memory) { _ = unix.Munmap(m.Bytes) }
