/* Memory that the supervisor shares with the workers and with no client. It outlives a worker, and holds
 * what each queue has committed and what `gpuctl status` shows, so that status never asks a worker. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "proto/error.h"
#include "proto/protocol.h"

enum { MAX_DEVICES = PROTOCOL_MAX_DEVICES, MAX_QUEUES = 4096 };

#define CUT_OFF_MESSAGE "this client was cut off, as its jobs kept making the device fail (--max-faults)"

/* Latencies are counted in 8 buckets per doubling, up to 2^40 ns. */
enum { LATENCY_STEP_BITS = 3, LATENCY_BUCKETS = 38 << LATENCY_STEP_BITS };

/* One second of a queue's work. */
struct ledger_window {
	_Atomic uint64_t second, jobs, bytes;
	_Atomic uint32_t latency[LATENCY_BUCKETS];
};

/* Written by the queue's worker, except where it says otherwise. */
struct ledger_queue {
	alignas(64) _Atomic uint64_t committed; /* released after the verdicts */
	_Atomic uint32_t ended;                 /* released after the last change of `committed` */
	_Atomic uint32_t watched;               /* a sleeping queue waits for this one: nudge the workers */
	_Atomic uint64_t errors;
	struct ledger_window windows[2]; /* the two latest seconds with work in them */

	_Atomic uint64_t started; /* the jobs below this may have run in part */
	/* Set by the supervisor between two workers. */
	_Atomic uint64_t suspects; /* the jobs below this run alone */
	_Atomic uint64_t blamed;   /* one more than the number of a job that fails with `blame` */
	struct error blame;
	unsigned faults;
	bool cut_off;
};

struct ledger_device {
	alignas(64) _Atomic uint64_t busy_since; /* when the oldest running task got the device; 0 if idle */
	_Atomic uint32_t unwatched;              /* the supervisor has no timer: send CONTROL_BUSY */
	_Atomic uint64_t progress;               /* rises as tasks finish */
	/* The suspect that is running alone: its queue's entry plus 1, or 0. */
	_Atomic uint32_t suspect_entry;
	_Atomic uint64_t suspect_job;
	_Atomic uint64_t traced_until; /* set by the supervisor */
};

enum { TRACE_RECORDS = 1 << 15 };
enum { TRACE_COPY = -1, TRACE_FILL = -2, TRACE_SAVE = -3 };

/* A finished task. `tag` and `submitted_ns` are those of its first job. */
struct trace_record {
	int32_t what; /* a kernel's number, or one of the above */
	uint32_t lane, jobs;
	uint64_t client, queue, tag, bytes;
	uint64_t submitted_ns, started_ns, finished_ns;
	uint64_t device_ns, upload_ns, download_ns;
};

struct ledger_trace {
	_Atomic uint64_t count; /* raised after the record is written */
	struct trace_record records[TRACE_RECORDS];
};

struct ledger {
	struct ledger_device devices[MAX_DEVICES];
	struct ledger_queue queues[MAX_QUEUES];
	struct ledger_trace traces[MAX_DEVICES];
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
