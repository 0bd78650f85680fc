/* A queue reaps only with the GIL held and without waiting, so each completion reaches its ticket in order
 * and in one step. A thread that must wait does so on the job's event, which outlasts the queue's handle. */
#include "client/python/native/native.h"

/* Beyond this, a program that never looks at its jobs would fill the memory with their errors. */
enum { FAILURES_KEPT = 1024, REAP_AT_ONCE = 32 };

bool queue_is_usable(const struct queue *queue)
{
	if (!client_is_usable(queue->client))
		return false;
	if (!queue->handle)
		error_raise(&(gpujob_error){ -EBADF, "the queue was closed" });
	return queue->handle;
}

PyObject *queue_new(PyObject *client, PyObject *args)
{
	int device, depth, priority, timed, rc;
	if (!PyArg_ParseTuple(args, "iiip", &device, &depth, &priority, &timed) ||
	    !client_is_usable((struct client *)client))
		return NULL;
	if (depth < 1)
		return PyErr_Format(PyExc_ValueError, "depth: must be at least 1");
	struct queue *queue = object_new(types.queue);
	if (!queue)
		return NULL;
	queue->client = (struct client *)Py_NewRef(client);
	const gpujob_queue_options options = { .depth = (uint32_t)depth,
					       .priority = priority,
					       .timed = timed };
	gpujob_error err;
	WITHOUT_GIL(rc = gpujob_queue_new(queue->client->handle, device, &options, &queue->handle, &err));
	if (rc < 0) {
		Py_DECREF(queue);
		return error_raise(&err);
	}
	queue->places = calloc((size_t)depth, sizeof *queue->places);
	if (!queue->places) {
		Py_DECREF(queue);
		return PyErr_NoMemory();
	}
	queue->depth = (uint64_t)depth;
	return (PyObject *)queue;
}

/* Freeing would wait for the jobs, so a queue that still has some is left to the connection. */
static void queue_dealloc(struct queue *queue)
{
	for (uint64_t i = 0; i < queue->depth; i++)
		gpujob_event_free(queue->places[i].event);
	if (queue->handle && gpujob_queue_is_empty(queue->handle))
		WITHOUT_GIL(gpujob_queue_free(queue->handle));
	free(queue->places);
	free(queue->failures);
	Py_DECREF(queue->client);
	object_free(queue);
}

static void remember_failure(struct queue *queue, uint64_t number, const gpujob_error *error)
{
	if (!queue->failures)
		queue->failures = calloc(FAILURES_KEPT, sizeof *queue->failures);
	if (queue->failures && queue->failure_count < FAILURES_KEPT)
		queue->failures[queue->failure_count++] = (struct failure){ number, *error };
}

void queue_forget_failure(struct queue *queue, uint64_t number)
{
	size_t kept = 0;
	for (size_t i = 0; i < queue->failure_count; i++)
		if (queue->failures[i].number != number)
			queue->failures[kept++] = queue->failures[i];
	queue->failure_count = kept;
}

static void deliver(struct queue *queue, const gpujob_completion *completion)
{
	struct place *place = queue_place(queue, queue->reaped);
	if (place->ticket)
		place->ticket->completion = *completion;
	place->ticket = NULL;
	if (completion->error.code)
		remember_failure(queue, queue->reaped, &completion->error);
	queue->reaped++;
}

/* Returns whether it reaped any. If the daemon has gone, every job that is left fails with that. */
static bool reap(struct queue *queue)
{
	gpujob_completion done[REAP_AT_ONCE], lost = { 0 };
	int count = queue->handle ? gpujob_reap(queue->handle, done, REAP_AT_ONCE, 0, &lost.error) : 0;
	for (int i = 0; i < count; i++)
		deliver(queue, &done[i]);
	while (count < 0 && queue->reaped < queue->submitted)
		deliver(queue, &lost);
	return count > 0;
}

struct goal {
	struct queue *queue;
	uint64_t count;
};

static bool step_towards(void *context, int timeout_ms)
{
	const struct goal *goal = context;
	struct queue *queue = goal->queue;
	if (queue->reaped >= goal->count)
		return true;
	gpujob_event *event = queue_place(queue, goal->count - 1)->event;
	if (timeout_ms && !gpujob_event_is_complete(event))
		WITHOUT_GIL(gpujob_event_wait(event, timeout_ms, NULL));
	while (queue->reaped < goal->count && reap(queue))
		continue;
	return queue->reaped >= goal->count;
}

