/* What a processor keeps on the devices, and how it lays out a batch. */
#include "client/jungfrau/processor.h"

#include "proto/error.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { TABLE_MAPS = 6, MOST_FRAMES = 1024 };
enum { USER_BIT = 1, NOISY_BIT = 1 << 13 }; /* of a calibration's mask */

/* A kernel reads its constants once for a batch, and a durable buffer is saved once for it; but the smaller
 * it is, the more of it stays in the cache on its way through the steps. */
enum { BATCH_BYTES = 4 << 20, STATEFUL_BATCH_BYTES = 8 << 20, LEAST_FRAMES = 4 };

static uint64_t batch_frames(const struct jungfrau_processor *processor)
{
	const struct plan *plan = &processor->plan;
	const struct spread *spread = &processor->spread;
	uint64_t sum = plan->options.sum,
		 bytes = plan->options.track || sum > 1 ? STATEFUL_BATCH_BYTES : BATCH_BYTES;
	uint64_t frames = bytes / (window_pixels(spread->window) * sizeof(uint16_t));
	frames = MIN(MAX(frames, LEAST_FRAMES), MOST_FRAMES);
	if (sum > 2 * frames)
		return howmany(sum, howmany(sum, 2 * frames));
	/* The parts of an image lie together, as assembling needs, only if a batch has just one. */
	return spread->part_count > 1 && plan->route == ROUTE_ASSEMBLE ? sum : MAX(1, frames / sum) * sum;
}

static uint64_t piece_bytes(const struct plan *plan, const struct part *part)
{
	if (plan->route == ROUTE_EXPAND)
		return part->tile_count * EXPANDED_ROWS * EXPANDED_COLUMNS * elements[plan->type].size;
	bool values = plan->route == ROUTE_ASSEMBLE && plan->options.product != JUNGFRAU_RAW;
	return part->pixels * (values ? sizeof(float) : elements[plan->type].size);
}

static void lay_out_images(struct jungfrau_processor *processor)
{
	const struct plan *plan = &processor->plan;
	struct spread *spread = &processor->spread;
	if (plan->route == ROUTE_ASSEMBLE)
		processor->assembled = spread_reserve(spread, processor->images * plan_image_bytes(plan));
	for (struct part *part = spread->parts; part < spread->parts + spread->part_count; part++) {
		part->image_bytes = piece_bytes(plan, part);
		bool raw = plan->options.product == JUNGFRAU_RAW;
		part->out = raw ? part->raw : spread_reserve(spread, processor->images * part->image_bytes);
		if (plan->options.stage_map)
			part->unwanted =
				spread_reserve(spread, processor->images * part->pixels * sizeof(int16_t));
	}
}

static void lay_out_batch(struct jungfrau_processor *processor)
{
	const struct plan *plan = &processor->plan;
	struct spread *spread = &processor->spread;
	uint64_t frames = batch_frames(processor);
	spread_set_capacity(spread, frames);
	processor->images = howmany(frames, plan->options.sum);
	if (!plan->lists)
		lay_out_images(processor);
	for (struct part *part = spread->parts; part < spread->parts + spread->part_count; part++) {
		if (processor->counts)
			part->statistics = spread_reserve(spread, frames * STATISTICS_BYTES);
		if (plan->lists) {
			part->counts = spread_reserve(spread, frames * 2 * sizeof(uint32_t));
			part->out =
				spread_reserve(spread, frames * jobs_list_rows(plan, part) * plan->row_bytes);
		}
	}
}

/* In a fixed-gain mode, the stage whose constants serve for `stage`. */
static uint64_t source_stage(const struct jungfrau_options *options, uint64_t stage)
{
	return options->fixed ? options->fixed - JUNGFRAU_FIXED_G0 : stage;
}

