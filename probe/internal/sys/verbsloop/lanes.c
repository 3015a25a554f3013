//go:build cgo

// Completions, receives and control messages: what every test does besides posting its data.
#define _DEFAULT_SOURCE
#include "engine.h"

#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <poll.h>

// On the wire it is little-endian, and part of the peer protocol.
struct control {
	uint64_t token;
	uint64_t count;  // SYNC: messages posted. ACK: one past the highest seen
	uint32_t serial; // of the SYNC
	uint16_t window; // SYNC: how far the sender runs ahead of its credits
	uint8_t step;    // SYNC: the sender's enum step. ACK: STEP_NONE
	uint8_t challenge; // count is the challenge
};

static uint32_t control_length(const struct engine *e)
{
	return e->size == sizeof(struct control) ? CONTROL_ROOM : sizeof(struct control);
}

static bool post_receive(struct engine *e, uint64_t id)
{
	uint32_t lane = id >> 52;
	struct ibv_sge segments[2] = {{slot(&e->receives, lane, (uint32_t)id), e->receive_length, e->receives.key}};
	struct ibv_recv_wr *bad, wr = {.wr_id = id, .sg_list = segments, .num_sge = 1};
	if (e->receive_tail) {
		segments[0].length = RECEIVE_HEAD;
		segments[1] = (struct ibv_sge){e->receive_tail, e->receive_length - RECEIVE_HEAD, e->receives.key};
		wr.num_sge = 2;
	}
	int err = e->srq ? ibv_post_srq_recv(e->srq, &wr, &bad) : ibv_post_recv(e->lanes[lane].qp, &wr, &bad);
	return !err || fail(e, FAULT_CALL, err);
}

bool engine_prime(struct engine *e)
{
	if (e->verb == VERB_READ && e->exposed.addr && e->verify)
		loop_fill(at(e->exposed.addr), e->size, e->token);
	for (uint32_t lane = 0; lane < e->lane_count; lane++)
		for (uint32_t i = 0; i < e->receives.count; i++)
			if (!post_receive(e, request_id(lane, REQUEST_RECEIVE, i)))
				return false;
	return true;
}

static void on_control(struct engine *e, struct lane *l, uint64_t payload)
{
	struct control c;
	if (!e->fetch) {
		memcpy(&c, at(payload), sizeof c);
	} else if (e->fetch(&c, payload, sizeof c)) {
		fail(e, FAULT_CALL, EIO);
		return;
	}
	if (le64toh(c.token) != e->token || c.step > STEP_DONE)
		return;
	uint64_t count = le64toh(c.count);
	uint32_t serial = le32toh(c.serial);
	e->greeted = true;
	if (!e->initiator && !l->proven) {
		if (c.step == STEP_NONE)
			return;
		if (!(l->proven = c.challenge && count == e->challenge)) {
			if (l->challenges < MOST_CHALLENGES)
				l->owes_ack = e->owes = true;
			return;
		}
	}
	if (c.challenge && c.step == STEP_NONE) {
		if (e->initiator && !l->serial_answered && count != l->challenge) {
			l->challenge = count;
			l->owes_sync = e->owes = true;
		}
		return;
	}
	if (c.challenge)
		count = 0; // nothing is posted before the first ACK
	if (c.step == STEP_NONE) {
		if (count > l->acknowledged && count <= l->posted)
			l->acknowledged = count;
		if (serial == e->serial)
			l->serial_answered = serial;
		return;
	}
	l->owes_ack = e->owes = true;
	if (serial <= l->peer_serial)
		return;
	l->peer_serial = serial;
	l->peer_step = c.step;
	l->grant_every = (le16toh(c.window) + 3) / 4;
	if (e->stream && count > l->seen) { // what has not come by now takes no receive any more
		l->recent = count - l->seen < 64 ? l->recent << (count - l->seen) : 0;
		l->seen = count;
	}
	if (c.step == STEP_START) {
		// The sender cannot start before it has the ACK, so batched arrivals never overstate the rate.
		l->timed_from = count;
		if (!e->arrivals && l == &e->lanes[0])
			e->arrival_start = loop_now(e->loop);
	}
}

// is_new notes a message's number, and says whether it comes for the first time.
static bool is_new(struct lane *l, uint64_t number)
{
	if (number >= l->seen) {
		uint64_t ahead = number + 1 - l->seen;
		l->recent = (ahead < 64 ? l->recent << ahead : 0) | 1;
		l->seen = number + 1;
		return true;
	}
	uint64_t behind = l->seen - 1 - number;
	if (behind >= 64 || l->recent >> behind & 1)
		return false;
	l->recent |= (uint64_t)1 << behind;
	return true;
}

