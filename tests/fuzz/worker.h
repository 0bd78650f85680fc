/* The worker's validator and CPU back end, around a table of memory whose every edge ASan watches. */
#pragma once

#include "daemon/manifest.h"
#include "daemon/worker/objects.h"
#include "proto/job.h"
#include "tests/fuzz/fuzz.h"

/* Handles run from 1 to this. */
enum { FUZZ_HANDLES = JOB_MAX_ARGS };

void fuzz_worker_start(enum kernel_isa isa);

/* Gives the handle `size` bytes of zeros, and returns them. Odd handles are regions, even ones buffers. */
void *fuzz_memory(uint64_t handle, uint64_t size);

/* Validates the job, and if it passes runs it, in pieces of `piece_bytes`. */
void fuzz_job(const struct job *job, uint64_t piece_bytes);
