/* A processor, and the sink that collects its lists and figures. */
#include "client/python/native/jungfrau.h"

#include "proto/error.h"

struct processor {
	PyObject ob_base;
	struct client *client;
	struct jungfrau_processor *handle;
	struct jungfrau_options options;
	struct frame_shape shape;
	bool busy;
};

static bool read_origins(const Py_buffer *places, struct origins *origins)
{
	if ((size_t)places->len > sizeof origins->place) {
		PyErr_Format(PyExc_ValueError, "origins: at most %d modules can be placed", ORIGINS_MAX);
		return false;
	}
	origins->count = (uint32_t)((size_t)places->len / sizeof *origins->place);
	memcpy(origins->place, places->buf, (size_t)places->len);
	return true;
}

/* A converter for "O&", from gpujob.jungfrau.options.Fields. */
static int to_options(PyObject *fields, void *out)
{
	struct jungfrau_options *options = out;
	SCOPED(PyBuffer_Release) Py_buffer origins = { 0 };
	int plain, statistics, track, geometry, veto_switched;
	if (!parse_tuple(fields, "IdIpIIppdIpIIy*IIpIO&", &options->product, &options->photon_energy,
			 &options->type, &plain, &options->fixed, &options->sum, &statistics, &track,
			 &options->sigmas, &options->window, &geometry, &options->gaps, &options->turns,
			 &origins, &options->threshold, &options->veto, &veto_switched,
			 &options->cluster_size, to_device, &options->device))
		return 0;
	options->plain = plain;
	options->statistics = statistics;
	options->track = track;
	options->geometry = geometry;
	options->veto_switched = veto_switched;
	return read_origins(&origins, &options->origins);
}

PyObject *jungfrau_result_layout(PyObject *module, PyObject *args)
{
	SCOPED(source_release) struct source source = { 0 };
	struct jungfrau_options options = { 0 };
	if (!PyArg_ParseTuple(args, "O&O&", to_source, &source, to_options, &options))
		return NULL;
	struct layout layout;
	gpujob_error err;
	if (jungfrau_layout(&options, frames_info(source.frames), &layout, &err) < 0)
		return error_raise(&err);
	return Py_BuildValue("sN", elements[layout.type].name, counts_to_tuple(layout.shape, layout.rank));
}

PyObject *processor_new(PyObject *self, PyObject *args)
{
	struct client *client = (struct client *)self;
	SCOPED(source_release) struct source source = { 0 };
	SCOPED(constants_release) struct constants constants = { 0 };
	struct jungfrau_options options = { 0 };
	const char *share;
	if (!PyArg_ParseTuple(args, "O&O&O&s", to_source, &source, to_constants, &constants, to_options,
			      &options, &share) ||
	    !client_is_usable(client))
		return NULL;
	struct processor *processor = object_new(types.processor);
	if (!processor)
		return NULL;
	const struct frames_info *info = frames_info(source.frames);
	processor->client = (struct client *)Py_NewRef(self);
	snprintf(options.share, sizeof options.share, "%s", share);
	processor->options = options;
	processor->shape = info->shape;
	gpujob_error err;
	int rc;
	WITHOUT_GIL(rc = jungfrau_processor_new(client->handle, info, &constants.calibration, &options,
						&processor->handle, &err));
	if (rc < 0) {
		Py_DECREF(processor);
		return error_raise(&err);
	}
	return (PyObject *)processor;
}

static void processor_dealloc(struct processor *processor)
{
	WITHOUT_GIL(jungfrau_processor_free(processor->handle));
	Py_DECREF(processor->client);
	object_free(processor);
}

/* Threads take turns in the package, but a signal handler could still come in here during a run. */
static bool claim(struct processor *processor)
{
	if (processor->busy)
		PyErr_SetString(PyExc_RuntimeError, "it is in the middle of a run");
	if (processor->busy || !client_is_usable(processor->client))
		return false;
	processor->busy = true;
	return true;
}

/* ---- a run ---- */

/* As _RESULT in gpujob.jungfrau.processing. */
struct record {
	uint64_t number, bunch_id, missing_packets, frames, entries, lit, vetoed;
	int64_t g1, g2, saturated, invalid, total;
	double maximum;
};

struct collector {
	struct pile {
		FILE *stream;
		char *bytes;
		size_t size;
	} records, rows;
	uint64_t row_bytes; /* 0 if the rows are not wanted */
	int64_t frame;
};

static void collector_release(struct collector *collector)
{
	struct pile *piles[] = { &collector->records, &collector->rows };
	for (int i = 0; i < 2; i++) {
		if (piles[i]->stream)
			fclose(piles[i]->stream);
		free(piles[i]->bytes);
	}
}

static bool pile_open(struct pile *pile)
{
	pile->stream = open_memstream(&pile->bytes, &pile->size);
	return pile->stream || PyErr_NoMemory();
}

static PyObject *pile_to_bytes(struct pile *pile)
{
	if (fflush(pile->stream) != 0)
		return PyErr_NoMemory();
	return PyByteArray_FromStringAndSize(pile->bytes, (Py_ssize_t)pile->size);
}

