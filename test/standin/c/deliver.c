/* One try at carrying out a message: what the adapters at both ends check and do. */
#include "standin.h"

enum { END_BYTES = 128, MAX_MESSAGE = 1 << 30 };

/* The last word lands last and whole, because a peer may be watching it. */
void copy_payload(u8 *to, const u8 *from, size_t length)
{
	size_t tail = length >= 8 ? 8 : length != 0, body = length - tail;
	if (fabric->m.timing_only && body > 2 * END_BYTES) {
		memcpy(to, from, END_BYTES);
		memcpy(to + length - END_BYTES, from + length - END_BYTES, END_BYTES - 8);
	} else if (body) {
		memmove(to, from, body);
	}
	atomic_thread_fence(memory_order_release);
	if (tail == 8)
		memmove(to + body, from + body, 8);
	else if (tail)
		to[body] = from[body];
}

/* The rest follows only after a peer that watches the last byte has had time to act on it. */
static void copy_backwards(u8 *to, const u8 *from, size_t length)
{
	if (!length)
		return;
	u8 *sent = malloc(length);
	if (!sent)
		abort();
	memcpy(sent, from, length);
	to[length - 1] = sent[length - 1];
	usleep(5000);
	memcpy(to, sent, length - 1);
	free(sent);
}

static void damage(u8 *data, u32 length, const struct verdict *verdict)
{
	if (verdict->corrupt && length)
		data[((verdict->corrupt_at % (int64_t)length) + length) % length] ^= 0x5a;
}

static u8 *allocate(size_t length)
{
	u8 *memory = malloc(length + 1);
	if (!memory)
		abort();
	return memory;
}

/* The payload in one piece. If that took a copy, *copy is the caller's to free. */
static const u8 *gather(const struct work *work, u8 **copy)
{
	const u8 *first = work->sges ? by_dma(work->sge[0].addr) : work->inline_data;
	if (work->sges <= 1 && !work->packet.verdict.corrupt)
		return first;
	u8 *end = *copy = allocate(work->packet.length);
	if (!work->sges)
		memcpy(end, first, work->packet.length);
	for (u32 i = 0; i < work->sges; i++)
		end = mempcpy(end, by_dma(work->sge[i].addr), work->sge[i].length);
	damage(*copy, work->packet.length, &work->packet.verdict);
	return *copy;
}

/* Unless it is told not to, mlx5's provider has the processor copy a small reply out of its completion. */
static u8 *landing(const struct ibv_sge *sge)
{
	const char *scatter = on_gpu(sge->addr) && sge->length <= 64 ? getenv("MLX5_SCATTER_TO_CQE") : "0";
	return scatter && !strcmp(scatter, "0") ? by_dma(sge->addr) : (u8 *)(uintptr_t)sge->addr;
}

static void place_reply(const struct work *work, const u8 *data)
{
	u8 *copy = NULL;
	if (work->reply.corrupt) {
		data = copy = memcpy(allocate(work->packet.length), data, work->packet.length);
		damage(copy, work->packet.length, &work->reply);
	}
	for (u32 i = 0; i < work->sges; data += work->sge[i++].length)
		copy_payload(landing(&work->sge[i]), data, work->sge[i].length);
	free(copy);
}

static int check_locally(const struct qp *qp, const struct work *work)
{
	const struct packet *packet = &work->packet;
	const struct lane *out = &packet->from->out;
	if (packet->length > (qp->ibv.qp_type == IBV_QPT_UD ? mtu_bytes(packet->from->mtu) : MAX_MESSAGE) ||
	    (is_atomic(work->opcode) && packet->length != 8))
		return IBV_WC_LOC_LEN_ERR;
	u32 access = fetches(work->opcode) ? IBV_ACCESS_LOCAL_WRITE : 0;
	for (const struct ibv_sge *sge = work->sge; sge < work->sge + work->sges; sge++)
		if (!find_mr(sge->lkey, qp->shared->pd, sge->addr, sge->length, access, false))
			return IBV_WC_LOC_PROT_ERR;
	return out->faults.active && !work->judged && out->seen >= out->faults.skip ? out->faults.status : 0;
}

