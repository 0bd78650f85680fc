/* The vectors that stencils compute with on the CPU, and the two places that they are read from. `real` and
 * `real_bits` are defined. */
#pragma once

#include "kernels/brick/tile.h"
#include "kernels/simd.h"

enum {
	ROW_BYTES = BRICK_TILE * sizeof(real),
	VECTOR_BYTES = SIMD_BYTES < ROW_BYTES ? SIMD_BYTES : ROW_BYTES,
	LANES = VECTOR_BYTES / sizeof(real),
	STRIP_PITCH = BRICK_TILE / LANES,
	TILE_PLANE = BRICK_TILE * BRICK_TILE,
};

typedef real lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits lane_bits __attribute__((vector_size(VECTOR_BYTES)));

KERNEL_INLINE lanes load(const real *from)
{
	lanes u;
	memcpy(&u, from, sizeof u);
	return u;
}

/* The lanes from number `first` on, of `low` followed by `high`. */
KERNEL_INLINE lanes straddle(lanes low, lanes high, int first)
{
#ifdef __clang__
	lanes picked;
	for (int i = 0; i < LANES; i++)
		picked[i] = first + i < LANES ? low[first + i] : high[first + i - LANES];
	return picked;
#else
	static const real_bits counting[] = { 0, 1, 2, 3, 4, 5, 6, 7 };
	lane_bits indices;
	memcpy(&indices, counting, sizeof indices);
	return __builtin_shuffle(low, high, indices + first);
#endif
}

KERNEL_INLINE lanes rectify(lanes u)
{
	return (lanes)((lane_bits)u & ~(u < 0));
}

KERNEL_INLINE lanes absolute(lanes u)
{
	return (lanes)((lane_bits)u & ~(lane_bits) - (lanes){ 0 });
}

/* Either a place in the window, or the first row of plane `z` in a brick that is one row-major tile. */
struct view {
	const real *window;
	bool direct;
	const real *planes[2 * BRICK_MAX_RADIUS + 1]; /* from z - radius on */
	const real *left, *right, *above, *below;     /* plane z of the neighbours */
	int x;
};
typedef const struct view *view;

/* A direct view serves stars, whose inputs are off the output on one axis only. */
KERNEL_INLINE lanes input(view u, int radius, int dz, int y, int dx)
{
	if (!u->direct)
		return load(u->window + WINDOW_DISTANCE(radius, dz, y, dx));
	const int x = u->x + dx, row = y * BRICK_TILE, last = BRICK_TILE - LANES;
	const real *plane = u->planes[radius + dz];
	if (y < 0)
		return load(u->above + TILE_PLANE + row + x);
	if (y >= BRICK_TILE)
		return load(u->below + (row - TILE_PLANE) + x);
	if (x <= -LANES)
		return load(u->left + row + BRICK_TILE + x);
	if (x >= BRICK_TILE)
		return load(u->right + row + (x - BRICK_TILE));
	if (x < 0)
		return straddle(load(u->left + row + last), load(plane + row), LANES + x);
	if (x > last)
		return straddle(load(plane + row + last), load(u->right + row), x - last);
	return load(plane + row + x);
}
