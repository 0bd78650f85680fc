#include "client/formats/maps.h"

#include "client/formats/npy.h"
#include "proto/error.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct request {
	const char *what;
	struct frame_shape shape;
	const unsigned *counts;
	const char *kinds, *kinds_text; /* the element kinds that a .npy file may have */
	const enum element *bare_types; /* those that a .bin file may have, up to ELEMENT_COUNT */
	const char *bare_text;
};

static uint64_t map_pixels(const struct request *request)
{
	return request->shape.rows * request->shape.columns;
}

static bool count_allowed(const struct request *request, uint64_t maps)
{
	for (const unsigned *count = request->counts; *count; count++)
		if (*count == maps)
			return true;
	return false;
}

/* Such as "3, 4 or 6 maps of 512x1024". */
static struct wanted_text {
	char text[96];
} wanted_text(const struct request *request)
{
	struct wanted_text out;
	char counts[32] = "";
	for (const unsigned *count = request->counts; *count; count++) {
		const char *separator = count[1] ? ", " : " or ";
		size_t used = strlen(counts);
		snprintf(counts + used, sizeof counts - used, "%s%u", used ? separator : "", *count);
	}
	snprintf(out.text, sizeof out.text, "%s map%s of %" PRIu64 "x%" PRIu64, counts,
		 strcmp(counts, "1") == 0 ? "" : "s", request->shape.rows, request->shape.columns);
	return out;
}

/* Accepts [rows, columns] and [pixels], each with or without an axis of maps in front. */
static bool shape_matches(const struct request *request, const struct layout *layout,
			  struct frame_shape shape)
{
	const uint64_t *end = layout->shape + layout->rank;
	uint64_t pixels = map_pixels(request);
	bool image =
		(layout->rank == 2 || layout->rank == 3) && end[-2] == shape.rows && end[-1] == shape.columns;
	bool flat = (layout->rank == 1 || layout->rank == 2) && end[-1] == pixels;
	return (image || flat) && count_allowed(request, layout_count(layout) / pixels);
}

static int load_npy(const struct input *input, const struct request *request, struct array *out,
		    gpujob_error *err)
{
	struct npy_reader reader;
	int rc = npy_reader_open(input, &reader, err);
	if (rc < 0)
		return rc;
	const struct layout *layout = &reader.header.layout;
	struct frame_shape transposed = { request->shape.columns, request->shape.rows };
	if (!strchr(request->kinds, elements[layout->type].kind))
		rc = fail(err, -EINVAL, "%s: wrong type for the %s: holds %s, but must hold %s",
			  input->name.text, request->what, layout_text(layout).text, request->kinds_text);
	else if (!shape_matches(request, layout, request->shape))
		rc = fail(err, -EINVAL, "%s: wrong shape for the %s: holds %s, but the frames need %s%s",
			  input->name.text, request->what, layout_text(layout).text,
			  wanted_text(request).text,
			  shape_matches(request, layout, transposed) ? "; it looks transposed" : "");
	else
		rc = npy_read_all(&reader, out, err);
	npy_reader_close(&reader);
	return rc;
}

/* Pedestals and gains lie well inside this range. Two f32 read as one f64 have about the eighth power of
 * their magnitude, and every other f32 cut from an f64 is zero or noise, so a wrong reading falls outside.
 * Only the first map is judged, since gains near 1 look alike both ways. */
static bool believable(enum element type, const void *data, uint64_t pixels)
{
	uint64_t inside = 0;
	for (uint64_t i = 0; i < pixels; i++) {
		double magnitude = fabs(element_value(type, data, i));
		inside += magnitude > 1e-3 && magnitude < 1e5;
	}
	return inside * 4 > pixels * 3;
}

