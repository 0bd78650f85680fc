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
typedef struct gpujob_event gpujob_event;
typedef struct gpujob_subscription gpujob_subscription;

typedef struct gpujob_error {
	int code; /* 0, or a negative errno */
	char message[248];
} gpujob_error;

enum {
	GPUJOB_ANY_DEVICE = -1, /* the least loaded one; the same one every time for a connection */
	GPUJOB_HOST = -2,       /* this process, where a device is asked for or given */
	GPUJOB_FOREVER = -1,    /* as a timeout */
	GPUJOB_MAX_RANK = 5,
	GPUJOB_MAX_RESULTS = 4,
	GPUJOB_MAX_AXES = 8, /* of a frame spec */
};

/* Flags for what is given a name. */
enum {
	GPUJOB_SHARED = 1,       /* other users may read it too */
	GPUJOB_REPLACE = 2,      /* buffers: take the name over */
	GPUJOB_AWAIT_WRITER = 4, /* queues: keep every frame for a writer that has yet to subscribe */
};

/* ---- connections ---- */

/* `socket` if it is not NULL, else $GPUJOB_SOCKET, else the system daemon's path. */
const char *gpujob_socket_path(const char *socket);

/* `name` labels the client in `gpuctl status`; NULL means the program's name. */
int gpujob_connect(const char *socket, const char *name, gpujob **out, gpujob_error *err);

/* Frees the connection with all that it owns. Jobs that have not started are dropped. NULL is fine. */
void gpujob_close(gpujob *client);

/* Ends the connection but frees nothing here: calls that wait in other threads return -ECONNRESET, as do
 * later ones, and regions stay mapped until they are freed. */
void gpujob_disconnect(gpujob *client);

/* Asks for "status", "devices" or "kernels" without connecting. The caller frees the JSON text. */
int gpujob_query(const char *socket, const char *topic, char **json, gpujob_error *err);

/* For tools: sends a request of docs/protocol.md, without its token, and waits for the reply, which the
 * caller frees. `fd` goes with it unless it is -1. Not for jobs, nor for replies that bring descriptors. */
int gpujob_request(gpujob *client, const char *json, int fd, char **reply, gpujob_error *err);

/* ---- devices ---- */

typedef struct gpujob_properties {
	int index;
	int native_handle; /* the driver's, which means something only in the worker */
	char name[128];
	char backend[8]; /* "cuda" or "cpu" */
	uint64_t memory_total;
	uint32_t multiprocessors, warp_size, shared_memory_per_block;
	uint32_t max_threads, max_threads_per_axis[3]; /* x, y, z */
	uint32_t max_blocks, max_blocks_per_axis[3];
	uint32_t vector_bytes, pipelines;
	uint32_t row_alignment; /* of pitched buffers */
} gpujob_properties;

int gpujob_device_count(const gpujob *client);
int gpujob_device_properties(gpujob *client, int device, gpujob_properties *out, gpujob_error *err);

/* Asks the device itself, every time. */
int gpujob_device_free_memory(gpujob *client, int device, uint64_t *bytes, gpujob_error *err);

/* Waits for the jobs submitted so far to this client's queues on the device. Reaps nothing. */
int gpujob_device_wait(gpujob *client, int device, int timeout_ms, gpujob_error *err);

/* ---- memory ---- */

enum gpujob_memory_kind {
	GPUJOB_SCRATCH,  /* a buffer that is lost, and says so, if the device's worker is replaced */
	GPUJOB_CONSTANT, /* one that is restored; jobs write it seldom, and never update it in place */
	GPUJOB_DURABLE,  /* one that is restored and may be updated by every job */
	GPUJOB_REGION,   /* shared memory, which a GPU copies in and out around each kernel */
	GPUJOB_MAPPED,   /* a region that kernels address in place */
};

typedef struct gpujob_memory_options {
	enum gpujob_memory_kind kind;
	const char *type;   /* "u8" to "u64", "i8" to "i64", "f16" to "f64", "c64", "c128" or "bool" */
	uint32_t item_size; /* of elements that have no type; 0 means 1 */
	uint32_t rank;
	uint64_t shape[GPUJOB_MAX_RANK]; /* slowest axis first */
	bool pitched;                    /* pad each row to the device's alignment, or in a region to 128 */
} gpujob_memory_options;

