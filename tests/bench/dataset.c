#include "tests/bench/dataset.h"

#include <stdlib.h>
#include <string.h>

#include "client/formats/maps.h"

enum { DATASET_BYTES = 256 * MIB, LEAST_FRAMES = 2 * LARGEST_JOB };

static int make_room(struct dataset *dataset, const struct bench *bench, gpujob_error *err)
{
	uint64_t frame_size = dataset->calibration.pixels * sizeof(uint16_t),
		 job_size = LARGEST_JOB * frame_size;
	dataset->frames = (DATASET_BYTES + job_size - 1) / job_size * LARGEST_JOB;
	if (bench->quick || dataset->frames < LEAST_FRAMES)
		dataset->frames = LEAST_FRAMES;
	return gpujob_region_new(bench->client, dataset->frames * frame_size, &dataset->raw, err);
}

/* Noise of about 12 ADU, and photons that each share their charge among four pixels. */
static void simulate_low_flux(const struct simulator *simulator, uint64_t frame, uint64_t photons,
			      uint16_t *raw)
{
	uint64_t state = frame, columns = simulator->options.columns;
	for (uint64_t i = 0; i < simulator->pixels + photons; i++) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		uint32_t draw = state >> 32;
		if (i < simulator->pixels) {
			int spread =
				(int)((draw & 255) + (draw >> 8 & 255) + (draw >> 16 & 255) + (draw >> 24)) -
				510;
			raw[i] = (uint16_t)(simulator->pedestal[i] + 0.5F + 0.081F * (float)spread);
			continue;
		}
		uint16_t *corner = raw + draw % (simulator->pixels - columns - 1);
		unsigned right = state >> 28 & 15, down = state >> 24 & 15;
		for (unsigned k = 0; k < 4; k++)
			corner[k / 2 * columns + k % 2] +=
				2 * (k % 2 ? right : 16 - right) * (k / 2 ? down : 16 - down);
	}
}

static int simulate(struct dataset *dataset, const struct bench *bench, gpujob_error *err)
{
	struct simulator_options options = SIMULATOR_DEFAULTS;
	if (bench->quick)
		options.rows = 2;
	int rc = simulator_init(&dataset->simulator, options, err);
	if (rc < 0)
		return rc;
	dataset->calibration = calibration_of(&dataset->simulator);
	dataset->columns = options.columns;
	rc = make_room(dataset, bench, err);
	for (uint64_t frame = 0; rc >= 0 && frame < dataset->frames; frame++) {
		uint64_t pixels = dataset->simulator.pixels;
		uint16_t *raw = (uint16_t *)gpujob_data(dataset->raw) + frame * pixels;
		if (dataset->scene == SCENE_DIFFRACTION)
			simulator_frame(&dataset->simulator, frame, raw, NULL);
		else
			simulate_low_flux(&dataset->simulator, frame,
					  dataset->scene == SCENE_DARK ? 0 : pixels / 524, raw);
	}
	return rc;
}

static int load_calibration(struct dataset *dataset, const struct bench *bench, struct frame_shape shape,
			    gpujob_error *err)
{
	static const unsigned pedestal_maps[] = { GAIN_STAGES, 0 }, gain_maps[] = { GAIN_STAGES, 4, 6, 0 };
	struct array wide;
	const struct frames_info frames = maps_plain(shape);
	int rc = maps_load_for(bench->gain_path, &(struct maps_request){ "gain", .counts = gain_maps },
			       &frames, &dataset->gain, err);
	if (rc >= 0)
		rc = maps_load_for(bench->pedestal_path,
				   &(struct maps_request){ "pedestal", .counts = pedestal_maps }, &frames,
				   &wide, err);
	if (rc < 0)
		return rc;

	uint64_t pixels = shape.rows * shape.columns;
	float *pedestal = dataset->pedestal.data = calloc(GAIN_STAGES * pixels, sizeof *pedestal);
	for (uint64_t i = 0; pedestal && i < GAIN_STAGES * pixels; i++)
		pedestal[i] = (float)((const double *)wide.data)[i];
	array_free(&wide);
	dataset->mask.data = calloc(pixels, 1);
	if (!pedestal || !dataset->mask.data)
		return fail(err, -ENOMEM, "no memory for the calibration");
	dataset->calibration = (struct calibration){ pixels, pedestal, dataset->gain.data, dataset->mask.data,
						     SIMULATOR_DEFAULTS.photon_energy };
	return 0;
}

/* Repeats a short file, and takes only the start of a long one. */
static int tile_frames(const struct dataset *dataset, struct frames *source, gpujob_error *err)
{
	uint16_t *raw = gpujob_data(dataset->raw);
	uint64_t pixels = dataset->calibration.pixels;
	int count = frames_read(source, raw, (int)dataset->frames, err);
	if (count <= 0)
		return count < 0 ? count : fail(err, -EINVAL, "the file given as --frames has no frame");
	for (uint64_t frame = (uint64_t)count; frame < dataset->frames; frame++)
		memcpy(raw + frame * pixels, raw + frame % (uint64_t)count * pixels, pixels * sizeof *raw);
	return 0;
}

static int load_files(struct dataset *dataset, const struct bench *bench, gpujob_error *err)
{
	struct frames *source;
	int rc = frames_open(&bench->frames_path, 1, (struct frame_shape){ 0 }, &source, err);
	if (rc < 0)
		return rc;
	dataset->columns = frames_info(source)->shape.columns;
	rc = load_calibration(dataset, bench, frames_info(source)->shape, err);
	if (rc >= 0)
		rc = make_room(dataset, bench, err);
	if (rc >= 0)
		rc = tile_frames(dataset, source, err);
	frames_close(source);
	return rc;
}

int dataset_make(struct dataset *dataset, const struct bench *bench, gpujob_error *err)
{
	return bench->frames_path ? load_files(dataset, bench, err) : simulate(dataset, bench, err);
}

void dataset_free(struct dataset *dataset)
{
	simulator_free(&dataset->simulator);
	array_free(&dataset->pedestal);
	array_free(&dataset->gain);
	array_free(&dataset->mask);
}
