// Package rdspath chooses the addresses, transport and TOS of a probe over RDS, and says in a probe's
// terms why a socket cannot have them. Sessions and pings share it.
package rdspath

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

const (
	addressesKept = 5 * time.Second
	// maxAddresses bounds those that a host tries, and those of a peer's that it looks at.
	maxAddresses = 64
)

// Host is this host's RDS. It holds no socket between calls, and is safe for concurrent use.
type Host struct {
	*rdssock.Stack

	mu     sync.Mutex
	known  addresses
	status rdsinfo.Status
	readAt time.Time
}

// addresses are a host's own, with their subnets.
type addresses struct {
	all, rdma, tcp []netip.Prefix
}

// New opens nothing.
func New(kernel rdssock.Kernel) *Host { return &Host{Stack: rdssock.NewStack(kernel)} }

// Advertised returns where the host takes RDS, those over RDMA first. It is empty without RDS.
// It opens no connection, and its answer can be a few seconds old.
func (h *Host) Advertised() []netip.Prefix {
	own := h.addresses()
	return slices.Concat(own.rdma, slices.DeleteFunc(slices.Clone(own.tcp), func(p netip.Prefix) bool { return slices.Contains(own.rdma, p) }))
}

func (h *Host) addresses() addresses {
	status := h.Status()
	if !status.Loaded {
		return addresses{}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if status == h.status && time.Since(h.readAt) < addressesKept {
		return h.known
	}
	all, err := h.Addresses()
	if err != nil {
		return h.known
	}
	own := addresses{all: all}
	usable := slices.DeleteFunc(slices.Clone(all), func(p netip.Prefix) bool { return !p.Addr().IsGlobalUnicast() })
	for _, prefix := range usable[:min(len(usable), maxAddresses)] {
		if h.serves(rdssock.RDMA, prefix.Addr()) {
			own.rdma = append(own.rdma, prefix)
		}
		if h.serves(rdssock.TCP, prefix.Addr()) {
			own.tcp = append(own.tcp, prefix)
		}
	}
	h.known, h.status, h.readAt = own, status, time.Now()
	return own
}

// serves asks the kernel, by binding. It names the transport, since the kernel logs a bind that finds none.
func (h *Host) serves(transport rdssock.Transport, addr netip.Addr) bool {
	socket, err := h.Stack.Open(rdssock.Config{Local: addr, Transport: transport})
	if err == nil {
		rdssock.Close(socket)
	}
	return err == nil
}

// Own reports whether addr is one of this host's.
func (h *Host) Own(addr netip.Addr) bool {
	return addr.IsLoopback() || slices.ContainsFunc(h.addresses().all, func(p netip.Prefix) bool { return p.Addr() == addr })
}
