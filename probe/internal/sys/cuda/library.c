//go:build cgo

#include "library.h"

#include <dlfcn.h>
#include <stdio.h>

#define CU_DEFINE(name, symbol, parameters, arguments) \
	static int(*real_##name) parameters;           \
	int cu_##name parameters { return real_##name arguments; }
CU_CALLS(CU_DEFINE)

static int (*real_export)(void *handle, uint64_t addr, size_t size, int type, unsigned long long flags);
static void *context;

const char *cu_load(void)
{
	static char error[512];
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
#define CU_BIND(name, symbol, parameters, arguments) &&(real_##name = dlsym(library, #symbol))
	if (library CU_CALLS(CU_BIND)) {
		real_export = dlsym(library, "cuMemGetHandleForAddressRange");
		return NULL;
	}
	const char *said = dlerror();
	snprintf(error, sizeof error, "%s", said ? said : "unknown error");
	return error;
}

int cu_use(int device) { return cu_retain_context(&context, device); }

int cu_enter(void) { return cu_set_context(context); }

int cu_fetch(void *to, uint64_t from, size_t size)
{
	int result = cu_enter();
	return result ? result : cu_copy_out(to, from, size);
}

int cu_export(int *fd, uint64_t addr, size_t size)
{
	enum { AS_DMA_BUF = 1 };
	return real_export ? real_export(fd, addr, size, AS_DMA_BUF, 0) : CU_NOT_SUPPORTED;
}
