/* Kernel jobs: checks each argument against the manifest, and works out the dims. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "daemon/worker/validate.h"
#include "daemon/worker/worker.h"
#include "proto/minmax.h"

static bool integer_fits(int64_t value, const struct param_rule *rule)
{
	bool is_signed = rule->param->type[0] == 'i';
	if (rule->item_size == sizeof value) /* a u64 takes all 64 bits, unless it is a dim */
		return value >= 0 || rule->dim == SHAPE_NO_DIM;
	int64_t limit = INT64_C(1) << (8 * rule->item_size - is_signed);
	return value < limit && value >= (is_signed && rule->dim == SHAPE_NO_DIM ? -limit : 0);
}

static int check_scalar(const struct validation *v, unsigned i, const struct param_rule *rule)
{
	const struct kernel_param *param = rule->param;
	enum job_arg_kind kind = v->job->call.kinds[i];
	const union job_arg *given = &v->job->call.args[i];
	union kernel_arg *arg = &v->plan->task.call.args[i];

	if (param->type[0] == 'f' && (kind == ARG_INTEGER || kind == ARG_REAL)) {
		arg->real = kind == ARG_REAL ? given->real : (double)given->integer;
		if (!(fabs(arg->real) <= (rule->item_size == sizeof(float) ? FLT_MAX : DBL_MAX)))
			return fail(v->err, -EINVAL, "%s: must be a finite %s", param->name, param->type);
		return 0;
	}
	if (kind != ARG_INTEGER)
		return fail(v->err, -EINVAL, "%s: must be a scalar of type %s", param->name, param->type);
	if (!integer_fits(given->integer, rule))
		return fail(v->err, -EINVAL, "%s: %" PRId64 " is out of range for %s", param->name,
			    given->integer, param->type);
	arg->integer = given->integer;
	return 0;
}

static int check_array(const struct validation *v, unsigned i, const struct param_rule *rule)
{
	const struct kernel_param *param = rule->param;
	enum job_arg_kind kind = v->job->call.kinds[i];
	const union job_arg *given = &v->job->call.args[i];
	struct operand *operand = &v->plan->task.operands[i];
	if (kind != ARG_SLICE && kind != ARG_REST)
		return fail(v->err, -EINVAL, "%s: must be a slice of a region or buffer", param->name);

	/* It shows kernel.check() that the array was given. The back end puts the real address here. */
	static char given_array;
	v->plan->task.call.args[i].data = &given_array;
	operand->access = param->access;
	int rc = validate_operand(v, param->name, given->handle, given->offset,
				  kind == ARG_SLICE ? &given->size : NULL, operand);
	if (rc == 0 && (operand->offset | operand->size) % rule->item_size)
		return fail(v->err, -EINVAL,
			    "%s: offset %" PRIu64 " and size %" PRIu64 " must be multiples of %u, for %s",
			    param->name, operand->offset, operand->size, rule->item_size, param->type);
	return rc;
}

static int check_arg(const struct validation *v, unsigned i, struct shape_dims *dims)
{
	const struct param_rule *rule = &v->plan->manifest->params[i];
	struct task *task = &v->plan->task;
	task->operands[i] = (struct operand){ 0 };
	task->call.args[i].integer = 0;
	if (i >= v->job->arg_count || v->job->call.kinds[i] == ARG_NONE)
		return rule->param->optional ? 0 : fail(v->err, -EINVAL, "%s: is missing", rule->param->name);
	if (rule->param->access)
		return check_array(v, i, rule);

	int rc = check_scalar(v, i, rule);
	if (rule->dim != SHAPE_NO_DIM) {
		dims->value[rule->dim] = (uint64_t)task->call.args[i].integer;
		dims->known |= 1U << rule->dim;
	}
	return rc;
}

static int refuse_size(const struct validation *v, unsigned i, const struct shape_dims *dims)
{
	const struct param_rule *rule = &v->plan->manifest->params[i];
	char extents[SHAPE_MAX_RANK * 24] = "";
	size_t used = 0;
	for (unsigned axis = 0; axis < rule->shape.rank; axis++)
		used += (size_t)snprintf(extents + used, sizeof extents - used, "%s%" PRIu64,
					 axis ? " x " : "", shape_extent(rule->shape.axes[axis], dims));
	uint64_t size = v->plan->task.operands[i].size;
	return fail(v->err, -EINVAL,
		    "%s: size %" PRIu64 " holds %" PRIu64 " of %s, but its shape [%s] is %s here",
		    rule->param->name, size, size / rule->item_size, rule->param->type, rule->param->shape,
		    extents);
}

