/* Runs a kernel on its operands. Files that have the kernel's batch axis pass through a small region a piece
 * at a time, so that they stay in the cache and shared memory does not limit their size. */
#pragma once

#include "client/gpuctl/run/binding.h"

/* What stands behind an array parameter: a file to read, a file to write, both, or a buffer. */
struct operand {
	struct input input;
	struct npy_reader reader; /* open if its input is set */
	struct output *output;    /* has its header */
	gpujob_memory *buffer;
};

/* `operands` are in the order of the parameters. Adds the kernel's counts to `results`. */
int run_in_pieces(gpujob *client, int device, const gpujob_kernel *kernel, const struct binding *binding,
		  struct operand *operands, uint64_t results[GPUJOB_MAX_RESULTS], gpujob_error *err);
