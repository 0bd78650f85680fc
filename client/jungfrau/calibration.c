/* A detector's constants, from and to files. */
#include "client/formats/h5_read.h"
#include "client/formats/h5_write.h"
#include "client/formats/maps.h"
#include "client/jungfrau/jungfrau.h"
#include "proto/error.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { USER_BIT = 1 };
enum { IMPOSSIBLE_GAIN = 1000 }; /* ADU/keV; HG0 has about 100, and pedestals in G0 are over 2,000 */

static const unsigned one_map[] = { 1, 0 }, stage_maps[] = { 3, 4, 6, 0 };

/* jungfrau_utils calls the means "gains" too. */
static const char means_name[] = "gains", rms_name[] = "gainsRMS", mask_name[] = "pixel_mask";

/* Leaves the maps of G0, G1 and G2 at the front. After those a file may hold one map that replaces G0 in
 * HG0 mode, or three that replace them all. Returns how many maps the file has. */
static int load_stages(const char *path, const char *what, const char *dataset,
		       const struct frames_info *frames, bool hg0, double **out, gpujob_error *err)
{
	struct array maps;
	int rc = maps_load_for(path, &(struct maps_request){ what, dataset, stage_maps, false }, frames,
			       &maps, err);
	if (rc < 0)
		return rc;
	double *values = maps.data;
	uint64_t pixels = window_pixels(frames->window), extra = maps.layout.shape[0] - JUNGFRAU_STAGES;
	if (hg0)
		memcpy(values, values + JUNGFRAU_STAGES * pixels, extra * pixels * sizeof *values);
	free(*out);
	*out = values;
	return (int)maps.layout.shape[0];
}

static int make_stages(double **maps, const struct frames_info *frames, gpujob_error *err)
{
	if (!*maps)
		*maps = calloc(frames->shape.rows, JUNGFRAU_STAGES * frames->shape.columns * sizeof **maps);
	return *maps ? 0 : fail(err, -ENOMEM, "no memory for the constants");
}

static int load_stage(const char *path, const struct maps_request *request, const struct frames_info *frames,
		      double **maps, uint64_t stage, gpujob_error *err)
{
	struct array map = { 0 };
	uint64_t pixels = window_pixels(frames->window);
	int rc = make_stages(maps, frames, err);
	if (rc == 0)
		rc = maps_load_for(path, request, frames, &map, err);
	if (rc == 0)
		memcpy(*maps + stage * pixels, map.data, pixels * sizeof **maps);
	array_free(&map);
	return rc;
}

static int load_mask(const char *path, const struct frames_info *frames, bool keep_bits, uint32_t **mask,
		     gpujob_error *err)
{
	struct array map;
	uint64_t pixels = window_pixels(frames->window);
	*mask = *mask ? *mask : calloc(pixels, sizeof **mask);
	if (!*mask)
		return fail(err, -ENOMEM, "no memory for the mask");
	int rc = maps_load_for(path, &(struct maps_request){ "mask", mask_name, one_map, true }, frames, &map,
			       err);
	if (rc < 0)
		return rc;
	const double *values = map.data;
	for (uint64_t i = 0; i < pixels; i++)
		if (values[i] != 0)
			(*mask)[i] |= keep_bits && values[i] > 0 && values[i] <= UINT32_MAX
					      ? (uint32_t)values[i]
					      : USER_BIT;
	array_free(&map);
	return 0;
}

static bool has_dataset(const char *path, const char *name)
{
	struct layout layout;
	return h5_layout(path, name, &layout, NULL) == 0;
}

/* Gains and pedestals have the same layout, so only their values show that one was given for the other. */
static bool mostly_within(const double *map, uint64_t pixels, double low, double high)
{
	uint64_t count = 0;
	for (uint64_t i = 0; i < pixels; i++)
		count += map[i] > low && map[i] < high;
	return count > pixels / 2;
}

static int load_pedestal(const struct jungfrau_files *files, const struct frames_info *frames, bool hg0,
			 struct jungfrau_calibration *calibration, gpujob_error *err)
{
	const char *path = files->pedestal[0];
	int rc = 0;
	if (files->pedestal[1]) {
		const struct maps_request request = { "pedestal of one stage", means_name, one_map, false };
		for (uint64_t stage = 0; stage < JUNGFRAU_STAGES && rc == 0; stage++)
			rc = files->pedestal[stage] ? load_stage(files->pedestal[stage], &request, frames,
								 &calibration->mean, stage, err)
						    : fail(err, -EINVAL, "pedestals are one file or three");
		return rc;
	}
	rc = load_stages(path, "pedestal", means_name, frames, hg0, &calibration->mean, err);
	uint64_t pixels = window_pixels(frames->window);
	if (rc >= 0 && mostly_within(calibration->mean + pixels, pixels, -INFINITY, 0))
		return fail(err, -EINVAL, "%s: is a gain file, not a pedestal file: its G1 map is negative",
			    path_label(path).text);
	if (rc >= 0 && has_dataset(path, rms_name))
		rc = load_stages(path, "rms", rms_name, frames, hg0, &calibration->rms, err);
	if (rc >= 0 && has_dataset(path, mask_name))
		rc = load_mask(path, frames, true, &calibration->mask, err);
	return MIN(rc, 0);
}

