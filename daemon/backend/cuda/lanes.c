/* A lane is a stream and a piece of device memory, its arena. A kernel task uploads the region bytes that it
 * reads to the arena ("stages" them), computes, and downloads those that it wrote. Each lane does that in
 * order, so the two copy engines and the multiprocessors work on different lanes at once. */
#include "daemon/backend/cuda/lanes.h"

#include "daemon/backend/cuda/entries.h"
#include "daemon/backend/cuda/transfer.h"
#include "daemon/backend/task.h"
#include "proto/minmax.h"

enum {
	MAX_LANES = 8,
	MIN_LANES = 4,       /* one each to upload, compute and download, and one being refilled */
	ARENA_FRACTION = 16, /* of the free memory, for all arenas together */
	MIN_ARENA = 2 << 20,
	MAX_ARENA = 2 * BACKEND_MAX_WORKSPACE,
	ARENA_ALIGNMENT = KERNEL_WORKSPACE_ALIGNMENT,
	CUT_BYTES = 16 << 20,  /* under a millisecond on the bus, which is how long others may have to wait */
	MERGE_BYTES = 2 << 20, /* the calls are cheap beside this, and more would delay the first launch */
	RESIDENT_SCALE = 32,   /* about how much faster device memory is than the bus */
	RESULT_BYTES = KERNEL_MAX_RESULTS * sizeof(uint64_t),
};

/* Where a timed task reads the clock. */
enum clock_mark { AT_START, AT_UPLOADED, AT_COMPUTED, AT_STOP, CLOCK_MARKS };

struct lane {
	CUstream stream;
	CUevent computed, done;
	CUevent clock[CLOCK_MARKS]; /* apart from `done`, as events that keep time are slower */
	CUdeviceptr arena, results;
	uint64_t *host_results; /* pinned */

	struct task *task;
	uint32_t staged;     /* a bit for each operand that is in the arena */
	bool marks_computed; /* `computed` was recorded for this task */
};

static struct {
	struct lane lanes[MAX_LANES];
	uint32_t busy;
	uint64_t arena_size, max_pitch;
} gpu;

/* ---- set-up ---- */

static CUresult lane_open(struct lane *lane)
{
	CU_TRY(cu.StreamCreate(&lane->stream, CU_STREAM_NON_BLOCKING));
	CU_TRY(cu.EventCreate(&lane->computed, CU_EVENT_DISABLE_TIMING));
	CU_TRY(cu.EventCreate(&lane->done, CU_EVENT_DISABLE_TIMING));
	for (enum clock_mark mark = 0; mark < CLOCK_MARKS; mark++)
		CU_TRY(cu.EventCreate(&lane->clock[mark], CU_EVENT_DEFAULT));
	CU_TRY(cu.MemAlloc(&lane->arena, gpu.arena_size));
	CU_TRY(cu.MemAlloc(&lane->results, RESULT_BYTES));
	return cu.MemHostAlloc((void **)&lane->host_results, RESULT_BYTES, 0);
}

static void lane_close(struct lane *lane)
{
	if (lane->host_results)
		cu.MemFreeHost(lane->host_results);
	if (lane->results)
		cu.MemFree(lane->results);
	if (lane->arena)
		cu.MemFree(lane->arena);
	CUevent events[] = { lane->computed,           lane->done,
			     lane->clock[AT_START],    lane->clock[AT_UPLOADED],
			     lane->clock[AT_COMPUTED], lane->clock[AT_STOP] };
	for (size_t i = 0; i < sizeof events / sizeof(CUevent); i++)
		if (events[i])
			cu.EventDestroy(events[i]);
	if (lane->stream)
		cu.StreamDestroy(lane->stream);
	*lane = (struct lane){ 0 };
}

CUresult lanes_open(uint64_t memory_free, uint64_t max_pitch, struct device_info *info)
{
	/* A cut job gets half an arena. The rest is for its workspace and what cutting leaves whole. */
	uint64_t budget = memory_free / ARENA_FRACTION;
	info->lanes = (uint32_t)MAX(MIN(budget / 2 / CUT_BYTES, MAX_LANES), MIN_LANES);
	gpu.arena_size = MAX(MIN(budget / info->lanes, MAX_ARENA), MIN_ARENA) / MIN_ARENA * MIN_ARENA;
	gpu.max_pitch = max_pitch;
	info->cut_bytes = MIN(gpu.arena_size / 2, CUT_BYTES);
	info->merge_bytes = MIN(info->cut_bytes, MERGE_BYTES);
	info->resident_scale = RESIDENT_SCALE;
	info->max_workspace = gpu.arena_size / 2;
	for (uint32_t i = 0; i < info->lanes; i++)
		CU_TRY(lane_open(&gpu.lanes[i]));
	return CUDA_SUCCESS;
}

