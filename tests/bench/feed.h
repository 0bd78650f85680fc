/* The loop of a readout process: keeps a number of jobs in flight, and checks each verdict and the order. */
#pragma once

#include "tests/bench/measure.h"

struct feed {
	gpujob_queue *queue;
	uint32_t window;    /* jobs in flight, at most the queue's depth */
	double nap_seconds; /* before each look for completions; the client then leaves its core to the daemon
			     */
	/* Submits one job with `number` as its tag. */
	int (*submit)(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err);
	/* Optional: looks at the output of a job that succeeded. */
	int (*finished)(void *context, uint64_t number, gpujob_error *err);
	void *context;
	const gpujob_completion *completion; /* during finished(), of its job */
};

/* Makes feed->queue, which belongs to the connection. */
int feed_open(struct feed *feed, gpujob *client, enum gpujob_transport transport, gpujob_error *err);

/* The context is a struct feed. */
work feed_run;

/* Copies all of `from`, and waits for that. */
int feed_copy(const struct feed *feed, gpujob_memory *to, gpujob_memory *from, gpujob_error *err);

/* Submits empty jobs. */
int feed_nop(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err);

/* Fails unless the job succeeded and has the tag `due`. */
int feed_check(const gpujob_completion *done, uint64_t due, gpujob_error *err);
