/* Making and freeing queue pairs, and their multicast groups. */
#include "hns.h"
#include "standin.h"

static const char *check_creation(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
	const struct device *device = context_of(pd->context)->device;
	const struct ibv_qp_cap *cap = &attr->cap;
	if (!attr->send_cq || !attr->recv_cq || attr->send_cq->context != pd->context ||
	    attr->recv_cq->context != pd->context || (attr->srq && attr->srq->context != pd->context))
		return "a queue is missing or belongs to another context";
	if (attr->srq && attr->qp_type == IBV_QPT_UC)
		return "UC cannot use a shared receive queue";
	if (cap->max_send_wr > device->max_wr || (!attr->srq && cap->max_recv_wr > device->max_wr))
		return "the queue is deeper than max_qp_wr";
	if (cap->max_send_sge > device->max_sge || (!attr->srq && cap->max_recv_sge > device->max_sge))
		return "more scatter entries than max_sge";
	return cap->max_inline_data > device->max_inline ? "more inline data than the device takes" : NULL;
}

static void free_qp(struct qp *qp)
{
	if (qp->shared)
		release_slot(&qp->shared->slot);
	if (qp->rq.shared)
		close_rq(&qp->rq);
	free(qp->sq);
	free(qp->inline_data);
	free(qp);
}

static void count_use(struct ibv_qp *qp, int change)
{
	((struct pd *)qp->pd)->object.users += change;
	((struct cq *)qp->send_cq)->object.users += change;
	((struct cq *)qp->recv_cq)->object.users += change;
	if (qp->srq)
		((struct srq *)qp->srq)->object.users += change;
}

static void publish(struct qp *qp)
{
	struct shared_qp *shared = qp->shared;
	struct context *context = qp->object.context;
	memset(&shared->state, 0, sizeof(*shared) - offsetof(struct shared_qp, state));
	shared->type = qp->ibv.qp_type;
	shared->pd = qp->ibv.pd->handle;
	shared->device = context->device - fabric->m.device;
	shared->life = context->life;
	shared->has_srq = qp->ibv.srq != NULL;
	shared->rq = (qp->ibv.srq ? ((struct srq *)qp->ibv.srq)->rq.shared : qp->rq.shared)->slot.handle;
	shared->recv_cq = qp->ibv.recv_cq->handle;
	qp->ibv.handle = qp->ibv.qp_num = next_handle(&shared->slot, shared - fabric->qp);
	rq_of_slot[shared - fabric->qp] = qp->ibv.srq ? &((struct srq *)qp->ibv.srq)->rq : &qp->rq;
	STORE(shared->slot.handle, qp->ibv.qp_num);
}

static struct ibv_qp *create(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, u32 congestion)
{
	const char *call = "ibv_create_qp";
	struct context *context = context_of(pd->context);
	if (gate(call, pd->context))
		return NULL;
	if ((u32)attr->qp_type > IBV_QPT_UD || !(context->device->qp_types & 1 << attr->qp_type))
		return refuse_null(call, EOPNOTSUPP, "the device lacks this type of QP");
	if (context->device->refuses_stamped_qp && attr->recv_cq && ((struct cq *)attr->recv_cq)->stamped)
		return refuse_null(call, EOPNOTSUPP, "the device's clock cannot stamp this QP's completions");
	if (context->device->clamps_inline)
		attr->cap.max_inline_data = MIN(attr->cap.max_inline_data, context->device->max_inline);
	const char *why = check_creation(pd, attr);
	struct qp *qp = why ? refuse_null(call, context->device->forgets_errno ? 0 : EINVAL, why) : calloc(1, sizeof(*qp));
	if (!qp)
		return NULL;
	if (attr->srq)
		attr->cap.max_recv_wr = attr->cap.max_recv_sge = 0;
	adopt(&qp->object, qp, QP, context);
	qp->tally = new_tally(&qp->object);
	qp->cap = attr->cap;
	qp->cq = (struct cq *)attr->send_cq;
	qp->signal_all = attr->sq_sig_all;
	qp->mask = ring_mask(qp->cap.max_send_wr);
	qp->sq = malloc((qp->mask + 1) * sizeof(*qp->sq));
	qp->inline_data = malloc((qp->mask + 1) * qp->cap.max_inline_data + 1);
	if (!qp->sq || !qp->inline_data || !(qp->shared = CLAIM(fabric->qp)) ||
	    (!attr->srq && open_rq(&qp->rq, pd->handle, qp->cap.max_recv_wr, qp->cap.max_recv_sge, qp->tally)))
		return free_qp(qp), refuse_null(call, ENOMEM, "out of queue pairs");
	qp->ibv = (struct ibv_qp){
		.context = pd->context, .qp_context = attr->qp_context, .pd = pd, .send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq, .srq = attr->srq, .qp_type = attr->qp_type,
	};
	publish(qp);
	count_use(&qp->ibv, 1);
	record("QP", &qp->object,
	       "\"Number\":%u,\"Type\":%u,\"PD\":%u,\"SendCQ\":%u,\"RecvCQ\":%u,\"SRQ\":%u,\"MaxSendWR\":%u,"
	       "\"MaxRecvWR\":%u,\"MaxInline\":%u,\"SignalAll\":%s,\"Congestion\":%u",
	       qp->ibv.qp_num, attr->qp_type, pd->handle, qp->cq->object.id, ((struct cq *)attr->recv_cq)->object.id,
	       attr->srq ? attr->srq->handle : 0, qp->cap.max_send_wr, qp->cap.max_recv_wr, qp->cap.max_inline_data,
	       qp->signal_all ? "true" : "false", congestion);
	enlist(&qp->object);
	return &qp->ibv;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr) { return create(pd, attr, 0); }

