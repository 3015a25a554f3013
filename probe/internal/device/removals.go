//go:build cgo

package device

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const deviceFiles = "/dev/infiniband"

// removals tells when a device's file goes. For Soft-RoCE that is the only sign of a removal, which
// then waits for as long as the device is held open. A container that has copies of the files sees none go.
type removals struct {
	dir  string
	tell func()

	fd     int
	events *os.File // nil until there is something to watch
	reader sync.WaitGroup
}

// watch is called before each look at the devices, because the folder goes with its last file and comes
// back with the next. Where it fails, those looks still find the removal.
func (r *removals) watch() {
	if r.events == nil {
		if unix.Access(r.dir, unix.R_OK) != nil {
			return
		}
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return
		}
		r.fd, r.events = fd, os.NewFile(uintptr(fd), "inotify")
		r.reader.Go(r.read)
	}
	_, _ = unix.InotifyAddWatch(r.fd, r.dir, unix.IN_DELETE|unix.IN_ONLYDIR)
}

func (r *removals) read() {
	for buffer := make([]byte, 4096); ; r.tell() {
		if _, err := r.events.Read(buffer); err != nil {
			return
		}
	}
}

func (r *removals) close() {
	if r.events != nil {
		_ = r.events.Close() // nothing was written
		r.reader.Wait()
	}
}
