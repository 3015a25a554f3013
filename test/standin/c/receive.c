/* Receive queues: their owner fills them, and senders in any process consume them. */
#include "standin.h"

struct rq *rq_of_slot[SLOTS];

static u8 *entry_at(const struct shared_rq *rq, u32 index)
{
	return fabric->rq_ring[rq - fabric->rq] + (index & rq->mask) * rq->stride;
}

int open_rq(struct rq *rq, u32 pd, u32 depth, u32 max_sge, struct tally *tally)
{
	struct shared_rq *shared = CLAIM(fabric->rq);
	if (!shared)
		return ENOMEM;
	*rq = (struct rq){.shared = shared, .tally = tally, .max_sge = max_sge};
	shared->pd = pd;
	shared->depth = depth;
	shared->mask = ring_mask(depth);
	shared->stride = offsetof(struct receive, sge) + max_sge * sizeof(struct ibv_sge);
	rq->polled = rq->posted = shared->head = shared->tail;
	shared->last_stamp = 0;
	STORE(shared->slot.handle, next_handle(&shared->slot, shared - fabric->rq));
	return 0;
}

void close_rq(struct rq *rq)
{
	discard(offset_of(entry_at(rq->shared, 0)), RING_BYTES);
	release_slot(&rq->shared->slot);
}

static int post(const char *call, struct ibv_context *context, struct rq *rq, struct ibv_recv_wr *wr,
		struct ibv_recv_wr **bad)
{
	struct shared_rq *shared = rq->shared;
	int error = removed(context_of(context)) ? EIO : fast_gate(call);
	lock(&rq->lock);
	u32 tail = rq->posted, head = LOAD(rq->polled), first = tail;
	while (wr && !error) {
		if (tail - head >= shared->depth) {
			error = refuse(call, ENOMEM, "the receive queue is full");
		} else if ((u32)wr->num_sge > rq->max_sge) {
			error = refuse(call, EINVAL, "more scatter entries than the queue was made for");
		} else {
			u8 *entry = entry_at(shared, tail++);
			memcpy(entry, (u64[]){wr->wr_id, wr->num_sge}, offsetof(struct receive, sge));
			for (int i = 0; i < wr->num_sge; i++)
				((struct ibv_sge *)(entry + offsetof(struct receive, sge)))[i] = wr->sg_list[i];
			wr = wr->next;
		}
	}
	rq->posted = tail;
	STORE(shared->tail, tail);
	rq->tally->receives += tail - first;
	rq->tally->most_receives = MAX(rq->tally->most_receives, tail - head);
	unlock(&rq->lock);
	if (error)
		*bad = wr;
	return error;
}

int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = (struct qp *)ibv;
	if (ibv->srq || LOAD(qp->shared->state) == IBV_QPS_RESET)
		return *bad = wr, refuse("ibv_post_recv", EINVAL, "the QP is in reset, or has a shared receive queue");
	int error = post("ibv_post_recv", ibv->context, &qp->rq, wr, bad);
	if (qp->shared->state == IBV_QPS_ERR)
		flush_receives(qp->shared);
	return error;
}

int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post("ibv_post_srq_recv", srq->context, &((struct srq *)srq)->rq, wr, bad);
}

void flush_receives(struct shared_qp *qp)
{
	struct shared_rq *rq = qp->has_srq ? NULL : FIND(fabric->rq, qp->rq);
	if (!rq)
		return;
	lock(&rq->lock);
	ps now = clock_now(), due = MAX(now, rq->last_stamp + port_of(qp)->in.faults.hold);
	struct completion entry = {.due = due, .stamp = due, .qpn = qp->slot.handle, .status = IBV_WC_WR_FLUSH_ERR,
				   .opcode = UNDEFINED_OPCODE};
	bool any = false;
	while (qp->state == IBV_QPS_ERR && rq->head != rq->tail && holds(&rq->lock)) {
		memcpy(&entry.wr_id, entry_at(rq, rq->head++), sizeof(entry.wr_id));
		any |= inbox_push(qp->recv_cq, &entry, false);
	}
	unlock(&rq->lock);
	if (any)
		inbox_notify(qp->recv_cq, &entry);
}

/* Copies data to offset skip of a receive's buffers; through the file when there are no mappings. */
static int scatter(struct mappings *mappings, const struct receive *into, u32 pd, u64 skip, const u8 *data, u64 length)
{
	for (const struct ibv_sge *sge = into->sge; length && sge < into->sge + MIN(into->sges, MAX_SGE); sge++) {
		if (skip >= sge->length) {
			skip -= sge->length;
			continue;
		}
		u64 part = MIN(length, sge->length - skip);
		const struct shared_mr *mr = find_mr(sge->lkey, pd, sge->addr, sge->length, IBV_ACCESS_LOCAL_WRITE, false);
		u64 at = mr ? sge->addr - mr->addr + skip : 0;
		u8 *base = mr && mappings ? map_mr(mappings, mr, sge->lkey) : NULL;
		if (!mr || (mappings && !base))
			return IBV_WC_LOC_PROT_ERR;
		if (base)
			copy_payload(base + at, data, part);
		else
			file_write(data, part, mr->offset + at);
		data += part, length -= part, skip = 0;
	}
	return length ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS;
}

