/* Submitting jobs whose operands can be used where they lie. Any other call gives None, and the package then
 * stages the operands or says what is wrong with them. */
#include "client/python/native/native.h"

#include "proto/job.h"

/* Converting operands may run Python code, and so other threads. From here to finish(), nothing does. */
static struct ticket *begin(struct queue *queue)
{
	struct ticket *ticket = object_new(types.ticket);
	if (!ticket)
		return NULL;
	ticket->queue = (struct queue *)Py_NewRef((PyObject *)queue);
	bool ready = true;
	while (ready && queue->submitted - queue->reaped == queue->depth)
		ready = queue_await(queue, queue->reaped + 1, INFINITY) > 0;

	gpujob_error err;
	struct place *place = queue_place(queue, queue->submitted);
	if (ready && queue_is_usable(queue)) {
		if (place->event || gpujob_event_new(queue->client->handle, &place->event, &err) == 0)
			return ticket;
		error_raise(&err);
	}
	Py_DECREF(ticket);
	return NULL;
}

static PyObject *finish(struct ticket *ticket, int rc, const gpujob_error *err)
{
	if (rc < 0) {
		Py_DECREF(ticket);
		return error_raise(err);
	}
	struct queue *queue = ticket->queue;
	ticket->number = queue->submitted++;
	struct place *place = queue_place(queue, ticket->number);
	place->ticket = ticket;
	gpujob_event_record(place->event, queue->handle);
	return (PyObject *)ticket;
}

/* A converter for "O&". */
static int to_tag(PyObject *value, void *tag)
{
	PyObject *number = PyNumber_Index(value);
	*(uint64_t *)tag = number ? PyLong_AsUnsignedLongLong(number) : 0;
	Py_XDECREF(number);
	return !PyErr_Occurred();
}

/* ---- kernels ---- */

struct kernel {
	PyObject ob_base;
	struct client *client;
	const gpujob_kernel *handle;
	PyObject *described; /* owns the objects below */
	size_t count;
	struct param {
		PyObject *keyword, *dtype;
		int kind; /* 'r' or 'w' for an array that is only read or is written; else the dtype's kind */
		int required;
	} params[JOB_MAX_ARGS];
};

PyObject *kernel_new(PyObject *client, PyObject *args)
{
	const char *name;
	PyObject *described;
	if (!PyArg_ParseTuple(args, "sO!", &name, &PyTuple_Type, &described))
		return NULL;
	struct kernel *kernel = object_new(types.kernel);
	if (!kernel)
		return NULL;
	kernel->client = (struct client *)Py_NewRef(client);
	kernel->described = Py_NewRef(described);
	gpujob_error err;
	if (gpujob_kernel_find(kernel->client->handle, name, &kernel->handle, &err) < 0)
		error_raise(&err);
	for (Py_ssize_t i = 0; i < PyTuple_Size(described) && i < JOB_MAX_ARGS && !PyErr_Occurred(); i++) {
		struct param *param = &kernel->params[kernel->count++];
		parse_tuple(PyTuple_GetItem(described, i), "UOCp", &param->keyword, &param->dtype,
			    &param->kind, &param->required);
	}
	if (PyErr_Occurred())
		Py_CLEAR(kernel);
	return (PyObject *)kernel;
}

static void kernel_dealloc(struct kernel *kernel)
{
	Py_DECREF(kernel->described);
	Py_DECREF(kernel->client);
	object_free(kernel);
}

PyType_Spec kernel_spec = { "gpujob._native.Kernel", sizeof(struct kernel), 0, SEALED,
			    (PyType_Slot[]){ { Py_tp_dealloc, kernel_dealloc }, { 0 } } };

static bool is_dense(const gpujob_view *view)
{
	uint64_t pitch = view->item_size;
	bool dense = true;
	for (uint32_t axis = view->rank; axis-- > 0; pitch *= view->shape[axis])
		dense &= view->shape[axis] == 1 || view->pitch[axis] == pitch;
	return dense || pitch == 0;
}

static bool bind_array(struct client *client, const struct param *param, PyObject *value, gpujob_arg *arg)
{
	gpujob_view view;
	if (!memory_locate(client, value, param->kind == 'w', &view) || !is_dense(&view))
		return false;
	*arg = gpujob_span(&view);
	PyObject *dtype = PyObject_GetAttr(value, names.dtype);
	bool fits = dtype && PyObject_RichCompareBool(dtype, param->dtype, Py_EQ) == 1;
	Py_XDECREF(dtype);
	return fits;
}

