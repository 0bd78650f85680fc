/* Conversion is bound by memory, so a block of ordinary words, as nearly all are, reads a third of its
 * constants, and output is streamed in whole cache lines, which are never read. */
#include "kernels/jungfrau/cpu/scan.h"

/* Constants, so that each combination gets a loop of its own. */
struct work {
	enum sink sink;
	bool track, count;
};

/* The job's arrays start at the block. */
struct cursor {
	struct conversion job;
	char *out;
	struct tally tally;
};

KERNEL_INLINE size_t sink_size(enum sink sink)
{
	return sink == SINK_STAGES ? 1 : sink == SINK_I16 ? sizeof(int16_t) : sizeof(int32_t);
}

KERNEL_INLINE simd_i32 scan_lanes(struct cursor *at, size_t first, struct work work, bool ordinary)
{
	const struct conversion *job = &at->job;
	struct pixels pixels = { .word = simd_load_u16(job->raw + first), .ordinary = ordinary };
#pragma GCC unroll 6
	for (int r = 0; r < TABLE_ROWS; r++)
		pixels.row[r] = simd_load_f32(job->table + r * job->pixels + first);
	if (work.track) {
		simd_f32 start = pixels.row[TABLE_PEDESTAL];
		pixels.row[TABLE_PEDESTAL] = tracked_pedestal(start, simd_load_i32(job->track + first));
		follow_drift(&pixels, simd_load_f32(job->rms + first), job);
		simd_store(job->track + first, track_of(start, pixels.row[TABLE_PEDESTAL]));
	}
	simd_f32 value = pixel_value(&pixels);
	if (work.count)
		tally_pixels(&at->tally, &pixels, value, job->saturated);
	if (work.sink == SINK_STAGES)
		return pixel_stage(&pixels, value, job->saturated);
	return pixel_output(&pixels, value, job,
			    work.sink == SINK_ADDED ? OUTPUT_F32 : (enum output)work.sink);
}

KERNEL_INLINE void scan_block(struct cursor *at, bool stream, struct work work, bool ordinary)
{
	size_t step = work.sink == SINK_I16 ? 2 * SIMD_LANES : SIMD_LANES;
#pragma GCC unroll 4
	for (size_t i = 0; i < BLOCK; i += step) {
		char *out = at->out + i * sink_size(work.sink);
		simd_i32 result = scan_lanes(at, i, work, ordinary);
		if (work.sink == SINK_I16)
			result = simd_narrow(result, scan_lanes(at, i + SIMD_LANES, work, ordinary));
		if (work.sink == SINK_STAGES)
			simd_store_u8((uint8_t *)out, result);
		else if (work.sink == SINK_ADDED)
			simd_store(out, simd_bits(simd_load_f32((float *)out) + simd_from_bits(result)));
		else if (stream)
			simd_stream(out, result);
		else
			simd_store(out, result);
	}
	at->job.table += BLOCK;
	at->job.raw += BLOCK;
	at->out += BLOCK * sink_size(work.sink);
	if (work.track) {
		at->job.track += BLOCK;
		at->job.rms += BLOCK;
	}
}

KERNEL_INLINE void add_tally(struct totals *totals, struct tally tally)
{
	for (int lane = 0; lane < SIMD_LANES; lane++) {
		for (int i = 0; i < STATISTIC_TOTAL; i++)
			totals->sums[i] += tally.counts[i][lane];
		totals->sums[STATISTIC_TOTAL] += tally.low[lane] + (int64_t)tally.high[lane] * 0x10000;
		totals->largest =
			tally.largest[lane] > totals->largest ? tally.largest[lane] : totals->largest;
	}
}

/* With a loop for each kind of block, the usual one pays nothing for the other's addresses and constants. */
KERNEL_INLINE void scan_blocks(const struct conversion *job, const struct span *span, struct totals *totals,
			       struct work work)
{
	struct cursor at = { *job, span->out, empty_tally() };
	const uint16_t *end = job->raw + span->count;
	uint16_t limit = last_ordinary_word(job);
	ptrdiff_t ahead = span->ahead;
	bool stream = span->stream;
	while (at.job.raw != end) {
		while (at.job.raw != end && !simd_any_u16_above(at.job.raw, limit)) {
			simd_prefetch_once(at.job.raw + ahead);
			scan_block(&at, stream, work, true);
		}
		/* It has a block to do even if the client has just changed the words. */
		for (bool more = at.job.raw != end; more;) {
			simd_prefetch_once(at.job.raw + ahead);
			scan_block(&at, stream, work, false);
			more = at.job.raw != end && simd_any_u16_above(at.job.raw, limit);
		}
	}
	if (work.count)
		add_tally(totals, at.tally);
}

