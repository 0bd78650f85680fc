/* The module, and what its types have in common. */
#include "client/python/native/native.h"

#include <math.h>
#include <pthread.h>

#include "proto/clock.h"

/* How long Ctrl-C can go unanswered. */
enum { STEP_MS = 50 };

struct types types;
struct names names;
unsigned generation;

static PyObject *error_for; /* gpujob.errors.error_for */

void *object_new(PyTypeObject *type)
{
	return PyType_GenericAlloc(type, 0);
}

void object_free(void *object)
{
	PyTypeObject *type = Py_TYPE((PyObject *)object);
	PyObject_Free(object);
	Py_DECREF(type);
}

PyObject *error_new(const gpujob_error *err)
{
	return PyObject_CallFunction(error_for, "iy", -err->code, err->message);
}

void *error_raise(const gpujob_error *err)
{
	PyObject *error = error_new(err);
	if (error)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_XDECREF(error);
	return NULL;
}

PyObject *none_or_error(int rc, const gpujob_error *err)
{
	return rc < 0 ? error_raise(err) : Py_NewRef(Py_None);
}

int wait_in_steps(bool (*step)(void *context, int timeout_ms), void *context, double seconds)
{
	for (uint64_t start = clock_now();;) {
		double left_ms = seconds * 1000 - (double)(clock_now() - start) / MILLISECOND;
		if (step(context, (int)ceil(fmax(0, fmin(left_ms, STEP_MS)))))
			return 1;
		if (left_ms <= STEP_MS)
			return 0;
		if (PyErr_CheckSignals() < 0)
			return -1;
	}
}

int to_seconds(PyObject *value, void *seconds)
{
	double number = value == Py_None ? INFINITY : PyFloat_AsDouble(value);
	if (!(number >= 0) && !PyErr_Occurred())
		PyErr_SetString(PyExc_ValueError, "timeout: must be seconds from 0 up, or None");
	*(double *)seconds = number;
	return number >= 0;
}

bool parse_tuple(PyObject *tuple, const char *format, ...)
{
	if (!PyTuple_Check(tuple)) {
		PyErr_SetString(PyExc_TypeError, "a tuple is needed");
		return false;
	}
	va_list outputs;
	va_start(outputs, format);
	bool parsed = PyArg_VaParse(tuple, format, outputs);
	va_end(outputs);
	return parsed;
}

PyObject *counts_to_tuple(const uint64_t *counts, size_t length)
{
	PyObject *tuple = PyTuple_New((Py_ssize_t)length);
	for (size_t i = 0; tuple && i < length; i++) {
		PyObject *count = PyLong_FromUnsignedLongLong(counts[i]);
		if (!count || PyTuple_SetItem(tuple, (Py_ssize_t)i, count) < 0)
			Py_CLEAR(tuple);
	}
	return tuple;
}

int counts_from_tuple(PyObject *tuple, uint64_t *counts, int max)
{
	Py_ssize_t length = PyTuple_Size(tuple);
	if (length > max)
		PyErr_Format(PyExc_ValueError, "shape: has %zd axes, and at most %d are allowed", length,
			     max);
	for (Py_ssize_t i = 0; i < length && !PyErr_Occurred(); i++)
		counts[i] = PyLong_AsUnsignedLongLong(PyTuple_GetItem(tuple, i));
	return PyErr_Occurred() ? -1 : (int)length;
}

const char **words_from_tuple(PyObject *tuple)
{
	Py_ssize_t count = PyTuple_Size(tuple);
	const char **words = (const char **)calloc((size_t)count + 1, sizeof *words);
	if (!words)
		PyErr_NoMemory();
	for (Py_ssize_t i = 0; words && i < count; i++) {
		if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &words[i])) {
			free((void *)words);
			return NULL;
		}
	}
	return words;
}

static void count_fork(void)
{
	generation++;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
	*type = (PyTypeObject *)PyType_FromSpec(spec);
	return *type && PyModule_AddType(module, *type) == 0;
}

static bool fill_module(PyObject *module)
{
	PyObject *errors = PyImport_ImportModule("gpujob.errors");
	error_for = errors ? PyObject_GetAttrString(errors, "error_for") : NULL;
	Py_XDECREF(errors);
	return error_for && (names.dtype = PyUnicode_InternFromString("dtype")) &&
	       (names.memory = PyUnicode_InternFromString("_memory")) &&
	       PyModule_AddStringConstant(module, "VERSION", GPUJOB_VERSION) == 0 &&
	       add_type(module, &client_spec, &types.client) &&
	       add_type(module, &memory_spec, &types.memory) &&
	       add_type(module, &kernel_spec, &types.kernel) && add_type(module, &queue_spec, &types.queue) &&
	       add_type(module, &ticket_spec, &types.ticket) &&
	       add_type(module, &subscription_spec, &types.subscription) &&
	       add_type(module, &frame_spec, &types.frame) && add_type(module, &daemon_spec, &types.daemon) &&
	       add_type(module, &processor_spec, &types.processor);
}

static PyMethodDef functions[] = {
	{ "connect", client_connect, METH_VARARGS, NULL },
	{ "query", daemon_query, METH_VARARGS, NULL },
	{ "socket_path", socket_path, METH_NOARGS, NULL },
	{ "start_daemon", daemon_start, METH_VARARGS, NULL },
	{ "stream_copy", memory_stream, METH_VARARGS, NULL },
	{ "describe_frames", jungfrau_describe, METH_VARARGS, NULL },
	{ "read_frames", jungfrau_read, METH_VARARGS, NULL },
	{ "load_constants", jungfrau_load_files, METH_VARARGS, NULL },
	{ "save_constants", jungfrau_save_file, METH_VARARGS, NULL },
	{ "result_layout", jungfrau_result_layout, METH_VARARGS, NULL },
	{ 0 },
};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "gpujob._native", .m_size = -1,
					  .m_methods = functions };
	PyObject *module = PyModule_Create(&definition);
	if (module && !fill_module(module))
		Py_CLEAR(module);
	pthread_atfork(NULL, NULL, count_fork);
	return module;
}
