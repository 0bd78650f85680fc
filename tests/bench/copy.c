/* Copy jobs, contiguous and strided: between regions on the CPU back end, to and from a buffer on a GPU.
 * And fills of a region, beside the memset that the program could do itself. */
#include <inttypes.h>
#include <string.h>

#include "tests/bench/bare_gpu.h"
#include "tests/bench/feed.h"
#include "tests/bench/pattern.h"
#include "tests/bench/report.h"

enum { WINDOW = 16, MAX_ROWS = 1 << 20 };

enum way { ACROSS, UP, DOWN };

/* A job gathers `rows` of `width` bytes, `pitch` apart, into one dense piece. Jobs cycle through `slots`. */
struct shape {
	uint64_t width, rows, pitch, slots;
};

struct copies {
	const struct bench *bench;
	gpujob_memory *from, *to, *buffer;
	char *bare_buffer;
	struct feed feed;
	uint64_t checks;

	enum way way;
	struct shape shape;
};

static uint64_t dense_size(const struct shape *shape)
{
	return shape->width * shape->rows;
}

static uint64_t dense_offset(const struct shape *shape, uint64_t number)
{
	return number % shape->slots * dense_size(shape);
}

static uint64_t pitched_offset(const struct shape *shape, uint64_t number)
{
	return number % shape->slots * shape->rows * shape->pitch;
}

static int submit_copy(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct copies *copies = context;
	const struct shape *shape = &copies->shape;
	uint64_t size = dense_size(shape), offset = dense_offset(shape, number);
	gpujob_arg to = gpujob_slice(copies->way == UP ? copies->buffer : copies->to, offset, size);
	if (copies->way == DOWN)
		return gpujob_copy(queue, number, to, gpujob_slice(copies->buffer, offset, size), err);

	gpujob_arg from = gpujob_slice(copies->from, pitched_offset(shape, number), size);
	if (shape->rows == 1)
		return gpujob_copy(queue, number, to, from, err);
	gpujob_view dense = {
		to.handle, to.offset, 1, 2, { shape->rows, shape->width }, .pitch = { shape->width, 1 }
	};
	gpujob_view rows = {
		from.handle, from.offset, 1, 2, { shape->rows, shape->width }, .pitch = { shape->pitch, 1 }
	};
	return gpujob_copy_view(queue, number, &dense, &rows, err);
}

static int through_daemon(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct copies *copies = context;
	return feed_run(&copies->feed, first, count, err);
}

static int by_memcpy(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	(void)err;
	const struct copies *copies = context;
	const struct shape shape = copies->shape;
	for (uint64_t number = first; number < first + count; number++) {
		char *to = (char *)gpujob_data(copies->to) + dense_offset(&shape, number);
		const char *from = (char *)gpujob_data(copies->from) + pitched_offset(&shape, number);
		for (uint64_t row = 0; row < shape.rows; row++)
			memcpy(to + row * shape.width, from + row * shape.pitch, shape.width);
	}
	return 0;
}

static int by_driver(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct copies *copies = context;
	const struct shape *shape = &copies->shape;
	const struct bare_gpu *gpu = copies->bench->gpu;
	for (uint64_t number = first; number < first + count; number++) {
		char *device = copies->bare_buffer + dense_offset(shape, number);
		char *to = (char *)gpujob_data(copies->to) + dense_offset(shape, number);
		const char *from = (char *)gpujob_data(copies->from) + pitched_offset(shape, number);
		if (copies->way == DOWN)
			gpu->download(0, to, device, dense_size(shape));
		else if (shape->rows == 1)
			gpu->upload(0, device, from, shape->width);
		else
			gpu->upload_rows(0, device, from, shape->width, shape->rows, shape->pitch);
	}
	return gpu->wait(0, err);
}

