/*
 * Protection domains and memory regions. Registering moves the pages into the fabric's file, at
 * the same address, so that a peer can map them. The last deregistration moves them back.
 */
#include "standin.h"
#include <stdio.h>
#include <sys/mman.h>

#undef ibv_reg_mr

struct region {
	struct region *next;
	u8 *start;
	size_t length;
	u64 offset;
	u32 users;
};

struct mr { struct ibv_mr ibv; struct object object; struct shared_mr *shared; struct region *region; };

static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static struct region *regions;

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct pd *pd = gate(__func__, context) ? NULL : calloc(1, sizeof(*pd));
	if (!pd)
		return NULL;
	adopt(&pd->object, pd, PD, context_of(context));
	pd->ibv = (struct ibv_pd){.context = context, .handle = pd->object.id};
	enlist(&pd->object);
	return &pd->ibv;
}

int ibv_dealloc_pd(struct ibv_pd *ibv)
{
	struct pd *pd = (struct pd *)ibv;
	if (gate(__func__, NULL))
		return errno;
	if (pd->object.users)
		return refuse(__func__, EBUSY, "the protection domain still has objects");
	disown(&pd->object);
	free(pd);
	return 0;
}

/* A program may unmap registered memory. Only a mapping of a file refuses this advice with EINVAL. */
static bool still_mapped(const struct region *region)
{
	if (madvise(region->start, getpagesize(), MADV_WIPEONFORK))
		return errno == EINVAL;
	madvise(region->start, getpagesize(), MADV_KEEPONFORK);
	return false;
}

static struct region *share(u8 *start, size_t length)
{
	for (struct region *r = regions; r; r = r->next) {
		if (start >= r->start + r->length || start + length <= r->start || !still_mapped(r))
			continue;
		if (start < r->start || start + length > r->start + r->length)
			return refuse_null("ibv_reg_mr", EINVAL, "the stand-in cannot register pages that straddle another region");
		r->users++;
		return r;
	}
	struct region *region = malloc(sizeof(*region));
	if (!region)
		return NULL;
	/* Offsets are not reused, so a sender that was stopped in mid-copy harms no later region. */
	u64 offset = self_owner * WINDOW_BYTES + atomic_fetch_add(&self->next_offset, length) % (WINDOW_BYTES / 2);
	if (!file_write(start, length, offset) ||
	    mmap(start, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, fabric_fd, offset) == MAP_FAILED) {
		discard(offset, length);
		free(region);
		return refuse_null("ibv_reg_mr", EFAULT, "the memory is not mapped");
	}
	*region = (struct region){regions, start, length, offset, 1};
	return regions = region;
}

