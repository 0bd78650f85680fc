#include <math.h>

#include "proto/fields.h"
#include "proto/job_json.h"

const char *const job_op_names[JOB_MALFORMED] = {
	[JOB_NOP] = "nop",       [JOB_COPY] = "copy", [JOB_FILL] = "fill",
	[JOB_KERNEL] = "kernel", [JOB_WAIT] = "wait", [JOB_GATE] = "gate",
};

static void put(json_t *object, const char *key, json_t *value)
{
	json_object_set_new_nocheck(object, key, value);
}

static void put_count(json_t *object, const char *key, uint64_t count)
{
	put(object, key, json_integer((json_int_t)count));
}

static json_t *place(uint64_t handle, uint64_t offset)
{
	json_t *json = json_object();
	put_count(json, "handle", handle);
	if (offset)
		put_count(json, "offset", offset);
	return json;
}

static json_t *side_to_json(const struct job_box *box, const struct job_side *side)
{
	json_t *json = place(side->handle, side->offset);
	if (box->rank != 1 || side->pitch[0] != box->item_size)
		put(json, "pitch", counts_to_json(side->pitch, box->rank));
	return json;
}

static void put_copy(json_t *json, const struct job_box *box)
{
	put(json, "to", side_to_json(box, &box->to));
	put(json, "from", side_to_json(box, &box->from));
	if (box->rank == 1 && box->item_size == 1) {
		put_count(json, "size", box->shape[0]);
		return;
	}
	put(json, "shape", counts_to_json(box->shape, box->rank));
	put_count(json, "item_size", box->item_size);
}

static void put_fill(json_t *json, const struct job_box *box)
{
	put(json, "to", side_to_json(box, &box->to));
	put(json, "shape", counts_to_json(box->shape, box->rank));
	put(json, "item", hex_to_json(box->item, box->item_size));
}

static json_t *arg_to_json(enum job_arg_kind kind, const union job_arg *arg)
{
	if (kind == ARG_NONE)
		return json_null();
	if (kind == ARG_INTEGER)
		return json_integer(arg->integer);
	if (kind == ARG_REAL) /* JSON has no such number, and the daemon refuses either form */
		return isfinite(arg->real) ? json_real(arg->real) : json_string("not finite");
	json_t *json = place(arg->handle, arg->offset);
	if (kind == ARG_SLICE)
		put_count(json, "size", arg->size);
	return json;
}

static void put_grid_axes(json_t *json, const char *key, const uint32_t axes[3])
{
	if (axes[0] | axes[1] | axes[2])
		put(json, key, counts_to_json((uint64_t[]){ axes[0], axes[1], axes[2] }, 3));
}

static void put_call(json_t *json, const struct job *job, const json_t *manifest)
{
	const json_t *params = json_object_get(manifest, "params");
	json_t *args = json_object();
	for (unsigned i = 0; i < job->arg_count; i++) {
		const char *name = json_string_value(json_object_get(json_array_get(params, i), "name"));
		put(args, name ? name : "surplus", arg_to_json(job->call.kinds[i], &job->call.args[i]));
	}
	put(json, "kernel", json_copy(json_object_get(manifest, "name")));
	put(json, "args", args);
	put_grid_axes(json, "blocks", job->call.blocks);
	put_grid_axes(json, "threads", job->call.threads);
}

json_t *job_to_json(const struct job *job, const json_t *kernels)
{
	json_t *json = json_object();
	put_count(json, "tag", job->tag);
	put(json, "op", json_string_nocheck(job_op_names[job->op]));
	if (job->op == JOB_COPY) {
		put_copy(json, &job->box);
	} else if (job->op == JOB_FILL) {
		put_fill(json, &job->box);
	} else if (job->op == JOB_KERNEL) {
		put_call(json, job, json_array_get(kernels, job->kernel));
	} else if (job->op == JOB_WAIT) {
		put_count(json, "queue", job->wait.queue);
		put_count(json, "count", job->wait.count);
	}
	return json;
}
