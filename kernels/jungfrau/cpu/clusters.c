/* A part is a band of rows. Its first phase makes only the values that other bands need, before any pedestal
 * moves. The second makes the others just ahead of the windows, while the constants are in the cache. */
#include "kernels/jungfrau/cpu/scan.h"
#include "kernels/jungfrau/cpu/tickets.h"

#include <stdalign.h>

enum {
	STRIP = 1024, /* columns whose windows are rolled down a band together */
	MAX_SIZE = 2 * MAX_REACH + 1,
	MIN_BAND_ROWS = 8,
	LINE = SIMD_CACHE_LINE / sizeof(float),
};

#if SIMD_BYTES > 32
typedef uint16_t lane_bits;
#else
typedef uint8_t lane_bits;
#endif

struct band {
	struct conversion job; /* `raw` is the current frame */
	struct field field;
	float *values;
	uint32_t *bits;
	bool gains;
	int64_t begin, end;
};

/* Loads `count` lanes, and zeros for the others. */
KERNEL_INLINE simd_i32 load_some(const void *from, size_t count)
{
	simd_i32 lanes = { 0 };
	memcpy(&lanes, from, count * sizeof(int32_t));
	return lanes;
}

/* With the tracked pedestal; `start` is the table's. */
KERNEL_INLINE struct pixels load_pixels(const struct conversion *job, uint64_t at, size_t count,
					bool all_stages, simd_f32 *start)
{
	uint16_t words[SIMD_LANES] = { 0 };
	if (count < SIMD_LANES)
		memcpy(words, job->raw + at, count * sizeof *words);
	struct pixels pixels = { .word = simd_load_u16(count < SIMD_LANES ? words : job->raw + at) };
#pragma GCC unroll 6
	for (int r = 0; r < TABLE_ROWS; r++)
		if (all_stages || r % STAGES == 0)
			pixels.row[r] = simd_from_bits(load_some(job->table + r * job->pixels + at, count));
	*start = pixels.row[TABLE_PEDESTAL];
	pixels.row[TABLE_PEDESTAL] = tracked_pedestal(*start, load_some(job->track + at, count));
	return pixels;
}

KERNEL_INLINE void make_lanes(const struct conversion *job, uint64_t at, size_t count, float *values,
			      bool gains, bool ordinary)
{
	simd_f32 start;
	struct pixels pixels = load_pixels(job, at, count, gains && !ordinary, &start);
	pixels.words = ordinary ? WORDS_ORDINARY : WORDS_ANY;
	simd_f32 value = cluster_value(&pixels, gains, job->saturated);
	memcpy(values, &value, count * sizeof(float));
}

KERNEL_INLINE void make_row_with(const struct band *band, int64_t y, bool gains)
{
	uint64_t columns = band->field.columns, x = 0;
	struct conversion job = from_pixel(band->job, y * columns);
	float *values = band->values + y * band->field.pitch;
	while (x < columns) {
		for (; x + BLOCK <= columns && !simd_any_u16_above(job.raw + x, WORD_ADC); x += BLOCK) {
#pragma GCC unroll 4
			for (size_t i = 0; i < BLOCK; i += SIMD_LANES)
				make_lanes(&job, x + i, SIMD_LANES, values + x + i, gains, true);
		}
		uint64_t end = least(x + BLOCK, columns);
		for (; x + SIMD_LANES <= end; x += SIMD_LANES)
			make_lanes(&job, x, SIMD_LANES, values + x, gains, false);
		if (x < end)
			make_lanes(&job, x, end - x, values + x, gains, false);
		x = end;
	}
}

static void make_row(const struct band *band, int64_t y)
{
	if (band->gains)
		make_row_with(band, y, true);
	else
		make_row_with(band, y, false);
}

static bool is_edge_row(const struct band *band, int64_t y)
{
	return y < band->begin + band->field.reach || y >= band->end - band->field.reach;
}

KERNEL_INLINE struct window window_of_row(const float *centre, int reach)
{
	struct window window = { simd_load_f32(centre - reach), simd_load_f32(centre - reach) };
#pragma GCC unroll 10
	for (int x = 1 - reach; x <= reach; x++)
		window = widen(window, simd_load_f32(centre + x), simd_load_f32(centre + x));
	return window;
}

/* Where a strip's row of centres is. The arrays start at the strip's first column. */
struct rolling {
	struct conversion job;
	const float *values, *newest; /* of the centres, and of their windows' last row */
	/* The windows along each of the other rows, oldest first. The newest takes the oldest's place. */
	float *peaks[MAX_SIZE - 1];
	uint64_t ahead; /* to the words of the row whose values are made next */
};

/* Each row of peaks is followed by one of totals. A pitch of 4 KiB would alias. */
enum { ROLLING_PITCH = STRIP + BLOCK };

