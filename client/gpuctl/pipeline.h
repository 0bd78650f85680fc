/* Streams frames through the daemon, in a small ring of batches in one region.
 *
 * The calling thread reads into a free batch and submits it; a second thread waits for the oldest job and
 * writes its batch out. So reading, computing and writing overlap, and only the system calls copy anything.
 */
#pragma once

#include "client/formats/frames.h"

struct pipeline {
	struct frames *source;
	uint64_t result_bytes; /* for each frame */
	/* Submits exactly one job, which turns the frames in `raw` into `results`. */
	int (*submit)(void *context, gpujob_queue *queue, gpujob_arg raw, gpujob_arg results,
		      gpujob_error *err);
	/* Gets the results in order, on the second thread. */
	int (*write)(void *context, const void *results, uint64_t size, gpujob_error *err);
	void *context;
};

/* Runs to the end of the source, the first failure or Ctrl-C. `queue` is idle, and of the default depth. */
int pipeline_run(const struct pipeline *pipeline, gpujob *client, gpujob_queue *queue, gpujob_error *err);

/* Waits for the oldest job and gives its verdict. Ctrl-C ends the wait. */
int await_job(gpujob_queue *queue, gpujob_error *err);
int await_completion(gpujob_queue *queue, gpujob_completion *done, gpujob_error *err); /* and keeps it */
