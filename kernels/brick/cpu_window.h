/* Moves planes of a tile from bricks into the window, and from results into a brick. `real` is defined. */
#pragma once

#include "kernels/brick/cpu_copy.h"
#include "kernels/brick/tile.h"

/* An interior brick's memory. */
struct neighbourhood {
	const real *in[BRICK_NEIGHBOURS];
	real *out; /* NULL if the tables are wrong */
};

struct tile {
	const struct neighbourhood *bricks;
	const struct tap *taps[AXES]; /* from the tile's first corner; the halo's lie before and behind */
	int extent[AXES];
};

/* Copies `count` elements along x from column `x` on, which lie in one brick, in runs of `run`. */
KERNEL_INLINE void fetch_runs(real *row, const real *from, const struct tap *columns, int x, int count,
			      int run)
{
	run = run < count ? run : count;
	UNROLLED
	for (int i = x; i < x + count; i += run)
		copy_bytes(row + i, from + columns[i].place, (size_t)run * sizeof(real));
}

/* Fills rows `begin` to `end` of plane `z`, with `halo` more columns on each side. */
KERNEL_INLINE void fetch_rows(const struct tile *tile, real *plane, int z, int begin, int end, int halo,
			      int radius, int run)
{
	const struct tap *rows = tile->taps[AXIS_Y], layer = tile->taps[AXIS_Z][z];
	const real *const *sources = tile->bricks->in + layer.neighbour;
	if (run == 1) {
		const struct tap *columns = tile->taps[AXIS_X];
		for (int x = -halo; x < tile->extent[AXIS_X] + halo; x++) {
			const struct tap column = columns[x];
			for (int y = begin; y < end; y++)
				plane[y * WINDOW_ROW(radius) + x] =
					sources[rows[y].neighbour + column.neighbour]
					       [layer.place + rows[y].place + column.place];
		}
		return;
	}
	/* In a copy, the compiler can see that the stores leave them alone. */
	struct tap copy[BRICK_TILE + 2 * BRICK_MAX_RADIUS], *columns = copy + BRICK_MAX_RADIUS;
	UNROLLED
	for (int x = -halo; x < BRICK_TILE + halo; x++)
		columns[x] = tile->taps[AXIS_X][x];
	ROLLED
	for (int y = begin; y < end; y++) {
		const real *const *across = sources + rows[y].neighbour;
		size_t place = layer.place + rows[y].place;
		real *row = plane + y * WINDOW_ROW(radius);
		fetch_runs(row, across[1] + place, columns, 0, BRICK_TILE, run);
		if (halo) {
			fetch_runs(row, across[columns[-1].neighbour] + place, columns, -halo, halo, run);
			fetch_runs(row, across[columns[BRICK_TILE].neighbour] + place, columns, BRICK_TILE,
				   halo, run);
		}
	}
}

KERNEL_INLINE void fetch_shape(const struct tile *tile, real *plane, int z, bool cube, int radius, int run)
{
	int rows = tile->extent[AXIS_Y];
	if (cube) {
		fetch_rows(tile, plane, z, -radius, rows + radius, radius, radius, run);
	} else if (z < 0 || z >= tile->extent[AXIS_Z]) {
		fetch_rows(tile, plane, z, 0, rows, 0, radius, run);
	} else {
		fetch_rows(tile, plane, z, -radius, 0, 0, radius, run);
		fetch_rows(tile, plane, z, 0, rows, radius, radius, run);
		fetch_rows(tile, plane, z, rows, rows + radius, 0, radius, run);
	}
}

/* The longest runs that cover a row of every tile. Only runs of 1 suit tiles of less than the full width. */
KERNEL_INLINE int tile_run(const struct brick_layout *layout)
{
	uint32_t run = brick_run(layout) | BRICK_TILE;
	return layout->axis[AXIS_X].extent % BRICK_TILE ? 1 : (int)(run & -run);
}

/* Fills what a stencil reads of the window's plane `z`. */
KERNEL_INLINE void fetch_plane(const struct tile *tile, real *origin, int z, bool cube, int radius, int run)
{
	real *plane = origin + z * WINDOW_PLANE(radius);
	if (run == 8)
		fetch_shape(tile, plane, z, cube, radius, 8);
	else if (run == 4)
		fetch_shape(tile, plane, z, cube, radius, 4);
	else if (run == 2)
		fetch_shape(tile, plane, z, cube, radius, 2);
	else
		fetch_shape(tile, plane, z, cube, radius, 1);
}

KERNEL_INLINE void store_rows(const struct tile *tile, const real *results, int z, int run, bool stream)
{
	const struct tap *rows = tile->taps[AXIS_Y], *columns = tile->taps[AXIS_X];
	const int height = tile->extent[AXIS_Y], width = run == 1 ? tile->extent[AXIS_X] : BRICK_TILE;
	const size_t size = (size_t)run * sizeof(real);
	real *plane = tile->bricks->out + tile->taps[AXIS_Z][z].place;
	ROLLED
	for (int y = 0; y < height; y++) {
		real *row = plane + rows[y].place;
		for (int x = 0; x < width; x += run)
			if (stream && size >= 16)
				stream_bytes(row + columns[x].place, results + x, size);
			else
				copy_bytes(row + columns[x].place, results + x, size);
		results += BRICK_TILE;
	}
}

static void store_plane(const struct tile *tile, const real *results, int z, int run, bool stream)
{
	if (run == 8)
		store_rows(tile, results, z, 8, stream);
	else if (run == 4)
		store_rows(tile, results, z, 4, stream);
	else if (run == 2)
		store_rows(tile, results, z, 2, stream);
	else
		store_rows(tile, results, z, 1, false);
}

/* Streaming pays only if each plane of a tile fills the cache lines that it touches. */
KERNEL_INLINE bool can_stream(const struct stencil_job *job, int run)
{
	const struct brick_axis *z = &job->layout.axis[AXIS_Z], *y = z + 1, *x = z + 2;
	if (((uintptr_t)job->out.first | job->out.pitch) % SIMD_CACHE_LINE)
		return false;
	return (size_t)run * sizeof(real) == SIMD_CACHE_LINE ||
	       (x->extent == BRICK_TILE && z->fold == 1 && y->extent % 2 == 0 && BRICK_TILE % y->fold == 0);
}
