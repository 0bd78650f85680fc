/* Conversion is bound by memory, so a block of ordinary words, as nearly all are, reads a third of its
 * constants, and output is streamed in whole cache lines, which are never read. */
#include "kernels/jungfrau/cpu/scan.h"

/* Where these are constants, their combination gets loops of its own. */
struct work {
	enum sink sink;
	bool track, count, plain, stream;
	bool together, in_range; /* see scan_together() */
};

/* Ordinary words have a short cut to their total: the counts are added with overflow, and a masked pixel's
 * INT32_MIN changes only the top bit. That is exact unless some value is as large as this. */
enum { QUICK_LIMIT = (1 << 29) / (TILE / SIMD_LANES) };

/* After this many blocks with switched pixels, looking for ordinary ones costs more than it saves. */
enum { LONG_STREAK = 3 };

enum { STRIP = 512 }; /* pixels whose constants fit in a first-level cache, beside their words */

struct cursor {
	struct conversion job; /* its arrays start at the block */
	char *out;
	struct threshold threshold;
	const float *rows[TABLE_ROWS]; /* of the table, at the block */
	struct tally tally;
	simd_wrapping quick_total;
	simd_f32 quick_size; /* the largest magnitude in it */
};

/* The bytes of output for a number of pixels. */
KERNEL_INLINE size_t sink_size(enum sink sink, size_t pixels)
{
	if (sink == SINK_LIT)
		return (pixels + BLOCK - 1) / BLOCK * sizeof(uint32_t);
	return pixels * (sink == SINK_STAGES ? 1 : sink == SINK_I16 ? sizeof(int16_t) : sizeof(int32_t));
}

KERNEL_INLINE simd_i32 scan_lanes(struct cursor *at, size_t first, struct work work, enum words words)
{
	const struct conversion *job = &at->job;
	struct pixels pixels = { .word = simd_load_u16(job->raw + first), .words = words };
#pragma GCC unroll 6
	for (int r = 0; r < TABLE_ROWS; r++)
		pixels.row[r] = simd_load_f32(at->rows[r] + first);
	if (work.track) {
		simd_f32 start = pixels.row[TABLE_PEDESTAL];
		pixels.row[TABLE_PEDESTAL] = tracked_pedestal(start, simd_load_i32(job->track + first));
		follow_drift(&pixels, simd_load_f32(job->rms + first), job);
		simd_store(job->track + first, track_of(start, pixels.row[TABLE_PEDESTAL]));
	}
	simd_f32 value = pixel_value(&pixels);
	if (work.count && words == WORDS_ORDINARY && work.sink != SINK_STAGES) {
		at->quick_total += (simd_wrapping)simd_round(value);
		at->quick_size = simd_max(simd_abs(value), at->quick_size);
		at->tally.largest = simd_max(value, at->tally.largest);
	} else if (work.count) {
		tally_pixels(&at->tally, &pixels, value, job->saturated);
	}
	if (work.sink == SINK_STAGES)
		return pixel_stage(&pixels, value, job->saturated);
	if (work.sink == SINK_ADDED && words != WORDS_ANY && !work.plain)
		return simd_bits(value); /* any NaN will do until the sum is written */
	if (work.in_range && words == WORDS_ORDINARY)
		return simd_round(value);
	if (work.sink == SINK_LIT)
		return words == WORDS_ANY
			       ? pixel_output(&pixels, value, job, OUTPUT_I32) > at->threshold.count - 1
			       : value >= at->threshold.value;
	return pixel_output(&pixels, value, job,
			    work.sink == SINK_ADDED ? OUTPUT_F32 : (enum output)work.sink);
}

/* Fills a register of output. Returns its bits for SINK_LIT. */
KERNEL_INLINE uint32_t scan_register(struct cursor *at, size_t first, struct work work, enum words words)
{
	simd_i32 result = scan_lanes(at, first, work, words);
	if (work.sink == SINK_LIT)
		return simd_mask_bits(result) << first;
	char *out = at->out + sink_size(work.sink, first);
	if (work.sink == SINK_I16)
		result = simd_narrow(result, scan_lanes(at, first + SIMD_LANES, work, words));
	if (work.sink == SINK_STAGES)
		simd_store_u8((uint8_t *)out, result);
	else if (work.sink == SINK_ADDED)
		simd_store(out, simd_bits(simd_load_f32((float *)out) + simd_from_bits(result)));
	else if (work.stream)
		simd_stream(out, result);
	else
		simd_store(out, result);
	return 0;
}

