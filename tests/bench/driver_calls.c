/* Driver calls that the CUDA back end could use, each beside the one it does. No daemon takes part. */
#include <dlfcn.h>
#include <string.h>

#include "daemon/backend/cuda/entries.h"
#include "kernels/memory/memory.h"
#include "tests/bench/measure.h"
#include "tests/bench/pattern.h"
#include "tests/bench/report.h"

/* The pieces lie in every other place, so that the driver cannot join them. */
enum { PIECES = 32, LARGEST_PIECE = 256 * KIB, SPAN = 2 * PIECES * LARGEST_PIECE, WORDS = 256 };

struct rig {
	CUstream stream;
	CUevent event;
	struct pinned {
		char data[SPAN], echo[SPAN];
		_Atomic uint32_t flag;
	} * host;
	CUdeviceptr mapped, device;

	const struct entry *entry;
	uint32_t launches;
	PFN_cuStreamWriteValue32_v11070 write_value;

	size_t piece_size;
	void *copy_batch;
};

static int verdict(CUresult result, gpujob_error *err)
{
	struct error cause;
	if (result == CUDA_SUCCESS)
		return 0;
	int rc = driver_fail(&cause, result, "a driver call failed");
	return fail(err, rc, "%s", cause.message);
}

/* NULL if the driver is too old to have it. */
static void *find_call(const char *name, int version)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW), *address = NULL;
	((PFN_cuGetProcAddress_v12000)dlsym(library, "cuGetProcAddress_v2"))(
		name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
	dlclose(library);
	return address;
}

static CUresult rig_open(struct rig *rig)
{
	CU_TRY(cu.StreamCreate(&rig->stream, CU_STREAM_NON_BLOCKING));
	CU_TRY(cu.EventCreate(&rig->event, CU_EVENT_DISABLE_TIMING));
	CU_TRY(cu.MemAlloc(&rig->device, SPAN));
	CU_TRY(cu.MemHostAlloc((void **)&rig->host, sizeof *rig->host, CU_MEMHOSTALLOC_DEVICEMAP));
	return cu.MemHostGetDevicePointer(&rig->mapped, rig->host, 0);
}

static void rig_close(struct rig *rig)
{
	if (rig->stream)
		cu.StreamSynchronize(rig->stream);
	if (rig->host)
		cu.MemFreeHost(rig->host);
	if (rig->device)
		cu.MemFree(rig->device);
	if (rig->event)
		cu.EventDestroy(rig->event);
	if (rig->stream)
		cu.StreamDestroy(rig->stream);
}

/* ---- noticing completion ---- */

/* The kernel writes the number of its launch to the host, which shows whether it had really finished. */
static CUresult launch(struct rig *rig)
{
	struct kernel_call call = { .args = { [AFFINE_IN].data = device_pointer(rig->device),
					      [AFFINE_OUT].data = device_pointer(rig->mapped),
					      [AFFINE_ADD].integer = ++rig->launches },
				    .dims[MEMORY_WORDS] = WORDS };
	return entry_launch(rig->entry, kernel_grid_for(WORDS), &call, rig->stream);
}

static CUresult poll_event(const struct rig *rig)
{
	CU_TRY(cu.EventRecord(rig->event, rig->stream));
	CUresult state = CUDA_ERROR_NOT_READY;
	while (state == CUDA_ERROR_NOT_READY)
		state = cu.EventQuery(rig->event);
	return state;
}

/* A flag shows no fault, so a wait that lasts goes on in the driver. */
static CUresult poll_flag(const struct rig *rig)
{
	CU_TRY(rig->write_value(rig->stream, rig->mapped + offsetof(struct pinned, flag), rig->launches, 0));
	for (double limit = now_seconds() + 0.1; rig->host->flag != rig->launches;)
		if (now_seconds() > limit)
			return cu.StreamSynchronize(rig->stream);
	return CUDA_SUCCESS;
}

struct method {
	struct rig *rig;
	CUresult (*call)(const struct rig *rig);
};

static int round_trips(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct method *method = context;
	struct rig *rig = method->rig;
	int rc = 0;
	for (uint64_t i = 0; i < count && rc >= 0; i++) {
		rc = verdict(launch(rig), err);
		if (rc >= 0)
			rc = verdict(method->call(rig), err);
		if (rc >= 0 && ((const uint32_t *)rig->host->data)[WORDS - 1] != rig->launches)
			rc = fail(err, -EBADMSG, "a kernel was reported done before its output came");
	}
	return rc;
}

