#include "daemon/worker/validate.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/worker/queue.h"
#include "daemon/worker/worker.h"
#include "proto/minmax.h"
#include "proto/ops/op.h"

int validate_operand(const struct validation *v, const char *field, uint64_t handle, uint64_t offset,
		     const uint64_t *size, struct operand *operand)
{
	struct object *object;
	int rc = object_for_job(handle, v->queue, v->number, field, &object, v->err);
	if (rc < 0)
		return rc;

	const struct object_spec *spec = &object->spec;
	if (spec->kind != OBJECT_REGION && spec->kind != OBJECT_BUFFER)
		return fail(v->err, -EINVAL, "%s: handle %" PRIu64 " is not a region or buffer", field,
			    handle);
	if (spec->kind == OBJECT_BUFFER && spec->device != worker.device)
		return fail(v->err, -EINVAL, "%s: the buffer is on device %u and the queue on device %u",
			    field, spec->device, worker.device);
	if (operand->access & KERNEL_WRITE && spec->uid != v->queue->object->spec.uid)
		return fail(v->err, -EPERM,
			    "%s: the buffer is another user's, and is shared for reading only", field);
	if (operand->access == KERNEL_READ_WRITE && spec->keep == KEEP_CONSTANT)
		return fail(v->err, -EINVAL,
			    "%s: a constant buffer cannot be updated in place; use a durable one", field);
	if (offset > spec->size || (size && *size > spec->size - offset))
		return fail(v->err, -ERANGE,
			    "%s: offset %" PRIu64 " + size %" PRIu64 " is outside the %" PRIu64
			    " bytes of the %s",
			    field, offset, size ? *size : 0, spec->size,
			    spec->kind == OBJECT_REGION ? "region" : "buffer");

	operand->memory = &object->memory;
	operand->offset = offset;
	operand->size = size ? *size : spec->size - offset;
	return 0;
}

/* A count that was already submitted cannot depend on this wait, so waits form no cycle. */
static int validate_wait(const struct validation *v)
{
	struct job_wait wait = v->job->wait;
	struct object *target;
	int rc = object_for_job(wait.queue, v->queue, v->number, "queue", &target, v->err);
	if (rc < 0)
		return rc;
	if (target->spec.kind != OBJECT_QUEUE)
		return fail(v->err, -EINVAL, "queue: handle %" PRIu64 " is not a queue", wait.queue);

	uint64_t submitted = target == v->queue->object ? v->number : atomic_load(&target->ring->submitted);
	if (wait.count > submitted)
		return fail(v->err, -EINVAL,
			    "count: %" PRIu64 " is above the %" PRIu64 " jobs submitted to that queue",
			    wait.count, submitted);
	v->plan->kind = PLAN_WAIT;
	v->plan->wait = wait;
	return 0;
}

/* Only the bytes that the op uses, so that an empty job costs one cache line. */
static void copy_job(struct job *copy, const struct job *shared)
{
	const size_t head = offsetof(struct job, call);
	memcpy(copy, shared, head);
	atomic_signal_fence(memory_order_seq_cst); /* or the compiler may read the shared fields again */

	size_t size = copy->op < JOB_OP_COUNT ? job_ops[copy->op]->size : 0;
	if (copy->op == JOB_KERNEL)
		size += MIN(copy->arg_count, JOB_MAX_ARGS) * sizeof(union job_arg);
	if (size)
		memcpy(&copy->call, &shared->call, size);
	atomic_signal_fence(memory_order_seq_cst);
}

int validate(const struct queue *queue, uint64_t number, struct plan *plan, struct error *err)
{
	struct job job;
	copy_job(&job, &queue_slot(queue, number)->job);
	const struct validation v = { &job, queue, number, plan, err };
	plan->kind = PLAN_NOTHING;
	plan->jobs = 1;
	plan->units_started = 0;
	plan->manifest = NULL;
	plan->task.timed = queue->object->spec.timed;

	switch ((enum job_op)job.op) { /* with no default, so that the compiler asks for a new operation */
	case JOB_NOP:
		return 0;
	case JOB_COPY:
	case JOB_FILL:
		return validate_box(&v);
	case JOB_KERNEL:
		return validate_call(&v);
	case JOB_WAIT:
		return validate_wait(&v);
	case JOB_GATE:
		plan->kind = PLAN_GATE;
		return 0;
	case JOB_MALFORMED:
		return fail(err, job.malformed.code < 0 ? job.malformed.code : -EINVAL, "%.*s",
			    ERROR_MESSAGE_SIZE - 1, job.malformed.message);
	case JOB_OP_COUNT:
		break;
	}
	return fail(err, -EINVAL, "op: %u is not an operation", job.op);
}

/* Adds the part of a slice that is in range, if the job may write there at all. */
static unsigned add_output(const struct validation *v, uint64_t handle, uint64_t offset, uint64_t size,
			   struct operand *output)
{
	output->access = KERNEL_WRITE;
	if (validate_operand(v, "", handle, offset, NULL, output) < 0)
		return 0;
	output->size = MIN(output->size, size);
	return 1;
}

unsigned validate_outputs(const struct queue *queue, uint64_t number, struct operand *outputs)
{
	struct job job;
	copy_job(&job, &queue_slot(queue, number)->job);
	const struct validation v = { &job, queue, number, NULL, NULL };
	const struct job_box *box = &job.box;
	if ((job.op == JOB_COPY || job.op == JOB_FILL) && box->rank <= JOB_MAX_RANK)
		return add_output(&v, box->to.handle, box->to.offset,
				  box_span(box->item_size, box->rank, box->shape, box->to.pitch), outputs);

	unsigned count = 0;
	const struct manifest *manifest = job.op == JOB_KERNEL ? manifest_at(job.kernel) : NULL;
	for (unsigned i = 0; manifest && i < MIN(manifest->param_count, job.arg_count); i++) {
		enum job_arg_kind kind = job.call.kinds[i];
		const union job_arg *arg = &job.call.args[i];
		if (manifest->params[i].param->access & KERNEL_WRITE &&
		    (kind == ARG_SLICE || kind == ARG_REST))
			count += add_output(&v, arg->handle, arg->offset,
					    kind == ARG_SLICE ? arg->size : UINT64_MAX, &outputs[count]);
	}
	return count;
}