/* Whether a QP of this type, on this port and in a matching partition, is listening. */
static bool listens(const struct shared_qp *qp, u32 type, const struct port *port, u16 pkey)
{
	if (!qp || !receiving(qp) || qp->type != type || port_of(qp) != port || !alive(qp->slot.owner) ||
	    LOAD(fabric->m.device[qp->device].life) != qp->life)
		return false;
	u16 own = port->pkeys[qp->attr.pkey_index % MAX_PKEYS];
	return pkey & 0x7fff && !((own ^ pkey) & 0x7fff) && (own | pkey) & 0x8000;
}

static int deliver_to(struct mappings *mappings, struct shared_qp *to, const struct packet *packet, const u8 *data)
{
	if (!listens(to, IBV_QPT_UD, packet->route.to, packet->pkey) || to->attr.qkey != packet->qkey)
		return LOST;
	int outcome = receive(mappings, to, packet, data, NULL);
	if (!outcome && packet->verdict.duplicate)
		receive(mappings, to, packet, data, NULL);
	return outcome;
}

int deliver_datagram(struct mappings *mappings, const struct packet *packet, const u8 *data)
{
	if (packet->dest_qp != MULTICAST_QPN)
		return deliver_to(mappings, FIND(fabric->qp, packet->dest_qp), packet, data);
	for (u32 i = 0; packet->path.is_global && i < LOAD(fabric->slots_seen); i++) {
		struct shared_qp *to = &fabric->qp[i];
		if (!LOAD(to->slot.handle) || find_group(to, &packet->path.grh.dgid) < 0 ||
		    !reaches_group(packet->from, port_of(to)))
			continue;
		struct packet copy = *packet;
		copy.route.to = port_of(to);
		judge(&copy.verdict, NULL, copy.route.to, &copy, copy.length, false);
		copy.arrive += copy.verdict.delay;
		if (!copy.verdict.drop)
			deliver_to(mappings, to, &copy, data);
	}
	return 0;
}

static int attempt_datagram(struct qp *qp, struct work *work, ps now)
{
	struct packet *packet = &work->packet;
	if (!work->judged)
		judge(&packet->verdict, packet->from, packet->route.to, packet, packet->length, false);
	work->judged = true;
	if (packet->verdict.drop)
		return LOST;
	u8 *copy = NULL;
	const u8 *data = gather(work, &copy);
	/*
	 * A datagram that is delayed, or finds no receive yet, leaves the send queue all the same.
	 * The engine gives it its one real try when it arrives.
	 */
	packet->arrive += packet->verdict.delay;
	if (packet->verdict.delay || (deliver_datagram(&qp->mappings, packet, data) == NO_RECEIVE && now < packet->arrive)) {
		if (packet->arrive > now + 5 * US) {
			send_later(packet, data);
		} else {
			spin_until(packet->arrive);
			deliver_datagram(&qp->mappings, packet, data);
		}
	}
	free(copy);
	return IBV_WC_SUCCESS;
}

/* The peer QP, if it takes this QP's packets. A wrong PSN only ever draws retries on RC, and UC adopts it. */
static struct shared_qp *find_peer(const struct qp *qp, const struct port *to, u16 pkey)
{
	struct shared_qp *peer = FIND(fabric->qp, qp->shared->attr.dest_qp_num);
	if (!listens(peer, qp->ibv.qp_type, to, pkey) || peer->attr.dest_qp_num != qp->ibv.qp_num)
		return NULL;
	return peer->type == IBV_QPT_RC && (peer->attr.rq_psn ^ qp->shared->attr.sq_psn) & 0xffffff ? NULL : peer;
}

