/* gpujob._native: libgpujob's handles as Python objects. The package above it has the conveniences and the
 * explanations; this layer sees to it that no call, however wrong, touches freed memory.
 *
 * Every object holds a reference to its Client, and the last one to go calls gpujob_close(). The fields of
 * all objects are guarded by the GIL. */
#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030b0000
#include <Python.h>

#include <errno.h>
#include <stdlib.h>

#include "gpujob.h"

#define WITHOUT_GIL(...)                                     \
	do {                                                 \
		PyThreadState *state_ = PyEval_SaveThread(); \
		__VA_ARGS__;                                 \
		PyEval_RestoreThread(state_);                \
	} while (0)

/* ---- module.c ---- */

extern struct types {
	PyTypeObject *client, *memory, *kernel, *queue, *ticket, *subscription, *frame, *daemon, *processor;
} types;

extern struct names {
	PyObject *dtype, *memory;
} names;

/* How many times this process and its ancestors have forked into it. */
extern unsigned generation;

void *object_new(PyTypeObject *type); /* zeroed */
void object_free(void *object);

/* The flags of a type that only this module can make. */
#define SEALED (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* A new gpujob.Error; the same, raised; and None, or that if `rc` is negative. */
PyObject *error_new(const gpujob_error *err);
void *error_raise(const gpujob_error *err);
PyObject *none_or_error(int rc, const gpujob_error *err);

/* Calls `step`, which waits for at most the time it is given and returns whether it is done, until it is or
 * `seconds` have passed. Signal handlers still run. Returns 1, 0 on a timeout, or -1 with an exception. */
int wait_in_steps(bool (*step)(void *context, int timeout_ms), void *context, double seconds);

/* A converter for "O&": None is for ever. */
int to_seconds(PyObject *value, void *seconds);

/* PyArg_ParseTuple(), for an argument that should be a tuple itself. */
bool parse_tuple(PyObject *tuple, const char *format, ...);

PyObject *counts_to_tuple(const uint64_t *counts, size_t length);

/* Returns the length, or -1 with an exception. */
int counts_from_tuple(PyObject *tuple, uint64_t *counts, int max);

/* ---- client.c ---- */

struct client {
	PyObject ob_base;
	gpujob *handle;
	unsigned generation;
	bool closed;
	void *regions; /* a tsearch() tree of struct extent */
};

extern PyType_Spec client_spec;
PyObject *client_connect(PyObject *module, PyObject *args);
PyObject *daemon_query(PyObject *module, PyObject *args);
PyObject *socket_path(PyObject *module, PyObject *unused);

static inline bool client_is_inherited(const struct client *client)
{
	return client->generation != generation;
}

/* Both return false with an exception. The first lets a closed connection pass. */
bool client_is_ours(const struct client *client);
bool client_is_usable(const struct client *client);

/* ---- memory.c ---- */

struct memory {
	PyObject ob_base;
	struct client *client;
	struct memory *whole; /* of which this is a part, or NULL */
	gpujob_memory *handle;
	gpujob_view view;
	struct extent {
		uintptr_t start, end;
	} mapping; /* of a whole region that is not empty */
};

extern PyType_Spec memory_spec;

/* Takes over the reference to `handle`, even if it fails. */
PyObject *memory_wrap(struct client *client, gpujob_memory *handle);

/* Finds the box that a region's array or a gpujob.Buffer stands for. False, without an exception, for
 * anything else: such as an ordinary array, or one that is read-only and `written`. */
bool memory_locate(struct client *client, PyObject *operand, bool written, gpujob_view *out);

/* The slice of a region that contiguous bytes are, or else gpujob_none(). */
gpujob_arg region_slice(struct client *client, const Py_buffer *bytes);

/* stream_copy(to, source), for contiguous bytes. */
PyObject *memory_stream(PyObject *module, PyObject *args);

/* The region that an array lies in, or NULL with an exception. */
gpujob_memory *region_under(struct client *client, PyObject *array);

/* ---- queue.c, submit.c and ticket.c ---- */

struct queue {
	PyObject ob_base;
	struct client *client;
	gpujob_queue *handle; /* NULL once it is closed */
	uint64_t submitted, reaped, depth;
	struct failure {
		uint64_t number;
		gpujob_error error;
	} * failures; /* that nobody has been told of, oldest first */
	size_t failure_count;
	struct place {
		gpujob_event *event;   /* recorded straight after the job; made at first use */
		struct ticket *ticket; /* borrowed: it takes itself out when it goes */
	} * places;
};

/* What a submitter gets for a job. */
struct ticket {
	PyObject ob_base;
	struct queue *queue;
	uint64_t number;
	gpujob_completion completion; /* once the queue has reaped it */
};

extern PyType_Spec queue_spec, ticket_spec, kernel_spec;
PyObject *queue_new(PyObject *client, PyObject *args);
PyObject *kernel_new(PyObject *client, PyObject *args);

static inline struct place *queue_place(const struct queue *queue, uint64_t number)
{
	return &queue->places[number % queue->depth];
}

bool queue_is_usable(const struct queue *queue); /* false with an exception */

/* Waits until `count` jobs are reaped. Returns as wait_in_steps() does. */
int queue_await(struct queue *queue, uint64_t count, double seconds);

void queue_forget_failure(struct queue *queue, uint64_t number);

/* The tag, the results, the times and writer_left. */
PyObject *completion_to_tuple(const gpujob_completion *done);

PyObject *submit_kernel(PyObject *self, PyObject *const *args, Py_ssize_t count);
PyObject *submit_copy(PyObject *self, PyObject *args);
PyObject *submit_fill(PyObject *self, PyObject *args);
PyObject *submit_wait(PyObject *self, PyObject *args);

/* ---- subscription.c and daemon.c ---- */

extern PyType_Spec subscription_spec, frame_spec, daemon_spec;
PyObject *subscription_new(PyObject *client, PyObject *args);
PyObject *daemon_start(PyObject *module, PyObject *args);

/* The strings of a tuple of bytes, up to a NULL. They belong to the tuple, and the list to the caller. */
const char **words_from_tuple(PyObject *tuple);

/* ---- jungfrau_*.c ---- */

extern PyType_Spec processor_spec;
PyObject *processor_new(PyObject *self, PyObject *args);
PyObject *jungfrau_calibrate_darks(PyObject *self, PyObject *args);
PyObject *jungfrau_describe(PyObject *module, PyObject *args);
PyObject *jungfrau_read(PyObject *module, PyObject *args);
PyObject *jungfrau_load_files(PyObject *module, PyObject *args);
PyObject *jungfrau_save_file(PyObject *module, PyObject *args);
PyObject *jungfrau_result_layout(PyObject *module, PyObject *args);