static int load_bare(const struct input *input, const struct request *request, struct array *out,
		     gpujob_error *err)
{
	uint64_t pixels = map_pixels(request);
	struct layout fits[ELEMENT_COUNT];
	unsigned fit_count = 0;
	for (const enum element *type = request->bare_types; *type != ELEMENT_COUNT; type++) {
		uint64_t map_bytes = pixels * elements[*type].size, maps = input->size / map_bytes;
		if (input->size % map_bytes == 0 && count_allowed(request, maps))
			fits[fit_count++] = (struct layout){
				*type, 3, { maps, request->shape.rows, request->shape.columns }
			};
	}
	if (fit_count == 0)
		return fail(err, -EINVAL,
			    "%s: wrong shape for the %s, or truncated: %" PRIu64 " bytes are not %s in %s",
			    input->name.text, request->what, input->size, wanted_text(request).text,
			    request->bare_text);

	struct array array = { .layout = fits[0], .data = malloc(input->size) };
	if (!array.data)
		return fail(err, -ENOMEM, "%s: no memory for the %s", input->name.text, request->what);
	int rc = input_read(input, 0, array.data, input->size, err);
	if (rc == 0 && fit_count > 1) {
		bool first = believable(fits[0].type, array.data, pixels);
		array.layout = fits[first ? 0 : 1];
		if (first == believable(fits[1].type, array.data, pixels))
			rc = fail(err, -EINVAL,
				  "%s: could be %s or %s, and its values do not tell; save it as .npy",
				  input->name.text, layout_text(&fits[0]).text, layout_text(&fits[1]).text);
	}
	if (rc < 0) {
		array_free(&array);
		return rc;
	}
	*out = array;
	return 0;
}

/* Loads the file in its own element type. */
static int load(const char *path, const struct request *request, struct array *out, gpujob_error *err)
{
	struct input input;
	int rc = input_open(path, &input, err);
	if (rc < 0)
		return rc;
	if (npy_has_magic(&input) || path_ends_with(path, ".npy"))
		rc = load_npy(&input, request, out, err);
	else if (path_ends_with(path, ".bin"))
		rc = load_bare(&input, request, out, err);
	else
		rc = fail(err, -EINVAL, "%s: unknown format; the %s is read from a .npy or .bin file",
			  input.name.text, request->what);
	if (rc < 0)
		input_explain(&input, rc, err);
	input_close(&input);
	return rc;
}

int maps_load(const char *path, const char *what, struct frame_shape shape, const unsigned *counts,
	      struct array *out, gpujob_error *err)
{
	const struct request request = {
		.what = what,
		.shape = shape,
		.counts = counts,
		.kinds = "fiu",
		.kinds_text = "real numbers",
		.bare_types = (const enum element[]){ ELEMENT_F32, ELEMENT_F64, ELEMENT_COUNT },
		.bare_text = "f32 or f64",
	};
	struct array file = { 0 };
	int rc = load(path, &request, &file, err);
	if (rc < 0)
		return rc;

	uint64_t count = layout_count(&file.layout);
	double *values = file.data;
	if (file.layout.type != ELEMENT_F64) {
		values = malloc(count * sizeof *values);
		for (uint64_t i = 0; values && i < count; i++)
			values[i] = element_value(file.layout.type, file.data, i);
		array_free(&file);
	}
	if (!values)
		return fail(err, -ENOMEM, "%s: no memory for the %s", path_label(path).text, what);
	*out = (struct array){
		{ ELEMENT_F64, 3, { count / map_pixels(&request), shape.rows, shape.columns } }, values
	};
	return 0;
}

int mask_load(const char *path, struct frame_shape shape, struct array *out, gpujob_error *err)
{
	const struct request request = {
		.what = "mask",
		.shape = shape,
		.counts = (const unsigned[]){ 1, 0 },
		.kinds = "biu",
		.kinds_text = "integers or bools",
		.bare_types = (const enum element[]){ ELEMENT_U8, ELEMENT_U16, ELEMENT_U32, ELEMENT_U64,
						      ELEMENT_COUNT },
		.bare_text = "integers",
	};
	struct array file = { 0 };
	int rc = load(path, &request, &file, err);
	if (rc < 0)
		return rc;

	uint8_t *masked = file.data; /* in place: byte i is never ahead of element i */
	for (uint64_t i = 0; i < map_pixels(&request); i++)
		masked[i] = element_value(file.layout.type, file.data, i) != 0;
	*out = (struct array){ { ELEMENT_U8, 2, { shape.rows, shape.columns } }, masked };
	return 0;
}
