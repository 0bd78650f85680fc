/* Results as an HDF5 file with NeXus' structure. docs/jungfrau-files.md lists its contents. */
#include "client/formats/h5_write.h"
#include "client/jungfrau/writer.h"
#include "proto/error.h"

#include <stddef.h>
#include <stdlib.h>
#include <time.h>

#define DATA "/entry/data/"
#define DETECTOR "/entry/instrument/detector/"
#define PARAMETERS "/entry/process/parameters/"

/* The lists that have an entry for each result. */
#define AT(field) offsetof(struct jungfrau_result, field)
static const struct column {
	const char *path;
	enum element type;
	enum need { ALWAYS, IF_STATISTICS, IF_SPARSE } need;
	size_t offset;
} columns[] = {
	{ DATA "frame_number", ELEMENT_U64, ALWAYS, AT(tag.number) },
	{ DATA "bunch_id", ELEMENT_U64, ALWAYS, AT(tag.bunch_id) },
	{ DATA "missing_packets", ELEMENT_U64, ALWAYS, AT(tag.missing_packets) },
	{ DATA "frames_summed", ELEMENT_U32, ALWAYS, AT(frames) },
	{ DATA "entries", ELEMENT_U64, IF_SPARSE, AT(rows) },
	{ DATA "lit_pixels", ELEMENT_U64, IF_SPARSE, AT(lit) },
	{ DATA "vetoed", ELEMENT_U8, IF_SPARSE, AT(vetoed) },
	{ "/entry/statistics/g1_pixels", ELEMENT_I64, IF_STATISTICS, AT(statistics.g1) },
	{ "/entry/statistics/g2_pixels", ELEMENT_I64, IF_STATISTICS, AT(statistics.g2) },
	{ "/entry/statistics/saturated_pixels", ELEMENT_I64, IF_STATISTICS, AT(statistics.saturated) },
	{ "/entry/statistics/invalid_pixels", ELEMENT_I64, IF_STATISTICS, AT(statistics.invalid) },
	{ "/entry/statistics/total", ELEMENT_I64, IF_STATISTICS, AT(statistics.total) },
	{ "/entry/statistics/maximum", ELEMENT_F32, IF_STATISTICS, AT(statistics.maximum) },
};
enum { COLUMNS = sizeof columns / sizeof *columns };

struct nexus {
	struct h5_file *file;
	struct h5_stack *data, *pixels, *columns[COLUMNS];
};

static void write_pair(struct h5_file *file, const char *path, uint64_t row, uint64_t column)
{
	h5_array(file, path, &(struct layout){ ELEMENT_U64, 1, { 2 } }, (const uint64_t[]){ row, column });
}

static void write_parameters(struct h5_file *file, const struct writer *writer)
{
	static const char *const gaps[] = { "split", "keep", "mask", "interp" }, *const fixed[] = { "no",
												    "g0",
												    "g1" };
	static const char *const products[] = { "images", "raw", "sparse" };
	const struct jungfrau_options *options = &writer->processor->plan.options;
	h5_group(file, PARAMETERS, "NXcollection");
	h5_text(file, PARAMETERS "product", products[options->product]);
	h5_text(file, PARAMETERS "special", options->plain ? "plain" : "mark");
	h5_text(file, PARAMETERS "fixed_gain", fixed[options->fixed]);
	h5_integer(file, PARAMETERS "sum", options->sum);
	h5_integer(file, PARAMETERS "track", options->track);
	write_pair(file, PARAMETERS "first_pixel", writer->frames->window.top, writer->frames->window.left);
	write_pair(file, PARAMETERS "frame_shape", writer->frames->shape.rows, writer->frames->shape.columns);
	if (options->photon_energy)
		h5_real(file, PARAMETERS "photon_energy", options->photon_energy, "keV");
	if (options->track) {
		h5_real(file, PARAMETERS "sigmas", options->sigmas, NULL);
		h5_integer(file, PARAMETERS "window", options->window);
	}
	if (options->geometry) {
		h5_text(file, PARAMETERS "gaps", gaps[options->gaps]);
		h5_integer(file, PARAMETERS "turns", options->turns);
		h5_array(file, PARAMETERS "origins",
			 &(struct layout){ ELEMENT_U32, 2, { options->origins.count, 2 } },
			 options->origins.place);
	}
	if (options->product == JUNGFRAU_SPARSE) {
		h5_integer(file, PARAMETERS "threshold", options->threshold);
		h5_integer(file, PARAMETERS "veto", options->veto);
		h5_integer(file, PARAMETERS "veto_switched", options->veto_switched);
	}
	for (const struct jungfrau_label *label = writer->sink->labels; label && label->name; label++) {
		char path[128];
		snprintf(path, sizeof path, PARAMETERS "%s", label->name);
		h5_text(file, path, label->text);
	}
}

static void write_process(struct h5_file *file, const struct writer *writer)
{
	char date[32];
	struct tm utc;
	strftime(date, sizeof date, "%FT%TZ", gmtime_r(&(time_t){ time(NULL) }, &utc));
	h5_group(file, "/entry/process", "NXprocess");
	h5_text(file, "/entry/process/program", "gpujob");
	h5_text(file, "/entry/process/version", GPUJOB_VERSION);
	h5_text(file, "/entry/process/date", date);
	write_parameters(file, writer);
}