/* Notes what the kernels will take for masked, and which stages have no darks behind them. */
static int survey(struct jungfrau_processor *processor, const struct jungfrau_calibration *calibration,
		  gpujob_error *err)
{
	uint64_t pixels = window_pixels(processor->spread.window);
	uint16_t *mask = processor->mask = calloc(pixels, sizeof *mask);
	if (!mask)
		return fail(err, -ENOMEM, "no memory for the mask");
	for (uint64_t i = 0; calibration && calibration->mask && i < pixels; i++) {
		uint32_t bits = calibration->mask[i];
		mask[i] = (bits & USER_BIT ? NEXUS_USER : 0) | (bits & NOISY_BIT ? NEXUS_NOISY : 0) |
			  (bits & ~(uint32_t)(USER_BIT | NOISY_BIT) ? NEXUS_DEAD : 0);
	}
	for (uint64_t stage = 0; processor->plan.options.product != JUNGFRAU_RAW && stage < JUNGFRAU_STAGES;
	     stage++) {
		uint64_t first = source_stage(&processor->plan.options, stage) * pixels;
		const double *mean = calibration->mean + first,
			     *gain = calibration->gain ? calibration->gain + first : NULL;
		bool any = false;
		for (uint64_t i = 0; i < pixels; i++) {
			any |= mean[i] != 0;
			if (!isfinite(mean[i]) || (gain && !(fabs(gain[i]) > 0)))
				mask[i] |= NEXUS_DEAD;
		}
		processor->stages_lacking |= any ? 0 : 1U << stage;
	}
	return 0;
}

/* The kernels mark the words of G1 or G2 if that has no pedestal. Without G0's, little would be left. */
static int check_stages(struct jungfrau_processor *processor, const struct jungfrau_calibration *calibration,
			gpujob_error *err)
{
	const struct jungfrau_options *options = &processor->plan.options;
	unsigned lacking = processor->stages_lacking;
	processor->counts = options->statistics || (lacking && options->product == JUNGFRAU_IMAGES);
	/* Pedestals that are 0 in every stage come from no darks: someone wants nothing subtracted. */
	bool any = false;
	for (uint64_t i = 0;
	     lacking & 1 && !any && i < JUNGFRAU_STAGES * window_pixels(processor->spread.window); i++)
		any = calibration->mean[i] != 0;
	if (any)
		return fail(err, -ENODATA,
			    "there are no darks or pedestals for G%d; give some that were taken in it%s",
			    (int)source_stage(options, 0),
			    options->fixed ? "" : ", or --fixed-gain if the detector was held in G1");
	if (lacking && options->veto_switched)
		return fail(err, -ENODATA, "a veto on pixels in G1 and G2 needs darks or pedestals for both");
	return 0;
}

static void gather_f32(const struct spread *spread, const struct part *part, float *to, const double *map)
{
	for (const struct window *tile = part->tiles; tile < part->tiles + part->tile_count; tile++)
		for (uint64_t row = 0; row < tile->rows; row++) {
			const double *from =
				map + window_offset(spread->window, *tile) + row * spread->window.columns;
			for (uint64_t i = 0; i < tile->columns; i++)
				*to++ = (float)from[i];
		}
}

static int make_buffers(const struct jungfrau_processor *processor, struct part *part, gpujob_error *err)
{
	const struct spread *spread = &processor->spread;
	const struct jungfrau_options *options = &processor->plan.options;
	uint64_t map = part->pixels * sizeof(float);
	int rc = part->table
			 ? 0
			 : part_buffer(spread, part, GPUJOB_CONSTANT, TABLE_MAPS * map, &part->table, err);
	if (rc == 0 && options->track && !part->rms)
		rc = part_buffer(spread, part, GPUJOB_CONSTANT, map, &part->rms, err);
	if (rc == 0 && options->track)
		rc = part_buffer(spread, part, GPUJOB_DURABLE, map, &part->track, err);
	for (int i = 0; i < 2 && rc == 0 && options->sum > spread->capacity; i++)
		rc = part_buffer(spread, part, GPUJOB_DURABLE, map, &part->sums[i], err);
	return rc;
}

/* A pixel's gains, pedestals, rms and mask: the widest first, so that all are aligned. */
enum { GAIN_AT = 0, PEDESTAL_AT = 24, RMS_AT = 36, MASK_AT = 40, CONSTANT_BYTES = 41 };

