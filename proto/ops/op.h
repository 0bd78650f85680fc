/* What the protocol knows of an operation. What it does is for the worker's validator to say. */
#pragma once

#include "proto/fields.h"
#include "proto/job.h"
#include "proto/print.h"

struct op {
	const char *name;
	size_t size; /* of its record, in the union of `struct job` */
	/* Its own JSON fields, if it has any. */
	void (*read)(struct fields *fields, const json_t *kernels_by_name, struct job *job);
	void (*print)(FILE *out, const struct job *job, const json_t *kernels);
};

extern const struct op *const job_ops[JOB_OP_COUNT];

/* Leaves the object open. */
static inline void print_place(FILE *out, uint64_t handle, uint64_t offset)
{
	print_text(out, "{\"handle\":");
	print_integer(out, handle);
	if (offset)
		print_count(out, "offset", offset);
}