/* Decides the fate of the message and of its answer, once for each time that it is sent. */
static void judge_both_ways(struct qp *qp, struct work *work, const struct shared_qp *peer)
{
	struct packet *packet = &work->packet;
	bool fetch = fetches(work->opcode), reliable = qp->ibv.qp_type == IBV_QPT_RC;
	u32 bytes = MIN(packet->length, mtu_bytes(qp->shared->attr.path_mtu));
	work->judged = true;
	judge(&packet->verdict, packet->from, packet->route.to, packet, fetch ? 0 : bytes, false);
	work->reply = (struct verdict){0};
	if (reliable && !packet->verdict.drop) {
		const struct ibv_ah_attr *back = &peer->attr.ah_attr;
		if (packet->route.to->out.faults.active || packet->from->in.faults.active) {
			struct packet reply = {.src_qp = packet->dest_qp, .label = back->is_global ? back->grh.flow_label : 0};
			judge(&work->reply, packet->route.to, packet->from, &reply, fetch ? bytes : 0, !fetch);
		}
		work->reply.drop |= resolve(&qp->route_back, packet->route.to, back).to != packet->from;
	}
	work->request_delay = packet->verdict.delay;
	work->reply_delay = work->reply.delay;
	packet->arrive += work->request_delay;
	work->done += work->request_delay + work->reply_delay;
}