static int write_instrument(struct h5_file *file, const struct writer *writer, gpujob_error *err)
{
	static const double kev_angstrom = 12.39842;
	const struct plan *plan = &writer->processor->plan;
	const struct frames_info *frames = writer->frames;
	h5_group(file, "/entry/instrument", "NXinstrument");
	if (plan->options.photon_energy) {
		h5_group(file, "/entry/instrument/beam", "NXbeam");
		h5_real(file, "/entry/instrument/beam/incident_wavelength",
			kev_angstrom / plan->options.photon_energy, "angstrom");
	}
	h5_group(file, DETECTOR, "NXdetector");
	h5_text(file, DETECTOR "description", frames->moench ? "MOENCH" : "JUNGFRAU");
	h5_real(file, DETECTOR "x_pixel_size", frames->moench ? 25e-6 : 75e-6, "m");
	h5_real(file, DETECTOR "y_pixel_size", frames->moench ? 25e-6 : 75e-6, "m");
	if (frames->exposure)
		h5_real(file, DETECTOR "count_time", frames->exposure * plan->options.sum, "s");
	if (elements[plan->type].kind == 'i') {
		int64_t largest = plan->type == ELEMENT_I16 ? INT16_MAX : INT32_MAX;
		h5_integer(file, DETECTOR "saturation_value", largest - 1);
		h5_integer(file, DETECTOR "underload_value", -largest);
	}
	uint32_t *mask = NULL;
	int rc = processor_image_mask(writer->processor, &mask, err);
	if (rc == 0)
		h5_array(file, DETECTOR "pixel_mask",
			 &(struct layout){ ELEMENT_U32, 2, { plan->shape.rows, plan->shape.columns } }, mask);
	free(mask);
	return rc;
}

static void start_data(struct nexus *nexus, const struct jungfrau_processor *processor)
{
	const struct plan *plan = &processor->plan;
	struct h5_file *file = nexus->file;
	h5_group(file, DATA, "NXdata");
	h5_attribute(file, DATA, "signal", "data");
	if (plan->lists) {
		nexus->data = h5_list(file, DATA "data", ELEMENT_I32, true);
		nexus->pixels = h5_list(file, DATA "pixel", ELEMENT_U32, true);
	} else {
		nexus->data = h5_images(file, DATA "data", plan->type, plan->shape.rows, plan->shape.columns);
		h5_attribute(file, DATA "data", "interpretation", "image");
	}
	h5_attribute(file, DATA "data", "units", jungfrau_units(processor));
	if (plan->options.statistics)
		h5_group(file, "/entry/statistics", "NXcollection");
	const bool needed[] = {
		[ALWAYS] = true, [IF_STATISTICS] = plan->options.statistics, [IF_SPARSE] = plan->lists
	};
	for (int i = 0; i < COLUMNS; i++)
		if (needed[columns[i].need])
			nexus->columns[i] = h5_list(file, columns[i].path, columns[i].type, false);
}

static int nexus_open(struct writer *writer, gpujob_error *err)
{
	struct nexus *nexus = writer->state = calloc(1, sizeof *nexus);
	if (!nexus)
		return fail(err, -ENOMEM, "no memory for an HDF5 file");
	int rc = h5_new(writer->sink->file, &nexus->file, err);
	if (rc < 0)
		return rc;
	h5_attribute(nexus->file, "/", "default", "entry");
	h5_group(nexus->file, "/entry", "NXentry");
	h5_attribute(nexus->file, "/entry", "default", "data");
	start_data(nexus, writer->processor);
	write_process(nexus->file, writer);
	rc = write_instrument(nexus->file, writer, err);
	return rc < 0 ? rc : h5_check(nexus->file, err);
}

static void add_list(struct nexus *nexus, const int32_t (*rows)[2], uint64_t count)
{
	enum { STEP = 2048 };
	int32_t pixels[STEP], photons[STEP];
	for (uint64_t first = 0; first < count; first += STEP) {
		uint64_t run = MIN(STEP, count - first);
		for (uint64_t i = 0; i < run; i++) {
			pixels[i] = rows[first + i][0];
			photons[i] = rows[first + i][1];
		}
		h5_append(nexus->pixels, pixels, run);
		h5_append(nexus->data, photons, run);
	}
}

static int nexus_add(struct writer *writer, const struct jungfrau_result *result, struct chunk chunk,
		     gpujob_error *err)
{
	struct nexus *nexus = writer->state;
	if (nexus->pixels)
		add_list(nexus, result->data, result->rows);
	else
		h5_append_image(nexus->data, chunk.data, chunk.size);
	for (int i = 0; i < COLUMNS; i++)
		h5_append(nexus->columns[i], (const char *)result + columns[i].offset, 1);
	return h5_check(nexus->file, err);
}

static int write_drift(struct h5_file *file, const struct writer *writer, gpujob_error *err)
{
	struct frame_shape shape = writer->frames->shape;
	float *drift = malloc(shape.rows * shape.columns * sizeof *drift);
	int rc = drift ? jungfrau_drift(writer->processor, drift, err)
		       : fail(err, -ENOMEM, "no memory for the drift");
	if (rc == 0) {
		h5_array(file, "/entry/process/pedestal_drift",
			 &(struct layout){ ELEMENT_F32, 2, { shape.rows, shape.columns } }, drift);
		h5_attribute(file, "/entry/process/pedestal_drift", "units", "ADU");
	}
	free(drift);
	return rc;
}

static int nexus_finish(struct writer *writer, struct jungfrau_report *report, gpujob_error *err)
{
	struct nexus *nexus = writer->state;
	int rc = writer->processor->plan.options.track ? write_drift(nexus->file, writer, err) : 0;
	if (rc < 0)
		return rc;
	rc = h5_close(nexus->file, err);
	nexus->file = NULL;
	return rc;
}

static void nexus_free(void *state)
{
	struct nexus *nexus = state;
	if (nexus)
		h5_close(nexus->file, NULL);
	free(nexus);
}

const struct writer_format nexus_format = { true, nexus_open, nexus_add, nexus_finish, nexus_free };
