/*
 * What one process keeps to itself.
 *
 * The sender's process does all of a message's work, so a responder need call nothing.
 * Locks nest in this order: process_lock, a CQ's lock, a shared receive queue's, a shared CQ's.
 */
#pragma once
#include "gpu.h"
#include "shared.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define NEVER INT64_MAX
#define US 1000000LL
#define MS (1000 * US)
#define GRH_BYTES 40
#define MULTICAST_QPN 0xffffff
#define UNDEFINED_OPCODE 0x7f /* of a failed completion, where a real adapter leaves anything */
#define OUTER(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define LOAD(x) atomic_load_explicit(&(x), memory_order_acquire)
#define STORE(x, value) atomic_store_explicit(&(x), value, memory_order_release)
#define EACH(kind, type, name) \
	for (type *name = next_object(kind, NULL); name; name = next_object(kind, &name->object))

struct object {
	struct object *next, **link;
	void *self;
	struct context *context;
	enum kind kind;
	u32 id;
	_Atomic u32 users, unacked_async;
};

struct context {
	struct object object;
	struct device *device;
	u32 life, events_seen;
	bool dead;
	struct queued_event *events;
	struct verbs_context verbs;
};

struct pd { struct ibv_pd ibv; struct object object; };
struct channel { struct ibv_comp_channel ibv; struct object object; u64 turn; };

/* A route caches where an address leads, for one generation of the ports' settings. */
typedef _Atomic u64 route_cache;
struct route { struct port *to; bool routed; };
struct ah { struct ibv_ah ibv; struct object object; struct ibv_ah_attr attr; route_cache route; };

struct rq {
	struct shared_rq *shared;
	struct tally *tally;
	lock_t lock;
	u32 max_sge, posted;
	_Atomic u32 polled; /* a slot is free only once its completion has been polled */
};


struct srq { struct ibv_srq ibv; struct object object; struct rq rq; };

struct cq {
	union { struct ibv_cq ibv; struct ibv_cq_ex ex; };
	struct object object;
	struct shared_cq *shared;
	struct tally *tally;
	_Atomic u32 unacked;
	u64 served; /* its channel's turn when it last gave an event; under process_lock */
	bool overrun_told, stamped;
	struct shared_cq *_Atomic reply_cq; /* where the answer to the last send will probably complete */
	bool polling; /* between start_poll and end_poll */
	struct completion current;

	lock_t lock; /* guards what follows, and the send queue of each QP that completes here */
	struct completion *queue; /* sorted by due */
	u32 head, tail, mask;
	struct qp *busy;
	_Atomic ps next_due, next_work, fire_at;
	_Atomic bool urgent; /* a peer may be watching memory for work that nobody polls for */
};

struct verdict { bool drop, duplicate, corrupt; int32_t corrupt_at; u32 status; ps delay, hold; };

/* A message on its way: all that the receiving port can know of it. */
struct packet {
	struct ibv_ah_attr path;
	struct route route;
	struct port *from;
	u32 src_qp, dest_qp, qkey, label, udp_port, length, imm;
	u16 pkey;
	bool has_imm, solicited, not_ect;
	ps arrive;
	struct verdict verdict;
};

struct work {
	u64 wr_id, remote_addr, compare_add, swap;
	u32 opcode, rkey, sges;
	bool signalled, inlined, may_wait, judged, executed, resend, too_many_reads;
	u8 retries, rnr_retries;
	ps depart, done, try_at, request_delay, reply_delay;
	u8 *inline_data;
	struct packet packet;
	struct verdict reply;
	struct ibv_sge sge[MAX_SGE];
};

struct mapping { u32 key; u8 *base; u64 length, offset; };
struct mappings { struct mapping entry[8]; u32 next; };

struct qp {
	struct ibv_qp ibv;
	struct object object;
	struct shared_qp *shared;
	struct tally *tally;
	struct cq *cq;
	struct ibv_qp_cap cap;
	struct rq rq;
	bool signal_all, is_busy;
	struct qp *next_busy;
	struct work *sq;
	u8 *inline_data;
	u32 mask, posted, finished, polled, reads; /* a slot is free only once a poll has passed it */
	ps last_depart, last_arrive, last_due, quiet_at, read_done[256];
	route_cache route, route_back;
	struct mappings mappings;
};