static int compare_completion(const struct bench *bench, struct rig *rig, gpujob_error *err)
{
	size_t number = 0;
	while (kernel_at(number) != kernel_named("memory.affine"))
		number++;
	rig->entry = &entries.steps[number][0];
	rig->host->flag = 0;
	rig->write_value = (PFN_cuStreamWriteValue32_v11070)find_call("cuStreamWriteValue32", 11070);
	if (!rig->write_value)
		return fail(err, -ENOTSUP, "the driver lacks cuStreamWriteValue32");
	struct runner runners[] = { { .run = round_trips, .context = &(struct method){ rig, poll_flag } },
				    { .run = round_trips, .context = &(struct method){ rig, poll_event } } };
	int rc = race(runners, LENGTH(runners), 1, bench->seconds, err);
	if (rc < 0)
		return rc;
	report(bench, &(struct row){ .name = "driver/flag",
				     .unit = "us",
				     .is_time = true,
				     .value = 1e6 / runners[0].rate,
				     .baseline = "polling cuEventQuery, as the back end does",
				     .baseline_value = 1e6 / runners[1].rate });
	return 0;
}

/* ---- many small copies ---- */

static CUresult copy_singly(const struct rig *rig)
{
	for (size_t i = 0, size = rig->piece_size; i < PIECES; i++)
		CU_TRY(cu.MemcpyHtoDAsync(rig->device + 2 * i * size, rig->host->data + 2 * i * size, size,
					  rig->stream));
	return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 12080
static CUresult copy_as_batch(const struct rig *rig)
{
	CUdeviceptr to[PIECES], from[PIECES];
	size_t sizes[PIECES], first = 0, failed = 0;
	for (size_t i = 0; i < PIECES; i++) {
		sizes[i] = rig->piece_size;
		to[i] = rig->device + 2 * i * sizes[i];
		from[i] = device_address(rig->host->data + 2 * i * sizes[i]);
	}
	CUmemcpyAttributes attributes = { .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM };
	return ((PFN_cuMemcpyBatchAsync_v12080)rig->copy_batch)(to, from, sizes, PIECES, &attributes, &first,
								1, &failed, rig->stream);
}
#else
#define copy_as_batch NULL
#endif

static int batches(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct method *method = context;
	CUresult result = CUDA_SUCCESS;
	for (uint64_t i = 0; i < count && result == CUDA_SUCCESS; i++)
		result = method->call(method->rig);
	return verdict(result ? result : cu.StreamSynchronize(method->rig->stream), err);
}

static CUresult there_and_back(const struct method *method, size_t span)
{
	const struct rig *rig = method->rig;
	CU_TRY(cu.MemsetD8Async(rig->device, 0, span, rig->stream));
	CU_TRY(method->call(rig));
	CU_TRY(cu.MemcpyDtoHAsync(rig->host->echo, rig->device, span, rig->stream));
	return cu.StreamSynchronize(rig->stream);
}

static int check_copies(const struct method *method, gpujob_error *err)
{
	struct pinned *host = method->rig->host;
	size_t size = method->rig->piece_size, span = size * 2 * PIECES;
	pattern_write(host->data, span, size);
	int rc = verdict(there_and_back(method, span), err);
	for (size_t at = 0; at < span && rc >= 0; at += 2 * size)
		if (memcmp(host->data + at, host->echo + at, size) != 0)
			rc = fail(err, -EBADMSG, "an uploaded piece came back changed");
	return rc;
}

static int compare_copies(const struct bench *bench, struct rig *rig, gpujob_error *err)
{
	struct runner runners[] = { { .run = batches, .context = &(struct method){ rig, copy_as_batch } },
				    { .run = batches, .context = &(struct method){ rig, copy_singly } } };
	int rc = check_copies(runners[0].context, err);
	if (rc >= 0)
		rc = check_copies(runners[1].context, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), 1, bench->seconds / 2, err);
	if (rc < 0)
		return rc;
	char name[32];
	snprintf(name, sizeof name, "driver/batch/%zuKiB", rig->piece_size / KIB);
	report(bench, &(struct row){ .name = name,
				     .unit = "copies/s",
				     .value = runners[0].rate * PIECES,
				     .baseline = "a cuMemcpyHtoDAsync for each, as in the back end",
				     .baseline_value = runners[1].rate * PIECES });
	return 0;
}

int bench_driver_calls(const struct bench *bench, gpujob_error *err)
{
	__attribute__((cleanup(rig_close))) struct rig rig = { 0 };
	int rc = verdict(rig_open(&rig), err);
	if (rc >= 0)
		rc = compare_completion(bench, &rig, err);
	rig.copy_batch = CUDA_VERSION >= 12080 ? find_call("cuMemcpyBatchAsync", 12080) : NULL;
	if (!rig.copy_batch) {
		fputs("gpujob-bench: driver/batch is left out, as it needs CUDA 12.8\n", stderr);
		return rc;
	}
	size_t largest = bench->quick ? 4 * KIB : LARGEST_PIECE;
	for (rig.piece_size = 4 * (size_t)KIB; rig.piece_size <= largest && rc >= 0; rig.piece_size *= 8)
		rc = compare_copies(bench, &rig, err);
	return rc;
}
