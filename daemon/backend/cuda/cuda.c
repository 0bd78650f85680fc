/* A GPU as a device: its context, its properties and its memory. Tasks run in lanes.c. */
#include "daemon/backend/cuda/entries.h"
#include "daemon/backend/cuda/lanes.h"
#include "daemon/backend/cuda/nvml.h"

#include <inttypes.h>
#include <threads.h>

static struct {
	CUdevice device;
	char bus[32];
	CUcontext context;
	CUstream filling; /* of new buffers */
} cuda;

/* Each thread has its own current context. If setting it fails, so does the call that follows. */
static void enter_context(void)
{
	static thread_local CUcontext current;
	if (current != cuda.context && cu.CtxSetCurrent(cuda.context) == CUDA_SUCCESS)
		current = cuda.context;
}

static CUresult describe(struct device_info *info, uint32_t *max_pitch)
{
	uint32_t major, minor;
	const struct {
		CUdevice_attribute attribute;
		uint32_t *value;
	} questions[] = {
		{ CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major },
		{ CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor },
		{ CU_DEVICE_ATTRIBUTE_MAX_PITCH, max_pitch },
		{ CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &info->shared_memory_per_block },
		{ CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &info->multiprocessors },
		{ CU_DEVICE_ATTRIBUTE_WARP_SIZE, &info->warp_size },
		{ CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &info->max_threads },
		{ CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, &info->max_threads_per_axis[0] },
		{ CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, &info->max_threads_per_axis[1] },
		{ CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, &info->max_threads_per_axis[2] },
		{ CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &info->max_blocks_per_axis[0] },
		{ CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, &info->max_blocks_per_axis[1] },
		{ CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, &info->max_blocks_per_axis[2] },
	};
	for (size_t i = 0; i < sizeof questions / sizeof *questions; i++)
		CU_TRY(cu.DeviceGetAttribute((int *)questions[i].value, questions[i].attribute, cuda.device));
	info->max_blocks = info->max_blocks_per_axis[0];
	info->native_handle = cuda.device;
	info->vector_bytes = 16;
	info->pipelines = 2;
	info->brief_bytes = 1 << 20;
	info->row_alignment = 256; /* all that cuMemAlloc promises for the start of a buffer */

	const CUdevice_attribute host_numa_id = 134; /* which drivers and headers before 12.2 do not know */
	if (cu.DeviceGetAttribute(&info->numa_node, host_numa_id, cuda.device))
		info->numa_node = -1;

	CU_TRY(cu.DeviceGetPCIBusId(cuda.bus, sizeof cuda.bus, cuda.device));
	snprintf(info->detail, sizeof info->detail, "sm_%u%u, %s", major, minor, cuda.bus);
	return cu.DeviceGetName(info->name, sizeof info->name, cuda.device);
}

static CUresult open_context(unsigned index)
{
	CUcontext context;
	CU_TRY(cu.DeviceGet(&cuda.device, (int)index));
	CU_TRY(cu.DevicePrimaryCtxRetain(&context, cuda.device));
	cuda.context = context;
	CU_TRY(cu.CtxSetCurrent(context));
	return cu.StreamCreate(&cuda.filling, CU_STREAM_NON_BLOCKING);
}

static int open_device(unsigned index, struct device_info *info, struct error *err)
{
	uint32_t max_pitch = 0;
	size_t available = 0, total = 0;
	CUresult result = open_context(index);
	if (!result)
		result = describe(info, &max_pitch);
	if (!result)
		result = cu.MemGetInfo(&available, &total);
	if (result)
		return driver_fail(err, result, "cannot open GPU %u", index);
	info->memory_total = total;

	int rc = entries_load(err);
	if (rc < 0)
		return rc;
	result = lanes_open(available, max_pitch, info);
	if (result)
		return driver_fail(err, result,
				   "cannot set up streams and device memory on GPU %u (%zu MiB free)", index,
				   available >> 20);
	return 0;
}

static void cuda_close(void)
{
	if (!cuda.context)
		return;
	enter_context();
	lanes_close();
	entries_unload();
	if (cuda.filling)
		cu.StreamDestroy(cuda.filling);
	cu.DevicePrimaryCtxRelease(cuda.device);
	cuda.filling = NULL;
	cuda.context = NULL;
}

