/* Writes each kind of job into a slot. Only what would not fit the record is refused here. */
#include <inttypes.h>
#include <string.h>

#include "client/lib/globals.h"
#include "client/lib/peer_copy.h"

static_assert((int)GPUJOB_MAX_RANK == JOB_MAX_RANK && (int)GPUJOB_MAX_RESULTS == JOB_MAX_RESULTS,
	      "the public header follows the job record");

int gpujob_nop(gpujob_queue *queue, uint64_t tag, gpujob_error *err)
{
	struct job *job;
	int rc = queue_reserve(queue, tag, JOB_NOP, &job, err);
	return rc < 0 ? rc : queue_submit(queue, err);
}

static void write_side(struct job_side *side, const gpujob_view *view)
{
	side->handle = view->handle;
	side->offset = view->offset;
	memcpy(side->pitch, view->pitch, sizeof side->pitch);
}

static int reserve_box(gpujob_queue *queue, uint64_t tag, enum job_op op, const gpujob_view *to,
		       struct job_box **box, gpujob_error *err)
{
	if (to->rank > JOB_MAX_RANK)
		return fail(err, -EINVAL, "to: has rank %u, and at most %d is allowed", to->rank,
			    JOB_MAX_RANK);
	struct job *job;
	int rc = queue_reserve(queue, tag, op, &job, err);
	if (rc < 0)
		return rc;
	*box = &job->box;
	job->box.item_size = to->item_size;
	job->box.rank = to->rank;
	memcpy(job->box.shape, to->shape, sizeof job->box.shape);
	write_side(&job->box.to, to);
	return 0;
}

static bool is_on_other_device(const gpujob_queue *queue, const gpujob_view *view)
{
	return view->home && view->home != (uint32_t)queue->device + 1;
}

int gpujob_copy_view(gpujob_queue *queue, uint64_t tag, const gpujob_view *to, const gpujob_view *from,
		     gpujob_error *err)
{
	if (from->rank != to->rank || from->item_size != to->item_size)
		return fail(err, -EINVAL, "from: has rank %u and item_size %u, but to has %u and %u",
			    from->rank, from->item_size, to->rank, to->item_size);
	for (uint32_t axis = 0; axis < to->rank && axis < JOB_MAX_RANK; axis++)
		if (from->shape[axis] < to->shape[axis])
			return fail(err, -ERANGE,
				    "from: its shape has %" PRIu64 " on axis %u, but to has %" PRIu64,
				    from->shape[axis], axis, to->shape[axis]);
	if (to->rank <= JOB_MAX_RANK && (is_on_other_device(queue, to) || is_on_other_device(queue, from)))
		return peer_copy(queue, tag, to, from, err);

	struct job_box *box;
	int rc = reserve_box(queue, tag, JOB_COPY, to, &box, err);
	if (rc < 0)
		return rc;
	write_side(&box->from, from);
	return queue_submit(queue, err);
}

static gpujob_view bytes_of(gpujob_arg slice)
{
	return (gpujob_view){ .handle = slice.handle,
			      .offset = slice.offset,
			      .home = slice.home,
			      .item_size = 1,
			      .rank = 1,
			      .shape = { slice.size },
			      .pitch = { 1 } };
}

int gpujob_copy(gpujob_queue *queue, uint64_t tag, gpujob_arg to, gpujob_arg from, gpujob_error *err)
{
	if (to.kind != GPUJOB_SLICE || from.kind != GPUJOB_SLICE)
		return fail(err, -EINVAL, "%s: must be a slice of a region or buffer",
			    to.kind != GPUJOB_SLICE ? "to" : "from");
	if (to.size != from.size)
		return fail(err, -EINVAL, "size: to has %" PRIu64 " bytes, but from has %" PRIu64, to.size,
			    from.size);
	gpujob_view to_view = bytes_of(to);
	gpujob_view from_view = bytes_of(from);
	return gpujob_copy_view(queue, tag, &to_view, &from_view, err);
}

int gpujob_fill(gpujob_queue *queue, uint64_t tag, const gpujob_view *to, const void *item, gpujob_error *err)
{
	if (to->item_size > JOB_MAX_ITEM)
		return fail(
			err, -EINVAL,
			"item_size: is %u, and a fill takes at most %d; copy a larger item with pitches of 0",
			to->item_size, JOB_MAX_ITEM);
	struct job_box *box;
	int rc = reserve_box(queue, tag, JOB_FILL, to, &box, err);
	if (rc < 0)
		return rc;
	memcpy(box->item, item, to->item_size);
	return queue_submit(queue, err);
}

int gpujob_memset(gpujob_queue *queue, uint64_t tag, const gpujob_view *to, uint8_t byte, gpujob_error *err)
{
	uint8_t item[JOB_MAX_ITEM];
	memset(item, byte, sizeof item);
	gpujob_view box = *to;
	if (box.item_size > JOB_MAX_ITEM && box.rank < JOB_MAX_RANK) { /* the item's bytes become an axis */
		box.shape[box.rank] = box.item_size;
		box.pitch[box.rank++] = box.item_size = 1;
	}
	return gpujob_fill(queue, tag, &box, item, err);
}

static enum job_arg_kind write_arg(union job_arg *to, const gpujob_arg *arg)
{
	switch (arg->kind) {
	case GPUJOB_SLICE:
		*to = (union job_arg){ .handle = arg->handle, .offset = arg->offset, .size = arg->size };
		return ARG_SLICE;
	case GPUJOB_INTEGER:
		to->integer = arg->integer;
		return ARG_INTEGER;
	case GPUJOB_REAL:
		to->real = arg->real;
		return ARG_REAL;
	default:
		return ARG_NONE;
	}
}

int gpujob_launch(gpujob_queue *queue, uint64_t tag, const gpujob_kernel *kernel, const gpujob_grid *grid,
		  const gpujob_arg *args, size_t count, gpujob_error *err)
{
	if (count > JOB_MAX_ARGS)
		return fail(err, -EINVAL, "args: %zu were given, and no kernel takes more than %d", count,
			    JOB_MAX_ARGS);
	gpujob_arg with_globals[JOB_MAX_ARGS];
	if (kernel->globals) {
		int rc = globals_supply(queue, kernel, args, &count, with_globals, err);
		if (rc < 0)
			return rc;
		args = with_globals;
	}

	struct job *job;
	int rc = queue_reserve(queue, tag, JOB_KERNEL, &job, err);
	if (rc < 0)
		return rc;
	job->kernel = kernel->number;
	job->arg_count = (uint16_t)count;
	memcpy(job->call.blocks, grid->blocks, sizeof job->call.blocks);
	memcpy(job->call.threads, grid->threads, sizeof job->call.threads);
	for (size_t i = 0; i < count; i++)
		job->call.kinds[i] = (uint8_t)write_arg(&job->call.args[i], &args[i]);
	return queue_submit(queue, err);
}

int gpujob_run(gpujob_queue *queue, uint64_t tag, const gpujob_kernel *kernel, const gpujob_arg *args,
	       size_t count, gpujob_error *err)
{
	static const gpujob_grid kernels_own;
	return gpujob_launch(queue, tag, kernel, &kernels_own, args, count, err);
}
