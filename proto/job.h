/* A job and its verdict, as they lie in a slot of a ring. */
#pragma once

#include <assert.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/error.h"

enum { JOB_MAX_ARGS = 24, JOB_MAX_RANK = 5, JOB_MAX_ITEM = 256, JOB_MAX_RESULTS = 4 };

enum job_op {
	JOB_NOP,
	JOB_COPY,
	JOB_FILL,
	JOB_KERNEL,
	JOB_WAIT,
	JOB_GATE,      /* passes once the ring's `opened` is above this job's number */
	JOB_MALFORMED, /* JSON that did not decode; it takes a slot so that it fails in order */
	JOB_OP_COUNT,
};

struct job_side {
	uint64_t handle, offset;
	uint64_t pitch[JOB_MAX_RANK]; /* bytes */
};

/* A copy or a fill. Axes are listed slowest first; rank 0 is a single item. */
struct job_box {
	uint32_t item_size, rank;
	uint64_t shape[JOB_MAX_RANK];
	struct job_side to;
	union {
		struct job_side from;
		unsigned char item[JOB_MAX_ITEM];
	};
};

/* From a box's first byte to past its last: 0 if it is empty, and UINT64_MAX, which no memory has, on
 * overflow. */
static inline uint64_t box_span(uint32_t item_size, uint32_t rank, const uint64_t *shape,
				const uint64_t *pitch)
{
	uint64_t bytes = item_size;
	for (uint32_t axis = 0; axis < rank; axis++) {
		uint64_t reach;
		if (shape[axis] == 0)
			return 0;
		if (__builtin_mul_overflow(shape[axis] - 1, pitch[axis], &reach) ||
		    __builtin_add_overflow(bytes, reach, &bytes))
			bytes = UINT64_MAX;
	}
	return bytes;
}

enum job_arg_kind {
	ARG_NONE,
	ARG_SLICE,
	ARG_REST, /* a slice that runs to the end of its memory */
	ARG_INTEGER,
	ARG_REAL,
};

union job_arg {
	struct {
		uint64_t handle, offset, size;
	};
	int64_t integer;
	double real;
};

struct job_call {
	uint32_t blocks[3], threads[3]; /* x, y, z; all 0 leaves the choice to the kernel */
	uint8_t kinds[JOB_MAX_ARGS];
	union job_arg args[JOB_MAX_ARGS];
};

/* Holds the later jobs of this queue until another has completed `count` jobs. */
struct job_wait {
	uint64_t queue, count;
};

/* In a subscription's ring: the part of the published region that the job wrote. */
struct job_output {
	uint64_t offset, size;
};

struct job {
	uint64_t tag;
	uint64_t submitted_ns;
	uint16_t op, arg_count;
	uint32_t kernel; /* its number in the manifest */
	union {
		struct job_box box;
		struct job_call call;
		struct job_wait wait;
		struct job_output output;
		struct error malformed;
	};
};

enum { NOTICE_WRITER_LEFT = 1 };

struct verdict {
	int32_t code; /* 0, or a negative errno, which comes with the slot's `message` */
	uint16_t result_count;
	uint16_t notices;
	uint64_t started_ns, finished_ns;
	uint64_t device_ns; /* on a timed queue */
};

/* An empty job and its verdict share one cache line. The verdict never overwrites the job, so that a new
 * worker can run it again. An odd number of lines spreads the slots over the sets of the cache. */
struct slot {
	alignas(64) struct verdict verdict;
	struct job job;
	uint64_t results[JOB_MAX_RESULTS];
	char message[ERROR_MESSAGE_SIZE];
};

static_assert(sizeof(struct slot) == 960, "the layout is part of the protocol");