static int cuda_open(const struct backend_config *config, struct device_info *info, struct error *err)
{
	int rc = driver_load(err), count = 0;
	if (rc < 0)
		return rc;
	CUresult result = cu.DeviceGetCount(&count);
	if (result)
		return driver_fail(err, result, "cannot count the GPUs");
	if (config->device >= (unsigned)count)
		return fail(
			err, -ENODEV,
			"there is no GPU %u among the %d visible: check nvidia-smi and CUDA_VISIBLE_DEVICES",
			config->device, count);
	*info = (struct device_info){ .device_count = (uint32_t)count };
	rc = open_device(config->device, info, err);
	if (rc < 0)
		cuda_close();
	return rc;
}

static int cuda_pin(struct memory *region, struct error *err)
{
	enter_context();
	CUdeviceptr address = 0;
	CUresult result = cu.MemHostRegister(region->host, region->size, CU_MEMHOSTREGISTER_DEVICEMAP);
	if (!result) {
		result = cu.MemHostGetDevicePointer(&address, region->host, 0);
		if (result)
			cu.MemHostUnregister(region->host);
	}
	if (result)
		return driver_fail(err, result,
				   "the driver refused to pin %" PRIu64
				   " bytes (use fewer or smaller regions, "
				   "in writable shared memory)",
				   region->size);
	region->device = device_pointer(address);
	return 0;
}

static void cuda_unpin(struct memory *region)
{
	enter_context();
	cu.MemHostUnregister(region->host);
	region->device = NULL;
}

static uint64_t cuda_memory_free(void)
{
	enter_context();
	size_t available, total;
	return cu.MemGetInfo(&available, &total) == CUDA_SUCCESS ? available : 0;
}

static CUresult initialise(CUdeviceptr address, const void *contents, uint64_t size)
{
	CU_TRY(contents ? cu.MemcpyHtoDAsync(address, contents, size, cuda.filling)
			: cu.MemsetD8Async(address, 0, size, cuda.filling));
	return cu.StreamSynchronize(cuda.filling);
}

static int cuda_allocate(struct memory *buffer, const void *contents, struct error *err)
{
	enter_context();
	CUdeviceptr address;
	CUresult result = cu.MemAlloc(&address, buffer->size);
	if (result == CUDA_ERROR_OUT_OF_MEMORY)
		return fail(err, -ENOMEM,
			    "out of device memory: a buffer of %" PRIu64 " bytes does not fit in the %" PRIu64
			    " available; free other buffers or ask for less",
			    buffer->size, cuda_memory_free());
	if (!result) {
		result = initialise(address, contents, buffer->size);
		if (result)
			cu.MemFree(address);
	}
	if (result)
		return driver_fail(err, result, "cannot allocate %" PRIu64 " bytes of device memory",
				   buffer->size);
	buffer->device = device_pointer(address);
	return 0;
}

static void cuda_free(struct memory *buffer)
{
	enter_context();
	cu.MemFree(device_address(buffer->device));
	buffer->device = NULL;
}

static int cuda_load(const struct kernel_family *family, struct error *err)
{
	enter_context();
	return entries_add(family, kernel_count(), err);
}

static int cuda_start(struct task *task, struct error *err)
{
	enter_context();
	CUresult result = lanes_start(task);
	return result ? driver_fail(err, result, "the GPU failed as a job was started") : 0;
}

static int cuda_reap(uint32_t *finished_lanes, struct error *err)
{
	enter_context();
	CUresult result = lanes_reap(finished_lanes);
	return result ? driver_fail(err, result, "the GPU failed while jobs were running") : 0;
}

static int cuda_check(struct error *err)
{
	enter_context();
	CUresult result = cu.StreamQuery(cuda.filling);
	return result && result != CUDA_ERROR_NOT_READY ? driver_fail(err, result, "the GPU has failed") : 0;
}

static bool cuda_sense(struct device_sensors *sensors)
{
	return nvml_sense(cuda.bus, sensors);
}

const struct backend cuda_backend = {
	.name = "cuda",
	.open = cuda_open,
	.close = cuda_close,
	.pin = cuda_pin,
	.unpin = cuda_unpin,
	.allocate = cuda_allocate,
	.free = cuda_free,
	.memory_free = cuda_memory_free,
	.load = cuda_load,
	.start = cuda_start,
	.reap = cuda_reap,
	.check = cuda_check,
	.sense = cuda_sense,
};
