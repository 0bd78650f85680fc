/* Conversion, sums and images. A tile of pixels goes through all the frames of a job while its constants are
 * in the cache. */
#include "kernels/jungfrau/cpu/cells.h"
#include "kernels/jungfrau/cpu/scan.h"

#include <stdalign.h>

enum product { FRAMES, SUMS, IMAGES };

/* An atomic operation waits for all streamed stores, so a thread keeps this many frames' totals to itself. */
enum { PENDING = 256 };

enum {
	TOGETHER = 2,     /* frames of a bare job that are converted side by side; more gain nothing */
	WORTH_A_LOOK = 6, /* frames that save what is_in_range() costs */
};

struct pass {
	const struct kernel_call *call;
	struct conversion job;
	enum output type;
	uint64_t frames, count; /* in the job, and in a group */
	struct {
		uint64_t frame;
		struct totals totals;
	} pending[PENDING];
};

static struct totals *totals_for(struct pass *pass, uint64_t frame)
{
	if (!pass->job.statistics)
		return NULL;
	__auto_type slot = &pass->pending[frame % PENDING];
	if (slot->frame != frame) {
		totals_add(&pass->job, slot->frame, &slot->totals);
		slot->frame = frame;
		slot->totals = NO_TOTALS;
	}
	return &slot->totals;
}

/* Next comes this tile `step` frames on, or else the next tile in one of the first frames. */
KERNEL_INLINE ptrdiff_t ahead_of(const struct pass *pass, uint64_t frame, uint64_t step)
{
	uint64_t pixels = pass->job.pixels;
	return (ptrdiff_t)(frame + step < pass->frames ? step * pixels : TILE - frame / step * step * pixels);
}

KERNEL_INLINE void scan_span(struct pass *pass, struct span span)
{
	span.ahead = ahead_of(pass, span.frame, 1);
	scan(&pass->job, &span, totals_for(pass, span.frame));
}

/* A tile's edges move up to the next line of output, so only a frame's two ends need ordinary stores. With
 * tracking they stay, since a pixel must be in the same tile in every frame. This converts what comes before
 * the first tile. */
KERNEL_INLINE struct span begin_tile(struct pass *pass, uint64_t first, uint64_t frame)
{
	uint64_t pixels = pass->job.pixels, size = output_size(pass->type);
	char *out = (char *)pass->call->args[CONVERT_OUT].data + frame * pixels * size;
	uint64_t to_line = -(uintptr_t)out % SIMD_CACHE_LINE / size, shift = pass->job.track ? 0 : to_line;
	uint64_t begin = least(first + shift, pixels), end = least(first + TILE + shift, pixels);
	enum sink sink = (enum sink)pass->type;
	if (first == 0 && begin > 0)
		scan_span(pass, (struct span){ frame, 0, begin, sink, .out = out });
	return (struct span){
		frame, begin, end - begin, sink, out + begin * size, .stream = shift == to_line
	};
}

static void convert_tile(struct pass *pass, uint64_t first, uint64_t frame)
{
	scan_span(pass, begin_tile(pass, first, frame));
}

/* Whether every ordinary word gives NaN or a count that fits in i16, as it does with any real calibration. */
static bool is_in_range(const struct conversion *job, uint64_t first, uint64_t end)
{
	const float *pedestal = job->table, *scale = job->table + TABLE_SCALE * job->pixels;
	int beyond = 0;
	for (uint64_t i = first; i < end; i++)
		beyond |= (fabsf(pedestal[i]) + WORD_ADC) * fabsf(scale[i]) > INT16_MAX - 1;
	return !beyond;
}

static void convert_bare_tile(struct pass *pass, uint64_t first, struct kernel_range frames)
{
	bool in_range = pass->type != OUTPUT_F32 && frames.end - frames.begin >= WORTH_A_LOOK &&
			is_in_range(&pass->job, first, least(first + TILE + BLOCK, pass->job.pixels));
	for (uint64_t frame = frames.begin; frame < frames.end;) {
		struct span spans[TOGETHER];
		unsigned count = 0;
		for (; count < TOGETHER && frame < frames.end; count++, frame++) {
			spans[count] = begin_tile(pass, first, frame);
			spans[count].ahead = ahead_of(pass, frame, TOGETHER);
		}
		scan_together(&pass->job, spans, count, in_range);
	}
}

/* Returns the number of pixels. */
static size_t add_tile(struct pass *pass, uint64_t first, uint64_t group, float *sums)
{
	const float *start = pass->call->args[SUM_START].data;
	size_t count = least(TILE, pass->job.pixels - first);
	if (start)
		memcpy(sums, start + group * pass->job.pixels + first, count * sizeof *sums);
	else
		for (size_t i = 0; i < count; i++)
			sums[i] = EMPTY_SUM;
	for (uint64_t frame = group * pass->count; frame < (group + 1) * pass->count; frame++)
		scan_span(pass, (struct span){ frame, first, count, SINK_ADDED, .out = sums });
	return count;
}

