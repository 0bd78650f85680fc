/* Where an element lies: in its brick, in a field and in a plain array. The manifest's checks have made sure
 * that none of this overflows. Brick numbers come from a client's tables, so each is read once and is
 * checked before it is used. */
#pragma once

#include "kernels/brick/brick.h"

/* An element's place in its brick is a sum of one term for each axis. */
struct brick_axis {
	uint32_t extent, fold;
	uint32_t vector_pitch, lane_pitch; /* elements */
	uint32_t ghost, interior, bricks;  /* in bricks: one ghost layer, the part between, and the whole */
};

struct brick_layout {
	struct brick_axis axis[AXES];
	uint32_t volume;      /* elements in a brick */
	const uint32_t *grid; /* NULL for row-major order */
};

KERNEL_INLINE uint64_t brick_option(const struct kernel_call *call, int param, uint64_t otherwise)
{
	return call->args[param].integer ? (uint64_t)call->args[param].integer : otherwise;
}

KERNEL_INLINE const uint32_t *brick_table(const struct kernel_call *call, int param, int dim)
{
	return call->dims[dim] ? (const uint32_t *)call->args[param].data : NULL;
}

KERNEL_INLINE struct brick_layout brick_layout_of(const struct kernel_call *call)
{
	struct brick_layout layout;
	uint32_t pitch = 1;
	for (int a = AXIS_X; a >= AXIS_Z; a--) {
		struct brick_axis *axis = &layout.axis[a];
		axis->extent = (uint32_t)brick_option(call, BRICK_SHAPE + a, BRICK_DEFAULT_EXTENT);
		axis->fold = (uint32_t)brick_option(call, BRICK_FOLD + a, 1);
		axis->ghost = (uint32_t)call->args[BRICK_GHOST + a].integer / axis->extent;
		axis->interior = (uint32_t)call->args[BRICK_SIZE + a].integer / axis->extent;
		axis->bricks = axis->interior + 2 * axis->ghost;
		axis->lane_pitch = pitch;
		pitch *= axis->fold;
	}
	for (int a = AXIS_X; a >= AXIS_Z; a--) {
		layout.axis[a].vector_pitch = pitch;
		pitch *= layout.axis[a].extent / layout.axis[a].fold;
	}
	layout.volume = pitch;
	layout.grid = brick_table(call, BRICK_GRID, BRICK_GRID_LENGTH);
	return layout;
}

KERNEL_INLINE uint32_t brick_term(const struct brick_axis *axis, uint32_t coordinate)
{
	return coordinate / axis->fold * axis->vector_pitch + coordinate % axis->fold * axis->lane_pitch;
}

/* How many neighbours along x lie side by side in a brick. */
KERNEL_INLINE uint32_t brick_run(const struct brick_layout *layout)
{
	const struct brick_axis *x = &layout->axis[AXIS_X];
	return x->vector_pitch == x->fold ? x->extent : x->fold;
}

/* ---- the grid: a position is an index into it, and holds a brick's number ---- */

KERNEL_INLINE uint32_t brick_interior_count(const struct brick_layout *layout)
{
	return layout->axis[AXIS_Z].interior * layout->axis[AXIS_Y].interior * layout->axis[AXIS_X].interior;
}

/* In bricks, from the interior's first corner. */
struct brick_site {
	uint32_t z, y, x;
};

KERNEL_INLINE struct brick_site brick_site_at(const struct brick_layout *layout, uint32_t index)
{
	uint32_t width = layout->axis[AXIS_X].interior, height = layout->axis[AXIS_Y].interior;
	struct brick_site site = { index / width / height, index / width % height, index % width };
	return site;
}

KERNEL_INLINE uint32_t brick_position(const struct brick_layout *layout, struct brick_site site)
{
	const struct brick_axis *z = &layout->axis[AXIS_Z], *y = z + 1, *x = z + 2;
	return ((z->ghost + site.z) * y->bricks + y->ghost + site.y) * x->bricks + x->ghost + site.x;
}

