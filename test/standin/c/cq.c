/* Completion queues. A completion is often known early; it waits here, unseen, until it is due. */
#include "standin.h"

enum { INBOX_ENTRIES = RING_BYTES / sizeof(struct completion) };

static struct completion *inbox(const struct shared_cq *cq) { return (struct completion *)fabric->cq_ring[cq - fabric->cq]; }

static void overrun(struct shared_cq *cq)
{
	if (!atomic_exchange(&cq->overrun, 1))
		wake_process(cq->slot.owner);
}

/* by_file keeps the peer's ring out of this process's resident memory, for the price of a system call. */
bool inbox_push(u32 handle, const struct completion *entry, bool by_file)
{
	struct shared_cq *cq = &fabric->cq[handle % SLOTS];
	lock(&cq->lock);
	u32 tail = cq->tail;
	bool pushed = LOAD(cq->slot.handle) == handle;
	if (pushed && tail - LOAD(cq->head) > cq->mask)
		overrun(cq), pushed = false;
	if (pushed) {
		struct completion *at = &inbox(cq)[tail & cq->mask];
		if (by_file)
			file_write(entry, sizeof(*entry), offset_of(at));
		else
			*at = *entry;
		pushed = holds(&cq->lock) && atomic_compare_exchange_strong(&cq->tail, &tail, tail + 1);
	}
	unlock(&cq->lock);
	return pushed;
}

/* The caller holds cq->lock, here and down to take. */
void cq_insert(struct cq *cq, const struct completion *entry)
{
	if (cq->tail - cq->head >= (u32)cq->ibv.cqe) {
		overrun(cq->shared);
		return;
	}
	u32 at = cq->tail++;
	for (; at != cq->head && cq->queue[(at - 1) & cq->mask].due > entry->due; at--)
		cq->queue[at & cq->mask] = cq->queue[(at - 1) & cq->mask];
	cq->queue[at & cq->mask] = *entry;
	if (at == cq->head)
		STORE(cq->next_due, entry->due);
	if (cq->ibv.channel && wakes(LOAD(cq->shared->armed), entry) && entry->due < LOAD(cq->fire_at))
		STORE(cq->fire_at, entry->due);
}

void cq_drain(struct cq *cq)
{
	struct shared_cq *shared = cq->shared;
	u32 head = LOAD(shared->head), tail = shared->tail;
	if (head == tail)
		return;
	for (; head != tail; head++)
		cq_insert(cq, &inbox(shared)[head & shared->mask]);
	STORE(shared->head, head);
}

static void note_next_due(struct cq *cq)
{
	if (cq->head == cq->tail)
		cq->head = cq->tail = 0; /* keeps a lightly used queue within its first page */
	STORE(cq->next_due, cq->head == cq->tail ? NEVER : cq->queue[cq->head & cq->mask].due);
}

static void free_receive(const struct completion *entry)
{
	const struct shared_qp *qp = FIND(fabric->qp, entry->qpn);
	struct rq *rq = rq_of_slot[entry->qpn % SLOTS];
	if (qp && qp->has_srq)
		rq->polled++;
	else if (qp)
		STORE(rq->polled, LOAD(rq->polled) + 1);
}

void cq_purge(struct cq *cq, u32 qpn)
{
	cq_drain(cq);
	u32 kept = cq->head;
	for (u32 i = cq->head; i != cq->tail; i++) {
		const struct completion *entry = &cq->queue[i & cq->mask];
		if (entry->qpn != qpn)
			cq->queue[kept++ & cq->mask] = *entry;
		else if (!entry->sender)
			free_receive(entry);
	}
	cq->tail = kept;
	note_next_due(cq);
}

void cq_advance(struct cq *cq, ps now)
{
	ps next = NEVER;
	for (struct qp **at = &cq->busy, *qp; (qp = *at);) {
		ps wanted = advance_qp(qp, now);
		next = MIN(next, wanted);
		if (qp->finished == qp->posted)
			*at = qp->next_busy, qp->is_busy = false;
		else
			at = &qp->next_busy;
	}
	STORE(cq->next_work, next);
	cq_drain(cq);
}

static const struct completion *take(struct cq *cq, ps now)
{
	const struct completion *entry = &cq->queue[cq->head & cq->mask];
	if (cq->head == cq->tail || entry->due > now)
		return NULL;
	cq->head++;
	if (entry->sender)
		entry->sender->polled = entry->sq_next;
	else
		free_receive(entry);
	return entry;
}