static void sum_tile(struct pass *pass, uint64_t first, uint64_t group)
{
	alignas(SIMD_CACHE_LINE) float sums[TILE], rounded[TILE];
	size_t count = add_tile(pass, first, group, sums), size = output_size(pass->type);
	round_run(rounded, sums, count, pass->type, pass->job.plain);
	stream_bytes((char *)pass->call->args[CONVERT_OUT].data + (group * pass->job.pixels + first) * size,
		     rounded, count * size);
}

/* A tile is whole rows of one chip, and has at most one row of gap cells. */
static void image_tile(struct pass *pass, uint64_t first, uint64_t group)
{
	enum { ROWS = TILE / MODULE_COLUMNS };
	alignas(SIMD_CACHE_LINE) float sums[TILE], cells[(ROWS + 1) * IMAGE_COLUMNS];
	int row = (int)(first % MODULE_PIXELS / MODULE_COLUMNS), last = row + ROWS - 1;
	int top = own_cell(row) - (place_of_cell(own_cell(row), MODULE_ROWS).seam < 0);
	int rows = own_cell(last) + (place_of_cell(own_cell(last), MODULE_ROWS).seam > 0) - top + 1;
	size_t row_size = IMAGE_COLUMNS * output_size(pass->type);
	uint64_t module = (group * pass->job.pixels + first) / MODULE_PIXELS;
	char *out = (char *)pass->call->args[CONVERT_OUT].data + (module * IMAGE_ROWS + top) * row_size;
	/* The lines at both ends are shared with other tiles, and so are not streamed. */
	__builtin_prefetch(out, 1);
	__builtin_prefetch(out + rows * row_size - 1, 1);

	add_tile(pass, first, group, sums);
	struct expansion how = { OUTPUT_F32, pass->type, (enum gaps)pass->call->args[IMAGE_GAPS].integer,
				 pass->job.plain };
	for (int i = 0; i < rows; i++) {
		struct place y = place_of_cell(top + i, MODULE_ROWS);
		expand_run((char *)cells + i * row_size, how, sums + (y.pixel - row) * MODULE_COLUMNS, y, 0,
			   IMAGE_COLUMNS);
	}
	stream_bytes(out, cells, rows * row_size);
}

/* Threads share out the list of each tile in each group, which suits one large frame and many small ones. */
static void run(const struct kernel_call *call, struct kernel_share share, enum product product,
		enum output type)
{
	struct pass pass;
	uint64_t pixels = call->dims[JUNGFRAU_PIXELS] * (product == IMAGES ? MODULE_PIXELS : 1);
	uint64_t groups = call->dims[JUNGFRAU_FRAMES];
	pass.call = call;
	pass.job = conversion_of(call, pixels);
	pass.type = type;
	pass.count = product == FRAMES ? 1 : call->dims[SUM_DIM_COUNT];
	pass.frames = groups * pass.count;
	if (share.step == CLEAR_STEP || groups == 0) {
		clear_share_of_statistics(&pass.job, share, pass.frames);
		return;
	}

	uint64_t slots = pass.job.statistics ? least(pass.frames, PENDING) : 0;
	for (uint64_t i = 0; i < slots; i++) {
		pass.pending[i].frame = i;
		pass.pending[i].totals = NO_TOTALS;
	}
	bool bare = product == FRAMES && is_bare(&pass.job) && !pass.job.plain;
	uint64_t tiles = (pixels + TILE - 1) / TILE;
	struct kernel_range part = kernel_part(share, tiles * groups, pass.job.track ? groups : 1);
	__auto_type do_tile = product == FRAMES ? convert_tile : product == SUMS ? sum_tile : image_tile;
	for (uint64_t i = part.begin; i < part.end; i += groups - i % groups) {
		uint64_t first = i / groups * TILE;
		struct kernel_range own = { i % groups, least(groups, i % groups + part.end - i) };
		if (bare)
			convert_bare_tile(&pass, first, own);
		else
			for (uint64_t group = own.begin; group < own.end; group++)
				do_tile(&pass, first, group);
	}
	for (uint64_t i = 0; i < slots; i++)
		totals_add(&pass.job, pass.pending[i].frame, &pass.pending[i].totals);
	simd_stream_fence();
}

#define ENTRY(name, product, type)                                                       \
	void KERNEL_CPU(name)(const struct kernel_call *call, struct kernel_share share) \
	{                                                                                \
		run(call, share, product, type);                                         \
	}

ENTRY(jungfrau_convert_f32, FRAMES, OUTPUT_F32)
ENTRY(jungfrau_convert_i16, FRAMES, OUTPUT_I16)
ENTRY(jungfrau_convert_i32, FRAMES, OUTPUT_I32)
ENTRY(jungfrau_sum_f32, SUMS, OUTPUT_F32)
ENTRY(jungfrau_sum_i16, SUMS, OUTPUT_I16)
ENTRY(jungfrau_sum_i32, SUMS, OUTPUT_I32)
ENTRY(jungfrau_image_f32, IMAGES, OUTPUT_F32)
ENTRY(jungfrau_image_i16, IMAGES, OUTPUT_I16)
ENTRY(jungfrau_image_i32, IMAGES, OUTPUT_I32)
