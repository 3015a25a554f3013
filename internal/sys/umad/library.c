//go:build cgo

#include "library.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAD_SIZE = 256, RETRIES = 1 };
static const uint32_t general_services_qkey = 0x80010000;

// As <infiniband/umad.h> declares them, which a build then does not need.
static struct {
	int (*init)(void);
	int (*open_port)(const char *, int);
	int (*close_port)(int);
	int (*register_agent)(int, int, int, uint8_t, long *);
	size_t (*size)(void);
	int (*set_addr)(void *, int, int, int, int);
	int (*send)(int, int, void *, int, int, int);
	int (*recv)(int, void *, int *, int);
	int (*status)(void *);
} umad;

static bool loaded;

bool fe_umad_load(char *why, size_t room)
{
	if (loaded)
		return true;
	void *library = dlopen("libibumad.so.3", RTLD_NOW);
	loaded = library && (umad.init = dlsym(library, "umad_init")) && (umad.open_port = dlsym(library, "umad_open_port")) &&
		 (umad.close_port = dlsym(library, "umad_close_port")) && (umad.register_agent = dlsym(library, "umad_register")) &&
		 (umad.size = dlsym(library, "umad_size")) && (umad.set_addr = dlsym(library, "umad_set_addr")) &&
		 (umad.send = dlsym(library, "umad_send")) && (umad.recv = dlsym(library, "umad_recv")) &&
		 (umad.status = dlsym(library, "umad_status"));
	if (loaded)
		umad.init();
	else
		snprintf(why, room, "%s", dlerror());
	return loaded;
}

int fe_umad_open(const char *device, int port) { return umad.open_port(device, port); }

// With no methods named, the agent receives only the answers to its own queries.
int fe_umad_register(int port_id, int class, int version, bool segmented)
{
	return umad.register_agent(port_id, class, version, segmented, NULL);
}

void fe_umad_close(int port_id) { umad.close_port(port_id); }

static bool make_room(struct fe_umad_answer *answer)
{
	free(answer->packet);
	answer->packet = calloc(1, umad.size() + answer->length);
	if (answer->packet)
		answer->mad = answer->packet + umad.size();
	return answer->packet;
}

static int exchange(int port_id, int agent, struct fe_umad_answer *answer, int timeout_ms)
{
	int result = umad.send(port_id, agent, answer->packet, MAD_SIZE, timeout_ms, RETRIES);
	if (result < 0)
		return -result;
	// The kernel hands back a query that went unanswered, so this wait ends before its own limit.
	result = umad.recv(port_id, answer->packet, &answer->length, (RETRIES + 2) * timeout_ms);
	if (result == -ENOSPC) { // the answer stays queued, and length says how long it is
		if (!make_room(answer))
			return ENOMEM;
		result = umad.recv(port_id, answer->packet, &answer->length, timeout_ms);
	}
	return result < 0 ? -result : umad.status(answer->packet);
}

int fe_umad_exchange(int port_id, int agent, int lid, bool subnet_management, const uint8_t *mad, int timeout_ms,
		     struct fe_umad_answer *answer)
{
	*answer = (struct fe_umad_answer){.length = MAD_SIZE};
	if (!make_room(answer))
		return ENOMEM;
	memcpy(answer->mad, mad, MAD_SIZE);
	umad.set_addr(answer->packet, lid, subnet_management ? 0 : 1, 0, subnet_management ? 0 : (int)general_services_qkey);

	// The library takes a wait that a signal has interrupted for a failure.
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	int error = exchange(port_id, agent, answer, timeout_ms);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}