/* While the program waits for its send, fetches the answer from the other core's cache. */
static void warm_reply(const struct cq *cq)
{
	const struct shared_cq *reply = LOAD(cq->reply_cq);
	if (reply && LOAD(reply->tail) != LOAD(reply->head)) {
		__builtin_prefetch(&inbox(reply)[LOAD(reply->head) & reply->mask]);
		__builtin_prefetch((const void *)&reply->head, 1);
	}
}

/* Returns 0 with the lock held, or ENOENT when there is surely nothing to take, or an error. */
static int begin_poll(struct cq *cq, ps *now)
{
	int error = fast_gate("ibv_poll_cq");
	if (error)
		return error;
	if (LOAD(cq->shared->overrun))
		return EOVERFLOW;
	ps next = MIN(LOAD(cq->next_due), LOAD(cq->next_work));
	bool mail = LOAD(cq->shared->tail) != LOAD(cq->shared->head);
	if (next == NEVER && !mail)
		return ENOENT;
	*now = clock_now();
	if (*now < next && !mail)
		return warm_reply(cq), ENOENT;
	lock(&cq->lock);
	if (mail || LOAD(cq->next_work) <= *now)
		cq_advance(cq, *now);
	return 0;
}

static void finish_poll(struct cq *cq)
{
	note_next_due(cq);
	if (cq->ibv.channel)
		cq_settle(cq, false);
	unlock(&cq->lock);
}

int poll_cq(struct ibv_cq *ibv, int max, struct ibv_wc *wc)
{
	struct cq *cq = (struct cq *)ibv;
	ps now;
	int error = begin_poll(cq, &now), n = 0;
	if (error)
		return error == ENOENT ? 0 : -error;
	for (const struct completion *e; n < max && (e = take(cq, now));)
		wc[n++] = (struct ibv_wc){
			.wr_id = e->wr_id, .status = e->status, .opcode = e->opcode, .byte_len = e->byte_len,
			.imm_data = e->imm, .qp_num = e->qpn, .src_qp = e->src_qp, .wc_flags = e->flags,
			.pkey_index = e->pkey_index, .slid = e->slid, .sl = e->sl,
		};
	finish_poll(cq);
	return n;
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct cq *cq = (struct cq *)ex;
	ps now;
	int error = begin_poll(cq, &now);
	if (error)
		return error;
	const struct completion *entry = take(cq, now);
	if (entry) {
		cq->current = *entry;
		ex->wr_id = entry->wr_id;
		ex->status = entry->status;
	}
	finish_poll(cq);
	return entry ? 0 : ENOENT;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct cq *cq = (struct cq *)ex;
	if (attr->comp_mask)
		return EINVAL;
	if (cq->polling)
		return refuse("ibv_poll_cq", EDEADLK, "start_poll before the last end_poll");
	int error = next_poll(ex);
	cq->polling = !error;
	return error;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	struct cq *cq = (struct cq *)ex;
	if (!cq->polling)
		refuse("ibv_poll_cq", EINVAL, "end_poll without a successful start_poll");
	cq->polling = false;
}

#define READER(type, name, value) \
	static type read_##name(struct ibv_cq_ex *ex) { const struct completion *e = &((struct cq *)ex)->current; return (void)e, value; }
READER(enum ibv_wc_opcode, opcode, e->opcode)
READER(u32, vendor_err, 0)
READER(u32, byte_len, e->byte_len)
READER(__be32, imm_data, e->imm)
READER(u32, qp_num, e->qpn)
READER(u32, src_qp, e->src_qp)
READER(unsigned, wc_flags, e->flags)
READER(u32, slid, e->slid)
READER(u8, sl, e->sl)
READER(u8, dlid_path_bits, 0)
READER(u64, completion_wallclock_ns, e->stamp / 1000 + context_of(ex->context)->device->clock_start)

static u64 read_completion_ts(struct ibv_cq_ex *ex)
{
	const struct device *device = context_of(ex->context)->device;
	u64 elapsed = (unsigned __int128)((struct cq *)ex)->current.stamp * device->clock_khz / 1000000000;
	return (device->clock_start + elapsed) & device->clock_mask;
}

