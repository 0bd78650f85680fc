/* The arithmetic of JUNGFRAU pixels, for both compilers.
 *
 * Every operation is f32 and rounds once, so all back ends give the same bits. Conversion has a pixel in
 * each lane. */
#pragma once

#include "kernels/jungfrau/jungfrau.h"
#include "kernels/simd.h"

/* The table has a row of pedestals for each stage, then a row of scales for each. A masked pixel has NaN
 * for its scales, and the others have NaN for the pedestal of a stage without darks. */
enum { TABLE_PEDESTAL = 0, TABLE_SCALE = STAGES, TABLE_ROWS = 2 * STAGES };

/* The NaN that a GPU's arithmetic produces, and the only one that these kernels write. */
enum { NO_VALUE_BITS = 0x7fffffff };

enum output { OUTPUT_F32, OUTPUT_I16, OUTPUT_I32 };

KERNEL_INLINE size_t output_size(enum output type)
{
	return type == OUTPUT_I16 ? sizeof(int16_t) : sizeof(int32_t);
}

KERNEL_INLINE float float_of_bits(uint32_t bits)
{
	float value;
	memcpy(&value, &bits, sizeof value);
	return value;
}

KERNEL_INLINE uint32_t bits_of_float(float value)
{
	uint32_t bits;
	memcpy(&bits, &value, sizeof bits);
	return bits;
}

KERNEL_INLINE uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/* ---- preparing the table ---- */

KERNEL_INLINE void prepare_pixel(const struct kernel_call *call, uint64_t i)
{
	const float *pedestal = (const float *)call->args[PREPARE_PEDESTAL].data;
	const double *gain = (const double *)call->args[PREPARE_GAIN].data;
	const uint8_t *mask = (const uint8_t *)call->args[PREPARE_MASK].data;
	float *table = (float *)call->args[PREPARE_TABLE].data;
	double photon_energy = call->args[PREPARE_PHOTON_ENERGY].real;
	uint64_t pixels = call->dims[JUNGFRAU_PIXELS];

	float per_kev = photon_energy > 0 ? (float)(1 / photon_energy) : 1.0F;
	bool good = !mask || !mask[i];
	float column[TABLE_ROWS];
	for (int s = 0; s < STAGES; s++) {
		column[TABLE_PEDESTAL + s] = pedestal[s * pixels + i];
		column[TABLE_SCALE + s] = gain ? per_kev / (float)gain[s * pixels + i] : per_kev;
	}
	for (int r = 0; r < TABLE_ROWS; r++)
		good = good && isfinite(column[r]);
	for (int s = 1; s < STAGES; s++)
		if (call->args[PREPARE_LACKING].integer >> s & 1)
			column[TABLE_PEDESTAL + s] = float_of_bits(NO_VALUE_BITS);
	for (int r = 0; r < TABLE_ROWS; r++)
		table[r * pixels + i] = good              ? column[r]
					: r < TABLE_SCALE ? 0.0F
							  : float_of_bits(NO_VALUE_BITS);
}

/* ---- what a job asks for ---- */

/* A job's arrays and settings, or those of its part from some pixel and frame on. */
struct conversion {
	const float *table;
	const uint16_t *raw;
	uint32_t *track;
	const float *rms;
	int64_t *statistics;
	uint8_t *stages;
	uint64_t pixels; /* in a whole frame, and so in a row of the table */
	bool plain;
	int32_t saturated;
	float sigmas, weight;
};

/* What clusters have in common with the other kernels. */
KERNEL_INLINE struct conversion tracking_of(const struct kernel_call *call, uint64_t pixels,
					    float default_sigmas, int64_t default_window)
{
	int64_t saturated = call->args[CONVERT_SATURATED].integer,
		window = call->args[CONVERT_WINDOW].integer;
	double sigmas = call->args[CONVERT_SIGMAS].real;
	struct conversion job = { 0 };
	job.table = (const float *)call->args[CONVERT_TABLE].data;
	job.raw = (const uint16_t *)call->args[CONVERT_RAW].data;
	job.track = (uint32_t *)call->args[CONVERT_TRACK].data;
	job.rms = (const float *)call->args[CONVERT_RMS].data;
	job.pixels = pixels;
	job.saturated = saturated ? (int32_t)saturated : WORD_SATURATED;
	job.sigmas = sigmas > 0 ? (float)sigmas : default_sigmas;
	job.weight = (float)(1 / (double)(window ? window : default_window));
	return job;
}

KERNEL_INLINE struct conversion conversion_of(const struct kernel_call *call, uint64_t pixels)
{
	struct conversion job = tracking_of(call, pixels, 2, 100);
	job.statistics = (int64_t *)call->args[CONVERT_STATISTICS].data;
	job.stages = (uint8_t *)call->args[CONVERT_STAGES].data;
	job.plain = call->args[CONVERT_PLAIN].integer != 0;
	return job;
}

/* Whether it asks for nothing but `out`. */
KERNEL_INLINE bool is_bare(const struct conversion *job)
{
	return !job->track && !job->statistics && !job->stages;
}

