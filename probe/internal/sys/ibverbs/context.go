//go:build cgo

package ibverbs

// #include "library.h"
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Transport is a device's family.
type Transport int

// The families that are told apart. RoCE belongs to TransportIB.
const (
	TransportIB    Transport = C.IBV_TRANSPORT_IB
	TransportIWARP Transport = C.IBV_TRANSPORT_IWARP
)

// Device is an entry of the device list.
type Device struct {
	Name      string
	Dir       string // in sysfs
	Transport Transport
}

// kernelHasVerbs is false where sysfs shows that ib_uverbs is not loaded. Listing the devices would
// then have the kernel load it, and ib_core.
func kernelHasVerbs() bool {
	root := C.GoString(C.fe_sysfs_path())
	if _, err := os.Stat(root + "/class"); root == "" || err != nil {
		return true
	}
	_, err := os.Stat(root + "/class/infiniband_verbs")
	return !errors.Is(err, fs.ErrNotExist)
}

func eachDevice(visit func(*C.struct_ibv_device, Device)) error {
	if err := Load(); err != nil {
		return fmt.Errorf("%w (%w)", ErrNoLibrary, err)
	}
	if !kernelHasVerbs() {
		return nil
	}
	var n C.int
	list, errno := C.fe_get_device_list(&n)
	if list == nil {
		return failed("ibv_get_device_list", errno)
	}
	defer C.fe_free_device_list(list)
	for _, d := range unsafe.Slice(list, n) {
		visit(d, Device{C.GoString(&d.name[0]), C.GoString(&d.ibdev_path[0]), Transport(d.transport_type)})
	}
	return nil
}

// listing is the latest list of devices, and the state of the kernel's files at that time.
var listing struct {
	sync.Mutex
	devices []Device
	stamp   string
}

// kernelStamp changes when a device, its verbs file or its file in /dev comes, goes or is renamed. It is empty where sysfs cannot be seen.
func kernelStamp() string {
	root := C.GoString(C.fe_sysfs_path())
	if _, err := os.Stat(root + "/class/infiniband"); root == "" || err != nil {
		return ""
	}
	var stamp strings.Builder
	for _, dir := range []string{root + "/class/infiniband", root + "/class/infiniband_verbs", "/dev/infiniband"} {
		entries, _ := os.ReadDir(dir) // one that is missing is empty
		for _, entry := range entries {
			stamp.WriteString(entry.Name() + " ")
		}
		stamp.WriteString("\n")
	}
	return stamp.String()
}

// Devices lists the devices that have a provider. It opens none. The caller must not change the list.
//
// It asks the library again only after the kernel's files have changed: each time, the library prints a
// warning for every device whose provider does not match the kernel.
func Devices() ([]Device, error) {
	if err := Load(); err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrNoLibrary, err)
	}
	stamp := kernelStamp()
	listing.Lock()
	devices, fresh := listing.devices, stamp != "" && stamp == listing.stamp
	listing.Unlock()
	if fresh {
		return devices, nil
	}
	devices = nil
	if err := eachDevice(func(_ *C.struct_ibv_device, d Device) { devices = append(devices, d) }); err != nil {
		return nil, err
	}
	listing.Lock()
	defer listing.Unlock()
	listing.devices, listing.stamp = devices, stamp
	return devices, nil
}

// Context is an open device.
type Context struct {
	Device
	Limits Limits

	c      *C.struct_ibv_context
	events *waiter
}

// Limits is what an adapter reports that it can do.
type Limits struct {
	Vendor, Part    uint32 // PCI IDs
	Ports           int
	QueueDepth      int // work requests in one queue
	Segments        int // scatter entries of one work request
	CQDepth         int
	SRQDepth        int // 0 without shared receive queues
	ReadsServed     int // reads and atomics that one QP serves at once
	ReadsIssued     int
	Atomics         bool
	MulticastGroups int
	// ClockKHz and ClockMask describe completion timestamps. Both are 0 where there are none.
	ClockKHz, ClockMask uint64
}

// The PCI vendor IDs of adapters with a quirk that no query reveals.
const (
	// VendorMellanox is the IEEE OUI, which its adapters report in place of their PCI ID.
	VendorMellanox = 0x02c9
	VendorIntel    = 0x8086
	VendorPensando = 0x1dd8
)

// Open opens a device by name.
func Open(name string) (*Context, error) {
	ctx, openErr := &Context{}, error(unix.ENODEV)
	err := eachDevice(func(device *C.struct_ibv_device, d Device) {
		if d.Name == name {
			ctx.Device = d
			ctx.c, openErr = C.fe_open_device(device)
		}
	})
	if err != nil {
		return nil, err
	}
	if ctx.c == nil {
		return nil, failed("ibv_open_device", openErr)
	}
	if err = ctx.queryLimits(); err == nil {
		ctx.events, err = newWaiter(ctx.c.async_fd)
	}
	if err != nil {
		return nil, errors.Join(err, ctx.Close())
	}
	return ctx, nil
}

func (ctx *Context) queryLimits() error {
	var a C.struct_ibv_device_attr
	result, errno := C.fe_query_device(ctx.c, &a)
	var khz, mask C.uint64_t
	C.fe_query_clock(ctx.c, &khz, &mask)
	ctx.Limits = Limits{
		Vendor: uint32(a.vendor_id), Part: uint32(a.vendor_part_id),
		Ports: int(a.phys_port_cnt), QueueDepth: int(a.max_qp_wr), Segments: int(a.max_sge), CQDepth: int(a.max_cqe),
		ReadsServed: int(a.max_qp_rd_atom), ReadsIssued: int(a.max_qp_init_rd_atom), Atomics: a.atomic_cap != C.IBV_ATOMIC_NONE,
		MulticastGroups: int(a.max_mcast_grp), ClockKHz: uint64(khz), ClockMask: uint64(mask),
	}
	if a.max_srq > 0 {
		ctx.Limits.SRQDepth = int(a.max_srq_wr)
	}
	return check("ibv_query_device", result, errno)
}

// Close closes the device, after every Domain. Closing twice is safe.
func (ctx *Context) Close() error {
	if ctx.c == nil {
		return nil
	}
	ctx.StopEvents()
	result, errno := C.fe_close_device(ctx.c)
	ctx.c = nil
	return check("ibv_close_device", result, errno)
}
