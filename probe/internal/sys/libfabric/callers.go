//go:build cgo

package libfabric

// #include "channel.h"
import "C"

import (
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// dismissRounds bounds the wait for callers that keep coming.
const dismissRounds = 50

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
	provider := providerOf(e.info)
	for range dismissRounds {
		rejected := c.rejected
		C.lf_event(c, 0)
		waiting := 0
		if provider == "tcp" || provider == "net" {
			waiting = shutDownCallers(e.listens)
		}
		if waiting == 0 && c.rejected == rejected {
			return
		}
		for range waiting {
			C.lf_event(c, 0)
		}
	}
}

func shutDownCallers(listener netip.AddrPort) (count int) {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || !isCaller(fd, listener) {
			continue
		}
		// The number may have been reused since. A duplicate cannot change, so it is checked again.
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			continue
		}
		if isCaller(own, listener) {
			_ = unix.Shutdown(own, unix.SHUT_RDWR) // it may have ended by itself
			count++
		}
		unix.Close(own)
	}
	return count
}

// isCaller reports whether fd is a TCP connection to the listener's address that has never been
// answered. One that was answered belongs to an earlier session on the same port.
func isCaller(fd int, listener netip.AddrPort) bool {
	var local netip.AddrPort
	switch name, _ := unix.Getsockname(fd); name := name.(type) {
	case *unix.SockaddrInet4:
		local = netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		local = netip.AddrPortFrom(netip.AddrFrom16(name.Addr), uint16(name.Port))
	}
	if local != listener {
		return false
	}
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err == nil && info.State != unix.BPF_TCP_LISTEN && info.Data_segs_out == 0
}
