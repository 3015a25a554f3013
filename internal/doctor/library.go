//go:build cgo

package doctor

/*
#cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <infiniband/verbs.h>

// Returns why a library does not load, which the caller frees, or NULL. Libraries under libfabric
// take signals over as they load, so Go's handlers are put back.
static char *try_library(const char *name) {
	struct sigaction before[32];
	for (int s = 1; s < 32; s++)
		sigaction(s, NULL, &before[s]);
	char *why = dlopen(name, RTLD_NOW | RTLD_LOCAL) ? NULL : strdup(dlerror());
	for (int s = 1; s < 32; s++)
		sigaction(s, &before[s], NULL);
	return why;
}

// The list is never freed: the command asks once.
static struct ibv_device **list_devices(int *n) {
	void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
	struct ibv_device **(*list)(int *) = library ? dlsym(library, "ibv_get_device_list") : NULL;
	return list ? list(n) : NULL;
}
*/
import "C"

import (
	"errors"
	"unsafe"
)

// loadLibrary calls nothing in the library, since listing devices can make the kernel load modules.
func loadLibrary(name string) error {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	why := C.try_library(text)
	if why == nil {
		return nil
	}
	defer C.free(unsafe.Pointer(why))
	return errors.New(C.GoString(why))
}

func providedDevices() (names []string) {
	var n C.int
	if list := C.list_devices(&n); list != nil {
		for _, d := range unsafe.Slice(list, n) {
			names = append(names, C.GoString(&d.name[0]))
		}
	}
	return names
}
