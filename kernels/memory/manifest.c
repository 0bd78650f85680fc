#include "kernels/memory/memory.h"

extern const unsigned char memory_cuda_image[];

static struct kernel_grid thread_per_word(const struct kernel_call *call)
{
	return kernel_grid_for(call->dims[MEMORY_WORDS]);
}

/* Each thread ends with an atomic addition, so it should have many words. */
static struct kernel_grid thread_per_64_words(const struct kernel_call *call)
{
	return kernel_grid_for(call->dims[MEMORY_WORDS] / 64);
}

static const struct kernel kernels[] = {
	{
		.name = "memory.sum",
		.help = "Adds up an array of words, reading each once.",
		.params = {
			[SUM_IN] = { "in", "u32", KERNEL_READ, "words", .help = "the words" },
		},
		.dims = { "words" },
		.batch = "words",
		.results = { "sum" },
		.cpu = KERNEL_CPU_ENTRIES(memory_sum),
		.cuda = { { "memory_sum", thread_per_64_words } },
	},
	{
		.name = "memory.affine",
		.help = "Sets out = in * scale + add, modulo 2^32.",
		.params = {
			[AFFINE_IN] = { "in", "u32", KERNEL_READ, "words", .help = "the words" },
			[AFFINE_OUT] = { "out", "u32", KERNEL_WRITE, "words", .help = "the result" },
			[AFFINE_SCALE] = { "scale", "u32", .help = "the factor" },
			[AFFINE_ADD] = { "add", "u32", .optional = true, .help = "the addend" },
		},
		.dims = { "words" },
		.batch = "words",
		.cpu = KERNEL_CPU_ENTRIES(memory_affine),
		.cuda = { { "memory_affine", thread_per_word } },
	},
	{
		.name = "memory.accumulate",
		.help = "Sets total = total + in, modulo 2^32.",
		.params = {
			[ACCUMULATE_IN] = { "in", "u32", KERNEL_READ, "words", .help = "the words to add" },
			[ACCUMULATE_TOTAL] = { "total", "u32", KERNEL_READ_WRITE, "words", .help = "the running totals" },
		},
		.dims = { "words" },
		.batch = "words",
		.cpu = KERNEL_CPU_ENTRIES(memory_accumulate),
		.cuda = { { "memory_accumulate", thread_per_word } },
	},
};

const struct kernel_family memory_family = {
	.kernels = kernels,
	.count = sizeof kernels / sizeof *kernels,
	.cuda_image = KERNEL_CUDA_IMAGE(memory_cuda_image),
};