static void unshare_region(struct region *region)
{
	if (--region->users)
		return;
	bool ours = still_mapped(region), newer = true;
	for (struct region **at = &regions; newer;) {
		struct region *r = *at;
		if (r == region)
			*at = r->next, newer = false;
		else if (at = &r->next, r->start < region->start + region->length && region->start < r->start + r->length)
			ours = false;
	}
	if (ours) {
		void *copy = mmap(NULL, region->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
		if (copy == MAP_FAILED)
			abort();
		file_read(copy, region->length, region->offset);
		if (mremap(copy, region->length, region->length, MREMAP_MAYMOVE | MREMAP_FIXED, region->start) == MAP_FAILED)
			abort();
	}
	discard(region->offset, region->length);
	free(region);
}

u64 gpu_window;

void standin_set_gpu_window(void *start) { gpu_window = (uintptr_t)start; }

/* gpu says how a GPU's memory is reached, and is empty for the host's. */
static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, u64 iova, unsigned access, const char *gpu)
{
	u8 *bytes = by_dma((uintptr_t)addr);
	const char *call = "ibv_reg_mr";
	if (gate(call, pd->context))
		return NULL;
	if (!length)
		return refuse_null(call, EINVAL, "the region is empty");
	if (access & ~(IBV_ACCESS_OPTIONAL_RANGE | 0x1f))
		return refuse_null(call, EOPNOTSUPP, "unknown access flags");
	if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) && !(access & IBV_ACCESS_LOCAL_WRITE))
		return refuse_null(call, EINVAL, "remote write and atomic access need local write access");
	u64 limit = host->max_registration;
	if (length > (limit ? limit : 1ULL << 40))
		return refuse_null(call, ENOMEM, "the region is over the registration limit");

	struct mr *mr = calloc(1, sizeof(*mr));
	if (!mr || !(mr->shared = CLAIM(fabric->mr)))
		return free(mr), refuse_null(call, ENOMEM, "out of memory regions");
	uintptr_t page = getpagesize(), lead = (uintptr_t)addr % page;
	pthread_mutex_lock(&regions_lock);
	mr->region = share(bytes - lead, roundup(lead + length, page));
	pthread_mutex_unlock(&regions_lock);
	if (!mr->region)
		return release_slot(&mr->shared->slot), free(mr), NULL;

	struct shared_mr *shared = mr->shared;
	u32 key = next_handle(&shared->slot, shared - fabric->mr);
	shared->pd = pd->handle;
	shared->access = access;
	shared->addr = (uintptr_t)addr;
	shared->length = length;
	shared->iova = iova;
	shared->offset = mr->region->offset + (bytes - mr->region->start);
	STORE(shared->slot.handle, key);
	mr->ibv = (struct ibv_mr){pd->context, pd, addr, length, key, key, key};
	((struct pd *)pd)->object.users++;
	adopt(&mr->object, mr, MR, context_of(pd->context));
	record("MR", &mr->object, "\"PD\":%u,\"Size\":%zu,\"Access\":%u,\"Key\":%u,\"GPU\":\"%s\",\"Dirty\":%s", pd->handle, length, access, key,
	       gpu, *gpu && (bytes[0] || bytes[length - 1]) ? "true" : "false");
	enlist(&mr->object);
	return &mr->ibv;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, u64 iova, unsigned rights)
{
	if (!on_gpu((uintptr_t)addr))
		return reg_mr(pd, addr, length, iova, rights, "");
	char module[4096];
	snprintf(module, sizeof module, "%s/module/nvidia_peermem", getenv("STANDIN_SYSFS"));
	if (access(module, F_OK))
		return refuse_null("ibv_reg_mr", EFAULT, "a GPU's memory needs nvidia-peermem");
	return reg_mr(pd, addr, length, iova, rights, "peermem");
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, u64 offset, size_t length, u64 iova, int fd, int access)
{
	struct dma_buf buffer;
	if (pread(fd, &buffer, sizeof buffer, 0) != sizeof buffer || buffer.magic != DMA_BUF_MAGIC)
		return refuse_null(__func__, EBADF, "the descriptor is no dma-buf");
	if (offset > buffer.size || length > buffer.size - offset)
		return refuse_null(__func__, EINVAL, "the range is outside the dma-buf");
	if (iova != buffer.addr + offset)
		return refuse_null(__func__, EINVAL, "the stand-in wants the GPU's own address as iova");
	return reg_mr(pd, (void *)(uintptr_t)iova, length, iova, access, "dmabuf");
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *ibv)
{
	struct mr *mr = (struct mr *)ibv;
	if (gate(__func__, NULL))
		return errno;
	release_slot(&mr->shared->slot);
	disown(&mr->object); /* also waits until the engine is out of this memory */
	pthread_mutex_lock(&regions_lock);
	unshare_region(mr->region);
	pthread_mutex_unlock(&regions_lock);
	((struct pd *)ibv->pd)->object.users--;
	free(mr);
	return 0;
}

/* The region that key names, if it is in pd, allows access and holds the range. */
struct shared_mr *find_mr(u32 key, u32 pd, u64 addr, u64 length, u32 access, bool remote)
{
	struct shared_mr *mr = FIND(fabric->mr, key);
	if (!mr || mr->pd != pd || (mr->access & access) != access)
		return NULL;
	u64 at = addr - (remote ? mr->iova : mr->addr);
	return at <= mr->length && length <= mr->length - at ? mr : NULL;
}

static void unmap(struct mapping *mapping)
{
	uintptr_t lead = (uintptr_t)mapping->base % getpagesize();
	if (mapping->key)
		munmap(mapping->base - lead, lead + mapping->length);
	mapping->key = 0;
}

/* The first byte of a peer's region in this process, or NULL if the region has just gone. */
u8 *map_mr(struct mappings *mappings, const struct shared_mr *mr, u32 key)
{
	enum { ENTRIES = sizeof(mappings->entry) / sizeof(*mappings->entry) };
	u64 offset = mr->offset, length = mr->length;
	atomic_thread_fence(memory_order_acquire);
	if (LOAD(mr->slot.handle) != key)
		return NULL;
	for (struct mapping *m = mappings->entry; m < mappings->entry + ENTRIES; m++)
		if (m->key == key && m->offset == offset)
			return m->base;
	struct mapping *mapping = &mappings->entry[mappings->next++ % ENTRIES];
	unmap(mapping);
	u64 lead = offset % getpagesize();
	u8 *base = mmap(NULL, lead + length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fabric_fd, offset - lead);
	if (base == MAP_FAILED)
		return NULL;
	*mapping = (struct mapping){key, base + lead, length, offset};
	return mapping->base;
}

void unmap_all(struct mappings *mappings)
{
	for (size_t i = 0; i < sizeof(mappings->entry) / sizeof(*mappings->entry); i++)
		unmap(&mappings->entry[i]);
}
