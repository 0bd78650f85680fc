#include "tests/unit/jungfrau_rig.h"

#include "kernels/isa.h"
#include "kernels/table.h"

#include <pthread.h>
#include <stdio.h>

enum { GUARD = 128, GUARD_BYTE = 0xa5, MAX_THREADS = 5, CUDA_WAYS = 2 };

char any_bytes[1];

static struct block {
	struct block *next;
	max_align_t data[];
} * blocks;

bool on_cuda(void)
{
	return rig_backend() == &cuda_backend;
}

void trials_begin(void)
{
	struct error err = { 0 };
	if (on_cuda())
		cr_assert_eq(cuda_backend.open(&(struct backend_config){ 0 }, &rig.info, &err), 0, "%s",
			     err.message);
}

static void forget_since(const struct block *kept)
{
	while (blocks != kept) {
		struct block *next = blocks->next;
		free(blocks);
		blocks = next;
	}
}

void trials_end(void)
{
	forget_since(NULL);
	if (on_cuda())
		cuda_backend.close();
}

void *zeros(size_t count, size_t size)
{
	struct block *block = calloc(1, sizeof *block + count * size);
	cr_assert_not_null(block);
	block->next = blocks;
	blocks = block;
	return block->data;
}

const char *typed(const char *kernel, enum type type)
{
	static const char *const suffixes[TYPES] = { "f32", "i16", "i32" };
	char *name = zeros(64, 1);
	snprintf(name, 64, "jungfrau.%s_%s", kernel, suffixes[type]);
	return name;
}

static void *randomise(void *data, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint32_t)) {
		uint32_t bits = (uint32_t)rig_random(UINT64_C(1) << 32);
		memcpy((char *)data + at, &bits, size - at < sizeof bits ? size - at : sizeof bits);
	}
	return data;
}

/* ---- the manifest's arrays ---- */

static size_t item_size(const struct kernel_param *param)
{
	return strtoul(param->type + 1, NULL, 10) / 8;
}

static bool starts_with_axis(const char *shape, const char *dim)
{
	return dim && strcspn(shape, ",") == strlen(dim) && strncmp(shape, dim, strlen(dim)) == 0;
}

/* 0 for a scalar and for an array that was left out. */
static size_t array_size(const struct kernel *kernel, const struct kernel_call *call, unsigned i)
{
	const struct kernel_param *param = &kernel->params[i];
	size_t size = param->access && call->args[i].data ? item_size(param) : 0;
	for (const char *axis = param->shape; size && *axis;
	     axis += strcspn(axis, ","), axis += *axis == ',') {
		size_t extent = strtoul(axis, NULL, 10);
		for (unsigned dim = 0; dim < KERNEL_MAX_DIMS; dim++)
			extent = starts_with_axis(axis, kernel->dims[dim]) ? call->dims[dim] : extent;
		size *= extent;
	}
	return size;
}

static bool has_array(const struct kernel *kernel, const struct kernel_call *call, unsigned i)
{
	return kernel->params[i].access && call->args[i].data;
}

/* ---- running ---- */

struct runner {
	pthread_t thread;
	kernel_cpu_entry *entry;
	const struct kernel_call *call;
	struct kernel_share share;
};

static void *run_share(void *argument)
{
	const struct runner *runner = argument;
	runner->entry(runner->call, runner->share);
	return NULL;
}

static void run_on_cpu(const struct kernel *kernel, struct kernel_call *call, enum kernel_isa isa)
{
	size_t size = kernel_workspace(kernel, call);
	cr_assert_eq(posix_memalign(&call->workspace, KERNEL_WORKSPACE_ALIGNMENT, size + !size), 0);
	randomise(call->workspace, size);
	struct runner runners[MAX_THREADS];
	unsigned threads = 1 + rig_random(MAX_THREADS);
	for (unsigned step = 0; step < kernel_cpu_steps(kernel); step++) {
		for (unsigned i = 0; i < MAX_THREADS; i++)
			runners[i] = (struct runner){ 0, kernel->cpu[isa], call, { i, threads, step } };
		for (unsigned i = 1; i < threads; i++)
			cr_assert_eq(pthread_create(&runners[i].thread, NULL, run_share, &runners[i]), 0);
		run_share(&runners[0]);
		for (unsigned i = 1; i < threads; i++)
			pthread_join(runners[i].thread, NULL);
	}
	free(call->workspace);
}

