/* What the CUDA entries of both types share: above all, how a block finds its tile. */
#include "kernels/block.h"
#include "kernels/brick/tile.h"

extern "C" __global__ void ANY_BLOCK brick_adjacency(const struct kernel_call call)
{
	for (uint64_t i = kernel_thread(); i < brick_table_rows(&call); i += kernel_threads())
		if (!brick_write_adjacency(&call, (uint32_t)i))
			kernel_result_add(&call, BRICK_SKIPPED, 1);
}

enum { TAPS = BRICK_TILE + 2 * BRICK_MAX_RADIUS };

struct tile {
	const char *in[BRICK_NEIGHBOURS];
	char *out;
	struct tap taps[AXES][TAPS];
	int extent[AXES];
};

KERNEL_INLINE struct tap tile_tap(const struct tile *tile, int axis, int coordinate)
{
	return tile->taps[axis][BRICK_MAX_RADIUS + coordinate];
}

struct tile_number {
	uint32_t brick, part;
};

KERNEL_INLINE struct tile_number tile_numbered(uint64_t item, uint32_t tiles_in_brick)
{
	uint32_t brick = (uint32_t)(tiles_in_brick == 1 ? item : item / tiles_in_brick);
	return { brick, (uint32_t)item - brick * tiles_in_brick };
}

/* The two functions below serve every stencil, and are compiled once. The whole block calls them. */

/* Sets the taps and the extents for one `part` of a brick. */
static __device__ __noinline__ void tile_place(struct tile *tile, const struct brick_layout *layout,
					       uint32_t part)
{
	for (int i = (int)block_thread(); i < AXES * TAPS; i += (int)block_threads()) {
		int a = i / TAPS, coordinate = i % TAPS - BRICK_MAX_RADIUS;
		uint32_t rest = part;
		for (int faster = AXIS_X; faster > a; faster--)
			rest /= tiles_along(&layout->axis[faster]);
		uint32_t first = rest % tiles_along(&layout->axis[a]) * BRICK_TILE;
		/* Those beyond the stencil's reach mean nothing, and nobody reads them. */
		tile->taps[a][i % TAPS] = tap_at(&layout->axis[a], a, (int)first + coordinate);
		if (coordinate == 0)
			tile->extent[a] = tile_extent(&layout->axis[a], first);
	}
}

/* Sets the memory of an interior `brick`. False in some thread if the tables are wrong. It falls to the
 * block's last threads, which have no strip to compute. */
static __device__ __noinline__ bool tile_look_up(struct tile *tile, const struct stencil_job *job, bool cube,
						 uint32_t brick)
{
	bool whole = true;
	for (int n = (int)(block_threads() - 1 - block_thread()); n < BRICK_NEIGHBOURS;
	     n += (int)block_threads()) {
		if (!stencil_reaches(cube, n))
			continue;
		uint32_t position = brick_position(&job->layout, brick_site_at(&job->layout, brick));
		uint32_t number = brick_number(job->layout.grid, position);
		whole &= (tile->in[n] = stencil_source(job, position, number, n)) != NULL;
		if (n == BRICK_SELF)
			whole &= (tile->out = brick_in_field(&job->out, number)) != NULL;
	}
	return whole;
}

namespace f32
{
typedef float real;
#define ENTRY(name) brick_##name##_f32
#include "kernels/brick/cuda_typed.h"
#undef ENTRY
} // namespace f32

namespace f64
{
typedef double real;
#define ENTRY(name) brick_##name##_f64
#include "kernels/brick/cuda_typed.h"
#undef ENTRY
} // namespace f64
