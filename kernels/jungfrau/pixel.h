/* The arithmetic of one JUNGFRAU pixel, for both compilers.
 *
 * Every operation is f32 and rounds once, so all back ends give the same bits. Conversion selects and never
 * branches, which lets the C compiler turn a loop over pixels into vector code. */
#pragma once

#include "kernels/jungfrau/jungfrau.h"

#include <math.h>
#include <string.h>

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

/* The table has a row of pedestals for each stage, then a row of scales for each. */
enum { TABLE_PEDESTAL = 0, TABLE_SCALE = STAGES, TABLE_ROWS = 2 * STAGES };

/* A pixel's column of the table. A masked pixel has NaN for its scales. */
struct pixel {
	float row[TABLE_ROWS];
};

enum output { OUTPUT_F32, OUTPUT_I16, OUTPUT_I32 };

KERNEL_INLINE size_t output_size(enum output type)
{
	return type == OUTPUT_I16 ? sizeof(int16_t) : sizeof(int32_t);
}

/* The NaN that a GPU's arithmetic produces, and the only one that these kernels write. */
KERNEL_INLINE float no_value(void)
{
	uint32_t bits = 0x7fffffff;
	float value;
	memcpy(&value, &bits, sizeof value);
	return value;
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
	struct pixel pixel;
	for (int s = 0; s < STAGES; s++) {
		pixel.row[TABLE_PEDESTAL + s] = pedestal[s * pixels + i];
		pixel.row[TABLE_SCALE + s] = per_kev / (float)gain[s * pixels + i];
	}
	for (int r = 0; r < TABLE_ROWS; r++)
		good = good && isfinite(pixel.row[r]);
	for (int r = 0; r < TABLE_ROWS; r++)
		table[r * pixels + i] = good ? pixel.row[r] : r < TABLE_SCALE ? 0.0F : no_value();
}

/* ---- from a word to a value ---- */

/* Code 2 counts as G2. */
KERNEL_INLINE float of_stage(uint32_t word, float g0, float g1, float g2)
{
	float switched = word >= WORD_CODE_2 ? g2 : g1;
	return word >= WORD_CODE_1 ? switched : g0;
}

/* In keV or photons, as the table was prepared; NaN for a masked pixel. */
KERNEL_INLINE float word_value(uint32_t word, const struct pixel *pixel)
{
	const float *p = &pixel->row[TABLE_PEDESTAL];
	const float *k = &pixel->row[TABLE_SCALE];
	float adc = (float)(int32_t)(word & WORD_ADC);
	return (adc - of_stage(word, p[0], p[1], p[2])) * of_stage(word, k[0], k[1], k[2]);
}

/* G1 counts downwards, and should have switched to G2 before it reached 0. */
KERNEL_INLINE bool word_invalid(uint32_t word)
{
	return ((word & WORD_CODE) == WORD_CODE_2) | (word == WORD_LOST) | (word == WORD_CODE_1);
}

/* ---- from a value to an output element ---- */

/* To nearest with ties to even, within MIN+1..MAX-1. Floats from 2^23 up have no fraction, so adding such
 * a number rounds. Unlike rintf(), that is vector code on every processor. */
KERNEL_INLINE int32_t rounded_i16(float value)
{
	const float no_fraction = 0x1.8p23F;
	value = value > INT16_MIN + 1 ? value : INT16_MIN + 1;
	value = value < INT16_MAX - 1 ? value : INT16_MAX - 1;
	return (int32_t)(value + no_fraction - no_fraction);
}

/* The same. No float equals either limit, so they are put in as integers. */
KERNEL_INLINE int32_t rounded_i32(float value)
{
	float size = fabsf(value);
	float no_fraction = size < 0x1p23F ? 0x1p23F : 0.0F;
	float whole = copysignf(size + no_fraction - no_fraction, value);
	int32_t limit = value > 0 ? INT32_MAX - 1 : INT32_MIN + 1;
	int32_t fitting = (int32_t)(size < 0x1p31F ? whole : 0.0F);
	return size < 0x1p31F ? fitting : limit;
}

/* Sets out[i], an element of `type`. */
KERNEL_INLINE void convert_word(void *out, uint64_t i, enum output type, uint32_t word,
				const struct pixel *pixel, bool plain)
{
	float value = word_value(word, pixel);
	bool blank = (value != value) | (!plain & word_invalid(word));
	bool saturated = !plain & (word == WORD_SATURATED);

	if (type == OUTPUT_F32) {
		float mark = plain ? 0.0F : no_value();
		value = saturated ? INFINITY : value;
		((float *)out)[i] = blank ? mark : value;
	} else if (type == OUTPUT_I16) {
		int32_t mark = plain ? 0 : INT16_MIN;
		int32_t count = rounded_i16(value);
		count = saturated ? INT16_MAX : count;
		((int16_t *)out)[i] = (int16_t)(blank ? mark : count);
	} else {
		int32_t mark = plain ? 0 : INT32_MIN;
		int32_t count = rounded_i32(value);
		count = saturated ? INT32_MAX : count;
		((int32_t *)out)[i] = blank ? mark : count;
	}
}
