#include "client/gpuctl/jungfrau/calibration.h"

#include "client/formats/maps.h"
#include "client/formats/path.h"
#include "client/gpuctl/pipeline.h"
#include "proto/error.h"

#include <stdlib.h>

enum { TABLE_MAPS = 6 };

/* Leaves the maps of G0, G1 and G2 at the front. After those a file may hold one map that replaces G0 in
 * HG0 mode, or three that replace them all. */
static int load_stages(const char *path, const char *what, struct frame_shape shape, bool hg0,
		       struct array *maps, gpujob_error *err)
{
	int rc = maps_load(path, what, shape, (const unsigned[]){ 3, 4, 6, 0 }, maps, err);
	if (rc == 0 && hg0) {
		double *values = maps->data;
		uint64_t pixels = shape.rows * shape.columns, extra = maps->layout.shape[0] - GAIN_STAGES;
		memcpy(values, values + GAIN_STAGES * pixels, extra * pixels * sizeof *values);
	}
	return rc;
}

static int load_pedestal(struct calibration *calibration, const struct calibration_files *files,
			 struct frame_shape shape, gpujob_error *err)
{
	uint64_t total = GAIN_STAGES * calibration->pixels;
	calibration->pedestal = malloc(total * sizeof *calibration->pedestal);
	if (!calibration->pedestal)
		return fail(err, -ENOMEM, "no memory for the pedestal");

	uint64_t file_count = files->pedestal[1] ? GAIN_STAGES : 1, each = total / file_count;
	for (uint64_t file = 0; file < file_count; file++) {
		const char *path = files->pedestal[file];
		struct array maps = { 0 };
		int rc = file_count == 1 ? load_stages(path, "pedestal", shape, files->hg0, &maps, err)
					 : maps_load(path, "pedestal of one stage", shape,
						     (const unsigned[]){ 1, 0 }, &maps, err);
		if (rc < 0)
			return rc;
		for (uint64_t i = 0; i < each; i++)
			calibration->pedestal[file * each + i] = (float)((const double *)maps.data)[i];
		array_free(&maps);
	}
	return 0;
}

static int load_gain(struct calibration *calibration, const struct calibration_files *files,
		     struct frame_shape shape, gpujob_error *err)
{
	struct array maps = { 0 };
	int rc = load_stages(files->gain, "gain", shape, files->hg0, &maps, err);
	calibration->gain = maps.data;
	if (rc == 0 && files->hg0 && maps.layout.shape[0] == GAIN_STAGES)
		return fail(err, -EINVAL, "%s: has 3 gain maps, but --hg0 needs a file with 4 or 6",
			    path_label(files->gain).text);
	return rc;
}

int calibration_load(struct calibration *calibration, const struct calibration_files *files,
		     struct frame_shape shape, gpujob_error *err)
{
	*calibration = (struct calibration){ .pixels = shape.rows * shape.columns };
	int rc = load_pedestal(calibration, files, shape, err);
	if (rc == 0)
		rc = load_gain(calibration, files, shape, err);
	const struct frames_info frames = maps_plain(shape);
	const struct maps_request request = { "mask", "pixel_mask", (const unsigned[]){ 1, 0 }, true };
	if (rc == 0 && files->mask)
		rc = maps_load_for(files->mask, &request, &frames, &calibration->mask, err);
	for (uint64_t i = 0; calibration->mask.data && i < calibration->pixels; i++)
		((uint8_t *)calibration->mask.data)[i] = ((const double *)calibration->mask.data)[i] != 0;
	return rc;
}

static gpujob_arg stage(gpujob_memory *region, uint64_t offset, const void *data, uint64_t size)
{
	if (!data)
		return gpujob_none();
	memcpy((char *)gpujob_data(region) + offset, data, size);
	return gpujob_slice(region, offset, size);
}

int calibration_prepare(const struct calibration *calibration, double photon_energy, gpujob *client,
			gpujob_queue *queue, gpujob_memory **table, gpujob_error *err)
{
	uint64_t pixels = calibration->pixels;
	uint64_t gain_size = GAIN_STAGES * pixels * sizeof(double);
	uint64_t pedestal_size = GAIN_STAGES * pixels * sizeof(float);
	const gpujob_kernel *kernel = NULL;
	gpujob_memory *region = NULL;
	int rc = gpujob_kernel_find(client, "jungfrau.prepare", &kernel, err);
	if (rc == 0)
		rc = gpujob_buffer_new(client, GPUJOB_ANY_DEVICE, TABLE_MAPS * pixels * sizeof(float), table,
				       err);
	if (rc == 0)
		rc = gpujob_region_new(client, gain_size + pedestal_size + pixels, &region, err);
	if (rc < 0)
		return rc;

	/* The widest type lies first in the region, so that all are aligned. */
	const gpujob_arg args[] = {
		stage(region, gain_size, calibration->pedestal, pedestal_size),
		stage(region, 0, calibration->gain, gain_size),
		gpujob_all(*table),
		gpujob_real(photon_energy),
		stage(region, gain_size + pedestal_size, calibration->mask.data, pixels),
	};
	rc = gpujob_run(queue, 0, kernel, args, sizeof args / sizeof *args, err);
	if (rc == 0)
		rc = await_job(queue, err);
	gpujob_memory_free(region);
	return rc;
}

void calibration_free(struct calibration *calibration)
{
	free(calibration->pedestal);
	free(calibration->gain);
	array_free(&calibration->mask);
	*calibration = (struct calibration){ 0 };
}
