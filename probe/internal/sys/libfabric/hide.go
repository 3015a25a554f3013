//go:build cgo

package libfabric

// #include <infiniband/verbs.h>
// #include "library.h"
import "C"

import (
	"slices"
	"sync"
	"unsafe"
)

var hiding struct {
	sync.Mutex
	hides  func(device string) bool
	hidden []string
}

// Hide keeps libfabric from seeing, and so from opening, some RDMA devices. It must come before [Load].
func Hide(hides func(device string) bool) {
	hiding.Lock()
	defer hiding.Unlock()
	hiding.hides = hides
}

// Hidden lists the devices that have been kept from libfabric.
func Hidden() []string {
	hiding.Lock()
	defer hiding.Unlock()
	return slices.Clone(hiding.hidden)
}

// The program exports this, so the libraries that it loads call it in place of libibverbs's own.
// Nothing else holds librdmacm back: it opens all that is listed, before FI_VERBS_DEVICE_NAME is
// looked at, and may give up on every device if one cannot be opened.
//
//export ibv_get_device_list
func ibv_get_device_list(count *C.int) **C.struct_ibv_device {
	var n C.int
	list := C.lf_verbs_devices(&n)
	if list != nil {
		hiding.Lock()
		defer hiding.Unlock()
		// The list still ends with NULL. A hidden device's entry is never freed, and holds nothing of the kernel's.
		n = C.int(len(slices.DeleteFunc(unsafe.Slice(list, n), hide)))
	}
	if count != nil {
		*count = n
	}
	return list
}

func hide(device *C.struct_ibv_device) bool {
	name := C.GoString(&device.name[0])
	hidden := hiding.hides != nil && hiding.hides(name)
	if hidden && !slices.Contains(hiding.hidden, name) {
		hiding.hidden = append(hiding.hidden, name)
	}
	return hidden
}