/* As in the providers, a field that was not asked for has no reader. */
static void set_readers(struct ibv_cq_ex *ex, u64 flags)
{
	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = end_poll;
	ex->read_opcode = read_opcode;
	ex->read_vendor_err = read_vendor_err;
	ex->read_wc_flags = read_wc_flags;
#define OFFER(flag, name) ex->read_##name = flags & IBV_WC_EX_WITH_##flag ? read_##name : NULL
	OFFER(BYTE_LEN, byte_len);
	OFFER(IMM, imm_data);
	OFFER(QP_NUM, qp_num);
	OFFER(SRC_QP, src_qp);
	OFFER(SLID, slid);
	OFFER(SL, sl);
	OFFER(DLID_PATH_BITS, dlid_path_bits);
	OFFER(COMPLETION_TIMESTAMP, completion_ts);
	OFFER(COMPLETION_TIMESTAMP_WALLCLOCK, completion_wallclock_ns);
}

static struct cq *create(struct ibv_context *ibv, const struct ibv_cq_init_attr_ex *attr, bool extended)
{
	const char *call = "ibv_create_cq";
	const u64 stamps = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
	struct context *context = context_of(ibv);
	struct channel *channel = (struct channel *)attr->channel;
	if (gate(call, ibv))
		return NULL;
	if (!attr->cqe || attr->cqe > MAX_CQE || attr->comp_vector >= (u32)ibv->num_comp_vectors)
		return refuse_null(call, EINVAL, "the size or the vector is out of range");
	if (channel && channel->ibv.context != ibv)
		return refuse_null(call, EINVAL, "the channel belongs to another context");
	if (attr->wc_flags & ~(IBV_WC_STANDARD_FLAGS | (context->device->clock_khz ? stamps : 0)))
		return refuse_null(call, EOPNOTSUPP, "the device lacks a completion field that was asked for");

	struct cq *cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	cq->mask = ring_mask(attr->cqe);
	if (!(cq->queue = malloc((cq->mask + 1) * sizeof(*cq->queue))) || !(cq->shared = CLAIM(fabric->cq)))
		return free(cq->queue), free(cq), refuse_null(call, ENOMEM, "out of completion queues");
	adopt(&cq->object, cq, CQ, context);
	cq->tally = new_tally(&cq->object);
	cq->next_due = cq->next_work = cq->fire_at = NEVER;
	struct shared_cq *shared = cq->shared;
	shared->mask = MIN(cq->mask, INBOX_ENTRIES - 1u);
	shared->channel = channel ? channel->object.id : 0;
	shared->armed = shared->events = shared->overrun = 0;
	shared->head = shared->tail;
	if (!channel) /* a polled queue is timed: its pages must not fault then */
		memset(inbox(shared), 0, (shared->mask + 1) * sizeof(struct completion));
	cq->ibv = (struct ibv_cq){
		.context = ibv, .channel = attr->channel, .cq_context = attr->cq_context, .cqe = attr->cqe,
		.handle = next_handle(&shared->slot, shared - fabric->cq),
	};
	STORE(shared->slot.handle, cq->ibv.handle);
	cq->stamped = attr->wc_flags & stamps;
	set_readers(&cq->ex, attr->wc_flags);
	if (channel)
		channel->object.users++;
	record("CQ", &cq->object, "\"Size\":%u,\"Channel\":%s,\"Extended\":%s,\"Timestamps\":%s", attr->cqe,
	       channel ? "true" : "false", extended ? "true" : "false", attr->wc_flags & stamps ? "true" : "false");
	enlist(&cq->object);
	return cq;
}

struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	return (struct ibv_cq_ex *)create(context, attr, true);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context, struct ibv_comp_channel *channel,
			     int vector)
{
	struct ibv_cq_init_attr_ex attr = {.cqe = cqe, .cq_context = cq_context, .channel = channel, .comp_vector = vector};
	return (struct ibv_cq *)create(context, &attr, false);
}

int ibv_destroy_cq(struct ibv_cq *ibv)
{
	struct cq *cq = (struct cq *)ibv;
	if (gate(__func__, NULL))
		return errno;
	if (cq->object.users)
		return refuse(__func__, EBUSY, "a QP still uses the completion queue");
	await_acks("ibv_ack_cq_events", &cq->unacked);
	disown(&cq->object);
	lock(&cq->shared->lock);
	STORE(cq->shared->slot.handle, 0);
	unlock(&cq->shared->lock);
	discard(offset_of(inbox(cq->shared)), RING_BYTES);
	release_slot(&cq->shared->slot);
	if (ibv->channel)
		((struct channel *)ibv->channel)->object.users--;
	forget_tally(cq->tally);
	free(cq->queue);
	free(cq);
	return 0;
}
