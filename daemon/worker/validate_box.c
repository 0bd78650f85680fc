/* Copies and fills: checks the box against both sides, and reduces it to the form of box.h. */
#include <string.h>

#include "daemon/worker/validate.h"

static_assert((int)JOB_MAX_RANK == BOX_MAX_RANK && (int)JOB_MAX_ITEM == TASK_MAX_PATTERN,
	      "a task can hold any job");

static int check_side(const struct validation *v, unsigned which, const struct job_side *side)
{
	const struct job_box *box = &v->job->box;
	struct operand *operand = &v->plan->task.operands[which];
	uint64_t size = box_span(box->item_size, box->rank, box->shape, side->pitch);
	operand->access = which == TASK_TO ? KERNEL_WRITE : KERNEL_READ;
	return validate_operand(v, plan_operand_name(NULL, which), side->handle, side->offset, &size,
				operand);
}

static void sort_axes(const struct job_box *job, bool is_fill, struct box *box)
{
	box->run = job->item_size;
	box->rank = 0;
	for (uint32_t i = 0; i < job->rank; i++) {
		if (job->shape[i] == 1)
			continue;
		struct box_axis axis = { job->shape[i], job->to.pitch[i], is_fill ? 0 : job->from.pitch[i] };
		uint32_t place = box->rank++;
		for (; place > 0 && box->axes[place - 1].to_pitch < axis.to_pitch; place--)
			box->axes[place] = box->axes[place - 1];
		box->axes[place] = axis;
	}
}

/* Each axis must step over all that lies inside it, which also bounds the work by the memory's size. */
static bool writes_each_byte_once(const struct box *box)
{
	uint64_t inside = box->run;
	for (uint32_t i = box->rank; i-- > 0;) {
		if (box->axes[i].to_pitch < inside)
			return false;
		inside += (box->axes[i].extent - 1) * box->axes[i].to_pitch;
	}
	return true;
}

static void merge_axes(struct box *box, bool is_fill)
{
	uint32_t kept = 0;
	for (uint32_t i = 0; i < box->rank; i++) {
		struct box_axis axis = box->axes[i];
		const struct box_axis *outer = &box->axes[kept ? kept - 1 : 0];
		if (kept && outer->to_pitch == axis.extent * axis.to_pitch &&
		    outer->from_pitch == axis.extent * axis.from_pitch) {
			axis.extent *= outer->extent;
			kept--;
		}
		box->axes[kept++] = axis;
	}
	box->rank = kept;

	const struct box_axis *inner = &box->axes[kept ? kept - 1 : 0];
	if (kept && inner->to_pitch == box->run && (is_fill || inner->from_pitch == box->run)) {
		box->run *= inner->extent;
		box->rank--;
	}
}

/* Whether the axes from `axis` on share a byte with themselves moved by `shift`. As each axis steps over
 * the ones inside it, only the two nearest multiples of its pitch can bring them together. */
static bool meets_itself(const struct box *box, uint32_t axis, uint64_t shift) /* NOLINT(misc-no-recursion) */
{
	if (axis == box->rank)
		return shift < box->run;
	uint64_t pitch = box->axes[axis].to_pitch;
	uint64_t steps = shift / pitch;
	return (steps < box->axes[axis].extent && meets_itself(box, axis + 1, shift % pitch)) ||
	       (steps + 1 < box->axes[axis].extent && meets_itself(box, axis + 1, pitch - shift % pitch));
}

/* Exact for two views with the same pitches; any others overlap if their spans do. */
static bool sides_overlap(const struct task *task)
{
	const struct operand *to = &task->operands[TASK_TO];
	const struct operand *from = &task->operands[TASK_FROM];
	if (!operands_overlap(to, from))
		return false;
	for (uint32_t axis = 0; axis < task->box.rank; axis++)
		if (task->box.axes[axis].to_pitch != task->box.axes[axis].from_pitch)
			return true;
	return meets_itself(&task->box, 0,
			    to->offset > from->offset ? to->offset - from->offset
						      : from->offset - to->offset);
}

static void choose_units(struct plan *plan)
{
	const struct task *task = &plan->task;
	const struct box *box = &task->box;
	if (box->rank == 0) {
		uint64_t unit = task->kind == TASK_FILL ? task->pattern_size : 1;
		plan->units = box->run / unit;
		plan->unit_bytes = unit;
		plan->unit_pitch[TASK_TO] = plan->unit_pitch[TASK_FROM] = unit;
	} else {
		plan->units = box->axes[0].extent;
		plan->unit_pitch[TASK_TO] = box->axes[0].to_pitch;
		plan->unit_pitch[TASK_FROM] = box->axes[0].from_pitch;
		plan->unit_bytes = box->run;
		for (uint32_t axis = 1; axis < box->rank; axis++)
			plan->unit_bytes *= box->axes[axis].extent;
	}
}

int validate_box(const struct validation *v)
{
	const struct job_box *job = &v->job->box;
	struct task *task = &v->plan->task;
	bool is_fill = v->job->op == JOB_FILL;
	if (job->rank > JOB_MAX_RANK)
		return fail(v->err, -EINVAL, "shape: has %u axes, and at most %d are allowed", job->rank,
			    JOB_MAX_RANK);
	if (job->item_size == 0 || (is_fill && job->item_size > JOB_MAX_ITEM))
		return fail(v->err, -EINVAL, "item_size: must be at least 1, and for a fill at most %d",
			    JOB_MAX_ITEM);

	int rc = check_side(v, TASK_TO, &job->to);
	if (rc == 0 && !is_fill)
		rc = check_side(v, TASK_FROM, &job->from);
	if (rc < 0 || task->operands[TASK_TO].size == 0)
		return rc;

	task->kind = is_fill ? TASK_FILL : TASK_COPY;
	task->operand_count = is_fill ? 1 : 2;
	sort_axes(job, is_fill, &task->box);
	if (!writes_each_byte_once(&task->box))
		return fail(v->err, -EINVAL,
			    "to: its pitches are too small for its shape, so elements overlap");
	merge_axes(&task->box, is_fill);
	if (is_fill) {
		task->pattern_size = job->item_size;
		memcpy(task->pattern, job->item, job->item_size);
	} else if (sides_overlap(task)) {
		return fail(v->err, -EINVAL, "to: overlaps from; copy by way of other memory");
	}
	choose_units(v->plan);
	v->plan->kind = PLAN_TASK;
	return 0;
}
