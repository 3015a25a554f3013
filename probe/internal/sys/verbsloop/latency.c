//go:build cgo

// One exchange after another, each timed from its post to its answer.
#include "engine.h"

#include <errno.h>

// A write is noticed by its last byte, which changes each time and is never 0.
static volatile uint8_t *marker(const struct engine *e, const struct slots *s)
{
	return at(s->addr + e->size - 1);
}

static uint8_t mark(uint64_t number) { return number % 255 + 1; }

static bool has_come_back(const struct engine *e, uint64_t number)
{
	return e->verb == VERB_SEND ? e->lanes->seen > number : *marker(e, &e->exposed);
}

static bool write_matches(const struct engine *e, uint64_t number)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return *marker(e, &e->exposed) == mark(number) && loop_matches(at(e->exposed.addr), e->size - 1, seed(e, 0, number));
}

// await_write reports whether a write has landed whole. Its last byte may land before the others: no order
// is promised within a message off x86, or with adaptive routing.
static bool await_write(struct engine *e, uint64_t number)
{
	for (uint64_t start = loop_now(e->loop); !write_matches(e, number);)
		if (loop_now(e->loop) - start > 200 * e->loop->ticks_per_ms)
			return false;
	return true;
}

static void check(struct engine *e, uint64_t number)
{
	if (e->verb == VERB_SEND)
		e->corrupt += !loop_matches(at(e->payload), e->size, seed(e, 0, number));
	else
		e->corrupt += !e->corrupt && !await_write(e, number);
}

// fetch times a read or an atomic. Its completion is the only one that can come, so the clock stops before that is looked at.
static bool fetch(struct engine *e, uint64_t *ticks)
{
	struct lane *l = e->lanes;
	struct ibv_cq *cq = e->cq;
	struct ibv_wc wc;
	uint64_t start = loop_stamp(e->loop);
	if (!post(e, l, e->requests))
		return false;
	int n;
	while (!(n = ibv_poll_cq(cq, 1, &wc)))
		if (!keep_waiting(e))
			return false;
	*ticks = loop_stamp(e->loop) - start;
	if (n < 0)
		return fail(e, FAULT_CALL, EIO);
	l->completed++;
	return succeeded(e, &wc);
}

// exchange gives the round trip, or 0 for one that was lost.
static bool exchange(struct engine *e, uint64_t *ticks)
{
	struct lane *l = e->lanes;
	while (l->posted - l->completed >= e->depth) {
		int n = pump(e);
		if (n < 0 || !tidy(e) || (!n && !keep_waiting(e)))
			return false;
	}
	uint64_t number = l->posted++;
	if (e->verify)
		fill_source(e, 0, number);
	if (e->verb == VERB_WRITE) {
		*marker(e, &e->source) = mark(number);
		*marker(e, &e->exposed) = 0;
	}
	build_request(e, 0, number, e->requests, e->segments);
	e->requests->send_flags |= IBV_SEND_SIGNALED;
	e->spins = 0;
	if (e->passive) {
		if (!fetch(e, ticks))
			return false;
		if (e->verify)
			check_fetched(e, 0, number);
		return true;
	}

	uint64_t wait = patience(e), asked = 0;
	uint64_t start = loop_stamp(e->loop);
	if (!post(e, l, e->requests))
		return false;
	for (;;) {
		int n = pump(e);
		if (n < 0)
			return false;
		if (has_come_back(e, number))
			break;
		if (n ? !tidy(e) : !keep_waiting(e))
			return false;
		if (e->reliable || (!asked && e->spins < 256))
			continue;
		// Late is not lost: only an ACK that comes back without the answer before it says so.
		if (asked && answered(e)) {
			*ticks = 0;
			return true;
		}
		uint64_t now = loop_now(e->loop);
		if (now - (asked ? asked : start) > wait) {
			e->serial += !asked;
			asked = now;
			if (wait < 100 * e->loop->ticks_per_ms)
				wait *= 2;
			if (!ask(e))
				return false;
		}
	}
	*ticks = loop_stamp(e->loop) - start;

	e->round_trip = (7 * e->round_trip + *ticks) / 8;
	if (e->verify)
		check(e, number);
	return tidy(e);
}

bool measure_latency(struct engine *e)
{
	struct loop *loop = e->loop;
	uint64_t ticks, start = loop_now(loop);
	while (loop_warming(loop, e->untimed, 1, loop_now(loop) - start)) {
		if (!exchange(e, &ticks))
			return false;
		e->untimed++;
	}
	start = loop_now(loop);
	do {
		if (!exchange(e, &ticks))
			return false;
		if (ticks)
			loop_sample(loop, ticks);
		else
			e->lost++;
	} while (loop->count + e->lost < loop->iterations && loop_now(loop) - start < loop->duration && !loop_cancelled(loop));
	return e->finished = true;
}

// echo is the responder's part. With verify it sends back the very bytes that came, so that the
// initiator's comparison covers both directions and stays out of the timed part. Only a write is also
// compared here, because nothing else shows that all of it has landed.
bool echo(struct engine *e)
{
	struct lane *l = e->lanes;
	if (e->verb == VERB_WRITE && l->peer_step && *marker(e, &e->exposed) != e->echo_number) {
		e->echo_number = *marker(e, &e->exposed);
		while (mark(e->write_number) != e->echo_number && e->echo_number)
			e->write_number++;
		if (e->verify && !e->changed_write)
			e->changed_write = !await_write(e, e->write_number);
		e->owes_echo = true;
		e->spins = 0;
	}
	if (!e->owes_echo || l->posted - l->completed >= e->depth)
		return true;
	e->owes_echo = false;
	build_request(e, 0, e->echo_number, e->requests, e->segments);
	e->requests->wr_id = request_id(0, REQUEST_DATA, l->posted++);
	e->requests->send_flags |= IBV_SEND_SIGNALED;
	if (e->verb == VERB_WRITE)
		*e->segments = (struct ibv_sge){e->exposed.addr, e->size, e->exposed.key};
	else if (e->verify)
		e->segments->addr = e->payload;
	return post(e, l, e->requests);
}