/* The first way is the kernel's own grid with staged arrays. The other is a client's grid, in place. */
static void run_on_cuda(const struct kernel *kernel, struct kernel_call *call, struct operand *operands,
			unsigned way)
{
	static const struct kernel_grid grids[] = {
		{ { 3 }, { 7, 3, 2 } }, { { 2, 2 }, { 64 } }, { { 1 }, { 1 } }, { { 5 }, { 32, 32 } }
	};
	struct task task = {
		.kind = TASK_KERNEL, .operand_count = KERNEL_MAX_PARAMS, .kernel = kernel, .call = *call
	};
	while (kernel_at(task.kernel_number) != kernel)
		task.kernel_number++;
	if (way > 0)
		task.grid = grids[rig_random(COUNT(grids))];
	/* On a real GPU, one thread would take seconds to read a module across the bus. */
	for (unsigned i = 0; i < KERNEL_MAX_PARAMS; i++)
		if (task.grid.threads[0] == 1 && operands[i].size > 1 << 19)
			task.grid.threads[0] = 32;
	memcpy(task.operands, operands, sizeof task.operands);
	struct error err;
	cr_assert_eq(rig_run(&task, &err), 0, "%s", err.message);
	for (unsigned i = 0; i < KERNEL_MAX_RESULTS && kernel->results[0]; i++)
		call->results[i] += task.results[i];
}

/* Each array is a copy that ends where its memory does, so that a sanitizer or the simulator sees any access
 * beyond it. Without those, a guard follows. */
static void run_on_copies(const struct kernel *kernel, const struct kernel_call *given, unsigned way)
{
#ifdef __SANITIZE_ADDRESS__
	size_t after = 0;
#else
	size_t after = on_cuda() ? 0 : GUARD;
#endif
	bool cuda = on_cuda() && way > 0, aligned = rig_random(2);
	struct kernel_call call = *given;
	struct memory memories[KERNEL_MAX_PARAMS] = { 0 };
	struct operand operands[KERNEL_MAX_PARAMS] = { 0 };
	struct error err;
	for (unsigned i = 0; i < KERNEL_MAX_PARAMS; i++) {
		if (!has_array(kernel, given, i))
			continue;
		size_t before = GUARD + (aligned ? 0 : rig_random(32) * item_size(&kernel->params[i]));
		size_t size = array_size(kernel, given, i);
		if (cuda)
			cr_assert_eq(rig_region(&memories[i], before + size, &err), 0, "%s", err.message);
		else
			cr_assert_eq(posix_memalign(&memories[i].host, 64, before + size + after), 0);
		memories[i].in_place = way > 1;
		operands[i] = (struct operand){ &memories[i], before, size, kernel->params[i].access };
		memset(memories[i].host, GUARD_BYTE, before + size + after);
		call.args[i].data = memcpy((char *)memories[i].host + before, given->args[i].data, size);
	}
	if (cuda)
		run_on_cuda(kernel, &call, operands, way - 1);
	else
		run_on_cpu(kernel, &call, way);

	for (unsigned i = 0; i < KERNEL_MAX_PARAMS; i++) {
		if (!operands[i].memory)
			continue;
		const unsigned char *data = call.args[i].data;
		for (size_t at = 0; at < GUARD; at++)
			if ((data - GUARD)[at] != GUARD_BYTE ||
			    (after && data[operands[i].size + at] != GUARD_BYTE))
				cr_assert_fail("%s wrote beside %s", kernel->name, kernel->params[i].name);
		memcpy(given->args[i].data, data, operands[i].size);
		if (cuda)
			rig_region_free(&memories[i]);
		else
			free(memories[i].host);
	}
}

