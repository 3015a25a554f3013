// The timed loops of the verbs tests.
//
// Each QP is a lane, which carries data and a few control messages. A control message is told from
// data by its length. The sender's SYNC says how many messages it has posted, and the receiver's ACK
// how far it has seen. That one exchange brings the token, grants credits, starts the receiver's
// clock and, since a lane keeps its order, proves that a message which has not come by then is lost.
//
// A caller can name a third host's port as its own, and a connected QP does not show where a message
// came from. So a responder answers a lane's first SYNC with a random challenge, and with nothing else
// until a SYNC repeats it.
#ifndef FABRIC_EXPORTER_ENGINE_H
#define FABRIC_EXPORTER_ENGINE_H

#include <infiniband/verbs.h>

#include "../loop/loop.h"

enum verb { VERB_SEND, VERB_WRITE, VERB_READ, VERB_FETCH_ADD, VERB_COMPARE_SWAP };

enum {
	CONTROL_SLOTS = 8, // control messages that a lane has in flight
	CONTROL_ROOM = 32, // bytes for one
	RECEIVE_HEAD = 128, // bytes that a receive has to itself when it shares the rest
	POLL_BATCH = 32,
	STRIDE = 256, // empty polls between two readings of the clock
	MOST_CHALLENGES = 128, // on one lane: far more than a sender asks before it gives up
};

// How far a sender is.
enum step { STEP_NONE, STEP_WARM, STEP_START, STEP_RUN, STEP_DONE };

// Why a loop ended early.
enum fault { FAULT_NONE, FAULT_SILENT, FAULT_COMPLETION, FAULT_CALL };

// Slots of registered memory. With a stride of 0 they are all the same one.
struct slots {
	uint64_t addr, stride;
	uint32_t key;
	uint32_t count; // for each lane
};

struct lane {
	struct ibv_qp *qp;
	uint32_t peer_qp;

	// As a sender, in messages since the lane began.
	uint64_t posted, signalled, completed;
	uint64_t acknowledged; // by the receiver
	uint64_t limit;        // where the current stream ends
	uint32_t serial_answered;
	bool owes_sync;

	// As a receiver.
	uint64_t seen;    // one past the highest message
	uint64_t recent;  // a bit for each of the 64 messages below that
	uint64_t granted; // `seen`, when the sender was last told
	uint64_t timed_from;
	uint32_t peer_serial, grant_every;
	enum step peer_step;
	bool owes_ack;

	uint64_t controls_posted, controls_completed;

	uint64_t challenge;  // that an initiator was given
	uint32_t challenges; // that a responder has sent
	bool proven;         // the challenge has come back
};

struct engine {
	// What to run.
	struct loop *loop;
	uint64_t token;
	uint64_t challenge; // never 0, and told to nobody but over the fabric
	enum verb verb;
	uint32_t size;
	bool initiator, stream, bidirectional, reversed, verify;
	bool reliable, datagram;
	bool passive;  // the responder runs no loop, so there are no control messages
	bool counted;  // data takes a receive, so the sender needs credits
	bool numbered; // data carries its number as immediate data
	bool send_inline;
	bool adapt;    // the windows may shrink so that they drain in time
	uint32_t depth, window, list, moderation;

	struct ibv_cq *cq;
	struct ibv_srq *srq;
	int (*take_event)(struct ibv_comp_channel *); // NULL to poll
	bool dozes; // it polls, and takes events only once nothing has come for a while
	struct ibv_ah *control_ah, *data_ah;
	uint32_t multicast_qp, qkey;
	// A datagram counts only when it comes from the peer: by these bytes of its header, or by its LID.
	uint8_t sender[16];
	uint32_t sender_offset, sender_length, sender_lid;

	struct slots control, source, receives, exposed, remote;
	uint32_t header;         // bytes before a receive's payload
	uint32_t receive_length; // with the header
	uint64_t receive_tail;   // where all that lies beyond RECEIVE_HEAD goes, or 0
	int (*fetch)(void *to, uint64_t from, size_t size); // NULL unless the receives lie in a GPU