/* The compiler would otherwise work out an offset for each access of an unrolled block, and keep them all on
 * the stack. */
KERNEL_INLINE const float *in_register(const float *address)
{
	__asm__ volatile("" : "+r"(address));
	return address;
}

KERNEL_INLINE void scan_block(struct cursor *at, ptrdiff_t ahead, struct work work, enum words words)
{
	size_t step = work.sink == SINK_I16 ? 2 * SIMD_LANES : SIMD_LANES;
	uint32_t lit = 0;
	if (work.sink == SINK_LIT) /* some blocks will be read again */
		__builtin_prefetch(at->job.raw + ahead);
	else
		simd_prefetch_once(at->job.raw + ahead);
#pragma GCC unroll 6
	for (int r = 0; r < TABLE_ROWS; r++) {
		at->rows[r] = at->job.table + r * at->job.pixels;
		if (words != WORDS_ORDINARY || r % STAGES == 0)
			at->rows[r] = in_register(at->rows[r]);
	}
	/* NOLINTNEXTLINE(bugprone-branch-clone): only the usual blocks are worth their size unrolled */
	if (SIMD_BYTES > 16 && (words == WORDS_ORDINARY || (words == WORDS_NOT_SPECIAL && work.together))) {
#pragma GCC unroll 4
		for (size_t i = 0; i < BLOCK; i += step)
			lit |= scan_register(at, i, work, words);
	} else {
#pragma GCC unroll 1
		for (size_t i = 0; i < BLOCK; i += step)
			lit |= scan_register(at, i, work, words);
	}
	if (work.sink == SINK_LIT)
		memcpy(at->out, &lit, sizeof lit);
	at->job.table += BLOCK;
	at->job.raw += BLOCK;
	at->out += sink_size(work.sink, BLOCK);
	if (work.track) {
		at->job.track += BLOCK;
		at->job.rms += BLOCK;
	}
}

/* Code 2, or a reading at either end of its range. */
KERNEL_INLINE bool may_be_special(const uint16_t *block)
{
	simd_words found = { 0 };
	for (size_t i = 0; i < BLOCK; i += 2 * SIMD_LANES) {
		simd_words words = (simd_words)simd_load_i32(block + i);
		found |= (simd_words)((simd_signed_words)words < (int16_t)WORD_CODE) |
			 (simd_words)(((words + 1) & (WORD_ADC - 1)) == 0);
	}
	return simd_any_bit(found);
}

/* Returns false, having added nothing, if the short cut was not exact. */
KERNEL_INLINE bool add_tally(struct totals *totals, const struct cursor *at, bool only_ordinary)
{
	if (simd_mask_bits(at->quick_size >= (float)QUICK_LIMIT))
		return false;
	struct tally tally = at->tally;
	simd_i32 quick_total = (simd_i32)(at->quick_total << 1) >> 1;
	tally.low += quick_total & 0xffff;
	tally.high += quick_total >> 16;
	totals->sums[STATISTIC_TOTAL] += simd_total(tally.low) + (int64_t)simd_total(tally.high) * 0x10000;
	for (int i = 0; i < STATISTIC_TOTAL && !only_ordinary; i++)
		totals->sums[i] += simd_total(tally.counts[i]);
	for (int lane = 0; lane < SIMD_LANES; lane++)
		totals->largest =
			tally.largest[lane] > totals->largest ? tally.largest[lane] : totals->largest;
	return true;
}

