/* Joining the fabric: its file, its clock, its locks and its slots. */
#include "standin.h"
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

struct fabric *fabric;
struct process *self;
struct host *host;
u32 self_owner;
int fabric_fd = -1;
pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;

/* Raw system calls, because whole pages are copied and a sanitizer would object to their slack. */
void file_read(void *to, size_t length, u64 offset)
{
	for (long n; length && (n = syscall(SYS_pread64, fabric_fd, to, length, offset)) > 0; length -= n)
		to = (u8 *)to + n, offset += n;
}

bool file_write(const void *from, size_t length, u64 offset)
{
	for (long n; length && (n = syscall(SYS_pwrite64, fabric_fd, from, length, offset)) > 0; length -= n)
		from = (const u8 *)from + n, offset += n;
	return !length;
}

void discard(u64 offset, u64 length)
{
	fallocate(fabric_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
}

static bool stopped(u32 pid)
{
	char text[256] = "";
	snprintf(text, sizeof(text), "/proc/%u/stat", pid);
	int fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	ssize_t n = read(fd, text, sizeof(text) - 1);
	close(fd);
	text[MAX(n, 0)] = 0;
	const char *name_end = strrchr(text, ')');
	return name_end && name_end[1] && name_end[2] == 'T';
}

/* An adapter never waits for a remote process, so a dead or stopped holder loses the lock. */
__attribute__((noinline)) void lock_slowly(lock_t *lock)
{
	for (u64 tries = 0;; tries++) {
		u32 holder = LOAD(*lock);
		if (!holder && try_lock(lock))
			return;
		if (!holder || tries < 4000)
			continue;
		if (holder != self_owner &&
		    (!alive(holder) || (tries % 64 == 63 && stopped(fabric->m.process[holder - 1].pid))) &&
		    atomic_compare_exchange_strong(lock, &holder, self_owner))
			return;
		usleep(20);
	}
}

void release_slot(struct slot *slot)
{
	STORE(slot->handle, 0);
	STORE(slot->owner, 0);
}

static void release_owned(struct slot *first, size_t stride, u32 owner)
{
	for (u32 i = 0; i < LOAD(fabric->slots_seen); i++) {
		struct slot *slot = (struct slot *)((u8 *)first + i * stride);
		if (LOAD(slot->owner) == owner)
			release_slot(slot);
	}
}

/* Frees what dead processes left. The caller holds the fabric's file lock. */
static void reap(void)
{
	for (u32 owner = 1; owner <= MAX_PROCESSES; owner++) {
		struct process *process = &fabric->m.process[owner - 1];
		if (!process->used || alive(owner))
			continue;
		/* Its index will be reused, and the new process must not seem to hold its locks. */
		for (u32 i = 0; i < LOAD(fabric->slots_seen); i++) {
			atomic_compare_exchange_strong(&fabric->rq[i].lock, &(u32){owner}, 0);
			atomic_compare_exchange_strong(&fabric->cq[i].lock, &(u32){owner}, 0);
		}
		release_owned(&fabric->qp[0].slot, sizeof(fabric->qp[0]), owner);
		release_owned(&fabric->mr[0].slot, sizeof(fabric->mr[0]), owner);
		release_owned(&fabric->rq[0].slot, sizeof(fabric->rq[0]), owner);
		release_owned(&fabric->cq[0].slot, sizeof(fabric->cq[0]), owner);
		discard(owner * WINDOW_BYTES, WINDOW_BYTES);
		process->used = 0;
	}
}

static pthread_mutex_t joining = PTHREAD_MUTEX_INITIALIZER;

static void lock_file(void)
{
	while (lockf(fabric_fd, F_LOCK, 1) && errno == EINTR) {}
}

static void unlock_file(void)
{
	if (lockf(fabric_fd, F_ULOCK, 1))
		abort();
}

struct slot *claim_slot(struct slot *first, size_t stride)
{
	for (int pass = 0; pass < 2; pass++) {
		for (u32 i = 0; i < SLOTS; i++) {
			struct slot *slot = (struct slot *)((u8 *)first + i * stride);
			if (LOAD(slot->owner))
				continue;
			for (u32 seen = LOAD(fabric->slots_seen); seen <= i;)
				atomic_compare_exchange_strong(&fabric->slots_seen, &seen, i + 1);
			if (try_lock(&slot->owner))
				return slot;
		}
		pthread_mutex_lock(&joining);
		lock_file();
		reap();
		unlock_file();
		pthread_mutex_unlock(&joining);
	}
	return NULL;
}

/* Handles fit a QP number's 24 bits, and are never 0, 1 or the multicast number. */
u32 next_handle(struct slot *slot, u32 index)
{
	return (slot->uses++ % 4094 + 1) * SLOTS + index;
}

/* Reads both clocks at one instant: the tightest of many tries. */
static void sample_clocks(u64 *tick, u64 *ns)
{
	u64 best = UINT64_MAX;
	for (int i = 0; i < 100; i++) {
		struct timespec t;
		u64 before = ticks();
		clock_gettime(CLOCK_MONOTONIC, &t);
		u64 gap = ticks() - before;
		if (gap < best)
			best = gap, *tick = before + gap / 2, *ns = t.tv_sec * 1000000000ULL + t.tv_nsec;
	}
}

static void calibrate(void)
{
	u64 tick0 = 0, ns0 = 0, tick1 = 0, ns1 = 0;
	fabric->epoch = ticks();
	if (!fabric->m.tsc_is_stable) {
		fabric->tick_cost = 1000ULL << 32;
		return;
	}
	sample_clocks(&tick0, &ns0);
	usleep(3000);
	sample_clocks(&tick1, &ns1);
	/* The measurement is good to about 20 ns. Erring slow by that keeps every delay a lower bound. */
	fabric->tick_cost = ((unsigned __int128)(ns1 - ns0 - 20) * 1000 << 32) / (tick1 - tick0);
}

static int take_process_slot(void)
{
	if (!fabric->tick_cost)
		calibrate();
	reap();
	for (u32 i = 0; i < MAX_PROCESSES; i++) {
		struct process *process = &fabric->m.process[i];
		if (process->used)
			continue;
		memset(process->live, 0, sizeof(process->live));
		process->pid = getpid();
		process->host = host - fabric->m.host;
		process->used = 1;
		self = process;
		self_owner = i + 1;
		int error = start_engine();
		if (error)
			self = NULL;
		return error;
	}
	return EAGAIN;
}

static int join(void)
{
	const char *path = getenv("STANDIN_FABRIC"), *index = getenv("STANDIN_HOST");
	if (!path || !index || (u32)atoi(index) >= MAX_HOSTS)
		return ENOSYS;
	if (fabric_fd < 0 && (fabric_fd = open(path, O_RDWR | O_CLOEXEC)) < 0)
		return errno;
	if (!fabric) {
		/* The struct's alignment is over a page's, which is all that mmap promises. */
		const uintptr_t align = _Alignof(struct fabric);
		void *base = mmap(NULL, sizeof(*fabric) + align, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (base != MAP_FAILED)
			base = mmap((void *)(((uintptr_t)base + align - 1) & -align), sizeof(*fabric), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_NORESERVE | MAP_FIXED, fabric_fd, 0);
		if (base == MAP_FAILED)
			return errno;
		madvise(base, sizeof(*fabric), MADV_DONTDUMP);
		fabric = base;
	}
	host = &fabric->m.host[atoi(index)];
	lock_file();
	int error = take_process_slot();
	unlock_file();
	return error;
}

int attach(void)
{
	pthread_mutex_lock(&joining);
	int error = self ? 0 : join();
	pthread_mutex_unlock(&joining);
	return error;
}
