//go:build cgo

package ibverbs

// #include "library.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// PortState is a port's logical state.
type PortState int

// The states above "down".
const (
	PortInit        PortState = C.IBV_PORT_INIT
	PortArmed       PortState = C.IBV_PORT_ARMED
	PortActive      PortState = C.IBV_PORT_ACTIVE
	PortActiveDefer PortState = C.IBV_PORT_ACTIVE_DEFER
)

// PortAttr is what a port reports.
type PortAttr struct {
	State       PortState
	Ethernet    bool
	InfiniBand  bool
	MTU         int  // bytes
	Disabled    bool // its link is turned off. An Ethernet port also shows this for a link that is merely down
	LID, SMLID  uint16
	GRHRequired bool
	MaxMessage  int64
	// Gbits is the nominal rate, or 0 for a speed or width that is not known here.
	Gbits               float64
	GIDSlots, PKeySlots int
}

var (
	lanes     = map[C.uint8_t]float64{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
	laneGbits = map[C.uint8_t]float64{1: 2.5, 2: 5, 4: 10, 8: 10, 16: 14, 32: 25, 64: 50, 128: 100}
)

const physicalDisabled = 3

// QueryPort reads a port's attributes.
func (ctx *Context) QueryPort(port int) (PortAttr, error) {
	var a C.struct_ibv_port_attr
	result, errno := C.fe_query_port(ctx.c, C.uint8_t(port), &a)
	return PortAttr{
		State: PortState(a.state), Ethernet: a.link_layer == C.IBV_LINK_LAYER_ETHERNET, InfiniBand: a.link_layer == C.IBV_LINK_LAYER_INFINIBAND,
		MTU:      128 << min(max(a.active_mtu, 1), 5),
		Disabled: a.phys_state == physicalDisabled, SMLID: uint16(a.sm_lid),
		LID: uint16(a.lid), GRHRequired: a.flags&C.IBV_QPF_GRH_REQUIRED != 0, MaxMessage: int64(a.max_msg_sz),
		Gbits: lanes[a.active_width] * laneGbits[a.active_speed], GIDSlots: int(a.gid_tbl_len), PKeySlots: int(a.pkey_tbl_len),
	}, check("ibv_query_port", result, errno)
}

// GIDType is the kind of packet that a GID is for.
type GIDType int

// The GID types.
const (
	GIDTypeIB     GIDType = C.IBV_GID_TYPE_IB
	GIDTypeRoCEv1 GIDType = C.IBV_GID_TYPE_ROCE_V1
	GIDTypeRoCEv2 GIDType = C.IBV_GID_TYPE_ROCE_V2
)

// GID is a valid entry of a GID table.
type GID struct {
	Index     int
	Raw       [16]byte
	Type      GIDType
	Interface int // index of its network interface, or 0. It may be that of another network namespace
}

// NoSuchInterface is a GID's Interface where an old library gives only a name, which no interface here has.
const NoSuchInterface = -1

// GIDs scans a port's whole table, holes included. An address handle has one byte for the index,
// so later slots are of no use.
func (ctx *Context) GIDs(port int, attr PortAttr) []GID {
	var gids []GID
	for index := range min(attr.GIDSlots, 256) {
		var e C.struct_ibv_gid_entry
		err := check("ibv_query_gid_ex", C.fe_query_gid_ex(ctx.c, C.uint32_t(port), C.uint32_t(index), &e), nil)
		gid := GID{index, *(*[16]byte)(unsafe.Pointer(&e.gid)), GIDType(e.gid_type), int(e.ndev_ifindex)}
		if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EOPNOTSUPP) {
			gid, err = ctx.oldGID(port, index, attr.Ethernet)
		}
		// InfiniBand drivers show an empty slot as the subnet's prefix with no GUID.
		empty := gid.Raw == [16]byte{} || gid.Raw == [16]byte{0xfe, 0x80} || (attr.InfiniBand && [8]byte(gid.Raw[8:]) == [8]byte{})
		if err == nil && !empty {
			gids = append(gids, gid)
		}
	}
	return gids
}

// oldGID is for libraries before rdma-core 32, which leave the type and the interface to sysfs.
func (ctx *Context) oldGID(port, index int, ethernet bool) (GID, error) {
	gid := GID{Index: index}
	result, errno := C.fe_query_gid(ctx.c, C.uint8_t(port), C.int(index), (*C.union_ibv_gid)(unsafe.Pointer(&gid.Raw)))
	if ethernet {
		read := func(kind string) string {
			text, _ := os.ReadFile(fmt.Sprintf("%s/ports/%d/gid_attrs/%s/%d", ctx.Dir, port, kind, index))
			return strings.TrimSpace(string(text))
		}
		if gid.Type = GIDTypeRoCEv1; read("types") == "RoCE v2" {
			gid.Type = GIDTypeRoCEv2
		}
		if netdev, err := net.InterfaceByName(read("ndevs")); err == nil {
			gid.Interface = netdev.Index
		} else if read("ndevs") != "" {
			gid.Interface = NoSuchInterface
		}
	}
	return gid, check("ibv_query_gid", result, errno)
}

// PKeys returns a port's partition table by index. An empty or unreadable slot is 0.
func (ctx *Context) PKeys(port int, attr PortAttr) []uint16 {
	keys := make([]uint16, min(max(attr.PKeySlots, 0), 1<<16))
	for index := range keys {
		var raw [2]byte
		if C.fe_query_pkey(ctx.c, C.uint8_t(port), C.int(index), (*C.__be16)(unsafe.Pointer(&raw))) == 0 {
			if key := binary.BigEndian.Uint16(raw[:]); key&0x7fff != 0 {
				keys[index] = key
			}
		}
	}
	return keys
}