static int check_sizes(const struct validation *v, struct shape_dims *dims)
{
	const struct manifest *manifest = v->plan->manifest;
	const struct operand *operands = v->plan->task.operands;
	const uint32_t all_dims = (1U << manifest->dim_count) - 1;
	for (bool learnt = true; learnt && dims->known != all_dims;) {
		learnt = false;
		for (unsigned i = 0; i < manifest->param_count; i++)
			if (operands[i].memory)
				learnt |= shape_infer(&manifest->params[i].shape,
						      operands[i].size / manifest->params[i].item_size, dims);
	}
	for (unsigned i = 0; i < manifest->param_count; i++) {
		const struct param_rule *rule = &manifest->params[i];
		if (operands[i].memory &&
		    shape_elements(&rule->shape, dims) != operands[i].size / rule->item_size)
			return refuse_size(v, i, dims);
	}
	memcpy(v->plan->task.call.dims, dims->value, sizeof dims->value);
	return 0;
}

static int check_grid_axes(const char *field, const uint32_t axes[3], const uint32_t limits[3],
			   uint64_t max_total, struct error *err)
{
	uint64_t total = 1;
	for (unsigned axis = 0; axis < 3; axis++) {
		if (axes[axis] > limits[axis])
			return fail(err, -EINVAL, "%s: %u on axis %c is above the device's limit of %u",
				    field, axes[axis], "xyz"[axis], limits[axis]);
		total *= MAX(axes[axis], 1);
		if (total > max_total)
			return fail(err, -EINVAL, "%s: their product is above the device's limit of %" PRIu64,
				    field, max_total);
	}
	return 0;
}

static int check_grid(const struct validation *v)
{
	const struct job_call *call = &v->job->call;
	const struct device_info *info = &worker.info;
	memcpy(v->plan->task.grid.blocks, call->blocks, sizeof call->blocks);
	memcpy(v->plan->task.grid.threads, call->threads, sizeof call->threads);
	int rc = check_grid_axes("blocks", call->blocks, info->max_blocks_per_axis, info->max_blocks, v->err);
	return rc < 0 ? rc
		      : check_grid_axes("threads", call->threads, info->max_threads_per_axis,
					info->max_threads, v->err);
}

static void choose_units(struct plan *plan)
{
	const struct manifest *manifest = plan->manifest;
	bool cuttable = manifest->batch != SHAPE_NO_DIM;
	plan->units = cuttable ? plan->task.call.dims[manifest->batch] : 1;
	plan->unit_bytes = 0;
	for (unsigned i = 0; plan->units && i < manifest->param_count; i++) {
		uint64_t bytes = plan->task.operands[i].size / plan->units;
		plan->unit_pitch[i] = manifest->params[i].batched ? bytes : 0;
		plan->unit_bytes += cuttable ? plan->unit_pitch[i] : bytes;
	}
	plan->kind = cuttable && plan->unit_bytes == 0 ? PLAN_NOTHING : PLAN_TASK;
}

/* Cutting takes care of the rest, as long as one unit fits. */
static int check_workspace(const struct validation *v)
{
	uint64_t needed = v->plan->kind == PLAN_TASK ? plan_workspace(v->plan, 1) : 0;
	if (needed <= worker.info.max_workspace)
		return 0;
	return fail(v->err, -ENOMEM,
		    "%s needs %" PRIu64
		    " bytes of workspace for this job, above the device's limit of %" PRIu64
		    ": give it smaller arrays",
		    v->plan->task.kernel->name, needed, worker.info.max_workspace);
}

int validate_call(const struct validation *v)
{
	const struct manifest *manifest = manifest_at(v->job->kernel);
	if (!manifest)
		return fail(v->err, -ENOENT, "kernel: there is no number %u", v->job->kernel);
	const struct kernel *kernel = manifest->kernel;
	if (v->job->arg_count > manifest->param_count)
		return fail(v->err, -EINVAL, "args: %u were given, but %s takes %u", v->job->arg_count,
			    kernel->name, manifest->param_count);

	struct task *task = &v->plan->task;
	v->plan->manifest = manifest;
	task->kind = TASK_KERNEL;
	task->kernel = kernel;
	task->kernel_number = v->job->kernel;
	task->operand_count = manifest->param_count;

	struct shape_dims dims = { 0 };
	int rc = check_grid(v);
	for (unsigned i = 0; rc == 0 && i < manifest->param_count; i++)
		rc = check_arg(v, i, &dims);
	if (rc == 0)
		rc = check_sizes(v, &dims);
	if (rc < 0)
		return rc;

	unsigned first;
	unsigned second;
	if (operands_find_conflict(task->operands, task->operand_count, &first, &second))
		return fail(v->err, -EINVAL, "%s: overlaps %s, and one of them is written",
			    kernel->params[second].name, kernel->params[first].name);
	const char *objection = kernel->check ? kernel->check(&task->call) : NULL;
	if (objection)
		return fail(v->err, -EINVAL, "%s", objection);
	choose_units(v->plan);
	return check_workspace(v);
}