KERNEL_INLINE void scan_to(const struct conversion *job, const struct span *span, struct totals *totals,
			   enum sink sink)
{
	if (job->track && job->statistics)
		scan_blocks(job, span, totals, (struct work){ sink, true, true });
	else if (job->track)
		scan_blocks(job, span, totals, (struct work){ sink, true, false });
	else if (job->statistics)
		scan_blocks(job, span, totals, (struct work){ sink, false, true });
	else
		scan_blocks(job, span, totals, (struct work){ sink, false, false });
}

/* The job's arrays start at the span, which is whole blocks. */
static void scan_whole(const struct conversion *job, const struct span *span, struct totals *totals)
{
	if (span->sink == SINK_F32)
		scan_to(job, span, totals, SINK_F32);
	else if (span->sink == SINK_I16)
		scan_to(job, span, totals, SINK_I16);
	else if (span->sink == SINK_I32)
		scan_to(job, span, totals, SINK_I32);
	else if (span->sink == SINK_ADDED)
		scan_to(job, span, totals, SINK_ADDED);
	else
		scan_blocks(job, span, totals, (struct work){ SINK_STAGES, job->track != NULL, false });
}

/* Less than a block is scanned as a copy that is padded with masked pixels. */
static void scan_padded(const struct conversion *job, const struct span *span, struct totals *totals)
{
	float table[TABLE_ROWS][BLOCK], rms[BLOCK] = { 0 };
	uint32_t track[BLOCK] = { 0 }, out[BLOCK] = { 0 };
	uint16_t raw[BLOCK] = { 0 };
	size_t count = span->count, out_size = count * sink_size(span->sink);
	memset(table, 0xff, sizeof table);
	for (int r = 0; r < TABLE_ROWS; r++)
		memcpy(table[r], job->table + r * job->pixels, count * sizeof(float));
	struct conversion padded = *job;
	padded.table = (float *)table;
	padded.raw = memcpy(raw, job->raw, count * sizeof *raw);
	padded.pixels = BLOCK;
	if (job->track) {
		padded.track = memcpy(track, job->track, count * sizeof *track);
		padded.rms = memcpy(rms, job->rms, count * sizeof *rms);
	}
	if (span->sink == SINK_ADDED)
		memcpy(out, span->out, out_size);

	scan_whole(&padded, &(struct span){ .count = BLOCK, .sink = span->sink, .out = out }, totals);
	memcpy(span->out, out, out_size);
	if (job->track)
		memcpy(job->track, track, count * sizeof *track);
}

static void skip_pixels(struct conversion *job, uint64_t count)
{
	job->table += count;
	job->raw += count;
	if (job->track) {
		job->track += count;
		job->rms += count;
	}
}

static void scan_any(struct conversion job, struct span span, struct totals *totals)
{
	uint64_t rest = span.count % BLOCK;
	span.count -= rest;
	scan_whole(&job, &span, totals);
	if (rest == 0)
		return;
	skip_pixels(&job, span.count);
	span.out = (char *)span.out + span.count * sink_size(span.sink);
	span.count = rest;
	scan_padded(&job, &span, totals);
}

void scan(const struct conversion *job, struct span span, struct totals *totals)
{
	struct conversion rest = *job;
	rest.raw += span.frame * job->pixels;
	skip_pixels(&rest, span.first);
	scan_any(rest, span, totals);
	if (!job->stages)
		return;

	/* A second look, while all is in the cache, in which no word is dark enough to move a pedestal. */
	rest.sigmas = 0;
	span.sink = SINK_STAGES;
	span.out = job->stages + span.frame * job->pixels + span.first;
	scan_any(rest, span, NULL);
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
