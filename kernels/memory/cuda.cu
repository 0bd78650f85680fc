#include "kernels/memory/memory.h"

extern "C" __global__ void memory_sum(const struct kernel_call call)
{
	const uint32_t *in = (const uint32_t *)call.args[SUM_IN].data;
	uint64_t sum = 0;
	for (uint64_t i = kernel_thread(); i < call.dims[MEMORY_WORDS]; i += kernel_threads())
		sum += in[i];
	kernel_result_add(&call, 0, sum);
}

extern "C" __global__ void memory_affine(const struct kernel_call call)
{
	const uint32_t *in = (const uint32_t *)call.args[AFFINE_IN].data;
	uint32_t *out = (uint32_t *)call.args[AFFINE_OUT].data;
	uint32_t scale = (uint32_t)call.args[AFFINE_SCALE].integer;
	uint32_t add = (uint32_t)call.args[AFFINE_ADD].integer;
	for (uint64_t i = kernel_thread(); i < call.dims[MEMORY_WORDS]; i += kernel_threads())
		out[i] = affine_word(in[i], scale, add);
}

extern "C" __global__ void memory_accumulate(const struct kernel_call call)
{
	const uint32_t *in = (const uint32_t *)call.args[ACCUMULATE_IN].data;
	uint32_t *total = (uint32_t *)call.args[ACCUMULATE_TOTAL].data;
	for (uint64_t i = kernel_thread(); i < call.dims[MEMORY_WORDS]; i += kernel_threads())
		total[i] += in[i];
}
