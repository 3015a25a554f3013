//go:build cgo

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "library.h"

static struct {
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_dupinfo) *dupinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
} calls;

// The versions are those of release 1.9, the first with traffic classes. Later releases keep them,
// and only add to the ends of their structures.
char *lf_load(void)
{
	// It is never closed: its providers leave threads and exit handlers behind.
	void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
	if (library &&
	    (calls.getinfo = dlvsym(library, "fi_getinfo", "FABRIC_1.3")) &&
	    (calls.dupinfo = dlvsym(library, "fi_dupinfo", "FABRIC_1.3")) &&
	    (calls.freeinfo = dlvsym(library, "fi_freeinfo", "FABRIC_1.3")) &&
	    (calls.fabric = dlvsym(library, "fi_fabric", "FABRIC_1.1")) &&
	    (calls.strerror = dlvsym(library, "fi_strerror", "FABRIC_1.0")))
		return NULL;
	const char *why = dlerror();
	return strdup(why ? why : "a symbol is missing");
}

int lf_getinfo(const char *node, const struct fi_info *hints, struct fi_info **found)
{
	return calls.getinfo(FI_VERSION(1, 9), node, node ? "0" : NULL, node ? FI_SOURCE | FI_NUMERICHOST : 0, hints, found);
}

struct fi_info *lf_dupinfo(const struct fi_info *info) { return calls.dupinfo(info); }

void lf_freeinfo(struct fi_info *info)
{
	if (info)
		calls.freeinfo(info);
}

int lf_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric) { return calls.fabric(attr, fabric, NULL); }

const char *lf_strerror(int code) { return calls.strerror(code); }

struct ibv_device **lf_verbs_devices(int *count)
{
	// RTLD_NEXT finds one that is preloaded, and not one that came with libfabric.
	__typeof__(lf_verbs_devices) *list = dlvsym(RTLD_NEXT, "ibv_get_device_list", "IBVERBS_1.1");
	void *library = list ? NULL : dlopen("libibverbs.so.1", RTLD_NOW);
	if (library)
		list = dlvsym(library, "ibv_get_device_list", "IBVERBS_1.1");
	return list ? list(count) : NULL;
}

// Only the first of overlapping callers saves: a later one could take a provider's handler for Go's.
static struct {
	pthread_mutex_t lock;
	int callers;
	struct sigaction saved[NSIG];
} signals = {.lock = PTHREAD_MUTEX_INITIALIZER};

void lf_save_signals(void)
{
	pthread_mutex_lock(&signals.lock);
	if (signals.callers++ == 0)
		for (int number = 1; number < NSIG; number++)
			sigaction(number, NULL, &signals.saved[number]);
	pthread_mutex_unlock(&signals.lock);
}

void lf_restore_signals(void)
{
	pthread_mutex_lock(&signals.lock);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction now, *was = &signals.saved[number];
		if (sigaction(number, NULL, &now) == 0 && (now.sa_handler != was->sa_handler || now.sa_flags != was->sa_flags))
			sigaction(number, was, NULL);
	}
	signals.callers--;
	pthread_mutex_unlock(&signals.lock);
}