/* Takes new data the whole way from one region to the other, so that nothing left over can pass for it. */
static int check(struct copies *copies, work *run, gpujob_error *err)
{
	const struct shape *shape = &copies->shape;
	const char *from = gpujob_data(copies->from), *to = gpujob_data(copies->to);
	pattern_write(gpujob_data(copies->from), shape->slots * shape->rows * shape->pitch, ++copies->checks);
	copies->way = copies->bench->gpu ? UP : ACROSS;
	int rc = run(copies, 0, shape->slots, err);
	if (rc >= 0 && copies->way == UP) {
		copies->way = DOWN;
		rc = run(copies, 0, shape->slots, err);
	}
	for (uint64_t row = 0; rc >= 0 && row < shape->slots * shape->rows; row++)
		if (memcmp(to + row * shape->width, from + row * shape->pitch, shape->width) != 0)
			rc = fail(err, -EBADMSG, "%s copied row %" PRIu64 " of %" PRIu64 " bytes wrongly",
				  run == through_daemon ? "the daemon" : "the baseline", row, shape->width);
	return rc;
}

static void name_row(char *name, size_t size, const struct copies *copies)
{
	static const char *const ways[] = { [ACROSS] = "", [UP] = "up/", [DOWN] = "down/" };
	uint64_t width = copies->shape.width;
	unsigned scale = width % MIB == 0 ? 2 : width % KIB == 0 ? 1 : 0;
	snprintf(name, size, "%s/%s%" PRIu64 "%s", copies->shape.rows > 1 ? "strided" : "copy",
		 ways[copies->way], width >> (10 * scale), (const char *[]){ "B", "KiB", "MiB" }[scale]);
}

static const char *baseline_name(const struct copies *copies)
{
	if (copies->shape.rows > 1)
		return copies->way == ACROSS ? "memcpy for each row" : "pinned cuMemcpy2DAsync";
	return (const char *[]){
		[ACROSS] = "memcpy", [UP] = "pinned cuMemcpyHtoDAsync", [DOWN] = "pinned cuMemcpyDtoHAsync"
	}[copies->way];
}

static int compare(struct copies *copies, struct shape shape, enum way way, gpujob_error *err)
{
	struct runner runners[] = { { .run = through_daemon, .context = copies },
				    { .run = way == ACROSS ? by_memcpy : by_driver, .context = copies } };
	copies->shape = shape;
	int rc = 0;
	for (size_t i = 0; i < LENGTH(runners) && rc >= 0; i++)
		rc = check(copies, runners[i].run, err);
	copies->way = way;
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), 1, copies->bench->seconds, err);
	if (rc < 0)
		return rc;

	char name[64];
	name_row(name, sizeof name, copies);
	double gigabytes = (double)dense_size(&shape) / 1e9;
	report(copies->bench, &(struct row){ .name = name,
					     .unit = "GB/s",
					     .value = runners[0].rate * gigabytes,
					     .baseline = baseline_name(copies),
					     .baseline_value = runners[1].rate * gigabytes });
	return 0;
}

static int open_copies(struct copies *copies, uint64_t from_size, uint64_t to_size, gpujob_error *err)
{
	gpujob *client = copies->bench->client;
	const struct bare_gpu *gpu = copies->bench->gpu;
	copies->feed = (struct feed){ .window = WINDOW, .submit = submit_copy, .context = copies };
	int rc = feed_open(&copies->feed, client, GPUJOB_RING, err);
	if (rc >= 0)
		rc = gpujob_region_new(client, from_size, &copies->from, err);
	if (rc >= 0)
		rc = gpujob_region_new(client, to_size, &copies->to, err);
	if (rc < 0 || !gpu)
		return rc;
	rc = gpujob_buffer_new(client, BENCH_DEVICE, to_size, &copies->buffer, err);
	if (rc >= 0)
		rc = gpu->allocate(to_size, &copies->bare_buffer, err);
	if (rc >= 0)
		rc = gpu->pin(copies->from, err);
	return rc < 0 ? rc : gpu->pin(copies->to, err);
}

int bench_copy(const struct bench *bench, gpujob_error *err)
{
	uint64_t unit = bench->quick ? KIB : MIB, area = 64 * unit, sizes[] = { unit, area };
	struct copies copies = { .bench = bench };
	int rc = open_copies(&copies, area, area, err);
	for (size_t i = 0; i < LENGTH(sizes) && rc >= 0; i++) {
		struct shape shape = { sizes[i], 1, sizes[i], area / sizes[i] };
		rc = compare(&copies, shape, bench->gpu ? UP : ACROSS, err);
		if (rc >= 0 && bench->gpu)
			rc = compare(&copies, shape, DOWN, err);
	}
	return rc;
}

