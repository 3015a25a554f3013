/* What all verbs objects have in common: a number, a place in a list, and a count. */
#include "standin.h"
#include <sys/mman.h>

static struct object *lists[KINDS];

void adopt(struct object *object, void *outer, enum kind kind, struct context *context)
{
	object->self = outer;
	object->kind = kind;
	object->context = context;
	object->id = ++fabric->m.next_id;
}

/* Call it last: from here on the engine sees the object. */
void enlist(struct object *object)
{
	pthread_mutex_lock(&process_lock);
	object->link = &lists[object->kind];
	object->next = *object->link;
	if (object->next)
		object->next->link = &object->next;
	*object->link = object;
	pthread_mutex_unlock(&process_lock);
	self->live[object->kind]++;
	host->unreleased[object->kind]++;
}

void disown(struct object *object)
{
	pthread_mutex_lock(&process_lock);
	*object->link = object->next;
	if (object->next)
		object->next->link = object->link;
	drop_events(object);
	pthread_mutex_unlock(&process_lock);
	await_acks("ibv_ack_async_event", &object->unacked_async);
	self->live[object->kind]--;
	host->unreleased[object->kind]--;
}

/* The caller holds process_lock. */
void *next_object(enum kind kind, struct object *after)
{
	struct object *next = after ? after->next : lists[kind];
	return next ? next->self : NULL;
}

struct tally *new_tally(const struct object *object)
{
	return memset(&fabric->m.tally[object->id % MAX_TALLIES], 0, sizeof(struct tally));
}

/* The figures stay in the file, but no longer count as this process's resident memory. */
void forget_tally(struct tally *tally)
{
	const uintptr_t block = 65536; /* the kernel maps this much around a fault */
	uintptr_t start = MAX((uintptr_t)tally & -block, (uintptr_t)fabric);
	madvise((void *)start, block, MADV_DONTNEED);
}

/* Waits for ever, as libibverbs does, but leaves a note of why after a second. */
void await_acks(const char *call, _Atomic u32 *unacked)
{
	for (u64 waited = 0; (int32_t)LOAD(*unacked) > 0; waited++) {
		if (waited == 1000)
			refuse(call, EDEADLK, "an object is being destroyed with events unacknowledged");
		usleep(1000);
	}
}

bool has_children(const struct context *context)
{
	bool found = false;
	pthread_mutex_lock(&process_lock);
	for (enum kind kind = 0; kind < CONTEXT; kind++)
		for (struct object *object = lists[kind]; object; object = object->next)
			found |= object->context == context;
	pthread_mutex_unlock(&process_lock);
	return found;
}
