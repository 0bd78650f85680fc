#include "tests/unit/backend_rig.h"

#include "kernels/isa.h"
#include "kernels/memory/memory.h"
#include "kernels/table.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct rig rig;

static unsigned char *model[RIG_MEMORIES];
static struct memory readback;
static struct task tasks[BACKEND_MAX_LANES];
static uint64_t expected_sums[BACKEND_MAX_LANES];
static uint32_t busy;
static uint64_t random_state;

uint64_t rig_random(uint64_t limit)
{
	random_state = random_state * 6364136223846793005 + 1442695040888963407;
	return (random_state >> 32) % limit;
}

const struct backend *rig_backend(void)
{
	const char *name = getenv("GPUJOB_TEST_BACKEND");
	return name && strcmp(name, "cuda") == 0 ? &cuda_backend : &cpu_backend;
}

int rig_region(struct memory *region, uint64_t size, struct error *err)
{
	void *host =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	cr_assert_neq(host, MAP_FAILED);
	*region = (struct memory){ .size = size, .host = host };
	return rig_backend()->pin(region, err);
}

void rig_region_free(struct memory *region)
{
	rig_backend()->unpin(region);
	munmap(region->host, region->size);
}

/* ---- the model ---- */

static unsigned char *in_model(const struct operand *operand)
{
	return model[operand->memory - rig.memories] + operand->offset;
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each axis */
static void model_box(const struct task *task, uint32_t axis, uint64_t to, uint64_t from)
{
	const struct box *box = &task->box;
	if (axis < box->rank) {
		for (uint64_t i = 0; i < box->axes[axis].extent; i++)
			model_box(task, axis + 1, to + i * box->axes[axis].to_pitch,
				  from + i * box->axes[axis].from_pitch);
	} else if (task->kind == TASK_COPY) {
		memcpy(in_model(&task->operands[TASK_TO]) + to, in_model(&task->operands[TASK_FROM]) + from,
		       box->run);
	} else {
		for (uint64_t byte = 0; byte < box->run; byte += task->pattern_size)
			memcpy(in_model(&task->operands[TASK_TO]) + to + byte, task->pattern,
			       task->pattern_size);
	}
}

/* Returns the sum of the input. */
static uint64_t model_kernel(const struct task *task)
{
	const uint32_t *in = (const uint32_t *)in_model(&task->operands[0]);
	uint32_t *out = task->operand_count > 1 ? (uint32_t *)in_model(&task->operands[1]) : NULL;
	bool affine = task->kernel == kernel_named("memory.affine");
	uint32_t scale = (uint32_t)task->call.args[AFFINE_SCALE].integer;
	uint32_t add = (uint32_t)task->call.args[AFFINE_ADD].integer;
	uint64_t sum = 0;
	for (uint64_t i = 0; i < task->call.dims[MEMORY_WORDS]; i++) {
		sum += in[i];
		if (out)
			out[i] = affine ? in[i] * scale + add : out[i] + in[i];
	}
	return sum;
}

/* ---- tasks ---- */

struct task rig_kernel_task(const char *name, uint64_t words)
{
	struct task task = { .kind = TASK_KERNEL,
			     .kernel = kernel_named(name),
			     .call.dims[MEMORY_WORDS] = words };
	while (kernel_at(task.kernel_number) != task.kernel)
		task.kernel_number++;
	for (const struct kernel_param *param = task.kernel->params; param->name; param++)
		task.operands[task.operand_count++] =
			(struct operand){ .size = param->access ? words * 4 : 0, .access = param->access };
	return task;
}

struct task rig_copy_task(struct memory *to, struct memory *from, uint64_t size)
{
	return (struct task){ .kind = TASK_COPY,
			      .operand_count = 2,
			      .operands = { { to, 0, size, KERNEL_WRITE }, { from, 0, size, KERNEL_READ } },
			      .box.run = size };
}

static bool conflict(const struct task *first, const struct task *second)
{
	for (const struct operand *a = first->operands; a < first->operands + first->operand_count; a++)
		for (const struct operand *b = second->operands; b < second->operands + second->operand_count;
		     b++)
			if (a->memory && a->memory == b->memory && (a->access | b->access) & KERNEL_WRITE &&
			    a->offset < b->offset + b->size && b->offset < a->offset + a->size)
				return true;
	return false;
}

static int proceed_and_reap(uint32_t *finished, struct error *err)
{
	const struct backend *backend = rig_backend();
	if (backend->proceed)
		backend->proceed();
	return backend->reap(finished, err);
}

static void reap(void)
{
	struct error err;
	uint32_t finished;
	if (proceed_and_reap(&finished, &err) < 0)
		cr_assert_fail("%s", err.message);
	if (!finished) {
		sched_yield();
		return;
	}
	cr_assert_eq(finished & ~busy, 0, "an idle lane was reported");
	busy &= ~finished;
	for (unsigned lane = 0; lane < rig.info.lanes; lane++) {
		const struct task *task = &tasks[lane];
		if (!(finished >> lane & 1))
			continue;
		if (task->kind == TASK_KERNEL && task->kernel->results[0])
			cr_assert_eq(task->results[0], expected_sums[lane], "a sum is wrong");
		if (task->timed)
			cr_assert_neq(task->device_ns, UINT64_MAX, "a timed task has no time");
	}
}

void rig_submit(struct task task)
{
	while ((unsigned)__builtin_popcount(busy) == rig.info.lanes)
		reap();
	task.lane = (unsigned)__builtin_ctz(~busy);
	for (unsigned lane = 0; lane < rig.info.lanes; lane++)
		if (busy >> lane & 1 && conflict(&tasks[lane], &task))
			task.after |= 1U << lane;
	if (task.kind == TASK_KERNEL)
		expected_sums[task.lane] = model_kernel(&task);
	else
		model_box(&task, 0, 0, 0);

	task.results[0] = task.device_ns = UINT64_MAX;
	tasks[task.lane] = task;
	busy |= 1U << task.lane;
	struct error err;
	cr_assert_eq(rig.backend->start(&tasks[task.lane], &err), 0, "%s", err.message);
}

int rig_run(struct task *task, struct error *err)
{
	int rc = rig_backend()->start(task, err);
	for (uint32_t finished = 0; rc == 0 && !finished; sched_yield())
		rc = proceed_and_reap(&finished, err);
	return rc;
}

void rig_check(void)
{
	while (busy)
		reap();
	for (unsigned i = 0; i < RIG_MEMORIES; i++) {
		const unsigned char *actual = rig.memories[i].host;
		if (!actual) {
			struct error err;
			struct task task = rig_copy_task(&readback, &rig.memories[i], RIG_BYTES);
			cr_assert_eq(rig_run(&task, &err), 0, "%s", err.message);
			actual = readback.host;
		}
		if (memcmp(actual, model[i], RIG_BYTES) == 0)
			continue;
		size_t byte = 0;
		while (actual[byte] == model[i][byte])
			byte++;
		cr_assert_fail("memory %u differs from the model at byte %zu", i, byte);
	}
}

/* ---- set-up ---- */

static void *make_memories(void *err)
{
	int rc = rig_region(&readback, RIG_BYTES, err);
	for (unsigned i = 0; rc == 0 && i < RIG_MEMORIES; i++) {
		rig.memories[i] = (struct memory){ .size = RIG_BYTES };
		rc = i < BUFFER_A ? rig_region(&rig.memories[i], RIG_BYTES, err)
				  : rig.backend->allocate(&rig.memories[i], NULL, err);
	}
	return NULL;
}

void rig_open(unsigned threads)
{
	const char *seed = getenv("GPUJOB_TEST_SEED");
	random_state = threads + (seed ? strtoull(seed, NULL, 10) << 8 : 0);
	struct error err = { 0 };
	struct backend_config config = { .threads = threads, .isa = kernel_isa_best() };
	rig.backend = rig_backend();
	cr_assert_eq(rig.backend->open(&config, &rig.info, &err), 0, "%s", err.message);

	/* The slow calls come from a thread of their own, as in the worker. */
	pthread_t thread;
	cr_assert_eq(pthread_create(&thread, NULL, make_memories, &err), 0);
	pthread_join(thread, NULL);
	cr_assert_eq(err.code, 0, "%s", err.message);

	rig.memories[REGION_IN_PLACE].in_place = true;
	for (unsigned i = 0; i < RIG_MEMORIES; i++) {
		model[i] = calloc(1, RIG_BYTES);
		cr_assert_not_null(model[i]);
		if (!rig.memories[i].host)
			continue;
		for (size_t byte = 0; byte < RIG_BYTES; byte++)
			model[i][byte] = (unsigned char)rig_random(256);
		memcpy(rig.memories[i].host, model[i], RIG_BYTES);
	}
}

void rig_close(void)
{
	for (unsigned i = 0; i < RIG_MEMORIES; i++) {
		if (rig.memories[i].host)
			rig_region_free(&rig.memories[i]);
		else
			rig.backend->free(&rig.memories[i]);
		free(model[i]);
	}
	rig_region_free(&readback);
	rig.backend->close();
}
