//go:build cgo

// One data message: its work request, and what verify puts into it and expects of it.
#include "engine.h"

#include <arpa/inet.h>

void build_request(const struct engine *e, uint32_t lane, uint64_t number, struct ibv_send_wr *wr, struct ibv_sge *sge)
{
	*sge = (struct ibv_sge){slot(&e->source, lane, number), e->size, e->source.key};
	wr->wr_id = request_id(lane, REQUEST_DATA, number);
	wr->next = NULL;
	wr->sg_list = sge;
	wr->num_sge = 1;
	wr->send_flags = e->send_inline ? IBV_SEND_INLINE : 0;
	wr->imm_data = htonl((uint32_t)number);
	switch (e->verb) {
	case VERB_SEND:
		wr->opcode = e->numbered ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
		if (e->datagram) {
			wr->wr.ud.ah = e->data_ah;
			wr->wr.ud.remote_qpn = e->multicast_qp ? e->multicast_qp : e->lanes[lane].peer_qp;
			wr->wr.ud.remote_qkey = e->qkey;
		}
		break;
	case VERB_WRITE:
	case VERB_READ:
		wr->opcode = e->verb == VERB_READ ? IBV_WR_RDMA_READ : e->numbered ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
		wr->wr.rdma.remote_addr = slot(&e->remote, lane, number);
		wr->wr.rdma.rkey = e->remote.key;
		break;
	case VERB_FETCH_ADD:
	case VERB_COMPARE_SWAP:
		// Either way the lane's counter goes up by one, so each operation finds its own number there.
		wr->opcode = e->verb == VERB_FETCH_ADD ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
		wr->wr.atomic.remote_addr = slot(&e->remote, lane, 0);
		wr->wr.atomic.rkey = e->remote.key;
		wr->wr.atomic.compare_add = e->verb == VERB_FETCH_ADD ? 1 : number;
		wr->wr.atomic.swap = number + 1;
		break;
	}
}

// What is fetched lands on bytes that differ from it, so that a transfer which did nothing shows.
void fill_source(const struct engine *e, uint32_t lane, uint64_t number)
{
	loop_fill(at(slot(&e->source, lane, number)), e->size, seed(e, lane, number) + (e->verb >= VERB_READ));
}

void check_fetched(struct engine *e, uint32_t lane, uint64_t number)
{
	const void *fetched = at(slot(&e->source, lane, number));
	if (e->verb == VERB_READ) {
		e->corrupt += !loop_matches(fetched, e->size, e->token);
	} else if (e->verb > VERB_READ) {
		uint64_t old;
		memcpy(&old, fetched, sizeof old);
		e->corrupt += old != number && __builtin_bswap64(old) != number; // some adapters return it big-endian
	}
}
