/* Device globals. Each client has its own instances, as each CUDA process does: durable buffers that are
 * made on first use and passed to the kernels that declare them. */
#pragma once

#include "client/lib/queue.h"

/* Copies `args` to `all`, which has room for JOB_MAX_ARGS, and adds the globals that are left out. */
int globals_supply(gpujob_queue *queue, const gpujob_kernel *kernel, const gpujob_arg *args, size_t *count,
		   gpujob_arg *all, gpujob_error *err);