KERNEL_INLINE void keep_window(float *peaks, struct window window)
{
	simd_store(peaks, simd_bits(window.peak));
	simd_store(peaks + ROLLING_PITCH, simd_bits(window.total));
}

/* Returns a bit for each candidate. */
KERNEL_INLINE uint32_t find_in_lanes(const struct rolling *at, size_t x, size_t count, bool gains, int reach)
{
	struct window newest = window_of_row(at->newest + x, reach);
	struct window window = { simd_load_f32(at->peaks[0] + x),
				 simd_load_f32(at->peaks[0] + ROLLING_PITCH + x) };
	keep_window(at->peaks[0] + x, newest);
#pragma GCC unroll 9
	for (int i = 1; i < 2 * reach; i++)
		window = widen(window, simd_load_f32(at->peaks[i] + x),
			       simd_load_f32(at->peaks[i] + ROLLING_PITCH + x));
	window = widen(window, newest.peak, newest.total);

	simd_f32 start, rms = simd_from_bits(load_some(at->job.rms + x, count));
	struct pixels pixels = load_pixels(&at->job, x, count, false, &start);
	simd_i32 candidates =
		classify(&pixels, simd_load_f32(at->values + x), window, rms, &at->job, gains, reach);
	simd_i32 track = track_of(start, pixels.row[TABLE_PEDESTAL]);
	memcpy(at->job.track + x, &track, count * sizeof *at->job.track);
	return simd_mask_bits(candidates);
}

/* Writes each register's candidates, with no branch to mispredict. */
KERNEL_INLINE void find_in_registers(struct rolling at, size_t width, lane_bits *candidates, bool gains,
				     int reach)
{
	for (size_t x = 0; x + LINE <= width; x += LINE) {
		__builtin_prefetch(at.job.raw + at.ahead + x);
#pragma GCC unroll 2
		for (size_t i = 0; i < LINE; i += SIMD_LANES)
			*candidates++ = find_in_lanes(&at, x + i, SIMD_LANES, gains, reach);
	}
}

static __attribute__((noinline)) void find_in_row(const struct band *band, const struct rolling *at,
						  size_t width, lane_bits *candidates)
{
	int reach = band->field.reach;
	if (reach == 1 && !band->gains)
		find_in_registers(*at, width, candidates, false, 1);
	else if (reach == 1)
		find_in_registers(*at, width, candidates, true, 1);
	else if (reach == 2)
		find_in_registers(*at, width, candidates, band->gains, 2);
	else if (reach == 3)
		find_in_registers(*at, width, candidates, band->gains, 3);
	else if (reach == 4)
		find_in_registers(*at, width, candidates, band->gains, 4);
	else
		find_in_registers(*at, width, candidates, band->gains, MAX_REACH);
	for (size_t x = width - width % LINE; x < width; x += SIMD_LANES) {
		size_t count = least(SIMD_LANES, width - x);
		candidates[x / SIMD_LANES] =
			find_in_lanes(at, x, count, band->gains, reach) & ((1U << count) - 1);
	}
}

/* Returns how many of a strip's candidates are centres. */
static uint32_t mark_centres(const struct band *band, int64_t y, uint64_t left, size_t width,
			     const lane_bits *candidates)
{
	enum { BITS = 8 * sizeof(lane_bits), PER_WORD = sizeof(uint64_t) / sizeof(lane_bits) };
	uint32_t found = 0;
	for (size_t i = 0; i * SIMD_LANES < width; i += PER_WORD) {
		uint64_t bits;
		for (memcpy(&bits, candidates + i, sizeof bits); bits; bits &= bits - 1) {
			uint64_t bit = __builtin_ctzll(bits),
				 x = left + (i + bit / BITS) * SIMD_LANES + bit % BITS;
			uint64_t index = y * band->field.pitch + x;
			bool centre = is_centre(band->values + index, &band->field, &band->job, band->gains,
						0, y * band->field.columns + x);
			band->bits[index / LIST_WORD_BITS] |= (uint32_t)centre << index % LIST_WORD_BITS;
			found += centre;
		}
	}
	return found;
}

static uint32_t find_in_strip(const struct band *band, uint64_t left)
{
	alignas(SIMD_CACHE_LINE) float windows[MAX_SIZE - 1][2 * ROLLING_PITCH];
	lane_bits candidates[STRIP / SIMD_LANES] = { 0 };
	size_t width = least(STRIP, band->field.columns - left);
	int64_t pitch = (int64_t)band->field.pitch;
	int reach = band->field.reach;
	struct rolling at = { .ahead = (reach + 1) * band->field.columns };
	for (int i = 0; i < 2 * reach; i++) {
		at.peaks[i] = windows[i];
		for (size_t x = 0; x < width; x += SIMD_LANES)
			keep_window(windows[i] + x,
				    window_of_row(band->values + (band->begin - reach + i) * pitch + left + x,
						  reach));
	}
	uint32_t found = 0;
	for (int64_t y = band->begin; y < band->end; y++) {
		if (left == 0 && !is_edge_row(band, y + reach))
			make_row(band, y + reach);
		at.job = from_pixel(band->job, y * band->field.columns + left);
		at.values = band->values + y * pitch + left;
		at.newest = at.values + reach * pitch;
		find_in_row(band, &at, width, candidates);
		found += mark_centres(band, y, left, width, candidates);
		float *newest = at.peaks[0];
		memmove(at.peaks, at.peaks + 1, sizeof at.peaks - sizeof *at.peaks);
		at.peaks[2 * reach - 1] = newest;
	}
	return found;
}

