//go:build cgo

package umad

// #cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
// #cgo LDFLAGS: -ldl -lpthread
// #include <stdlib.h>
// #include "library.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

var loading sync.Mutex

// handle is libibumad's port, with an agent for each class that has been used.
type handle struct {
	id     C.int
	agents map[class]C.int
}

func open(device string, number int) (handle, error) {
	loading.Lock()
	var why [256]C.char
	loaded := C.fe_umad_load(&why[0], C.size_t(len(why)))
	loading.Unlock()
	if !loaded {
		return handle{}, fmt.Errorf("%w: %s", ErrNoLibrary, C.GoString(&why[0]))
	}
	name := C.CString(device)
	defer C.free(unsafe.Pointer(name))
	// Where the file cannot be opened, the library returns EIO and leaves the cause in errno.
	id, errno := C.fe_umad_open(name, C.int(number))
	if id < 0 {
		if errno == nil {
			errno = unix.Errno(-id)
		}
		return handle{}, fmt.Errorf("open the management file of %s/%d: %w", device, number, errno)
	}
	return handle{id, map[class]C.int{}}, nil
}

// Close frees the port and its agents.
func (h handle) Close() { C.fe_umad_close(h.id) }

func (h handle) exchange(c class, lid uint16, request *datagram) ([]byte, error) {
	agent, registered := h.agents[c]
	if !registered {
		if agent = C.fe_umad_register(h.id, C.int(c), C.int(c.version()), c == administration); agent < 0 {
			return nil, fmt.Errorf("register for class %#02x: %w", uint8(c), unix.Errno(-agent))
		}
		h.agents[c] = agent
	}
	var answer C.struct_fe_umad_answer
	errno := unix.Errno(C.fe_umad_exchange(h.id, agent, C.int(lid), c == directedRoute, (*C.uint8_t)(&request[0]), C.int(c.timeout().Milliseconds()), &answer))
	defer C.free(unsafe.Pointer(answer.packet))
	switch {
	case errno == 0:
		return C.GoBytes(unsafe.Pointer(answer.mad), answer.length), nil
	case errors.Is(errno, unix.ETIMEDOUT):
		return nil, ErrNoAnswer
	}
	return nil, errno
}
