#include "client/formats/maps.h"

#include "client/formats/h5_read.h"
#include "client/formats/npy.h"
#include "proto/error.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* How a file's pixels lie, in the order in which they are tried. */
enum arrangement { STACKED, SIDE_BY_SIDE, AS_FRAMES, ARRANGEMENTS };

struct frames_info maps_plain(struct frame_shape shape)
{
	return (struct frames_info){
		.shape = shape, .detector = shape, .module = shape, .window = window_of(shape)
	};
}

struct frame_shape maps_stacked_shape(const struct frames_info *frames)
{
	return (struct frame_shape){ frames_modules(frames) * frames->module.rows, frames->module.columns };
}

static void unstack(const struct frames_info *frames, void *to, const void *stack, size_t size)
{
	for (uint64_t i = 0; i < frames_modules(frames); i++) {
		struct window module = frames_module(frames, i);
		window_copy(to, frames->window, (const char *)stack + i * window_pixels(module) * size,
			    module, size);
	}
}

void maps_stack(const struct frames_info *frames, void *stack, const void *from, size_t size)
{
	for (uint64_t i = 0; i < frames_modules(frames); i++) {
		struct window module = frames_module(frames, i);
		window_copy((char *)stack + i * window_pixels(module) * size, module, from, frames->window,
			    size);
	}
}

static struct frame_shape arranged_shape(const struct frames_info *frames, enum arrangement arrangement)
{
	if (arrangement == STACKED)
		return maps_stacked_shape(frames);
	return arrangement == SIDE_BY_SIDE ? frames->detector : frames->shape;
}

static bool count_allowed(const struct maps_request *request, uint64_t maps)
{
	for (const unsigned *count = request->counts; *count; count++)
		if (*count == maps)
			return true;
	return false;
}

/* Such as "3, 4 or 6 maps of 512x1024". */
static struct wanted_text {
	char text[96];
} wanted_text(const struct maps_request *request, struct frame_shape shape)
{
	struct wanted_text out;
	char counts[32] = "";
	for (const unsigned *count = request->counts; *count; count++) {
		const char *separator = count[1] ? ", " : " or ";
		size_t used = strlen(counts);
		snprintf(counts + used, sizeof counts - used, "%s%u", used ? separator : "", *count);
	}
	snprintf(out.text, sizeof out.text, "%s map%s of %" PRIu64 "x%" PRIu64, counts,
		 strcmp(counts, "1") == 0 ? "" : "s", shape.rows, shape.columns);
	return out;
}

/* Accepts [rows, columns] and [pixels], each with or without an axis of maps in front. */
static bool shape_matches(const struct maps_request *request, const struct layout *layout,
			  struct frame_shape shape)
{
	const uint64_t *end = layout->shape + layout->rank;
	uint64_t pixels = shape.rows * shape.columns;
	bool image =
		(layout->rank == 2 || layout->rank == 3) && end[-2] == shape.rows && end[-1] == shape.columns;
	bool flat = (layout->rank == 1 || layout->rank == 2) && end[-1] == pixels;
	return (image || flat) && count_allowed(request, layout_count(layout) / pixels);
}

/* Returns the arrangement. */
static int check_layout(const struct input *input, const struct maps_request *request,
			const struct frames_info *frames, const struct layout *layout, gpujob_error *err)
{
	if (!strchr(request->mask ? "biu" : "fiu", elements[layout->type].kind))
		return fail(err, -EINVAL, "%s: wrong type for the %s: holds %s, but must hold %s",
			    input->name.text, request->what, layout_text(layout).text,
			    request->mask ? "integers or bools" : "real numbers");
	for (int arrangement = 0; arrangement < ARRANGEMENTS; arrangement++)
		if (shape_matches(request, layout, arranged_shape(frames, arrangement)))
			return arrangement;
	struct frame_shape shape = maps_stacked_shape(frames), transposed = { shape.columns, shape.rows };
	return fail(err, -EINVAL, "%s: wrong shape for the %s: holds %s, but the frames need %s%s",
		    input->name.text, request->what, layout_text(layout).text,
		    wanted_text(request, shape).text,
		    shape_matches(request, layout, transposed) ? "; it looks transposed" : "");
}

/* The loaders return the arrangement. */
static int load_npy(const struct input *input, const struct maps_request *request,
		    const struct frames_info *frames, struct array *out, gpujob_error *err)
{
	struct npy_reader reader;
	int rc = npy_reader_open(input, &reader, err);
	if (rc < 0)
		return rc;
	int arrangement = check_layout(input, request, frames, &reader.header.layout, err);
	rc = arrangement < 0 ? arrangement : npy_read_all(&reader, out, err);
	npy_reader_close(&reader);
	return rc < 0 ? rc : arrangement;
}

