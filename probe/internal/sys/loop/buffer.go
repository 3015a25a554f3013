// Package loop gives timed loops in C their clock, deadline, cancel flag, samples, memory and thread.
package loop

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// AnyNode stands for no NUMA node in particular.
const AnyNode = -1

// Buffer is zeroed, page-aligned memory outside the Go heap, which an adapter or C code may keep using.
type Buffer struct {
	bytes []byte
}

// NewBuffer maps size bytes, on the NUMA node where that is allowed.
func NewBuffer(size, node int) (*Buffer, error) {
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", size, err)
	}
	if node >= 0 && node < 64 {
		const preferred = 1 // MPOL_PREFERRED
		mask := uint64(1) << node
		// A container may forbid the call. The kernel's own choice then stands.
		_, _, _ = unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&bytes[0])), uintptr(size), preferred, uintptr(unsafe.Pointer(&mask)), 65, 0)
	}
	return &Buffer{bytes}, nil
}

// Bytes returns the memory. It must not be used after Close.
func (b *Buffer) Bytes() []byte { return b.bytes }

// Pointer returns the first byte.
func (b *Buffer) Pointer() unsafe.Pointer { return unsafe.Pointer(&b.bytes[0]) }

// Close unmaps the memory. Closing twice is safe.
func (b *Buffer) Close() error {
	if b.bytes == nil {
		return nil
	}
	bytes := b.bytes
	b.bytes = nil
	return unix.Munmap(bytes)
}
