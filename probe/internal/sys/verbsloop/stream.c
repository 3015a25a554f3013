//go:build cgo

// Keeps every lane's queue full, within the receiver's credits.
#include "engine.h"

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

// feed posts one list on a lane, if there is room for it. It returns the messages posted, or -1.
static int feed(struct engine *e, uint32_t lane)
{
	struct lane *l = &e->lanes[lane];
	uint64_t wanted = least(e->list, l->limit - l->posted), room = e->depth - (l->posted - l->completed);
	if (e->counted)
		room = least(room, e->window - least(e->window, l->posted - l->acknowledged));
	// A list is cut short only where no completion is on its way that would make room for all of it.
	if (!wanted || !room || (room < wanted && l->signalled > l->completed))
		return 0;
	uint32_t count = least(wanted, room);
	uint64_t posted = l->posted, next_signal = least(l->signalled + e->moderation, l->limit);
	unsigned int flags = e->send_inline ? IBV_SEND_INLINE : 0;
	struct ibv_send_wr *wr = e->requests;
	for (uint32_t i = 0; i < count; i++, wr++) {
		if (!e->alike) {
			if (e->verify)
				fill_source(e, lane, posted);
			build_request(e, lane, posted, wr, &e->segments[i]);
		}
		wr->next = wr + 1;
		wr->send_flags = flags;
		if (++posted >= next_signal) {
			wr->send_flags |= IBV_SEND_SIGNALED;
			wr->wr_id = request_id(lane, REQUEST_DATA, posted - 1);
			l->signalled = posted;
			next_signal = least(posted + e->moderation, l->limit);
		}
	}
	wr[-1].next = NULL;
	l->posted = posted;
	return post(e, l, e->requests) ? (int)count : -1;
}

// stream posts `count` messages, or for `duration` if that is over sooner, and waits for their completions.
static bool stream(struct engine *e, uint64_t count, uint64_t duration)
{
	struct lane *lanes = e->lanes, *end = lanes + e->lane_count;
	count = least(count, (uint64_t)1 << 48);
	for (uint32_t i = 0; i < e->lane_count; i++)
		lanes[i].limit = lanes[i].posted + count / e->lane_count + (i < count % e->lane_count);
	uint64_t start = loop_now(e->loop), moved = start, wait = patience(e), completed = 0;
	for (struct lane *l = lanes; l < end; l++)
		completed += l->completed;
	uint64_t before = completed;
	e->send_start = e->send_end = start;
	e->peak = 0;
	for (bool stopping = false;;) {
		// The clock is read between rounds of posts, which are short enough for that with verify too.
		int posted = 0;
		for (int more = 1; more && posted < (e->verify ? 1 : 64); posted += more) {
			more = 0;
			for (uint32_t i = 0; i < e->lane_count; i++) {
				int n = feed(e, i);
				if (n < 0)
					return false;
				more += n;
			}
		}
		int n = pump(e);
		if (n < 0 || !tidy(e) || (!n && !posted && !keep_waiting(e)))
			return false;
		if (!n && !posted && (e->reliable || e->spins % 256))
			continue;

		uint64_t now = loop_now(e->loop), done = 0, goal = 0;
		if (!stopping && (now - start >= duration || loop_cancelled(e->loop))) {
			stopping = true;
			for (struct lane *l = lanes; l < end; l++) // one more, to complete those that did not ask to
				l->limit = least(l->limit, l->posted + (l->posted > l->signalled));
		}
		for (struct lane *l = lanes; l < end; l++) {
			done += l->completed;
			goal += l->limit;
		}
		if (done > completed && now > start && done - before > e->peak * (now - start))
			e->peak = (double)(done - before) / (now - start);
		if (done > completed || posted) {
			e->send_end = done > completed ? now : e->send_end;
			completed = done;
			moved = now;
			wait = patience(e);
		} else if (!e->reliable && now - moved > wait) { // the end of the window, or its credit, was lost
			e->serial++;
			if (!ask(e))
				return false;
			moved = now;
			if (wait < 100 * e->loop->ticks_per_ms)
				wait *= 2;
		}
		if (done == goal)
			return true;
	}
}

// fit keeps no more in flight than drains in half a second at the rate that the warm-up found.
// It matters only on a link that is some thousand times slower than it should be.
static void fit(struct engine *e, uint64_t messages, uint64_t ticks)
{
	uint64_t now = loop_now(e->loop), left = e->loop->deadline > now ? e->loop->deadline - now : 0;
	uint64_t most = least(500 * e->loop->ticks_per_ms, left / 4) * messages / (ticks + 1) / e->lane_count + 2;
	e->depth = least(e->depth, most);
	e->window = least(e->window, most);
	e->moderation = least(e->moderation, (e->depth + 3) / 4);
}

bool measure_stream(struct engine *e)
{
	struct loop *loop = e->loop;
	e->alike = !e->verify && !e->numbered && e->verb <= VERB_READ;
	for (uint32_t i = 0; e->alike && i < e->list; i++)
		build_request(e, 0, 0, &e->requests[i], &e->segments[i]);
	uint64_t start = loop_now(loop), batch = 1, took = 0;
	for (; loop_warming(loop, e->untimed, batch, loop_now(loop) - start); batch *= 2) {
		uint64_t before = loop_now(loop);
		if (!stream(e, batch, UINT64_MAX) || (!e->reliable && !synchronise(e, STEP_WARM, NULL)))
			return false;
		took = loop_now(loop) - before;
		e->untimed += batch;
	}
	if (e->adapt)
		fit(e, batch / 2, took);
	// A start that had to be repeated would leave the wait for it on the receiver's clock.
	bool repeated = true;
	for (int tries = 0; repeated && tries < 4; tries++) {
		repeated = false;
		if (!synchronise(e, STEP_START, &repeated))
			return false;
	}
	e->step = STEP_RUN;
	if (!stream(e, loop->iterations, loop->duration))
		return false;
	e->finished = true;
	return synchronise(e, STEP_DONE, NULL);
}
