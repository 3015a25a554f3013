package rdsinfo

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe" //nolint:depguard // one raw getsockopt, in a package that stands alone

	"golang.org/x/sys/unix"
)

// Host is the running kernel. The zero value is ready for use, by several goroutines at once.
type Host struct {
	Sysfs  string // default /sys
	Procfs string // default /proc
}

// Status says what the kernel has loaded, and how to open an RDS socket.
type Status struct {
	Loaded bool // rds; until it is, opening an RDS socket could load it
	TCP    bool // rds_tcp
	RDMA   bool // rds_rdma
	Family int  // for socket(2)
	Level  int  // for socket options and control messages
}

// Status looks only at files: it opens no socket.
func (h Host) Status() Status {
	return Status{
		Loaded: h.moduleLive("rds"),
		TCP:    h.moduleLive("rds_tcp"),
		RDMA:   h.moduleLive("rds_rdma"),
		Family: h.sysctl("pf_rds", unix.AF_RDS),
		Level:  h.sysctl("sol_rds", unix.SOL_RDS),
	}
}

// Read reads the given tables, or all of them. It fails only if none can be
// asked for, with ErrNotLoaded on a host without RDS. The failure of one table
// is in Snapshot.Errors.
func (h Host) Read(tables ...Table) (*Snapshot, error) { return h.Visit(nil, tables...) }

// Visit is Read, but hands queued messages to visit.
func (h Host) Visit(visit Visitor, tables ...Table) (*Snapshot, error) {
	if !h.moduleLive("rds") {
		return nil, ErrNotLoaded
	}
	fd, err := unix.Socket(h.sysctl("pf_rds", unix.AF_RDS), unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		// With the module still there, the same error comes from a sandbox, and must not pass for absence.
		if errors.Is(err, unix.EAFNOSUPPORT) && !h.moduleLive("rds") {
			return nil, ErrNotLoaded
		}
		return nil, fmt.Errorf("open an RDS socket: %w", err)
	}
	defer unix.Close(fd)

	s := Decode(socketQuery(fd, h.sysctl("sol_rds", unix.SOL_RDS)), visit, tables...)
	var self unix.Stat_t
	if len(s.Sockets) > 0 && unix.Fstat(fd, &self) == nil {
		s.Sockets = slices.DeleteFunc(s.Sockets, func(k Socket) bool {
			return !k.Bound.IsValid() && k.Inode == Optional[uint64]{self.Ino, true}
		})
	}
	return s, nil
}

// Connections reads the connections alone, and so walks no socket or message queue.
func (h Host) Connections() ([]Connection, error) {
	s, err := h.Read(Connections)
	if err != nil {
		return nil, err
	}
	return s.Connections, s.Errors[Connections]
}

// socketQuery makes the raw call, because the size of a record is its return value, which wrappers drop.
func socketQuery(fd, level int) Query {
	return func(option int, buf []byte) (int, int, error) {
		size := int32(len(buf))
		recordBytes, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), uintptr(option),
			uintptr(unsafe.Pointer(unsafe.SliceData(buf))), uintptr(unsafe.Pointer(&size)), 0)
		if errno != 0 {
			return 0, int(size), errno
		}
		return int(recordBytes), int(size), nil
	}
}

// moduleLive is false for a module on its way in or out. One that is built in has no initstate.
func (h Host) moduleLive(name string) bool {
	dir := filepath.Join(cmp.Or(h.Sysfs, "/sys"), "module", name)
	state, err := os.ReadFile(filepath.Join(dir, "initstate"))
	if err == nil {
		return strings.TrimSpace(string(state)) == "live"
	}
	_, err = os.Stat(dir)
	return err == nil
}

// sysctl reads one of the numbers that UEK publishes and mainline does not.
func (h Host) sysctl(name string, fallback int) int {
	text, err := os.ReadFile(filepath.Join(cmp.Or(h.Procfs, "/proc"), "sys/net/rds", name))
	if err != nil {
		return fallback
	}
	if n, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && n > 0 {
		return n
	}
	return fallback
}
