/* The ZeroMQ transport. A thread plays the worker on a private ring: it sends the jobs to the daemon as
 * JSON and writes the verdicts that come back, so the rest of the library knows only rings. */
#pragma once

#include "client/lib/queue.h"

/* Sets queue->pump, and returns the queue's end of the doorbell. */
int pump_start(gpujob_queue *queue, struct ring *ring, gpujob_error *err);

/* Returns once the daemon has taken the first `count` jobs, or never will. */
void pump_flush(struct pump *pump, uint64_t count);

void pump_stop(struct pump *pump); /* NULL is fine */
