/* libgpujob without the error handling: each of these succeeds or fails the test. */
#pragma once

#include "tests/system/harness/require.h"

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* Connects to the test's daemon. What is still open when the test ends is closed then. */
gpujob *client_new(const char *name);
void client_close(gpujob *client);
void client_close_all(void);

gpujob_memory *region_new(gpujob *client, uint64_t size);
gpujob_memory *buffer_new(gpujob *client, uint64_t size);
const gpujob_kernel *kernel_named(gpujob *client, const char *name);

enum gpujob_transport test_transport(void);

/* A queue on the transport under test: `queue_new(client, .depth = 4)`. */
#define queue_new(client, ...) \
	queue_with(client, (gpujob_queue_options){ .transport = test_transport(), __VA_ARGS__ })
gpujob_queue *queue_with(gpujob *client, gpujob_queue_options options);

/* Submits a kernel job: `run(queue, tag, sum, gpujob_all(region))`. */
#define run(queue, tag, kernel, ...)                                     \
	ok(gpujob_run(queue, tag, kernel, (gpujob_arg[]){ __VA_ARGS__ }, \
		      sizeof((gpujob_arg[]){ __VA_ARGS__ }) / sizeof(gpujob_arg), &err))
#define copy(queue, tag, to, from) ok(gpujob_copy(queue, tag, to, from, &err))
#define nop(queue, tag) ok(gpujob_nop(queue, tag, &err))

/* Waits until every job so far has succeeded. */
#define finish(queue) ok(gpujob_queue_wait(queue, PATIENCE_MS, &err))

/* The next completion, which must have this tag, and for reap_ok() no error. */
#define reap(queue, tag) reap_at(HERE, queue, tag, false)
#define reap_ok(queue, tag) reap_at(HERE, queue, tag, true)
gpujob_completion reap_at(struct place place, gpujob_queue *queue, uint64_t tag, bool must_succeed);

/* A slice, counted in 32-bit words. */
gpujob_arg words(const gpujob_memory *memory, uint64_t first, uint64_t count);

/* Test data, in which every word differs from the others and from the same word of other seeds. */
static inline uint32_t pattern(uint32_t seed, uint64_t index)
{
	return ((uint32_t)index + 1) * 2654435761U + seed * 40503U;
}

uint32_t *fill_pattern(gpujob_memory *region, uint32_t seed); /* returns the region's data */

/* Requires `data[i] == expected`, an expression in `i`, for each i below `count`. */
#define require_each(data, count, expected)                                                   \
	for (uint64_t i = 0; i < (count); i++)                                                \
	require_that((data)[i] == (expected), "%s[%ju] is %jd, not %jd", #data, (uintmax_t)i, \
		     (intmax_t)(data)[i], (intmax_t)(expected))

/* Takes data through a new region, buffer and queue, and checks it: the daemon serves this client. */
void require_service(gpujob *client);
