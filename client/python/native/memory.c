/* Regions and buffers. A region exports its bytes, so an array over them keeps it alive; and any array is
 * traced back to its region by its address, whatever NumPy has done to it since. */
#include "client/python/native/native.h"

#include <search.h>

#include "client/stream_copy.h"

/* Extents that overlap are equal, and regions never do. */
static int compare_extents(const void *left, const void *right)
{
	const struct extent *a = left, *b = right;
	return (a->start >= b->end) - (a->end <= b->start);
}

PyObject *memory_wrap(struct client *client, gpujob_memory *handle)
{
	struct memory *memory = object_new(types.memory);
	if (!memory) {
		gpujob_memory_free(handle);
		return NULL;
	}
	memory->client = (struct client *)Py_NewRef((PyObject *)client);
	memory->handle = handle;
	memory->view = gpujob_view_of(handle);
	uintptr_t start = (uintptr_t)gpujob_data(handle);
	memory->mapping = (struct extent){ start, start + gpujob_size(handle) };
	if (start && !tsearch(&memory->mapping, &client->regions, compare_extents)) {
		Py_DECREF(memory);
		return PyErr_NoMemory();
	}
	return (PyObject *)memory;
}

static void memory_dealloc(struct memory *memory)
{
	if (memory->mapping.start)
		tdelete(&memory->mapping, &memory->client->regions, compare_extents);
	if (!memory->whole)
		WITHOUT_GIL(gpujob_memory_free(memory->handle));
	Py_XDECREF((PyObject *)memory->whole);
	Py_DECREF(memory->client);
	object_free(memory);
}

static const struct memory *region_at(struct client *client, const void *address)
{
	const struct extent byte = { (uintptr_t)address, (uintptr_t)address + 1 };
	char **found = (char **)tfind(&byte, &client->regions, compare_extents);
	return found ? (struct memory *)(*found - offsetof(struct memory, mapping)) : NULL;
}

gpujob_arg region_slice(struct client *client, const Py_buffer *bytes)
{
	const struct memory *region = region_at(client, bytes->buf);
	if (!region)
		return gpujob_none();
	return gpujob_slice(region->handle, (uintptr_t)bytes->buf - region->mapping.start,
			    (uint64_t)bytes->len);
}

gpujob_memory *region_under(struct client *client, PyObject *array)
{
	Py_buffer bytes;
	if (PyObject_GetBuffer(array, &bytes, PyBUF_STRIDED_RO) < 0)
		return NULL;
	const struct memory *region = region_at(client, bytes.buf);
	gpujob_memory *handle = region ? region->handle : NULL;
	PyBuffer_Release(&bytes);
	if (!handle)
		PyErr_SetString(PyExc_ValueError, "region: must be an array from this connection's region()");
	return handle;
}

static bool locate_array(struct client *client, const Py_buffer *array, gpujob_view *out)
{
	const struct memory *region = region_at(client, array->buf);
	if (!region || array->itemsize > UINT32_MAX || (array->ndim && !array->strides))
		return false;
	*out = (gpujob_view){ .handle = region->view.handle,
			      .offset = (uintptr_t)array->buf - region->mapping.start,
			      .item_size = (uint32_t)array->itemsize,
			      .rank = (uint32_t)array->ndim };
	if (array->ndim > GPUJOB_MAX_RANK) {
		out->rank = 1;
		out->shape[0] = (uint64_t)(array->len / array->itemsize);
		out->pitch[0] = out->item_size;
		return PyBuffer_IsContiguous(array, 'C');
	}
	for (int axis = 0; axis < array->ndim; axis++) {
		if (array->strides[axis] < 0)
			return false;
		out->shape[axis] = (uint64_t)array->shape[axis];
		out->pitch[axis] = (uint64_t)array->strides[axis];
	}
	return true;
}

bool memory_locate(struct client *client, PyObject *operand, bool written, gpujob_view *out)
{
	bool found = false;
	Py_buffer array;
	if (!PyObject_CheckBuffer(operand)) {
		PyObject *inner = PyObject_GetAttr(operand, names.memory);
		const struct memory *memory = (struct memory *)inner;
		found = inner && Py_IS_TYPE(inner, types.memory) && memory->client == client;
		if (found)
			*out = memory->view;
		Py_XDECREF(inner);
	} else if (PyObject_GetBuffer(operand, &array, written ? PyBUF_STRIDED : PyBUF_STRIDED_RO) == 0) {
		found = array.itemsize > 0 && locate_array(client, &array, out);
		PyBuffer_Release(&array);
	}
	if (!found)
		PyErr_Clear();
	return found;
}

