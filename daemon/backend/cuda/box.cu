/* Copies and fills of any box, for the shapes that the driver's own calls refuse or are slow at. */
#include "daemon/backend/cuda/box_call.h"

KERNEL_INLINE void move_unit(unsigned char *to, const unsigned char *from, uint32_t unit)
{
	if (unit == 16)
		*(uint4 *)to = *(const uint4 *)from;
	else if (unit == 8)
		*(uint64_t *)to = *(const uint64_t *)from;
	else if (unit == 4)
		*(uint32_t *)to = *(const uint32_t *)from;
	else if (unit == 2)
		*(uint16_t *)to = *(const uint16_t *)from;
	else
		*to = *from;
}

/* This thread's part of a box. The host keeps grids small enough for these to fit 32 bits. */
struct part {
	uint32_t first_point, point_step;
	uint32_t first_byte, byte_step;
};

KERNEL_INLINE struct part my_part(uint32_t unit)
{
	struct part part = { blockIdx.y * blockDim.y + threadIdx.y, gridDim.y * blockDim.y,
			     (blockIdx.x * blockDim.x + threadIdx.x) * unit, gridDim.x * blockDim.x * unit };
	return part;
}

/* __grid_constant__ lets the axes be indexed where they are, with no copy for each thread. */
extern "C" __global__ void box_copy(const __grid_constant__ struct box_call call)
{
	struct part part = my_part(call.unit);
	for (uint64_t point = part.first_point; point < call.points; point += part.point_step) {
		struct box_offsets at = box_locate(&call.box, call.box.rank, point);
		for (uint64_t byte = part.first_byte; byte < call.box.run; byte += part.byte_step)
			move_unit(call.to + at.to + byte, call.from + at.from + byte, call.unit);
	}
}

extern "C" __global__ void box_fill(const __grid_constant__ struct box_fill_call fill)
{
	/* A warp reads parameters one address at a time, but shared memory all at once. */
	__shared__ __align__(BOX_MAX_UNIT) uint32_t pattern[BOX_MAX_PATTERN / 4];
	for (uint32_t i = threadIdx.y * blockDim.x + threadIdx.x; i * 4 < fill.period;
	     i += blockDim.x * blockDim.y)
		pattern[i] = fill.pattern[i];
	__syncthreads();

	const struct box_call *call = &fill.call;
	struct part part = my_part(call->unit);
	uint32_t first_phase = part.first_byte % fill.period, phase_step = part.byte_step % fill.period;
	for (uint64_t point = part.first_point; point < call->points; point += part.point_step) {
		unsigned char *run = call->to + box_locate(&call->box, call->box.rank, point).to;
		uint32_t phase = first_phase;
		for (uint64_t byte = part.first_byte; byte < call->box.run; byte += part.byte_step) {
			move_unit(run + byte, (const unsigned char *)pattern + phase, call->unit);
			phase += phase_step;
			phase -= phase < fill.period ? 0 : fill.period;
		}
	}
}