/* Words up to this one are in G0 and have no special meaning. */
KERNEL_INLINE uint16_t last_ordinary_word(const struct conversion *job)
{
	return job->saturated == WORD_ADC ? WORD_ADC - 1 : WORD_ADC;
}

/* ---- from words to values ---- */

/* What the caller has seen of all the words. Ordinary ones need only the rows of G0. */
enum words { WORDS_ANY, WORDS_NOT_SPECIAL, WORDS_ORDINARY };

struct pixels {
	simd_i32 word;
	simd_f32 row[TABLE_ROWS];
	enum words words;
};

KERNEL_INLINE simd_f32 pixel_reading(const struct pixels *pixels)
{
	return simd_to_f32(pixels->words == WORDS_ORDINARY ? pixels->word : pixels->word & WORD_ADC);
}

/* Code 2 counts as G2. */
KERNEL_INLINE simd_f32 of_own_stage(const struct pixels *pixels, int first_row)
{
	const simd_f32 *stage = &pixels->row[first_row];
	if (pixels->words == WORDS_ORDINARY)
		return stage[0];
	simd_f32 switched = simd_select_f32(pixels->word > WORD_CODE_2 - 1, stage[2], stage[1]);
	return simd_select_f32(pixels->word > WORD_ADC, switched, stage[0]);
}

/* In keV or photons, as the table was prepared; NaN for a masked pixel or a stage without a pedestal. */
KERNEL_INLINE simd_f32 pixel_value(const struct pixels *pixels)
{
	return (pixel_reading(pixels) - of_own_stage(pixels, TABLE_PEDESTAL)) *
	       of_own_stage(pixels, TABLE_SCALE);
}

/* Unless the gain is fixed, G1 should have switched to G2 before it counted down to 0. */
KERNEL_INLINE simd_i32 word_invalid(simd_i32 word, int32_t saturated)
{
	int32_t end_of_g1 = saturated == WORD_CODE_1 ? WORD_LOST : WORD_CODE_1;
	return ((word & WORD_CODE) == WORD_CODE_2) | (word == WORD_LOST) | (word == end_of_g1);
}

/* ---- drift ---- */

/* `track` is the exclusive or of the table's bits and the tracked pedestal's, so no rounding comes between
 * one job and the next. */
KERNEL_INLINE simd_f32 tracked_pedestal(simd_f32 start, simd_i32 track)
{
	return simd_from_bits(simd_bits(start) ^ track);
}

KERNEL_INLINE simd_i32 track_of(simd_f32 start, simd_f32 pedestal)
{
	return simd_bits(start) ^ simd_bits(pedestal);
}

/* `distance` is from the pedestal to the reading. Nothing moves where `scale` is NaN, nor to NaN, which only
 * a garbage state leads to and whose bits would differ between back ends. */
KERNEL_INLINE void move_pedestal(struct pixels *pixels, simd_i32 dark, simd_f32 distance, simd_f32 scale,
				 float weight)
{
	simd_f32 pedestal = pixels->row[TABLE_PEDESTAL], moved = pedestal + distance * weight;
	pixels->row[TABLE_PEDESTAL] =
		simd_select_f32(dark & simd_both_numbers(scale, moved), moved, pedestal);
}

KERNEL_INLINE simd_f32 g0_distance(const struct pixels *pixels)
{
	return pixel_reading(pixels) - pixels->row[TABLE_PEDESTAL];
}

KERNEL_INLINE simd_i32 only_in_g0(const struct pixels *pixels, simd_i32 mask)
{
	return pixels->words == WORDS_ORDINARY ? mask : simd_and_not(mask, pixels->word > WORD_ADC);
}

KERNEL_INLINE void follow_drift(struct pixels *pixels, simd_f32 rms, const struct conversion *job)
{
	simd_f32 distance = g0_distance(pixels);
	move_pedestal(pixels, only_in_g0(pixels, simd_abs(distance) < job->sigmas * rms), distance,
		      pixels->row[TABLE_SCALE], job->weight);
}

KERNEL_INLINE void drift_pixel(const struct kernel_call *call, uint64_t i)
{
	float start = ((const float *)call->args[DRIFT_TABLE].data)[i];
	uint32_t track = ((const uint32_t *)call->args[DRIFT_TRACK].data)[i];
	float drift = float_of_bits(bits_of_float(start) ^ track) - start;
	((uint32_t *)call->args[DRIFT_OUT].data)[i] = isnan(drift) ? NO_VALUE_BITS : bits_of_float(drift);
}

/* ---- from values to output ---- */

/* An integer, or the bits of a float. Numbers stay within MIN+1..MAX-1 of an integer type, and NaN gives
 * INT32_MIN, which is that type's MIN once it is narrowed. */
KERNEL_INLINE simd_i32 output_of(simd_f32 value, enum output type)
{
	if (type == OUTPUT_F32)
		return simd_select_i32(simd_is_nan(value), simd_all_i32(NO_VALUE_BITS), simd_bits(value));
	if (type == OUTPUT_I16)
		return simd_round(simd_clamp(value, INT16_MIN + 1, INT16_MAX - 1));
	/* No float equals either limit. */
	simd_i32 count = simd_select_i32(value >= 0x1p31F, simd_all_i32(INT32_MAX - 1), simd_round(value));
	return simd_select_i32(value <= -0x1p31F, simd_all_i32(INT32_MIN + 1), count);
}