static int upload(const struct jungfrau_processor *processor, const struct jungfrau_calibration *calibration,
		  const struct part *part, gpujob_memory *region, gpujob_error *err)
{
	const struct spread *spread = &processor->spread;
	const struct jungfrau_options *options = &processor->plan.options;
	uint64_t pixels = part->pixels, all = window_pixels(spread->window);
	char *data = gpujob_data(region);
	uint8_t *mask = (uint8_t *)data + MASK_AT * pixels;
	uint16_t *bits = (uint16_t *)data;
	part_gather(spread, part, bits, processor->mask, sizeof *bits);
	for (uint64_t i = 0; i < pixels; i++)
		mask[i] = bits[i] != 0;
	for (uint64_t stage = 0; stage < JUNGFRAU_STAGES; stage++) {
		uint64_t first = source_stage(options, stage) * all;
		gather_f32(spread, part, (float *)(data + PEDESTAL_AT * pixels) + stage * pixels,
			   calibration->mean + first);
		if (calibration->gain)
			part_gather(spread, part, (double *)data + stage * pixels, calibration->gain + first,
				    sizeof(double));
	}
	const gpujob_arg args[] = {
		gpujob_slice(region, PEDESTAL_AT * pixels, (RMS_AT - PEDESTAL_AT) * pixels),
		calibration->gain ? gpujob_slice(region, GAIN_AT, PEDESTAL_AT * pixels) : gpujob_none(),
		gpujob_all(part->table),
		gpujob_real(options->photon_energy),
		gpujob_slice(region, MASK_AT * pixels, pixels),
		gpujob_integer(processor->stages_lacking & ~1U),
	};
	int rc = part_run(spread, part, "prepare", args, sizeof args / sizeof *args, err);
	if (rc == 0 && options->track) {
		gather_f32(spread, part, (float *)(data + RMS_AT * pixels), calibration->rms);
		rc = gpujob_copy(part->queue, 0, gpujob_all(part->rms),
				 gpujob_slice(region, RMS_AT * pixels, pixels * sizeof(float)), err);
	}
	return rc < 0 ? rc : spread_wait(spread, err);
}

static int make_tables(struct jungfrau_processor *processor, const struct jungfrau_calibration *calibration,
		       gpujob_error *err)
{
	struct spread *spread = &processor->spread;
	uint64_t largest = 0;
	for (uint64_t i = 0; i < spread->part_count; i++)
		largest = MAX(largest, spread->parts[i].pixels);
	gpujob_memory *region = NULL;
	int rc = 0;
	for (struct part *part = spread->parts; part < spread->parts + spread->part_count && rc == 0;
	     part++) {
		bool shared = sharing_open(processor, part);
		rc = make_buffers(processor, part, err);
		if (shared)
			continue;
		if (rc == 0 && !region)
			rc = gpujob_region_new(spread->client, largest * CONSTANT_BYTES, &region, err);
		if (rc == 0)
			rc = upload(processor, calibration, part, region, err);
		if (rc == 0)
			rc = sharing_offer(processor, part, err);
	}
	gpujob_memory_free(region);
	return rc;
}

static int share_origins(struct jungfrau_processor *processor, gpujob_error *err)
{
	const struct origins *origins = &processor->plan.options.origins;
	uint64_t bytes = origins->count * sizeof *origins->place;
	int rc = gpujob_region_new(processor->spread.client, bytes, &processor->origins, err);
	if (rc < 0)
		return rc;
	memcpy(gpujob_data(processor->origins), origins->place, bytes);
	return gpujob_event_new(processor->spread.client, &processor->converted, err);
}

static int check_constants(const struct jungfrau_options *options, const struct frames_info *frames,
			   const struct jungfrau_calibration *calibration, gpujob_error *err)
{
	if (options->product != JUNGFRAU_RAW && (!calibration || !calibration->mean))
		return fail(err, -EINVAL, "pedestals or darks are needed");
	if (calibration && calibration->shape.rows && !same_shape(calibration->shape, frames->shape))
		return fail(err, -EINVAL,
			    "the constants are for frames of %" PRIu64 "x%" PRIu64 ", not %" PRIu64
			    "x%" PRIu64,
			    calibration->shape.rows, calibration->shape.columns, frames->shape.rows,
			    frames->shape.columns);
	if (options->product == JUNGFRAU_RAW)
		return 0;
	if (!calibration->shape.rows)
		return fail(err, -EINVAL, "the constants have no shape");
	if (options->photon_energy && !calibration->gain)
		return fail(err, -EINVAL, "photons can only be counted with gains");
	if (options->track && !calibration->rms)
		return fail(err, -EINVAL,
			    "tracking and clusters need the rms of the darks: give --darks, a .h5 pedestal "
			    "file or --rms");
	return 0;
}

