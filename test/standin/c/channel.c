/*
 * Completion events. An event is a count in the shared CQ. The channel's descriptor is a Unix
 * datagram socket that serves as its bell, so a sender wakes the receiver with no thread between.
 */
#include "standin.h"
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* A wait this short is cheaper to spin through than to hand to the engine. */
#define SHORT_WAIT (5 * US)

static int ringer = -1;

__attribute__((constructor)) static void open_ringer(void) { ringer = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); }

static socklen_t bell_address(struct sockaddr_un *address, u32 channel)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       sprintf(address->sun_path + 1, "standin-%llx-%x", (unsigned long long)fabric->m.id, channel);
}

static bool ring(int from, u32 channel)
{
	struct sockaddr_un address;
	socklen_t length = bell_address(&address, channel);
	return sendto(from, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&address, length) == 1;
}

static void fire(struct shared_cq *cq)
{
	if (!atomic_exchange(&cq->armed, DISARMED))
		return;
	cq->events++;
	/* From another network namespace, or with full buffers, the owner's engine rings instead. */
	if (!ring(ringer, cq->channel)) {
		STORE(cq->unrung, 1);
		wake_process(cq->slot.owner);
	}
}

static void ring_if_silent(struct channel *channel)
{
	if (!poll(&(struct pollfd){.fd = channel->ibv.fd, .events = POLLIN}, 1, 0))
		ring(channel->ibv.fd, channel->object.id);
}

/* The caller holds process_lock. */
void ring_silent_channels(void)
{
	EACH(CQ, struct cq, cq)
		if (cq->ibv.channel && LOAD(cq->shared->unrung) && atomic_exchange(&cq->shared->unrung, 0) &&
		    LOAD(cq->shared->events))
			ring_if_silent((struct channel *)cq->ibv.channel);
}

/* Follows inbox_push, once the sender has let go of the receive queue. */
void inbox_notify(u32 handle, const struct completion *entry)
{
	struct shared_cq *cq = FIND(fabric->cq, handle);
	if (!cq || !wakes(cq->armed, entry))
		return;
	if (entry->due > clock_now() + SHORT_WAIT) {
		wake_process(cq->slot.owner);
		return;
	}
	spin_until(entry->due);
	fire(cq);
}

/* Fires an armed CQ's event, or sees that the engine will. The caller holds cq->lock. */
void cq_settle(struct cq *cq, bool in_engine)
{
	if (!LOAD(cq->shared->armed))
		return;
	ps fire_at = LOAD(cq->fire_at);
	if (fire_at <= clock_now() + SHORT_WAIT) {
		spin_until(fire_at);
		STORE(cq->fire_at, NEVER);
		fire(cq->shared);
	} else if (!in_engine) {
		wake_engine_by(MIN(fire_at, LOAD(cq->next_work)));
	}
}

/* Only a completion that appears after this call raises the event, as the specification has it. */
int req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct cq *cq = (struct cq *)ibv;
	int error = fast_gate("ibv_req_notify_cq");
	if (error)
		return error;
	lock(&cq->lock);
	cq->tally->arms++;
	if (ibv->channel) {
		cq_drain(cq);
		ps now = clock_now(), fire_at = LOAD(cq->shared->armed) ? LOAD(cq->fire_at) : NEVER;
		u32 armed = solicited_only && cq->shared->armed != ARMED ? ARMED_SOLICITED : ARMED;
		for (u32 i = cq->tail; i != cq->head && cq->queue[(i - 1) & cq->mask].due > now; i--)
			if (wakes(armed, &cq->queue[(i - 1) & cq->mask]))
				fire_at = MIN(fire_at, cq->queue[(i - 1) & cq->mask].due);
		STORE(cq->fire_at, fire_at);
		cq->shared->armed = armed;
		cq_drain(cq);
		cq_settle(cq, false);
	}
	unlock(&cq->lock);
	return 0;
}

static struct cq *take_event(struct channel *channel)
{
	struct cq *next = NULL;
	u32 waiting = 0;
	pthread_mutex_lock(&process_lock);
	EACH(CQ, struct cq, cq) {
		u32 events = cq->ibv.channel == &channel->ibv ? LOAD(cq->shared->events) : 0;
		waiting += events;
		if (events && (!next || cq->served < next->served))
			next = cq;
	}
	if (next) {
		next->shared->events--;
		next->unacked++;
		next->served = ++channel->turn;
	}
	pthread_mutex_unlock(&process_lock);
	if (waiting > 1)
		ring_if_silent(channel);
	return next;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **out, void **cq_context)
{
	for (char bell; recv(channel->fd, &bell, 1, 0) == 1;) {
		struct cq *cq = take_event((struct channel *)channel);
		if (cq) {
			*out = &cq->ibv;
			*cq_context = cq->ibv.cq_context;
			return 0;
		}
	}
	return -1;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
	if (atomic_fetch_sub(&((struct cq *)cq)->unacked, count) < count)
		refuse(__func__, EINVAL, "more events acknowledged than were taken");
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct channel *channel = gate(__func__, context) ? NULL : calloc(1, sizeof(*channel));
	if (!channel)
		return NULL;
	adopt(&channel->object, channel, CHANNEL, context_of(context));
	struct sockaddr_un address;
	socklen_t length = bell_address(&address, channel->object.id);
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, length)) {
		int error = errno;
		if (fd >= 0)
			close(fd);
		free(channel);
		return errno = error, NULL;
	}
	channel->ibv = (struct ibv_comp_channel){.context = context, .fd = fd};
	enlist(&channel->object);
	return &channel->ibv;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *ibv)
{
	struct channel *channel = (struct channel *)ibv;
	if (gate(__func__, NULL))
		return errno;
	if (channel->object.users)
		return refuse(__func__, EBUSY, "a completion queue still uses the channel");
	disown(&channel->object);
	close(ibv->fd);
	free(channel);
	return 0;
}