KERNEL_INLINE simd_i32 saturated_output(enum output type)
{
	return type == OUTPUT_F32 ? simd_bits(simd_all_f32(INFINITY)) : simd_all_i32(INT32_MAX);
}

/* What a masked pixel and an empty cell hold. */
KERNEL_INLINE int32_t blank_output(enum output type, bool plain)
{
	return plain ? 0 : type == OUTPUT_F32 ? NO_VALUE_BITS : INT32_MIN;
}

KERNEL_INLINE simd_i32 pixel_output(const struct pixels *pixels, simd_f32 value, const struct conversion *job,
				    enum output type)
{
	if (job->plain)
		return output_of(simd_keep(simd_is_number(value), value), type);
	if (pixels->words != WORDS_ANY)
		return output_of(value, type);
	simd_i32 out = simd_select_i32(pixels->word == job->saturated, saturated_output(type),
				       output_of(value, type));
	return simd_select_i32(simd_is_nan(value) | word_invalid(pixels->word, job->saturated),
			       simd_all_i32(blank_output(type, false)), out);
}

/* For sums and other values that went through f32, where the marks are NaN and +inf. */
KERNEL_INLINE simd_i32 output_of_marked(simd_f32 value, enum output type, bool plain)
{
	simd_i32 out = output_of(value, type);
	return plain || type == OUTPUT_F32 ? out
					   : simd_select_i32(value == INFINITY, saturated_output(type), out);
}

/* Adding the first value to this leaves it as it is, even if it is -0. */
#define EMPTY_SUM (-0.0F)

/* ---- statistics and the map of stages ---- */

enum { MAP_INVALID = STAGES, MAP_MASKED };

KERNEL_INLINE simd_i32 pixel_stage(const struct pixels *pixels, simd_f32 value, int32_t saturated)
{
	simd_i32 stage = simd_all_i32(0);
	if (pixels->words != WORDS_ORDINARY)
		stage = (pixels->word >> WORD_CODE_SHIFT) - (pixels->word >> (WORD_CODE_SHIFT + 1));
	if (pixels->words == WORDS_ANY)
		stage = simd_select_i32(word_invalid(pixels->word, saturated), simd_all_i32(MAP_INVALID),
					stage);
	stage = simd_select_i32(simd_is_nan(value), simd_all_i32(MAP_MASKED), stage);
	if (pixels->words == WORDS_ORDINARY)
		return stage;
	simd_i32 uncalibrated = (pixels->word > WORD_ADC) & simd_is_nan(of_own_stage(pixels, TABLE_PEDESTAL));
	return simd_select_i32(uncalibrated, simd_all_i32(MAP_INVALID), stage);
}

enum {
	STATISTIC_G1,
	STATISTIC_G2,
	STATISTIC_SATURATED,
	STATISTIC_INVALID,
	STATISTIC_TOTAL,
	STATISTIC_LARGEST,
	STATISTICS,
};

/* Each lane's statistics over fewer than 32,768 words. */
struct tally {
	simd_i32 counts[STATISTIC_TOTAL];
	simd_i32 low, high; /* the total, in halves of 16 bits so that it cannot overflow */
	simd_f32 largest;
};

KERNEL_INLINE struct tally empty_tally(void)
{
	struct tally tally = { 0 };
	tally.largest = simd_all_f32(-INFINITY);
	return tally;
}

KERNEL_INLINE void tally_pixels(struct tally *tally, const struct pixels *pixels, simd_f32 value,
				int32_t saturated)
{
	simd_i32 stage = pixel_stage(pixels, value, saturated);
	if (pixels->words != WORDS_ORDINARY) {
		tally->counts[STATISTIC_G1] += (stage == 1) & 1;
		tally->counts[STATISTIC_G2] += (stage == 2) & 1;
		tally->counts[STATISTIC_INVALID] += (stage == MAP_INVALID) & 1;
	}
	if (pixels->words == WORDS_ANY) {
		simd_i32 is_saturated = (pixels->word == saturated) & simd_is_number(value);
		tally->counts[STATISTIC_SATURATED] += is_saturated & 1;
		value = simd_select_f32(is_saturated | (stage == MAP_INVALID), simd_all_f32(NAN), value);
	}
	simd_i32 rounded = output_of(simd_keep(simd_is_number(value), value), OUTPUT_I32);
	tally->low += rounded & 0xffff;
	tally->high += rounded >> 16;
	tally->largest = simd_max(value, tally->largest);
}

KERNEL_INLINE void clear_statistics(int64_t *statistics, uint64_t frame)
{
	for (int i = 0; i < STATISTICS; i++)
		statistics[frame * STATISTICS + i] = i == STATISTIC_LARGEST ? bits_of_float(-INFINITY) : 0;
}

/* Which of -0 and +0 is the larger must not depend on the order in which they were met. */
KERNEL_INLINE float without_negative_zero(float value)
{
	return value + 0.0F;
}
