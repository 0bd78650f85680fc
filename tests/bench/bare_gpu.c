#include "tests/bench/bare_gpu.h"

#include "daemon/backend/cuda/entries.h"
#include "kernels/table.h"

enum { MAX_HELD = 16 };

static struct {
	bool is_open;
	CUdevice device;
	CUcontext context;
	CUstream streams[BARE_STREAMS];
	CUresult first_failure; /* since the last wait */

	struct held {
		void *pinned;
		CUdeviceptr allocated;
	} held[MAX_HELD];
	unsigned held_count;
} bare;

static int verdict(CUresult result, const char *what, gpujob_error *err)
{
	if (result == CUDA_SUCCESS)
		return 0;
	struct error cause;
	int rc = driver_fail(&cause, result, "the baseline cannot %s", what);
	return fail(err, rc, "%s", cause.message);
}

static void note(CUresult result)
{
	if (bare.first_failure == CUDA_SUCCESS)
		bare.first_failure = result;
}

static CUresult open_context(int native_handle)
{
	CU_TRY(cu.DeviceGet(&bare.device, native_handle));
	CU_TRY(cu.DevicePrimaryCtxRetain(&bare.context, bare.device));
	CU_TRY(cu.CtxSetCurrent(bare.context));
	for (unsigned i = 0; i < BARE_STREAMS; i++)
		CU_TRY(cu.StreamCreate(&bare.streams[i], CU_STREAM_NON_BLOCKING));
	return CUDA_SUCCESS;
}

static int bare_open(int native_handle, gpujob_error *err)
{
	struct error cause;
	if (bare.is_open)
		return 0;
	if (driver_load(&cause) < 0)
		return fail(err, cause.code, "%s", cause.message);
	int rc = verdict(open_context(native_handle), "open the GPU beside the daemon", err);
	if (rc >= 0 && entries_load(&cause) < 0)
		return fail(err, cause.code, "%s", cause.message);
	bare.is_open = rc >= 0;
	return rc;
}

static void bare_close(void)
{
	if (!bare.is_open)
		return;
	entries_unload();
	for (unsigned i = 0; i < BARE_STREAMS; i++)
		cu.StreamDestroy(bare.streams[i]);
	cu.DevicePrimaryCtxRelease(bare.device);
}

static int check_room(gpujob_error *err)
{
	return bare.held_count < MAX_HELD ? 0 : fail(err, -EDQUOT, "a case holds more than MAX_HELD pieces");
}

static int bare_pin(const gpujob_memory *region, gpujob_error *err)
{
	int rc = check_room(err);
	if (rc >= 0)
		rc = verdict(cu.MemHostRegister(gpujob_data(region), gpujob_size(region), 0), "pin memory",
			     err);
	if (rc >= 0)
		bare.held[bare.held_count++] = (struct held){ .pinned = gpujob_data(region) };
	return rc;
}

static int bare_allocate(uint64_t size, char **device, gpujob_error *err)
{
	CUdeviceptr address = 0;
	int rc = check_room(err);
	if (rc >= 0)
		rc = verdict(cu.MemAlloc(&address, size), "allocate GPU memory", err);
	if (rc < 0)
		return rc;
	bare.held[bare.held_count++] = (struct held){ .allocated = address };
	*device = device_pointer(address);
	return 0;
}

static void bare_release(void)
{
	for (unsigned i = 0; i < BARE_STREAMS; i++)
		cu.StreamSynchronize(bare.streams[i]);
	while (bare.held_count > 0) {
		const struct held *held = &bare.held[--bare.held_count];
		if (held->pinned)
			cu.MemHostUnregister(held->pinned);
		else
			cu.MemFree(held->allocated);
	}
}

static void bare_upload(unsigned stream, char *device, const void *host, uint64_t size)
{
	note(cu.MemcpyHtoDAsync(device_address(device), host, size, bare.streams[stream]));
}

static void bare_upload_rows(unsigned stream, char *device, const void *host, uint64_t width, uint64_t rows,
			     uint64_t host_pitch)
{
	CUDA_MEMCPY2D copy = { .srcMemoryType = CU_MEMORYTYPE_HOST,
			       .srcHost = host,
			       .srcPitch = host_pitch,
			       .dstMemoryType = CU_MEMORYTYPE_DEVICE,
			       .dstDevice = device_address(device),
			       .dstPitch = width,
			       .WidthInBytes = width,
			       .Height = rows };
	note(cu.Memcpy2DAsync(&copy, bare.streams[stream]));
}

static void bare_download(unsigned stream, void *host, const char *device, uint64_t size)
{
	note(cu.MemcpyDtoHAsync(host, device_address(device), size, bare.streams[stream]));
}

static void bare_copy(unsigned stream, char *to, const char *from, uint64_t size)
{
	note(cu.MemcpyDtoDAsync(device_address(to), device_address(from), size, bare.streams[stream]));
}

static void bare_launch(unsigned stream, const struct kernel *kernel, const struct kernel_call *call)
{
	size_t number = 0;
	while (kernel_at(number) != kernel)
		number++;
	note(entries_launch_steps(number, call, (struct kernel_grid){ 0 }, bare.streams[stream]));
}

static int bare_wait(unsigned stream, gpujob_error *err)
{
	note(cu.StreamSynchronize(bare.streams[stream]));
	CUresult result = bare.first_failure;
	bare.first_failure = CUDA_SUCCESS;
	return verdict(result, "run its work on the GPU", err);
}

const struct bare_gpu bare_cuda = {
	.open = bare_open,
	.close = bare_close,
	.pin = bare_pin,
	.allocate = bare_allocate,
	.release = bare_release,
	.upload = bare_upload,
	.upload_rows = bare_upload_rows,
	.download = bare_download,
	.copy = bare_copy,
	.launch = bare_launch,
	.wait = bare_wait,
};
