/* libgpujob: submits copy and kernel jobs to gpujobd. docs/c-api.md is the guide.
 *
 * Calls that can fail return 0 or a count, or else a negative errno with *err filled in and their
 * outputs untouched. `err` may be NULL. Any thread may use any object, until one of them frees it.
 * A child of fork() cannot use its parent's objects; it connects for itself. */
#ifndef GPUJOB_H
#define GPUJOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct gpujob gpujob;               /* a connection, which owns everything made through it */
typedef struct gpujob_memory gpujob_memory; /* a region or a buffer */
typedef struct gpujob_kernel gpujob_kernel;
typedef struct gpujob_queue gpujob_queue;

typedef struct gpujob_error {
	int code; /* 0, or a negative errno */
	char message[248];
} gpujob_error;

enum {
	GPUJOB_ANY_DEVICE = -1, /* the least loaded one; the same one every time for a connection */
	GPUJOB_FOREVER = -1,    /* as a timeout */
	GPUJOB_MAX_RANK = 5,
	GPUJOB_MAX_RESULTS = 4,
};

/* ---- connections ---- */

/* `socket` if it is not NULL, else $GPUJOB_SOCKET, else the system daemon's path. */
const char *gpujob_socket_path(const char *socket);

/* `name` labels the client in `gpuctl status`; NULL means the program's name. */
int gpujob_connect(const char *socket, const char *name, gpujob **out, gpujob_error *err);

/* Frees the connection with its queues and memory. Jobs that have not started are dropped. NULL is fine. */
void gpujob_close(gpujob *client);

/* Asks for "status", "devices" or "kernels" without connecting. The caller frees the JSON text. */
int gpujob_query(const char *socket, const char *topic, char **json, gpujob_error *err);

/* ---- memory ---- */

/* Shared memory that this process maps and the devices read and write directly. It starts zeroed. */
int gpujob_region_new(gpujob *client, uint64_t size, gpujob_memory **out, gpujob_error *err);

/* Memory on a device. It starts zeroed. */
int gpujob_buffer_new(gpujob *client, int device, uint64_t size, gpujob_memory **out, gpujob_error *err);

/* Returns at once; the memory lives on until the jobs already submitted are done. NULL is fine. */
void gpujob_memory_free(gpujob_memory *memory);

void *gpujob_data(const gpujob_memory *memory); /* a region's first byte; NULL for a buffer */
uint64_t gpujob_size(const gpujob_memory *memory);

/* An operand of a job: a slice of memory or a scalar. All zeros is an optional one that is left out. */
typedef struct gpujob_arg {
	enum { GPUJOB_NONE, GPUJOB_SLICE, GPUJOB_INTEGER, GPUJOB_REAL } kind;
	uint64_t handle, offset, size;
	int64_t integer;
	double real;
} gpujob_arg;

gpujob_arg gpujob_slice(const gpujob_memory *memory, uint64_t offset, uint64_t size); /* in bytes */
gpujob_arg gpujob_all(const gpujob_memory *memory);
gpujob_arg gpujob_integer(int64_t value);
gpujob_arg gpujob_real(double value);
gpujob_arg gpujob_none(void);

/* A box of elements. Axes are listed slowest first, and an element lies at offset + sum(index * pitch). */
typedef struct gpujob_view {
	uint64_t handle, offset;
	uint32_t item_size, rank;
	uint64_t shape[GPUJOB_MAX_RANK]; /* elements */
	uint64_t pitch[GPUJOB_MAX_RANK]; /* bytes */
} gpujob_view;

/* ---- queues ---- */

typedef struct gpujob_queue_options {
	uint32_t depth; /* jobs submitted and not yet reaped, rounded up to a power of two; 0 means 256 */
	enum gpujob_when_full {
		GPUJOB_FULL_FAILS,  /* submitting returns -EAGAIN */
		GPUJOB_FULL_BLOCKS, /* submitting waits until another thread reaps */
		GPUJOB_FULL_REAPS,  /* submitting waits for the oldest job and reaps it: see
				       gpujob_queue_wait() */
	} when_full;
	enum gpujob_transport {
		GPUJOB_RING,   /* shared memory, straight to the device's worker */
		GPUJOB_ZEROMQ, /* JSON through the supervisor: slower, and otherwise the same */
	} transport;
} gpujob_queue_options;

typedef struct gpujob_completion {
	uint64_t tag;
	uint64_t submitted_ns, started_ns, finished_ns; /* CLOCK_MONOTONIC */
	uint64_t results[GPUJOB_MAX_RESULTS];           /* the counts that the kernel's manifest names */
	gpujob_error error;                             /* code 0 if the job succeeded */
} gpujob_completion;

/* The jobs of a queue behave as if they ran one at a time, in order. `options` may be NULL. */
int gpujob_queue_new(gpujob *client, int device, const gpujob_queue_options *options, gpujob_queue **out,
		     gpujob_error *err);

/* Waits for the queue's jobs, then frees it. NULL is fine. */
void gpujob_queue_free(gpujob_queue *queue);

/* Takes up to `max` completions, oldest first, and frees their slots. Waits up to `timeout_ms` for the
 * first, and returns how many it took: 0 on a timeout. A failed job is a completion like any other. */
int gpujob_reap(gpujob_queue *queue, gpujob_completion *done, int max, int timeout_ms, gpujob_error *err);

/* Waits for every job submitted so far and reaps them. Returns -ETIMEDOUT, or the first failure among the
 * jobs that were reaped this way or by GPUJOB_FULL_REAPS since the last wait. */
int gpujob_queue_wait(gpujob_queue *queue, int timeout_ms, gpujob_error *err);

/* For an event loop. From this call on, once gpujob_reap() has returned 0 the descriptor becomes readable
 * when there is more, unless another thread waits on the queue meanwhile. */
int gpujob_queue_fd(gpujob_queue *queue);

/* ---- jobs ----
 *
 * These return once the job is in the queue. The daemon checks it, and its completion, which carries
 * `tag`, has the verdict. Leave the memory that a job names alone until then. */

/* Does nothing, in order. */
int gpujob_nop(gpujob_queue *queue, uint64_t tag, gpujob_error *err);

/* Copies between slices that do not overlap. Unequal sizes are refused at once. */
int gpujob_copy(gpujob_queue *queue, uint64_t tag, gpujob_arg to, gpujob_arg from, gpujob_error *err);

/* Copies a box of the shape of `to`, which must fit in `from`. Bytes between the elements are untouched. */
int gpujob_copy_view(gpujob_queue *queue, uint64_t tag, const gpujob_view *to, const gpujob_view *from,
		     gpujob_error *err);

/* Sets every element of the box to the `to->item_size` bytes at `item`, at most 256. */
int gpujob_fill(gpujob_queue *queue, uint64_t tag, const gpujob_view *to, const void *item,
		gpujob_error *err);

/* The kernel belongs to the connection. `gpuctl kernels` lists the names and parameters. */
int gpujob_kernel_find(gpujob *client, const char *name, const gpujob_kernel **out, gpujob_error *err);

/* Runs a kernel with `args` in the order of its parameters; optional ones at the end can be left off. */
int gpujob_run(gpujob_queue *queue, uint64_t tag, const gpujob_kernel *kernel, const gpujob_arg *args,
	       size_t count, gpujob_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
