/* The CUDA entries for one type. cuda.cu includes this twice, after `real` and ENTRY(). */

typedef real lanes;
enum { STRIP_PITCH = 1 };

typedef const real *view; /* in the window */

KERNEL_INLINE lanes input(view u, int radius, int dz, int dy, int dx)
{
	return u[WINDOW_DISTANCE(radius, dz, dy, dx)];
}

KERNEL_INLINE lanes rectify(lanes u)
{
	return u < 0 ? 0 : u;
}

KERNEL_INLINE lanes absolute(lanes u)
{
	return fabs(u);
}

#include "kernels/brick/stencil.h"

/* A thread takes one column of a brick through its planes. */
KERNEL_INLINE void convert(const struct kernel_call *call, bool packing)
{
	const struct brick_layout layout = brick_layout_of(call);
	const struct brick_axis *z = &layout.axis[AXIS_Z], *y = z + 1, *x = z + 2;
	const struct brick_field field = brick_field_of(call, layout.volume, sizeof(real));
	const uint64_t columns = y->extent * x->extent, count = brick_interior_count(&layout) * columns;
	const uint64_t plane = brick_array_extent(call, AXIS_Y) * brick_array_extent(call, AXIS_X);
	for (uint64_t item = kernel_thread(); item < count; item += kernel_threads()) {
		uint32_t column = (uint32_t)(item % columns), j = column / x->extent, i = column % x->extent;
		struct brick_site site = brick_site_at(&layout, (uint32_t)(item / columns));
		real *brick = (real *)brick_in_field(
			&field, brick_number(layout.grid, brick_position(&layout, site)));
		if (!brick) {
			if (column == 0)
				kernel_result_add(call, BRICK_SKIPPED, 1);
			continue;
		}
		brick += brick_term(y, j) + brick_term(x, i);
		real *array = (real *)call->args[BRICK_ARRAY].data +
			      brick_array_index(call, site.z * z->extent, site.y * y->extent + j,
						site.x * x->extent + i);
#pragma unroll 4
		for (uint32_t k = 0; k < z->extent; k++)
			if (packing)
				brick[brick_term(z, k)] = __ldg(array + k * plane);
			else
				array[k * plane] = __ldg(brick + brick_term(z, k));
	}
}

/* A thread takes one column of the window, and asks for as many planes as its registers hold before it
 * waits for the first. */
KERNEL_INLINE void fetch_window(const struct tile *tile, real *origin, bool cube, int radius)
{
	const int side = BRICK_TILE + 2 * radius, batch = radius > 2 ? side / 2 : side;
	for (int column = (int)block_thread(); column < side * side; column += (int)block_threads()) {
		int y = column / side - radius, x = column % side - radius;
		int outside = (y < 0 || y >= tile->extent[AXIS_Y]) + (x < 0 || x >= tile->extent[AXIS_X]);
		if (y >= tile->extent[AXIS_Y] + radius || x >= tile->extent[AXIS_X] + radius ||
		    (!cube && outside == 2))
			continue;
		int halo = cube || !outside ? radius : 0, end = tile->extent[AXIS_Z] + halo;
		struct tap row = tile_tap(tile, AXIS_Y, y), across = tile_tap(tile, AXIS_X, x);
		const char *const *sources = tile->in + row.neighbour + across.neighbour;
		real *to = origin + y * WINDOW_ROW(radius) + x;
		ROLLED
		for (int first = -halo; first < end; first += batch) {
			real values[BRICK_TILE + 2 * BRICK_MAX_RADIUS];
			UNROLLED
			for (int i = 0; i < batch; i++) {
				struct tap layer = tile_tap(tile, AXIS_Z, min(first + i, end - 1));
				values[i] = __ldg((const real *)sources[layer.neighbour] +
						  (layer.place + row.place + across.place));
			}
			UNROLLED
			for (int i = 0; i < batch; i++)
				to[min(first + i, end - 1) * WINDOW_PLANE(radius)] = values[i];
		}
	}
}

KERNEL_INLINE void compute_strips(const struct tile *tile, const real *origin, real *brick,
				  const real *coefficients, enum stencil stencil)
{
	for (int strip = (int)block_thread(); strip < BRICK_TILE * BRICK_TILE;
	     strip += (int)block_threads()) {
		int z = strip / BRICK_TILE, x = strip % BRICK_TILE;
		if (z >= tile->extent[AXIS_Z] || x >= tile->extent[AXIS_X])
			continue;
		real results[BRICK_TILE];
		stencil_strip(stencil, origin + z * WINDOW_PLANE(stencil_radius(stencil)) + x, coefficients,
			      results);
		real *out = brick + (tile_tap(tile, AXIS_Z, z).place + tile_tap(tile, AXIS_X, x).place);
		UNROLLED
		for (int y = 0; y < BRICK_TILE; y++)
			if (y < tile->extent[AXIS_Y])
				out[tile_tap(tile, AXIS_Y, y).place] = results[y];
	}
}

/* A block takes a tile at a time, and looks up the next one while it computes. */
KERNEL_INLINE void apply(const struct kernel_call *call, enum stencil stencil, real *window)
{
	__shared__ struct stencil_job job;
	__shared__ struct tile tile;
	__shared__ real coefficients[BRICK_NEIGHBOURS];
	const int radius = stencil_radius(stencil);
	if (block_thread() == 0)
		job = stencil_job_of(call, sizeof(real));
	for (int i = (int)block_thread(); i < stencil_coefficients(stencil); i += (int)block_threads())
		coefficients[i] = ((const real *)call->args[BRICK_COEFF].data)[i];
	__syncthreads();

	const uint32_t tiles = tiles_in_brick(&job.layout);
	const uint64_t count = (uint64_t)brick_interior_count(&job.layout) * tiles;
	const bool cube = stencil_is_cube(stencil);
	real *origin = window + WINDOW_ORIGIN(radius);
	struct tile_number next = tile_numbered(block_number(), tiles);
	bool found = block_number() < count && tile_look_up(&tile, &job, cube, next.brick);
	uint32_t placed = UINT32_MAX;
	for (uint64_t item = block_number(); item < count;) {
		if (next.part != placed) {
			__syncthreads();
			tile_place(&tile, &job.layout, placed = next.part);
		}
		bool whole = __syncthreads_and(found);
		real *out = (real *)tile.out;
		if (whole)
			fetch_window(&tile, origin, cube, radius);
		else if (placed == 0 && block_thread() == 0)
			kernel_result_add(call, BRICK_SKIPPED, 1);
		__syncthreads();

		if (whole)
			compute_strips(&tile, origin, out, coefficients, stencil);
		item += block_count();
		next = tile_numbered(item, tiles);
		found = item < count && tile_look_up(&tile, &job, cube, next.brick);
	}
}

extern "C" __global__ void ANY_BLOCK ENTRY(pack)(const struct kernel_call call)
{
	convert(&call, true);
}

extern "C" __global__ void ANY_BLOCK ENTRY(unpack)(const struct kernel_call call)
{
	convert(&call, false);
}

#define X(name, radius)                                                                 \
	extern "C" __global__ void ANY_BLOCK ENTRY(name)(const struct kernel_call call) \
	{                                                                               \
		__shared__ real window[WINDOW_LENGTH(radius)];                          \
		apply(&call, STENCIL_##name, window);                                   \
	}
BRICK_STENCILS(X)
#undef X
