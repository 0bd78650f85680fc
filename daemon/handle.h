/* A handle names a region, a buffer or a queue. Its low bits index the table of objects, which is the
 * same in the supervisor and in every worker. Above them, a generation tells an object from earlier
 * holders of its index, and an instance tells this daemon from earlier ones. It stays below 2^53, so
 * that every language reads it exactly from JSON. */
#pragma once

#include <inttypes.h>

#include "proto/error.h"

enum { HANDLE_INDEX_BITS = 16, HANDLE_GENERATION_BITS = 20, HANDLE_INSTANCE_BITS = 16 };
enum { MAX_OBJECTS = 1 << HANDLE_INDEX_BITS, MAX_INSTANCE = (1 << HANDLE_INSTANCE_BITS) - 1 };

static inline uint64_t handle_make(uint32_t instance, uint32_t generation, uint32_t index)
{
	generation &= (1U << HANDLE_GENERATION_BITS) - 1;
	return ((uint64_t)instance << HANDLE_GENERATION_BITS | generation) << HANDLE_INDEX_BITS | index;
}

static inline uint32_t handle_index(uint64_t handle)
{
	return (uint32_t)(handle % MAX_OBJECTS);
}

/* The error for a handle that is not in the table of daemon `instance`. */
static inline int handle_unknown(uint64_t handle, uint32_t instance, const char *field, struct error *err)
{
	uint64_t made_by = handle >> (HANDLE_INDEX_BITS + HANDLE_GENERATION_BITS);
	if (made_by != instance && made_by > 0 && made_by <= MAX_INSTANCE)
		return fail(err, -ESTALE,
			    "%s: handle %" PRIu64 " is from an earlier daemon; make the object again", field,
			    handle);
	return fail(err, -ENOENT, "%s: handle %" PRIu64 " is unknown, or was freed", field, handle);
}

static inline int handle_foreign(uint64_t handle, const char *field, struct error *err)
{
	return fail(err, -EPERM, "%s: handle %" PRIu64 " belongs to another client", field, handle);
}
