/* The arithmetic of calibration from dark frames, for both compilers. */
#pragma once

#include "kernels/jungfrau/jungfrau.h"

#include <math.h>

/* `sums` has two rows for each stage: the count of words above the sum of their readings, and flags above
 * the sum of their squares. */
enum { SUMS_COUNT_SHIFT = 39, SUMS_WRONG_CODE_BIT = 62, SUMS_HAS_FRAMES_BIT = 63 };

enum { STAGE_SKIPPED = STAGES }; /* a frame's stage is also the result that counts it */

enum { MASK_USER = 1 << 0, MASK_NOISY = 1 << 13 };
enum { MASK_WRONG_CODE_BIT = 1, MASK_WRONG_CODE_HG0_BIT = 5, MASK_STUCK_BIT = 9 }; /* plus the stage's code */

KERNEL_INLINE unsigned code_of_stage(unsigned stage)
{
	return stage == 2 ? 3 : stage;
}

/* The workspace has each frame's count of words of each code, without the lost ones. */
KERNEL_INLINE uint64_t *votes_of(const struct kernel_call *call, uint64_t frame)
{
	return (uint64_t *)call->workspace + frame * CODES;
}

KERNEL_INLINE unsigned stage_of_dark(const struct kernel_call *call, uint64_t frame)
{
	const volatile uint8_t *stages = (const uint8_t *)call->args[DARKS_STAGES].data;
	if (stages) {
		unsigned named = stages[frame];
		return named < STAGES ? named : STAGE_SKIPPED;
	}
	const uint64_t *votes = votes_of(call, frame);
	uint64_t half = (votes[0] + votes[1] + votes[2] + votes[3]) / 2;
	unsigned stage = 0;
	while (stage < STAGES && votes[code_of_stage(stage)] <= half)
		stage++;
	return stage;
}

/* Adds to a pixel's sums what one or more frames of a stage held. */
KERNEL_INLINE void add_to_sums(uint64_t *readings, uint64_t *squares, uint64_t count, uint64_t reading_sum,
			       uint64_t square_sum, bool wrong_code)
{
	*readings += (count << SUMS_COUNT_SHIFT) + reading_sum;
	*squares = (*squares + square_sum) | (uint64_t)wrong_code << SUMS_WRONG_CODE_BIT |
		   UINT64_C(1) << SUMS_HAS_FRAMES_BIT;
}

/* Returns whether the pixel is masked. */
KERNEL_INLINE bool calibrate_pixel(const struct kernel_call *call, uint64_t i)
{
	const uint64_t *sums = (const uint64_t *)call->args[CALIBRATE_SUMS].data;
	const uint8_t *user_mask = (const uint8_t *)call->args[CALIBRATE_USER_MASK].data;
	double *means = (double *)call->args[CALIBRATE_MEAN].data;
	double *rmses = (double *)call->args[CALIBRATE_RMS].data;
	double max_rms = call->args[CALIBRATE_MAX_RMS].real > 0 ? call->args[CALIBRATE_MAX_RMS].real : 100;
	unsigned wrong_code_bit =
		call->args[CALIBRATE_HG0].integer ? MASK_WRONG_CODE_HG0_BIT : MASK_WRONG_CODE_BIT;
	uint64_t pixels = call->dims[JUNGFRAU_PIXELS];

	uint32_t mask = user_mask && user_mask[i] ? MASK_USER : 0;
	for (unsigned s = 0; s < STAGES; s++) {
		uint64_t readings = sums[2 * s * pixels + i], squares = sums[(2 * s + 1) * pixels + i];
		uint64_t count = readings >> SUMS_COUNT_SHIFT;
		uint64_t reading_sum = readings % (UINT64_C(1) << SUMS_COUNT_SHIFT);
		uint64_t square_sum = squares % (UINT64_C(1) << SUMS_WRONG_CODE_BIT);
		uint64_t spread = count * square_sum - reading_sum * reading_sum;
		double rms = count ? sqrt((double)spread) / (double)count : 0;
		means[s * pixels + i] = count ? (double)reading_sum / (double)count : 0;
		rmses[s * pixels + i] = rms;
		if (squares >> SUMS_WRONG_CODE_BIT & 1)
			mask |= 1U << (wrong_code_bit + code_of_stage(s));
		if (squares >> SUMS_HAS_FRAMES_BIT && rms == 0)
			mask |= 1U << (MASK_STUCK_BIT + code_of_stage(s));
		if (s == 0 && rms > max_rms)
			mask |= MASK_NOISY;
	}
	((uint32_t *)call->args[CALIBRATE_MASK].data)[i] = mask;
	return mask != 0;
}
