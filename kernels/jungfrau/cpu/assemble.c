/* The canvas is painted in patches that stay in the cache, and each patch is then turned into place. */
#include "kernels/jungfrau/cpu/cells.h"

#include <stdalign.h>

enum {
	PATCH_CELLS = 1 << 14,
	SQUARE_BYTES = 16,
	ROWS_AHEAD = 2,
	TURNED_ROWS = 32, /* of a patch whose columns become rows of the image: a cache line or two of each */
	TURNED_COLUMNS = 504, /* with a power of two, a column would fall into few sets of the cache */
};

struct patch {
	uint64_t frame;
	int64_t top, left, rows, columns;
	char *cells;
};

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
	return value < low ? low : value > high ? high : value;
}

static void paint_module(const struct assembly *job, const struct patch *patch, uint64_t module)
{
	int64_t top = origin_of(job, module, 0) - patch->top, left = origin_of(job, module, 1) - patch->left;
	int64_t begin = clamp(left, 0, patch->columns), end = clamp(left + IMAGE_COLUMNS, 0, patch->columns);
	for (int64_t row = top > 0 ? top : 0; begin < end && row < patch->rows && row < top + IMAGE_ROWS;
	     row++) {
		struct place y = place_of_cell((int)(row - top), MODULE_ROWS);
		const char *pixels = module_row(job, patch->frame, module, y.pixel);
		size_t size = output_size(job->how.from);
		for (size_t at = (begin - left) * size; at < (end - left) * size; at += SIMD_CACHE_LINE)
			__builtin_prefetch(pixels + ROWS_AHEAD * MODULE_COLUMNS * size + at);
		expand_run(patch->cells + (row * patch->columns + begin) * output_size(job->how.to), job->how,
			   pixels, y, (int)(begin - left), (int)(end - left));
	}
}

KERNEL_INLINE void gather(char *to, const char *from, int64_t step, int64_t count, size_t size)
{
	for (int64_t i = 0; i < count; i++)
		memcpy(to + i * size, from + i * step * (int64_t)size, size);
}

typedef int16_t square_row __attribute__((vector_size(SQUARE_BYTES)));

/* The cells of one half of `a` and of `b`, in turns. */
KERNEL_INLINE square_row interleave(square_row a, square_row b, int half, size_t size)
{
#ifdef SIMD_X86
	__m128i x = (__m128i)a, y = (__m128i)b;
	if (size == sizeof(int16_t))
		return (square_row)(half ? _mm_unpackhi_epi16(x, y) : _mm_unpacklo_epi16(x, y));
	return (square_row)(half ? _mm_unpackhi_epi32(x, y) : _mm_unpacklo_epi32(x, y));
#else
	const int words = (int)(size / sizeof(int16_t));
	square_row mixed = { 0 };
	for (int i = 0; i < 8; i++)
		mixed[i] = (i / words % 2 ? b : a)[4 * half + i / words / 2 * words + i % words];
	return mixed;
#endif
}

/* Turns a square whose rows are SQUARE_BYTES long, by shuffling its rows together as often as it takes. */
KERNEL_INLINE void turn_square(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, size_t size)
{
	const int side = (int)(SQUARE_BYTES / size);
	square_row rows[SQUARE_BYTES / sizeof(int16_t)], before[SQUARE_BYTES / sizeof(int16_t)];
	for (int i = 0; i < side; i++)
		memcpy(&rows[i], from + i * from_pitch, SQUARE_BYTES);
#pragma GCC unroll 3
	for (int done = 1; done < side; done *= 2) {
		for (int i = 0; i < side; i++)
			before[i] = rows[i];
#pragma GCC unroll 8
		for (int i = 0; i < side; i++)
			rows[i] = interleave(before[i / 2], before[(side + i) / 2], i % 2, size);
	}
	for (int i = 0; i < side; i++)
		memcpy(to + i * to_pitch, &rows[i], SQUARE_BYTES);
}

