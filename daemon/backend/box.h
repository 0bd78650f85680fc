/* The bytes that a strided copy or a fill visits: equal runs, at the points of a grid of up to five axes.
 * Both compilers read this header. */
#pragma once

#include "kernels/kernel.h"

enum { BOX_MAX_RANK = 5 };

struct box_axis {
	uint64_t extent;               /* at least 2 */
	uint64_t to_pitch, from_pitch; /* bytes; from_pitch may be 0, and is for a fill */
};

/* Axes that continue one another are already merged, so a contiguous copy has rank 0. They are sorted
 * by falling to_pitch, and no byte is written twice. */
struct box {
	uint64_t run; /* contiguous bytes */
	uint32_t rank;
	struct box_axis axes[BOX_MAX_RANK];
};

struct box_offsets {
	uint64_t to, from;
};

/* Where the point numbered `index` of the first `rank` axes lies, counting along the last one first. */
KERNEL_INLINE struct box_offsets box_locate(const struct box *box, uint32_t rank, uint64_t index)
{
	struct box_offsets at = { 0, 0 };
	for (uint32_t axis = rank; axis-- > 0;) {
		uint64_t step = axis ? index % box->axes[axis].extent : index;
		at.to += step * box->axes[axis].to_pitch;
		at.from += step * box->axes[axis].from_pitch;
		index = axis ? index / box->axes[axis].extent : 0;
	}
	return at;
}

/* How many points the first `rank` axes have. */
static inline uint64_t box_points(const struct box *box, uint32_t rank)
{
	uint64_t points = 1;
	for (uint32_t axis = 0; axis < rank; axis++)
		points *= box->axes[axis].extent;
	return points;
}
