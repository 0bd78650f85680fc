/* From dark frames to the table, and the drift since. */
#include "kernels/jungfrau/cpu/scan.h"
#include "kernels/jungfrau/darks.h"

#include <stdalign.h>

enum {
	BALLOT = 1 << 14, /* words whose codes are counted at a time */
	RUN = 16,         /* frames whose squares fit in 32 bits */
	RUN_COUNT_SHIFT = 24,
	TOGETHER = 4,           /* frames that are added in registers */
	WORDS = 2 * SIMD_LANES, /* in a register */
};

/* Stops as soon as a code has more than half of the frame, so most frames are read only that far. */
static void vote(const struct kernel_call *call, uint64_t frame, uint64_t first)
{
	uint64_t pixels = call->dims[JUNGFRAU_PIXELS], *votes = votes_of(call, frame);
	for (int code = 0; code < CODES; code++)
		if (__atomic_load_n(&votes[code], __ATOMIC_RELAXED) > pixels / 2)
			return;
	const uint16_t *raw = (const uint16_t *)call->args[DARKS_RAW].data + frame * pixels + first;
	uint16_t count = (uint16_t)least(BALLOT, pixels - first), odd = 0, high = 0, both = 0, lost = 0;
	for (size_t i = 0; i < count; i++) {
		uint16_t word = raw[i], code = word >> WORD_CODE_SHIFT;
		odd += code & 1;
		high += code >> 1;
		both += code == 3;
		lost += word == WORD_LOST;
	}
	const int counts[CODES] = { count - odd - high + both, odd - both, high - both, both - lost };
	for (int code = 0; code < CODES; code++)
		if (counts[code])
			__atomic_fetch_add(&votes[code], counts[code], __ATOMIC_RELAXED);
}

/* A tile's sums over a few frames of one stage, in 32 bits. Each register of words has its even pixels first
 * and then its odd ones, which is how they are cheapest to widen. */
struct run {
	alignas(SIMD_CACHE_LINE) uint32_t readings[TILE]; /* below the count of lost words */
	uint32_t squares[TILE];
	uint16_t wrong[TILE]; /* the bits in which any word differed from the stage's code, in the pixels'
				 order */
	unsigned frames;
};

KERNEL_INLINE void add_lanes(uint32_t *to, simd_wrapping amount)
{
	simd_store(to, (simd_i32)((simd_wrapping)simd_load_i32(to) + amount));
}

/* Four readings fit in 16 bits. */
KERNEL_INLINE void add_readings(struct run *run, size_t at, const simd_words *readings, unsigned frames)
{
	simd_wrapping sum = { 0 }, even = { 0 }, odd = { 0 };
	for (unsigned f = 0; f < frames; f++) {
		simd_wrapping pairs = (simd_wrapping)readings[f];
		sum += pairs;
		even += (pairs & 0xffff) * (pairs & 0xffff);
		odd += (pairs >> 16) * (pairs >> 16);
	}
	add_lanes(run->readings + at, sum & 0xffff);
	add_lanes(run->readings + at + SIMD_LANES, sum >> 16);
	add_lanes(run->squares + at, even);
	add_lanes(run->squares + at + SIMD_LANES, odd);
}

static void add_any(struct run *run, size_t at, const uint16_t *raw, size_t count, uint16_t code)
{
	simd_words words = { 0 };
	if (count < WORDS)
		memcpy(&words, raw, count * sizeof *raw);
	else
		memcpy(&words, raw, sizeof words);
	simd_words lost = (simd_words)(words == WORD_LOST), readings = words & WORD_ADC & ~lost;
	add_readings(run, at, &readings, 1);
	add_lanes(run->readings + at, ((simd_wrapping)lost & 1) << RUN_COUNT_SHIFT);
	add_lanes(run->readings + at + SIMD_LANES, (simd_wrapping)lost >> 31 << RUN_COUNT_SHIFT);
	simd_store(run->wrong + at, simd_load_i32(run->wrong + at) | (simd_i32)((words ^ code) & ~lost));
}

/* Nearly all words have the right code and are not lost, and so are below 0x3fff once the code is taken away.
 * Returns where that ends. */
KERNEL_INLINE size_t add_usual(struct run *run, const uint16_t *const *frames, size_t at, size_t count,
			       uint16_t code, ptrdiff_t ahead)
{
	const uint16_t *raw[TOGETHER];
	memcpy(raw, frames, sizeof raw);
	for (; at + WORDS <= count; at += WORDS) {
		simd_words readings[TOGETHER], excess = { 0 };
		for (unsigned f = 0; f < TOGETHER; f++) {
			simd_prefetch_once(raw[f] + at + ahead);
			readings[f] = (simd_words)simd_load_i32(raw[f] + at) ^ code;
			excess |= simd_words_above(readings[f], WORD_ADC - 1);
		}
		if (simd_any_bit(excess))
			break;
		add_readings(run, at, readings, TOGETHER);
	}
	return at;
}

