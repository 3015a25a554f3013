/* A queue pair's states, and the attributes that each change must and may carry. */
#include "standin.h"
#include <stdio.h>

struct rule { bool allowed; int required, optional; };

static struct rule rule_for(enum ibv_qp_type type, u32 from, u32 to)
{
	bool rc = type == IBV_QPT_RC, ud = type == IBV_QPT_UD;
	int key = ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS, place = IBV_QP_PKEY_INDEX | IBV_QP_PORT | key;
	int running = IBV_QP_CUR_STATE | key | (rc ? IBV_QP_MIN_RNR_TIMER : 0);
	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
		return (struct rule){true, 0, 0};
	if (from == IBV_QPS_RESET && to == IBV_QPS_INIT)
		return (struct rule){true, place, 0};
	if (from == IBV_QPS_INIT && to == IBV_QPS_INIT)
		return (struct rule){true, 0, place};
	if (from == IBV_QPS_INIT && to == IBV_QPS_RTR)
		return (struct rule){true,
				     (ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
					     (rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0),
				     IBV_QP_PKEY_INDEX | key};
	if (from == IBV_QPS_RTR && to == IBV_QPS_RTS)
		return (struct rule){true,
				     IBV_QP_SQ_PSN |
					     (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0),
				     running};
	return (struct rule){(from == IBV_QPS_RTS || from == IBV_QPS_SQE) && to == IBV_QPS_RTS, 0, running};
}

static void merge(struct ibv_qp_attr *to, const struct ibv_qp_attr *from, int mask)
{
#define TAKE(bit, field) if (mask & IBV_QP_##bit) to->field = from->field
	TAKE(ACCESS_FLAGS, qp_access_flags);
	TAKE(PKEY_INDEX, pkey_index);
	TAKE(PORT, port_num);
	TAKE(QKEY, qkey);
	TAKE(AV, ah_attr);
	TAKE(PATH_MTU, path_mtu);
	TAKE(TIMEOUT, timeout);
	TAKE(RETRY_CNT, retry_cnt);
	TAKE(RNR_RETRY, rnr_retry);
	TAKE(RQ_PSN, rq_psn);
	TAKE(SQ_PSN, sq_psn);
	TAKE(MAX_QP_RD_ATOMIC, max_rd_atomic);
	TAKE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	TAKE(MIN_RNR_TIMER, min_rnr_timer);
	TAKE(DEST_QPN, dest_qp_num);
}

static const char *check_values(const struct device *device, const struct ibv_qp_attr *attr, int mask)
{
	if (attr->port_num - 1u >= device->ports)
		return "no such port";
	const struct port *port = &device->port[attr->port_num - 1];
	if (attr->pkey_index >= port->pkey_len)
		return "the pkey index is beyond the table";
	if (mask & IBV_QP_PATH_MTU && (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > port->mtu))
		return "the path MTU is not one that the port carries";
	if (attr->max_rd_atomic > device->max_rd_atomic || attr->max_dest_rd_atomic > device->max_rd_atomic)
		return "more outstanding reads than the device allows";
	if (attr->timeout > 31 || attr->min_rnr_timer > 31 || attr->retry_cnt > 7 || attr->rnr_retry > 7 ||
	    attr->dest_qp_num >> 24)
		return "a timer, retry count or QP number is out of range";
	if (!(mask & IBV_QP_AV))
		return NULL;
	return attr->ah_attr.port_num != attr->port_num ? "the path names another port than the QP" :
							  check_path(device, &attr->ah_attr);
}

static void record_change(struct qp *qp, u32 state, int mask)
{
	const struct ibv_qp_attr *a = &qp->shared->attr;
	char path[256];
	record("Modify", &qp->object,
	       "\"Mask\":%d,\"State\":%u,\"Port\":%u,\"PKeyIndex\":%u,\"QKey\":%u,\"Access\":%u,\"MTU\":%u,\"DestQP\":%u,"
	       "\"RecvPSN\":%u,\"SendPSN\":%u,\"MaxReadAtomic\":%u,\"MaxDestReadAtomic\":%u,\"MinRNRTimer\":%u,"
	       "\"Timeout\":%u,\"RetryCount\":%u,\"RNRRetry\":%u,\"Path\":%s",
	       mask, state, a->port_num, a->pkey_index, a->qkey, a->qp_access_flags, a->path_mtu ? mtu_bytes(a->path_mtu) : 0,
	       a->dest_qp_num, a->rq_psn, a->sq_psn, a->max_rd_atomic, a->max_dest_rd_atomic, a->min_rnr_timer, a->timeout,
	       a->retry_cnt, a->rnr_retry, path_json(path, &a->ah_attr));
}

/* Maps the peer's memory now, so that the first message is as quick as the rest. */
static void map_peer(struct qp *qp)
{
	const struct shared_qp *peer = FIND(fabric->qp, qp->shared->attr.dest_qp_num);
	for (u32 i = 0, mapped = 0; peer && i < LOAD(fabric->slots_seen) && mapped < 4; i++) {
		u32 key = LOAD(fabric->mr[i].slot.handle);
		if (key && fabric->mr[i].pd == peer->pd && fabric->mr[i].length <= 4 << 20)
			mapped += map_mr(&qp->mappings, &fabric->mr[i], key) != NULL;
	}
}

int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = (struct qp *)ibv;
	struct shared_qp *shared = qp->shared;
	const struct device *device = qp->object.context->device;
	if (gate(__func__, ibv->context))
		return errno;
	u32 from = LOAD(shared->state), to = mask & IBV_QP_STATE ? attr->qp_state : from;
	struct rule rule = rule_for(ibv->qp_type, from, to);
	if (!rule.allowed || (mask & IBV_QP_CUR_STATE && attr->cur_qp_state != from))
		return refuse(__func__, EINVAL, "the QP cannot make this change of state");
	if (device->iwarp && to == IBV_QPS_RTR)
		return refuse(__func__, EINVAL, "iWARP connects only through rdma_cm");
	int missing = rule.required & ~mask, extra = mask & ~(rule.required | rule.optional | IBV_QP_STATE);
	if (missing || extra) {
		char why[96];
		snprintf(why, sizeof(why), "the mask for state %u lacks %#x and has %#x too much", to, missing, extra);
		return refuse(__func__, EINVAL, why);
	}

