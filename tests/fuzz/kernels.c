/* Each built-in kernel, on arrays of the right sizes that hold anything at all. */
#include <string.h>

#include "kernels/isa.h"
#include "tests/fuzz/worker.h"

enum { MAX_ARRAY_BYTES = 16 << 20 };

/* Mostly small, since sizes multiply. */
static uint64_t take_count(struct fuzz_input *input)
{
	uint8_t byte = fuzz_byte(input);
	return byte < 128 ? byte % 16 : byte < 240 ? byte - 112U : fuzz_byte(input) * UINT64_C(9);
}

static enum job_arg_kind take_scalar(struct fuzz_input *input, const struct param_rule *rule,
				     const struct shape_dims *dims, union job_arg *arg)
{
	if (rule->dim != SHAPE_NO_DIM)
		arg->integer = (int64_t)dims->value[rule->dim];
	else if (fuzz_byte(input) < 200)
		arg->integer = (int64_t)take_count(input);
	else
		fuzz_take(input, &arg->integer,
			  rule->param->type[0] == 'f' ? sizeof arg->real : rule->item_size);
	return rule->param->type[0] == 'f' && arg->integer >> 32 ? ARG_REAL : ARG_INTEGER;
}

/* A few bytes of the input over and over, after an offset that spoils the alignment. */
static enum job_arg_kind take_array(struct fuzz_input *input, const struct param_rule *rule,
				    const struct shape_dims *dims, uint64_t handle, union job_arg *arg)
{
	uint64_t elements = shape_elements(&rule->shape, dims);
	if (elements > MAX_ARRAY_BYTES / rule->item_size)
		return ARG_NONE;
	arg->handle = handle;
	arg->offset = fuzz_byte(input) % 4 * (uint64_t)rule->item_size;
	arg->size = elements * rule->item_size;
	uint8_t *data = (uint8_t *)fuzz_memory(handle, arg->offset + arg->size) + arg->offset;
	uint64_t filled = fuzz_byte(input) + 1U;
	fuzz_take(input, data, filled < arg->size ? filled : arg->size);
	for (; filled < arg->size; filled *= 2)
		memcpy(data + filled, data, filled < arg->size - filled ? filled : arg->size - filled);
	return ARG_SLICE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size };
	fuzz_worker_start(fuzz_byte(&input) % (kernel_isa_best() + 1));
	struct job job = { .op = JOB_KERNEL, .kernel = fuzz_byte(&input) };
	const struct manifest *manifest = manifest_at(job.kernel);
	if (!manifest)
		return 0;
	uint64_t piece_bytes = UINT64_C(1) << (24 - fuzz_byte(&input) % 24);
	struct shape_dims dims = { 0 };
	for (unsigned dim = 0; dim < manifest->dim_count; dim++)
		dims.value[dim] = take_count(&input);
	for (; job.arg_count < manifest->param_count; job.arg_count++) {
		unsigned i = job.arg_count;
		const struct param_rule *rule = &manifest->params[i];
		if (rule->param->optional && fuzz_byte(&input) % 2 == 0)
			continue;
		job.call.kinds[i] = rule->param->access
					    ? take_array(&input, rule, &dims, i + 1, &job.call.args[i])
					    : take_scalar(&input, rule, &dims, &job.call.args[i]);
	}
	fuzz_job(&job, piece_bytes);
	return 0;
}
