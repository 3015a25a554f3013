//go:build cgo

package ibverbs

// #include "library.h"
import "C"

import (
	"cmp"
	"errors"
	"math/bits"
	"unsafe"

	"golang.org/x/sys/unix"
)

// QPType is a queue pair's service.
type QPType int

// The services.
const (
	RC QPType = C.IBV_QPT_RC
	UC QPType = C.IBV_QPT_UC
	UD QPType = C.IBV_QPT_UD
)

// Algorithms is a set of the congestion control algorithms of hns adapters.
type Algorithms uint8

// The algorithms, numbered as libhns does. The kernel numbers them differently.
const (
	DCQCN Algorithms = 1 << iota
	LDCP
	HC3
	DIP
)

// Why a device has no [Algorithms].
var (
	ErrNoHNSLibrary = errors.New("libhns.so.1 cannot be loaded")
	ErrNotHNS       = errors.New("not an hns adapter")
)

// Algorithms returns the congestion control algorithms that a QP can choose from.
func (ctx *Context) Algorithms() (Algorithms, error) {
	switch set := C.fe_hns_algorithms(ctx.c); set {
	case C.FE_HNS_NO_LIBRARY:
		return 0, ErrNoHNSLibrary
	case C.FE_HNS_OTHER_VENDOR:
		return 0, ErrNotHNS
	default:
		return Algorithms(set), nil
	}
}

// QPAttr describes a queue pair.
type QPAttr struct {
	Type                 QPType
	SendCQ, RecvCQ       *CQ
	SRQ                  *SRQ
	SendDepth, RecvDepth int
	RecvSegments         int
	SendSegments         int // 0 is 1
	Inline               int
	// Algorithm is 0, or one of those that [Context.Algorithms] returned.
	Algorithm Algorithms
}

// QP is a queue pair.
type QP struct {
	Number uint32
	Inline int // bytes, as granted: hns grants less than was asked for, where others refuse

	c    *C.struct_ibv_qp
	kind QPType
}

// NewQP creates a queue pair, in which only the sends that ask for it complete.
func (d *Domain) NewQP(a QPAttr) (*QP, error) {
	attr := C.struct_ibv_qp_init_attr{send_cq: a.SendCQ.c, recv_cq: a.RecvCQ.c, qp_type: uint32(a.Type)}
	attr.cap = C.struct_ibv_qp_cap{max_send_wr: C.uint32_t(a.SendDepth), max_send_sge: C.uint32_t(max(1, a.SendSegments)), max_inline_data: C.uint32_t(a.Inline)}
	if a.SRQ != nil {
		attr.srq = a.SRQ.c
	} else {
		attr.cap.max_recv_wr, attr.cap.max_recv_sge = C.uint32_t(a.RecvDepth), C.uint32_t(a.RecvSegments)
	}
	var qp *C.struct_ibv_qp
	var errno error
	if a.Algorithm != 0 {
		qp, errno = C.fe_hns_create_qp(d.pd, &attr, C.uint8_t(a.Algorithm))
	} else {
		qp, errno = C.fe_create_qp(d.pd, &attr)
	}
	if qp == nil {
		// bnxt_re sets no errno when it refuses what is over its limits.
		return nil, failed("ibv_create_qp", cmp.Or[error](errno, unix.EINVAL))
	}
	d.destroy("ibv_destroy_qp", func() C.int { return C.fe_destroy_qp(qp) })
	return &QP{Number: uint32(qp.qp_num), Inline: int(attr.cap.max_inline_data), c: qp, kind: a.Type}, nil
}

// Pointer returns the struct ibv_qp, for the C code of another package.
func (qp *QP) Pointer() unsafe.Pointer { return unsafe.Pointer(qp.c) }

// QKey is the key of every UD queue pair here. It is the one that the connection manager gives to multicast groups.
const QKey = 0x01234567

func (qp *QP) modify(call string, attr *C.struct_ibv_qp_attr, mask C.int) error {
	result, errno := C.fe_modify_qp(qp.c, attr, mask|C.IBV_QP_STATE)
	return check(call, result, errno)
}

