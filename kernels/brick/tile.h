/* A stencil copies a tile of a brick and the halo around it into a small plain array, the window, in the
 * first-level cache or in shared memory. Only that copy knows of bricks, folds and tables, so the
 * arithmetic sees constant pitches whatever the layout. */
#pragma once

#include "kernels/brick/layout.h"

#ifdef __CUDACC__
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#elif defined(KERNEL_QUICK_BUILD)
#define UNROLLED
#define ROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#define ROLLED _Pragma("GCC unroll 1")
#endif

/* Pitches in elements. A row's left halo lies at the end of the row before, so tile rows stay aligned. */
#define WINDOW_ROW(radius) (BRICK_TILE + ((radius) > 2 ? 8 : 4))

/* An odd multiple of 8, which spreads the planes over cache sets and over banks. */
#define WINDOW_PLANE(radius) (WINDOW_ROW(radius) * (BRICK_TILE + 2 * (radius)) | 8)

/* Where the tile's first element is. */
#define WINDOW_ORIGIN(radius) (((radius) * (WINDOW_PLANE(radius) + WINDOW_ROW(radius) + 1) + 7) / 8 * 8)
#define WINDOW_DISTANCE(radius, dz, dy, dx) ((dz)*WINDOW_PLANE(radius) + (dy)*WINDOW_ROW(radius) + (dx))
#define WINDOW_LENGTH(radius) (8 + WINDOW_PLANE(radius) * (BRICK_TILE + 2 * (radius)))

KERNEL_INLINE uint32_t tiles_along(const struct brick_axis *axis)
{
	return (axis->extent + BRICK_TILE - 1) / BRICK_TILE;
}

KERNEL_INLINE uint32_t tiles_in_brick(const struct brick_layout *layout)
{
	const struct brick_axis *axis = layout->axis;
	return tiles_along(&axis[AXIS_Z]) * tiles_along(&axis[AXIS_Y]) * tiles_along(&axis[AXIS_X]);
}

KERNEL_INLINE int tile_extent(const struct brick_axis *axis, uint32_t first)
{
	return axis->extent - first < BRICK_TILE ? (int)(axis->extent - first) : BRICK_TILE;
}

/* What one coordinate adds to the number of the neighbour, and to the place in that neighbour. */
struct tap {
	uint32_t neighbour, place;
};

/* `coordinate` is at most a brick's extent outside the brick. */
KERNEL_INLINE struct tap tap_at(const struct brick_axis *axis, int which, int coordinate)
{
	int extent = (int)axis->extent, side = coordinate < 0 ? -1 : coordinate >= extent;
	int weight = which == AXIS_Z ? 9 : which == AXIS_Y ? 3 : 1;
	struct tap tap = { (uint32_t)((side + 1) * weight),
			   brick_term(axis, (uint32_t)(coordinate - side * extent)) };
	return tap;
}

KERNEL_INLINE bool stencil_reaches(bool cube, int neighbour)
{
	return cube || (neighbour / 9 != 1) + (neighbour / 3 % 3 != 1) + (neighbour % 3 != 1) <= 1;
}

struct stencil_job {
	struct brick_layout layout;
	struct brick_field in, out;
	const uint32_t *adjacency; /* NULL to take the neighbours from the grid */
	uint64_t adjacency_rows;
};

KERNEL_INLINE struct stencil_job stencil_job_of(const struct kernel_call *call, size_t item)
{
	struct stencil_job job;
	job.layout = brick_layout_of(call);
	job.out = brick_field_of(call, job.layout.volume, item);
	bool apart = call->dims[BRICK_ARRAY_LENGTH] != 0;
	job.in = brick_field_in(apart ? call->args[BRICK_ARRAY].data : call->args[BRICK_STORAGE].data,
				apart ? call->dims[BRICK_ARRAY_LENGTH] : call->dims[BRICK_STORAGE_LENGTH],
				brick_option(call, BRICK_IN_STEP, job.out.pitch / item),
				call->args[BRICK_IN_OFFSET].integer, item);
	job.adjacency = brick_table(call, BRICK_ADJACENCY, BRICK_ADJACENCY_ROWS);
	job.adjacency_rows = call->dims[BRICK_ADJACENCY_ROWS];
	return job;
}

/* The input of a `neighbour` of the interior brick `number` at `position`; NULL if the tables are wrong. */
KERNEL_INLINE const char *stencil_source(const struct stencil_job *job, uint32_t position, uint32_t number,
					 int neighbour)
{
	if (neighbour == BRICK_SELF)
		return brick_in_field(&job->in, number);
	if (!job->adjacency) {
		const struct brick_axis *axis = job->layout.axis;
		position += (uint32_t)brick_distance(neighbour, axis[AXIS_Y].bricks, axis[AXIS_X].bricks);
		return brick_in_field(&job->in, brick_number(job->layout.grid, position));
	}
	if (number >= job->adjacency_rows)
		return NULL;
	const uint32_t *row = job->adjacency + (uint64_t)number * BRICK_NEIGHBOURS;
	return brick_in_field(&job->in, brick_read_once(row + neighbour));
}