extern struct fabric *fabric;
extern struct process *self;
extern struct host *host;
extern u32 self_owner;
extern int fabric_fd;
extern pthread_mutex_t process_lock;
extern struct rq *rq_of_slot[SLOTS]; /* the receive queue of each of this process's QPs */

/* fabric.c */
int attach(void);
void lock_slowly(lock_t *lock);
struct slot *claim_slot(struct slot *first, size_t stride);
u32 next_handle(struct slot *slot, u32 index);
void release_slot(struct slot *slot);
void discard(u64 offset, u64 length);
void file_read(void *to, size_t length, u64 offset);
bool file_write(const void *from, size_t length, u64 offset);
#define CLAIM(table) ((typeof(&(table)[0]))claim_slot(&(table)[0].slot, sizeof((table)[0])))
#define FIND(table, wanted) \
	((wanted) && LOAD((table)[(wanted) % SLOTS].slot.handle) == (wanted) ? &(table)[(wanted) % SLOTS] : NULL)

/* object.c */
void adopt(struct object *object, void *outer, enum kind kind, struct context *context);
void enlist(struct object *object);
void disown(struct object *object);
void *next_object(enum kind kind, struct object *after);
struct tally *new_tally(const struct object *object);
void forget_tally(struct tally *tally);
void await_acks(const char *call, _Atomic u32 *unacked);
bool has_children(const struct context *context);

/* device.c */
struct device *device_of(struct ibv_device *device);