static int place_datagram(struct mappings *mappings, const struct receive *into, u32 pd, const struct packet *packet,
			  const u8 *data)
{
	u8 whole[GRH_BYTES + 4096];
	build_grh(whole, packet);
	if (!mappings) {
		memcpy(whole + GRH_BYTES, data, packet->length);
		return scatter(NULL, into, pd, 0, whole, GRH_BYTES + packet->length);
	}
	int status = scatter(mappings, into, pd, 0, whole, GRH_BYTES);
	return status ? status : scatter(mappings, into, pd, GRH_BYTES, data, packet->length);
}

static void describe(struct completion *entry, const struct shared_qp *to, const struct packet *packet, bool written)
{
	bool datagram = to->type == IBV_QPT_UD, infiniband = packet->from->link_layer == IBV_LINK_LAYER_INFINIBAND;
	entry->opcode = written ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	entry->byte_len = packet->length + (datagram ? GRH_BYTES : 0);
	entry->flags = (packet->has_imm ? IBV_WC_WITH_IMM : 0) | (datagram && packet->path.is_global ? IBV_WC_GRH : 0);
	entry->imm = packet->imm;
	entry->src_qp = packet->src_qp;
	entry->slid = packet->from->lid;
	entry->sl = infiniband ? packet->path.sl : 0; /* untagged Ethernet carries no priority */
	entry->pkey_index = to->attr.pkey_index;
	entry->solicited = packet->solicited;
}

/*
 * Consumes one of to's receives and completes it. The data goes to write_to if that is set, and
 * else to the receive's buffers. It returns the receive's status, NO_RECEIVE or LOST.
 */
int receive(struct mappings *mappings, struct shared_qp *to, const struct packet *packet, const u8 *data, u8 *write_to)
{
	u32 qpn = LOAD(to->slot.handle), cq = to->recv_cq;
	struct shared_rq *rq = FIND(fabric->rq, to->rq);
	if (!rq)
		return LOST;
	/* A pinger reaches many sleeping peers. Mapping their buffers would swell its resident memory. */
	if (to->type == IBV_QPT_UD && fabric->cq[cq % SLOTS].channel)
		mappings = NULL;
	lock(&rq->lock);
	u32 head = rq->head;
	int status = !qpn || LOAD(to->slot.handle) != qpn || !receiving(to) ? LOST : head == LOAD(rq->tail) ? NO_RECEIVE : 0;
	if (status)
		return unlock(&rq->lock), status;

	struct receive into;
	if (mappings)
		memcpy(&into, entry_at(rq, head), MIN(rq->stride, sizeof(into)));
	else
		file_read(&into, MIN(rq->stride, sizeof(into)), offset_of(entry_at(rq, head)));
	if (packet->verdict.status)
		status = packet->verdict.status;
	else if (write_to)
		copy_payload(write_to, data, packet->length);
	else if (to->type == IBV_QPT_UD)
		status = place_datagram(mappings, &into, rq->pd, packet, data);
	else
		status = scatter(mappings, &into, rq->pd, 0, data, packet->length);

	ps stamp = MAX(packet->arrive, rq->last_stamp);
	struct completion entry = {.wr_id = into.wr_id, .due = stamp + packet->verdict.hold, .stamp = stamp, .qpn = qpn,
				   .status = status, .opcode = UNDEFINED_OPCODE};
	if (!status)
		describe(&entry, to, packet, write_to);
	if (!holds(&rq->lock) || !atomic_compare_exchange_strong(&rq->head, &head, head + 1))
		return unlock(&rq->lock), LOST;
	rq->last_stamp = stamp;
	bool pushed = inbox_push(cq, &entry, !mappings);
	unlock(&rq->lock);
	if (pushed)
		inbox_notify(cq, &entry);
	if (status)
		break_qp(to, -1);
	return status;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct context *context = context_of(pd->context);
	if (gate(__func__, pd->context))
		return NULL;
	if (!init->attr.max_wr || init->attr.max_wr > context->device->max_wr || init->attr.max_sge > MAX_SGE)
		return refuse_null(__func__, EINVAL, "the depth or the scatter entries are out of range");
	struct srq *srq = calloc(1, sizeof(*srq));
	if (!srq)
		return NULL;
	adopt(&srq->object, srq, SRQ, context);
	if (open_rq(&srq->rq, pd->handle, init->attr.max_wr, init->attr.max_sge, new_tally(&srq->object)))
		return free(srq), refuse_null(__func__, ENOMEM, "out of receive queues");
	srq->ibv = (struct ibv_srq){.context = pd->context, .srq_context = init->srq_context, .pd = pd, .handle = srq->object.id};
	((struct pd *)pd)->object.users++;
	record("SRQ", &srq->object, "\"PD\":%u,\"MaxWR\":%u", pd->handle, init->attr.max_wr);
	enlist(&srq->object);
	return &srq->ibv;
}

int ibv_destroy_srq(struct ibv_srq *ibv)
{
	struct srq *srq = (struct srq *)ibv;
	if (gate(__func__, NULL))
		return errno;
	if (srq->object.users)
		return refuse(__func__, EBUSY, "a QP still uses the shared receive queue");
	disown(&srq->object);
	close_rq(&srq->rq);
	forget_tally(srq->rq.tally);
	((struct pd *)ibv->pd)->object.users--;
	free(srq);
	return 0;
}