static int load_h5(const struct input *input, const char *path, const struct maps_request *request,
		   const struct frames_info *frames, struct array *out, gpujob_error *err)
{
	struct layout layout;
	int rc = h5_layout(path, request->dataset, &layout, err);
	int arrangement = rc < 0 ? rc : check_layout(input, request, frames, &layout, err);
	rc = arrangement < 0 ? arrangement : h5_read(path, request->dataset, &layout, out, err);
	return rc < 0 ? rc : arrangement;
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

static int load_bare(const struct input *input, const struct maps_request *request, struct frame_shape shape,
		     struct array *out, gpujob_error *err)
{
	static const enum element reals[] = { ELEMENT_F32, ELEMENT_F64, ELEMENT_COUNT };
	static const enum element integers[] = { ELEMENT_U8, ELEMENT_U16, ELEMENT_U32, ELEMENT_U64,
						 ELEMENT_COUNT };
	uint64_t pixels = shape.rows * shape.columns;
	struct layout fits[ELEMENT_COUNT];
	unsigned fit_count = 0;
	for (const enum element *type = request->mask ? integers : reals; *type != ELEMENT_COUNT; type++) {
		uint64_t map_bytes = pixels * elements[*type].size, maps = input->size / map_bytes;
		if (input->size % map_bytes == 0 && count_allowed(request, maps))
			fits[fit_count++] = (struct layout){ *type, 3, { maps, shape.rows, shape.columns } };
	}
	if (fit_count == 0)
		return fail(err, -EINVAL,
			    "%s: wrong shape for the %s, or truncated: %" PRIu64 " bytes are not %s in %s",
			    input->name.text, request->what, input->size, wanted_text(request, shape).text,
			    request->mask ? "integers" : "f32 or f64");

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
static int load(const char *path, const struct maps_request *request, const struct frames_info *frames,
		struct array *out, gpujob_error *err)
{
	struct input input;
	int rc = input_open(path, &input, err);
	if (rc < 0)
		return rc;
	bool h5 = request->dataset && (h5_has_magic(&input) || path_ends_with(path, ".h5"));
	if (h5)
		rc = load_h5(&input, path, request, frames, out, err);
	else if (npy_has_magic(&input) || path_ends_with(path, ".npy"))
		rc = load_npy(&input, request, frames, out, err);
	else if (!path_ends_with(path, ".bin"))
		rc = fail(err, -EINVAL, "%s: unknown format; the %s is read from a .h5, .npy or .bin file",
			  input.name.text, request->what);
	else if (frames_modules(frames) > 1)
		rc = fail(err, -EINVAL,
			  "%s: a .bin file has one module, but the %s is needed for %" PRIu64
			  "; use .h5 or .npy",
			  input.name.text, request->what, frames_modules(frames));
	else
		rc = load_bare(&input, request, frames->module, out, err);
	if (rc < 0 && !h5_has_magic(&input))
		input_explain(&input, rc, err);
	input_close(&input);
	return rc;
}

static bool widen(struct array *array)
{
	if (array->layout.type == ELEMENT_F64)
		return true;
	uint64_t count = layout_count(&array->layout);
	double *values = malloc(count * sizeof *values);
	for (uint64_t i = 0; values && i < count; i++)
		values[i] = element_value(array->layout.type, array->data, i);
	free(array->data);
	array->data = values;
	return values;
}

static bool rearrange(struct array *array, enum arrangement arrangement, const struct frames_info *frames)
{
	struct frame_shape shape = arranged_shape(frames, arrangement);
	uint64_t stored = shape.rows * shape.columns, pixels = window_pixels(frames->window);
	uint64_t maps = layout_count(&array->layout) / stored;
	array->layout =
		(struct layout){ ELEMENT_F64, 3, { maps, frames->shape.rows, frames->shape.columns } };
	if (same_shape(shape, frames->shape))
		return true;

	double *from = array->data, *to = malloc(maps * pixels * sizeof *to);
	for (uint64_t map = 0; to && map < maps; map++)
		if (arrangement == STACKED)
			unstack(frames, to + map * pixels, from + map * stored, sizeof *to);
		else
			window_copy(to + map * pixels, frames->window, from + map * stored, window_of(shape),
				    sizeof *to);
	free(from);
	array->data = to;
	return to;
}

int maps_load_for(const char *path, const struct maps_request *request, const struct frames_info *frames,
		  struct array *out, gpujob_error *err)
{
	struct array array = { 0 };
	int arrangement = load(path, request, frames, &array, err);
	if (arrangement < 0)
		return arrangement;
	if (!widen(&array) || !rearrange(&array, arrangement, frames))
		return fail(err, -ENOMEM, "%s: no memory for the %s", path_label(path).text, request->what);
	*out = array;
	return 0;
}