static void on_data(struct engine *e, struct lane *l, const struct ibv_wc *wc, uint64_t payload)
{
	uint64_t number = l->seen;
	if (e->numbered)
		number += (int32_t)(ntohl(wc->imm_data) - (uint32_t)l->seen);
	if ((int64_t)number < 0 || !is_new(l, number))
		return;
	uint32_t lane = l - e->lanes;
	e->corrupt += wc->byte_len - e->header != e->size;
	if (!e->stream) {
		e->owes_echo = !e->initiator;
		e->echo_number = number;
		e->payload = payload;
		return;
	}
	if (e->verify)
		e->corrupt += !loop_matches(at(e->verb == VERB_SEND ? payload : slot(&e->exposed, lane, number)), e->size, seed(e, lane, number));
	if (l->peer_step >= STEP_START && number >= l->timed_from)
		e->arrivals++;
	if (l->seen - l->granted >= l->grant_every)
		l->owes_ack = e->owes = true;
}

static bool from_peer(const struct engine *e, const struct lane *l, const struct ibv_wc *wc, const uint8_t *header)
{
	// bnxt_re's provider gives a wrong top byte.
	if ((uint16_t)wc->src_qp != (uint16_t)l->peer_qp || (e->sender_lid && wc->slid != e->sender_lid))
		return false;
	return !e->sender_length || ((wc->wc_flags & IBV_WC_GRH) && !memcmp(header + e->sender_offset, e->sender, e->sender_length));
}

static void on_receive(struct engine *e, struct lane *l, const struct ibv_wc *wc)
{
	e->spent[e->spent_count++] = wc->wr_id;
	uint64_t buffer = slot(&e->receives, wc->wr_id >> 52, (uint32_t)wc->wr_id);
	if (e->srq) // a shared receive serves any lane
		for (l = e->lanes; l->qp->qp_num != wc->qp_num;)
			if (++l == e->lanes + e->lane_count)
				return;
	if (e->datagram && !from_peer(e, l, wc, at(buffer)))
		return;
	if (wc->opcode == IBV_WC_RECV && wc->byte_len == e->header + control_length(e))
		on_control(e, l, buffer + e->header);
	else if (e->counted && (l->peer_step || (e->initiator && !e->stream)))
		on_data(e, l, wc, buffer + e->header);
}

// pump takes the completions that are ready, and returns their number or -1. tidy must follow it.
int pump(struct engine *e)
{
	struct ibv_wc completions[POLL_BATCH];
	int n = ibv_poll_cq(e->cq, POLL_BATCH, completions);
	if (n < 0)
		return fail(e, FAULT_CALL, EIO) - 1;
	uint64_t arrivals = e->arrivals;
	for (const struct ibv_wc *wc = completions; wc < completions + n; wc++) {
		if (!succeeded(e, wc))
			return -1;
		uint32_t lane = wc->wr_id >> 52;
		struct lane *l = &e->lanes[lane];
		uint64_t done = (wc->wr_id & (((uint64_t)1 << 50) - 1)) + 1;
		switch ((enum request_kind)(wc->wr_id >> 50 & 3)) {
		case REQUEST_DATA:
			for (uint64_t number = l->completed; e->verify && e->stream && number < done; number++)
				check_fetched(e, lane, number);
			l->completed = done;
			if (e->reliable) // elsewhere a completion says only that the message has left
				e->spins = 0;
			break;
		case REQUEST_CONTROL:
			l->controls_completed = done;
			break;
		case REQUEST_RECEIVE:
			on_receive(e, l, wc);
			e->spins = 0;
			break;
		}
	}
	if (e->arrivals != arrivals)
		e->arrival_end = loop_now(e->loop);
	return e->fault ? -1 : n;
}

static bool send_control(struct engine *e, uint32_t lane, struct control c)
{
	struct lane *l = &e->lanes[lane];
	struct ibv_sge sge = {slot(&e->control, lane, l->controls_posted), control_length(e), e->control.key};
	struct ibv_send_wr wr = {
		.wr_id = request_id(lane, REQUEST_CONTROL, l->controls_posted++), .sg_list = &sge, .num_sge = 1,
		.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED,
	};
	if (e->datagram) {
		wr.wr.ud.ah = e->control_ah;
		wr.wr.ud.remote_qpn = l->peer_qp;
		wr.wr.ud.remote_qkey = e->qkey;
	}
	c.token = htole64(e->token);
	memcpy(at(sge.addr), &c, sizeof c);
	return post(e, l, &wr);
}

