/* A queue in shared memory: a ring of slots and counters that run freely. Job n lies in slot n % depth.
 *
 * The client raises `submitted`, the worker raises `completed`, and the client keeps the third counter,
 * `reaped`, to itself. It submits only while submitted - reaped < depth, so no verdict is overwritten.
 * A client can write anywhere here: the worker keeps its own counters, and validates a copy of each job.
 *
 * Each side spins and yields for RING_PATIENCE and then sleeps on its end of a socket pair, the doorbell.
 *
 * A subscriber has a ring of its own, into which the worker copies the tag, verdict and output of each job
 * of the published queue, under the same numbers. It uses `released`, `completed` and `intact`. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "proto/clock.h"
#include "proto/job.h"

/* About twice what waking an idle core costs. */
#define RING_PATIENCE (50 * MICROSECOND)
/* The start of that time, in which it does not even yield: an answer from another core takes about this. */
#define RING_SPIN MICROSECOND

struct ring {
	/* Released by the client after it wrote the slots. */
	alignas(64) _Atomic uint64_t submitted;
	_Atomic uint64_t opened;   /* the gates among the jobs below this number are open */
	_Atomic uint64_t refused;  /* submissions that met a full ring, for the daemon's status */
	_Atomic uint64_t released; /* a writer is done with the jobs below this */
	_Atomic uint64_t wake_at;  /* a sleeping client need not be woken for a lower `completed` */

	/* Released by the worker after it wrote the verdicts. */
	alignas(64) _Atomic uint64_t completed;
	_Atomic uint64_t intact; /* for a viewer: raised before anything below it is overwritten */

	/* Read often and written seldom. */
	alignas(64) _Atomic uint32_t worker_asleep, client_asleep;
	/* A negative errno once no more jobs are taken; released after `reason`. Jobs taken before may still
	 * complete, until the doorbell reads end-of-file. */
	_Atomic int32_t closed;
	char reason[ERROR_MESSAGE_SIZE];

	struct slot slots[];
};

static inline size_t ring_size(uint32_t depth)
{
	return sizeof(struct ring) + depth * sizeof(struct slot);
}

/* `depth` is a power of two. */
static inline struct slot *ring_slot(struct ring *ring, uint32_t depth, uint64_t number)
{
	return &ring->slots[number & (depth - 1)];
}

/* Starts to take a slot's first line from the other side's cache, for writing. Each side reads the line and
 * then writes it, which would otherwise be two trips between cores, with a fence waiting for the second. */
static inline void slot_claim(const struct slot *slot)
{
#ifdef __x86_64__
	__asm__("prefetchw %0" : : "m"(slot->verdict)); /* the builtin needs -mprfchw to write */
#else
	__builtin_prefetch(slot, 1);
#endif
}

/* Both sides store, fence, then load: either the sleeper's last look sees the new count, or the waker
 * sees the flag. ThreadSanitizer has no fences, and needs none as both accesses are atomic. */
static inline void ring_fence(void)
{
#ifdef __SANITIZE_THREAD__
	__sync_synchronize();
#else
	atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* Asks to be woken. The caller must look at the counters once more before it sleeps. */
static inline void ring_arm(_Atomic uint32_t *asleep)
{
	atomic_store_explicit(asleep, 1, memory_order_relaxed);
	ring_fence();
}

/* After a ring_fence(): whether the other side asked to be woken, which is now up to the caller. */
static inline bool ring_disarm(_Atomic uint32_t *asleep)
{
	return atomic_load_explicit(asleep, memory_order_relaxed) &&
	       atomic_exchange_explicit(asleep, 0, memory_order_relaxed);
}

void bell_ring(int bell);

/* Silences the doorbell. Returns false once the other side has hung up. */
bool bell_drain(int bell);

/* Raises a counter and wakes the side that waits for it. */
static inline void ring_advance(_Atomic uint64_t *counter, uint64_t count, _Atomic uint32_t *asleep, int bell)
{
	atomic_store_explicit(counter, count, memory_order_release);
	ring_fence();
	if (ring_disarm(asleep))
		bell_ring(bell);
}

static inline void ring_complete(struct ring *ring, uint64_t count, int bell)
{
	atomic_store_explicit(&ring->completed, count, memory_order_release);
	ring_fence();
	if (ring->client_asleep && count >= ring->wake_at && ring_disarm(&ring->client_asleep))
		bell_ring(bell);
}

/* The first reason given stands. */
void ring_close(struct ring *ring, const struct error *why);

/* 0 while the ring is open, else the code that it was closed with. */
int ring_closed(struct ring *ring, struct error *why);
