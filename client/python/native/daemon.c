/* A private daemon. It stops by itself when the thread that started it ends. */
#include "client/python/native/native.h"

#include "client/support/private_daemon.h"

struct daemon {
	PyObject ob_base;
	struct private_daemon process;
	unsigned generation;
};

PyObject *daemon_start(PyObject *module, PyObject *args)
{
	struct private_daemon_options options = { 0 };
	PyObject *words;
	int show_log, rc;
	if (!PyArg_ParseTuple(args, "yO!p", &options.program, &PyTuple_Type, &words, &show_log))
		return NULL;
	options.show_log = show_log;
	options.args = words_from_tuple(words);
	struct daemon *daemon = options.args ? object_new(types.daemon) : NULL;
	if (daemon) {
		gpujob_error err;
		daemon->generation = generation;
		WITHOUT_GIL(rc = private_daemon_start(&options, &daemon->process, &err));
		if (rc < 0) {
			Py_CLEAR(daemon);
			error_raise(&err);
		}
	}
	free((void *)options.args);
	return (PyObject *)daemon;
}

/* A child of fork() leaves its parent's daemon alone. */
static void stop(struct daemon *daemon)
{
	struct private_daemon process = daemon->process;
	daemon->process = (struct private_daemon){ 0 };
	if (daemon->generation == generation)
		WITHOUT_GIL(private_daemon_stop(&process));
}

static void daemon_dealloc(struct daemon *daemon)
{
	stop(daemon);
	object_free(daemon);
}

static PyObject *daemon_stop(PyObject *self, PyObject *unused)
{
	stop((struct daemon *)self);
	Py_RETURN_NONE;
}

static PyObject *daemon_socket(PyObject *self, PyObject *unused)
{
	return PyUnicode_DecodeFSDefault(((struct daemon *)self)->process.socket);
}

static PyMethodDef methods[] = {
	{ "stop", daemon_stop, METH_NOARGS, NULL },
	{ "socket", daemon_socket, METH_NOARGS, NULL },
	{ 0 },
};

PyType_Spec daemon_spec = { "gpujob._native.Daemon", sizeof(struct daemon), 0, SEALED,
			    (PyType_Slot[]){
				    { Py_tp_dealloc, daemon_dealloc }, { Py_tp_methods, methods }, { 0 } } };
