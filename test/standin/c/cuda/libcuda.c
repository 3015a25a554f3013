/*
 * A stand-in libcuda.so.1, for the GPUs in the host's sysfs. Like the real one it wants cuInit first and a
 * context on the calling thread, hands out memory that holds old data, packs small allocations into shared
 * pages, and exports only whole pages. A processor that touches its memory gets SIGSEGV.
 */
#include "../gpu.h"
#include <glob.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED,
	NO_DEVICE = 100, INVALID_DEVICE, INVALID_CONTEXT = 201, NOT_SUPPORTED = 801,
};
enum { MOST_GPUS = 16, MOST_ALLOCATIONS = 64, LARGE_PAGE = 2 << 20, SMALL_ALIGNMENT = 512, OLD_DATA = 0xa5 };

static struct gpu { char bus_id[16]; unsigned long long left; int dma_buf, start_ms; } gpus[MOST_GPUS];
static struct allocation { uint64_t addr, size; struct gpu *gpu; } allocations[MOST_ALLOCATIONS];
static int count = -1, allocated;
static uint64_t next;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread struct gpu *current;

int cuGetErrorName(int result, const char **name)
{
#define NAMED(code) result == code ? "CUDA_ERROR_" #code:
	*name = NAMED(INVALID_VALUE) NAMED(OUT_OF_MEMORY) NAMED(NOT_INITIALIZED) NAMED(NO_DEVICE) NAMED(INVALID_DEVICE)
		NAMED(INVALID_CONTEXT) NAMED(NOT_SUPPORTED) NULL;
	return *name ? SUCCESS : INVALID_VALUE;
}

int cuInit(unsigned flags)
{
	if (flags)
		return INVALID_VALUE;
	if (count > 0)
		return SUCCESS;
	char pattern[4096];
	snprintf(pattern, sizeof pattern, "%s/bus/pci/devices/*/standin_gpu", getenv("STANDIN_SYSFS"));
	glob_t found;
	if (glob(pattern, 0, NULL, &found))
		return NO_DEVICE;
	for (count = 0; count < (int)found.gl_pathc && count < MOST_GPUS; count++) {
		struct gpu *g = &gpus[count];
		FILE *file = fopen(found.gl_pathv[count], "r");
		if (!file || fscanf(file, "%15s %llu %d %d", g->bus_id, &g->left, &g->dma_buf, &g->start_ms) != 4)
			abort();
		fclose(file);
		usleep(g->start_ms * 1000);
	}
	globfree(&found);
	char *window = mmap(NULL, 2 * GPU_WINDOW + LARGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (window == MAP_FAILED)
		abort();
	next = ((uintptr_t)window + LARGE_PAGE - 1) / LARGE_PAGE * LARGE_PAGE;
	standin_set_gpu_window((void *)(uintptr_t)next);
	return SUCCESS;
}

static int check_device(int device) { return count < 0 ? NOT_INITIALIZED : device < 0 || device >= count ? INVALID_DEVICE : SUCCESS; }
static int check_context(void) { return count < 0 ? NOT_INITIALIZED : current ? SUCCESS : INVALID_CONTEXT; }
#define CHECK(call) do { int result = call; if (result) return result; } while (0)

int cuDeviceGetCount(int *n) { return *n = count, count < 0 ? NOT_INITIALIZED : SUCCESS; }
int cuDeviceGet(int *device, int index) { return *device = index, check_device(index); }
int cuDeviceGetName(char *text, int room, int device) { return snprintf(text, room, "Stand-in GPU"), check_device(device); }

int cuDeviceGetPCIBusId(char *text, int room, int device)
{
	CHECK(check_device(device));
	return snprintf(text, room, "%s", gpus[device].bus_id) < room ? SUCCESS : INVALID_VALUE;
}

int cuDeviceGetAttribute(int *value, int which, int device)
{
	enum { DMA_BUF_SUPPORTED = 124 };
	CHECK(check_device(device));
	*value = gpus[device].dma_buf;
	return which == DMA_BUF_SUPPORTED ? SUCCESS : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
	CHECK(check_device(device));
	*context = &gpus[device];
	return SUCCESS;
}

int cuCtxSetCurrent(void *context) { return current = context, count < 0 ? NOT_INITIALIZED : SUCCESS; }
int cuCtxSynchronize(void) { return check_context(); }

static char *bytes_of(uint64_t addr) { return (char *)(uintptr_t)(addr + GPU_WINDOW); }

int cuMemAlloc_v2(uint64_t *addr, size_t size)
{
	CHECK(check_context());
	if (!size)
		return INVALID_VALUE;
	uint64_t lead = size < LARGE_PAGE ? SMALL_ALIGNMENT : 0, taken = (lead + size + LARGE_PAGE - 1) / LARGE_PAGE * LARGE_PAGE;
	pthread_mutex_lock(&lock);
	bool fits = taken <= current->left && allocated < MOST_ALLOCATIONS && !mprotect(bytes_of(next), taken, PROT_READ | PROT_WRITE);
	if (fits) {
		memset(bytes_of(next), OLD_DATA, taken);
		*addr = next + lead;
		allocations[allocated++] = (struct allocation){*addr, size, current};
		next += taken;
		current->left -= taken;
	}
	pthread_mutex_unlock(&lock);
	return fits ? SUCCESS : OUT_OF_MEMORY;
}

static int check_range(uint64_t addr, size_t size)
{
	CHECK(check_context());
	for (const struct allocation *a = allocations; a < allocations + allocated; a++)
		if (addr >= a->addr && size <= a->size && addr - a->addr <= a->size - size)
			return a->gpu == current ? SUCCESS : INVALID_CONTEXT;
	return INVALID_VALUE;
}

int cuMemsetD8_v2(uint64_t addr, unsigned char value, size_t size)
{
	CHECK(check_range(addr, size));
	memset(bytes_of(addr), value, size);
	return SUCCESS;
}

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t size)
{
	CHECK(check_range(from, size));
	memcpy(to, bytes_of(from), size);
	return SUCCESS;
}

int cuPointerSetAttribute(const void *value, int which, uint64_t addr)
{
	enum { SYNC_MEMOPS = 6 };
	return value && which == SYNC_MEMOPS ? check_range(addr, 1) : INVALID_VALUE;
}

int cuMemGetHandleForAddressRange(int *fd, uint64_t addr, size_t size, int type, unsigned long long flags)
{
	enum { AS_DMA_BUF = 1 };
	CHECK(check_range(addr, size));
	if (!current->dma_buf)
		return NOT_SUPPORTED;
	if (type != AS_DMA_BUF || flags || addr % getpagesize() || size % getpagesize())
		return INVALID_VALUE;
	struct dma_buf buffer = {DMA_BUF_MAGIC, addr, size};
	if ((*fd = memfd_create("dma-buf", MFD_CLOEXEC)) < 0 || write(*fd, &buffer, sizeof buffer) != sizeof buffer)
		abort();
	return SUCCESS;
}