/* On RC the responder says why and both QPs break. UC drops the message. */
static int reject(struct shared_qp *peer, int status)
{
	if (peer->type != IBV_QPT_RC)
		return LOST;
	break_qp(peer, status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
	return status;
}

static int send_to(struct qp *qp, struct work *work, struct shared_qp *peer, u8 *write_to, ps now)
{
	u8 *copy = NULL;
	const u8 *data = gather(work, &copy);
	int status = IBV_WC_SUCCESS;
	if (write_to && now < work->packet.arrive)
		spin_until(work->packet.arrive);
	if (work->opcode == IBV_WR_RDMA_WRITE && fabric->m.device[peer->device].last_byte_first)
		copy_backwards(write_to, data, work->packet.length);
	else if (work->opcode == IBV_WR_RDMA_WRITE)
		copy_payload(write_to, data, work->packet.length);
	else
		status = receive(&qp->mappings, peer, &work->packet, data, write_to);
	if (copy)
		free(copy);
	if (status <= 0)
		return status;
	return peer->type != IBV_QPT_RC ? LOST : status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR;
}

static void apply_atomic(const struct qp *qp, struct work *work, _Atomic u64 *word)
{
	u64 before = work->compare_add;
	spin_until(work->packet.arrive);
	if (work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		before = atomic_fetch_add(word, work->compare_add);
	else
		atomic_compare_exchange_strong(word, &before, work->swap);
	if (qp->object.context->device->big_endian_atomics)
		before = htobe64(before);
	place_reply(work, (u8 *)&before);
}

static u8 *find_target(struct qp *qp, const struct shared_qp *peer, u32 key, u64 addr, u32 length, u32 access)
{
	const struct shared_mr *mr = find_mr(key, peer->pd, addr, length, access, true);
	if (!mr)
		return NULL;
	u64 at = addr - mr->iova;
	u8 *base = map_mr(&qp->mappings, mr, key);
	return base ? base + at : NULL;
}

static int execute(struct qp *qp, struct work *work, struct shared_qp *peer, ps now)
{
	u32 op = work->opcode, length = work->packet.length, mtu = qp->shared->attr.path_mtu;
	if (mtu != peer->attr.path_mtu && length > mtu_bytes(MIN(mtu, peer->attr.path_mtu)))
		return reject(peer, IBV_WC_REM_INV_REQ_ERR);
	if (!is_write(op) && !fetches(op))
		return send_to(qp, work, peer, NULL, now);

	u32 access = is_write(op) ? IBV_ACCESS_REMOTE_WRITE : is_atomic(op) ? IBV_ACCESS_REMOTE_ATOMIC : IBV_ACCESS_REMOTE_READ;
	if (!(peer->attr.qp_access_flags & access) || (is_atomic(op) && work->remote_addr % 8) ||
	    (fetches(op) && (!peer->attr.max_dest_rd_atomic || work->too_many_reads)))
		return reject(peer, IBV_WC_REM_INV_REQ_ERR);
	u8 *target = work->inline_data; /* an empty message has its key ignored, and touches nothing */
	if (length && !(target = find_target(qp, peer, work->rkey, work->remote_addr, length, access)))
		return reject(peer, IBV_WC_REM_ACCESS_ERR);
	if (is_write(op))
		return send_to(qp, work, peer, target, now);
	if (is_atomic(op))
		apply_atomic(qp, work, (_Atomic u64 *)target);
	else
		place_reply(work, target);
	return IBV_WC_SUCCESS;
}

static bool instant(const struct port *port) { return !port->byte_cost && !port->out.faults.active && !port->in.faults.active; }

/*
 * A short cut for message-rate benchmarks: a plain RC write that takes no time needs no clock and no
 * place in the queue. On anything unusual it does nothing and returns false, and attempt decides.
 */
bool write_at_once(struct qp *qp, const struct ibv_send_wr *wr)
{
	const struct shared_qp *own = qp->shared;
	const struct ibv_qp_attr *attr = &own->attr;
	struct port *from = port_of(own);
	if (wr->opcode != IBV_WR_RDMA_WRITE || own->type != IBV_QPT_RC || wr->num_sge != 1 || qp->finished != qp->posted ||
	    LOAD(own->state) != IBV_QPS_RTS || attr->ah_attr.static_rate || !instant(from))
		return false;
	const struct ibv_sge *sge = wr->sg_list;
	struct port *to = resolve(&qp->route, from, &attr->ah_attr).to;
	const struct shared_qp *peer = find_peer(qp, to, from->pkeys[attr->pkey_index]);
	if (!peer || !instant(to) || fabric->m.device[peer->device].last_byte_first ||
	    sge->length > mtu_bytes(IBV_MTU_256) || !(peer->attr.qp_access_flags & IBV_ACCESS_REMOTE_WRITE) ||
	    resolve(&qp->route_back, to, &peer->attr.ah_attr).to != from ||
	    !(wr->send_flags & IBV_SEND_INLINE || find_mr(sge->lkey, own->pd, sge->addr, sge->length, 0, false)))
		return false;
	u8 *target = find_target(qp, peer, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, sge->length, IBV_ACCESS_REMOTE_WRITE);
	if (target)
		copy_payload(target, wr->send_flags & IBV_SEND_INLINE ? (const u8 *)(uintptr_t)sge->addr : by_dma(sge->addr), sge->length);
	return target;
}

int attempt(struct qp *qp, struct work *work, ps now)
{
	int outcome = check_locally(qp, work);
	if (outcome)
		return outcome;
	if (qp->ibv.qp_type == IBV_QPT_UD)
		return attempt_datagram(qp, work, now);

	/* What is not ready yet may be by the time that the message arrives. */
	struct packet *packet = &work->packet;
	struct shared_qp *peer = find_peer(qp, packet->route.to, packet->pkey);
	if (!peer)
		return now < packet->arrive ? TOO_EARLY : LOST;
	if (!work->judged)
		judge_both_ways(qp, work, peer);
	if (packet->verdict.drop)
		return LOST;
	bool watched = is_write(work->opcode) || is_atomic(work->opcode);
	if (now < packet->arrive && (work->request_delay || (watched && !work->may_wait)))
		return TOO_EARLY;
	/* A message that is sent again because its answer was lost is not carried out twice. */
	outcome = work->executed ? IBV_WC_SUCCESS : execute(qp, work, peer, now);
	if (outcome == NO_RECEIVE && now < packet->arrive)
		return TOO_EARLY;
	work->executed = outcome == IBV_WC_SUCCESS;
	return work->reply.drop ? LOST : outcome;
}