struct ibv_qp *standin_create_hns_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, u32 congestion)
{
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context)
		return refuse_null("ibv_create_qp", EINVAL, "no protection domain of this context");
	if (attr->comp_mask != IBV_QP_INIT_ATTR_PD)
		return refuse_null("ibv_create_qp", EOPNOTSUPP, "the stand-in has no extended QP features");
	return create(attr->pd, (struct ibv_qp_init_attr *)attr, congestion);
}

struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	return standin_create_hns_qp(context, attr, 0);
}

int standin_hns_algorithms(struct ibv_device *ibv)
{
	const struct device *device = device_of(ibv);
	return device->hns ? (int)device->congestion : -1;
}

/* Empties both queues without completions, and takes the QP's completions out of its CQs. */
void reset_qp(struct qp *qp)
{
	struct shared_rq *rq = &fabric->rq[qp->shared->rq % SLOTS];
	struct cq *recv_cq = (struct cq *)qp->ibv.recv_cq;
	lock(&qp->cq->lock);
	lock(&rq->lock);
	STORE(qp->shared->state, IBV_QPS_RESET);
	if (!qp->ibv.srq)
		rq->head = rq->tail;
	unlock(&rq->lock);
	qp->polled = qp->finished = qp->posted;
	qp->last_depart = qp->last_arrive = qp->last_due = 0;
	qp->route = qp->route_back = 0;
	memset(&qp->shared->attr, 0, sizeof(qp->shared->attr));
	cq_advance(qp->cq, 0); /* takes it off the busy list */
	cq_purge(qp->cq, qp->ibv.qp_num);
	unmap_all(&qp->mappings);
	unlock(&qp->cq->lock);
	lock(&recv_cq->lock);
	cq_purge(recv_cq, qp->ibv.qp_num);
	qp->rq.polled = qp->rq.posted;
	unlock(&recv_cq->lock);
}

/* Moves any process's QP to the error state. Its owner flushes the sends, and raises event unless it is -1. */
void break_qp(struct shared_qp *qp, int event)
{
	u32 state = LOAD(qp->state);
	if (state == IBV_QPS_RESET || state == IBV_QPS_ERR || !atomic_compare_exchange_strong(&qp->state, &state, IBV_QPS_ERR))
		return;
	flush_receives(qp);
	STORE(qp->async_event, event + 2);
	wake_process(qp->slot.owner);
}

int ibv_destroy_qp(struct ibv_qp *ibv)
{
	struct qp *qp = (struct qp *)ibv;
	if (gate(__func__, NULL))
		return errno;
	if (qp->shared->groups && !removed(qp->object.context))
		return refuse(__func__, EBUSY, "the QP is still attached to a multicast group");
	disown(&qp->object);
	reset_qp(qp);
	record("Destroyed", &qp->object, "\"Number\":%u", ibv->qp_num);
	count_use(ibv, -1);
	forget_tally(qp->tally);
	free_qp(qp);
	return 0;
}

int find_group(const struct shared_qp *qp, const union ibv_gid *gid)
{
	for (u32 i = 0; i < MIN(qp->groups, MAX_GROUPS); i++)
		if (!memcmp(&qp->group[i], gid, sizeof(*gid)))
			return i;
	return -1;
}

int ibv_attach_mcast(struct ibv_qp *ibv, const union ibv_gid *gid, u16 lid)
{
	struct qp *qp = (struct qp *)ibv;
	struct shared_qp *shared = qp->shared;
	if (gate(__func__, ibv->context))
		return errno;
	if (!qp->object.context->device->multicast)
		return refuse(__func__, EOPNOTSUPP, "the device has no multicast");
	if (ibv->qp_type != IBV_QPT_UD || !is_group(gid))
		return refuse(__func__, EINVAL, "multicast needs a UD QP and a group's GID");
	if (port_of(shared)->link_layer == IBV_LINK_LAYER_INFINIBAND && (lid < 0xc000 || lid == 0xffff))
		return refuse(__func__, EINVAL, "not a multicast LID");
	if (find_group(shared, gid) >= 0)
		return 0;
	if (shared->groups == MAX_GROUPS)
		return refuse(__func__, ENOMEM, "too many groups on one QP");
	shared->group[shared->groups] = *gid;
	atomic_thread_fence(memory_order_release);
	shared->groups++;
	char text[48];
	record("Attach", &qp->object, "\"GID\":\"%s\",\"LID\":%u", gid_text(text, gid), lid);
	return 0;
}

int ibv_detach_mcast(struct ibv_qp *ibv, const union ibv_gid *gid, u16 lid)
{
	(void)lid;
	struct shared_qp *shared = ((struct qp *)ibv)->shared;
	if (gate(__func__, NULL))
		return errno;
	int i = find_group(shared, gid);
	if (i < 0)
		return refuse(__func__, EINVAL, "the QP is not attached to this group");
	shared->group[i] = shared->group[shared->groups - 1];
	shared->groups--;
	return 0;
}
