#include "client/jungfrau/plan.h"

#include "client/jungfrau/writer.h"
#include "proto/error.h"

#include <inttypes.h>

enum { PITCH_ROWS = 550, PITCH_COLUMNS = 1038, LARGEST_IMAGE_SIDE = 65535, LARGEST_CLUSTER_SIDE = 32767 };

/* NULL if the options go together. */
static const char *conflict(const struct jungfrau_options *options)
{
	enum jungfrau_product product = options->product;
	bool tracks = options->track || product == JUNGFRAU_CLUSTERS;
	bool converts = options->photon_energy || options->type || options->plain || options->statistics;
	uint32_t size = options->cluster_size;
	if (product > JUNGFRAU_CLUSTERS || options->type > JUNGFRAU_I32 ||
	    options->fixed > JUNGFRAU_FIXED_G1 || options->gaps > JUNGFRAU_INTERP || options->turns > 3 ||
	    options->origins.count > ORIGINS_MAX || !(options->photon_energy >= 0) || !(options->sigmas >= 0))
		return "an option is out of range";
	if (product == JUNGFRAU_RAW && (converts || options->sum > 1 || tracks || options->fixed))
		return "raw frames are not converted, summed or tracked";
	if (product == JUNGFRAU_RAW && options->gaps == JUNGFRAU_INTERP)
		return "raw words cannot be interpolated";
	if (options->stage_map && (product != JUNGFRAU_IMAGES || options->sum > 1 || options->geometry ||
				   options->type || options->plain))
		return "a map of gain stages is of single frames, and takes no geometry, type or other form";
	if (product >= JUNGFRAU_SPARSE && (options->sum > 1 || options->geometry || options->type))
		return "sparse output and clusters take no sum, geometry or type";
	if (product == JUNGFRAU_SPARSE && !options->photon_energy)
		return "sparse output lists photons, so it needs the photon energy";
	if (product != JUNGFRAU_SPARSE && (options->threshold || options->veto || options->veto_switched))
		return "a threshold and a veto are only for sparse output";
	if (product == JUNGFRAU_CLUSTERS && converts)
		return "clusters are in ADU or eV, and have no statistics";
	if (size && (product != JUNGFRAU_CLUSTERS || size < 3 || size > 11 || size % 2 == 0))
		return "a cluster's size is 3, 5, 7, 9 or 11";
	if (!tracks && (options->sigmas || options->window))
		return "sigmas and a window are only for tracking";
	if (!options->geometry && (options->gaps || options->turns || options->origins.count))
		return "gaps, turns and origins are only for geometry";
	return NULL;
}

int jungfrau_check(const struct jungfrau_options *options, const char *path, gpujob_error *err)
{
	const char *problem = conflict(options);
	if (problem)
		return fail(err, -EINVAL, "%s", problem);
	const struct writer_format *format = NULL;
	return path ? writer_format_of(path, options, &format, err) : 0;
}

bool jungfrau_needs_daemon(const struct jungfrau_options *options)
{
	return options->product != JUNGFRAU_RAW || options->geometry;
}

static int default_origins(const struct frames_info *frames, struct origins *out, gpujob_error *err)
{
	const struct frame_shape module = { MODULE_ROWS, MODULE_COLUMNS };
	struct window window = frames->window;
	if (!same_shape(frames->module, module) || (window.top | window.rows) % MODULE_ROWS ||
	    (window.left | window.columns) % MODULE_COLUMNS ||
	    grid_cells(frames->shape, module) > ORIGINS_MAX)
		return fail(err, -EINVAL,
			    "geometry needs 1 to %d whole modules of 512x1024, but the frames are %" PRIu64
			    "x%" PRIu64,
			    ORIGINS_MAX, window.rows, window.columns);
	out->count = (uint32_t)grid_cells(frames->shape, module);
	for (uint32_t i = 0; i < out->count; i++) {
		struct window cell = grid_cell(frames->shape, module, i);
		out->place[i][0] = (uint32_t)(cell.top / MODULE_ROWS * PITCH_ROWS);
		out->place[i][1] = (uint32_t)(cell.left / MODULE_COLUMNS * PITCH_COLUMNS);
	}
	return 0;
}

/* Moves the modules into the corner of the smallest image that holds them. Returns its side. */
static uint64_t fit_axis(struct origins *origins, int axis, uint64_t module_side)
{
	uint32_t least = UINT32_MAX, most = 0;
	for (uint32_t i = 0; i < origins->count; i++) {
		least = MIN(least, origins->place[i][axis]);
		most = MAX(most, origins->place[i][axis]);
	}
	for (uint32_t i = 0; i < origins->count; i++)
		origins->place[i][axis] -= least;
	return most - least + module_side;
}

