/*
 * A libibumad that joins segments as the kernel does, which ibsim cannot: a long answer is refused with ENOSPC, and stays queued.
 * Its subnet is two switches of 40 hosts each, joined at port 41. Switch S has LID S+1, and its host P has LID 100*(S+1)+P.
 * It answers only for whole tables, and no counter.
 */
#include <errno.h>
#include <stdint.h>
#include <string.h>

enum { HEADER = 64, HOSTS = 40, UPLINK = 41, DATA = 56 };

static uint8_t answer[1 << 16];
static int length;

static uint8_t *record(int stride, int lid)
{
	uint8_t *r = answer + length;
	answer[45] = stride / 8;
	length += stride;
	r[0] = lid >> 8, r[1] = lid;
	return r;
}

static void node(int lid, int type)
{
	uint8_t *r = record(112, lid);
	r[6] = type, r[7] = type == 2 ? UPLINK : 1, r[23] = r[31] = lid;
	strcpy((char *)r + 44, lid == 1 ? "MF0;left:MQM9700/U1" : "Quantum-2 Mellanox Technologies");
}

static void cable(int from, int from_port, int to, int to_port)
{
	uint8_t *r = record(8, from);
	r[2] = from_port, r[3] = to_port, r[5] = to;
}

int umad_send(int port, int agent, void *packet, int size, int timeout, int retries)
{
	const uint8_t *query = (uint8_t *)packet + HEADER;
	int attribute = query[17], narrowed = query[55], lid = query[57];
	if (query[1] != 3 || query[2] != 2 || query[3] != 0x12 || narrowed != (attribute == 0x15) || agent != 1)
		return -EINVAL;
	memset(answer, 0, sizeof(answer));
	memcpy(answer, query, 24);
	answer[3] |= 0x80, length = DATA;
	for (int s = 1; s <= 2 && attribute != 0x15; s++) {
		attribute == 0x11 ? node(s, 2) : cable(s, UPLINK, 3 - s, UPLINK);
		for (int p = 1; p <= HOSTS; p++)
			attribute == 0x11 ? node(100 * s + p, 1) : cable(s, p, 100 * s + p, 1);
	}
	for (int block = 0; block < 4 && attribute == 0x15; block++) {
		uint8_t *r = record(72, lid);
		r[3] = block;
		for (int i = 0, to = 64 * block; i < 64; i++, to++)
			r[8 + i] = to / 100 == lid ? to % 100 : UPLINK;
	}
	return 0;
}

int umad_recv(int port, void *packet, int *room, int timeout)
{
	int fits = *room >= length;
	if (fits)
		memcpy((uint8_t *)packet + HEADER, answer, length);
	*room = length;
	return fits ? 0 : -ENOSPC;
}

/* The agent's number says whether it was registered for segments. */
int umad_register(int port, int class, int version, uint8_t segments, long *methods) { return segments; }

size_t umad_size(void) { return HEADER; }
int umad_init(void) { return 0; }
int umad_open_port(const char *device, int number) { return 0; }
int umad_close_port(int port) { return 0; }
int umad_set_addr(void *packet, int lid, int qp, int level, int key) { return 0; }
int umad_status(void *packet) { return 0; }
