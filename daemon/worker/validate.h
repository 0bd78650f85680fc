/* The one validator: turns a private copy of a job into a plan, or says which field is wrong. */
#pragma once

#include "daemon/worker/plan.h"

struct queue;

struct validation {
	const struct job *job;
	const struct queue *queue;
	uint64_t number; /* the job's, in its queue */
	struct plan *plan;
	struct error *err;
};

/* Copies job `number` out of the queue's ring and checks it. */
int validate(const struct queue *queue, uint64_t number, struct plan *plan, struct error *err);

/* What a job, valid or not, was to write, as far as that can be told. `outputs` has room for JOB_MAX_ARGS. */
unsigned validate_outputs(const struct queue *queue, uint64_t number, struct operand *outputs);

/* The validator's parts. A size of NULL takes the rest of the memory, and operand->access is set already. */
int validate_operand(const struct validation *v, const char *field, uint64_t handle, uint64_t offset,
		     const uint64_t *size, struct operand *operand);
int validate_box(const struct validation *v);
int validate_call(const struct validation *v);