/* The daemon checks the range of the narrower types. */
static bool bind_value(struct client *client, const struct param *param, PyObject *value, gpujob_arg *arg)
{
	uint64_t bits;
	switch (param->kind) {
	case 'r':
	case 'w':
		return bind_array(client, param, value, arg);
	case 'f':
		*arg = gpujob_real(PyFloat_AsDouble(value));
		break;
	case 'u':
		to_tag(value, &bits);
		*arg = gpujob_integer((int64_t)bits);
		break;
	default:
		*arg = gpujob_integer(PyLong_AsLongLong(value));
	}
	return !PyErr_Occurred();
}

static bool bind_all(const struct kernel *kernel, PyObject *keywords, gpujob_arg *args)
{
	Py_ssize_t used = 0;
	bool bound = true;
	for (size_t i = 0; i < kernel->count && bound; i++) {
		const struct param *param = &kernel->params[i];
		PyObject *value = Py_XNewRef(PyDict_GetItem(keywords, param->keyword));
		args[i] = gpujob_none();
		bound = value && value != Py_None ? bind_value(kernel->client, param, value, &args[i])
						  : !param->required;
		used += value != NULL;
		Py_XDECREF(value);
	}
	if (!bound)
		PyErr_Clear();
	return bound && used == PyDict_Size(keywords);
}

/* run(kernel, tag, keywords) */
PyObject *submit_kernel(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
	struct queue *queue = (struct queue *)self;
	if (count != 3 || !Py_IS_TYPE(args[0], types.kernel) || !PyDict_Check(args[2]) ||
	    ((struct kernel *)args[0])->client != queue->client)
		return PyErr_Format(PyExc_TypeError,
				    "run() takes a kernel of this connection, a tag and a dict");
	const struct kernel *kernel = (struct kernel *)args[0];
	uint64_t tag;
	gpujob_arg bound[JOB_MAX_ARGS];
	if (!to_tag(args[1], &tag))
		return NULL;
	if (!bind_all(kernel, args[2], bound))
		Py_RETURN_NONE;
	gpujob_error err;
	struct ticket *ticket = begin(queue);
	if (!ticket)
		return NULL;
	return finish(ticket, gpujob_run(queue->handle, tag, kernel->handle, bound, kernel->count, &err),
		      &err);
}

/* ---- the other jobs ---- */

PyObject *submit_copy(PyObject *self, PyObject *args)
{
	struct queue *queue = (struct queue *)self;
	uint64_t tag;
	PyObject *target, *source;
	gpujob_view to, from;
	if (!PyArg_ParseTuple(args, "O&OO", to_tag, &tag, &target, &source))
		return NULL;
	if (!memory_locate(queue->client, target, true, &to) ||
	    !memory_locate(queue->client, source, false, &from))
		Py_RETURN_NONE;
	gpujob_error err;
	struct ticket *ticket = begin(queue);
	return ticket ? finish(ticket, gpujob_copy_view(queue->handle, tag, &to, &from, &err), &err) : NULL;
}

PyObject *submit_fill(PyObject *self, PyObject *args)
{
	struct queue *queue = (struct queue *)self;
	uint64_t tag;
	PyObject *target, *item;
	gpujob_view to;
	if (!PyArg_ParseTuple(args, "O&OS", to_tag, &tag, &target, &item))
		return NULL;
	if (!memory_locate(queue->client, target, true, &to) || to.item_size != PyBytes_Size(item))
		Py_RETURN_NONE;
	gpujob_error err;
	struct ticket *ticket = begin(queue);
	return ticket ? finish(ticket, gpujob_fill(queue->handle, tag, &to, PyBytes_AsString(item), &err),
			       &err)
		      : NULL;
}

/* wait_for(tag, ticket); a job that does nothing if the ticket is None. */
PyObject *submit_wait(PyObject *self, PyObject *args)
{
	struct queue *queue = (struct queue *)self;
	uint64_t tag;
	PyObject *awaited;
	if (!PyArg_ParseTuple(args, "O&O", to_tag, &tag, &awaited))
		return NULL;
	const struct ticket *other = awaited == Py_None ? NULL : (struct ticket *)awaited;
	if (other && (!Py_IS_TYPE(awaited, types.ticket) || other->queue->client != queue->client))
		return PyErr_Format(PyExc_ValueError, "job: must be a job of the same connection");
	gpujob_error err;
	struct ticket *ticket = begin(queue);
	if (!ticket)
		return NULL;
	if (!other || other->number < other->queue->reaped)
		return finish(ticket, gpujob_nop(queue->handle, tag, &err), &err);
	gpujob_event *event = queue_place(other->queue, other->number)->event;
	return finish(ticket, gpujob_wait_for(queue->handle, tag, event, &err), &err);
}
