/* The stencils' CPU entries for one type; cpu_f32.c and cpu_f64.c say which.
 *
 * Any layout can go through the window, a tile at a time. The default one is also read where it lies. */
#pragma once

#include "kernels/brick/cpu_lanes.h"
#include "kernels/brick/cpu_prefetch.h"
#include "kernels/brick/stencil.h"

#include <stdalign.h>

enum {
	PREFETCH_FROM_BYTES =
		256 << 10,           /* of a thread's part; less is still in its cache from the last job */
	STREAM_FROM_BYTES = 8 << 20, /* of a field; less may stay in the cache for the next job */
};

struct walk;

/* What is compiled for each stencil; the walk that calls it is shared. */
struct stencil_steps {
	enum stencil stencil;
	void (*fetch)(const struct tile *tile, real *origin, int run);
	void (*strip)(const real *restrict u, const real *restrict coefficients, lanes *restrict out);
	void (*direct)(struct walk *walk, const struct neighbourhood *bricks); /* or NULL */
};

struct walk {
	struct stencil_steps steps;
	struct stencil_job job;
	int run;
	bool stream, direct;
	real coefficients[BRICK_NEIGHBOURS];
	const struct tap *taps[AXES];
	real *origin; /* in the window */
	struct prefetcher prefetcher;
};

/* A star on a brick that is one row-major tile needs no window. */
KERNEL_INLINE void compute_direct(enum stencil stencil, struct walk *walk, const struct neighbourhood *bricks)
{
	const int radius = stencil_radius(stencil);
	const real *const *in = bricks->in + BRICK_SELF;
	const bool stream = walk->stream;
	real coefficients[7];
	memcpy(coefficients, walk->coefficients, sizeof coefficients);
	ROLLED
	for (int z = 0; z < BRICK_TILE; z++) {
		const int place = z * TILE_PLANE;
		struct view u = { .direct = true,
				  .left = in[-1] + place,
				  .right = in[1] + place,
				  .above = in[-3] + place,
				  .below = in[3] + place };
		UNROLLED
		for (int dz = -radius; dz <= radius; dz++) {
			unsigned layer = (unsigned)(BRICK_TILE + z + dz);
			u.planes[radius + dz] =
				(in - 9)[layer / BRICK_TILE * 9] + layer % BRICK_TILE * TILE_PLANE;
		}
		prefetch_step(&walk->prefetcher);
		lanes results[BRICK_TILE * STRIP_PITCH];
		UNROLLED
		for (int i = 0; i < TILE_PLANE; i += LANES) {
			u.x = i % BRICK_TILE;
			results[i / LANES] = star(stencil, &u, i / BRICK_TILE, coefficients);
		}
		if (stream)
			stream_bytes(bricks->out + place, results, sizeof results);
		else
			copy_bytes(bricks->out + place, results, sizeof results);
	}
}

static void compute_tile(struct walk *walk, const struct tile *tile)
{
	const int radius = stencil_radius(walk->steps.stencil), depth = tile->extent[AXIS_Z];
	alignas(SIMD_CACHE_LINE) lanes results[BRICK_TILE * STRIP_PITCH];
	walk->steps.fetch(tile, walk->origin, walk->run);
	for (int z = 0; z < depth; z++) {
		prefetch_step(&walk->prefetcher);
		for (int x = 0; x < tile->extent[AXIS_X]; x += LANES)
			walk->steps.strip(walk->origin + z * WINDOW_PLANE(radius) + x, walk->coefficients,
					  results + x / LANES);
		store_plane(tile, (const real *)results, z, walk->run, walk->stream);
	}
}

static void compute_brick(struct walk *walk, const struct neighbourhood *bricks)
{
	const struct brick_axis *axis = walk->job.layout.axis;
	for (uint32_t z = 0; z < axis[AXIS_Z].extent; z += BRICK_TILE)
		for (uint32_t y = 0; y < axis[AXIS_Y].extent; y += BRICK_TILE)
			for (uint32_t x = 0; x < axis[AXIS_X].extent; x += BRICK_TILE) {
				const struct tile tile = {
					bricks,
					{ walk->taps[AXIS_Z] + z, walk->taps[AXIS_Y] + y,
					  walk->taps[AXIS_X] + x },
					{ tile_extent(&axis[AXIS_Z], z), tile_extent(&axis[AXIS_Y], y),
					  tile_extent(&axis[AXIS_X], x) },
				};
				compute_tile(walk, &tile);
			}
}

static void look_up(const struct stencil_job *job, bool cube, uint32_t index, struct neighbourhood *bricks)
{
	uint32_t position = brick_position(&job->layout, brick_site_at(&job->layout, index));
	uint32_t number = brick_number(job->layout.grid, position);
	bool whole = true;
	UNROLLED
	for (int n = 0; n < BRICK_NEIGHBOURS; n++)
		if (stencil_reaches(cube, n)) {
			bricks->in[n] = (const real *)stencil_source(job, position, number, n);
			whole &= bricks->in[n] != NULL;
		}
	bricks->out = whole ? (real *)brick_in_field(&job->out, number) : NULL;
}

