/* Takes jobs from the queues in turn, merges small ones and cuts big ones, and starts the pieces on the
 * back end's lanes. Tasks of one queue overlap unless they use the same bytes, and finish in order. */
#pragma once

#include "daemon/worker/queue.h"

void scheduler_start(void);

/* Looks at each awake queue and at the device once. Returns whether anything moved. */
bool scheduler_run(void);

/* Whether the device has tasks. */
bool scheduler_busy(void);
