/* The canvas is painted in patches that stay in the cache, and each patch is then turned into place. */
#include "kernels/jungfrau/cpu/cells.h"

#include <stdalign.h>

enum {
	PATCH_CELLS = 1 << 14,
	TURNED_ROWS = 64, /* of a patch whose columns become rows of the image: some cache lines of each */
	TURNED_COLUMNS = 224, /* with a power of two, a column would fall into few sets of the cache */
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
		expand_run(patch->cells + (row * patch->columns + begin) * output_size(job->how.to), job->how,
			   module_row(job, patch->frame, module, y.pixel), y, (int)(begin - left),
			   (int)(end - left));
	}
}

KERNEL_INLINE void gather(char *to, const char *from, int64_t step, int64_t count, size_t size)
{
	for (int64_t i = 0; i < count; i++)
		memcpy(to + i * size, from + i * step * (int64_t)size, size);
}

/* Writes the patch as pieces of the image's rows. `along` is the way through the image from one cell of such
 * a piece to the next, 1 or -1, and `step` the way through the patch. */
KERNEL_INLINE void turn_patch(const struct assembly *job, const struct patch *patch, char *image,
			      bool sideways, size_t size)
{
	alignas(SIMD_CACHE_LINE) char piece[PATCH_CELLS * sizeof(float)];
	int64_t pieces = sideways ? patch->columns : patch->rows,
		count = sideways ? patch->rows : patch->columns;
	int64_t along = sideways ? job->down : job->right, step = sideways ? patch->columns : 1;
	for (int64_t i = 0; i < pieces; i++) {
		int64_t y = sideways ? 0 : i, x = sideways ? i : 0, back = along < 0 ? count - 1 : 0;
		int64_t at =
			job->first + (patch->top + y) * job->down + (patch->left + x) * job->right - back;
		const char *from = patch->cells + (y * patch->columns + x + back * step) * size;
		if (sideways) {
			gather(image + at * size, from, along * step, count, size);
		} else if (along < 0) {
			gather(piece, from, -1, count, size);
			stream_bytes(image + at * size, piece, count * size);
		} else {
			stream_bytes(image + at * size, from, count * size);
		}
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
		char *out = call->args[ASSEMBLE_OUT].data;
		turn_patch(&job, &patch, out + patch.frame * job.height * job.width * output_size(type),
			   sideways, output_size(type));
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
