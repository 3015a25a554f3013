/*
 * The send queue. Posting works out when a message arrives and completes.
 *
 * Sends and reads are carried out at once, and only their completions wait. Writes and atomics
 * change memory that a peer may be watching, so they are carried out when they arrive: by a poll,
 * a later post or the engine. A lone one that arrives soon is waited for in the post itself.
 */
#include "standin.h"
#include <sched.h>

#define WAIT_IN_POST (50 * US)

static void complete(struct qp *qp, struct work *work, int status, ps when)
{
	static const u8 opcodes[] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE, [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_SEND] = IBV_WC_SEND, [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND, [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP, [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
	};
	qp->finished++;
	qp->last_due = MAX(qp->last_due, when);
	if (work->signalled || status)
		cq_insert(qp->cq, &(struct completion){
			.wr_id = work->wr_id, .due = qp->last_due, .stamp = qp->last_due, .qpn = qp->ibv.qp_num,
			.status = status, .opcode = status ? UNDEFINED_OPCODE : opcodes[work->opcode],
			.byte_len = !status && fetches(work->opcode) ? work->packet.length : 0,
			.sender = qp, .sq_next = qp->finished,
		});
	if (!status || status == IBV_WC_WR_FLUSH_ERR)
		return;
	if (qp->ibv.qp_type != IBV_QPT_RC) {
		atomic_compare_exchange_strong(&qp->shared->state, &(u32){IBV_QPS_RTS}, IBV_QPS_SQE);
		return;
	}
	/* The cause must reach the program before the receives that it flushes. */
	if (!qp->ibv.srq) {
		lock(&qp->rq.shared->lock);
		qp->rq.shared->last_stamp = MAX(qp->rq.shared->last_stamp, qp->last_due);
		unlock(&qp->rq.shared->lock);
	}
	break_qp(qp->shared, -1);
}

static ps rnr_delay(u32 dest_qp)
{
	static const u32 tens_of_us[32] = {65536, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768,
					   1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152};
	return tens_of_us[fabric->qp[dest_qp % SLOTS].attr.min_rnr_timer % 32] * 10 * US;
}

static ps ack_timeout(const struct qp *qp, ps sent)
{
	u8 timeout = qp->shared->attr.timeout;
	return timeout ? sent + (4096000LL << timeout) : NEVER;
}

/* Starts the next try of a message that got no answer, or returns why there is none. */
static int resend(struct qp *qp, struct work *work, ps now)
{
	if (work->retries > qp->shared->attr.retry_cnt)
		return IBV_WC_RETRY_EXC_ERR;
	work->packet.route = resolve(&qp->route, work->packet.from, &work->packet.path);
	work->resend = work->judged = work->too_many_reads = false;
	/* It goes again ahead of what is queued behind it, and takes as long as it did before. */
	ps shift = MAX(now - work->depart, 0);
	work->depart += shift;
	work->packet.arrive += shift - work->request_delay;
	work->done += shift - work->request_delay - work->reply_delay;
	work->request_delay = work->reply_delay = 0;
	work->try_at = work->packet.arrive;
	return TOO_EARLY;
}

static bool is_paused(const struct packet *packet)
{
	const struct faults *faults = &packet->from->out.faults;
	u8 class = packet->path.is_global ? packet->path.grh.traffic_class : 0;
	u8 priority = class ? class >> 5 : packet->path.sl & 7;
	return __atomic_load_n(&faults->active, __ATOMIC_ACQUIRE) && faults->paused >> priority & 1;
}

static void step(struct qp *qp, struct work *work, ps now)
{
	const struct ibv_qp_attr *attr = &qp->shared->attr;
	if (is_paused(&work->packet)) {
		work->try_at = now + 5 * MS;
		return;
	}
	int outcome = work->resend ? resend(qp, work, now) : attempt(qp, work, now);
	if (outcome == TOO_EARLY) {
		work->try_at = work->packet.arrive;
	} else if (outcome >= 0) {
		complete(qp, work, outcome, outcome ? MAX(work->done, now) : work->done);
	} else if (qp->ibv.qp_type != IBV_QPT_RC) {
		complete(qp, work, IBV_WC_SUCCESS, work->done);
	} else if (outcome == LOST) {
		work->retries++;
		work->resend = true;
		work->try_at = ack_timeout(qp, work->depart);
	} else if (attr->rnr_retry != 7 && work->rnr_retries++ == attr->rnr_retry) {
		complete(qp, work, IBV_WC_RNR_RETRY_EXC_ERR, MAX(work->done, now));
	} else {
		work->resend = true;
		work->try_at = MAX(work->done, now) + rnr_delay(attr->dest_qp_num);
	}
}

/* Does what is due, in order, and returns when there is more. The caller holds the send CQ's lock. */
ps advance_qp(struct qp *qp, ps now)
{
	while (qp->finished != qp->posted) {
		struct work *work = &qp->sq[qp->finished & qp->mask];
		if (LOAD(qp->shared->state) != IBV_QPS_RTS) {
			complete(qp, work, IBV_WC_WR_FLUSH_ERR, now);
			continue;
		}
		if (work->try_at > now)
			return work->try_at;
		STORE(qp->cq->urgent, false);
		step(qp, work, now);
	}
	return NEVER;
}

static int check(struct qp *qp, const struct ibv_send_wr *wr, u64 *length)
{
	const char *call = "ibv_post_send";
	enum ibv_qp_type type = qp->ibv.qp_type;
	if (LOAD(qp->shared->state) < IBV_QPS_RTS)
		return refuse(call, EINVAL, "the QP is not ready to send");
	if (qp->posted - qp->polled >= qp->cap.max_send_wr)
		return refuse(call, ENOMEM, "the send queue is full");
	if ((u32)wr->opcode > IBV_WR_ATOMIC_FETCH_AND_ADD || (type != IBV_QPT_RC && fetches(wr->opcode)) ||
	    (type == IBV_QPT_UD && is_write(wr->opcode)) || (is_atomic(wr->opcode) && !qp->object.context->device->atomics))
		return refuse(call, EINVAL, "this QP cannot carry the opcode");
	if (qp->object.context->device->signalled_only && !qp->signal_all && !(wr->send_flags & IBV_SEND_SIGNALED))
		return refuse(call, EINVAL, "this device takes no send that asks for no completion");
	if ((u32)wr->num_sge > qp->cap.max_send_sge)
		return refuse(call, EINVAL, "more gather entries than the QP was made for");
	if (type == IBV_QPT_UD && (!wr->wr.ud.ah || wr->wr.ud.ah->pd != qp->ibv.pd ||
				   ((struct ah *)wr->wr.ud.ah)->attr.port_num != qp->shared->attr.port_num))
		return refuse(call, EINVAL, "no address handle of the QP's protection domain and port");
	for (int i = 0; i < wr->num_sge; i++)
		*length += wr->sg_list[i].length;
	if (wr->send_flags & IBV_SEND_INLINE && fetches(wr->opcode))
		return refuse(call, EINVAL, "reads and atomics cannot be inline");
	if (wr->send_flags & IBV_SEND_INLINE && *length > qp->cap.max_inline_data)
		return refuse(call, ENOMEM, "more inline data than the QP was made for");
	return 0;
}

static void address(struct qp *qp, const struct ibv_send_wr *wr, struct packet *packet)
{
	const struct ibv_qp_attr *attr = &qp->shared->attr;
	struct ah *ah = qp->ibv.qp_type == IBV_QPT_UD ? (struct ah *)wr->wr.ud.ah : NULL;
	packet->from = port_of(qp->shared);
	packet->path = ah ? ah->attr : attr->ah_attr;
	packet->route = resolve(ah ? &ah->route : &qp->route, packet->from, &packet->path);
	packet->src_qp = qp->ibv.qp_num;
	packet->dest_qp = ah ? wr->wr.ud.remote_qpn : attr->dest_qp_num;
	packet->qkey = !ah || wr->wr.ud.remote_qkey >> 31 ? attr->qkey : wr->wr.ud.remote_qkey;
	packet->pkey = packet->from->pkeys[attr->pkey_index];
	bool labelled = packet->path.is_global && (!ah || qp->object.context->device->ud_flow_labels);
	packet->label = labelled ? packet->path.grh.flow_label : 0;
	u32 flow = packet->label ? packet->label ^ packet->label >> 14 : packet->src_qp * 0x61c88647 >> 18;
	packet->udp_port = 0xc000 | (ah && qp->object.context->device->one_udp_port ? 0 : flow & 0x3fff);
	/* An adapter makes a connection's packets ECN-capable, and copies a handle's class as it is. */
	packet->not_ect = ah && !(packet->path.grh.traffic_class & 3);
}

static bool is_signalled(const struct qp *qp, const struct ibv_send_wr *wr)
{
	return qp->signal_all || wr->send_flags & IBV_SEND_SIGNALED;
}

static struct work *enqueue(struct qp *qp, const struct ibv_send_wr *wr, u64 length)
{
	u32 index = qp->posted++ & qp->mask;
	struct work *work = &qp->sq[index];
	work->may_wait = work->judged = work->executed = work->resend = work->too_many_reads = false;
	work->retries = work->rnr_retries = work->sges = 0;
	work->try_at = work->request_delay = work->reply_delay = 0;
	work->wr_id = wr->wr_id;
	work->opcode = wr->opcode;
	work->signalled = is_signalled(qp, wr);
	work->remote_addr = wr->wr.rdma.remote_addr;
	work->rkey = is_atomic(wr->opcode) ? wr->wr.atomic.rkey : wr->wr.rdma.rkey;
	work->compare_add = wr->wr.atomic.compare_add;
	work->swap = wr->wr.atomic.swap;
	work->inlined = wr->send_flags & IBV_SEND_INLINE;
	u8 *copy = work->inline_data = qp->inline_data + index * qp->cap.max_inline_data;
	for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		if (sge->length && work->inlined)
			copy = mempcpy(copy, (void *)(uintptr_t)sge->addr, sge->length);
		else if (sge->length)
			work->sge[work->sges++] = *sge;
	}
	struct packet *packet = &work->packet;
	address(qp, wr, packet);
	packet->length = MIN(length, UINT32_MAX);
	packet->has_imm = wr->opcode == IBV_WR_SEND_WITH_IMM || wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	packet->imm = packet->has_imm ? wr->imm_data : 0;
	packet->solicited = wr->send_flags & IBV_SEND_SOLICITED;
	return work;
}

static void count_post(struct qp *qp, const struct ibv_send_wr *wr, u64 length)
{
	qp->tally->posts[wr->opcode]++;
	qp->tally->inlined += !!(wr->send_flags & IBV_SEND_INLINE);
	qp->tally->signalled += is_signalled(qp, wr);
	qp->tally->bytes += length;
}

static void count_list(struct qp *qp, u32 length)
{
	struct tally *tally = qp->tally;
	u32 cpu = sched_getcpu();
	tally->longest_list = MAX(tally->longest_list, length);
	tally->most_in_flight = MAX(tally->most_in_flight, qp->posted - qp->polled);
	tally->cpus[cpu / 64 % 16] |= 1ULL << cpu % 64;
}

/* Sees that the QP's remaining work gets done, whether or not the program polls. */
static void leave_busy(struct qp *qp, ps next, ps now, bool urgent)
{
	struct cq *cq = qp->cq;
	if (!qp->is_busy) {
		qp->is_busy = true;
		qp->next_busy = cq->busy;
		cq->busy = qp;
	}
	bool sooner = next < LOAD(cq->next_work);
	if (sooner)
		STORE(cq->next_work, next);
	if (urgent)
		STORE(cq->urgent, true);
	if (sooner || urgent)
		wake_engine_by(urgent ? next : MAX(next, now + MS));
}

/* Posts as much of the list as needs no time, and returns the rest. The caller holds the lock. */
__attribute__((flatten)) static struct ibv_send_wr *post_at_once(struct qp *qp, struct ibv_send_wr *wr, int *error)
{
	for (u64 length = 0; wr && !(*error = check(qp, wr, &length)) && write_at_once(qp, wr); wr = wr->next, length = 0) {
		count_post(qp, wr, length);
		qp->finished = ++qp->posted;
		if (is_signalled(qp, wr))
			cq_insert(qp->cq, &(struct completion){
				.wr_id = wr->wr_id, .due = qp->last_due, .qpn = qp->ibv.qp_num, .opcode = IBV_WC_RDMA_WRITE,
				.sender = qp, .sq_next = qp->finished,
			});
	}
	return wr;
}

static struct ibv_send_wr *post_timed(struct qp *qp, struct ibv_send_wr *wr, ps now, int *error)
{
	bool quiet = now >= qp->quiet_at, watched = false;
	for (u64 length = 0; wr && !(*error = check(qp, wr, &length)); wr = wr->next, length = 0) {
		struct work *work = enqueue(qp, wr, length);
		count_post(qp, wr, length);
		schedule(qp, work, now);
		if (is_write(work->opcode) || is_atomic(work->opcode)) {
			watched = quiet;
			work->may_wait = quiet && !wr->next && work->packet.arrive <= now + WAIT_IN_POST;
			work->try_at = work->may_wait ? 0 : work->packet.arrive;
			qp->quiet_at = work->packet.arrive + fabric->m.one_way;
		}
	}
	ps next = advance_qp(qp, now);
	if (qp->finished != qp->posted)
		leave_busy(qp, next, now, watched);
	if (qp->cq->ibv.channel)
		cq_settle(qp->cq, false);
	STORE(qp->cq->reply_cq, ((struct cq *)qp->ibv.recv_cq)->shared);
	return wr;
}

int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = (struct qp *)ibv;
	int error = fast_gate("ibv_post_send");
	/* The clock is read first, so that the stand-in's own work hides inside the set latency. */
	bool timed = fabric->m.one_way || qp->cq->stamped || qp->cq->ibv.channel;
	ps now = timed ? clock_now() : 0;
	if (error || removed(qp->object.context))
		return *bad = wr, error ? error : EIO;
	lock(&qp->cq->lock);
	u32 first = qp->posted;
	if (!timed)
		wr = post_at_once(qp, wr, &error);
	if (wr && !error)
		wr = post_timed(qp, wr, timed ? now : clock_now(), &error);
	count_list(qp, qp->posted - first);
	unlock(&qp->cq->lock);
	if (error)
		*bad = wr;
	return error;
}
