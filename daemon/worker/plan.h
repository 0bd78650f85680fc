/* A plan is a job that has passed the validator, or several merged into one. It is cut into tasks. */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/manifest.h"
#include "daemon/poison.h"
#include "proto/job.h"

enum plan_kind { PLAN_NOTHING, PLAN_TASK, PLAN_WAIT, PLAN_GATE };

struct plan {
	enum plan_kind kind;
	uint32_t jobs;
	struct job_wait wait;

	/* The whole of the work. A unit is one step along the axis that it can be cut on. */
	struct task task;
	const struct manifest *manifest; /* NULL unless it is a kernel */
	uint64_t units, units_started;
	uint64_t unit_bytes;                    /* the memory traffic of one unit */
	uint64_t unit_pitch[KERNEL_MAX_PARAMS]; /* how far each operand moves per unit; 0 if it stays */
};

/* Appends `next` if the two continue one another and together stay within `max_bytes`. */
bool plan_merge(struct plan *plan, const struct plan *next, uint64_t max_bytes);

/* The workspace that a task of so many of the plan's units needs. */
uint64_t plan_workspace(const struct plan *plan, uint64_t units);

/* Whether plan_merge() has any chance, so that looking ahead is worth it. */
bool plan_may_grow(const struct plan *plan, uint64_t max_bytes);

/* Describes the next piece, of at most `max_bytes` or else one unit. Returns its units. */
uint64_t plan_cut(const struct plan *plan, uint64_t max_bytes, struct task *piece);

/* A contiguous copy that belongs to no job. */
void plan_own_copy(struct plan *plan, struct operand to, struct operand from);

/* What messages call operand `i` of a kernel, or of a copy or fill if `manifest` is NULL. */
static inline const char *plan_operand_name(const struct manifest *manifest, unsigned i)
{
	if (manifest)
		return manifest->params[i].param->name;
	return i == TASK_TO ? "to" : "from";
}

/* An empty operand is neither. */
static inline bool operand_is_buffer(const struct operand *operand)
{
	return operand->size && !operand->memory->host;
}

static inline bool operand_is_region(const struct operand *operand)
{
	return operand->size && operand->memory->host;
}

static inline struct range operand_range(const struct operand *operand)
{
	return (struct range){ operand->offset, operand->offset + operand->size };
}

static inline bool operands_overlap(const struct operand *a, const struct operand *b)
{
	return a->memory == b->memory && ranges_overlap(operand_range(a), operand_range(b));
}

/* Whether the order of the two accesses matters. */
static inline bool operands_conflict(const struct operand *a, const struct operand *b)
{
	return (a->access | b->access) & KERNEL_WRITE && operands_overlap(a, b);
}

/* Finds two operands of one task that conflict, with *first < *second. */
bool operands_find_conflict(const struct operand *operands, unsigned count, unsigned *first,
			    unsigned *second);
