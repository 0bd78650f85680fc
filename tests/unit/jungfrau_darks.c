/* Calibration from dark frames. */
#include "tests/unit/jungfrau_model.h"

static const unsigned codes[] = { 0, 1, 3, 2 }; /* of each stage, and of a frame that is skipped */

struct darks {
	size_t frames, pixels;
	uint16_t *raw;
	uint8_t *stages; /* the truth */
};

/* Some pixels are stuck, noisy, at the end of the range or always lost. Fewer than half of a frame's words
 * have a wrong code. */
static struct darks random_darks(size_t frames, size_t pixels, unsigned stages)
{
	struct darks darks = { frames, pixels, zeros(frames * pixels, sizeof(uint16_t)), zeros(frames, 1) };
	for (size_t f = 0; f < frames; f++) {
		darks.stages[f] = rig_random(stages);
		for (size_t i = 0; i < pixels; i++) {
			static const unsigned spreads[] = { 1, 1000, 2, 40, 40, 40, 40 };
			unsigned reading = 0x3ffe - rig_random(spreads[i % COUNT(spreads)]) +
					   (i == 150 && darks.stages[f] < 2);
			unsigned code =
				i % 4 == 3 && rig_random(300) == 0 ? rig_random(4) : codes[darks.stages[f]];
			bool lost = i == 5 || (i % 2 && rig_random(300) == 0);
			darks.raw[f * pixels + i] = lost ? 0xffff : code << 14 | reading;
		}
	}
	return darks;
}

/* Returns the stage's bits of the mask. */
static uint32_t check_stage(const struct darks *darks, const struct kernel_call *call, size_t i,
			    unsigned stage)
{
	uint64_t frames = 0, n = 0, s1 = 0, s2 = 0;
	uint32_t mask = 0;
	for (size_t f = 0; f < darks->frames; f++) {
		uint64_t word = darks->raw[f * darks->pixels + i], reading = word % 16384;
		frames += darks->stages[f] == stage;
		if (darks->stages[f] != stage || word == 0xffff)
			continue;
		n++;
		s1 += reading;
		s2 += reading * reading;
		if (word >> 14 != codes[stage])
			mask |= (call->args[CALIBRATE_HG0].integer ? 32 : 2) << codes[stage];
	}
	double mean = n ? (double)s1 / (double)n : 0,
	       rms = n ? sqrt((double)(n * s2 - s1 * s1)) / (double)n : 0;
	double limit = call->args[CALIBRATE_MAX_RMS].real == 0 ? 100 : call->args[CALIBRATE_MAX_RMS].real;
	if (((double *)call->args[CALIBRATE_MEAN].data)[stage * darks->pixels + i] != mean ||
	    ((double *)call->args[CALIBRATE_RMS].data)[stage * darks->pixels + i] != rms)
		cr_assert_fail("pixel %zu of %zu has the wrong mean or rms in G%u", i, darks->pixels, stage);
	return mask | (frames && rms == 0 ? 512 << codes[stage] : 0) | (stage == 0 && rms > limit ? 8192 : 0);
}

static void check_calibration(const struct darks *darks, bool name_stages)
{
	struct kernel_call call = { .args = { [DARKS_RAW].data = darks->raw,
					      [DARKS_SUMS].data = zeros(6 * darks->pixels, sizeof(uint64_t)),
					      [DARKS_STAGES].data = name_stages ? darks->stages : NULL },
				    .dims = { darks->pixels, darks->frames } };
	call = trial("jungfrau.darks", call, NULL, F32);
	uint64_t frames[4] = { 0 }, masked = 0;
	for (size_t f = 0; f < darks->frames; f++)
		frames[darks->stages[f] < 3 ? darks->stages[f] : 3]++;
	cr_assert_arr_eq(call.results, frames, sizeof frames);

	uint8_t *user_mask = rig_random(2) ? random_detector(0, darks->pixels, 1).mask : NULL;
	call = (struct kernel_call){ .args = { [CALIBRATE_SUMS] = call.args[DARKS_SUMS],
					       [CALIBRATE_USER_MASK].data = user_mask,
					       [CALIBRATE_MAX_RMS].real = rig_random(2) ? 0 : 11.5,
					       [CALIBRATE_HG0].integer = (int64_t)rig_random(2) },
				     .dims = { darks->pixels } };
	call = trial("jungfrau.calibrate", call, NULL, F32);
	for (size_t i = 0; i < darks->pixels; i++) {
		uint32_t got = ((uint32_t *)call.args[CALIBRATE_MASK].data)[i],
			 mask = user_mask && user_mask[i];
		for (unsigned stage = 0; stage < 3; stage++)
			mask |= check_stage(darks, &call, i, stage);
		if (got != mask)
			cr_assert_fail("pixel %zu of %zu has mask %u, not %u", i, darks->pixels, got, mask);
		masked += mask != 0;
	}
	cr_assert_eq(call.results[0], masked);
}

JungfrauTest(darks, give_mean_rms_and_mask_at_any_size)
{
	static const size_t sizes[][2] = { { 1, 1 },    { 0, 40 },    { 90, 31 },
					   { 70, 333 }, { 40, 8209 }, { 5, 40001 } };
	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		struct darks darks = random_darks(sizes[i / 2][0], sizes[i / 2][1], 1 + (i + 3) % 4);
		check_calibration(&darks, i % 2);
	}
}

JungfrauTest(darks, have_the_stage_of_more_than_half_of_the_words_that_arrived)
{
	uint16_t raw[][4] = { { 0x4001, 0x4002, 0x4003, 4 },
			      { 0x4001, 0x4002, 3, 4 },
			      { 0xffff, 0xffff, 0xffff, 4 },
			      { 0xffff, 0xffff, 0xffff, 0xffff },
			      { 0xc001, 0xffff, 0xc003, 4 } };
	uint8_t stages[] = { 1, 3, 0, 3, 2 };
	check_calibration(&(struct darks){ COUNT(raw), 4, raw[0], stages }, false);
	memcpy(stages, (uint8_t[]){ 0, 2, 255, 1, 4 }, sizeof stages);
	check_calibration(&(struct darks){ COUNT(raw), 4, raw[0], stages }, true);
}

JungfrauTest(darks, are_exact_at_the_most_frames)
{
	enum { FRAMES = 262144 };
	struct darks darks = { FRAMES, 2, zeros(2 * FRAMES, sizeof(uint16_t)), zeros(FRAMES, 1) };
	for (size_t i = 0; i < 2 * FRAMES; i++)
		darks.raw[i] = i % 4 ? 0x3fff : 0;
	check_calibration(&darks, true);
}