/* New memory is zeroed. A region serves every device, and lies on the NUMA node of `device`. */
int gpujob_memory_new(gpujob *client, int device, const gpujob_memory_options *options, gpujob_memory **out,
		      gpujob_error *err);

/* Short for a GPUJOB_REGION, a GPUJOB_SCRATCH buffer and a GPUJOB_CONSTANT one, of `size` bytes. */
int gpujob_region_new(gpujob *client, uint64_t size, gpujob_memory **out, gpujob_error *err);
int gpujob_buffer_new(gpujob *client, int device, uint64_t size, gpujob_memory **out, gpujob_error *err);
int gpujob_constant_new(gpujob *client, int device, uint64_t size, gpujob_memory **out, gpujob_error *err);

/* Makes a region of the caller's own segment, from shm_open() or memfd_create() and open for reading and
 * writing. `fd` stays the caller's. `kind` is GPUJOB_REGION or GPUJOB_MAPPED. */
int gpujob_region_register(gpujob *client, int fd, enum gpujob_memory_kind kind, gpujob_memory **out,
			   gpujob_error *err);

/* Adds a reference, which takes one more gpujob_memory_free(). Returns how many there are now. */
unsigned gpujob_memory_retain(gpujob_memory *memory);

/* Returns at once; the memory lives on until the jobs already submitted are done. NULL is fine. */
void gpujob_memory_free(gpujob_memory *memory);

void *gpujob_data(const gpujob_memory *memory); /* a region's first byte; NULL for a buffer */
uint64_t gpujob_size(const gpujob_memory *memory);
const char *gpujob_type(const gpujob_memory *memory);  /* NULL if it has none */
int gpujob_memory_device(const gpujob_memory *memory); /* GPUJOB_HOST for a region */

/* Whether code on `device`, or on GPUJOB_HOST, addresses these very bytes rather than a copy. */
bool gpujob_accessible(const gpujob_memory *memory, int device);

/* A named buffer outlives its client, and any client of the same user can open it. Name it once it is
 * filled. Removing or replacing a name does not disturb those who have the buffer open. */
int gpujob_buffer_name(gpujob_memory *buffer, const char *name, unsigned flags, gpujob_error *err);
int gpujob_buffer_open(gpujob *client, const char *name, gpujob_memory **out, gpujob_error *err);
int gpujob_buffer_remove(gpujob *client, const char *name, gpujob_error *err);
int gpujob_buffer_list(gpujob *client, char **json, gpujob_error *err); /* the caller frees the text */

/* This client's instance of a kernel's device global, with its initial value at first. Jobs on the device
 * get it wherever its parameter is left out. It belongs to the connection: do not free it. */
int gpujob_global(gpujob *client, int device, const char *name, gpujob_memory **out, gpujob_error *err);

/* ---- operands ---- */

enum gpujob_arg_kind { GPUJOB_NONE, GPUJOB_SLICE, GPUJOB_INTEGER, GPUJOB_REAL };

/* A slice of memory or a scalar. All zeros is an optional operand that is left out. */
typedef struct gpujob_arg {
	enum gpujob_arg_kind kind;
	uint32_t home; /* a buffer's device plus 1 */
	uint64_t handle, offset, size;
	int64_t integer;
	double real;
} gpujob_arg;

gpujob_arg gpujob_slice(const gpujob_memory *memory, uint64_t offset, uint64_t size); /* in bytes */
gpujob_arg gpujob_all(const gpujob_memory *memory);
gpujob_arg gpujob_integer(int64_t value);
gpujob_arg gpujob_real(double value);
gpujob_arg gpujob_none(void);

/* A box of elements. Axes are listed slowest first, and an element lies at offset + sum(index * pitch).
 * Start from gpujob_view_of(), and change what you like. */
typedef struct gpujob_view {
	uint64_t handle, offset;
	uint32_t item_size, rank;
	uint64_t shape[GPUJOB_MAX_RANK]; /* elements */
	uint64_t pitch[GPUJOB_MAX_RANK]; /* bytes */
	uint32_t home;                   /* a buffer's device plus 1 */
} gpujob_view;

gpujob_view gpujob_view_of(const gpujob_memory *memory);

/* The part of `view` that starts at the element `first` and has `shape`. `out` may be `view`. */
int gpujob_subview(const gpujob_view *view, const uint64_t *first, const uint64_t *shape, gpujob_view *out,
		   gpujob_error *err);