static struct cut cut_for(const struct plan *plan)
{
	/* The daemon would cut a larger job into single frames, and read the constants again for each. */
	enum { MODULES_IN_A_JOB = 2 };
	const struct jungfrau_options *options = &plan->options;
	struct cut cut = { !options->geometry, plan->route == ROUTE_ASSEMBLE ? 0 : MODULES_IN_A_JOB,
			   options->device };
	if (options->product == JUNGFRAU_CLUSTERS)
		return (struct cut){ false, 1, options->device };
	/* A veto judges the whole frame, and raw frames go straight to one kernel, if any. */
	if (options->veto || options->product == JUNGFRAU_RAW) {
		cut.modules = 0;
		cut.device =
			cut.device.chosen ? cut.device : (struct jungfrau_device){ true, GPUJOB_ANY_DEVICE };
	}
	return cut;
}

static int build(struct jungfrau_processor *processor, gpujob *client, const struct frames_info *frames,
		 const struct jungfrau_calibration *calibration, gpujob_error *err)
{
	const struct jungfrau_options *options = &processor->plan.options;
	bool raw = options->product == JUNGFRAU_RAW;
	if (!jungfrau_needs_daemon(options))
		client = NULL;
	else if (!client)
		return fail(err, -ENOTCONN, "this needs a connection to the daemon");

	int rc = spread_init(&processor->spread, client, frames, cut_for(&processor->plan), err);
	if (rc < 0)
		return rc;
	processor->has_gain = !raw && calibration->gain;
	rc = survey(processor, calibration, err);
	if (rc == 0)
		rc = check_stages(processor, calibration, err);
	lay_out_batch(processor);
	if (rc == 0 && !raw)
		rc = make_tables(processor, calibration, err);
	return rc == 0 && options->geometry ? share_origins(processor, err) : rc;
}

int jungfrau_processor_new(gpujob *client, const struct frames_info *frames,
			   const struct jungfrau_calibration *calibration,
			   const struct jungfrau_options *options, struct jungfrau_processor **out,
			   gpujob_error *err)
{
	struct jungfrau_processor *processor = calloc(1, sizeof *processor);
	if (!processor)
		return fail(err, -ENOMEM, "no memory for a processor");
	int rc = plan_make(options, frames, &processor->plan, err);
	if (rc == 0)
		rc = check_constants(&processor->plan.options, frames, calibration, err);
	if (rc == 0)
		rc = build(processor, client, frames, calibration, err);
	if (rc < 0)
		jungfrau_processor_free(processor);
	else
		*out = processor;
	return rc;
}

void jungfrau_processor_free(struct jungfrau_processor *processor)
{
	if (!processor)
		return;
	sharing_withdraw(processor);
	gpujob_event_free(processor->converted);
	spread_free(&processor->spread);
	gpujob_memory_free(processor->origins);
	for (struct scratch *scratch = processor->scratch;
	     scratch < processor->scratch + JUNGFRAU_MAX_THREADS; scratch++) {
		free(scratch->items);
		free(scratch->joined);
		free(scratch->chunks);
	}
	free(processor->mask);
	free(processor);
}

const char *jungfrau_units(const struct jungfrau_processor *processor)
{
	if (processor->plan.options.stage_map)
		return "gain stages";
	if (!processor->has_gain)
		return "ADU";
	if (processor->plan.options.product == JUNGFRAU_CLUSTERS)
		return "eV";
	return processor->plan.options.photon_energy ? "photons" : "keV";
}

