/* Calibrations: from darks and files to arrays, and from arrays to a file. */
#include "client/python/native/jungfrau.h"

static bool fits(const Py_buffer *map, uint64_t bytes)
{
	return !map->buf || has_size(map, bytes);
}

/* On failure the parser releases the buffers itself, which leaves them safe to release again. */
int to_constants(PyObject *description, void *out)
{
	struct constants *constants = out;
	struct jungfrau_calibration *calibration = &constants->calibration;
	uint64_t *darks = calibration->darks;
	gpujob_error err;
	if (!parse_tuple(description, "(KK)z*z*z*z*(KKK)", &calibration->shape.rows,
			 &calibration->shape.columns, &constants->mean, &constants->rms, &constants->gain,
			 &constants->mask, &darks[0], &darks[1], &darks[2]))
		return 0;
	if (frame_shape_check(calibration->shape, &err) < 0)
		return error_raise(&err) != NULL;
	uint64_t pixels = calibration->shape.rows * calibration->shape.columns;
	uint64_t maps = JUNGFRAU_STAGES * pixels * sizeof(double);
	calibration->mean = constants->mean.buf;
	calibration->rms = constants->rms.buf;
	calibration->gain = constants->gain.buf;
	calibration->mask = constants->mask.buf;
	return fits(&constants->mean, maps) && fits(&constants->rms, maps) && fits(&constants->gain, maps) &&
	       fits(&constants->mask, pixels * sizeof(uint32_t));
}

void constants_release(struct constants *constants)
{
	PyBuffer_Release(&constants->mean);
	PyBuffer_Release(&constants->rms);
	PyBuffer_Release(&constants->gain);
	PyBuffer_Release(&constants->mask);
}

static PyObject *map_to_bytes(const void *map, uint64_t size)
{
	return map ? PyByteArray_FromStringAndSize(map, (Py_ssize_t)size) : Py_NewRef(Py_None);
}

/* As to_constants() takes it. */
static PyObject *calibration_to_tuple(const struct jungfrau_calibration *calibration)
{
	struct frame_shape shape = calibration->shape;
	uint64_t pixels = shape.rows * shape.columns, maps = JUNGFRAU_STAGES * pixels * sizeof(double);
	return Py_BuildValue("(KK)NNNNN", shape.rows, shape.columns, map_to_bytes(calibration->mean, maps),
			     map_to_bytes(calibration->rms, maps), map_to_bytes(calibration->gain, maps),
			     map_to_bytes(calibration->mask, pixels * sizeof(uint32_t)),
			     counts_to_tuple(calibration->darks, JUNGFRAU_STAGES));
}

/* A converter for "O&": bytes, or None. */
static int to_path(PyObject *value, void *path)
{
	return value == Py_None || PyArg_Parse(value, "y", path);
}

PyObject *jungfrau_load_files(PyObject *module, PyObject *args)
{
	SCOPED(source_release) struct source source = { 0 };
	SCOPED(jungfrau_calibration_free) struct jungfrau_calibration calibration = { 0 };
	struct jungfrau_files files = { 0 };
	PyObject *gains;
	int hg0, rc;
	if (!PyArg_ParseTuple(args, "O&O&O&O&O&O!O&p", to_source, &source, to_path, &files.pedestal[0],
			      to_path, &files.pedestal[1], to_path, &files.pedestal[2], to_path, &files.rms,
			      &PyTuple_Type, &gains, to_path, &files.mask, &hg0) ||
	    !(files.gain = words_from_tuple(gains)))
		return NULL;
	files.gain_count = (size_t)PyTuple_Size(gains);
	files.hg0 = hg0;
	gpujob_error err;
	WITHOUT_GIL(rc = jungfrau_load(&files, frames_info(source.frames), &calibration, &err));
	free((void *)files.gain);
	return rc < 0 ? error_raise(&err) : calibration_to_tuple(&calibration);
}

PyObject *jungfrau_calibrate_darks(PyObject *self, PyObject *args)
{
	struct client *client = (struct client *)self;
	SCOPED(source_release) struct source darks = { 0 };
	SCOPED(source_release) struct source run = { 0 };
	SCOPED(PyBuffer_Release) Py_buffer stages = { 0 };
	SCOPED(jungfrau_calibration_free) struct jungfrau_calibration calibration = { 0 };
	struct jungfrau_dark_options options = { 0 };
	int hg0, is_main_thread;
	if (!PyArg_ParseTuple(args, "O&O&dpz*O&p", to_source, &darks, to_source, &run, &options.max_rms, &hg0,
			      &stages, to_device, &options.device, &is_main_thread) ||
	    !client_is_usable(client))
		return NULL;
	options.hg0 = hg0;
	options.stages = stages.buf;
	options.stage_count = (uint64_t)stages.len;

	struct watch watch;
	struct notes notes = { 0 };
	struct jungfrau_report report;
	gpujob_error err;
	watch_begin(&watch, client, is_main_thread);
	int rc = jungfrau_match_darks(darks.frames, frames_info(run.frames), &notes, &err);
	if (rc == 0)
		rc = jungfrau_calibrate(client->handle, darks.frames, &options, &watch.control, &calibration,
					&report, &err);
	if (!watch_end(&watch, rc, &err))
		return NULL;
	return Py_BuildValue("NNN", calibration_to_tuple(&calibration), report_to_tuple(&report),
			     notes_to_list(&notes));
}

PyObject *jungfrau_save_file(PyObject *module, PyObject *args)
{
	SCOPED(constants_release) struct constants constants = { 0 };
	SCOPED(source_release) struct source source = { 0 };
	const char *path;
	int replace, rc;
	if (!PyArg_ParseTuple(args, "O&O&yp", to_constants, &constants, to_source, &source, &path, &replace))
		return NULL;
	struct output *output = NULL;
	gpujob_error err;
	WITHOUT_GIL({
		rc = output_new(path, &(struct output_options){ .replace = replace }, &output, &err);
		if (rc == 0)
			rc = jungfrau_save(&constants.calibration, frames_info(source.frames), output, &err);
		output_free(output);
	});
	return none_or_error(rc, &err);
}
