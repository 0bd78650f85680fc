/* A connection, and the requests that go through it. */
#include "client/python/native/native.h"

bool client_is_ours(const struct client *client)
{
	if (client_is_inherited(client))
		error_raise(&(gpujob_error){
			-EBADF, "the connection was made before fork(); the child must connect for itself" });
	return !client_is_inherited(client);
}

bool client_is_usable(const struct client *client)
{
	if (client->closed)
		error_raise(&(gpujob_error){ -ECONNRESET, "the connection was closed" });
	return !client->closed && client_is_ours(client);
}

static PyObject *text_or_error(int rc, char *text, const gpujob_error *err)
{
	PyObject *result = rc < 0 ? error_raise(err) : PyUnicode_FromString(text);
	free(text);
	return result;
}

PyObject *socket_path(PyObject *module, PyObject *unused)
{
	return PyUnicode_DecodeFSDefault(gpujob_socket_path(NULL));
}

PyObject *daemon_query(PyObject *module, PyObject *args)
{
	const char *socket, *topic;
	if (!PyArg_ParseTuple(args, "ys", &socket, &topic))
		return NULL;
	gpujob_error err;
	char *text = NULL;
	int rc;
	WITHOUT_GIL(rc = gpujob_query(socket, topic, &text, &err));
	return text_or_error(rc, text, &err);
}

PyObject *client_connect(PyObject *module, PyObject *args)
{
	const char *socket, *name;
	if (!PyArg_ParseTuple(args, "yy", &socket, &name))
		return NULL;
	struct client *client = object_new(types.client);
	if (!client)
		return NULL;
	client->generation = generation;
	gpujob_error err;
	int rc;
	WITHOUT_GIL(rc = gpujob_connect(socket, name, &client->handle, &err));
	if (rc < 0) {
		Py_DECREF(client);
		return error_raise(&err);
	}
	return (PyObject *)client;
}

static void client_dealloc(struct client *client)
{
	WITHOUT_GIL(gpujob_close(client->handle));
	object_free(client);
}

static PyObject *client_close(PyObject *self, PyObject *unused)
{
	struct client *client = (struct client *)self;
	client->closed = true;
	gpujob_disconnect(client->handle);
	Py_RETURN_NONE;
}

static PyObject *client_request(PyObject *self, PyObject *args)
{
	struct client *client = (struct client *)self;
	const char *request;
	if (!PyArg_ParseTuple(args, "s", &request) || !client_is_usable(client))
		return NULL;
	gpujob_error err;
	char *reply = NULL;
	int rc;
	WITHOUT_GIL(rc = gpujob_request(client->handle, request, -1, &reply, &err));
	return text_or_error(rc, reply, &err);
}

static PyObject *client_allocate(PyObject *self, PyObject *args)
{
	struct client *client = (struct client *)self;
	gpujob_memory_options options = { 0 };
	PyObject *shape;
	int device, kind, pitched, rc;
	if (!PyArg_ParseTuple(args, "iizIO!p", &device, &kind, &options.type, &options.item_size,
			      &PyTuple_Type, &shape, &pitched) ||
	    (rc = counts_from_tuple(shape, options.shape, GPUJOB_MAX_RANK)) < 0 || !client_is_usable(client))
		return NULL;
	options.rank = (uint32_t)rc;
	options.kind = kind;
	options.pitched = pitched;
	gpujob_error err;
	gpujob_memory *memory;
	WITHOUT_GIL(rc = gpujob_memory_new(client->handle, device, &options, &memory, &err));
	return rc < 0 ? error_raise(&err) : memory_wrap(client, memory);
}

static PyObject *client_open(PyObject *self, PyObject *args)
{
	struct client *client = (struct client *)self;
	const char *name;
	if (!PyArg_ParseTuple(args, "s", &name) || !client_is_usable(client))
		return NULL;
	gpujob_error err;
	gpujob_memory *memory;
	int rc;
	WITHOUT_GIL(rc = gpujob_buffer_open(client->handle, name, &memory, &err));
	return rc < 0 ? error_raise(&err) : memory_wrap(client, memory);
}

static PyObject *client_open_global(PyObject *self, PyObject *args)
{
	struct client *client = (struct client *)self;
	const char *name;
	int device, rc;
	if (!PyArg_ParseTuple(args, "is", &device, &name) || !client_is_usable(client))
		return NULL;
	gpujob_error err;
	gpujob_memory *memory;
	WITHOUT_GIL(rc = gpujob_global(client->handle, device, name, &memory, &err));
	if (rc < 0)
		return error_raise(&err);
	gpujob_memory_retain(memory);
	return memory_wrap(client, memory);
}

static PyObject *client_holds(PyObject *self, PyObject *operand)
{
	gpujob_view view;
	return PyBool_FromLong(memory_locate((struct client *)self, operand, false, &view));
}

static PyMethodDef methods[] = {
	{ "close", client_close, METH_NOARGS, NULL },
	{ "request", client_request, METH_VARARGS, NULL },
	{ "allocate", client_allocate, METH_VARARGS, NULL },
	{ "open", client_open, METH_VARARGS, NULL },
	{ "open_global", client_open_global, METH_VARARGS, NULL },
	{ "holds", client_holds, METH_O, NULL },
	{ "kernel", kernel_new, METH_VARARGS, NULL },
	{ "queue", queue_new, METH_VARARGS, NULL },
	{ "subscribe", subscription_new, METH_VARARGS, NULL },
	{ "calibrate", jungfrau_calibrate_darks, METH_VARARGS, NULL },
	{ "processor", processor_new, METH_VARARGS, NULL },
	{ 0 },
};

PyType_Spec client_spec = { "gpujob._native.Client", sizeof(struct client), 0, SEALED,
			    (PyType_Slot[]){
				    { Py_tp_dealloc, client_dealloc }, { Py_tp_methods, methods }, { 0 } } };
