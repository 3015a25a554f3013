//go:build cgo

package cuda

// #cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
// #cgo LDFLAGS: -ldl
// #include "library.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// ErrNoLibrary says that libcuda could not be loaded.
var ErrNoLibrary = errors.New("libcuda cannot be loaded")

// Load opens libcuda, and calls nothing in it.
var Load = sync.OnceValue(func() error {
	if said := C.cu_load(); said != nil {
		return errors.New(C.GoString(said))
	}
	return nil
})

// Result is the code of a call that failed.
type Result int

// The results that are told apart.
const (
	OutOfMemory  Result = C.CU_OUT_OF_MEMORY
	NoDevice     Result = C.CU_NO_DEVICE
	NotSupported Result = C.CU_NOT_SUPPORTED
)

func (r Result) Error() string {
	var name *C.char
	if C.cu_error_name(C.int(r), &name) != 0 {
		return fmt.Sprintf("CUDA error %d", int(r))
	}
	return C.GoString(name)
}

func check(call string, result C.int) error {
	if result == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", call, Result(result))
}

// Device is a GPU that this process may use.
type Device struct {
	Index      int
	PCIAddress string
	Name       string

	handle C.int
}

// Devices starts CUDA, and lists its GPUs.
func Devices() ([]Device, error) {
	if err := Load(); err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrNoLibrary, err)
	}
	if err := check("cuInit", C.cu_init(0)); err != nil {
		return nil, err
	}
	var count C.int
	if err := check("cuDeviceGetCount", C.cu_count(&count)); err != nil {
		return nil, err
	}
	devices := make([]Device, count)
	for i := range devices {
		var handle C.int
		var name, bus [128]C.char
		err := errors.Join(check("cuDeviceGet", C.cu_device(&handle, C.int(i))),
			check("cuDeviceGetName", C.cu_name(&name[0], C.int(len(name)), handle)),
			check("cuDeviceGetPCIBusId", C.cu_bus_id(&bus[0], C.int(len(bus)), handle)))
		if err != nil {
			return nil, err
		}
		address, err := spec.ParseGPU(C.GoString(&bus[0]))
		if err != nil {
			return nil, fmt.Errorf("cuDeviceGetPCIBusId: %w", err)
		}
		devices[i] = Device{i, string(address), C.GoString(&name[0]), handle}
	}
	return devices, nil
}

// Memory is zeroed memory of a GPU, which the processor cannot touch.
type Memory struct {
	Addr uint64
	Size int

	device Device
}

// granule is the least that gets pages of its own. A smaller allocation shares them, and cannot be exported.
const granule = 2 << 20

// inContext runs calls that need the context, which belongs to a thread.
func inContext(calls func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := check("cuCtxSetCurrent", C.cu_enter()); err != nil {
		return err
	}
	return calls()
}

// Allocate takes at least size bytes. A process allocates on one GPU only.
func (d Device) Allocate(size int) (Memory, error) {
	if err := check("cuDevicePrimaryCtxRetain", C.cu_use(d.handle)); err != nil {
		return Memory{}, err
	}
	size = (size + granule - 1) / granule * granule
	var addr C.uint64_t
	err := inContext(func() error {
		if err := check("cuMemAlloc", C.cu_allocate(&addr, C.size_t(size))); err != nil {
			return err
		}
		on := C.uint(1) // a copy then sees all that the adapter wrote before it
		return errors.Join(check("cuPointerSetAttribute", C.cu_set_attribute(unsafe.Pointer(&on), C.CU_SYNC_MEMOPS, addr)),
			check("cuMemsetD8", C.cu_fill(addr, 0, C.size_t(size))), // a peer must not read what a job left there
			check("cuCtxSynchronize", C.cu_synchronize()))
	})
	return Memory{uint64(addr), size, d}, err
}

// Export returns the memory as a dma-buf. The error is [NotSupported] where the GPU or its driver has none.
func (m Memory) Export() (*os.File, error) {
	var has, fd C.int
	// A driver from before dma-buf does not know the attribute.
	if C.cu_attribute(&has, C.CU_HAS_DMA_BUF, m.device.handle) != 0 || has == 0 {
		return nil, NotSupported
	}
	err := inContext(func() error {
		return check("cuMemGetHandleForAddressRange", C.cu_export(&fd, C.uint64_t(m.Addr), C.size_t(m.Size)))
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "dma-buf"), nil
}

// FetchFunc returns a C function, int (*)(void *to, uint64_t from, size_t size), that copies out of the GPU and returns 0 or a [Result].
func FetchFunc() unsafe.Pointer { return C.cu_fetch }
