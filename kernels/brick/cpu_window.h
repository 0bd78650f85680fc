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

/* The longest runs that cover a row of every tile; or 1, if a thin tile's halo spans two bricks. */
KERNEL_INLINE int tile_run(const struct brick_layout *layout, int radius)
{
	for (int a = 0; a < AXES; a++)
		if ((int)((layout->axis[a].extent - 1) % BRICK_TILE) + 1 < radius)
			return 1;
	uint32_t run = brick_run(layout) | BRICK_TILE;
	return (int)(run & -run);
}

KERNEL_INLINE int tile_width(const struct tile *tile, int run)
{
	return run == BRICK_TILE ? BRICK_TILE : tile->extent[AXIS_X];
}

struct span {
	int begin, end;
};

/* The halo before a tile for a `side` of -1, the tile for 0, and the halo behind it for 1. */
KERNEL_INLINE struct span span_of(int side, int extent, int radius)
{
	return (struct span){ side < 0 ? -radius : side * extent, side < 0 ? 0 : extent + side * radius };
}

/* Fills some rows of some planes of the window, with `halo` more columns on each side. */
KERNEL_INLINE void fetch_elements(const struct tile *tile, real *origin, struct span planes, struct span rows,
				  int halo, int radius)
{
	const struct tap *const *taps = tile->taps;
	const int width = tile->extent[AXIS_X];
	for (int z = planes.begin; z < planes.end; z++)
		for (int y = rows.begin; y < rows.end; y++) {
			const real *const *sources =
				tile->bricks->in + taps[AXIS_Z][z].neighbour + taps[AXIS_Y][y].neighbour;
			size_t place = taps[AXIS_Z][z].place + taps[AXIS_Y][y].place;
			real *row = origin + WINDOW_DISTANCE(radius, z, y, 0);
			for (int x = -halo; x < width + halo; x++)
				row[x] = sources[taps[AXIS_X][x].neighbour][place + taps[AXIS_X][x].place];
		}
}

/* The same in runs. Each column's run comes from one brick throughout, so its pointer stays in a register. */
KERNEL_INLINE void fetch_runs(const struct tile *tile, real *origin, struct span planes, struct span rows,
			      int halo, int radius, int run)
{
	const struct tap *layers = tile->taps[AXIS_Z], *lines = tile->taps[AXIS_Y],
			 *columns = tile->taps[AXIS_X];
	const real *const *sources =
		tile->bricks->in + layers[planes.begin].neighbour + lines[rows.begin].neighbour;
	const int width = tile_width(tile, run), halo_run = run < halo ? run : halo;
	const real *middle[BRICK_TILE], *left[BRICK_MAX_RADIUS], *right[BRICK_MAX_RADIUS];
	UNROLLED
	for (int x = 0; x < BRICK_TILE; x += run)
		middle[x] =
			sources[1] + columns[x < width ? x : 0].place; /* spare copies cost less than tests */
	UNROLLED
	for (int x = 0; x < halo; x += halo_run) {
		left[x] = sources[columns[-1].neighbour] + columns[x - halo].place;
		right[x] = sources[columns[width].neighbour] + columns[width + x].place;
	}
	for (int z = planes.begin; z < planes.end; z++) {
		const size_t layer = layers[z].place;
		real *row = origin + WINDOW_DISTANCE(radius, z, rows.begin, 0);
		ROLLED
		for (int y = rows.begin; y < rows.end; y++, row += WINDOW_ROW(radius)) {
			const size_t place = layer + lines[y].place;
			UNROLLED
			for (int x = 0; x < BRICK_TILE; x += run)
				copy_bytes(row + x, middle[x] + place, (size_t)run * sizeof(real));
			UNROLLED
			for (int x = 0; x < halo; x += halo_run) {
				copy_bytes(row + x - halo, left[x] + place, (size_t)halo_run * sizeof(real));
				copy_bytes(row + width + x, right[x] + place,
					   (size_t)halo_run * sizeof(real));
			}
		}
	}
}

KERNEL_INLINE void fetch_box(const struct tile *tile, real *origin, struct span planes, struct span rows,
			     int halo, int radius, int run)
{
	if (run == 8)
		fetch_runs(tile, origin, planes, rows, halo, radius, 8);
	else if (run == 4)
		fetch_runs(tile, origin, planes, rows, halo, radius, 4);
	else if (run == 2)
		fetch_runs(tile, origin, planes, rows, halo, radius, 2);
	else
		fetch_elements(tile, origin, planes, rows, halo, radius);
}

/* Fills what a stencil reads of the window. */
KERNEL_INLINE void fetch_window(const struct tile *tile, real *origin, bool cube, int radius, int run)
{
	ROLLED
	for (int box = 0; box < 9; box++) {
		const int dz = box / 3 - 1, dy = box % 3 - 1;
		const struct span planes = span_of(dz, tile->extent[AXIS_Z], radius);
		const struct span rows = span_of(dy, tile->extent[AXIS_Y], radius);
		if (cube || (!dz && !dy))
			fetch_box(tile, origin, planes, rows, radius, radius, run);
		else if (!dz || !dy)
			fetch_box(tile, origin, planes, rows, 0, radius, run);
	}
}

KERNEL_INLINE void store_rows(const struct tile *tile, const real *results, int z, int run, bool stream)
{
	const struct tap *rows = tile->taps[AXIS_Y], *columns = tile->taps[AXIS_X];
	const int height = tile->extent[AXIS_Y], width = tile_width(tile, run);
	const size_t size = (size_t)run * sizeof(real);
	real *runs[BRICK_TILE];
	UNROLLED
	for (int x = 0; x < BRICK_TILE; x += run)
		runs[x] = tile->bricks->out + tile->taps[AXIS_Z][z].place + columns[x < width ? x : 0].place;
	ROLLED
	for (int y = 0; y < height; y++, results += BRICK_TILE) {
		const size_t place = rows[y].place;
		UNROLLED
		for (int x = 0; x < BRICK_TILE; x += run)
			if (stream && size >= 16)
				stream_bytes(runs[x] + place, results + x, size);
			else if (x < width)
				copy_bytes(runs[x] + place, results + x, size);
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

/* Streaming pays only if each plane of a tile fills the cache lines that it touches. Such tiles have the full
 * width. */
KERNEL_INLINE bool can_stream(const struct stencil_job *job, int run)
{
	const struct brick_axis *z = &job->layout.axis[AXIS_Z], *y = z + 1, *x = z + 2;
	if (((uintptr_t)job->out.first | job->out.pitch) % SIMD_CACHE_LINE)
		return false;
	return (size_t)run * sizeof(real) == SIMD_CACHE_LINE ||
	       (x->extent == BRICK_TILE && z->fold == 1 && y->extent % 2 == 0 && BRICK_TILE % y->fold == 0);
}
