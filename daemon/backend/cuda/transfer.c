#include "daemon/backend/cuda/transfer.h"

#include "daemon/backend/cuda/box_call.h"
#include "daemon/backend/cuda/entries.h"
#include "daemon/backend/task.h"
#include "proto/minmax.h"

enum {
	MIN_ENGINE_ROW = 256, /* a copy engine spends nanoseconds on each row, however narrow */
	MAX_ENGINE_CALLS = 4, /* each call costs this thread as much as a launch */
	BLOCK_THREADS = 256,
	UNITS_PER_THREAD = 4,
	MAX_BLOCKS = 1 << 14,
};

static struct box_call box_call_for(const struct task *task)
{
	const struct box *box = &task->box;
	struct box_call call = {
		.box = *box,
		.points = box_points(box, box->rank),
		.to = operand_on_device(&task->operands[TASK_TO]),
		.from = task->kind == TASK_COPY ? operand_on_device(&task->operands[TASK_FROM]) : NULL,
	};
	uint64_t bits = BOX_MAX_UNIT | box->run | device_address(call.to) | device_address(call.from);
	for (uint32_t axis = 0; axis < box->rank; axis++)
		bits |= box->axes[axis].to_pitch | box->axes[axis].from_pitch;
	call.unit = (uint32_t)(bits & -bits);
	return call;
}

/* A block is as wide as a run where it can be, and as many runs high as then fit. */
static struct kernel_grid box_grid(const struct box_call *call)
{
	uint64_t units = call->box.run / call->unit;
	uint32_t width = 1;
	while (width < BLOCK_THREADS && width < units)
		width *= 2;
	uint32_t height = BLOCK_THREADS / width;
	uint32_t along = (uint32_t)MIN(howmany(units, (uint64_t)width * UNITS_PER_THREAD), MAX_BLOCKS);
	uint32_t across = (uint32_t)MIN(howmany(call->points, height), MAX_BLOCKS / MAX(along, 1));
	return (struct kernel_grid){ { along, across }, { width, height } };
}

/* Region to region is left to the kernel: the driver would copy on this thread, waiting for the stream. So
 * are strided copies within the device, which the driver may refuse for pitches that it did not choose. */
static bool suits_copy_engine(const struct task *task, uint64_t max_pitch)
{
	const struct box *box = &task->box;
	unsigned regions = !!task->operands[TASK_TO].memory->host + !!task->operands[TASK_FROM].memory->host;
	if (box->rank == 0)
		return regions < 2;
	const struct box_axis *rows = &box->axes[box->rank - 1];
	return regions == 1 && box->run >= MIN_ENGINE_ROW &&
	       box_points(box, box->rank - 1) <= MAX_ENGINE_CALLS &&
	       MIN(rows->to_pitch, rows->from_pitch) >= box->run &&
	       MAX(rows->to_pitch, rows->from_pitch) <= max_pitch;
}

static CUresult copy_run(const struct operand *to, const struct operand *from, uint64_t size, CUstream stream)
{
	CUdeviceptr to_device = device_address(operand_on_device(to));
	CUdeviceptr from_device = device_address(operand_on_device(from));
	if (from->memory->host)
		return cu.MemcpyHtoDAsync(to_device, operand_on_host(from), size, stream);
	if (to->memory->host)
		return cu.MemcpyDtoHAsync(operand_on_host(to), from_device, size, stream);
	return cu.MemcpyDtoDAsync(to_device, from_device, size, stream);
}

/* Copies the rows of the last axis, at one point of the other axes, between a region and a buffer. */
static CUresult copy_plane(const struct task *task, uint64_t point, CUstream stream)
{
	const struct operand *to = &task->operands[TASK_TO], *from = &task->operands[TASK_FROM];
	const struct box *box = &task->box;
	const struct box_axis *rows = &box->axes[box->rank - 1];
	struct box_offsets at = box_locate(box, box->rank - 1, point);
	CUDA_MEMCPY2D copy = { .srcPitch = rows->from_pitch,
			       .dstPitch = rows->to_pitch,
			       .WidthInBytes = box->run,
			       .Height = rows->extent };
	if (from->memory->host) {
		copy.srcMemoryType = CU_MEMORYTYPE_HOST;
		copy.srcHost = (char *)operand_on_host(from) + at.from;
		copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
		copy.dstDevice = device_address(operand_on_device(to)) + at.to;
	} else {
		copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
		copy.srcDevice = device_address(operand_on_device(from)) + at.from;
		copy.dstMemoryType = CU_MEMORYTYPE_HOST;
		copy.dstHost = (char *)operand_on_host(to) + at.to;
	}
	return cu.Memcpy2DAsync(&copy, stream);
}

CUresult transfer_copy(const struct task *task, uint64_t max_pitch, CUstream stream)
{
	const struct box *box = &task->box;
	if (!suits_copy_engine(task, max_pitch)) {
		struct box_call call = box_call_for(task);
		return entry_launch(&entries.box_copy, box_grid(&call), &call, stream);
	}
	if (box->rank == 0)
		return copy_run(&task->operands[TASK_TO], &task->operands[TASK_FROM], box->run, stream);
	for (uint64_t point = 0; point < box_points(box, box->rank - 1); point++)
		CU_TRY(copy_plane(task, point, stream));
	return CUDA_SUCCESS;
}

static CUresult fill_by_kernel(const struct task *task, CUstream stream)
{
	struct box_fill_call fill = { .call = box_call_for(task), .period = task->pattern_size };
	while (fill.period % fill.call.unit != 0) {
		if (fill.period * 2 <= BOX_MAX_PATTERN)
			fill.period *= 2;
		else
			fill.call.unit /= 2;
	}
	for (uint32_t byte = 0; byte < fill.period; byte += task->pattern_size)
		memcpy((char *)fill.pattern + byte, task->pattern, task->pattern_size);
	return entry_launch(&entries.box_fill, box_grid(&fill.call), &fill, stream);
}

CUresult transfer_fill(const struct task *task, CUstream stream)
{
	const struct operand *to = &task->operands[TASK_TO];
	if (task->box.rank > 0 || to->memory->host)
		return fill_by_kernel(task, stream);

	CUdeviceptr address = device_address(operand_on_device(to));
	uint32_t word; /* little-endian, as every CUDA host is */
	memcpy(&word, task->pattern, sizeof word);
	if (pattern_repeats_every(task, 1))
		return cu.MemsetD8Async(address, (uint8_t)word, task->box.run, stream);
	if (address % 2 == 0 && pattern_repeats_every(task, 2))
		return cu.MemsetD16Async(address, (uint16_t)word, task->box.run / 2, stream);
	if (address % 4 == 0 && pattern_repeats_every(task, 4))
		return cu.MemsetD32Async(address, word, task->box.run / 4, stream);
	return fill_by_kernel(task, stream);
}
