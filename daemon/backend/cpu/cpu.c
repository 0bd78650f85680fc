/* The CPU as a device. It has one lane: start() runs a task to its end, in place on shared memory. */
#include "daemon/backend/cpu/copy.h"
#include "daemon/backend/cpu/team.h"
#include "daemon/backend/host.h"
#include "daemon/backend/task.h"
#include "kernels/isa.h"
#include "kernels/table.h"
#include "proto/clock.h"

#include <inttypes.h>
#include <sys/mman.h>

#include <unistd.h>

enum {
	MIN_SHARE_BYTES = 256 << 10, /* less than this is done before another thread has started on it */
	/* Enough frames for a kernel to reuse its constants from cache, yet only milliseconds of work. */
	TASK_BYTES_PER_THREAD = 48 << 20,
	BRIEF_BYTES_PER_THREAD = 256 << 10,
	SPARE_MEMORY = 64 << 20, /* left to the rest of the machine */
};

static struct {
	struct backend_config config;
	struct team *team;
	void *workspace;
	unsigned step; /* of the running kernel */
	uint32_t finished_lanes;
} cpu;

static void describe(struct device_info *info)
{
	static const uint32_t vector_bytes[KERNEL_ISA_COUNT] = { 16, 32, 64 };
	unsigned threads = cpu.config.threads;
	*info = (struct device_info){
		.device_count = 1,
		.numa_node = -1,
		.memory_total = host_memory_total(),
		.shared_memory_per_block = 64 << 10,
		.multiprocessors = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
		.warp_size = 1,
		.max_threads = UINT32_MAX,
		.max_threads_per_axis = { UINT32_MAX, UINT32_MAX, UINT32_MAX },
		.max_blocks = UINT32_MAX,
		.max_blocks_per_axis = { UINT32_MAX, UINT32_MAX, UINT32_MAX },
		.vector_bytes = vector_bytes[cpu.config.isa],
		.pipelines = 4,
		.row_alignment = vector_bytes[cpu.config.isa],
		.lanes = 1,
		.brief_bytes = (uint64_t)threads * BRIEF_BYTES_PER_THREAD,
		.cut_bytes = (uint64_t)threads * TASK_BYTES_PER_THREAD,
		.merge_bytes = (uint64_t)threads * TASK_BYTES_PER_THREAD,
		.resident_scale = 1,
		.max_workspace = BACKEND_MAX_WORKSPACE,
	};
	host_processor_name(info->name, sizeof info->name);
	snprintf(info->detail, sizeof info->detail, "%s, %u thread%s", kernel_isa_names[cpu.config.isa],
		 threads, threads == 1 ? "" : "s");
}

static int cpu_load(const struct kernel_family *family, struct error *err)
{
	for (size_t i = 0; i < family->count; i++)
		if (!family->kernels[i].cpu[cpu.config.isa])
			return fail(err, -ENOEXEC,
				    "%s has only GPU code, and this daemon runs the CPU back end: build it "
				    "with gpujob_add_plugin(), and load the .so file",
				    family->kernels[i].name);
	return 0;
}

