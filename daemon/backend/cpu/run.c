/* A long task is shared among the threads, and runs to its end in start(). Sharing a short one costs a good
 * part of its time, so short tasks are gathered, and each gets a thread to itself if enough of them come. */
#include "daemon/backend/cpu/run.h"

#include "daemon/backend/cpu/copy.h"
#include "daemon/backend/cpu/team.h"
#include "daemon/backend/task.h"
#include "proto/clock.h"
#include "proto/minmax.h"

#include <sys/mman.h>

enum {
	MIN_SHARE_BYTES = 256 << 10, /* less than this is done before another thread has started on it */
	MIN_GATHERED_BYTES = 64 << 10,
	MAX_GATHERED_BYTES = 4 << 20,
};

static struct {
	struct backend_config config;
	struct team *team;
	char *workspace; /* gathered tasks divide it between them */
	unsigned lanes;
	uint32_t finished_lanes;

	struct task *gathered[BACKEND_MAX_LANES];
	unsigned gathered_count;
} cpu;

#define WORKSPACE_SIZE MAX((size_t)BACKEND_MAX_WORKSPACE, (size_t)cpu.lanes *MAX_GATHERED_BYTES)

int run_open(const struct backend_config *config, struct device_info *info, struct error *err)
{
	cpu.config = *config;
	info->lanes = cpu.lanes = MIN(config->threads, BACKEND_MAX_LANES);
	/* Its pages are backed when a kernel first reaches them, and stay: most sites need few or none. */
	cpu.workspace =
		mmap(NULL, WORKSPACE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (cpu.workspace == MAP_FAILED)
		return fail(err, last_error(), "cannot map the kernels' workspace: %s", strerror(errno));
	madvise(cpu.workspace, WORKSPACE_SIZE, MADV_HUGEPAGE);
	int rc = team_new(config->threads, &cpu.team, err);
	if (rc < 0)
		munmap(cpu.workspace, WORKSPACE_SIZE);
	return rc;
}

void run_close(void)
{
	team_free(cpu.team);
	munmap(cpu.workspace, WORKSPACE_SIZE);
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

static void bind_call(struct task *task, void *workspace)
{
	for (unsigned i = 0; i < task->operand_count; i++)
		if (task->operands[i].memory)
			task->call.args[i].data = operand_on_device(&task->operands[i]);
	memset(task->results, 0, sizeof task->results);
	task->call.results = task->results;
	task->call.workspace = workspace;
}

struct step {
	const struct task *task;
	unsigned number;
};

static void run_share(const void *argument, struct kernel_share share)
{
	const struct step *step = argument;
	share.step = step->number;
	if (step->task->kind == TASK_KERNEL)
		step->task->kernel->cpu[cpu.config.isa](&step->task->call, share);
	else if (step->task->kind == TASK_COPY)
		copy_share(step->task, share);
	else
		fill_share(step->task, share);
}

/* With one share it stays on the calling thread, which may be any of the team. */
static void run_task(struct task *task, unsigned shares, void *workspace)
{
	uint64_t started = task->timed ? clock_now() : 0;
	unsigned steps = 1;
	if (task->kind == TASK_KERNEL) {
		bind_call(task, workspace);
		steps = kernel_cpu_steps(task->kernel);
	}
	for (struct step step = { task, 0 }; step.number < steps; step.number++)
		team_run(cpu.team, shares, run_share, &step);
	if (task->timed)
		task->device_ns = clock_now() - started;
}

static void run_gathered(const void *unused, struct kernel_share share)
{
	run_task(cpu.gathered[share.index], 1, cpu.workspace + (size_t)share.index * MAX_GATHERED_BYTES);
}

void run_proceed(void)
{
	bool enough = cpu.gathered_count > 1;
	for (unsigned i = 0; i < cpu.gathered_count; i++)
		enough &= shares_for(cpu.gathered[i]) <= cpu.gathered_count;
	if (enough)
		team_run(cpu.team, cpu.gathered_count, run_gathered, NULL);
	for (unsigned i = 0; i < cpu.gathered_count; i++) {
		if (!enough)
			run_task(cpu.gathered[i], shares_for(cpu.gathered[i]), cpu.workspace);
		cpu.finished_lanes |= 1U << cpu.gathered[i]->lane;
	}
	cpu.gathered_count = 0;
}

static bool is_worth_gathering(const struct task *task)
{
	uint64_t bytes = cpu.lanes > 1 ? bytes_of(task) : 0;
	if (bytes < MIN_GATHERED_BYTES || bytes > MAX_GATHERED_BYTES)
		return false;
	/* An update of a region in place could not be repeated if a neighbour crashed. */
	for (unsigned i = 0; i < task->operand_count; i++)
		if (task->operands[i].access == KERNEL_READ_WRITE && task->operands[i].memory &&
		    task->operands[i].memory->host)
			return false;
	return true;
}

int run_start(struct task *task, struct error *err)
{
	bool gather = is_worth_gathering(task);
	if (task->after || !gather)
		run_proceed();
	if (gather) {
		cpu.gathered[cpu.gathered_count++] = task;
	} else {
		run_task(task, shares_for(task), cpu.workspace);
		cpu.finished_lanes |= 1U << task->lane;
	}
	return 0;
}

int run_reap(uint32_t *finished_lanes, struct error *err)
{
	*finished_lanes = cpu.finished_lanes;
	cpu.finished_lanes = 0;
	return 0;
}