int jungfrau_drift(struct jungfrau_processor *processor, float *drift, gpujob_error *err)
{
	const struct spread *spread = &processor->spread;
	if (!processor->plan.options.track)
		return fail(err, -EINVAL, "the pedestal is not being tracked");
	gpujob_memory *region = NULL;
	int rc = gpujob_region_new(spread->client, window_pixels(spread->window) * sizeof *drift, &region,
				   err);
	for (const struct part *part = spread->parts; part < spread->parts + spread->part_count && rc == 0;
	     part++) {
		const gpujob_arg args[] = { gpujob_all(part->table), gpujob_all(part->track),
					    gpujob_slice(region, 0, part->pixels * sizeof *drift) };
		rc = part_run(spread, part, "drift", args, sizeof args / sizeof *args, err);
		if (rc == 0)
			rc = spread_wait(spread, err);
		if (rc == 0)
			part_scatter(spread, part, drift, gpujob_data(region), sizeof *drift);
	}
	gpujob_memory_free(region);
	return rc;
}

int jungfrau_reset(struct jungfrau_processor *processor, gpujob_error *err)
{
	const struct spread *spread = &processor->spread;
	int rc = 0;
	for (const struct part *part = spread->parts;
	     part < spread->parts + spread->part_count && part->track && rc == 0; part++) {
		gpujob_view track = gpujob_view_of(part->track);
		rc = gpujob_memset(part->queue, 0, &track, 0, err);
	}
	return rc < 0 ? rc : spread_wait(spread, err);
}

/* The mask goes through the kernel that places the pixels. Splitting shifts a value down by up to two bits,
 * so each flag travels at the top of a field of three. */
static int assemble_mask(struct jungfrau_processor *processor, uint32_t *mask, gpujob_error *err)
{
	static const uint16_t flags[] = { NEXUS_DEAD, NEXUS_NOISY, NEXUS_USER };
	const struct spread *spread = &processor->spread;
	const struct plan *plan = &processor->plan;
	uint64_t pixels = window_pixels(spread->window), cells = plan->shape.rows * plan->shape.columns,
		 at = 0;
	gpujob_memory *region;
	int rc = gpujob_region_new(spread->client, (pixels + cells) * sizeof(int16_t), &region, err);
	if (rc < 0)
		return rc;
	int16_t *in = gpujob_data(region), *out = in + pixels;
	for (const struct part *part = spread->parts; part < spread->parts + spread->part_count;
	     at += part++->pixels)
		part_gather(spread, part, in + at, processor->mask, sizeof *in);
	for (uint64_t i = 0; i < pixels; i++)
		in[i] = (int16_t)((in[i] & flags[0] ? 04 : 0) | (in[i] & flags[1] ? 040 : 0) |
				  (in[i] & flags[2] ? 0400 : 0));

	enum jungfrau_gaps gaps = plan->options.gaps == JUNGFRAU_INTERP ? JUNGFRAU_SPLIT : plan->options.gaps;
	rc = jobs_assemble(processor, ELEMENT_I16, gpujob_slice(region, 0, pixels * sizeof *in),
			   gpujob_none(), gpujob_slice(region, pixels * sizeof *in, cells * sizeof *out),
			   gaps, false, err);
	if (rc == 0)
		rc = spread_wait(spread, err);
	for (uint64_t i = 0; i < cells && rc == 0; i++)
		mask[i] = (out[i] == INT16_MIN ? NEXUS_GAP : 0U) | (out[i] & 07 ? flags[0] : 0U) |
			  (out[i] & 070 ? flags[1] : 0U) | (out[i] & 0700 ? flags[2] : 0U);
	gpujob_memory_free(region);
	return rc;
}

int processor_image_mask(struct jungfrau_processor *processor, uint32_t **out, gpujob_error *err)
{
	const struct plan *plan = &processor->plan;
	uint64_t cells = plan->shape.rows * plan->shape.columns;
	uint32_t *mask = *out = malloc(cells * sizeof *mask);
	if (!mask)
		return fail(err, -ENOMEM, "no memory for the mask");
	if (plan->options.geometry)
		return assemble_mask(processor, mask, err);
	for (uint64_t i = 0; i < cells; i++)
		mask[i] = processor->mask[i];
	return 0;
}