/* Returns how many bricks it had to skip. */
static uint64_t compute_bricks(struct walk *walk, struct kernel_range part, const struct prefetch_list *list)
{
	const struct brick_axis *axis = walk->job.layout.axis;
	const bool cube = stencil_is_cube(walk->steps.stencil);
	const unsigned planes = axis[AXIS_Z].extent * tiles_along(&axis[AXIS_Y]) * tiles_along(&axis[AXIS_X]);
	const unsigned per_plane = (list->count + planes - 1) / planes;
	struct neighbourhood pair[2];
	uint64_t skipped = 0;
	look_up(&walk->job, cube, (uint32_t)part.begin, &pair[part.begin % 2]);
	for (uint64_t i = part.begin; i < part.end; i++) {
		struct neighbourhood *bricks = &pair[i % 2], *next = &pair[(i + 1) % 2];
		next->out = NULL;
		if (i + 1 < part.end)
			look_up(&walk->job, cube, (uint32_t)i + 1, next);
		walk->prefetcher =
			(struct prefetcher){ list->lines, list->lines + (next->out ? list->count : 0), next,
					     per_plane };
		if (!bricks->out)
			skipped++;
		else if (walk->direct)
			walk->steps.direct(walk, bricks);
		else
			compute_brick(walk, bricks);
	}
	return skipped;
}

static bool is_one_plain_tile(const struct brick_layout *layout)
{
	for (uint32_t a = 0, pitch = TILE_PLANE; a < AXES; a++, pitch /= BRICK_TILE) {
		const struct brick_axis *axis = &layout->axis[a];
		if (axis->extent != BRICK_TILE || brick_term(axis, 1) != pitch ||
		    brick_term(axis, BRICK_TILE - 1) != (BRICK_TILE - 1) * pitch)
			return false;
	}
	return true;
}

static void apply(const struct kernel_call *call, struct kernel_share share, struct stencil_steps steps)
{
	struct walk walk = { .steps = steps, .job = stencil_job_of(call, sizeof(real)) };
	const struct brick_layout *layout = &walk.job.layout;
	const struct kernel_range part = kernel_part(share, brick_interior_count(layout), 1);
	const uint64_t bytes = (part.end - part.begin) * layout->volume * sizeof(real);
	const int radius = stencil_radius(steps.stencil);
	if (bytes == 0)
		return;
	walk.run = tile_run(layout, radius);
	walk.direct = steps.direct && is_one_plain_tile(layout);
	walk.stream = bytes * share.count >= STREAM_FROM_BYTES && can_stream(&walk.job, walk.run);
	for (int i = 0; i < stencil_coefficients(steps.stencil); i++)
		walk.coefficients[i] = ((const real *)call->args[BRICK_COEFF].data)[i];

	struct tap taps[AXES][BRICK_MAX_EXTENT + 2 * BRICK_MAX_RADIUS];
	for (int a = 0; a < AXES; a++) {
		walk.taps[a] = taps[a] + radius;
		for (int c = -radius; c < (int)layout->axis[a].extent + radius; c++)
			taps[a][radius + c] = tap_at(&layout->axis[a], a, c);
	}

	/* Lanes beyond a small tile's edge compute on these zeros, and are dropped. */
	alignas(SIMD_CACHE_LINE) real window[WINDOW_LENGTH(BRICK_MAX_RADIUS)];
	memset(window, 0, WINDOW_LENGTH(radius) * sizeof(real));
	walk.origin = window + WINDOW_ORIGIN(radius);

	struct prefetch_list list;
	list.count = 0;
	if (bytes >= PREFETCH_FROM_BYTES)
		prefetch_list_make(&list, layout, walk.taps, stencil_is_cube(steps.stencil), radius);
	kernel_result_add(call, BRICK_SKIPPED, compute_bricks(&walk, part, &list));
	simd_stream_fence();
}

/* Stencils of the same shape share a function. */
#define FETCH(shape, cube, radius)                                                \
	static void fetch_##shape(const struct tile *tile, real *origin, int run) \
	{                                                                         \
		fetch_window(tile, origin, cube, radius, run);                    \
	}
FETCH(star_1, false, 1)
FETCH(star_2, false, 2)
FETCH(star_4, false, 4)
FETCH(cube_1, true, 1)
FETCH(cube_2, true, 2)

#define STENCIL(name, shape, direct)                                                                  \
	static void name##_strip(const real *restrict window, const real *restrict coefficients,      \
				 lanes *restrict out)                                                 \
	{                                                                                             \
		stencil_strip(STENCIL_##name, &(struct view){ .window = window }, coefficients, out); \
	}                                                                                             \
	void STENCIL_ENTRY(name)(const struct kernel_call *call, struct kernel_share share)           \
	{                                                                                             \
		apply(call, share,                                                                    \
		      (struct stencil_steps){ STENCIL_##name, fetch_##shape, name##_strip, direct }); \
	}

/* With narrower vectors, a plane's results would not stay in registers. */
#define STAR(name, shape)                                                                \
	static void name##_direct(struct walk *walk, const struct neighbourhood *bricks) \
	{                                                                                \
		compute_direct(STENCIL_##name, walk, bricks);                            \
	}                                                                                \
	STENCIL(name, shape, STRIP_PITCH <= 2 ? name##_direct : NULL)

STAR(star7, star_1)
STAR(cond7, star_1)
STAR(sym7, star_1)
STAR(star13, star_2)
STAR(star25, star_4)
STENCIL(cube27, cube_1, NULL)
STENCIL(cube125, cube_2, NULL)