void lanes_close(void)
{
	for (unsigned i = 0; i < MAX_LANES; i++)
		lane_close(&gpu.lanes[i]);
	gpu.busy = 0;
}

/* ---- staging ---- */

/* A bit for each of a task's regions and buffers that has some of `access`. */
static uint32_t operands_with(const struct task *task, enum kernel_access access)
{
	uint32_t bits = 0;
	for (unsigned i = 0; i < task->operand_count; i++)
		if (task->operands[i].memory && task->operands[i].access & access)
			bits |= 1U << i;
	return bits;
}

static uint32_t uploads(const struct lane *lane)
{
	return lane->staged & operands_with(lane->task, KERNEL_READ);
}

static uint32_t downloads(const struct lane *lane)
{
	return lane->staged & operands_with(lane->task, KERNEL_WRITE);
}

/* Takes the lowest bit out of a set that is not empty, and returns its number. */
static unsigned take_bit(uint32_t *bits)
{
	unsigned number = (unsigned)__builtin_ctz(*bits);
	*bits &= *bits - 1;
	return number;
}

/* Points a kernel's arrays at the arena or, failing that, at where they lie. A variable array is never
 * staged: downloading it whole would be slow, and would show what other jobs left in the arena. */
static void place_arrays(struct lane *lane)
{
	struct task *task = lane->task;
	uint64_t used = roundup(kernel_workspace(task->kernel, &task->call), ARENA_ALIGNMENT);
	task->call.workspace = device_pointer(lane->arena);
	for (uint32_t arrays = operands_with(task, KERNEL_READ_WRITE); arrays;) {
		unsigned i = take_bit(&arrays);
		const struct operand *operand = &task->operands[i];
		if (operand->memory->host && !operand->memory->in_place && operand->size > 0 &&
		    !task->kernel->params[i].variable && operand->size <= gpu.arena_size - used) {
			task->call.args[i].data = device_pointer(lane->arena + used);
			lane->staged |= 1U << i;
			used += roundup(operand->size, ARENA_ALIGNMENT);
		} else {
			task->call.args[i].data = operand_on_device(operand);
		}
	}
	task->call.results = device_pointer(lane->results);
}

static CUresult upload(const struct lane *lane)
{
	const struct task *task = lane->task;
	for (uint32_t left = uploads(lane); left;) {
		unsigned i = take_bit(&left);
		CU_TRY(cu.MemcpyHtoDAsync(device_address(task->call.args[i].data),
					  operand_on_host(&task->operands[i]), task->operands[i].size,
					  lane->stream));
	}
	return CUDA_SUCCESS;
}

static CUresult download(const struct lane *lane)
{
	const struct task *task = lane->task;
	for (uint32_t left = downloads(lane); left;) {
		unsigned i = take_bit(&left);
		CU_TRY(cu.MemcpyDtoHAsync(operand_on_host(&task->operands[i]),
					  device_address(task->call.args[i].data), task->operands[i].size,
					  lane->stream));
	}
	return CUDA_SUCCESS;
}

/* ---- order between lanes ---- */

/* Whether any of the chosen operands of `task` shares bytes with one of `other` that has some of `access`. */
static bool overlaps(const struct task *task, uint32_t chosen, const struct task *other,
		     enum kernel_access access)
{
	while (chosen) {
		const struct operand *a = &task->operands[take_bit(&chosen)];
		for (uint32_t theirs = operands_with(other, access); theirs;) {
			const struct operand *b = &other->operands[take_bit(&theirs)];
			if (a->memory == b->memory && a->offset < b->offset + b->size &&
			    b->offset < a->offset + a->size)
				return true;
		}
	}
	return false;
}

/* Of the lanes in `earlier`, those that write what this one uploads. */
static uint32_t writers_of_uploads(const struct lane *lane, uint32_t earlier)
{
	uint32_t writers = 0;
	while (earlier) {
		unsigned i = take_bit(&earlier);
		if (overlaps(lane->task, uploads(lane), gpu.lanes[i].task, KERNEL_WRITE))
			writers |= 1U << i;
	}
	return writers;
}