static uint32_t find(const struct band *band)
{
	uint32_t found = 0;
	for (uint64_t left = 0; left < band->field.columns; left += STRIP)
		found += find_in_strip(band, left);
	return found;
}

KERNEL_INLINE void write_record_of(const struct band *band, uint64_t index, int32_t *record, int reach)
{
	int size = 2 * reach + 1;
	int32_t values[MAX_SIZE * MAX_SIZE + SIMD_LANES];
	for (int y = 0; y < size; y++) {
		const float *row = band->values + index + (y - reach) * (int64_t)band->field.pitch - reach;
		for (int x = 0; x < size; x += SIMD_LANES)
			simd_store(values + y * size + x,
				   cluster_output(simd_load_f32(row + x), band->gains));
	}
	record[0] = cluster_position(&band->field, index);
	memcpy(record + 1, values, sizeof *values * size * size);
}

static void write_record(const struct band *band, uint64_t index, int32_t *record)
{
	if (band->field.reach == 1)
		write_record_of(band, index, record, 1);
	else
		write_record_of(band, index, record, band->field.reach);
}

/* Leaves the bits clear for the next frame. */
static void list(const struct kernel_call *call, const struct band *band, uint64_t row)
{
	int32_t *out = call->args[CONVERT_OUT].data;
	uint64_t capacity = call->dims[LIST_DIM_CAPACITY], record = call->dims[CLUSTERS_DIM_RECORD];
	uint64_t words_per_row = band->field.pitch / LIST_WORD_BITS, end = band->end * words_per_row;
	uint32_t *words = band->bits;
	for (uint64_t i = band->begin * words_per_row; i < end; i++) {
		while (i + SIMD_LANES < end && !simd_any_bit((simd_words)simd_load_i32(words + i)))
			i += SIMD_LANES;
		while (i + 1 < end && !words[i])
			i++;
		for (uint32_t bits = words[i]; bits && row < capacity; bits &= bits - 1, row++)
			write_record(band, i * LIST_WORD_BITS + __builtin_ctz(bits), out + row * record);
		words[i] = 0;
	}
}

static void clear(const struct kernel_call *call, const struct band *band)
{
	const struct field *field = &band->field;
	tickets_clear(call);
	memset(band->bits, 0, list_words(field->rows * field->pitch) * sizeof *band->bits);
	memset(band->values - field->margin, 0, field->margin * sizeof(float));
	memset(band->values + field->rows * field->pitch, 0, field->margin * sizeof(float));
	for (uint64_t y = 0; y < field->rows; y++)
		memset(band->values + y * field->pitch + field->columns, 0,
		       (field->pitch - field->columns) * sizeof(float));
}

void KERNEL_CPU(jungfrau_clusters)(const struct kernel_call *call, struct kernel_share share)
{
	struct field field = field_of(call);
	struct band band = { clustering_of(call, &field), field, field_values(call, &field), list_bits(call),
			     .gains = call->args[CLUSTERS_GAINS].integer };
	if (share.step == CLEAR_STEP) {
		if (share.index == 0)
			clear(call, &band);
		return;
	}
	unsigned parts = parts_for(share, field.rows / MIN_BAND_ROWS);
	for (struct ticket ticket; ticket_take(call, share, CLUSTERS_PHASES, parts, &ticket);
	     ticket_finish(call)) {
		struct kernel_range rows =
			kernel_part((struct kernel_share){ ticket.part, parts, 0 }, field.rows, 1);
		band.begin = (int64_t)rows.begin;
		band.end = (int64_t)rows.end;
		band.job.raw =
			(const uint16_t *)call->args[CONVERT_RAW].data + ticket.frame * band.job.pixels;
		if (ticket.phase == CLUSTERS_VALUES) {
			for (int64_t y = band.begin; y < band.end; y++)
				if (is_edge_row(&band, y))
					make_row(&band, y);
		} else if (ticket.phase == CLUSTERS_FIND) {
			list_header(call)->counts[ticket.part] = find(&band);
		} else {
			list(call, &band, first_row(call, ticket));
			if (ticket.part == 0)
				clusters_end_frame(call, ticket.frame, found_before(call, parts));
		}
	}
}
