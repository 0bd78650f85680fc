#include "kernels/jungfrau/cpu/cells.h"

enum { PAIR = 2 * SIMD_LANES }; /* the values in a register of i16 */

KERNEL_INLINE void round_pair(char *out, const float *values, enum output type, bool plain)
{
	simd_i32 first = output_of_marked(simd_load_f32(values), type, plain);
	simd_i32 second = output_of_marked(simd_load_f32(values + SIMD_LANES), type, plain);
	simd_store(out, type == OUTPUT_I16 ? simd_narrow(first, second) : first);
	if (type != OUTPUT_I16)
		simd_store(out + SIMD_BYTES, second);
}

/* The last pair may overlap the one before it. */
KERNEL_INLINE void round_pairs(char *out, const float *values, size_t count, enum output type, bool plain)
{
	for (size_t i = 0; i + PAIR < count; i += PAIR)
		round_pair(out + i * output_size(type), values + i, type, plain);
	round_pair(out + (count - PAIR) * output_size(type), values + count - PAIR, type, plain);
}

void round_run(void *out, const float *values, size_t count, enum output type, bool plain)
{
	if (count < PAIR)
		for (size_t i = 0; i < count; i++)
			store_output(out, i,
				     simd_first(output_of_marked(simd_all_f32(values[i]), type, plain)),
				     type);
	else if (type == OUTPUT_F32)
		round_pairs(out, values, count, OUTPUT_F32, plain);
	else if (type == OUTPUT_I16)
		round_pairs(out, values, count, OUTPUT_I16, plain);
	else
		round_pairs(out, values, count, OUTPUT_I32, plain);
}

/* Pixels that are all at the same kind of place. */
KERNEL_INLINE void expand_alike(char *out, struct expansion how, const char *pixels, size_t count,
				struct place y, struct place x)
{
	if (x.seam || y.seam)
		for (size_t i = 0; i < count; i++)
			store_output(out, i, cell_output(how, pixels + i * output_size(how.from), y, x),
				     how.to);
	else if (how.from == OUTPUT_F32)
		round_run(out, (const float *)pixels, count, how.to, how.plain);
	else
		memcpy(out, pixels, count * output_size(how.to));
}

KERNEL_INLINE void expand_cells(void *out, struct expansion how, const void *pixels, struct place y,
				int begin, int end)
{
	for (int cell = begin; cell < end;) {
		struct place x = place_of_cell(cell, MODULE_COLUMNS);
		int chip_end = (x.pixel / CHIP + 1) * CHIP;
		size_t count =
			x.seam ? 1 : least(chip_end - (chip_end < MODULE_COLUMNS) - x.pixel, end - cell);
		expand_alike((char *)out + (cell - begin) * output_size(how.to), how,
			     (const char *)pixels + x.pixel * output_size(how.from), count, y, x);
		cell += (int)count;
	}
}

void expand_run(void *out, struct expansion how, const void *pixels, struct place y, int begin, int end)
{
	/* Nearly all rows are like this, and their seams are then a few instructions each. */
	if (y.seam || how.gaps != GAPS_SPLIT)
		expand_cells(out, how, pixels, y, begin, end);
	else
		expand_cells(out, (struct expansion){ how.from, how.to, GAPS_SPLIT, how.plain }, pixels,
			     (struct place){ .pixel = y.pixel }, begin, end);
}

void stream_bytes(void *to, const void *from, size_t size)
{
	size_t at = least(-(uintptr_t)to % SIMD_CACHE_LINE, size);
	memcpy(to, from, at);
	for (size_t lines_end = size - (size - at) % SIMD_CACHE_LINE; at < lines_end; at += SIMD_BYTES)
		simd_stream((char *)to + at, simd_load_i32((const char *)from + at));
	memcpy((char *)to + at, (const char *)from + at, size - at);
}