/* The slice from a view's first byte to its last, for a kernel that is told the pitches. */
gpujob_arg gpujob_span(const gpujob_view *view);

/* ---- queues ---- */

enum gpujob_when_full {
	GPUJOB_FULL_FAILS,  /* submitting returns -EAGAIN */
	GPUJOB_FULL_BLOCKS, /* submitting waits until another thread reaps */
	GPUJOB_FULL_REAPS,  /* submitting waits for the oldest job and reaps it: see gpujob_queue_wait() */
};

enum gpujob_transport {
	GPUJOB_RING,   /* shared memory, straight to the device's worker */
	GPUJOB_ZEROMQ, /* JSON through the supervisor: slower, and otherwise the same */
};

/* A step up is worth four times the device time. */
enum gpujob_priority { GPUJOB_LOW = -1, GPUJOB_NORMAL, GPUJOB_HIGH };

typedef struct gpujob_queue_options {
	uint32_t depth; /* jobs submitted and not yet reaped, rounded up to a power of two; 0 means 256 */
	enum gpujob_when_full when_full;
	enum gpujob_transport transport;
	enum gpujob_priority priority;
	bool blocking; /* submitting waits for the job and returns its verdict; implies GPUJOB_FULL_REAPS */
	bool timed;    /* completions have device_ns; jobs are then not merged */
} gpujob_queue_options;

typedef struct gpujob_completion {
	uint64_t tag;
	uint64_t submitted_ns, started_ns, finished_ns; /* CLOCK_MONOTONIC */
	uint64_t device_ns;                   /* on a timed queue: how long the device worked on it */
	uint64_t results[GPUJOB_MAX_RESULTS]; /* the counts that the kernel's manifest names */
	bool writer_left; /* of a published queue, since the last completion; no more jobs are kept for it */
	gpujob_error error; /* code 0 if the job succeeded */
} gpujob_completion;

/* The jobs of a queue behave as if they ran one at a time, in order. `options` may be NULL. */
int gpujob_queue_new(gpujob *client, int device, const gpujob_queue_options *options, gpujob_queue **out,
		     gpujob_error *err);

/* Waits for the queue's jobs and tasks, then frees it. NULL is fine. */
void gpujob_queue_free(gpujob_queue *queue);

int gpujob_queue_device(const gpujob_queue *queue);
uint64_t gpujob_queue_handle(const gpujob_queue *queue); /* the daemon's name for it */

/* Whether no job is pending or running. */
bool gpujob_queue_is_empty(const gpujob_queue *queue);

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

/* Copies between slices that do not overlap, on any devices. Unequal sizes are refused at once. */
int gpujob_copy(gpujob_queue *queue, uint64_t tag, gpujob_arg to, gpujob_arg from, gpujob_error *err);

/* Copies a box of the shape of `to`, which must fit in `from`. Bytes between the elements are untouched. */
int gpujob_copy_view(gpujob_queue *queue, uint64_t tag, const gpujob_view *to, const gpujob_view *from,
		     gpujob_error *err);

/* Sets every element of the box to the `to->item_size` bytes at `item`, at most 256. */
int gpujob_fill(gpujob_queue *queue, uint64_t tag, const gpujob_view *to, const void *item,
		gpujob_error *err);

/* Sets every byte of the box's elements. */
int gpujob_memset(gpujob_queue *queue, uint64_t tag, const gpujob_view *to, uint8_t byte, gpujob_error *err);

/* The kernel belongs to the connection. `gpuctl kernels` lists the names and parameters. */
int gpujob_kernel_find(gpujob *client, const char *name, const gpujob_kernel **out, gpujob_error *err);

/* Its parameters and results, as docs/protocol.md describes them. The caller frees the JSON text. */
int gpujob_kernel_manifest(const gpujob_kernel *kernel, char **json, gpujob_error *err);

/* Runs a kernel with `args` in the order of its parameters; optional ones at the end can be left off. */
int gpujob_run(gpujob_queue *queue, uint64_t tag, const gpujob_kernel *kernel, const gpujob_arg *args,
	       size_t count, gpujob_error *err);

/* ---- launch geometry ---- */

typedef struct gpujob_grid {
	uint32_t blocks[3], threads[3]; /* x, y, z; 0 counts as 1 */
} gpujob_grid;