/* An earlier task's downloads are waited for only by a task that uses their bytes. */
static CUresult wait_for(const struct lane *lane, uint32_t earlier)
{
	while (earlier) {
		const struct lane *other = &gpu.lanes[take_bit(&earlier)];
		bool early = other->marks_computed &&
			     !overlaps(other->task, downloads(other), lane->task, KERNEL_READ_WRITE);
		CU_TRY(cu.StreamWaitEvent(lane->stream, early ? other->computed : other->done, 0));
	}
	return CUDA_SUCCESS;
}

/* ---- running ---- */

static bool has_results(const struct task *task)
{
	return task->kind == TASK_KERNEL && task->kernel->results[0];
}

static CUresult mark_time(const struct lane *lane, enum clock_mark mark)
{
	return lane->task->timed ? cu.EventRecord(lane->clock[mark], lane->stream) : CUDA_SUCCESS;
}

static CUresult time_between(const struct lane *lane, enum clock_mark from, enum clock_mark to, uint64_t *ns)
{
	float milliseconds;
	CU_TRY(cu.EventElapsedTime(&milliseconds, lane->clock[from], lane->clock[to]));
	*ns = milliseconds > 0 ? (uint64_t)(milliseconds * 1e6) : 0;
	return CUDA_SUCCESS;
}

static CUresult run_kernel(struct lane *lane, uint32_t before_launch)
{
	const struct task *task = lane->task;
	if (has_results(task))
		CU_TRY(cu.MemsetD8Async(lane->results, 0, RESULT_BYTES, lane->stream));
	CU_TRY(upload(lane));
	CU_TRY(mark_time(lane, AT_UPLOADED));
	CU_TRY(wait_for(lane, before_launch));
	CU_TRY(entries_launch_steps(task->kernel_number, &task->call, task->grid, lane->stream));
	CU_TRY(mark_time(lane, AT_COMPUTED));

	/* Only where a chain may form: the next link can then compute while this one downloads. */
	lane->marks_computed =
		(downloads(lane) || has_results(task)) && operands_with(task, KERNEL_WRITE) & ~lane->staged;
	if (lane->marks_computed)
		CU_TRY(cu.EventRecord(lane->computed, lane->stream));
	CU_TRY(download(lane));
	if (has_results(task))
		CU_TRY(cu.MemcpyDtoHAsync(lane->host_results, lane->results, RESULT_BYTES, lane->stream));
	return CUDA_SUCCESS;
}

CUresult lanes_start(struct task *task)
{
	struct lane *lane = &gpu.lanes[task->lane];
	lane->task = task;
	lane->staged = 0;
	lane->marks_computed = false;

	/* A timed task does all its waiting first, so that none of it is counted. */
	uint32_t earlier = task->after & gpu.busy, first = earlier;
	if (task->kind == TASK_KERNEL) {
		place_arrays(lane);
		first = task->timed ? earlier : writers_of_uploads(lane, earlier);
	}
	CU_TRY(wait_for(lane, first));
	CU_TRY(mark_time(lane, AT_START));

	if (task->kind == TASK_KERNEL)
		CU_TRY(run_kernel(lane, earlier & ~first));
	else if (task->kind == TASK_COPY)
		CU_TRY(transfer_copy(task, gpu.max_pitch, lane->stream));
	else
		CU_TRY(transfer_fill(task, lane->stream));

	CU_TRY(mark_time(lane, AT_STOP));
	CU_TRY(cu.EventRecord(lane->done, lane->stream));
	gpu.busy |= 1U << task->lane;
	return CUDA_SUCCESS;
}

static CUresult collect(const struct lane *lane)
{
	struct task *task = lane->task;
	if (has_results(task))
		memcpy(task->results, lane->host_results, RESULT_BYTES);
	if (task->timed)
		CU_TRY(time_between(lane, AT_START, AT_STOP, &task->device_ns));
	if (task->timed && uploads(lane))
		CU_TRY(time_between(lane, AT_START, AT_UPLOADED, &task->upload_ns));
	if (task->timed && downloads(lane))
		CU_TRY(time_between(lane, AT_COMPUTED, AT_STOP, &task->download_ns));
	return CUDA_SUCCESS;
}

/* Events are polled, since a host callback would never run after a fault. */
CUresult lanes_reap(uint32_t *finished)
{
	*finished = 0;
	for (uint32_t left = gpu.busy; left;) {
		unsigned i = take_bit(&left);
		CUresult state = cu.EventQuery(gpu.lanes[i].done);
		if (state == CUDA_ERROR_NOT_READY)
			continue;
		CU_TRY(state);
		CU_TRY(collect(&gpu.lanes[i]));
		gpu.busy &= ~(1U << i);
		*finished |= 1U << i;
	}
	return CUDA_SUCCESS;
}
