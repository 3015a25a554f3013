/*
 * The engine is one thread a process. It does what falls due while the program calls nothing:
 * late writes, retries, completion events and asynchronous events. With none due it sleeps for good.
 */
#include "standin.h"
#include <linux/futex.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* A program that polls does its own work, so the engine looks in on it only this often. */
#define PATIENCE MS

struct late_datagram {
	struct late_datagram *next;
	struct packet packet;
	u8 data[];
};

static _Atomic ps sleeps_until = NEVER;
static lock_t late_lock;
static struct late_datagram *late; /* sorted by arrival */

void wake_process(u32 owner)
{
	if (!owner)
		return;
	_Atomic u32 *doorbell = &fabric->m.process[owner - 1].doorbell;
	++*doorbell;
	syscall(SYS_futex, doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void wake_engine_by(ps when)
{
	atomic_thread_fence(memory_order_seq_cst);
	if (when < sleeps_until) {
		sleeps_until = when;
		wake_process(self_owner);
	}
}

void send_later(const struct packet *packet, const u8 *data)
{
	struct late_datagram *datagram = malloc(sizeof(*datagram) + packet->length), **at = &late;
	if (!datagram)
		abort();
	datagram->packet = *packet;
	memcpy(datagram->data, data, packet->length);
	lock(&late_lock);
	while (*at && (*at)->packet.arrive <= packet->arrive)
		at = &(*at)->next;
	datagram->next = *at;
	*at = datagram;
	unlock(&late_lock);
	wake_engine_by(packet->arrive);
}

static ps deliver_late(void)
{
	for (;;) {
		lock(&late_lock);
		struct late_datagram *datagram = late;
		ps next = datagram ? datagram->packet.arrive : NEVER;
		bool due = next <= clock_now();
		if (due)
			late = datagram->next;
		unlock(&late_lock);
		if (!due)
			return next;
		deliver_datagram(NULL, &datagram->packet, datagram->data);
		free(datagram);
	}
}

static ps tend(struct cq *cq)
{
	ps now = clock_now();
	bool armed = cq->shared->armed;
	if (armed || LOAD(cq->next_work) <= now) {
		if (!try_lock(&cq->lock))
			return now + (armed || cq->urgent ? 20 * US : PATIENCE);
		cq_advance(cq, now);
		cq_settle(cq, true);
		unlock(&cq->lock);
	}
	if (cq->shared->armed)
		return MIN(LOAD(cq->next_work), LOAD(cq->fire_at));
	return cq->urgent ? LOAD(cq->next_work) : MAX(LOAD(cq->next_work), now + PATIENCE);
}

static void *run(void *started)
{
	pthread_mutex_lock(&self->life.mutex);
	sem_post(started);
	prctl(PR_SET_NAME, "standin");
	prctl(PR_SET_TIMERSLACK, 1);
	for (;;) {
		u32 rung = self->doorbell;
		sleeps_until = NEVER;
		ps next = deliver_late();
		pthread_mutex_lock(&process_lock);
		collect_events();
		EACH(CQ, struct cq, cq) {
			ps wanted = tend(cq);
			next = MIN(next, wanted);
		}
		ring_silent_channels();
		pthread_mutex_unlock(&process_lock);
		sleeps_until = next;
		ps now = clock_now();
		if (next <= now)
			continue;
		long long ns = (next - now) / 1000 + 1;
		struct timespec wait = {ns / 1000000000, ns % 1000000000};
		syscall(SYS_futex, &self->doorbell, FUTEX_WAIT, rung, next == NEVER ? NULL : &wait, NULL, 0);
	}
	return NULL;
}

int start_engine(void)
{
	pthread_mutexattr_t robust;
	pthread_mutexattr_init(&robust);
	pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&self->life.mutex, &robust);

	/* The program's signals are not for this thread. */
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	static sem_t started;
	sem_init(&started, 0, 0);
	pthread_t thread;
	int error = pthread_create(&thread, NULL, run, &started);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	while (!error && sem_wait(&started)) {}
	return error;
}