/* As gpujob_run(), on a grid of the caller's choice. Kernels give the same result on any. */
int gpujob_launch(gpujob_queue *queue, uint64_t tag, const gpujob_kernel *kernel, const gpujob_grid *grid,
		  const gpujob_arg *args, size_t count, gpujob_error *err);

typedef struct gpujob_frame_spec {
	uint32_t rank;
	uint64_t frames[GPUJOB_MAX_AXES], frame[GPUJOB_MAX_AXES]; /* slowest axis first */
} gpujob_frame_spec;

/* How many frames, of what extent, suit a problem of `extents` elements of `item_size` bytes. */
int gpujob_frame_spec_for(const gpujob_properties *device, uint32_t item_size, const uint64_t *extents,
			  uint32_t rank, gpujob_frame_spec *out, gpujob_error *err);

/* A block per frame and a thread per element of it, within the device's limits. */
gpujob_grid gpujob_grid_for(const gpujob_properties *device, const gpujob_frame_spec *spec);

/* ---- events and host tasks ---- */

/* An event stands for the jobs that its queue had when it was last recorded. A new one is complete. */
int gpujob_event_new(gpujob *client, gpujob_event **out, gpujob_error *err);
void gpujob_event_free(gpujob_event *event); /* returns at once; NULL is fine */
void gpujob_event_record(gpujob_event *event, gpujob_queue *queue);
bool gpujob_event_is_complete(gpujob_event *event);

/* Both wait for the record that is the newest at the call: the first in this thread, the second as a job
 * that holds up the later jobs of `queue`, which may be on another device. */
int gpujob_event_wait(gpujob_event *event, int timeout_ms, gpujob_error *err);
int gpujob_wait_for(gpujob_queue *queue, uint64_t tag, gpujob_event *event, gpujob_error *err);

/* Runs on a thread of the library. A negative errno, with *err filled in, is the job's verdict. A task may
 * not wait for its own queue. Tasks that are pending when the queue fails or is closed do not run. */
typedef int gpujob_task(void *argument, gpujob_error *err);

/* A job that runs `task` after the earlier jobs. The later ones wait for it. */
int gpujob_host_task(gpujob_queue *queue, uint64_t tag, gpujob_task *task, void *argument, gpujob_error *err);

/* Runs `task` after the jobs and deferred tasks submitted so far, without holding up the queue. It is not
 * a job and has no verdict; `done`, which may be NULL, is recorded so that it completes when it has run. */
int gpujob_defer(gpujob_queue *queue, gpujob_task *task, void *argument, gpujob_event *done,
		 gpujob_error *err);

/* ---- results for other processes ---- */

/* Lets other clients of this user follow the queue's jobs and read what they write to `region`. */
int gpujob_publish(gpujob_queue *queue, const char *name, gpujob_memory *region, unsigned flags,
		   gpujob_error *err);

enum gpujob_role {
	GPUJOB_WRITER, /* gets every job; one that would overwrite what it has not released waits for it */
	GPUJOB_VIEWER, /* gets the latest job that wrote to the region, and holds nothing up */
};

typedef struct gpujob_frame {
	uint64_t number;  /* of the job, in its queue */
	const void *data; /* in the producer's own pages, read-only; NULL if the job wrote nothing there */
	uint64_t size;
	gpujob_completion job;
} gpujob_frame;

int gpujob_subscribe(gpujob *client, const char *name, enum gpujob_role role, gpujob_subscription **out,
		     gpujob_error *err);
void gpujob_unsubscribe(gpujob_subscription *subscription); /* NULL is fine */

/* Stops following and holding up the producer. Its pages stay mapped until gpujob_unsubscribe(). */
void gpujob_leave(gpujob_subscription *subscription);

/* Returns 1 with a frame, 0 on a timeout, or -EPIPE after the last frame of a producer that has gone. */
int gpujob_next(gpujob_subscription *subscription, gpujob_frame *frame, int timeout_ms, gpujob_error *err);

/* Done with this frame and the earlier ones. -ESTALE tells a viewer that it changed while being read. */
int gpujob_release(gpujob_subscription *subscription, const gpujob_frame *frame, gpujob_error *err);

/* As gpujob_queue_fd(), for gpujob_next(). */
int gpujob_subscription_fd(gpujob_subscription *subscription);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
