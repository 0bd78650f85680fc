/* Results as .npy, .clust and .png files. */
#include "client/formats/npy.h"
#include "client/formats/picture.h"
#include "client/jungfrau/writer.h"
#include "proto/error.h"

#include <math.h>
#include <stdlib.h>

/* ---- .npy ---- */

/* Frames that are only converted keep the axes that they came with. */
static struct layout npy_layout(const struct writer *writer)
{
	const struct plan *plan = &writer->processor->plan;
	struct layout layout = writer->frames->layout;
	layout.type = plan->type;
	bool reshaped = plan->options.sum > 1 || plan->options.geometry || writer->frames->live;
	return reshaped ? plan_layout(plan, writer->frames) : layout;
}

static int npy_open(struct writer *writer, gpujob_error *err)
{
	struct layout layout = npy_layout(writer);
	return npy_write_header(writer->sink->file, &layout, err);
}

static int npy_add(struct writer *writer, const struct jungfrau_result *result, struct chunk chunk,
		   gpujob_error *err)
{
	return output_write(writer->sink->file, result->data, plan_image_bytes(&writer->processor->plan),
			    err);
}

static int npy_finish(struct writer *writer, struct jungfrau_report *report, gpujob_error *err)
{
	const struct plan *plan = &writer->processor->plan;
	const struct layout begun = npy_layout(writer);
	const struct layout written = { plan->type,
					3,
					{ report->results, plan->shape.rows, plan->shape.columns } };
	return layout_count(&begun) == layout_count(&written)
		       ? 0
		       : npy_amend_header(writer->sink->file, &begun, &written, err);
}

/* ---- .clust ---- */

static int clust_add(struct writer *writer, const struct jungfrau_result *result, struct chunk chunk,
		     gpujob_error *err)
{
	const uint32_t header[] = { (uint32_t)result->tag.number, (uint32_t)result->rows };
	int rc = output_write(writer->sink->file, header, sizeof header, err);
	return rc < 0 ? rc
		      : output_write(writer->sink->file, result->data,
				     result->rows * writer->processor->plan.row_bytes, err);
}

/* ---- .png ---- */

/* Each pixel's total, and in how many images it had a value. */
struct exposure {
	uint64_t pixels;
	uint32_t *images;
	double total[];
};

static int png_open(struct writer *writer, gpujob_error *err)
{
	uint64_t pixels = window_pixels(window_of(writer->processor->plan.shape));
	struct exposure *exposure = writer->state =
		calloc(1, sizeof *exposure + pixels * (sizeof(double) + sizeof(uint32_t)));
	if (!exposure)
		return fail(err, -ENOMEM, "no memory for a picture");
	exposure->pixels = pixels;
	exposure->images = (uint32_t *)(exposure->total + pixels);
	return 0;
}

static void expose_image(struct exposure *exposure, enum element type, const char *image)
{
	enum { STEP = 1024 };
	float values[STEP];
	uint32_t *restrict images = exposure->images;
	float invalid = type == ELEMENT_U16 ? LOST_WORD : type == ELEMENT_I16 ? INT16_MIN : (float)INT32_MIN;
	float saturated = type == ELEMENT_I16 ? INT16_MAX : type == ELEMENT_I32 ? (float)INT32_MAX : INFINITY;
	for (uint64_t first = 0; first < exposure->pixels; first += STEP) {
		uint64_t count = MIN(STEP, exposure->pixels - first);
		elements_to_f32(type, image + first * elements[type].size, count, values);
		for (uint64_t i = 0; i < count; i++) {
			float value = values[i] == invalid ? NAN : values[i];
			value = value == saturated ? INFINITY : value;
			images[first + i] += isnan(value) ? 0 : 1;
			values[i] = isnan(value) ? 0 : value;
		}
		for (uint64_t i = 0; i < count; i++)
			exposure->total[first + i] += values[i];
	}
}

static int png_add(struct writer *writer, const struct jungfrau_result *result, struct chunk chunk,
		   gpujob_error *err)
{
	const struct plan *plan = &writer->processor->plan;
	struct exposure *exposure = writer->state;
	if (!plan->lists)
		expose_image(exposure, plan->type, result->data);
	for (uint64_t row = 0; row < result->rows; row++) {
		const uint16_t *centre =
			(const uint16_t *)((const char *)result->data + row * plan->row_bytes);
		uint64_t pixel = centre[1] * plan->shape.columns + centre[0];
		if (pixel < exposure->pixels)
			exposure->total[pixel]++;
	}
	return 0;
}

static int png_finish(struct writer *writer, struct jungfrau_report *report, gpujob_error *err)
{
	const struct jungfrau_processor *processor = writer->processor;
	const struct exposure *exposure = writer->state;
	float *values = malloc(exposure->pixels * sizeof *values);
	if (!values)
		return fail(err, -ENOMEM, "no memory for a picture");
	/* Where some images lack a pixel, the others stand in for them. */
	for (uint64_t i = 0; i < exposure->pixels; i++) {
		double total = exposure->total[i], images = exposure->images[i];
		if (processor->plan.lists)
			values[i] = processor->mask[i] ? NAN : (float)total;
		else
			values[i] = images ? (float)(total * (double)report->results / images) : NAN;
	}
	int rc = picture_write(writer->sink->file, processor->plan.shape, values, err);
	free(values);
	return rc;
}

int writer_format_of(const char *path, const struct jungfrau_options *options,
		     const struct writer_format **out, gpujob_error *err)
{
	enum {
		IMAGES = 1 << JUNGFRAU_IMAGES | 1 << JUNGFRAU_RAW,
		SPARSE = 1 << JUNGFRAU_SPARSE,
		CLUSTERS = 1 << JUNGFRAU_CLUSTERS
	};
	static const struct writer_format npy = { false, npy_open, npy_add, npy_finish, free };
	static const struct writer_format png = { false, png_open, png_add, png_finish, free };
	static const struct writer_format clust = { .add = clust_add, .free = free };
	static const struct {
		const char *extension;
		const struct writer_format *format;
		int products;
	} formats[] = {
		{ ".h5", &nexus_format, IMAGES | SPARSE },   { ".nxs", &nexus_format, IMAGES | SPARSE },
		{ ".hdf5", &nexus_format, IMAGES | SPARSE }, { ".npy", &npy, IMAGES },
		{ ".png", &png, IMAGES | CLUSTERS },         { ".clust", &clust, CLUSTERS },
	};
	bool only_hdf5 = options->statistics || options->product == JUNGFRAU_SPARSE;
	for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
		if (path_ends_with(path, formats[i].extension) &&
		    formats[i].products >> options->product & 1 &&
		    (!only_hdf5 || formats[i].format == &nexus_format)) {
			*out = formats[i].format;
			return 0;
		}
	const char *choices = options->product == JUNGFRAU_CLUSTERS ? ".clust or .png" : ".h5, .npy or .png";
	return fail(err, -EINVAL, "%s: the output's name must end in %s", path_label(path).text,
		    only_hdf5 ? ".h5 for sparse output or statistics" : choices);
}
