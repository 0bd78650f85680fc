/* The hardware cannot foresee where a table leads, so the lines of the next brick are asked for while this
 * one is computed. They are the same lines of the same neighbours for every brick. */
#pragma once

#include "kernels/brick/cpu_window.h"

enum { PREFETCH_MAX_LINES = 2048, PREFETCH_MAX_BRICK = 512 * SIMD_CACHE_LINE };

struct prefetch_list {
	unsigned count;
	struct tap lines[PREFETCH_MAX_LINES];
};

/* Bricks are taken along x, and a row with a halo reaches into the next one: so of such rows, only those
 * of the next brick's right-hand neighbour are new. Larger bricks are streams that the hardware sees. */
static void prefetch_list_make(struct prefetch_list *list, const struct brick_layout *layout,
			       const struct tap *const taps[AXES], bool cube, int radius)
{
	enum { PER_LINE = SIMD_CACHE_LINE / sizeof(real) };
	const int depth = (int)layout->axis[AXIS_Z].extent, height = (int)layout->axis[AXIS_Y].extent;
	const int width = (int)layout->axis[AXIS_X].extent, run = tile_run(layout, radius);
	uint64_t listed[BRICK_NEIGHBOURS][PREFETCH_MAX_BRICK / SIMD_CACHE_LINE / 64] = { 0 };
	if (layout->volume * sizeof(real) > PREFETCH_MAX_BRICK)
		return;
	for (int z = -radius; z < depth + radius; z++)
		for (int y = -radius; y < height + radius; y++) {
			int outside = (z < 0 || z >= depth) + (y < 0 || y >= height);
			uint32_t neighbour = taps[AXIS_Z][z].neighbour + taps[AXIS_Y][y].neighbour +
					     (cube || !outside ? 2 : 1);
			for (int x = 0; x < width && (cube || outside < 2); x += run) {
				uint32_t line = (taps[AXIS_Z][z].place + taps[AXIS_Y][y].place +
						 taps[AXIS_X][x].place) /
						PER_LINE;
				uint64_t *word = &listed[neighbour][line / 64], bit = UINT64_C(1)
										      << line % 64;
				if (!(*word & bit) && list->count < PREFETCH_MAX_LINES)
					list->lines[list->count++] =
						(struct tap){ neighbour, line * PER_LINE };
				*word |= bit;
			}
		}
}

/* How far the list has got for one brick. */
struct prefetcher {
	const struct tap *next, *end;
	const struct neighbourhood *bricks;
	unsigned per_step;
};

KERNEL_INLINE void prefetch_step(struct prefetcher *prefetcher)
{
	const struct tap *line = prefetcher->next;
	const struct tap *end =
		prefetcher->end - line < prefetcher->per_step ? prefetcher->end : line + prefetcher->per_step;
	const real *const *in = prefetcher->bricks->in;
#pragma GCC unroll 4
	for (; line < end; line++)
		__builtin_prefetch(in[line->neighbour] + line->place, 0, 2);
	prefetcher->next = end;
}
