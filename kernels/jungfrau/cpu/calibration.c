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

/* Once a word's code is taken away, no other bit of it is left, and only in G2 could a lost word pass for a
 * reading. */
KERNEL_INLINE uint16_t highest_usual(uint16_t code)
{
	return code == WORD_CODE ? WORD_ADC - 1 : WORD_ADC;
}

/* Whether a full ballot's words all have the code, and none is lost. Memory is the limit, and it
 * is faster with two places being read at once. */
static bool is_unanimous(const uint16_t *raw, uint16_t code)
{
	enum { PLACES = 2, APART = BALLOT / PLACES };
	simd_words all = { 0 };
	for (size_t at = 0; at < APART; at += WORDS)
		for (size_t place = 0; place < PLACES; place++)
			all |= simd_words_above((simd_words)simd_load_i32(raw + place * APART + at) ^ code,
						highest_usual(code));
	return !simd_any_bit(all);
}

/* Stops as soon as a code has more than half of the frame, so most frames are read only that far. */
static void vote(const struct kernel_call *call, uint64_t frame, uint64_t first)
{
	uint64_t pixels = call->dims[JUNGFRAU_PIXELS], *votes = votes_of(call, frame);
	for (int code = 0; code < CODES; code++)
		if (__atomic_load_n(&votes[code], __ATOMIC_RELAXED) > pixels / 2)
			return;
	const uint16_t *raw = (const uint16_t *)call->args[DARKS_RAW].data + frame * pixels + first;
	uint16_t likely = raw[0] & WORD_CODE;
	if (first + BALLOT <= pixels && is_unanimous(raw, likely)) {
		__atomic_fetch_add(&votes[likely >> WORD_CODE_SHIFT], BALLOT, __ATOMIC_RELAXED);
		return;
	}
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

/* A tile's sums over a few frames of one stage, in 32 bits. Within each register of words they are in the
 * order of simd_pair_words(). */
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

/* Four readings fit in 16 bits. There is an even number of frames. */
KERNEL_INLINE void add_readings(struct run *run, size_t at, const simd_words *readings, unsigned frames)
{
	for (int half = 0; half < 2; half++) {
		simd_words sum = { 0 }, none = { 0 };
		simd_wrapping squares = { 0 };
		for (unsigned f = 0; f < frames; f += 2) {
			sum += readings[f] + readings[f + 1];
			squares += simd_square_pairs(simd_pair_words(readings[f], readings[f + 1], half));
		}
		add_lanes(run->readings + at + half * SIMD_LANES, simd_pair_words(sum, none, half));
		add_lanes(run->squares + at + half * SIMD_LANES, squares);
	}
}

static void add_any(struct run *run, size_t at, const uint16_t *raw, size_t count, uint16_t code)
{
	simd_words words = { 0 };
	if (count < WORDS)
		memcpy(&words, raw, count * sizeof *raw);
	else
		memcpy(&words, raw, sizeof words);
	simd_words lost = (simd_words)(words == WORD_LOST), readings[2] = { words & WORD_ADC & ~lost };
	add_readings(run, at, readings, 2);
	for (int half = 0; half < 2; half++)
		add_lanes(run->readings + at + half * SIMD_LANES, (simd_pair_words(lost, lost, half) & 1)
									  << RUN_COUNT_SHIFT);
	simd_store(run->wrong + at, simd_load_i32(run->wrong + at) | (simd_i32)((words ^ code) & ~lost));
}

/* Nearly all words have the right code and are not lost. Returns where such words end. */
KERNEL_INLINE size_t add_usual(struct run *run, const uint16_t *const *frames, size_t at, size_t count,
			       uint16_t code)
{
	const uint16_t *raw[TOGETHER];
	memcpy(raw, frames, sizeof raw);
	for (; at + WORDS <= count; at += WORDS) {
		simd_words readings[TOGETHER], all = { 0 };
		for (unsigned f = 0; f < TOGETHER; f++) {
			readings[f] = (simd_words)simd_load_i32(raw[f] + at) ^ code;
			all |= readings[f];
		}
		if (simd_any_bit(simd_words_above(all, highest_usual(code))))
			break;
		add_readings(run, at, readings, TOGETHER);
	}
	return at;
}

static void add_frames(struct run *run, const uint16_t *const *raw, unsigned frames, size_t count,
		       uint16_t code)
{
	for (size_t at = 0; at < count; at += WORDS) {
		if (frames == TOGETHER)
			at = add_usual(run, raw, at, count, code);
		for (unsigned f = 0; f < frames && at < count; f++)
			add_any(run, at, raw[f] + at, count - at, code);
	}
	run->frames += frames;
}

KERNEL_INLINE void put_in_order(uint32_t *sums)
{
	enum { QUAD = 4 };
	uint32_t paired[2][SIMD_LANES / QUAD][QUAD];
	memcpy(paired, sums, sizeof paired);
	for (size_t i = 0; i < WORDS / QUAD; i++)
		memcpy(sums + i * QUAD, paired[i % 2][i / 2], sizeof paired[0][0]);
}

static void begin_run(struct run *run, size_t count)
{
	count = (count + WORDS - 1) / WORDS * WORDS;
	memset(run->readings, 0, count * sizeof *run->readings);
	memset(run->squares, 0, count * sizeof *run->squares);
	memset(run->wrong, 0, count * sizeof *run->wrong);
	run->frames = 0;
}

static void end_run(struct run *restrict run, uint64_t *restrict readings, uint64_t *restrict squares,
		    size_t count)
{
	for (size_t at = 0; at < count; at += WORDS) {
		put_in_order(run->readings + at);
		put_in_order(run->squares + at);
	}
	for (size_t i = 0; i < count; i++)
		add_to_sums(&readings[i], &squares[i], run->frames - (run->readings[i] >> RUN_COUNT_SHIFT),
			    run->readings[i] % (1 << RUN_COUNT_SHIFT), run->squares[i],
			    run->wrong[i] > WORD_ADC);
	begin_run(run, count);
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
			add_frames(run, raw, taken, taken ? count : 0,
				   code_of_stage(stage) << WORD_CODE_SHIFT);
			if (run->frames == RUN || (run->frames && f == frames))
				end_run(run, sums, sums + pixels, count);
		}
	}
}

static void add_share(const struct kernel_call *call, struct kernel_share share)
{
	struct run run;
	struct kernel_range part = kernel_part(share, call->dims[JUNGFRAU_PIXELS], TILE);
	begin_run(&run, least(TILE, part.end - part.begin));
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