// Init puts a new queue pair on its port, where it takes receives. A UD one is then ready to send too.
func (qp *QP) Init(port, pkeyIndex int, remote Access) error {
	attr := C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_INIT, port_num: C.uint8_t(port), pkey_index: C.uint16_t(pkeyIndex)}
	if qp.kind != UD {
		attr.qp_access_flags = C.uint(remote)
		return qp.modify("ibv_modify_qp to INIT", &attr, C.IBV_QP_PORT|C.IBV_QP_PKEY_INDEX|C.IBV_QP_ACCESS_FLAGS)
	}
	attr.qkey = QKey
	if err := qp.modify("ibv_modify_qp to INIT", &attr, C.IBV_QP_PORT|C.IBV_QP_PKEY_INDEX|C.IBV_QP_QKEY); err != nil {
		return err
	}
	if err := qp.modify("ibv_modify_qp to RTR", &C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_RTR}, 0); err != nil {
		return err
	}
	return qp.modify("ibv_modify_qp to RTS", &C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_RTS}, C.IBV_QP_SQ_PSN)
}

// Connection is what joins an RC or UC queue pair to its peer.
type Connection struct {
	Address                  Address
	MTU                      int // bytes
	PeerQP, PeerPSN, PSN     uint32
	ReadsServed, ReadsIssued int
	Timeout, Retries         int
}

const (
	rnrTimer   = 12 // 0.64 ms
	rnrRetries = 7  // for ever: the loop has a deadline of its own
)

// Connect takes an RC or UC queue pair from INIT to where it can send. On RoCE the kernel
// resolves the peer's MAC address first, which can block for seconds.
func (qp *QP) Connect(c Connection) error {
	receive := C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_RTR, ah_attr: c.Address.attr(), path_mtu: uint32(bits.Len(uint(c.MTU)) - 8),
		dest_qp_num: C.uint32_t(c.PeerQP), rq_psn: C.uint32_t(c.PeerPSN)}
	send := C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_RTS, sq_psn: C.uint32_t(c.PSN)}
	receiveMask, sendMask := C.int(C.IBV_QP_AV|C.IBV_QP_PATH_MTU|C.IBV_QP_DEST_QPN|C.IBV_QP_RQ_PSN), C.int(C.IBV_QP_SQ_PSN)
	if qp.kind == RC {
		receive.max_dest_rd_atomic, receive.min_rnr_timer = C.uint8_t(c.ReadsServed), rnrTimer
		receiveMask |= C.IBV_QP_MAX_DEST_RD_ATOMIC | C.IBV_QP_MIN_RNR_TIMER
		send.timeout, send.retry_cnt, send.rnr_retry, send.max_rd_atomic = C.uint8_t(c.Timeout), C.uint8_t(c.Retries), rnrRetries, C.uint8_t(c.ReadsIssued)
		sendMask |= C.IBV_QP_TIMEOUT | C.IBV_QP_RETRY_CNT | C.IBV_QP_RNR_RETRY | C.IBV_QP_MAX_QP_RD_ATOMIC
	}
	if err := qp.modify("ibv_modify_qp to RTR", &receive, receiveMask); err != nil {
		return err
	}
	return qp.modify("ibv_modify_qp to RTS", &send, sendMask)
}

// StaticRate returns the limit that the driver has applied to a connected queue pair.
func (qp *QP) StaticRate() (StaticRate, error) {
	var attr C.struct_ibv_qp_attr
	var created C.struct_ibv_qp_init_attr
	result, errno := C.fe_query_qp(qp.c, &attr, C.IBV_QP_AV, &created)
	return StaticRate(attr.ah_attr.static_rate), check("ibv_query_qp", result, errno)
}

// Attach has a UD queue pair receive a multicast group's packets, until its Domain closes.
func (d *Domain) Attach(qp *QP, group [16]byte, lid uint16) error {
	gid := (*C.union_ibv_gid)(unsafe.Pointer(&group))
	result, errno := C.fe_attach_mcast(qp.c, gid, C.uint16_t(lid))
	if result == 0 {
		d.destroy("ibv_detach_mcast", func() C.int { return C.fe_detach_mcast(qp.c, gid, C.uint16_t(lid)) })
	}
	return check("ibv_attach_mcast", result, errno)
}

// Reset returns a queue pair that has failed to how it was when new. What was posted on it is forgotten.
func (qp *QP) Reset() error {
	return qp.modify("ibv_modify_qp to RESET", &C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_RESET}, 0)
}
