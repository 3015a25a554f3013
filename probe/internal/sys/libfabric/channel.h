// One endpoint, and the loops that run over it.
//
// The initiator sends data, and control messages, which have a length that its data never has. The
// responder acknowledges each control message and each full window, and echoes the data of a latency
// test. A control message in the middle of a window only ends that window.
#ifndef FABRIC_EXPORTER_LIBFABRIC_CHANNEL_H
#define FABRIC_EXPORTER_LIBFABRIC_CHANNEL_H

#include "library.h"
#include "loop.h"

// The most that a control message or an acknowledgement takes.
#define LF_CONTROL_ROOM 64

// Why a loop ended.
enum lf_end { LF_DONE, LF_SILENT, LF_CLOSED, LF_CONNECTION, LF_POSTING, LF_COMPLETION, LF_STRANGER };

struct lf_receive {
	struct fi_context2 context; // first, so that a completion's context is the receive
	size_t length;
	bool done;
};

// Messages take the slots in turn. One slot serves them all where nobody reads the payload.
struct lf_slots {
	char *first;
	size_t size, count;
};

struct lf_channel {
	struct fid_fabric *fabric;
	struct fid_eq *eq;
	struct fid_pep *listener;
	struct fid_domain *domain;
	struct fid_cq *cq;
	struct fid_ep *shared, *ep; // shared is the receive context of a tagged test on a connection
	struct fid_av *av;
	fi_addr_t peer; // FI_ADDR_UNSPEC on a connection
	struct fid_mr *mr;
	void *descriptor;
	size_t inject_size;
	struct fi_info *request; // the connection request that brought the token
	uint64_t rejected;
	bool connected, closing;

	uint64_t token;
	size_t size, depth;
	bool latency, verify, fit_window, tagged;
	struct lf_slots out, in;
	char *control;

	struct loop *loop;
	uint64_t active; // when something last completed
	struct fi_context2 *sends;
	size_t sends_posted, sends_done; // since none was outstanding
	struct lf_receive *receives;
	size_t receive_count, next_receive;

	uint64_t sent, received;   // data messages, warm-up included
	uint64_t arrived, elapsed; // of a stream that came to its end
	uint64_t corrupt;          // 1 more than the number of the first message that arrived changed

	bool finished; // a responder has had the last message
	enum lf_end end;
	int error, status;
	char detail[128];
};

// These return false once c->end says why they cannot go on.
bool lf_event(struct lf_channel *c, int timeout_ms);
bool lf_post_receives(struct lf_channel *c);
bool lf_send(struct lf_channel *c, const void *message, size_t length, bool may_inject);
bool lf_await_sends(struct lf_channel *c);
// Waits for the next message, which stays in its slot until lf_release.
bool lf_receive(struct lf_channel *c, const char **message, size_t *length);
bool lf_release(struct lf_channel *c);

bool lf_initiate(struct lf_channel *c);
bool lf_respond(struct lf_channel *c);

static inline bool lf_stop(struct lf_channel *c, enum lf_end end, int error)
{
	c->end = end;
	c->error = error;
	return false;
}

static inline char *lf_slot(const struct lf_slots *slots, uint64_t number)
{
	return slots->count == 1 ? slots->first : slots->first + number % slots->count * slots->size;
}

#endif