	if (to == IBV_QPS_RESET) {
		reset_qp(qp);
	} else {
		struct ibv_qp_attr merged = shared->attr;
		merge(&merged, attr, mask);
		const char *why = check_values(device, &merged, mask);
		if (why)
			return refuse(__func__, EINVAL, why);
		if (device->ignores_static_rate)
			merged.ah_attr.static_rate = 0;
		lock(&qp->cq->lock);
		shared->attr = merged;
		shared->state = to;
		if (to == IBV_QPS_RTS && from == IBV_QPS_RTR)
			map_peer(qp);
		if (to == IBV_QPS_ERR) {
			flush_receives(shared);
			cq_advance(qp->cq, clock_now());
			cq_settle(qp->cq, false);
		}
		unlock(&qp->cq->lock);
	}
	ibv->state = to;
	record_change(qp, to, mask);
	return 0;
}

int ibv_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	(void)mask;
	struct qp *qp = (struct qp *)ibv;
	if (gate(__func__, ibv->context))
		return errno;
	*attr = qp->shared->attr;
	ibv->state = attr->qp_state = attr->cur_qp_state = LOAD(qp->shared->state);
	attr->cap = qp->cap;
	*init = (struct ibv_qp_init_attr){ibv->qp_context, ibv->send_cq, ibv->recv_cq, ibv->srq, qp->cap, ibv->qp_type,
					  qp->signal_all};
	return 0;
}
