//go:build cgo

package ibverbs

// #cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
// #cgo LDFLAGS: -ldl -lpthread
// #include "library.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// ErrNoLibrary says that libibverbs could not be loaded.
var ErrNoLibrary = errors.New("libibverbs cannot be loaded")

var library struct {
	sync.Mutex
	loaded bool
}

// Load opens libibverbs, and calls nothing in it. It tries again after a failure, so that installing the library needs no restart.
func Load() error {
	library.Lock()
	defer library.Unlock()
	if !library.loaded {
		if said := C.fe_load(); said != nil {
			return errors.New(C.GoString(said))
		}
		library.loaded = true
	}
	return nil
}

// LoadHNS opens libhns, once for the life of the process.
func LoadHNS() error {
	if said := C.fe_load_hns(); said != nil {
		return errors.New(C.GoString(said))
	}
	return nil
}

// failed names a call that returned no object, and left its cause in errno.
func failed(call string, errno error) error {
	if errno == nil {
		errno = unix.EIO
	}
	return fmt.Errorf("%s: %w", call, errno)
}

// check takes the result of a call that returns 0 or an errno. Some providers negate it, or return -1 and set errno.
func check(call string, result C.int, errno error) error {
	switch result {
	case 0:
		return nil
	case -1:
		return failed(call, errno)
	}
	return failed(call, unix.Errno(max(result, -result)))
}
