//go:build cgo

package ibverbs

// #include "library.h"
import "C"

import (
	"os"
	"unsafe"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
)

// Access is what may be done to a region.
type Access int

// The rights. Reading locally needs none.
const (
	LocalWrite   Access = C.IBV_ACCESS_LOCAL_WRITE
	RemoteWrite  Access = C.IBV_ACCESS_REMOTE_WRITE
	RemoteRead   Access = C.IBV_ACCESS_REMOTE_READ
	RemoteAtomic Access = C.IBV_ACCESS_REMOTE_ATOMIC
	// RelaxedOrdering lets the adapter's writes pass each other on PCIe. It needs [HasRelaxedOrdering].
	RelaxedOrdering Access = C.IBV_ACCESS_RELAXED_ORDERING
)

// HasRelaxedOrdering reports whether the loaded library can register memory with it.
func HasRelaxedOrdering() bool { return bool(C.fe_has_relaxed_mr()) }

// Region is registered memory.
type Region struct {
	// Bytes is nil for a GPU's memory.
	Bytes      []byte
	LKey, RKey uint32

	addr uint64
}

// Addr returns the region's address, as work requests give it.
func (r Region) Addr() uint64 { return r.addr }

// NewRegion maps and registers size zeroed bytes, on a NUMA node or [loop.AnyNode].
func (d *Domain) NewRegion(size, node int, access Access) (Region, error) {
	buffer, err := loop.NewBuffer(size, node)
	if err != nil {
		return Region{}, err
	}
	d.Defer(buffer.Close)
	region, err := d.Register(uint64(uintptr(unsafe.Pointer(unsafe.SliceData(buffer.Bytes())))), size, access)
	region.Bytes = buffer.Bytes()
	return region, err
}

// Register registers memory that the caller keeps. A GPU's needs the kernel module nvidia-peermem.
func (d *Domain) Register(addr uint64, size int, access Access) (Region, error) {
	mr, errno := C.fe_register(d.pd, C.uint64_t(addr), C.size_t(size), C.int(access))
	return d.own("ibv_reg_mr", mr, errno, addr)
}

// RegisterDMABuf registers the start of a dma-buf, which work requests then reach at addr.
func (d *Domain) RegisterDMABuf(buffer *os.File, addr uint64, size int, access Access) (Region, error) {
	mr, errno := C.fe_register_dmabuf(d.pd, C.int(buffer.Fd()), C.uint64_t(addr), C.size_t(size), C.int(access))
	return d.own("ibv_reg_dmabuf_mr", mr, errno, addr)
}

func (d *Domain) own(call string, mr *C.struct_ibv_mr, errno error, addr uint64) (Region, error) {
	if mr == nil {
		return Region{}, failed(call, errno)
	}
	d.destroy("ibv_dereg_mr", func() C.int { return C.fe_dereg_mr(mr) })
	return Region{LKey: uint32(mr.lkey), RKey: uint32(mr.rkey), addr: addr}, nil
}