int queue_await(struct queue *queue, uint64_t count, double seconds)
{
	if (queue->reaped >= count)
		return 1;
	if (!client_is_ours(queue->client))
		return -1;
	return wait_in_steps(step_towards, &(struct goal){ queue, count }, seconds);
}

static PyObject *queue_wait(PyObject *self, PyObject *timeout)
{
	struct queue *queue = (struct queue *)self;
	double seconds;
	int rc = to_seconds(timeout, &seconds) ? queue_await(queue, queue->submitted, seconds) : -1;
	return rc < 0 ? NULL : PyBool_FromLong(rc);
}

static PyObject *queue_raise_failure(PyObject *self, PyObject *unused)
{
	struct queue *queue = (struct queue *)self;
	if (!queue->failure_count)
		Py_RETURN_NONE;
	gpujob_error first = queue->failures[0].error;
	queue->failure_count = 0;
	return error_raise(&first);
}

static PyObject *queue_poll(PyObject *self, PyObject *unused)
{
	struct queue *queue = (struct queue *)self;
	if (!client_is_ours(queue->client))
		return NULL;
	while (reap(queue))
		continue;
	Py_RETURN_NONE;
}

static PyObject *queue_close(PyObject *self, PyObject *unused)
{
	struct queue *queue = (struct queue *)self;
	while (queue->reaped < queue->submitted) /* other threads may be adding more */
		if (queue_await(queue, queue->submitted, INFINITY) < 0)
			return NULL;
	gpujob_queue *handle = queue->handle;
	queue->handle = NULL;
	WITHOUT_GIL(gpujob_queue_free(handle));
	Py_RETURN_NONE;
}

static PyObject *queue_fileno(PyObject *self, PyObject *unused)
{
	struct queue *queue = (struct queue *)self;
	return queue_is_usable(queue) ? PyLong_FromLong(gpujob_queue_fd(queue->handle)) : NULL;
}

static PyObject *queue_device(PyObject *self, PyObject *unused)
{
	struct queue *queue = (struct queue *)self;
	return queue_is_usable(queue) ? PyLong_FromLong(gpujob_queue_device(queue->handle)) : NULL;
}

/* Keeps the GIL, so that no other thread can close the queue meanwhile. */
static PyObject *queue_publish(PyObject *self, PyObject *args)
{
	struct queue *queue = (struct queue *)self;
	const char *name;
	PyObject *array;
	int shared, await_writer;
	if (!PyArg_ParseTuple(args, "sOpp", &name, &array, &shared, &await_writer))
		return NULL;
	gpujob_memory *region = region_under(queue->client, array);
	if (!region || !queue_is_usable(queue))
		return NULL;
	gpujob_error err;
	unsigned flags = (shared ? GPUJOB_SHARED : 0) | (await_writer ? GPUJOB_AWAIT_WRITER : 0);
	return none_or_error(gpujob_publish(queue->handle, name, region, flags, &err), &err);
}

static PyMethodDef methods[] = {
	{ "run", (PyCFunction)(void (*)(void))submit_kernel, METH_FASTCALL, NULL },
	{ "copy", submit_copy, METH_VARARGS, NULL },
	{ "fill", submit_fill, METH_VARARGS, NULL },
	{ "wait_for", submit_wait, METH_VARARGS, NULL },
	{ "wait", queue_wait, METH_O, NULL },
	{ "raise_failure", queue_raise_failure, METH_NOARGS, NULL },
	{ "poll", queue_poll, METH_NOARGS, NULL },
	{ "close", queue_close, METH_NOARGS, NULL },
	{ "fileno", queue_fileno, METH_NOARGS, NULL },
	{ "device", queue_device, METH_NOARGS, NULL },
	{ "publish", queue_publish, METH_VARARGS, NULL },
	{ 0 },
};

PyType_Spec queue_spec = { "gpujob._native.Queue", sizeof(struct queue), 0, SEALED,
			   (PyType_Slot[]){
				   { Py_tp_dealloc, queue_dealloc }, { Py_tp_methods, methods }, { 0 } } };