static bool has_control_room(const struct lane *l) { return l->controls_posted - l->controls_completed < CONTROL_SLOTS; }

// tidy posts the used receives again, and then the control messages that are due. It is apart from
// pump so that a round trip's clock stops first.
bool tidy(struct engine *e)
{
	for (uint32_t i = 0; i < e->spent_count; i++)
		if (!post_receive(e, e->spent[i]))
			return false;
	e->spent_count = 0;
	if (!e->owes || e->owes_echo) // an ACK that overtook an echo would make it look lost
		return true;
	e->owes = false;
	for (uint32_t lane = 0; lane < e->lane_count; lane++) {
		struct lane *l = &e->lanes[lane];
		if (l->owes_ack && has_control_room(l)) {
			l->owes_ack = false;
			l->granted = l->seen;
			struct control c = {.count = htole64(l->seen), .serial = htole32(l->peer_serial)};
			if (!e->initiator && !l->proven) {
				l->challenges++;
				c = (struct control){.count = htole64(e->challenge), .challenge = true};
			}
			if (!send_control(e, lane, c))
				return false;
		}
		if (l->owes_sync && has_control_room(l)) {
			l->owes_sync = false;
			struct control c = {.count = htole64(l->posted), .serial = htole32(e->serial), .window = htole16(e->window), .step = e->step};
			if (l->challenge && !l->serial_answered) {
				c.count = htole64(l->challenge);
				c.challenge = true;
			}
			if (!send_control(e, lane, c))
				return false;
		}
		e->owes |= l->owes_ack || l->owes_sync;
	}
	return true;
}

// sleep_on_channel returns at once after arming, because what completed before that raises no event.
static bool sleep_on_channel(struct engine *e)
{
	if (!e->armed) {
		int err = ibv_req_notify_cq(e->cq, 0);
		e->armed = true;
		return !err || fail(e, FAULT_CALL, err);
	}
	struct pollfd channel = {.fd = e->cq->channel->fd, .events = POLLIN};
	if (poll(&channel, 1, 5) > 0 && !e->take_event(e->cq->channel)) // wakes now and then for the cancel flag
		e->armed = false;
	return true;
}

bool check_patience(struct engine *e)
{
	// Waking takes some microseconds, which are nothing beside a gap of 100.
	if (e->take_event && (!e->dozes || (e->spins > STRIDE && loop_now(e->loop) - e->heard > e->loop->ticks_per_ms / 10))) {
		if (!sleep_on_channel(e))
			return false;
		e->spins += STRIDE;
	}
	if (e->spins <= STRIDE)
		e->heard = loop_now(e->loop);
	if (!loop_give_up(e->loop, e->heard))
		return true;
	e->idle = loop_now(e->loop) - e->heard;
	return fail(e, FAULT_SILENT, 0);
}

// ask sends the current SYNC on every lane that has not answered it.
bool ask(struct engine *e)
{
	for (struct lane *l = e->lanes; l < e->lanes + e->lane_count; l++)
		l->owes_sync = l->serial_answered != e->serial;
	e->owes = true;
	return tidy(e);
}

bool answered(const struct engine *e)
{
	for (const struct lane *l = e->lanes; l < e->lanes + e->lane_count; l++)
		if (l->serial_answered != e->serial)
			return false;
	return true;
}

// patience is how long to wait before asking again where packets can be lost. Asking too soon costs
// only a packet.
uint64_t patience(const struct engine *e)
{
	uint64_t ms = e->loop->ticks_per_ms;
	return e->round_trip ? 4 * e->round_trip + ms : 10 * ms;
}

// synchronise returns once the receiver has seen all that was posted before. repeated may be NULL.
bool synchronise(struct engine *e, enum step step, bool *repeated)
{
	if (e->passive)
		return true;
	e->step = step;
	e->serial++;
	uint64_t start = loop_now(e->loop), asked = start, wait = patience(e);
	if (!ask(e))
		return false;
	while (!answered(e)) {
		int n = pump(e);
		if (n < 0 || !tidy(e) || (!n && !keep_waiting(e)))
			return false;
		uint64_t now = loop_now(e->loop);
		if (!e->reliable && now - asked > wait && !answered(e)) {
			if (!ask(e))
				return false;
			asked = now;
			if (wait < 100 * e->loop->ticks_per_ms)
				wait *= 2;
		}
	}
	if (repeated)
		*repeated = asked != start;
	if (asked == start || !e->round_trip)
		e->round_trip = loop_now(e->loop) - start;
	return true;
}
