#include <inttypes.h>
#include <math.h>

#include "proto/fields.h"
#include "proto/job_json.h"
#include "proto/print.h"

const char *const job_op_names[JOB_MALFORMED] = {
	[JOB_NOP] = "nop",       [JOB_COPY] = "copy", [JOB_FILL] = "fill",
	[JOB_KERNEL] = "kernel", [JOB_WAIT] = "wait", [JOB_GATE] = "gate",
};

/* Leaves the object open. */
static void print_place(FILE *out, uint64_t handle, uint64_t offset)
{
	fprintf(out, "{\"handle\":%" PRId64, (int64_t)handle);
	if (offset)
		print_count(out, "offset", offset);
}

static void print_side(FILE *out, const char *key, const struct job_box *box, const struct job_side *side)
{
	print_key(out, key);
	print_place(out, side->handle, side->offset);
	if (box->rank != 1 || side->pitch[0] != box->item_size)
		print_counts(out, "pitch", side->pitch, box->rank);
	fputc('}', out);
}

static void print_copy(FILE *out, const struct job_box *box)
{
	print_side(out, "to", box, &box->to);
	print_side(out, "from", box, &box->from);
	if (box->rank == 1 && box->item_size == 1) {
		print_count(out, "size", box->shape[0]);
		return;
	}
	print_counts(out, "shape", box->shape, box->rank);
	print_count(out, "item_size", box->item_size);
}

static void print_fill(FILE *out, const struct job_box *box)
{
	print_side(out, "to", box, &box->to);
	print_counts(out, "shape", box->shape, box->rank);
	print_key(out, "item");
	print_json(out, hex_to_json(box->item, box->item_size));
}

static void print_arg(FILE *out, enum job_arg_kind kind, const union job_arg *arg)
{
	if (kind == ARG_NONE) {
		fputs("null", out);
	} else if (kind == ARG_INTEGER) {
		fprintf(out, "%" PRId64, arg->integer);
	} else if (kind ==
		   ARG_REAL) { /* JSON has only finite numbers, and the daemon refuses the others anyway */
		print_json(out, isfinite(arg->real) ? json_real(arg->real) : json_string("not finite"));
	} else {
		print_place(out, arg->handle, arg->offset);
		if (kind == ARG_SLICE)
			print_count(out, "size", arg->size);
		fputc('}', out);
	}
}

static void print_grid_axes(FILE *out, const char *key, const uint32_t axes[3])
{
	if (axes[0] | axes[1] | axes[2])
		print_counts(out, key, (uint64_t[]){ axes[0], axes[1], axes[2] }, 3);
}

/* The names in a manifest need no escapes. */
static void print_call(FILE *out, const struct job *job, const json_t *manifest)
{
	const json_t *params = json_object_get(manifest, "params");
	fprintf(out, ",\"kernel\":\"%s\",\"args\":{", json_string_value(json_object_get(manifest, "name")));
	for (unsigned i = 0; i < job->arg_count && i <= json_array_size(params); i++) {
		const char *name = json_string_value(json_object_get(json_array_get(params, i), "name"));
		fprintf(out, "%s\"%s\":", i ? "," : "", name ? name : "surplus");
		print_arg(out, job->call.kinds[i], &job->call.args[i]);
	}
	fputc('}', out);
	print_grid_axes(out, "blocks", job->call.blocks);
	print_grid_axes(out, "threads", job->call.threads);
}

void job_print(FILE *out, const struct job *job, const json_t *kernels)
{
	fprintf(out, "{\"tag\":%" PRId64 ",\"op\":\"%s\"", (int64_t)job->tag, job_op_names[job->op]);
	if (job->op == JOB_COPY) {
		print_copy(out, &job->box);
	} else if (job->op == JOB_FILL) {
		print_fill(out, &job->box);
	} else if (job->op == JOB_KERNEL) {
		print_call(out, job, json_array_get(kernels, job->kernel));
	} else if (job->op == JOB_WAIT) {
		print_count(out, "queue", job->wait.queue);
		print_count(out, "count", job->wait.count);
	}
	fputc('}', out);
}
