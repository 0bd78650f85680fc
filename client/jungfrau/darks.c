/* From dark frames to a calibration. Each module is judged by itself, so the devices make no difference. */
#include "client/jungfrau/flow.h"
#include "proto/error.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
	BATCH_BYTES = 16 << 20,
	LEAST_FRAMES = 4,
	MOST_FRAMES = 1024,
	THREADS = 3,
	SUM_ROWS = 6,
	ATTEMPTS = 3
};

struct darks {
	struct spread spread;
	const struct jungfrau_dark_options *options;
	uint64_t stages; /* where they lie in a batch */
	uint64_t (
		*counts)[JUNGFRAU_STAGES + 1]; /* of each part: the frames in each stage, and those skipped */
};

static int submit(void *context, struct batch *batch, gpujob_error *err)
{
	const struct darks *darks = context;
	const struct jungfrau_dark_options *options = darks->options;
	const struct spread *spread = &darks->spread;
	gpujob_arg stages = gpujob_none();
	if (options->stages) {
		if (batch->first_frame + batch->frames > options->stage_count)
			return fail(err, -EINVAL,
				    "the darks have more than the %" PRIu64 " frames whose stages were given",
				    options->stage_count);
		memcpy(batch->data + darks->stages, options->stages + batch->first_frame, batch->frames);
		stages = gpujob_slice(batch->region, darks->stages, batch->frames);
	}
	int rc = 0;
	for (const struct part *part = spread->parts; part < spread->parts + spread->part_count && rc == 0;
	     part++) {
		const gpujob_arg args[] = { part_raw(spread, part, batch, 0, batch->frames),
					    gpujob_all(part->sums[0]), stages };
		rc = part_run(spread, part, "darks", args, sizeof args / sizeof *args, err);
	}
	batch->jobs = 1;
	return rc;
}

static void count_frames(void *context, uint64_t part, const gpujob_completion *done)
{
	const struct darks *darks = context;
	for (int i = 0; i <= JUNGFRAU_STAGES; i++)
		darks->counts[part][i] += done->results[i];
}

static int check_counts(const struct darks *darks, uint64_t most[JUNGFRAU_STAGES], struct notes *notes,
			gpujob_error *err)
{
	uint64_t skipped = 0;
	for (uint64_t part = 0; part < darks->spread.part_count; part++) {
		for (int stage = 0; stage < JUNGFRAU_STAGES; stage++)
			most[stage] = MAX(most[stage], darks->counts[part][stage]);
		skipped = MAX(skipped, darks->counts[part][JUNGFRAU_STAGES]);
	}
	uint64_t largest = MAX(most[0], MAX(most[1], most[2]));
	if (largest > JUNGFRAU_MAX_DARKS)
		return fail(err, -E2BIG, "a gain stage has %" PRIu64 " dark frames, and the limit is %d",
			    largest, JUNGFRAU_MAX_DARKS);
	if (largest < 2)
		return fail(err, -ENODATA,
			    "the darks need at least 2 frames in which over half of a module is in one gain "
			    "stage");
	if (skipped && !darks->options->stages)
		notes_add(notes,
			  "%" PRIu64 " of the dark frames had a module that was lost or in no one gain "
			  "stage, which was left out",
			  skipped);
	return 0;
}

/* A module without a frame of a stage that the others have would pass for good, with a pedestal of 0. */
static uint32_t stages_lacking(const struct darks *darks, uint64_t part, const uint64_t *most)
{
	static const uint32_t no_spread[JUNGFRAU_STAGES] = { 1 << 9, 1 << 10, 1 << 12 };
	uint32_t bits = 0;
	for (int stage = 0; stage < JUNGFRAU_STAGES; stage++)
		bits |= most[stage] && !darks->counts[part][stage] ? no_spread[stage] : 0;
	return bits;
}

