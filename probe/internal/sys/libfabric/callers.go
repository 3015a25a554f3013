//go:build cgo

package libfabric

// #include "channel.h"
import "C"

import (
	"cmp"
	"net/netip"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	// dismissRounds bounds the wait for callers that keep coming.
	dismissRounds = 50
	// maxCallers is how many connections may wait to bring the token. Newer ones push out the oldest.
	maxCallers = 32
)

func (e *Endpoint) overSockets() bool {
	provider := providerOf(e.info)
	return provider == "tcp" || provider == "net"
}

// dismissCallers ends the connections that have reached the listener and were not accepted.
//
// The tcp provider (1.17 and 2.6 alike) takes a socket for each caller, and forgets those that have
// sent no request when the listener closes. No call reaches them, so they are found among the
// process's descriptors and shut down: the provider then reads their end, and frees them.
func (e *Endpoint) dismissCallers(c *C.struct_lf_channel) {
	if c.listener == nil || !e.listens.IsValid() {
		return
	}
	c.closing = true
	for range dismissRounds {
		rejected := c.rejected
		C.lf_event(c, 0)
		waiting := 0
		if e.overSockets() {
			waiting = shutDownCallers(e.listens, 0)
		}
		if waiting == 0 && c.rejected == rejected {
			return
		}
		for range waiting {
			C.lf_event(c, 0)
		}
	}
}

// shutDownCallers spares the keep newest.
func shutDownCallers(listener netip.AddrPort, keep int) (count int) {
	type caller struct {
		fd   int
		idle uint32
	}
	var callers []caller
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			if idle, ok := callerAt(fd, listener); ok {
				callers = append(callers, caller{fd, idle})
			}
		}
	}
	slices.SortFunc(callers, func(a, b caller) int { return cmp.Or(cmp.Compare(a.idle, b.idle), b.fd-a.fd) })
	for _, c := range callers[min(keep, len(callers)):] {
		// The number may have been reused since. A duplicate cannot change, so it is checked again.
		own, err := unix.FcntlInt(uintptr(c.fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			continue
		}
		if _, ok := callerAt(own, listener); ok {
			_ = unix.Shutdown(own, unix.SHUT_RDWR) // it may have ended by itself
			count++
		}
		unix.Close(own)
	}
	return count
}

// callerAt reports whether fd is a TCP connection to the listener's address that has never been
// answered, and for how many milliseconds it has been idle. One that was answered belongs to a session.
func callerAt(fd int, listener netip.AddrPort) (idle uint32, ok bool) {
	var local netip.AddrPort
	switch name, _ := unix.Getsockname(fd); name := name.(type) {
	case *unix.SockaddrInet4:
		local = netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		local = netip.AddrPortFrom(netip.AddrFrom16(name.Addr), uint16(name.Port))
	}
	if local != listener {
		return 0, false
	}
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0, false
	}
	return info.Last_data_recv, info.State != unix.BPF_TCP_LISTEN && info.Data_segs_out == 0
}
