#include "daemon/backend/cuda/entries.h"

#include <string.h>

extern const unsigned char box_cuda_image[];

struct entries entries;
static CUmodule modules[KERNEL_MAX_COUNT + 1];
static size_t module_count;

static int load_module(const unsigned char *image, const char *name, struct error *err)
{
	if (module_count > KERNEL_MAX_COUNT)
		return fail(err, -EDQUOT, "too many plugins have been loaded: restart the daemon");
	CUresult result = cu.ModuleLoadData(&modules[module_count], image);
	if (result)
		return driver_fail(err, result, "cannot load the GPU code of %s", name);
	module_count++;
	return 0;
}

/* Looks in the module that was loaded last. */
static int find_entry(struct entry *entry, const char *name, struct error *err)
{
	CUresult result = cu.ModuleGetFunction(&entry->function, modules[module_count - 1], name);
	if (result == CUDA_ERROR_NOT_FOUND)
		return fail(err, -ENOEXEC,
			    "there is no KERNEL_ENTRY(%s): name each entry after its kernel, with _ for .",
			    name);
	if (!result)
		result = cu.FuncGetAttribute(&entry->max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
					     entry->function);
	return result ? driver_fail(err, result, "cannot load the GPU entry %s", name) : 0;
}

int entries_add(const struct kernel_family *family, size_t first_number, struct error *err)
{
	if (!family->cuda_image)
		return fail(
			err, -ENOEXEC,
			"the plugin with %s has no GPU code: rebuild it with the CUDA Toolkit, or remove it",
			family->kernels[0].name);
	int rc = load_module(family->cuda_image, family->kernels[0].name, err);
	for (size_t i = 0; i < family->count; i++) {
		const struct kernel_step *steps = family->kernels[i].cuda;
		for (unsigned step = 0; rc == 0 && step < KERNEL_MAX_STEPS && steps[step].entry; step++)
			rc = find_entry(&entries.steps[first_number + i][step], steps[step].entry, err);
	}
	return rc;
}

int entries_load(struct error *err)
{
	int rc = load_module(box_cuda_image, "copies and fills", err);
	if (rc == 0)
		rc = find_entry(&entries.box_copy, "box_copy", err);
	if (rc == 0)
		rc = find_entry(&entries.box_fill, "box_fill", err);
	for (size_t i = 0, number = 0; rc == 0 && i < kernel_family_count();
	     number += kernel_family_at(i++)->count)
		rc = entries_add(kernel_family_at(i), number, err);
	return rc;
}

void entries_unload(void)
{
	while (module_count > 0)
		cu.ModuleUnload(modules[--module_count]);
}

CUresult entry_launch(const struct entry *entry, struct kernel_grid grid, void *argument, CUstream stream)
{
	uint32_t *blocks = grid.blocks, *threads = grid.threads;
	for (unsigned axis = 0; axis < 3; axis++) {
		blocks[axis] += blocks[axis] == 0;
		threads[axis] += threads[axis] == 0;
	}
	/* A refused launch would count as a lost device, while a smaller block gives the same result. */
	while ((uint64_t)threads[0] * threads[1] * threads[2] > (uint64_t)entry->max_threads) {
		unsigned widest = threads[2] >= threads[1] ? 2 : 1;
		threads[threads[widest] >= threads[0] ? widest : 0] /= 2;
	}
	return cu.LaunchKernel(entry->function, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
			       threads[2], 0, stream, &argument, NULL);
}

static bool is_given(struct kernel_grid grid)
{
	return memcmp(&grid, &(struct kernel_grid){ 0 }, sizeof grid) != 0;
}

CUresult entries_launch_steps(size_t number, const struct kernel_call *call, struct kernel_grid chosen,
			      CUstream stream)
{
	const struct kernel_step *steps = kernel_at(number)->cuda;
	for (unsigned i = 0; i < KERNEL_MAX_STEPS && steps[i].entry; i++) {
		struct kernel_grid own = steps[i].grid(call);
		if (own.blocks[0] != KERNEL_SKIP_STEP)
			CU_TRY(entry_launch(&entries.steps[number][i], is_given(chosen) ? chosen : own,
					    (void *)call, stream));
	}
	return CUDA_SUCCESS;
}
