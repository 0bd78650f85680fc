/* The back end that GPUJOB_TEST_BACKEND names, driven directly. */
#include "kernels/memory/memory.h"
#include "tests/unit/backend_rig.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum { HALF = RIG_BYTES / 2 };

/* From 1 to `limit`, with each order of magnitude about as likely as the next. */
static uint64_t random_size(uint64_t limit)
{
	uint64_t ceiling = limit >> rig_random(64 - (unsigned)__builtin_clzll(limit));
	return ceiling - rig_random(ceiling / 2 + 1);
}

/* Puts an operand near the start of one half of some memory, where it is likely to meet other tasks. */
static void place(struct operand *operand, uint64_t half, uint64_t alignment)
{
	uint64_t room = HALF - operand->size, offset = rig_random((room < 4096 ? room : 4096) + 1);
	operand->memory = &rig.memories[rig_random(RIG_MEMORIES)];
	operand->offset = half * HALF + offset - offset % alignment;
}

/* The source's axes lie in the same order as the destination's, in reverse, or on top of each other. */
static void choose_from_pitches(struct task *task, uint64_t alignment)
{
	struct box *box = &task->box;
	uint64_t span = box->run, layout = rig_random(4);
	for (uint32_t i = 0; i < box->rank; i++) {
		struct box_axis *axis = &box->axes[layout == 0 ? i : box->rank - 1 - i];
		axis->from_pitch = (layout == 1 ? 0 : span) + rig_random(3) * alignment;
		span += (axis->extent - 1) * axis->from_pitch;
	}
	task->operands[TASK_FROM] = (struct operand){ .size = span, .access = KERNEL_READ };
	task->operand_count = 2;
}

static struct task random_box(enum task_kind kind, uint64_t element, uint64_t alignment)
{
	struct task task = { .kind = kind,
			     .operand_count = 1,
			     .box.rank = (uint32_t)random_size(BOX_MAX_RANK + 1) - 1 };
	uint64_t span = task.box.run = element * random_size((HALF >> task.box.rank) / element);
	for (uint32_t axis = task.box.rank; axis-- > 0;) {
		uint64_t pitch = span + (1 + rig_random(3)) * alignment;
		uint64_t extent = 1 + random_size((HALF >> axis) / pitch + 1);
		task.box.axes[axis] = (struct box_axis){ extent, pitch, 0 };
		span += (extent - 1) * pitch;
	}
	task.operands[TASK_TO] = (struct operand){ .size = span, .access = KERNEL_WRITE };
	if (kind == TASK_COPY)
		choose_from_pitches(&task, alignment);
	return task;
}

static struct task random_transfer(enum task_kind kind)
{
	uint64_t alignment = 1U << rig_random(5), half = rig_random(2);
	uint64_t pattern_size = kind == TASK_FILL ? random_size(TASK_MAX_PATTERN) : 1;
	struct task task;
	do
		task = random_box(kind, pattern_size * alignment, alignment);
	while (task.operands[TASK_TO].size > HALF || task.operands[TASK_FROM].size > HALF);

	place(&task.operands[TASK_TO], half, alignment);
	if (kind == TASK_COPY) {
		place(&task.operands[TASK_FROM], !half, alignment);
		return task;
	}
	uint64_t period = rig_random(2) ? pattern_size : 1U << rig_random(3);
	task.pattern_size = (uint32_t)pattern_size;
	for (uint64_t i = 0; i < pattern_size; i++)
		task.pattern[i] = i < period ? (unsigned char)rig_random(256) : task.pattern[i - period];
	return task;
}

static struct task random_kernel(void)
{
	static const char *const names[] = { "memory.sum", "memory.affine", "memory.accumulate" };
	const char *name = names[rig_random(3)];
	struct task task = rig_kernel_task(name, random_size(HALF / 4));
	uint64_t half = rig_random(2);
	for (unsigned i = 0; i < task.operand_count; i++) {
		if (task.operands[i].access == KERNEL_SCALAR)
			task.call.args[i].integer = (int64_t)rig_random(UINT32_MAX);
		else
			place(&task.operands[i], half ^ i, sizeof(uint32_t));
	}
	if (rig_random(4) == 0)
		for (unsigned axis = 0; axis < 3; axis++) {
			task.grid.blocks[axis] = (uint32_t)rig_random(4);
			task.grid.threads[axis] = (uint32_t)rig_random(9);
		}
	return task;
}

static void run_random_programs(unsigned threads)
{
	rig_open(threads);
	unsigned programs = rig.backend == &cpu_backend ? 100 : 20;
	for (unsigned program = 0; program < programs; program++) {
		for (unsigned i = 0; i < 24; i++) {
			enum task_kind kind = (enum task_kind)rig_random(3);
			struct task task = kind == TASK_KERNEL ? random_kernel() : random_transfer(kind);
			task.timed = rig_random(8) == 0;
			rig_submit(task);
		}
		rig_check();
	}
	rig_close();
}

Test(backend, random_programs_match_the_model)
{
	run_random_programs(1);
}

Test(backend, random_programs_match_the_model_on_three_threads)
{
	if (rig_backend() != &cpu_backend)
		cr_skip_test("only the CPU back end has threads");
	run_random_programs(3);
}