static int plan_geometry(struct plan *plan, const struct frames_info *frames, gpujob_error *err)
{
	struct jungfrau_options *options = &plan->options;
	struct origins grid;
	int rc = default_origins(frames, &grid, err);
	if (rc < 0)
		return rc;
	if (!options->origins.count)
		options->origins = grid;
	if (options->origins.count != grid.count)
		return fail(err, -EINVAL,
			    "the frames have %" PRIu32 " modules, but origins were given for %" PRIu32,
			    grid.count, options->origins.count);
	uint64_t rows = fit_axis(&options->origins, 0, EXPANDED_ROWS);
	uint64_t columns = fit_axis(&options->origins, 1, EXPANDED_COLUMNS);
	if (MAX(rows, columns) > LARGEST_IMAGE_SIDE || rows * columns > FRAME_MAX_PIXELS)
		return fail(err, -E2BIG,
			    "the origins give an image of %" PRIu64 "x%" PRIu64
			    ", which is over %d pixels or %d a side",
			    rows, columns, FRAME_MAX_PIXELS, LARGEST_IMAGE_SIDE);
	plan->shape = options->turns % 2 ? (struct frame_shape){ columns, rows }
					 : (struct frame_shape){ rows, columns };

	bool raw = options->product == JUNGFRAU_RAW;
	if (raw && options->gaps == JUNGFRAU_SPLIT)
		options->gaps = JUNGFRAU_KEEP;
	plan->route =
		raw || options->turns || options->gaps == JUNGFRAU_INTERP ? ROUTE_ASSEMBLE : ROUTE_EXPAND;
	return 0;
}

static enum element element_of(const struct jungfrau_options *options)
{
	static const enum element chosen[] = {
		[JUNGFRAU_F32] = ELEMENT_F32, [JUNGFRAU_I16] = ELEMENT_I16, [JUNGFRAU_I32] = ELEMENT_I32
	};
	if (options->product != JUNGFRAU_IMAGES)
		return options->product == JUNGFRAU_RAW ? ELEMENT_U16 : ELEMENT_I32;
	if (options->stage_map)
		return ELEMENT_U8;
	if (options->type)
		return chosen[options->type];
	if (!options->photon_energy)
		return ELEMENT_F32;
	return options->sum > 1 ? ELEMENT_I32 : ELEMENT_I16;
}

int plan_make(const struct jungfrau_options *options, const struct frames_info *frames, struct plan *out,
	      gpujob_error *err)
{
	int rc = jungfrau_check(options, NULL, err);
	if (rc == 0)
		rc = frame_shape_check(frames->shape, err);
	if (rc < 0)
		return rc;
	*out = (struct plan){ *options, options->product >= JUNGFRAU_SPARSE, element_of(options),
			      .shape = frames->shape };
	struct jungfrau_options *filled = &out->options;
	bool clusters = options->product == JUNGFRAU_CLUSTERS;
	filled->sum = MAX(options->sum, 1);
	filled->track |= clusters;
	filled->sigmas = options->sigmas ? options->sigmas : clusters ? 5 : 2;
	filled->window = options->window ? options->window : clusters ? 1000 : 100;
	filled->statistics |= options->product == JUNGFRAU_SPARSE;
	filled->threshold = MAX(options->threshold, 1);
	filled->cluster_size = MAX(options->cluster_size, 3);
	out->row_bytes = sizeof(int32_t) * (clusters ? 1 + filled->cluster_size * filled->cluster_size : 2);
	if (clusters && MAX(frames->shape.rows, frames->shape.columns) > LARGEST_CLUSTER_SIDE)
		return fail(err, -E2BIG, "clusters are found in frames of up to %d rows and columns",
			    LARGEST_CLUSTER_SIDE);
	return options->geometry ? plan_geometry(out, frames, err) : 0;
}

struct layout plan_layout(const struct plan *plan, const struct frames_info *frames)
{
	if (plan->lists)
		return (struct layout){ ELEMENT_I32, 2, { 0, plan->row_bytes / sizeof(int32_t) } };
	uint64_t images = frames->count == FRAMES_ENDLESS ? 0 : howmany(frames->count, plan->options.sum);
	return (struct layout){ plan->type, 3, { images, plan->shape.rows, plan->shape.columns } };
}

int jungfrau_layout(const struct jungfrau_options *options, const struct frames_info *frames,
		    struct layout *out, gpujob_error *err)
{
	struct plan plan;
	int rc = plan_make(options, frames, &plan, err);
	if (rc == 0)
		*out = plan_layout(&plan, frames);
	return rc;
}
