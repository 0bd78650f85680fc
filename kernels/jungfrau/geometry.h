/* From a module's pixels to the cells of its true-to-scale image, for both compilers. */
#pragma once

#include "kernels/jungfrau/pixel.h"

enum {
	CHIP = 256, /* pixels along each side */
	GAP = 2,    /* cells between chips */
	IMAGE_ROWS = MODULE_ROWS + GAP * (MODULE_ROWS / CHIP - 1),
	IMAGE_COLUMNS = MODULE_COLUMNS + GAP * (MODULE_COLUMNS / CHIP - 1),
	IMAGE_CELLS = IMAGE_ROWS * IMAGE_COLUMNS,
};

/* A cell's place along one axis. */
struct place {
	int pixel;   /* that it belongs to */
	int seam;    /* the way from a large pixel to its seam, 1 or -1; 0 for other pixels */
	bool in_gap; /* it is not that pixel's own cell */
};

KERNEL_INLINE int own_cell(int pixel)
{
	return pixel + pixel / CHIP * GAP;
}

KERNEL_INLINE struct place place_of_cell(int cell, int pixels)
{
	int first = (cell + GAP / 2) / (CHIP + GAP) * CHIP, last = first + CHIP - 1;
	int pixel = cell - first / CHIP * GAP;
	struct place place = { pixel, 0, pixel < first || pixel > last };
	if (pixel <= first && first > 0) {
		place.pixel = first;
		place.seam = -1;
	} else if (pixel >= last && last < pixels - 1) {
		place.pixel = last;
		place.seam = 1;
	}
	return place;
}

struct expansion {
	enum output from, to; /* equal, unless `from` is f32 */
	enum gaps gaps;
	bool plain;
};

/* Pixel b is twice as wide as its inner neighbour a, and c lies across the seam. */
KERNEL_INLINE float interpolate(double a, double b, double c, bool in_gap)
{
	double divisor = 6 * a + 3 * c;
	if (divisor == 0 || !isfinite(a) || !isfinite(b) || !isfinite(c))
		return (float)(b / 2);
	double own = b * (4 * a + c) / divisor;
	return (float)(in_gap ? b - own : own);
}

/* As from output_of(), given the address of the cell's pixel. Only interpolation looks at other pixels. */
KERNEL_INLINE int32_t cell_output(struct expansion how, const void *pixel, struct place y, struct place x)
{
	int cells = (y.seam ? 2 : 1) * (x.seam ? 2 : 1);
	if (how.gaps == GAPS_MASK ? cells > 1 : how.gaps == GAPS_KEEP && (y.in_gap || x.in_gap))
		return blank_output(how.to, how.plain);
	if (how.gaps == GAPS_KEEP)
		cells = 1;

	if (how.from != OUTPUT_F32) {
		int32_t count = how.from == OUTPUT_I16 ? *(const int16_t *)pixel : *(const int32_t *)pixel;
		int32_t max = how.from == OUTPUT_I16 ? INT16_MAX : INT32_MAX;
		return !how.plain && (count == max || count == -max - 1) ? count : count / cells;
	}
	const float *b = (const float *)pixel;
	int across = y.seam * MODULE_COLUMNS + x.seam;
	float value = how.gaps == GAPS_INTERP && cells == 2
			      ? interpolate(b[-across], *b, b[across], y.in_gap || x.in_gap)
			      : *b * (cells == 1   ? 1.0F
				      : cells == 2 ? 0.5F
						   : 0.25F);
	return simd_first(output_of_marked(simd_all_f32(value), how.to, how.plain));
}

KERNEL_INLINE void store_output(void *out, uint64_t i, int32_t output, enum output type)
{
	if (type == OUTPUT_I16)
		((int16_t *)out)[i] = (int16_t)(output < INT16_MIN   ? INT16_MIN
						: output > INT16_MAX ? INT16_MAX
								     : output);
	else
		((int32_t *)out)[i] = output;
}

/* ---- assembling ---- */

/* Modules are placed on a canvas, which is the image before it is turned. */
struct assembly {
	struct expansion how;
	const char *in;
	const uint32_t *origins;
	uint64_t modules, height, width; /* of the canvas */
	int64_t first, down,
		right; /* canvas cell (y, x) is element first + y * down + x * right of the image */
};

KERNEL_INLINE struct assembly assembly_of(const struct kernel_call *call, enum output type)
{
	const void *values = call->args[ASSEMBLE_VALUES].data;
	int64_t height = (int64_t)call->dims[ASSEMBLE_DIM_HEIGHT],
		width = (int64_t)call->dims[ASSEMBLE_DIM_WIDTH];
	int64_t turns = call->args[ASSEMBLE_TURNS].integer;
	struct assembly job = {
		{ values ? OUTPUT_F32 : type, type, (enum gaps)call->args[ASSEMBLE_GAPS].integer,
		  call->args[ASSEMBLE_PLAIN].integer != 0 },
		(const char *)(values ? values : call->args[ASSEMBLE_IN].data),
		(const uint32_t *)call->args[ASSEMBLE_ORIGINS].data,
		call->dims[JUNGFRAU_MODULES],
		(uint64_t)(turns % 2 ? width : height),
		(uint64_t)(turns % 2 ? height : width),
		turns % 2 ? (height - 1) * width : 0,
		turns % 2 ? 1 : width,
		turns % 2 ? -width : 1,
	};
	if (turns >= 2) {
		job.first = height * width - 1 - job.first;
		job.down = -job.down;
		job.right = -job.right;
	}
	return job;
}

/* Reads it once, since the client may change it between a check and a use. */
KERNEL_INLINE int64_t origin_of(const struct assembly *job, uint64_t module, int axis)
{
	return ((const volatile uint32_t *)job->origins)[2 * module + axis];
}

KERNEL_INLINE const char *module_row(const struct assembly *job, uint64_t frame, uint64_t module, int row)
{
	return job->in + ((frame * job->modules + module) * MODULE_ROWS + row) * MODULE_COLUMNS *
				 output_size(job->how.from);
}