/* Every job takes the left half of each row, as when a frame is split between two devices. */
int bench_strided(const struct bench *bench, gpujob_error *err)
{
	static const uint64_t widths[] = { 2, 6, 16, 64, 250, KIB, 4100, 1 << 16, MIB };
	uint64_t area = (uint64_t)(bench->quick ? 2 : 32) * MIB, max_rows = bench->quick ? 256 : MAX_ROWS;
	struct copies copies = { .bench = bench };
	int rc = open_copies(&copies, 2 * area, area, err);
	for (size_t i = 0; i < LENGTH(widths) && rc >= 0; i++) {
		uint64_t width = widths[i], rows = area / width < max_rows ? area / width : max_rows;
		struct shape shape = { width, rows, 2 * width, bench->quick ? 1 : area / (width * rows) };
		rc = compare(&copies, shape, bench->gpu ? UP : ACROSS, err);
	}
	return rc;
}

static const char fill_item[24] = "an item, of up to 24 B.";

struct fills {
	gpujob_memory *region;
	uint64_t size;
	uint32_t item_size;
	struct feed feed;
};

static int submit_fill(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct fills *fills = context;
	gpujob_view items = gpujob_view_of(fills->region);
	items.pitch[0] = items.item_size = fills->item_size;
	items.shape[0] = fills->size / fills->item_size;
	return gpujob_fill(queue, number, &items, fill_item, err);
}

static int fill_through_daemon(void *fills, uint64_t first, uint64_t count, gpujob_error *err)
{
	return feed_run(&((struct fills *)fills)->feed, first, count, err);
}

static int by_memset(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct fills *fills = context;
	for (uint64_t number = first; number < first + count; number++)
		memset(gpujob_data(fills->region), (int)number, fills->size);
	return 0;
}

static int compare_fills(const struct bench *bench, struct fills *fills, gpujob_error *err)
{
	struct runner runners[] = { { .run = fill_through_daemon, .context = fills },
				    { .run = by_memset, .context = fills } };
	const char *data = gpujob_data(fills->region);
	by_memset(fills, 0, 1, err);
	int rc = fill_through_daemon(fills, 0, 1, err);
	for (uint64_t at = 0; rc >= 0 && at + fills->item_size <= fills->size; at += fills->item_size)
		if (memcmp(data + at, fill_item, fills->item_size) != 0)
			rc = fail(err, -EBADMSG, "the daemon filled byte %" PRIu64 " wrongly", at);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), 1, bench->seconds, err);
	if (rc < 0)
		return rc;

	char name[64];
	snprintf(name, sizeof name, "fill/%" PRIu64 "%s/%uB", fills->size / (bench->quick ? KIB : MIB),
		 bench->quick ? "KiB" : "MiB", fills->item_size);
	double gigabytes = (double)fills->size / 1e9;
	report(bench, &(struct row){ .name = name,
				     .unit = "GB/s",
				     .value = runners[0].rate * gigabytes,
				     .baseline = "memset",
				     .baseline_value = runners[1].rate * gigabytes });
	return 0;
}

int bench_fill(const struct bench *bench, gpujob_error *err)
{
	static const uint32_t item_sizes[] = { 4, sizeof fill_item };
	uint64_t unit = bench->quick ? KIB : MIB, sizes[] = { unit, 16 * unit, 64 * unit };
	struct fills fills = { .feed = { .window = WINDOW, .submit = submit_fill, .context = &fills } };
	int rc = feed_open(&fills.feed, bench->client, GPUJOB_RING, err);
	if (rc >= 0)
		rc = gpujob_region_new(bench->client, 64 * unit, &fills.region, err);
	for (size_t i = 0; i < LENGTH(sizes) * LENGTH(item_sizes) && rc >= 0; i++) {
		fills.size = sizes[i / LENGTH(item_sizes)];
		fills.item_size = item_sizes[i % LENGTH(item_sizes)];
		rc = compare_fills(bench, &fills, err);
	}
	return rc;
}