/* With a loop for each kind of block, the usual one pays nothing for the others' addresses and constants. */
KERNEL_INLINE bool scan_blocks(const struct conversion *job, const struct span *span, struct totals *totals,
			       struct work work)
{
	struct cursor at = { *job, span->out, span->threshold, .tally = empty_tally() };
	const uint16_t *end = job->raw + span->count / BLOCK * BLOCK;
	uint16_t limit = last_ordinary_word(job);
	ptrdiff_t ahead = span->ahead;
	bool only_ordinary = true;
	at.job.plain = work.plain;
	while (at.job.raw != end) {
		while (at.job.raw != end && !simd_any_u16_above(at.job.raw, limit))
			scan_block(&at, ahead, work, WORDS_ORDINARY);
		/* It has a block to do even if the client has just changed the words. */
		size_t streak = 0;
		for (bool more = at.job.raw != end; more; only_ordinary = false) {
			if (may_be_special(at.job.raw))
				scan_block(&at, ahead, work, WORDS_ANY);
			else
				scan_block(&at, ahead, work, WORDS_NOT_SPECIAL);
			more = at.job.raw != end && ((work.together && ++streak >= LONG_STREAK) ||
						     simd_any_u16_above(at.job.raw, limit));
		}
	}
	return !work.count || add_tally(totals, &at, only_ordinary);
}

KERNEL_INLINE bool scan_to(const struct conversion *job, const struct span *span, struct totals *totals,
			   enum sink sink)
{
	bool track = job->track, count = job->statistics;
	if (job->plain || (sink < SINK_ADDED && !span->stream))
		return scan_blocks(job, span, totals,
				   (struct work){ sink, track, count, job->plain, .stream = span->stream });
	if (track && count)
		return scan_blocks(job, span, totals, (struct work){ sink, true, true, .stream = true });
	if (track)
		return scan_blocks(job, span, totals, (struct work){ sink, true, false, .stream = true });
	if (count)
		return scan_blocks(job, span, totals, (struct work){ sink, false, true, .stream = true });
	return scan_blocks(job, span, totals, (struct work){ sink, false, false, .stream = true });
}

/* Scans the span's whole blocks, at which the job's arrays start. Returns false if they are not in the
 * totals. */
static bool scan_whole(const struct conversion *job, const struct span *span, struct totals *totals)
{
	switch (span->sink) {
	case SINK_F32:
		return scan_to(job, span, totals, SINK_F32);
	case SINK_I16:
		return scan_to(job, span, totals, SINK_I16);
	case SINK_I32:
		return scan_to(job, span, totals, SINK_I32);
	case SINK_ADDED:
		return scan_to(job, span, totals, SINK_ADDED);
	case SINK_LIT:
		if (!job->track && !job->plain)
			return scan_blocks(job, span, totals, (struct work){ SINK_LIT, .count = true });
		return scan_blocks(job, span, totals,
				   (struct work){ SINK_LIT, job->track, .count = true, job->plain });
	default:
		return scan_blocks(job, span, totals,
				   (struct work){ SINK_STAGES, job->track, .count = job->statistics });
	}
}

/* A second look, while all is in the cache, in which no word is dark enough to move a pedestal. It maps the
 * stages, and adds to the totals unless they are NULL. */
static void look_again(struct conversion job, size_t count, uint8_t *stages, struct totals *totals)
{
	uint8_t unwanted[TILE];
	job.sigmas = 0;
	job.statistics = totals ? job.statistics : NULL;
	scan_whole(&job,
		   &(struct span){ .count = count, .sink = SINK_STAGES, .out = stages ? stages : unwanted },
		   totals);
}

KERNEL_INLINE void scan_and_map(const struct conversion *job, const struct span *span, uint8_t *stages,
				struct totals *totals)
{
	bool counted = scan_whole(job, span, totals);
	if (stages || !counted)
		look_again(*job, span->count, stages, counted ? NULL : totals);
}

/* What follows the whole blocks is scanned as a copy that is padded with masked pixels. */
static void scan_rest(struct conversion job, struct span span, uint8_t *stages, struct totals *totals)
{
	float table[TABLE_ROWS][BLOCK], rms[BLOCK] = { 0 };
	uint32_t track[BLOCK] = { 0 }, result[BLOCK] = { 0 };
	uint16_t raw[BLOCK] = { 0 };
	uint8_t map[BLOCK];
	size_t count = span.count % BLOCK, first = span.count - count;
	char *out = (char *)span.out + sink_size(span.sink, first);
	job = from_pixel(job, first);
	memset(table, 0xff, sizeof table);
	for (int r = 0; r < TABLE_ROWS; r++)
		memcpy(table[r], job.table + r * job.pixels, count * sizeof(float));
	struct conversion padded = job;
	padded.table = (float *)table;
	padded.raw = memcpy(raw, job.raw, count * sizeof *raw);
	padded.pixels = BLOCK;
	if (job.track) {
		padded.track = memcpy(track, job.track, count * sizeof *track);
		padded.rms = memcpy(rms, job.rms, count * sizeof *rms);
	}
	if (span.sink == SINK_ADDED)
		memcpy(result, out, sink_size(span.sink, count));

	span = (struct span){ .count = BLOCK, .sink = span.sink, .out = result, .threshold = span.threshold };
	scan_and_map(&padded, &span, stages ? map : NULL, totals);
	memcpy(out, result, sink_size(span.sink, count));
	if (stages)
		memcpy(stages + first, map, count);
	if (job.track)
		memcpy(job.track, track, count * sizeof *track);
}