static void add_frames(struct run *run, const uint16_t *const *raw, unsigned frames, size_t count,
		       uint16_t code, ptrdiff_t ahead)
{
	for (size_t at = 0; at < count; at += WORDS) {
		if (frames == TOGETHER)
			at = add_usual(run, raw, at, count, code, ahead);
		for (unsigned f = 0; f < frames && at < count; f++)
			add_any(run, at, raw[f] + at, count - at, code);
	}
	run->frames += frames;
}

static void end_run(struct run *restrict run, uint64_t *restrict readings, uint64_t *restrict squares,
		    size_t count)
{
	for (size_t at = 0; at < count; at += WORDS) {
		uint32_t ordered[2][WORDS];
		for (size_t i = 0; i < SIMD_LANES; i++) {
			for (size_t odd = 0; odd < 2; odd++) {
				ordered[0][2 * i + odd] = run->readings[at + odd * SIMD_LANES + i];
				ordered[1][2 * i + odd] = run->squares[at + odd * SIMD_LANES + i];
			}
		}
		memcpy(run->readings + at, ordered[0], sizeof ordered[0]);
		memcpy(run->squares + at, ordered[1], sizeof ordered[1]);
	}
	for (size_t i = 0; i < count; i++)
		add_to_sums(&readings[i], &squares[i], run->frames - (run->readings[i] >> RUN_COUNT_SHIFT),
			    run->readings[i] % (1 << RUN_COUNT_SHIFT), run->squares[i],
			    run->wrong[i] > WORD_ADC);
	memset(run, 0, sizeof *run);
}

static void add_tile(const struct kernel_call *call, uint64_t first, struct run *run)
{
	uint64_t pixels = call->dims[JUNGFRAU_PIXELS], frames = call->dims[JUNGFRAU_FRAMES];
	size_t count = least(TILE, pixels - first);
	for (unsigned stage = 0; stage < STAGES; stage++) {
		uint64_t *sums = (uint64_t *)call->args[DARKS_SUMS].data + 2 * stage * pixels + first;
		for (uint64_t f = 0; f < frames;) {
			const uint16_t *raw[TOGETHER];
			unsigned taken = 0;
			for (; f < frames && taken < TOGETHER; f++)
				if (stage_of_dark(call, f) == stage)
					raw[taken++] = (const uint16_t *)call->args[DARKS_RAW].data +
						       f * pixels + first;
			ptrdiff_t ahead = (ptrdiff_t)(TOGETHER * pixels) +
					  (f < frames ? 0 : TILE - (ptrdiff_t)(f * pixels));
			add_frames(run, raw, taken, taken ? count : 0,
				   code_of_stage(stage) << WORD_CODE_SHIFT, ahead);
			if (run->frames == RUN || (run->frames && f == frames))
				end_run(run, sums, sums + pixels, count);
		}
	}
}

static void add_share(const struct kernel_call *call, struct kernel_share share)
{
	struct run run = { 0 };
	struct kernel_range part = kernel_part(share, call->dims[JUNGFRAU_PIXELS], TILE);
	for (uint64_t first = part.begin; first < part.end; first += TILE)
		add_tile(call, first, &run);
	part = kernel_part(share, call->dims[JUNGFRAU_FRAMES], 1);
	for (uint64_t frame = part.begin; frame < part.end; frame++)
		kernel_result_add(call, stage_of_dark(call, frame), 1);
}

void KERNEL_CPU(jungfrau_darks)(const struct kernel_call *call, struct kernel_share share)
{
	uint64_t frames = call->dims[JUNGFRAU_FRAMES],
		 ballots = (call->dims[JUNGFRAU_PIXELS] + BALLOT - 1) / BALLOT;
	if (share.step == DARKS_CLEAR_STEP) {
		struct kernel_range part = kernel_part(share, frames, 1);
		memset(votes_of(call, part.begin), 0, (part.end - part.begin) * CODES * sizeof(uint64_t));
	} else if (share.step == DARKS_VOTE_STEP) {
		struct kernel_range part =
			kernel_part(share, call->args[DARKS_STAGES].data ? 0 : frames * ballots, 1);
		for (uint64_t i = part.begin; i < part.end; i++)
			vote(call, i / ballots, i % ballots * BALLOT);
	} else {
		add_share(call, share);
	}
}

void KERNEL_CPU(jungfrau_calibrate)(const struct kernel_call *call, struct kernel_share share)
{
	struct kernel_range part = kernel_part(share, call->dims[JUNGFRAU_PIXELS], TILE);
	uint64_t masked = 0;
	for (uint64_t i = part.begin; i < part.end; i++)
		masked += calibrate_pixel(call, i);
	kernel_result_add(call, 0, masked);
}

void KERNEL_CPU(jungfrau_prepare)(const struct kernel_call *call, struct kernel_share share)
{
	struct kernel_range part = kernel_part(share, call->dims[JUNGFRAU_PIXELS], TILE);
	for (uint64_t i = part.begin; i < part.end; i++)
		prepare_pixel(call, i);
}

void KERNEL_CPU(jungfrau_drift)(const struct kernel_call *call, struct kernel_share share)
{
	struct kernel_range part = kernel_part(share, call->dims[JUNGFRAU_PIXELS], TILE);
	for (uint64_t i = part.begin; i < part.end; i++)
		drift_pixel(call, i);
}
