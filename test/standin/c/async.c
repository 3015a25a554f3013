/* Asynchronous events. A context's async_fd is an eventfd that counts its queue. */
#include "standin.h"
#include <sys/eventfd.h>

struct queued_event {
	struct queued_event *next;
	struct object *about;
	struct ibv_async_event event;
};

/* The caller holds process_lock, here and in the next two functions. */
void raise_event(struct object *about, enum ibv_event_type type, int port)
{
	struct queued_event *queued = calloc(1, sizeof(*queued)), **end = &about->context->events;
	if (!queued)
		abort();
	queued->about = about;
	queued->event.event_type = type;
	if (about->kind == QP)
		queued->event.element.qp = about->self;
	else if (about->kind == CQ)
		queued->event.element.cq = about->self;
	else
		queued->event.element.port_num = port;
	while (*end)
		end = &(*end)->next;
	*end = queued;
	eventfd_write(about->context->verbs.context.async_fd, 1);
}

void drop_events(struct object *about)
{
	for (struct queued_event **at = &about->context->events, *queued; (queued = *at);) {
		if (queued->about != about) {
			at = &queued->next;
			continue;
		}
		*at = queued->next;
		free(queued);
	}
}

static void fail_device(struct context *context)
{
	context->dead = true;
	raise_event(&context->object, IBV_EVENT_DEVICE_FATAL, 0);
	EACH(QP, struct qp, qp)
		if (qp->object.context == context)
			break_qp(qp->shared, -1);
}

void collect_events(void)
{
	EACH(CONTEXT, struct context, context) {
		struct device *device = context->device;
		if (!context->dead && removed(context))
			fail_device(context);
		while (!context->dead && context->events_seen != LOAD(device->event_count)) {
			u32 i = context->events_seen++ % MAX_EVENTS;
			raise_event(&context->object, device->events[i].type, device->events[i].port);
		}
	}
	EACH(QP, struct qp, qp) {
		if (!LOAD(qp->shared->async_event))
			continue;
		int event = (int)atomic_exchange(&qp->shared->async_event, 0) - 2;
		if (event >= 0)
			raise_event(&qp->object, event, 0);
		flush_receives(qp->shared); /* any that were being posted as it broke */
		lock(&qp->cq->lock);
		cq_advance(qp->cq, clock_now());
		unlock(&qp->cq->lock);
	}
	EACH(CQ, struct cq, cq) {
		if (LOAD(cq->shared->overrun) && !cq->overrun_told) {
			cq->overrun_told = true;
			raise_event(&cq->object, IBV_EVENT_CQ_ERR, 0);
		}
	}
}

int ibv_get_async_event(struct ibv_context *ibv, struct ibv_async_event *event)
{
	struct context *context = context_of(ibv);
	for (eventfd_t one; !eventfd_read(ibv->async_fd, &one);) {
		pthread_mutex_lock(&process_lock);
		struct queued_event *queued = context->events;
		if (queued) {
			context->events = queued->next;
			if (queued->about->kind != CONTEXT)
				queued->about->unacked_async++;
		}
		pthread_mutex_unlock(&process_lock);
		if (queued) {
			*event = queued->event;
			free(queued);
			return 0;
		}
	}
	return -1;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		((struct cq *)event->element.cq)->object.unacked_async--;
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		((struct qp *)event->element.qp)->object.unacked_async--;
		break;
	default:
		break;
	}
}
