/* Segments that are reserved and pinned ahead of time, so that asking for a region is quick and stalls
 * nobody. A segment serves one client, who could keep it mapped; then it is destroyed and replaced. */
#pragma once

#include "daemon/supervisor/config.h"
#include "daemon/supervisor/objects.h"

struct pool {
	uint64_t segment_size;
	uint32_t segments; /* how many it should have, lent ones included */
	uint32_t existing;
	uint64_t taken;
};

extern struct pool pools[MAX_POOLS];

void pool_start(void);
bool pool_is_full(void);
unsigned pool_ready(const struct pool *pool);

/* The smallest free segment on the node that holds `size` without wasting most of itself, or NULL. */
struct object *pool_offer(uint64_t size, int numa_node);

/* A segment has been destroyed. */
void pool_replace(const struct object *segment);