/* Small kernels on the same few bytes: nearly every task must wait, before its upload or after it. */
Test(backend, chains_of_kernels_keep_their_order)
{
	rig_open(1);
	for (unsigned i = 0; i < 1000; i++) {
		struct task task = rig_kernel_task(i % 3 ? "memory.accumulate" : "memory.affine", 64);
		uint64_t in = rig_random(RIG_MEMORIES),
			 out = (in + 1 + rig_random(RIG_MEMORIES - 1)) % RIG_MEMORIES;
		task.operands[0].memory = &rig.memories[in];
		task.operands[1].memory = &rig.memories[out];
		/* Like a kernel with two outputs, this can write a buffer and have something to download. */
		if (rig_random(2))
			task.operands[0].access = KERNEL_READ_WRITE;
		task.call.args[AFFINE_SCALE].integer = 2 * i + 1;
		task.call.args[AFFINE_ADD].integer = i;
		rig_submit(task);
		if (i % 20 == 19)
			rig_check();
	}
	rig_close();
}

/* On a small GPU, these fit no arena. */
Test(backend, kernels_take_whole_regions)
{
	rig_open(3);
	struct task task = rig_kernel_task("memory.accumulate", RIG_BYTES / 4);
	task.operands[ACCUMULATE_IN].memory = &rig.memories[REGION_A];
	task.operands[ACCUMULATE_TOTAL].memory = &rig.memories[REGION_B];
	rig_submit(task);
	rig_check();
	rig_close();
}

/* On the CPU, this is written past the cache. */
Test(backend, a_large_fill_repeats_an_odd_pattern_from_an_odd_address)
{
	enum { START = 5, ITEM = 7, SIZE = (5 << 20) * ITEM };
	if (rig_backend() != &cpu_backend)
		cr_skip_test("only the CPU back end fills large ranges differently");
	rig_open(2);
	struct error err;
	struct memory region;
	cr_assert_eq(rig_region(&region, START + SIZE + 1, &err), 0, "%s", err.message);
	struct task task = { .kind = TASK_FILL,
			     .operand_count = 1,
			     .operands = { { &region, START, SIZE, KERNEL_WRITE } },
			     .box.run = SIZE,
			     .pattern_size = ITEM,
			     .pattern = "pattern" };
	cr_assert_eq(rig_run(&task, &err), 0, "%s", err.message);
	const char *filled = (char *)region.host + START;
	cr_expect_eq(memcmp(filled - 1, "\0pattern", 1 + ITEM), 0);
	cr_expect_eq(memcmp(filled, filled + ITEM, SIZE - ITEM), 0);
	cr_expect_eq(filled[SIZE], 0);
	rig_region_free(&region);
	rig_close();
}

Test(backend, pitches_may_exceed_32_bits)
{
	if (rig_backend() == &cuda_backend && !getenv("GPUJOB_CUDASIM"))
		cr_skip_test("a real driver would pin all of the sparse region");
	const uint64_t pitch = (1ULL << 32) + 16, run = 512;
	rig_open(1);
	struct error err;
	struct memory sparse;
	cr_assert_eq(rig_region(&sparse, pitch + run, &err), 0, "%s", err.message);
	rig_submit(rig_copy_task(&rig.memories[BUFFER_A], &rig.memories[REGION_A], 2 * run));
	rig_check();

	struct task task = rig_copy_task(&sparse, &rig.memories[BUFFER_A], 2 * run);
	task.operands[TASK_TO].size = sparse.size;
	task.box = (struct box){ .run = run, .rank = 1, .axes = { { 2, pitch, run } } };
	cr_assert_eq(rig_run(&task, &err), 0, "%s", err.message);
	cr_expect_arr_eq((char *)sparse.host + pitch, (char *)rig.memories[REGION_A].host + run, run);
	rig_region_free(&sparse);
	rig_close();
}

Test(backend, a_buffer_that_cannot_fit_is_refused_without_harm)
{
	rig_open(1);
	struct error err;
	struct memory buffer = { .size = rig.info.memory_total + 1 };
	cr_expect_lt(rig.backend->memory_free(), buffer.size);
	cr_assert_eq(rig.backend->allocate(&buffer, NULL, &err), -ENOMEM);
	cr_expect_not_null(strstr(err.message, "does not fit"), "%s", err.message);
	rig_submit(random_kernel());
	rig_check();
	rig_close();
}

Test(backend, a_device_that_does_not_exist_is_refused)
{
	struct error err;
	struct device_info info;
	cr_assert_eq(rig_backend()->open(&(struct backend_config){ .device = 99, .threads = 1 }, &info, &err),
		     -ENODEV);
	cr_expect_not_null(strstr(err.message, "99"), "%s", err.message);
}

/* The simulator is told to fail somewhere, and GPUJOB_TEST_REFUSAL holds the words to expect. */
Test(refusal, names_its_cause)
{
	const char *expected = getenv("GPUJOB_TEST_REFUSAL");
	if (!expected)
		cr_skip_test("no failure is being injected");
	struct error err;
	struct device_info info;
	struct memory region;
	struct task task = rig_kernel_task("memory.sum", 1);
	task.operands[SUM_IN].memory = &region;
	int rc = cuda_backend.open(&(struct backend_config){ 0 }, &info, &err);
	if (rc == 0)
		rc = rig_region(&region, 4096, &err);
	if (rc == 0)
		rc = rig_run(&task, &err);
	cr_assert_lt(rc, 0);
	cr_expect_not_null(strstr(err.message, expected), "%s", err.message);
}
