//go:build cgo

package ibverbs

/*
#include "library.h"

struct fe_completion {
	uint64_t id, stamp;
	uint32_t status, length, flags;
	uint16_t source_lid;
};

static int fe_send_datagram(struct ibv_qp *qp, uint64_t id, struct ibv_sge head, struct ibv_sge tail, struct ibv_ah *ah, uint32_t peer, uint32_t qkey)
{
	struct ibv_sge data[] = {head, tail};
	struct ibv_send_wr *bad, wr = {
		.wr_id = id, .sg_list = data, .num_sge = tail.length ? 2 : 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED,
		.wr.ud = {.ah = ah, .remote_qpn = peer, .remote_qkey = qkey},
	};
	return ibv_post_send(qp, &wr, &bad);
}

static int fe_post_receive(struct ibv_qp *qp, uint64_t id, struct ibv_sge data)
{
	struct ibv_recv_wr *bad, wr = {.wr_id = id, .sg_list = &data, .num_sge = 1};
	return ibv_post_recv(qp, &wr, &bad);
}

enum { FE_POLL_BATCH = 32 };

static int fe_poll(struct ibv_cq *cq, struct fe_completion *out)
{
	struct ibv_wc wc[FE_POLL_BATCH];
	int n = ibv_poll_cq(cq, FE_POLL_BATCH, wc);
	for (int i = 0; i < n; i++)
		out[i] = (struct fe_completion){wc[i].wr_id, 0, wc[i].status, wc[i].byte_len, wc[i].wc_flags, wc[i].slid};
	return n;
}

static int fe_poll_stamped(struct ibv_cq_ex *cq, struct fe_completion *out)
{
	struct ibv_poll_cq_attr attr = {0};
	int n = 0, err = ibv_start_poll(cq, &attr);
	if (err)
		return err == ENOENT ? 0 : -1;
	do {
		struct fe_completion *c = &out[n++];
		*c = (struct fe_completion){.id = cq->wr_id, .status = cq->status};
		if (c->status != IBV_WC_SUCCESS)
			continue;
		c->stamp = ibv_wc_read_completion_ts(cq);
		if (ibv_wc_read_opcode(cq) & IBV_WC_RECV) {
			c->length = ibv_wc_read_byte_len(cq);
			c->flags = ibv_wc_read_wc_flags(cq);
			c->source_lid = ibv_wc_read_slid(cq);
		}
	} while (n < FE_POLL_BATCH && !ibv_next_poll(cq));
	ibv_end_poll(cq);
	return n;
}

static int fe_arm(struct ibv_cq *cq) { return ibv_req_notify_cq(cq, 0); }

#cgo noescape fe_poll
#cgo nocallback fe_poll
#cgo noescape fe_poll_stamped
#cgo nocallback fe_poll_stamped
*/
import "C"

import (
	"net/netip"
	"unsafe"
)

// GRHSize is the space for a global header at the start of every UD receive.
const GRHSize = 40

func segment(data []byte, lkey uint32) C.struct_ibv_sge {
	return C.struct_ibv_sge{addr: C.uint64_t(uintptr(unsafe.Pointer(unsafe.SliceData(data)))), length: C.uint32_t(len(data)), lkey: C.uint32_t(lkey)}
}

// SendTo posts one datagram, and asks for its completion. Both parts lie in one Region, and the second may be empty.
func (qp *QP) SendTo(id uint64, head, tail []byte, lkey uint32, ah *AH, peer uint32) error {
	result, errno := C.fe_send_datagram(qp.c, C.uint64_t(id), segment(head, lkey), segment(tail, lkey), ah.c, C.uint32_t(peer), QKey)
	return check("ibv_post_send", result, errno)
}

// Receive posts one buffer, which lies in a Region.
func (qp *QP) Receive(id uint64, buffer []byte, lkey uint32) error {
	result, errno := C.fe_post_receive(qp.c, C.uint64_t(id), segment(buffer, lkey))
	return check("ibv_post_recv", result, errno)
}

// Completion is a finished work request. With a Status other than success, only ID is valid.
type Completion struct {
	ID     uint64
	Status Status
	Stamp  uint64 // ticks of the adapter's clock, from a CQ with timestamps

	// Of receives only:
	Length    int // with the GRHSize bytes
	SourceLID uint16
	HasGRH    bool
}

// Poll appends all completions that are ready.
func (cq *CQ) Poll(completions []Completion) ([]Completion, error) {
	var batch [C.FE_POLL_BATCH]C.struct_fe_completion
	for n := C.int(len(batch)); n == C.int(len(batch)); {
		if cq.stamped != nil {
			n = C.fe_poll_stamped(cq.stamped, &batch[0])
		} else {
			n = C.fe_poll(cq.c, &batch[0])
		}
		if n < 0 {
			return completions, failed("ibv_poll_cq", nil)
		}
		for _, c := range batch[:n] {
			completions = append(completions, Completion{uint64(c.id), Status(c.status), uint64(c.stamp),
				int(c.length), uint16(c.source_lid), c.flags&C.IBV_WC_GRH != 0})
		}
	}
	return completions, nil
}

// Arm asks for an event at the next completion.
func (cq *CQ) Arm() error {
	result, errno := C.fe_arm(cq.c)
	return check("ibv_req_notify_cq", result, errno)
}

// SourceIn returns where in a receive's GRHSize bytes a sender's address lies, and its bytes.
// For RoCE v2 over IPv4, the last 20 bytes are the IP header.
func SourceIn(sender netip.Addr, roceV2 bool) (offset int, raw []byte) {
	if roceV2 && sender.Is4() {
		return 32, sender.AsSlice()
	}
	gid := sender.As16()
	return 8, gid[:]
}

// HopLimitIn returns what was left of a RoCE v2 packet's hop limit, from a receive's GRHSize bytes.
func HopLimitIn(header []byte, receiver netip.Addr) int {
	if receiver.Is4() {
		return int(header[28])
	}
	return int(header[7])
}