static int finish_part(const struct darks *darks, uint64_t index, gpujob_memory *region, bool hg0,
		       struct jungfrau_calibration *calibration, gpujob_error *err)
{
	const struct spread *spread = &darks->spread;
	const struct part *part = &spread->parts[index];
	uint64_t map = part->pixels * sizeof(double), maps = JUNGFRAU_STAGES * map;
	const gpujob_arg args[] = {
		gpujob_all(part->sums[0]),
		gpujob_slice(region, 0, maps),
		gpujob_slice(region, maps, maps),
		gpujob_slice(region, 2 * maps, part->pixels * sizeof(uint32_t)),
		gpujob_none(),
		gpujob_real(darks->options->max_rms),
		gpujob_integer(hg0),
	};
	int rc = part_run(spread, part, "calibrate", args, sizeof args / sizeof *args, err);
	if (rc == 0)
		rc = spread_wait(spread, err);
	if (rc < 0)
		return rc;

	char *results = gpujob_data(region);
	uint64_t pixels = window_pixels(spread->window);
	for (uint64_t stage = 0; stage < JUNGFRAU_STAGES; stage++) {
		part_scatter(spread, part, calibration->mean + stage * pixels, results + stage * map,
			     sizeof(double));
		part_scatter(spread, part, calibration->rms + stage * pixels, results + maps + stage * map,
			     sizeof(double));
	}
	uint32_t *mask = (uint32_t *)(results + 2 * maps), *before = (uint32_t *)results;
	uint32_t lacking = stages_lacking(darks, index, calibration->darks);
	part_gather(spread, part, before, calibration->mask, sizeof *mask);
	for (uint64_t i = 0; i < part->pixels; i++)
		mask[i] |= before[i] | lacking;
	part_scatter(spread, part, calibration->mask, mask, sizeof *mask);
	return 0;
}

static int finish(const struct darks *darks, bool hg0, struct jungfrau_calibration *calibration,
		  gpujob_error *err)
{
	const struct spread *spread = &darks->spread;
	uint64_t pixels = window_pixels(spread->window), largest = 0;
	free(calibration->mean);
	free(calibration->rms);
	calibration->shape = window_shape(spread->window);
	calibration->mean = malloc(JUNGFRAU_STAGES * pixels * sizeof(double));
	calibration->rms = malloc(JUNGFRAU_STAGES * pixels * sizeof(double));
	calibration->mask = calibration->mask ? calibration->mask : calloc(pixels, sizeof(uint32_t));
	if (!calibration->mean || !calibration->rms || !calibration->mask)
		return fail(err, -ENOMEM, "no memory for the calibration");

	for (uint64_t i = 0; i < spread->part_count; i++)
		largest = MAX(largest, spread->parts[i].pixels);
	gpujob_memory *region = NULL;
	int rc = gpujob_region_new(spread->client,
				   largest * (2 * JUNGFRAU_STAGES * sizeof(double) + sizeof(uint32_t)),
				   &region, err);
	for (uint64_t i = 0; i < spread->part_count && rc == 0; i++)
		rc = finish_part(darks, i, region, hg0, calibration, err);
	gpujob_memory_free(region);
	return rc;
}

static void warn_of_mask(const struct jungfrau_calibration *calibration, struct notes *notes)
{
	uint64_t pixels = calibration->shape.rows * calibration->shape.columns, bad = 0;
	for (uint64_t i = 0; i < pixels; i++)
		bad += calibration->mask[i] > 1; /* bit 0 is the user's */
	if (bad > pixels / 2)
		notes_add(notes,
			  "the darks mask %" PRIu64 " of %" PRIu64
			  " pixels; were they taken without beam or light?",
			  bad, pixels);
}

static int prepare(struct darks *darks, gpujob *client, const struct frames_info *info, gpujob_error *err)
{
	struct spread *spread = &darks->spread;
	int rc = spread_init(spread, client, info, (struct cut){ false, 1, darks->options->device }, err);
	if (rc < 0)
		return rc;
	uint64_t frames = BATCH_BYTES / (window_pixels(info->window) * sizeof(uint16_t));
	spread_set_capacity(spread, MIN(MIN(MAX(frames, LEAST_FRAMES), MOST_FRAMES), info->count));
	darks->stages = spread_reserve(spread, spread->capacity);
	darks->counts = calloc(spread->part_count, sizeof *darks->counts);
	if (!darks->counts)
		return fail(err, -ENOMEM, "no memory to count the darks");

	/* Saving the sums costs more than adding to them, so after a fault files are read again instead. */
	for (struct part *part = spread->parts; part < spread->parts + spread->part_count && rc == 0; part++)
		rc = part_buffer(spread, part, info->live ? GPUJOB_DURABLE : GPUJOB_SCRATCH,
				 SUM_ROWS * part->pixels * sizeof(uint64_t), &part->sums[0], err);
	return rc;
}

