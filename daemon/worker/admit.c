#include "daemon/worker/admit.h"

#include "daemon/worker/feed.h"
#include "daemon/worker/keep.h"
#include "daemon/worker/validate.h"
#include "proto/minmax.h"

/* Enough for a client to write its lost inputs again and repeat the job. */
enum { PROBATION_JOBS = 16 };

/* Calls `visit` on the ranges that a job's operand `i` surely covers, while it returns false. For a
 * strided side those are its runs, if they are few or are whole rows with only padding between. Otherwise
 * it returns `unsure`'s answer for the whole span. */
static bool each_range(const struct plan *plan, unsigned i, bool (*visit)(struct poison *, struct range),
		       bool (*unsure)(struct poison *, struct range))
{
	const struct operand *operand = &plan->task.operands[i];
	const struct box *box = &plan->task.box;
	struct object *buffer = object_of(operand->memory);
	if (plan->manifest || box->rank == 0)
		return visit(&buffer->poison, operand_range(operand));

	const struct object_spec *spec = &buffer->spec;
	uint64_t pitch = i == TASK_TO ? box->axes[0].to_pitch : box->axes[0].from_pitch;
	uint64_t points = box_points(box, box->rank);
	if (box->rank == 1 && pitch && pitch == spec->row_pitch && box->run >= spec->row_bytes &&
	    operand->offset % pitch == 0)
		return visit(&buffer->poison,
			     (struct range){ operand->offset, operand->offset + points * pitch });
	if (points > POISON_MAX_RANGES)
		return unsure && unsure(&buffer->poison, operand_range(operand));
	for (uint64_t point = 0; point < points; point++) {
		struct box_offsets at = box_locate(box, box->rank, point);
		uint64_t begin = operand->offset + (i == TASK_TO ? at.to : at.from);
		if (visit(&buffer->poison, (struct range){ begin, begin + box->run }))
			return true;
	}
	return false;
}

static bool touches(struct poison *poison, struct range range) /* NOLINT(readability-non-const-parameter) */
{
	return poison_touches(poison, range);
}

static bool clear(struct poison *poison, struct range range)
{
	poison_clear(poison, range);
	return false;
}

static int check_inputs(const struct queue *queue, uint64_t number, const struct plan *plan,
			struct error *err)
{
	for (unsigned i = 0; i < plan->task.operand_count; i++) {
		const struct operand *operand = &plan->task.operands[i];
		const char *name = plan_operand_name(plan->manifest, i);
		if (operand_is_region(operand) && operand->access == KERNEL_READ_WRITE &&
		    number < queue->interrupted)
			return fail(err, -ENOTRECOVERABLE,
				    "%s: the device's worker was replaced while this job updated the region "
				    "in place, so it may be partly done; keep such state in a durable buffer",
				    name);
		if (!operand_is_buffer(operand) || !(operand->access & KERNEL_READ))
			continue;
		const struct poison *poison = &object_of(operand->memory)->poison;
		if (poison->count && each_range(plan, i, touches, touches))
			return fail(
				err, -ENOTRECOVERABLE, "%s: %s", name,
				poison->cause == POISON_RESTART
					? "the buffer's contents were lost when the device's worker was "
					  "replaced; write them again, or use a constant or durable buffer"
					: "the buffer's contents are lost, as a job that was to write "
					  "them failed; write them again");
	}
	return 0;
}

static bool overwrites_input(const struct queue *queue, const struct operand *operand)
{
	for (unsigned i = 0; i < queue->input_count; i++)
		if (operands_overlap(&queue->inputs[i].operand, operand))
			return true;
	return false;
}

static bool must_wait(struct queue *queue, uint64_t number, const struct task *task)
{
	bool first_in_line = number == queue->committed;
	if (queue->input_count + task->operand_count > QUEUE_MAX_INPUTS ||
	    (is_suspect(queue, number) && !first_in_line))
		return true;
	for (unsigned i = 0; i < task->operand_count; i++) {
		const struct operand *operand = &task->operands[i];
		if (!operand->size || !(operand->access & KERNEL_WRITE))
			continue;
		const struct object *object = object_of(operand->memory);
		if (operand_is_region(operand) && overwrites_input(queue, operand))
			return true;
		if (object->kept && object->spec.keep == KEEP_CONSTANT && !first_in_line)
			return true;
		if (object->kept && keep_is_taken(object, queue)) {
			queue->idle_since = 0; /* nothing would wake it, and the other batch ends soon */
			return true;
		}
	}
	return !feed_admits(queue, number, task);
}

int admit(struct queue *queue, uint64_t number, const struct plan *plan, struct error *err)
{
	if (must_wait(queue, number, &plan->task))
		return ADMIT_WAIT;
	int rc = check_inputs(queue, number, plan, err);
	if (rc < 0 && is_suspect(queue, number)) /* it cannot be tried again, but its successors can */
		queue->suspects = MAX(queue->suspects, number + 1 + PROBATION_JOBS);
	return rc < 0 ? rc : ADMIT_GO;
}

void admit_accept(struct queue *queue, uint64_t number, const struct plan *plan)
{
	for (unsigned i = 0; i < plan->task.operand_count; i++) {
		const struct operand *operand = &plan->task.operands[i];
		if (!operand_is_buffer(operand) || !(operand->access & KERNEL_WRITE))
			continue;
		struct object *buffer = object_of(operand->memory);
		/* Nobody can tell which bytes a variable output leaves as they were. */
		if (buffer->poison.count && !(plan->manifest && plan->manifest->params[i].param->variable))
			each_range(plan, i, clear, NULL);
		if (buffer->kept)
			keep_note_write(buffer, queue, number, operand_range(operand));
	}
	feed_accept(queue, number, &plan->task);
}

void admit_protect_inputs(struct queue *queue)
{
	const struct task *task = &queue->plan.task;
	for (unsigned i = 0; i < task->operand_count; i++)
		if (operand_is_region(&task->operands[i]) && task->operands[i].access & KERNEL_READ)
			queue->inputs[queue->input_count++] =
				(struct input){ task->operands[i], queue->taken + queue->plan.jobs };
}

void admit_reject(struct queue *queue, uint64_t number)
{
	struct operand outputs[JOB_MAX_ARGS];
	for (unsigned i = validate_outputs(queue, number, outputs); i-- > 0;) {
		if (!operand_is_buffer(&outputs[i]))
			continue;
		struct object *buffer = object_of(outputs[i].memory);
		poison_add(&buffer->poison, operand_range(&outputs[i]), POISON_FAILED_JOB);
		if (buffer->kept)
			keep_note_write(buffer, queue, number, (struct range){ 0 });
	}
}
