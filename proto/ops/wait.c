/* Waits for another queue. */
#include "proto/ops/op.h"

static void read_wait(struct fields *fields, const json_t *kernels_by_name, struct job *job)
{
	job->wait.queue = field_count(fields, "queue");
	job->wait.count = field_count(fields, "count");
}

static void print_wait(FILE *out, const struct job *job, const json_t *kernels)
{
	print_count(out, "queue", job->wait.queue);
	print_count(out, "count", job->wait.count);
}

const struct op wait_op = { "wait", sizeof(struct job_wait), read_wait, print_wait };
