/* From dark frames to the table, and the drift since. */
#include "kernels/jungfrau/cpu/scan.h"
#include "kernels/jungfrau/darks.h"

#include <stdalign.h>

enum {
	BALLOT = 1 << 14, /* words whose codes are counted at a time */
	RUN = 16,         /* frames whose squares fit in 32 bits */
	RUN_COUNT_SHIFT = 24,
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

/* A tile's sums over a few frames of one stage, in 32 bits. */
struct run {
	alignas(SIMD_CACHE_LINE) uint32_t readings[TILE]; /* below the count of lost words */
	uint32_t squares[TILE];
	uint16_t wrong[TILE]; /* the bits in which any word differed from the stage's code */
	unsigned frames;
};

static void add_any(struct run *run, const uint16_t *raw, size_t begin, size_t end, uint16_t code)
{
	for (size_t i = begin; i < end; i++) {
		uint16_t word = raw[i];
		uint32_t reading = word == WORD_LOST ? 0 : word & WORD_ADC;
		run->readings[i] += word == WORD_LOST ? 1 << RUN_COUNT_SHIFT : reading;
		run->squares[i] += reading * reading;
		run->wrong[i] |= word == WORD_LOST ? 0 : word ^ code;
	}
}

/* Nearly all blocks have the right code throughout and no lost word, and so no word 0x3fff once the code is
 * taken away. */
static void add_frame(struct run *run, const uint16_t *raw, size_t count, uint16_t code, ptrdiff_t ahead)
{
	size_t at = 0;
	for (; at + BLOCK <= count; at += BLOCK) {
		uint16_t readings[BLOCK];
		simd_prefetch_once(raw + at + ahead);
		for (size_t i = 0; i < BLOCK; i++)
			readings[i] = raw[at + i] ^ code;
		if (simd_any_u16_above(readings, WORD_ADC - 1)) {
			add_any(run, raw, at, at + BLOCK, code);
			continue;
		}
		for (size_t i = 0; i < BLOCK; i++) {
			run->readings[at + i] += readings[i];
			run->squares[at + i] += (uint32_t)readings[i] * readings[i];
		}
	}
	add_any(run, raw, at, count, code);
	run->frames++;
}

static void end_run(struct run *run, uint64_t *restrict readings, uint64_t *restrict squares, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_to_sums(&readings[i], &squares[i], run->frames - (run->readings[i] >> RUN_COUNT_SHIFT),
			    run->readings[i] % (1 << RUN_COUNT_SHIFT), run->squares[i],
			    run->wrong[i] > WORD_ADC);
	memset(run, 0, sizeof *run);
}

static void add_tile(const struct kernel_call *call, uint64_t first, struct run *run)
{
	uint64_t pixels = call->dims[JUNGFRAU_PIXELS], frames = call->dims[JUNGFRAU_FRAMES];
	const uint16_t *raw = (const uint16_t *)call->args[DARKS_RAW].data + first;
	size_t count = least(TILE, pixels - first);
	for (unsigned stage = 0; stage < STAGES; stage++) {
		uint64_t *sums = (uint64_t *)call->args[DARKS_SUMS].data + 2 * stage * pixels + first;
		for (uint64_t f = 0; f < frames; f++) {
			ptrdiff_t ahead = f + 1 < frames ? (ptrdiff_t)pixels : TILE - (ptrdiff_t)(f * pixels);
			if (stage_of_dark(call, f) == stage)
				add_frame(run, raw + f * pixels, count,
					  code_of_stage(stage) << WORD_CODE_SHIFT, ahead);
			if (run->frames == RUN || (run->frames && f + 1 == frames))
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
