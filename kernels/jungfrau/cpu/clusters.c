/* A part is a band of rows. Its first phase makes only the values that other bands need, before any pedestal
 * moves. The second makes the others just ahead of the windows, while the constants are in the cache. */
#include "kernels/jungfrau/cpu/scan.h"
#include "kernels/jungfrau/cpu/tickets.h"

enum {
	STRIP = 1024, /* columns whose windows are rolled down a band together */
	MAX_SIZE = 2 * MAX_REACH + 1,
	MIN_BAND_ROWS = 8,
};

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
	pixels.ordinary = ordinary;
	simd_f32 value = cluster_value(&pixels, gains, job->saturated);
	memcpy(values, &value, count * sizeof(float));
}

KERNEL_INLINE void make_row_with(const struct band *band, int64_t y, bool gains)
{
	struct conversion job = band->job;
	uint64_t columns = band->field.columns, at = y * columns, x = 0;
	float *values = band->values + y * band->field.pitch;
	while (x < columns) {
		for (; x + BLOCK <= columns && !simd_any_u16_above(job.raw + at + x, WORD_ADC); x += BLOCK) {
			__builtin_prefetch(job.raw + at + x + TILE);
#pragma GCC unroll 4
			for (size_t i = 0; i < BLOCK; i += SIMD_LANES)
				make_lanes(&job, at + x + i, SIMD_LANES, values + x + i, gains, true);
		}
		uint64_t end = least(x + BLOCK, columns);
		for (; x + SIMD_LANES <= end; x += SIMD_LANES)
			make_lanes(&job, at + x, SIMD_LANES, values + x, gains, false);
		if (x < end)
			make_lanes(&job, at + x, end - x, values + x, gains, false);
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

/* Returns how many of the candidates are centres. */
static __attribute__((noinline)) uint32_t mark_centres(const struct band *band, int64_t y, uint64_t x,
						       uint32_t lanes)
{
	uint32_t found = 0;
	for (; lanes; lanes &= lanes - 1) {
		uint64_t column = x + __builtin_ctz(lanes), index = y * band->field.pitch + column;
		if (is_centre(band->values + index, &band->field, &band->job, band->gains, 0,
			      y * band->field.columns + column)) {
			band->bits[index / LIST_WORD_BITS] |= 1U << index % LIST_WORD_BITS;
			found++;
		}
	}
	return found;
}

/* The windows along the rows above the newest, oldest first, for one register of columns. The newest takes
 * the oldest's place. */
struct rolling {
	struct window *rows[MAX_SIZE - 1];
	const float *values; /* of the row of centres, from the strip's first column */
	uint64_t pixel, pitch;
};

/* Returns a bit for each candidate. */
KERNEL_INLINE uint32_t find_in_lanes(const struct conversion *job, const struct rolling *rolling, size_t x,
				     size_t count, bool gains, int reach)
{
	struct window newest = window_of_row(rolling->values + reach * rolling->pitch + x, reach);
	struct window window = rolling->rows[0][x / SIMD_LANES];
	rolling->rows[0][x / SIMD_LANES] = newest;
#pragma GCC unroll 9
	for (int i = 1; i < 2 * reach; i++)
		window = widen(window, rolling->rows[i][x / SIMD_LANES].peak,
			       rolling->rows[i][x / SIMD_LANES].total);
	window = widen(window, newest.peak, newest.total);

	uint64_t at = rolling->pixel + x;
	simd_f32 start, rms = simd_from_bits(load_some(job->rms + at, count));
	struct pixels pixels = load_pixels(job, at, count, false, &start);
	simd_i32 candidates =
		classify(&pixels, simd_load_f32(rolling->values + x), window, rms, job, gains, reach);
	simd_i32 track = track_of(start, pixels.row[TABLE_PEDESTAL]);
	memcpy(job->track + at, &track, count * sizeof *job->track);
	return simd_mask_bits(candidates) & ((1U << count) - 1);
}

KERNEL_INLINE uint32_t find_in_strip(const struct band *band, uint64_t left, int reach)
{
	struct window windows[MAX_SIZE - 1][STRIP / SIMD_LANES + 1]; /* a pitch of 4 KiB would alias */
	struct conversion job = band->job;
	struct rolling rolling = { .pitch = band->field.pitch };
	size_t width = least(STRIP, band->field.columns - left);
	bool gains = band->gains;
	for (int i = 0; i < 2 * reach; i++) {
		const float *values =
			band->values + (band->begin - reach + i) * (int64_t)rolling.pitch + left;
		for (size_t x = 0; x < width; x += SIMD_LANES)
			windows[i][x / SIMD_LANES] = window_of_row(values + x, reach);
	}
	uint32_t found = 0;
	for (int64_t y = band->begin; y < band->end; y++) {
		if (left == 0 && !is_edge_row(band, y + reach))
			make_row(band, y + reach);
		for (int i = 0; i < 2 * reach; i++)
			rolling.rows[i] = windows[(y - band->begin + i) % (2 * reach)];
		rolling.values = band->values + y * rolling.pitch + left;
		rolling.pixel = y * band->field.columns + left;

		/* Candidates wait for the row's end, so that this loop has no call to spill its registers
		 * for. */
		uint32_t candidates[STRIP / SIMD_LANES];
		size_t listed = 0, x = 0;
		for (; x + SIMD_LANES <= width; x += SIMD_LANES) {
			uint32_t lanes = find_in_lanes(&job, &rolling, x, SIMD_LANES, gains, reach);
			if (__builtin_expect(lanes != 0, 0))
				candidates[listed++] = x << 16 | lanes;
		}
		if (x < width)
			candidates[listed++] =
				x << 16 | find_in_lanes(&job, &rolling, x, width - x, gains, reach);
		for (size_t i = 0; i < listed; i++)
			found += mark_centres(band, y, left + (candidates[i] >> 16), candidates[i] & 0xffff);
	}
	return found;
}

static uint32_t find(const struct band *band)
{
	uint32_t found = 0;
	for (uint64_t left = 0; left < band->field.columns; left += STRIP) {
		if (band->field.reach == 1)
			found += find_in_strip(band, left, 1);
		else if (band->field.reach == 2)
			found += find_in_strip(band, left, 2);
		else
			found += find_in_strip(band, left, band->field.reach);
	}
	return found;
}

static void write_record(const struct band *band, uint64_t index, int32_t *record)
{
	int reach = band->field.reach, size = 2 * reach + 1;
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

/* Leaves the bits clear for the next frame. */
static void list(const struct kernel_call *call, const struct band *band, uint64_t row)
{
	int32_t *out = call->args[CONVERT_OUT].data;
	uint64_t capacity = call->dims[LIST_DIM_CAPACITY], record = call->dims[CLUSTERS_DIM_RECORD];
	uint64_t words_per_row = band->field.pitch / LIST_WORD_BITS, end = band->end * words_per_row;
	uint32_t *words = band->bits;
	for (uint64_t i = band->begin * words_per_row; i < end; i++) {
		if (!words[i])
			continue;
		for (uint32_t bits = words[i]; bits && row < capacity; bits &= bits - 1, row++)
			write_record(band, i * LIST_WORD_BITS + __builtin_ctz(bits), out + row * record);
		words[i] = 0;
	}
}

static void clear(const struct kernel_call *call, const struct band *band)
{
	const struct field *field = &band->field;
	list_header(call)->progress = (struct list_progress){ 0 };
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
	for (struct ticket ticket; ticket_take(call, CLUSTERS_PHASES, parts, &ticket); ticket_finish(call)) {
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