/* record.c */
int gate(const char *call, struct ibv_context *context);
int refuse(const char *call, int error, const char *why);
void *refuse_null(const char *call, int error, const char *why);
void record(const char *kind, const struct object *object, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
const char *path_json(char out[static 256], const struct ibv_ah_attr *path);
const char *gid_text(char out[static 48], const union ibv_gid *gid);

/* engine.c, async.c */
int start_engine(void);
void wake_process(u32 owner);
void wake_engine_by(ps when);
void send_later(const struct packet *packet, const u8 *data);
void raise_event(struct object *about, enum ibv_event_type type, int port);
void collect_events(void);
void drop_events(struct object *about);

/* memory.c */
extern u64 gpu_window;
static inline bool on_gpu(u64 addr) { return gpu_window && addr - gpu_window < GPU_WINDOW; }
/* Where an adapter finds the bytes of a local address. */
static inline u8 *by_dma(u64 addr) { return (u8 *)(uintptr_t)(on_gpu(addr) ? addr + GPU_WINDOW : addr); }
struct shared_mr *find_mr(u32 key, u32 pd, u64 addr, u64 length, u32 access, bool remote);
u8 *map_mr(struct mappings *mappings, const struct shared_mr *mr, u32 key);
void unmap_all(struct mappings *mappings);

/* path.c, link.c */
const char *check_path(const struct device *device, const struct ibv_ah_attr *path);
struct route resolve(route_cache *cache, const struct port *from, const struct ibv_ah_attr *path);
bool reaches_group(const struct port *from, const struct port *to);
bool is_group(const union ibv_gid *gid);
void build_grh(u8 grh[static GRH_BYTES], const struct packet *packet);
void schedule(struct qp *qp, struct work *work, ps now);
void judge(struct verdict *verdict, struct port *from, struct port *to, const struct packet *packet,
	   u32 bytes, bool is_ack);

/* cq.c, channel.c */
struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
int poll_cq(struct ibv_cq *cq, int max, struct ibv_wc *wc);
int req_notify_cq(struct ibv_cq *cq, int solicited_only);
void cq_insert(struct cq *cq, const struct completion *entry);
void cq_drain(struct cq *cq);
void cq_purge(struct cq *cq, u32 qpn);
void cq_advance(struct cq *cq, ps now);
void cq_settle(struct cq *cq, bool in_engine);
bool inbox_push(u32 handle, const struct completion *entry, bool by_file);
void inbox_notify(u32 handle, const struct completion *entry);
void ring_silent_channels(void);

/* qp.c, receive.c, send.c, deliver.c */
struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
void reset_qp(struct qp *qp);
int find_group(const struct shared_qp *qp, const union ibv_gid *gid);
void break_qp(struct shared_qp *qp, int event);
int open_rq(struct rq *rq, u32 pd, u32 depth, u32 max_sge, struct tally *tally);
void close_rq(struct rq *rq);
void flush_receives(struct shared_qp *qp);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
ps advance_qp(struct qp *qp, ps now);

/* How an attempt ended: an ibv_wc_status, or one of these. */
enum { TOO_EARLY = -1, LOST = -2, NO_RECEIVE = -3 };
bool write_at_once(struct qp *qp, const struct ibv_send_wr *wr);
int attempt(struct qp *qp, struct work *work, ps now);
int deliver_datagram(struct mappings *mappings, const struct packet *packet, const u8 *data);
int receive(struct mappings *mappings, struct shared_qp *to, const struct packet *packet, const u8 *data,
	    u8 *write_to);
void copy_payload(u8 *to, const u8 *from, size_t length);

static inline u64 ticks(void)
{
#ifdef __x86_64__
	if (fabric->m.tsc_is_stable)
		return __builtin_ia32_rdtsc();
#endif
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ULL + t.tv_nsec;
}

static inline ps clock_now(void) { return (unsigned __int128)(ticks() - fabric->epoch) * fabric->tick_cost >> 32; }
static inline void spin_until(ps when) { while (clock_now() < when) {} }

static inline bool try_lock(lock_t *lock)
{
	u32 unowned = 0;
	return atomic_compare_exchange_strong(lock, &unowned, self_owner);
}

static inline void lock(lock_t *lock) { if (!try_lock(lock)) lock_slowly(lock); }
/* False after another process took the lock because this one was stopped. */
static inline bool holds(lock_t *lock) { return LOAD(*lock) == self_owner; }
static inline void unlock(lock_t *lock) { if (holds(lock)) STORE(*lock, 0); }

static inline bool alive(u32 owner) { return owner && LOAD(fabric->m.process[owner - 1].life.owner) & 0x3fffffff; }
static inline struct context *context_of(struct ibv_context *c) { return OUTER(c, struct context, verbs.context); }
static inline bool removed(const struct context *c) { return LOAD(c->device->life) != c->life; }
static inline u32 mtu_bytes(u32 mtu) { return 128u << mtu; }
static inline u64 offset_of(const void *shared) { return (const u8 *)shared - (const u8 *)fabric; }
static inline u32 ring_mask(u32 entries) { return entries > 1 ? ~0u >> __builtin_clz(entries - 1) : 0; }
static inline bool is_atomic(u32 op) { return op == IBV_WR_ATOMIC_CMP_AND_SWP || op == IBV_WR_ATOMIC_FETCH_AND_ADD; }
static inline bool is_write(u32 op) { return op == IBV_WR_RDMA_WRITE || op == IBV_WR_RDMA_WRITE_WITH_IMM; }
static inline bool fetches(u32 op) { return op == IBV_WR_RDMA_READ || is_atomic(op); }

static inline bool wakes(u32 armed, const struct completion *entry)
{
	return armed == ARMED || (armed == ARMED_SOLICITED && (entry->solicited || entry->status));
}

static inline bool receiving(const struct shared_qp *qp)
{
	u32 state = LOAD(qp->state);
	return state == IBV_QPS_RTR || state == IBV_QPS_RTS || state == IBV_QPS_SQE;
}

static inline struct port *port_of(const struct shared_qp *qp)
{
	return &fabric->m.device[qp->device].port[(qp->attr.port_num - 1u) % MAX_PORTS];
}

/* Data-path calls are not counted, and look for a hang or an error only while one is set. */
static inline int fast_gate(const char *call) { return LOAD(host->gated) ? gate(call, NULL) : 0; }
