#include "client/jungfrau/spread.h"

#include "proto/error.h"

#include <stdlib.h>

enum { ALIGNMENT = 4096, JOBS_PER_BATCH = 4 };

static void cut_tiles(struct spread *spread, const struct frames_info *frames, struct cut cut,
		      uint64_t devices)
{
	struct window window = frames->window;
	for (uint64_t i = 0; i < frames_modules(frames); i++) {
		struct window tile = window_overlap(frames_module(frames, i), window);
		if (tile.rows)
			spread->tiles[spread->tile_count++] = tile;
	}
	uint64_t wanted = cut.modules ? howmany(spread->tile_count, cut.modules) : 1;
	spread->part_count = MIN(spread->tile_count, roundup(wanted, devices));
	if (!cut.bands)
		return;
	uint64_t bands = spread->tile_count = spread->part_count = MIN(spread->part_count, window.rows);
	for (uint64_t i = 0; i < bands; i++) {
		uint64_t top = window.rows * i / bands, bottom = window.rows * (i + 1) / bands;
		spread->tiles[i] =
			(struct window){ window.top + top, window.left, bottom - top, window.columns };
	}
}

int spread_init(struct spread *spread, gpujob *client, const struct frames_info *frames, struct cut cut,
		gpujob_error *err)
{
	uint64_t modules = frames_modules(frames);
	*spread = (struct spread){ .client = client,
				   .window = frames->window,
				   .tiles = calloc(modules, sizeof *spread->tiles),
				   .parts = calloc(modules, sizeof *spread->parts) };
	if (!spread->tiles || !spread->parts)
		return fail(err, -ENOMEM, "no memory for the list of modules");
	int devices = client && !cut.device.chosen ? gpujob_device_count(client) : 1;
	cut_tiles(spread, frames, cut, (uint64_t)devices);

	int next = cut.device.chosen ? cut.device.index : GPUJOB_ANY_DEVICE;
	for (uint64_t i = 0; i < spread->part_count; i++) {
		struct part *part = &spread->parts[i];
		part->first_tile = spread->tile_count * i / spread->part_count;
		part->tile_count = spread->tile_count * (i + 1) / spread->part_count - part->first_tile;
		part->tiles = spread->tiles + part->first_tile;
		for (uint64_t tile = 0; tile < part->tile_count; tile++)
			part->pixels += window_pixels(part->tiles[tile]);
		if (!client)
			continue;
		/* The first queue also waits for the others. */
		const gpujob_queue_options options = {
			.depth = JUNGFRAU_MAX_THREADS * (JOBS_PER_BATCH + (i ? 0 : (uint32_t)devices))
		};
		int rc = gpujob_queue_new(client, next, &options, &part->queue, err);
		if (rc < 0)
			return rc;
		next = devices > 1 ? (gpujob_queue_device(part->queue) + 1) % devices : next;
	}
	return 0;
}

void spread_free(struct spread *spread)
{
	for (struct part *part = spread->parts; part && part < spread->parts + spread->part_count; part++) {
		gpujob_queue_free(part->queue);
		gpujob_memory *buffers[] = { part->table, part->track, part->rms, part->sums[0],
					     part->sums[1] };
		for (size_t i = 0; i < sizeof buffers / sizeof buffers[0];
		     i++) // NOLINT(bugprone-sizeof-expression)
			gpujob_memory_free(buffers[i]);
	}
	for (struct batch *batch = spread->batches; batch < spread->batches + JUNGFRAU_MAX_THREADS; batch++) {
		if (!batch->region)
			free(batch->data);
		gpujob_memory_free(batch->region);
		free(batch->tags);
	}
	free(spread->parts);
	free(spread->tiles);
	*spread = (struct spread){ 0 };
}

uint64_t spread_reserve(struct spread *spread, uint64_t bytes)
{
	uint64_t offset = spread->batch_bytes;
	spread->batch_bytes += roundup(bytes, ALIGNMENT);
	return offset;
}

void spread_set_capacity(struct spread *spread, uint64_t frames)
{
	spread->capacity = frames;
	for (struct part *part = spread->parts; part < spread->parts + spread->part_count; part++)
		part->raw = spread_reserve(spread, frames * part->pixels * sizeof(uint16_t));
}

int spread_equip(const struct spread *spread, struct batch *batch, gpujob_error *err)
{
	if (!batch->tags)
		batch->tags = calloc(spread->capacity, sizeof *batch->tags);
	if (!batch->data && spread->client) {
		int rc = gpujob_region_new(spread->client, spread->batch_bytes, &batch->region, err);
		if (rc < 0)
			return rc;
		batch->data = gpujob_data(batch->region);
	} else if (!batch->data) {
		batch->data = aligned_alloc(ALIGNMENT, spread->batch_bytes);
	}
	return batch->data && batch->tags ? 0 : fail(err, -ENOMEM, "no memory for a batch of frames");
}

void part_gather(const struct spread *spread, const struct part *part, void *to, const void *map, size_t size)
{
	for (const struct window *tile = part->tiles; tile < part->tiles + part->tile_count; tile++) {
		window_copy(to, *tile, map, spread->window, size);
		to = (char *)to + window_pixels(*tile) * size;
	}
}

void part_scatter(const struct spread *spread, const struct part *part, void *map, const void *from,
		  size_t size)
{
	for (const struct window *tile = part->tiles; tile < part->tiles + part->tile_count; tile++) {
		window_copy(map, spread->window, from, *tile, size);
		from = (const char *)from + window_pixels(*tile) * size;
	}
}

gpujob_arg slice_within(gpujob_arg slice, uint64_t offset, uint64_t size)
{
	slice.offset += offset;
	slice.size = size;
	return slice;
}

gpujob_arg part_raw(const struct spread *spread, const struct part *part, const struct batch *batch,
		    uint64_t first, uint64_t frames)
{
	uint64_t bytes = part->pixels * sizeof(uint16_t);
	if (spread->frames_at.kind)
		return slice_within(spread->frames_at, (batch->first_frame + first) * bytes, frames * bytes);
	return gpujob_slice(batch->region, part->raw + first * bytes, frames * bytes);
}

int part_buffer(const struct spread *spread, const struct part *part, enum gpujob_memory_kind kind,
		uint64_t bytes, gpujob_memory **out, gpujob_error *err)
{
	const gpujob_memory_options options = { .kind = kind, .rank = 1, .shape = { bytes } };
	return gpujob_memory_new(spread->client, gpujob_queue_device(part->queue), &options, out, err);
}

int part_run(const struct spread *spread, const struct part *part, const char *name, const gpujob_arg *args,
	     size_t count, gpujob_error *err)
{
	char full_name[64];
	const gpujob_kernel *kernel;
	snprintf(full_name, sizeof full_name, "jungfrau.%s", name);
	while (args[count - 1].kind == GPUJOB_NONE)
		count--;
	int rc = gpujob_kernel_find(spread->client, full_name, &kernel, err);
	return rc < 0 ? rc : gpujob_run(part->queue, 0, kernel, args, count, err);
}

int spread_wait(const struct spread *spread, gpujob_error *err)
{
	int first = 0;
	for (uint64_t i = 0; spread->client && i < spread->part_count; i++) {
		int rc = gpujob_queue_wait(spread->parts[i].queue, GPUJOB_FOREVER, first ? NULL : err);
		first = first ? first : rc;
	}
	return first;
}