PyObject *memory_stream(PyObject *module, PyObject *args)
{
	Py_buffer to, from;
	if (!PyArg_ParseTuple(args, "w*y*", &to, &from))
		return NULL;
	bool fits = to.len == from.len;
	if (fits)
		WITHOUT_GIL(stream_copy(to.buf, from.buf, (size_t)to.len));
	PyBuffer_Release(&to);
	PyBuffer_Release(&from);
	return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "the sizes differ");
}

static int memory_export(struct memory *memory, Py_buffer *out, int flags)
{
	static char nothing;
	if (gpujob_memory_device(memory->handle) != GPUJOB_HOST) {
		PyErr_SetString(PyExc_BufferError, "a buffer's bytes are on the device; download them");
		return -1;
	}
	void *data = gpujob_data(memory->handle);
	return PyBuffer_FillInfo(out, (PyObject *)memory, data ? data : &nothing,
				 (Py_ssize_t)gpujob_size(memory->handle), false, flags);
}

static PyObject *memory_describe(PyObject *self, PyObject *unused)
{
	const struct memory *memory = (struct memory *)self;
	const gpujob_view *view = &memory->view;
	return Py_BuildValue("izIKNN", gpujob_memory_device(memory->handle), gpujob_type(memory->handle),
			     view->item_size, (unsigned long long)view->offset,
			     counts_to_tuple(view->shape, view->rank),
			     counts_to_tuple(view->pitch, view->rank));
}

/* The daemon checks the bounds when a job uses it. */
static PyObject *memory_part(PyObject *self, PyObject *args)
{
	struct memory *memory = (struct memory *)self;
	gpujob_view view = memory->view;
	unsigned long long offset;
	PyObject *shape, *pitch;
	int rank;
	if (!PyArg_ParseTuple(args, "IKO!O!", &view.item_size, &offset, &PyTuple_Type, &shape, &PyTuple_Type,
			      &pitch) ||
	    (rank = counts_from_tuple(shape, view.shape, GPUJOB_MAX_RANK)) < 0 ||
	    counts_from_tuple(pitch, view.pitch, rank) < 0)
		return NULL;
	struct memory *part = object_new(types.memory);
	if (!part)
		return NULL;
	part->client = (struct client *)Py_NewRef((PyObject *)memory->client);
	part->whole = (struct memory *)Py_NewRef(memory->whole ? (PyObject *)memory->whole : self);
	part->handle = memory->handle;
	part->view = view;
	part->view.offset = offset;
	part->view.rank = (uint32_t)rank;
	return (PyObject *)part;
}

static PyObject *memory_name(PyObject *self, PyObject *args)
{
	struct memory *memory = (struct memory *)self;
	const char *name;
	int shared, replace, rc;
	if (!PyArg_ParseTuple(args, "spp", &name, &shared, &replace) || !client_is_usable(memory->client))
		return NULL;
	if (memory->whole)
		return PyErr_Format(PyExc_ValueError,
				    "only a whole buffer can have a name, not a part of one");
	gpujob_error err;
	unsigned flags = (shared ? GPUJOB_SHARED : 0) | (replace ? GPUJOB_REPLACE : 0);
	WITHOUT_GIL(rc = gpujob_buffer_name(memory->handle, name, flags, &err));
	return none_or_error(rc, &err);
}

static PyMethodDef methods[] = {
	{ "describe", memory_describe, METH_NOARGS, NULL },
	{ "part", memory_part, METH_VARARGS, NULL },
	{ "name", memory_name, METH_VARARGS, NULL },
	{ 0 },
};

PyType_Spec memory_spec = { "gpujob._native.Memory", sizeof(struct memory), 0, SEALED,
			    (PyType_Slot[]){ { Py_tp_dealloc, memory_dealloc },
					     { Py_tp_methods, methods },
					     { Py_bf_getbuffer, memory_export },
					     { 0 } } };
