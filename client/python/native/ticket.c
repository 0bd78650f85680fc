/* A job's verdict, once its queue has reaped it. */
#include "client/python/native/native.h"

static bool is_reaped(const struct ticket *ticket)
{
	return ticket->number < ticket->queue->reaped;
}

static void ticket_dealloc(struct ticket *ticket)
{
	struct place *place = queue_place(ticket->queue, ticket->number);
	if (place->ticket == ticket)
		place->ticket = NULL;
	Py_DECREF(ticket->queue);
	object_free(ticket);
}

static PyObject *ticket_is_reaped(PyObject *self, PyObject *unused)
{
	return PyBool_FromLong(is_reaped((struct ticket *)self));
}

static PyObject *ticket_wait(PyObject *self, PyObject *timeout)
{
	struct ticket *ticket = (struct ticket *)self;
	double seconds;
	int rc = to_seconds(timeout, &seconds) ? queue_await(ticket->queue, ticket->number + 1, seconds) : -1;
	return rc < 0 ? NULL : PyBool_FromLong(rc);
}

static PyObject *ticket_raise_failure(PyObject *self, PyObject *unused)
{
	struct ticket *ticket = (struct ticket *)self;
	if (ticket->completion.error.code)
		queue_forget_failure(ticket->queue, ticket->number);
	return none_or_error(ticket->completion.error.code, &ticket->completion.error);
}

PyObject *completion_to_tuple(const gpujob_completion *done)
{
	const uint64_t times[] = { done->submitted_ns, done->started_ns, done->finished_ns, done->device_ns };
	return Py_BuildValue(
		"KNNN", (unsigned long long)done->tag, counts_to_tuple(done->results, GPUJOB_MAX_RESULTS),
		counts_to_tuple(times, sizeof times / sizeof *times), PyBool_FromLong(done->writer_left));
}

static PyObject *ticket_completion(PyObject *self, PyObject *unused)
{
	return completion_to_tuple(&((struct ticket *)self)->completion);
}

static PyMethodDef methods[] = {
	{ "is_reaped", ticket_is_reaped, METH_NOARGS, NULL },
	{ "wait", ticket_wait, METH_O, NULL },
	{ "raise_failure", ticket_raise_failure, METH_NOARGS, NULL },
	{ "completion", ticket_completion, METH_NOARGS, NULL },
	{ 0 },
};

PyType_Spec ticket_spec = { "gpujob._native.Ticket", sizeof(struct ticket), 0, SEALED,
			    (PyType_Slot[]){
				    { Py_tp_dealloc, ticket_dealloc }, { Py_tp_methods, methods }, { 0 } } };
