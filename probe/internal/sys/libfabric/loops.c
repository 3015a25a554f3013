//go:build cgo

#include <endian.h>

#include "channel.h"

enum { ACK_SIZE = 4 };

enum step { HELLO = 1, END_WINDOW, START, FINISH };

// Big-endian on the wire.
struct control {
	uint64_t token, step;
};

static size_t control_size(const struct lf_channel *c)
{
	return sizeof(struct control) + (c->size == sizeof(struct control));
}

static void compare(struct lf_channel *c, const char *message, size_t length)
{
	uint64_t number = c->received++;
	if (!c->corrupt && (length != c->size || (c->verify && !loop_matches(message, length, c->token + number))))
		c->corrupt = number + 1;
}

static bool await_acknowledgement(struct lf_channel *c)
{
	const char *message;
	size_t length;
	if (!lf_await_sends(c) || !lf_receive(c, &message, &length))
		return false;
	return length == ACK_SIZE ? lf_release(c) : lf_stop(c, LF_STRANGER, 0);
}

static bool tell(struct lf_channel *c, enum step step)
{
	struct control message = {htobe64(c->token), htobe64(step)};
	memcpy(c->control, &message, sizeof message);
	return lf_send(c, c->control, control_size(c), true) && await_acknowledgement(c);
}

static const char *next_message(struct lf_channel *c)
{
	char *slot = lf_slot(&c->out, c->sent);
	if (c->verify)
		loop_fill(slot, c->size, c->token + c->sent);
	c->sent++;
	return slot;
}

// The echo has been both ways, so one comparison covers them.
static bool exchange(struct lf_channel *c, bool timed)
{
	const char *message = next_message(c), *echo;
	size_t length;
	uint64_t start = loop_now(c->loop);
	if (!lf_send(c, message, c->size, true) || !lf_receive(c, &echo, &length))
		return false;
	if (c->active < start) // it came before the message left
		return lf_stop(c, LF_STRANGER, 0);
	if (timed)
		loop_sample(c->loop, c->active - start);
	compare(c, echo, length);
	return lf_release(c) && lf_await_sends(c);
}

static bool time_exchanges(struct lf_channel *c)
{
	const struct loop *l = c->loop;
	uint64_t start = loop_now(l);
	while (loop_warming(l, c->sent, 1, c->active - start))
		if (!exchange(c, false))
			return false;
	start = loop_now(l);
	do {
		if (!exchange(c, true))
			return false;
	} while (l->count < l->iterations && c->active - start < l->duration && !c->corrupt);
	return true;
}

// send_window sends up to `count` messages, none but the first after `until`, and waits for their
// acknowledgement. It sets *fits to how many the path carries in a second.
static bool send_window(struct lf_channel *c, uint64_t count, uint64_t until, uint64_t *fits)
{
	uint64_t start = loop_now(c->loop), posted = 0;
	do {
		if (!lf_send(c, next_message(c), c->size, true))
			return false;
	} while (++posted < count && loop_now(c->loop) < until);
	if (!(posted == c->depth ? await_acknowledgement(c) : tell(c, END_WINDOW)))
		return false;
	*fits = 1 + posted * 1000 * c->loop->ticks_per_ms / (c->active - start + 1);
	return true;
}

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

static bool stream(struct lf_channel *c)
{
	const struct loop *l = c->loop;
	uint64_t start = loop_now(l), fits = 1;
	for (uint64_t count = 1; loop_warming(l, c->sent, count, c->active - start); count = least(c->sent, c->depth))
		if (!send_window(c, count, UINT64_MAX, &fits))
			return false;
	if (!tell(c, START))
		return false;
	uint64_t warm = c->sent, until = loop_now(l) + l->duration;
	do {
		uint64_t window = c->fit_window ? least(c->depth, fits) : c->depth;
		if (!send_window(c, least(window, l->iterations - (c->sent - warm)), until, &fits))
			return false;
	} while (c->sent - warm < l->iterations && c->active < until);
	return true;
}

// Memory that was never written is one shared page, which is faster to send than any real payload.
static void begin(struct lf_channel *c)
{
	if (c->out.count)
		loop_fill(c->out.first, c->size, ~c->token);
	c->active = loop_now(c->loop);
}

bool lf_initiate(struct lf_channel *c)
{
	begin(c);
	return tell(c, HELLO) && (c->latency ? time_exchanges(c) : stream(c)) && tell(c, FINISH);
}

// acknowledge posts the receive again first, so that the next window finds all of them.
static bool acknowledge(struct lf_channel *c, bool may_inject)
{
	return lf_release(c) && lf_await_sends(c) && lf_send(c, c->control, ACK_SIZE, may_inject);
}

// step_of returns 0 for a message without the token.
static uint64_t step_of(const struct lf_channel *c, const char *message, size_t length)
{
	struct control control;
	memcpy(&control, message, sizeof control);
	return length == control_size(c) && be64toh(control.token) == c->token ? be64toh(control.step) : 0;
}

// Only verify reads the payload, so only then is it copied.
static bool echo(struct lf_channel *c, const char *message)
{
	if (!lf_await_sends(c))
		return false;
	if (c->verify)
		memcpy(c->out.first, message, c->size);
	c->sent++;
	return lf_send(c, c->out.first, c->size, true) && lf_release(c);
}

bool lf_respond(struct lf_channel *c)
{
	const char *message;
	size_t length, in_window = 0;
	uint64_t start = 0, last = 0, warm = 0;
	begin(c);
	if (!lf_receive(c, &message, &length))
		return false;
	if (step_of(c, message, length) != HELLO)
		return lf_stop(c, LF_STRANGER, 0);
	for (bool going = acknowledge(c, true); going && lf_receive(c, &message, &length);) {
		if (length != control_size(c) && c->latency) {
			going = echo(c, message);
			continue;
		}
		if (length != control_size(c)) {
			last = c->active;
			compare(c, message, length);
			if (++in_window < c->depth) {
				going = lf_release(c);
				continue;
			}
		}
		// Within a window, a control message may share its slot with data, so it is not read.
		switch (in_window ? END_WINDOW : step_of(c, message, length)) {
		case END_WINDOW:
			in_window = 0;
			break;
		case START: // before the initiator is told, so all that is counted crosses while the clock runs
			warm = c->received;
			last = start = loop_now(c->loop);
			break;
		case FINISH:
			if (start) {
				c->arrived = c->received - warm;
				c->elapsed = last - start;
			}
			c->finished = true;
			// Nothing drives the provider after this, so the last message must be seen to leave.
			return acknowledge(c, false) && lf_await_sends(c);
		default:
			return lf_stop(c, LF_STRANGER, 0);
		}
		going = acknowledge(c, true);
	}
	return false;
}