/* Each column of the patch is a piece of a row of the image, in which `corner` is the patch's first cell. */
KERNEL_INLINE void write_columns(const struct assembly *job, const struct patch *patch, char *corner,
				 size_t size)
{
	const int64_t side = (int64_t)(SQUARE_BYTES / size), rows = patch->rows, columns = patch->columns;
	const int64_t back = job->down < 0 ? rows - 1 : 0, step = job->down * columns;
	const int64_t to_pitch = job->right * (int64_t)size, from_pitch = step * (int64_t)size;
	char *to = corner - back * size;
	const char *from = patch->cells + back * columns * size;
	for (int64_t x = 0; x < columns; x += side) {
		int64_t y = 0, pieces = columns - x < side ? columns - x : side;
		for (int64_t i = x + 2 * side; i < x + 3 * side; i++)
			for (size_t at = 0; at < rows * size + SIMD_CACHE_LINE; at += SIMD_CACHE_LINE)
				__builtin_prefetch(to + i * to_pitch + at, 1);
		for (; pieces == side && y + side <= rows; y += side)
			turn_square(to + x * to_pitch + y * size, to_pitch, from + y * from_pitch + x * size,
				    from_pitch, size);
		for (int64_t i = x; y < rows && i < x + pieces; i++)
			gather(to + i * to_pitch + y * size, from + y * from_pitch + i * size, step, rows - y,
			       size);
	}
}

/* And here each row is. */
KERNEL_INLINE void write_rows(const struct assembly *job, const struct patch *patch, char *corner,
			      size_t size)
{
	alignas(SIMD_CACHE_LINE) char reversed[PATCH_CELLS * sizeof(float)];
	int64_t back = job->right < 0 ? patch->columns - 1 : 0;
	for (int64_t y = 0; y < patch->rows; y++) {
		const char *from = patch->cells + y * patch->columns * size;
		if (back)
			gather(reversed, from + back * size, -1, patch->columns, size);
		stream_bytes(corner + (y * job->down - back) * (int64_t)size, back ? reversed : from,
			     patch->columns * size);
	}
}

KERNEL_INLINE void assemble(const struct kernel_call *call, struct kernel_share share, enum output type)
{
	alignas(SIMD_CACHE_LINE) char cells[PATCH_CELLS * sizeof(float)];
	struct assembly job = assembly_of(call, type);
	bool sideways = call->args[ASSEMBLE_TURNS].integer % 2;
	uint64_t columns = least(job.width, sideways ? TURNED_COLUMNS : PATCH_CELLS);
	uint64_t rows = sideways ? TURNED_ROWS : (PATCH_CELLS / 4 + columns - 1) / columns;
	uint64_t across = (job.width + columns - 1) / columns, down = (job.height + rows - 1) / rows;
	simd_i32 blank = simd_all_i32(blank_output(type, job.how.plain));
	if (type == OUTPUT_I16)
		blank = simd_narrow(blank, blank);

	struct kernel_range part = kernel_part(share, call->dims[JUNGFRAU_FRAMES] * down * across, 1);
	for (uint64_t i = part.begin; i < part.end; i++) {
		uint64_t top = i / across % down * rows, left = i % across * columns;
		struct patch patch = { i / across / down,
				       (int64_t)top,
				       (int64_t)left,
				       (int64_t)least(rows, job.height - top),
				       (int64_t)least(columns, job.width - left),
				       cells };
		for (size_t at = 0; at < patch.rows * patch.columns * output_size(type); at += SIMD_BYTES)
			simd_store(cells + at, blank);
		for (uint64_t module = 0; module < job.modules; module++)
			paint_module(&job, &patch, module);
		int64_t corner = (int64_t)(patch.frame * job.height * job.width) + job.first +
				 patch.top * job.down + patch.left * job.right;
		char *out = (char *)call->args[ASSEMBLE_OUT].data + corner * output_size(type);
		if (sideways)
			write_columns(&job, &patch, out, output_size(type));
		else
			write_rows(&job, &patch, out, output_size(type));
	}
	simd_stream_fence();
}

void KERNEL_CPU(jungfrau_assemble_f32)(const struct kernel_call *call, struct kernel_share share)
{
	assemble(call, share, OUTPUT_F32);
}

void KERNEL_CPU(jungfrau_assemble_i16)(const struct kernel_call *call, struct kernel_share share)
{
	assemble(call, share, OUTPUT_I16);
}

void KERNEL_CPU(jungfrau_assemble_i32)(const struct kernel_call *call, struct kernel_share share)
{
	assemble(call, share, OUTPUT_I32);
}