KERNEL_INLINE uint32_t brick_read_once(const uint32_t *entry)
{
	return *(const volatile uint32_t *)entry;
}

KERNEL_INLINE uint32_t brick_number(const uint32_t *grid, uint32_t position)
{
	return grid ? brick_read_once(grid + position) : position;
}

/* From a position to that of its `neighbour`, in a grid of `rows` by `columns` bricks per layer. */
KERNEL_INLINE int64_t brick_distance(int neighbour, int64_t rows, int64_t columns)
{
	return ((neighbour / 9 - 1) * rows + neighbour / 3 % 3 - 1) * columns + neighbour % 3 - 1;
}

KERNEL_INLINE uint64_t brick_table_rows(const struct kernel_call *call)
{
	uint64_t rows = 1;
	for (int a = 0; a < AXES; a++)
		rows *= brick_option(call, BRICK_TABLE_BRICKS + a, 0);
	return rows;
}

/* Writes the row of the default table for the brick at `position`. False if the table has no such row. */
KERNEL_INLINE bool brick_write_adjacency(const struct kernel_call *call, uint32_t position)
{
	const uint32_t *grid = brick_table(call, BRICK_TABLE_GRID, BRICK_GRID_LENGTH);
	int64_t count = (int64_t)brick_table_rows(call), number = brick_number(grid, position);
	if (number >= count)
		return false;
	uint32_t *row = (uint32_t *)call->args[BRICK_TABLE].data + number * BRICK_NEIGHBOURS;
	for (int n = 0; n < BRICK_NEIGHBOURS; n++) {
		int64_t to = position + brick_distance(n, call->args[BRICK_TABLE_BRICKS + AXIS_Y].integer,
						       call->args[BRICK_TABLE_BRICKS + AXIS_X].integer);
		row[n] = to >= 0 && to < count ? brick_number(grid, (uint32_t)to) : 0;
	}
	return true;
}

/* ---- fields ---- */

struct brick_field {
	char *first;
	uint64_t pitch; /* bytes */
	uint64_t bricks;
};

KERNEL_INLINE struct brick_field brick_field_in(void *storage, uint64_t length, uint64_t step, int64_t offset,
						size_t item)
{
	struct brick_field field = { (char *)storage + (uint64_t)offset * item, step * item, length / step };
	return field;
}

/* The field that a conversion reads or writes, and that a stencil writes. */
KERNEL_INLINE struct brick_field brick_field_of(const struct kernel_call *call, uint32_t volume, size_t item)
{
	return brick_field_in(call->args[BRICK_STORAGE].data, call->dims[BRICK_STORAGE_LENGTH],
			      brick_option(call, BRICK_STEP, volume), call->args[BRICK_OFFSET].integer, item);
}

/* NULL if the field has no such brick. */
KERNEL_INLINE char *brick_in_field(const struct brick_field *field, uint32_t number)
{
	return number < field->bricks ? field->first + number * field->pitch : NULL;
}

/* ---- plain arrays ---- */

/* The elements before the interior on an axis, and after it. */
KERNEL_INLINE int64_t brick_margin(const struct kernel_call *call, int axis)
{
	return call->args[BRICK_GHOST + axis].integer + call->args[BRICK_PADDING + axis].integer;
}

KERNEL_INLINE uint64_t brick_array_extent(const struct kernel_call *call, int axis)
{
	return (uint64_t)(call->args[BRICK_SIZE + axis].integer + 2 * brick_margin(call, axis));
}

/* The index of an element, whose coordinates count from the interior's first corner. */
KERNEL_INLINE uint64_t brick_array_index(const struct kernel_call *call, uint64_t z, uint64_t y, uint64_t x)
{
	z += (uint64_t)brick_margin(call, AXIS_Z);
	y += (uint64_t)brick_margin(call, AXIS_Y);
	x += (uint64_t)brick_margin(call, AXIS_X);
	return (z * brick_array_extent(call, AXIS_Y) + y) * brick_array_extent(call, AXIS_X) + x;
}
