//go:build cgo

package rdmacm

// #cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
// #include <netinet/in.h>
// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// DeviceFile appears once the module rdma_ucm is loaded.
const DeviceFile = "/dev/infiniband/rdma_cm"

// Channel holds connections and memberships, which all end when it closes. It is not safe for concurrent use.
type Channel struct {
	file *os.File
	conn syscall.RawConn
	// The kernel is given these addresses as numbers, so they lie on the heap, which does not move.
	reply  *[128]uint64
	option *byte
}

// Open returns a Channel that must be closed.
func Open() (*Channel, error) {
	file, err := os.OpenFile(DeviceFile, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	conn, err := file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Channel{file: file, conn: conn, reply: new([128]uint64), option: new(byte)}, nil
}

// Close disconnects and leaves everything.
func (c *Channel) Close() error { return c.file.Close() }

func (c *Channel) replyAddr() C.__u64 { return C.__u64(uintptr(unsafe.Pointer(c.reply))) }

// none is the reply of a command that has none.
type none struct{}

func write[Out, In any](c *Channel, fd uintptr, command C.__u32, in In) (Out, error) {
	var out Out
	message := struct {
		header C.struct_rdma_ucm_cmd_hdr
		body   In
	}{C.struct_rdma_ucm_cmd_hdr{cmd: command, in: C.__u16(unsafe.Sizeof(in)), out: C.__u16(unsafe.Sizeof(out))}, in}
	clear(c.reply[:])
	_, err := unix.Write(int(fd), unsafe.Slice((*byte)(unsafe.Pointer(&message)), unsafe.Sizeof(message)))
	return *(*Out)(unsafe.Pointer(c.reply)), err
}

func call[Out, In any](c *Channel, name string, command C.__u32, in In) (out Out, err error) {
	if closed := c.conn.Control(func(fd uintptr) { out, err = write[Out](c, fd, command, in) }); closed != nil {
		err = closed
	}
	if err != nil {
		err = fmt.Errorf("rdma_cm %s: %w", name, err)
	}
	return out, err
}

// The kernel's enum rdma_cm_event_type, as far as it is waited for.
type eventType C.__u32

const (
	addrResolved    eventType = 0
	routeResolved   eventType = 2
	connectRequest  eventType = 4
	connectResponse eventType = 5
	rejected        eventType = 8
	established     eventType = 9
	multicastJoined eventType = 12
)

// ErrRejected says that the other end's connection manager turned a connection down.
var ErrRejected = errors.New("the connection was rejected")

// next waits for an event.
func (c *Channel) next(ctx context.Context) (event C.struct_rdma_ucm_event_resp, err error) {
	defer context.AfterFunc(ctx, func() { _ = c.file.SetReadDeadline(time.Unix(1, 0)) })()
	stopped := c.conn.Read(func(fd uintptr) bool {
		event, err = write[C.struct_rdma_ucm_event_resp](c, fd, C.RDMA_USER_CM_CMD_GET_EVENT, C.struct_rdma_ucm_get_event{response: c.replyAddr()})
		return !errors.Is(err, unix.EAGAIN)
	})
	if stopped != nil {
		return event, cmp.Or(ctx.Err(), stopped)
	}
	return event, err
}

// await waits for the next event of id, which must be the wanted one.
func (c *Channel) await(ctx context.Context, id C.__u32, doing string, wanted eventType) (C.struct_rdma_ucm_event_resp, error) {
	for {
		event, err := c.next(ctx)
		switch got, status := eventType(event.event), int32(event.status); {
		case err != nil:
		case event.id != id:
			continue
		case got == wanted:
			return event, nil
		case got == rejected:
			err = fmt.Errorf("%w, with code %d", ErrRejected, status)
		case status < 0:
			err = unix.Errno(-status)
		default:
			err = fmt.Errorf("event %d: %w", got, unix.ECONNABORTED)
		}
		return event, fmt.Errorf("rdma_cm %s: %w", doing, err)
	}
}

// The kernel's enum ib_qp_type.
const (
	qpRC = 2
	qpUD = 4
)

// anyUID is what the kernel repeats in events. It sends none for an id whose uid is 0.
const anyUID = 1

func (c *Channel) create(portSpace C.__u16, qpType C.__u8) (C.__u32, error) {
	created, err := call[C.struct_rdma_ucm_create_id_resp](c, "create", C.RDMA_USER_CM_CMD_CREATE_ID,
		C.struct_rdma_ucm_create_id{uid: anyUID, response: c.replyAddr(), ps: portSpace, qp_type: qpType})
	return created.id, err
}

func (c *Channel) bind(id C.__u32, addr netip.Addr) error {
	_, err := call[none](c, "bind", C.RDMA_USER_CM_CMD_BIND_IP, C.struct_rdma_ucm_bind_ip{id: id, addr: sockaddr(netip.AddrPortFrom(addr, 0))})
	return err
}

// setClass marks the connection manager's own packets, and the path that it asks for.
func (c *Channel) setClass(id C.__u32, trafficClass int) error {
	if trafficClass == 0 {
		return nil
	}
	*c.option = byte(trafficClass)
	_, err := call[none](c, "set type of service", C.RDMA_USER_CM_CMD_SET_OPTION, C.struct_rdma_ucm_set_option{
		id: id, level: C.RDMA_OPTION_ID, optname: C.RDMA_OPTION_ID_TOS, optval: C.__u64(uintptr(unsafe.Pointer(c.option))), optlen: 1})
	return err
}

// sockaddr fills the kernel's field, which holds either family.
func sockaddr(addr netip.AddrPort) (out C.struct_sockaddr_in6) {
	raw := (*[C.sizeof_struct_sockaddr_in6]byte)(unsafe.Pointer(&out))
	family, at := uint16(unix.AF_INET6), 8
	if addr.Addr().Is4() {
		family, at = unix.AF_INET, 4
	}
	binary.NativeEndian.PutUint16(raw[0:], family)
	binary.BigEndian.PutUint16(raw[2:], addr.Port())
	copy(raw[at:], addr.Addr().AsSlice())
	return out
}
