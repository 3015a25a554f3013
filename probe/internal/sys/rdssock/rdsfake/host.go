package rdsfake

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// BufferLimit is the default of net.core.wmem_max, rmem_max and their defaults.
const BufferLimit = 212992

// Host is an [rdssock.Kernel]. Set its fields before it is used.
type Host struct {
	UEK     bool
	Modules rdsinfo.Status
	// RDMA holds the addresses on RDMA ports, and Plain the others. The first of each family has the default route.
	RDMA, Plain  []netip.Prefix
	IgnoresPings bool

	net      *Network
	sockets  map[netip.AddrPort]*socket
	nextPort uint16
	memory   map[uint64][]byte
	nextAddr uint64
	stats    Stats
}

// Stats is what a host's kernel has seen.
type Stats struct {
	Open        int // sockets
	Queued      int // messages that have not left
	Allocations int // not yet released

	Sent, Delivered, Pings, Cancels, Congested int
	Mapped, Registered, Freed                  int // regions
	Reads, Writes, Fences, MostVectors         int

	LastTOS int // of the last message sent

	// Harm lists what would have hurt another program.
	Harm []string
}

// Host adds a host with RDS over RDMA and TCP, and RDMA ports with those addresses.
func (n *Network) Host(uek bool, addresses ...string) *Host {
	h := &Host{UEK: uek, net: n, sockets: map[netip.AddrPort]*socket{}, nextPort: 4000, memory: map[uint64][]byte{},
		Modules: rdsinfo.Status{Loaded: true, RDMA: true, TCP: true, Family: unix.AF_RDS, Level: unix.SOL_RDS}}
	for _, address := range addresses {
		h.RDMA = append(h.RDMA, netip.MustParsePrefix(address))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.hosts = append(n.hosts, h)
	return h
}

// Stats returns the counts so far.
func (h *Host) Stats() Stats {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	stats := h.stats
	stats.Harm, stats.Allocations = slices.Clone(stats.Harm), len(h.memory)
	for _, s := range h.sockets {
		stats.Queued += len(s.inAdapter)
	}
	return stats
}

func (h *Host) harm(what string) { h.stats.Harm = append(h.stats.Harm, what) }

func holds(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Addr() == addr })
}

func (h *Host) has(addr netip.Addr) bool {
	return addr.IsLoopback() || holds(h.RDMA, addr) || holds(h.Plain, addr)
}

// Status implements [rdssock.Kernel].
func (h *Host) Status() rdsinfo.Status { return h.Modules }

// Socket implements [rdssock.Kernel].
func (h *Host) Socket(int) (rdssock.File, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	if !h.Modules.Loaded {
		h.harm("the rds module was loaded")
	}
	h.stats.Open++
	return &socket{host: h, transport: -1, sendBuffer: BufferLimit, receiveBuffer: BufferLimit, regions: map[uint64]region{}}, nil
}

// Addresses implements [rdssock.Kernel].
func (h *Host) Addresses() ([]netip.Prefix, error) {
	return slices.Concat([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/8")}, h.Plain, h.RDMA), nil
}

// Source implements [rdssock.Kernel].
func (h *Host) Source(remote netip.Addr) (netip.Addr, error) {
	all, _ := h.Addresses()
	if i := slices.IndexFunc(all, func(p netip.Prefix) bool { return p.Contains(remote) }); i >= 0 {
		return all[i].Addr(), nil
	}
	if i := slices.IndexFunc(all[1:], func(p netip.Prefix) bool { return p.Addr().Is4() == remote.Is4() }); i >= 0 {
		return all[1+i].Addr(), nil
	}
	return netip.Addr{}, unix.ENETUNREACH
}

// Unacknowledged implements [rdssock.Kernel].
func (h *Host) Unacknowledged() (map[netip.AddrPort]bool, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	waiting := map[netip.AddrPort]bool{}
	for addr, s := range h.sockets {
		waiting[addr] = len(s.inAdapter) > 0
	}
	return waiting, nil
}

// Allocate implements [rdssock.Kernel]. The high half of an address names its allocation.
func (h *Host) Allocate(bytes int) (rdssock.Memory, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	h.nextAddr++
	h.memory[h.nextAddr] = make([]byte, bytes)
	return rdssock.Memory{Bytes: h.memory[h.nextAddr], Addr: h.nextAddr << 32}, nil
}

// Release implements [rdssock.Kernel].
func (h *Host) Release(m rdssock.Memory) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	delete(h.memory, m.Addr>>32)
}

// pin returns nil for memory that the process does not have.
func (h *Host) pin(addr, bytes uint64) []byte {
	memory, offset := h.memory[addr>>32], addr&(1<<32-1)
	if bytes == 0 || offset+bytes > uint64(len(memory)) {
		return nil
	}
	return memory[offset : offset+bytes]
}
