/* The automatic launch geometry, which follows alpaka's. */

#include "client/include/gpujob.h"
#include "proto/error.h"
#include "proto/minmax.h"

enum { FRAME_ELEMENTS = 512 };

static void grow_frame(gpujob_frame_spec *spec, const uint64_t *extents, uint32_t warp_size)
{
	uint32_t x = spec->rank - 1;
	while (2 * spec->frame[x] <= MIN(warp_size, extents[x]))
		spec->frame[x] *= 2;
	for (uint64_t elements = spec->frame[x]; elements < FRAME_ELEMENTS; elements *= 2) {
		uint32_t roomiest = 0;
		for (uint32_t axis = 1; axis < spec->rank; axis++)
			if (extents[axis] / spec->frame[axis] / 2 >
			    extents[roomiest] / spec->frame[roomiest] / 2)
				roomiest = axis;
		if (extents[roomiest] / spec->frame[roomiest] < 2)
			break;
		spec->frame[roomiest] *= 2;
	}
}

int gpujob_frame_spec_for(const gpujob_properties *device, uint32_t item_size, const uint64_t *extents,
			  uint32_t rank, gpujob_frame_spec *out, gpujob_error *err)
{
	if (rank < 1 || rank > GPUJOB_MAX_AXES || item_size == 0)
		return fail(err, -EINVAL, "rank must be from 1 to %d, and item_size at least 1",
			    GPUJOB_MAX_AXES);
	*out = (gpujob_frame_spec){ .rank = rank };
	for (uint32_t axis = 0; axis < rank; axis++)
		out->frame[axis] = 1;
	grow_frame(out, extents, device->warp_size);

	uint64_t per_thread = (uint64_t)MAX(device->vector_bytes / item_size, 1) * MAX(device->pipelines, 1);
	for (uint32_t axis = 0; axis < rank; axis++) {
		uint64_t covered = out->frame[axis] * (axis == rank - 1 ? per_thread : 1);
		out->frames[axis] = extents[axis] ? MAX(extents[axis] / covered, 1) : 0;
	}
	return 0;
}

/* To x, y, z. More than three axes are flattened to one. */
static void fit_axes(const uint64_t *wanted, uint32_t rank, const uint32_t limits[3], uint32_t max_total,
		     uint32_t axes[3])
{
	axes[0] = axes[1] = axes[2] = 1;
	for (uint32_t i = 0; i < rank; i++) {
		uint32_t axis = rank > 3 ? 0 : rank - 1 - i;
		uint64_t count = MIN(MAX(wanted[i], 1), UINT32_MAX) * axes[axis];
		axes[axis] = (uint32_t)MIN(count, UINT32_MAX);
	}
	while ((double)axes[0] * axes[1] * axes[2] > MAX(max_total, 1)) {
		uint32_t largest = axes[2] >= axes[1] ? 2 : 1;
		axes[axes[largest] >= axes[0] ? largest : 0] /= 2;
	}
	for (uint32_t axis = 0; axis < 3; axis++)
		axes[axis] = MIN(axes[axis], limits[axis]);
}

gpujob_grid gpujob_grid_for(const gpujob_properties *device, const gpujob_frame_spec *spec)
{
	gpujob_grid grid;
	uint32_t rank = MIN(spec->rank, GPUJOB_MAX_AXES);
	fit_axes(spec->frames, rank, device->max_blocks_per_axis, device->max_blocks, grid.blocks);
	fit_axes(spec->frame, rank, device->max_threads_per_axis, device->max_threads, grid.threads);
	return grid;
}