/* Each row is preceded by the index of its frame. */
static int collect(void *context, const struct jungfrau_result *result, gpujob_error *err)
{
	struct collector *collector = context;
	const struct jungfrau_statistics *statistics = &result->statistics;
	const struct record record = {
		result->tag.number,    result->tag.bunch_id, result->tag.missing_packets,
		result->frames,        result->rows,         result->lit,
		result->vetoed,        statistics->g1,       statistics->g2,
		statistics->saturated, statistics->invalid,  statistics->total,
		statistics->maximum,
	};
	bool kept = fwrite_unlocked(&record, sizeof record, 1, collector->records.stream);
	FILE *rows = collector->rows.stream;
	for (uint64_t i = 0, size = collector->row_bytes; size && kept && i < result->rows; i++)
		kept = fwrite_unlocked(&collector->frame, sizeof collector->frame, 1, rows) &&
		       fwrite_unlocked((const char *)result->data + i * size, size, 1, rows);
	collector->frame += result->frames;
	return kept ? 0 : fail(err, -ENOMEM, "no memory for the results; write them to a file instead");
}

static PyObject *run(struct processor *processor, struct source *source, struct jungfrau_sink sink,
		     gpujob_arg images_at, uint64_t row_bytes, bool is_main_thread)
{
	SCOPED(collector_release) struct collector collector = { .row_bytes = row_bytes };
	if (!pile_open(&collector.records) || !pile_open(&collector.rows) || !claim(processor))
		return NULL;
	sink.take = collect;
	sink.context = &collector;
	struct watch watch;
	struct jungfrau_report report;
	gpujob_error err;
	gpujob_arg frames_at = region_slice(processor->client, &source->words);
	watch_begin(&watch, processor->client, is_main_thread);
	watch.control.frames_at = frames_at;
	watch.control.images_at = images_at;
	int rc = jungfrau_process(processor->handle, source->frames, &sink, &watch.control, &report, &err);
	bool succeeded = watch_end(&watch, rc, &err);
	processor->busy = false;
	if (!succeeded)
		return NULL;
	return Py_BuildValue("NNN", report_to_tuple(&report), pile_to_bytes(&collector.records),
			     pile_to_bytes(&collector.rows));
}

/* `images` is ignored if the results are lists. */
static PyObject *processor_collect(PyObject *self, PyObject *args)
{
	struct processor *processor = (struct processor *)self;
	SCOPED(source_release) struct source source = { 0 };
	SCOPED(PyBuffer_Release) Py_buffer images = { 0 };
	int is_main_thread;
	if (!PyArg_ParseTuple(args, "O&w*p", to_source, &source, &images, &is_main_thread))
		return NULL;
	struct layout layout;
	gpujob_error err;
	if (jungfrau_layout(&processor->options, frames_info(source.frames), &layout, &err) < 0)
		return error_raise(&err);
	if (processor->options.product >= JUNGFRAU_SPARSE)
		return run(processor, &source, (struct jungfrau_sink){ 0 }, gpujob_none(),
			   layout.shape[1] * sizeof(int32_t), is_main_thread);
	const struct jungfrau_sink sink = { .images = images.buf, .image_count = layout.shape[0] };
	if (!has_size(&images, layout_bytes(&layout)))
		return NULL;
	return run(processor, &source, sink, region_slice(processor->client, &images), 0, is_main_thread);
}

static PyObject *processor_write(PyObject *self, PyObject *args)
{
	struct processor *processor = (struct processor *)self;
	SCOPED(source_release) struct source source = { 0 };
	struct jungfrau_label labels[2] = { { .name = "input" } };
	const char *path;
	int replace, is_main_thread;
	if (!PyArg_ParseTuple(args, "O&ypyp", to_source, &source, &path, &replace, &labels[0].text,
			      &is_main_thread))
		return NULL;
	struct output_options options = { replace, source.paths, 0 };
	while (source.paths && source.paths[options.input_count])
		options.input_count++;
	struct jungfrau_sink sink = { .labels = labels };
	gpujob_error err;
	if (jungfrau_check(&processor->options, path, &err) < 0 ||
	    output_new(path, &options, &sink.file, &err) < 0)
		return error_raise(&err);
	PyObject *result = run(processor, &source, sink, gpujob_none(), 0, is_main_thread);
	output_free(sink.file);
	return result;
}

static PyObject *processor_drift(PyObject *self, PyObject *args)
{
	struct processor *processor = (struct processor *)self;
	SCOPED(PyBuffer_Release) Py_buffer out = { 0 };
	if (!PyArg_ParseTuple(args, "w*", &out) ||
	    !has_size(&out, processor->shape.rows * processor->shape.columns * sizeof(float)) ||
	    !claim(processor))
		return NULL;
	gpujob_error err;
	int rc;
	WITHOUT_GIL(rc = jungfrau_drift(processor->handle, out.buf, &err));
	processor->busy = false;
	return none_or_error(rc, &err);
}

static PyObject *processor_reset(PyObject *self, PyObject *unused)
{
	struct processor *processor = (struct processor *)self;
	if (!claim(processor))
		return NULL;
	gpujob_error err;
	int rc;
	WITHOUT_GIL(rc = jungfrau_reset(processor->handle, &err));
	processor->busy = false;
	return none_or_error(rc, &err);
}

static PyMethodDef methods[] = {
	{ "collect", processor_collect, METH_VARARGS, NULL },
	{ "write", processor_write, METH_VARARGS, NULL },
	{ "drift", processor_drift, METH_VARARGS, NULL },
	{ "reset", processor_reset, METH_NOARGS, NULL },
	{ 0 },
};

PyType_Spec processor_spec = {
	"gpujob._native.Processor", sizeof(struct processor), 0, SEALED,
	(PyType_Slot[]){ { Py_tp_dealloc, processor_dealloc }, { Py_tp_methods, methods }, { 0 } }
};