static void run_in_pieces(const struct kernel *kernel, const struct kernel_call *call, unsigned way)
{
	uint64_t units = call->dims[JUNGFRAU_FRAMES];
	struct kernel_call piece = *call;
	if (kernel->batch && units > 1 && rig_random(2)) {
		piece.dims[JUNGFRAU_FRAMES] = 1 + rig_random(units - 1);
		run_on_copies(kernel, &piece, way);
		for (unsigned i = 0; i < KERNEL_MAX_PARAMS; i++)
			if (has_array(kernel, call, i) &&
			    starts_with_axis(kernel->params[i].shape, kernel->batch))
				piece.args[i].data =
					(char *)piece.args[i].data + array_size(kernel, &piece, i);
		piece.dims[JUNGFRAU_FRAMES] = units - piece.dims[JUNGFRAU_FRAMES];
	}
	run_on_copies(kernel, &piece, way);
}

static struct kernel_call copy_of(const struct kernel *kernel, struct kernel_call call)
{
	for (unsigned i = 0; i < KERNEL_MAX_PARAMS; i++) {
		size_t size = array_size(kernel, &call, i);
		if (has_array(kernel, &call, i))
			call.args[i].data = memcpy(zeros(size, 1), call.args[i].data, size);
	}
	call.results = zeros(KERNEL_MAX_RESULTS, sizeof *call.results);
	return call;
}

static void compare(const struct kernel *kernel, const struct kernel_call *got,
		    const struct kernel_call *expected, unsigned way)
{
	char what[128];
	snprintf(what, sizeof what, "%s, way %u, dims %zu %zu %zu %zu %zu", kernel->name, way, got->dims[0],
		 got->dims[1], got->dims[2], got->dims[3], got->dims[4]);
	for (unsigned i = 0; i < KERNEL_MAX_PARAMS; i++) {
		size_t size = array_size(kernel, got, i), item = size ? item_size(&kernel->params[i]) : 0;
		if (size == 0 || memcmp(got->args[i].data, expected->args[i].data, size) == 0)
			continue;
		for (size_t at = 0; at < size; at += item) {
			uint64_t ours = 0, theirs = 0;
			memcpy(&ours, (char *)got->args[i].data + at, item);
			memcpy(&theirs, (char *)expected->args[i].data + at, item);
			if (ours != theirs)
				cr_assert_fail("%s: %s[%zu] is %#zx, not %#zx", what, kernel->params[i].name,
					       at / item, ours, theirs);
		}
	}
	for (unsigned i = 0; i < KERNEL_MAX_RESULTS; i++)
		if (got->results[i] != expected->results[i])
			cr_assert_fail("%s: result %u is %zu, not %zu", what, i, got->results[i],
				       expected->results[i]);
}

struct kernel_call trial(const char *name, struct kernel_call call, model_function *model, enum type type)
{
	const struct kernel *kernel = kernel_named(name);
	cr_assert_not_null(kernel, "there is no %s", name);
	for (unsigned i = 0; i < KERNEL_MAX_PARAMS; i++) {
		const struct kernel_param *param = &kernel->params[i];
		if (!param->access || (call.args[i].data ? call.args[i].data != any_bytes : param->optional))
			continue;
		call.args[i].data = any_bytes;
		size_t size = array_size(kernel, &call, i);
		call.args[i].data = randomise(zeros(size, 1), size);
	}
	const char *refusal = kernel->check ? kernel->check(&call) : NULL;
	cr_assert_null(refusal, "%s: %s", name, refusal);

	struct kernel_call expected = copy_of(kernel, call);
	if (model)
		model(&expected, type);
	else
		run_on_copies(kernel, &expected, 0);
	/* Way 0 is the CPU's baseline, even when the others are CUDA. */
	for (unsigned way = on_cuda(); way <= (on_cuda() ? CUDA_WAYS : kernel_isa_best()); way++) {
		struct block *kept = blocks;
		struct kernel_call got = copy_of(kernel, call);
		run_in_pieces(kernel, &got, way);
		compare(kernel, &got, &expected, way);
		forget_since(kept);
	}
	return expected;
}
