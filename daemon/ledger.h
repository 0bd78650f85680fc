/* Memory that the supervisor shares with the workers and with no client. It outlives a worker, and holds
 * what each queue has committed and what `gpuctl status` shows, so that status never asks a worker. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

enum { MAX_DEVICES = 32, MAX_QUEUES = 4096 };

/* Latencies are counted in 8 buckets per doubling, up to 2^40 ns. */
enum { LATENCY_STEP_BITS = 3, LATENCY_BUCKETS = 38 << LATENCY_STEP_BITS };

/* One second of a queue's work. */
struct ledger_window {
	_Atomic uint64_t second, jobs, bytes;
	_Atomic uint32_t latency[LATENCY_BUCKETS];
};

/* Written by the queue's worker alone, except for `watched`. */
struct ledger_queue {
	alignas(64) _Atomic uint64_t committed; /* released after the verdicts */
	_Atomic uint32_t ended;                 /* released after the last change of `committed` */
	_Atomic uint32_t watched;               /* a sleeping queue waits for this one: nudge the workers */
	_Atomic uint64_t errors;
	struct ledger_window windows[2]; /* the two latest seconds with work in them */
};

struct ledger {
	struct ledger_queue queues[MAX_QUEUES];
};

/* For a figure with one writer, whose readers need no order. */
#define ledger_get(figure) atomic_load_explicit(&(figure), memory_order_relaxed)
#define ledger_set(figure, value) atomic_store_explicit(&(figure), (value), memory_order_relaxed)
#define ledger_add(figure, amount) ledger_set(figure, ledger_get(figure) + (amount))

static inline unsigned latency_bucket(uint64_t ns)
{
	if (ns < 1U << LATENCY_STEP_BITS)
		return (unsigned)ns;
	unsigned shift = 63 - (unsigned)__builtin_clzll(ns) - LATENCY_STEP_BITS;
	unsigned bucket = (shift << LATENCY_STEP_BITS) + (unsigned)(ns >> shift);
	return bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1;
}

static inline uint64_t latency_bucket_middle(unsigned bucket)
{
	if (bucket < 1U << LATENCY_STEP_BITS)
		return bucket;
	unsigned shift = (bucket >> LATENCY_STEP_BITS) - 1;
	uint64_t steps = bucket - (shift << LATENCY_STEP_BITS);
	return (steps << shift) + (UINT64_C(1) << shift) / 2;
}
