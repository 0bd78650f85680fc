/* The parameters and entries of the brick kernels. */
#pragma once

#include "kernels/kernel.h"

enum { AXIS_Z, AXIS_Y, AXIS_X, AXES };

/* Dims. That of an array which is left out is 0, and this is how everything here tells. */
enum { BRICK_GRID_LENGTH, BRICK_STORAGE_LENGTH, BRICK_ARRAY_LENGTH, BRICK_ADJACENCY_ROWS };

/* Conversions and stencils begin with the same parameters. A triple is z, y, x. */
enum {
	BRICK_STORAGE,
	BRICK_ARRAY, /* a conversion's plain array, or a stencil's input storage */
	BRICK_GRID,
	BRICK_SIZE,
	BRICK_GHOST = BRICK_SIZE + AXES,
	BRICK_SHAPE = BRICK_GHOST + AXES,
	BRICK_FOLD = BRICK_SHAPE + AXES,
	BRICK_STEP = BRICK_FOLD + AXES,
	BRICK_OFFSET,
	BRICK_COMMON_PARAMS,
};
enum { BRICK_PADDING = BRICK_COMMON_PARAMS };
enum { BRICK_IN_STEP = BRICK_COMMON_PARAMS, BRICK_IN_OFFSET, BRICK_ADJACENCY, BRICK_COEFF };
enum { BRICK_TABLE, BRICK_TABLE_GRID, BRICK_TABLE_BRICKS }; /* of brick.adjacency */
enum { BRICK_SKIPPED };                                     /* results */

enum { BRICK_DEFAULT_EXTENT = 8, BRICK_MAX_EXTENT = 1024 };
enum { BRICK_NEIGHBOURS = 27, BRICK_SELF = 13 };

/* Stencils work on a tile of a brick at a time: a box of up to this extent on each axis. */
enum { BRICK_TILE = 8, BRICK_MAX_RADIUS = 4 };

/* clang-format off */
/* Name and radius. */
#define BRICK_STENCILS(X) \
	X(star7, 1) X(cond7, 1) X(cube27, 1) X(sym7, 1) X(star13, 2) X(star25, 4) X(cube125, 2)

#define X(name, radius) STENCIL_##name,
enum stencil { BRICK_STENCILS(X) };
#undef X
/* clang-format on */

KERNEL_INLINE int stencil_radius(enum stencil stencil)
{
#define X(name, radius) radius,
	const int radii[] = { BRICK_STENCILS(X) };
#undef X
	return radii[stencil];
}

/* The others are stars, which reach along the axes only. */
KERNEL_INLINE bool stencil_is_cube(enum stencil stencil)
{
	return stencil == STENCIL_cube27 || stencil == STENCIL_cube125;
}

KERNEL_INLINE int stencil_coefficients(enum stencil stencil)
{
	if (stencil == STENCIL_star7 || stencil == STENCIL_cond7)
		return 7;
	return stencil == STENCIL_cube27 ? 27 : 0;
}

#ifndef __CUDACC__
KERNEL_CPU_DECLARE(brick_adjacency);
#define X(name, radius)                         \
	KERNEL_CPU_DECLARE(brick_##name##_f32); \
	KERNEL_CPU_DECLARE(brick_##name##_f64);
X(pack, 0)
X(unpack, 0)
BRICK_STENCILS(X)
#undef X
#endif