static int load_gain_file(const char *path, const struct frames_info *frames, bool hg0, double **gain,
			  gpujob_error *err)
{
	int maps = load_stages(path, "gain", means_name, frames, hg0, gain, err);
	if (maps >= 0 && (has_dataset(path, rms_name) ||
			  mostly_within(*gain, window_pixels(frames->window), IMPOSSIBLE_GAIN, INFINITY)))
		return fail(err, -EINVAL, "%s: is a pedestal file, not a gain file", path_label(path).text);
	if (hg0 && maps == JUNGFRAU_STAGES)
		return fail(
			err, -EINVAL,
			"%s: has 3 gain maps, but --hg0 needs a file with 4 or 6, as do frames taken in HG0",
			path_label(path).text);
	return MIN(maps, 0);
}

static int load_gain(const struct jungfrau_files *files, const struct frames_info *frames, bool hg0,
		     double **gain, gpujob_error *err)
{
	uint64_t modules = frames_modules(frames), pixels = window_pixels(frames->window);
	if (files->gain_count == 1 && (modules == 1 || !path_ends_with(files->gain[0], ".bin")))
		return load_gain_file(files->gain[0], frames, hg0, gain, err);
	if (files->gain_count != modules)
		return fail(
			err, -EINVAL,
			"the detector has %" PRIu64
			" module%s, so give one gain file for each, or one .h5 or .npy file for all; not %zu",
			modules, plural(modules), files->gain_count);

	const struct frames_info plain = maps_plain(frames->module);
	double *maps = NULL;
	int rc = make_stages(gain, frames, err);
	for (uint64_t i = 0; i < modules && rc == 0; i++) {
		struct window module = frames_module(frames, i);
		if (!window_overlap(module, frames->window).rows)
			continue;
		rc = load_gain_file(files->gain[i], &plain, hg0, &maps, err);
		for (uint64_t stage = 0; stage < JUNGFRAU_STAGES && rc == 0; stage++)
			window_copy(*gain + stage * pixels, frames->window,
				    maps + stage * window_pixels(module), module, sizeof *maps);
	}
	free(maps);
	return rc;
}

int jungfrau_load(const struct jungfrau_files *files, const struct frames_info *frames,
		  struct jungfrau_calibration *calibration, gpujob_error *err)
{
	if (!frames->shape.rows ||
	    (calibration->shape.rows && !same_shape(calibration->shape, frames->shape)))
		return fail(err, -EINVAL, "the frames do not have the shape of the constants");
	calibration->shape = frames->shape;
	bool hg0 = files->hg0 || frames->hg0;
	const struct maps_request rms = { "rms", rms_name, (const unsigned[]){ 1, 3, 4, 0 }, false };
	int rc = files->pedestal[0] ? load_pedestal(files, frames, hg0, calibration, err) : 0;
	if (rc == 0 && files->rms)
		rc = load_stage(files->rms, &rms, frames, &calibration->rms, 0, err);
	if (rc == 0 && files->gain_count)
		rc = load_gain(files, frames, hg0, &calibration->gain, err);
	if (rc == 0 && files->mask)
		rc = load_mask(files->mask, frames, false, &calibration->mask, err);
	return rc;
}

static void save_maps(struct h5_file *file, const char *name, const double *maps,
		      const struct frames_info *darks, double *stack)
{
	struct frame_shape shape = maps_stacked_shape(darks);
	for (uint64_t stage = 0; stage < JUNGFRAU_STAGES; stage++)
		maps_stack(darks, stack + stage * shape.rows * shape.columns,
			   maps + stage * window_pixels(darks->window), sizeof *maps);
	h5_array(file, name,
		 &(struct layout){ ELEMENT_F64, 3, { JUNGFRAU_STAGES, shape.rows, shape.columns } }, stack);
	h5_attribute(file, name, "units", "ADU");
}

/* jungfrau_utils takes no other integers than i64. `room` has space for two stacks of them. */
static void save_mask(struct h5_file *file, const uint32_t *mask, const struct frames_info *darks,
		      int64_t *room)
{
	struct frame_shape shape = maps_stacked_shape(darks);
	int64_t *wide = room + shape.rows * shape.columns;
	for (uint64_t i = 0; i < shape.rows * shape.columns; i++)
		room[i] = USER_BIT;
	for (uint64_t i = 0; i < window_pixels(darks->window); i++)
		wide[i] = mask ? mask[i] : 0;
	maps_stack(darks, room, wide, sizeof *wide);
	h5_array(file, mask_name, &(struct layout){ ELEMENT_I64, 2, { shape.rows, shape.columns } }, room);
}

int jungfrau_save(const struct jungfrau_calibration *calibration, const struct frames_info *darks,
		  struct output *output, gpujob_error *err)
{
	if (!calibration->mean || !calibration->rms || !same_shape(calibration->shape, darks->shape))
		return fail(err, -EINVAL, "a pedestal file needs the means and rms of these darks");
	void *room = calloc(JUNGFRAU_STAGES * window_pixels(window_of(darks->detector)), sizeof(double));
	if (!room)
		return fail(err, -ENOMEM, "no memory for the pedestal file");
	struct h5_file *file = NULL;
	int rc = h5_new(output, &file, err);
	if (rc == 0) {
		save_maps(file, means_name, calibration->mean, darks, room);
		save_maps(file, rms_name, calibration->rms, darks, room);
		save_mask(file, calibration->mask, darks, room);
		h5_array(file, "dark_frames", &(struct layout){ ELEMENT_U64, 1, { JUNGFRAU_STAGES } },
			 calibration->darks);
		rc = h5_close(file, err);
	}
	free(room);
	return rc < 0 ? rc : output_commit(output, err);
}

void jungfrau_calibration_free(struct jungfrau_calibration *calibration)
{
	free(calibration->mean);
	free(calibration->rms);
	free(calibration->gain);
	free(calibration->mask);
	*calibration = (struct jungfrau_calibration){ 0 };
}
