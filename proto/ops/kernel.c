/* Kernel calls. */
#include <math.h>

#include "proto/ops/op.h"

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
		axes[axis] = field_narrow(fields, key, counts[axis]);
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

static void print_arg(FILE *out, enum job_arg_kind kind, const union job_arg *arg)
{
	if (kind == ARG_NONE) {
		print_text(out, "null");
	} else if (kind == ARG_INTEGER) {
		print_integer(out, (uint64_t)arg->integer);
	} else if (kind == ARG_REAL) {
		/* JSON has only finite numbers, and the daemon refuses the others anyway. */
		print_json(out, isfinite(arg->real) ? json_real(arg->real) : json_string("not finite"));
	} else {
		print_place(out, arg->handle, arg->offset);
		if (kind == ARG_SLICE)
			print_count(out, "size", arg->size);
		print_text(out, "}");
	}
}

static void print_grid_axes(FILE *out, const char *key, const uint32_t axes[3])
{
	if (axes[0] | axes[1] | axes[2])
		print_counts(out, key, (uint64_t[]){ axes[0], axes[1], axes[2] }, 3);
}

/* The names in a manifest need no escapes. */
static void print_call(FILE *out, const struct job *job, const json_t *kernels)
{
	const json_t *manifest = json_array_get(kernels, job->kernel);
	const json_t *params = json_object_get(manifest, "params");
	print_key(out, "kernel");
	print_name(out, json_string_value(json_object_get(manifest, "name")));
	print_text(out, ",\"args\":{");
	for (unsigned i = 0; i < job->arg_count && i <= json_array_size(params); i++) {
		const char *name = json_string_value(json_object_get(json_array_get(params, i), "name"));
		print_text(out, i ? "," : "");
		print_name(out, name ? name : "surplus");
		print_text(out, ":");
		print_arg(out, job->call.kinds[i], &job->call.args[i]);
	}
	print_text(out, "}");
	print_grid_axes(out, "blocks", job->call.blocks);
	print_grid_axes(out, "threads", job->call.threads);
}

/* The size leaves out the arguments, of which a job has `arg_count`. */
const struct op kernel_op = { "kernel", offsetof(struct job_call, args), read_call, print_call };
