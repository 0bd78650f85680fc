/* Following a published queue. The producer's pages stay mapped for as long as any frame's array is alive. */
#include "client/python/native/native.h"

struct subscription {
	PyObject ob_base;
	struct client *client;
	gpujob_subscription *handle;
	bool closed;
};

struct frame {
	PyObject ob_base;
	struct subscription *subscription;
	gpujob_frame taken;
};

static bool is_usable(const struct subscription *subscription)
{
	if (subscription->closed)
		error_raise(&(gpujob_error){ -EBADF, "the subscription was closed" });
	return !subscription->closed && client_is_usable(subscription->client);
}

static void frame_dealloc(struct frame *frame)
{
	Py_DECREF(frame->subscription);
	object_free(frame);
}

static int frame_export(struct frame *frame, Py_buffer *out, int flags)
{
	const void *data = frame->taken.data ? frame->taken.data : "";
	return PyBuffer_FillInfo(out, (PyObject *)frame, (void *)data, (Py_ssize_t)frame->taken.size, true,
				 flags);
}

static PyObject *frame_describe(PyObject *self, PyObject *unused)
{
	const gpujob_frame *taken = &((struct frame *)self)->taken;
	return Py_BuildValue("KKNN", (unsigned long long)taken->number, (unsigned long long)taken->size,
			     completion_to_tuple(&taken->job),
			     taken->job.error.code ? error_new(&taken->job.error) : Py_NewRef(Py_None));
}

static PyObject *frame_release(PyObject *self, PyObject *unused)
{
	const struct frame *frame = (struct frame *)self;
	if (!is_usable(frame->subscription))
		return NULL;
	gpujob_error err;
	return none_or_error(gpujob_release(frame->subscription->handle, &frame->taken, &err), &err);
}

static PyMethodDef frame_methods[] = {
	{ "describe", frame_describe, METH_NOARGS, NULL },
	{ "release", frame_release, METH_NOARGS, NULL },
	{ 0 },
};

PyType_Spec frame_spec = { "gpujob._native.Frame", sizeof(struct frame), 0, SEALED,
			   (PyType_Slot[]){ { Py_tp_dealloc, frame_dealloc },
					    { Py_tp_methods, frame_methods },
					    { Py_bf_getbuffer, frame_export },
					    { 0 } } };

PyObject *subscription_new(PyObject *client, PyObject *args)
{
	const char *name;
	int viewer, rc;
	if (!PyArg_ParseTuple(args, "sp", &name, &viewer) || !client_is_usable((struct client *)client))
		return NULL;
	struct subscription *subscription = object_new(types.subscription);
	if (!subscription)
		return NULL;
	subscription->client = (struct client *)Py_NewRef(client);
	gpujob_error err;
	WITHOUT_GIL(rc = gpujob_subscribe(subscription->client->handle, name,
					  viewer ? GPUJOB_VIEWER : GPUJOB_WRITER, &subscription->handle,
					  &err));
	if (rc < 0) {
		Py_DECREF(subscription);
		return error_raise(&err);
	}
	return (PyObject *)subscription;
}

static void subscription_dealloc(struct subscription *subscription)
{
	WITHOUT_GIL(gpujob_unsubscribe(subscription->handle));
	Py_DECREF(subscription->client);
	object_free(subscription);
}

struct taking {
	struct frame *frame;
	int rc;
	gpujob_error err;
};

static bool try_next(void *context, int timeout_ms)
{
	struct taking *taking = context;
	const struct subscription *subscription = taking->frame->subscription;
	WITHOUT_GIL(taking->rc = gpujob_next(subscription->handle, &taking->frame->taken, timeout_ms,
					     &taking->err));
	return taking->rc != 0 || subscription->closed;
}

/* Gives None on a timeout. */
static PyObject *subscription_next(PyObject *self, PyObject *timeout)
{
	struct subscription *subscription = (struct subscription *)self;
	double seconds;
	if (!to_seconds(timeout, &seconds) || !is_usable(subscription))
		return NULL;
	struct taking taking = { .frame = object_new(types.frame) };
	if (!taking.frame)
		return NULL;
	taking.frame->subscription = (struct subscription *)Py_NewRef(self);
	bool usable = wait_in_steps(try_next, &taking, seconds) >= 0 && is_usable(subscription);
	if (usable && taking.rc > 0)
		return (PyObject *)taking.frame;
	Py_DECREF(taking.frame);
	return usable ? none_or_error(taking.rc, &taking.err) : NULL;
}

static PyObject *subscription_fileno(PyObject *self, PyObject *unused)
{
	struct subscription *subscription = (struct subscription *)self;
	return is_usable(subscription) ? PyLong_FromLong(gpujob_subscription_fd(subscription->handle)) : NULL;
}

static PyObject *subscription_close(PyObject *self, PyObject *unused)
{
	struct subscription *subscription = (struct subscription *)self;
	subscription->closed = true;
	WITHOUT_GIL(gpujob_leave(subscription->handle));
	Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
	{ "next", subscription_next, METH_O, NULL },
	{ "fileno", subscription_fileno, METH_NOARGS, NULL },
	{ "close", subscription_close, METH_NOARGS, NULL },
	{ 0 },
};

PyType_Spec subscription_spec = {
	"gpujob._native.Subscription", sizeof(struct subscription), 0, SEALED,
	(PyType_Slot[]){ { Py_tp_dealloc, subscription_dealloc }, { Py_tp_methods, methods }, { 0 } }
};
