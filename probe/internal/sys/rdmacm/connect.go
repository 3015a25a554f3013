//go:build cgo

package rdmacm

// #include <netinet/in.h>
// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"context"
	"encoding/binary"
	"net/netip"
	"unsafe"
)

// resolveMillis is how long the kernel tries to find an address or a route.
const resolveMillis = 2000

// QP is a reliable queue pair to connect.
type QP struct {
	Number  uint32
	Reads   int
	Retries int
	SRQ     bool
	// Ready takes the queue pair from INIT to where it can send. It is nil on iWARP, where the kernel does that.
	Ready func(Agreed) error
}

// Agreed is what the two connection managers settled on.
type Agreed struct {
	PeerQP, PeerPSN, PSN uint32
	ServiceLevel         int
}

func (qp QP) parameters(greeting []byte) C.struct_rdma_ucm_conn_param {
	const forEver = 7
	p := C.struct_rdma_ucm_conn_param{qp_num: C.__u32(qp.Number), responder_resources: C.__u8(qp.Reads), initiator_depth: C.__u8(qp.Reads),
		retry_count: C.__u8(qp.Retries), rnr_retry_count: forEver, valid: 1}
	if qp.SRQ {
		p.srq = 1
	}
	p.private_data_len = C.__u8(copy(privateData(&p), greeting))
	return p
}

func privateData(p *C.struct_rdma_ucm_conn_param) []byte {
	return unsafe.Slice((*byte)(&p.private_data[0]), len(p.private_data))
}

func (c *Channel) ready(id C.__u32, qp QP) error {
	const readyToReceive, readyToSend = 2, 3
	ask := func(state C.__u32) (C.struct_ib_uverbs_qp_attr, error) {
		return call[C.struct_ib_uverbs_qp_attr](c, "query QP attributes", C.RDMA_USER_CM_CMD_INIT_QP_ATTR,
			C.struct_rdma_ucm_init_qp_attr{response: c.replyAddr(), id: id, qp_state: state})
	}
	receive, err := ask(readyToReceive)
	if err != nil {
		return err
	}
	send, err := ask(readyToSend)
	if err != nil {
		return err
	}
	return qp.Ready(Agreed{uint32(receive.dest_qp_num), uint32(receive.rq_psn) & 0xffffff, uint32(send.sq_psn) & 0xffffff, int(receive.ah_attr.sl)})
}

// Connect joins qp to the listener at to, which is shown greeting.
func (c *Channel) Connect(ctx context.Context, from netip.Addr, to netip.AddrPort, trafficClass int, greeting []byte, qp QP) error {
	id, err := c.create(C.RDMA_PS_TCP, qpRC)
	if err == nil {
		err = c.setClass(id, trafficClass)
	}
	if err == nil {
		_, err = call[none](c, "resolve address", C.RDMA_USER_CM_CMD_RESOLVE_IP,
			C.struct_rdma_ucm_resolve_ip{id: id, src_addr: sockaddr(netip.AddrPortFrom(from, 0)), dst_addr: sockaddr(to), timeout_ms: resolveMillis})
	}
	if err == nil {
		_, err = c.await(ctx, id, "resolve address", addrResolved)
	}
	if err == nil {
		_, err = call[none](c, "resolve route", C.RDMA_USER_CM_CMD_RESOLVE_ROUTE, C.struct_rdma_ucm_resolve_route{id: id, timeout_ms: resolveMillis})
	}
	if err == nil {
		_, err = c.await(ctx, id, "resolve route", routeResolved)
	}
	if err == nil {
		_, err = call[none](c, "connect", C.RDMA_USER_CM_CMD_CONNECT, C.struct_rdma_ucm_connect{id: id, conn_param: qp.parameters(greeting)})
	}
	if err != nil {
		return err
	}
	if qp.Ready == nil {
		_, err = c.await(ctx, id, "connect", established)
		return err
	}
	if _, err = c.await(ctx, id, "connect", connectResponse); err == nil {
		err = c.ready(id, qp)
	}
	if err == nil { // an accept without parameters sends "ready to use"
		_, err = call[none](c, "establish", C.RDMA_USER_CM_CMD_ACCEPT, C.struct_rdma_ucm_accept{id: id})
	}
	return err
}

// Listen takes connections on a free port of addr.
func (c *Channel) Listen(addr netip.Addr, trafficClass int) (port uint16, err error) {
	const backlog = 8
	id, err := c.create(C.RDMA_PS_TCP, qpRC)
	if err == nil {
		err = c.setClass(id, trafficClass)
	}
	if err == nil {
		err = c.bind(id, addr)
	}
	if err == nil {
		_, err = call[none](c, "listen", C.RDMA_USER_CM_CMD_LISTEN, C.struct_rdma_ucm_listen{id: id, backlog: backlog})
	}
	if err != nil {
		return 0, err
	}
	route, err := call[C.struct_rdma_ucm_query_route_resp](c, "query route", C.RDMA_USER_CM_CMD_QUERY_ROUTE, C.struct_rdma_ucm_query{response: c.replyAddr(), id: id})
	return binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&route.src_addr.sin6_port))[:]), err
}

// Accept joins qp to the first connection whose greeting is welcome. Others are dropped.
func (c *Channel) Accept(ctx context.Context, welcome func(greeting []byte) bool, qp QP) error {
	for {
		event, err := c.next(ctx)
		if err != nil {
			return err
		}
		if eventType(event.event) != connectRequest {
			continue
		}
		if !welcome(privateData((*C.struct_rdma_ucm_conn_param)(unsafe.Pointer(&event.param)))) {
			_, _ = call[C.struct_rdma_ucm_destroy_id_resp](c, "destroy", C.RDMA_USER_CM_CMD_DESTROY_ID, C.struct_rdma_ucm_destroy_id{response: c.replyAddr(), id: event.id})
			continue
		}
		if qp.Ready != nil {
			if err := c.ready(event.id, qp); err != nil {
				return err
			}
		}
		_, err = call[none](c, "accept", C.RDMA_USER_CM_CMD_ACCEPT, C.struct_rdma_ucm_accept{uid: anyUID, id: event.id, conn_param: qp.parameters(nil)})
		return err
	}
}

// Group is a multicast group as verbs addresses it.
type Group struct {
	GID [16]byte
	LID uint16
}

// Join makes the port of addr a member of a group: with the subnet manager on InfiniBand, and by IGMP or MLD on RoCE.
func (c *Channel) Join(ctx context.Context, addr, group netip.Addr) (Group, error) {
	id, err := c.create(C.RDMA_PS_UDP, qpUD)
	if err == nil {
		err = c.bind(id, addr)
	}
	if err == nil {
		_, err = call[C.struct_rdma_ucm_create_id_resp](c, "join", C.RDMA_USER_CM_CMD_JOIN_IP_MCAST,
			C.struct_rdma_ucm_join_ip_mcast{response: c.replyAddr(), uid: anyUID, id: id, addr: sockaddr(netip.AddrPortFrom(group, 0))})
	}
	if err != nil {
		return Group{}, err
	}
	event, err := c.await(ctx, id, "join", multicastJoined)
	joined := (*C.struct_rdma_ucm_ud_param)(unsafe.Pointer(&event.param))
	return Group{*(*[16]byte)(unsafe.Pointer(&joined.ah_attr.grh.dgid)), uint16(joined.ah_attr.dlid)}, err
}
