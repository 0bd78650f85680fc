
#include <string.h>

#include "proto/fields.h"
#include "proto/job_json.h"

static uint32_t narrow(struct fields *fields, const char *key, uint64_t count)
{
	if (count > UINT32_MAX)
		fields_refuse(fields, key, "must be below 2^32");
	return (uint32_t)count;
}

static void read_side(struct fields *job, const char *key, const struct job_box *box, struct job_side *side)
{
	struct fields fields;
	fields_begin(&fields, field_any(job, key, true), key, job->err);
	side->handle = field_count(&fields, "handle");
	side->offset = field_count_or(&fields, "offset", 0);
	int rank = field_counts(&fields, "pitch", side->pitch, JOB_MAX_RANK);
	if (rank >= 0 && (uint32_t)rank != box->rank)
		fields_refuse(&fields, "pitch", "must have as many entries as the shape");
	fields_end(&fields);
	if (rank >= 0)
		return;

	uint64_t dense = box->item_size;
	for (uint32_t axis = box->rank; axis-- > 0;) {
		side->pitch[axis] = dense;
		if (__builtin_mul_overflow(dense, box->shape[axis], &dense))
			dense = UINT64_MAX; /* out of every range */
	}
}

static void read_copy(struct fields *fields, struct job_box *box)
{
	box->item_size = narrow(fields, "item_size", field_count_or(fields, "item_size", 1));
	box->rank = field_extent(fields, box->item_size, box->shape, JOB_MAX_RANK);
	read_side(fields, "to", box, &box->to);
	read_side(fields, "from", box, &box->from);
}

static void read_fill(struct fields *fields, struct job_box *box)
{
	box->item_size = (uint32_t)hex_decode(field_string(fields, "item"), box->item, JOB_MAX_ITEM);
	if (box->item_size == 0)
		fields_refuse(fields, "item", "must be 1 to 256 bytes, as pairs of hex digits");
	box->rank = field_extent(fields, box->item_size, box->shape, JOB_MAX_RANK);
	read_side(fields, "to", box, &box->to);
}

static enum job_arg_kind read_arg(struct fields *args, const char *name, union job_arg *arg)
{
	json_t *value = field_any(args, name, false);
	if (!value)
		return ARG_NONE;
	if (json_is_integer(value) || json_is_boolean(value)) {
		arg->integer = json_is_true(value) ? 1 : json_integer_value(value);
		return ARG_INTEGER;
	}
	if (json_is_real(value)) {
		arg->real = json_real_value(value);
		return ARG_REAL;
	}
	if (!json_is_object(value))
		fields_refuse(args, name, "must be a finite number, or an object with a handle");

	struct fields slice;
	fields_begin(&slice, value, name, args->err);
	arg->handle = field_count(&slice, "handle");
	arg->offset = field_count_or(&slice, "offset", 0);
	arg->size = field_count_or(&slice, "size", UINT64_MAX);
	fields_end(&slice);
	return arg->size == UINT64_MAX ? ARG_REST : ARG_SLICE;
}

static void read_grid_axes(struct fields *fields, const char *key, uint32_t axes[3])
{
	uint64_t counts[3] = { 0 };
	field_counts(fields, key, counts, 3);
	for (unsigned axis = 0; axis < 3; axis++)
		axes[axis] = narrow(fields, key, counts[axis]);
}

static void read_call(struct fields *fields, const json_t *kernels_by_name, struct job *job)
{
	const char *name = field_string(fields, "kernel");
	const json_t *manifest = json_object_get(kernels_by_name, name);
	if (!manifest && !fields->err->code)
		fail(fields->err, -ENOENT, "kernel: there is no \"%.64s\"; `gpuctl kernels` lists them",
		     name);

	const json_t *params = json_object_get(manifest, "params");
	job->kernel = (uint32_t)json_integer_value(json_object_get(manifest, "number"));
	job->arg_count = (uint16_t)json_array_size(params);

	struct fields args;
	fields_begin(&args, field_any(fields, "args", job->arg_count > 0), "args", fields->err);
	for (unsigned i = 0; i < job->arg_count; i++) {
		const char *param = json_string_value(json_object_get(json_array_get(params, i), "name"));
		job->call.kinds[i] = (uint8_t)read_arg(&args, param, &job->call.args[i]);
	}
	fields_end(&args);
	read_grid_axes(fields, "blocks", job->call.blocks);
	read_grid_axes(fields, "threads", job->call.threads);
}

static enum job_op read_op(struct fields *fields)
{
	const char *name = field_string(fields, "op");
	for (enum job_op op = 0; op < JOB_MALFORMED; op++)
		if (strcmp(job_op_names[op], name) == 0)
			return op;
	fields_refuse(fields, "op", "must be nop, copy, fill, kernel, wait or gate");
	return JOB_MALFORMED;
}

void job_from_json(json_t *json, const json_t *kernels_by_name, struct job *job)
{
	struct error err;
	err.code = 0;
	if (!json_is_object(json))
		fail(&err, -EINVAL, "jobs: each must be a JSON object");

	struct fields fields;
	fields_begin(&fields, json, NULL, &err);
	job->tag = (uint64_t)field_integer_or(&fields, "tag", 0);
	enum job_op op = read_op(&fields);
	if (op == JOB_COPY) {
		read_copy(&fields, &job->box);
	} else if (op == JOB_FILL) {
		read_fill(&fields, &job->box);
	} else if (op == JOB_KERNEL) {
		read_call(&fields, kernels_by_name, job);
	} else if (op == JOB_WAIT) {
		job->wait.queue = field_count(&fields, "queue");
		job->wait.count = field_count(&fields, "count");
	}
	job->op = (uint16_t)op;
	if (fields_end(&fields) < 0) {
		job->op = JOB_MALFORMED;
		fail(&job->malformed, err.code, "%s", err.message);
	}
}
