#include "proto/job_json.h"

#include <string.h>

#include "proto/ops/op.h"

static enum job_op read_op(struct fields *fields)
{
	const char *name = field_string(fields, "op");
	for (enum job_op op = 0; op < JOB_OP_COUNT; op++)
		if (job_ops[op]->name && strcmp(job_ops[op]->name, name) == 0)
			return op;

	char problem[ERROR_MESSAGE_SIZE] = "must be one of";
	for (enum job_op op = 0; op < JOB_OP_COUNT; op++)
		if (job_ops[op]->name)
			snprintf(strchr(problem, 0), sizeof problem - strlen(problem), "%s %s", op ? "," : "",
				 job_ops[op]->name);
	fields_refuse(fields, "op", problem);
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
	if (job_ops[op]->read)
		job_ops[op]->read(&fields, kernels_by_name, job);
	job->op = (uint16_t)op;
	if (fields_end(&fields) < 0) {
		job->op = JOB_MALFORMED;
		fail(&job->malformed, err.code, "%s", err.message);
	}
}

void job_print(FILE *out, const struct job *job, const json_t *kernels)
{
	const struct op *op = job_ops[job->op];
	print_text(out, "{\"tag\":");
	print_integer(out, job->tag);
	print_key(out, "op");
	print_name(out, op->name);
	if (op->print)
		op->print(out, job, kernels);
	print_text(out, "}");
}