static int check(const struct frames_info *info, const struct jungfrau_dark_options *options,
		 const struct jungfrau_calibration *calibration, gpujob_error *err)
{
	if (!info->shape.rows || !info->count)
		return fail(err, -ENODATA, "there are no dark frames");
	if (calibration->shape.rows && !same_shape(calibration->shape, info->shape))
		return fail(err, -EINVAL, "the darks do not have the shape of the other constants");
	if (!info->live && info->count > JUNGFRAU_STAGES * JUNGFRAU_MAX_DARKS)
		return fail(err, -E2BIG,
			    "there are %" PRIu64 " dark frames, and the limit is %d for each gain stage",
			    info->count, JUNGFRAU_MAX_DARKS);
	if (options->stages && !info->live && options->stage_count != info->count)
		return fail(err, -EINVAL,
			    "stages were given for %" PRIu64 " frames, but the darks have %" PRIu64,
			    options->stage_count, info->count);
	return 0;
}

int jungfrau_calibrate(gpujob *client, struct frames *source, const struct jungfrau_dark_options *options,
		       const struct jungfrau_control *control, struct jungfrau_calibration *calibration,
		       struct jungfrau_report *report, gpujob_error *err)
{
	const struct frames_info *info = frames_info(source);
	*report = (struct jungfrau_report){ 0 };
	int rc = check(info, options, calibration, err);
	for (int attempt = 1; rc == 0; attempt++) {
		struct darks darks = { .options = options };
		const struct flow flow = {
			&darks.spread, source, 1, THREADS, &darks, submit, .completed = count_frames
		};
		*report = (struct jungfrau_report){ 0 };
		memset(calibration->darks, 0, sizeof calibration->darks);
		rc = prepare(&darks, client, info, err);
		if (rc == 0)
			rc = frames_rewind(source, err);
		if (rc == 0)
			rc = flow_run(&flow, control, report, err);
		if (rc == 0)
			rc = check_counts(&darks, calibration->darks, &report->notes, err);
		if (rc == 0)
			rc = finish(&darks, options->hg0 || info->hg0, calibration, err);
		if (rc == 0)
			warn_of_mask(calibration, &report->notes);
		spread_free(&darks.spread);
		free(darks.counts);
		if (rc != -ENOTRECOVERABLE || info->live || attempt == ATTEMPTS)
			break;
		rc = 0;
	}
	return rc;
}

int jungfrau_match_darks(struct frames *darks, const struct frames_info *frames, struct notes *notes,
			 gpujob_error *err)
{
	const struct frames_info *own = frames_info(darks);
	if (own->exposure && frames->exposure && own->exposure != frames->exposure)
		notes_add(notes,
			  "the darks were exposed for %g us and the run for %g us, and pedestals depend on "
			  "that",
			  own->exposure * 1e6, frames->exposure * 1e6);
	if (own->exposure && frames->exposure && own->hg0 != frames->hg0)
		return fail(err, -EINVAL, "the %s taken in HG0, but not the %s",
			    own->hg0 ? "darks were" : "run was", own->hg0 ? "run" : "darks");
	if (own->cell && frames->cell && own->cell != frames->cell)
		return fail(err, -EINVAL,
			    "the darks are from storage cell %u and the run from cell %u, and each cell has "
			    "its own pedestal",
			    own->cell - 1, frames->cell - 1);
	gpujob_error cause;
	if (same_shape(own->detector, frames->detector))
		return frames_crop(darks, frames->window, &cause) < 0
			       ? fail(err, cause.code, "the darks do not cover the run: %s", cause.message)
			       : 0;
	if (!same_shape(own->shape, frames->shape))
		return fail(err, -EINVAL,
			    "the darks have frames of %" PRIu64 "x%" PRIu64 ", but the run has %" PRIu64
			    "x%" PRIu64,
			    own->shape.rows, own->shape.columns, frames->shape.rows, frames->shape.columns);
	return 0;
}
