/* The arithmetic of JUNGFRAU pixels, for both compilers.
 *
 * Every operation is f32 and rounds once, so all back ends give the same bits. Conversion has a pixel in
 * each lane. */
#pragma once

#include "kernels/jungfrau/jungfrau.h"
#include "kernels/simd.h"

/* A raw word is a two-bit code (0 for stage G0, 1 for G1, 3 for G2) above a 14-bit reading. */
enum {
	WORD_ADC = 0x3fff,
	WORD_CODE = 0xc000,
	WORD_CODE_1 = 0x4000,
	WORD_CODE_2 = 0x8000,
	WORD_SATURATED = 0xc000,
	WORD_LOST = 0xffff, /* the receiver's filler for a lost packet */
};

enum { STAGES = 3 };

/* The table has a row of pedestals for each stage, then a row of scales for each. A masked pixel has NaN
 * for its scales. */
enum { TABLE_PEDESTAL = 0, TABLE_SCALE = STAGES, TABLE_ROWS = 2 * STAGES };

/* The NaN that a GPU's arithmetic produces, and the only one that these kernels write. */
enum { NO_VALUE_BITS = 0x7fffffff };

enum output { OUTPUT_F32, OUTPUT_I16, OUTPUT_I32 };

KERNEL_INLINE size_t output_size(enum output type)
{
	return type == OUTPUT_I16 ? sizeof(int16_t) : sizeof(int32_t);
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
		column[TABLE_SCALE + s] = per_kev / (float)gain[s * pixels + i];
	}
	for (int r = 0; r < TABLE_ROWS; r++)
		good = good && isfinite(column[r]);

	const uint32_t no_value_bits = NO_VALUE_BITS;
	float no_value;
	memcpy(&no_value, &no_value_bits, sizeof no_value);
	for (int r = 0; r < TABLE_ROWS; r++)
		table[r * pixels + i] = good ? column[r] : r < TABLE_SCALE ? 0.0F : no_value;
}

/* ---- from words to values ---- */

struct pixels {
	simd_i32 word;
	simd_f32 row[TABLE_ROWS];
	bool all_g0; /* the caller has seen that every code is 0, and need load only the rows of G0 */
};

/* Code 2 counts as G2. */
KERNEL_INLINE simd_f32 of_own_stage(const struct pixels *pixels, int first_row)
{
	const simd_f32 *stage = &pixels->row[first_row];
	if (pixels->all_g0)
		return stage[0];
	simd_f32 switched = simd_select_f32(pixels->word >= WORD_CODE_2, stage[2], stage[1]);
	return simd_select_f32(pixels->word >= WORD_CODE_1, switched, stage[0]);
}

/* In keV or photons, as the table was prepared; NaN for a masked pixel. */
KERNEL_INLINE simd_f32 pixel_value(const struct pixels *pixels)
{
	simd_f32 adc = simd_to_f32(pixels->all_g0 ? pixels->word : pixels->word & WORD_ADC);
	return (adc - of_own_stage(pixels, TABLE_PEDESTAL)) * of_own_stage(pixels, TABLE_SCALE);
}

/* G1 counts downwards, and should have switched to G2 before it reached 0. */
KERNEL_INLINE simd_i32 word_invalid(simd_i32 word)
{
	return ((word & WORD_CODE) == WORD_CODE_2) | (word == WORD_LOST) | (word == WORD_CODE_1);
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

KERNEL_INLINE simd_i32 convert_pixels(const struct pixels *pixels, enum output type, bool plain)
{
	simd_f32 value = pixel_value(pixels);
	if (plain)
		return output_of(simd_select_f32(simd_is_nan(value), simd_all_f32(0), value), type);
	if (pixels->all_g0)
		return output_of(value, type);

	simd_i32 saturated = type == OUTPUT_F32 ? simd_bits(simd_all_f32(INFINITY)) : simd_all_i32(INT32_MAX);
	simd_i32 blank = simd_all_i32(type == OUTPUT_F32 ? NO_VALUE_BITS : INT32_MIN);
	simd_i32 out = simd_select_i32(pixels->word == WORD_SATURATED, saturated, output_of(value, type));
	return simd_select_i32(simd_is_nan(value) | word_invalid(pixels->word), blank, out);
}