KERNEL_INLINE struct conversion start_of(const struct conversion *job, const struct span *span)
{
	struct conversion part = from_pixel(*job, span->first);
	part.raw += span->frame * job->pixels;
	return part;
}

void scan(const struct conversion *job, const struct span *span, struct totals *totals)
{
	struct conversion part = start_of(job, span);
	uint8_t *stages = job->stages ? job->stages + span->frame * job->pixels + span->first : NULL;
	scan_and_map(&part, span, stages, totals);
	if (span->count % BLOCK)
		scan_rest(part, *span, stages, totals);
}

/* The frames take turns at each strip, whose constants so come from the first-level cache. */
KERNEL_INLINE void scan_strips(const struct conversion *job, const struct span *spans, unsigned count,
			       enum sink sink, bool in_range)
{
	struct work work = { sink, .stream = true, .together = true, .in_range = in_range };
	struct conversion part = { .pixels = job->pixels, .saturated = job->saturated };
	for (size_t done = 0; done < TILE; done += STRIP) {
		for (const struct span *span = spans; span < spans + count; span++) {
			if (done >= span->count)
				continue;
			ptrdiff_t over_gap = done + NEAR < TILE ? 0 : span->ahead - TILE;
			struct span strip = { .count = least(STRIP, span->count - done),
					      .out = (char *)span->out + sink_size(sink, done),
					      .ahead = NEAR + over_gap };
			part.table = job->table + span->first + done;
			part.raw = job->raw + span->frame * job->pixels + span->first + done;
			scan_blocks(&part, &strip, NULL, work);
		}
	}
}

/* Each is a function of its own, so that its loops have all the registers. */
#define STRIP_SCANNER(name, sink, in_range)                                                                \
	static __attribute__((noinline)) void name(const struct conversion *job, const struct span *spans, \
						   unsigned count)                                         \
	{                                                                                                  \
		scan_strips(job, spans, count, sink, in_range);                                            \
	}

STRIP_SCANNER(strips_f32, SINK_F32, false)
STRIP_SCANNER(strips_i16, SINK_I16, false)
STRIP_SCANNER(strips_i32, SINK_I32, false)
STRIP_SCANNER(strips_i16_in_range, SINK_I16, true)
STRIP_SCANNER(strips_i32_in_range, SINK_I32, true)

void scan_together(const struct conversion *job, const struct span *spans, unsigned count, bool in_range)
{
	if (spans->sink == SINK_F32)
		strips_f32(job, spans, count);
	else if (spans->sink == SINK_I16)
		(in_range ? strips_i16_in_range : strips_i16)(job, spans, count);
	else
		(in_range ? strips_i32_in_range : strips_i32)(job, spans, count);
	for (const struct span *span = spans; span < spans + count; span++)
		if (span->count % BLOCK)
			scan_rest(start_of(job, span), *span, NULL, NULL);
}

void totals_add(const struct conversion *job, uint64_t frame, const struct totals *totals)
{
	int64_t *row = job->statistics + frame * STATISTICS;
	for (int i = 0; i < STATISTIC_LARGEST; i++)
		if (totals->sums[i])
			__atomic_fetch_add(&row[i], totals->sums[i], __ATOMIC_RELAXED);
	float largest = without_negative_zero(totals->largest);
	int64_t seen = __atomic_load_n(&row[STATISTIC_LARGEST], __ATOMIC_RELAXED);
	for (bool stored = false; !stored && largest > float_of_bits((uint32_t)seen);)
		stored = __atomic_compare_exchange_n(&row[STATISTIC_LARGEST], &seen, bits_of_float(largest),
						     false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}
