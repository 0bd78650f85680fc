/* What every back end asks about a task. */
#pragma once

#include "daemon/backend/backend.h"

#include <string.h>

static inline void *operand_on_device(const struct operand *operand)
{
	return (char *)operand->memory->device + operand->offset;
}

/* Only for a region. */
static inline void *operand_on_host(const struct operand *operand)
{
	return (char *)operand->memory->host + operand->offset;
}

/* Whether a fill's pattern is its first `period` bytes over and over. */
static inline bool pattern_repeats_every(const struct task *task, uint32_t period)
{
	return task->pattern_size % period == 0 &&
	       memcmp(task->pattern, task->pattern + period, task->pattern_size - period) == 0;
}
