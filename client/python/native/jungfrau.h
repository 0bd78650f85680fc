/* What the bindings of client/jungfrau share. Frames are opened anew for each call, from a description, so
 * no source is ever used by two threads. */
#pragma once

#include "client/python/native/native.h"

#include "client/jungfrau/jungfrau.h"

#define SCOPED(release) __attribute__((cleanup(release)))

/* These and the converters for "O&" below start as zeros, and are released whatever the result. */
struct source {
	struct frames *frames;
	const char **paths;
	Py_buffer words;
};

/* From (paths or words, shape, window, first, count), where zeros mean all. */
int to_source(PyObject *description, void *out);
void source_release(struct source *source);

struct constants {
	struct jungfrau_calibration calibration;
	Py_buffer mean, rms, gain, mask;
};

/* From (shape, mean, rms, gain, mask, darks). */
int to_constants(PyObject *description, void *out);
void constants_release(struct constants *constants);

/* From None or an index. */
int to_device(PyObject *index, void *out);

/* Lets go of the GIL for a run, and on the main thread runs signal handlers meanwhile. The first exception
 * stops the run, which finishes the frames that it has read. A second one ends the connection. */
struct watch {
	struct jungfrau_control control;
	gpujob *client;
	PyThreadState *state;
	PyObject *type, *value, *traceback;
};

void watch_begin(struct watch *watch, struct client *client, bool is_main_thread);

/* Returns false with the handler's exception, or else the run's. */
bool watch_end(struct watch *watch, int rc, const gpujob_error *err);

PyObject *notes_to_list(const struct notes *notes);
PyObject *report_to_tuple(const struct jungfrau_report *report);

/* False with an exception. */
bool has_size(const Py_buffer *array, uint64_t bytes);
