//go:build cgo

#include <endian.h>
#include <stdio.h>

#include "channel.h"

enum { TAG = 1, BATCH = 16 };

static void take_request(struct lf_channel *c, const struct fi_eq_cm_entry *entry, size_t length)
{
	uint64_t token = htobe64(c->token);
	if (!c->request && !c->closing && length >= sizeof *entry + sizeof token && !memcmp(entry->data, &token, sizeof token)) {
		c->request = entry->info;
		return;
	}
	fi_reject(c->listener, entry->info->handle, NULL, 0);
	lf_freeinfo(entry->info);
	c->rejected++;
}

// lf_event handles at most one event. What befalls a stranger's connection ends nothing.
bool lf_event(struct lf_channel *c, int timeout_ms)
{
	union {
		struct fi_eq_cm_entry entry;
		char room[1024]; // for the data of any request
	} event;
	uint32_t kind;
	ssize_t n = timeout_ms ? fi_eq_sread(c->eq, &kind, &event, sizeof event, timeout_ms, 0)
			       : fi_eq_read(c->eq, &kind, &event, sizeof event, 0);
	if (n == -FI_EAVAIL) {
		struct fi_eq_err_entry error = {0};
		if ((n = fi_eq_readerr(c->eq, &error, 0)) > 0)
			return c->ep && error.fid == &c->ep->fid ? lf_stop(c, LF_CONNECTION, error.err) : true;
	}
	if (n == 0 || n == -FI_EAGAIN || n == -FI_EINTR || n == -FI_ETIMEDOUT)
		return true;
	if (n < 0)
		return lf_stop(c, LF_CONNECTION, -n);
	if (kind == FI_CONNREQ)
		take_request(c, &event.entry, n);
	else if (kind == FI_CONNECTED)
		c->connected = true;
	else if (kind == FI_SHUTDOWN)
		return lf_stop(c, LF_CLOSED, 0);
	return true;
}

static bool failed_completion(struct lf_channel *c)
{
	struct fi_cq_err_entry error = {0};
	ssize_t n = fi_cq_readerr(c->cq, &error, 0);
	if (n < 0)
		return lf_stop(c, LF_COMPLETION, -n);
	if ((c->status = error.prov_errno)) {
		char room[sizeof c->detail] = "";
		const char *detail = fi_cq_strerror(c->cq, error.prov_errno, error.err_data, room, sizeof room);
		snprintf(c->detail, sizeof c->detail, "%s", detail ? detail : "");
	}
	return lf_stop(c, LF_COMPLETION, error.err);
}

// progress reads the completions that there are, which also drives a provider that has no thread.
static bool progress(struct lf_channel *c)
{
	struct fi_cq_msg_entry entries[BATCH];
	ssize_t n = fi_cq_read(c->cq, entries, BATCH);
	if (n == -FI_EAVAIL)
		return failed_completion(c);
	if (n == 0 || n == -FI_EAGAIN || n == -FI_EINTR) {
		if (loop_give_up(c->loop, c->active))
			return lf_stop(c, LF_SILENT, 0);
		// Only an event tells of a closed connection whose receives are in a shared context.
		return loop_now(c->loop) - c->active < 10 * c->loop->ticks_per_ms || lf_event(c, 0);
	}
	if (n < 0)
		return lf_stop(c, LF_COMPLETION, -n);
	for (ssize_t i = 0; i < n; i++) {
		if (entries[i].flags & FI_RECV) {
			struct lf_receive *receive = entries[i].op_context;
			receive->length = entries[i].len;
			receive->done = true;
		} else if (++c->sends_done == c->sends_posted) {
			c->sends_done = c->sends_posted = 0;
		}
	}
	c->active = loop_now(c->loop);
	return !loop_cancelled(c->loop) || lf_stop(c, LF_SILENT, 0);
}

static ssize_t post_receive(struct lf_channel *c, size_t index)
{
	struct lf_receive *receive = &c->receives[index];
	char *slot = lf_slot(&c->in, index);
	receive->done = false;
	return c->tagged ? fi_trecv(c->shared ? c->shared : c->ep, slot, c->in.size, c->descriptor, c->peer, TAG, 0, receive)
			 : fi_recv(c->ep, slot, c->in.size, c->descriptor, c->peer, receive);
}

bool lf_post_receives(struct lf_channel *c)
{
	for (size_t i = 0; i < c->receive_count; i++) {
		ssize_t result = post_receive(c, i);
		if (result)
			return lf_stop(c, LF_POSTING, -result);
	}
	return true;
}

bool lf_receive(struct lf_channel *c, const char **message, size_t *length)
{
	const struct lf_receive *receive = &c->receives[c->next_receive];
	while (!receive->done)
		if (!progress(c))
			return false;
	*message = lf_slot(&c->in, c->next_receive);
	*length = receive->length;
	return true;
}

bool lf_release(struct lf_channel *c)
{
	ssize_t result;
	while ((result = post_receive(c, c->next_receive)) == -FI_EAGAIN)
		if (!progress(c))
			return false;
	if (++c->next_receive == c->receive_count)
		c->next_receive = 0;
	return !result || lf_stop(c, LF_POSTING, -result);
}

static ssize_t post_send(struct lf_channel *c, const void *message, size_t length)
{
	void *context = &c->sends[c->sends_posted];
	ssize_t result = c->tagged ? fi_tsend(c->ep, message, length, c->descriptor, c->peer, TAG, context)
				   : fi_send(c->ep, message, length, c->descriptor, c->peer, context);
	c->sends_posted += !result;
	return result;
}

// lf_send takes at most depth messages between two calls of lf_await_sends. An injected one has no completion.
bool lf_send(struct lf_channel *c, const void *message, size_t length, bool may_inject)
{
	for (;;) {
		ssize_t result;
		if (!may_inject || length > c->inject_size)
			result = post_send(c, message, length);
		else if (c->tagged)
			result = fi_tinject(c->ep, message, length, c->peer, TAG);
		else
			result = fi_inject(c->ep, message, length, c->peer);
		if (result != -FI_EAGAIN)
			return !result || lf_stop(c, LF_POSTING, -result);
		if (!progress(c))
			return false;
	}
}

bool lf_await_sends(struct lf_channel *c)
{
	while (c->sends_posted)
		if (!progress(c))
			return false;
	return true;
}
