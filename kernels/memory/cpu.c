#include "kernels/memory/memory.h"

static struct kernel_range my_words(const struct kernel_call *call, struct kernel_share share)
{
	enum { WORDS_PER_PAGE = 1024 };
	return kernel_part(share, call->dims[MEMORY_WORDS], WORDS_PER_PAGE);
}

void KERNEL_CPU(memory_sum)(const struct kernel_call *call, struct kernel_share share)
{
	const uint32_t *in = call->args[SUM_IN].data;
	struct kernel_range part = my_words(call, share);
	uint64_t sum = 0;
	for (uint64_t i = part.begin; i < part.end; i++)
		sum += in[i];
	kernel_result_add(call, 0, sum);
}

void KERNEL_CPU(memory_affine)(const struct kernel_call *call, struct kernel_share share)
{
	const uint32_t *restrict in = call->args[AFFINE_IN].data;
	uint32_t *restrict out = call->args[AFFINE_OUT].data;
	uint32_t scale = (uint32_t)call->args[AFFINE_SCALE].integer;
	uint32_t add = (uint32_t)call->args[AFFINE_ADD].integer;
	struct kernel_range part = my_words(call, share);
	for (uint64_t i = part.begin; i < part.end; i++)
		out[i] = affine_word(in[i], scale, add);
}

void KERNEL_CPU(memory_accumulate)(const struct kernel_call *call, struct kernel_share share)
{
	const uint32_t *restrict in = call->args[ACCUMULATE_IN].data;
	uint32_t *restrict total = call->args[ACCUMULATE_TOTAL].data;
	struct kernel_range part = my_words(call, share);
	for (uint64_t i = part.begin; i < part.end; i++)
		total[i] += in[i];
}
