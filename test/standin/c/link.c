/* The link: when a message leaves and arrives, and what the set faults do to it. */
#include "standin.h"

enum { PACKET_BYTES = 4096, MILLION = 1000000 };

/* Books a lane and returns when the last byte has passed. */
static ps reserve(struct lane *lane, ps start, ps cost, u32 bytes)
{
	if (!cost)
		return start;
	ps free_at = LOAD(lane->free_at), end;
	do
		end = MAX(free_at, start) + cost;
	while (!atomic_compare_exchange_weak(&lane->free_at, &free_at, end));
	if (bytes > PACKET_BYTES)
		STORE(lane->bulk_until, end);
	else if (LOAD(lane->bulk_until) > start)
		return start + cost; /* adapters take turns by packet, so one packet does not wait for bulk */
	return end;
}

static ps transfer(struct port *from, struct port *to, ps start, u32 bytes, ps *depart)
{
	ps cost = (unsigned __int128)bytes * from->byte_cost >> 16;
	*depart = reserve(&from->out, start, cost, bytes);
	ps arrive = *depart + fabric->m.one_way;
	if (!to)
		return arrive;
	ps received = reserve(&to->in, arrive - cost, (unsigned __int128)bytes * to->byte_cost >> 16, bytes);
	return MAX(arrive, received);
}

static ps static_rate_cost(u8 code, u32 bytes)
{
	static const u32 tenths_of_gbit[25] = {0, 0, 25, 100, 300, 50, 200, 400, 600, 800, 1200, 140, 560,
					       1120, 1680, 250, 1000, 2000, 3000, 280, 500, 4000, 6000, 8000, 12000};
	return code ? bytes * 80000LL / tenths_of_gbit[code] : 0;
}

/* A read or atomic waits until fewer than max_rd_atomic are unanswered. */
static void schedule_fetch(struct qp *qp, struct work *work, ps now)
{
	struct packet *packet = &work->packet;
	const struct shared_qp *peer = FIND(fabric->qp, packet->dest_qp);
	u32 ours = MAX(qp->shared->attr.max_rd_atomic, 1), theirs = peer ? peer->attr.max_dest_rd_atomic : ours;
	work->depart = MAX(MAX(now, qp->last_depart), qp->read_done[(qp->reads - ours) % 256]);
	work->too_many_reads = theirs && theirs < ours && qp->read_done[(qp->reads - theirs) % 256] > work->depart;
	work->done = packet->arrive = MAX(work->depart + fabric->m.one_way, qp->last_arrive);
	if (packet->route.to) {
		ps sent, previous = qp->read_done[(qp->reads - 1) % 256];
		ps done = transfer(packet->route.to, packet->from, packet->arrive, packet->length, &sent);
		ps limited = MAX(packet->arrive + fabric->m.one_way, previous) +
			     static_rate_cost(peer ? peer->attr.ah_attr.static_rate : 0, packet->length);
		work->done = MAX(done, limited);
	}
	qp->read_done[qp->reads++ % 256] = work->done;
}

void schedule(struct qp *qp, struct work *work, ps now)
{
	struct packet *packet = &work->packet;
	if (fetches(work->opcode)) {
		schedule_fetch(qp, work, now);
	} else {
		ps limited = MAX(now, qp->last_depart) + static_rate_cost(packet->path.static_rate, packet->length);
		ps arrive = transfer(packet->from, packet->route.to, now, packet->length, &work->depart);
		work->depart = MAX(work->depart, limited);
		packet->arrive = MAX(arrive, work->depart + fabric->m.one_way);
		if (qp->ibv.qp_type != IBV_QPT_UD)
			packet->arrive = MAX(packet->arrive, qp->last_arrive);
		work->done = qp->ibv.qp_type == IBV_QPT_RC ? packet->arrive + fabric->m.one_way : work->depart;
	}
	qp->last_depart = work->depart;
	qp->last_arrive = packet->arrive;
}

/*
 * Picks one message from each run of a million / ppm, at a scattered place in the run. The share
 * is exact, and it does not fall into step with a sender that rotates over sizes or flows.
 */
static bool picked(u64 n, u64 ppm, u64 salt)
{
	if (!ppm)
		return false;
	u64 run = n * ppm / MILLION;
	u64 first = howmany(run * MILLION, ppm), end = howmany((run + 1) * MILLION, ppm);
	u64 hash = (run + salt) * 0x9e3779b97f4a7c15;
	hash = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9;
	return n == first + (hash >> 32) % (end - first);
}

static bool applies_to(const struct faults *faults, const struct port *sender)
{
	bool listed = !faults->only_from[0];
	for (size_t i = 0; sender && i < sizeof(faults->only_from) / sizeof(u16) && faults->only_from[i]; i++)
		listed |= faults->only_from[i] == sender->lid;
	return listed;
}

static void judge_lane(struct verdict *verdict, struct lane *lane, const struct packet *packet, u32 bytes, bool is_ack,
		       u64 salt)
{
	const struct faults *faults = &lane->faults;
	if (verdict->drop || !__atomic_load_n(&faults->active, __ATOMIC_ACQUIRE))
		return;
	u64 n = is_ack ? lane->seen : lane->seen++;
	if (n < faults->skip)
		return;
	n -= faults->skip;
	verdict->drop = faults->drop_all || (faults->drop_over && bytes > faults->drop_over) ||
			(faults->drop_label && faults->drop_label == packet->label) ||
			(faults->drop_qp && faults->drop_qp == packet->src_qp) ||
			(faults->drop_udp_port && faults->drop_udp_port == packet->udp_port) ||
			(faults->drop_not_ect && packet->not_ect) ||
			(!is_ack && picked(n, faults->drop_ppm, salt));
	lane->dropped += verdict->drop;
	verdict->delay += faults->delay;
	if (is_ack)
		return;
	verdict->duplicate |= picked(n, faults->duplicate_ppm, salt + 1000003);
	if (picked(n, faults->late_ppm, salt + 2000003))
		verdict->delay += faults->late_by;
	if (picked(n, faults->corrupt_ppm, salt + 3000017))
		verdict->corrupt = true, verdict->corrupt_at = faults->corrupt_at;
}

/* Either port may be NULL. bytes is the payload of the message's largest packet. */
void judge(struct verdict *verdict, struct port *from, struct port *to, const struct packet *packet, u32 bytes,
	   bool is_ack)
{
	*verdict = (struct verdict){0};
	if (from)
		judge_lane(verdict, &from->out, packet, bytes, is_ack, 1);
	if (!to)
		return;
	if (applies_to(&to->in.faults, from))
		judge_lane(verdict, &to->in, packet, bytes, is_ack, 5000011);
	verdict->drop |= bytes > mtu_bytes(to->mtu);
	if (to->in.faults.active && to->in.seen > to->in.faults.skip) {
		verdict->status = to->in.faults.status;
		verdict->hold = to->in.faults.hold;
	}
}
