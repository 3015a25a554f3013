//go:build cgo

package libfabric

// #cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter -I${SRCDIR}/../loop
// #cgo LDFLAGS: -ldl -lpthread
// #include "library.h"
import "C"

import (
	"errors"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Settings returns, as NAME=value, what the environment of a process should hold from its start if it opens endpoints.
func Settings() []string {
	return []string{
		// libinfinipath, which some builds link, would take over the fatal signals while it loads.
		"IPATH_NO_BACKTRACE=1",
		// The registration cache patches mmap and its kin, and keeps memory pinned after a session.
		"FI_MR_CACHE_MONITOR=disabled", "FI_MR_CACHE_MAX_COUNT=0",
		// ofi_rxm would size its completion queue for a thousand peers, which is more than some adapters take.
		"FI_UNIVERSE_SIZE=2",
		// In the bulk-data class these providers would keep Nagle's algorithm, and a test would time its waits.
		"FI_TCP_NODELAY=1", "FI_NET_NODELAY=1",
	}
}

var library struct {
	sync.Mutex
	loaded bool
}

// Load opens the library, and must succeed before anything else here is called. After a failure
// it tries again, so a library that is installed later is found.
func Load() error {
	library.Lock()
	defer library.Unlock()
	if library.loaded {
		return nil
	}
	defer keepSignals()()
	if why := C.lf_load(); why != nil {
		defer C.free(unsafe.Pointer(why))
		return errors.New(C.GoString(why))
	}
	library.loaded = true
	return nil
}

// keepSignals returns a function that puts Go's signal handlers back. Providers install their own
// when they load, start or open an endpoint, which would break shutdown and nil-pointer panics.
func keepSignals() func() {
	C.lf_save_signals()
	return func() { C.lf_restore_signals() }
}

// Error is a call, connection or operation that failed.
type Error struct {
	// Op is the call's name, or one of the Op constants.
	Op string
	// Code is the system's error number, or from 256 up one of libfabric's own.
	Code unix.Errno
	// Status is the provider's own code for a failed completion, and Detail its words for that.
	Status int
	Detail string
}

// The steps whose failures callers tell apart.
const (
	OpRegister   = "registering memory"
	OpQueues     = "making a queue"
	OpAddress    = "taking the other end's address"
	OpPost       = "posting a message"
	OpConnection = "the connection"
	OpCompletion = "a completion"
)

func (e *Error) Error() string {
	text := e.Op + " failed: " + C.GoString(C.lf_strerror(C.int(e.Code)))
	if e.Detail != "" {
		text += " (" + e.Detail + ")"
	}
	return text
}

func (e *Error) Unwrap() error { return e.Code }

// check turns a call's result into an error.
func check(op string, result C.int) error {
	if result == 0 {
		return nil
	}
	return &Error{Op: op, Code: unix.Errno(max(result, -result))}
}
