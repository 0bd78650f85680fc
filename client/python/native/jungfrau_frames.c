/* Opening and reading frames, and watching over a run of them. */
#include "client/python/native/jungfrau.h"

#include "proto/error.h"

_Static_assert(sizeof(uint64_t) == sizeof(unsigned long long), "for the format K");

bool has_size(const Py_buffer *array, uint64_t bytes)
{
	if ((uint64_t)array->len != bytes)
		PyErr_Format(PyExc_ValueError, "an array has %zd bytes, where the frames need %llu",
			     array->len, (unsigned long long)bytes);
	return (uint64_t)array->len == bytes;
}

static int open_source(struct source *source, PyObject *what, struct frame_shape shape, gpujob_error *err)
{
	int rc;
	if (PyTuple_Check(what)) {
		size_t count = (size_t)PyTuple_Size(what);
		if (!(source->paths = words_from_tuple(what)))
			return -EINVAL;
		WITHOUT_GIL(rc = frames_open(source->paths, count, shape, &source->frames, err));
		return rc;
	}
	if (frame_shape_check(shape, err) < 0 || PyObject_GetBuffer(what, &source->words, PyBUF_SIMPLE) < 0)
		return -EINVAL;
	uint64_t count = (uint64_t)source->words.len / sizeof(uint16_t) / (shape.rows * shape.columns);
	return frames_from_memory(source->words.buf, count, shape, &source->frames, err);
}

int to_source(PyObject *description, void *out)
{
	struct source *source = out;
	struct frame_shape shape;
	struct window window;
	uint64_t first, count;
	PyObject *what;
	if (!parse_tuple(description, "O(KK)(KKKK)KK", &what, &shape.rows, &shape.columns, &window.top,
			 &window.left, &window.rows, &window.columns, &first, &count))
		return 0;
	gpujob_error err;
	int rc = open_source(source, what, shape, &err);
	if (rc == 0 && frames_info(source->frames)->live)
		rc = fail(&err, -EINVAL, "a live stream is not a run; use `gpuctl jungfrau` on it");
	if (rc == 0 && (window.rows || window.columns))
		rc = frames_crop(source->frames, window, &err);
	if (rc == 0 && count)
		rc = frames_select(source->frames, first, count, &err);
	if (rc == 0 && count && frames_info(source->frames)->count != count)
		rc = fail(&err, -ESTALE, "the run has become shorter since it was opened");
	if (rc < 0 && !PyErr_Occurred())
		error_raise(&err);
	return rc == 0;
}

void source_release(struct source *source)
{
	frames_close(source->frames);
	free((void *)source->paths);
	PyBuffer_Release(&source->words);
}

int to_device(PyObject *index, void *out)
{
	struct jungfrau_device *device = out;
	device->chosen = index != Py_None;
	return !device->chosen || PyArg_Parse(index, "i", &device->index);
}

PyObject *notes_to_list(const struct notes *notes)
{
	PyObject *list = PyList_New(notes->count);
	for (unsigned i = 0; list && i < notes->count; i++) {
		PyObject *text =
			PyUnicode_DecodeUTF8(notes->text[i], (Py_ssize_t)strlen(notes->text[i]), "replace");
		if (!text || PyList_SetItem(list, i, text) < 0)
			Py_CLEAR(list);
	}
	return list;
}

PyObject *report_to_tuple(const struct jungfrau_report *report)
{
	return Py_BuildValue("KKKKdN", report->frames, report->incomplete_frames, report->missing_packets,
			     report->skipped_frames, report->seconds, notes_to_list(&report->notes));
}

static PyObject *window_to_tuple(struct window window)
{
	return Py_BuildValue("KKKK", window.top, window.left, window.rows, window.columns);
}

PyObject *jungfrau_describe(PyObject *module, PyObject *args)
{
	SCOPED(source_release) struct source source = { 0 };
	if (!PyArg_ParseTuple(args, "O&", to_source, &source))
		return NULL;
	const struct frames_info *info = frames_info(source.frames);
	PyObject *modules = PyList_New(0);
	for (uint64_t i = 0; modules && i < frames_modules(info); i++) {
		struct window shown = window_overlap(frames_module(info, i), info->window);
		PyObject *entry = shown.rows ? window_to_tuple(shown) : NULL;
		if (shown.rows && (!entry || PyList_Append(modules, entry) < 0))
			Py_CLEAR(modules);
		Py_XDECREF(entry);
	}
	return Py_BuildValue("KNNNdN", info->count, window_to_tuple(info->window), modules,
			     PyBool_FromLong(info->hg0), info->exposure,
			     notes_to_list(frames_notes(source.frames)));
}

PyObject *jungfrau_read(PyObject *module, PyObject *args)
{
	enum { PIXELS_BETWEEN_SIGNALS = 1 << 23 };
	SCOPED(source_release) struct source source = { 0 };
	SCOPED(PyBuffer_Release) Py_buffer out = { 0 };
	if (!PyArg_ParseTuple(args, "O&w*", to_source, &source, &out))
		return NULL;
	const struct frames_info *info = frames_info(source.frames);
	uint64_t pixels = window_pixels(info->window);
	if (!has_size(&out, info->count * pixels * sizeof(uint16_t)))
		return NULL;
	int count = 1, most = (int)howmany(PIXELS_BETWEEN_SIGNALS, pixels);
	for (uint16_t *to = out.buf; count; to += (uint64_t)count * pixels) {
		gpujob_error err;
		WITHOUT_GIL(count = frames_read(source.frames, to, most, &err));
		if (count < 0)
			return error_raise(&err);
		if (PyErr_CheckSignals() < 0)
			return NULL;
	}
	return notes_to_list(frames_notes(source.frames));
}

static bool look_for_signals(void *context, uint64_t done, uint64_t total)
{
	struct watch *watch = context;
	PyEval_RestoreThread(watch->state);
	if (PyErr_CheckSignals() < 0 && watch->type) {
		PyErr_Clear();
		gpujob_disconnect(watch->client);
	}
	if (PyErr_Occurred())
		PyErr_Fetch(&watch->type, &watch->value, &watch->traceback);
	PyEval_SaveThread();
	return !watch->type;
}

void watch_begin(struct watch *watch, struct client *client, bool is_main_thread)
{
	*watch = (struct watch){ .control = { is_main_thread ? look_for_signals : NULL, watch },
				 .client = client->handle,
				 .state = PyEval_SaveThread() };
}

bool watch_end(struct watch *watch, int rc, const gpujob_error *err)
{
	PyEval_RestoreThread(watch->state);
	if (watch->type)
		PyErr_Restore(watch->type, watch->value, watch->traceback);
	else if (rc < 0)
		error_raise(err);
	return !watch->type && rc >= 0;
}
