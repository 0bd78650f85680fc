#include "daemon/worker/plan.h"

#include <string.h>

#include "daemon/worker/worker.h"
#include "proto/minmax.h"

bool operands_find_conflict(const struct operand *operands, unsigned count, unsigned *first, unsigned *second)
{
	for (*second = 1; *second < count; ++*second)
		for (*first = 0; *first < *second; ++*first)
			if (operands_conflict(&operands[*first], &operands[*second]))
				return true;
	return false;
}

uint64_t plan_workspace(const struct plan *plan, uint64_t units)
{
	if (!plan->manifest || !plan->manifest->kernel->workspace)
		return 0;
	struct kernel_call call = plan->task.call;
	if (plan->manifest->batch != SHAPE_NO_DIM)
		call.dims[plan->manifest->batch] = units;
	return plan->manifest->kernel->workspace(&call);
}

bool plan_may_grow(const struct plan *plan, uint64_t max_bytes)
{
	const struct task *task = &plan->task;
	/* Results and device times belong to one job. */
	if (plan->units_started || task->timed ||
	    plan->units * plan->unit_bytes > max_bytes / 2 + max_bytes / 4)
		return false;
	if (plan->manifest)
		return plan->manifest->batch != SHAPE_NO_DIM && plan->manifest->result_count == 0;
	return task->kind == TASK_COPY && task->box.rank == 0;
}

static bool same_but_for_memory(const struct plan *a, const struct plan *b)
{
	const struct manifest *manifest = a->manifest;
	if (b->kind != PLAN_TASK || a->task.kind != b->task.kind || manifest != b->manifest)
		return false;
	if (!manifest)
		return b->task.box.rank == 0;
	for (unsigned i = 0; i < manifest->param_count; i++)
		if (a->task.call.args[i].integer != b->task.call.args[i].integer)
			return false;
	for (unsigned dim = 0; dim < manifest->dim_count; dim++)
		if ((int)dim != manifest->batch && a->task.call.dims[dim] != b->task.call.dims[dim])
			return false;
	return memcmp(&a->task.grid, &b->task.grid, sizeof a->task.grid) == 0;
}

static void set_units(struct task *task, const struct plan *plan, uint64_t units)
{
	if (plan->manifest)
		task->call.dims[plan->manifest->batch] = units;
	else if (task->box.rank == 0)
		task->box.run = units * plan->unit_pitch[TASK_TO];
	else if (units > 1)
		task->box.axes[0].extent = units;
	else
		memmove(task->box.axes, task->box.axes + 1, --task->box.rank * sizeof *task->box.axes);
}

bool plan_merge(struct plan *plan, const struct plan *next, uint64_t max_bytes)
{
	if (!same_but_for_memory(plan, next) || (plan->units + next->units) * plan->unit_bytes > max_bytes ||
	    plan_workspace(plan, plan->units + next->units) > worker.info.max_workspace)
		return false;

	unsigned count = plan->task.operand_count;
	struct operand joined[KERNEL_MAX_PARAMS];
	for (unsigned i = 0; i < count; i++) {
		const struct operand *more = &next->task.operands[i];
		joined[i] = plan->task.operands[i];
		uint64_t continues_at = joined[i].offset + (plan->unit_pitch[i] ? joined[i].size : 0);
		if (more->memory != joined[i].memory || more->offset != continues_at)
			return false;
		if (plan->unit_pitch[i])
			joined[i].size += more->size;
	}
	unsigned first;
	unsigned second;
	if (operands_find_conflict(joined, count, &first, &second))
		return false;

	memcpy(plan->task.operands, joined, count * sizeof *joined);
	plan->units += next->units;
	plan->jobs += next->jobs;
	set_units(&plan->task, plan, plan->units);
	return true;
}

uint64_t plan_cut(const struct plan *plan, uint64_t max_bytes, struct task *piece)
{
	/* Pieces of many units are kept to multiples of this, so that they stay as aligned as the job. */
	enum { ALIGNED_UNITS = 256 };
	uint64_t fitting = MAX(max_bytes / MAX(plan->unit_bytes, 1), 1);
	while (fitting > 1 && plan_workspace(plan, MIN(fitting, plan->units)) > worker.info.max_workspace)
		fitting = MIN(fitting, plan->units) / 2;
	if (fitting > ALIGNED_UNITS)
		fitting -= fitting % ALIGNED_UNITS;
	uint64_t units = MIN(plan->units - plan->units_started, fitting);

	*piece = plan->task;
	if (units == plan->units)
		return units;
	for (unsigned i = 0; i < piece->operand_count; i++) {
		piece->operands[i].offset += plan->units_started * plan->unit_pitch[i];
		piece->operands[i].size -= (plan->units - units) * plan->unit_pitch[i];
	}
	set_units(piece, plan, units);
	return units;
}

void plan_own_copy(struct plan *plan, struct operand to, struct operand from)
{
	*plan = (struct plan){
		.kind = PLAN_TASK,
		.task = { .kind = TASK_COPY,
			  .operand_count = 2,
			  .operands = { to, from },
			  .box.run = to.size },
		.units = to.size,
		.unit_bytes = 1,
		.unit_pitch = { 1, 1 },
	};
}
