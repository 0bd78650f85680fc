/* What the CUDA entries of both types share: above all, how a block finds its tile. */
#include "kernels/brick/tile.h"

/* Limits the registers so that a block of any size can run. */
#define ANY_BLOCK __launch_bounds__(1024)

KERNEL_INLINE uint32_t block_thread(void)
{
	return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

KERNEL_INLINE uint32_t block_threads(void)
{
	return blockDim.x * blockDim.y * blockDim.z;
}

KERNEL_INLINE uint64_t block_number(void)
{
	return ((uint64_t)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

KERNEL_INLINE uint64_t block_count(void)
{
	return (uint64_t)gridDim.x * gridDim.y * gridDim.z;
}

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

/* The whole block fills in *tile for one `part` of an interior `brick`. False if the tables are wrong. */
KERNEL_INLINE bool tile_look_up(struct tile *tile, const struct stencil_job *job, enum stencil stencil,
				uint32_t brick, uint32_t part)
{
	enum { WARP = 32 }; /* the first looks up the bricks while the others work out the taps */
	const struct brick_layout *layout = &job->layout;
	bool whole = true;
	for (int i = (int)block_thread(); i < WARP + AXES * TAPS; i += (int)block_threads()) {
		if (i < BRICK_NEIGHBOURS && stencil_reaches(stencil_is_cube(stencil), i)) {
			uint32_t position = brick_position(layout, brick_site_at(layout, brick));
			uint32_t number = brick_number(layout->grid, position);
			whole &= (tile->in[i] = stencil_source(job, position, number, i)) != NULL;
			if (i == BRICK_SELF)
				whole &= (tile->out = brick_in_field(&job->out, number)) != NULL;
		} else if (i >= WARP) {
			int a = (i - WARP) / TAPS, coordinate = (i - WARP) % TAPS - BRICK_MAX_RADIUS;
			uint32_t rest = part;
			for (int faster = AXIS_X; faster > a; faster--)
				rest /= tiles_along(&layout->axis[faster]);
			uint32_t first = rest % tiles_along(&layout->axis[a]) * BRICK_TILE;
			/* Those beyond the stencil's reach mean nothing, and nobody reads them. */
			tile->taps[a][BRICK_MAX_RADIUS + coordinate] =
				tap_at(&layout->axis[a], a, (int)first + coordinate);
			if (coordinate == 0)
				tile->extent[a] = tile_extent(&layout->axis[a], first);
		}
	}
	return __syncthreads_and(whole);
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