	// What came of it.
	enum fault fault;
	int cause; // a completion's status, or an errno
	uint32_t vendor_error;
	uint64_t idle;    // how long it had been silent when it gave up
	bool greeted;     // the peer's token has come
	bool finished;    // all that was posted has been accounted for
	uint64_t corrupt; // messages that arrived changed
	uint64_t lost;    // exchanges
	uint64_t untimed; // messages of the warm-up
	uint64_t send_start, send_end;
	double peak; // the most messages per tick, from send_start up to any completion
	uint64_t arrivals, arrival_start, arrival_end;

	// Its own state.
	enum step step;
	uint32_t serial;
	uint64_t heard;      // when the peer last gave a sign of life
	uint64_t spins;      // polls since then
	uint64_t round_trip; // smoothed
	bool armed, owes;
	bool alike; // all of a stream's work requests are the same, so they are built once
	bool owes_echo;
	uint64_t echo_number, payload; // of the latest message that came
	uint64_t write_number;         // of the latest write that came, whose marker gives only a remainder
	bool changed_write;            // one never came to match, so the rest are not waited for
	uint32_t spent_count;
	uint64_t spent[POLL_BATCH];    // receives to post again
	struct ibv_send_wr *requests;  // `list` of each
	struct ibv_sge *segments;
	uint32_t lane_count;
	struct lane *lanes;
};

// Each returns false with engine.fault set.
bool engine_prime(struct engine *e); // posts the receives
bool engine_run(struct engine *e);

// lanes.c
int pump(struct engine *e);
bool tidy(struct engine *e);
bool check_patience(struct engine *e);
bool ask(struct engine *e);
bool answered(const struct engine *e);
bool synchronise(struct engine *e, enum step step, bool *repeated);
uint64_t patience(const struct engine *e);

// latency.c and stream.c
bool measure_latency(struct engine *e);
bool echo(struct engine *e);
bool measure_stream(struct engine *e);

// A work request's id holds its lane, its kind, and a message's number or a receive's slot.
enum request_kind { REQUEST_DATA, REQUEST_CONTROL, REQUEST_RECEIVE };

static inline uint64_t request_id(uint64_t lane, enum request_kind kind, uint64_t number)
{
	return lane << 52 | (uint64_t)kind << 50 | number;
}

static inline uint64_t slot(const struct slots *s, uint32_t lane, uint64_t number)
{
	return s->stride ? s->addr + ((uint64_t)lane * s->count + number % s->count) * s->stride : s->addr;
}

static inline void *at(uint64_t addr) { return (void *)(uintptr_t)addr; }

static inline uint64_t seed(const struct engine *e, uint32_t lane, uint64_t number)
{
	return e->token + ((uint64_t)lane << 48) + number;
}

static inline bool fail(struct engine *e, enum fault fault, int cause)
{
	e->fault = fault;
	e->cause = cause;
	return false;
}

static inline bool succeeded(struct engine *e, const struct ibv_wc *wc)
{
	if (wc->status == IBV_WC_SUCCESS)
		return true;
	e->vendor_error = wc->vendor_err;
	return fail(e, FAULT_COMPLETION, wc->status);
}

// keep_waiting follows a poll that found nothing. It reads the clock only now and then, so that the
// next poll comes soon, and not at all in a wait as short as a healthy round trip.
static inline bool keep_waiting(struct engine *e)
{
	return ((!e->take_event || e->dozes) && ++e->spins % STRIDE) || check_patience(e);
}

static inline bool post(struct engine *e, struct lane *l, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;
	int err = ibv_post_send(l->qp, wr, &bad);
	return !err || fail(e, FAULT_CALL, err);
}

// request.c
void build_request(const struct engine *e, uint32_t lane, uint64_t number, struct ibv_send_wr *wr, struct ibv_sge *sge);
void fill_source(const struct engine *e, uint32_t lane, uint64_t number);
void check_fetched(struct engine *e, uint32_t lane, uint64_t number);

#endif