static int cpu_open(const struct backend_config *config, struct device_info *info, struct error *err)
{
	if (config->device != 0)
		return fail(err, -ENODEV, "there is no CPU device %u: the only one is 0", config->device);
	if (config->threads == 0)
		return fail(err, -EINVAL, "the CPU back end needs at least one thread");
	if (config->isa > kernel_isa_best())
		return fail(err, -ENOTSUP, "this processor cannot run %s code: use --isa %s",
			    kernel_isa_names[config->isa], kernel_isa_names[kernel_isa_best()]);
	cpu.config = *config;
	for (size_t i = 0; i < kernel_family_count(); i++)
		if (cpu_load(kernel_family_at(i), err) < 0)
			return -ENOEXEC;
	/* Its pages are backed when a kernel first reaches them, and stay: most sites need few or none. */
	cpu.workspace =
		mmap(NULL, BACKEND_MAX_WORKSPACE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (cpu.workspace == MAP_FAILED)
		return fail(err, last_error(), "cannot map the kernels' workspace: %s", strerror(errno));
	madvise(cpu.workspace, BACKEND_MAX_WORKSPACE, MADV_HUGEPAGE);
	int rc = team_new(config->threads, &cpu.team, err);
	if (rc < 0) {
		munmap(cpu.workspace, BACKEND_MAX_WORKSPACE);
		return rc;
	}
	describe(info);
	return 0;
}

static void cpu_close(void)
{
	team_free(cpu.team);
	munmap(cpu.workspace, BACKEND_MAX_WORKSPACE);
}

static int cpu_pin(struct memory *region, struct error *err)
{
	(void)err;
	region->device = region->host;
	return 0;
}

static void cpu_unpin(struct memory *region)
{
	region->device = NULL;
}

static uint64_t cpu_memory_free(void)
{
	uint64_t available = host_memory_available();
	return available > SPARE_MEMORY ? available - SPARE_MEMORY : 0;
}

static int cpu_allocate(struct memory *buffer, const void *contents, struct error *err)
{
	/* mmap would promise the memory anyway, and the kernel would kill a process to keep the promise. */
	uint64_t available = cpu_memory_free();
	if (buffer->size > available)
		return fail(err, -ENOMEM,
			    "out of host memory: a buffer of %" PRIu64 " bytes does not fit in the %" PRIu64
			    " available; free other buffers or ask for less",
			    buffer->size, available);
	char *data = mmap(NULL, buffer->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED)
		return fail(err, last_error(), "cannot map a buffer of %" PRIu64 " bytes: %s", buffer->size,
			    strerror(errno));

	/* Take the page faults now, not in the first job. MAP_POPULATE would come before the advice. */
	madvise(data, buffer->size, MADV_HUGEPAGE);
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	for (uint64_t offset = 0; offset < buffer->size; offset += page)
		data[offset] = 0;
	if (contents)
		memcpy(data, contents, buffer->size);
	buffer->device = data;
	return 0;
}

static void cpu_free(struct memory *buffer)
{
	munmap(buffer->device, buffer->size);
	buffer->device = NULL;
}

static void run_share(const void *argument, struct kernel_share share)
{
	const struct task *task = argument;
	share.step = cpu.step;
	if (task->kind == TASK_KERNEL)
		task->kernel->cpu[cpu.config.isa](&task->call, share);
	else if (task->kind == TASK_COPY)
		copy_share(task, share);
	else
		fill_share(task, share);
}

static void bind_call(struct task *task)
{
	for (unsigned i = 0; i < task->operand_count; i++)
		if (task->operands[i].memory)
			task->call.args[i].data = operand_on_device(&task->operands[i]);
	memset(task->results, 0, sizeof task->results);
	task->call.results = task->results;
	task->call.workspace = cpu.workspace;
}

static uint64_t bytes_of(const struct task *task)
{
	if (task->kind != TASK_KERNEL)
		return task->box.run * box_points(&task->box, task->box.rank);
	uint64_t bytes = kernel_workspace(task->kernel, &task->call);
	for (unsigned i = 0; i < task->operand_count; i++)
		bytes += task->operands[i].memory ? task->operands[i].size : 0;
	return bytes;
}

static unsigned shares_for(const struct task *task)
{
	uint64_t shares = cpu.config.threads > 1 ? bytes_of(task) / MIN_SHARE_BYTES : 1;
	if (shares > cpu.config.threads)
		return cpu.config.threads;
	return shares ? (unsigned)shares : 1;
}

static int cpu_start(struct task *task, struct error *err)
{
	(void)err;
	uint64_t started = task->timed ? clock_now() : 0;
	unsigned shares = shares_for(task), steps = 1;
	if (task->kind == TASK_KERNEL) {
		bind_call(task);
		steps = kernel_cpu_steps(task->kernel);
	}
	for (cpu.step = 0; cpu.step < steps; cpu.step++)
		team_run(cpu.team, shares, run_share, task);
	if (task->timed)
		task->device_ns = clock_now() - started;
	cpu.finished_lanes |= 1U << task->lane;
	return 0;
}

static int cpu_reap(uint32_t *finished_lanes, struct error *err)
{
	(void)err;
	*finished_lanes = cpu.finished_lanes;
	cpu.finished_lanes = 0;
	return 0;
}

static int cpu_check(struct error *err)
{
	return 0;
}

const struct backend cpu_backend = {
	.name = "cpu",
	.open = cpu_open,
	.close = cpu_close,
	.pin = cpu_pin,
	.unpin = cpu_unpin,
	.allocate = cpu_allocate,
	.free = cpu_free,
	.memory_free = cpu_memory_free,
	.load = cpu_load,
	.start = cpu_start,
	.reap = cpu_reap,
	.check = cpu_check,
};
