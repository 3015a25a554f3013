/*
 * The memory that every process on one fabric shares: one sparse file, made by the Go harness.
 * It holds struct fabric, then the rings, then each process's registered memory.
 * Times are picoseconds on the fabric's clock.
 */
#pragma once
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t ps;
typedef _Atomic u32 lock_t;

enum {
	MAX_HOSTS = 128, MAX_DEVICES = 256, MAX_PORTS = 256, MAX_GIDS = 256, MAX_PKEYS = 128,
	MAX_CALLS = 48, MAX_EVENTS = 256, MAX_PROCESSES = 512, MAX_TALLIES = 1 << 20,
	SLOTS = 4096, MAX_SGE = 4, MAX_GROUPS = 4, MAX_WR = 16384, MAX_CQE = (1 << 22) - 1,
	RING_BYTES = 2 << 20,
};

enum kind { QP, AH, SRQ, MR, CQ, CHANNEL, PD, CONTEXT, KINDS };

/* layout.go mirrors everything from here to struct mirrored. */

struct gid {
	union ibv_gid gid;
	u32 valid, type, prefix_bits, ifindex;
};

struct faults {
	u32 active, drop_all, drop_ppm, drop_over, drop_label, drop_qp;
	u32 duplicate_ppm, late_ppm, corrupt_ppm;
	int32_t corrupt_at;
	u32 status, skip, paused, drop_udp_port, drop_not_ect, pad;
	u16 only_from[12]; /* LIDs; all 0 for any sender */
	ps delay, late_by, hold;
};

/* One direction of a port's link. */
struct lane {
	struct faults faults;
	_Atomic u64 seen, dropped;
	_Atomic ps free_at, bulk_until;
	u64 pad1[6];
};

struct port {
	u32 state, link_layer, lid, grh_required, mtu, width, speed, network, gid_len, pkey_len;
	u64 byte_cost; /* picoseconds a byte, times 2^16; 0 is unpaced */
	u32 sm_lid, disabled;
	u64 pad;
	u16 pkeys[MAX_PKEYS];
	struct gid gids[MAX_GIDS];
	struct lane out, in;
};

struct device {
	char name[64], path[256];
	u32 host, ports, iwarp, qp_types, vendor, part, max_inline, max_rd_atomic, max_wr;
	u32 atomics, big_endian_atomics, extended_cq, ud_flow_labels, multicast, hns, congestion;
	u32 max_sge, clamps_inline, forgets_errno, signalled_only;
	u32 one_udp_port, last_byte_first, refuses_stamped_qp, ignores_static_rate, unlisted, pad0;
	u64 guid, clock_khz, clock_mask, clock_start;
	_Atomic u32 life; /* rises at each removal and return; odd while present */
	_Atomic u32 event_count;
	u64 pad[6];
	struct { u32 type, port; } events[MAX_EVENTS];
	struct port port[MAX_PORTS];
};

struct call {
	char name[32];
	_Atomic u32 hang, hanging, error, pad;
	_Atomic u64 count;
};

struct host {
	_Atomic u32 gated, pad; /* gated: some call hangs or fails, so the data path must look too */
	_Atomic u64 max_registration;
	_Atomic u32 unreleased[KINDS];
	u64 pad1[2];
	struct call calls[MAX_CALLS];
};

struct process {
	/* A robust mutex that the engine holds for life: the kernel clears its owner at death. */
	union { pthread_mutex_t mutex; _Atomic u32 owner; u64 size[8]; } life;
	_Atomic u32 doorbell;
	u32 pid, host, used;
	_Atomic u64 next_offset;
	_Atomic u32 live[KINDS];
	u64 pad;
};

/* Data-path statistics of one QP, SRQ or CQ. They outlive it. */
struct tally {
	u64 posts[8];
	u64 inlined, signalled, longest_list, most_in_flight, bytes, receives, most_receives, arms;
	u64 cpus[16];
};

struct mirrored {
	u64 id;
	ps one_way;
	u32 timing_only, tsc_is_stable;
	_Atomic u32 generation; /* of the ports' settings; odd while they change */
	_Atomic u32 devices;
	u64 pad0[4];
	_Atomic u32 next_id, pad1;
	u64 pad2[7];
	struct host host[MAX_HOSTS];
	struct process process[MAX_PROCESSES];
	struct device device[MAX_DEVICES];
	struct tally tally[MAX_TALLIES];
};

#ifdef MIRRORED_SIZE
_Static_assert(sizeof(struct mirrored) == MIRRORED_SIZE, "layout.go and shared.h differ");
#endif

/* A handle is a slot's index plus SLOTS times a count of its uses, so a stale one matches nothing. */
struct slot {
	_Alignas(64) _Atomic u32 owner; /* process index + 1 */
	_Atomic u32 handle;             /* 0 until published */
	u32 uses;
};

struct shared_mr {
	struct slot slot;
	u32 pd, access;
	u64 addr, length, iova, offset;
};

struct shared_qp {
	struct slot slot;
	_Atomic u32 state, async_event; /* async_event: 1 if it broke, or 2 + the event to raise */
	u32 type, pd, device, life, rq, recv_cq, has_srq, groups;
	struct ibv_qp_attr attr;
	union ibv_gid group[MAX_GROUPS];
};

struct receive {
	u64 wr_id, sges;
	struct ibv_sge sge[MAX_SGE]; /* the ring keeps only as many as the queue allows */
};

struct shared_rq {
	struct slot slot;
	u32 pd, depth, mask, stride;
	_Alignas(64) _Atomic u32 tail;
	_Alignas(64) lock_t lock;
	_Atomic u32 head;
	ps last_stamp;
};

struct completion {
	u64 wr_id;
	ps due, stamp; /* when a poll may see it; its hardware timestamp */
	u32 qpn, src_qp, byte_len, imm, flags, sq_next;
	u16 slid, pkey_index;
	u8 status, opcode, sl, solicited;
	struct qp *sender; /* set only on send completions, which never leave their process */
};

enum { DISARMED, ARMED, ARMED_SOLICITED };

/* A CQ's inbox: senders put receive completions here, and its owner sorts them by time. */
struct shared_cq {
	struct slot slot;
	u32 mask, channel;
	_Atomic u32 armed, events, unrung, overrun;
	_Alignas(64) lock_t lock;
	_Atomic u32 tail;
	_Alignas(64) _Atomic u32 head;
};

struct fabric {
	struct mirrored m;
	_Alignas(64) u64 epoch;
	u64 tick_cost; /* picoseconds a clock tick, times 2^32 */
	_Atomic u32 slots_seen; /* no table has used a slot beyond this */
	struct shared_mr mr[SLOTS];
	struct shared_qp qp[SLOTS];
	struct shared_rq rq[SLOTS];
	struct shared_cq cq[SLOTS];
	_Alignas(65536) u8 rq_ring[SLOTS][RING_BYTES];
	u8 cq_ring[SLOTS][RING_BYTES];
};

/* Each process's registered memory lies in its own window of the file. */
#define WINDOW_BYTES (1ULL << 48)
