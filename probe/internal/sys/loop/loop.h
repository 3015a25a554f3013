// What every timed loop shares: the clock, the deadline, the cancel flag, the samples and the
// pattern that verify compares. Nothing here allocates or makes a system call.
#ifndef FABRIC_EXPORTER_LOOP_H
#define FABRIC_EXPORTER_LOOP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

// All times are in ticks of loop_now. The Go side owns the memory and converts.
struct loop {
	uint64_t deadline;     // when to give up
	uint64_t silence;      // how long to wait for any sign of life
	uint64_t iterations;   // posting stops after this many; UINT64_MAX sets no bound
	uint64_t duration;     // or after this long
	uint64_t ticks_per_ms;
	uint32_t cancel;       // set from another thread
	uint32_t use_counter;  // ticks are the processor's counter, and not nanoseconds

	uint64_t *samples;     // every round trip until it is full, then a uniform sample of them
	uint64_t capacity, count, sum, min, max;
	uint64_t random;
};

static inline uint64_t loop_counter(void)
{
#if defined(__x86_64__)
	// The fence keeps the read from running ahead of the poll that it is meant to time.
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	uint64_t ticks;
	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks)::"memory");
	return ticks;
#else
	return 0;
#endif
}

static inline uint64_t loop_monotonic(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t loop_now(const struct loop *l)
{
	return l->use_counter ? loop_counter() : loop_monotonic();
}

// loop_stamp is loop_now for the two ends of one round trip, where the fence would add 10 ns. At the start, a reading
// that runs ahead can only make the time longer. At the end, it waits for the mispredicted branch that leaves the polls.
static inline uint64_t loop_stamp(const struct loop *l)
{
#if defined(__x86_64__)
	if (l->use_counter)
		return __builtin_ia32_rdtsc();
#endif
	return loop_now(l);
}

static inline bool loop_cancelled(const struct loop *l)
{
	return __atomic_load_n(&l->cancel, __ATOMIC_RELAXED);
}

// loop_give_up is for a loop that has had nothing to do since `since`. It says whether to stop waiting.
// It never yields: on a busy host that costs a time slice, which the other end then waits for in turn.
static inline bool loop_give_up(const struct loop *l, uint64_t since)
{
	uint64_t now = loop_now(l);
	return loop_cancelled(l) || now >= l->deadline || now - since > l->silence;
}

// loop_warming says whether a warm-up that has done `done` messages in `elapsed` may add `more`.
// It is at least one exchange, and otherwise at most a tenth of the test.
static inline bool loop_warming(const struct loop *l, uint64_t done, uint64_t more, uint64_t elapsed)
{
	if (done == 0)
		return true;
	uint64_t longest = l->duration / 10 < 100 * l->ticks_per_ms ? l->duration / 10 : 100 * l->ticks_per_ms;
	return done + more <= l->iterations / 10 && elapsed + elapsed / done * more <= longest;
}

static inline void loop_sample(struct loop *l, uint64_t ticks)
{
	uint64_t slot = l->count++;
	l->sum += ticks;
	if (ticks < l->min)
		l->min = ticks;
	if (ticks > l->max)
		l->max = ticks;
	if (slot >= l->capacity) { // reservoir sampling
		l->random = l->random * 6364136223846793005u + 1442695040888963407u;
		slot = (l->random >> 16) % l->count;
	}
	if (slot < l->capacity)
		l->samples[slot] = ticks;
}

// The pattern differs with the seed and the place, so that stale, shifted and swapped bytes all show.
// It is little-endian, and part of the peer protocol.
static inline uint64_t loop_word(uint64_t seed, size_t offset)
{
	uint64_t word = (seed * 0x9e3779b97f4a7c15u + offset + 1) * 0xd1342543de82ef95u;
	word ^= word >> 29;
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
	word = __builtin_bswap64(word);
#endif
	return word;
}

static inline void loop_fill(void *buffer, size_t size, uint64_t seed)
{
	size_t at = 0;
	for (; at + 8 <= size; at += 8) {
		uint64_t word = loop_word(seed, at);
		memcpy((char *)buffer + at, &word, 8);
	}
	uint64_t last = loop_word(seed, at);
	memcpy((char *)buffer + at, &last, size - at);
}

static inline bool loop_matches(const void *buffer, size_t size, uint64_t seed)
{
	uint64_t differs = 0;
	size_t at = 0;
	for (; at + 8 <= size; at += 8) {
		uint64_t word;
		memcpy(&word, (const char *)buffer + at, 8);
		differs |= word ^ loop_word(seed, at);
	}
	uint64_t last = loop_word(seed, at);
	return !differs && !memcmp((const char *)buffer + at, &last, size - at);
}

#endif
